/* dead-values: removes the ops, arguments, results, loop states and tuple fields that are not live.
 * A function that is public, generic in a type, used as a value, or never called keeps its
 * signature.
 *
 * Each tuple is cut down to its live fields, and to the field itself if one is left. Where a value
 * goes to a place that has fewer, it is taken apart and put together again. Old values and their
 * types stay until the end, since liveness is known in their terms. */
#include "analysis/analyses.h"
#include "ir/source.h"
#include "passes/passes.h"
#include "passes/splice.h"

typedef struct {
  tl_value value;
  const tl_type *type;  /* its new one, or */
  tl_value replacement; /* what it becomes */
} change;

typedef struct {
  tl_module *module;
  tl_flow *flow;
  tl_analysis *live;
  TL_LIST(change) changes;
  tl_op_list dead, defs; /* the latter lose parameters or results */
} pruner;

/* Where new ops go: before `next`, or else at the end of the region. */
typedef struct {
  tl_region region;
  tl_op next;
} spot;

static tl_slot_row slots_of(const pruner *self, tl_value value) {
  return tl_slots_of(self->flow, value);
}

static bool is_live(const pruner *self, tl_value value) {
  return tl_any_live(self->live, slots_of(self, value));
}

/* Types and values, cut down. */

typedef struct {
  size_t count;
  size_t *positions;
  tl_slot_row *slots;
} field_list;

static field_list live_fields(const pruner *self, tl_slot_row tuple) {
  tl_arena *arena = &self->flow->arena;
  field_list kept = {0, TL_NEW(arena, size_t, tuple.type->count),
                     TL_NEW(arena, tl_slot_row, tuple.type->count)};
  for (size_t i = 0; i < tuple.type->count; i++) {
    tl_slot_row field = {tuple.first, tuple.type->items[i]};
    tuple.first += tl_width(field.type);
    if (!tl_any_live(self->live, field)) continue;
    kept.positions[kept.count] = i;
    kept.slots[kept.count++] = field;
  }
  return kept;
}

static bool collapses(tl_slot_row tuple, field_list kept) {
  return kept.count == 1 && tuple.type->count > 1;
}

static bool is_whole(const pruner *self, tl_slot_row slots) {
  for (uint32_t i = tl_width(slots.type); i--;) {
    if (!tl_flag(self->live, slots.first + i)) return false;
  }
  return true;
}

static const tl_type *cut_type(const pruner *self, tl_slot_row slots) {
  if (is_whole(self, slots)) return slots.type;
  if (!tl_any_live(self->live, slots)) return &tl_unit_type;
  field_list kept = live_fields(self, slots);
  const tl_type **types = TL_NEW(&self->module->arena, const tl_type *, kept.count);
  for (size_t i = 0; i < kept.count; i++) types[i] = cut_type(self, kept.slots[i]);
  return collapses(slots, kept) ? types[0] : tl_tuple_type(self->module, types, kept.count);
}

static tl_value emit(const pruner *self, spot at, tl_op_parts parts, const tl_type *type) {
  tl_module *module = self->module;
  parts.result_count = 1;
  tl_op op = tl_new_op(module, &parts);
  tl_copy_origin(module, at.next.index ? at.next : tl_owner(module, at.region), op);
  tl_place_in(module, at.region, at.next, op);
  tl_set_type(module, tl_result(module, op, 0), type);
  return tl_result(module, op, 0);
}

/* A live field of a tuple that has been cut down. */
static tl_value take_field(const pruner *self, spot at, tl_value tuple, tl_slot_row slots,
                           field_list kept, size_t position) {
  if (collapses(slots, kept)) return tuple;
  size_t place = 0;
  while (kept.positions[place] != position) place++;
  return emit(self, at,
              (tl_op_parts){TL_OP_FIELD, (int)place, .operand_count = 1, .operands = &tuple},
              cut_type(self, kept.slots[place]));
}

static tl_value put_together(const pruner *self, spot at, const tl_value *fields, tl_slot_row tuple,
                             field_list kept) {
  if (collapses(tuple, kept)) return fields[0];
  return emit(self, at, (tl_op_parts){TL_OP_TUPLE, .operand_count = kept.count, .operands = fields},
              cut_type(self, tuple));
}

static bool same_liveness(const pruner *self, tl_slot_row a, tl_slot_row b) {
  for (uint32_t i = tl_width(a.type); i--;) {
    if (tl_flag(self->live, a.first + i) != tl_flag(self->live, b.first + i)) return false;
  }
  return true;
}

/* A value whose live slots are `from`, for a place that has only `to`, of which some are live. */
static tl_value convey(const pruner *self, spot at, tl_value value, tl_slot_row from,
                       tl_slot_row to) {
  if (!tl_has_fields(from.type) || !tl_has_fields(to.type) || same_liveness(self, from, to)) {
    return value;
  }
  field_list had = live_fields(self, from), kept = live_fields(self, to);
  tl_value *fields = TL_NEW(&self->flow->arena, tl_value, kept.count);
  for (size_t i = 0; i < kept.count; i++) {
    tl_value field = take_field(self, at, value, from, had, kept.positions[i]);
    fields[i] = convey(self, at, field, tl_field_slots(from, kept.positions[i]), kept.slots[i]);
  }
  return put_together(self, at, fields, to, kept);
}

static tl_value pass(const pruner *self, spot at, tl_value value, tl_slot_row to) {
  return convey(self, at, value, slots_of(self, value), to);
}

static void retype(pruner *self, tl_value value) {
  tl_slot_row slots = slots_of(self, value);
  const tl_type *type = cut_type(self, slots);
  if (type == slots.type) return;
  TL_PUSH(self->module->context, &self->changes, (change){value, .type = type});
}

static void replace_later(pruner *self, tl_value value, tl_value replacement) {
  TL_PUSH(self->module->context, &self->changes, (change){value, .replacement = replacement});
}

/* Ops. */

static spot before(const pruner *self, tl_op op) { return (spot){tl_parent(self->module, op), op}; }

/* Keeps the operands whose places are live. Place i is parameter `first + i` of `region`. */
static void pass_operands(const pruner *self, tl_op op, tl_region region, size_t first) {
  tl_module *module = self->module;
  tl_op_parts parts = tl_parts(module, op);
  tl_value *operands = TL_NEW(&self->flow->arena, tl_value, parts.operand_count);
  size_t count = 0;
  bool changed = false;
  for (size_t i = 0; i < parts.operand_count; i++) {
    tl_value param = tl_param(module, region, first + i), operand = tl_operand(module, op, i);
    if (!is_live(self, param)) continue;
    operands[count] = pass(self, before(self, op), operand, slots_of(self, param));
    changed |= !tl_same_value(operands[count++], operand);
  }
  if (!changed && count == parts.operand_count) return;
  parts.operands = operands;
  parts.operand_count = count;
  tl_change_op(module, op, &parts);
}

static void prune_params(pruner *self, tl_region region, size_t first) {
  size_t count = tl_param_count(self->module, region);
  bool *kept = TL_NEW(&self->flow->arena, bool, count);
  for (size_t i = 0; i < count; i++) {
    tl_value param = tl_param(self->module, region, i);
    kept[i] = i < first || is_live(self, param);
    if (kept[i] && i >= first) retype(self, param);
  }
  tl_keep_params(self->module, region, kept);
}

static void prune_tuple_op(pruner *self, tl_op op) {
  tl_module *module = self->module;
  tl_value result = tl_result(module, op, 0), made;
  tl_slot_row to = slots_of(self, result);
  tl_op_parts parts = tl_parts(module, op);
  bool stays = is_whole(self, to);
  for (size_t i = 0; i < parts.operand_count; i++) {
    stays &= is_whole(self, slots_of(self, tl_operand(module, op, i)));
  }
  if (stays) return;
  if (parts.code == TL_OP_TUPLE) {
    field_list kept = live_fields(self, to);
    tl_value *fields = TL_NEW(&self->flow->arena, tl_value, kept.count);
    for (size_t i = 0; i < kept.count; i++) {
      tl_value operand = tl_operand(module, op, kept.positions[i]);
      fields[i] = pass(self, before(self, op), operand, kept.slots[i]);
    }
    made = put_together(self, before(self, op), fields, to, kept);
  } else {
    made = tl_operand(module, op, 0);
    tl_slot_row from = slots_of(self, made);
    if (parts.code == TL_OP_FIELD) {
      size_t position = (size_t)parts.variant;
      made = take_field(self, before(self, op), made, from, live_fields(self, from), position);
      from = tl_field_slots(from, position);
    }
    made = convey(self, before(self, op), made, from, to);
  }
  replace_later(self, result, made);
  TL_PUSH(module->context, &self->dead, op);
}

static void prune_yields(pruner *self, tl_op op, tl_region region, const bool *kept) {
  tl_module *module = self->module;
  for (size_t i = 0; i < tl_yield_count(module, region); i++) {
    if (!kept[i]) continue;
    tl_slot_row to = slots_of(self, tl_result(module, op, i));
    tl_value yield = pass(self, (spot){region, {0}}, tl_yield(module, region, i), to);
    tl_set_yield(module, region, i, yield);
  }
  tl_keep_yields(module, region, kept);
}

/* Has a region that must yield something, of which nothing is live, yield the empty tuple. */
static void yield_nothing(const pruner *self, tl_region region) {
  tl_module *module = self->module;
  tl_value yield = tl_yield(module, region, 0);
  tl_op definer = tl_definer(module, yield);
  const tl_type *type = slots_of(self, yield).type;
  bool is_unit = type->kind == TL_TYPE_TUPLE && !type->count;
  bool stays = is_live(self, yield) || (definer.index && !tl_parts(module, definer).region_count &&
                                        tl_effects(module, definer) & TL_KEPT);
  if (is_unit && stays) return;
  tl_op_parts empty = {.code = TL_OP_TUPLE};
  tl_set_yield(module, region, 0, emit(self, (spot){region, {0}}, empty, &tl_unit_type));
}

/* For a branch, a block or a loop. A branch keeps one result, as the language has it. */
static void prune_results(pruner *self, tl_op op) {
  tl_module *module = self->module;
  const tl_region_flow *table = tl_flow_of(module, op);
  if (table->carries_state)
    pass_operands(self, op, tl_region_of(module, op, 0), table->first_state);
  tl_op_parts parts = tl_parts(module, op);
  bool *kept = TL_NEW(&self->flow->arena, bool, parts.result_count);
  size_t count = 0, all = parts.result_count;
  for (size_t i = 0; i < all; i++) count += kept[i] = is_live(self, tl_result(module, op, i));
  bool gives_unit = !count && all == 1 && table->runs == TL_AT_MOST_ONCE;
  for (size_t r = 0; r < parts.region_count; r++) {
    if (gives_unit) {
      yield_nothing(self, parts.regions[r]);
    } else if (table->yields_results || r + 1 == parts.region_count) {
      prune_yields(self, op, parts.regions[r], kept);
    }
    if (table->carries_state) prune_params(self, parts.regions[r], table->first_state);
  }
  if (gives_unit || count == all) {
    for (size_t i = 0; i < all; i++) retype(self, tl_result(module, op, i));
    return;
  }
  parts.result_count = count;
  tl_op remade = tl_remake_op(module, op, &parts);
  for (size_t i = 0, k = 0; i < all; i++) {
    if (!kept[i]) continue;
    tl_value old = tl_result(module, op, i), fresh = tl_result(module, remade, k++);
    tl_set_type(module, fresh, cut_type(self, slots_of(self, old)));
    replace_later(self, old, fresh);
  }
  TL_PUSH(module->context, &self->dead, op);
}

static void prune_return(pruner *self, tl_op def) {
  tl_module *module = self->module;
  tl_region body = tl_body(module, def);
  tl_slot_row returned = tl_own_slots(self->flow, def);
  if (tl_any_live(self->live, returned)) {
    tl_set_yield(module, body, 0,
                 pass(self, (spot){body, {0}}, tl_yield(module, body, 0), returned));
  } else {
    yield_nothing(self, body);
  }
  if (tl_parts(module, def).type_count) {
    const tl_type *type =
        cut_type(self, (tl_slot_row){returned.first, tl_result_type(module, def)});
    tl_set_types(module, def, &type, 1);
  }
  TL_PUSH(module->context, &self->defs, def);
}

static void prune_op(pruner *self, tl_op op) {
  tl_module *module = self->module;
  tl_flow *flow = self->flow;
  if (!tl_is_needed(flow, self->live, op)) {
    TL_PUSH(module->context, &self->dead, op);
    return;
  }
  tl_op_parts parts = tl_parts(module, op);
  tl_op callee = flow->ops[op.index].callee;
  for (size_t r = 0; r < parts.region_count; r++) {
    TL_EACH_OP (module, parts.regions[r], inner) prune_op(self, inner);
  }
  if (parts.code == TL_OP_DEF && !tl_escapes(flow, op)) {
    prune_return(self, op);
  } else if (parts.code == TL_OP_CALL && !tl_escapes(flow, callee)) {
    pass_operands(self, op, tl_body(module, callee), tl_dim_count(module, callee));
    retype(self, tl_result(module, op, 0));
  } else if (parts.code == TL_OP_TUPLE || parts.code == TL_OP_FIELD || parts.code == TL_OP_COPY) {
    prune_tuple_op(self, op);
  } else if (parts.region_count && tl_first_computed(module, op)) {
    prune_results(self, op);
  }
}

static void open_fixed_signatures(tl_flow *flow) {
  tl_module *module = flow->module;
  bool *is_called = TL_NEW(&flow->arena, bool, module->ops.count);
  for (size_t i = 1; i < flow->points.count; i++) {
    is_called[flow->ops[flow->points.items[i].op.index].callee.index] = true;
  }
  TL_EACH_OP (module, module->top, def) {
    flow->ops[def.index].is_open |= !is_called[def.index] || tl_is_polymorphic(module, def) ||
                                    tl_output_count(module, def) != 1;
  }
}

static void commit(pruner *self) {
  tl_module *module = self->module;
  for (size_t i = 0; i < self->defs.count; i++) {
    tl_op def = self->defs.items[i];
    prune_params(self, tl_body(module, def), tl_dim_count(module, def));
  }
  for (size_t i = 0; i < self->changes.count; i++) {
    change next = self->changes.items[i];
    if (!next.type) continue;
    tl_forget_value(module, next.value);
    tl_set_type(module, next.value, next.type);
  }
  for (size_t i = 0; i < self->changes.count; i++) {
    change next = self->changes.items[i];
    if (!next.type) tl_replace(module, next.value, next.replacement);
  }
  for (size_t i = 0; i < self->dead.count; i++) tl_erase(module, self->dead.items[i]);
}

bool tl_dead_values(tl_module *module, const tl_pass_options *options) {
  (void)options;
  pruner self = {.module = module, .flow = tl_new_flow(module, 0)};
  open_fixed_signatures(self.flow);
  self.live = tl_add_liveness(self.flow, true);
  tl_solve(self.flow->solver);
  TL_EACH_OP (module, module->top, def) prune_op(&self, def);
  commit(&self);
  tl_free_flow(self.flow);
  TL_LIST_FREE(module->context, &self.changes);
  TL_LIST_FREE(module->context, &self.dead);
  TL_LIST_FREE(module->context, &self.defs);
  return true;
}
