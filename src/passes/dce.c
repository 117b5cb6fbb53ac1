/* dce: removes each op that writes nothing and whose results nobody uses. A mention in a type is a
 * use, and an op that may trap is removed like any other. */
#include "ir/function.h"
#include "ir/regions.h"
#include "passes/passes.h"

typedef struct {
  tl_module *module;
  bool *used; /* by value */
  tl_value_list uses;
} sweeper;

static bool is_needed(const sweeper *self, tl_op op) {
  for (size_t i = 0; i < tl_parts(self->module, op).result_count; i++) {
    if (self->used[tl_result(self->module, op, i).index]) return true;
  }
  return tl_effects(self->module, op) & TL_KEPT;
}

/* Backward, so that an op's users have been judged before it is. */
static void sweep(sweeper *self, tl_region region) {
  tl_module *module = self->module;
  for (size_t i = 0; i < tl_yield_count(module, region); i++) {
    self->used[tl_yield(module, region, i).index] = true;
  }
  TL_EACH_OP_REVERSED (module, region, op) {
    if (!is_needed(self, op)) {
      tl_erase(module, op);
      continue;
    }
    for (size_t i = 0; i < tl_parts(module, op).region_count; i++) {
      sweep(self, tl_region_of(module, op, i));
    }
    tl_uses(module, op, &self->uses);
    while (self->uses.count) self->used[TL_POP(&self->uses).index] = true;
  }
}

bool tl_dce(tl_module *module, const tl_pass_options *options) {
  (void)options;
  sweeper self = {.module = module,
                  .used = tl_alloc(module->context, module->values.count, sizeof(bool))};
  TL_EACH_OP (module, module->top, def) sweep(&self, tl_body(module, def));
  tl_free(module->context, self.used);
  TL_LIST_FREE(module->context, &self.uses);
  return true;
}
