/* plan-memory: gives each `alloc` a place in the one workspace.
 *
 * Sizes are expressions in the input dimensions, so the plan must hold for all of them. The
 * workspace is a row of slots, each as large as its largest tenant, and tensors that are never live
 * together share a slot. Which free slot a tensor takes is a guess, made at typical dimensions. */
#include "base/map.h"
#include "codegen/loop_passes.h"
#include "ir/function.h"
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
  tl_module *module;
  tl_map last_step; /* by value, from 1 */
  tl_map slot_of;   /* likewise */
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

static void assign_slot(planner *self, tl_value memory, size_t step) {
  tl_module *module = self->module;
  tl_expr size = tl_bytes_of(module, tl_type_of(module, memory));
  int64_t typical = INT64_MAX;
  tl_evaluate(module->analyzer, size, typical_value, NULL, &typical);
  slot *best = NULL;
  for (size_t i = 0; i < self->slots.count; i++) {
    slot *candidate = &self->slots.items[i];
    if (candidate->busy_until < step && is_better(candidate, best, typical)) best = candidate;
  }
  if (!best) {
    TL_PUSH(module->context, &self->slots, (slot){.typical = 0});
    best = &TL_LAST(&self->slots);
  }
  widen(module, best, size);
  if (typical > best->typical) best->typical = typical;
  best->busy_until = tl_map_get(&self->last_step, memory.index);
  tl_map_put(module->context, &self->slot_of, memory.index,
             (uint32_t)(best - self->slots.items) + 1);
}

static void note_use(planner *self, tl_value memory, size_t step) {
  tl_map_put(self->module->context, &self->last_step, memory.index, (uint32_t)step);
}

static void note_first_use(planner *self, tl_value memory, size_t step) {
  bool is_output = !tl_map_get(&self->last_step, memory.index);
  if (!is_output && !tl_map_get(&self->slot_of, memory.index)) assign_slot(self, memory, step);
}

static void each_use(planner *self, tl_region body, void (*visit)(planner *, tl_value, size_t)) {
  tl_module *module = self->module;
  tl_value_list captures = {0};
  size_t step = 0;
  TL_EACH_OP (module, body, op) {
    step++;
    captures.count = 0;
    tl_captures(module, op, &captures);
    for (size_t i = 0; i < captures.count; i++) {
      tl_op definer = tl_definer(module, captures.items[i]);
      if (definer.index && tl_code(module, definer) == TL_OP_ALLOC)
        visit(self, captures.items[i], step);
    }
  }
  TL_LIST_FREE(module->context, &captures);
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
  tl_region body = tl_body(module, def);
  planner self = {.module = module};
  each_use(&self, body, note_use);
  for (size_t i = 0; i < tl_output_count(module, def); i++)
    note_use(&self, tl_output(module, def, i), 0);
  each_use(&self, body, note_first_use);
  tl_set_expr_fact(module, &tl_workspace_fact, def, lay_out_slots(&self));
  TL_EACH_OP (module, body, op) {
    uint32_t taken = tl_map_get(&self.slot_of, tl_result(module, op, 0).index);
    if (taken) tl_set_expr_fact(module, &tl_offset_fact, op, self.slots.items[taken - 1].offset);
  }
  tl_map_free(module->context, &self.last_step);
  tl_map_free(module->context, &self.slot_of);
  TL_LIST_FREE(module->context, &self.slots);
}
