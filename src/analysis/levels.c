/* The few values that a tensor's elements may have: sparse and forward. An operator's transfer
 * function is its formula, run on each combination of them.
 *
 * A level must be right to the last bit, whatever the C compiler contracts and later passes
 * regroup. So a step on reals counts only where it does not round. */
#include "analysis/analyses.h"
#include "analysis/layout.h"
#include "ops/call.h"

#include <math.h>
#include <string.h>

enum { MOST_OPS = 256 };

static const tl_levels many = {.are_many = true};

static tl_number canonical(tl_dtype dtype, tl_number number) {
  return tl_is_real(dtype) && isnan(number.real) ? (tl_number){.real = NAN} : number;
}

size_t tl_level_of(const tl_levels *levels, tl_dtype dtype, tl_number number) {
  size_t at = 0;
  number = canonical(dtype, number);
  while (at < levels->count && levels->items[at].natural != number.natural) at++;
  return at;
}

static bool add_level(tl_levels *levels, tl_number number) {
  size_t at = 0;
  while (at < levels->count && levels->items[at].natural < number.natural) at++;
  if (levels->are_many || (at < levels->count && levels->items[at].natural == number.natural)) {
    return false;
  }
  if (levels->count == TL_MOST_LEVELS) {
    *levels = many;
    return true;
  }
  memmove(&levels->items[at + 1], &levels->items[at], (levels->count++ - at) * sizeof number);
  levels->items[at] = number;
  return true;
}

static bool join(void *state, const void *other) {
  tl_levels *own = state;
  const tl_levels *added = other;
  bool changed = added->are_many && !own->are_many;
  if (changed) *own = many;
  for (size_t i = 0; i < added->count; i++) changed |= add_level(own, added->items[i]);
  return changed;
}

static tl_levels any_of(tl_dtype dtype) {
  return dtype == TL_BOOL ? (tl_levels){.count = 2, .items = {{.natural = 0}, {.natural = 1}}}
                          : many;
}

/* Formulas. */

typedef struct {
  const tl_flow *flow;
  tl_analysis *levels;
  int fuel;
} evaluator;

static tl_levels levels_of(evaluator *self, tl_value element);

static bool is_exact_on_reals(tl_primitive_id id) {
  switch (id) {
  case TL_P_add:
  case TL_P_sub:
  case TL_P_mul:
  case TL_P_neg:
  case TL_P_abs:
  case TL_P_min:
  case TL_P_max:
  case TL_P_floor:
  case TL_P_ceil:
  case TL_P_round: return true;
  default: return tl_primitive_row(id)->result != TL_SAME;
  }
}

/* Whether a real that was computed in f64 is one of the type, and so has not been rounded. */
static bool needs_no_rounding(tl_dtype dtype, tl_number number) {
  tl_dtype narrow = dtype == TL_F64 ? TL_F32 : dtype;
  return !tl_is_real(dtype) || isnan(number.real) ||
         tl_fit_number(narrow, number).natural == number.natural;
}

static tl_levels of_primitive(evaluator *self, tl_op op, tl_dtype dtype) {
  tl_module *module = self->flow->module;
  tl_primitive_id id = (tl_primitive_id)tl_parts(module, op).variant;
  const tl_primitive *row = tl_primitive_row(id);
  tl_dtype from = tl_dtype_in(module, tl_operand(module, op, 0));
  tl_levels a = levels_of(self, tl_operand(module, op, 0)), all = {0};
  tl_levels b = row->arity > 1 ? levels_of(self, tl_operand(module, op, 1)) : a;
  if (id == TL_P_select) {
    join(&a, &b);
    return a;
  }
  if (a.are_many || b.are_many || (tl_is_real(from) && !is_exact_on_reals(id)))
    return any_of(dtype);
  for (size_t i = 0; i < (size_t)a.count * b.count; i++) {
    const tl_number *operands[] = {&a.items[i / b.count], &b.items[i % b.count]};
    tl_number result;
    row->compute[tl_dtype_of(from)->number_class](1, operands, &result);
    if (!needs_no_rounding(dtype, result)) return many;
    add_level(&all, canonical(dtype, tl_fit_number(dtype, result)));
  }
  return all;
}

static tl_levels of_conversion(evaluator *self, tl_value operand, tl_dtype to) {
  tl_dtype from = tl_dtype_in(self->flow->module, operand);
  tl_levels given = levels_of(self, operand), all = {0};
  if (given.are_many) return any_of(to);
  for (size_t i = 0; i < given.count; i++) {
    if (!needs_no_rounding(to, tl_cast_number(from, TL_F64, given.items[i]))) return many;
    add_level(&all, canonical(to, tl_cast_number(from, to, given.items[i])));
  }
  return all;
}

static tl_levels of_tensor(const evaluator *self, tl_value tensor) {
  const tl_levels *levels = tl_state(self->levels, self->flow->slot_of[tensor.index]);
  return levels->are_many ? any_of(tl_dtype_in(self->flow->module, tensor)) : *levels;
}

static tl_levels levels_of(evaluator *self, tl_value element) {
  tl_module *module = self->flow->module;
  tl_op op = tl_definer(module, element);
  tl_dtype dtype = tl_dtype_in(module, element);
  tl_number number;
  if (tl_as_literal(module, element, &number)) {
    return (tl_levels){.count = 1, .items = {canonical(dtype, number)}};
  }
  if (--self->fuel < 0) return any_of(dtype);
  switch (tl_code(module, op)) {
  case TL_OP_PRIMITIVE: return of_primitive(self, op, dtype);
  case TL_OP_CONVERT: return of_conversion(self, tl_operand(module, op, 0), dtype);
  case TL_OP_LOAD: return of_tensor(self, tl_operand(module, op, 0));
  case TL_OP_IF: {
    size_t which = element.index - tl_result(module, op, 0).index;
    tl_levels first = levels_of(self, tl_yield(module, tl_region_of(module, op, 0), which));
    tl_levels second = levels_of(self, tl_yield(module, tl_region_of(module, op, 1), which));
    join(&first, &second);
    return first;
  }
  default: return any_of(dtype);
  }
}

/* Tensors. */

static tl_levels of_constant(const tl_tensor *tensor) {
  tl_levels all = {.are_many = !tensor->data};
  for (int64_t i = 0, count = tl_element_count(tensor); i < count && !all.are_many; i++) {
    add_level(&all, canonical(tensor->dtype, tl_load_number(tensor->dtype, tensor->data, i)));
  }
  return all.count ? all : many;
}

static tl_number number_for(tl_dtype dtype, double value) {
  return tl_cast_number(TL_F64, dtype, (tl_number){.real = value});
}

static tl_levels of_range(tl_dtype dtype, tl_span span) {
  if (tl_is_real(dtype) || !span.occurs || !(span.high - span.low < TL_MOST_LEVELS)) return many;
  tl_levels all = {0};
  for (int i = 0; i <= (int)(span.high - span.low); i++)
    add_level(&all, number_for(dtype, span.low + i));
  return all;
}

/* Its formula hands back an operand that is neither above 0 nor below, which sets cannot follow. */
static tl_levels of_sign(tl_dtype dtype, tl_span operand) {
  tl_levels all = {0};
  if (operand.low < 0) add_level(&all, number_for(dtype, -1));
  if (operand.high > 0) add_level(&all, number_for(dtype, 1));
  if (operand.may_be_nan) add_level(&all, (tl_number){.real = NAN});
  if (operand.low > 0 || operand.high < 0) return all;
  add_level(&all, number_for(dtype, 0));
  add_level(&all, number_for(dtype, -0.0));
  return all;
}

static tl_levels by_formula(const tl_flow *flow, tl_analysis *levels, tl_op op) {
  tl_module *module = flow->module;
  if (!tl_has_usable_formula(module, op)) return many;
  tl_region formula = tl_formula_region(module, op);
  tl_levels all = levels_of(&(evaluator){flow, levels, MOST_OPS}, tl_yield(module, formula, 0));
  tl_erase_region(module, formula);
  tl_value x = tl_operand(module, op, 0);
  if (!all.are_many || !tl_is_operator(module, op, TL_Sign)) return all;
  return of_sign(tl_dtype_in(module, x), tl_elements_of(flow, x));
}

static void compute(void *user, tl_analysis *levels, tl_op op, tl_value value, void *state) {
  const tl_flow *flow = user;
  tl_module *module = flow->module;
  const tl_type *type = tl_type_of(module, value);
  const tl_tensor *constant = tl_constant_of(module, value);
  tl_levels *all = state;
  if (!type || !tl_is_plain_tensor(type)) return;
  if (constant) {
    *all = of_constant(constant);
    return;
  }
  if (tl_same_value(value, tl_result(module, op, 0))) *all = by_formula(flow, levels, op);
  if (all->are_many) *all = of_range(type->dtype, tl_elements_of(flow, value));
}

tl_analysis *tl_add_levels(tl_flow *flow) {
  return tl_add_sparse(flow, &(tl_sparse){.lattice = {sizeof(tl_levels), .join = join},
                                          .kinds = 1U << TL_TYPE_TENSOR | 1U << TL_TYPE_SHAPE,
                                          .unknown = &many,
                                          .compute = compute,
                                          .user = flow});
}
