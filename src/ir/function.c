#include "ir/function.h"

#include <string.h>

static const tl_attr *attr(const tl_module *module, tl_op def, const char *name) {
  return tl_find_attr(module, def, name);
}

tl_op tl_add_function(tl_module *module, const char *name, tl_region body, size_t dim_count,
                      const char *const *output_names) {
  tl_attr attrs[] = {
      tl_string_attr(module, "name", name),
      tl_int_attr(module, "dims", (int64_t)dim_count),
      tl_strings_attr(module, "outputs", output_names, tl_yield_count(module, body)),
      tl_strings_attr(module, "reasons", NULL, 0),
  };
  tl_op def =
      tl_new_op(module, &(tl_op_parts){TL_OP_DEF, .attr_count = TL_COUNT(attrs), .attrs = attrs,
                                       .region_count = 1, .regions = &body});
  tl_append(module, module->top, def);
  return def;
}

tl_op tl_main_function(const tl_module *module) {
  TL_EACH_OP (module, module->top, def) {
    if (!strcmp(tl_function_name(module, def), "main")) return def;
  }
  return (tl_op){0};
}

const char *tl_function_name(const tl_module *module, tl_op def) {
  return attr(module, def, "name")->strings[0];
}

size_t tl_dim_count(const tl_module *module, tl_op def) {
  return (size_t)attr(module, def, "dims")->ints[0];
}

tl_value tl_dim(const tl_module *module, tl_op def, size_t position) {
  return tl_param(module, tl_body(module, def), position);
}

size_t tl_input_count(const tl_module *module, tl_op def) {
  return tl_param_count(module, tl_body(module, def)) - tl_dim_count(module, def);
}

tl_value tl_input(const tl_module *module, tl_op def, size_t position) {
  return tl_param(module, tl_body(module, def), tl_dim_count(module, def) + position);
}

size_t tl_output_count(const tl_module *module, tl_op def) {
  return tl_yield_count(module, tl_body(module, def));
}

tl_value tl_output(tl_module *module, tl_op def, size_t position) {
  return tl_yield(module, tl_body(module, def), position);
}

const char *tl_output_name(const tl_module *module, tl_op def, size_t position) {
  return attr(module, def, "outputs")->strings[position];
}

size_t tl_condition_count(const tl_module *module, tl_op def) {
  return tl_parts(module, def).expr_count;
}

tl_expr tl_condition(const tl_module *module, tl_op def, size_t position) {
  return tl_expr_of(module, def, position);
}

const char *tl_condition_reason(const tl_module *module, tl_op def, size_t position) {
  return attr(module, def, "reasons")->strings[position];
}

/* Rewrites the contract without the condition at `removed`, and with `added` unless it is none. */
static void edit_contract(tl_module *module, tl_op def, size_t removed, tl_expr added,
                          const char *reason) {
  size_t before = tl_condition_count(module, def), count = 0;
  tl_expr *conditions = TL_NEW(&module->arena, tl_expr, before + 1);
  const char **reasons = TL_NEW(&module->arena, const char *, before + 1);
  for (size_t i = 0; i < before; i++) {
    if (i == removed) continue;
    conditions[count] = tl_condition(module, def, i);
    reasons[count++] = tl_condition_reason(module, def, i);
  }
  conditions[count] = added;
  reasons[count] = reason;
  count += added.index != 0;
  tl_set_exprs(module, def, conditions, count);
  tl_set_attr(module, def, (tl_attr){"reasons", TL_ATTR_STRINGS, count, .strings = reasons});
}

void tl_add_condition(tl_module *module, tl_op def, tl_expr condition, const char *reason) {
  for (size_t i = 0; i < tl_condition_count(module, def); i++) {
    if (tl_same(tl_condition(module, def, i), condition)) return;
  }
  edit_contract(module, def, SIZE_MAX, condition, reason);
}

void tl_remove_condition(tl_module *module, tl_op def, size_t position) {
  edit_contract(module, def, position, (tl_expr){0}, NULL);
}
