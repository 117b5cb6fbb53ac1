/* Reading strided operands that are known only at run time. */
#ifndef TL_RT_MATRIX_H
#define TL_RT_MATRIX_H

#include "gemm.h"

/* The first element of the matrix that is number `batch` in row-major order of `batches`. */
TL_RT const float *tl_rt_matrix_at(const tl_rt_matrix *matrix, const int64_t *batches,
                                   int64_t batch);

/* Copies [depth, columns] elements, from `corner` on and with the strides of `matrix`, into
 * consecutive panels. */
TL_RT void tl_rt_copy_panels(const tl_rt_matrix *matrix, const float *corner, int64_t depth,
                             int64_t columns, float *out);

#endif
