/* The conditions that hold at each point of a flow, and the range of an expression under them. */
#ifndef TL_ANALYSIS_GUARDS_H
#define TL_ANALYSIS_GUARDS_H

#include "analysis/analyses.h"

/* One condition, and through it those further out. Index 0 is none. */
typedef struct {
  uint32_t index;
} tl_guard;

void tl_find_guards(tl_flow *flow);
tl_guard tl_guard_at(const tl_flow *flow, uint32_t point);
/* What holds along an edge. */
tl_guard tl_guard_of(const tl_flow *flow, const tl_edge *edge);
/* Whether a guard may say something about a value. */
bool tl_is_guarded(tl_flow *flow, tl_guard guard, tl_value value);

/* From the present ranges of what it mentions. */
tl_int_range tl_range_under(tl_flow *flow, tl_guard guard, tl_expr expr);
/* What the contract alone allows a parameter of a definition. */
tl_bounds tl_bounds_by_contract(tl_flow *flow, tl_op def, tl_value param);

#endif
