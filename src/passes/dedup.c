/* dedup: within each definition, gives every value a name of its own. The parser has already made a
 * value for each binding, so only names change, and the first to bind a name keeps it. */
#include "ir/facts.h"
#include "passes/passes.h"

#include <string.h>

typedef struct {
  tl_module *module;
  tl_dict names;
  tl_value_list clashes;
} namer;

static void note(namer *self, tl_value value) {
  const char *name = tl_name_of(self->module, value);
  if (!name) return;
  if (tl_dict_get(&self->names, name, strlen(name))) {
    TL_PUSH(self->module->context, &self->clashes, value);
  } else {
    tl_dict_put(self->module->context, &self->names, name, strlen(name), 1);
  }
}

static void note_op(namer *self, tl_op op) {
  tl_module *module = self->module;
  tl_op_parts parts = tl_parts(module, op);
  for (size_t i = 0; i < parts.result_count; i++) note(self, tl_result(module, op, i));
  for (size_t r = 0; r < parts.region_count; r++) {
    for (size_t i = 0; i < tl_param_count(module, parts.regions[r]); i++) {
      note(self, tl_param(module, parts.regions[r], i));
    }
    TL_EACH_OP (module, parts.regions[r], inner) note_op(self, inner);
  }
}

bool tl_dedup(tl_module *module, const tl_pass_options *options) {
  (void)options;
  TL_EACH_OP (module, module->top, def) {
    namer self = {.module = module};
    note_op(&self, def);
    for (size_t i = 0; i < self.clashes.count; i++) {
      tl_value value = self.clashes.items[i];
      tl_set_name(
          module, value,
          tl_dict_claim(module->context, &self.names, &module->arena, tl_name_of(module, value)));
    }
    tl_dict_free(module->context, &self.names);
    TL_LIST_FREE(module->context, &self.clashes);
  }
  return true;
}
