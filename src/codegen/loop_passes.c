/* What several of the loop passes ask of an op. */
#include "codegen/loop_passes.h"

#include "ir/function.h"

bool tl_stride_along(tl_module *module, tl_op op, tl_expr counter, tl_expr *out_stride) {
  tl_expr base;
  return tl_linear_form(module->analyzer, tl_expr_of(module, op, 0), &counter, 1, out_stride,
                        &base);
}

bool tl_op_mentions(tl_module *module, tl_op op, tl_expr var) {
  tl_op_parts parts = tl_parts(module, op);
  for (size_t i = 0; i < parts.expr_count; i++) {
    if (tl_mentions(module->analyzer, parts.exprs[i], var)) return true;
  }
  return false;
}

bool tl_is_outside(tl_module *module, tl_expr expr, tl_region region) {
  tl_expr_list vars = {0};
  tl_variables(module->analyzer, expr, &vars);
  bool outside = true;
  for (size_t i = 0; i < vars.count; i++) {
    outside &= !tl_encloses(module, region, tl_home(module, tl_value_of(module, vars.items[i])));
  }
  TL_LIST_FREE(module->context, &vars);
  return outside;
}

bool tl_is_inner_loop(const tl_module *module, tl_op op) {
  if (tl_code(module, op) != TL_OP_FOR) return false;
  TL_EACH_OP (module, tl_region_of(module, op, 0), inner) {
    if (tl_code(module, inner) == TL_OP_FOR) return false;
  }
  return true;
}

void tl_print_expr_fact(const tl_printer *printer, const void *fact) {
  tl_print_index(printer, *(const tl_expr *)fact);
}

void tl_set_expr_fact(tl_module *module, const tl_fact_key *key, tl_op op, tl_expr expr) {
  tl_set_fact(module, key, op.index, TL_COPY(&module->arena, &expr, 1));
}

tl_expr tl_expr_fact(const tl_module *module, const tl_fact_key *key, tl_op op) {
  const tl_expr *fact = tl_get_fact(module, key, op.index);
  return fact ? *fact : (tl_expr){0};
}

bool tl_is_known_ahead(tl_module *module, tl_op function, const tl_expr *exprs, size_t count) {
  bool known = function.index == tl_main_function(module).index;
  tl_value_list ints = {0};
  for (size_t i = 0; i < count; i++) known &= exprs[i].index != 0;
  if (known) tl_expr_mentions(module, exprs, count, &ints);
  for (size_t i = 0; i < ints.count; i++) {
    known &=
        module->values.items[ints.items[i].index].region.index == tl_body(module, function).index;
  }
  TL_LIST_FREE(module->context, &ints);
  return known;
}

tl_expr tl_bytes_of(tl_module *module, const tl_type *type) {
  tl_analyzer *analyzer = module->analyzer;
  tl_expr size = tl_int(analyzer, (int64_t)tl_dtype_of(type->dtype)->size);
  return tl_simplify(analyzer,
                     tl_mul(analyzer, tl_product(analyzer, type->dims, type->rank), size));
}
