#include "api/bind.h"

#include "api/arrays.h"
#include "api/example.h"
#include "api/interface.h"

#include <inttypes.h>
#include <string.h>

struct tl_axis {
  size_t input;
  int axis;
};

tl_binding tl_new_binding(tl_arena *arena, const tl_rt_interface *interface) {
  const tl_model_info *info = interface->info;
  size_t count = info->input_count + interface->absent_count;
  tl_binding b = {arena->context, interface, .names = TL_NEW(arena, const char *, count)};
  b.sources = TL_NEW(arena, struct tl_axis, info->dim_count);
  b.dims = TL_NEW(arena, int64_t, info->dim_count);
  b.inputs = TL_NEW(arena, tl_tensor, info->input_count);
  for (size_t i = 0; i < count; i++) {
    b.names[i] = i < info->input_count ? info->inputs[i].name
                                       : interface->absent[i - info->input_count].name;
    tl_dict_put(b.context, &b.input_by_name, b.names[i], strlen(b.names[i]), (uint32_t)i + 1);
  }
  return b;
}

void tl_free_binding(tl_binding *binding) {
  tl_dict_free(binding->context, &binding->input_by_name);
}

bool tl_bound_position(const tl_binding *binding, const char *name, size_t *out_position) {
  const tl_rt_interface *interface = binding->interface;
  uint32_t number = tl_dict_get(&binding->input_by_name, name, strlen(name));
  *out_position = number - 1;
  return number || tl_fail_on_unknown_input(binding->context, name, binding->names,
                                            interface->info->input_count + interface->absent_count);
}

static bool check_absent(tl_context *context, const tl_rt_absent_input *input,
                         const tl_tensor *given) {
  switch (input->why) {
  case TL_RT_FIXED:
    return ((int)given->dtype == input->element_type && tl_digest_of(given) == input->digest) ||
           tl_fail(context, "it is fixed to another value");
  case TL_RT_DEFAULTED: return tl_fail(context, "its default has been made a constant");
  case TL_RT_INITIALIZER:
    return tl_fail(context, "it is an initializer, which before IR version 4 is a constant");
  default: return true;
  }
}

static bool assign(tl_binding *b, size_t position, const tl_tensor *tensor) {
  size_t count = b->interface->info->input_count;
  if (!tl_check_tensor(b->context, tensor)) return false;
  if (position >= count) {
    return check_absent(b->context, &b->interface->absent[position - count], tensor);
  }
  if (b->inputs[position].dtype) return tl_fail(b->context, "it is given twice");
  b->inputs[position] = *tensor;
  return true;
}

static void print_type(tl_text *text, const tl_model_port *port) {
  tl_text_format(text, "%s[", tl_dtype_of(port->element_type)->name);
  for (int axis = 0; axis < port->rank; axis++) {
    tl_text_format(text, "%s%s", axis ? ", " : "", port->axes[axis].text);
  }
  tl_text_add(text, "]");
}

static bool check_all_given(tl_binding *b) {
  const tl_model_info *info = b->interface->info;
  tl_text missing = {.context = b->context};
  size_t count = 0;
  for (size_t i = 0; i < info->input_count; i++) {
    if (b->inputs[i].dtype) continue;
    tl_text_format(&missing, "%s'%s' (", count++ ? ", " : "", b->names[i]);
    print_type(&missing, &info->inputs[i]);
    tl_text_add(&missing, ")");
  }
  if (count) tl_fail(b->context, "missing input%s %s", count > 1 ? "s" : "", missing.items);
  tl_text_free(&missing);
  return !count;
}

static bool bind_axis(tl_binding *b, size_t input, int axis, const tl_model_axis *wanted) {
  int64_t size = b->inputs[input].shape[axis];
  if (wanted->dim < 0) {
    return size == wanted->size ||
           tl_fail(b->context, "axis %d must have size %" PRId64, axis, wanted->size);
  }
  struct tl_axis *source = &b->sources[wanted->dim];
  if (b->dims[wanted->dim] < 0) {
    b->dims[wanted->dim] = size;
    *source = (struct tl_axis){input, axis};
  }
  return size == b->dims[wanted->dim] ||
         tl_fail(b->context,
                 "'%s' is %" PRId64 " on axis %d, but %" PRId64
                 " on axis %d of '%s'; dimensions with equal names have equal sizes",
                 wanted->text, size, axis, b->dims[wanted->dim], source->axis,
                 b->names[source->input]);
}

static bool bind_input(tl_binding *b, size_t input) {
  tl_context *context = b->context;
  const tl_tensor *tensor = &b->inputs[input];
  const tl_model_port *port = &b->interface->info->inputs[input];
  bool ok = ((int)tensor->dtype == port->element_type || tl_fail(context, "wrong element type")) &&
            (tensor->rank == port->rank || tl_fail(context, "wrong rank"));
  for (int axis = 0; ok && axis < port->rank; axis++) {
    ok = bind_axis(b, input, axis, &port->axes[axis]);
  }
  if (ok) return true;
  tl_text expected = {.context = context};
  print_type(&expected, port);
  tl_fail(context, "input '%s': %s\n  given:    %s\n  expected: %s", port->name,
          tl_context_error(context), tl_show_tensor_type(context, tensor), expected.items);
  tl_text_free(&expected);
  return false;
}

bool tl_bind(tl_binding *binding, const tl_array *arrays, size_t count) {
  tl_context *context = binding->context;
  const tl_model_info *info = binding->interface->info;
  for (size_t i = 0; i < info->dim_count; i++) binding->dims[i] = -1;
  for (size_t i = 0; i < info->input_count; i++) binding->inputs[i] = (tl_tensor){0};
  for (size_t i = 0; i < count; i++) {
    const char *name = arrays[i].name;
    size_t position;
    if (!tl_bound_position(binding, name, &position)) return false;
    if (!assign(binding, position, &arrays[i].tensor)) {
      return tl_fail(context, "input '%s': %s", name, tl_context_error(context));
    }
  }
  if (!check_all_given(binding)) return false;
  for (size_t i = 0; i < info->input_count; i++) {
    if (!bind_input(binding, i)) return false;
  }
  return true;
}

static bool fail_on_condition(const tl_binding *b, tl_module *module, size_t condition) {
  const tl_model_info *info = b->interface->info;
  tl_arena arena = {.context = b->context};
  tl_text sizes = {.context = b->context};
  for (size_t i = 0; i < info->dim_count; i++) {
    tl_text_format(&sizes, "%s%s = %" PRId64, i ? ", " : "; here ", info->dim_names[i], b->dims[i]);
  }
  tl_fail(b->context, "%s%s", tl_broken_contract(module, &arena, condition),
          tl_text_finish(&sizes, &arena));
  tl_arena_free(&arena);
  return false;
}

bool tl_check_contract(const tl_binding *binding, tl_module *module) {
  tl_op def = tl_main_function(module);
  tl_sizing sizing = {module, tl_dim_positions(module), binding->dims};
  size_t i = 0, count = tl_condition_count(module, def);
  while (i < count && tl_holds_at(&sizing, tl_condition(module, def, i))) i++;
  tl_map_free(module->context, &sizing.dim_by_var);
  return i == count || fail_on_condition(binding, module, i);
}
