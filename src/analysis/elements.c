/* range, for the elements of tensors: sparse and forward, with widening. An operator's transfer
 * function is its own formula. */
#include "analysis/analyses.h"
#include "ops/call.h"

#include <math.h>

static bool meet(void *state, const void *other) {
  tl_span *own = state, old = *own;
  const tl_span *limit = other;
  if (!own->occurs || !limit->occurs) return false;
  tl_span both = {true, old.may_be_nan && limit->may_be_nan, fmax(old.low, limit->low),
                  fmin(old.high, limit->high)};
  if (both.low > both.high) return false;
  *own = both;
  return both.low > old.low || both.high < old.high || both.may_be_nan != old.may_be_nan;
}

static void widen(void *state, const void *before) {
  tl_span *own = state;
  const tl_span *old = before;
  if (own->low < old->low) own->low = own->low < 0 ? -INFINITY : 0;
  if (own->high > old->high) own->high = INFINITY;
}

tl_span tl_elements_of(const tl_flow *flow, tl_value tensor) {
  tl_span span = *(const tl_span *)tl_state(flow->elements, flow->slot_of[tensor.index]);
  const tl_type *type = tl_type_of(flow->module, tensor);
  if (!type || !type->dtype) return span;
  tl_span of_type = tl_span_of_dtype(type->dtype);
  meet(&span, &of_type);
  return span;
}

static tl_span operand_span(void *user, tl_value tensor) { return tl_elements_of(user, tensor); }

static bool is_plain(const tl_module *module, tl_value value) {
  const tl_type *type = tl_type_of(module, value);
  return !value.index || (type && tl_is_plain_tensor(type));
}

bool tl_has_usable_formula(tl_module *module, tl_op op) {
  const tl_operator *row = tl_row_of(module, op);
  if (!row || !row->formula || !is_plain(module, tl_result(module, op, 0))) return false;
  for (size_t i = 0; i < tl_parts(module, op).operand_count; i++) {
    if (!is_plain(module, tl_operand(module, op, i))) return false;
  }
  /* Sums of products keep no bounds, and have the largest formulas. */
  if (row->fusion == TL_ANCHOR && !tl_is_operator(module, op, TL_MaxPool)) return false;
  while (tl_code(module, op) != TL_OP_DEF) op = tl_owner(module, tl_parent(module, op));
  return !tl_is_polymorphic(module, op);
}

tl_span tl_span_by_formula(const tl_flow *flow, tl_op op, tl_value *out_operand) {
  tl_module *module = flow->module;
  *out_operand = (tl_value){0};
  if (!tl_has_usable_formula(module, op)) return tl_span_of_dtype(TL_F64);
  for (size_t i = 0; i < tl_parts(module, op).operand_count; i++) {
    tl_value operand = tl_operand(module, op, i);
    if (operand.index && !tl_elements_of(flow, operand).occurs) return (tl_span){0};
  }
  tl_region formula = tl_formula_region(module, op);
  tl_span span = tl_span_of(&(tl_span_source){module, operand_span, (void *)flow},
                            tl_yield(module, formula, 0), out_operand);
  tl_erase_region(module, formula);
  return span;
}

static void compute(void *user, tl_analysis *analysis, tl_op op, tl_value value, void *state) {
  const tl_flow *flow = user;
  const tl_tensor *constant = tl_constant_of(flow->module, value);
  (void)analysis;
  if (constant) {
    *(tl_span *)state = tl_span_of_tensor(constant);
  } else if (tl_same_value(value, tl_result(flow->module, op, 0))) {
    *(tl_span *)state = tl_span_by_formula(flow, op, &(tl_value){0});
  }
}

void tl_add_element_ranges(tl_flow *flow) {
  tl_span anything = tl_span_of_dtype(TL_F64);
  flow->elements =
      tl_add_sparse(flow, &(tl_sparse){.lattice = {sizeof(tl_span), tl_join_spans, meet, widen},
                                       .kinds = 1U << TL_TYPE_TENSOR | 1U << TL_TYPE_SHAPE,
                                       .unknown = &anything,
                                       .compute = compute,
                                       .user = flow});
}
