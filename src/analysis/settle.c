/* The last steps of inference, which leave a definition as passes expect it. */
#include "analysis/inference.h"

#include "analysis/scopes.h"
#include "ir/regions.h"
#include "ir/require.h"

static tl_expr simplify_dim(void *user, tl_expr dim) { return tl_simplify(user, dim); }

const tl_type *tl_simplified_type(tl_module *module, const tl_type *type) {
  return tl_map_type(&(tl_type_map){module, module->analyzer, simplify_dim, NULL}, type);
}

static void restate_facts(tl_module *module, tl_value value) {
  tl_set_type(module, value, tl_simplified_type(module, tl_type_of(module, value)));
  const tl_symbolic *symbolic = tl_get_fact(module, &tl_symbolic_fact, value.index);
  if (!symbolic) return;
  tl_expr *elements = TL_NEW(&module->arena, tl_expr, symbolic->count);
  for (size_t i = 0; i < symbolic->count; i++) {
    elements[i] = tl_simplify(module->analyzer, symbolic->elements[i]);
  }
  tl_symbolic simple = {symbolic->count, elements};
  tl_set_fact(module, &tl_symbolic_fact, value.index, TL_COPY(&module->arena, &simple, 1));
}

static void restate_region(tl_module *module, tl_region region) {
  TL_EACH_OP (module, region, op) {
    tl_opcode code = tl_code(module, op);
    if (code == TL_OP_DATAFLOW) restate_region(module, tl_region_of(module, op, 0));
    if (code != TL_OP_OPERATOR && code != TL_OP_DATAFLOW) continue;
    for (size_t i = 0; i < tl_parts(module, op).result_count; i++) {
      restate_facts(module, tl_result(module, op, i));
    }
  }
}

void tl_restate_types(tl_module *module, tl_op def) {
  if (!tl_condition_count(module, def)) return;
  tl_enter_region(module, tl_body(module, def));
  restate_region(module, tl_body(module, def));
  tl_leave_scope(module->analyzer);
}

void tl_check_runnable(tl_inference *in) {
  tl_module *module = in->module;
  tl_value_list free = {0};
  tl_free_variables(module, &free, &free);
  for (size_t i = 0; i < free.count; i++) {
    tl_error_at(&in->errors, tl_place_of_value(module, free.items[i]),
                "unknown name '%s'; a program with free variables cannot run",
                tl_name_of(module, free.items[i]));
  }
  TL_LIST_FREE(in->context, &free);
}

static const tl_type *give_up_hole(void *user, const tl_type *leaf) {
  tl_inference *in = user;
  if (!tl_is_hole(leaf)) return leaf;
  in->module->is_open |= !in->options.must_run;
  return in->options.must_run ? &tl_unit_type : &tl_hole_type;
}

static bool has_open_tensor(const tl_type *type) {
  for (size_t i = 0; tl_has_items(type) && i < type->count; i++) {
    if (has_open_tensor(type->items[i])) return true;
  }
  if (type->result) return has_open_tensor(type->result);
  return type->kind == TL_TYPE_TENSOR && tl_has_holes(type);
}

static const tl_type *settled(tl_inference *in, tl_op op, const tl_type *type) {
  type = type ? tl_filled(in, type) : &tl_hole_type;
  if (!tl_has_holes(type)) return type;
  if (in->options.must_run && has_open_tensor(type) && !in->errors.count) {
    tl_type_error(in, op, "nothing determines the element type or the rank in %s",
                  tl_show_type(in->module, type));
  }
  return tl_map_type(&(tl_type_map){in->module, in, NULL, give_up_hole}, type);
}

static void settle_value(tl_inference *in, tl_op op, tl_value value) {
  const tl_type *old = tl_type_of(in->module, value), *type = settled(in, op, old);
  if (type != old) tl_set_type(in->module, value, type);
  if (type->kind == TL_TYPE_INT && !tl_definer(in->module, value).index) {
    tl_variable_for(in->module, value);
  }
}

static void settle_op(tl_inference *in, tl_op op) {
  tl_module *module = in->module;
  tl_op_parts parts = tl_parts(module, op);
  for (size_t r = 0; r < parts.region_count; r++) {
    for (size_t i = 0; i < tl_param_count(module, parts.regions[r]); i++) {
      settle_value(in, op, tl_param(module, parts.regions[r], i));
    }
    TL_EACH_OP (module, parts.regions[r], inner) settle_op(in, inner);
  }
  for (size_t i = 0; i < parts.result_count; i++) settle_value(in, op, tl_result(module, op, i));
  if (parts.type_count) {
    const tl_type *types = tl_tuple_type(module, parts.types, parts.type_count);
    tl_set_types(module, op, settled(in, op, types)->items, parts.type_count);
  }
  /* Only a bare block may stay open. An op may have been made after its region was walked. */
  if (tl_is_finished(in, op) || op.index >= in->reached_at.capacity ||
      !in->reached_at.items[op.index] || parts.region_count) {
    return;
  }
  module->is_open = true;
  if (in->errors.count || (tl_find_attr(module, in->def, "block") && !in->options.must_run)) return;
  tl_type_error(in, op, "the types here cannot be inferred; annotate the parameters or the result");
}

/* A generic definition that was only named in order to be instantiated is no longer used. */
static void erase_spent_globals(tl_inference *in, tl_op def) {
  tl_module *module = in->module;
  tl_op_list ops = {0};
  tl_value_list uses = {0};
  tl_map used = {0};
  TL_PUSH(in->context, &ops, def);
  tl_nested_ops(module, tl_body(module, def), &ops);
  for (size_t i = 0; i < ops.count; i++) {
    tl_uses(module, ops.items[i], &uses);
    for (size_t r = 0; tl_region_of(module, ops.items[i], r).index; r++) {
      tl_region region = tl_region_of(module, ops.items[i], r);
      for (size_t k = 0; k < tl_yield_count(module, region); k++) {
        TL_PUSH(in->context, &uses, tl_yield(module, region, k));
      }
    }
    while (uses.count) tl_map_put(in->context, &used, TL_POP(&uses).index, 1);
  }
  for (size_t i = 0; i < ops.count; i++) {
    tl_op op = ops.items[i];
    if (tl_map_get(&in->spent_globals, op.index) &&
        !tl_map_get(&used, tl_result(module, op, 0).index)) {
      tl_erase(module, op);
    }
  }
  TL_LIST_FREE(in->context, &ops);
  TL_LIST_FREE(in->context, &uses);
  tl_map_free(in->context, &used);
}

void tl_settle(tl_inference *in, tl_op def) {
  tl_module *module = in->module;
  in->def = def;
  tl_set_fact(module, &tl_closed_contract_fact, def.index, NULL);
  if (in->spent_globals.count) erase_spent_globals(in, def);
  if (!in->holes.count) return;
  settle_op(in, def);
  tl_value_list free = {0};
  if (module->has_free_variables) tl_captures(module, def, &free);
  for (size_t i = 0; i < free.count; i++) settle_value(in, def, free.items[i]);
  TL_LIST_FREE(in->context, &free);
}
