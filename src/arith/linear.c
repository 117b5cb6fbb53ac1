/* Linear forms: an expression as coefficients of chosen variables, plus a base. */
#include "arith/views.h"

static tl_expr free_part(tl_analyzer *analyzer, tl_poly *poly, tl_expr whole, const tl_expr *vars,
                         size_t count) {
  tl_expr part = tl_rebuild(analyzer, poly);
  if (!part.index) return part;
  part = tl_simplify(analyzer, part);
  if (tl_node_of(analyzer, part)->support.newest > tl_node_of(analyzer, whole)->support.newest)
    part.index = 0;
  for (size_t i = 0; i < count && part.index; i++) {
    if (tl_mentions(analyzer, part, vars[i])) part.index = 0;
  }
  return part;
}

bool tl_linear_form(tl_analyzer *analyzer, tl_expr expr, const tl_expr *vars, size_t count,
                    tl_expr *out_coefficients, tl_expr *out_base) {
  if (tl_is_condition(analyzer, expr)) return false;
  tl_start_question(analyzer);
  tl_poly *poly =
      tl_without_exact_quotients(analyzer, tl_canonical(analyzer, expr, TL_THOROUGH).poly);
  for (size_t i = 0; i < count; i++) {
    tl_atom *var = tl_var_atom(analyzer, vars[i]);
    tl_poly *coefficient = tl_poly_cofactor(analyzer, poly, var);
    out_coefficients[i] = free_part(analyzer, coefficient, expr, vars, count);
    poly = tl_poly_sub(analyzer, poly,
                       tl_poly_mul(analyzer, coefficient, tl_poly_term(analyzer, 1, var)));
    if (!out_coefficients[i].index || !poly) return false;
  }
  *out_base = free_part(analyzer, poly, expr, vars, count);
  return out_base->index != 0;
}
