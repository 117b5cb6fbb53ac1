/* drop-no-ops: removes each operator whose result is one of its inputs. No list says which can be:
 * an op is one if its own definition comes down to reading the same element of that input.
 *
 * Adding +0.0 changes -0.0, so that goes only where the signs of zeros are proved not to matter. */
#include "analysis/analyses.h"
#include "ir/regions.h"
#include "ops/compose.h"
#include "passes/passes.h"

typedef struct {
  tl_value result, source;
} no_op;

typedef struct {
  tl_module *module;
  TL_LIST(no_op) but_for_signs;
} dropper;

typedef struct {
  tl_module *module;
  bool changes_signs; /* what has been found is a no-op but for the signs of zeros */
  const tl_type *type;
  tl_expr index[TL_MAX_RANK]; /* of the result's element */
  bool is_bound;
} question;

/* Only once the Analyzer is asked something, since for most ops it never is. */
static void bind_index(question *asked) {
  tl_analyzer *analyzer = asked->module->analyzer;
  for (int axis = 0; axis < asked->type->rank && !asked->is_bound; axis++) {
    tl_bind_range(analyzer, asked->index[axis], tl_int(analyzer, 0), asked->type->dims[axis]);
  }
  asked->is_bound = true;
}

/* A constant that holds all the numbers of a tensor, or NULL. */
static const tl_tensor *known_elements(tl_module *module, tl_value tensor) {
  tl_op maker = tl_definer(module, tensor);
  if (!tl_is_operator(module, maker, TL_ConstantOfShape)) return tl_constant_of(module, tensor);
  const tl_attr *value = tl_find_attr(module, maker, "value");
  return value ? value->tensor : NULL;
}

/* Whether an element is the same number wherever it is read, and which. */
static bool is_uniform(tl_module *module, tl_value element, tl_number *out_number) {
  if (tl_as_literal(module, element, out_number)) return true;
  tl_op op = tl_definer(module, element);
  if (tl_code(module, op) != TL_OP_LOAD) return false;
  const tl_tensor *constant = known_elements(module, tl_operand(module, op, 0));
  if (!constant || !tl_element_count(constant)) return false;
  *out_number = tl_load_number(constant->dtype, constant->data, 0);
  for (int64_t i = 1; i < tl_element_count(constant); i++) {
    if (tl_load_number(constant->dtype, constant->data, i).natural != out_number->natural)
      return false;
  }
  return true;
}

static bool is_neutral(question *asked, tl_primitive_id id, tl_value element, bool on_the_right) {
  tl_module *module = asked->module;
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
  if (!(on_the_right || commutes) || !is_uniform(module, element, &number)) return false;
  if (number.natural == neutral.natural) return true;
  bool is_other_zero = tl_is_real(dtype) && number.real == neutral.real;
  asked->changes_signs |= is_other_zero;
  return is_other_zero;
}

/* The element that a primitive or a branch passes on unchanged, or none. */
static tl_value passed_on(question *asked, tl_op op) {
  tl_module *module = asked->module;
  tl_op_parts parts = tl_parts(module, op);
  tl_primitive_id id = (tl_primitive_id)parts.variant;
  tl_number condition;
  if (parts.code == TL_OP_IF) {
    bind_index(asked);
    tl_truth truth = tl_decide(module->analyzer, parts.exprs[0]);
    return truth == TL_UNKNOWN ? (tl_value){0}
                               : tl_yield(module, parts.regions[truth == TL_FALSE], 0);
  }
  if (parts.code != TL_OP_PRIMITIVE || parts.operand_count < 2) return (tl_value){0};
  if (id == TL_P_select && is_uniform(module, tl_operand(module, op, 2), &condition)) {
    return tl_operand(module, op, !condition.natural);
  }
  for (size_t side = 0; side < 2; side++) {
    if (is_neutral(asked, id, tl_operand(module, op, side), side))
      return tl_operand(module, op, !side);
  }
  return (tl_value){0};
}

static bool has_type(tl_module *module, tl_value value, const tl_type *type) {
  const tl_type *own = tl_type_of(module, value);
  return own && own->dtype == type->dtype && tl_same_shape(module, own, type);
}

static tl_value source_of(question *asked, tl_value element) {
  tl_module *module = asked->module;
  while (element.index && tl_code(module, tl_definer(module, element)) != TL_OP_LOAD) {
    element = passed_on(asked, tl_definer(module, element));
  }
  if (!element.index) return element;
  tl_op load = tl_definer(module, element);
  tl_value tensor = tl_operand(module, load, 0);
  if (!has_type(module, tensor, asked->type)) return (tl_value){0};
  tl_expr position =
      tl_flatten(module->analyzer, asked->index, asked->type->dims, asked->type->rank);
  bind_index(asked);
  return tl_proves_equal(module->analyzer, tl_expr_of(module, load, 0), position) ? tensor
                                                                                  : (tl_value){0};
}

static tl_value unchanged_by_formula(tl_call *call, bool *out_changes_signs) {
  tl_module *module = call->module;
  const tl_type *type = tl_out(call);
  tl_region formula = tl_formula_region(module, call->op);
  question asked = {module, .type = type};
  for (int axis = 0; axis < type->rank; axis++) {
    asked.index[axis] = tl_var_of(module, tl_param(module, formula, (size_t)axis));
  }
  tl_enter_scope(call->analyzer);
  tl_value source = source_of(&asked, tl_yield(module, formula, 0));
  tl_leave_scope(call->analyzer);
  tl_erase_region(module, formula);
  *out_changes_signs = asked.changes_signs;
  /* In the scope there was an element, so the shapes could still differ where both are empty. */
  return source.index && has_type(module, source, type) ? source : (tl_value){0};
}

static tl_value unchanged_by_composition(tl_call *call) {
  call->region = tl_new_region(call->module);
  tl_value result = tl_compose(call)[0];
  tl_erase_region(call->module, call->region);
  return tl_same_value(result, tl_arg_value(call, 0)) ? result : (tl_value){0};
}

/* Most ops compute with two tensors of which nothing is known, and need no closer look. */
static bool combines_unknowns(tl_call *call) {
  for (size_t i = 0; i < tl_arg_count(call); i++) {
    if (known_elements(call->module, tl_arg_value(call, i))) return false;
  }
  return tl_arg_count(call) > 1 && tl_is_pointwise(call->row);
}

static void drop(void *user, tl_op op) {
  dropper *self = user;
  tl_module *module = self->module;
  if (!tl_row_of(module, op) || !tl_has_plain_types(module, op)) return;
  tl_call call = tl_call_of(module, op);
  if (combines_unknowns(&call)) return;
  bool is_candidate = false;
  for (size_t i = 0; i < tl_arg_count(&call) && !is_candidate; i++) {
    is_candidate = has_type(module, tl_arg_value(&call, i), tl_out(&call));
  }
  if (!is_candidate || !(call.row->composition || call.row->fusion <= TL_INJECTIVE)) return;
  bool changes_signs = false;
  no_op found = {tl_result(module, op, 0), call.row->composition
                                               ? unchanged_by_composition(&call)
                                               : unchanged_by_formula(&call, &changes_signs)};
  if (!found.source.index) return;
  if (changes_signs) {
    TL_PUSH(module->context, &self->but_for_signs, found);
  } else {
    tl_replace(module, found.result, found.source);
  }
}

static void drop_where_signs_do_not_matter(dropper *self) {
  tl_flow *flow = tl_new_flow(self->module, 0);
  tl_analysis *signs = tl_add_zero_signs(flow);
  tl_solve(flow->solver);
  size_t count = 0;
  for (size_t i = 0; i < self->but_for_signs.count; i++) {
    no_op each = self->but_for_signs.items[i];
    if (!tl_sign_matters(flow, signs, each.result)) self->but_for_signs.items[count++] = each;
  }
  tl_free_flow(flow);
  for (const no_op *each = self->but_for_signs.items; count--; each++) {
    tl_replace(self->module, each->result, tl_resolve(self->module, each->source));
  }
}

bool tl_drop_no_ops(tl_module *module, const tl_pass_options *options) {
  (void)options;
  dropper self = {.module = module};
  tl_walk_in_context(module, module->top, drop, &self);
  if (self.but_for_signs.count) drop_where_signs_do_not_matter(&self);
  TL_LIST_FREE(module->context, &self.but_for_signs);
  return true;
}
