/* The walk over points, and the two sparse drivers. */
#include "analysis/analyses.h"

#include <string.h>

/* A walk's first tasks watch one region each, and set its points going once it runs. */
typedef struct {
  tl_walk walk;
  tl_flow *flow;
  uint32_t regions;
} walker;

static void schedule_point(const walker *self, tl_analysis *analysis, uint32_t point) {
  uint32_t last = (uint32_t)self->flow->points.count - 1;
  tl_schedule(analysis, self->regions + (self->walk.backward ? last - point : point));
}

static void watch_region(const walker *self, tl_analysis *analysis, tl_region region) {
  const tl_flow *flow = self->flow;
  uint32_t end = flow->end_of[region.index];
  if (region.index != flow->module->top.index && (!end || !tl_runs(flow, region))) return;
  tl_op first = tl_first(flow->module, region);
  uint32_t stop = end ? end : (uint32_t)flow->points.count;
  for (uint32_t point = first.index ? flow->ops[first.index].point : stop; point < stop;
       point = flow->points.items[point].after) {
    schedule_point(self, analysis, point);
  }
  schedule_point(self, analysis, end);
}

static void run_walk(void *user, tl_analysis *analysis, uint32_t task) {
  const walker *self = user;
  if (task < self->regions) {
    watch_region(self, analysis, (tl_region){task});
    return;
  }
  uint32_t rank = task - self->regions, last = (uint32_t)self->flow->points.count - 1;
  self->walk.visit(self->walk.user, analysis, self->walk.backward ? last - rank : rank);
}

tl_analysis *tl_add_walk(tl_flow *flow, const tl_walk *walk) {
  walker *self = TL_NEW(&flow->arena, walker, 1);
  *self = (walker){*walk, flow, (uint32_t)flow->region_count};
  return tl_add_analysis(flow->solver, &(tl_analysis_parts){
                                           .lattice = walk->lattice,
                                           .anchor_count = walk->anchor_count,
                                           .task_count = self->regions + flow->points.count,
                                           .first_tasks = walk->is_idle ? 0 : self->regions,
                                           .run = run_walk,
                                           .user = self,
                                           .space = walk->space,
                                       });
}

typedef struct {
  tl_sparse sparse;
  tl_flow *flow;
  tl_analysis *analysis;
  void *state;
} driver;

/* A value of one of these types may turn out to be of any kind. */
enum {
  ANY_KIND =
      1U << TL_TYPE_VARIABLE | 1U << TL_TYPE_HOLE | 1U << TL_TYPE_FORALL | 1U << TL_TYPE_FOREIGN
};

bool tl_has_kinds(const tl_flow *flow, unsigned kinds) {
  return !kinds || flow->kinds & (kinds | ANY_KIND);
}

static bool concerns(const driver *self, uint32_t slot) {
  unsigned kinds = self->sparse.kinds;
  return !kinds || (kinds | ANY_KIND) >> self->flow->slots.items[slot].kind & 1;
}

void tl_raise_slots(tl_analysis *analysis, tl_slot_row slots, const void *state) {
  for (uint32_t i = tl_width(slots.type); i--;) tl_raise(analysis, slots.first + i, state, false);
}

void tl_join_slots(tl_analysis *analysis, tl_slot_row slots, void *state) {
  const tl_lattice *lattice = &tl_parts_of_analysis(analysis)->lattice;
  for (uint32_t i = tl_width(slots.type); i--;) {
    lattice->join(state, tl_state(analysis, slots.first + i));
  }
}

static void follow(void *user, const tl_edge *edge) {
  const driver *self = user;
  const tl_sparse *sparse = &self->sparse;
  uint32_t from = sparse->backward ? edge->to : edge->from;
  uint32_t to = sparse->backward ? edge->from : edge->to;
  if (to == TL_OUTSIDE || !concerns(self, from) || !concerns(self, to)) return;
  memcpy(self->state, from == TL_OUTSIDE ? sparse->unknown : tl_state(self->analysis, from),
         sparse->lattice.state_size);
  if (sparse->carry) sparse->carry(sparse->user, edge, self->state);
  tl_raise(self->analysis, to, self->state, edge->closes_cycle);
}

static void compute(const driver *self, tl_op op, tl_value value) {
  const tl_sparse *sparse = &self->sparse;
  uint32_t slot = self->flow->slot_of[value.index];
  bool is_whole = self->flow->slots.items[slot].value.index != 0;
  if (is_whole && !concerns(self, slot)) return;
  memcpy(self->state, sparse->unknown, sparse->lattice.state_size);
  if (sparse->compute) sparse->compute(sparse->user, self->analysis, op, value, self->state);
  if (is_whole) {
    tl_raise(self->analysis, slot, self->state, false);
  } else {
    tl_raise_slots(self->analysis, tl_slots_of(self->flow, value), self->state);
  }
}

static void compute_all(const driver *self, tl_op op) {
  const tl_module *module = self->flow->module;
  tl_op_parts parts = tl_parts(module, op);
  for (size_t r = 0; r < parts.region_count; r++) {
    for (size_t i = 0; i < tl_computed_params(module, op, parts.regions[r]); i++) {
      compute(self, op, tl_param(module, parts.regions[r], i));
    }
  }
  for (size_t i = tl_first_computed(module, op); i < parts.result_count; i++) {
    compute(self, op, tl_result(module, op, i));
  }
}

static void compute_uses(const driver *self, tl_point at) {
  tl_module *module = self->flow->module;
  tl_value_list uses = {0};
  tl_own_uses(module, at, &uses);
  for (size_t i = 0; i < uses.count; i++) compute(self, at.op, uses.items[i]);
  TL_LIST_FREE(module->context, &uses);
}

static void visit_sparse(void *user, tl_analysis *analysis, uint32_t point) {
  driver *self = user;
  const tl_sparse *sparse = &self->sparse;
  tl_point at = self->flow->points.items[point];
  if (point != TL_OUTSIDE && sparse->visit) sparse->visit(sparse->user, analysis, at);
  if (!sparse->backward && !at.ended.index) compute_all(self, at.op);
  if (point != TL_OUTSIDE && sparse->backward && sparse->compute) compute_uses(self, at);
  tl_value_edges(&(tl_edge_visitor){self->flow, !sparse->backward, follow, self}, point);
}

tl_analysis *tl_add_sparse(tl_flow *flow, const tl_sparse *sparse) {
  driver *self = TL_NEW(&flow->arena, driver, 1);
  size_t size = sparse->lattice.state_size;
  *self = (driver){*sparse, flow, NULL, tl_arena_alloc(&flow->arena, 1, size)};
  self->sparse.unknown = tl_arena_copy(&flow->arena, sparse->unknown, 1, size);
  return self->analysis =
             tl_add_walk(flow, &(tl_walk){sparse->lattice, flow->slots.count, sparse->backward,
                                          !tl_has_kinds(flow, sparse->kinds), visit_sparse, self,
                                          &flow->slots});
}
