/* callees and points_to: what a function value or a reference may stand for. Each gives the other
 * its edges, since functions are stored in references and references are passed to functions. What
 * reaches the world outside escapes. */
#include "analysis/analyses.h"

#include <string.h>

enum { FUNCTIONS = 1U << TL_TYPE_FUNCTION, REFERENCES = 1U << TL_TYPE_REF, EVERYTHING = 0 };

static const tl_targets unknown = {.outside = true};

static bool add_target(tl_targets *set, tl_op op) {
  size_t at = 0;
  while (at < set->count && set->ops[at].index < op.index) at++;
  if (set->too_many || (at < set->count && set->ops[at].index == op.index)) return false;
  if (set->count == TL_MOST_TARGETS) {
    *set = (tl_targets){.outside = true, .too_many = true};
    return true;
  }
  memmove(&set->ops[at + 1], &set->ops[at], (set->count++ - at) * sizeof op);
  set->ops[at] = op;
  return true;
}

static bool join(void *state, const void *other) {
  tl_targets *set = state;
  const tl_targets *added = other;
  if (set->too_many) return false;
  bool changed = added->too_many || (added->outside && !set->outside);
  if (added->too_many) *set = *added;
  set->outside |= added->outside;
  for (size_t i = 0; i < added->count; i++) changed |= add_target(set, added->ops[i]);
  return changed;
}

const tl_lattice tl_targets_lattice = {.state_size = sizeof(tl_targets), .join = join};

static tl_targets only(tl_op op) { return (tl_targets){.count = 1, .ops = {op}}; }

static void compute_callees(void *user, tl_analysis *analysis, tl_op op, tl_value value,
                            void *state) {
  const tl_flow *flow = user;
  tl_opcode code = tl_code(flow->module, op);
  (void)analysis, (void)value;
  if (code == TL_OP_CLOSURE) *(tl_targets *)state = only(op);
  if (code == TL_OP_GLOBAL) *(tl_targets *)state = only(flow->ops[op.index].callee);
}

static void compute_cells(void *user, tl_analysis *analysis, tl_op op, tl_value value,
                          void *state) {
  const tl_flow *flow = user;
  (void)analysis, (void)value;
  if (tl_code(flow->module, op) == TL_OP_NEW_REF) *(tl_targets *)state = only(op);
}

void tl_add_callees(tl_flow *flow) {
  flow->callees = tl_add_sparse(flow, &(tl_sparse){tl_targets_lattice, false, FUNCTIONS, &unknown,
                                                   compute_callees, .user = flow});
}

void tl_add_points_to(tl_flow *flow) {
  flow->points_to = tl_add_sparse(flow, &(tl_sparse){tl_targets_lattice, false, REFERENCES,
                                                     &unknown, compute_cells, .user = flow});
}

static tl_targets targets_of(const tl_flow *flow, tl_analysis *analysis, tl_value value) {
  return analysis ? *(const tl_targets *)tl_state(analysis, flow->slot_of[value.index]) : unknown;
}

tl_targets tl_called_by(const tl_flow *flow, tl_op call) {
  if (tl_code(flow->module, call) == TL_OP_CALL) return only(flow->ops[call.index].callee);
  return targets_of(flow, flow->callees, tl_operand(flow->module, call, 0));
}

tl_targets tl_pointed_to(const tl_flow *flow, tl_value reference) {
  return targets_of(flow, flow->points_to, reference);
}

/* Escapes, by op. */

bool tl_escapes(const tl_flow *flow, tl_op op) {
  const tl_op_place *place = &flow->ops[op.index];
  if (place->is_open) return true;
  if (tl_code(flow->module, op) == TL_OP_DEF && !place->is_named) return false;
  return !flow->escaped || tl_flag(flow->escaped, op.index) || tl_flag(flow->escaped, EVERYTHING);
}

static void let_escape(const tl_flow *flow, const tl_targets *set) {
  if (set->too_many) tl_raise_flag(flow->escaped, EVERYTHING);
  for (size_t i = 0; i < set->count; i++) tl_raise_flag(flow->escaped, set->ops[i].index);
}

static void follow_out(void *user, const tl_edge *edge) {
  const tl_flow *flow = user;
  if (edge->to != TL_OUTSIDE) return;
  let_escape(flow, tl_state(flow->callees, edge->from));
  let_escape(flow, tl_state(flow->points_to, edge->from));
}

static void visit_escapes(void *user, tl_analysis *escaped, uint32_t point) {
  tl_flow *flow = user;
  tl_value_edges(&(tl_edge_visitor){flow, true, follow_out, flow}, point);
  tl_op op = flow->points.items[point].op;
  tl_opcode code = tl_code(flow->module, op);
  if (code != TL_OP_APPLY && code != TL_OP_READ_REF && code != TL_OP_WRITE_REF) return;
  tl_analysis *used = code == TL_OP_APPLY ? flow->callees : flow->points_to;
  if (targets_of(flow, used, tl_operand(flow->module, op, 0)).too_many) {
    tl_raise_flag(escaped, EVERYTHING);
  }
}

void tl_add_escapes(tl_flow *flow) {
  bool is_idle = !tl_has_kinds(flow, FUNCTIONS | REFERENCES);
  flow->escaped = tl_add_walk(flow, &(tl_walk){tl_flag_lattice, flow->module->ops.count, false,
                                               is_idle, visit_escapes, .user = flow});
}

static bool reaches_outside(const tl_flow *flow, const tl_targets *set) {
  for (size_t i = 0; i < set->count; i++) {
    if (tl_escapes(flow, set->ops[i])) return true;
  }
  return set->outside;
}

bool tl_may_alias(const tl_flow *flow, tl_value a, tl_value b) {
  if (tl_same_value(a, b)) return true;
  tl_targets first = tl_pointed_to(flow, a), second = tl_pointed_to(flow, b);
  for (size_t i = 0; i < first.count; i++) {
    for (size_t k = 0; k < second.count; k++) {
      if (first.ops[i].index == second.ops[k].index) return true;
    }
  }
  return (first.outside && reaches_outside(flow, &second)) ||
         (second.outside && reaches_outside(flow, &first));
}
