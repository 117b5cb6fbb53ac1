/* The losses of classification. */
#include "ops/compose.h"

/* `scores` are logarithms of probabilities, with the classes on axis 1. */
static tl_value likelihood_loss(tl_call *call, tl_value scores) {
  tl_module *module = call->module;
  const tl_type *in = tl_in(call, 0);
  tl_expr dims[TL_MAX_RANK];
  int rank = in->rank - 1;
  for (int axis = 0; axis < rank; axis++) dims[axis] = in->dims[axis + (axis > 0)];
  tl_require_dtype(call, 1, TL_TAKES_INTEGER);
  tl_require_shape(call, 1, dims, rank);
  tl_value labels = tl_emit_cast(call, tl_arg_value(call, 1), TL_I64), ignored = {0};
  const tl_attr *ignore = tl_attr_of_kind(call, "ignore_index", TL_ATTR_INT);
  if (ignore) {
    tl_value label = tl_emit_constant(call, &(tl_tensor){TL_I64, 0, NULL, ignore->ints});
    ignored = TL_EMIT(call, Equal, labels, label);
    labels = tl_emit_replaced(call, ignored, 0, labels);
  }
  tl_value picked =
      tl_emit_along(call, TL_GatherElements, scores, tl_emit_unsqueeze(call, labels, 1, 1), 1);
  picked = tl_emit_reshape(call, picked, dims, rank);
  tl_value losses = TL_EMIT(call, Neg, picked), weights;
  if (tl_has_arg(call, 2)) {
    tl_require_shape(call, 2, in->dims + 1, 1);
    tl_value by_class = tl_emit_widened(call, 2);
    weights = TL_EMIT(call, Gather, by_class, labels);
    losses = TL_EMIT(call, Mul, losses, weights);
  } else {
    weights = tl_emit_expand(call, tl_emit_number(call, losses, 1),
                             tl_type_of(module, losses)->dims, rank);
  }
  if (ignore) {
    losses = tl_emit_replaced(call, ignored, 0, losses);
    weights = tl_emit_replaced(call, ignored, 0, weights);
  }
  enum { MEAN, SUM, NONE };
  int reduction = tl_attr_choice(call, "reduction", (const char *[]){"mean", "sum", "none", NULL});
  if (reduction == NONE) return losses;
  tl_value sum = tl_emit_reduce(call, TL_ReduceSum, losses, tl_axes_from(0, rank), false);
  if (reduction == SUM) return sum;
  tl_value total = tl_emit_reduce(call, TL_ReduceSum, weights, tl_axes_from(0, rank), false);
  return TL_EMIT(call, Div, sum, total);
}

void tl_likelihood_loss_composition(tl_call *call, tl_value *out_results) {
  tl_require_rank(call, 0, 2, TL_MAX_RANK);
  out_results[0] = tl_emit_narrowed(call, likelihood_loss(call, tl_emit_widened(call, 0)));
}

void tl_cross_entropy_loss_composition(tl_call *call, tl_value *out_results) {
  tl_require_rank(call, 0, 2, TL_MAX_RANK);
  tl_value x = tl_emit_widened(call, 0);
  tl_attr classes = tl_int_attr(call->module, "axis", 1);
  tl_value scores = tl_emit(call, TL_LogSoftmax, (tl_op_parts){TL_OPERANDS(x), TL_ATTRS(classes)});
  out_results[0] = tl_emit_narrowed(call, likelihood_loss(call, scores));
  if (tl_out_count(call) > 1) out_results[1] = tl_emit_narrowed(call, scores);
}
