/* Interval arithmetic answers most questions. The Analyzer is asked only where a value takes part
 * twice: in the expression, in a guard, or in the definitions that lead to a comparison. */
#include "analysis/guards.h"

#include "ir/ints.h"

/* What is further away than this is left out, so that a question's cost has a bound. */
enum { MOST_GUARDS = 24, MOST_DEFINITIONS = 6, MOST_INVOLVED = 48, MOST_LINKS = 16 };

typedef struct {
  tl_guard outer;
  tl_op op;
  bool holds; /* of a branch or a loop's test: which way it went */
  /* Made when first needed. */
  tl_expr condition;
  size_t count;
  const tl_value *values;
} guard_node;

typedef struct tl_guards {
  guard_node *nodes;
  uint32_t count;
  tl_guard *at; /* by point */
} tl_guards;

static tl_guard add_guard(tl_guards *guards, tl_guard outer, tl_op op, bool holds) {
  guards->nodes[++guards->count] = (guard_node){outer, op, holds, .count = 0};
  return (tl_guard){guards->count};
}

static void mark_region(tl_flow *flow, tl_region region, tl_guard guard) {
  tl_module *module = flow->module;
  tl_guards *guards = flow->guards;
  TL_EACH_OP (module, region, op) {
    guards->at[flow->ops[op.index].point] = guard;
    tl_op_parts parts = tl_parts(module, op);
    bool guards_inside = parts.code == TL_OP_IF || tl_is_counted(module, op) ||
                         (parts.code == TL_OP_DEF && parts.expr_count);
    for (size_t i = 0; i < parts.region_count; i++) {
      mark_region(flow, parts.regions[i], guards_inside ? add_guard(guards, guard, op, !i) : guard);
    }
    if (parts.code == TL_OP_CHECK) guard = add_guard(guards, guard, op, true);
  }
  /* At the end of a loop's test there is a guard for each outcome, of which this is the first. */
  tl_op owner = tl_owner(module, region);
  if (tl_code(module, owner) == TL_OP_WHILE &&
      tl_region_of(module, owner, 0).index == region.index) {
    tl_guard first = add_guard(guards, guard, owner, true);
    add_guard(guards, guard, owner, false);
    guard = first;
  }
  guards->at[flow->end_of[region.index]] = guard;
}

void tl_find_guards(tl_flow *flow) {
  size_t most = 1 + flow->module->regions.count;
  for (size_t i = 1; i < flow->points.count; i++) {
    most += flow->points.items[i].code == TL_OP_CHECK;
  }
  flow->guards = TL_NEW(&flow->arena, tl_guards, 1);
  flow->guards->nodes = TL_NEW(&flow->arena, guard_node, most);
  flow->guards->at = TL_NEW(&flow->arena, tl_guard, flow->points.count);
  mark_region(flow, flow->module->top, (tl_guard){0});
}

tl_guard tl_guard_at(const tl_flow *flow, uint32_t point) { return flow->guards->at[point]; }

tl_guard tl_guard_of(const tl_flow *flow, const tl_edge *edge) {
  return (tl_guard){tl_guard_at(flow, edge->point).index + (edge->when == TL_FALSE)};
}

/* Conditions. */

/* None unless the value is an INDEX or a COPY. */
static tl_expr definition_of(tl_module *module, tl_value value) {
  tl_op op = tl_definer(module, value);
  if (tl_code(module, op) == TL_OP_COPY) return tl_expr_for(module, tl_operand(module, op, 0));
  return tl_code(module, op) == TL_OP_INDEX ? tl_expr_of(module, op, 0) : (tl_expr){0};
}

/* The condition with comparisons in place of the bools that name them. */
static tl_expr spelled_out(tl_module *module, tl_expr condition, int *links) {
  tl_analyzer *analyzer = module->analyzer;
  tl_expr_kind kind = tl_kind_of(analyzer, condition);
  if (--*links < 0) return condition;
  if (kind == TL_EXPR_NOT || kind == TL_EXPR_AND || kind == TL_EXPR_OR) {
    tl_expr first = spelled_out(module, tl_arg(analyzer, condition, 0), links);
    if (kind == TL_EXPR_NOT) return tl_not(analyzer, first);
    tl_expr second = spelled_out(module, tl_arg(analyzer, condition, 1), links);
    return (kind == TL_EXPR_AND ? tl_and : tl_or)(analyzer, first, second);
  }
  tl_value named = tl_named_by(module, condition);
  tl_expr definition = named.index ? definition_of(module, named) : (tl_expr){0};
  if (!definition.index || !tl_is_condition(analyzer, definition)) return condition;
  return spelled_out(module, definition, links);
}

static tl_expr condition_of(tl_module *module, const guard_node *guard) {
  tl_analyzer *analyzer = module->analyzer;
  tl_op_parts parts = tl_parts(module, guard->op);
  tl_expr condition = tl_bool(analyzer, true);
  if (tl_is_counted(module, guard->op)) {
    tl_expr counter = tl_variable_for(module, tl_param(module, parts.regions[0], 0));
    return tl_and(analyzer, tl_le(analyzer, parts.exprs[0], counter),
                  tl_lt(analyzer, counter, parts.exprs[1]));
  }
  if (parts.code == TL_OP_WHILE) {
    condition = tl_condition_for(module, tl_yield(module, parts.regions[0], 0));
  }
  for (size_t i = 0; i < parts.expr_count; i++) {
    condition = tl_and(analyzer, condition, parts.exprs[i]);
  }
  condition = spelled_out(module, condition, &(int){MOST_LINKS});
  return guard->holds ? condition : tl_not(analyzer, condition);
}

/* The values that a question is about. */
typedef struct {
  tl_flow *flow;
  size_t count;
  tl_value values[MOST_INVOLVED];
  bool repeats, never_occurs;
} involved;

static bool involves(const involved *set, tl_value value) {
  for (size_t i = 0; i < set->count; i++) {
    if (tl_same_value(set->values[i], value)) return true;
  }
  return false;
}

static void involve(involved *set, tl_value value) {
  if (involves(set, value)) {
    set->repeats = true;
  } else if (set->count < MOST_INVOLVED) {
    set->values[set->count++] = value;
  }
}

static void involve_mentions(involved *set, tl_expr expr) {
  tl_value_list *mentions = &set->flow->scratch;
  tl_expr_mentions(set->flow->module, &expr, 1, mentions);
  for (size_t i = 0; i < mentions->count; i++) involve(set, mentions->items[i]);
  mentions->count = 0;
}

/* Other definitions cost the Analyzer much, and seldom decide a comparison. */
static bool is_offset(const tl_analyzer *analyzer, tl_expr definition) {
  tl_expr_kind kind = tl_kind_of(analyzer, definition);
  return kind == TL_EXPR_VAR || kind == TL_EXPR_ADD || kind == TL_EXPR_SUB;
}

/* Involves what the nearest definitions mention, and returns that those definitions hold. */
static tl_expr involve_definitions(involved *set) {
  tl_module *module = set->flow->module;
  tl_analyzer *analyzer = module->analyzer;
  tl_expr all = tl_bool(analyzer, true);
  for (size_t i = 0, found = 0; i < set->count && found < MOST_DEFINITIONS; i++) {
    tl_expr definition = definition_of(module, set->values[i]);
    if (!definition.index || !is_offset(analyzer, definition)) continue;
    found++;
    involve_mentions(set, definition);
    all =
        tl_and(analyzer, all, tl_eq(analyzer, tl_variable_for(module, set->values[i]), definition));
  }
  return all;
}

static const guard_node *node_of(tl_flow *flow, tl_guard guard) {
  guard_node *node = &flow->guards->nodes[guard.index];
  if (node->condition.index) return node;
  involved set = {.flow = flow};
  node->condition = condition_of(flow->module, node);
  involve_mentions(&set, node->condition);
  if (!tl_is_counted(flow->module, node->op)) {
    node->condition = tl_and(flow->module->analyzer, node->condition, involve_definitions(&set));
  }
  node->count = set.count;
  node->values = TL_COPY(&flow->arena, set.values, set.count);
  return node;
}

/* A counter's own range has all that its loop's guard says of it alone. */
static bool bears_on(const tl_flow *flow, const guard_node *node, const involved *set) {
  size_t shared = 0;
  for (size_t i = 0; i < node->count; i++) shared += involves(set, node->values[i]);
  return shared > tl_is_counted(flow->module, node->op);
}

/* Involves the guards that bear on the set, and returns how many there are. */
static size_t involve_guards(involved *set, tl_guard guard, tl_expr *out_conditions) {
  size_t count = 0;
  for (int step = 0; guard.index && step < MOST_GUARDS; step++) {
    const guard_node *node = node_of(set->flow, guard);
    guard = node->outer;
    if (!bears_on(set->flow, node, set)) continue;
    for (size_t i = 0; i < node->count; i++) involve(set, node->values[i]);
    out_conditions[count++] = node->condition;
  }
  return count;
}

bool tl_is_guarded(tl_flow *flow, tl_guard guard, tl_value value) {
  tl_expr conditions[MOST_GUARDS];
  return guard.index && involve_guards(&(involved){flow, 1, .values = {value}}, guard, conditions);
}

/* Ranges. */

static tl_bounds present_bounds(void *user, tl_expr var) {
  involved *set = user;
  tl_value value = tl_value_of(set->flow->module, var);
  tl_int_range range = tl_range_in(set->flow, set->flow->slot_of[value.index]);
  set->never_occurs |= !range.occurs;
  involve(set, value);
  return range.bounds;
}

static void assume_ranges(involved *set) {
  tl_module *module = set->flow->module;
  tl_analyzer *analyzer = module->analyzer;
  for (size_t i = 0; i < set->count; i++) {
    tl_expr var = tl_variable_for(module, set->values[i]);
    tl_bounds bounds = present_bounds(set, var);
    if (bounds.low > INT64_MIN) {
      tl_assume(analyzer, tl_le(analyzer, tl_int(analyzer, bounds.low), var));
    }
    if (bounds.high < INT64_MAX) {
      tl_assume(analyzer, tl_le(analyzer, var, tl_int(analyzer, bounds.high)));
    }
  }
}

tl_int_range tl_range_under(tl_flow *flow, tl_guard guard, tl_expr expr) {
  tl_module *module = flow->module;
  tl_analyzer *analyzer = module->analyzer;
  involved set;
  set.flow = flow;
  set.count = 0;
  set.repeats = set.never_occurs = false;
  tl_int_range range = {true, tl_bounds_given(analyzer, expr, present_bounds, &set)};
  if (set.never_occurs) return (tl_int_range){0};
  if (range.bounds.low == range.bounds.high) return range;
  tl_expr conditions[MOST_GUARDS + 1];
  size_t count = 0;
  if (tl_is_condition(analyzer, expr)) {
    tl_expr comparisons = spelled_out(module, expr, &(int){MOST_LINKS});
    if (!tl_same(comparisons, expr)) set.count = 0, involve_mentions(&set, comparisons);
    expr = comparisons;
    conditions[count++] = involve_definitions(&set);
  }
  count += involve_guards(&set, guard, conditions + count);
  if (!set.repeats) return range;
  tl_enter_scope(analyzer);
  assume_ranges(&set);
  for (size_t i = 0; i < count; i++) tl_assume(analyzer, conditions[i]);
  tl_meet_ranges(&range, &(tl_int_range){!set.never_occurs, tl_bounds_of(analyzer, expr)});
  tl_leave_scope(analyzer);
  return range;
}

tl_bounds tl_bounds_by_contract(tl_flow *flow, tl_op def, tl_value param) {
  tl_module *module = flow->module;
  tl_enter_region(module, tl_body(module, def));
  tl_bounds bounds = tl_bounds_of(module->analyzer, tl_expr_for(module, param));
  tl_leave_scope(module->analyzer);
  return bounds;
}
