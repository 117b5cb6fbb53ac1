/* Four drivers that turn transfer functions into analyses over a flow. They visit only the regions
 * that run. A sparse analysis has a state for each slot, and a dense one for each point. */
#ifndef TL_ANALYSIS_DRIVERS_H
#define TL_ANALYSIS_DRIVERS_H

#include "analysis/flow.h"

/* What the four share: an analysis that visits points. */
typedef struct {
  tl_lattice lattice;
  size_t anchor_count;
  bool backward;
  bool is_idle; /* the program has nothing that concerns it */
  void (*visit)(void *user, tl_analysis *analysis, uint32_t point);
  void *user;
  const void *space;
} tl_walk;

tl_analysis *tl_add_walk(tl_flow *flow, const tl_walk *walk);

/* The driver takes states along the value edges. Each function may be NULL. */
typedef struct {
  tl_lattice lattice;
  bool backward;
  unsigned kinds;      /* bit k: it concerns types of kind k. 0 is all */
  const void *unknown; /* the state of the world outside */
  /* Sharpens `state`, which starts as unknown, for a value that `op` computes; or going backward,
   * for one that it uses and does not only pass on. Without it no such use counts. */
  void (*compute)(void *user, tl_analysis *analysis, tl_op op, tl_value value, void *state);
  /* Raises whatever else follows from a point. */
  void (*visit)(void *user, tl_analysis *analysis, tl_point point);
  /* Sharpens a state on its way along an edge. */
  void (*carry)(void *user, const tl_edge *edge, void *state);
  void *user;
} tl_sparse;

tl_analysis *tl_add_sparse(tl_flow *flow, const tl_sparse *sparse);
/* Whether the program has a value that such an analysis would concern. */
bool tl_has_kinds(const tl_flow *flow, unsigned kinds);
void tl_raise_slots(tl_analysis *analysis, tl_slot_row slots, const void *state);
/* Joins the state of each of the slots into `state`. */
void tl_join_slots(tl_analysis *analysis, tl_slot_row slots, void *state);

/* The driver takes states along the paths that a run can take, into functions and out of them. */
typedef struct {
  tl_lattice lattice;
  bool backward;
  bool is_idle;
  const void *unknown; /* the state where unknown code begins or ends */
  /* Takes `state` across an op that runs no region and is no call. */
  void (*transfer)(void *user, tl_op op, void *state);
  /* If set, has a state forget what means nothing in another call of a function. */
  void (*leave)(void *user, void *state);
  /* If set, adds to `state`, which has come through a callee, what still holds of the caller's. */
  void (*resume)(void *user, tl_op call, const void *own, void *state);
  void *user;
} tl_dense;

tl_analysis *tl_add_dense(tl_flow *flow, const tl_dense *dense);
uint32_t tl_point_after(const tl_flow *flow, tl_op op);

#endif
