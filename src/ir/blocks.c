#include "ir/blocks.h"

#include "ir/clone.h"
#include "ir/facts.h"
#include "ir/regions.h"

typedef struct {
  tl_module *module;
  tl_map runs;    /* an op to the first op of its run */
  tl_map escapes; /* the values that are used outside their runs */
  tl_value_list uses;
  tl_cloner outward; /* an output to its block's result */
} former;

static bool is_straight(const tl_module *module, tl_op op) {
  return !tl_parts(module, op).region_count && !(tl_effects(module, op) & TL_ANY_EFFECT);
}

/* Empties `uses`. What an output's facts mention has to get out too. */
static void mark_escapes(former *self, uint32_t users_run) {
  tl_module *module = self->module;
  while (self->uses.count) {
    tl_value value = TL_POP(&self->uses);
    uint32_t run = tl_map_get(&self->runs, tl_definer(module, value).index);
    if (!run || run == users_run || tl_map_get(&self->escapes, value.index)) continue;
    tl_map_put(module->context, &self->escapes, value.index, 1);
    tl_type_mentions(module, tl_type_of(module, value), &self->uses);
    const tl_symbolic *symbolic = tl_get_fact(module, &tl_symbolic_fact, value.index);
    if (symbolic) tl_expr_mentions(module, symbolic->elements, symbolic->count, &self->uses);
  }
}

static void find_runs(former *self, tl_region region) {
  tl_module *module = self->module;
  uint32_t run = 0;
  TL_EACH_OP (module, region, op) {
    run = !is_straight(module, op) ? 0 : run ? run : op.index;
    tl_map_put(module->context, &self->runs, op.index, run);
    tl_uses(module, op, &self->uses);
    for (size_t i = 0; i < tl_parts(module, op).result_count; i++) {
      const tl_symbolic *symbolic =
          tl_get_fact(module, &tl_symbolic_fact, tl_result(module, op, i).index);
      if (symbolic) tl_expr_mentions(module, symbolic->elements, symbolic->count, &self->uses);
    }
    mark_escapes(self, run);
    for (size_t i = 0; i < tl_parts(module, op).region_count; i++) {
      find_runs(self, tl_region_of(module, op, i));
    }
  }
  for (size_t i = 0; i < tl_yield_count(module, region); i++) {
    TL_PUSH(module->context, &self->uses, tl_yield(module, region, i));
  }
  mark_escapes(self, 0);
}

/* Returns the op after the run. */
static tl_op wrap_run(former *self, tl_op first) {
  tl_module *module = self->module;
  tl_region outer = tl_parent(module, first), inner = tl_new_region(module);
  tl_op op = first;
  while (op.index && tl_map_get(&self->runs, op.index) == first.index) {
    tl_op next = tl_next(module, op);
    tl_substitute_in_op(&self->outward, op);
    tl_detach(module, op);
    tl_append(module, inner, op);
    for (size_t i = 0; i < tl_parts(module, op).result_count; i++) {
      tl_value result = tl_result(module, op, i);
      if (tl_map_get(&self->escapes, result.index)) tl_add_yield(module, inner, result);
    }
    op = next;
  }
  size_t count = tl_yield_count(module, inner);
  tl_op block = tl_new_op(module, &(tl_op_parts){TL_OP_DATAFLOW, .region_count = 1,
                                                 .regions = &inner, .result_count = count});
  if (op.index) {
    tl_insert_before(module, op, block);
  } else {
    tl_append(module, outer, block);
  }
  /* One output's type may mention a later one. */
  for (size_t i = 0; i < count; i++) {
    tl_clone_as(&self->outward, tl_yield(module, inner, i), tl_result(module, block, i));
  }
  for (size_t i = 0; i < count; i++) {
    tl_clone_definition(&self->outward, tl_yield(module, inner, i), tl_result(module, block, i));
  }
  return op;
}

static void wrap_runs(former *self, tl_region region) {
  tl_module *module = self->module;
  for (tl_op op = tl_first(module, region); op.index;) {
    if (tl_map_get(&self->runs, op.index)) {
      op = wrap_run(self, op);
      continue;
    }
    tl_substitute_in_op(&self->outward, op);
    for (size_t i = 0; i < tl_parts(module, op).region_count; i++) {
      wrap_runs(self, tl_region_of(module, op, i));
    }
    op = tl_next(module, op);
  }
  for (size_t i = 0; i < tl_yield_count(module, region); i++) {
    tl_set_yield(module, region, i, tl_clone_use(&self->outward, tl_yield(module, region, i)));
  }
}

void tl_form_blocks(tl_module *module, tl_region region) {
  former self = {.module = module, .outward = {.module = module}};
  find_runs(&self, region);
  wrap_runs(&self, region);
  tl_map_free(module->context, &self.runs);
  tl_map_free(module->context, &self.escapes);
  TL_LIST_FREE(module->context, &self.uses);
  tl_cloner_free(&self.outward);
}
