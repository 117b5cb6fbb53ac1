/* From f32 weights to i8, with a scale for each channel and no zero point. */
#ifndef TL_PASSES_ROUND_WEIGHTS_H
#define TL_PASSES_ROUND_WEIGHTS_H

#include "base/tensor.h"

typedef struct {
  int axis; /* that counts the channels */
  tl_tensor bytes, scales;
  tl_tensor sums; /* of each channel's bytes, in f32 */
  double error;   /* relative, and NaN if a weight is not finite */
} tl_rounded;

typedef struct {
  int axis;
  bool is_summed; /* a channel's weights are the factors of one sum, unlike the rows of a table */
  /* If set, the scales are large enough that this f32 bias fits i32 in units of the sums. */
  const tl_tensor *bias;
  double input_scale;
} tl_rounding;

/* `source` is a matrix, or a filter with `axis` 0, and is not empty. */
tl_rounded tl_round_weights(tl_context *context, const tl_tensor *source, tl_rounding how);
void tl_free_rounded(tl_context *context, const tl_rounded *rounded);

#endif
