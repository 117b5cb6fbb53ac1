/* Matrix multiplication in float32. */
#ifndef TL_RT_GEMM_H
#define TL_RT_GEMM_H

#include "matrix.h"

/* [m, k] times [k, n], for each batch position. Any extent may be 0. A tile's `batch` counts the
 * positions in row-major order. */
typedef struct {
  int64_t batches[TL_RT_BATCH_RANK], m, n, k;
  tl_rt_matrix a;      /* its column_stride is 1 */
  tl_rt_matrix b;      /* any strides; not read if `packed` is set */
  const float *packed; /* from tl_rt_gemm_pack, aligned to 64; one for all batches */
  tl_rt_epilogue epilogue;
} tl_rt_gemm_args;

TL_RT void tl_rt_gemm(const tl_rt_machine *machine, const tl_rt_gemm_args *args);

#endif
