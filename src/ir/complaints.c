#include "ir/complaints.h"

#include "ir/ints.h"

static const char *show(tl_module *module, tl_expr expr) {
  return tl_show_index(module, tl_unfold_unnamed(module, expr));
}

static tl_complaint complain(tl_module *module, tl_arena *arena, const char *cause, tl_expr expr) {
  enum { MOST_SHOWN = 8 };
  tl_expr_list vars = {0};
  /* That a lone bool is false goes without saying. */
  if (!tl_named_by(module, expr).index) tl_variables(module->analyzer, expr, &vars);
  size_t count = vars.count < MOST_SHOWN ? vars.count : MOST_SHOWN;
  const char **names = TL_NEW(arena, const char *, count);
  for (size_t i = 0; i < count; i++) {
    names[i] = show(module, tl_expr_for(module, tl_value_of(module, vars.items[i])));
  }
  tl_complaint complaint = {tl_arena_format(arena, "%s %s", cause, show(module, expr)), count,
                            names, TL_COPY(arena, vars.items, count)};
  TL_LIST_FREE(module->context, &vars);
  return complaint;
}

tl_complaint tl_complain_of_check(tl_module *module, tl_arena *arena, const char *what,
                                  tl_expr condition) {
  return complain(module, arena, tl_arena_format(arena, "%s, which requires", what), condition);
}

tl_complaint tl_complain_of_number(tl_module *module, tl_arena *arena, tl_op op, tl_expr expr,
                                   bool by_zero) {
  const char *cause = tl_arena_format(arena, "%s: %s in", tl_origin_of(module, op),
                                      by_zero ? "division by zero" : "an overflow of 64 bits");
  return complain(module, arena, cause, expr);
}

tl_expr tl_divides_by_zero(tl_module *module, tl_expr expr) {
  tl_analyzer *analyzer = module->analyzer;
  tl_expr_list terms = {0};
  tl_subterms(analyzer, expr, &terms);
  tl_expr any = tl_bool(analyzer, false);
  for (size_t i = 0; i < terms.count; i++) {
    tl_expr_kind kind = tl_kind_of(analyzer, terms.items[i]);
    if (kind < TL_EXPR_DIV || kind > TL_EXPR_TRUNCMOD) continue;
    any = tl_or(analyzer, any,
                tl_eq(analyzer, tl_arg(analyzer, terms.items[i], 1), tl_int(analyzer, 0)));
  }
  TL_LIST_FREE(module->context, &terms);
  return any;
}
