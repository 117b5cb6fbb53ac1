#include "ops/attributes.h"

#include <string.h>

typedef struct tl_attribute_column {
  struct tl_attribute_column *next;
  const char *name;
  const void *values[TL_OPERATOR_COUNT];
} column;

static column *find_column(const tl_module *module, const char *name) {
  column *found = module->operator_attributes;
  while (found && strcmp(found->name, name) != 0) found = found->next;
  return found;
}

void tl_set_operator_attribute(tl_module *module, tl_operator_id id, const char *name,
                               const void *value) {
  column *found = find_column(module, name);
  if (!found) {
    found = TL_NEW(&module->arena, column, 1);
    found->name = tl_arena_string(&module->arena, name, strlen(name));
    found->next = module->operator_attributes;
    module->operator_attributes = found;
  }
  found->values[id] = value;
}

const void *tl_operator_attribute(const tl_module *module, tl_operator_id id, const char *name) {
  const column *found = find_column(module, name);
  return found ? found->values[id] : NULL;
}
