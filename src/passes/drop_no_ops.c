/* drop-no-ops: removes each operator whose result is one of its inputs. No list says which can be:
 * an op is one if its own definition comes down to reading the same element of that input. */
#include "ir/regions.h"
#include "ops/compose.h"
#include "passes/passes.h"

typedef struct {
  tl_module *module;
  const tl_type *type;
  tl_expr position; /* of the result's element, in row-major order */
} question;

/* Whether an element is the same number wherever it is read, and which. */
static bool is_uniform(tl_module *module, tl_value element, tl_number *out_number) {
  if (tl_as_literal(module, element, out_number)) return true;
  tl_op op = tl_definer(module, element);
  if (tl_code(module, op) != TL_OP_LOAD) return false;
  const tl_tensor *constant = tl_constant_of(module, tl_operand(module, op, 0));
  if (!constant || !tl_element_count(constant)) return false;
  *out_number = tl_load_number(constant->dtype, constant->data, 0);
  for (int64_t i = 1; i < tl_element_count(constant); i++) {
    if (tl_load_number(constant->dtype, constant->data, i).natural != out_number->natural)
      return false;
  }
  return true;
}

/* Numbers compare by their bits: adding +0.0 is not neutral, since it changes -0.0. */
static bool is_neutral(tl_module *module, tl_primitive_id id, tl_value element, bool on_the_right) {
  tl_dtype dtype = tl_dtype_in(module, element);
  tl_number number, neutral;
  switch (id) {
  case TL_P_add: neutral = tl_cast_number(TL_F64, dtype, (tl_number){.real = -0.0}); break;
  case TL_P_sub:
  case TL_P_or: neutral = (tl_number){0}; break;
  case TL_P_mul:
  case TL_P_div:
  case TL_P_pow:
  case TL_P_and: neutral = tl_identity_number(TL_P_mul, dtype); break;
  case TL_P_min:
  case TL_P_max: neutral = tl_identity_number(id, dtype); break;
  default: return false;
  }
  bool commutes = id != TL_P_sub && id != TL_P_div && id != TL_P_pow;
  return (on_the_right || commutes) && is_uniform(module, element, &number) &&
         number.natural == neutral.natural;
}

/* The element that a primitive or a branch passes on unchanged, or none. */
static tl_value passed_on(tl_module *module, tl_op op) {
  tl_op_parts parts = tl_parts(module, op);
  tl_primitive_id id = (tl_primitive_id)parts.variant;
  tl_number condition;
  if (parts.code == TL_OP_IF) {
    tl_truth truth = tl_decide(module->analyzer, parts.exprs[0]);
    return truth == TL_UNKNOWN ? (tl_value){0}
                               : tl_yield(module, parts.regions[truth == TL_FALSE], 0);
  }
  if (parts.code != TL_OP_PRIMITIVE || parts.operand_count < 2) return (tl_value){0};
  if (id == TL_P_select && is_uniform(module, tl_operand(module, op, 2), &condition)) {
    return tl_operand(module, op, !condition.natural);
  }
  for (size_t side = 0; side < 2; side++) {
    if (is_neutral(module, id, tl_operand(module, op, side), side))
      return tl_operand(module, op, !side);
  }
  return (tl_value){0};
}

static bool has_type(tl_module *module, tl_value value, const tl_type *type) {
  const tl_type *own = tl_type_of(module, value);
  return own && own->dtype == type->dtype && tl_same_shape(module, own, type);
}

static tl_value source_of(const question *asked, tl_value element) {
  tl_module *module = asked->module;
  while (element.index && tl_code(module, tl_definer(module, element)) != TL_OP_LOAD) {
    element = passed_on(module, tl_definer(module, element));
  }
  if (!element.index) return element;
  tl_op load = tl_definer(module, element);
  tl_value tensor = tl_operand(module, load, 0);
  bool is_same = has_type(module, tensor, asked->type) &&
                 tl_proves_equal(module->analyzer, tl_expr_of(module, load, 0), asked->position);
  return is_same ? tensor : (tl_value){0};
}

static tl_value unchanged_by_formula(tl_call *call) {
  tl_module *module = call->module;
  const tl_type *type = tl_out(call);
  tl_region formula = tl_formula_region(module, call->op);
  tl_expr index[TL_MAX_RANK];
  tl_enter_scope(call->analyzer);
  for (int axis = 0; axis < type->rank; axis++) {
    index[axis] = tl_var_of(module, tl_param(module, formula, (size_t)axis));
    tl_bind_range(call->analyzer, index[axis], tl_int(call->analyzer, 0), type->dims[axis]);
  }
  question asked = {module, type, tl_flatten(call->analyzer, index, type->dims, type->rank)};
  tl_value source = source_of(&asked, tl_yield(module, formula, 0));
  tl_leave_scope(call->analyzer);
  tl_erase_region(module, formula);
  return source;
}

static tl_value unchanged_by_composition(tl_call *call) {
  call->region = tl_new_region(call->module);
  tl_value result = tl_compose(call)[0];
  tl_erase_region(call->module, call->region);
  return tl_same_value(result, tl_arg_value(call, 0)) ? result : (tl_value){0};
}

static void drop(void *user, tl_op op) {
  tl_module *module = user;
  if (!tl_row_of(module, op) || !tl_has_plain_types(module, op)) return;
  tl_call call = tl_call_of(module, op);
  bool is_candidate = false;
  for (size_t i = 0; i < tl_arg_count(&call) && !is_candidate; i++) {
    is_candidate = has_type(module, tl_arg_value(&call, i), tl_out(&call));
  }
  if (!is_candidate || !(call.row->composition || call.row->fusion <= TL_INJECTIVE)) return;
  tl_value source =
      call.row->composition ? unchanged_by_composition(&call) : unchanged_by_formula(&call);
  if (source.index) tl_replace(module, tl_result(module, op, 0), source);
}

bool tl_drop_no_ops(tl_module *module, const tl_pass_options *options) {
  (void)options;
  tl_walk_in_context(module, module->top, drop, module);
  return true;
}
