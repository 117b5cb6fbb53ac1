/* Runs tensor operators one after another, and frees each result after its last use. */
#include "interp/interp.h"

#include "base/map.h"
#include "interp/elements.h"
#include "ir/function.h"
#include "ir/regions.h"
#include "ops/compose.h"

#include <assert.h>

/* What one value holds. Values that are equal share a binding. */
typedef struct {
  const void *data;
  int64_t number;
  bool is_owned;
  size_t holders;
} binding;

typedef struct {
  tl_module *module;
  TL_LIST(binding) bindings;
  tl_map binding_of, uses_left; /* by value */
} interpreter;

static binding *find(const interpreter *self, tl_value value) {
  uint32_t found = tl_map_get(&self->binding_of, value.index);
  return found ? &self->bindings.items[found - 1] : NULL;
}

static void bind(interpreter *self, tl_value value, binding bound) {
  bound.holders = 1;
  TL_PUSH(self->module->context, &self->bindings, bound);
  tl_map_put(self->module->context, &self->binding_of, value.index, (uint32_t)self->bindings.count);
}

static const void *data_of(void *user, tl_value tensor) {
  const interpreter *self = user;
  const binding *bound = find(self, tensor);
  return bound ? bound->data : tl_constant_of(self->module, tensor)->data;
}

static int64_t value_of(void *user, tl_expr var) {
  const interpreter *self = user;
  return find(self, tl_value_of(self->module, var))->number;
}

static void share(interpreter *self, tl_value value, tl_value equal) {
  if (!find(self, equal)) bind(self, equal, (binding){.data = data_of(self, equal)});
  find(self, equal)->holders++;
  tl_map_put(self->module->context, &self->binding_of, value.index,
             tl_map_get(&self->binding_of, equal.index));
}

static void add_use(interpreter *self, tl_value value) {
  uint32_t uses = tl_map_get(&self->uses_left, value.index);
  tl_map_put(self->module->context, &self->uses_left, value.index, uses + 1);
}

static void end_use(interpreter *self, tl_value value) {
  uint32_t uses = tl_map_get(&self->uses_left, value.index) - 1;
  tl_map_put(self->module->context, &self->uses_left, value.index, uses);
  binding *bound = find(self, value);
  if (uses || !bound || --bound->holders || !bound->is_owned) return;
  tl_free(self->module->context, bound->data);
  bound->is_owned = false;
}

static void each_operand(interpreter *self, tl_op op, void (*visit)(interpreter *, tl_value)) {
  for (size_t i = 0; i < tl_parts(self->module, op).operand_count; i++) {
    tl_value operand = tl_operand(self->module, op, i);
    if (operand.index) visit(self, operand);
  }
}

static bool shape_of(interpreter *self, tl_value value, int64_t *out_shape, tl_tensor *out_tensor) {
  tl_module *module = self->module;
  const tl_type *type = tl_type_of(module, value);
  bool fits = true;
  for (int axis = 0; axis < type->rank && fits; axis++) {
    fits = tl_evaluate(module->analyzer, type->dims[axis], value_of, self, &out_shape[axis]);
  }
  size_t bytes;
  *out_tensor = (tl_tensor){type->dtype, type->rank, out_shape, NULL};
  if (fits && tl_checked_size(type->dtype, type->rank, out_shape, &bytes)) return true;
  return tl_fail(module->context, "%s: the size of %s does not fit 64 bits",
                 tl_origin_of(module, tl_definer(module, value)), tl_show_type(module, type));
}

static bool run_formula(interpreter *self, tl_op op) {
  tl_value result = tl_result(self->module, op, 0);
  int64_t shape[TL_MAX_RANK];
  tl_tensor tensor;
  if (!shape_of(self, result, shape, &tensor)) return false;
  void *data = tl_alloc(self->module->context, tl_byte_count(&tensor), 1);
  bind(self, result, (binding){.data = data, .is_owned = true});
  tl_surroundings outside = {data_of, value_of, self};
  return tl_compute_elements(self->module, op, &outside, &tensor, data);
}

static bool run_region(interpreter *self, tl_region region);

static bool run_composition(interpreter *self, tl_op op) {
  tl_module *module = self->module;
  tl_call call = tl_call_of(module, op);
  call.region = tl_new_region(module);
  const tl_value *results = tl_compose(&call);
  for (size_t i = 0; i < tl_out_count(&call); i++) tl_add_yield(module, call.region, results[i]);
  bool ok = run_region(self, call.region);
  for (size_t i = 0; i < tl_out_count(&call) && ok; i++) {
    share(self, tl_result(module, op, i), results[i]);
    end_use(self, results[i]);
  }
  tl_erase_region(module, call.region);
  return ok;
}

static bool run_op(interpreter *self, tl_op op) {
  const tl_operator *row = tl_row_of(self->module, op);
  assert(row || tl_code(self->module, op) == TL_OP_CONSTANT);
  return !row || (row->composition ? run_composition(self, op) : run_formula(self, op));
}

/* The yields keep a use, for the caller to end. */
static bool run_region(interpreter *self, tl_region region) {
  tl_module *module = self->module;
  TL_EACH_OP (module, region, op) each_operand(self, op, add_use);
  for (size_t i = 0; i < tl_yield_count(module, region); i++) {
    add_use(self, tl_yield(module, region, i));
  }
  TL_EACH_OP (module, region, op) {
    if (!run_op(self, op)) return false;
    each_operand(self, op, end_use);
  }
  return true;
}

static bool copy_out(interpreter *self, tl_value value, tl_arena *arena, tl_tensor *out_tensor) {
  if (!shape_of(self, value, TL_NEW(arena, int64_t, TL_MAX_RANK), out_tensor)) return false;
  out_tensor->data = tl_arena_copy(arena, data_of(self, value), tl_byte_count(out_tensor), 1);
  return true;
}

static void end_interpreter(interpreter *self) {
  tl_context *context = self->module->context;
  for (size_t i = 0; i < self->bindings.count; i++) {
    if (self->bindings.items[i].is_owned) tl_free(context, self->bindings.items[i].data);
  }
  TL_LIST_FREE(context, &self->bindings);
  tl_map_free(context, &self->binding_of);
  tl_map_free(context, &self->uses_left);
}

bool tl_interpret(tl_module *module, tl_op def, const int64_t *dims, const tl_tensor *inputs,
                  tl_arena *arena, tl_tensor *out_outputs) {
  interpreter self = {.module = module};
  for (size_t i = 0; i < tl_dim_count(module, def); i++) {
    bind(&self, tl_dim(module, def, i), (binding){.number = dims[i]});
  }
  for (size_t i = 0; i < tl_input_count(module, def); i++) {
    bind(&self, tl_input(module, def, i), (binding){.data = inputs[i].data});
  }
  tl_enter_region(module, tl_body(module, def));
  bool ok = run_region(&self, tl_body(module, def));
  tl_leave_scope(module->analyzer);
  for (size_t i = 0; i < tl_output_count(module, def) && ok; i++) {
    ok = copy_out(&self, tl_output(module, def, i), arena, &out_outputs[i]);
  }
  end_interpreter(&self);
  return ok;
}

bool tl_can_fold(tl_module *module, tl_op op, int64_t limit) {
  tl_op_parts parts = tl_parts(module, op);
  if (parts.code != TL_OP_OPERATOR || parts.expr_count) return false;
  for (size_t i = 0; i < parts.operand_count; i++) {
    tl_value operand = tl_operand(module, op, i);
    if (operand.index && !tl_constant_of(module, operand)) return false;
  }
  for (size_t i = 0; i < parts.result_count; i++) {
    int64_t shape[TL_MAX_RANK], count;
    const tl_type *type = tl_type_of(module, tl_result(module, op, i));
    if (!tl_fixed_shape(module, type, shape, &count) || count > limit) return false;
  }
  return true;
}

void tl_fold(tl_module *module, tl_op op) {
  interpreter self = {.module = module};
  each_operand(&self, op, add_use);
  bool ok = run_op(&self, op);
  for (size_t i = 0; i < tl_parts(module, op).result_count && ok; i++) {
    tl_value result = tl_result(module, op, i);
    tl_tensor *tensor = TL_NEW(&module->arena, tl_tensor, 1);
    shape_of(&self, result, TL_NEW(&module->arena, int64_t, TL_MAX_RANK), tensor);
    tensor->data = data_of(&self, result);
    /* The context keeps the memory from here on. */
    find(&self, result)->is_owned = false;
    tl_set_fact(module, &tl_constant_fact, result.index, tensor);
  }
  end_interpreter(&self);
}
