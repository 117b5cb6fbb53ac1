/* plan-memory: gives each `alloc` a place in the one workspace.
 *
 * Sizes are expressions in the input dimensions, so the plan must hold for all of them. The
 * workspace is a row of slots, each as large as its largest tenant, and tensors that are never live
 * together share a slot. Which free slot a tensor takes is a guess, made at typical dimensions.
 *
 * Only the entry's memory is planned, where its size is known ahead. What a reference or a closure
 * may hold stays to the end of the run. In a loop, that would need a place for each round, as would
 * what one round leaves for the next. All that has no place comes from the caller's allocator. */
#include "codegen/lifetimes.h"
#include "codegen/loop_passes.h"
#include "ir/complaints.h"
#include "ir/function.h"
#include "ir/ints.h"
#include "runtime/model.h"

#include <stdlib.h>

enum { TYPICAL_DIMENSION = 64 };

const tl_fact_key tl_offset_fact = {"offset", TL_ON_OPS, TL_CONTEXTUAL, tl_print_expr_fact, NULL};
const tl_fact_key tl_workspace_fact = {"workspace", TL_ON_OPS, TL_CONTEXTUAL, tl_print_expr_fact,
                                       NULL};

typedef struct {
  tl_expr_list sizes; /* of which none is known to be within another */
  int64_t typical;
  uint32_t busy_until; /* the point that last needs its tenant */
  tl_expr offset;
} slot;

typedef struct {
  tl_op alloc;
  tl_expr size;
  tl_lifetime life;
  size_t slot; /* from 1 */
} tenant;

typedef struct {
  tl_module *module;
  tl_op def;
  tl_flow *flow;
  tl_analysis *lifetimes;
  TL_LIST(tenant) tenants;
  size_t loops;  /* around the op */
  tl_expr runs;  /* false only where the op does not run */
  bool is_plain; /* no check or branch so far, so every size is one that the contract vouches for */
  TL_LIST(slot) slots;
} planner;

static int64_t typical_value(void *user, tl_expr var) {
  (void)user;
  (void)var;
  return TYPICAL_DIMENSION;
}

/* The smallest that is large enough, or else the largest. */
static bool is_better(const slot *candidate, const slot *best, int64_t typical) {
  if (!best) return true;
  if (best->typical < typical) return candidate->typical > best->typical;
  return candidate->typical >= typical && candidate->typical < best->typical;
}

static void widen(tl_module *module, slot *taken, tl_expr size) {
  tl_analyzer *analyzer = module->analyzer;
  size_t kept = 0;
  for (size_t i = 0; i < taken->sizes.count; i++) {
    if (tl_proves(analyzer, tl_le(analyzer, size, taken->sizes.items[i]))) return;
  }
  for (size_t i = 0; i < taken->sizes.count; i++) {
    tl_expr other = taken->sizes.items[i];
    if (!tl_proves(analyzer, tl_le(analyzer, other, size))) taken->sizes.items[kept++] = other;
  }
  taken->sizes.count = kept;
  TL_PUSH(module->context, &taken->sizes, size);
}

static void assign_slot(planner *self, tenant *next) {
  tl_module *module = self->module;
  tl_expr size = next->size;
  int64_t typical = INT64_MAX;
  tl_evaluate(module->analyzer, size, typical_value, NULL, &typical);
  slot *best = NULL;
  for (size_t i = 0; i < self->slots.count; i++) {
    slot *candidate = &self->slots.items[i];
    if (candidate->busy_until < next->life.first && is_better(candidate, best, typical))
      best = candidate;
  }
  if (!best) {
    TL_PUSH(module->context, &self->slots, (slot){.typical = 0});
    best = &TL_LAST(&self->slots);
  }
  widen(module, best, size);
  if (typical > best->typical) best->typical = typical;
  best->busy_until = next->life.last;
  next->slot = (size_t)(best - self->slots.items) + 1;
}

static void add_tenant(planner *self, tl_op alloc) {
  tl_module *module = self->module;
  tl_analyzer *analyzer = module->analyzer;
  const tl_type *type = tl_type_of(module, tl_result(module, alloc, 0));
  if (tl_find_attr(module, alloc, "output")) return;
  tl_lifetime life = *(const tl_lifetime *)tl_state(
      self->lifetimes, self->flow->slot_of[tl_result(module, alloc, 0).index]);
  if (life.first < self->flow->ops[alloc.index].point) return;
  if (life.last == TL_FOR_GOOD && self->loops) return;
  if (!tl_is_known_ahead(module, self->def, type->dims, (size_t)type->rank)) return;
  tl_expr size = tl_bytes_of(module, type), zero = tl_int(analyzer, 0);
  if (!self->is_plain) {
    if (tl_decide(analyzer, tl_divides_by_zero(module, size)) != TL_FALSE) return;
    size = tl_select(analyzer, self->runs, tl_max(analyzer, size, zero), zero);
  }
  TL_PUSH(module->context, &self->tenants, (tenant){alloc, size, .life = life});
}

static void find_tenants(planner *self, tl_region region);

static void walk_inside(planner *self, tl_op op, size_t which) {
  tl_module *module = self->module;
  tl_analyzer *analyzer = module->analyzer;
  tl_expr runs = self->runs;
  if (tl_code(module, op) == TL_OP_IF) {
    tl_expr condition = tl_unfold(module, tl_expr_of(module, op, 0));
    if (tl_is_known_ahead(module, self->def, &condition, 1) &&
        tl_decide(analyzer, tl_divides_by_zero(module, condition)) == TL_FALSE) {
      self->runs = tl_and(analyzer, runs, which ? tl_not(analyzer, condition) : condition);
    }
  }
  find_tenants(self, tl_region_of(module, op, which));
  self->runs = runs;
}

static void find_tenants(planner *self, tl_region region) {
  tl_module *module = self->module;
  TL_EACH_OP (module, region, op) {
    tl_opcode code = tl_code(module, op);
    if (code == TL_OP_ALLOC) add_tenant(self, op);
    if (code == TL_OP_ALLOC || code == TL_OP_CONSTANT || code == TL_OP_PACK) continue;
    if (tl_is_kernel(module, op)) continue;
    self->is_plain = false;
    if (code == TL_OP_CLOSURE) continue;
    bool is_loop = tl_flow_of(module, op)->carries_state;
    self->loops += is_loop;
    for (size_t i = 0; i < tl_parts(module, op).region_count; i++) walk_inside(self, op, i);
    self->loops -= is_loop;
  }
}

static int by_first_use(const void *a, const void *b) {
  const tenant *left = a, *right = b;
  if (left->life.first != right->life.first) return left->life.first < right->life.first ? -1 : 1;
  return (left->alloc.index > right->alloc.index) - (left->alloc.index < right->alloc.index);
}

/* Returns the size of them all. */
static tl_expr lay_out_slots(planner *self) {
  tl_analyzer *analyzer = self->module->analyzer;
  tl_expr end = tl_int(analyzer, 0), alignment = tl_int(analyzer, TL_MODEL_ALIGNMENT);
  for (size_t i = 0; i < self->slots.count; i++) {
    slot *next = &self->slots.items[i];
    tl_expr size = TL_POP(&next->sizes);
    while (next->sizes.count) size = tl_max(analyzer, size, TL_POP(&next->sizes));
    TL_LIST_FREE(self->module->context, &next->sizes);
    next->offset = end;
    end = tl_add(analyzer, end, tl_mul(analyzer, tl_ceildiv(analyzer, size, alignment), alignment));
  }
  return end;
}

void tl_plan_memory(tl_module *module, tl_op def, const tl_pass_options *options) {
  (void)options;
  if (def.index != tl_main_function(module).index) return;
  planner self = {module, def, .runs = tl_bool(module->analyzer, true), .is_plain = true};
  self.flow = tl_new_flow(module, 0);
  self.lifetimes = tl_add_lifetimes(self.flow);
  tl_solve(self.flow->solver);
  find_tenants(&self, tl_body(module, def));
  tl_free_flow(self.flow);
  if (self.tenants.count)
    qsort(self.tenants.items, self.tenants.count, sizeof(tenant), by_first_use);
  for (size_t i = 0; i < self.tenants.count; i++) assign_slot(&self, &self.tenants.items[i]);
  tl_set_expr_fact(module, &tl_workspace_fact, def, lay_out_slots(&self));
  for (size_t i = 0; i < self.tenants.count; i++) {
    tenant placed = self.tenants.items[i];
    tl_set_expr_fact(module, &tl_offset_fact, placed.alloc,
                     self.slots.items[placed.slot - 1].offset);
  }
  TL_LIST_FREE(module->context, &self.tenants);
  TL_LIST_FREE(module->context, &self.slots);
}
