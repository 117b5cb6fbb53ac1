/* Every view of the Analyzer against brute force, on seeded expressions under nested assumptions.
 *
 * Run it as `test_arith_properties FIRST_SEED COUNT` for a longer search. */
#include "arith/state.h"
#include "base/hash.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

enum { VARS = 3, SIDE = 9, GRID = SIDE * SIDE * SIDE, POINTS = GRID + 150, POOL = 8 };

__extension__ typedef __int128 big;

/* Stands for a value that the oracle cannot hold. Such a point proves nothing. */
#define TOO_BIG ((big)1 << 126)

static uint64_t first_seed = 1, seed_count = 50;

typedef struct {
  bool forgetful, huge, indices, isl;
} settings;

typedef struct {
  tl_context *context;
  tl_analyzer *analyzer;
  settings mode;
  uint64_t seed, random;
  tl_expr vars[VARS], pool[POOL]; /* the pool makes subterms recur */
  TL_LIST(big *) values;          /* by expression, at each point */
  long asked, decided, shrunk, bounded, linear;
} world;

static int below(world *w, int limit) {
  w->random = tl_hash_word(w->random, 1);
  return (int)((w->random >> 20) % (uint64_t)limit);
}

static big floor_div(big a, big b) { return a / b - (a % b != 0 && (a < 0) != (b < 0)); }
static big size_of(big a) { return a < 0 ? -a : a; }

static big compute(tl_expr_kind kind, big a, big b, big c) {
  if (a == TOO_BIG || b == TOO_BIG || c == TOO_BIG) return TOO_BIG;
  switch (kind) {
  case TL_EXPR_ADD: return a + b;
  case TL_EXPR_SUB: return a - b;
  case TL_EXPR_MUL: return a && size_of(b) >= TOO_BIG / size_of(a) ? TOO_BIG : a * b;
  case TL_EXPR_DIV: return b ? floor_div(a, b) : 0;
  case TL_EXPR_MOD: return b ? a - floor_div(a, b) * b : a;
  case TL_EXPR_TRUNCDIV: return b ? a / b : 0;
  case TL_EXPR_TRUNCMOD: return b ? a % b : a;
  case TL_EXPR_MIN: return a < b ? a : b;
  case TL_EXPR_MAX: return a > b ? a : b;
  case TL_EXPR_SELECT: return a ? b : c;
  case TL_EXPR_LT: return a < b;
  case TL_EXPR_LE: return a <= b;
  case TL_EXPR_EQ: return a == b;
  case TL_EXPR_NE: return a != b;
  case TL_EXPR_AND: return a && b;
  case TL_EXPR_OR: return a || b;
  default: return !a;
  }
}

static big **slot_of(world *w, tl_expr expr) {
  TL_RESERVE(w->context, &w->values, expr.index + 1);
  return &w->values.items[expr.index];
}

static const big *values_of(world *w, tl_expr expr) {
  if (*slot_of(w, expr)) return *slot_of(w, expr);
  const big *args[3] = {NULL};
  for (int i = 0; i < tl_arity(w->analyzer, expr); i++) {
    args[i] = values_of(w, tl_arg(w->analyzer, expr, i));
  }
  big *values = tl_alloc(w->context, POINTS, sizeof *values);
  tl_expr_kind kind = tl_kind_of(w->analyzer, expr);
  int64_t literal = 0;
  tl_as_int(w->analyzer, expr, &literal);
  for (int p = 0; p < POINTS; p++) {
    big value = literal;
    if (args[0])
      value = compute(kind, args[0][p], args[1] ? args[1][p] : 0, args[2] ? args[2][p] : 0);
    values[p] = size_of(value) < TOO_BIG ? value : TOO_BIG;
  }
  return *slot_of(w, expr) = values;
}

static int64_t random_constant(world *w) {
  static const int64_t small[] = {0, 1, 1, 2, 2, 2, 3, 3, 4, 4, 5, 6, 6, 8, 12, 24, -1, -2, -3, -4};
  static const int64_t large[] = {INT64_MAX, INT64_MIN,     INT64_MAX - 1, INT64_MIN + 1,
                                  INT32_MAX, INT64_MAX / 2, 1LL << 62,     -(1LL << 62),
                                  1LL << 32, 3LL << 40,     1LL << 61,     6000000000};
  if (w->mode.huge && !below(w, 3)) return large[below(w, TL_COUNT(large))];
  return small[below(w, TL_COUNT(small))];
}

/* A grid around 0, and then scattered points. */
static void make_variables(world *w) {
  for (int v = 0, stride = 1; v < VARS; v++, stride *= SIDE) {
    w->vars[v] = tl_var(w->analyzer, (char[]){(char)('x' + v), 0}, (uint32_t)v);
    big *values = tl_alloc(w->context, POINTS, sizeof *values);
    for (int p = 0; p < GRID; p++) values[p] = p / stride % SIDE - 3;
    for (int p = GRID; p < POINTS; p++) {
      values[p] = (big)random_constant(w) * (below(w, 7) - 2) + below(w, 5) - 2;
    }
    *slot_of(w, w->vars[v]) = values;
  }
  for (int i = 0; i < POOL; i++) w->pool[i] = w->vars[i % VARS];
}

static tl_expr random_condition(world *w, int depth);

/* A size made of `x`, `y` and small numbers. */
static tl_expr random_extent(world *w) {
  tl_expr small = tl_int(w->analyzer, 2 + below(w, 3)), var = w->vars[below(w, 2)];
  switch (below(w, 8)) {
  case 0:
  case 1: return small;
  case 2: return tl_mul(w->analyzer, var, small);
  case 3: return tl_mul(w->analyzer, var, w->vars[below(w, 2)]);
  case 4: return tl_add(w->analyzer, var, tl_int(w->analyzer, below(w, 4) - 2));
  default: return var;
  }
}

/* Indices split and fused by extents that often agree, so that much can cancel. */
static tl_expr random_index(world *w, int depth) {
  tl_analyzer *analyzer = w->analyzer;
  if (depth <= 0) return below(w, 4) ? w->vars[VARS - 1] : w->pool[below(w, POOL)];
  tl_expr a = random_index(w, depth - 1), extent = random_extent(w);
  tl_expr other = below(w, 2) ? extent : random_extent(w);
  bool truncates = !below(w, 6);
  tl_expr high = (truncates ? tl_truncdiv : tl_div)(analyzer, a, extent);
  tl_expr low = (truncates ? tl_truncmod : tl_mod)(analyzer, a, extent);
  switch (below(w, 8)) {
  case 0: return high;
  case 1: return low;
  case 2: return tl_add(analyzer, tl_mul(analyzer, low, other), high);
  case 3: return tl_add(analyzer, tl_mul(analyzer, high, other), low);
  case 4: return tl_mod(analyzer, high, other);
  case 5: return tl_sub(analyzer, a, below(w, 2) ? other : tl_int(analyzer, 1));
  default: return tl_add(analyzer, tl_mul(analyzer, a, other), random_index(w, depth - 2));
  }
}

static tl_expr random_integer(world *w, int depth) {
  if (w->mode.indices && depth > 0 && below(w, 4)) return random_index(w, depth);
  typedef tl_expr builder(tl_analyzer *, tl_expr, tl_expr);
  static builder *const any[] = {tl_add, tl_add, tl_add, tl_sub, tl_sub, tl_min, tl_max};
  static builder *const scaling[] = {tl_mul, tl_mul, tl_mul,     tl_div,      tl_div,     tl_div,
                                     tl_mod, tl_mod, tl_ceildiv, tl_truncdiv, tl_truncmod};
  tl_analyzer *analyzer = w->analyzer;
  if (depth <= 0 || !below(w, 8)) {
    if (!below(w, 4)) return tl_int(analyzer, random_constant(w));
    return below(w, 4) ? w->vars[below(w, VARS)] : w->pool[below(w, POOL)];
  }
  tl_expr a = random_integer(w, depth - 1), b, made;
  int choice = below(w, 16);
  if (choice < 8) {
    b = below(w, 4) ? tl_int(analyzer, random_constant(w)) : random_integer(w, below(w, 2));
    made = scaling[below(w, TL_COUNT(scaling))](analyzer, a, b);
  } else if (choice < 15) {
    b = random_integer(w, depth - 1);
    made = any[below(w, TL_COUNT(any))](analyzer, a, b);
  } else {
    b = random_integer(w, depth - 1);
    made = tl_select(analyzer, random_condition(w, 0), a, b);
  }
  if (depth <= 2 && !below(w, 3)) w->pool[below(w, POOL)] = made;
  return made;
}

static tl_expr random_condition(world *w, int depth) {
  static tl_expr (*const compare[])(tl_analyzer *, tl_expr, tl_expr) = {tl_lt, tl_lt, tl_le,
                                                                        tl_le, tl_eq, tl_ne};
  if (depth > 1 && !below(w, 3)) {
    tl_expr a = random_condition(w, depth - 1), b = random_condition(w, depth - 1);
    tl_expr joined = (below(w, 2) ? tl_and : tl_or)(w->analyzer, a, b);
    return below(w, 4) ? joined : tl_not(w->analyzer, joined);
  }
  tl_expr a = random_integer(w, depth), b = random_integer(w, below(w, depth + 1));
  return compare[below(w, TL_COUNT(compare))](w->analyzer, a, b);
}

/* Mostly what a compiler assumes: signs, ranges and divisibility. */
static tl_expr random_assumption(world *w) {
  tl_analyzer *analyzer = w->analyzer;
  tl_expr var = w->vars[below(w, VARS)], small = tl_int(analyzer, below(w, 2));
  tl_expr other = random_integer(w, below(w, 2)), from = tl_le(analyzer, small, var);
  if (w->mode.indices) other = random_extent(w);
  switch (below(w, 8)) {
  case 0:
  case 1: return from;
  case 2:
  case 3: return tl_and(analyzer, from, tl_lt(analyzer, var, other));
  case 4: return tl_eq(analyzer, tl_mod(analyzer, var, other), small);
  default: return random_condition(w, below(w, 3));
  }
}

static void show(world *w, const char *label, tl_expr expr) {
  tl_text text = {.context = w->context};
  if (expr.index) tl_print_expr(&text, w->analyzer, expr, NULL, NULL);
  print_error("%s %s\n", label, tl_text_string(&text));
}

/* Fails unless `claim` holds at each point that `inside` marks. */
static void require(world *w, const bool *inside, tl_expr claim, const char *view, tl_expr asked) {
  const big *holds = values_of(w, claim);
  for (int p = 0; p < POINTS; p++) {
    if (!inside[p] || holds[p]) continue;
    show(w, view, asked);
    for (size_t i = 0; tl_analyzer_assumption(w->analyzer, i).index; i++) {
      show(w, "  given", tl_analyzer_assumption(w->analyzer, i));
    }
    show(w, "  claims", claim);
    fail_msg("seed %llu: false at x=%lld y=%lld z=%lld", (unsigned long long)w->seed,
             (long long)values_of(w, w->vars[0])[p], (long long)values_of(w, w->vars[1])[p],
             (long long)values_of(w, w->vars[2])[p]);
  }
}

static tl_expr newest_variable(world *w, tl_expr expr) {
  for (int v = VARS - 1; v >= 0; v--) {
    if (tl_mentions(w->analyzer, expr, w->vars[v])) return w->vars[v];
  }
  return (tl_expr){0};
}

static void check_simplify(world *w, const bool *inside, tl_expr expr) {
  tl_analyzer *analyzer = w->analyzer;
  tl_expr simple = tl_simplify(analyzer, expr);
  tl_expr same = tl_is_condition(analyzer, expr)
                     ? tl_select(analyzer, expr, simple, tl_not(analyzer, simple))
                     : tl_eq(analyzer, expr, simple);
  require(w, inside, same, "simplify", expr);
  assert_true(newest_variable(w, simple).index <= newest_variable(w, expr).index);
  w->shrunk += !tl_same(simple, expr);
}

static void check_condition(world *w, const bool *inside, tl_expr condition) {
  tl_truth truth = tl_decide(w->analyzer, condition);
  if (truth != TL_UNKNOWN) {
    tl_expr claim = truth == TL_TRUE ? condition : tl_not(w->analyzer, condition);
    require(w, inside, claim, "prove", condition);
  }
  w->decided += truth != TL_UNKNOWN;
  check_simplify(w, inside, condition);
}

static void check_between(world *w, const bool *inside, const char *view, tl_expr expr,
                          tl_interval ends) {
  if (ends.low.index) require(w, inside, tl_le(w->analyzer, ends.low, expr), view, expr);
  if (ends.high.index) require(w, inside, tl_le(w->analyzer, expr, ends.high), view, expr);
}

static void check_bounds_and_modulus(world *w, const bool *inside, tl_expr expr) {
  tl_analyzer *analyzer = w->analyzer;
  tl_bounds bounds = tl_bounds_of(analyzer, expr);
  tl_interval ends = {{0}, {0}};
  if (bounds.low != INT64_MIN) ends.low = tl_int(analyzer, bounds.low);
  if (bounds.high != INT64_MAX) ends.high = tl_int(analyzer, bounds.high);
  check_between(w, inside, "bound", expr, ends);
  w->bounded += ends.low.index && ends.high.index;
  tl_modular set = tl_modular_of(analyzer, expr);
  assert_true(set.coeff >= 0);
  tl_expr residue = tl_mod(analyzer, expr, tl_int(analyzer, set.coeff));
  require(w, inside, tl_eq(analyzer, residue, tl_int(analyzer, set.base)), "modular", expr);
}

/* A claim that one point refutes, by the narrowest margin. */
static void check_near_miss(world *w, const bool *inside, tl_expr expr) {
  const big *values = values_of(w, expr);
  big most = INT64_MIN;
  for (int p = 0; p < POINTS; p++) {
    if (inside[p] && values[p] > most && values[p] <= INT64_MAX) most = values[p];
  }
  tl_expr limit = tl_int(w->analyzer, (int64_t)most);
  check_condition(w, inside, (below(w, 2) ? tl_lt : tl_ne)(w->analyzer, expr, limit));
}

static void check_linear_form(world *w, const bool *inside, tl_expr expr) {
  tl_analyzer *analyzer = w->analyzer;
  size_t count = 1 + (size_t)below(w, 2);
  const tl_expr *vars = w->vars + below(w, 2);
  tl_expr parts[3], total = tl_int(analyzer, 0);
  if (!tl_linear_form(analyzer, expr, vars, count, parts, &parts[count])) return;
  for (size_t i = 0; i <= count; i++) {
    for (size_t k = 0; k < count; k++) assert_false(tl_mentions(analyzer, parts[i], vars[k]));
    total = tl_add(analyzer, total, i < count ? tl_mul(analyzer, parts[i], vars[i]) : parts[i]);
  }
  require(w, inside, tl_eq(analyzer, expr, total), "linear form", expr);
  w->linear++;
}

static bool restrict_to(world *w, bool *inside, tl_expr condition) {
  const big *holds = values_of(w, condition);
  bool any = false;
  for (int p = 0; p < POINTS; p++) {
    inside[p] &= holds[p] == 1;
    any |= inside[p];
  }
  return any;
}

static void check_interval(world *w, const bool *outer, tl_expr expr) {
  tl_analyzer *analyzer = w->analyzer;
  bool inside[POINTS];
  memcpy(inside, outer, sizeof inside);
  tl_interval ranges[2];
  for (int i = 0; i < 2; i++) {
    tl_expr constant = tl_int(analyzer, random_constant(w)), older = w->vars[below(w, i + 1)];
    ranges[i].low = below(w, 2) ? tl_int(analyzer, below(w, 4) - 2) : older;
    ranges[i].high = below(w, 2) ? constant : tl_add(analyzer, older, constant);
    restrict_to(w, inside, tl_le(analyzer, ranges[i].low, w->vars[i + 1]));
    restrict_to(w, inside, tl_le(analyzer, w->vars[i + 1], ranges[i].high));
  }
  tl_interval ends = tl_interval_of(analyzer, expr, w->vars + 1, ranges, 2);
  check_between(w, inside, "interval", expr, ends);
  if (ends.low.index) assert_true(newest_variable(w, ends.low).index <= w->vars[0].index);
  if (ends.high.index) assert_true(newest_variable(w, ends.high).index <= w->vars[0].index);
}

static void check_all_views(world *w, const bool *inside, tl_expr expr, tl_expr condition) {
  w->asked++;
  if (w->mode.forgetful) tl_forget_answers(w->analyzer);
  check_condition(w, inside, condition);
  check_simplify(w, inside, expr);
  check_bounds_and_modulus(w, inside, expr);
  check_near_miss(w, inside, expr);
  check_condition(w, inside,
                  tl_lt(w->analyzer, expr, tl_mul(w->analyzer, random_extent(w), w->vars[0])));
  tl_expr scale = random_extent(w), scaled = tl_mul(w->analyzer, expr, scale);
  check_condition(w, inside, (below(w, 2) ? tl_eq : tl_le)(w->analyzer, scaled, scale));
  check_linear_form(w, inside, expr);
  if (!below(w, 3)) check_interval(w, inside, expr);
}

/* The same questions are asked before, inside and after a scope, which would show a stale memo. */
static void explore(world *w, const bool *outer, int depth) {
  tl_expr expr = random_integer(w, 2 + below(w, 3)), condition = random_condition(w, 3);
  check_all_views(w, outer, expr, condition);
  for (int branch = 0; depth && branch < 1 + (depth == 2); branch++) {
    bool inside[POINTS];
    memcpy(inside, outer, sizeof inside);
    tl_enter_scope(w->analyzer);
    for (int i = 0; i < 2; i++) {
      bool trial[POINTS];
      tl_expr assumption = random_assumption(w);
      /* A few contradictions get through; any answer is then right, but a crash is not. */
      if (!restrict_to(w, memcpy(trial, inside, sizeof trial), assumption) && below(w, 4)) continue;
      memcpy(inside, trial, sizeof inside);
      tl_assume(w->analyzer, assumption);
    }
    check_all_views(w, inside, expr, condition);
    explore(w, inside, depth - 1);
    tl_leave_scope(w->analyzer);
    check_all_views(w, outer, expr, condition);
  }
}

static tl_status run_seed(world *w) {
  TL_ENTER(w->context);
  w->analyzer = tl_new_analyzer(w->context);
  w->analyzer->prefers_short = w->seed % 2;
  if (w->mode.isl) assert_int_equal(tl_analyzer_add_isl_view(w->analyzer), TL_OK);
  make_variables(w);
  bool everywhere[POINTS];
  memset(everywhere, true, sizeof everywhere);
  for (int v = 0; v < VARS && w->mode.indices; v++) {
    tl_expr sign = tl_le(w->analyzer, tl_int(w->analyzer, v < 2 && below(w, 4)), w->vars[v]);
    restrict_to(w, everywhere, sign);
    tl_assume(w->analyzer, sign);
  }
  explore(w, everywhere, 3);
  return TL_LEAVE(w->context, true);
}

static void run(settings mode, uint64_t count) {
  world w = {.mode = mode};
  for (w.seed = first_seed; w.seed < first_seed + count; w.seed++) {
    w.context = tl_context_create();
    w.random = tl_hash_word(w.seed, mode.huge);
    memset(&w.values, 0, sizeof w.values);
    assert_int_equal(run_seed(&w), TL_OK);
    tl_context_destroy(w.context);
  }
  /* Giving up on everything would be right too, so the views must also have said something. */
  assert_true(w.decided > w.asked / 10 && w.shrunk > w.asked / 2);
  assert_true(w.bounded > w.asked / 10 && w.linear > w.asked / 20);
}

static void views_agree_with_brute_force(void **state) {
  (void)state;
  run((settings){0}, seed_count);
}

static void views_agree_with_no_answer_kept(void **state) {
  (void)state;
  run((settings){.forgetful = true}, seed_count / 2);
}

static void views_agree_near_and_past_64_bits(void **state) {
  (void)state;
  run((settings){.huge = true}, seed_count);
}

static void views_agree_on_split_and_fused_indices(void **state) {
  (void)state;
  run((settings){.indices = true}, seed_count / 2);
}

static void isl_agrees_with_brute_force(void **state) {
  (void)state;
#ifdef TL_WITH_ISL
  run((settings){.isl = true}, seed_count / 100 + 2);
#else
  skip();
#endif
}

int main(int argc, char **argv) {
  if (argc == 3) {
    first_seed = strtoull(argv[1], NULL, 10);
    seed_count = strtoull(argv[2], NULL, 10);
  }
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(views_agree_with_brute_force),
      cmocka_unit_test(views_agree_with_no_answer_kept),
      cmocka_unit_test(views_agree_near_and_past_64_bits),
      cmocka_unit_test(views_agree_on_split_and_fused_indices),
      cmocka_unit_test(isl_agrees_with_brute_force),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
