/* The dataflow solver, for analyses of your own. See docs/dataflow.md.
 *
 * An analysis has a state at each of its anchors, and tasks that raise those states. A task that
 * reads a state, of any analysis of its solver, runs again when that state changes. Only an
 * analysis' own tasks may raise its states. A solver belongs to its context's thread. */
#ifndef TENLO_SOLVER_H
#define TENLO_SOLVER_H

#include "tenlo/ir.h"
#include "tenlo/lattice.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct tl_solver tl_solver;
typedef struct tl_analysis tl_analysis;

/* For graphs of your own. */
TL_API tl_status tl_solver_create(tl_context *context, tl_solver **out_solver);
/* For a typed module too, of which only facts may change until the solver is destroyed. It first
 * works out what runs, what each call may call and what each reference may point to. */
TL_API tl_status tl_solver_create_for(tl_module *module, tl_solver **out_solver);
/* Optional, since a solver ends with its context. NULL is allowed. Not from one of its tasks. */
TL_API void tl_solver_destroy(tl_solver *solver);

/* Takes the analyses that were added since the last call to their common fixed point. */
TL_API tl_status tl_solver_run(tl_solver *solver);

/* Any graph. Anchors and tasks are numbered from 0. Every task runs at least once, lowest first. */

typedef struct {
  size_t size; /* sizeof(tl_graph_analysis) */
  tl_lattice lattice;
  uint32_t anchor_count, task_count;
  void (*run)(void *user, tl_analysis *analysis, uint32_t task);
  void *user;
} tl_graph_analysis;

TL_API tl_status tl_solver_add_graph(tl_solver *solver, const tl_graph_analysis *description,
                                     tl_analysis **out_analysis);
TL_API tl_status tl_analysis_read(tl_analysis *analysis, uint32_t anchor, void *out_state);
/* Joins `state` into the anchor's. In a lattice that widens, every cycle needs a `may_widen`. */
TL_API tl_status tl_analysis_raise(tl_analysis *analysis, uint32_t anchor, const void *state,
                                   bool may_widen);

/* A state for each value. The solver takes states through tuples, branches, loops, calls and
 * references. `transfer` gives the state of each value that an op computes in any other way, or
 * going backward, what an op asks of each value that it uses in any other way. */

typedef struct {
  size_t size; /* sizeof(tl_sparse_analysis) */
  tl_lattice lattice;
  bool backward;
  const void *unknown; /* the state of what unknown code gives or takes. `state` starts as this */
  void (*transfer)(void *user, tl_analysis *analysis, tl_op op, tl_value value, void *state);
  void *user;
} tl_sparse_analysis;

TL_API tl_status tl_solver_add_sparse(tl_solver *solver, const tl_sparse_analysis *description,
                                      tl_analysis **out_analysis);
/* For a tuple, the join of its fields. */
TL_API tl_status tl_analysis_read_value(tl_analysis *analysis, tl_value value, void *out_state);

/* A state between each two ops. The solver takes states into and out of regions and calls.
 * `transfer` takes one across any other op, even while it is still the least state. */

typedef struct {
  size_t size; /* sizeof(tl_dense_analysis) */
  tl_lattice lattice;
  bool backward;
  const void *unknown; /* the state where unknown code ends, or going backward, where it begins */
  void (*transfer)(void *user, tl_op op, void *state);
  void *user;
} tl_dense_analysis;

TL_API tl_status tl_solver_add_dense(tl_solver *solver, const tl_dense_analysis *description,
                                     tl_analysis **out_analysis);
/* The state just before an op of a function, or just after it. */
TL_API tl_status tl_analysis_read_at(tl_analysis *analysis, tl_op op, bool after, void *out_state);

#ifdef __cplusplus
}
#endif
#endif
