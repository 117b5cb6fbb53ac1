#include "ir/annotations.h"

#include <string.h>

static void print_text(const tl_printer *printer, const void *fact) {
  tl_text_add(printer->text, fact);
}

bool tl_is_annotation_key(const tl_fact_key *key) { return key->print == print_text; }

const tl_fact_key *tl_annotation_key(tl_module *module, const char *name, tl_fact_anchor anchor) {
  if (anchor == TL_ON_VALUES && !strcmp(name, tl_stop_fusion_fact.name))
    return &tl_stop_fusion_fact;
  size_t count = 0;
  for (size_t i = 0; i < module->facts.count; i++) {
    const tl_fact_key *key = module->facts.items[i].key;
    if (!tl_is_annotation_key(key)) continue;
    if (key->anchor == anchor && !strcmp(key->name, name)) return key;
    count++;
  }
  if (count == TL_MAX_ANNOTATION_KEYS) return NULL;
  tl_fact_key *key = TL_NEW(&module->arena, tl_fact_key, 1);
  *key = (tl_fact_key){.name = tl_arena_string(&module->arena, name, strlen(name)),
                       .anchor = anchor,
                       .policy = TL_ANNOTATION,
                       .print = print_text};
  tl_set_fact(module, key, 0, NULL);
  return key;
}
