/* anf: moves each pure op to the innermost region that covers its uses, short of entering a loop or
 * a closure. Ops only move to where they run no more often, so none comes to trap that did not. */
#include "ir/regions.h"
#include "passes/passes.h"
#include "passes/splice.h"

typedef struct {
  tl_module *module;
  tl_region *covers; /* by value: the innermost region around its uses so far */
  tl_value_list uses;
} placer;

static tl_region outer_of(const tl_module *module, tl_region region) {
  return tl_parent(module, tl_owner(module, region));
}

static int depth_of(const tl_module *module, tl_region region) {
  int depth = 0;
  for (; region.index; region = outer_of(module, region)) depth++;
  return depth;
}

static int height_of(const tl_module *module, tl_op op) {
  int height = 0;
  for (size_t i = 0; i < tl_parts(module, op).region_count; i++) {
    if (!height) height = 1;
    TL_EACH_OP (module, tl_region_of(module, op, i), inner) {
      int through = 1 + height_of(module, inner);
      if (through > height) height = through;
    }
  }
  return height;
}

static tl_region around_both(const tl_module *module, tl_region a, tl_region b) {
  if (!a.index || !b.index || a.index == b.index) return a.index ? a : b;
  int excess = depth_of(module, a) - depth_of(module, b);
  for (; excess > 0; excess--) a = outer_of(module, a);
  for (; excess < 0; excess++) b = outer_of(module, b);
  while (a.index != b.index) a = outer_of(module, a), b = outer_of(module, b);
  return a;
}

static void note_use(placer *self, tl_value value, tl_region region) {
  self->covers[value.index] = around_both(self->module, self->covers[value.index], region);
}

static bool may_enter(const tl_module *module, tl_op op, tl_region region) {
  tl_region_runs runs = tl_opcode_of(tl_code(module, tl_owner(module, region)))->flow->runs;
  /* A dataflow block holds no control flow. */
  return runs == TL_AT_MOST_ONCE || (runs == TL_ONCE && !tl_parts(module, op).region_count);
}

static tl_region place_for(const placer *self, tl_op op) {
  const tl_module *module = self->module;
  tl_region home = tl_parent(module, op), target = {0};
  for (size_t i = 0; i < tl_parts(module, op).result_count; i++) {
    target = around_both(module, target, self->covers[tl_result(module, op, i).index]);
  }
  if (!target.index || target.index == home.index || tl_effects(module, op)) return home;
  for (tl_region at = target; at.index != home.index; at = outer_of(module, at)) {
    if (!may_enter(module, op, at)) target = outer_of(module, at);
  }
  return depth_of(module, target) + height_of(module, op) > TL_DEEPEST_REGION ? home : target;
}

/* Backward, so that an op's users have their places, and ops that move keep their order. */
static void place_region(placer *self, tl_region region) {
  tl_module *module = self->module;
  for (size_t i = 0; i < tl_yield_count(module, region); i++) {
    note_use(self, tl_yield(module, region, i), region);
  }
  TL_EACH_OP_REVERSED (module, region, op) {
    tl_region target = place_for(self, op);
    if (target.index != region.index) {
      tl_detach(module, op);
      tl_place_in(module, target, tl_first(module, target), op);
    }
    for (size_t i = 0; i < tl_parts(module, op).region_count; i++) {
      place_region(self, tl_region_of(module, op, i));
    }
    tl_uses(module, op, &self->uses);
    while (self->uses.count) note_use(self, TL_POP(&self->uses), target);
  }
}

bool tl_anf(tl_module *module, const tl_pass_options *options) {
  (void)options;
  placer self = {module,
                 .covers = tl_alloc(module->context, module->values.count, sizeof(tl_region))};
  place_region(&self, module->top);
  tl_free(module->context, self.covers);
  TL_LIST_FREE(module->context, &self.uses);
  return true;
}
