/* Types a sign such as `+`, by making it an index expression or a tensor operator. */
#include "analysis/inference.h"

#include "ops/table.h"

typedef struct {
  tl_sign sign;
  size_t count;
  tl_value values[3];
  tl_expr literals[3];
  const tl_type *types[3];
} operands;

static operands operands_of(tl_inference *in, tl_op op) {
  tl_op_parts parts = tl_parts(in->module, op);
  operands args = {(tl_sign)parts.variant, .count = parts.operand_count};
  for (size_t i = 0, literals = 0; i < args.count; i++) {
    args.values[i] = tl_operand(in->module, op, i);
    if (args.values[i].index) {
      args.types[i] = tl_known(in, args.values[i]);
      continue;
    }
    args.literals[i] = parts.exprs[literals++];
    args.types[i] = tl_is_condition(in->analyzer, args.literals[i]) ? &tl_bool_type : &tl_int_type;
  }
  return args;
}

static tl_outcome reject_sign(tl_inference *in, tl_op op, const operands *args, const char *hint) {
  tl_text types = {.context = in->context};
  for (size_t i = 0; i < args->count; i++) {
    tl_text_format(&types, "%s%s", i ? " and " : "", tl_show_type(in->module, args->types[i]));
  }
  return tl_type_error(in, op, "'%s' does not take %s%s", tl_sign_row(args->sign)->text,
                       tl_text_finish(&types, &in->module->arena), hint);
}

static tl_op_parts operator_parts(const char *name, const tl_value *values, size_t count) {
  tl_operator_id id = TL_Add;
  tl_find_operator(name, &id);
  return (tl_op_parts){TL_OP_OPERATOR,     (int)id,
                       TL_NEWEST_OPSET,    .operand_count = count,
                       .operands = values, .result_count = 1};
}

static tl_outcome become_operator(tl_inference *in, tl_op op, const operands *args) {
  tl_module *module = in->module;
  const char *name = tl_sign_row(args->sign)->operator_name;
  if (args->sign == TL_SIGN_DIV && args->types[0]->element) {
    if (tl_has_holes(args->types[0])) return TL_WAITS;
    return reject_sign(in, op, args, "; it needs to know whether the elements are reals");
  }
  bool is_real = args->types[0]->dtype && tl_is_real(args->types[0]->dtype);
  const char *then = args->sign == TL_SIGN_NE               ? "Not"
                     : args->sign == TL_SIGN_DIV && is_real ? "Floor"
                                                            : NULL;
  tl_op_parts parts = operator_parts(name, args->values, args->count);
  tl_value first_step;
  if (then) {
    tl_op step = tl_new_op(module, &parts);
    tl_copy_origin(module, op, step);
    tl_insert_before(module, op, step);
    tl_visit(in, step);
    first_step = tl_result(module, step, 0);
    parts = operator_parts(then, &first_step, 1);
  }
  tl_change_op(module, op, &parts);
  return tl_infer_operator(in, op);
}

static tl_expr apply_sign(tl_inference *in, const operands *args) {
  tl_expr exprs[3] = {{0}};
  for (size_t i = 0; i < args->count; i++) {
    exprs[i] = !args->values[i].index ? args->literals[i]
               : args->types[i]->kind == TL_TYPE_BOOL
                   ? tl_condition_for(in->module, args->values[i])
                   : tl_variable_for(in->module, args->values[i]);
  }
  return tl_sign_expr(in->analyzer, args->sign, exprs);
}

/* Building an expression folds it, as `1 + 2` or `x - x`, but only passes may change a program. So
 * such operands get ops of their own, which equality sees through. */
static tl_expr unfolded_sign(tl_inference *in, tl_op op, operands *args) {
  tl_module *module = in->module;
  tl_expr expr = apply_sign(in, args);
  bool all_literals = true;
  for (size_t i = 0; i < args->count; i++) all_literals &= !args->values[i].index;
  if (!all_literals && tl_kind_of(in->analyzer, expr) == tl_sign_row(args->sign)->kind &&
      (args->sign == TL_SIGN_NE || !tl_named_by(module, expr).index)) {
    return expr;
  }
  for (size_t i = 0; i < args->count; i++) {
    if (args->values[i].index && (!i || !tl_same_value(args->values[i], args->values[i - 1]))) {
      continue;
    }
    tl_op own = tl_new_index(module, args->values[i].index ? tl_expr_for(module, args->values[i])
                                                           : args->literals[i]);
    tl_insert(in, tl_parent(module, op), op, own, tl_point_of(in, op).time - 1);
    args->values[i] = tl_result(module, own, 0);
  }
  return apply_sign(in, args);
}

static tl_outcome become_index(tl_inference *in, tl_op op, operands *args) {
  bool is_free =
      args->sign == TL_SIGN_EQ || args->sign == TL_SIGN_NE || args->sign == TL_SIGN_SELECT;
  bool on_bools = is_free && (args->types[args->count - 1]->kind == TL_TYPE_BOOL ||
                              args->types[args->count - 2]->kind == TL_TYPE_BOOL);
  for (size_t i = 0; i < args->count; i++) {
    const tl_type *wanted =
        on_bools || tl_takes_condition(args->sign, i) ? &tl_bool_type : &tl_int_type;
    if (args->types[i] != wanted && !tl_widens_to(in, args->types[i], wanted)) {
      return reject_sign(in, op, args, "");
    }
    args->types[i] = wanted;
    if (args->values[i].index) tl_set_type(in->module, args->values[i], wanted);
  }
  if (args->sign == TL_SIGN_SLASH) return reject_sign(in, op, args, "; ints divide by '//'");
  tl_expr expr = unfolded_sign(in, op, args);
  tl_change_op(in->module, op, &(tl_op_parts){TL_OP_INDEX, .expr_count = 1, .exprs = &expr});
  return tl_give(in, op, 0, tl_is_condition(in->analyzer, expr) ? &tl_bool_type : &tl_int_type);
}

static bool is_scalar(const tl_type *type) {
  return type->kind == TL_TYPE_INT || type->kind == TL_TYPE_BOOL;
}

static tl_outcome infer_one_sign(tl_inference *in, tl_op op) {
  operands args = operands_of(in, op);
  size_t tensors = 0, holes = 0;
  for (size_t i = 0; i < args.count; i++) {
    tensors += args.types[i]->kind == TL_TYPE_TENSOR || args.types[i]->kind == TL_TYPE_SHAPE;
    holes += tl_is_hole(args.types[i]);
  }
  bool has_operator = tl_sign_row(args.sign)->operator_name != NULL;
  if (tensors && (tensors + holes < args.count || !has_operator)) {
    return reject_sign(in, op, &args, has_operator ? "; a tensor's scalar is 1.0 or i64(1)" : "");
  }
  if (tensors) return holes ? TL_WAITS : become_operator(in, op, &args);
  const tl_type *promised = tl_type_of(in->module, tl_result(in->module, op, 0));
  if (holes == args.count && has_operator && !(promised && is_scalar(tl_filled(in, promised))) &&
      (in->pressure < TL_DEFAULTING || args.sign == TL_SIGN_SLASH)) {
    return TL_WAITS;
  }
  return become_index(in, op, &args);
}

/* What is learnt from a result goes back along a chain at once, not one link for each walk. */
tl_outcome tl_infer_sign(tl_inference *in, tl_op op) {
  tl_module *module = in->module;
  tl_op_list pending = {0};
  tl_outcome first = TL_DONE;
  for (tl_op next = op; next.index; next = pending.count ? TL_POP(&pending) : (tl_op){0}) {
    if (tl_code(module, next) != TL_OP_SIGN) continue;
    tl_op definers[3] = {{0}};
    for (size_t i = 0; i < 3; i++) definers[i] = tl_definer(module, tl_operand(module, next, i));
    tl_outcome outcome = infer_one_sign(in, next);
    if (next.index == op.index) first = outcome;
    if (next.index != op.index && outcome != TL_WAITS) tl_finish(in, next);
    for (size_t i = 0; i < 3 && tl_code(module, next) == TL_OP_INDEX; i++) {
      if (!definers[i].index || tl_is_finished(in, definers[i])) continue;
      TL_PUSH(in->context, &pending, definers[i]);
    }
  }
  TL_LIST_FREE(in->context, &pending);
  return first;
}
