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
      tl_strings_attr(module, "outputs", output_names,
                      output_names ? tl_yield_count(module, body) : 0),
      tl_strings_attr(module, "reasons", NULL, 0),
  };
  tl_op def =
      tl_new_op(module, &(tl_op_parts){TL_OP_DEF, .attr_count = TL_COUNT(attrs), .attrs = attrs,
                                       .region_count = 1, .regions = &body});
  tl_dict_put(module->context, &module->functions, name, strlen(name), def.index);
  tl_append(module, module->top, def);
  return def;
}

void tl_remove_functions_after(tl_module *module, tl_op last) {
  while (tl_last(module, module->top).index != last.index) {
    tl_erase(module, tl_last(module, module->top));
  }
}

const char *tl_fresh_function_name(tl_module *module, const char *wanted) {
  const char *name = wanted;
  for (size_t number = module->functions.entries.count; tl_find_function(module, name).index;) {
    name = tl_arena_format(&module->arena, "%s_%zu", wanted, number++);
  }
  return name;
}

tl_op tl_find_function(const tl_module *module, const char *name) {
  tl_op def = {tl_dict_get(&module->functions, name, strlen(name))};
  return tl_parent(module, def).index ? def : (tl_op){0};
}

tl_op tl_main_function(const tl_module *module) { return tl_find_function(module, "main"); }

tl_op tl_callee(const tl_module *module, tl_op op) {
  return tl_find_function(module, attr(module, op, "callee")->strings[0]);
}

bool tl_is_public(const tl_module *module, tl_op def) {
  return attr(module, def, "public") || !strcmp(tl_function_name(module, def), "main");
}

void tl_make_public(tl_module *module, tl_op def) {
  tl_set_attr(module, def, tl_int_attr(module, "public", 1));
}

bool tl_is_polymorphic(const tl_module *module, tl_op def) {
  for (size_t i = 0; i < tl_dim_count(module, def); i++) {
    if (tl_sort_of(module, tl_dim(module, def, i)) != TL_SORT_DIM) return true;
  }
  return false;
}

bool tl_inputs_determine(const tl_module *module, tl_op def) {
  for (size_t g = 0; g < tl_dim_count(module, def); g++) {
    bool is_shown = false;
    for (size_t i = 0; !is_shown && i < tl_input_count(module, def); i++) {
      const tl_type *type = tl_type_of(module, tl_input(module, def, i));
      is_shown = tl_stands_alone(module, type, tl_dim(module, def, g), true);
    }
    if (!is_shown) return false;
  }
  return true;
}

typedef struct {
  tl_module *module;
  tl_region body;
  size_t visible; /* how many of its parameters a type may mention */
} boundary;

static bool is_visible(const boundary *at, tl_value value) {
  const tl_module *module = at->module;
  if (!tl_home(module, value).index) return true;
  if (module->values.items[value.index].region.index != at->body.index) return false;
  for (size_t i = at->visible; i < tl_param_count(module, at->body); i++) {
    if (tl_same_value(tl_param(module, at->body, i), value)) return false;
  }
  return true;
}

static tl_expr keep_if_visible(void *user, tl_expr dim) {
  const boundary *at = user;
  tl_value_list mentions = {0};
  tl_expr_mentions(at->module, &dim, 1, &mentions);
  for (size_t i = 0; i < mentions.count; i++) {
    if (!is_visible(at, mentions.items[i])) dim = (tl_expr){0};
  }
  TL_LIST_FREE(at->module->context, &mentions);
  return dim;
}

static const tl_type *seen_from_outside(tl_module *module, tl_op def, size_t visible,
                                        const tl_type *type) {
  boundary at = {module, tl_body(module, def), visible};
  return tl_map_type(&(tl_type_map){module, &at, keep_if_visible, NULL}, type);
}

static const tl_type *type_or_hole(const tl_module *module, tl_value value) {
  const tl_type *type = tl_type_of(module, value);
  return type ? type : &tl_hole_type;
}

const tl_type *tl_result_type(tl_module *module, tl_op def) {
  tl_op_parts parts = tl_parts(module, def);
  if (parts.type_count) return parts.types[0];
  size_t count = tl_output_count(module, def);
  const tl_type **types = TL_NEW(&module->arena, const tl_type *, count);
  for (size_t i = 0; i < count; i++) types[i] = type_or_hole(module, tl_output(module, def, i));
  return seen_from_outside(module, def, SIZE_MAX,
                           count == 1 ? types[0] : tl_tuple_type(module, types, count));
}

const tl_type *tl_signature(tl_module *module, tl_op def) {
  size_t count = tl_input_count(module, def), generics = tl_dim_count(module, def);
  const tl_type **params = TL_NEW(&module->arena, const tl_type *, count);
  for (size_t i = 0; i < count; i++) params[i] = type_or_hole(module, tl_input(module, def, i));
  const tl_type *function = tl_function_type(module, params, count, tl_result_type(module, def));
  return tl_forall_type(module, tl_generics(module, def), generics,
                        seen_from_outside(module, def, generics, function));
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

const tl_value *tl_generics(const tl_module *module, tl_op def) {
  return module->regions.items[tl_body(module, def).index].params.items;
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
  const tl_attr *names = attr(module, def, "outputs");
  return position < names->count ? names->strings[position] : NULL;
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

static void set_contract(tl_module *module, tl_op def, const tl_expr *conditions,
                         const char *const *reasons, size_t count) {
  tl_set_exprs(module, def, conditions, count);
  tl_set_attr(module, def, (tl_attr){"reasons", TL_ATTR_STRINGS, count, .strings = reasons});
}

void tl_add_condition(tl_module *module, tl_op def, tl_expr condition, const char *reason) {
  tl_op_parts parts = tl_parts(module, def);
  size_t count = parts.expr_count;
  for (size_t i = 0; i < count; i++) {
    if (tl_same(parts.exprs[i], condition)) return;
  }
  const char *const *old_reasons = attr(module, def, "reasons")->strings;
  tl_expr *conditions = TL_NEW(&module->arena, tl_expr, count + 1);
  const char **reasons = TL_NEW(&module->arena, const char *, count + 1);
  for (size_t i = 0; i <= count; i++) {
    conditions[i] = i < count ? parts.exprs[i] : condition;
    reasons[i] = i < count ? old_reasons[i] : reason;
  }
  set_contract(module, def, conditions, reasons, count + 1);
}

void tl_keep_conditions(tl_module *module, tl_op def, const bool *kept) {
  size_t before = tl_condition_count(module, def), count = 0;
  tl_expr *conditions = TL_NEW(&module->arena, tl_expr, before);
  const char **reasons = TL_NEW(&module->arena, const char *, before);
  for (size_t i = 0; i < before; i++) {
    if (!kept[i]) continue;
    conditions[count] = tl_condition(module, def, i);
    reasons[count++] = tl_condition_reason(module, def, i);
  }
  set_contract(module, def, conditions, reasons, count);
}
