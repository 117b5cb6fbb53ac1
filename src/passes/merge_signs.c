/* merge-signs: a Neg or a Not goes into the operator next to it, where that changes no number. */
#include "passes/merging.h"

enum { MOST_NEGATED_ELEMENTS = 1 << 9 };

static const tl_value none = {0};

/* What an input is the negation of, or none. */
static tl_value negated(tl_call *call, size_t input, tl_operator_id id) {
  tl_call inner = tl_producer(call, input);
  return tl_calls(&inner, id) ? tl_arg_value(&inner, 0) : none;
}

/* Whether its negation is sure to be folded. */
static bool is_small_constant(tl_call *call, size_t input) {
  tl_value value = tl_arg_value(call, input);
  return tl_code(call->module, tl_definer(call->module, value)) == TL_OP_CONSTANT &&
         tl_constant_of(call->module, value) &&
         tl_element_count(tl_constant_of(call->module, value)) <= MOST_NEGATED_ELEMENTS;
}

static tl_value merge_not(tl_rewrite *rewrite) { return negated(&rewrite->call, 0, TL_Not); }

static tl_value merge_where(tl_rewrite *rewrite) {
  tl_call *call = &rewrite->call;
  tl_value condition = negated(call, 0, TL_Not);
  if (!condition.index) return none;
  return tl_emit_merged(
      rewrite, TL_Where,
      (tl_op_parts){TL_OPERANDS(condition, tl_arg_value(call, 2), tl_arg_value(call, 1))});
}

static tl_value merge_sum(tl_rewrite *rewrite) {
  tl_call *call = &rewrite->call;
  tl_value left = negated(call, 0, TL_Neg), right = negated(call, 1, TL_Neg);
  bool adds = tl_calls(call, TL_Add);
  if (right.index) {
    return tl_emit(call, adds ? TL_Sub : TL_Add,
                   (tl_op_parts){TL_OPERANDS(tl_arg_value(call, 0), right)});
  }
  return adds && left.index ? TL_EMIT(call, Sub, tl_arg_value(call, 1), left) : none;
}

static tl_value merge_product(tl_rewrite *rewrite) {
  tl_call *call = &rewrite->call;
  for (size_t side = 0; side < 2; side++) {
    tl_value source = negated(call, side, TL_Neg);
    if (!source.index || !is_small_constant(call, !side)) continue;
    return TL_EMIT(call, Mul, source, TL_EMIT(call, Neg, tl_arg_value(call, !side)));
  }
  return none;
}

static tl_value merge_neg(tl_rewrite *rewrite) {
  tl_call *call = &rewrite->call, inner = tl_sole_producer(rewrite, call, 0);
  if (negated(call, 0, TL_Neg).index) return negated(call, 0, TL_Neg);
  /* A real sum of 0 is +0.0 either way round, but -0.0 once it is negated. */
  bool is_integer = !tl_is_real(tl_out(call)->dtype);
  if (is_integer && tl_calls(&inner, TL_Sub)) {
    return TL_EMIT(call, Sub, tl_arg_value(&inner, 1), tl_arg_value(&inner, 0));
  }
  bool adds = is_integer && tl_calls(&inner, TL_Add);
  for (size_t side = 0; side < 2 && (adds || tl_calls(&inner, TL_Mul)); side++) {
    if (!is_small_constant(&inner, side)) continue;
    tl_value opposite = TL_EMIT(call, Neg, tl_arg_value(&inner, side));
    return tl_emit(call, adds ? TL_Sub : TL_Mul,
                   (tl_op_parts){TL_OPERANDS(opposite, tl_arg_value(&inner, !side))});
  }
  return none;
}

static tl_merge *merge_for(tl_operator_id id) {
  switch (id) {
  case TL_Add:
  case TL_Sub: return merge_sum;
  case TL_Mul: return merge_product;
  case TL_Neg: return merge_neg;
  case TL_Not: return merge_not;
  case TL_Where: return merge_where;
  default: return NULL;
  }
}

bool tl_merge_signs(tl_module *module, const tl_pass_options *options) {
  tl_run_merges(module, options, merge_for);
  return true;
}
