/* tenlo/arith.h, used as someone would who wants nothing else of tenlo. */
#include "tenlo/arith.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

#define OK(call) assert_int_equal((call), TL_OK)

typedef struct {
  tl_context *context;
  tl_analyzer *analyzer;
} fixture;

static int set_up(void **state) {
  fixture *made = *state = malloc(sizeof *made);
  made->context = tl_context_create();
  return tl_analyzer_create(made->context, &made->analyzer);
}

static int tear_down(void **state) {
  fixture *made = *state;
  tl_context_destroy(made->context);
  free(made);
  return 0;
}

static tl_analyzer *analyzer_of(void **state) { return ((fixture *)*state)->analyzer; }

static tl_expr parse(tl_analyzer *analyzer, const char *text) {
  tl_expr expr = {0};
  OK(tl_analyzer_parse(analyzer, text, &expr, NULL));
  return expr;
}

static const char *text_of(tl_analyzer *analyzer, tl_expr expr) {
  const char *text = "none";
  if (expr.index) OK(tl_analyzer_print(analyzer, expr, &text));
  return text;
}

static const char *simplified(tl_analyzer *analyzer, const char *text) {
  tl_expr simple = {0};
  OK(tl_analyzer_simplify(analyzer, parse(analyzer, text), &simple));
  return text_of(analyzer, simple);
}

static tl_truth truth_of(tl_analyzer *analyzer, const char *text) {
  tl_truth truth = TL_UNKNOWN;
  OK(tl_analyzer_prove(analyzer, parse(analyzer, text), &truth));
  return truth;
}

static void assert_refused(void **state, tl_status status, const char *message) {
  assert_int_equal(status, TL_ERROR);
  assert_string_equal(tl_context_error(((fixture *)*state)->context), message);
}

static void leaving_a_scope_brings_back_the_old_answers(void **state) {
  tl_analyzer *analyzer = analyzer_of(state);
  tl_expr x = parse(analyzer, "x");
  assert_string_equal(simplified(analyzer, "x // 8"), "x // 8");
  OK(tl_analyzer_enter(analyzer));
  OK(tl_analyzer_bind_range(analyzer, x, parse(analyzer, "0"), parse(analyzer, "16")));
  OK(tl_analyzer_enter(analyzer));
  OK(tl_analyzer_bind(analyzer, x, parse(analyzer, "9")));
  assert_string_equal(simplified(analyzer, "x // 8"), "1");
  assert_string_equal(text_of(analyzer, tl_analyzer_assumption(analyzer, 2)), "x == 9");
  OK(tl_analyzer_leave(analyzer));
  tl_bounds bounds;
  OK(tl_analyzer_bounds(analyzer, parse(analyzer, "x // 8"), &bounds));
  assert_true(bounds.low == 0 && bounds.high == 1);
  OK(tl_analyzer_leave(analyzer));
  assert_int_equal(truth_of(analyzer, "x < 16"), TL_UNKNOWN);
  assert_int_equal(tl_analyzer_assumption(analyzer, 0).index, 0);
  assert_refused(state, tl_analyzer_leave(analyzer), "no scope to leave");
}

static void a_contradiction_ends_with_its_scope(void **state) {
  tl_analyzer *analyzer = analyzer_of(state);
  OK(tl_analyzer_enter(analyzer));
  OK(tl_analyzer_assume(analyzer, parse(analyzer, "0 < x < 0")));
  assert_int_equal(truth_of(analyzer, "y == 5"), TL_TRUE);
  OK(tl_analyzer_leave(analyzer));
  assert_int_equal(truth_of(analyzer, "y == 5"), TL_UNKNOWN);
}

static void built_and_parsed_expressions_are_the_same(void **state) {
  tl_analyzer *analyzer = analyzer_of(state);
  tl_expr args[2], product;
  OK(tl_analyzer_var(analyzer, "n", &args[0]));
  OK(tl_analyzer_int(analyzer, -6, &args[1]));
  OK(tl_analyzer_apply(analyzer, TL_EXPR_MUL, args, 2, &product));
  assert_int_equal(product.index, parse(analyzer, "n * -6").index);
  tl_modular set;
  OK(tl_analyzer_modular(analyzer, product, &set));
  assert_true(set.coeff == 6 && set.base == 0);
  tl_expr_info info = {.size = sizeof info};
  OK(tl_analyzer_inspect(analyzer, product, &info));
  assert_true(info.kind == TL_EXPR_MUL && !info.args[2].index);
  OK(tl_analyzer_inspect(analyzer, info.args[0], &info));
  assert_string_equal(info.name, "n");
}

static void misuse_is_an_error_and_not_a_crash(void **state) {
  tl_analyzer *analyzer = analyzer_of(state);
  tl_expr x = parse(analyzer, "x"), less = parse(analyzer, "x < 1"), out;
  const char *foreign = "not an expression of this analyzer";
  assert_refused(state, tl_analyzer_simplify(analyzer, (tl_expr){0}, &out), foreign);
  assert_refused(state, tl_analyzer_assume(analyzer, x), "expected a condition, found an integer");
  assert_refused(state, tl_analyzer_bind(analyzer, less, x), "expected a variable");
  assert_refused(state, tl_analyzer_apply(analyzer, TL_EXPR_VAR, &x, 1, &out), "not an operator");
  assert_refused(state, tl_analyzer_apply(analyzer, TL_EXPR_ADD, &x, 1, &out),
                 "expected 2 operands, found 1");
  assert_refused(state,
                 tl_analyzer_apply(analyzer, TL_EXPR_SELECT, (tl_expr[]){less, x, less}, 3, &out),
                 "expected an integer, found a condition");
  assert_refused(state, tl_analyzer_parse(analyzer, "x given x > 0", &out, NULL),
                 "column 3: expected an operator, found 'given'");
  assert_refused(state, tl_analyzer_add_view(analyzer, &(tl_view){0}), "tl_view.size is not set");
  for (int i = 0; i < 40; i++)
    OK(tl_analyzer_apply(analyzer, TL_EXPR_ADD, (tl_expr[]){x, x}, 2, &x));
  assert_refused(state, tl_analyzer_print(analyzer, x, &foreign),
                 "the expression is too large to print");
  OK(tl_analyzer_reset(analyzer));
  assert_refused(state, tl_analyzer_simplify(analyzer, x, &out), foreign);
}

static void intervals_have_symbolic_ends(void **state) {
  static const char *const cases[][3] = {
      {"i*n + j", "0", "n*m - 1"},
      {"j - i", "1 - m", "n - 1"},
      {"(j + 3) // 4", "0", "(n + 2) // 4"},
      {"k - j", "0", "n - 1"},
      {"min(j, 7) + i % 2", "0", "min(n, 8)"},
      {"z", "0", "none"},
  };
  tl_analyzer *analyzer = analyzer_of(state);
  OK(tl_analyzer_assume(analyzer, parse(analyzer, "n >= 1 and m >= 1")));
  tl_expr zero = parse(analyzer, "0"), last = parse(analyzer, "n - 1");
  tl_expr vars[4];
  for (int i = 0; i < 4; i++) vars[i] = parse(analyzer, (char[]){"ijkz"[i], 0});
  tl_interval ranges[] = {
      {zero, parse(analyzer, "m - 1")}, {zero, last}, {vars[1], last}, {zero, {0}}};
  for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
    tl_interval ends;
    OK(tl_analyzer_interval(analyzer, parse(analyzer, cases[i][0]), vars, ranges, 4, &ends));
    assert_string_equal(text_of(analyzer, ends.low), cases[i][1]);
    assert_string_equal(text_of(analyzer, ends.high), cases[i][2]);
  }
}

static void linear_forms_have_symbolic_coefficients(void **state) {
  tl_analyzer *analyzer = analyzer_of(state);
  tl_expr index = parse(analyzer, "(n + 1)*(i + 2) + (j*8 + 5) // 4"), coefficients[2], base;
  tl_expr vars[] = {parse(analyzer, "i"), parse(analyzer, "j")};
  OK(tl_analyzer_linear_form(analyzer, index, vars, 2, coefficients, &base));
  assert_string_equal(text_of(analyzer, coefficients[0]), "n + 1");
  assert_string_equal(text_of(analyzer, coefficients[1]), "2");
  assert_string_equal(text_of(analyzer, base), "n*2 + 3");
  OK(tl_analyzer_linear_form(analyzer, parse(analyzer, "i*j"), vars, 2, coefficients, &base));
  assert_int_equal(base.index, 0);
  OK(tl_analyzer_linear_form(analyzer, parse(analyzer, "i // 2"), vars, 2, coefficients, &base));
  assert_int_equal(base.index, 0);
}

/* The view of the manual: a variable named `lane` is below the vector width. */
static tl_bounds lane_bounds(void *width, tl_analyzer *analyzer, tl_expr expr) {
  tl_expr_info info = {.size = sizeof info};
  if (tl_analyzer_inspect(analyzer, expr, &info) == TL_OK && info.name &&
      !strcmp(info.name, "lane")) {
    return (tl_bounds){0, *(int *)width - 1};
  }
  return (tl_bounds){INT64_MIN, INT64_MAX};
}

/* Asks the Analyzer again with an assumption of its own, which must not come back here. */
static tl_truth lane_prove(void *width, tl_analyzer *analyzer, tl_expr condition) {
  tl_expr end;
  tl_truth truth;
  assert_int_equal(tl_analyzer_reset(analyzer), TL_ERROR);
  OK(tl_analyzer_int(analyzer, *(int *)width, &end));
  OK(tl_analyzer_enter(analyzer));
  OK(tl_analyzer_bind_range(analyzer, parse(analyzer, "lane"), parse(analyzer, "0"), end));
  OK(tl_analyzer_prove(analyzer, condition, &truth));
  OK(tl_analyzer_leave(analyzer));
  return truth;
}

static void lane_release(void *width) { *(int *)width = 0; }

static void a_plug_in_answers_what_was_open(void **state) {
  tl_analyzer *analyzer = analyzer_of(state);
  int width = 8;
  assert_string_equal(simplified(analyzer, "lane < 8"), "lane <= 7");
  OK(tl_analyzer_enter(analyzer));
  tl_view view = {sizeof view, &width, lane_prove, lane_bounds, lane_release};
  OK(tl_analyzer_add_view(analyzer, &view));
  OK(tl_analyzer_leave(analyzer));
  assert_string_equal(simplified(analyzer, "lane < 8"), "True");
  assert_int_equal(truth_of(analyzer, "lane < 4"), TL_UNKNOWN);
  OK(tl_analyzer_reset(analyzer));
  tl_bounds bounds;
  OK(tl_analyzer_bounds(analyzer, parse(analyzer, "lane"), &bounds));
  assert_true(bounds.low == 0 && bounds.high == 7);
  tl_analyzer_destroy(analyzer);
  assert_int_equal(width, 0);
}

static void isl_decides_more_or_is_refused(void **state) {
  tl_analyzer *analyzer = analyzer_of(state);
#ifdef TL_WITH_ISL
  /* The built-in prover gives up on rows whose coefficients pass 64 bits. */
  OK(tl_analyzer_assume(analyzer, parse(analyzer, "x*10000000000000000000000 <= y < z")));
  const char *claim = "x*10000000000000000000000 < z";
  assert_int_equal(truth_of(analyzer, claim), TL_UNKNOWN);
  OK(tl_analyzer_add_isl_view(analyzer));
  assert_int_equal(truth_of(analyzer, claim), TL_TRUE);
  assert_int_equal(truth_of(analyzer, "x*y < z"), TL_UNKNOWN);
#else
  assert_refused(state, tl_analyzer_add_isl_view(analyzer),
                 "this build has no isl view; configure it with -DTENLO_ISL=ON");
#endif
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void) {
  const struct CMUnitTest tests[] = {
      TEST(leaving_a_scope_brings_back_the_old_answers),
      TEST(a_contradiction_ends_with_its_scope),
      TEST(built_and_parsed_expressions_are_the_same),
      TEST(misuse_is_an_error_and_not_a_crash),
      TEST(intervals_have_symbolic_ends),
      TEST(linear_forms_have_symbolic_coefficients),
      TEST(a_plug_in_answers_what_was_open),
      TEST(isl_decides_more_or_is_refused),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
