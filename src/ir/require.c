#include "ir/require.h"

#include "ir/annotations.h"
#include "ir/function.h"
#include "ir/regions.h"
#include "ir/source.h"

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
      tl_get_fact(module, &tl_closed_contract_fact, def.index)) {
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
  tl_analyzer *analyzer = module->analyzer;
  tl_expr_list pending = {0};
  TL_PUSH(module->context, &pending, condition);
  while (pending.count) {
    tl_expr next = TL_POP(&pending);
    if (tl_kind_of(analyzer, next) == TL_EXPR_AND) {
      TL_PUSH(module->context, &pending, tl_arg(analyzer, next, 1));
      TL_PUSH(module->context, &pending, tl_arg(analyzer, next, 0));
    } else {
      establish_one(module, op, next, reason);
    }
  }
  TL_LIST_FREE(module->context, &pending);
}

void tl_prune_contract(tl_module *module, tl_op def) {
  tl_analyzer *analyzer = module->analyzer;
  for (size_t tested = tl_condition_count(module, def); tested--;) {
    tl_enter_scope(analyzer);
    for (size_t i = 0; i < tl_dim_count(module, def); i++) {
      if (tl_sort_of(module, tl_dim(module, def, i)) != TL_SORT_DIM) continue;
      tl_assume(analyzer, tl_le(analyzer, tl_int(analyzer, 0),
                                tl_variable_for(module, tl_dim(module, def, i))));
    }
    for (size_t i = 0; i < tl_condition_count(module, def); i++) {
      if (i != tested) tl_assume(analyzer, tl_condition(module, def, i));
    }
    if (tl_proves(analyzer, tl_condition(module, def, tested)))
      tl_remove_condition(module, def, tested);
    tl_leave_scope(analyzer);
  }
}
