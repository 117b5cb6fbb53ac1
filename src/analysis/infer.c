#include "analysis/infer.h"

#include "interp/interp.h"
#include "ir/function.h"
#include "ir/regions.h"
#include "ops/call.h"

/* Enough for any shape, and for the scalars from which shapes are computed. */
enum { MOST_FOLDED_ELEMENTS = 64 };

static bool infer_body(tl_module *module, tl_op def) {
  TL_EACH_OP (module, tl_body(module, def), op) {
    if (tl_code(module, op) != TL_OP_OPERATOR) continue;
    if (!tl_infer_op(module, def, op)) return false;
    if (tl_constant_of(module, tl_result(module, op, 0))) continue;
    if (tl_can_fold(module, op, MOST_FOLDED_ELEMENTS)) tl_fold(module, op);
  }
  return true;
}

/* Drops each condition that the others imply. */
static void prune_contract(tl_module *module, tl_op def) {
  tl_analyzer *analyzer = module->analyzer;
  for (size_t tested = tl_condition_count(module, def); tested--;) {
    tl_enter_scope(analyzer);
    for (size_t i = 0; i < tl_dim_count(module, def); i++) {
      tl_assume(analyzer,
                tl_le(analyzer, tl_int(analyzer, 0), tl_var_of(module, tl_dim(module, def, i))));
    }
    for (size_t i = 0; i < tl_condition_count(module, def); i++) {
      if (i != tested) tl_assume(analyzer, tl_condition(module, def, i));
    }
    if (tl_proves(analyzer, tl_condition(module, def, tested)))
      tl_remove_condition(module, def, tested);
    tl_leave_scope(analyzer);
  }
}

static const tl_expr *simplified(tl_module *module, const tl_expr *exprs, size_t count) {
  tl_expr *simple = TL_NEW(&module->arena, tl_expr, count);
  for (size_t i = 0; i < count; i++) simple[i] = tl_simplify(module->analyzer, exprs[i]);
  return simple;
}

/* Early ops were typed before the whole contract was known. */
static void restate_facts(tl_module *module, tl_value value) {
  const tl_type *type = tl_type_of(module, value);
  const tl_expr *dims = simplified(module, type->dims, (size_t)type->rank);
  tl_set_type(module, value, tl_tensor_type(module, type->dtype, type->rank, dims));
  const tl_symbolic *symbolic = tl_get_fact(module, &tl_symbolic_fact, value.index);
  if (!symbolic) return;
  tl_symbolic simple = {symbolic->count, simplified(module, symbolic->elements, symbolic->count)};
  tl_set_fact(module, &tl_symbolic_fact, value.index, TL_COPY(&module->arena, &simple, 1));
}

static void restate_body(tl_module *module, tl_region body) {
  TL_EACH_OP (module, body, op) {
    if (tl_code(module, op) != TL_OP_OPERATOR) continue;
    for (size_t i = 0; i < tl_parts(module, op).result_count; i++) {
      restate_facts(module, tl_result(module, op, i));
    }
  }
}

bool tl_infer_types(tl_module *module) {
  TL_EACH_OP (module, module->top, def) {
    tl_enter_region(module, tl_body(module, def));
    bool ok = infer_body(module, def);
    if (ok) restate_body(module, tl_body(module, def));
    tl_leave_scope(module->analyzer);
    if (!ok) return false;
    prune_contract(module, def);
  }
  return true;
}
