/* tl_model_analyze: computes facts, carries them through passes, and reports them. */
#include "analysis/publish.h"
#include "analysis/shapes.h"
#include "api/model.h"
#include "api/module.h"
#include "passes/group_ops.h"
#include "text/print.h"

#include <string.h>

typedef TL_LIST(const tl_fact_key *) key_list;

static const tl_fact_key *find_key(const tl_module *module, const char *name) {
  static const tl_fact_key *const always[] = {&tl_type_fact, &tl_symbolic_fact, &tl_group_fact};
  for (size_t i = 0; i < TL_COUNT(always); i++) {
    if (!strcmp(always[i]->name, name)) return always[i];
  }
  /* What the program says under such a name is only text, and may be out of date. */
  if (tl_solved_fact(name)) return tl_solved_fact(name);
  for (size_t i = 0; i < module->facts.count; i++) {
    const tl_fact_key *key = module->facts.items[i].key;
    if (key->print && key->anchor == TL_ON_VALUES && !strcmp(key->name, name)) return key;
  }
  return NULL;
}

static bool lists(const key_list *keys, const tl_fact_key *key) {
  for (size_t i = 0; i < keys->count; i++) {
    if (keys->items[i] == key) return true;
  }
  return false;
}

static bool read_keys(tl_module *module, const char *names, key_list *out_keys) {
  for (const char *at = names;; at++) {
    size_t length = strcspn(at, ",");
    const char *name = tl_arena_string(&module->arena, at, length);
    const tl_fact_key *key = find_key(module, name);
    if (!key) {
      return tl_fail(module->context,
                     "unknown fact '%s'; there are type, symbolic, group, range, live, callees, "
                     "points_to, readable, layout, and the annotations that the program has",
                     name);
    }
    if (!lists(out_keys, key)) TL_PUSH(module->context, out_keys, key);
    at += length;
    if (!*at) return true;
  }
}

/* JSON. */

typedef struct {
  tl_printer base;
  const key_list *keys;
  const char **names; /* by value */
  tl_dict taken;      /* within one function */
} json_report;

static const char *distinct_name(const tl_printer *base, tl_value value) {
  json_report *self = (json_report *)base;
  tl_module *module = base->module;
  const char *given = tl_name_of(module, value);
  if (!self->names[value.index]) {
    self->names[value.index] =
        tl_dict_claim(module->context, &self->taken, &module->arena, given ? given : "_");
  }
  return self->names[value.index];
}

static void add_values(tl_module *module, tl_op op, tl_value_list *out) {
  tl_op_parts parts = tl_parts(module, op);
  for (size_t r = 0; r < parts.region_count; r++) {
    for (size_t i = 0; i < tl_param_count(module, parts.regions[r]); i++) {
      TL_PUSH(module->context, out, tl_param(module, parts.regions[r], i));
    }
    TL_EACH_OP (module, parts.regions[r], inner) add_values(module, inner, out);
  }
  for (size_t i = 0; i < parts.result_count; i++)
    TL_PUSH(module->context, out, tl_result(module, op, i));
}

/* The solver's facts print as JSON. Any other becomes a string, without the quotes that it has. */
static void write_fact(json_report *self, const tl_fact_key *key, const void *fact) {
  tl_text *out = self->base.text, own = {.context = out->context};
  self->base.text = &own;
  if (key == &tl_type_fact) {
    tl_print_type(&(tl_printer){self->base.module, &own, NULL}, fact);
  } else {
    key->print(&self->base, fact);
  }
  self->base.text = out;
  const char *text = tl_text_string(&own);
  if (*text == '"' && strcspn(text + 1, "\"\\") == own.count - 2 && text[own.count - 1] == '"') {
    own.items[own.count - 1] = '\0';
    text++;
  }
  (tl_solved_fact(key->name) == key ? tl_text_add : tl_text_json)(out, text);
  tl_text_free(&own);
}

static void write_key(tl_text *out, const char *before, size_t *count, const char *key) {
  tl_text_format(out, "%s%s", (*count)++ ? "," : "", before);
  tl_text_json(out, key);
  tl_text_add(out, ": ");
}

static void write_value(json_report *self, tl_value value) {
  tl_text_add(self->base.text, "{");
  for (size_t i = 0, count = 0; i < self->keys->count; i++) {
    const tl_fact_key *key = self->keys->items[i];
    const void *fact =
        key->anchor == TL_ON_VALUES ? tl_get_fact(self->base.module, key, value.index) : NULL;
    if (!fact) continue;
    write_key(self->base.text, count ? " " : "", &count, key->name);
    write_fact(self, key, fact);
  }
  tl_text_add(self->base.text, "}");
}

/* Only values that have names are listed. */
static void write_function(json_report *self, tl_op def) {
  tl_module *module = self->base.module;
  tl_value_list values = {0};
  add_values(module, def, &values);
  for (size_t i = 0; i < values.count; i++) {
    if (tl_name_of(module, values.items[i])) distinct_name(&self->base, values.items[i]);
  }
  tl_text_add(self->base.text, "{");
  for (size_t i = 0, count = 0; i < values.count; i++) {
    if (!tl_name_of(module, values.items[i])) continue;
    write_key(self->base.text, "\n    ", &count, distinct_name(&self->base, values.items[i]));
    write_value(self, values.items[i]);
  }
  tl_text_add(self->base.text, "\n  }");
  TL_LIST_FREE(module->context, &values);
  tl_dict_free(module->context, &self->taken);
}

static void write_json(tl_text *text, tl_module *module, const key_list *keys) {
  json_report self = {{module, text, distinct_name},
                      keys,
                      .names =
                          tl_alloc(module->context, module->values.count, sizeof(const char *))};
  size_t count = 0;
  tl_text_add(text, "{");
  TL_EACH_OP (module, module->top, def) {
    write_key(text, "\n  ", &count, tl_function_name(module, def));
    write_function(&self, def);
  }
  tl_text_add(text, "\n}\n");
  tl_free(module->context, self.names);
}

static bool analyze(tl_model *model, const char *facts, const char *after, bool as_json,
                    const char **out_text) {
  tl_module *module = tl_module_of(model, (tl_infer_options){0});
  key_list keys = {0};
  tl_pass_options options = {0};
  if (!module || !read_keys(module, facts, &keys)) return false;
  if (lists(&keys, &tl_group_fact) && !tl_run_pipeline(module, "flatten,group-ops", &options))
    return false;
  tl_publish_facts(module, keys.items, keys.count);
  if (after && !tl_run_pipeline(module, after, &options)) return false;
  if (lists(&keys, &tl_type_fact)) tl_sharpen_types(module);
  tl_text text = {.context = model->context};
  if (as_json) {
    write_json(&text, module, &keys);
  } else {
    tl_print_with(&text, module,
                  &(tl_print_options){.types = lists(&keys, &tl_type_fact),
                                      .facts = keys.items,
                                      .fact_count = keys.count});
  }
  TL_LIST_FREE(model->context, &keys);
  *out_text = tl_text_string(&text);
  return true;
}

tl_status tl_model_analyze(tl_model *model, const char *facts, const char *after, bool as_json,
                           const char **out_text) {
  TL_ENTER(model->context);
  return TL_LEAVE(model->context, analyze(model, facts, after, as_json, out_text));
}
