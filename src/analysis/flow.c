#include "analysis/flow.h"

uint32_t tl_width(const tl_type *type) {
  if (!tl_has_fields(type)) return 1;
  uint32_t width = 0;
  for (size_t i = 0; i < type->count; i++) width += tl_width(type->items[i]);
  return width;
}

static const tl_type *type_or_hole(const tl_module *module, tl_value value) {
  const tl_type *type = tl_type_of(module, value);
  return type ? type : &tl_hole_type;
}

tl_slot_row tl_slots_of(const tl_flow *flow, tl_value value) {
  return (tl_slot_row){flow->slot_of[value.index], type_or_hole(flow->module, value)};
}

tl_slot_row tl_field_slots(tl_slot_row tuple, size_t field) {
  if (!tl_has_fields(tuple.type) || field >= tuple.type->count) return tuple;
  for (size_t i = 0; i < field; i++) tuple.first += tl_width(tuple.type->items[i]);
  return (tl_slot_row){tuple.first, tuple.type->items[field]};
}

bool tl_is_counted(const tl_module *module, tl_op op) {
  const tl_region_flow *flow = tl_flow_of(module, op);
  return flow->runs == TL_REPEATEDLY && (flow->params == 1 || flow->first_state == 1);
}

size_t tl_hidden_params(const tl_module *module, tl_op function) {
  return tl_code(module, function) == TL_OP_DEF ? tl_dim_count(module, function) : 1;
}

/* NULL if the op has no slots of its own. */
static const tl_type *own_type(tl_module *module, tl_op op) {
  switch (tl_code(module, op)) {
  case TL_OP_DEF:
  case TL_OP_CLOSURE: {
    tl_region body = tl_body(module, op);
    if (tl_yield_count(module, body) != 1) return &tl_hole_type;
    return type_or_hole(module, tl_yield(module, body, 0));
  }
  case TL_OP_NEW_REF: return type_or_hole(module, tl_operand(module, op, 0));
  case TL_OP_IF:
  case TL_OP_CHECK: return &tl_bool_type;
  default: return tl_is_counted(module, op) ? &tl_bool_type : NULL;
  }
}

tl_slot_row tl_own_slots(const tl_flow *flow, tl_op op) {
  return (tl_slot_row){flow->ops[op.index].slot, own_type(flow->module, op)};
}

static uint32_t add_slots(tl_flow *flow, const tl_type *type, tl_value value) {
  uint32_t first = (uint32_t)flow->slots.count;
  if (tl_has_fields(type)) {
    for (size_t i = 0; i < type->count; i++) add_slots(flow, type->items[i], (tl_value){0});
  } else {
    TL_PUSH(flow->module->context, &flow->slots, (tl_slot_info){value, type->kind});
    flow->kinds |= 1U << type->kind;
  }
  return first;
}

static void add_value(tl_flow *flow, tl_value value) {
  flow->slot_of[value.index] = add_slots(flow, type_or_hole(flow->module, value), value);
}

static uint32_t add_point(tl_flow *flow, tl_op op, tl_region ended) {
  TL_PUSH(flow->module->context, &flow->points,
          (tl_point){op, ended, tl_code(flow->module, op), 0});
  return (uint32_t)flow->points.count - 1;
}

static void add_op(tl_flow *flow, tl_op op) {
  tl_module *module = flow->module;
  tl_op_parts parts = tl_parts(module, op);
  tl_op_place *place = &flow->ops[op.index];
  place->point = add_point(flow, op, (tl_region){0});
  for (size_t r = 0; r < parts.region_count; r++) {
    tl_region region = parts.regions[r];
    for (size_t i = 0; i < tl_param_count(module, region); i++) {
      add_value(flow, tl_param(module, region, i));
    }
    TL_EACH_OP (module, region, inner) add_op(flow, inner);
    flow->end_of[region.index] = add_point(flow, op, region);
  }
  flow->points.items[place->point].after = (uint32_t)flow->points.count;
  for (size_t i = 0; i < parts.result_count; i++) add_value(flow, tl_result(module, op, i));
  const tl_type *own = own_type(module, op);
  if (own) place->slot = add_slots(flow, own, (tl_value){0});
  if (parts.code == TL_OP_DEF) place->is_open = tl_is_public(module, op);
  if (parts.code == TL_OP_CALL || parts.code == TL_OP_GLOBAL) place->callee = tl_callee(module, op);
  if (parts.code == TL_OP_GLOBAL) flow->ops[place->callee.index].is_named = true;
}

static void add_free_values(tl_flow *flow) {
  tl_module *module = flow->module;
  for (tl_value value = {1}; value.index < module->values.count; value.index++) {
    const tl_value_node *node = &module->values.items[value.index];
    if (node->op.index || node->region.index || node->replacement.index) continue;
    add_value(flow, value);
    TL_PUSH(module->context, &flow->free_values, value);
  }
}

tl_flow *tl_new_flow(tl_module *module, uint64_t shuffle) {
  tl_context *context = module->context;
  tl_flow *flow = tl_alloc(context, 1, sizeof *flow);
  *flow = (tl_flow){.module = module,
                    .solver = tl_new_solver(context, shuffle, flow),
                    .op_count = module->ops.count,
                    .value_count = module->values.count,
                    .region_count = module->regions.count,
                    .arena = {.context = context},
                    .ops = tl_alloc(context, module->ops.count, sizeof *flow->ops),
                    .slot_of = tl_alloc(context, module->values.count, sizeof(uint32_t)),
                    .end_of = tl_alloc(context, module->regions.count, sizeof(uint32_t))};
  /* Growing would copy them, and touch fresh pages each time. */
  TL_RESERVE(context, &flow->points, module->ops.count + module->regions.count);
  TL_RESERVE(context, &flow->slots, module->values.count + module->regions.count);
  add_point(flow, (tl_op){0}, module->top);
  TL_PUSH(context, &flow->slots, (tl_slot_info){.kind = TL_TYPE_HOLE});
  TL_EACH_OP (module, module->top, def) add_op(flow, def);
  add_free_values(flow);
  return flow;
}

bool tl_is_current(const tl_flow *flow) {
  const tl_module *module = flow->module;
  return module->ops.count == flow->op_count && module->values.count == flow->value_count;
}

void tl_free_flow(tl_flow *flow) {
  tl_context *context = flow->module->context;
  tl_free_solver(flow->solver);
  tl_arena_free(&flow->arena);
  TL_LIST_FREE(context, &flow->points);
  TL_LIST_FREE(context, &flow->slots);
  TL_LIST_FREE(context, &flow->free_values);
  TL_LIST_FREE(context, &flow->scratch);
  tl_free(context, flow->ops);
  tl_free(context, flow->slot_of);
  tl_free(context, flow->end_of);
  tl_free(context, flow);
}
