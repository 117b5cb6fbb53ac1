/* What the compiler relies on in expressions: folding, walks, ids, rules and linear cost. */
#include "arith/views.h"

#include <setjmp.h>
#include <stdarg.h>
#include <string.h>

#include <cmocka.h>

/* The variables are `a` to `z`, oldest first. */
typedef struct {
  tl_analyzer *analyzer;
  tl_expr vars[26];
} world;

typedef void test_body(world *w);

static tl_status enter_and_run(tl_context *context, test_body *body) {
  TL_ENTER(context);
  world w = {.analyzer = tl_new_analyzer(context)};
  for (uint32_t i = 0; i < 26; i++) w.vars[i] = tl_var(w.analyzer, (char[]){(char)('a' + i), 0}, i);
  body(&w);
  return TL_LEAVE(context, true);
}

static void run(void **state) {
  tl_context *context = tl_context_create();
  assert_int_equal(enter_and_run(context, *(test_body **)*state), TL_OK);
  tl_context_destroy(context);
}

static tl_expr letter(void *user, const char *name) {
  return name[1] ? (tl_expr){0} : ((world *)user)->vars[name[0] - 'a'];
}

static tl_expr parse(world *w, const char *text) {
  tl_expr expr = {0};
  assert_true(tl_parse_expr(w->analyzer, text, letter, w, &expr));
  return expr;
}

static void assert_prints(world *w, tl_expr expr, const char *expected) {
  tl_text text = {.context = w->analyzer->context};
  tl_print_expr(&text, w->analyzer, expr, NULL, NULL);
  assert_string_equal(tl_text_string(&text), expected);
}

static void assert_simplifies(world *w, const char *text, const char *expected) {
  assert_prints(w, tl_simplify(w->analyzer, parse(w, text)), expected);
}

static void builders_fold_without_context(world *w) {
  static const char *const cases[][2] = {
      {"(2 + 3)*4 // 3 % 4", "2"},
      {"(x + 0 - 0)*1 // 1 + x*0 + x % 1 + (y - y)", "x"},
      {"select(x == x and not False, select(x < y, a, a), b)", "a"},
      {"x // (h*w) * (h*w) + x % (h*w)", "x"},
      {"x % d + d*(x // d)", "x"},
      {"9223372036854775807 + 1", "9223372036854775807 + 1"},
      {"-9223372036854775808 // -1", "-9223372036854775808 // -1"},
      {"ceildiv(9223372036854775807, 2)", "4611686018427387904"},
      {"1 // 0", "1 // 0"},
  };
  for (size_t i = 0; i < TL_COUNT(cases); i++) assert_prints(w, parse(w, cases[i][0]), cases[i][1]);
}

static void printing_keeps_only_the_needed_parentheses(world *w) {
  static const char *const texts[] = {"a - (b - c)*-2 // (d*e)", "a - b - (c + d)",
                                      "not (a < b or c >= 2) and (a == b or not a != c)",
                                      "select(a <= b, truncmod(a, -3), min(a + 1, b))"};
  for (size_t i = 0; i < TL_COUNT(texts); i++) assert_prints(w, parse(w, texts[i]), texts[i]);
  tl_expr expr;
  assert_false(tl_parse_expr(w->analyzer, "a + batch", letter, w, &expr));
  assert_string_equal(tl_context_error(w->analyzer->context), "column 5: unknown variable 'batch'");
}

static tl_expr swap_x_and_y(void *user, tl_expr var) {
  world *w = user;
  const char *name = tl_var_name(w->analyzer, var);
  return *name == 'x' || *name == 'y' ? letter(w, *name == 'x' ? "y" : "x") : (tl_expr){0};
}

static int64_t tag_as_value(void *user, tl_expr var) {
  return tl_var_tag(((world *)user)->analyzer, var);
}

static void walks_substitute_list_and_evaluate(world *w) {
  tl_analyzer *analyzer = w->analyzer;
  tl_expr expr = parse(w, "y // x + y*b");
  assert_prints(w, tl_substitute(analyzer, expr, swap_x_and_y, w), "x // y + x*b");
  tl_expr_list vars = {0};
  tl_variables(analyzer, expr, &vars);
  assert_int_equal(vars.count, 3);
  assert_prints(w, vars.items[2], "b");
  assert_true(tl_mentions(analyzer, expr, vars.items[1]) &&
              !tl_mentions(analyzer, expr, w->vars[2]));
  int64_t value = 0;
  assert_true(tl_evaluate(analyzer, parse(w, "select(a == 0, ceildiv(y, k), y // a)"), tag_as_value,
                          w, &value));
  assert_int_equal(value, 3);
  assert_false(tl_evaluate(analyzer, parse(w, "y // a"), tag_as_value, w, &value));
  assert_false(tl_evaluate(analyzer, parse(w, "c*9223372036854775807"), tag_as_value, w, &value));
}

static void equal_polynomials_get_one_id(world *w) {
  static const char *const pairs[][2] = {{"(h - 2)*(w - 2)", "w*h - 2*(h + w) + 4"},
                                         {"(n - 1) // 2 + 1", "-(-n // 2)"},
                                         {"min(a, b)*4", "min(4*b, a*4)"}};
  for (size_t i = 0; i < TL_COUNT(pairs); i++) {
    tl_expr first = tl_simplify(w->analyzer, parse(w, pairs[i][0]));
    assert_int_equal(first.index, tl_simplify(w->analyzer, parse(w, pairs[i][1])).index);
  }
}

static void equalities_replace_the_newer_variable(world *w) {
  tl_assume(w->analyzer, parse(w, "a == z + 1 and y // 4 == b and y == x"));
  assert_simplifies(w, "a", "a");
  assert_simplifies(w, "z", "a - 1");
  assert_simplifies(w, "x // 4", "b");
}

static void the_compiler_keeps_a_select_rather_than_divide(world *w) {
  tl_assume(w->analyzer, parse(w, "-n <= x < n"));
  assert_simplifies(w, "select(x < 0, x + n, x)", "x + select(x >= 0, 0, n)");
}

static void rules_match_in_either_order_and_ask_their_guards(world *w) {
  tl_analyzer *analyzer = w->analyzer;
  assert_prints(w, tl_rewrite(analyzer, parse(w, "max(b, a) + min(a, b)")), "a + b");
  assert_prints(w, tl_rewrite(analyzer, parse(w, "min(x - 3, 5) + 3")), "min(x, 8)");
  tl_expr guarded = parse(w, "min(a // n, b // n)");
  assert_prints(w, tl_rewrite(analyzer, guarded), "min(a // n, b // n)");
  tl_assume(analyzer, parse(w, "n > 0"));
  assert_prints(w, tl_rewrite(analyzer, guarded), "min(a, b) // n");
}

static tl_expr replace_v(void *user, tl_expr var) {
  const tl_expr *pair = user;
  return tl_same(var, pair[0]) ? pair[1] : (tl_expr){0};
}

/* Repeats `step`, a function of `v`, until there are `nodes` more. */
static tl_expr iterate(world *w, const char *step, size_t nodes) {
  tl_expr body = parse(w, step), pair[] = {letter(w, "v"), letter(w, "x")};
  for (size_t end = w->analyzer->nodes.count + nodes; w->analyzer->nodes.count < end;) {
    pair[1] = tl_substitute(w->analyzer, body, replace_v, pair);
  }
  return pair[1];
}

/* Each of these has more than 2^10000 paths. Work is counted in the terms that it makes. */
static void a_shared_expression_costs_its_nodes_and_not_its_paths(world *w) {
  enum { NODES = 100000 };
  static const char *const steps[] = {"v + v", "(v*3 + x) // 7 + v % 5",
                                      "select(v < n, min(v + 1, y), max(v, x))"};
  tl_analyzer *analyzer = w->analyzer;
  tl_assume(analyzer, parse(w, "0 <= x < n and 0 <= y < 100"));
  for (size_t i = 0; i < TL_COUNT(steps); i++) {
    tl_expr expr = iterate(w, steps[i], NODES), coefficient, base;
    size_t before = analyzer->poly_table.count + analyzer->nodes.count;
    assert_true(tl_proves(analyzer, tl_le(analyzer, tl_int(analyzer, 0), expr)));
    assert_int_equal(tl_bounds_of(analyzer, tl_simplify(analyzer, expr)).low, 0);
    assert_true(tl_linear_form(analyzer, expr, &w->vars[0], 1, &coefficient, &base));
    assert_true(
        tl_mentions(analyzer, tl_substitute(analyzer, expr, swap_x_and_y, w), letter(w, "y")));
    assert_in_range(analyzer->poly_table.count + analyzer->nodes.count - before, 1, 8 * NODES);
  }
}

static void a_long_chain_needs_no_deep_stack(world *w) {
  enum { LENGTH = 100000 };
  tl_expr chain = iterate(w, "v + y", LENGTH);
  tl_text text = {.context = w->analyzer->context};
  tl_print_expr(&text, w->analyzer, chain, NULL, NULL);
  assert_int_equal(parse(w, tl_text_string(&text)).index, chain.index);
  assert_prints(w, tl_simplify(w->analyzer, chain), "y*100000 + x");
  int64_t value = 0;
  assert_true(tl_evaluate(w->analyzer, chain, tag_as_value, w, &value));
  assert_int_equal(value, 24 * LENGTH + 23);
}

#define TEST(body)                                                                                 \
  {                                                                                                \
#body, run, NULL, NULL, &(test_body *) { body }                                                \
  }

int main(void) {
  const struct CMUnitTest tests[] = {
      TEST(builders_fold_without_context),
      TEST(printing_keeps_only_the_needed_parentheses),
      TEST(walks_substitute_list_and_evaluate),
      TEST(equal_polynomials_get_one_id),
      TEST(equalities_replace_the_newer_variable),
      TEST(the_compiler_keeps_a_select_rather_than_divide),
      TEST(rules_match_in_either_order_and_ask_their_guards),
      TEST(a_shared_expression_costs_its_nodes_and_not_its_paths),
      TEST(a_long_chain_needs_no_deep_stack),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
