#include "ir/clone.h"

#include "ir/facts.h"

/* Nearly all expressions are this small, and most clones leave them alone. */
enum { SMALL_TREE = 32 };

void tl_clone_as(tl_cloner *cloner, tl_value original, tl_value value) {
  tl_map_put(cloner->module->context, &cloner->values, original.index, value.index);
}

void tl_clone_as_expr(tl_cloner *cloner, tl_value original, tl_expr expr) {
  tl_analyzer *analyzer = cloner->module->analyzer;
  if (tl_is_condition(analyzer, expr)) {
    expr = tl_select(analyzer, expr, tl_int(analyzer, 1), tl_int(analyzer, 0));
  }
  tl_map_put(cloner->module->context, &cloner->exprs, original.index, expr.index);
}

void tl_clone_as_type(tl_cloner *cloner, tl_value generic, const tl_type *type) {
  tl_context *context = cloner->module->context;
  TL_PUSH(context, &cloner->arguments, type);
  tl_map_put(context, &cloner->types, generic.index, (uint32_t)cloner->arguments.count);
}

void tl_clone_instantiated(tl_cloner *cloner, const tl_value *generics, size_t count,
                           tl_op_parts instantiation) {
  for (size_t i = 0, dims = 0, types = 0; i < count; i++) {
    if (tl_sort_of(cloner->module, generics[i]) == TL_SORT_DIM) {
      tl_clone_as_expr(cloner, generics[i], instantiation.exprs[dims++]);
    } else {
      tl_clone_as_type(cloner, generics[i], instantiation.types[types++]);
    }
  }
}

tl_value tl_clone_use(tl_cloner *cloner, tl_value value) {
  value = tl_resolve(cloner->module, value);
  uint32_t mapped = tl_map_get(&cloner->values, value.index);
  return mapped ? tl_resolve(cloner->module, (tl_value){mapped}) : value;
}

static tl_expr clone_var(void *user, tl_expr var) {
  tl_cloner *cloner = user;
  tl_value value = tl_resolve(cloner->module, tl_value_of(cloner->module, var));
  tl_expr given = {tl_map_get(&cloner->exprs, value.index)};
  return given.index ? given : tl_variable_for(cloner->module, tl_clone_use(cloner, value));
}

static bool surely_stays(tl_cloner *cloner, tl_expr expr, int *fuel) {
  tl_analyzer *analyzer = cloner->module->analyzer;
  if (--*fuel < 0) return false;
  if (tl_kind_of(analyzer, expr) == TL_EXPR_VAR) return tl_same(clone_var(cloner, expr), expr);
  for (int i = 0, arity = tl_arity(analyzer, expr); i < arity; i++) {
    if (!surely_stays(cloner, tl_arg(analyzer, expr, i), fuel)) return false;
  }
  return true;
}

tl_expr tl_clone_expr(tl_cloner *cloner, tl_expr expr) {
  int fuel = SMALL_TREE;
  if (!expr.index || surely_stays(cloner, expr, &fuel)) return expr;
  return tl_substitute(cloner->module->analyzer, expr, clone_var, cloner);
}

const tl_expr *tl_clone_exprs(tl_cloner *cloner, const tl_expr *exprs, size_t count) {
  tl_expr *copies = NULL;
  for (size_t i = 0; i < count; i++) {
    tl_expr copy = tl_clone_expr(cloner, exprs[i]);
    if (tl_same(copy, exprs[i])) continue;
    if (!copies) copies = TL_COPY(&cloner->module->arena, exprs, count);
    copies[i] = copy;
  }
  return copies ? copies : exprs;
}

static tl_expr clone_dim(void *user, tl_expr dim) { return tl_clone_expr(user, dim); }

static const tl_type *clone_leaf(void *user, const tl_type *leaf) {
  tl_cloner *cloner = user;
  if (leaf->kind != TL_TYPE_VARIABLE) return leaf;
  uint32_t given = tl_map_get(&cloner->types, leaf->variable.index);
  if (given) return cloner->arguments.items[given - 1];
  tl_value copy = tl_clone_use(cloner, leaf->variable);
  return tl_same_value(copy, leaf->variable) ? leaf : tl_variable_type(cloner->module, copy);
}

const tl_type *tl_clone_type(tl_cloner *cloner, const tl_type *type) {
  return tl_map_type(&(tl_type_map){cloner->module, cloner, clone_dim, clone_leaf}, type);
}

const tl_type *const *tl_clone_types(tl_cloner *cloner, const tl_type *const *types, size_t count) {
  if (!count) return types;
  return tl_clone_type(cloner, &(tl_type){TL_TYPE_TUPLE, .count = count, .items = types})->items;
}

static void carry_facts(tl_cloner *cloner, tl_value original, tl_value copy) {
  tl_module *module = cloner->module;
  tl_clone_facts(cloner, TL_ON_VALUES, original.index, copy.index);
  module->values.items[copy.index].place = module->values.items[original.index].place;
  if (tl_var_of(module, original).index) tl_variable_for(module, copy);
}

void tl_clone_definition(tl_cloner *cloner, tl_value original, tl_value copy) {
  tl_clone_as(cloner, original, copy);
  carry_facts(cloner, original, copy);
}

tl_region tl_clone_region(tl_cloner *cloner, tl_region region) {
  tl_module *module = cloner->module;
  tl_region copy = tl_new_region(module);
  size_t params = tl_param_count(module, region);
  /* One parameter's type may mention another. */
  for (size_t i = 0; i < params; i++) {
    tl_clone_as(cloner, tl_param(module, region, i), tl_add_param(module, copy));
  }
  for (size_t i = 0; i < params; i++) {
    carry_facts(cloner, tl_param(module, region, i), tl_param(module, copy, i));
  }
  TL_EACH_OP (module, region, op) tl_append(module, copy, tl_clone_op(cloner, op));
  for (size_t i = 0; i < tl_yield_count(module, region); i++) {
    tl_add_yield(module, copy, tl_clone_use(cloner, tl_yield(module, region, i)));
  }
  return copy;
}

tl_op tl_clone_op(tl_cloner *cloner, tl_op op) {
  tl_module *module = cloner->module;
  tl_op_parts parts = tl_parts(module, op);
  tl_region *regions = TL_NEW(&module->arena, tl_region, parts.region_count);
  for (size_t i = 0; i < parts.region_count; i++) {
    regions[i] = tl_clone_region(cloner, parts.regions[i]);
  }
  parts.regions = regions;
  /* After the regions, because a function's contract and type mention its own parameters. */
  parts.exprs = tl_clone_exprs(cloner, parts.exprs, parts.expr_count);
  parts.types = tl_clone_types(cloner, parts.types, parts.type_count);
  tl_op copy = tl_new_op(module, &parts);
  module->ops.items[copy.index].place = module->ops.items[op.index].place;
  for (size_t i = 0; i < parts.operand_count; i++) {
    tl_set_operand(module, copy, i, tl_clone_use(cloner, tl_operand(module, op, i)));
  }
  /* One result's type may mention another. */
  for (size_t i = 0; i < parts.result_count; i++) {
    tl_clone_as(cloner, tl_result(module, op, i), tl_result(module, copy, i));
  }
  for (size_t i = 0; i < parts.result_count; i++) {
    carry_facts(cloner, tl_result(module, op, i), tl_result(module, copy, i));
  }
  tl_clone_facts(cloner, TL_ON_OPS, op.index, copy.index);
  return copy;
}

void tl_substitute_in_op(tl_cloner *cloner, tl_op op) {
  tl_module *module = cloner->module;
  tl_op_parts parts = tl_parts(module, op);
  for (size_t i = 0; i < parts.operand_count; i++) {
    tl_set_operand(module, op, i, tl_clone_use(cloner, parts.operands[i]));
  }
  const tl_expr *exprs = tl_clone_exprs(cloner, parts.exprs, parts.expr_count);
  const tl_type *const *types = tl_clone_types(cloner, parts.types, parts.type_count);
  if (exprs != parts.exprs) tl_set_exprs(module, op, exprs, parts.expr_count);
  if (types != parts.types) tl_set_types(module, op, types, parts.type_count);
  for (size_t i = 0; i < parts.result_count; i++) tl_rename_facts(cloner, tl_result(module, op, i));
  for (size_t r = 0; r < parts.region_count; r++) {
    for (size_t i = 0; i < tl_param_count(module, parts.regions[r]); i++) {
      tl_rename_facts(cloner, tl_param(module, parts.regions[r], i));
    }
  }
}

void tl_substitute_in_region(tl_cloner *cloner, tl_region region) {
  tl_module *module = cloner->module;
  TL_EACH_OP (module, region, op) {
    tl_substitute_in_op(cloner, op);
    for (size_t i = 0; i < tl_parts(module, op).region_count; i++) {
      tl_substitute_in_region(cloner, tl_region_of(module, op, i));
    }
  }
  for (size_t i = 0; i < tl_yield_count(module, region); i++) {
    tl_set_yield(module, region, i, tl_clone_use(cloner, tl_yield(module, region, i)));
  }
}

void tl_cloner_free(tl_cloner *cloner) {
  tl_context *context = cloner->module->context;
  tl_map_free(context, &cloner->values);
  tl_map_free(context, &cloner->exprs);
  tl_map_free(context, &cloner->types);
  TL_LIST_FREE(context, &cloner->arguments);
}
