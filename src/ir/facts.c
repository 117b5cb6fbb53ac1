#include "ir/facts.h"

#include "ir/clone.h"
#include "ir/source.h"

#include <inttypes.h>
#include <string.h>

static tl_fact_column *find_column(const tl_module *module, const tl_fact_key *key) {
  for (size_t i = 0; i < module->facts.count; i++) {
    if (module->facts.items[i].key == key) return &module->facts.items[i];
  }
  return NULL;
}

static const void *fact_at(const tl_fact_column *column, uint32_t id) {
  return column && id < column->facts.capacity ? column->facts.items[id] : NULL;
}

static void put_fact(tl_module *module, tl_fact_column *column, uint32_t id, const void *fact) {
  if (fact_at(column, id) == fact) return;
  TL_RESERVE(module->context, &column->facts, (size_t)id + 1);
  column->facts.items[id] = fact;
}

void tl_rename_facts(tl_cloner *cloner, tl_value value) {
  tl_module *module = cloner->module;
  uint32_t id = value.index;
  module->values.items[id].epoch = module->epoch;
  for (size_t i = 0; i < module->facts.count; i++) {
    tl_fact_column *column = &module->facts.items[i];
    const tl_fact_key *key = column->key;
    const void *fact = key->anchor == TL_ON_VALUES && key->rename ? fact_at(column, id) : NULL;
    if (fact) column->facts.items[id] = key->rename(cloner, fact);
  }
}

const void *tl_get_fact(const tl_module *module, const tl_fact_key *key, uint32_t id) {
  if (module->epoch && key->rename && key->anchor == TL_ON_VALUES &&
      module->values.items[id].epoch != module->epoch) {
    /* They follow the replacements so far, and mean what they meant. */
    tl_rename_facts(&(tl_cloner){.module = (tl_module *)module}, (tl_value){id});
  }
  return fact_at(find_column(module, key), id);
}

void tl_set_fact(tl_module *module, const tl_fact_key *key, uint32_t id, const void *fact) {
  if (!find_column(module, key)) {
    TL_PUSH(module->context, &module->facts, (tl_fact_column){.key = key});
  }
  put_fact(module, find_column(module, key), id, fact);
  if (key->rename && key->anchor == TL_ON_VALUES) module->values.items[id].epoch = 0;
}

void tl_drop_facts(tl_module *module, tl_fact_anchor anchor, uint32_t id) {
  for (size_t i = 0; i < module->facts.count; i++) {
    tl_fact_column *column = &module->facts.items[i];
    if (column->key->anchor == anchor) put_fact(module, column, id, NULL);
  }
}

void tl_forget_value(tl_module *module, tl_value value) {
  for (size_t i = 0; i < module->facts.count; i++) {
    tl_fact_column *column = &module->facts.items[i];
    if (column->key->anchor != TL_ON_VALUES || column->key->policy == TL_ANNOTATION) continue;
    put_fact(module, column, value.index, NULL);
  }
}

/* Whether all that an intrinsic fact mentions is sure to be in scope wherever its value is. */
static bool mentions_nothing(const tl_fact_key *key) { return !key->rename; }

void tl_merge_facts(tl_module *module, tl_value old, tl_value replacement) {
  for (size_t i = 0; i < module->facts.count; i++) {
    tl_fact_column *column = &module->facts.items[i];
    const tl_fact_key *key = column->key;
    if (key->anchor != TL_ON_VALUES || key->policy == TL_CONTEXTUAL) continue;
    if (key->policy == TL_GUARDED) continue;
    if (key->policy == TL_USE_DEPENDENT) {
      put_fact(module, column, replacement.index, NULL);
    } else if (!fact_at(column, replacement.index) && mentions_nothing(key)) {
      put_fact(module, column, replacement.index, fact_at(column, old.index));
    }
  }
}

void tl_clone_facts(tl_cloner *cloner, tl_fact_anchor anchor, uint32_t from, uint32_t to) {
  tl_module *module = cloner->module;
  for (size_t i = 0; i < module->facts.count; i++) {
    const tl_fact_key *key = module->facts.items[i].key;
    const void *fact = fact_at(&module->facts.items[i], from);
    if (!fact || key->anchor != anchor) continue;
    if (key->policy == TL_CONTEXTUAL || key->policy == TL_USE_DEPENDENT) continue;
    put_fact(module, &module->facts.items[i], to, key->rename ? key->rename(cloner, fact) : fact);
  }
}

void tl_set_number_fact(tl_module *module, const tl_fact_key *key, uint32_t id, int64_t number) {
  tl_set_fact(module, key, id, TL_COPY(&module->arena, &number, 1));
}

int64_t tl_number_fact(const tl_module *module, const tl_fact_key *key, uint32_t id,
                       int64_t otherwise) {
  const int64_t *fact = tl_get_fact(module, key, id);
  return fact ? *fact : otherwise;
}

void tl_print_number_fact(const tl_printer *printer, const void *fact) {
  tl_text_format(printer->text, "%" PRId64, *(const int64_t *)fact);
}

static const void *rename_type(tl_cloner *cloner, const void *fact) {
  return tl_clone_type(cloner, fact);
}

static const void *rename_symbolic(tl_cloner *cloner, const void *fact) {
  const tl_symbolic *old = fact;
  tl_symbolic symbolic = {old->count, tl_clone_exprs(cloner, old->elements, old->count)};
  return symbolic.elements == old->elements ? old : TL_COPY(&cloner->module->arena, &symbolic, 1);
}

static void print_symbolic(const tl_printer *printer, const void *fact) {
  const tl_symbolic *symbolic = fact;
  tl_print_indices(printer, symbolic->elements, symbolic->count);
}

const tl_fact_key tl_type_fact = {"type", TL_ON_VALUES, TL_INTRINSIC, NULL, rename_type};
const tl_fact_key tl_name_fact = {"name", TL_ON_VALUES, TL_ANNOTATION, NULL, NULL};
const tl_fact_key tl_origin_fact = {"origin", TL_ON_OPS, TL_ANNOTATION, NULL, NULL};
const tl_fact_key tl_constant_fact = {"constant", TL_ON_VALUES, TL_INTRINSIC, NULL, NULL};
const tl_fact_key tl_symbolic_fact = {"symbolic", TL_ON_VALUES, TL_INTRINSIC, print_symbolic,
                                      rename_symbolic};

static void print_nothing(const tl_printer *printer, const void *fact) {
  (void)printer;
  (void)fact;
}

const tl_fact_key tl_stop_fusion_fact = {"stop_fusion", TL_ON_VALUES, TL_ANNOTATION, print_nothing,
                                         NULL};

void tl_set_name(tl_module *module, tl_value value, const char *name) {
  tl_set_fact(module, &tl_name_fact, value.index,
              tl_arena_string(&module->arena, name, strlen(name)));
}

const char *tl_origin_of(const tl_module *module, tl_op op) {
  const char *origin = tl_get_fact(module, &tl_origin_fact, op.index);
  if (origin) return origin;
  uint32_t place = tl_place_of(module, op);
  return place ? tl_show_place((tl_module *)module, place) : "an operator";
}
