/* How values pass between slots: through tuples, regions, calls and references. The sparse drivers
 * follow these edges, one forward and the other backward. */
#include "analysis/analyses.h"

typedef struct {
  const tl_edge_visitor *visitor;
  tl_flow *flow;
  tl_module *module;
  tl_op op;
  tl_edge edge;
} lister;

static const tl_slot_row outside = {TL_OUTSIDE, &tl_hole_type};

/* Where the types differ in form, as a generic does from a tuple, each field meets every other. */
static void connect(lister *self, tl_slot_row from, tl_slot_row to) {
  if (tl_has_fields(from.type) && tl_has_fields(to.type) && from.type->count == to.type->count) {
    for (size_t i = 0; i < from.type->count; i++) {
      const tl_type *source = from.type->items[i], *target = to.type->items[i];
      connect(self, (tl_slot_row){from.first, source}, (tl_slot_row){to.first, target});
      from.first += tl_width(source);
      to.first += tl_width(target);
    }
    return;
  }
  for (uint32_t i = 0, sources = tl_width(from.type); i < sources; i++) {
    for (uint32_t k = 0, targets = tl_width(to.type); k < targets; k++) {
      self->edge.from = from.first + i;
      self->edge.to = to.first + k;
      self->visitor->visit(self->visitor->user, &self->edge);
    }
  }
}

static tl_slot_row operand(const lister *self, size_t position) {
  return tl_slots_of(self->flow, tl_operand(self->module, self->op, position));
}
static tl_slot_row result(const lister *self, size_t position) {
  return tl_slots_of(self->flow, tl_result(self->module, self->op, position));
}
static tl_slot_row param(const lister *self, tl_region region, size_t position) {
  return tl_slots_of(self->flow, tl_param(self->module, region, position));
}
static tl_slot_row yield(const lister *self, tl_region region, size_t position) {
  return tl_slots_of(self->flow, tl_yield(self->module, region, position));
}

/* Functions. */

static void list_call(lister *self) {
  tl_module *module = self->module;
  tl_targets callees = tl_called_by(self->flow, self->op);
  size_t first = tl_first_passed(module, self->op);
  size_t count = tl_parts(module, self->op).operand_count - first;
  self->edge.closes_cycle = true;
  for (size_t k = 0; k < callees.count; k++) {
    tl_region body = tl_body(module, callees.ops[k]);
    size_t hidden = tl_hidden_params(module, callees.ops[k]);
    if (hidden + count != tl_param_count(module, body)) continue;
    for (size_t i = 0; i < count; i++) {
      connect(self, operand(self, first + i), param(self, body, hidden + i));
    }
  }
  self->edge.closes_cycle = false;
  for (size_t k = 0; k < callees.count; k++) {
    connect(self, tl_own_slots(self->flow, callees.ops[k]), result(self, 0));
  }
  if (!callees.outside) return;
  for (size_t i = 0; i < count; i++) connect(self, operand(self, first + i), outside);
  connect(self, outside, result(self, 0));
}

static void list_unknown_callers(lister *self) {
  if (!tl_escapes(self->flow, self->op)) return;
  tl_region body = tl_body(self->module, self->op);
  size_t count = tl_param_count(self->module, body);
  for (size_t i = tl_hidden_params(self->module, self->op); i < count; i++) {
    connect(self, outside, param(self, body, i));
  }
}

static void list_return(lister *self, tl_region body) {
  tl_slot_row returned = tl_own_slots(self->flow, self->op);
  if (tl_escapes(self->flow, self->op)) connect(self, returned, outside);
  self->edge.closes_cycle = true;
  for (size_t i = 0; i < tl_yield_count(self->module, body); i++) {
    connect(self, yield(self, body, i), returned);
  }
}

/* References. */

static void list_new_cell(lister *self) {
  /* Without points_to no edge leads out of a cell, and the operand is a use like any other. */
  if (!self->flow->points_to) return;
  tl_slot_row cell = tl_own_slots(self->flow, self->op);
  self->edge.closes_cycle = true;
  connect(self, operand(self, 0), cell);
  if (!tl_escapes(self->flow, self->op)) return;
  connect(self, outside, cell);
  connect(self, cell, outside);
}

static void list_load(lister *self) {
  if (self->visitor->forward && self->flow->holds) {
    tl_value held = tl_held_at(self->flow, self->op);
    if (held.index) connect(self, tl_slots_of(self->flow, held), result(self, 0));
    if (held.index || !tl_flag(self->flow->holds, self->edge.point)) return;
  }
  tl_targets cells = tl_pointed_to(self->flow, tl_operand(self->module, self->op, 0));
  for (size_t i = 0; i < cells.count; i++) {
    connect(self, tl_own_slots(self->flow, cells.ops[i]), result(self, 0));
  }
  if (cells.outside) connect(self, outside, result(self, 0));
}

static void list_store(lister *self) {
  tl_targets cells = tl_pointed_to(self->flow, tl_operand(self->module, self->op, 0));
  self->edge.closes_cycle = true;
  for (size_t i = 0; i < cells.count; i++) {
    connect(self, operand(self, 1), tl_own_slots(self->flow, cells.ops[i]));
  }
  if (cells.outside) connect(self, operand(self, 1), outside);
}

/* Regions, as their table says. A loop's state lives in the parameters of its first region. */

static tl_slot_row state(const lister *self, size_t which, size_t position) {
  size_t first = tl_flow_of(self->module, self->op)->first_state;
  return param(self, tl_region_of(self->module, self->op, which), first + position);
}

static void list_first_state(lister *self) {
  tl_flow *flow = self->flow;
  bool may_skip = tl_is_counted(self->module, self->op) &&
                  tl_may_be(flow, flow->ops[self->op.index].slot, false);
  for (size_t i = 0; i < tl_parts(self->module, self->op).operand_count; i++) {
    connect(self, operand(self, i), state(self, 0, i));
    if (may_skip) connect(self, operand(self, i), result(self, i));
  }
}

static void list_test(lister *self, tl_region test) {
  for (int holds = 0; holds < 2; holds++) {
    if (!tl_may_be(self->flow, yield(self, test, 0).first, holds)) continue;
    self->edge.when = holds ? TL_TRUE : TL_FALSE;
    for (size_t i = 0; i < tl_parts(self->module, self->op).operand_count; i++) {
      connect(self, state(self, 0, i), holds ? state(self, 1, i) : result(self, i));
    }
  }
}

static void list_end(lister *self, tl_region region) {
  tl_module *module = self->module;
  const tl_region_flow *table = tl_flow_of(module, self->op);
  size_t last = tl_parts(module, self->op).region_count - 1;
  if (table->runs == TL_WHEN_CALLED) {
    list_return(self, region);
  } else if (table->carries_state && region.index != tl_region_of(module, self->op, last).index) {
    list_test(self, region);
  } else {
    bool gives_results = table->yields_results && tl_first_computed(module, self->op);
    for (size_t i = 0; i < tl_yield_count(module, region); i++) {
      self->edge.closes_cycle = false;
      if (gives_results) connect(self, yield(self, region, i), result(self, i));
      self->edge.closes_cycle = true;
      if (table->carries_state) connect(self, yield(self, region, i), state(self, 0, i));
    }
  }
}

static void list_tuple(lister *self) {
  tl_slot_row tuple = result(self, 0);
  size_t count = tl_parts(self->module, self->op).operand_count;
  bool is_spelled_out = tl_has_fields(tuple.type) && tuple.type->count == count;
  for (size_t i = 0, at = tuple.first; i < count; i++) {
    tl_slot_row field = is_spelled_out ? (tl_slot_row){(uint32_t)at, tuple.type->items[i]} : tuple;
    connect(self, operand(self, i), field);
    at += tl_width(field.type);
  }
}

static void list_op(lister *self) {
  switch (tl_code(self->module, self->op)) {
  case TL_OP_COPY:
  case TL_OP_MATCH_CAST: connect(self, operand(self, 0), result(self, 0)); break;
  case TL_OP_TUPLE: list_tuple(self); break;
  case TL_OP_FIELD: {
    size_t field = (size_t)tl_parts(self->module, self->op).variant;
    connect(self, tl_field_slots(operand(self, 0), field), result(self, 0));
    break;
  }
  case TL_OP_CALL:
  case TL_OP_APPLY: list_call(self); break;
  case TL_OP_NEW_REF: list_new_cell(self); break;
  case TL_OP_READ_REF: list_load(self); break;
  case TL_OP_WRITE_REF: list_store(self); break;
  case TL_OP_PRINT: connect(self, operand(self, 0), outside); break;
  default: {
    const tl_region_flow *table = tl_flow_of(self->module, self->op);
    if (table->runs == TL_WHEN_CALLED) list_unknown_callers(self);
    if (table->carries_state) list_first_state(self);
  }
  }
}

void tl_value_edges(const tl_edge_visitor *visitor, uint32_t point) {
  tl_flow *flow = visitor->flow;
  tl_point at = flow->points.items[point];
  if (at.code == TL_OP_INDEX || at.code == TL_OP_OPERATOR) return;
  lister self = {visitor, flow, flow->module, at.op, {.point = point}};
  if (point == TL_OUTSIDE) {
    for (size_t i = 0; i < flow->free_values.count; i++) {
      connect(&self, outside, tl_slots_of(flow, flow->free_values.items[i]));
    }
  } else if (at.ended.index) {
    list_end(&self, at.ended);
  } else {
    list_op(&self);
  }
}

size_t tl_first_computed(const tl_module *module, tl_op op) {
  switch (tl_code(module, op)) {
  case TL_OP_TUPLE: return tl_parts(module, op).operand_count > 0;
  case TL_OP_COPY:
  case TL_OP_MATCH_CAST:
  case TL_OP_FIELD:
  case TL_OP_CALL:
  case TL_OP_APPLY:
  case TL_OP_READ_REF: return 1;
  default: {
    const tl_region_flow *table = tl_flow_of(module, op);
    bool passes = table->carries_state || (table->yields_results && table->runs != TL_REPEATEDLY);
    return passes ? SIZE_MAX : 0;
  }
  }
}

size_t tl_computed_params(const tl_module *module, tl_op op, tl_region region) {
  const tl_region_flow *table = tl_flow_of(module, op);
  if (table->runs == TL_WHEN_CALLED) return tl_hidden_params(module, op);
  return table->carries_state ? table->first_state : tl_param_count(module, region);
}

size_t tl_first_passed(const tl_module *module, tl_op op) {
  switch (tl_code(module, op)) {
  case TL_OP_COPY:
  case TL_OP_TUPLE:
  case TL_OP_FIELD:
  case TL_OP_CALL: return 0;
  case TL_OP_APPLY: return 1;
  default: return tl_flow_of(module, op)->carries_state ? 0 : SIZE_MAX;
  }
}

static void list_own_yields(tl_module *module, tl_op op, tl_region region, tl_value_list *out) {
  const tl_region_flow *table = tl_flow_of(module, op);
  tl_region last = tl_region_of(module, op, tl_parts(module, op).region_count - 1);
  if (table->runs != TL_REPEATEDLY || (table->carries_state && region.index == last.index)) return;
  for (size_t i = 0; i < tl_yield_count(module, region); i++) {
    TL_PUSH(module->context, out, tl_yield(module, region, i));
  }
}

void tl_own_uses(tl_module *module, tl_point point, tl_value_list *out) {
  if (point.ended.index) {
    list_own_yields(module, point.op, point.ended, out);
    return;
  }
  size_t count = tl_parts(module, point.op).operand_count;
  for (size_t i = 0; i < count && i < tl_first_passed(module, point.op); i++) {
    tl_value operand = tl_operand(module, point.op, i);
    if (operand.index) TL_PUSH(module->context, out, operand);
  }
  tl_all_mentions(module, point.op, out);
}
