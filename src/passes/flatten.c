/* flatten: removes dataflow blocks, leaving their ops in their place, and copies. */
#include "passes/passes.h"
#include "passes/splice.h"

static void flatten(tl_module *module, tl_region region) {
  TL_EACH_OP (module, region, op) {
    for (size_t i = 0; i < tl_parts(module, op).region_count; i++) {
      flatten(module, tl_region_of(module, op, i));
    }
    if (tl_code(module, op) == TL_OP_DATAFLOW) {
      tl_take_region(module, op, 0);
    } else if (tl_code(module, op) == TL_OP_COPY) {
      tl_remove_copy(module, op, tl_operand(module, op, 0));
    }
  }
}

bool tl_flatten_blocks(tl_module *module, const tl_pass_options *options) {
  (void)options;
  flatten(module, module->top);
  return true;
}
