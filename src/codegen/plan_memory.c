/* plan-memory: gives each `alloc` a place in the one workspace.
 *
 * Sizes are expressions in the input dimensions, so the plan must hold for all of them. The
 * workspace is a row of slots, each as large as its largest tenant, and tensors that are never live
 * together share a slot. Which free slot a tensor takes is a guess, made at typical dimensions.
 *
 * Only the entry's memory is planned, where its size is known ahead. What may be held by a tuple, a
 * reference or the like stays to the end of the run; in a loop, that would need a place for each
 * round. All that has no place comes from the caller's allocator. */
#include "base/map.h"
#include "codegen/loop_passes.h"
#include "ir/complaints.h"
#include "ir/function.h"
#include "ir/ints.h"
#include "ir/regions.h"
#include "runtime/model.h"

enum { TYPICAL_DIMENSION = 64 };

const tl_fact_key tl_offset_fact = {"offset", TL_ON_OPS, TL_CONTEXTUAL, tl_print_expr_fact, NULL};
const tl_fact_key tl_workspace_fact = {"workspace", TL_ON_OPS, TL_CONTEXTUAL, tl_print_expr_fact,
                                       NULL};

typedef struct {
  tl_expr_list sizes; /* of which none is known to be within another */
  int64_t typical;
  size_t busy_until; /* the step that last needs its tenant */
  tl_expr offset;
} slot;

typedef struct {
  tl_op alloc;
  tl_expr size;
  size_t first, last; /* the steps that use it, from 1 */
  size_t loops;       /* how many are around it */
  bool is_held;       /* by something whose uses are not followed */
  size_t slot;        /* from 1 */
} tenant;

typedef struct {
  tl_module *module;
  tl_op def;
  size_t step;
  TL_LIST(tenant) tenants;
  tl_map tenant_of; /* a value to the tenant whose memory it is, from 1 */
  TL_LIST(size_t) by_first_use;
  size_t loops;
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
    if (candidate->busy_until < next->first && is_better(candidate, best, typical))
      best = candidate;
  }
  if (!best) {
    TL_PUSH(module->context, &self->slots, (slot){.typical = 0});
    best = &TL_LAST(&self->slots);
  }
  widen(module, best, size);
  if (typical > best->typical) best->typical = typical;
  best->busy_until = next->is_held ? SIZE_MAX : next->last;
  next->slot = (size_t)(best - self->slots.items) + 1;
}

/* Lifetimes. */

static tenant *tenant_of(const planner *self, tl_value value) {
  uint32_t found = tl_map_get(&self->tenant_of, value.index);
  return found ? &self->tenants.items[found - 1] : NULL;
}

static void add_tenant(planner *self, tl_op alloc) {
  tl_module *module = self->module;
  tl_analyzer *analyzer = module->analyzer;
  const tl_type *type = tl_type_of(module, tl_result(module, alloc, 0));
  if (tl_find_attr(module, alloc, "output")) return;
  if (!tl_is_known_ahead(module, self->def, type->dims, (size_t)type->rank)) return;
  tl_expr size = tl_bytes_of(module, type), zero = tl_int(analyzer, 0);
  if (!self->is_plain) {
    if (tl_decide(analyzer, tl_divides_by_zero(module, size)) != TL_FALSE) return;
    size = tl_select(analyzer, self->runs, tl_max(analyzer, size, zero), zero);
  }
  TL_PUSH(module->context, &self->tenants, (tenant){alloc, size, .loops = self->loops});
  tl_map_put(module->context, &self->tenant_of, tl_result(module, alloc, 0).index,
             (uint32_t)self->tenants.count);
}

static void note_use(planner *self, tl_value value, bool holds) {
  tenant *used = tenant_of(self, value);
  if (!used) return;
  if (!used->first) {
    used->first = self->step;
    TL_PUSH(self->module->context, &self->by_first_use, (size_t)(used - self->tenants.items));
  }
  used->last = self->step;
  used->is_held |= holds;
}

static void note_captures(planner *self, tl_op op, bool holds) {
  tl_value_list captures = {0};
  tl_captures(self->module, op, &captures);
  for (size_t i = 0; i < captures.count; i++) note_use(self, captures.items[i], holds);
  TL_LIST_FREE(self->module->context, &captures);
}

/* Whether a result is one piece of memory from outside the op, whichever way the op goes. */
static bool stays_in_place(tl_module *module, tl_op op, size_t result) {
  tl_op_parts parts = tl_parts(module, op);
  tl_value yield = tl_yield(module, parts.regions[parts.region_count - 1], result);
  if (parts.code == TL_OP_DATAFLOW) return false;
  return tl_same_value(yield, parts.code == TL_OP_IF ? tl_yield(module, parts.regions[0], result)
                                                     : tl_operand(module, op, result));
}

static void share_tenant(planner *self, tl_value alias, tl_value memory) {
  tl_map_put(self->module->context, &self->tenant_of, alias.index,
             tl_map_get(&self->tenant_of, memory.index));
}

static void find_lifetimes(planner *self, tl_region region);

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
  find_lifetimes(self, tl_region_of(module, op, which));
  self->runs = runs;
}

static void walk_regions(planner *self, tl_op op) {
  tl_module *module = self->module;
  tl_op_parts parts = tl_parts(module, op);
  const tl_region_flow *flow = tl_opcode_of(parts.code)->flow;
  for (size_t i = 0; i < parts.operand_count; i++) {
    bool stays = stays_in_place(module, op, i);
    note_use(self, tl_operand(module, op, i), !stays);
    for (size_t r = 0; stays && r < parts.region_count; r++) {
      share_tenant(self, tl_param(module, parts.regions[r], flow->first_state + i),
                   tl_operand(module, op, i));
    }
  }
  self->loops += flow->carries_state;
  for (size_t r = 0; r < parts.region_count; r++) {
    walk_inside(self, op, r);
    if (flow->carries_state && r + 1 < parts.region_count) continue;
    for (size_t i = 0; i < parts.result_count; i++) {
      bool stays = stays_in_place(module, op, i);
      note_use(self, tl_yield(module, parts.regions[r], i), !stays);
      if (stays)
        share_tenant(self, tl_result(module, op, i), tl_yield(module, parts.regions[r], i));
    }
  }
  self->loops -= flow->carries_state;
  /* What a loop uses from outside must last through all its rounds. */
  if (flow->carries_state) note_captures(self, op, false);
}

static void find_lifetimes(planner *self, tl_region region) {
  tl_module *module = self->module;
  TL_EACH_OP (module, region, op) {
    tl_opcode code = tl_code(module, op);
    self->step++;
    if (code == TL_OP_ALLOC) add_tenant(self, op);
    if (code == TL_OP_ALLOC || code == TL_OP_CONSTANT || code == TL_OP_PACK) continue;
    self->is_plain &= tl_is_kernel(module, op);
    if (tl_parts(module, op).region_count && !tl_is_kernel(module, op) && code != TL_OP_CLOSURE) {
      walk_regions(self, op);
      continue;
    }
    bool is_alias = code == TL_OP_VIEW || code == TL_OP_COPY || code == TL_OP_MATCH_CAST;
    bool only_reads = tl_is_kernel(module, op) || code == TL_OP_OPERATOR || code == TL_OP_ELEMENT ||
                      code == TL_OP_PRINT;
    note_captures(self, op, !is_alias && !only_reads);
    if (is_alias) share_tenant(self, tl_result(module, op, 0), tl_operand(module, op, 0));
  }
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
  find_lifetimes(&self, tl_body(module, def));
  for (size_t i = 0; i < tl_output_count(module, def); i++)
    note_use(&self, tl_output(module, def, i), true);
  for (size_t i = 0; i < self.by_first_use.count; i++) {
    tenant *next = &self.tenants.items[self.by_first_use.items[i]];
    if (!next->is_held || !next->loops) assign_slot(&self, next);
  }
  tl_set_expr_fact(module, &tl_workspace_fact, def, lay_out_slots(&self));
  for (size_t i = 0; i < self.tenants.count; i++) {
    tenant placed = self.tenants.items[i];
    if (placed.slot)
      tl_set_expr_fact(module, &tl_offset_fact, placed.alloc,
                       self.slots.items[placed.slot - 1].offset);
  }
  tl_map_free(module->context, &self.tenant_of);
  TL_LIST_FREE(module->context, &self.tenants);
  TL_LIST_FREE(module->context, &self.by_first_use);
  TL_LIST_FREE(module->context, &self.slots);
}
