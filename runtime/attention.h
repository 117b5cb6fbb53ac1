/* softmax(scores(Q K)) V in float32, without ever holding all the scores. */
#ifndef TL_RT_ATTENTION_H
#define TL_RT_ATTENTION_H

#include "matrix.h"

/* Any extent may be 0. The result of each batch position is [queries, value_size]. */
typedef struct {
  int64_t batches[TL_RT_BATCH_RANK], queries, keys, key_size, value_size;
  tl_rt_matrix q; /* [queries, key_size]; its column_stride is 1 */
  tl_rt_matrix k; /* [key_size, keys]; any strides */
  tl_rt_matrix v; /* [keys, value_size]; any strides */
  /* Scales and masks a tile of Q K in place, the one case in which an epilogue writes to `values`.
   * `finish` may be NULL. */
  tl_rt_epilogue scores;
  tl_rt_epilogue epilogue;
  int clears_nan; /* weights that the softmax makes NaN count as 0 */
} tl_rt_attention_args;

TL_RT void tl_rt_attention(const tl_rt_machine *machine, const tl_rt_attention_args *args);

#endif
