/* The inner loops that GEMM, convolution and attention share. */
#ifndef TL_RT_PRODUCT_H
#define TL_RT_PRODUCT_H

#include "layout.h"

#include <stdbool.h>

/* sums[rows, columns] = A B, on one thread. Every sum is taken in order of depth, so its value
 * does not depend on how the work was cut up. */
typedef struct {
  int64_t rows, columns; /* positive, as are `runs` and `length` */
  /* A row of A is `runs` runs of `length` floats. Run r of row i begins `offset` after
   * `starts[r * rows + i]` or, if `starts` is NULL and so there is one run, `a + i * a_stride`. */
  int64_t runs, length, offset;
  const float *const *starts;
  const float *a;
  int64_t a_stride;
  const float *b; /* panels, `panel_stride` floats apart */
  int64_t panel_stride;
  /* Hints, which need not be valid addresses: where the panels of the next product begin or, if
   * those are in the cache already, where the `next_a_floats` that it reads of A do. */
  uintptr_t next_b, next_a;
  int64_t next_a_floats;
  float *sums; /* written up to a whole panel of columns */
  int64_t sums_stride;
  bool accumulate; /* add to `sums` */
  /* If set, receives the result as part of matrix `batch` with its corner at (row, column), and
   * `sums` is only working space, of at most TL_RT_BLOCK_COLUMNS columns. */
  const tl_rt_epilogue *epilogue;
  int64_t batch, row, column;
} tl_rt_product;

TL_RT void tl_rt_multiply(const tl_rt_product *product);

/* Hands columns [begin, end) of A times the packed `weights` to the product's epilogue. Sets the
 * fields of `product` that concern B and the columns. */
TL_RT void tl_rt_multiply_packed(tl_rt_product *product, const float *weights, int64_t begin,
                                 int64_t end);

#endif
