/* Lists of axes that may be known only at run time. The rank is fixed all the same, so each axis
 * gets a condition that says whether the list names it. For a fixed list the conditions are
 * literals, and all that is built from them folds away. */
#ifndef TL_OPS_AXES_H
#define TL_OPS_AXES_H

#include "ops/call.h"

bool tl_are_fixed(const tl_call *call, tl_ints list);

typedef struct {
  tl_analyzer *analyzer;
  tl_ints listed;
  int rank;
  int count;                  /* of the axes that are named */
  tl_expr named[TL_MAX_RANK]; /* by axis */
} tl_axes;

/* Requires each entry to be in range. Only a fixed list may repeat an axis. */
tl_axes tl_axes_of(tl_call *call, tl_ints listed, int rank);
/* The same, without repeats. An absent list stands for the first `otherwise` axes. */
tl_axes tl_distinct_axes(tl_call *call, tl_ints listed, int rank, size_t otherwise);
/* From a set, in which bit i stands for axis i. */
tl_axes tl_fixed_axes(tl_call *call, unsigned set, int rank);

/* Of a list that runs beside the axes, the entry for an axis. */
tl_expr tl_entry_for(const tl_axes *axes, int axis, const tl_expr *entries, tl_expr otherwise);
/* Leaves out the items of the named axes. Returns how many are left. */
int tl_without_axes(const tl_axes *axes, const tl_expr *items, tl_expr *out_items);
/* The reverse: spreads the items over the axes that are not named, and gives the others `filler`.
 */
void tl_with_axes(const tl_axes *axes, const tl_expr *items, tl_expr filler, tl_expr *out_items);

#endif
