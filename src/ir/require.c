#include "ir/require.h"

#include "ir/annotations.h"
#include "ir/function.h"
#include "ir/regions.h"
#include "ir/source.h"

#include <string.h>

const tl_fact_key tl_closed_contract_fact = {"closed_contract", TL_ON_OPS, TL_CONTEXTUAL, NULL,
                                             NULL};

static const tl_fact_key loose_fact = {"loose_contracts", TL_ON_OPS, TL_CONTEXTUAL, NULL, NULL};

void tl_loosen_contracts(tl_module *module) {
  tl_set_fact(module, &loose_fact, TL_MODULE_ITSELF, &loose_fact);
}

bool tl_has_loose_contracts(const tl_module *module) {
  return tl_get_fact(module, &loose_fact, TL_MODULE_ITSELF);
}

tl_op tl_new_check(tl_module *module, tl_expr condition, const char *what) {
  tl_attr attr = tl_string_attr(module, "what", what);
  return tl_new_op(module, &(tl_op_parts){TL_OP_CHECK, .expr_count = 1, .exprs = &condition,
                                          .attr_count = 1, .attrs = &attr});
}

bool tl_is_on_parameters(tl_module *module, tl_op def, tl_expr condition) {
  tl_value_list mentions = {0};
  tl_expr_mentions(module, &condition, 1, &mentions);
  bool on_parameters = true;
  for (size_t i = 0; i < mentions.count; i++) {
    tl_region home = module->values.items[mentions.items[i].index].region;
    on_parameters &= home.index == tl_body(module, def).index;
  }
  TL_LIST_FREE(module->context, &mentions);
  return on_parameters;
}

/* The definition whose contract can take the condition, or none. */
static tl_op gatherer(tl_module *module, tl_op op, tl_expr condition) {
  tl_op def = tl_owner(module, tl_parent(module, op));
  while (def.index && tl_code(module, def) == TL_OP_DATAFLOW) {
    def = tl_owner(module, tl_parent(module, def));
  }
  if (!def.index || tl_code(module, def) != TL_OP_DEF ||
      tl_get_fact(module, &tl_closed_contract_fact, def.index) ||
      tl_condition_count(module, def) >= TL_MAX_CONDITIONS) {
    return (tl_op){0};
  }
  return tl_is_on_parameters(module, def, condition) ? def : (tl_op){0};
}

static void establish_one(tl_module *module, tl_op op, tl_expr condition, const char *reason) {
  tl_op def = gatherer(module, op, condition);
  if (def.index) {
    tl_add_condition(module, def, condition, reason);
  } else {
    tl_op check = tl_new_check(module, condition, reason);
    tl_copy_origin(module, op, check);
    tl_insert_before(module, op, check);
  }
  tl_assume(module->analyzer, condition);
}

void tl_establish(tl_module *module, tl_op op, tl_expr condition, const char *reason) {
  tl_expr_list parts = {0};
  tl_conjuncts(module->analyzer, condition, &parts);
  for (size_t i = 0; i < parts.count; i++) establish_one(module, op, parts.items[i], reason);
  TL_LIST_FREE(module->context, &parts);
}

/* Tests each condition, from the last, under all others that are still kept. Taking them by halves
 * assumes each only once for each level, and not once for each of the others. */
static void prune(tl_analyzer *analyzer, const tl_expr *conditions, bool *kept, size_t count) {
  if (count == 1) {
    *kept = !tl_proves(analyzer, *conditions);
    return;
  }
  size_t starts[] = {0, count / 2}, counts[] = {count / 2, count - count / 2};
  for (int tested = 1; tested >= 0; tested--) {
    tl_enter_scope(analyzer);
    for (size_t i = starts[!tested]; i < starts[!tested] + counts[!tested]; i++) {
      if (kept[i]) tl_assume(analyzer, conditions[i]);
    }
    prune(analyzer, conditions + starts[tested], kept + starts[tested], counts[tested]);
    tl_leave_scope(analyzer);
  }
}

void tl_prune_contract(tl_module *module, tl_op def) {
  tl_analyzer *analyzer = module->analyzer;
  size_t count = tl_condition_count(module, def);
  if (!count) return;
  bool *kept = tl_alloc(module->context, count, sizeof *kept);
  memset(kept, true, count);
  tl_enter_scope(analyzer);
  tl_assume_sizes(module, def);
  prune(analyzer, tl_parts(module, def).exprs, kept, count);
  tl_leave_scope(analyzer);
  tl_keep_conditions(module, def, kept);
  tl_free(module->context, kept);
}
