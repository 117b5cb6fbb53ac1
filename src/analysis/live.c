/* live: sparse and backward. A slot is live if an effect or the world outside may depend on it. A
 * mention in a type is a use, and a test is live when its construct is needed. */
#include "analysis/analyses.h"

typedef struct {
  tl_flow *flow;
  tl_analysis *live;
  bool whole_types;
} liveness;

bool tl_any_live(tl_analysis *live, tl_slot_row slots) {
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
  tl_raise_slots(self->live, tl_slots_of(self->flow, value), &(bool){true});
}

/* For whole types. */

static void copy_liveness(const liveness *self, tl_slot_row from, tl_slot_row to) {
  for (uint32_t i = tl_width(to.type); i--;) {
    if (tl_flag(self->live, from.first + i)) tl_raise_flag(self->live, to.first + i);
  }
}

static void tie_states(const liveness *self, tl_op op) {
  tl_module *module = self->flow->module;
  tl_op_parts parts = tl_parts(module, op);
  size_t first = tl_flow_of(module, op)->first_state;
  for (size_t i = 0; i < parts.result_count; i++) {
    tl_slot_row last = tl_slots_of(self->flow, tl_result(module, op, i));
    for (size_t r = 0; r < parts.region_count; r++) {
      tl_slot_row state = tl_slots_of(self->flow, tl_param(module, parts.regions[r], first + i));
      copy_liveness(self, state, last);
      copy_liveness(self, last, state);
    }
  }
}

static void keep_types_whole(const liveness *self, tl_op op) {
  tl_flow *flow = self->flow;
  tl_module *module = flow->module;
  tl_op_parts parts = tl_parts(module, op);
  const tl_region_flow *table = tl_flow_of(module, op);
  tl_op callee = flow->ops[op.index].callee;
  if (table->runs == TL_WHEN_CALLED && tl_escapes(flow, op)) {
    for (size_t i = 0; i < tl_param_count(module, parts.regions[0]); i++) {
      mark(self, tl_param(module, parts.regions[0], i));
    }
  } else if (parts.code == TL_OP_CALL && !tl_escapes(flow, callee)) {
    copy_liveness(self, tl_own_slots(flow, callee), tl_slots_of(flow, tl_result(module, op, 0)));
  } else if (parts.code == TL_OP_CALL || (tl_first_passed(module, op) && !parts.region_count)) {
    for (size_t i = 0; i < parts.result_count; i++) mark(self, tl_result(module, op, i));
  }
}

static void visit(void *user, tl_analysis *live, tl_point point) {
  const liveness *self = user;
  tl_module *module = self->flow->module;
  tl_value_list *uses = &self->flow->scratch;
  bool keeps_whole = self->whole_types && !point.ended.index;
  bool is_loop = tl_flow_of(module, point.op)->carries_state;
  if (keeps_whole && is_loop) tie_states(self, point.op);
  if (!tl_is_needed(self->flow, live, point.op)) return;
  tl_own_uses(module, point, uses);
  while (uses->count) mark(self, TL_POP(uses));
  if (keeps_whole && !is_loop) keep_types_whole(self, point.op);
}

tl_analysis *tl_add_liveness(tl_flow *flow, bool whole_types) {
  liveness *self = TL_NEW(&flow->arena, liveness, 1);
  *self = (liveness){flow, NULL, whole_types};
  return self->live = tl_add_sparse(flow, &(tl_sparse){.lattice = tl_flag_lattice,
                                                       .backward = true,
                                                       .unknown = &(bool){true},
                                                       .visit = visit,
                                                       .user = self});
}
