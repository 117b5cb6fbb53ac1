/* Arithmetic, comparison, logic and conversion, element by element. */
#include "ops/compose.h"

#include <math.h>

void tl_same_rule(tl_call *call) {
  const tl_type *in = tl_in(call, 0);
  tl_set_out(call, in->dtype, in->rank, in->dims);
}

static void broadcast_all(tl_call *call, tl_dtype dtype) {
  tl_expr dims[TL_MAX_RANK];
  int rank = 0;
  for (size_t i = 0; i < tl_arg_count(call); i++) {
    if (!tl_has_arg(call, i) && call->row->max_inputs != SIZE_MAX) continue;
    tl_broadcast_into(call, dims, &rank, tl_in(call, i)->dims, tl_in(call, i)->rank);
  }
  tl_set_out(call, dtype, rank, dims);
}

void tl_broadcast_rule(tl_call *call) {
  tl_require_same_dtype(call, 0);
  broadcast_all(call, tl_in(call, 0)->dtype);
}

void tl_test_rule(tl_call *call) {
  tl_require_same_dtype(call, 0);
  broadcast_all(call, TL_BOOL);
}

/* The row's primitive, applied to one input or folded over several. */
tl_value tl_primitive_formula(tl_call *call, const tl_expr *index) {
  tl_primitive_id id = (tl_primitive_id)call->row->detail;
  tl_value result = tl_read_broadcast(call, 0, index);
  if (tl_primitive_row(id)->arity == 1) return tl_unary(call->at, id, result);
  for (size_t i = 1; i < tl_arg_count(call); i++) {
    result = tl_binary(call->at, id, result, tl_read_broadcast(call, i, index));
  }
  return result;
}

tl_value tl_average_formula(tl_call *call, const tl_expr *index) {
  return tl_with(call->at, TL_P_div, tl_primitive_formula(call, index), (double)tl_arg_count(call));
}

tl_value tl_sign_formula(tl_call *call, const tl_expr *index) {
  tl_builder *at = call->at;
  tl_value x = tl_read(call, 0, index), zero = tl_literal_like(at, x, 0);
  tl_value negative = tl_binary(at, TL_P_lt, x, zero), positive = tl_binary(at, TL_P_lt, zero, x);
  tl_value rest = tl_choose(at, negative, tl_literal_like(at, x, -1), x);
  return tl_choose(at, positive, tl_literal_like(at, x, 1), rest);
}

void tl_shift_rule(tl_call *call) {
  if (!*tl_attr_string(call, "direction", "")) tl_reject(call, "attribute 'direction' is missing");
  tl_broadcast_rule(call);
}

tl_value tl_shift_formula(tl_call *call, const tl_expr *index) {
  bool right = tl_attr_choice(call, "direction", (const char *[]){"LEFT", "RIGHT", NULL});
  tl_value a = tl_read_broadcast(call, 0, index), b = tl_read_broadcast(call, 1, index);
  return tl_binary(call->at, right ? TL_P_shift_right : TL_P_shift_left, a, b);
}

tl_value tl_swapped_formula(tl_call *call, const tl_expr *index) {
  tl_value a = tl_read_broadcast(call, 0, index), b = tl_read_broadcast(call, 1, index);
  return tl_binary(call->at, (tl_primitive_id)call->row->detail, b, a);
}

tl_value tl_mod_formula(tl_call *call, const tl_expr *index) {
  tl_value a = tl_read_broadcast(call, 0, index), b = tl_read_broadcast(call, 1, index);
  return tl_binary(call->at, tl_attr_int(call, "fmod", 0) ? TL_P_rem : TL_P_mod, a, b);
}

tl_value tl_reciprocal_formula(tl_call *call, const tl_expr *index) {
  tl_value x = tl_read(call, 0, index);
  return tl_binary(call->at, TL_P_div, tl_literal_like(call->at, x, 1), x);
}

tl_value tl_is_inf_formula(tl_call *call, const tl_expr *index) {
  tl_builder *at = call->at;
  tl_value x = tl_read(call, 0, index), found = tl_literal(at, TL_BOOL, (tl_number){0});
  for (int negative = 0; negative < 2; negative++) {
    if (!tl_attr_int(call, negative ? "detect_negative" : "detect_positive", 1)) continue;
    tl_value infinity = tl_literal_like(at, x, negative ? -INFINITY : INFINITY);
    found = tl_binary(at, TL_P_or, found, tl_binary(at, TL_P_eq, x, infinity));
  }
  return found;
}

void tl_pow_rule(tl_call *call) {
  tl_require_dtype(call, 1, TL_TAKES_NUMBER);
  broadcast_all(call, tl_in(call, 0)->dtype);
}

tl_value tl_pow_formula(tl_call *call, const tl_expr *index) {
  tl_builder *at = call->at;
  tl_value base = tl_read_broadcast(call, 0, index), exponent = tl_read_broadcast(call, 1, index);
  tl_dtype base_type = tl_dtype_in(call->module, base);
  tl_dtype exponent_type = tl_dtype_in(call->module, exponent);
  tl_number number;
  if (tl_as_literal(call->module, exponent, &number)) {
    double power = tl_cast_number(exponent_type, TL_F64, number).real;
    if (power == 2) return tl_binary(at, TL_P_mul, base, base);
    if (power == 3) return tl_binary(at, TL_P_mul, tl_binary(at, TL_P_mul, base, base), base);
  }
  if (base_type != exponent_type) {
    tl_dtype wide = tl_is_real(base_type) || tl_is_real(exponent_type) ? TL_F64 : TL_I64;
    base = tl_convert(at, base, wide);
    exponent = tl_convert(at, exponent, wide);
  }
  return tl_binary(at, TL_P_pow, base, exponent);
}

void tl_where_rule(tl_call *call) {
  tl_require_same_dtype(call, 1);
  broadcast_all(call, tl_in(call, 1)->dtype);
}

tl_value tl_where_formula(tl_call *call, const tl_expr *index) {
  tl_value condition = tl_read_broadcast(call, 0, index);
  tl_value a = tl_read_broadcast(call, 1, index), b = tl_read_broadcast(call, 2, index);
  return tl_choose(call->at, condition, a, b);
}

void tl_cast_rule(tl_call *call) {
  tl_set_out(call, tl_attr_dtype(call, "to"), tl_in(call, 0)->rank, tl_in(call, 0)->dims);
}

tl_value tl_copy_formula(tl_call *call, const tl_expr *index) {
  return tl_read_broadcast(call, 0, index);
}

void tl_cast_like_composition(tl_call *call, tl_value *out_results) {
  out_results[0] = tl_emit_cast(call, tl_arg_value(call, 0), tl_in(call, 1)->dtype);
}
