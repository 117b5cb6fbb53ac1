/* expand: replaces each operator that is a composition by what it is composed of. */
#include "ir/function.h"
#include "ops/compose.h"
#include "passes/passes.h"

static void expand_region(tl_module *module, tl_region region) {
  TL_EACH_OP (module, region, op) {
    const tl_operator *row = tl_row_of(module, op);
    if (!row || !row->composition) continue;
    tl_call call = tl_call_of(module, op);
    call.region = tl_new_region(module);
    const tl_value *results = tl_compose(&call);
    for (size_t i = 0; i < tl_out_count(&call); i++) {
      tl_replace(module, tl_result(module, op, i), results[i]);
    }
    expand_region(module, call.region);
    tl_splice_before(module, op, call.region);
    tl_erase(module, op);
  }
}

void tl_expand(tl_module *module, tl_op def, const tl_pass_options *options) {
  (void)options;
  expand_region(module, tl_body(module, def));
}
