/* Beside a widened state the solver keeps the exact join of all that was offered to it, which is
 * just as true at the fixed point. To narrow, it pins those states there and solves all the rest
 * again from nothing, so that analyses which read a widened one gain too. */
#include "analysis/solver.h"

#include "base/arena.h"
#include "base/hash.h"
#include "base/map.h"

#include <assert.h>
#include <string.h>

enum { RISES_BEFORE_WIDENING = 3, MOST_NARROWINGS = 3, WIDENED = UINT8_MAX, WORD = 64 };

typedef struct {
  uint32_t analysis, task, next;
} reader;

typedef struct {
  uint32_t anchor;
  bool is_pinned;
  void *exact;
} widened_state;

/* A set of tasks. Each bit of `summary` says whether a word of `words` has any. */
typedef struct {
  uint64_t *words, *summary;
  size_t count, lowest; /* no member is below `lowest` */
} task_set;

struct tl_analysis {
  tl_solver *solver;
  tl_analysis_parts parts;
  uint32_t number;
  char *states;
  uint32_t *readers; /* by anchor: the head of a list */
  uint8_t *rises;    /* by anchor */
  void *before;
  task_set pending;
  TL_LIST(widened_state) widened;
  tl_map widened_at; /* an anchor to its place in that list, from 1 */
};

struct tl_solver {
  tl_context *context;
  tl_arena arena;
  uint64_t shuffle;
  void *owner;
  TL_LIST(tl_analysis *) analyses;
  size_t solved; /* how many of them */
  TL_LIST(reader) readers;
  uint32_t spare_reader;
  tl_analysis *running;
  uint32_t task;
};

static bool join_flags(void *state, const void *other) {
  if (*(bool *)state || !*(const bool *)other) return false;
  return *(bool *)state = true;
}

const tl_lattice tl_flag_lattice = {.state_size = sizeof(bool), .join = join_flags};

tl_solver *tl_new_solver(tl_context *context, uint64_t shuffle, void *owner) {
  tl_solver *solver = tl_alloc(context, 1, sizeof *solver);
  solver->context = solver->arena.context = context;
  solver->shuffle = shuffle;
  solver->owner = owner;
  return solver;
}

void *tl_solver_owner(const tl_solver *solver) { return solver->owner; }

void tl_free_solver(tl_solver *solver) {
  tl_context *context = solver->context;
  for (size_t i = 0; i < solver->analyses.count; i++) {
    tl_analysis *analysis = solver->analyses.items[i];
    tl_free(context, analysis->states);
    TL_LIST_FREE(context, &analysis->widened);
    tl_map_free(context, &analysis->widened_at);
  }
  TL_LIST_FREE(context, &solver->analyses);
  tl_arena_free(&solver->arena);
  tl_free(context, solver);
}

tl_analysis *tl_add_analysis(tl_solver *solver, const tl_analysis_parts *parts) {
  assert(!solver->running);
  tl_analysis *analysis = TL_NEW(&solver->arena, tl_analysis, 1);
  size_t words = parts->task_count / WORD + 1;
  *analysis = (tl_analysis){
      .solver = solver,
      .parts = *parts,
      .number = (uint32_t)solver->analyses.count,
      .states = tl_alloc(solver->context, parts->anchor_count, parts->lattice.state_size),
      .before = tl_arena_alloc(&solver->arena, 1, parts->lattice.state_size),
      .pending = {.words = TL_NEW(&solver->arena, uint64_t, words),
                  .summary = TL_NEW(&solver->arena, uint64_t, words / WORD + 1)}};
  TL_PUSH(solver->context, &solver->analyses, analysis);
  return analysis;
}

const tl_analysis_parts *tl_parts_of_analysis(const tl_analysis *analysis) {
  return &analysis->parts;
}
tl_solver *tl_solver_of(const tl_analysis *analysis) { return analysis->solver; }
tl_context *tl_solver_context(const tl_solver *solver) { return solver->context; }
const tl_analysis *tl_running(const tl_solver *solver) { return solver->running; }

/* The worklist. */

static uint64_t bit(size_t position) { return (uint64_t)1 << position % WORD; }

void tl_schedule(tl_analysis *analysis, uint32_t task) {
  task_set *set = &analysis->pending;
  assert(task < analysis->parts.task_count);
  if (set->words[task / WORD] & bit(task)) return;
  set->words[task / WORD] |= bit(task);
  set->summary[task / WORD / WORD] |= bit(task / WORD);
  if (!set->count++ || task < set->lowest) set->lowest = task;
}

static size_t lowest_member(task_set *set) {
  size_t group = set->lowest / WORD / WORD;
  while (!set->summary[group]) group++;
  size_t word = group * WORD + (size_t)__builtin_ctzll(set->summary[group]);
  return set->lowest = word * WORD + (size_t)__builtin_ctzll(set->words[word]);
}

static uint64_t draw(tl_solver *solver, size_t count) {
  solver->shuffle = tl_hash_word(solver->shuffle, count) | 1;
  return (solver->shuffle >> 1) % count;
}

static uint32_t take_task(tl_analysis *analysis) {
  task_set *set = &analysis->pending;
  size_t count = analysis->parts.task_count;
  size_t task = analysis->solver->shuffle ? draw(analysis->solver, count) : lowest_member(set);
  while (!(set->words[task / WORD] & bit(task))) task = (task + 1) % count;
  if (!(set->words[task / WORD] &= ~bit(task))) {
    set->summary[task / WORD / WORD] &= ~bit(task / WORD);
  }
  set->count--;
  return (uint32_t)task;
}

static tl_analysis *next_analysis(tl_solver *solver) {
  tl_analysis **open = solver->analyses.items + solver->solved;
  size_t count = solver->analyses.count - solver->solved;
  size_t at = solver->shuffle ? draw(solver, count) : 0;
  for (size_t i = 0; i < count; i++, at = at + 1 < count ? at + 1 : 0) {
    if (open[at]->pending.count) return open[at];
  }
  return NULL;
}

/* States and their readers. */

static void *state_at(const tl_analysis *analysis, uint32_t anchor) {
  assert(anchor < analysis->parts.anchor_count);
  return analysis->states + anchor * analysis->parts.lattice.state_size;
}

static void subscribe(tl_solver *solver, uint32_t *head) {
  reader added = {solver->running->number, solver->task, *head};
  const reader *last = &solver->readers.items[*head];
  if (*head && last->analysis == added.analysis && last->task == added.task) return;
  if (solver->spare_reader) {
    *head = solver->spare_reader;
    solver->spare_reader = solver->readers.items[*head].next;
    solver->readers.items[*head] = added;
  } else {
    *head = (uint32_t)solver->readers.count;
    TL_PUSH(solver->context, &solver->readers, added);
  }
}

const void *tl_state(tl_analysis *analysis, uint32_t anchor) {
  const void *state = state_at(analysis, anchor);
  if (analysis->readers) subscribe(analysis->solver, &analysis->readers[anchor]);
  return state;
}

/* The readers subscribe again when they run. */
static void wake_readers(tl_solver *solver, uint32_t *head) {
  while (*head) {
    reader *woken = &solver->readers.items[*head];
    uint32_t next = woken->next;
    tl_schedule(solver->analyses.items[woken->analysis], woken->task);
    woken->next = solver->spare_reader;
    solver->spare_reader = *head;
    *head = next;
  }
}

static void widen(tl_analysis *analysis, uint32_t anchor) {
  tl_solver *solver = analysis->solver;
  uint8_t *rises = &analysis->rises[anchor];
  void *state = state_at(analysis, anchor);
  if (*rises != WIDENED) {
    if (++*rises < RISES_BEFORE_WIDENING) return;
    *rises = WIDENED;
    void *exact = tl_arena_copy(&solver->arena, state, 1, analysis->parts.lattice.state_size);
    TL_PUSH(solver->context, &analysis->widened, (widened_state){anchor, false, exact});
    tl_map_put(solver->context, &analysis->widened_at, anchor, (uint32_t)analysis->widened.count);
  }
  analysis->parts.lattice.widen(state, analysis->before);
}

void tl_raise(tl_analysis *analysis, uint32_t anchor, const void *state, bool may_widen) {
  assert(analysis->solver->running == analysis);
  const tl_lattice *lattice = &analysis->parts.lattice;
  void *own = state_at(analysis, anchor);
  if (lattice->widen && analysis->rises[anchor] == WIDENED) {
    widened_state *kept = &analysis->widened.items[tl_map_get(&analysis->widened_at, anchor) - 1];
    lattice->join(kept->exact, state);
    if (kept->is_pinned) return;
  }
  may_widen &= lattice->widen != NULL;
  if (may_widen) memcpy(analysis->before, own, lattice->state_size);
  if (!lattice->join(own, state)) return;
  if (may_widen) widen(analysis, anchor);
  wake_readers(analysis->solver, &analysis->readers[anchor]);
}

/* Solving. */

static void begin_round(tl_analysis *analysis) {
  tl_context *context = analysis->solver->context;
  const tl_analysis_parts *parts = &analysis->parts;
  analysis->readers = tl_alloc(context, parts->anchor_count, sizeof(uint32_t));
  if (parts->lattice.widen) analysis->rises = tl_alloc(context, parts->anchor_count, 1);
  for (size_t i = 0; i < analysis->widened.count; i++) {
    analysis->rises[analysis->widened.items[i].anchor] = WIDENED;
  }
  for (size_t task = 0; task < parts->first_tasks; task++) tl_schedule(analysis, (uint32_t)task);
}

/* Returns whether a state has narrowed. */
static bool end_round(tl_analysis *analysis) {
  const tl_lattice *lattice = &analysis->parts.lattice;
  tl_free(analysis->solver->context, analysis->readers);
  tl_free(analysis->solver->context, analysis->rises);
  analysis->readers = NULL;
  analysis->rises = NULL;
  bool narrowed = false;
  for (size_t i = 0; lattice->meet && i < analysis->widened.count; i++) {
    const widened_state *kept = &analysis->widened.items[i];
    narrowed |= lattice->meet(state_at(analysis, kept->anchor), kept->exact);
  }
  return narrowed;
}

static void keep_only_widened(tl_analysis *analysis) {
  size_t size = analysis->parts.lattice.state_size;
  char *old = analysis->states;
  analysis->states = tl_alloc(analysis->solver->context, analysis->parts.anchor_count, size);
  for (size_t i = 0; i < analysis->widened.count; i++) {
    widened_state *kept = &analysis->widened.items[i];
    memcpy(state_at(analysis, kept->anchor), old + kept->anchor * size, size);
    memset(kept->exact, 0, size);
    kept->is_pinned = true;
  }
  tl_free(analysis->solver->context, old);
}

static bool run_round(tl_solver *solver) {
  tl_analysis **all = solver->analyses.items;
  TL_PUSH(solver->context, &solver->readers, (reader){0});
  for (size_t i = solver->solved; i < solver->analyses.count; i++) begin_round(all[i]);
  while ((solver->running = next_analysis(solver))) {
    solver->task = take_task(solver->running);
    solver->running->parts.run(solver->running->parts.user, solver->running, solver->task);
  }
  TL_LIST_FREE(solver->context, &solver->readers);
  solver->spare_reader = 0;
  bool narrowed = false;
  for (size_t i = solver->solved; i < solver->analyses.count; i++) narrowed |= end_round(all[i]);
  return narrowed;
}

void tl_solve(tl_solver *solver) {
  if (solver->solved == solver->analyses.count) return;
  for (int round = 0; run_round(solver) && round < MOST_NARROWINGS; round++) {
    for (size_t i = solver->solved; i < solver->analyses.count; i++) {
      keep_only_widened(solver->analyses.items[i]);
    }
  }
  solver->solved = solver->analyses.count;
}
