/* live: sparse and backward. A slot is live if an effect or the world outside may depend on it. A
 * mention in a type is a use, and a test is live when its construct is needed. */
#include "analysis/analyses.h"

typedef struct {
  tl_flow *flow;
  tl_analysis *live;
  bool whole_types;
  tl_value_list *uses;
} liveness;

bool tl_any_live(tl_analysis *live, tl_slots slots) {
  bool any = false;
  tl_join_slots(live, slots, &any);
  return any;
}

static bool has_live_result(const tl_flow *flow, tl_analysis *live, tl_op op) {
  for (size_t i = tl_parts(flow->module, op).result_count; i--;) {
    if (tl_any_live(live, tl_slots_of(flow, tl_result(flow->module, op, i)))) return true;
  }
  return false;
}

bool tl_is_needed(const tl_flow *flow, tl_analysis *live, tl_op op) {
  return tl_code(flow->module, op) == TL_OP_DEF || has_live_result(flow, live, op) ||
         tl_effects(flow->module, op) & TL_KEPT;
}

static void mark(const liveness *self, tl_value value) {
  if (value.index) tl_raise_slots(self->live, tl_slots_of(self->flow, value), &(bool){true});
}

/* Unlike tl_uses, this counts what the op itself defines: a contract mentions parameters. */
static void mark_mentions(const liveness *self, tl_op op, const tl_op_parts *parts) {
  tl_module *module = self->flow->module;
  tl_value_list *uses = self->uses;
  tl_expr_mentions(module, parts->exprs, parts->expr_count, uses);
  for (size_t i = 0; i < parts->type_count; i++) tl_type_mentions(module, parts->types[i], uses);
  for (size_t i = 0; i < parts->result_count; i++) {
    tl_type_mentions(module, tl_type_of(module, tl_result(module, op, i)), uses);
  }
  for (size_t r = 0; r < parts->region_count; r++) {
    for (size_t i = 0; i < tl_param_count(module, parts->regions[r]); i++) {
      tl_type_mentions(module, tl_type_of(module, tl_param(module, parts->regions[r], i)), uses);
    }
  }
  while (uses->count) mark(self, TL_POP(uses));
}

/* For whole types. */

static void copy_liveness(const liveness *self, tl_slots from, tl_slots to) {
  for (uint32_t i = tl_width(to.type); i--;) {
    if (tl_flag(self->live, from.first + i)) tl_raise_flag(self->live, to.first + i);
  }
}

static void tie_states(const liveness *self, tl_op op, const tl_op_parts *parts) {
  tl_module *module = self->flow->module;
  size_t first = tl_flow_of(module, op)->first_state;
  for (size_t i = 0; i < parts->result_count; i++) {
    tl_slots last = tl_slots_of(self->flow, tl_result(module, op, i));
    for (size_t r = 0; r < parts->region_count; r++) {
      tl_slots state = tl_slots_of(self->flow, tl_param(module, parts->regions[r], first + i));
      copy_liveness(self, state, last);
      copy_liveness(self, last, state);
    }
  }
}

static void keep_types_whole(const liveness *self, tl_op op, const tl_op_parts *parts) {
  tl_flow *flow = self->flow;
  tl_module *module = flow->module;
  const tl_region_flow *table = tl_flow_of(module, op);
  tl_op callee = flow->ops[op.index].callee;
  if (table->runs == TL_WHEN_CALLED && tl_escapes(flow, op)) {
    for (size_t i = 0; i < tl_param_count(module, parts->regions[0]); i++) {
      mark(self, tl_param(module, parts->regions[0], i));
    }
  } else if (parts->code == TL_OP_CALL && !tl_escapes(flow, callee)) {
    copy_liveness(self, tl_own_slots(flow, callee), tl_slots_of(flow, tl_result(module, op, 0)));
  } else if (parts->code == TL_OP_CALL || (tl_first_passed(module, op) && !parts->region_count)) {
    for (size_t i = 0; i < parts->result_count; i++) mark(self, tl_result(module, op, i));
  }
}

/* The yields that no edge takes: a loop's test, and the terms of a reduction. */
static void visit_end(const liveness *self, tl_op op, tl_region region) {
  tl_module *module = self->flow->module;
  const tl_region_flow *table = tl_flow_of(module, op);
  tl_region last = tl_region_of(module, op, tl_parts(module, op).region_count - 1);
  if (table->runs != TL_REPEATEDLY || (table->carries_state && region.index == last.index)) return;
  if (!tl_is_needed(self->flow, self->live, op)) return;
  for (size_t i = 0; i < tl_yield_count(module, region); i++) {
    mark(self, tl_yield(module, region, i));
  }
}

static void visit(void *user, tl_analysis *live, tl_point point) {
  const liveness *self = user;
  tl_module *module = self->flow->module;
  if (point.ended.index) {
    visit_end(self, point.op, point.ended);
    return;
  }
  tl_op_parts parts = tl_parts(module, point.op);
  bool is_loop = self->whole_types && tl_flow_of(module, point.op)->carries_state;
  if (is_loop) tie_states(self, point.op, &parts);
  if (!tl_is_needed(self->flow, live, point.op)) return;
  for (size_t i = 0; i < parts.operand_count && i < tl_first_passed(module, point.op); i++) {
    mark(self, tl_operand(module, point.op, i));
  }
  mark_mentions(self, point.op, &parts);
  if (self->whole_types && !is_loop) keep_types_whole(self, point.op, &parts);
}

tl_analysis *tl_add_liveness(tl_flow *flow, bool whole_types) {
  liveness *self = TL_NEW(&flow->arena, liveness, 1);
  *self = (liveness){flow, NULL, whole_types, &flow->scratch};
  return self->live = tl_add_sparse(flow, &(tl_sparse){.lattice = tl_flag_lattice,
                                                       .backward = true,
                                                       .unknown = &(bool){true},
                                                       .visit = visit,
                                                       .user = self});
}
