/* Reading strided operands that are known only at run time. */
#ifndef TL_RT_MATRIX_H
#define TL_RT_MATRIX_H

#include "kernel.h"

#include <stdbool.h>

enum { TL_RT_BATCH_RANK = 3 };

/* Element (i, j) of the matrix at batch position p is at
 * `data[sum(p[d] * batch_strides[d]) + i * row_stride + j * column_stride]`. If `batch_repeats[d]`
 * is set, that many neighbours share a matrix, as grouped heads do: p[d] is first divided by it. */
typedef struct {
  const float *data;
  int64_t row_stride, column_stride, batch_strides[TL_RT_BATCH_RANK];
  int64_t batch_repeats[TL_RT_BATCH_RANK];
} tl_rt_matrix;

/* The first element of the matrix that is number `batch` in row-major order of `batches`. */
TL_RT const float *tl_rt_matrix_at(const tl_rt_matrix *matrix, const int64_t *batches,
                                   int64_t batch);

/* Copies [depth, columns] elements, from `corner` on and with the strides of `matrix`, into
 * consecutive panels. */
TL_RT void tl_rt_copy_panels(const tl_rt_matrix *matrix, const float *corner, int64_t depth,
                             int64_t columns, float *out);

/* Whether so few rows multiply the matrix that it is quicker to read it where it is. */
static inline bool tl_rt_is_read_in_place(const tl_rt_matrix *matrix, int64_t rows) {
  return rows <= 2 && (matrix->row_stride == 1 || matrix->column_stride == 1);
}
/* Adds the product of one row and [depth, columns] elements of such a matrix to `sums`, which has
 * room for whole panels. */
TL_RT void tl_rt_add_row_product(const float *row, const tl_rt_matrix *matrix, const float *corner,
                                 int64_t depth, int64_t columns, float *sums);

#endif
