/* narrow-ints: marks each op whose index arithmetic fits 32 bits, which is so exactly where the
 * Analyzer bounds every intermediate value. In a kernel the emitter then computes it so, and a
 * loop's counter narrows with its bounds. */
#include "passes/narrow_ints.h"

#include "ir/function.h"
#include "ir/regions.h"
#include "passes/passes.h"

const tl_fact_key tl_narrow_fact = {"narrow", TL_ON_OPS, TL_CONTEXTUAL, tl_print_number_fact, NULL};

static bool fits(tl_analyzer *analyzer, tl_expr term) {
  if (tl_is_condition(analyzer, term)) return true;
  /* A vector loop steps past its end, and the least number cannot be negated. */
  const int64_t low = INT32_MIN + 1, high = INT32_MAX - TL_WIDEST_VECTOR;
  tl_bounds bounds = tl_bounds_of(analyzer, term);
  /* The prover also uses what is assumed about products, but costs more. */
  return (bounds.high <= high ||
          tl_proves(analyzer, tl_le(analyzer, term, tl_int(analyzer, high)))) &&
         (bounds.low >= low || tl_proves(analyzer, tl_le(analyzer, tl_int(analyzer, low), term)));
}

static void narrow_op(void *user, tl_op op) {
  tl_module *module = user;
  tl_op_parts parts = tl_parts(module, op);
  if (!parts.expr_count || parts.code == TL_OP_PARALLEL || parts.code == TL_OP_ROUTINE) return;
  tl_expr_list terms = {0};
  for (size_t i = 0; i < parts.expr_count; i++)
    tl_subterms(module->analyzer, parts.exprs[i], &terms);
  bool narrow = true;
  for (size_t i = terms.count; i-- && narrow;) narrow = fits(module->analyzer, terms.items[i]);
  if (narrow) tl_set_number_fact(module, &tl_narrow_fact, op.index, 1);
  TL_LIST_FREE(module->context, &terms);
}

void tl_narrow_ints(tl_module *module, tl_op def, const tl_pass_options *options) {
  (void)options;
  tl_walk_in_context(module, tl_body(module, def), narrow_op, module);
}
