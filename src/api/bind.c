#include "api/bind.h"

#include "api/arrays.h"

#include <inttypes.h>
#include <string.h>

/* An input of the file that has none of the three was dropped with the outputs that needed it. */
struct tl_input_role {
  tl_tensor *slot;
  const tl_tensor *fixed;
  bool has_default;
};

struct tl_axis {
  size_t input;
  int axis;
};

static const char *input_name(const tl_binding *b, size_t position) {
  return tl_name_of(b->module, tl_input(b->module, b->def, position));
}

static struct tl_input_role *role_of(const tl_binding *b, const char *name) {
  uint32_t number = tl_dict_get(&b->model->input_by_name, name, strlen(name));
  return number ? &b->roles[number - 1] : NULL;
}

tl_binding tl_new_binding(tl_arena *arena, const tl_model *model, tl_module *module) {
  tl_op def = tl_main_function(module);
  tl_binding b = {model,
                  module,
                  def,
                  tl_dim_count(module, def),
                  tl_input_count(module, def),
                  .roles = TL_NEW(arena, struct tl_input_role, model->input_names.count)};
  b.sources = TL_NEW(arena, struct tl_axis, b.dim_count);
  b.dims = TL_NEW(arena, int64_t, b.dim_count);
  b.inputs = TL_NEW(arena, tl_tensor, b.input_count);
  for (size_t i = 0; i < b.dim_count; i++) {
    tl_expr var = tl_var_of(module, tl_dim(module, def, i));
    tl_map_put(module->context, &b.dim_by_var, var.index, (uint32_t)i + 1);
  }
  for (size_t i = 0; i < b.input_count; i++) role_of(&b, input_name(&b, i))->slot = &b.inputs[i];
  for (size_t i = 0; i < model->options.constants.count; i++) {
    const tl_array *constant = &model->options.constants.items[i];
    role_of(&b, constant->name)->fixed = TL_COPY(arena, &constant->tensor, 1);
  }
  const tl_onnx_graph *graph = model->file ? &model->file->model.graph : NULL;
  for (size_t i = 0; graph && i < graph->initializers.count; i++) {
    struct tl_input_role *role = role_of(&b, graph->initializers.items[i].name);
    if (role) role->has_default = true;
  }
  return b;
}

void tl_free_binding(tl_binding *binding) {
  tl_map_free(binding->model->context, &binding->dim_by_var);
}

ptrdiff_t tl_dim_position(const tl_binding *binding, tl_expr expr) {
  return (ptrdiff_t)tl_map_get(&binding->dim_by_var, expr.index) - 1;
}

static int64_t size_of_dim(void *user, tl_expr var) {
  const tl_binding *b = user;
  return b->dims[tl_dim_position(b, var)];
}

bool tl_evaluate_bound(tl_binding *binding, tl_expr expr, int64_t *out_value) {
  return tl_evaluate(binding->module->analyzer, expr, size_of_dim, binding, out_value);
}

static bool same_tensor(const tl_tensor *a, const tl_tensor *b) {
  if (a->dtype != b->dtype || a->rank != b->rank) return false;
  for (int axis = 0; axis < a->rank; axis++) {
    if (a->shape[axis] != b->shape[axis]) return false;
  }
  return !tl_byte_count(a) || !memcmp(a->data, b->data, tl_byte_count(a));
}

static bool assign(tl_binding *b, const struct tl_input_role *role, const tl_tensor *tensor) {
  tl_context *context = b->model->context;
  if (!tl_check_tensor(context, tensor)) return false;
  if (role->slot) {
    if (role->slot->dtype) return tl_fail(context, "it is given twice");
    *role->slot = *tensor;
    return true;
  }
  if (role->fixed) {
    return same_tensor(role->fixed, tensor) || tl_fail(context, "it is fixed to another value");
  }
  if (!role->has_default) return true;
  return tl_fail(context, b->model->file->model.ir_version < 4
                              ? "it is an initializer, which before IR version 4 is a constant"
                              : "its default has been made a constant");
}

static bool check_all_given(tl_binding *b) {
  tl_text missing = {.context = b->model->context};
  size_t count = 0;
  for (size_t i = 0; i < b->input_count; i++) {
    if (b->inputs[i].dtype) continue;
    const tl_type *type = tl_type_of(b->module, tl_input(b->module, b->def, i));
    tl_text_format(&missing, "%s'%s' (%s)", count++ ? ", " : "", input_name(b, i),
                   tl_show_type(b->module, type));
  }
  if (count) tl_fail(missing.context, "missing input%s %s", count > 1 ? "s" : "", missing.items);
  tl_text_free(&missing);
  return !count;
}

static bool bind_axis(tl_binding *b, size_t input, int axis, tl_expr dim) {
  tl_context *context = b->model->context;
  int64_t size = b->inputs[input].shape[axis], wanted;
  if (tl_as_int(b->module->analyzer, dim, &wanted)) {
    return size == wanted || tl_fail(context, "axis %d must have size %" PRId64, axis, wanted);
  }
  ptrdiff_t position = tl_dim_position(b, dim);
  if (b->dims[position] < 0) {
    b->dims[position] = size;
    b->sources[position] = (struct tl_axis){input, axis};
  }
  return size == b->dims[position] ||
         tl_fail(context,
                 "'%s' is %" PRId64 " on axis %d, but %" PRId64
                 " on axis %d of '%s'; dimensions with equal names have equal sizes",
                 tl_var_name(b->module->analyzer, dim), size, axis, b->dims[position],
                 b->sources[position].axis, input_name(b, b->sources[position].input));
}

static bool bind_input(tl_binding *b, size_t input) {
  tl_context *context = b->model->context;
  const tl_tensor *tensor = &b->inputs[input];
  const tl_type *type = tl_type_of(b->module, tl_input(b->module, b->def, input));
  bool ok = (tensor->dtype == type->dtype || tl_fail(context, "wrong element type")) &&
            (tensor->rank == type->rank || tl_fail(context, "wrong rank"));
  for (int axis = 0; ok && axis < type->rank; axis++) {
    ok = bind_axis(b, input, axis, type->dims[axis]);
  }
  return ok || tl_fail(context, "input '%s': %s\n  given:    %s\n  expected: %s",
                       input_name(b, input), tl_context_error(context),
                       tl_show_tensor_type(context, tensor), tl_show_type(b->module, type));
}

static bool check_condition(tl_binding *b, size_t position) {
  tl_module *module = b->module;
  tl_expr condition = tl_condition(module, b->def, position);
  int64_t holds = 0;
  bool computed = tl_evaluate_bound(b, condition, &holds);
  if (computed && holds) return true;
  tl_expr_list vars = {0};
  tl_text sizes = {.context = module->context};
  tl_variables(module->analyzer, condition, &vars);
  for (size_t i = 0; i < vars.count; i++) {
    tl_text_format(&sizes, "%s%s = %" PRId64, i ? ", " : "",
                   tl_var_name(module->analyzer, vars.items[i]), size_of_dim(b, vars.items[i]));
  }
  tl_fail(module->context, "the sizes break the input contract: %s\n  given:  %s%s\n  reason: %s",
          tl_show_index(module, condition), tl_text_string(&sizes),
          computed ? "" : ", for which it overflows or divides by zero",
          tl_condition_reason(module, b->def, position));
  tl_text_free(&sizes);
  TL_LIST_FREE(module->context, &vars);
  return false;
}

bool tl_bind(tl_binding *binding, const tl_array *arrays, size_t count) {
  tl_context *context = binding->model->context;
  for (size_t i = 0; i < binding->dim_count; i++) binding->dims[i] = -1;
  for (size_t i = 0; i < binding->input_count; i++) binding->inputs[i] = (tl_tensor){0};
  for (size_t i = 0, position; i < count; i++) {
    if (!tl_find_input(binding->model, arrays[i].name, &position)) return false;
    if (!assign(binding, &binding->roles[position], &arrays[i].tensor)) {
      return tl_fail(context, "input '%s': %s", arrays[i].name, tl_context_error(context));
    }
  }
  if (!check_all_given(binding)) return false;
  for (size_t i = 0; i < binding->input_count; i++) {
    if (!bind_input(binding, i)) return false;
  }
  for (size_t i = 0; i < tl_condition_count(binding->module, binding->def); i++) {
    if (!check_condition(binding, i)) return false;
  }
  return true;
}

static bool check_inputs(tl_model *model, const tl_array *inputs, size_t count) {
  tl_module *module = tl_runnable_module(model);
  if (!module) return false;
  tl_arena arena = {.context = model->context};
  tl_binding binding = tl_new_binding(&arena, model, module);
  bool ok = tl_bind(&binding, inputs, count) || tl_fail_in_model(model);
  tl_free_binding(&binding);
  tl_arena_free(&arena);
  return ok;
}

tl_status tl_model_check_inputs(tl_model *model, const tl_array *inputs, size_t count) {
  TL_ENTER(model->context);
  return TL_LEAVE(model->context, check_inputs(model, inputs, count));
}
