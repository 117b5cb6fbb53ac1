/* The two dense drivers. The paths are listed once, forward; going backward only swaps their ends.
 */
#include "analysis/analyses.h"

#include <string.h>

typedef struct {
  tl_dense dense;
  tl_flow *flow;
  tl_analysis *analysis;
  void *state;
} driver;

uint32_t tl_point_after(const tl_flow *flow, tl_op op) {
  tl_op next = tl_next(flow->module, op);
  return next.index ? flow->ops[next.index].point : flow->end_of[tl_parent(flow->module, op).index];
}

static uint32_t entry_of(const tl_flow *flow, tl_region region) {
  tl_op first = tl_first(flow->module, region);
  return first.index ? flow->ops[first.index].point : flow->end_of[region.index];
}

static void load(const driver *self, uint32_t point) {
  memcpy(self->state, point == TL_OUTSIDE ? self->dense.unknown : tl_state(self->analysis, point),
         self->dense.lattice.state_size);
}

/* Loads the state at the end of the path that comes first, and returns the other end. */
static uint32_t set_out(const driver *self, uint32_t from, uint32_t to) {
  load(self, self->dense.backward ? to : from);
  return self->dense.backward ? from : to;
}

static void arrive(const driver *self, uint32_t point, bool may_widen) {
  if (point != TL_OUTSIDE) tl_raise(self->analysis, point, self->state, may_widen);
}

static void follow(const driver *self, uint32_t from, uint32_t to) {
  arrive(self, set_out(self, from, to), to <= from);
}

static void leave(const driver *self) {
  if (self->dense.leave) self->dense.leave(self->dense.user, self->state);
}

static void follow_call(const driver *self, tl_op call, uint32_t entry, uint32_t end) {
  const tl_dense *dense = &self->dense;
  uint32_t before = self->flow->ops[call.index].point, after = tl_point_after(self->flow, call);
  uint32_t near = dense->backward ? after : before, far = set_out(self, before, after);
  leave(self);
  arrive(self, dense->backward ? end : entry, true);
  load(self, dense->backward ? entry : end);
  leave(self);
  if (dense->resume) dense->resume(dense->user, call, tl_state(self->analysis, near), self->state);
  arrive(self, far, true);
}

static void visit_call(const driver *self, tl_op call) {
  const tl_flow *flow = self->flow;
  tl_targets callees = tl_called_by(flow, call);
  for (size_t i = 0; i < callees.count; i++) {
    tl_region body = tl_body(flow->module, callees.ops[i]);
    follow_call(self, call, entry_of(flow, body), flow->end_of[body.index]);
  }
  if (callees.outside) follow_call(self, call, TL_OUTSIDE, TL_OUTSIDE);
  if (self->dense.backward && !callees.count && !callees.outside) {
    follow(self, flow->ops[call.index].point, tl_point_after(flow, call));
  }
}

/* Backward, every point has a way to the end of its function, even where no run takes it. */
static void visit_regions(const driver *self, tl_op op, uint32_t point) {
  const tl_flow *flow = self->flow;
  const tl_region_flow *table = tl_flow_of(flow->module, op);
  tl_op_parts parts = tl_parts(flow->module, op);
  bool has_test = table->carries_state && parts.region_count > 1, enters = false;
  for (size_t i = 0; i < (has_test ? 1 : parts.region_count); i++) {
    if (!tl_runs(flow, parts.regions[i])) continue;
    follow(self, point, entry_of(flow, parts.regions[i]));
    enters = true;
  }
  if ((table->runs == TL_REPEATEDLY && !has_test) || (self->dense.backward && !enters)) {
    follow(self, point, tl_point_after(flow, op));
  }
}

static void visit_end(const driver *self, tl_op op, tl_region region, uint32_t point) {
  const tl_flow *flow = self->flow;
  const tl_region_flow *table = tl_flow_of(flow->module, op);
  tl_op_parts parts = tl_parts(flow->module, op);
  if (table->runs == TL_WHEN_CALLED) {
    if (!tl_escapes(flow, op)) return;
    follow(self, TL_OUTSIDE, entry_of(flow, region));
    follow(self, point, TL_OUTSIDE);
    return;
  }
  bool has_test = table->carries_state && parts.region_count > 1;
  if (!has_test || region.index == parts.regions[0].index) {
    follow(self, point, tl_point_after(flow, op));
  }
  for (size_t i = 0; table->runs == TL_REPEATEDLY && i < parts.region_count; i++) {
    tl_region next = parts.regions[i];
    if ((has_test && next.index == region.index) || !tl_runs(flow, next)) continue;
    follow(self, point, entry_of(flow, next));
  }
}

static void visit_dense(void *user, tl_analysis *analysis, uint32_t point) {
  const driver *self = user;
  const tl_module *module = self->flow->module;
  tl_point at = self->flow->points.items[point];
  tl_opcode code = tl_code(module, at.op);
  (void)analysis;
  if (point == TL_OUTSIDE) return;
  if (at.ended.index) {
    visit_end(self, at.op, at.ended, point);
  } else if (code == TL_OP_CALL || code == TL_OP_APPLY) {
    visit_call(self, at.op);
  } else if (code == TL_OP_CLOSURE || !tl_parts(module, at.op).region_count) {
    uint32_t far = set_out(self, point, tl_point_after(self->flow, at.op));
    self->dense.transfer(self->dense.user, at.op, self->state);
    arrive(self, far, false);
  } else if (code != TL_OP_DEF) {
    visit_regions(self, at.op, point);
  }
}

tl_analysis *tl_add_dense(tl_flow *flow, const tl_dense *dense) {
  driver *self = TL_NEW(&flow->arena, driver, 1);
  size_t size = dense->lattice.state_size;
  *self = (driver){*dense, flow, NULL, tl_arena_alloc(&flow->arena, 1, size)};
  self->dense.unknown = tl_arena_copy(&flow->arena, dense->unknown, 1, size);
  return self->analysis =
             tl_add_walk(flow, &(tl_walk){dense->lattice, flow->points.count, dense->backward,
                                          dense->is_idle, visit_dense, self, &flow->points});
}
