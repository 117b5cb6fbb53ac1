/* sink-moves: does the pointwise work that follows a matrix product before any Reshape or Transpose
 * between them. The work then joins the product's epilogue, and the moves become a view. */
#include "passes/forward_rewrite.h"
#include "passes/passes.h"
#include "passes/products.h"

enum { LONGEST_CHAIN = 8 };

/* The pending work: ops to repeat on the pending value, of which this is the last. */
typedef struct move {
  const struct move *before;
  tl_op op;
  int length;
  bool only_reshapes;
} move;

static tl_value repeat(tl_call *call, const move *last, tl_value value) {
  if (last->before) value = repeat(call, last->before, value);
  tl_op_parts parts = tl_parts(call->module, last->op);
  tl_value operands[] = {value, tl_operand(call->module, last->op, 1)};
  parts.operands = operands;
  return tl_place_and_infer(call, tl_new_op(call->module, &parts));
}

static tl_value apply_moves(tl_rewrite *rewrite, const tl_pending *pending) {
  return repeat(&rewrite->call, pending->work, pending->value);
}

static tl_pending move_rule(tl_rewrite *rewrite) {
  tl_call *call = &rewrite->call;
  tl_pending input = rewrite->args[0];
  bool is_reshape = call->row->formula == tl_reshape_formula;
  const move *before = input.realise ? input.work : NULL;
  if (before ? before->length == LONGEST_CHAIN
             : !tl_follows_product(call->module, input.value, 2)) {
    return (tl_pending){0};
  }
  move next = {before, call->op, before ? before->length + 1 : 1,
               is_reshape && (!before || before->only_reshapes)};
  if (next.only_reshapes &&
      tl_same_shape(call->module, tl_type_of(call->module, input.value), tl_out(call))) {
    return (tl_pending){.value = input.value};
  }
  return (tl_pending){input.value, apply_moves, TL_COPY(&call->module->arena, &next, 1)};
}

/* An operand that broadcasts, as it would have been before reshapes that keep the last axes.
 * A mask of attention scores is worth a copy along the others, since the scores then need no
 * memory. */
static tl_value broadcast_before_moves(tl_call *call, size_t position, const tl_type *source) {
  const tl_type *type = tl_in(call, position), *out = tl_out(call);
  tl_expr one = tl_int(call->analyzer, 1), expanded[TL_MAX_RANK], regrouped[TL_MAX_RANK];
  int kept = 0;
  while (kept < source->rank && kept < out->rank &&
         tl_same(source->dims[source->rank - 1 - kept], out->dims[out->rank - 1 - kept])) {
    kept++;
  }
  tl_value value = tl_arg_value(call, position);
  if (type->rank <= kept) return value;
  int before = type->rank - kept;
  if (tl_is_int(call->analyzer, tl_product(call->analyzer, type->dims, before), 1))
    return tl_emit_reshape(call, value, type->dims + before, kept);
  /* One number for each row is a statistic of a normalisation, which must stay with its rows. */
  if (kept < 2 || tl_is_int(call->analyzer, type->dims[type->rank - 1], 1)) return (tl_value){0};
  for (int back = 1; back <= out->rank || back <= source->rank; back++) {
    tl_expr own = back <= type->rank ? type->dims[type->rank - back] : one;
    int in_out = out->rank - back, in_source = source->rank - back;
    if (in_out >= 0) expanded[in_out] = back <= kept ? own : out->dims[in_out];
    if (in_source >= 0) regrouped[in_source] = back <= kept ? own : source->dims[in_source];
  }
  value = tl_emit_expand(call, value, expanded, out->rank);
  return tl_emit_reshape(call, value, regrouped, source->rank);
}

/* Operand `position` as it would have been before the moves, or none if that would take a copy. */
static tl_value before_moves(tl_rewrite *rewrite, size_t position, const tl_pending *moved) {
  tl_call *call = &rewrite->call;
  const tl_pending *arg = &rewrite->args[position];
  if (arg->realise && arg->work == moved->work) return arg->value;
  const tl_type *type = tl_in(call, position), *out = tl_out(call);
  const tl_type *source = tl_type_of(call->module, moved->value);
  tl_value value = tl_arg_value(call, position);
  if (tl_is_int(call->analyzer, tl_product(call->analyzer, type->dims, type->rank), 1)) {
    return type->rank ? tl_emit_reshape(call, value, NULL, 0) : value;
  }
  if (!((const move *)moved->work)->only_reshapes || !source->rank) return (tl_value){0};
  if (tl_same_shape(call->module, type, out)) {
    if (arg->realise && ((const move *)arg->work)->only_reshapes) value = arg->value;
    bool fits = tl_same_shape(call->module, tl_type_of(call->module, value), source);
    if (fits) return value;
    /* The work can join that product instead, as it is. */
    if (!arg->realise && tl_follows_product(call->module, value, 2)) return (tl_value){0};
    return tl_emit_reshape(call, value, source->dims, source->rank);
  }
  return broadcast_before_moves(call, position, source);
}

static tl_pending pointwise_rule(tl_rewrite *rewrite) {
  tl_call *call = &rewrite->call;
  tl_op_parts parts = tl_parts(call->module, call->op);
  const tl_pending *moved = NULL;
  for (size_t i = 0; i < parts.operand_count && !moved; i++) {
    if (rewrite->args[i].realise && tl_same_shape(call->module, tl_in(call, i), tl_out(call))) {
      moved = &rewrite->args[i];
    }
  }
  /* With one element every operand would become a scalar, even the one that sets the shape. */
  const tl_type *out = tl_out(call);
  if (!moved || tl_is_int(call->analyzer, tl_product(call->analyzer, out->dims, out->rank), 1))
    return (tl_pending){0};
  tl_value *operands = TL_NEW(&call->module->arena, tl_value, parts.operand_count);
  for (size_t i = 0; i < parts.operand_count; i++) {
    if (!tl_has_arg(call, i)) continue;
    operands[i] = before_moves(rewrite, i, moved);
    if (!operands[i].index) return (tl_pending){0};
  }
  parts.operands = operands;
  tl_value result = tl_place_and_infer(call, tl_new_op(call->module, &parts));
  return (tl_pending){result, apply_moves, moved->work};
}

bool tl_sink_moves(tl_module *module, const tl_pass_options *options) {
  (void)options;
  static const tl_rewrite_rule for_moves = {move_rule}, for_pointwise = {pointwise_rule};
  for (tl_operator_id id = 0; id < TL_OPERATOR_COUNT; id++) {
    const tl_operator *row = tl_operator_row(id);
    if (tl_is_pointwise(row)) tl_offer_rule(module, id, "sink-moves", &for_pointwise);
    if (id == TL_Transpose || row->formula == tl_reshape_formula) {
      tl_offer_rule(module, id, "sink-moves", &for_moves);
    }
  }
  tl_rewrite_forward(module, "sink-moves", NULL, NULL);
  return true;
}
