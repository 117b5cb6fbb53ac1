/* Operators that make a tensor out of shapes and scalars. */
#include "ops/call.h"

#include <math.h>

/* The element of `items` at a position. */
static tl_value pick(tl_call *call, const tl_expr *items, size_t count, tl_expr position) {
  tl_analyzer *analyzer = call->analyzer;
  tl_expr zero = tl_int(analyzer, 0), picked = zero;
  for (size_t i = count; i--;) {
    tl_expr item = items[i];
    if (tl_is_condition(analyzer, item))
      item = tl_select(analyzer, item, tl_int(analyzer, 1), zero);
    tl_expr here = tl_eq(analyzer, position, tl_int(analyzer, (int64_t)i));
    picked = i + 1 == count ? item : tl_select(analyzer, here, item, picked);
  }
  return tl_from_index(call->at, picked);
}

void tl_indices_rule(tl_call *call) {
  tl_ints shape = tl_ints_of(call, "shape", 0);
  tl_set_out(call, tl_attr_dtype(call, "to"), tl_checked_rank(call, (int64_t)shape.count),
             shape.items);
}

tl_value tl_indices_formula(tl_call *call, const tl_expr *index) {
  tl_op_parts parts = tl_parts(call->module, call->op);
  const tl_type *out = tl_out(call);
  return pick(call, parts.exprs, parts.expr_count,
              tl_flatten(call->analyzer, index, out->dims, out->rank));
}

static int shape_bound(tl_call *call, const char *name, int otherwise) {
  int64_t rank = tl_in(call, 0)->rank, bound = tl_attr_int(call, name, otherwise);
  if (bound < 0) bound += rank;
  return (int)(bound < 0 ? 0 : bound > rank ? rank : bound);
}

static tl_ints shape_dims(tl_call *call) {
  const tl_type *in = tl_in(call, 0);
  int start = shape_bound(call, "start", 0), end = shape_bound(call, "end", in->rank);
  return (tl_ints){true, (size_t)(end > start ? end - start : 0), in->dims + start};
}

void tl_shape_rule(tl_call *call) {
  tl_expr length = tl_int(call->analyzer, (int64_t)shape_dims(call).count);
  tl_set_out(call, TL_I64, 1, &length);
}

tl_value tl_shape_formula(tl_call *call, const tl_expr *index) {
  tl_ints dims = shape_dims(call);
  return pick(call, dims.items, dims.count, index[0]);
}

void tl_size_rule(tl_call *call) { tl_set_out(call, TL_I64, 0, NULL); }

tl_value tl_size_formula(tl_call *call, const tl_expr *index) {
  (void)index;
  const tl_type *in = tl_in(call, 0);
  return tl_from_index(call->at, tl_product(call->analyzer, in->dims, in->rank));
}

static const tl_tensor *fill_value(tl_call *call) {
  static const float zero = 0;
  static const tl_tensor by_default = {TL_F32, 0, NULL, &zero};
  const tl_attr *value = tl_attr_of_kind(call, "value", TL_ATTR_TENSOR);
  if (value && tl_element_count(value->tensor) != 1) tl_reject(call, "'value' must have 1 element");
  return value ? value->tensor : &by_default;
}

void tl_fill_rule(tl_call *call) {
  tl_ints shape = tl_ints_of(call, NULL, 0);
  int rank = tl_checked_rank(call, (int64_t)shape.count);
  for (int axis = 0; axis < rank; axis++) {
    tl_require_at_least(call, shape.items[axis], 0, "a size must not be negative");
  }
  tl_set_out(call, fill_value(call)->dtype, rank, shape.items);
}

tl_value tl_fill_formula(tl_call *call, const tl_expr *index) {
  (void)index;
  const tl_tensor *value = fill_value(call);
  return tl_literal(call->at, value->dtype, tl_load_number(value->dtype, value->data, 0));
}

static tl_expr integer_bound(tl_call *call, size_t input) {
  tl_ints bound = tl_ints_of(call, NULL, input);
  if (bound.count != 1) tl_reject(call, "input %zu must be a scalar", input);
  return bound.items[0];
}

static double real_bound(tl_call *call, size_t input) {
  const tl_tensor *bound = tl_constant_of(call->module, tl_arg_value(call, input));
  if (!bound) tl_reject(call, "unsupported: input %zu is known only at run time", input);
  if (tl_element_count(bound) != 1) tl_reject(call, "input %zu must be a scalar", input);
  return tl_load_number(bound->dtype, bound->data, 0).real;
}

static tl_expr range_steps(tl_call *call) {
  tl_analyzer *analyzer = call->analyzer;
  if (tl_is_real(tl_in(call, 0)->dtype)) {
    double steps = ceil((real_bound(call, 1) - real_bound(call, 0)) / real_bound(call, 2));
    if (!(fabs(steps) < 0x1p62)) tl_reject(call, "the range has no end");
    return tl_int(analyzer, (int64_t)steps);
  }
  tl_expr start = integer_bound(call, 0), limit = integer_bound(call, 1);
  tl_expr delta = integer_bound(call, 2);
  tl_require(call, tl_ne(analyzer, delta, tl_int(analyzer, 0)), "the step must not be 0");
  return tl_ceildiv(analyzer, tl_sub(analyzer, limit, start), delta);
}

void tl_range_rule(tl_call *call) {
  tl_require_same_dtype(call, 0);
  tl_expr length = tl_max(call->analyzer, range_steps(call), tl_int(call->analyzer, 0));
  tl_set_out(call, tl_in(call, 0)->dtype, 1, &length);
}

tl_value tl_range_formula(tl_call *call, const tl_expr *index) {
  tl_builder *at = call->at;
  if (!tl_is_real(tl_in(call, 0)->dtype)) {
    tl_expr distance = tl_mul(call->analyzer, index[0], integer_bound(call, 2));
    return tl_from_index(at, tl_add(call->analyzer, integer_bound(call, 0), distance));
  }
  tl_value start = tl_read_single(call, 0), delta = tl_read_single(call, 2);
  tl_value steps = tl_convert(at, tl_from_index(at, index[0]), tl_dtype_in(call->module, start));
  return tl_binary(at, TL_P_add, start, tl_binary(at, TL_P_mul, steps, delta));
}
