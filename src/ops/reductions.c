/* Operators that combine the elements along some axes. */
#include "ops/axes.h"
#include "ops/compose.h"
#include "ops/families.h"

static bool keeps_dims(tl_call *call) { return tl_attr_int(call, "keepdims", 1) != 0; }

unsigned tl_reduced_axes(tl_call *call) {
  int rank = tl_in(call, 0)->rank;
  tl_ints axes = tl_ints_of(call, "axes", 1);
  if (!tl_are_fixed(call, axes)) return TL_AXES_AT_RUN_TIME;
  if (axes.count) return tl_axis_set(call, axes, rank);
  return tl_attr_int(call, "noop_with_empty_axes", 0) ? 0 : tl_axes_from(0, rank);
}

static tl_axes reduced_axes(tl_call *call) {
  int rank = tl_in(call, 0)->rank;
  unsigned set = tl_reduced_axes(call);
  if (set == TL_AXES_AT_RUN_TIME) return tl_axes_of(call, tl_ints_of(call, NULL, 1), rank);
  return tl_fixed_axes(call, set, rank);
}

static void set_reduced(tl_call *call, tl_axes axes, tl_dtype dtype) {
  const tl_type *in = tl_in(call, 0);
  tl_expr dims[TL_MAX_RANK], one = tl_int(call->analyzer, 1);
  for (int axis = 0; axis < in->rank; axis++)
    dims[axis] = tl_select(call->analyzer, axes.named[axis], one, in->dims[axis]);
  tl_set_out(call, dtype, keeps_dims(call) ? in->rank : tl_without_axes(&axes, in->dims, dims),
             dims);
}

void tl_reduce_rule(tl_call *call) { set_reduced(call, reduced_axes(call), tl_in(call, 0)->dtype); }

/* Opens a loop for each axis that may be reduced, and gives the position in the input. Returns how
 * many loops. */
static int begin_loops(tl_call *call, tl_axes axes, const tl_expr *index, tl_expr *out_source) {
  tl_analyzer *analyzer = call->analyzer;
  const tl_type *in = tl_in(call, 0);
  tl_expr zero = tl_int(analyzer, 0);
  if (!keeps_dims(call)) tl_with_axes(&axes, index, zero, out_source);
  int loops = 0;
  for (int axis = 0; axis < in->rank; axis++) {
    tl_expr reduced = axes.named[axis];
    if (keeps_dims(call)) out_source[axis] = tl_select(analyzer, reduced, zero, index[axis]);
    if (tl_same(reduced, tl_bool(analyzer, false))) continue;
    tl_expr next = tl_add(analyzer, out_source[axis], tl_int(analyzer, 1));
    out_source[axis] = tl_begin_loop(call->at, "k", out_source[axis],
                                     tl_select(analyzer, reduced, in->dims[axis], next));
    loops++;
  }
  return loops;
}

tl_value tl_reduce_formula(tl_call *call, const tl_expr *index) {
  tl_expr source[TL_MAX_RANK];
  int loops = begin_loops(call, reduced_axes(call), index, source);
  tl_value total = tl_read(call, 0, source);
  while (loops--) total = tl_end_reduce(call->at, (tl_primitive_id)call->row->detail, total);
  return total;
}

tl_value tl_mean_formula(tl_call *call, const tl_expr *index) {
  tl_analyzer *analyzer = call->analyzer;
  const tl_type *in = tl_in(call, 0);
  tl_axes axes = reduced_axes(call);
  tl_expr one = tl_int(analyzer, 1), count = one;
  for (int axis = 0; axis < in->rank; axis++) {
    count = tl_mul(analyzer, count, tl_select(analyzer, axes.named[axis], in->dims[axis], one));
  }
  tl_value sum = tl_reduce_formula(call, index);
  return tl_binary(call->at, TL_P_div, sum, tl_index_like(call->at, sum, count));
}

/* Another reduction, over the same axes. */
static tl_value emit_reduction(tl_call *call, tl_operator_id id, tl_value terms, bool keep_dims) {
  unsigned set = tl_reduced_axes(call);
  if (set != TL_AXES_AT_RUN_TIME) return tl_emit_reduce(call, id, terms, set, keep_dims);
  tl_attr keep = tl_int_attr(call->module, "keepdims", keep_dims);
  return tl_emit(call, id,
                 (tl_op_parts){TL_OPERANDS(terms, tl_arg_value(call, 1)), TL_ATTRS(keep)});
}

static tl_value summed(tl_call *call, tl_value terms) {
  return emit_reduction(call, TL_ReduceSum, terms, keeps_dims(call));
}

/* Input 0 as reals, even if it holds integers. */
static tl_value as_reals(tl_call *call) {
  if (tl_is_real(tl_in(call, 0)->dtype)) return tl_emit_widened(call, 0);
  return tl_emit_cast(call, tl_arg_value(call, 0), TL_F64);
}

void tl_reduce_l1_composition(tl_call *call, tl_value *out_results) {
  out_results[0] = summed(call, TL_EMIT(call, Abs, tl_arg_value(call, 0)));
}

void tl_sum_square_composition(tl_call *call, tl_value *out_results) {
  tl_value x = tl_is_real(tl_in(call, 0)->dtype) ? as_reals(call) : tl_arg_value(call, 0);
  out_results[0] = tl_emit_narrowed(call, summed(call, TL_EMIT(call, Mul, x, x)));
}

void tl_reduce_l2_composition(tl_call *call, tl_value *out_results) {
  tl_value x = as_reals(call), sum = summed(call, TL_EMIT(call, Mul, x, x));
  out_results[0] = tl_emit_narrowed(call, TL_EMIT(call, Sqrt, sum));
}

void tl_log_sum_composition(tl_call *call, tl_value *out_results) {
  tl_value sum = summed(call, as_reals(call));
  out_results[0] = tl_emit_narrowed(call, TL_EMIT(call, Log, sum));
}

/* The powers are taken relative to the largest term, unless that is infinite. */
void tl_log_sum_exp_composition(tl_call *call, tl_value *out_results) {
  tl_value x = as_reals(call);
  tl_value top = emit_reduction(call, TL_ReduceMax, x, true);
  tl_value shift = tl_emit_replaced(call, TL_EMIT(call, IsInf, top), 0, top);
  tl_value shifted = TL_EMIT(call, Sub, x, shift), sum = summed(call, TL_EMIT(call, Exp, shifted));
  const tl_type *out = tl_type_of(call->module, sum);
  if (!keeps_dims(call)) shift = tl_emit_reshape(call, shift, out->dims, out->rank);
  tl_value logarithm = TL_EMIT(call, Log, sum);
  out_results[0] = tl_emit_narrowed(call, TL_EMIT(call, Add, logarithm, shift));
}

/* The extreme value, and then where it is. As in NumPy, NaN is the most extreme. Positions are
 * compared in 32 bits where they fit, since those have vectors. */
void tl_arg_composition(tl_call *call, tl_value *out_results) {
  const tl_type *in = tl_in(call, 0);
  int axis = tl_axis(call, tl_attr_int(call, "axis", 0), in->rank);
  tl_require_at_least(call, in->dims[axis], 1, "the axis must not be empty");
  tl_value x = tl_arg_value(call, 0);
  tl_value best = tl_emit_reduce(call, (tl_operator_id)call->row->detail, x, 1U << axis, true);
  tl_value found = TL_EMIT(call, Equal, x, best);
  if (tl_is_real(in->dtype)) found = TL_EMIT(call, Or, found, TL_EMIT(call, IsNaN, x));

  bool is_last = tl_attr_int(call, "select_last_index", 0);
  bool is_short = tl_bounds_of(call->analyzer, in->dims[axis]).high <= INT32_MAX;
  tl_dtype dtype = is_short ? TL_I32 : TL_I64;
  tl_value here =
      tl_emit_cast(call, tl_emit_positions(call, in->dims[axis], in->rank - 1 - axis), dtype);
  tl_expr last = tl_sub(call->analyzer, in->dims[axis], tl_int(call->analyzer, 1));
  tl_value elsewhere =
      tl_emit_cast(call, tl_emit_index(call, is_last ? tl_int(call->analyzer, 0) : last), dtype);
  tl_value chosen =
      tl_emit_reduce(call, is_last ? TL_ReduceMax : TL_ReduceMin,
                     TL_EMIT(call, Where, found, here, elsewhere), 1U << axis, keeps_dims(call));
  out_results[0] = tl_emit_cast(call, chosen, TL_I64);
}
