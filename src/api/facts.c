/* tenlo/facts.h: users' keys, which are annotations with a policy, and the solver's by name. */
#include "tenlo/facts.h"

#include "analysis/publish.h"
#include "analysis/why.h"
#include "passes/group_ops.h"
#include "text/annotate.h"

#include <string.h>

static const tl_fact_key *find_key(const tl_module *module, const char *name,
                                   tl_fact_anchor anchor) {
  const tl_fact_key *found = NULL;
  for (size_t i = 0; i < module->facts.count; i++) {
    const tl_fact_key *key = module->facts.items[i].key;
    if (key->anchor != anchor || strcmp(key->name, name) != 0) continue;
    /* What has been worked out counts for more than what was parsed under the same name. */
    if (!found || tl_is_annotation_key(found)) found = key;
  }
  return found;
}

static bool is_ours(const tl_module *module, const char *name, tl_fact_anchor anchor) {
  const tl_fact_key *const common[] = {&tl_type_fact, &tl_name_fact, &tl_origin_fact,
                                       &tl_constant_fact, &tl_symbolic_fact};
  for (size_t i = 0; i < TL_COUNT(common); i++) {
    if (!strcmp(common[i]->name, name)) return true;
  }
  const tl_fact_key *key = find_key(module, name, anchor);
  return tl_solved_fact(name) || (key && !tl_is_set_by_users(key));
}

/* NULL on failure. */
static const tl_fact_key *own_key(tl_module *module, const char *name, tl_fact_anchor anchor) {
  if (!is_ours(module, name, anchor)) return tl_checked_annotation_key(module, name, anchor);
  tl_fail(module->context, "only tenlo sets the fact '%s'", name);
  return NULL;
}

static bool declare(tl_module *module, const char *name, tl_fact_transfer transfer) {
  static const tl_fact_policy policies[] = {TL_ANNOTATION, TL_GUARDED, TL_CONTEXTUAL,
                                            TL_USE_DEPENDENT};
  if ((size_t)transfer >= TL_COUNT(policies)) {
    return tl_fail(module->context, "there is no policy number %d", (int)transfer);
  }
  for (tl_fact_anchor anchor = TL_ON_VALUES; anchor <= TL_ON_OPS; anchor++) {
    const tl_fact_key *key = own_key(module, name, anchor);
    if (!key) return false;
    if (!tl_is_annotation_key(key)) return tl_fail(module->context, "'%s' has its policy", name);
    /* Such a key is the module's own. */
    ((tl_fact_key *)key)->policy = policies[transfer];
  }
  return true;
}

static bool check_id(const tl_module *module, tl_fact_anchor anchor, uint32_t id) {
  bool exists = anchor == TL_ON_OPS ? id == TL_MODULE_ITSELF ||
                                          (id < module->ops.count && !module->ops.items[id].erased)
                                    : id && id < module->values.count;
  return exists || tl_fail(module->context, "the module has no %s %u",
                           anchor == TL_ON_OPS ? "op" : "value", (unsigned)id);
}

static bool set(tl_module *module, tl_fact_anchor anchor, uint32_t id, const char *name,
                const char *text) {
  if (!check_id(module, anchor, id)) return false;
  const tl_fact_key *key = own_key(module, name, anchor);
  return key && tl_annotate(module, key, id, text);
}

/* A group is known by its last value, so values without names must differ too. */
static const char *name_of(const tl_printer *printer, tl_value value) {
  const char *name = tl_name_of(printer->module, value);
  return name ? name : tl_arena_format(&printer->module->arena, "_%u", (unsigned)value.index);
}

static bool get(tl_module *module, tl_fact_anchor anchor, uint32_t id, const char *name,
                const char **out_text) {
  if (!check_id(module, anchor, id)) return false;
  const tl_fact_key *key = find_key(module, name, anchor);
  const void *fact = key ? tl_get_fact(module, key, id) : NULL;
  *out_text = NULL;
  if (!fact) return true;
  if (key == &tl_type_fact) {
    *out_text = tl_show_type(module, fact);
  } else if (key == &tl_name_fact || key == &tl_origin_fact || tl_is_annotation_key(key)) {
    *out_text = fact;
  } else if (key->print) {
    tl_text text = {.context = module->context};
    key->print(&(tl_printer){module, &text, key == &tl_group_fact ? name_of : NULL}, fact);
    *out_text = tl_text_finish(&text, &module->arena);
  } else {
    return tl_fail(module->context, "the fact '%s' has no text", name);
  }
  return true;
}

/* Publishes the facts in a list, and returns their keys. A name that the solver lacks is passed
 * over, or if `is_strict` makes this fail. */
static const tl_fact_key **solve(tl_module *module, const char *names, bool is_strict,
                                 size_t *out_count) {
  const tl_fact_key **keys = TL_NEW(&module->arena, const tl_fact_key *, strlen(names) + 1);
  *out_count = 0;
  for (const char *at = names; *at; at += *at == ',') {
    const char *name = tl_arena_string(&module->arena, at, strcspn(at, ","));
    const tl_fact_key *key = tl_solved_fact(name);
    if (!key && is_strict) {
      tl_fail(module->context, "the solver has no fact '%s'", name);
      return NULL;
    }
    if (key) keys[(*out_count)++] = key;
    at += strlen(name);
  }
  tl_publish_facts(module, keys, *out_count);
  return keys;
}

static bool explain(tl_module *module, const char *names, const char *value,
                    const char **out_text) {
  size_t count;
  const tl_fact_key **keys = solve(module, names ? names : "range", false, &count);
  tl_text text = {.context = module->context};
  bool found = tl_explain(&text, module, value, keys, count);
  *out_text = tl_text_finish(&text, &module->arena);
  return found;
}

tl_status tl_fact_declare(tl_module *module, const char *name, tl_fact_transfer transfer) {
  TL_ENTER(module->context);
  return TL_LEAVE(module->context, declare(module, name, transfer));
}

tl_status tl_fact_set(tl_module *module, tl_value value, const char *name, const char *text) {
  TL_ENTER(module->context);
  return TL_LEAVE(module->context, set(module, TL_ON_VALUES, value.index, name, text));
}

tl_status tl_fact_set_on_op(tl_module *module, tl_op op, const char *name, const char *text) {
  TL_ENTER(module->context);
  return TL_LEAVE(module->context, set(module, TL_ON_OPS, op.index, name, text));
}

tl_status tl_fact_get(tl_module *module, tl_value value, const char *name, const char **out_text) {
  TL_ENTER(module->context);
  return TL_LEAVE(module->context, get(module, TL_ON_VALUES, value.index, name, out_text));
}

tl_status tl_fact_get_on_op(tl_module *module, tl_op op, const char *name, const char **out_text) {
  TL_ENTER(module->context);
  return TL_LEAVE(module->context, get(module, TL_ON_OPS, op.index, name, out_text));
}

tl_status tl_facts_solve(tl_module *module, const char *names) {
  TL_ENTER(module->context);
  return TL_LEAVE(module->context, solve(module, names, true, &(size_t){0}) != NULL);
}

tl_status tl_facts_explain(tl_module *module, const char *names, const char *value,
                           const char **out_text) {
  TL_ENTER(module->context);
  return TL_LEAVE(module->context, explain(module, names, value, out_text));
}
