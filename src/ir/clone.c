#include "ir/clone.h"

#include "ir/facts.h"

static tl_value clone_use(const tl_cloner *cloner, tl_value value) {
  uint32_t mapped = tl_map_get(&cloner->values, value.index);
  return mapped ? (tl_value){mapped} : value;
}

static tl_expr clone_var(void *user, tl_expr var) {
  const tl_cloner *cloner = user;
  return tl_var_of(cloner->module, clone_use(cloner, tl_value_of(cloner->module, var)));
}

const tl_expr *tl_clone_exprs(tl_cloner *cloner, const tl_expr *exprs, size_t count) {
  tl_expr *copies = TL_NEW(&cloner->module->arena, tl_expr, count);
  for (size_t i = 0; i < count; i++) {
    copies[i] = tl_substitute(cloner->module->analyzer, exprs[i], clone_var, cloner);
  }
  return copies;
}

static void clone_definition(tl_cloner *cloner, tl_value original, tl_value copy) {
  tl_module *module = cloner->module;
  tl_map_put(module->context, &cloner->values, original.index, copy.index);
  if (tl_var_of(module, original).index) tl_define_int(module, copy, tl_name_of(module, original));
  tl_clone_facts(cloner, TL_ON_VALUES, original.index, copy.index);
}

static tl_region clone_region(tl_cloner *cloner, tl_region region) {
  tl_module *module = cloner->module;
  tl_region copy = tl_new_region(module);
  for (size_t i = 0; i < tl_param_count(module, region); i++) {
    clone_definition(cloner, tl_param(module, region, i), tl_add_param(module, copy));
  }
  TL_EACH_OP (module, region, op) tl_append(module, copy, tl_clone_op(cloner, op));
  for (size_t i = 0; i < tl_yield_count(module, region); i++) {
    tl_add_yield(module, copy, clone_use(cloner, tl_yield(module, region, i)));
  }
  return copy;
}

tl_op tl_clone_op(tl_cloner *cloner, tl_op op) {
  tl_module *module = cloner->module;
  tl_op_parts parts = tl_parts(module, op);
  tl_region *regions = TL_NEW(&module->arena, tl_region, parts.region_count);
  for (size_t i = 0; i < parts.region_count; i++) {
    regions[i] = clone_region(cloner, parts.regions[i]);
  }
  parts.regions = regions;
  /* After the regions, because a function's contract mentions its own parameters. */
  parts.exprs = tl_clone_exprs(cloner, parts.exprs, parts.expr_count);
  tl_op copy = tl_new_op(module, &parts);
  for (size_t i = 0; i < parts.operand_count; i++) {
    tl_set_operand(module, copy, i, clone_use(cloner, tl_operand(module, op, i)));
  }
  for (size_t i = 0; i < parts.result_count; i++) {
    clone_definition(cloner, tl_result(module, op, i), tl_result(module, copy, i));
  }
  tl_clone_facts(cloner, TL_ON_OPS, op.index, copy.index);
  return copy;
}

void tl_cloner_free(tl_cloner *cloner) { tl_map_free(cloner->module->context, &cloner->values); }
