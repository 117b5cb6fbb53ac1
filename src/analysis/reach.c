/* Reachability: which regions run. It starts from none, and reads ranges to open branches and
 * callees to open functions. */
#include "analysis/analyses.h"

bool tl_runs(const tl_flow *flow, tl_region region) {
  return !flow->reached || tl_flag(flow->reached, region.index);
}

static bool opens(tl_flow *flow, tl_op op, size_t which) {
  tl_module *module = flow->module;
  const tl_region_flow *table = tl_flow_of(module, op);
  if (table->runs == TL_WHEN_CALLED) return tl_escapes(flow, op);
  uint32_t test = flow->ops[op.index].slot;
  if (test) return tl_may_be(flow, test, which == 0);
  if (!table->carries_state || !which) return true;
  tl_value again = tl_yield(module, tl_region_of(module, op, which - 1), 0);
  return tl_may_be(flow, flow->slot_of[again.index], true);
}

static void visit(void *user, tl_analysis *reached, uint32_t point) {
  tl_flow *flow = user;
  tl_point at = flow->points.items[point];
  bool is_call = at.code == TL_OP_CALL || at.code == TL_OP_APPLY;
  if (at.ended.index || (at.after == point + 1 && !is_call)) return;
  tl_op_parts parts = tl_parts(flow->module, at.op);
  for (size_t i = 0; i < parts.region_count; i++) {
    if (opens(flow, at.op, i)) tl_raise_flag(reached, parts.regions[i].index);
  }
  if (!is_call) return;
  tl_targets callees = tl_called_by(flow, at.op);
  for (size_t i = 0; i < callees.count; i++) {
    tl_raise_flag(reached, tl_body(flow->module, callees.ops[i]).index);
  }
}

void tl_add_reachability(tl_flow *flow) {
  flow->reached = tl_add_walk(
      flow, &(tl_walk){tl_flag_lattice, flow->module->regions.count, .visit = visit, .user = flow});
}

tl_flow *tl_solved_flow(tl_module *module, uint64_t shuffle) {
  tl_flow *flow = tl_new_flow(module, shuffle);
  tl_add_reachability(flow);
  tl_add_holds(flow);
  tl_add_callees(flow);
  tl_add_points_to(flow);
  tl_add_escapes(flow);
  tl_add_ranges(flow);
  tl_solve(flow->solver);
  return flow;
}
