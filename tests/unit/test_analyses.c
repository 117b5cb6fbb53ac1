/* What the command line cannot show: analyses together and in turn, users' facts, dense drivers. */
#include "analysis/analyses.h"
#include "tenlo/facts.h"
#include "tenlo/module.h"
#include "tenlo/passes.h"

#include <setjmp.h>
#include <stdarg.h>
#include <string.h>

#include <cmocka.h>

static tl_module *load(tl_context *context, const char *text) {
  tl_module *module;
  if (tl_module_parse(context, NULL, text, strlen(text), &module) ||
      tl_module_infer(module, TL_CLOSE_FOLD)) {
    fail_msg("%s", tl_context_error(context));
  }
  return module;
}

static tl_value named(const tl_module *module, const char *wanted) {
  for (tl_value value = {(uint32_t)module->values.count - 1}; value.index; value.index--) {
    const char *name = tl_name_of(module, value);
    if (name && !strcmp(name, wanted)) return value;
  }
  fail_msg("no value is called %s", wanted);
  return (tl_value){0};
}

/* A stand-in for an analysis that is not being solved: its earlier result, or "anything". */
static void recall(void *earlier, tl_analysis *analysis, uint32_t slot) {
  tl_targets anything = {.outside = true, .too_many = true};
  tl_raise(analysis, slot, earlier ? tl_state(earlier, slot) : &anything, false);
}

static tl_flow *solve_one(tl_module *module, bool callees, const tl_flow *earlier) {
  tl_flow *flow = tl_new_flow(module, 0);
  size_t slots = flow->slots.count;
  tl_analysis_parts other = {tl_targets_lattice, slots, slots, slots, .run = recall};
  if (earlier) other.user = callees ? earlier->points_to : earlier->callees;
  *(callees ? &flow->points_to : &flow->callees) = tl_add_analysis(flow->solver, &other);
  tl_add_reachability(flow);
  (callees ? tl_add_callees : tl_add_points_to)(flow);
  tl_add_escapes(flow);
  tl_solve(flow->solver);
  return flow;
}

static bool knows_callee(const tl_flow *flow, tl_value value) {
  const tl_targets *targets = tl_state(flow->callees, flow->slot_of[value.index]);
  return !targets->outside && targets->count == 1 &&
         !strcmp(tl_function_name(flow->module, targets->ops[0]), "inc");
}

/* A call gives a reference, which holds a function, which gives a reference, which holds `inc`. */
static void callees_and_points_to_prove_together_what_neither_does_in_turn(void **state) {
  tl_module *module = load(*state, "def inc(v: int) { v + 1 }\n"
                                   "def same(r: ref[fn(int) -> int]) { r }\n"
                                   "def main(x: int) {\n"
                                   "  let outer = ref(same);\n"
                                   "  let open = fn(u: int) { outer };\n"
                                   "  let inner = load(open(0))(ref(inc));\n"
                                   "  let g = load(inner);\n"
                                   "  g(x)\n"
                                   "}");
  tl_value g = named(module, "g");
  assert_true(knows_callee(tl_solved_flow(module, 0), g));
  assert_false(knows_callee(solve_one(module, true, NULL), g));
  assert_false(knows_callee(solve_one(module, true, solve_one(module, false, NULL)), g));
  const tl_flow *both = solve_one(module, false, solve_one(module, true, NULL));
  assert_true(tl_pointed_to(both, named(module, "inner")).outside);
  assert_false(knows_callee(solve_one(module, true, both), g));
}

static const char *fact_of(tl_module *module, const char *value, const char *key) {
  const char *text;
  assert_int_equal(tl_fact_get(module, named(module, value), key, &text), TL_OK);
  return text;
}

static void each_policy_carries_a_users_fact_as_it_says(void **state) {
  static const char *const keys[] = {"note", "guarded", "here", "use"};
  tl_module *module = load(*state, "def low(v: int) { let t = v % 8; t + 1 }\n"
                                   "def main(x: int) { let a = x * 3; let b = x * 3; low(a + b) }");
  for (int policy = 0; policy < 4; policy++) {
    assert_int_equal(tl_fact_declare(module, keys[policy], (tl_fact_transfer)policy), TL_OK);
    assert_int_equal(tl_fact_set(module, named(module, "t"), keys[policy], "1"), TL_OK);
    tl_fact_set(module, named(module, policy == 3 ? "a" : "b"), keys[policy], "[2, \")\"]");
  }
  assert_int_equal(tl_module_run_passes(module, "inline,cse,dce", NULL, 0, NULL), TL_OK);
  for (int policy = 0; policy < 4; policy++) {
    assert_int_equal(fact_of(module, "t", keys[policy]) != NULL, policy < 2);
    assert_int_equal(fact_of(module, "a", keys[policy]) != NULL, policy < 1);
  }
  const char *text;
  tl_module_print(module, &text);
  assert_string_equal(fact_of(load(*state, text), "a", "note"), "[2, \")\"]");
}

static void a_new_value_inherits_nothing_from_an_erased_one(void **state) {
  tl_module *module = load(*state, "def main(x: int) { let gone @note(1) = x + 1; x }");
  tl_value gone = named(module, "gone");
  tl_facts_solve(module, "range,live");
  assert_string_equal(fact_of(module, "gone", "live"), "false");
  tl_module_run_passes(module, "dead-values", NULL, 0, NULL);
  assert_int_equal(tl_module_add(module, "def more(y: int) { y + 1 }"), TL_OK);
  for (tl_value value = gone; value.index < module->values.count; value.index++) {
    const char *text;
    assert_int_equal(tl_fact_get(module, value, "note", &text), TL_OK);
    assert_null(text);
  }
}

static void facts_that_could_not_be_read_back_are_refused(void **state) {
  static const char *const texts[] = {")", "(", "\"open", "a; b", "a # b", "a\nb"};
  tl_module *module = load(*state, "def main(x: int) { x }");
  tl_value x = named(module, "x");
  for (size_t i = 0; i < TL_COUNT(texts); i++) {
    assert_int_equal(tl_fact_set(module, x, "note", texts[i]), TL_ERROR);
  }
  assert_int_equal(tl_fact_set(module, x, "two words", "1"), TL_ERROR);
  assert_int_equal(tl_fact_set(module, x, "range", "[0, 1]"), TL_ERROR);
  assert_int_equal(tl_fact_set(module, (tl_value){1000}, "note", "1"), TL_ERROR);
}

static void note_print(void *module, tl_op op, void *state) {
  *(bool *)state |= !strcmp(tl_ir_kind(module, op), "print");
}

static void a_users_dense_analysis_crosses_calls_both_ways(void **state) {
  tl_module *module = load(*state, "def show(v: int) { if v > 0 { print(v) } else { () } }\n"
                                   "def main(x: int) { let early = x + 1; show(0 * x + early);\n"
                                   "  let late = x + 2; late }");
  tl_solver *solver;
  assert_int_equal(tl_solver_create_for(module, &solver), TL_OK);
  for (int backward = 0; backward < 2; backward++) {
    tl_analysis *printed;
    bool early, late;
    tl_dense_analysis description = {sizeof description, tl_flag_lattice, backward,
                                     &(bool){false},     note_print,      module};
    assert_int_equal(tl_solver_add_dense(solver, &description, &printed), TL_OK);
    assert_int_equal(tl_solver_run(solver), TL_OK);
    tl_analysis_read_at(printed, tl_ir_definer(module, named(module, "early")), true, &early);
    tl_analysis_read_at(printed, tl_ir_definer(module, named(module, "late")), false, &late);
    assert_int_equal(early, backward);
    assert_int_equal(late, !backward);
  }
  tl_module_add(module, "def more() { 1 }");
  assert_int_equal(tl_solver_run(solver), TL_ERROR);
  tl_solver_destroy(solver);
}

static int set_up(void **state) { return !(*state = tl_context_create()); }

static int tear_down(void **state) {
  tl_context_destroy(*state);
  return 0;
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(callees_and_points_to_prove_together_what_neither_does_in_turn),
      cmocka_unit_test(each_policy_carries_a_users_fact_as_it_says),
      cmocka_unit_test(a_new_value_inherits_nothing_from_an_erased_one),
      cmocka_unit_test(facts_that_could_not_be_read_back_are_refused),
      cmocka_unit_test(a_users_dense_analysis_crosses_calls_both_ways),
  };
  return cmocka_run_group_tests(tests, set_up, tear_down);
}
