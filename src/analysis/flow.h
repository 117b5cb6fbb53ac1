/* A typed module as the solver's drivers see it: points, slots, and the edges between them.
 *
 * A point is just before an op, or at the end of a region. Points are numbered in the order of the
 * text. A slot is a value, or a field of one: tuples are followed field by field. Some ops have
 * slots of their own: a function for what it returns, a `ref` for what its cells hold, and a
 * branch, a check or a counted loop for its test. Point 0 and slot 0 are the world outside.
 *
 * The module must not change while a flow is solved. */
#ifndef TL_ANALYSIS_FLOW_H
#define TL_ANALYSIS_FLOW_H

#include "analysis/solver.h"
#include "ir/function.h"
#include "ir/regions.h"

enum { TL_OUTSIDE = 0 };

typedef struct {
  tl_op op;
  tl_region ended; /* a region of `op`, or none for the point before it */
  /* These spare a walk the op itself, which is large and seldom in the cache. */
  tl_opcode code;
  uint32_t after; /* of a point before an op: the next in its region */
} tl_point;

/* Some slots in a row, and the type whose fields they are. */
typedef struct {
  uint32_t first;
  const tl_type *type;
} tl_slot_row;

typedef struct {
  uint32_t point, slot;
  tl_op callee;
  bool is_open;  /* of a definition: it has callers that the flow does not show */
  bool is_named; /* of a definition: it is used as a value */
} tl_op_place;

typedef struct {
  tl_value value; /* if the slot is all of one */
  tl_type_kind kind;
} tl_slot_info;

typedef struct tl_flow {
  tl_module *module;
  tl_solver *solver;
  tl_arena arena;
  TL_LIST(tl_point) points;
  TL_LIST(tl_slot_info) slots;
  unsigned kinds;                             /* bit k: some slot's type is of kind k */
  size_t op_count, value_count, region_count; /* of the module, when the flow was made */
  tl_op_place *ops;
  uint32_t *slot_of; /* by value */
  uint32_t *end_of;  /* by region */
  tl_value_list free_values;
  tl_value_list scratch; /* for a task, which leaves it empty */

  /* What the edges depend on; see analysis/analyses.h. Without these every region runs, and every
   * function value and reference comes from outside and goes there. */
  tl_analysis *reached, *escaped, *callees, *points_to, *holds, *range, *elements;
  struct tl_stores *stores;
  struct tl_guards *guards;
} tl_flow;

tl_flow *tl_new_flow(tl_module *module, uint64_t shuffle);
void tl_free_flow(tl_flow *flow);
/* False if the module has gained ops or values since. */
bool tl_is_current(const tl_flow *flow);

/* How many slots a value of the type has: at least one. */
uint32_t tl_width(const tl_type *type);
tl_slot_row tl_slots_of(const tl_flow *flow, tl_value value);
tl_slot_row tl_own_slots(const tl_flow *flow, tl_op op);
static inline bool tl_has_fields(const tl_type *type) {
  return type->kind == TL_TYPE_TUPLE && type->count;
}
tl_slot_row tl_field_slots(tl_slot_row tuple, size_t field);

static inline const tl_region_flow *tl_flow_of(const tl_module *module, tl_op op) {
  return tl_opcode_of(tl_code(module, op))->flow;
}
/* Whether its region's first parameter runs over [exprs[0], exprs[1]). */
bool tl_is_counted(const tl_module *module, tl_op op);
/* How many parameters of a definition or a closure are not its arguments. */
size_t tl_hidden_params(const tl_module *module, tl_op function);

/* Edges. Listing them reads other analyses, and so subscribes to them. */

typedef struct {
  uint32_t point; /* to which the edge belongs */
  uint32_t from, to;
  tl_truth when; /* from the end of a loop's test: what the test gave */
  bool closes_cycle;
} tl_edge;

typedef struct {
  tl_flow *flow;
  bool forward;
  void (*visit)(void *user, const tl_edge *edge);
  void *user;
} tl_edge_visitor;

/* Visits each way in which a value passes unchanged from one slot to another, at a point. */
void tl_value_edges(const tl_edge_visitor *visitor, uint32_t point);
/* The first result that no edge leads to. The op computes it, and those after it. */
size_t tl_first_computed(const tl_module *module, tl_op op);
/* How many leading parameters of the op's region no edge leads to. */
size_t tl_computed_params(const tl_module *module, tl_op op, tl_region region);
/* The first operand that the op only passes on, along edges, as it does those after it. */
size_t tl_first_passed(const tl_module *module, tl_op op);
/* Appends what is used at a point other than by being passed on: operands, a loop's test, the terms
 * of a reduction, and mentions. Unlike tl_uses, it counts mentions of what the op defines. */
void tl_own_uses(tl_module *module, tl_point point, tl_value_list *out);

#endif
