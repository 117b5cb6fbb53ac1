#include "ir/ir.h"

#include "ir/clone.h"
#include "ir/facts.h"

#include <assert.h>
#include <string.h>

static tl_op_node *op_node(const tl_module *module, tl_op op) {
  assert(op.index && op.index < module->ops.count);
  return &module->ops.items[op.index];
}

static tl_region_node *region_node(const tl_module *module, tl_region region) {
  assert(region.index && region.index < module->regions.count);
  return &module->regions.items[region.index];
}

tl_module *tl_new_module(tl_context *context) {
  tl_module *module = tl_alloc(context, 1, sizeof *module);
  module->context = module->arena.context = context;
  module->analyzer = tl_new_analyzer(context);
  TL_PUSH(context, &module->ops, (tl_op_node){.erased = true});
  TL_PUSH(context, &module->values, (tl_value_node){.op = {0}});
  TL_PUSH(context, &module->regions, (tl_region_node){.parent = {0}});
  module->top = tl_new_region(module);
  return module;
}

static tl_value new_value(tl_module *module, tl_op op, tl_region region) {
  TL_PUSH(module->context, &module->values, (tl_value_node){.op = op, .region = region});
  return (tl_value){(uint32_t)module->values.count - 1};
}

tl_value tl_new_variable(tl_module *module) {
  return new_value(module, (tl_op){0}, (tl_region){0});
}

static tl_op_parts copy_parts(tl_module *module, const tl_op_parts *parts) {
  tl_op_parts copy = *parts;
  copy.operands = TL_COPY(&module->arena, parts->operands, parts->operand_count);
  copy.exprs = TL_COPY(&module->arena, parts->exprs, parts->expr_count);
  copy.attrs = TL_COPY(&module->arena, parts->attrs, parts->attr_count);
  copy.regions = TL_COPY(&module->arena, parts->regions, parts->region_count);
  copy.types = tl_copy_types(module, parts->types, parts->type_count);
  return copy;
}

void tl_change_op(tl_module *module, tl_op op, const tl_op_parts *parts) {
  tl_op_node *node = op_node(module, op);
  tl_op_parts copy = copy_parts(module, parts);
  copy.result_count = node->parts.result_count;
  copy.region_count = node->parts.region_count;
  copy.regions = node->parts.regions;
  node->parts = copy;
  node->epoch = 0;
}

void tl_renew_results(tl_module *module, tl_op op, size_t count) {
  tl_op_node *node = op_node(module, op);
  uint32_t old = node->first_result;
  node->first_result = (uint32_t)module->values.count;
  for (size_t i = 0; i < count; i++) {
    tl_value result = new_value(module, op, (tl_region){0});
    if (i >= node->parts.result_count) continue;
    module->values.items[result.index].place = module->values.items[old + i].place;
  }
  node->parts.result_count = count;
}

void tl_swap_regions(tl_module *module, tl_op a, tl_op b) {
  tl_op_parts *one = &op_node(module, a)->parts, *other = &op_node(module, b)->parts;
  const tl_region *regions = one->regions;
  assert(one->region_count == other->region_count);
  one->regions = other->regions;
  other->regions = regions;
  for (size_t i = 0; i < one->region_count; i++) {
    region_node(module, one->regions[i])->parent = a;
    region_node(module, other->regions[i])->parent = b;
  }
}

void tl_refresh_op(const tl_module *module, tl_op op) {
  tl_cloner follower = {.module = (tl_module *)module};
  tl_op_node *node = &module->ops.items[op.index]; /* none has parts too, all empty */
  node->epoch = module->epoch;
  node->parts.exprs = tl_clone_exprs(&follower, node->parts.exprs, node->parts.expr_count);
  node->parts.types = tl_clone_types(&follower, node->parts.types, node->parts.type_count);
}

tl_op tl_new_op(tl_module *module, const tl_op_parts *parts) {
  tl_op op = {(uint32_t)module->ops.count};
  tl_op_node node = {.parts = copy_parts(module, parts),
                     .first_result = (uint32_t)module->values.count};
  TL_PUSH(module->context, &module->ops, node);
  for (size_t i = 0; i < parts->result_count; i++) new_value(module, op, (tl_region){0});
  for (size_t i = 0; i < parts->region_count; i++) {
    assert(!tl_owner(module, parts->regions[i]).index);
    region_node(module, parts->regions[i])->parent = op;
  }
  return op;
}

static void join(tl_module *module, tl_region region, tl_op previous, tl_op next) {
  *(previous.index ? &op_node(module, previous)->next : &region_node(module, region)->first) = next;
  *(next.index ? &op_node(module, next)->previous : &region_node(module, region)->last) = previous;
}

static void place(tl_module *module, tl_region region, tl_op previous, tl_op op, tl_op next) {
  assert(!tl_parent(module, op).index && !op_node(module, op)->erased);
  op_node(module, op)->parent = region;
  join(module, region, previous, op);
  join(module, region, op, next);
}

void tl_append(tl_module *module, tl_region region, tl_op op) {
  place(module, region, tl_last(module, region), op, (tl_op){0});
}

void tl_insert_before(tl_module *module, tl_op next, tl_op op) {
  place(module, tl_parent(module, next), tl_previous(module, next), op, next);
}

tl_op tl_remake_op(tl_module *module, tl_op op, const tl_op_parts *parts) {
  for (size_t i = 0; i < parts->region_count; i++) {
    region_node(module, parts->regions[i])->parent = (tl_op){0};
  }
  op_node(module, op)->parts.region_count = 0;
  tl_op remade = tl_new_op(module, parts);
  op_node(module, remade)->place = op_node(module, op)->place;
  tl_clone_facts(&(tl_cloner){.module = module}, TL_ON_OPS, op.index, remade.index);
  tl_insert_before(module, op, remade);
  return remade;
}

void tl_detach(tl_module *module, tl_op op) {
  tl_op_node *node = op_node(module, op);
  if (node->parent.index) join(module, node->parent, node->previous, node->next);
  node->parent = (tl_region){0};
  node->previous = node->next = (tl_op){0};
}

void tl_splice_before(tl_module *module, tl_op next, tl_region region) {
  TL_EACH_OP (module, region, op) {
    tl_detach(module, op);
    tl_insert_before(module, next, op);
  }
}

void tl_erase_region(tl_module *module, tl_region region) {
  TL_EACH_OP (module, region, op) tl_erase(module, op);
  tl_region_node *node = region_node(module, region);
  for (size_t i = 0; i < node->params.count; i++) {
    tl_drop_facts(module, TL_ON_VALUES, node->params.items[i].index);
  }
  TL_LIST_FREE(module->context, &node->params);
  TL_LIST_FREE(module->context, &node->yields);
}

void tl_erase(tl_module *module, tl_op op) {
  tl_op_parts parts = tl_parts(module, op);
  tl_detach(module, op);
  for (size_t i = 0; i < parts.region_count; i++) tl_erase_region(module, parts.regions[i]);
  for (size_t i = 0; i < parts.result_count; i++) {
    tl_drop_facts(module, TL_ON_VALUES, tl_result(module, op, i).index);
  }
  tl_drop_facts(module, TL_ON_OPS, op.index);
  op_node(module, op)->erased = true;
}

/* Shortens the path for the next reader. */
tl_value tl_resolve(tl_module *module, tl_value value) {
  tl_value_node *nodes = module->values.items;
  tl_value end = value;
  while (nodes[end.index].replacement.index) end = nodes[end.index].replacement;
  while (!tl_same_value(value, end)) {
    tl_value next = nodes[value.index].replacement;
    nodes[value.index].replacement = end;
    value = next;
  }
  return end;
}

tl_value tl_operand(tl_module *module, tl_op op, size_t position) {
  const tl_op_parts *parts = &op_node(module, op)->parts;
  if (position >= parts->operand_count) return (tl_value){0};
  return tl_resolve(module, parts->operands[position]);
}

tl_value tl_result(const tl_module *module, tl_op op, size_t position) {
  const tl_op_node *node = op_node(module, op);
  if (position >= node->parts.result_count) return (tl_value){0};
  return (tl_value){node->first_result + (uint32_t)position};
}

tl_region tl_region_of(const tl_module *module, tl_op op, size_t position) {
  const tl_op_parts *parts = &op_node(module, op)->parts;
  return position < parts->region_count ? parts->regions[position] : (tl_region){0};
}

tl_expr tl_expr_of(const tl_module *module, tl_op op, size_t position) {
  tl_op_parts parts = tl_parts(module, op);
  return position < parts.expr_count ? parts.exprs[position] : (tl_expr){0};
}

void tl_set_operand(tl_module *module, tl_op op, size_t position, tl_value value) {
  tl_op_parts *parts = &op_node(module, op)->parts;
  assert(position < parts->operand_count);
  ((tl_value *)parts->operands)[position] = value;
}

void tl_set_exprs(tl_module *module, tl_op op, const tl_expr *exprs, size_t count) {
  tl_op_parts *parts = &op_node(module, op)->parts;
  parts->exprs = TL_COPY(&module->arena, exprs, count);
  parts->expr_count = count;
  op_node(module, op)->epoch = 0;
}

void tl_set_types(tl_module *module, tl_op op, const tl_type *const *types, size_t count) {
  tl_op_parts *parts = &op_node(module, op)->parts;
  parts->types = tl_copy_types(module, types, count);
  parts->type_count = count;
  op_node(module, op)->epoch = 0;
}

const tl_attr *tl_find_attr(const tl_module *module, tl_op op, const char *name) {
  const tl_op_parts *parts = &op_node(module, op)->parts;
  for (size_t i = 0; i < parts->attr_count; i++) {
    if (!strcmp(parts->attrs[i].name, name)) return &parts->attrs[i];
  }
  return NULL;
}

void tl_set_attr(tl_module *module, tl_op op, tl_attr attr) {
  tl_op_parts *parts = &op_node(module, op)->parts;
  tl_attr *attrs = TL_NEW(&module->arena, tl_attr, parts->attr_count + 1);
  size_t count = 0;
  for (size_t i = 0; i < parts->attr_count; i++) {
    if (strcmp(parts->attrs[i].name, attr.name) != 0) attrs[count++] = parts->attrs[i];
  }
  attrs[count++] = attr;
  parts->attrs = attrs;
  parts->attr_count = count;
}

tl_attr tl_ints_attr(tl_module *module, const char *name, const int64_t *values, size_t count) {
  return (tl_attr){name, TL_ATTR_INTS, count, .ints = TL_COPY(&module->arena, values, count)};
}

tl_attr tl_int_attr(tl_module *module, const char *name, int64_t value) {
  return (tl_attr){name, TL_ATTR_INT, 1, .ints = TL_COPY(&module->arena, &value, 1)};
}

tl_attr tl_float_attr(tl_module *module, const char *name, float value) {
  return (tl_attr){name, TL_ATTR_FLOAT, 1, .floats = TL_COPY(&module->arena, &value, 1)};
}

tl_attr tl_strings_attr(tl_module *module, const char *name, const char *const *values,
                        size_t count) {
  const char **copies = TL_NEW(&module->arena, const char *, count);
  for (size_t i = 0; i < count; i++) {
    copies[i] = tl_arena_string(&module->arena, values[i], strlen(values[i]));
  }
  return (tl_attr){name, TL_ATTR_STRINGS, count, .strings = copies};
}

tl_attr tl_string_attr(tl_module *module, const char *name, const char *value) {
  tl_attr attr = tl_strings_attr(module, name, &value, 1);
  attr.kind = TL_ATTR_STRING;
  return attr;
}

tl_region tl_home(const tl_module *module, tl_value value) {
  const tl_value_node *node = &module->values.items[value.index];
  return node->op.index ? tl_parent(module, node->op) : node->region;
}

static bool can_be_mentioned(const tl_module *module, tl_value value) {
  const tl_type *type = tl_type_of(module, value);
  return tl_var_of(module, value).index || !type || type->kind == TL_TYPE_KIND ||
         type->kind == TL_TYPE_SHAPE;
}

void tl_replace(tl_module *module, tl_value old, tl_value replacement) {
  replacement = tl_resolve(module, replacement);
  assert(!tl_same_value(old, replacement));
  tl_merge_facts(module, old, replacement);
  if (can_be_mentioned(module, old)) module->epoch++;
  module->values.items[old.index].replacement = replacement;
}

tl_expr tl_variable_for(tl_module *module, tl_value value) {
  tl_expr *var = &module->values.items[value.index].var;
  if (var->index) return *var;
  /* A computed int is unfolded before the Analyzer is asked, and is printed by its value's name. */
  tl_op definer = tl_definer(module, value);
  if (definer.index && tl_code(module, definer) == TL_OP_INDEX) {
    return *var = tl_quiet_var(module->analyzer, NULL, value.index);
  }
  return *var = tl_var(module->analyzer, tl_name_of(module, value), value.index);
}

tl_expr tl_define_int(tl_module *module, tl_value value, const char *name) {
  tl_set_type(module, value, &tl_int_type);
  if (name) tl_set_name(module, value, name);
  return tl_variable_for(module, value);
}

tl_op tl_new_constant(tl_module *module, const tl_tensor *tensor) {
  tl_tensor *copy = TL_COPY(&module->arena, tensor, 1);
  copy->shape = TL_COPY(&module->arena, tensor->shape, (size_t)tensor->rank);
  tl_attr attr = {"value", TL_ATTR_TENSOR, 1, .tensor = copy};
  tl_op op = tl_new_op(
      module, &(tl_op_parts){TL_OP_CONSTANT, .attr_count = 1, .attrs = &attr, .result_count = 1});
  tl_set_type(module, tl_result(module, op, 0), tl_type_of_tensor(module, copy));
  tl_set_fact(module, &tl_constant_fact, tl_result(module, op, 0).index, copy);
  return op;
}

tl_region tl_new_region(tl_module *module) {
  TL_PUSH(module->context, &module->regions, (tl_region_node){.parent = {0}});
  return (tl_region){(uint32_t)module->regions.count - 1};
}

tl_value tl_add_param(tl_module *module, tl_region region) {
  tl_value param = new_value(module, (tl_op){0}, region);
  TL_PUSH(module->context, &region_node(module, region)->params, param);
  return param;
}

void tl_move_last_param(tl_module *module, tl_region region, size_t position) {
  tl_value_list *params = &region_node(module, region)->params;
  tl_value last = TL_LAST(params);
  for (size_t i = params->count - 1; i > position; i--) params->items[i] = params->items[i - 1];
  params->items[position] = last;
}

static void keep_values(tl_value_list *values, const bool *kept) {
  size_t count = 0;
  for (size_t i = 0; i < values->count; i++) {
    if (kept[i]) values->items[count++] = values->items[i];
  }
  values->count = count;
}

void tl_keep_params(tl_module *module, tl_region region, const bool *kept) {
  tl_value_list *params = &region_node(module, region)->params;
  for (size_t i = 0; i < params->count; i++) {
    if (!kept[i]) tl_drop_facts(module, TL_ON_VALUES, params->items[i].index);
  }
  keep_values(params, kept);
}

void tl_keep_yields(tl_module *module, tl_region region, const bool *kept) {
  keep_values(&region_node(module, region)->yields, kept);
}

void tl_add_yield(tl_module *module, tl_region region, tl_value value) {
  TL_PUSH(module->context, &region_node(module, region)->yields, value);
}

void tl_set_yield(tl_module *module, tl_region region, size_t position, tl_value value) {
  assert(position < tl_yield_count(module, region));
  region_node(module, region)->yields.items[position] = value;
}

tl_value tl_yield(tl_module *module, tl_region region, size_t position) {
  assert(position < tl_yield_count(module, region));
  return tl_resolve(module, region_node(module, region)->yields.items[position]);
}

bool tl_encloses(const tl_module *module, tl_region outer, tl_region inner) {
  while (inner.index && inner.index != outer.index) {
    inner = tl_parent(module, tl_owner(module, inner));
  }
  return inner.index != 0;
}

void tl_nested_ops(const tl_module *module, tl_region region, tl_op_list *out) {
  TL_EACH_OP (module, region, op) {
    TL_PUSH(module->context, out, op);
    tl_op_parts parts = tl_parts(module, op);
    for (size_t i = 0; i < parts.region_count; i++) tl_nested_ops(module, parts.regions[i], out);
  }
}
