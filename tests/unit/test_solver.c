/* The public solver on graphs that are no programs. */
#include "tenlo/solver.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stdint.h>
#include <string.h>

#include <cmocka.h>

enum { NODES = 40, EDGES = 70 };

typedef struct {
  uint32_t from[EDGES], to[EDGES];
  tl_analysis *forward;
} graph;

static bool unite(void *state, const void *other) {
  uint64_t *set = state, before = *set;
  *set |= *(const uint64_t *)other;
  return *set != before;
}

static const tl_lattice sets = {.state_size = sizeof(uint64_t), .join = unite};

/* Task i takes the set of ancestors across edge i. */
static void pass_ancestors(void *user, tl_analysis *analysis, uint32_t edge) {
  const graph *g = user;
  uint64_t set;
  assert_int_equal(tl_analysis_read(analysis, g->from[edge], &set), TL_OK);
  set |= (uint64_t)1 << g->from[edge];
  assert_int_equal(tl_analysis_raise(analysis, g->to[edge], &set, false), TL_OK);
}

/* Transposes the other analysis while that is still being solved. */
static void note_descendant(void *user, tl_analysis *analysis, uint32_t node) {
  const graph *g = user;
  uint64_t ancestors, own = (uint64_t)1 << node;
  assert_int_equal(tl_analysis_read(g->forward, node, &ancestors), TL_OK);
  assert_int_equal(tl_analysis_raise(g->forward, node, &own, false), TL_ERROR);
  for (uint32_t i = 0; i < NODES; i++) {
    if (ancestors >> i & 1) tl_analysis_raise(analysis, i, &own, false);
  }
}

static void check_closure(tl_context *context, uint32_t seed) {
  graph g;
  bool path[NODES][NODES] = {{false}};
  for (int i = 0; i < EDGES; i++) {
    g.from[i] = (seed = seed * 1664525 + 1013904223) / 256 % NODES;
    g.to[i] = (seed = seed * 1664525 + 1013904223) / 256 % NODES;
    path[g.from[i]][g.to[i]] = true;
  }
  for (int via = 0; via < NODES; via++) {
    for (int pair = 0; pair < NODES * NODES; pair++) {
      path[pair / NODES][pair % NODES] |= path[pair / NODES][via] && path[via][pair % NODES];
    }
  }
  tl_solver *solver;
  tl_analysis *backward;
  tl_graph_analysis second = {sizeof second, sets, NODES, NODES, note_descendant, &g};
  tl_graph_analysis first = {sizeof first, sets, NODES, EDGES, pass_ancestors, &g};
  assert_int_equal(tl_solver_create(context, &solver), TL_OK);
  assert_int_equal(tl_solver_add_graph(solver, &second, &backward), TL_OK);
  assert_int_equal(tl_solver_add_graph(solver, &first, &g.forward), TL_OK);
  assert_int_equal(tl_solver_run(solver), TL_OK);
  for (uint32_t from = 0; from < NODES; from++) {
    uint64_t descendants;
    tl_analysis_read(backward, from, &descendants);
    for (int to = 0; to < NODES; to++) assert_int_equal(descendants >> to & 1, path[from][to]);
  }
  tl_solver_destroy(solver);
}

static void two_analyses_find_what_warshall_finds(void **state) {
  for (uint32_t seed = 0; seed < 20; seed++) check_closure(*state, seed);
}

static bool take_higher(void *state, const void *other) {
  bool rises = *(const int *)other > *(int *)state;
  if (rises) *(int *)state = *(const int *)other;
  return rises;
}

static bool take_lower(void *state, const void *other) {
  bool falls = *(const int *)other < *(int *)state;
  if (falls) *(int *)state = *(const int *)other;
  return falls;
}

static void jump(void *state, const void *before) {
  (void)before;
  *(int *)state = INT32_MAX;
}

/* Anchor 0 counts up to a million, and anchor 1 copies it. */
static void count_up(void *user, tl_analysis *analysis, uint32_t task) {
  int count;
  ++*(int *)user;
  tl_analysis_read(analysis, 0, &count);
  if (!task) count = count < 1000000 ? count + 1 : 1000000;
  tl_analysis_raise(analysis, task, &count, !task);
}

static void widening_ends_early_and_narrowing_reaches_the_readers(void **state) {
  tl_solver *solver;
  tl_analysis *analysis;
  int runs = 0, copy;
  tl_graph_analysis counter = {
      sizeof counter, {sizeof(int), take_higher, take_lower, jump}, 2, 2, count_up, &runs};
  tl_solver_create(*state, &solver);
  tl_solver_add_graph(solver, &counter, &analysis);
  assert_int_equal(tl_solver_run(solver), TL_OK);
  tl_analysis_read(analysis, 1, &copy);
  assert_int_equal(copy, 1000000);
  assert_in_range(runs, 2, 20);
}

static void misuse_gets_a_message(void **state) {
  tl_solver *solver;
  tl_analysis *analysis;
  uint64_t set = 0;
  tl_solver_create(*state, &solver);
  tl_graph_analysis own = {sizeof own, {0}, 1, 0, pass_ancestors, NULL};
  assert_int_equal(tl_solver_add_graph(solver, &own, &analysis), TL_ERROR);
  own.lattice = sets;
  assert_int_equal(tl_solver_add_graph(solver, &own, &analysis), TL_OK);
  assert_int_equal(tl_analysis_read(analysis, 1, &set), TL_ERROR);
  assert_non_null(strstr(tl_context_error(*state), "no anchor 1"));
  assert_int_equal(tl_analysis_raise(analysis, 0, &set, false), TL_ERROR);
  assert_int_equal(tl_analysis_read_value(analysis, (tl_value){1}, &set), TL_ERROR);
  assert_int_equal(tl_analysis_read_at(analysis, (tl_op){1}, false, &set), TL_ERROR);
  assert_int_equal(tl_solver_run(solver), TL_OK);
}

static int set_up(void **state) { return !(*state = tl_context_create()); }

static int tear_down(void **state) {
  tl_context_destroy(*state);
  return 0;
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(two_analyses_find_what_warshall_finds),
      cmocka_unit_test(widening_ends_early_and_narrowing_reaches_the_readers),
      cmocka_unit_test(misuse_gets_a_message),
  };
  return cmocka_run_group_tests(tests, set_up, tear_down);
}
