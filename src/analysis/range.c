/* range, for ints and bools: sparse and forward, with widening. A constant is a range of one. */
#include "analysis/guards.h"
#include "ir/ints.h"

static const tl_int_range any_int = {true, {INT64_MIN, INT64_MAX}}, any_bool = {true, {0, 1}},
                          any_size = {true, {0, INT64_MAX}};

static bool join(void *state, const void *other) {
  tl_int_range *own = state;
  const tl_int_range *added = other;
  if (!added->occurs) return false;
  bool lower = !own->occurs || added->bounds.low < own->bounds.low;
  bool higher = !own->occurs || added->bounds.high > own->bounds.high;
  own->occurs = true;
  if (lower) own->bounds.low = added->bounds.low;
  if (higher) own->bounds.high = added->bounds.high;
  return lower || higher;
}

bool tl_meet_ranges(void *state, const void *other) {
  tl_int_range *own = state;
  const tl_int_range *limit = other;
  if (!own->occurs) return false;
  bool raised = limit->bounds.low > own->bounds.low, cut = limit->bounds.high < own->bounds.high;
  if (raised) own->bounds.low = limit->bounds.low;
  if (cut) own->bounds.high = limit->bounds.high;
  if (!limit->occurs || own->bounds.low > own->bounds.high) *own = (tl_int_range){0};
  return raised || cut || !own->occurs;
}

static void widen(void *state, const void *before) {
  tl_bounds *bounds = &((tl_int_range *)state)->bounds;
  tl_bounds old = ((const tl_int_range *)before)->bounds;
  if (bounds->low < old.low) bounds->low = bounds->low < 0 ? INT64_MIN : 0;
  if (bounds->high > old.high) bounds->high = INT64_MAX;
}

tl_int_range tl_range_in(const tl_flow *flow, uint32_t slot) {
  return flow->range ? *(const tl_int_range *)tl_state(flow->range, slot) : any_int;
}

bool tl_may_be(const tl_flow *flow, uint32_t slot, bool value) {
  tl_int_range range = tl_range_in(flow, slot);
  return range.occurs && range.bounds.low <= value && value <= range.bounds.high;
}

static tl_int_range range_at(tl_flow *flow, tl_op op, tl_expr expr) {
  return tl_range_under(flow, tl_guard_at(flow, flow->ops[op.index].point), expr);
}

/* Of what lies in [begin, end). */
static tl_int_range between(tl_flow *flow, tl_op op, tl_expr begin, tl_expr end) {
  tl_analyzer *analyzer = flow->module->analyzer;
  tl_int_range from = range_at(flow, op, begin);
  tl_int_range to = range_at(flow, op, tl_sub(analyzer, end, tl_int(analyzer, 1)));
  from.bounds.high = INT64_MAX;
  to.bounds.low = INT64_MIN;
  tl_meet_ranges(&from, &to);
  return from;
}

static void limit_to_kind(const tl_flow *flow, uint32_t slot, tl_int_range *range) {
  if (flow->slots.items[slot].kind == TL_TYPE_BOOL) tl_meet_ranges(range, &any_bool);
}

static void limit_to_contract(tl_flow *flow, tl_op def, tl_value param, tl_int_range *range) {
  if (!tl_condition_count(flow->module, def)) return;
  tl_meet_ranges(range, &(tl_int_range){true, tl_bounds_by_contract(flow, def, param)});
}

/* A shape value is only a list of ints, and may hold a negative one. */
static bool is_size_in(const tl_module *module, const tl_type *type, tl_value value) {
  for (size_t i = 0; type && tl_has_fields(type) && i < type->count; i++) {
    if (is_size_in(module, type->items[i], value)) return true;
  }
  return type && type->kind == TL_TYPE_TENSOR && tl_stands_alone(module, type, value, false);
}

static void compute(void *user, tl_analysis *analysis, tl_op op, tl_value value, void *state) {
  tl_flow *flow = user;
  tl_module *module = flow->module;
  tl_int_range *range = state;
  tl_opcode code = tl_code(module, op);
  (void)analysis;
  if (code == TL_OP_INDEX) {
    *range = range_at(flow, op, tl_expr_of(module, op, 0));
  } else if (code == TL_OP_DEF) {
    *range = any_size;
    limit_to_contract(flow, op, value, range);
  } else if (code == TL_OP_MATCH_CAST) {
    if (is_size_in(module, tl_type_of(module, tl_result(module, op, 0)), value)) *range = any_size;
  } else if (tl_is_counted(module, op) && !tl_definer(module, value).index) {
    *range = between(flow, op, tl_expr_of(module, op, 0), tl_expr_of(module, op, 1));
  }
  limit_to_kind(flow, flow->slot_of[value.index], range);
}

static void visit_test(void *user, tl_analysis *analysis, tl_point point) {
  tl_flow *flow = user;
  tl_module *module = flow->module;
  if (point.ended.index || point.code == TL_OP_INDEX) return;
  uint32_t slot = flow->ops[point.op.index].slot;
  if (!slot) return;
  bool is_counted = tl_is_counted(module, point.op);
  tl_opcode code = tl_code(module, point.op);
  if (!is_counted && code != TL_OP_IF && code != TL_OP_CHECK) return;
  tl_expr test = tl_expr_of(module, point.op, 0);
  if (is_counted) test = tl_lt(module->analyzer, test, tl_expr_of(module, point.op, 1));
  tl_int_range range = range_at(flow, point.op, test);
  tl_raise(analysis, slot, &range, false);
}

static void carry(void *user, const tl_edge *edge, void *state) {
  tl_flow *flow = user;
  tl_int_range *range = state;
  tl_value from = flow->slots.items[edge->from].value, to = flow->slots.items[edge->to].value;
  tl_op op = flow->points.items[edge->point].op;
  if (!range->occurs) return;
  if (edge->from == TL_OUTSIDE && op.index && to.index && tl_code(flow->module, op) == TL_OP_DEF) {
    limit_to_contract(flow, op, to, range);
  } else if (from.index && tl_is_guarded(flow, tl_guard_of(flow, edge), from)) {
    *range = tl_range_under(flow, tl_guard_of(flow, edge), tl_expr_for(flow->module, from));
  }
  limit_to_kind(flow, edge->to, range);
}

void tl_add_ranges(tl_flow *flow) {
  tl_find_guards(flow);
  flow->range = tl_add_sparse(
      flow, &(tl_sparse){.lattice = {sizeof(tl_int_range), join, tl_meet_ranges, widen},
                         .kinds = 1U << TL_TYPE_INT | 1U << TL_TYPE_BOOL,
                         .unknown = &any_int,
                         .compute = compute,
                         .visit = visit_test,
                         .carry = carry,
                         .user = flow});
}
