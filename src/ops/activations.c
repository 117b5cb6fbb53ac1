/* Activation functions. */
#include "ops/compose.h"

#include <math.h>

/* Applies a primitive to `x` and a number. */
static tl_value with(tl_call *call, tl_value x, tl_primitive_id id, double number) {
  return tl_binary(call->at, id, x, tl_literal_like(call->at, x, number));
}

tl_value tl_relu_formula(tl_call *call, const tl_expr *index) {
  return with(call, tl_read(call, 0, index), TL_P_max, 0);
}

static tl_value scale_negative(tl_call *call, tl_value x, tl_value slope) {
  tl_value negative = with(call, x, TL_P_lt, 0);
  return tl_choose(call->at, negative, tl_binary(call->at, TL_P_mul, x, slope), x);
}

tl_value tl_leaky_relu_formula(tl_call *call, const tl_expr *index) {
  tl_value x = tl_read(call, 0, index);
  return scale_negative(call, x, tl_literal_like(call->at, x, tl_attr_float(call, "alpha", 0.01F)));
}

tl_value tl_prelu_formula(tl_call *call, const tl_expr *index) {
  tl_value x = tl_read_broadcast(call, 0, index);
  return scale_negative(call, x, tl_read_broadcast(call, 1, index));
}

tl_value tl_sigmoid_formula(tl_call *call, const tl_expr *index) {
  tl_builder *at = call->at;
  tl_value x = tl_read(call, 0, index);
  tl_value below = with(call, tl_unary(at, TL_P_exp, tl_unary(at, TL_P_neg, x)), TL_P_add, 1);
  return tl_binary(at, TL_P_div, tl_literal_like(at, x, 1), below);
}

static tl_value hard_sigmoid(tl_call *call, tl_value x, double alpha, double beta) {
  tl_value line = with(call, with(call, x, TL_P_mul, alpha), TL_P_add, beta);
  return with(call, with(call, line, TL_P_min, 1), TL_P_max, 0);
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
    tl_value inner = tl_binary(at, TL_P_add, x, with(call, cube, TL_P_mul, 0.044715));
    step = tl_unary(at, TL_P_tanh, with(call, inner, TL_P_mul, sqrt(M_2_PI)));
  } else {
    step = tl_unary(at, TL_P_erf, with(call, x, TL_P_mul, M_SQRT1_2));
  }
  tl_value half = with(call, x, TL_P_mul, 0.5);
  return tl_binary(at, TL_P_mul, half, with(call, step, TL_P_add, 1));
}

static tl_value clip_side(tl_call *call, tl_value x, tl_primitive_id id, const char *attribute,
                          size_t input, const tl_expr *index) {
  if (tl_has_arg(call, input)) {
    return tl_binary(call->at, id, x, tl_read_broadcast(call, input, index));
  }
  const tl_attr *bound = tl_attr_of_kind(call, attribute, TL_ATTR_FLOAT);
  return bound ? with(call, x, id, bound->floats[0]) : x;
}

tl_value tl_clip_formula(tl_call *call, const tl_expr *index) {
  tl_value raised = clip_side(call, tl_read_broadcast(call, 0, index), TL_P_max, "min", 1, index);
  return clip_side(call, raised, TL_P_min, "max", 2, index);
}

void tl_dropout_composition(tl_call *call, tl_value *out_results) {
  if (tl_has_arg(call, 2)) {
    const tl_symbolic *training = tl_symbolic_of(call->module, tl_arg_value(call, 2));
    if (!training || training->count != 1 ||
        tl_known_int(call, training->elements[0], "the mode")) {
      tl_reject(call, "unsupported: training mode");
    }
  }
  out_results[0] = tl_arg_value(call, 0);
  if (tl_out_count(call) == 1) return;
  const tl_type *in = tl_in(call, 0);
  tl_value one = tl_emit_number(call, out_results[0], 1);
  tl_value kept = tl_emit_cast(call, one, call->version < 10 ? in->dtype : TL_BOOL);
  tl_value shape = tl_emit_list(call, in->dims, (size_t)in->rank);
  out_results[1] = TL_EMIT(call, Expand, kept, shape);
}
