/* Operators that combine the elements along some axes. */
#include "ops/compose.h"
#include "ops/families.h"

static bool keeps_dims(tl_call *call) { return tl_attr_int(call, "keepdims", 1) != 0; }

unsigned tl_reduced_axes(tl_call *call) {
  int rank = tl_in(call, 0)->rank;
  tl_ints axes = tl_ints_of(call, "axes", 1);
  if (axes.count) return tl_axis_set(call, axes, rank);
  return tl_attr_int(call, "noop_with_empty_axes", 0) ? 0 : tl_axes_from(0, rank);
}

static void set_reduced(tl_call *call, unsigned axes, tl_dtype dtype) {
  const tl_type *in = tl_in(call, 0);
  tl_expr dims[TL_MAX_RANK];
  int rank = 0;
  for (int axis = 0; axis < in->rank; axis++) {
    if (!(axes >> axis & 1)) {
      dims[rank++] = in->dims[axis];
    } else if (keeps_dims(call)) {
      dims[rank++] = tl_int(call->analyzer, 1);
    }
  }
  tl_set_out(call, dtype, rank, dims);
}

void tl_reduce_rule(tl_call *call) {
  set_reduced(call, tl_reduced_axes(call), tl_in(call, 0)->dtype);
}

/* Opens a loop for each reduced axis, and gives the position in the input. */
static void begin_loops(tl_call *call, unsigned axes, const tl_expr *index, tl_expr *out_source) {
  const tl_type *in = tl_in(call, 0);
  for (int axis = 0; axis < in->rank; axis++) {
    bool reduced = axes >> axis & 1;
    out_source[axis] =
        reduced ? tl_begin_loop(call->at, "k", tl_int(call->analyzer, 0), in->dims[axis]) : *index;
    if (!reduced || keeps_dims(call)) index++;
  }
}

tl_value tl_reduce_formula(tl_call *call, const tl_expr *index) {
  unsigned axes = tl_reduced_axes(call);
  tl_expr source[TL_MAX_RANK];
  begin_loops(call, axes, index, source);
  tl_value total = tl_read(call, 0, source);
  for (; axes; axes &= axes - 1) {
    total = tl_end_reduce(call->at, (tl_primitive_id)call->row->detail, total);
  }
  return total;
}

tl_value tl_mean_formula(tl_call *call, const tl_expr *index) {
  tl_builder *at = call->at;
  const tl_type *in = tl_in(call, 0);
  unsigned axes = tl_reduced_axes(call);
  tl_expr count = tl_int(call->analyzer, 1);
  for (int axis = 0; axis < in->rank; axis++) {
    if (axes >> axis & 1) count = tl_mul(call->analyzer, count, in->dims[axis]);
  }
  tl_value sum = tl_reduce_formula(call, index);
  return tl_binary(at, TL_P_div, sum, tl_index_like(at, sum, count));
}

static tl_value summed(tl_call *call, tl_value terms) {
  return tl_emit_reduce(call, TL_ReduceSum, terms, tl_reduced_axes(call), keeps_dims(call));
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
  tl_value top = tl_emit_reduce(call, TL_ReduceMax, x, tl_reduced_axes(call), true);
  tl_value shift = tl_emit_replaced(call, TL_EMIT(call, IsInf, top), 0, top);
  tl_value shifted = TL_EMIT(call, Sub, x, shift), sum = summed(call, TL_EMIT(call, Exp, shifted));
  const tl_type *out = tl_type_of(call->module, sum);
  if (!keeps_dims(call)) shift = tl_emit_reshape(call, shift, out->dims, out->rank);
  tl_value logarithm = TL_EMIT(call, Log, sum);
  out_results[0] = tl_emit_narrowed(call, TL_EMIT(call, Add, logarithm, shift));
}

static int arg_axis(tl_call *call) {
  return tl_axis(call, tl_attr_int(call, "axis", 0), tl_in(call, 0)->rank);
}

void tl_arg_rule(tl_call *call) {
  tl_require_at_least(call, tl_in(call, 0)->dims[arg_axis(call)], 1, "the axis must not be empty");
  set_reduced(call, 1U << arg_axis(call), TL_I64);
}

/* Finds the extreme value, and then where it is. As in NumPy, NaN is the most extreme. */
tl_value tl_arg_formula(tl_call *call, const tl_expr *index) {
  tl_builder *at = call->at;
  int axis = arg_axis(call);
  tl_expr source[TL_MAX_RANK] = {0};
  begin_loops(call, 1U << axis, index, source);
  tl_value best = tl_end_reduce(at, (tl_primitive_id)call->row->detail, tl_read(call, 0, source));

  begin_loops(call, 1U << axis, index, source);
  tl_value x = tl_read(call, 0, source), found = tl_binary(at, TL_P_eq, x, best);
  if (tl_is_real(tl_in(call, 0)->dtype)) {
    found = tl_binary(at, TL_P_or, found, tl_unary(at, TL_P_isnan, x));
  }
  tl_primitive_id prefer = tl_attr_int(call, "select_last_index", 0) ? TL_P_max : TL_P_min;
  tl_value here = tl_from_index(at, source[axis]);
  tl_value elsewhere = tl_literal(at, TL_I64, tl_identity_number(prefer, TL_I64));
  return tl_end_reduce(at, prefer, tl_choose(at, found, here, elsewhere));
}
