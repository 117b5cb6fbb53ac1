/* Softmax and the normalisation layers, as compositions that fusion puts back together. 16-bit
 * reals are normalised in f32. */
#include "ops/compose.h"

/* Before opset 13 all the axes from `axis` on count as one. */
static bool joins_axes(const tl_call *call) { return call->version < 13; }

static int softmax_axis(tl_call *call) {
  return tl_axis(call, tl_attr_int(call, "axis", joins_axes(call) ? 1 : -1), tl_in(call, 0)->rank);
}

/* The largest terms are 1. They are counted apart, so that tiny terms beside them are not lost. */
static tl_value log_of_sum(tl_call *call, tl_value shifted, tl_value powers, unsigned axes) {
  tl_value is_top = tl_emit_with(call, TL_Equal, shifted, 0);
  tl_value ones = tl_emit_cast(call, is_top, tl_dtype_in(call->module, powers));
  tl_value ties =
      tl_emit_with(call, TL_Sub, tl_emit_reduce(call, TL_ReduceSum, ones, axes, true), 1);
  tl_value rest =
      tl_emit_reduce(call, TL_ReduceSum, tl_emit_replaced(call, is_top, 0, powers), axes, true);
  tl_value excess = TL_EMIT(call, Add, rest, ties);
  return TL_EMIT(call, Log1p, excess);
}

void tl_softmax_composition(tl_call *call, tl_value *out_results) {
  int axis = softmax_axis(call);
  unsigned axes = joins_axes(call) ? tl_axes_from(axis, tl_in(call, 0)->rank) : 1U << axis;
  tl_value x = tl_emit_widened(call, 0), top = tl_emit_reduce(call, TL_ReduceMax, x, axes, true);
  tl_value shifted = TL_EMIT(call, Sub, x, top), powers = TL_EMIT(call, Exp, shifted);
  if (call->row->detail) {
    tl_value logarithm = log_of_sum(call, shifted, powers, axes);
    out_results[0] = tl_emit_narrowed(call, TL_EMIT(call, Sub, shifted, logarithm));
  } else {
    tl_value sum = tl_emit_reduce(call, TL_ReduceSum, powers, axes, true);
    out_results[0] = tl_emit_narrowed(call, TL_EMIT(call, Div, powers, sum));
  }
}

void tl_hardmax_composition(tl_call *call, tl_value *out_results) {
  const tl_type *in = tl_in(call, 0);
  int axis = softmax_axis(call), end = joins_axes(call) ? in->rank : axis + 1;
  tl_expr dims[] = {tl_product(call->analyzer, in->dims, axis),
                    tl_product(call->analyzer, in->dims + axis, end - axis),
                    tl_product(call->analyzer, in->dims + end, in->rank - end)};
  tl_value rows = tl_emit_reshape(call, tl_arg_value(call, 0), dims, 3);
  tl_attr along = tl_int_attr(call->module, "axis", 1);
  tl_value first = tl_emit(call, TL_ArgMax, (tl_op_parts){TL_OPERANDS(rows), TL_ATTRS(along)});
  tl_value positions = tl_emit_positions(call, dims[1], 1);
  tl_value hot = tl_emit_narrowed(call, TL_EMIT(call, Equal, first, positions));
  out_results[0] = tl_emit_reshape(call, hot, in->dims, in->rank);
}

static tl_value inverse_deviation(tl_call *call, tl_value variance) {
  float usual = call->row->composition == tl_skip_norm_composition ? 1e-12F : 1e-5F;
  tl_value raised = tl_emit_with(call, TL_Add, variance, tl_attr_float(call, "epsilon", usual));
  tl_value deviation = TL_EMIT(call, Sqrt, raised);
  return TL_EMIT(call, Reciprocal, deviation);
}

static tl_value mean_square(tl_call *call, tl_value x, unsigned axes) {
  return tl_emit_reduce(call, TL_ReduceMean, TL_EMIT(call, Mul, x, x), axes, true);
}

typedef struct {
  tl_value mean, centred, variance;
} moments;

static moments moments_of(tl_call *call, tl_value x, unsigned axes) {
  tl_value mean = tl_emit_reduce(call, TL_ReduceMean, x, axes, true);
  tl_value centred = TL_EMIT(call, Sub, x, mean);
  return (moments){mean, centred, mean_square(call, centred, axes)};
}

static tl_value standardised(tl_call *call, tl_value x, unsigned axes) {
  moments of_x = moments_of(call, x, axes);
  tl_value inverse = inverse_deviation(call, of_x.variance);
  return TL_EMIT(call, Mul, of_x.centred, inverse);
}

/* Input 0 in the precision that "stash_type" asks for, or a higher one. */
static tl_value stashed(tl_call *call) {
  int64_t dtype = tl_attr_int(call, "stash_type", TL_F32);
  if (dtype == TL_F64) return tl_emit_cast(call, tl_arg_value(call, 0), TL_F64);
  if (dtype != TL_F32) tl_reject(call, "unsupported stash_type");
  return tl_emit_widened(call, 0);
}

static unsigned trailing_axes(tl_call *call) {
  int rank = tl_in(call, 0)->rank;
  return tl_axes_from(tl_axis(call, tl_attr_int(call, "axis", -1), rank), rank);
}

/* Applies an input, if there is one, to the normalised `y`. */
static tl_value apply_input(tl_call *call, tl_operator_id id, tl_value y, size_t input) {
  if (!tl_has_arg(call, input)) return y;
  tl_require_dtype(call, input, TL_TAKES_REAL);
  tl_require_broadcasts_to(call, input, tl_in(call, 0)->dims, tl_in(call, 0)->rank);
  tl_value operand = tl_emit_cast(call, tl_arg_value(call, input), tl_dtype_in(call->module, y));
  return tl_emit(call, id, (tl_op_parts){TL_OPERANDS(y, operand)});
}

void tl_layer_norm_composition(tl_call *call, tl_value *out_results) {
  moments x = moments_of(call, stashed(call), trailing_axes(call));
  tl_value inverse = inverse_deviation(call, x.variance);
  tl_value y = apply_input(call, TL_Mul, TL_EMIT(call, Mul, x.centred, inverse), 1);
  out_results[0] = tl_emit_narrowed(call, apply_input(call, TL_Add, y, 2));
  if (tl_out_count(call) == 1) return;
  tl_dtype stash = (tl_dtype)tl_attr_int(call, "stash_type", TL_F32);
  out_results[1] = tl_emit_cast(call, x.mean, stash);
  out_results[2] = tl_emit_cast(call, inverse, stash);
}

void tl_rms_norm_composition(tl_call *call, tl_value *out_results) {
  tl_value x = stashed(call);
  tl_value inverse = inverse_deviation(call, mean_square(call, x, trailing_axes(call)));
  tl_value y = apply_input(call, TL_Mul, TL_EMIT(call, Mul, x, inverse), 1);
  out_results[0] = tl_emit_cast(call, y, tl_in(call, 1)->dtype);
  if (tl_out_count(call) > 1) out_results[1] = inverse;
}

/* Normalises the sum of its input, a residual and a bias. The row's detail tells whether it centres
 * that, and then shifts it by input 3. */
void tl_skip_norm_composition(tl_call *call, tl_value *out_results) {
  bool centres = call->row->detail;
  unsigned axes = trailing_axes(call);
  tl_value sum = apply_input(call, TL_Add, tl_emit_widened(call, 0), 1);
  sum = apply_input(call, TL_Add, sum, call->row->max_inputs - 1);
  moments x = {.centred = sum};
  if (centres) {
    x = moments_of(call, sum, axes);
  } else {
    x.variance = mean_square(call, sum, axes);
    x.mean = tl_emit_with(call, TL_Min, x.variance, 0); /* zeros */
  }
  tl_value inverse = inverse_deviation(call, x.variance);
  tl_value y = apply_input(call, TL_Mul, TL_EMIT(call, Mul, x.centred, inverse), 2);
  out_results[0] = tl_emit_narrowed(call, centres ? apply_input(call, TL_Add, y, 3) : y);
  out_results[1] = x.mean;
  out_results[2] = inverse;
  out_results[3] = tl_emit_narrowed(call, sum);
}

/* An input with a number for each of `count` channels, shaped to broadcast against input 0. */
static tl_value per_channel(tl_call *call, size_t input, tl_expr count) {
  tl_require_rank(call, input, 1, 1);
  tl_require_equal(call, count, tl_in(call, input)->dims[0],
                   "the numbers of channels must be equal");
  int rank = tl_in(call, 0)->rank;
  return tl_emit_unsqueeze(call, tl_emit_widened(call, input), 1, rank > 2 ? rank - 2 : 0);
}

static tl_expr channel_count(tl_call *call) {
  tl_require_rank(call, 0, 2, TL_MAX_RANK);
  return tl_in(call, 0)->dims[1];
}

/* Applies inputs 1 and 2. */
static tl_value scale_channels(tl_call *call, tl_value y, tl_expr count) {
  tl_value scale = per_channel(call, 1, count), bias = per_channel(call, 2, count);
  tl_value scaled = TL_EMIT(call, Mul, y, scale);
  return tl_emit_narrowed(call, TL_EMIT(call, Add, scaled, bias));
}

void tl_instance_norm_composition(tl_call *call, tl_value *out_results) {
  tl_expr channels = channel_count(call);
  tl_value y = standardised(call, tl_emit_widened(call, 0), tl_axes_from(2, tl_in(call, 0)->rank));
  out_results[0] = scale_channels(call, y, channels);
}

void tl_group_norm_composition(tl_call *call, tl_value *out_results) {
  tl_analyzer *analyzer = call->analyzer;
  const tl_type *in = tl_in(call, 0);
  tl_expr channels = channel_count(call),
          groups = tl_int(analyzer, tl_attr_int(call, "num_groups", 0));
  tl_require_at_least(call, groups, 1, "there must be at least one group");
  tl_require(call, tl_eq(analyzer, tl_mod(analyzer, channels, groups), tl_int(analyzer, 0)),
             "the groups must divide the channels");
  tl_expr dims[TL_MAX_RANK] = {in->dims[0], groups};
  for (int axis = 2; axis < TL_MAX_RANK; axis++) dims[axis] = tl_int(analyzer, 1);
  dims[2] = tl_mul(analyzer, tl_div(analyzer, channels, groups),
                   tl_product(analyzer, in->dims + 2, in->rank - 2));
  tl_value y = standardised(call, tl_emit_reshape(call, stashed(call), dims, 3), 1U << 2);
  y = tl_emit_cast(call, y, tl_wide_dtype(call));
  /* Before opset 21 the scale and the bias have a number for each group. */
  if (call->version < 21) {
    if (in->rank == 2) y = tl_emit_swap(call, y, 1, 2);
    if (in->rank > 3) y = tl_emit_reshape(call, y, dims, in->rank);
    y = scale_channels(call, y, groups);
    if (in->rank == 2) y = tl_emit_swap(call, y, 1, 2);
    out_results[0] = tl_emit_reshape(call, y, in->dims, in->rank);
  } else {
    out_results[0] = scale_channels(call, tl_emit_reshape(call, y, in->dims, in->rank), channels);
  }
}

/* The running statistic in `input`, moved towards that of this batch. */
static tl_value running(tl_call *call, size_t input, tl_value current, tl_expr channels) {
  double momentum = tl_attr_float(call, "momentum", 0.9F);
  tl_value kept = tl_emit_with(call, TL_Mul, per_channel(call, input, channels), momentum);
  tl_value added = tl_emit_with(call, TL_Mul, current, 1 - momentum);
  tl_value sum = tl_emit_reshape(call, TL_EMIT(call, Add, kept, added), &channels, 1);
  return tl_emit_cast(call, sum, tl_in(call, input)->dtype);
}

void tl_batch_norm_composition(tl_call *call, tl_value *out_results) {
  if (!tl_attr_int(call, "spatial", 1)) tl_reject(call, "unsupported: spatial=0");
  int rank = tl_in(call, 0)->rank;
  tl_expr channels = rank == 1 ? tl_int(call->analyzer, 1) : channel_count(call);
  tl_value x = tl_emit_widened(call, 0);
  moments used;
  if (tl_attr_int(call, "training_mode", 0)) {
    used = moments_of(call, x, tl_axes_from(0, rank) & ~2U);
    out_results[1] = running(call, 3, used.mean, channels);
    out_results[2] = running(call, 4, used.variance, channels);
  } else {
    used.mean = per_channel(call, 3, channels);
    used.variance = per_channel(call, 4, channels);
    used.centred = TL_EMIT(call, Sub, x, used.mean);
  }
  tl_value scale = per_channel(call, 1, channels), bias = per_channel(call, 2, channels);
  tl_value inverse = inverse_deviation(call, used.variance);
  tl_value factor = TL_EMIT(call, Mul, scale, inverse),
           scaled = TL_EMIT(call, Mul, used.centred, factor);
  out_results[0] = tl_emit_narrowed(call, TL_EMIT(call, Add, scaled, bias));
}

void tl_mean_variance_norm_composition(tl_call *call, tl_value *out_results) {
  int rank = tl_in(call, 0)->rank;
  tl_ints listed = tl_ints_of(call, "axes", 1);
  if (!listed.present) tl_require_rank(call, 0, 4, TL_MAX_RANK);
  unsigned axes = !listed.present ? tl_axes_from(0, 4) & ~2U
                  : listed.count  ? tl_axis_set(call, listed, rank)
                                  : tl_axes_from(0, rank);
  moments x = moments_of(call, tl_emit_widened(call, 0), axes);
  tl_value deviation = tl_emit_with(call, TL_Add, TL_EMIT(call, Sqrt, x.variance),
                                    tl_attr_float(call, "epsilon", 1e-9F));
  out_results[0] = tl_emit_narrowed(call, TL_EMIT(call, Div, x.centred, deviation));
}

static tl_value one_for_zero(tl_call *call, tl_value divisor) {
  return tl_emit_replaced(call, tl_emit_with(call, TL_Equal, divisor, 0), 1, divisor);
}

/* Dividing by the largest magnitude first keeps the norm from overflowing or vanishing. */
void tl_lp_norm_composition(tl_call *call, tl_value *out_results) {
  int64_t order = tl_attr_int(call, "p", 2);
  if (order != 1 && order != 2) tl_reject(call, "'p' must be 1 or 2");
  unsigned axes = 1U << tl_axis(call, tl_attr_int(call, "axis", -1), tl_in(call, 0)->rank);
  tl_value x = tl_emit_widened(call, 0);
  tl_value top = tl_emit_reduce(call, TL_ReduceMax, TL_EMIT(call, Abs, x), axes, true);
  tl_value unit = one_for_zero(call, tl_emit_replaced(call, TL_EMIT(call, IsInf, top), 1, top));
  tl_value scaled = TL_EMIT(call, Div, x, unit);
  tl_value norm = one_for_zero(
      call, tl_emit_reduce(call, order == 1 ? TL_ReduceL1 : TL_ReduceL2, scaled, axes, true));
  out_results[0] = tl_emit_narrowed(call, TL_EMIT(call, Div, scaled, norm));
}

void tl_lrn_rule(tl_call *call) {
  tl_require_rank(call, 0, 2, TL_MAX_RANK);
  int64_t size = tl_attr_int(call, "size", 0);
  if (size < 1 || size > INT32_MAX) tl_reject(call, "'size' must be given, and in [1, 2^31)");
  tl_same_rule(call);
}

tl_value tl_lrn_formula(tl_call *call, const tl_expr *index) {
  tl_analyzer *analyzer = call->analyzer;
  tl_builder *at = call->at;
  const tl_type *in = tl_in(call, 0);
  int channel = tl_attr_int(call, "channels_last", 0) ? in->rank - 1 : 1;
  int64_t size = tl_attr_int(call, "size", 0);
  tl_expr source[TL_MAX_RANK];
  for (int axis = 0; axis < in->rank; axis++) source[axis] = index[axis];
  tl_expr begin = tl_sub(analyzer, index[channel], tl_int(analyzer, (size - 1) / 2));
  tl_expr end =
      tl_min(analyzer, tl_add(analyzer, begin, tl_int(analyzer, size)), in->dims[channel]);
  source[channel] = tl_begin_loop(at, "channel", tl_max(analyzer, begin, tl_int(analyzer, 0)), end);
  tl_value near = tl_read(call, 0, source);
  tl_value sum = tl_end_reduce(at, TL_P_add, tl_binary(at, TL_P_mul, near, near));
  sum = tl_with(at, TL_P_mul, sum, tl_attr_float(call, "alpha", 1e-4F) / (double)size);
  tl_value base = tl_with(at, TL_P_add, sum, tl_attr_float(call, "bias", 1));
  tl_value divisor = tl_with(at, TL_P_pow, base, tl_attr_float(call, "beta", 0.75F));
  return tl_binary(at, TL_P_div, tl_read(call, 0, index), divisor);
}
