/* What an op uses: its operands, and all that its index expressions and types mention. */
#include "ir/facts.h"

/* Nearly all expressions are this small, and are walked with no table of what has been seen. */
enum { SMALL_TREE = 32 };

static bool mention_small(tl_module *module, tl_expr expr, int *fuel, tl_value_list *out) {
  tl_analyzer *analyzer = module->analyzer;
  if (--*fuel < 0) return false;
  if (tl_kind_of(analyzer, expr) == TL_EXPR_VAR) {
    TL_PUSH(module->context, out, tl_value_of(module, expr));
  }
  for (int i = 0, arity = tl_arity(analyzer, expr); i < arity; i++) {
    if (!mention_small(module, tl_arg(analyzer, expr, i), fuel, out)) return false;
  }
  return true;
}

void tl_expr_mentions(tl_module *module, const tl_expr *exprs, size_t count, tl_value_list *out) {
  for (size_t i = 0; i < count; i++) {
    int fuel = SMALL_TREE;
    if (!exprs[i].index || mention_small(module, exprs[i], &fuel, out)) continue;
    tl_expr_list vars = {0};
    tl_variables(module->analyzer, exprs[i], &vars);
    for (size_t k = 0; k < vars.count; k++) {
      TL_PUSH(module->context, out, tl_value_of(module, vars.items[k]));
    }
    TL_LIST_FREE(module->context, &vars);
  }
}

static bool is_defined_by(const tl_module *module, tl_value value, tl_op op) {
  const tl_value_node *node = &module->values.items[value.index];
  return (node->region.index ? tl_owner(module, node->region) : node->op).index == op.index;
}

void tl_all_mentions(tl_module *module, tl_op op, tl_value_list *out) {
  tl_op_parts parts = tl_parts(module, op);
  tl_expr_mentions(module, parts.exprs, parts.expr_count, out);
  for (size_t r = 0; r < parts.region_count; r++) {
    for (size_t i = 0; i < tl_param_count(module, parts.regions[r]); i++) {
      tl_type_mentions(module, tl_type_of(module, tl_param(module, parts.regions[r], i)), out);
    }
  }
  for (size_t i = 0; i < parts.type_count; i++) tl_type_mentions(module, parts.types[i], out);
  for (size_t i = 0; i < parts.result_count; i++) {
    tl_type_mentions(module, tl_type_of(module, tl_result(module, op, i)), out);
  }
}

void tl_uses(tl_module *module, tl_op op, tl_value_list *out) {
  tl_op_parts parts = tl_parts(module, op);
  for (size_t i = 0; i < parts.operand_count; i++) {
    tl_value operand = tl_operand(module, op, i);
    if (operand.index) TL_PUSH(module->context, out, operand);
  }
  size_t kept = out->count;
  tl_all_mentions(module, op, out);
  for (size_t i = kept; i < out->count; i++) {
    if (!is_defined_by(module, out->items[i], op)) out->items[kept++] = out->items[i];
  }
  out->count = kept;
}

/* Appends the uses of `op` and of all inside it, and marks what they define. */
static void walk_uses(tl_module *module, tl_op op, tl_value_list *uses, tl_map *defined) {
  tl_op_parts parts = tl_parts(module, op);
  tl_uses(module, op, uses);
  for (size_t i = 0; i < parts.result_count; i++) {
    tl_map_put(module->context, defined, tl_result(module, op, i).index, 1);
  }
  for (size_t r = 0; r < parts.region_count; r++) {
    tl_region region = parts.regions[r];
    for (size_t i = 0; i < tl_param_count(module, region); i++) {
      tl_map_put(module->context, defined, tl_param(module, region, i).index, 1);
    }
    TL_EACH_OP (module, region, inner) walk_uses(module, inner, uses, defined);
    for (size_t i = 0; i < tl_yield_count(module, region); i++) {
      TL_PUSH(module->context, uses, tl_yield(module, region, i));
    }
  }
}

void tl_captures(tl_module *module, tl_op op, tl_value_list *out) {
  tl_value_list uses = {0};
  tl_map skipped = {0};
  walk_uses(module, op, &uses, &skipped);
  for (size_t i = 0; i < uses.count; i++) {
    if (tl_map_get(&skipped, uses.items[i].index)) continue;
    tl_map_put(module->context, &skipped, uses.items[i].index, 1);
    TL_PUSH(module->context, out, uses.items[i]);
  }
  TL_LIST_FREE(module->context, &uses);
  tl_map_free(module->context, &skipped);
}
