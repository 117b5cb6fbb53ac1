/* inline, fold-constant and partial-eval: one forward walk that unfolds, folds, or does both.
 *
 * To unfold a call or a loop, the walk copies the body to just before the op, opens a frame, and
 * goes on at the copy. When it arrives at the op again it closes the frame: the op gives way to the
 * copy's results. Until then the op is untouched, so an unfolding that does not pay is undone by
 * erasing the copy. Frames are a list, so known recursion takes no stack.
 *
 * It ends because every step inside a frame spends fuel, which is linear in the program's size. */
#include "ir/function.h"
#include "ir/ints.h"
#include "ir/regions.h"
#include "passes/entry.h"
#include "passes/fold.h"
#include "passes/passes.h"
#include "passes/splice.h"
#include "passes/store.h"
#include "passes/unfold.h"

enum {
  FUEL_PER_SITE = 1 << 16, /* in ops made, beyond the size of the program */
  FUEL_IN_ALL = 1 << 17,   /* beyond FUEL_PER_OP times that size */
  FUEL_PER_OP = 4,
  ELEMENTS_PER_FUEL = 64,
  MOST_REPEATED_OPS = 256 /* that one loop or recursion may leave behind */
};

typedef struct {
  tl_op op, before;     /* the copy lies between these; `before` may be none */
  uint32_t first_value; /* of the copy */
  tl_store_state store;
  size_t decisions; /* the walk's, when it opened */

  /* For a call. */
  tl_value result;
  uint32_t function;
  size_t outer, outermost; /* the open frames of the same function, counted from 1 */

  /* For a loop. */
  tl_value_list state;
  int64_t index;
  tl_value condition; /* of a `while`, if the copy ends with its test */
} frame;

typedef struct {
  tl_module *module;
  bool folds, unfolds;
  tl_op def;
  tl_folder folder;
  tl_store store;
  TL_LIST(frame) frames;
  tl_map innermost; /* a func_id to its frame */
  /* Frames are counted from 1, and 0 is none. */
  size_t doomed;    /* it and the later ones are to be undone */
  size_t repeating; /* the first that is a loop, or whose function has recurred */
  size_t repeated_ops, decisions;
  int64_t size, fuel, site_fuel;
  int depth;
} walker;

static void doom(walker *self, size_t first) {
  if (!self->doomed || first < self->doomed) self->doomed = first;
}

static void note_repetition(walker *self, size_t first) {
  if (!self->repeating) self->repeated_ops = 0;
  if (!self->repeating || first < self->repeating) self->repeating = first;
}

static bool is_open_in(const walker *self, size_t number, tl_region region) {
  return number && tl_parent(self->module, self->frames.items[number - 1].op).index == region.index;
}

static frame *open_frame(walker *self, tl_op op) {
  tl_module *module = self->module;
  if (!self->frames.count) self->site_fuel = FUEL_PER_SITE + self->size;
  TL_PUSH(module->context, &self->frames,
          (frame){op, tl_previous(module, op), (uint32_t)module->values.count,
                  tl_store_save(&self->store), .decisions = self->decisions});
  return &TL_LAST(&self->frames);
}

static void pop_frame(walker *self) {
  frame *last = &TL_LAST(&self->frames);
  tl_context *context = self->module->context;
  if (last->function) tl_map_put(context, &self->innermost, last->function, (uint32_t)last->outer);
  TL_LIST_FREE(context, &last->state);
  if (self->doomed == self->frames.count) self->doomed = 0;
  if (self->repeating == self->frames.count) self->repeating = 0;
  self->frames.count--;
}

static void undo_frame(walker *self) {
  tl_module *module = self->module;
  const frame *last = &TL_LAST(&self->frames);
  while (tl_previous(module, last->op).index != last->before.index) {
    tl_erase(module, tl_previous(module, last->op));
  }
  tl_store_restore(&self->store, last->store);
  pop_frame(self);
}

static void close_frame(walker *self, const tl_value *results) {
  tl_module *module = self->module;
  const frame *last = &TL_LAST(&self->frames);
  for (size_t i = 0; i < tl_parts(module, last->op).result_count; i++) {
    tl_stand_in(module, tl_result(module, last->op, i), results[i], last->first_value);
  }
  tl_erase(module, last->op);
  pop_frame(self);
}

/* Calls. */

/* A function value that is known to be a definition is called directly. */
static void call_directly(tl_module *module, tl_op apply) {
  tl_op global = tl_definer(module, tl_operand(module, apply, 0));
  if (tl_code(module, global) != TL_OP_GLOBAL) return;
  tl_op def = tl_callee(module, global);
  if (tl_dim_count(module, def) || tl_condition_count(module, def)) return;
  tl_op_parts parts = tl_parts(module, global);
  parts.code = TL_OP_CALL;
  parts.operands = tl_parts(module, apply).operands + 1;
  parts.operand_count = tl_parts(module, apply).operand_count - 1;
  tl_change_op(module, apply, &parts);
}

/* The definition or the closure that the op calls, if it is known and can be copied. */
static tl_op function_of(const walker *self, tl_op op) {
  tl_module *module = self->module;
  if (tl_code(module, op) == TL_OP_APPLY && self->folds) call_directly(module, op);
  if (tl_code(module, op) == TL_OP_CALL) {
    tl_op def = tl_callee(module, op);
    return tl_is_polymorphic(module, def) ? (tl_op){0} : def;
  }
  if (tl_code(module, op) != TL_OP_APPLY || !self->folds) return (tl_op){0};
  tl_op closure = tl_definer(module, tl_operand(module, op, 0));
  return tl_code(module, closure) == TL_OP_CLOSURE ? closure : (tl_op){0};
}

/* Recursion is known if no branch that stays guards it, or if one has at least been decided. */
static bool is_known_recursion(const walker *self, tl_op call, size_t outer) {
  return self->folds && (is_open_in(self, outer, tl_parent(self->module, call)) ||
                         self->frames.items[outer - 1].decisions != self->decisions);
}

static bool unfold_call(walker *self, tl_op call) {
  tl_module *module = self->module;
  tl_op function = function_of(self, call);
  if (!function.index) return false;
  /* Its body holds open frames, so a copy would run those twice. */
  if (function.index == self->def.index) {
    if (self->frames.count) doom(self, 1);
    return false;
  }
  uint32_t id = (uint32_t)tl_number_fact(module, &tl_func_id_fact, function.index, 0);
  size_t outer = tl_map_get(&self->innermost, id);
  size_t outermost = outer ? self->frames.items[outer - 1].outermost : self->frames.count + 1;
  if (outer && !is_known_recursion(self, call, outer)) {
    doom(self, outermost);
    return false;
  }
  if (outer) note_repetition(self, outermost);
  frame *opened = open_frame(self, call);
  opened->function = id;
  opened->outer = outer;
  opened->outermost = outermost;
  opened->result = tl_unfold_call(module, call, function);
  tl_map_put(module->context, &self->innermost, id, (uint32_t)self->frames.count);
  return true;
}

/* Loops. */

static bool is_number(const walker *self, tl_op loop, size_t bound, int64_t *out_number) {
  return tl_as_int(self->module->analyzer, tl_expr_of(self->module, loop, bound), out_number);
}

static void continue_for(walker *self, frame *loop) {
  tl_module *module = self->module;
  int64_t end = 0;
  is_number(self, loop->op, 1, &end);
  if (loop->index >= end) {
    close_frame(self, loop->state.items);
    return;
  }
  tl_value_list next = {0};
  tl_op index = tl_new_index(module, tl_int(module->analyzer, loop->index++));
  TL_PUSH(module->context, &next, tl_insert_for(module, loop->op, index));
  for (size_t i = 0; i < loop->state.count; i++)
    TL_PUSH(module->context, &next, loop->state.items[i]);
  tl_unfold_region(module, loop->op, tl_region_of(module, loop->op, 0), &next);
  TL_LIST_FREE(module->context, &loop->state);
  loop->state = next;
}

static void unfold_test(tl_module *module, frame *loop) {
  tl_value_list values = {0};
  for (size_t i = 0; i < loop->state.count; i++) {
    TL_PUSH(module->context, &values, loop->state.items[i]);
  }
  tl_unfold_region(module, loop->op, tl_region_of(module, loop->op, 0), &values);
  loop->condition = values.items[0];
  TL_LIST_FREE(module->context, &values);
}

static void continue_while(walker *self, frame *loop) {
  tl_module *module = self->module;
  if (loop->condition.index) {
    tl_expr condition = tl_condition_for(module, tl_resolve(module, loop->condition));
    int64_t holds;
    if (!tl_as_int(module->analyzer, tl_clone_expr(&self->folder.known, condition), &holds)) {
      doom(self, self->frames.count);
      return;
    }
    if (!holds) {
      close_frame(self, loop->state.items);
      return;
    }
    tl_unfold_region(module, loop->op, tl_region_of(module, loop->op, 1), &loop->state);
  }
  unfold_test(module, loop);
}

static bool unfold_loop(walker *self, tl_op op) {
  tl_module *module = self->module;
  int64_t begin = 0, end;
  bool is_counted = tl_code(module, op) == TL_OP_LOOP && is_number(self, op, 0, &begin) &&
                    is_number(self, op, 1, &end);
  if (!self->folds || (!is_counted && tl_code(module, op) != TL_OP_WHILE)) return false;
  frame *opened = open_frame(self, op);
  opened->index = begin;
  for (size_t i = 0; i < tl_parts(module, op).operand_count; i++) {
    TL_PUSH(module->context, &opened->state, tl_operand(module, op, i));
  }
  note_repetition(self, self->frames.count);
  return true;
}

/* The walk. */

static void walk(walker *self, tl_region region);

static void walk_regions(walker *self, tl_op op) {
  tl_module *module = self->module;
  tl_region_runs runs = tl_opcode_of(tl_code(module, op))->flow->runs;
  for (size_t i = 0; i < tl_parts(module, op).region_count && !self->doomed; i++) {
    tl_store_state before = tl_store_save(&self->store);
    if (runs == TL_WHEN_CALLED || (runs == TL_REPEATEDLY && tl_effects(module, op) & TL_WRITES)) {
      tl_store_forget(&self->store);
    }
    walk(self, tl_region_of(module, op, i));
    tl_store_restore(&self->store, before);
  }
}

/* A dataflow block holds no effects and no control flow, so what would bring them in is undone. */
static void keep_block_straight(walker *self, tl_op op) {
  tl_module *module = self->module;
  tl_region region = tl_parent(module, op);
  if (tl_code(module, tl_owner(module, region)) != TL_OP_DATAFLOW) return;
  if (!tl_parts(module, op).region_count && !(tl_effects(module, op) & TL_ANY_EFFECT)) return;
  for (size_t number = self->frames.count; is_open_in(self, number, region); number--) {
    doom(self, number);
  }
}

/* For an op that stays in the program. */
static void keep(walker *self, tl_op op) {
  tl_module *module = self->module;
  keep_block_straight(self, op);
  if (self->repeating && !tl_is_static(module, op) && ++self->repeated_ops > MOST_REPEATED_OPS) {
    doom(self, self->repeating);
  }
  walk_regions(self, op);
  if (self->doomed) return;
  if (self->folds && tl_code(module, op) == TL_OP_DATAFLOW) tl_fold_outputs(&self->folder, op);
  if (self->folds && self->unfolds) tl_store_after(&self->store, op);
  /* What a copy makes sure of must not outlast the copy. */
  if (!is_open_in(self, self->frames.count, tl_parent(module, op))) tl_assume_after(module, op);
}

/* At the op of the last frame. Returns whether that is to stay. */
static bool resume(walker *self) {
  frame *last = &TL_LAST(&self->frames);
  if (self->doomed) {
    undo_frame(self);
    return !self->doomed;
  }
  switch (tl_code(self->module, last->op)) {
  case TL_OP_LOOP: continue_for(self, last); break;
  case TL_OP_WHILE: continue_while(self, last); break;
  default: close_frame(self, &last->result);
  }
  return false;
}

static bool forward_load(walker *self, tl_op op) {
  if (tl_code(self->module, op) != TL_OP_READ_REF) return false;
  tl_value content = tl_stored_in(&self->store, tl_operand(self->module, op, 0));
  if (content.index) tl_remove_copy(self->module, op, content);
  return content.index;
}

static bool merge_nested_block(tl_module *module, tl_op op) {
  if (tl_code(module, op) != TL_OP_DATAFLOW) return false;
  if (tl_code(module, tl_owner(module, tl_parent(module, op))) != TL_OP_DATAFLOW) return false;
  tl_take_region(module, op, 0);
  return true;
}

/* At an op that the walk has not seen before. It counts as replaced if a frame has opened. */
static tl_folded visit(walker *self, tl_op op) {
  tl_module *module = self->module;
  bool is_branch = tl_code(module, op) == TL_OP_IF;
  tl_folded folded = TL_OP_STAYS;
  if (self->folds) {
    folded = tl_fold_op(&self->folder, op);
  } else if (self->frames.count && tl_surely_traps(module, op)) {
    folded = TL_OP_FAILS;
  }
  self->decisions += is_branch && folded == TL_OP_REPLACED;
  if (folded != TL_OP_STAYS || !self->unfolds) return folded;
  bool changed = forward_load(self, op) || merge_nested_block(module, op) ||
                 (self->fuel > 0 && (unfold_call(self, op) || unfold_loop(self, op)));
  return changed ? TL_OP_REPLACED : TL_OP_STAYS;
}

static int64_t work_done(const walker *self) {
  return (int64_t)self->module->ops.count + self->folder.elements / ELEMENTS_PER_FUEL;
}

static tl_folded step(walker *self, tl_op op) {
  bool resumes = self->frames.count && TL_LAST(&self->frames).op.index == op.index;
  int64_t before = work_done(self);
  tl_folded folded = !resumes ? visit(self, op) : resume(self) ? TL_OP_STAYS : TL_OP_REPLACED;
  if (!self->frames.count) return folded;
  int64_t spent = work_done(self) - before + (resumes && !self->doomed);
  self->fuel -= spent;
  self->site_fuel -= spent;
  /* A call that is sure to trap stays a call, since its copy would not pass inference. */
  if (self->fuel <= 0 || self->site_fuel <= 0 || folded == TL_OP_FAILS) doom(self, 1);
  return folded;
}

static void walk(walker *self, tl_region region) {
  tl_module *module = self->module;
  if (self->depth >= TL_DEEPEST_REGION && self->frames.count) {
    doom(self, self->repeating ? self->repeating : 1);
    return;
  }
  self->depth++;
  tl_enter_region(module, region);
  tl_op op = tl_first(module, region);
  while (op.index) {
    tl_op before = tl_previous(module, op);
    tl_folded folded = step(self, op);
    if (folded == TL_OP_STAYS && !self->doomed) keep(self, op);
    if (self->doomed) {
      op = is_open_in(self, self->frames.count, region) ? TL_LAST(&self->frames).op : (tl_op){0};
    } else if (folded == TL_OP_REPLACED) {
      op = before.index ? tl_next(module, before) : tl_first(module, region);
    } else {
      op = folded == TL_OP_FAILS ? (tl_op){0} : tl_next(module, op);
    }
  }
  tl_leave_scope(module->analyzer);
  self->depth--;
}

static void walk_definitions(walker *self, bool are_public) {
  TL_EACH_OP (self->module, self->module->top, def) {
    if (tl_is_public(self->module, def) != are_public) continue;
    self->def = def;
    walk_regions(self, def);
  }
}

static bool evaluate(tl_module *module, bool folds, bool unfolds, tl_file_folding *file) {
  walker self = {module,
                 folds,
                 unfolds,
                 .folder = {module, .known = {.module = module}, .file = file},
                 .store = {.module = module},
                 .size = (int64_t)module->ops.count};
  self.fuel = FUEL_IN_ALL + FUEL_PER_OP * self.size;
  if (unfolds && !module->is_open) tl_specialise_calls(module);
  if (unfolds) tl_number_functions(module);
  /* First those that are sure to be needed, in case the fuel runs out. */
  walk_definitions(&self, true);
  walk_definitions(&self, false);
  tl_cloner_free(&self.folder.known);
  tl_store_free(&self.store);
  TL_LIST_FREE(module->context, &self.frames);
  tl_map_free(module->context, &self.innermost);
  return true;
}

bool tl_inline(tl_module *module, const tl_pass_options *options) {
  (void)options;
  return evaluate(module, false, true, NULL);
}

bool tl_fold_constant(tl_module *module, const tl_pass_options *options) {
  if (!options->argument) return evaluate(module, true, false, NULL);
  tl_file_folding file = tl_start_file_folding(module, options);
  bool ok = evaluate(module, true, false, &file);
  tl_end_file_folding(&file);
  return ok;
}

bool tl_partial_eval(tl_module *module, const tl_pass_options *options) {
  (void)options;
  return evaluate(module, true, true, NULL);
}
