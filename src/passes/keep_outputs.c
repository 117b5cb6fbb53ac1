#include "passes/keep_outputs.h"

#include "analysis/call_graph.h"
#include "ir/function.h"
#include "passes/passes.h"
#include "passes/splice.h"

#include <string.h>

static bool is_called(const tl_module *module, tl_value value, const char *name) {
  const char *own = tl_name_of(module, value);
  return own && !strcmp(own, name);
}

/* The last of that name. A dataflow block that hides it gives way to its ops. */
static tl_value find_binding(tl_module *module, tl_region region, const char *name) {
  TL_EACH_OP_REVERSED (module, region, op) {
    for (size_t i = 0; i < tl_parts(module, op).result_count; i++) {
      if (is_called(module, tl_result(module, op, i), name)) return tl_result(module, op, i);
    }
    if (tl_code(module, op) != TL_OP_DATAFLOW) continue;
    tl_region block = tl_region_of(module, op, 0);
    tl_value hidden = find_binding(module, block, name);
    if (!hidden.index) continue;
    for (size_t i = 0; i < tl_yield_count(module, block); i++) {
      tl_replace(module, tl_result(module, op, i), tl_yield(module, block, i));
    }
    tl_splice_before(module, op, block);
    tl_erase(module, op);
    return hidden;
  }
  return (tl_value){0};
}

static tl_value find_value(tl_module *module, tl_op def, const char *name) {
  for (size_t i = 0; tl_output_name(module, def, 0) && i < tl_output_count(module, def); i++) {
    if (!strcmp(tl_output_name(module, def, i), name)) return tl_output(module, def, i);
  }
  tl_value found = find_binding(module, tl_body(module, def), name);
  for (size_t i = 0; !found.index && i < tl_input_count(module, def); i++) {
    if (is_called(module, tl_input(module, def, i), name)) found = tl_input(module, def, i);
  }
  return found;
}

static bool is_listed(const char *const *names, size_t count, const char *name) {
  while (count && strcmp(names[count - 1], name) != 0) count--;
  return count > 0;
}

static void set_outputs(tl_module *module, tl_op def, const char *const *names,
                        const tl_value *values, size_t count) {
  tl_region body = tl_body(module, def);
  tl_keep_yields(module, body, TL_NEW(&module->arena, bool, tl_yield_count(module, body)));
  for (size_t i = 0; i < count; i++) tl_add_yield(module, body, values[i]);
  tl_set_attr(module, def, tl_strings_attr(module, "outputs", names, count));
  tl_set_types(module, def, NULL, 0);
}

bool tl_keep_outputs(tl_module *module, const char *const *names, size_t count) {
  tl_op def = tl_main_function(module);
  if (!def.index || tl_find_attr(module, def, "block") || tl_is_named(module, def)) {
    return tl_fail(module->context, "choosing outputs needs a 'def main' that nothing calls");
  }
  const char **kept = TL_NEW(&module->arena, const char *, count);
  tl_value *values = TL_NEW(&module->arena, tl_value, count);
  size_t found = 0;
  for (size_t i = 0; i < count; i++) {
    if (is_listed(kept, found, names[i])) continue;
    kept[found] = names[i];
    values[found] = find_value(module, def, names[i]);
    if (values[found++].index) continue;
    return tl_fail(module->context,
                   "output '%s': 'main' has no value of that name outside its branches and loops",
                   names[i]);
  }
  set_outputs(module, def, kept, values, found);
  tl_call_graph graph = tl_find_call_graph(module, tl_first(module, module->top));
  tl_summarise_effects(module, &graph);
  tl_call_graph_free(module, &graph);
  return tl_dce(module, NULL);
}
