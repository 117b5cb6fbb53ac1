/* Operators that make a tensor out of shapes and scalars. */
#include "ops/compose.h"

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
  return (tl_ints){true, (size_t)(end > start ? end - start : 0), .items = in->dims + start};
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
  tl_ints shape = tl_sizes_of(call, NULL, 0);
  tl_set_out(call, fill_value(call)->dtype, (int)shape.count, shape.items);
}

tl_value tl_fill_formula(tl_call *call, const tl_expr *index) {
  (void)index;
  const tl_tensor *value = fill_value(call);
  return tl_literal(call->at, value->dtype, tl_load_number(value->dtype, value->data, 0));
}

static double real_bound(tl_call *call, size_t input) {
  const tl_tensor *bound = tl_constant_of(call->module, tl_arg_value(call, input));
  if (!bound) tl_reject(call, "unsupported: input %zu is known only at run time", input);
  if (tl_element_count(bound) != 1) tl_reject(call, "input %zu must be a scalar", input);
  return tl_load_number(bound->dtype, bound->data, 0).real;
}

/* A real input that is a whole number, or a size that was cast, as exporters write the bounds of a
 * range. None for any other. */
static tl_expr whole_bound(tl_call *call, size_t input) {
  tl_module *module = call->module;
  tl_analyzer *analyzer = call->analyzer;
  const int64_t exact = 1 << 24;
  if (tl_constant_of(module, tl_arg_value(call, input))) {
    double number = real_bound(call, input);
    return fabs(number) <= exact && number == floor(number) ? tl_int(analyzer, (int64_t)number)
                                                            : (tl_expr){0};
  }
  tl_op cast = tl_definer(module, tl_arg_value(call, input));
  if (!tl_is_operator(module, cast, TL_Cast) || tl_dtype_of(tl_in(call, input)->dtype)->size < 4)
    return (tl_expr){0};
  const tl_symbolic *size = tl_symbolic_of(module, tl_operand(module, cast, 0));
  if (!size || size->count != 1 || tl_is_condition(analyzer, size->elements[0]))
    return (tl_expr){0};
  const char *why = "a size that is cast to a real must be at most 2^24, to stay exact";
  tl_require_at_least(call, size->elements[0], -exact, why);
  tl_require(call, tl_le(analyzer, size->elements[0], tl_int(analyzer, exact)), why);
  return size->elements[0];
}

/* Of a range of reals that are known only at run time. */
static tl_expr counted_steps(tl_call *call, size_t unknown) {
  tl_call before = tl_call_before(call, unknown);
  tl_value bounds[3];
  for (size_t i = 0; i < TL_COUNT(bounds); i++) {
    tl_require_single(call, i);
    bounds[i] = tl_emit_cast(&before, tl_arg_value(call, i), TL_F64);
  }
  tl_value length = TL_EMIT(&before, Sub, bounds[1], bounds[0]),
           steps = TL_EMIT(&before, Div, length, bounds[2]);
  tl_value count = tl_emit_cast(&before, TL_EMIT(&before, Ceil, steps), TL_I64);
  tl_expr first = tl_int(call->analyzer, 0);
  tl_op_parts parts = {TL_OP_ELEMENT, TL_OPERANDS(count), .expr_count = 1, .exprs = &first,
                       .result_count = 1};
  return tl_add_int(call, tl_new_op(call->module, &parts), "steps");
}

static tl_expr range_steps(tl_call *call) {
  tl_analyzer *analyzer = call->analyzer;
  tl_expr (*bound)(tl_call *, size_t) =
      tl_is_real(tl_in(call, 0)->dtype) ? whole_bound : tl_single_int;
  tl_expr start = bound(call, 0), limit = bound(call, 1), delta = bound(call, 2);
  if (!start.index || !limit.index || !delta.index) {
    for (size_t i = 0; i < 3; i++) {
      if (!tl_constant_of(call->module, tl_arg_value(call, i))) return counted_steps(call, i);
    }
    double steps = ceil((real_bound(call, 1) - real_bound(call, 0)) / real_bound(call, 2));
    if (!(fabs(steps) < 0x1p62)) tl_reject(call, "the range has no end");
    return tl_int(analyzer, (int64_t)steps);
  }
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
    tl_expr distance = tl_mul(call->analyzer, index[0], tl_single_int(call, 2));
    return tl_from_index(at, tl_add(call->analyzer, tl_single_int(call, 0), distance));
  }
  tl_value start = tl_read_single(call, 0), delta = tl_read_single(call, 2);
  tl_value steps = tl_index_like(at, start, index[0]);
  return tl_binary(at, TL_P_add, start, tl_binary(at, TL_P_mul, steps, delta));
}

void tl_eye_rule(tl_call *call) {
  tl_require_rank(call, 0, 2, 2);
  const tl_type *in = tl_in(call, 0);
  bool is_given = tl_attr_of_kind(call, "dtype", TL_ATTR_INT);
  tl_set_out(call, is_given ? tl_attr_dtype(call, "dtype") : in->dtype, 2, in->dims);
}

tl_value tl_eye_formula(tl_call *call, const tl_expr *index) {
  tl_builder *at = call->at;
  tl_value diagonal = tl_from_index(at, tl_sub(call->analyzer, index[1], index[0]));
  tl_value chosen = tl_literal(at, TL_I64, (tl_number){.integer = tl_attr_int(call, "k", 0)});
  return tl_binary(at, TL_P_eq, diagonal, chosen);
}

static tl_expr one_hot_depth(tl_call *call) {
  if (tl_is_real(tl_in(call, 1)->dtype) && !tl_constant_of(call->module, tl_arg_value(call, 1))) {
    tl_call before = tl_call_before(call, 1);
    tl_set_operand(call->module, call->op, 1, tl_emit_cast(&before, tl_arg_value(call, 1), TL_I64));
  }
  if (!tl_is_real(tl_in(call, 1)->dtype)) return tl_single_int(call, 1);
  double depth = real_bound(call, 1);
  if (!(fabs(depth) < 0x1p62)) tl_reject(call, "the depth must be finite");
  return tl_int(call->analyzer, (int64_t)depth);
}

void tl_one_hot_composition(tl_call *call, tl_value *out_results) {
  tl_analyzer *analyzer = call->analyzer;
  int rank = tl_checked_rank(call, tl_in(call, 0)->rank + 1);
  int axis = tl_axis(call, tl_attr_int(call, "axis", -1), rank);
  tl_expr depth = one_hot_depth(call);
  tl_require_at_least(call, depth, 0, "the depth must not be negative");
  tl_require_shape(call, 2, (tl_expr[]){tl_int(analyzer, 2)}, 1);
  tl_value given =
      tl_emit_unsqueeze(call, tl_emit_cast(call, tl_arg_value(call, 0), TL_I64), axis, 1);
  tl_value classes = tl_emit_positions(call, depth, rank - 1 - axis);
  tl_value size = tl_emit_index(call, depth), from_end = TL_EMIT(call, Sub, classes, size);
  tl_value forward = TL_EMIT(call, Equal, given, classes),
           backward = TL_EMIT(call, Equal, given, from_end);
  tl_value hot = TL_EMIT(call, Or, forward, backward), values[2];
  for (int i = 0; i < 2; i++) {
    values[i] =
        tl_emit_slice(call, tl_arg_value(call, 2), 0, tl_int(analyzer, i), tl_int(analyzer, i + 1));
  }
  out_results[0] = TL_EMIT(call, Where, hot, values[1], values[0]);
}
