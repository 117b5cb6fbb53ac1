/* Products of matrices of bits, by population counts. */
#ifndef TL_RT_BITS_H
#define TL_RT_BITS_H

#include "gemm.h"
#include "layout.h"

/* As a tl_rt_matrix without repeats, of words of 32 bits. */
typedef struct {
  const int32_t *data;
  int64_t row_stride, column_stride, batch_strides[TL_RT_BATCH_RANK];
} tl_rt_word_matrix;

/* As tl_rt_gemm_args, and `k` counts words. Element (i, j) of the result is the number of bits in
 * which row i of `a` and column j of `b` differ. Tiles hold int32_t. */
typedef struct {
  int64_t batches[TL_RT_BATCH_RANK], m, n, k;
  tl_rt_word_matrix a; /* its column_stride is 1 */
  tl_rt_word_matrix b;
  tl_rt_epilogue epilogue;
} tl_rt_bits_args;

TL_RT void tl_rt_bits(const tl_rt_machine *machine, const tl_rt_bits_args *args);

/* Words are taken eight at a time, and a byte can count the carries of up to 31 such steps. */
enum { TL_RT_BIT_STEP = 8, TL_RT_BIT_DEPTH = 96, TL_RT_BIT_ROWS = 16 * TL_RT_ROW_UNIT };

/* A thread's scratch memory. */
typedef struct {
  int32_t sums[TL_RT_BIT_ROWS][TL_RT_BLOCK_COLUMNS];
  uint32_t panel[TL_RT_BIT_DEPTH][TL_RT_BLOCK_COLUMNS];
} tl_rt_bits_scratch;

#endif
