#include "passes/fix_input.h"

#include "analysis/call_graph.h"
#include "ir/function.h"
#include "ir/ints.h"
#include "ir/source.h"
#include "ir/storage.h"
#include "passes/splice.h"

#include <stdlib.h>
#include <string.h>

static tl_value input_called(const tl_module *module, const char *name, size_t length) {
  tl_op def = tl_main_function(module);
  for (size_t i = 0; def.index && i < tl_input_count(module, def); i++) {
    const char *own = tl_name_of(module, tl_input(module, def, i));
    if (own && strlen(own) == length && !strncmp(own, name, length))
      return tl_input(module, def, i);
  }
  return (tl_value){0};
}

tl_expr tl_axis_called(tl_module *module, const char *name) {
  const char *colon = strrchr(name, ':');
  if (!colon || !colon[1] || colon[1 + strspn(colon + 1, "0123456789")]) return (tl_expr){0};
  tl_value input = input_called(module, name, (size_t)(colon - name));
  const tl_type *type = input.index ? tl_type_of(module, input) : NULL;
  unsigned long axis = strtoul(colon + 1, NULL, 10);
  return type && tl_is_tensor(type) && axis < (unsigned long)type->rank ? type->dims[axis]
                                                                        : (tl_expr){0};
}

/* Whether a size or a condition of the signature depends on it, and so would outlive it. */
static bool is_in_signature(tl_module *module, tl_op def, tl_value input) {
  tl_value_list mentions = {0};
  tl_all_mentions(module, def, &mentions);
  bool found = false;
  for (size_t i = 0; i < mentions.count; i++) found |= tl_same_value(mentions.items[i], input);
  TL_LIST_FREE(module->context, &mentions);
  return found;
}

/* None if the tensor is not of the type. */
static tl_op constant_for(tl_module *module, const tl_type *type, const tl_tensor *tensor) {
  if (tl_is_scalar(type)) {
    bool is_int = type->kind == TL_TYPE_INT;
    if (tensor->rank || tensor->dtype != (is_int ? TL_I64 : TL_BOOL)) return (tl_op){0};
    int64_t number = tl_load_number(tensor->dtype, tensor->data, 0).integer;
    return tl_new_index(module, is_int ? tl_int(module->analyzer, number)
                                       : tl_bool(module->analyzer, number));
  }
  bool fits =
      type->kind == TL_TYPE_TENSOR && type->dtype == tensor->dtype && type->rank == tensor->rank;
  for (int axis = 0; fits && axis < type->rank; axis++) {
    fits = type->dims[axis].index &&
           tl_is_int(module->analyzer, type->dims[axis], tensor->shape[axis]);
  }
  return fits ? tl_new_constant(module, tensor) : (tl_op){0};
}

static void remove_param(tl_module *module, tl_region body, tl_value param) {
  size_t count = tl_param_count(module, body);
  bool *kept = tl_alloc(module->context, count, sizeof *kept);
  for (size_t i = 0; i < count; i++) kept[i] = !tl_same_value(tl_param(module, body, i), param);
  tl_keep_params(module, body, kept);
  tl_free(module->context, kept);
}

bool tl_fix_input(tl_module *module, const tl_array *value) {
  tl_context *context = module->context;
  tl_op def = tl_main_function(module);
  tl_value input = input_called(module, value->name, strlen(value->name));
  if (!input.index) return tl_fail(context, "'main' has no parameter '%s' to fix", value->name);
  if (tl_is_named(module, def) || is_in_signature(module, def, input)) {
    return tl_fail(context,
                   "input '%s': fixing it is unsupported, since 'main' is called or its signature "
                   "mentions it; an assumption can give an int's value",
                   value->name);
  }
  const tl_type *type = tl_type_of(module, input);
  tl_op op = type ? constant_for(module, type, &value->tensor) : (tl_op){0};
  if (!op.index) {
    return tl_fail(context,
                   "input '%s': it can be fixed only if it is declared as an int, a bool or a "
                   "tensor with sizes that are numbers, and to a value of that type",
                   value->name);
  }
  tl_region body = tl_body(module, def);
  tl_copy_origin(module, def, op);
  tl_place_in(module, body, tl_first(module, body), op);
  remove_param(module, body, input);
  tl_replace(module, input, tl_result(module, op, 0));
  return true;
}
