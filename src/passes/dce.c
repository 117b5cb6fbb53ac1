/* dce: removes branches that are not entered, stores that nothing can read, ops without a lasting
 * effect whose results nobody uses, and private definitions that nothing reaches. A mention in a
 * type is a use, and an op that may trap is removed like any other. */
#include "analysis/solver.h"
#include "ir/clone.h"
#include "ir/function.h"
#include "ir/ints.h"
#include "ir/regions.h"
#include "passes/passes.h"
#include "passes/splice.h"

typedef struct {
  tl_module *module;
  bool *is_read; /* by value: it is used, and not merely as the target of a store */
  bool *used;    /* by value: by an op that stays */
  tl_op_list stores, defs;
  tl_map place_of;      /* of a definition in `defs` */
  tl_analysis *reached; /* by that place */
  tl_value_list uses;
} sweeper;

static void take_known_branches(tl_module *module, tl_region region) {
  TL_EACH_OP (module, region, op) {
    for (size_t i = 0; i < tl_parts(module, op).region_count; i++) {
      take_known_branches(module, tl_region_of(module, op, i));
    }
    int64_t holds;
    if (tl_code(module, op) == TL_OP_IF &&
        tl_as_int(module->analyzer, tl_unfold(module, tl_expr_of(module, op, 0)), &holds)) {
      tl_take_region(module, op, !holds);
    }
  }
}

static void mark_yields(tl_module *module, tl_region region, bool *marks) {
  for (size_t i = 0; i < tl_yield_count(module, region); i++) {
    marks[tl_yield(module, region, i).index] = true;
  }
}

static void find_reads(sweeper *self, tl_region region) {
  tl_module *module = self->module;
  mark_yields(module, region, self->is_read);
  TL_EACH_OP (module, region, op) {
    tl_op_parts parts = tl_parts(module, op);
    if (parts.code == TL_OP_WRITE_REF) TL_PUSH(module->context, &self->stores, op);
    for (size_t i = parts.code == TL_OP_WRITE_REF; i < parts.operand_count; i++) {
      self->is_read[tl_operand(module, op, i).index] = true;
    }
    for (size_t i = 0; i < parts.region_count; i++) find_reads(self, parts.regions[i]);
  }
}

/* A store's result may be in use, so it becomes the empty tuple that it gives. */
static void drop_unread_stores(sweeper *self) {
  tl_module *module = self->module;
  while (self->stores.count) {
    tl_op store = TL_POP(&self->stores);
    tl_value ref = tl_operand(module, store, 0);
    if (self->is_read[ref.index] || tl_code(module, tl_definer(module, ref)) != TL_OP_NEW_REF)
      continue;
    tl_change_op(module, store, &(tl_op_parts){.code = TL_OP_TUPLE});
  }
}

static size_t used_results(const sweeper *self, tl_op op) {
  size_t count = 0;
  for (size_t i = 0; i < tl_parts(self->module, op).result_count; i++) {
    count += self->used[tl_result(self->module, op, i).index];
  }
  return count;
}

static void mark_uses(sweeper *self) {
  while (self->uses.count) {
    self->used[tl_resolve(self->module, TL_POP(&self->uses)).index] = true;
  }
}

/* The same dataflow block with only the outputs that are used, and those that their types name. */
static tl_op without_unused_outputs(sweeper *self, tl_op block) {
  tl_module *module = self->module;
  size_t before = tl_parts(module, block).result_count;
  for (size_t i = 0; i < before; i++) {
    tl_value output = tl_result(module, block, i);
    if (self->used[output.index]) tl_type_mentions(module, tl_type_of(module, output), &self->uses);
  }
  mark_uses(self);
  size_t count = used_results(self, block);
  if (count == before) return block;
  tl_region old = tl_region_of(module, block, 0), body = tl_new_region(module);
  tl_op smaller = tl_new_op(module, &(tl_op_parts){TL_OP_DATAFLOW, .result_count = count,
                                                   .region_count = 1, .regions = &body});
  tl_cloner cloner = {.module = module};
  for (size_t i = 0; i < before; i++) {
    tl_value output = tl_result(module, block, i);
    if (!self->used[output.index]) continue;
    tl_value kept = tl_result(module, smaller, tl_yield_count(module, body));
    tl_add_yield(module, body, tl_yield(module, old, i));
    tl_clone_definition(&cloner, output, kept);
    tl_replace(module, output, kept);
  }
  tl_cloner_free(&cloner);
  tl_move_ops(module, old, body);
  tl_insert_for(module, block, smaller);
  tl_erase(module, block);
  return smaller;
}

static void reach(sweeper *self, tl_op def) {
  if (def.index) tl_raise_flag(self->reached, tl_map_get(&self->place_of, def.index));
}

static void sweep(sweeper *self, tl_region region);

static void keep(sweeper *self, tl_op op) {
  tl_module *module = self->module;
  tl_op_parts parts = tl_parts(module, op);
  for (size_t i = 0; i < parts.region_count; i++) sweep(self, parts.regions[i]);
  if (parts.code == TL_OP_CALL || parts.code == TL_OP_GLOBAL) reach(self, tl_callee(module, op));
  tl_uses(module, op, &self->uses);
  mark_uses(self);
}

/* Backward, so that an op's users have been judged before it is. */
static void sweep(sweeper *self, tl_region region) {
  tl_module *module = self->module;
  mark_yields(module, region, self->used);
  TL_EACH_OP_REVERSED (module, region, op) {
    if (used_results(self, op) || tl_effects(module, op) & TL_KEPT) {
      keep(self, tl_code(module, op) == TL_OP_DATAFLOW ? without_unused_outputs(self, op) : op);
    } else {
      tl_erase(module, op);
    }
  }
}

/* This runs again when the definition is reached, which happens once. */
static void sweep_if_reached(void *user, tl_analysis *reached, uint32_t place) {
  sweeper *self = user;
  tl_op def = self->defs.items[place];
  if (tl_is_public(self->module, def)) tl_raise_flag(reached, place);
  if (tl_flag(reached, place)) keep(self, def);
}

static void sweep_definitions(sweeper *self) {
  tl_module *module = self->module;
  TL_EACH_OP (module, module->top, def) {
    tl_map_put(module->context, &self->place_of, def.index, (uint32_t)self->defs.count);
    TL_PUSH(module->context, &self->defs, def);
  }
  size_t count = self->defs.count;
  tl_solver *solver = tl_new_solver(module->context, 0, NULL);
  self->reached = tl_add_analysis(solver, &(tl_analysis_parts){tl_flag_lattice, count, count, count,
                                                               sweep_if_reached, .user = self});
  tl_solve(solver);
  for (uint32_t i = 0; i < count; i++) {
    if (!tl_flag(self->reached, i)) tl_erase(module, self->defs.items[i]);
  }
  tl_free_solver(solver);
}

bool tl_dce(tl_module *module, const tl_pass_options *options) {
  (void)options;
  tl_context *context = module->context;
  take_known_branches(module, module->top);
  sweeper self = {module, .is_read = tl_alloc(context, module->values.count, sizeof(bool)),
                  .used = tl_alloc(context, module->values.count, sizeof(bool))};
  find_reads(&self, module->top);
  drop_unread_stores(&self);
  sweep_definitions(&self);
  tl_free(context, self.is_read);
  tl_free(context, self.used);
  tl_map_free(context, &self.place_of);
  TL_LIST_FREE(context, &self.defs);
  TL_LIST_FREE(context, &self.stores);
  TL_LIST_FREE(context, &self.uses);
  return true;
}
