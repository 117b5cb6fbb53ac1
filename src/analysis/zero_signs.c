/* The signs of zeros: sparse and backward. A tensor's flag is set if anything but the signs of
 * other zeros may change when one of its zeros changes sign, or if such a sign reaches the world
 * outside. An operator's transfer function is its own definition, read backward. */
#include "analysis/analyses.h"
#include "ops/compose.h"

#include <math.h>

typedef struct {
  tl_module *module;
  tl_map matters; /* the values whose sign does */
} tracer;

static bool matters(const tracer *self, tl_value value) {
  return tl_map_get(&self->matters, value.index);
}

static void mark(tracer *self, tl_value value) {
  tl_map_put(self->module->context, &self->matters, value.index, 1);
}

/* Whether an element is a constant, and `holds` for all that it may be. */
static bool always(tl_module *module, tl_value element, bool (*holds)(double number)) {
  tl_number number;
  if (tl_as_literal(module, element, &number)) return holds(number.real);
  tl_op load = tl_definer(module, element);
  if (tl_code(module, load) != TL_OP_LOAD) return false;
  const tl_tensor *constant = tl_constant_of(module, tl_operand(module, load, 0));
  for (int64_t i = constant ? tl_element_count(constant) : 0; i--;) {
    if (!holds(tl_load_number(constant->dtype, constant->data, i).real)) return false;
  }
  return constant;
}

static bool is_not_minus_zero(double number) { return number != 0 || !signbit(number); }
static bool is_not_zero(double number) { return number != 0; }
static bool is_not_negative(double number) { return number >= 0; }

typedef enum {
  IGNORES, /* the result is the same for either zero */
  PASSES,  /* at most the sign of a zero changes */
  REVEALS
} effect;

static effect effect_on(tl_module *module, tl_op op, size_t position) {
  tl_value other = tl_operand(module, op, !position);
  switch ((tl_primitive_id)tl_parts(module, op).variant) {
  case TL_P_abs:
  case TL_P_acos:
  case TL_P_cos:
  case TL_P_cosh:
  case TL_P_eq:
  case TL_P_exp:
  case TL_P_isnan:
  case TL_P_le:
  case TL_P_log:
  case TL_P_lt: return IGNORES;
  case TL_P_add: return always(module, other, is_not_minus_zero) ? IGNORES : PASSES;
  case TL_P_sub: return always(module, other, is_not_zero) ? IGNORES : PASSES;
  case TL_P_div: return position ? REVEALS : PASSES;
  case TL_P_pow:
    return position ? IGNORES : always(module, other, is_not_negative) ? PASSES : REVEALS;
  case TL_P_mul: return tl_same_value(other, tl_operand(module, op, position)) ? IGNORES : PASSES;
  case TL_P_ceil:
  case TL_P_erf:
  case TL_P_floor:
  case TL_P_max:
  case TL_P_min:
  case TL_P_neg:
  case TL_P_round:
  case TL_P_select:
  case TL_P_sin:
  case TL_P_sqrt:
  case TL_P_tanh: return PASSES;
  default: return REVEALS;
  }
}

static void trace_region(tracer *self, tl_region region, tl_op owner);

static void trace_operator(tracer *self, tl_op op) {
  tl_module *module = self->module;
  tl_call call = tl_call_of(module, op);
  if (call.row->routine || !tl_has_plain_types(module, op)) {
    for (size_t i = 0; i < tl_arg_count(&call); i++) mark(self, tl_arg_value(&call, i));
    return;
  }
  call.region = call.row->formula ? tl_formula_region(module, op) : tl_new_region(module);
  const tl_value *results = call.row->formula ? NULL : tl_compose(&call);
  for (size_t i = 0; results && i < tl_out_count(&call); i++) {
    tl_add_yield(module, call.region, results[i]);
  }
  trace_region(self, call.region, op);
  tl_erase_region(module, call.region);
}

static void trace(tracer *self, tl_op op) {
  tl_module *module = self->module;
  tl_op_parts parts = tl_parts(module, op);
  if (parts.code == TL_OP_OPERATOR) {
    trace_operator(self, op);
    return;
  }
  for (size_t i = 0; i < parts.region_count; i++) trace_region(self, parts.regions[i], op);
  bool is_asked = matters(self, tl_result(module, op, 0));
  for (size_t i = 0; i < parts.operand_count; i++) {
    tl_value operand = tl_operand(module, op, i);
    if (!operand.index || !tl_dtype_in(module, operand) ||
        !tl_is_real(tl_dtype_in(module, operand)))
      continue;
    effect own = REVEALS;
    if (parts.code == TL_OP_PRIMITIVE) own = effect_on(module, op, i);
    if (parts.code == TL_OP_LOAD || parts.code == TL_OP_CONVERT) {
      own = tl_is_real(tl_dtype_in(module, tl_result(module, op, 0))) ? PASSES : IGNORES;
    }
    if (own == REVEALS || (own == PASSES && is_asked)) mark(self, operand);
  }
}

/* The region yields the results of `owner`, or the terms of one. */
static void trace_region(tracer *self, tl_region region, tl_op owner) {
  tl_module *module = self->module;
  for (size_t i = 0; i < tl_yield_count(module, region); i++) {
    if (matters(self, tl_result(module, owner, i))) mark(self, tl_yield(module, region, i));
  }
  TL_EACH_OP_REVERSED (module, region, op) trace(self, op);
}

static void visit(void *user, tl_analysis *signs, tl_point point) {
  tl_flow *flow = user;
  tl_module *module = flow->module;
  bool is_operator = tl_code(module, point.op) == TL_OP_OPERATOR;
  tracer self = {.module = module};
  for (size_t i = 0; is_operator && i < tl_parts(module, point.op).result_count; i++) {
    tl_value result = tl_result(module, point.op, i);
    if (tl_sign_matters(flow, signs, result)) mark(&self, result);
  }
  if (is_operator) trace_operator(&self, point.op);
  for (tl_own_uses(module, point, &flow->scratch); flow->scratch.count;) {
    tl_value used = TL_POP(&flow->scratch);
    if (is_operator && !matters(&self, used)) continue;
    tl_raise_slots(signs, tl_slots_of(flow, used), &(bool){true});
  }
  tl_map_free(module->context, &self.matters);
}

bool tl_sign_matters(const tl_flow *flow, tl_analysis *signs, tl_value value) {
  bool any = false;
  tl_join_slots(signs, tl_slots_of(flow, value), &any);
  return any;
}

tl_analysis *tl_add_zero_signs(tl_flow *flow) {
  return tl_add_sparse(flow, &(tl_sparse){.lattice = tl_flag_lattice,
                                          .backward = true,
                                          .unknown = &(bool){true},
                                          .visit = visit,
                                          .user = flow});
}
