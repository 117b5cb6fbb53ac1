/* fuse-ops: finds the groups as group-ops does, and moves each into a private function.
 *
 * The ints that the group mentions become the function's dimensions. Small operands that are known
 * are stated again inside it, since the operators' types may depend on their elements. */
#include "ir/clone.h"
#include "ir/function.h"
#include "ir/regions.h"
#include "ops/compose.h"
#include "passes/group_ops.h"
#include "passes/passes.h"
#include "passes/splice.h"

enum { MOST_RESTATED_ELEMENTS = 64, MOST_NAMED_OPERATORS = 4 };

/* A flag on a definition that this pass has made, and so leaves alone. */
static const tl_fact_key fused_fact = {"fused", TL_ON_OPS, TL_ANNOTATION, NULL, NULL};

typedef struct {
  tl_module *module;
  tl_op def;
  tl_op_list *members; /* by the value of the group */
} outliner;

/* What a group takes from outside. */
typedef struct {
  tl_value_list dims, ints, inputs, restated;
  tl_map seen;
} needs;

static bool is_restated(const tl_module *module, tl_value value) {
  const tl_tensor *constant = tl_constant_of(module, value);
  if (tl_get_fact(module, &tl_symbolic_fact, value.index)) return true;
  return constant && tl_element_count(constant) <= MOST_RESTATED_ELEMENTS;
}

static bool is_new(tl_module *module, needs *found, tl_value value) {
  if (!value.index || tl_map_get(&found->seen, value.index)) return false;
  tl_map_put(module->context, &found->seen, value.index, 1);
  return true;
}

/* Fails on an int that a type needs and that may be negative, since it cannot be a dimension. */
static bool add_mentions(tl_module *module, needs *found, tl_value_list *mentions, bool in_types) {
  tl_analyzer *analyzer = module->analyzer;
  bool ok = true;
  for (size_t i = 0; i < mentions->count; i++) {
    tl_value value = mentions->items[i];
    if (!is_new(module, found, value)) continue;
    tl_expr is_size = tl_le(analyzer, tl_int(analyzer, 0), tl_variable_for(module, value));
    bool is_dim = tl_type_of(module, value)->kind == TL_TYPE_INT && tl_proves(analyzer, is_size);
    tl_value_list *list = is_dim ? &found->dims : &found->ints;
    TL_PUSH(module->context, list, value);
    ok &= is_dim || !in_types;
  }
  TL_LIST_FREE(module->context, mentions);
  return ok;
}

static bool find_needs(tl_module *module, const tl_op_list *ops, needs *found) {
  tl_value_list in_types = {0}, in_exprs = {0};
  bool ok = true;
  for (size_t m = 0; m < ops->count; m++) {
    tl_op op = ops->items[m];
    tl_op_parts parts = tl_parts(module, op);
    for (size_t i = 0; i < parts.operand_count; i++) {
      tl_value operand = tl_operand(module, op, i);
      if (!is_new(module, found, operand)) continue;
      ok &= tl_is_plain_tensor(tl_type_of(module, operand));
      tl_type_mentions(module, tl_type_of(module, operand), &in_types);
      tl_value_list *list = is_restated(module, operand) ? &found->restated : &found->inputs;
      TL_PUSH(module->context, list, operand);
      const tl_symbolic *symbolic = tl_get_fact(module, &tl_symbolic_fact, operand.index);
      if (symbolic) tl_expr_mentions(module, symbolic->elements, symbolic->count, &in_exprs);
      tl_op definer = tl_definer(module, operand);
      if (tl_is_operator(module, definer, TL_IndexTensor)) tl_uses(module, definer, &in_exprs);
    }
    for (size_t i = 0; i < parts.result_count; i++) {
      const tl_type *type = tl_type_of(module, tl_result(module, op, i));
      is_new(module, found, tl_result(module, op, i));
      ok &= !type->element && !type->shape;
      tl_type_mentions(module, type, &in_types);
    }
  }
  if (!ok) in_types.count = in_exprs.count = 0;
  ok &= add_mentions(module, found, &in_types, true);
  return add_mentions(module, found, &in_exprs, false) && ok;
}

static void add_params(tl_cloner *cloner, tl_region body, const tl_value_list *values) {
  tl_module *module = cloner->module;
  for (size_t i = 0; i < values->count; i++) {
    tl_value outer = values->items[i], param = tl_add_param(module, body);
    tl_clone_as(cloner, outer, param);
    /* Not its other facts: they are true of this one call. */
    tl_set_type(module, param, tl_clone_type(cloner, tl_type_of(module, outer)));
    tl_set_fact(module, &tl_name_fact, param.index, tl_name_of(module, outer));
    if (tl_var_of(module, outer).index) tl_variable_for(module, param);
  }
}

static tl_region make_body(tl_cloner *cloner, const tl_op_list *ops, const needs *found) {
  tl_module *module = cloner->module;
  tl_region body = tl_new_region(module);
  add_params(cloner, body, &found->dims);
  add_params(cloner, body, &found->ints);
  add_params(cloner, body, &found->inputs);
  tl_op root = TL_LAST(ops);
  tl_call call = tl_call_of(module, root);
  call.region = body;
  for (size_t i = 0; i < found->restated.count; i++) {
    tl_value outer = found->restated.items[i];
    if (tl_is_operator(module, tl_definer(module, outer), TL_IndexTensor)) {
      tl_append(module, body, tl_clone_op(cloner, tl_definer(module, outer)));
      continue;
    }
    tl_value inner = tl_emit_known(&call, outer);
    tl_substitute_in_op(cloner, tl_definer(module, inner));
    tl_clone_as(cloner, outer, inner);
  }
  for (size_t m = 0; m < ops->count; m++)
    tl_append(module, body, tl_clone_op(cloner, ops->items[m]));
  size_t count = tl_parts(module, root).result_count;
  tl_value *results = TL_NEW(&module->arena, tl_value, count);
  for (size_t i = 0; i < count; i++) results[i] = tl_result(module, tl_last(module, body), i);
  if (count > 1) tl_append(module, body, tl_new_tuple(module, results, count));
  tl_add_yield(module, body, tl_result(module, tl_last(module, body), 0));
  return body;
}

/* The types inside may have been simplified under these conditions. */
static void inherit_contract(tl_cloner *cloner, tl_op from, tl_op to, const needs *found) {
  tl_module *module = cloner->module;
  tl_value_list mentions = {0};
  for (size_t c = 0; c < tl_condition_count(module, from); c++) {
    tl_expr condition = tl_condition(module, from, c);
    tl_expr_mentions(module, &condition, 1, &mentions);
    bool is_passed = true;
    while (mentions.count) is_passed &= tl_map_get(&found->seen, TL_POP(&mentions).index) != 0;
    if (!is_passed) continue;
    tl_add_condition(module, to, tl_clone_expr(cloner, condition),
                     tl_condition_reason(module, from, c));
  }
  TL_LIST_FREE(module->context, &mentions);
}

static tl_op make_function(const outliner *self, const tl_op_list *ops, const needs *found) {
  tl_module *module = self->module;
  tl_text name = {.context = module->context};
  int effects = TL_PURE;
  tl_text_add(&name, "fused");
  for (size_t m = 0; m < ops->count; m++) {
    if (m < MOST_NAMED_OPERATORS)
      tl_text_format(&name, "_%s", tl_row_of(module, ops->items[m])->name);
    effects |= tl_effects(module, ops->items[m]);
  }
  tl_cloner cloner = {.module = module};
  tl_op def = tl_add_function(module, tl_fresh_function_name(module, name.items),
                              make_body(&cloner, ops, found), found->dims.count, NULL);
  inherit_contract(&cloner, self->def, def, found);
  tl_set_types(module, def, (const tl_type *[]){tl_result_type(module, def)}, 1);
  tl_set_number_fact(module, &tl_effects_fact, def.index, effects);
  tl_set_number_fact(module, &fused_fact, def.index, 1);
  tl_cloner_free(&cloner);
  tl_text_free(&name);
  return def;
}

static tl_value insert_call(tl_module *module, tl_op root, tl_op def, needs *found) {
  tl_expr *dims = TL_NEW(&module->arena, tl_expr, found->dims.count);
  for (size_t i = 0; i < found->dims.count; i++) dims[i] = tl_var_of(module, found->dims.items[i]);
  tl_value_list *args = &found->ints;
  for (size_t i = 0; i < found->inputs.count; i++)
    TL_PUSH(module->context, args, found->inputs.items[i]);
  tl_attr callee = tl_string_attr(module, "callee", tl_function_name(module, def));
  tl_op_parts parts = {TL_OP_CALL,
                       .operand_count = args->count,
                       .operands = args->items,
                       .expr_count = found->dims.count,
                       .exprs = dims,
                       TL_ATTRS(callee),
                       .result_count = 1};
  tl_value result = tl_insert_for(module, root, tl_new_op(module, &parts));
  tl_cloner instance = {.module = module};
  tl_clone_instantiated(&instance, tl_generics(module, def), found->dims.count, parts);
  tl_set_type(module, result, tl_clone_type(&instance, tl_result_type(module, def)));
  tl_cloner_free(&instance);
  return result;
}

static tl_value insert_field(tl_module *module, tl_op next, tl_value tuple, size_t position) {
  tl_op_parts parts = {TL_OP_FIELD, (int)position, TL_OPERANDS(tuple), .result_count = 1};
  tl_value field = tl_insert_for(module, next, tl_new_op(module, &parts));
  tl_set_type(module, field, tl_type_of(module, tuple)->items[position]);
  return field;
}

static void outline(const outliner *self, const tl_op_list *ops) {
  tl_module *module = self->module;
  tl_op root = TL_LAST(ops);
  needs found = {0};
  if (find_needs(module, ops, &found)) {
    tl_value result = insert_call(module, root, make_function(self, ops, &found), &found);
    size_t count = tl_parts(module, root).result_count;
    for (size_t i = 0; i < count; i++) {
      tl_replace(module, tl_result(module, root, i),
                 count > 1 ? insert_field(module, root, result, i) : result);
    }
    for (size_t m = 0; m < ops->count; m++) tl_erase(module, ops->items[m]);
  }
  TL_LIST_FREE(module->context, &found.dims);
  TL_LIST_FREE(module->context, &found.ints);
  TL_LIST_FREE(module->context, &found.inputs);
  TL_LIST_FREE(module->context, &found.restated);
  tl_map_free(module->context, &found.seen);
}

/* Shape arithmetic stays where it is, so that its users still know its elements. */
static bool is_shape_arithmetic(tl_module *module, tl_op op) {
  for (size_t i = 0; i < tl_parts(module, op).result_count; i++) {
    if (is_restated(module, tl_result(module, op, i))) return true;
  }
  return false;
}

static void visit(void *user, tl_op op) {
  outliner *self = user;
  tl_module *module = self->module;
  tl_value result = tl_result(module, op, 0), root = tl_group_of(module, result);
  if (!root.index || !tl_row_of(module, op)) return;
  tl_op_list *ops = &self->members[root.index];
  TL_PUSH(module->context, ops, op);
  if (!tl_same_value(result, root)) return;
  if (!is_shape_arithmetic(module, op)) outline(self, ops);
  TL_LIST_FREE(module->context, ops);
}

bool tl_fuse_ops(tl_module *module, const tl_pass_options *options) {
  tl_group_ops(module, options);
  outliner self = {module,
                   .members = tl_alloc(module->context, module->values.count, sizeof(tl_op_list))};
  TL_EACH_OP (module, module->top, def) {
    if (tl_get_fact(module, &fused_fact, def.index)) continue;
    self.def = def;
    tl_enter_region(module, tl_body(module, def));
    tl_walk_in_context(module, tl_body(module, def), visit, &self);
    tl_leave_scope(module->analyzer);
  }
  tl_free(module->context, self.members);
  return true;
}
