#include "ops/symbolic.h"

#include "base/map.h"
#include "ir/require.h"
#include "ops/fractions.h"

enum { MOST_ELEMENTS = 64, MOST_REALS = 96 };

/* Each function here returns none when it cannot say. */
typedef struct {
  tl_call *call;
  tl_module *module;
  tl_analyzer *analyzer;
  tl_map known; /* a value of the formula to its expression */
  tl_map below; /* a real to the number by which that is divided */
  tl_fractions fractions;
  int reals; /* how many elements of real tensors have been followed */
} evaluator;

static const tl_expr unknown = {0};

static tl_expr known(const evaluator *self, tl_value value) {
  return (tl_expr){tl_map_get(&self->known, value.index)};
}

static void learn(evaluator *self, tl_value value, tl_expr expr) {
  tl_map_put(self->module->context, &self->known, value.index, expr.index);
}

static tl_expr known_var(void *user, tl_expr var) {
  const evaluator *self = user;
  return known(self, tl_value_of(self->module, var));
}

static tl_expr index_of(evaluator *self, tl_op op, size_t position) {
  tl_expr expr = tl_expr_of(self->module, op, position);
  return tl_simplify(self->analyzer, tl_substitute(self->analyzer, expr, known_var, self));
}

static tl_bounds usual_size(void *user, tl_expr var) {
  (void)user, (void)var;
  return (tl_bounds){0, INT16_MAX};
}

/* Whether only a dimension that is far longer than most could make an i32 overflow. */
static bool usually_fits(const evaluator *self, tl_expr expr) {
  tl_expr_list vars = {0};
  bool are_sizes = true;
  tl_variables(self->analyzer, expr, &vars);
  for (size_t i = 0; i < vars.count; i++) {
    are_sizes &= tl_bounds_of(self->analyzer, vars.items[i]).low >= 0;
  }
  TL_LIST_FREE(self->module->context, &vars);
  tl_bounds bounds = tl_bounds_given(self->analyzer, expr, usual_size, NULL);
  return are_sizes && bounds.low >= INT32_MIN && bounds.high <= INT32_MAX;
}

/* Tensor integers wrap and index expressions do not, so a value must be known to fit its type. */
static tl_expr fitted(evaluator *self, tl_expr expr, tl_dtype dtype) {
  tl_analyzer *analyzer = self->analyzer;
  if (!expr.index || dtype == TL_BOOL) return expr;
  int64_t value, highest = dtype == TL_U64 ? INT64_MAX : tl_highest_number(dtype).integer;
  if (dtype == TL_I64 && tl_as_int(analyzer, expr, &value)) return expr;
  tl_expr lowest = tl_int(analyzer, tl_lowest_number(dtype).integer);
  tl_expr fits = tl_and(analyzer, tl_le(analyzer, lowest, expr),
                        tl_le(analyzer, expr, tl_int(analyzer, highest)));
  tl_truth truth = tl_decide(analyzer, fits);
  if (truth != TL_UNKNOWN) return truth == TL_TRUE ? expr : unknown;
  /* An overflow of 64 bits is reported when the expression is computed. */
  if (dtype == TL_I64) return expr;
  /* Some exporters do all their shape arithmetic in i32. */
  if (dtype != TL_I32 || !self->call->def.index) return unknown;
  if (tl_has_loose_contracts(self->module) && !usually_fits(self, expr)) return unknown;
  tl_require(self->call, fits, "a size that is computed in i32 must fit it");
  return expr;
}

static tl_expr divide(evaluator *self, tl_primitive_id id, tl_expr a, tl_expr b) {
  tl_analyzer *analyzer = self->analyzer;
  tl_expr nonzero = tl_ne(analyzer, b, tl_int(analyzer, 0));
  tl_truth truth = tl_decide(analyzer, nonzero);
  if (truth == TL_FALSE || (truth == TL_UNKNOWN && !self->call->def.index)) return unknown;
  tl_require(self->call, nonzero, "a size that divides must not be 0");
  if (id == TL_P_div) return tl_truncdiv(analyzer, a, b);
  return id == TL_P_rem ? tl_truncmod(analyzer, a, b) : tl_mod(analyzer, a, b);
}

static tl_expr choose(tl_analyzer *analyzer, tl_expr condition, tl_expr a, tl_expr b) {
  if (!tl_is_condition(analyzer, a)) return tl_select(analyzer, condition, a, b);
  return tl_or(analyzer, tl_and(analyzer, condition, a),
               tl_and(analyzer, tl_not(analyzer, condition), b));
}

static tl_expr logic(tl_analyzer *analyzer, tl_primitive_id id, tl_expr a, tl_expr b) {
  switch (id) {
  case TL_P_min:
  case TL_P_and: return tl_and(analyzer, a, b);
  case TL_P_max:
  case TL_P_or: return tl_or(analyzer, a, b);
  case TL_P_not: return tl_not(analyzer, a);
  case TL_P_xor: return choose(analyzer, a, tl_not(analyzer, b), b);
  case TL_P_eq: return choose(analyzer, a, b, tl_not(analyzer, b));
  default: return unknown;
  }
}

static tl_expr apply(evaluator *self, tl_primitive_id id, const tl_expr *operands) {
  tl_analyzer *analyzer = self->analyzer;
  tl_expr a = operands[0], b = operands[1], zero = tl_int(analyzer, 0);
  if (id == TL_P_select) return choose(analyzer, operands[2], a, b);
  if (tl_is_condition(analyzer, a)) return logic(analyzer, id, a, b);
  switch (id) {
  case TL_P_add: return tl_add(analyzer, a, b);
  case TL_P_sub: return tl_sub(analyzer, a, b);
  case TL_P_mul: return tl_mul(analyzer, a, b);
  case TL_P_div:
  case TL_P_rem:
  case TL_P_mod: return divide(self, id, a, b);
  case TL_P_min: return tl_min(analyzer, a, b);
  case TL_P_max: return tl_max(analyzer, a, b);
  case TL_P_neg: return tl_sub(analyzer, zero, a);
  case TL_P_abs: return tl_max(analyzer, a, tl_sub(analyzer, zero, a));
  case TL_P_eq: return tl_eq(analyzer, a, b);
  case TL_P_lt: return tl_lt(analyzer, a, b);
  case TL_P_le: return tl_le(analyzer, a, b);
  default: return unknown;
  }
}

static tl_expr number_of(tl_analyzer *analyzer, tl_dtype dtype, tl_number number) {
  if (dtype == TL_U64 && number.integer < 0) return unknown;
  return dtype == TL_BOOL ? tl_bool(analyzer, number.natural) : tl_int(analyzer, number.integer);
}

static tl_expr convert(tl_analyzer *analyzer, tl_expr value, tl_dtype dtype) {
  tl_expr zero = tl_int(analyzer, 0);
  if (dtype == TL_BOOL) return tl_ne(analyzer, value, zero);
  return tl_is_condition(analyzer, value) ? tl_select(analyzer, value, tl_int(analyzer, 1), zero)
                                          : value;
}

static tl_expr load(evaluator *self, tl_op op) {
  const tl_symbolic *source = tl_symbolic_of(self->module, tl_operand(self->module, op, 0));
  int64_t offset;
  if (!source || !tl_as_int(self->analyzer, index_of(self, op, 0), &offset)) return unknown;
  return offset >= 0 && (size_t)offset < source->count ? source->elements[offset] : unknown;
}

static tl_expr to_index(evaluator *self, tl_op op, tl_expr position) {
  int64_t at, size;
  if (!tl_as_int(self->analyzer, position, &at) ||
      !tl_as_int(self->analyzer, index_of(self, op, 0), &size) || at < -size || at >= size) {
    return unknown;
  }
  return tl_int(self->analyzer, at < 0 ? at + size : at);
}

static tl_expr run_region(evaluator *self, tl_region region);

static tl_expr branch(evaluator *self, tl_op op) {
  int64_t holds;
  if (!tl_as_int(self->analyzer, index_of(self, op, 0), &holds)) return unknown;
  return run_region(self, tl_region_of(self->module, op, !holds));
}

static tl_expr reduce(evaluator *self, tl_op op, tl_dtype dtype) {
  tl_primitive_id id = (tl_primitive_id)tl_parts(self->module, op).variant;
  tl_region region = tl_region_of(self->module, op, 0);
  int64_t begin, end;
  if (!tl_as_int(self->analyzer, index_of(self, op, 0), &begin) ||
      !tl_as_int(self->analyzer, index_of(self, op, 1), &end) || end - begin > MOST_ELEMENTS) {
    return unknown;
  }
  tl_expr total = number_of(self->analyzer, dtype, tl_identity_number(id, dtype));
  for (int64_t k = begin; k < end && total.index; k++) {
    learn(self, tl_param(self->module, region, 0), tl_int(self->analyzer, k));
    tl_expr term = run_region(self, region);
    total = k == begin || !term.index ? term : apply(self, id, (tl_expr[3]){total, term});
  }
  return total;
}

/* Reals have no fact. They are followed back from the conversion that makes an integer of one. */

static tl_fraction fraction_of(const evaluator *self, tl_value value) {
  return (tl_fraction){known(self, value), tl_map_get(&self->below, value.index)};
}

/* The element of a formula's region at a position in row-major order. */
static tl_expr run_at(evaluator *self, tl_region region, const int64_t *shape, int rank,
                      int64_t position) {
  for (int axis = rank - 1; axis >= 0; position /= shape[axis--])
    learn(self, tl_param(self->module, region, (size_t)axis),
          tl_int(self->analyzer, position % shape[axis]));
  return run_region(self, region);
}

static tl_fraction load_real(evaluator *self, tl_op op) {
  tl_module *module = self->module;
  tl_value tensor = tl_operand(module, op, 0);
  const tl_type *type = tl_type_of(module, tensor);
  int64_t shape[TL_MAX_RANK], count, offset;
  if (!tl_fixed_shape(module, type, shape, &count) || count > MOST_ELEMENTS ||
      !tl_as_int(self->analyzer, index_of(self, op, 0), &offset) || offset < 0 || offset >= count) {
    return (tl_fraction){0};
  }
  const tl_tensor *constant = tl_constant_of(module, tensor);
  if (constant && constant->data)
    return tl_fraction_of_number(&self->fractions,
                                 tl_load_number(type->dtype, constant->data, offset).real);
  tl_op definer = tl_definer(module, tensor);
  const tl_operator *row = tl_row_of(module, definer);
  if (!row || !row->formula || !tl_has_plain_types(module, definer) || self->reals++ == MOST_REALS)
    return (tl_fraction){0};
  tl_region region = tl_formula_region(module, definer);
  bool is_known = run_at(self, region, shape, type->rank, offset).index;
  tl_fraction element =
      is_known ? fraction_of(self, tl_yield(module, region, 0)) : (tl_fraction){0};
  tl_erase_region(module, region);
  return element;
}

static tl_fraction run_real(evaluator *self, tl_op op) {
  tl_module *module = self->module;
  tl_value operand = tl_operand(module, op, 0);
  tl_fraction a = fraction_of(self, operand), none = {0};
  tl_number number;
  if (tl_as_literal(module, tl_result(module, op, 0), &number))
    return tl_fraction_of_number(&self->fractions, number.real);
  switch (tl_code(module, op)) {
  case TL_OP_LOAD: return load_real(self, op);
  case TL_OP_IF:
    if (!branch(self, op).index) return none;
    return fraction_of(
        self,
        tl_yield(module,
                 tl_region_of(module, op, tl_is_int(self->analyzer, index_of(self, op, 0), 0)), 0));
  case TL_OP_CONVERT:
    if (!a.below)
      return tl_fraction_of_int(&self->fractions, convert(self->analyzer, a.above, TL_I64));
    return a;
  case TL_OP_PRIMITIVE:
    return tl_apply_to_fractions(&self->fractions, (tl_primitive_id)tl_parts(module, op).variant, a,
                                 fraction_of(self, tl_operand(module, op, 1)));
  default: return none;
  }
}

static tl_expr learn_real(evaluator *self, tl_op op, tl_dtype dtype) {
  tl_fraction real = dtype == TL_F32 || dtype == TL_F64 ? run_real(self, op) : (tl_fraction){0};
  tl_map_put(self->module->context, &self->below, tl_result(self->module, op, 0).index,
             (uint32_t)real.below);
  return real.above;
}

/* A loose contract cannot say that no real was rounded. */
static tl_expr truncated(evaluator *self, tl_fraction real) {
  tl_truth truth = tl_decide(self->analyzer, self->fractions.exact);
  if (truth != TL_TRUE) {
    if (truth == TL_FALSE || !self->call->def.index || tl_has_loose_contracts(self->module))
      return unknown;
    tl_require(self->call, self->fractions.exact,
               "a size that is computed with reals must be at most 2^23");
  }
  return tl_truncate_fraction(&self->fractions, real);
}

static tl_expr run_op(evaluator *self, tl_op op) {
  tl_module *module = self->module;
  tl_op_parts parts = tl_parts(module, op);
  tl_value result = tl_result(module, op, 0);
  if (parts.code == TL_OP_TO_INDEX)
    return to_index(self, op, known(self, tl_operand(module, op, 0)));
  tl_dtype dtype = tl_dtype_in(module, result);
  if (tl_is_real(dtype)) return learn_real(self, op, dtype);
  tl_fraction real = fraction_of(self, tl_operand(module, op, 0));
  if (real.below) {
    bool truncates = parts.code == TL_OP_CONVERT && dtype != TL_BOOL;
    return truncates ? fitted(self, truncated(self, real), dtype) : unknown;
  }
  tl_expr operands[3] = {0};
  for (size_t i = 0; i < parts.operand_count; i++)
    operands[i] = known(self, tl_operand(module, op, i));
  tl_number number;
  if (tl_as_literal(module, result, &number)) return number_of(self->analyzer, dtype, number);
  switch (parts.code) {
  case TL_OP_PRIMITIVE:
    return fitted(self, apply(self, (tl_primitive_id)parts.variant, operands), dtype);
  case TL_OP_CONVERT: return fitted(self, convert(self->analyzer, operands[0], dtype), dtype);
  case TL_OP_FROM_INDEX: return index_of(self, op, 0);
  case TL_OP_LOAD: return load(self, op);
  case TL_OP_IF: return branch(self, op);
  case TL_OP_REDUCE: return fitted(self, reduce(self, op, dtype), dtype);
  default: return unknown;
  }
}

static tl_expr run_region(evaluator *self, tl_region region) {
  TL_EACH_OP (self->module, region, op) {
    tl_expr expr = run_op(self, op);
    if (!expr.index) return unknown;
    learn(self, tl_result(self->module, op, 0), tl_simplify(self->analyzer, expr));
  }
  return known(self, tl_yield(self->module, region, 0));
}

static void set_if_constant(tl_module *module, tl_value value, tl_tensor tensor,
                            const tl_symbolic *symbolic) {
  void *data = tl_arena_alloc(&module->arena, tl_byte_count(&tensor), 1);
  for (size_t i = 0; i < symbolic->count; i++) {
    tl_number number;
    if (!tl_as_int(module->analyzer, symbolic->elements[i], &number.integer)) return;
    tl_store_number(tensor.dtype, data, (int64_t)i, number);
  }
  tensor.data = data;
  tensor.shape = TL_COPY(&module->arena, tensor.shape, (size_t)tensor.rank);
  tl_set_fact(module, &tl_constant_fact, value.index, TL_COPY(&module->arena, &tensor, 1));
}

static bool run_elements(tl_call *call, const tl_tensor *shape, tl_expr *out_elements) {
  tl_module *module = call->module;
  evaluator self = {.call = call, .module = module, .analyzer = call->analyzer};
  tl_region region = tl_formula_region(module, call->op);
  bool all_known = true;
  for (int64_t i = 0; i < tl_element_count(shape) && all_known; i++) {
    self.fractions = (tl_fractions){call->analyzer, tl_bool(call->analyzer, true)};
    self.reals = 0;
    out_elements[i] = run_at(&self, region, shape->shape, shape->rank, i);
    all_known = out_elements[i].index;
  }
  tl_erase_region(module, region);
  tl_map_free(module->context, &self.known);
  tl_map_free(module->context, &self.below);
  return all_known;
}

void tl_infer_symbolic(tl_call *call) {
  tl_module *module = call->module;
  const tl_type *type = tl_out(call);
  int64_t shape[TL_MAX_RANK], count;
  if (tl_is_real(type->dtype) || !tl_fixed_shape(module, type, shape, &count)) return;
  tl_tensor tensor = {type->dtype, type->rank, shape, NULL};
  tl_expr elements[MOST_ELEMENTS];
  if (count > MOST_ELEMENTS || !run_elements(call, &tensor, elements)) return;
  tl_symbolic symbolic = {(size_t)count, TL_COPY(&module->arena, elements, (size_t)count)};
  tl_value result = tl_result(module, call->op, 0);
  tl_set_fact(module, &tl_symbolic_fact, result.index, TL_COPY(&module->arena, &symbolic, 1));
  set_if_constant(module, result, tensor, &symbolic);
}
