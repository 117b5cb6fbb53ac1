/* Interprets a program, and checks each fact against each value that it sees. test_dataflow.py
 * gives it generated programs.
 *
 * Usage: check_facts PROGRAM PASSES...
 * For each list of passes the facts are solved first and carried through it, and then solved anew.
 * The program's main has no inputs and gives one tensor. Prints how many facts were checked. */
#include "analysis/analyses.h"
#include "analysis/infer.h"
#include "analysis/publish.h"
#include "interp/interp.h"
#include "interp/machine.h"
#include "ir/source.h"
#include "passes/entry.h"
#include "passes/passes.h"
#include "text/parse.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const tl_fact_key *const keys[] = {&tl_range_fact, &tl_live_fact, &tl_callees_fact,
                                          &tl_points_to_fact, &tl_readable_fact};

typedef struct {
  tl_module *module;
  const char *stage;
  bool is_fresh, spoils_dead_values;
  tl_map maker, last_store; /* by a cell's address: the result of that op */
  tl_text printed;
  size_t checked;
} witness;

static void expect(witness *self, bool holds, const char *what, tl_value value) {
  self->checked++;
  if (holds) return;
  const char *name = tl_name_of(self->module, value);
  fprintf(stderr, "%s: %s is false of %s at %s\n", self->stage, what, name ? name : "a value",
          tl_show_place(self->module, tl_place_of_value(self->module, value)));
  exit(1);
}

static void check_elements(witness *self, tl_value value, tl_span span, const tl_rt_slot *slots) {
  const tl_type *type = tl_type_of(self->module, value);
  int64_t count = 1;
  for (int axis = 0; axis < type->rank; axis++) count *= slots[1 + axis].number;
  for (int64_t i = 0; i < count; i++) {
    double x =
        tl_cast_number(type->dtype, TL_F64, tl_load_number(type->dtype, slots->data, i)).real;
    expect(self, isnan(x) ? span.may_be_nan : span.low <= x && x <= span.high, "range", value);
  }
}

static void check_listed(witness *self, const tl_fact_key *key, tl_value value, tl_op op) {
  tl_module *module = self->module;
  const char *list = tl_get_fact(module, key, value.index);
  const char *name = tl_code(module, op) == TL_OP_DEF
                         ? tl_function_name(module, op)
                         : tl_name_of(module, tl_result(module, op, 0));
  /* Passes rename, so a list that was carried can only be checked where the name is a def's. */
  if (!list || (!self->is_fresh && tl_code(module, op) != TL_OP_DEF)) return;
  const char *quoted =
      tl_arena_format(&module->arena, "\"%s\"", name ? name : tl_origin_of(module, op));
  expect(self, strstr(list, quoted), key->name, value);
}

static bool is_false(const tl_module *module, const tl_fact_key *key, uint32_t id) {
  const char *fact = tl_get_fact(module, key, id);
  return fact && !strcmp(fact, "false");
}

static void follow_cells(witness *self, const tl_activation *frame, tl_value value) {
  tl_module *module = self->module;
  tl_op op = tl_definer(module, value);
  tl_opcode code = tl_code(module, op);
  if (code != TL_OP_NEW_REF && code != TL_OP_WRITE_REF && code != TL_OP_READ_REF) return;
  tl_value reference = code == TL_OP_NEW_REF ? value : tl_operand(module, op, 0);
  uintptr_t cell = (uintptr_t)tl_slots(frame, reference)->data;
  if (code == TL_OP_NEW_REF) tl_map_put(module->context, &self->maker, cell, op.index);
  if (code != TL_OP_READ_REF) {
    tl_map_put(module->context, &self->last_store, cell, value.index);
  } else {
    uint32_t store = tl_map_get(&self->last_store, cell);
    expect(self, !is_false(module, &tl_readable_fact, store), "readable", (tl_value){store});
  }
}

static void see(void *user, const tl_activation *frame, tl_value value) {
  witness *self = user;
  tl_module *module = self->module;
  tl_rt_slot *slots = tl_slots(frame, value);
  tl_rt_slot constant[1 + TL_MAX_RANK];
  if (tl_is_stored_once(module, value)) tl_hold_value(frame, slots = constant, value);
  tl_type_kind kind = tl_type_of(module, value)->kind;
  if (self->spoils_dead_values) {
    if (kind == TL_TYPE_INT && is_false(module, &tl_live_fact, value.index) &&
        tl_code(module, tl_definer(module, value)) == TL_OP_INDEX) {
      slots->number++;
    }
    return;
  }
  const tl_range_info *range = tl_get_fact(module, &tl_range_fact, value.index);
  if (range && range->of_elements) check_elements(self, value, range->span, slots);
  if (range && !range->of_elements) {
    expect(self, range->bounds.low <= slots->number && slots->number <= range->bounds.high, "range",
           value);
  }
  if (self->is_fresh && kind == TL_TYPE_INT && tl_place_of_value(module, value)) {
    expect(self, range, "that it never occurs", value);
  }
  follow_cells(self, frame, value);
  if (kind == TL_TYPE_FUNCTION) {
    const tl_prepared *function = (const tl_prepared *)tl_rt_fields(*slots)->function;
    check_listed(self, &tl_callees_fact, value, function->op);
  }
  if (kind == TL_TYPE_REF) {
    tl_op maker = {tl_map_get(&self->maker, (uintptr_t)slots->data)};
    check_listed(self, &tl_points_to_fact, value, maker);
  }
}

static void must(const tl_context *context, bool ok) {
  if (ok) return;
  fprintf(stderr, "%s\n", tl_context_error(context));
  exit(1);
}

/* Keeps the ints and bools. */
static void keep_line(void *user, const char *layout, const tl_model_value *values) {
  for (; (layout = strchr(layout, '%')); layout++, values++) {
    tl_dtype dtype = (tl_dtype)values->type.element_type;
    if (values->type.rank) continue;
    tl_print_number(&((witness *)user)->printed, dtype, tl_load_number(dtype, values->data, 0));
  }
}

/* Returns what the program prints. */
static const char *run(witness *self) {
  tl_module *module = self->module;
  tl_tensor result;
  must(module->context, tl_observe(module, tl_main_function(module), NULL, NULL,
                                   &(tl_model_call){.print = keep_line, .user = self},
                                   &(tl_observer){see, self}, &module->arena, &result));
  return tl_text_finish(&self->printed, &module->arena);
}

/* All but ranges, which widen; and ranges are not even added, since the others read them. */
static tl_flow *solved_in_order(tl_module *module, uint64_t shuffle, tl_analysis *out_all[6]) {
  tl_flow *flow = tl_new_flow(module, shuffle);
  tl_add_reachability(flow);
  tl_add_holds(flow);
  tl_add_callees(flow);
  tl_add_points_to(flow);
  tl_add_escapes(flow);
  tl_analysis *live = tl_add_liveness(flow, false);
  tl_solve(flow->solver);
  tl_analysis *all[] = {flow->reached, flow->callees, flow->points_to,
                        flow->escaped, flow->holds,   live};
  memcpy((void *)out_all, (void *)all, sizeof all);
  return flow;
}

static void check_order(witness *self, uint64_t shuffle) {
  tl_analysis *usual[6], *shuffled[6];
  tl_flow *first = solved_in_order(self->module, 0, usual);
  tl_flow *second = solved_in_order(self->module, shuffle, shuffled);
  for (size_t i = 0; i < 6; i++) {
    if (!usual[i]) continue;
    const tl_analysis_parts *parts = tl_parts_of_analysis(usual[i]);
    for (uint32_t anchor = 0; anchor < parts->anchor_count; anchor++) {
      size_t size = parts->lattice.state_size;
      void *a = tl_arena_copy(&first->arena, tl_state(usual[i], anchor), 1, size);
      void *b = tl_arena_copy(&first->arena, tl_state(shuffled[i], anchor), 1, size);
      bool differ = parts->lattice.join(a, b) || parts->lattice.join(b, a);
      expect(self, !differ, "independence of order", (tl_value){0});
    }
  }
  tl_free_flow(first);
  tl_free_flow(second);
}

static size_t check(const char *program, const char *passes, uint64_t number) {
  tl_context *context = tl_context_create();
  tl_module *module = tl_new_module(context);
  must(context, tl_parse_text(module, "program", program, strlen(program), "main") &&
                    tl_infer(module, &(tl_infer_options){.must_run = true}));
  witness self = {module, passes, .printed = {.context = context}};
  check_order(&self, number);
  tl_publish_facts(module, keys, TL_COUNT(keys));
  must(context, tl_run_pipeline(module, passes, &(tl_pass_options){.verify_each = true}) &&
                    tl_specialise(module));
  run(&self);
  self.stage = tl_arena_format(&module->arena, "solved after '%s'", passes);
  self.is_fresh = true;
  tl_publish_facts(module, keys, TL_COUNT(keys));
  const char *printed = run(&self);
  self.spoils_dead_values = true;
  expect(&self, !strcmp(printed, run(&self)), "live", (tl_value){0});
  tl_context_destroy(context);
  return self.checked;
}

int main(int argc, char **argv) {
  size_t checked = 0;
  for (int i = 2; i < argc; i++) checked += check(argv[1], argv[i], (uint64_t)i);
  printf("%zu\n", checked);
  return 0;
}
