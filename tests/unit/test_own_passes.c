/* What tenlo/ir.h and tenlo/passes.h promise to someone who writes a pass. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <string.h>
#include <tenlo/module.h>
#include <tenlo/passes.h>

static int start(void **state) { return !(*state = tl_context_create()); }

static int end(void **state) {
  tl_context_destroy(*state);
  return 0;
}

static tl_module *typed(void **state, const char *text) {
  tl_module *module;
  assert_int_equal(tl_module_parse(*state, NULL, text, strlen(text), &module), TL_OK);
  assert_int_equal(tl_module_infer(module, TL_CLOSE_FOLD), TL_OK);
  return module;
}

static void assert_is(void **state, tl_module *module, const char *text) {
  const char *got, *wanted;
  assert_int_equal(tl_module_print(module, &got), TL_OK);
  assert_int_equal(tl_module_print(typed(state, text), &wanted), TL_OK);
  assert_string_equal(got, wanted);
}

static void assert_fails(void **state, tl_status status, const char *words) {
  assert_int_equal(status, TL_ERROR);
  assert_non_null(strstr(tl_context_error(*state), words));
}

static tl_region body_of(tl_module *module) {
  return tl_ir_region(module, tl_ir_first(module, tl_ir_top(module)), 0);
}

static tl_op find(tl_module *module, const char *kind) {
  tl_op op = tl_ir_first(module, body_of(module));
  while (strcmp(tl_ir_kind(module, op), kind) != 0) op = tl_ir_next(module, op);
  return op;
}

static tl_status relu_to_max(tl_module *module, tl_op op, void *user) {
  (void)user;
  if (strcmp(tl_ir_kind(module, op), "Relu") != 0) return TL_OK;
  tl_value operands[2] = {tl_ir_operand(module, op, 0)}, max;
  tl_tensor zero = {TL_F32, 0, NULL, &(float){0}};
  tl_status status = tl_ir_add_constant(module, op, &zero, &operands[1]);
  if (!status) status = tl_ir_add_operator(module, op, "Max", operands, 2, NULL, 0, &max);
  return status ? status : tl_ir_replace(module, tl_ir_result(module, op, 0), max);
}

static tl_status run_relu_to_max(tl_module *module, const char *argument, void *user) {
  assert_string_equal(argument, "all");
  return tl_ir_walk(module, relu_to_max, user);
}

static void test_a_pass_edits_nested_regions_and_facts_follow(void **state) {
  tl_module *module = typed(state, "def main(c: bool, x: f32[n]) {"
                                   "  if c { let y @note(\"kept\") = Relu(x); y } else { x } }");
  tl_user_pass own[] = {{"max", .run = run_relu_to_max}, {"tidy", .steps = "max=all,dce"}};
  assert_int_equal(tl_module_run_passes(module, "tidy", own, 2, NULL), TL_OK);
  assert_is(state, module,
            "def main(c: bool, x: f32[n]) {"
            "  if c { let y @note(\"kept\") = Max(x, 0.0); y } else { x } }");
}

static void test_bad_edits_are_refused_and_change_nothing(void **state) {
  const char *text = "def main(k: int, x: f32[2], y: f32[3]) { Neg(x) }";
  tl_module *module = typed(state, text);
  tl_op neg = find(module, "Neg");
  tl_value k = tl_ir_param(module, body_of(module), 0), x = tl_ir_operand(module, neg, 0);
  tl_value both[] = {x, tl_ir_param(module, body_of(module), 2)}, stray = {1 << 30}, out;
  tl_attr axis = {"axis", TL_ATTR_INT, 0, .ints = NULL};
  tl_tensor type;
  assert_fails(state, tl_ir_add_operator(module, neg, "Add", both, 2, NULL, 0, &out), "f32[3]");
  assert_fails(state, tl_ir_add_operator(module, neg, "Nag", &x, 1, NULL, 0, &out), "Nag");
  assert_fails(state, tl_ir_add_operator(module, neg, "Neg", &k, 1, NULL, 0, &out), "not a tensor");
  assert_fails(state, tl_ir_add_operator(module, neg, "Neg", &stray, 1, NULL, 0, &out), "no typed");
  assert_fails(state, tl_ir_add_operator(module, neg, "Softmax", &x, 1, &axis, 1, &out), "count");
  assert_fails(state, tl_ir_add_operator(module, (tl_op){0}, "Neg", &x, 1, NULL, 0, &out), "no op");
  assert_fails(state, tl_ir_replace(module, x, both[1]), "cannot stand for");
  assert_fails(state, tl_ir_tensor_type(module, k, &type), "no tensor");
  assert_null(tl_ir_kind(module, (tl_op){1 << 30}));
  assert_is(state, module, text);
}

static tl_status use_too_early(tl_module *module, const char *argument, void *user) {
  (void)argument, (void)user;
  return tl_ir_replace(module, tl_ir_operand(module, find(module, "Neg"), 0),
                       tl_ir_result(module, find(module, "Abs"), 0));
}

static void test_a_pass_that_breaks_scopes_is_named(void **state) {
  tl_module *module = typed(state, "def main(x: f32[2], y: f32[2]) { (Neg(x), Abs(y)) }");
  tl_user_pass own = {"early", .run = use_too_early};
  assert_fails(state, tl_module_run_passes(module, "early", &own, 1, NULL), "pass 'early'");
}

static void test_substitution_stays_inside_its_region(void **state) {
  tl_module *module =
      typed(state, "def main(a: int, b: int) { if a == b { a * a } else { a - 1 } }");
  tl_value a = tl_ir_param(module, body_of(module), 0), b = tl_ir_param(module, body_of(module), 1);
  tl_region equal = tl_ir_region(module, find(module, "if"), 0);
  assert_int_equal(tl_ir_substitute(module, equal, a, b), TL_OK);
  assert_is(state, module, "def main(a: int, b: int) { if a == b { b * b } else { a - 1 } }");
}

static tl_value count_and_decline(tl_rewrite *rewrite, const tl_pending *pending) {
  (void)pending;
  ++*(int *)tl_rewrite_user(rewrite);
  return (tl_value){0};
}

static tl_pending defer(tl_rewrite *rewrite) {
  assert_ptr_equal(tl_rewrite_context(rewrite), tl_rewrite_user(rewrite));
  return (tl_pending){tl_rewrite_operand(rewrite, 0).value, count_and_decline, NULL};
}

static const void *give_user(void *user, tl_op op) { return op.index ? user : NULL; }

static void test_work_is_realised_once_and_only_if_needed(void **state) {
  tl_module *module =
      typed(state, "def main(x: f32[2]) { let unused = Neg(x); let y = Neg(x); y * y + y }");
  tl_rewrite_rule rule = {defer};
  int realised = 0;
  assert_int_equal(tl_module_set_attribute(module, "Neg", "later", &rule), TL_OK);
  assert_ptr_equal(tl_module_attribute(module, "Neg", "later"), &rule);
  assert_int_equal(tl_module_rewrite(module, "later", give_user, &realised), TL_OK);
  assert_int_equal(realised, 1);
  assert_is(state, module, "def main(x: f32[2]) { let y = Neg(x); y * y + y }");
}

int main(void) {
#define TEST(name) cmocka_unit_test_setup_teardown(name, start, end)
  const struct CMUnitTest tests[] = {
      TEST(test_a_pass_edits_nested_regions_and_facts_follow),
      TEST(test_bad_edits_are_refused_and_change_nothing),
      TEST(test_a_pass_that_breaks_scopes_is_named),
      TEST(test_substitution_stays_inside_its_region),
      TEST(test_work_is_realised_once_and_only_if_needed),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
