#include "passes/unfold.h"

#include "ir/clone.h"
#include "ir/function.h"
#include "ir/ints.h"
#include "passes/splice.h"

const tl_fact_key tl_func_id_fact = {"func_id", TL_ON_OPS, TL_ANNOTATION, NULL, NULL};

void tl_number_functions(tl_module *module) {
  for (tl_op op = {1}; op.index < module->ops.count; op.index++) {
    bool is_function = tl_code(module, op) == TL_OP_DEF || tl_code(module, op) == TL_OP_CLOSURE;
    if (!is_function || !tl_parent(module, op).index) continue;
    if (tl_get_fact(module, &tl_func_id_fact, op.index)) continue;
    tl_set_number_fact(module, &tl_func_id_fact, op.index, op.index);
  }
}

/* Whether the value is an operand or a yield, and not only named by index expressions. */
static bool is_passed_on(tl_module *module, tl_region region, tl_value value) {
  for (size_t i = 0; i < tl_yield_count(module, region); i++) {
    if (tl_same_value(tl_yield(module, region, i), value)) return true;
  }
  TL_EACH_OP (module, region, op) {
    tl_op_parts parts = tl_parts(module, op);
    for (size_t i = 0; i < parts.operand_count; i++) {
      if (tl_same_value(tl_operand(module, op, i), value)) return true;
    }
    for (size_t i = 0; i < parts.region_count; i++) {
      if (is_passed_on(module, parts.regions[i], value)) return true;
    }
  }
  return false;
}

static void bind_dims(tl_cloner *cloner, tl_op call, tl_op def) {
  tl_module *module = cloner->module;
  size_t count = tl_dim_count(module, def);
  tl_clone_instantiated(cloner, tl_generics(module, def), count, tl_parts(module, call));
  for (size_t i = 0; i < count; i++) {
    if (!is_passed_on(module, tl_body(module, def), tl_dim(module, def, i))) continue;
    tl_expr size = tl_expr_of(module, call, i);
    tl_value value = tl_named_by(module, size);
    if (!value.index) value = tl_insert_for(module, call, tl_new_index(module, size));
    tl_clone_as(cloner, tl_dim(module, def, i), value);
  }
}

/* `values` stand for the parameters from `first` on, and then become the yields. */
static void copy_body(tl_cloner *cloner, tl_op next, tl_region region, size_t first,
                      tl_value_list *values) {
  tl_module *module = cloner->module;
  /* One parameter's type may mention another. */
  for (size_t i = 0; i < values->count; i++) {
    tl_clone_as(cloner, tl_param(module, region, first + i), values->items[i]);
  }
  for (size_t i = 0; i < values->count; i++) {
    tl_value param = tl_param(module, region, first + i);
    const tl_type *type = tl_clone_type(cloner, tl_type_of(module, param));
    tl_clone_as(cloner, param, tl_fitted(module, next, tl_resolve(module, values->items[i]), type));
  }
  TL_EACH_OP (module, region, op) tl_insert_before(module, next, tl_clone_op(cloner, op));
  values->count = 0;
  for (size_t i = 0; i < tl_yield_count(module, region); i++) {
    TL_PUSH(module->context, values, tl_clone_use(cloner, tl_yield(module, region, i)));
  }
  tl_cloner_free(cloner);
}

tl_value tl_unfold_call(tl_module *module, tl_op call, tl_op function) {
  tl_cloner cloner = {.module = module};
  tl_value_list values = {0};
  bool is_def = tl_code(module, function) == TL_OP_DEF;
  if (is_def) bind_dims(&cloner, call, function);
  for (size_t i = 0; i < tl_parts(module, call).operand_count; i++) {
    TL_PUSH(module->context, &values, tl_operand(module, call, i));
  }
  copy_body(&cloner, call, tl_body(module, function), is_def ? tl_dim_count(module, function) : 0,
            &values);
  tl_value result =
      values.count == 1
          ? values.items[0]
          : tl_insert_for(module, call, tl_new_tuple(module, values.items, values.count));
  TL_LIST_FREE(module->context, &values);
  return result;
}

void tl_unfold_region(tl_module *module, tl_op next, tl_region region, tl_value_list *values) {
  copy_body(&(tl_cloner){.module = module}, next, region, 0, values);
}
