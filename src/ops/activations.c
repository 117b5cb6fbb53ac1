/* Activation functions. */
#include "ops/compose.h"

#include <float.h>
#include <math.h>

tl_value tl_relu_formula(tl_call *call, const tl_expr *index) {
  return tl_with(call->at, TL_P_max, tl_read(call, 0, index), 0);
}

static tl_value scale_negative(tl_call *call, tl_value x, tl_value slope) {
  tl_value negative = tl_with(call->at, TL_P_lt, x, 0);
  return tl_choose(call->at, negative, tl_binary(call->at, TL_P_mul, x, slope), x);
}

tl_value tl_leaky_relu_formula(tl_call *call, const tl_expr *index) {
  tl_value x = tl_read(call, 0, index);
  return scale_negative(call, x, tl_literal_like(call->at, x, tl_attr_float(call, "alpha", 0.01F)));
}

void tl_prelu_rule(tl_call *call) {
  tl_require_same_dtype(call, 0);
  tl_require_broadcasts_to(call, 1, tl_in(call, 0)->dims, tl_in(call, 0)->rank);
  tl_same_rule(call);
}

tl_value tl_prelu_formula(tl_call *call, const tl_expr *index) {
  tl_value x = tl_read_broadcast(call, 0, index);
  return scale_negative(call, x, tl_read_broadcast(call, 1, index));
}

/* alpha * (exp(x / width) - 1) below zero, and x above. */
static tl_value exponential_unit(tl_builder *at, tl_value x, double alpha, double width) {
  tl_value power = tl_unary(at, TL_P_exp, width == 1 ? x : tl_with(at, TL_P_div, x, width));
  tl_value curve = tl_with(at, TL_P_mul, tl_with(at, TL_P_sub, power, 1), alpha);
  return tl_choose(at, tl_with(at, TL_P_lt, x, 0), curve, x);
}

tl_value tl_elu_formula(tl_call *call, const tl_expr *index) {
  return exponential_unit(call->at, tl_read(call, 0, index), tl_attr_float(call, "alpha", 1), 1);
}

tl_value tl_celu_formula(tl_call *call, const tl_expr *index) {
  float alpha = tl_attr_float(call, "alpha", 1);
  return exponential_unit(call->at, tl_read(call, 0, index), alpha, alpha);
}

tl_value tl_selu_formula(tl_call *call, const tl_expr *index) {
  float alpha = tl_attr_float(call, "alpha", 1.6732632F);
  tl_value unit = exponential_unit(call->at, tl_read(call, 0, index), alpha, 1);
  return tl_with(call->at, TL_P_mul, unit, tl_attr_float(call, "gamma", 1.050701F));
}

tl_value tl_threshold_formula(tl_call *call, const tl_expr *index) {
  tl_builder *at = call->at;
  tl_value x = tl_read(call, 0, index);
  tl_value alpha = tl_literal_like(at, x, tl_attr_float(call, "alpha", 1));
  tl_value passes = tl_binary(at, TL_P_lt, alpha, x);
  return tl_choose(at, passes, x, tl_literal_like(at, x, 0));
}

tl_value tl_shrink_formula(tl_call *call, const tl_expr *index) {
  tl_builder *at = call->at;
  float bias = tl_attr_float(call, "bias", 0), lambda = tl_attr_float(call, "lambd", 0.5F);
  tl_value x = tl_read(call, 0, index);
  if (!tl_is_real(tl_in(call, 0)->dtype)) x = tl_convert(at, x, TL_F64);
  tl_value above = tl_binary(at, TL_P_lt, tl_literal_like(at, x, lambda), x);
  tl_value lowered = tl_with(at, TL_P_sub, x, bias), raised = tl_with(at, TL_P_add, x, bias);
  tl_value rest = tl_choose(at, above, lowered, tl_literal_like(at, x, 0));
  return tl_choose(at, tl_with(at, TL_P_lt, x, -lambda), raised, rest);
}

/* Written so that no power overflows. */
tl_value tl_softplus_formula(tl_call *call, const tl_expr *index) {
  tl_builder *at = call->at;
  tl_value x = tl_read(call, 0, index);
  tl_value power = tl_unary(at, TL_P_exp, tl_unary(at, TL_P_neg, tl_unary(at, TL_P_abs, x)));
  tl_value excess = tl_unary(at, TL_P_log1p, power);
  return tl_binary(at, TL_P_add, tl_with(at, TL_P_max, x, 0), excess);
}

tl_value tl_mish_formula(tl_call *call, const tl_expr *index) {
  tl_value gate = tl_unary(call->at, TL_P_tanh, tl_softplus_formula(call, index));
  return tl_binary(call->at, TL_P_mul, tl_read(call, 0, index), gate);
}

tl_value tl_softsign_formula(tl_call *call, const tl_expr *index) {
  tl_builder *at = call->at;
  tl_value x = tl_read(call, 0, index);
  return tl_binary(at, TL_P_div, x, tl_with(at, TL_P_add, tl_unary(at, TL_P_abs, x), 1));
}

static tl_value sigmoid(tl_builder *at, tl_value x) {
  tl_value below = tl_with(at, TL_P_add, tl_unary(at, TL_P_exp, tl_unary(at, TL_P_neg, x)), 1);
  return tl_binary(at, TL_P_div, tl_literal_like(at, x, 1), below);
}

tl_value tl_sigmoid_formula(tl_call *call, const tl_expr *index) {
  return sigmoid(call->at, tl_read(call, 0, index));
}

void tl_gated_rule(tl_call *call) {
  tl_require_same_dtype(call, 0);
  tl_require_shape(call, 1, tl_in(call, 0)->dims, tl_in(call, 0)->rank);
  tl_same_rule(call);
}

/* A gated unit is an activation times a second input. */
static tl_value gated(tl_call *call, tl_value gate, const tl_expr *index) {
  return tl_has_arg(call, 1) ? tl_binary(call->at, TL_P_mul, gate, tl_read(call, 1, index)) : gate;
}

tl_value tl_swish_formula(tl_call *call, const tl_expr *index) {
  tl_builder *at = call->at;
  tl_value x = tl_read(call, 0, index);
  tl_value step = sigmoid(at, tl_with(at, TL_P_mul, x, tl_attr_float(call, "alpha", 1)));
  return gated(call, tl_binary(at, TL_P_mul, x, step), index);
}

static tl_value hard_sigmoid(tl_call *call, tl_value x, double alpha, double beta) {
  tl_value line = tl_with(call->at, TL_P_add, tl_with(call->at, TL_P_mul, x, alpha), beta);
  return tl_with(call->at, TL_P_max, tl_with(call->at, TL_P_min, line, 1), 0);
}

tl_value tl_hard_sigmoid_formula(tl_call *call, const tl_expr *index) {
  return hard_sigmoid(call, tl_read(call, 0, index), tl_attr_float(call, "alpha", 0.2F),
                      tl_attr_float(call, "beta", 0.5F));
}

tl_value tl_hard_swish_formula(tl_call *call, const tl_expr *index) {
  tl_value x = tl_read(call, 0, index);
  return tl_binary(call->at, TL_P_mul, x, hard_sigmoid(call, x, 1.0 / 6, 0.5));
}

tl_value tl_gelu_formula(tl_call *call, const tl_expr *index) {
  tl_builder *at = call->at;
  tl_value x = tl_read(call, 0, index), step;
  if (tl_attr_choice(call, "approximate", (const char *[]){"none", "tanh", NULL})) {
    tl_value cube = tl_binary(at, TL_P_mul, tl_binary(at, TL_P_mul, x, x), x);
    tl_value inner = tl_binary(at, TL_P_add, x, tl_with(call->at, TL_P_mul, cube, 0.044715));
    step = tl_unary(at, TL_P_tanh, tl_with(call->at, TL_P_mul, inner, sqrt(M_2_PI)));
  } else {
    step = tl_unary(at, TL_P_erf, tl_with(call->at, TL_P_mul, x, M_SQRT1_2));
  }
  tl_value half = tl_with(call->at, TL_P_mul, x, 0.5);
  return gated(call, tl_binary(at, TL_P_mul, half, tl_with(at, TL_P_add, step, 1)), index);
}

void tl_clip_rule(tl_call *call) {
  tl_require_same_dtype(call, 0);
  for (size_t input = 1; input <= 2; input++) {
    if (tl_has_arg(call, input)) tl_require_single(call, input);
  }
  tl_same_rule(call);
}

static tl_value clip_side(tl_call *call, tl_value x, tl_primitive_id id, const char *attribute,
                          size_t input) {
  if (tl_has_arg(call, input)) return tl_binary(call->at, id, x, tl_read_single(call, input));
  const tl_attr *bound = tl_attr_of_kind(call, attribute, TL_ATTR_FLOAT);
  if (bound) return tl_with(call->at, id, x, bound->floats[0]);
  /* A bound that is left out is the type's largest finite number, so infinities are clipped. */
  static const double largest[] = {
      [TL_F16] = 65504, [TL_BF16] = 0x1.fep127, [TL_F32] = FLT_MAX, [TL_F64] = DBL_MAX};
  tl_dtype dtype = tl_in(call, 0)->dtype;
  return tl_is_real(dtype)
             ? tl_with(call->at, id, x, id == TL_P_max ? -largest[dtype] : largest[dtype])
             : x;
}

tl_value tl_clip_formula(tl_call *call, const tl_expr *index) {
  tl_value raised = clip_side(call, tl_read(call, 0, index), TL_P_max, "min", 1);
  return clip_side(call, raised, TL_P_min, "max", 2);
}
