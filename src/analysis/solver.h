/* The solver: one worklist, with no direction and no knowledge of the IR.
 *
 * An analysis has a state at each of its anchors, and tasks that raise those states; both are
 * numbered from 0. A task that reads a state is run again when that state changes. Only an
 * analysis' own tasks write its states, so analyses cooperate by reading each other. */
#ifndef TL_ANALYSIS_SOLVER_H
#define TL_ANALYSIS_SOLVER_H

#include "base/context.h"
#include "tenlo/solver.h"

typedef struct {
  tl_lattice lattice;
  size_t anchor_count, task_count;
  size_t first_tasks; /* how many are pending at the start */
  void (*run)(void *user, tl_analysis *analysis, uint32_t task);
  void *user;
  const void *space; /* tells its maker what the anchors stand for */
} tl_analysis_parts;

/* One bool, which rises from false to true. */
extern const tl_lattice tl_flag_lattice;

/* The lowest pending task of the earliest analysis runs next; but with a `shuffle` other than 0,
 * one that is drawn with that seed. */
tl_solver *tl_new_solver(tl_context *context, uint64_t shuffle, void *owner);
void *tl_solver_owner(const tl_solver *solver);
void tl_free_solver(tl_solver *solver);
tl_analysis *tl_add_analysis(tl_solver *solver, const tl_analysis_parts *parts);

/* Takes the analyses that were added since the last call to their common fixed point. The earlier
 * ones stay as they are. */
void tl_solve(tl_solver *solver);

/* The address holds until the task ends, and for good once the analysis is solved. */
const void *tl_state(tl_analysis *analysis, uint32_t anchor);
static inline bool tl_flag(tl_analysis *analysis, uint32_t anchor) {
  return *(const bool *)tl_state(analysis, anchor);
}

/* For a task of `analysis`. Every cycle must have a join that `may_widen`. */
void tl_raise(tl_analysis *analysis, uint32_t anchor, const void *state, bool may_widen);
static inline void tl_raise_flag(tl_analysis *analysis, uint32_t anchor) {
  tl_raise(analysis, anchor, &(bool){true}, false);
}
void tl_schedule(tl_analysis *analysis, uint32_t task);

const tl_analysis_parts *tl_parts_of_analysis(const tl_analysis *analysis);
tl_solver *tl_solver_of(const tl_analysis *analysis);
tl_context *tl_solver_context(const tl_solver *solver);
/* The analysis whose task is running, or NULL. */
const tl_analysis *tl_running(const tl_solver *solver);

#endif
