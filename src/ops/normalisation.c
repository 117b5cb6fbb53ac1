/* Softmax and the normalisation layers, as compositions that fusion puts back together. */
#include "ops/compose.h"

/* 16-bit reals are normalised in f32. */
static tl_value widened(tl_call *call, size_t input) {
  tl_require_dtype(call, input, TL_TAKES_REAL);
  tl_dtype dtype = tl_in(call, 0)->dtype == TL_F64 ? TL_F64 : TL_F32;
  return tl_emit_cast(call, tl_arg_value(call, input), dtype);
}

static tl_value narrowed(tl_call *call, tl_value value) {
  return tl_emit_cast(call, value, tl_in(call, 0)->dtype);
}

void tl_softmax_composition(tl_call *call, tl_value *out_results) {
  /* Before opset 13 all the axes from `axis` on count as one. */
  bool joined = call->version < 13;
  int rank = tl_in(call, 0)->rank,
      axis = tl_axis(call, tl_attr_int(call, "axis", joined ? 1 : -1), rank);
  unsigned axes = joined ? tl_axes_from(axis, rank) : 1U << axis;
  tl_value x = widened(call, 0), top = tl_emit_reduce(call, TL_ReduceMax, x, axes, true);
  tl_value shifted = TL_EMIT(call, Sub, x, top), powers = TL_EMIT(call, Exp, shifted);
  tl_value sum = tl_emit_reduce(call, TL_ReduceSum, powers, axes, true);
  if (call->row->detail) {
    tl_value logarithm = TL_EMIT(call, Log, sum);
    out_results[0] = narrowed(call, TL_EMIT(call, Sub, shifted, logarithm));
  } else {
    out_results[0] = narrowed(call, TL_EMIT(call, Div, powers, sum));
  }
}

static tl_value inverse_deviation(tl_call *call, tl_value variance) {
  tl_value epsilon = tl_emit_number(call, variance, tl_attr_float(call, "epsilon", 1e-5F));
  tl_value raised = TL_EMIT(call, Add, variance, epsilon), deviation = TL_EMIT(call, Sqrt, raised);
  return TL_EMIT(call, Reciprocal, deviation);
}

typedef struct {
  tl_value mean, inverse_deviation, normalised;
} standardised;

static standardised standardise(tl_call *call, unsigned axes) {
  tl_value x = widened(call, 0), mean = tl_emit_reduce(call, TL_ReduceMean, x, axes, true);
  tl_value centred = TL_EMIT(call, Sub, x, mean), square = TL_EMIT(call, Mul, centred, centred);
  tl_value inverse =
      inverse_deviation(call, tl_emit_reduce(call, TL_ReduceMean, square, axes, true));
  return (standardised){mean, inverse, TL_EMIT(call, Mul, centred, inverse)};
}

void tl_layer_norm_composition(tl_call *call, tl_value *out_results) {
  const tl_type *in = tl_in(call, 0);
  if (tl_attr_int(call, "stash_type", TL_F32) != TL_F32) tl_reject(call, "unsupported stash_type");
  int axis = tl_axis(call, tl_attr_int(call, "axis", -1), in->rank);
  standardised x = standardise(call, tl_axes_from(axis, in->rank));
  tl_value scale = widened(call, 1), y = TL_EMIT(call, Mul, x.normalised, scale);
  if (tl_has_arg(call, 2)) {
    tl_value bias = widened(call, 2);
    y = TL_EMIT(call, Add, y, bias);
  }
  out_results[0] = narrowed(call, y);
  if (tl_out_count(call) == 1) return;
  out_results[1] = tl_emit_cast(call, x.mean, TL_F32);
  out_results[2] = tl_emit_cast(call, x.inverse_deviation, TL_F32);
}

/* An input with a number for each channel, shaped to broadcast against input 0. */
static tl_value per_channel(tl_call *call, size_t input) {
  const tl_type *in = tl_in(call, 0);
  tl_require_rank(call, 0, 2, TL_MAX_RANK);
  tl_require_rank(call, input, 1, 1);
  tl_require_equal(call, in->dims[1], tl_in(call, input)->dims[0],
                   "the numbers of channels must be equal");
  tl_expr dims[TL_MAX_RANK] = {in->dims[1]};
  for (int axis = 1; axis < in->rank - 1; axis++) dims[axis] = tl_int(call->analyzer, 1);
  return tl_emit_reshape(call, widened(call, input), dims, in->rank - 1);
}

void tl_instance_norm_composition(tl_call *call, tl_value *out_results) {
  tl_value scale = per_channel(call, 1), bias = per_channel(call, 2);
  standardised x = standardise(call, tl_axes_from(2, tl_in(call, 0)->rank));
  tl_value scaled = TL_EMIT(call, Mul, x.normalised, scale);
  out_results[0] = narrowed(call, TL_EMIT(call, Add, scaled, bias));
}

void tl_batch_norm_composition(tl_call *call, tl_value *out_results) {
  if (tl_attr_int(call, "training_mode", 0)) tl_reject(call, "unsupported: training mode");
  if (!tl_attr_int(call, "spatial", 1)) tl_reject(call, "unsupported: spatial=0");
  tl_value scale = per_channel(call, 1), bias = per_channel(call, 2), mean = per_channel(call, 3);
  tl_value inverse = inverse_deviation(call, per_channel(call, 4));
  tl_value factor = TL_EMIT(call, Mul, scale, inverse), x = widened(call, 0);
  tl_value centred = TL_EMIT(call, Sub, x, mean), scaled = TL_EMIT(call, Mul, centred, factor);
  out_results[0] = narrowed(call, TL_EMIT(call, Add, scaled, bias));
}
