/* The analyses on the solver. Each has a file of its own, which says how it works. What these
 * functions read while a task runs, they subscribe that task to. */
#ifndef TL_ANALYSIS_ANALYSES_H
#define TL_ANALYSIS_ANALYSES_H

#include "analysis/drivers.h"
#include "analysis/spans.h"

/* A flow in which reachability, callees, points_to, escapes, what references hold and the ranges of
 * ints have been solved together. */
tl_flow *tl_solved_flow(tl_module *module, uint64_t shuffle);

/* reach.c */

void tl_add_reachability(tl_flow *flow);
bool tl_runs(const tl_flow *flow, tl_region region);

/* targets.c */

enum { TL_MOST_TARGETS = 15 };

/* The definitions and closures that a function value may be, or the `ref` ops that a reference may
 * come from. */
typedef struct {
  bool outside;  /* it may also be anything that has escaped, or that the program did not make */
  bool too_many; /* more than can be listed: then it is `outside`, and using it lets all escape */
  uint8_t count;
  tl_op ops[TL_MOST_TARGETS]; /* in order */
} tl_targets;

extern const tl_lattice tl_targets_lattice;
void tl_add_callees(tl_flow *flow);
void tl_add_points_to(tl_flow *flow);
void tl_add_escapes(tl_flow *flow);
/* Of a CALL or an APPLY. */
tl_targets tl_called_by(const tl_flow *flow, tl_op call);
tl_targets tl_pointed_to(const tl_flow *flow, tl_value reference);
/* Whether unknown code can call a definition or a closure, or reach the cells of a `ref`. */
bool tl_escapes(const tl_flow *flow, tl_op op);
bool tl_may_alias(const tl_flow *flow, tl_value a, tl_value b);

/* holds.c */

void tl_add_holds(tl_flow *flow);
/* The value that a `load` is sure to give, which need not be in scope there; or none. */
tl_value tl_held_at(const tl_flow *flow, tl_op load);

/* readable.c */

tl_analysis *tl_add_readable(tl_flow *flow);
bool tl_may_be_read(const tl_flow *flow, tl_analysis *readable, tl_op store);

/* range.c */

/* A bool counts as 0 or 1. */
typedef struct {
  bool occurs;
  tl_bounds bounds;
} tl_int_range;

/* The lattice's meet. */
bool tl_meet_ranges(void *state, const void *other);
void tl_add_ranges(tl_flow *flow);
tl_int_range tl_range_in(const tl_flow *flow, uint32_t slot);
/* Whether the bool in a slot may have that value. */
bool tl_may_be(const tl_flow *flow, uint32_t slot, bool value);

/* elements.c */

void tl_add_element_ranges(tl_flow *flow);
tl_span tl_elements_of(const tl_flow *flow, tl_value tensor);
/* Whether the op has a formula that is typed in full, and worth following. */
bool tl_has_usable_formula(tl_module *module, tl_op op);
/* Of an op's first result. If each of its elements is one of an operand's, that is `out_operand`.
 */
tl_span tl_span_by_formula(const tl_flow *flow, tl_op op, tl_value *out_operand);

/* live.c */

/* With `whole_types`, a slot also counts as live where no pass could take it out of its type. */
tl_analysis *tl_add_liveness(tl_flow *flow, bool whole_types);
bool tl_any_live(tl_analysis *live, tl_slot_row slots);
/* Whether the op has an effect that must stay, or a live result. */
bool tl_is_needed(const tl_flow *flow, tl_analysis *live, tl_op op);

/* zero_signs.c */

tl_analysis *tl_add_zero_signs(tl_flow *flow);
/* False if each zero in the tensor may change its sign, and no output would change by a bit. */
bool tl_sign_matters(const tl_flow *flow, tl_analysis *signs, tl_value value);

#endif
