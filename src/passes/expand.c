/* expand: replaces each operator that is a composition by what it is composed of, or with the
 * argument `Gemm` only those. */
#include "ir/regions.h"
#include "ops/compose.h"
#include "passes/passes.h"

static void expand(void *user, tl_op op) {
  tl_module *module = user;
  const tl_operator *row = tl_row_of(module, op);
  if (!row || !row->composition || !tl_has_plain_types(module, op)) return;
  tl_call call = tl_call_of(module, op);
  call.region = tl_new_region(module);
  const tl_value *results = tl_compose(&call);
  for (size_t i = 0; i < tl_out_count(&call); i++) {
    tl_replace(module, tl_result(module, op, i), results[i]);
  }
  tl_walk_in_context(module, call.region, expand, module);
  tl_splice_before(module, op, call.region);
  tl_erase(module, op);
}

static void expand_gemm(void *user, tl_op op) {
  if (tl_is_operator(user, op, TL_Gemm)) expand(user, op);
}

bool tl_expand(tl_module *module, const tl_pass_options *options) {
  tl_walk_in_context(module, module->top, options->argument ? expand_gemm : expand, module);
  return true;
}
