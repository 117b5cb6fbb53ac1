/* merge-moves: joins chains of Transpose, of Reshape and its kin, and of Cast. A Reshape's target
 * becomes a constant wherever 0 and -1 are proved to say the same, which is what frees a model of
 * its shape arithmetic. What it makes is valid at the op's own opset. */
#include "ops/families.h"
#include "passes/forward_rewrite.h"
#include "passes/passes.h"

enum { ALLOWZERO_OPSET = 14 };

static const tl_pending declined = {0};

/* The op that made input 0, if it is one that rules get to see. Else its `row` is NULL. */
static tl_call producer_of(tl_call *call) {
  tl_op op = tl_definer(call->module, tl_arg_value(call, 0));
  return tl_is_offered(call->module, op) ? tl_call_of(call->module, op) : (tl_call){0};
}

static tl_pending merge_transposes(tl_rewrite *rewrite) {
  tl_call *call = &rewrite->call, inner = producer_of(call);
  if (inner.row != call->row) return declined;
  int64_t first[TL_MAX_RANK] = {0}, second[TL_MAX_RANK] = {0};
  tl_transpose_perm(&inner, first);
  tl_transpose_perm(call, second);
  for (int axis = 0; axis < tl_out(call)->rank; axis++) second[axis] = first[second[axis]];
  return (tl_pending){.value = tl_emit_transpose(call, tl_arg_value(&inner, 0), second)};
}

/* Whether `to` holds every value of `from`. */
static bool is_widening(tl_dtype from, tl_dtype to) {
  const tl_dtype_info *narrow = tl_dtype_of(from), *wide = tl_dtype_of(to);
  if (from == TL_BOOL) return true;
  if (wide->size <= narrow->size || to == TL_BF16) return false;
  return narrow->number_class == wide->number_class ||
         (narrow->number_class == TL_UNSIGNED && wide->number_class == TL_SIGNED);
}

static tl_pending merge_casts(tl_rewrite *rewrite) {
  tl_call *call = &rewrite->call, inner = producer_of(call);
  if (inner.row != call->row || !is_widening(tl_in(&inner, 0)->dtype, tl_out(&inner)->dtype))
    return declined;
  return (tl_pending){.value = tl_emit_cast(call, tl_arg_value(&inner, 0), tl_out(call)->dtype)};
}

/* A target of numbers alone that gives `out` from `in`, whatever the dimensions are. */
static bool find_constant_target(tl_analyzer *analyzer, const tl_type *in, const tl_type *out,
                                 tl_expr *out_target) {
  tl_expr zero = tl_int(analyzer, 0), others = tl_int(analyzer, 1);
  int open = 0;
  for (int axis = 0; axis < out->rank; axis++) {
    tl_expr size = out_target[axis] = out->dims[axis];
    bool is_number = tl_kind_of(analyzer, size) == TL_EXPR_INT && !tl_same(size, zero);
    bool is_copied = axis < in->rank && tl_proves_equal(analyzer, size, in->dims[axis]);
    if (is_number || is_copied) others = tl_mul(analyzer, others, size);
    if (!is_number) out_target[axis] = tl_int(analyzer, is_copied ? 0 : -1);
    open += !is_number && !is_copied;
  }
  return !open || (open == 1 && tl_proves(analyzer, tl_lt(analyzer, zero, others)));
}

static tl_pending reshaped(tl_call *call, tl_value source, const tl_expr *target, bool allow_zero) {
  tl_value shape = tl_emit_list(call, target, (size_t)tl_out(call)->rank);
  tl_attr attr = tl_int_attr(call->module, "allowzero", 1);
  tl_op_parts parts = {
      TL_OP_OPERATOR,           TL_Reshape,     call->version,    TL_OPERANDS(source, shape),
      .attr_count = allow_zero, .attrs = &attr, .result_count = 1};
  return (tl_pending){.value = tl_place_and_infer(call, tl_new_op(call->module, &parts))};
}

static tl_pending merge_reshapes(tl_rewrite *rewrite) {
  tl_call *call = &rewrite->call, inner = producer_of(call);
  const tl_type *out = tl_out(call);
  tl_expr target[TL_MAX_RANK];
  bool is_chain = inner.row && inner.row->formula == tl_reshape_formula;
  if (is_chain && find_constant_target(call->analyzer, tl_in(&inner, 0), out, target)) {
    return reshaped(call, tl_arg_value(&inner, 0), target, false);
  }
  bool is_computed = call->row == tl_operator_row(TL_Reshape) &&
                     !tl_constant_of(call->module, tl_arg_value(call, 1));
  if (!is_computed) return declined;
  if (find_constant_target(call->analyzer, tl_in(call, 0), out, target)) {
    return reshaped(call, tl_arg_value(call, 0), target, false);
  }
  if (!is_chain || call->version < ALLOWZERO_OPSET) return declined;
  return reshaped(call, tl_arg_value(&inner, 0), out->dims, true);
}

bool tl_merge_moves(tl_module *module, const tl_pass_options *options) {
  (void)options;
  static const tl_rewrite_rule transposes = {merge_transposes}, casts = {merge_casts},
                               reshapes = {merge_reshapes};
  tl_offer_rule(module, TL_Transpose, "merge-moves", &transposes);
  tl_offer_rule(module, TL_Cast, "merge-moves", &casts);
  for (tl_operator_id id = 0; id < TL_OPERATOR_COUNT; id++) {
    if (tl_operator_row(id)->formula == tl_reshape_formula)
      tl_offer_rule(module, id, "merge-moves", &reshapes);
  }
  tl_rewrite_forward(module, "merge-moves", NULL, NULL);
  return true;
}
