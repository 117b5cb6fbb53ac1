/* A backward analysis learns the sizes that checks and casts insist on, and a forward one those
 * that follow from them. Each reads the other: a size that is learnt going forward can settle the
 * other side of a check. Both start from "unknown", and only fill gaps. */
#include "analysis/shapes.h"

#include "analysis/analyses.h"
#include "analysis/call_graph.h"
#include "ir/ints.h"
#include "ir/require.h"

/* By axis: 1 more than the size, or 0. An int that is a size has one axis. */
typedef struct {
  int64_t known[TL_MAX_RANK];
} sizes;

typedef struct {
  tl_flow *flow;
  tl_module *module;
  tl_analysis *needed, *implied;
} shaper;

/* Of what a branch or a loop asks for, only the first conditions are followed out of it. */
enum { UNKNOWN = -1, MOST_DEMANDS = 24 };

static bool fill_gaps(void *state, const void *other) {
  sizes *own = state;
  const sizes *added = other;
  bool changed = false;
  for (int axis = 0; axis < TL_MAX_RANK; axis++) {
    if (own->known[axis] || !added->known[axis]) continue;
    own->known[axis] = added->known[axis];
    changed = true;
  }
  return changed;
}

static int64_t learnt(const shaper *self, tl_value value, int axis) {
  uint32_t slot = self->flow->slot_of[value.index];
  int64_t needed = ((const sizes *)tl_state(self->needed, slot))->known[axis];
  return (needed ? needed : ((const sizes *)tl_state(self->implied, slot))->known[axis]) - 1;
}

static void note(const shaper *self, tl_analysis *analysis, tl_value value, int axis,
                 int64_t size) {
  sizes state = {{0}};
  if (size < 0 || size == INT64_MAX) return;
  state.known[axis] = size + 1;
  tl_raise(analysis, self->flow->slot_of[value.index], &state, false);
}

static tl_expr number_for(void *user, tl_expr var) {
  const shaper *self = user;
  int64_t size = learnt(self, tl_value_of(self->module, var), 0);
  return size == UNKNOWN ? (tl_expr){0} : tl_int(self->module->analyzer, size);
}

static tl_expr with_numbers(const shaper *self, tl_expr expr) {
  return tl_substitute(self->module->analyzer, expr, number_for, (void *)self);
}

static int64_t only_value(const shaper *self, tl_expr expr) {
  tl_bounds bounds = tl_bounds_of(self->module->analyzer, expr);
  return bounds.low == bounds.high && bounds.low >= 0 ? bounds.low : UNKNOWN;
}

/* 0 for what is no tensor of known rank. */
static int rank_of(const shaper *self, tl_value value) {
  const tl_type *type = tl_slots_of(self->flow, value).type;
  return type->kind == TL_TYPE_TENSOR ? type->rank : 0;
}

static tl_expr dim_of(const shaper *self, tl_value value, int axis) {
  return tl_type_of(self->module, value)->dims[axis];
}

static int64_t size_of(const shaper *self, tl_value value, int axis) {
  if (axis >= rank_of(self, value)) return UNKNOWN;
  tl_expr dim = dim_of(self, value, axis);
  int64_t size = dim.index ? only_value(self, with_numbers(self, dim)) : UNKNOWN;
  return size == UNKNOWN ? learnt(self, value, axis) : size;
}

/* Backward. */

static tl_region outside_blocks(const tl_module *module, tl_region region) {
  while (tl_code(module, tl_owner(module, region)) == TL_OP_DATAFLOW) {
    region = tl_parent(module, tl_owner(module, region));
  }
  return region;
}

/* Whether all of the region runs whenever the value has been computed. */
static bool surely_follows(const tl_module *module, tl_region region, tl_value value) {
  tl_region home = tl_home(module, value);
  return home.index && outside_blocks(module, home).index == outside_blocks(module, region).index;
}

static void insist_on(const shaper *self, tl_op op, tl_expr condition) {
  tl_module *module = self->module;
  tl_region region = tl_code(module, op) == TL_OP_DEF ? tl_body(module, op) : tl_parent(module, op);
  tl_value_list unknowns = {0};
  condition = with_numbers(self, condition);
  tl_expr_mentions(module, &condition, 1, &unknowns);
  tl_enter_scope(module->analyzer);
  tl_assume(module->analyzer, condition);
  for (size_t i = 0; i < unknowns.count; i++) {
    tl_value value = unknowns.items[i];
    if (!surely_follows(module, region, value)) continue;
    note(self, self->needed, value, 0, only_value(self, tl_variable_for(module, value)));
  }
  tl_leave_scope(module->analyzer);
  TL_LIST_FREE(module->context, &unknowns);
}

/* A condition without which an op fails. */
typedef struct {
  tl_expr condition;
  tl_op asker;
} demand;
typedef TL_LIST(demand) demand_list;

/* In the region the op makes `to` of `from`, so what is known of the one's sizes is needed of the
 * other's. */
static void pass_back(const shaper *self, tl_op op, tl_region region, tl_value from, tl_value to,
                      demand_list *out) {
  tl_analyzer *analyzer = self->module->analyzer;
  for (int axis = 0; axis < rank_of(self, from); axis++) {
    int64_t size = size_of(self, to, axis);
    tl_expr dim = dim_of(self, from, axis);
    if (size == UNKNOWN) continue;
    if (!dim.index) {
      bool is_solving = tl_running(self->flow->solver);
      if (is_solving && surely_follows(self->module, region, from)) {
        note(self, self->needed, from, axis, size);
      }
    } else if (!tl_is_int(analyzer, dim, size)) {
      TL_PUSH(self->module->context, out,
              (demand){tl_eq(analyzer, dim, tl_int(analyzer, size)), op});
    }
  }
}

static void find_demands(const shaper *self, tl_op op, demand_list *out);

static void find_demands_inside(const shaper *self, tl_op op, size_t which, demand_list *out) {
  tl_module *module = self->module;
  tl_region region = tl_region_of(module, op, which);
  TL_EACH_OP (module, region, inner) find_demands(self, inner, out);
  for (size_t i = 0; tl_code(module, op) != TL_OP_LOOP && i < tl_yield_count(module, region); i++) {
    pass_back(self, op, region, tl_yield(module, region, i), tl_result(module, op, i), out);
  }
}

static bool is_about_outside(const shaper *self, tl_op op, tl_expr condition) {
  tl_module *module = self->module;
  tl_value_list ints = {0};
  tl_expr_mentions(module, &condition, 1, &ints);
  bool outside = true;
  for (size_t i = 0; i < ints.count; i++) {
    outside &= tl_encloses(module, tl_home(module, ints.items[i]), tl_parent(module, op));
  }
  TL_LIST_FREE(module->context, &ints);
  return outside;
}

/* Adds those of `own` that are about values outside the op and, if there are `others`, that these
 * imply too. */
static void lift(const shaper *self, tl_op op, const demand_list *own, const demand_list *others,
                 demand_list *out) {
  tl_analyzer *analyzer = self->module->analyzer;
  tl_enter_scope(analyzer);
  for (size_t i = 0; others && i < others->count && i < MOST_DEMANDS; i++) {
    tl_assume(analyzer, others->items[i].condition);
  }
  for (size_t i = 0; i < own->count && i < MOST_DEMANDS; i++) {
    demand next = own->items[i];
    if (!is_about_outside(self, op, next.condition)) continue;
    if (!others || tl_proves(analyzer, next.condition)) TL_PUSH(self->module->context, out, next);
  }
  tl_leave_scope(analyzer);
}

static void find_demands_of_branches(const shaper *self, tl_op op, demand_list *out) {
  demand_list sides[2] = {{0}};
  for (size_t i = 0; i < 2; i++) find_demands_inside(self, op, i, &sides[i]);
  for (size_t i = 0; i < 2 && sides[0].count && sides[1].count; i++) {
    lift(self, op, &sides[i], &sides[!i], out);
  }
  for (size_t i = 0; i < 2; i++) TL_LIST_FREE(self->module->context, &sides[i]);
}

static void find_demands_of_loop(const shaper *self, tl_op op, demand_list *out) {
  tl_module *module = self->module;
  tl_expr starts = tl_lt(module->analyzer, tl_expr_of(module, op, 0), tl_expr_of(module, op, 1));
  if (!tl_proves(module->analyzer, with_numbers(self, tl_unfold(module, starts)))) return;
  demand_list body = {0};
  find_demands_inside(self, op, 0, &body);
  lift(self, op, &body, NULL, out);
  TL_LIST_FREE(module->context, &body);
}

/* What every run of the op asks for, whichever way it goes. */
static void find_demands(const shaper *self, tl_op op, demand_list *out) {
  tl_module *module = self->module;
  tl_op_parts parts = tl_parts(module, op);
  switch (parts.code) {
  case TL_OP_DEF:
  case TL_OP_CHECK:
    for (size_t i = 0; i < parts.expr_count; i++) {
      TL_PUSH(module->context, out, (demand){tl_unfold(module, parts.exprs[i]), op});
    }
    break;
  case TL_OP_MATCH_CAST:
  case TL_OP_COPY:
    pass_back(self, op, tl_parent(module, op), tl_operand(module, op, 0), tl_result(module, op, 0),
              out);
    break;
  case TL_OP_CALL:
    for (size_t i = 0; i < parts.operand_count; i++) {
      tl_value param = tl_input(module, self->flow->ops[op.index].callee, i);
      pass_back(self, op, tl_parent(module, op), tl_operand(module, op, i), param, out);
    }
    break;
  case TL_OP_DATAFLOW: find_demands_inside(self, op, 0, out); break;
  case TL_OP_IF: find_demands_of_branches(self, op, out); break;
  case TL_OP_LOOP: find_demands_of_loop(self, op, out); break;
  default: break;
  }
}

static void visit_backward(void *user, tl_analysis *analysis, uint32_t point) {
  const shaper *self = user;
  tl_point at = self->flow->points.items[point];
  demand_list demands = {0};
  (void)analysis;
  if (!at.ended.index) find_demands(self, at.op, &demands);
  for (size_t i = 0; i < demands.count; i++) insist_on(self, at.op, demands.items[i].condition);
  TL_LIST_FREE(self->module->context, &demands);
}

/* Forward. */

/* `to` is one or the other of two values. */
static void pass_on(const shaper *self, tl_value first, tl_value second, tl_value to) {
  for (int axis = 0; axis < rank_of(self, to); axis++) {
    int64_t size = size_of(self, first, axis);
    if (size != size_of(self, second, axis)) continue;
    note(self, self->implied, to, axis, size);
    tl_expr dim = dim_of(self, to, axis);
    if (!dim.index || tl_kind_of(self->module->analyzer, dim) != TL_EXPR_VAR) continue;
    tl_value name = tl_value_of(self->module, dim);
    if (tl_definer(self->module, name).index == tl_definer(self->module, to).index) {
      note(self, self->implied, name, 0, size);
    }
  }
}

/* The value that result `position` of an op is, as seen from its first or its last region. */
static tl_value source_of(const shaper *self, tl_op op, size_t position, bool last) {
  tl_module *module = self->module;
  tl_op callee = self->flow->ops[op.index].callee;
  switch (tl_code(module, op)) {
  case TL_OP_MATCH_CAST:
  case TL_OP_COPY: return tl_operand(module, op, position);
  case TL_OP_CALL:
    return tl_output_count(module, callee) == 1 ? tl_output(module, callee, 0) : (tl_value){0};
  case TL_OP_IF: return tl_yield(module, tl_region_of(module, op, last), position);
  case TL_OP_DATAFLOW: return tl_yield(module, tl_region_of(module, op, 0), position);
  default: return (tl_value){0};
  }
}

static void visit_forward(void *user, tl_analysis *analysis, uint32_t point) {
  const shaper *self = user;
  tl_op op = self->flow->points.items[point].op;
  (void)analysis;
  for (size_t i = 0; i < tl_parts(self->module, op).result_count; i++) {
    tl_value first = source_of(self, op, i, false);
    if (!first.index) continue;
    pass_on(self, first, source_of(self, op, i, true), tl_result(self->module, op, i));
  }
}

/* Inference makes a generic of each `?` in a signature. */
static tl_expr as_written(const tl_module *module, tl_expr dim) {
  if (!dim.index || tl_kind_of(module->analyzer, dim) != TL_EXPR_VAR) return dim;
  tl_value value = tl_value_of(module, dim);
  return tl_name_of(module, value) || tl_definer(module, value).index ? dim : (tl_expr){0};
}

static const tl_type *sharper_type(const shaper *self, tl_value value) {
  tl_expr dims[TL_MAX_RANK];
  tl_type type = *tl_type_of(self->module, value);
  for (int axis = 0; axis < type.rank; axis++) {
    int64_t size = size_of(self, value, axis);
    dims[axis] = size == UNKNOWN ? as_written(self->module, type.dims[axis])
                                 : tl_int(self->module->analyzer, size);
  }
  type.dims = TL_COPY(&self->module->arena, dims, (size_t)type.rank);
  return tl_new_type(self->module, type);
}

static void solve(shaper *self, tl_module *module) {
  *self = (shaper){tl_new_flow(module, 0), module, NULL, NULL};
  tl_walk walk = {{sizeof(sizes), .join = fill_gaps}, self->flow->slots.count, .user = self};
  walk.visit = visit_forward;
  self->implied = tl_add_walk(self->flow, &walk);
  walk.visit = visit_backward;
  walk.backward = true;
  self->needed = tl_add_walk(self->flow, &walk);
  tl_solve(self->flow->solver);
}

void tl_sharpen_types(tl_module *module) {
  shaper self;
  solve(&self, module);
  for (size_t slot = 1; slot < self.flow->slots.count; slot++) {
    tl_value value = self.flow->slots.items[slot].value;
    if (value.index && rank_of(&self, value))
      tl_set_type(module, value, sharper_type(&self, value));
  }
  tl_free_flow(self.flow);
}

/* The contract. */

static tl_expr number_for_local(void *user, tl_expr var) {
  const shaper *self = user;
  bool is_local = tl_definer(self->module, tl_value_of(self->module, var)).index;
  return is_local ? number_for(user, var) : (tl_expr){0};
}

/* One that never holds is left to fail where it stands. */
static void add_to_contract(const shaper *self, tl_op def, demand asked) {
  tl_module *module = self->module;
  tl_analyzer *analyzer = module->analyzer;
  tl_expr condition = tl_substitute(analyzer, asked.condition, number_for_local, (void *)self);
  if (!tl_is_on_parameters(module, def, condition)) return;
  if (tl_condition_count(module, def) >= TL_MAX_CONDITIONS) return;
  if (tl_decide(analyzer, condition) != TL_UNKNOWN) return;
  const tl_attr *what = tl_find_attr(module, asked.asker, "what");
  const char *reason = what ? what->strings[0]
                            : tl_arena_format(&module->arena, "%s: what follows needs this size",
                                              tl_origin_of(module, asked.asker));
  tl_add_condition(module, def, tl_simplify(analyzer, condition), reason);
  tl_assume(analyzer, condition);
}

void tl_sharpen_contract(tl_module *module) {
  tl_op def = tl_main_function(module);
  if (!tl_has_ops(module, TL_CODE(CHECK) | TL_CODE(MATCH_CAST)) || tl_is_named(module, def)) return;
  shaper self;
  solve(&self, module);
  demand_list demands = {0};
  size_t before = tl_condition_count(module, def);
  tl_enter_region(module, tl_body(module, def));
  TL_EACH_OP (module, tl_body(module, def), op) find_demands(&self, op, &demands);
  for (size_t i = 0; i < demands.count; i++) add_to_contract(&self, def, demands.items[i]);
  tl_leave_scope(module->analyzer);
  if (tl_condition_count(module, def) > before) tl_prune_contract(module, def);
  TL_LIST_FREE(module->context, &demands);
  tl_free_flow(self.flow);
}
