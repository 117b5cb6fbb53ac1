/* The questions that an Analyzer answers, each by asking its views in order of cost. */
#include "arith/views.h"

#include <assert.h>

tl_analyzer *tl_new_analyzer(tl_context *context) {
  tl_analyzer *analyzer = tl_alloc(context, 1, sizeof *analyzer);
  analyzer->context = analyzer->arena.context = context;
  tl_table_clear(context, &analyzer->node_table);
  tl_table_clear(context, &analyzer->atom_table);
  tl_table_clear(context, &analyzer->poly_table);
  TL_PUSH(context, &analyzer->nodes, NULL);
  tl_restamp(analyzer);
  return analyzer;
}

static void start_question(tl_analyzer *analyzer) {
  if (analyzer->forgetful) tl_restamp(analyzer);
}

static tl_expr rebuild(tl_analyzer *analyzer, tl_form form) {
  if (!form.poly) return tl_rebuild_cond(analyzer, form.cond);
  tl_range range = tl_poly_range(analyzer, form.poly);
  return tl_rebuild(analyzer, range.step ? form.poly : tl_poly_constant(analyzer, range.base));
}

tl_expr tl_simplify(tl_analyzer *analyzer, tl_expr expr) {
  start_question(analyzer);
  tl_node *node = tl_node_of(analyzer, expr);
  if (node->simplified.stamp == analyzer->stamp) return node->simplified.expr;
  tl_expr simple = rebuild(analyzer, tl_canonical(analyzer, expr, TL_THOROUGH));
  /* Equal forms should get one id, so the input wins only when expanding it did real harm. */
  if (!simple.index || tl_node_of(analyzer, simple)->size > 2 * (uint64_t)node->size + 8) {
    simple = expr;
  }
  TL_SCOPED_SET(analyzer, node->simplified, (tl_expr_memo){analyzer->stamp, simple});
  return simple;
}

bool tl_proves(tl_analyzer *analyzer, tl_expr condition) {
  assert(tl_is_condition(analyzer, condition));
  start_question(analyzer);
  return analyzer->contradictory ||
         tl_proves_cond(analyzer, tl_canonical(analyzer, condition, TL_QUICK).cond);
}

tl_truth tl_decide(tl_analyzer *analyzer, tl_expr condition) {
  if (tl_proves(analyzer, condition)) return TL_TRUE;
  return tl_proves(analyzer, tl_not(analyzer, condition)) ? TL_FALSE : TL_UNKNOWN;
}

bool tl_proves_equal(tl_analyzer *analyzer, tl_expr a, tl_expr b) {
  if (tl_same(a, b)) return true;
  if (!tl_is_condition(analyzer, a)) return tl_proves(analyzer, tl_eq(analyzer, a, b));
  return tl_proves(analyzer, tl_select(analyzer, a, b, tl_not(analyzer, b)));
}

static tl_range range_of(tl_analyzer *analyzer, tl_expr expr) {
  if (tl_is_condition(analyzer, expr)) {
    tl_truth truth = tl_decide(analyzer, expr);
    return (tl_range){truth == TL_TRUE, truth != TL_FALSE, truth == TL_UNKNOWN, truth == TL_TRUE};
  }
  tl_range range = tl_poly_range(analyzer, tl_canonical(analyzer, expr, TL_QUICK).poly);
  tl_range as_written = tl_expr_range(analyzer, expr);
  tl_range_meet(&range, &as_written);
  return range;
}

static tl_range best_range(tl_analyzer *analyzer, tl_expr expr) {
  tl_node *node = tl_node_of(analyzer, expr);
  if (node->bounds && node->bounds->stamp == analyzer->stamp) return node->bounds->range;
  tl_range range = range_of(analyzer, expr);
  if (range.step && !node->is_condition) {
    tl_poly *poly = tl_canonical(analyzer, expr, TL_QUICK).poly;
    tl_range proved = {
        tl_lower_bound(analyzer, poly, range.low),
        -tl_lower_bound(analyzer, tl_poly_affine(analyzer, -1, poly, 0), -range.high), 1, 0};
    if (proved.low < TL_HUGE && proved.high > -TL_HUGE) tl_range_meet(&range, &proved);
  }
  if (!node->bounds) node->bounds = TL_NEW(&analyzer->arena, tl_range_memo, 1);
  TL_SCOPED_SET(analyzer, *node->bounds, (tl_range_memo){analyzer->stamp, range});
  return range;
}

static int64_t clamp(tl_wide value) {
  return (int64_t)tl_most(INT64_MIN, tl_least(value, INT64_MAX));
}

tl_bounds tl_bounds_of(tl_analyzer *analyzer, tl_expr expr) {
  start_question(analyzer);
  tl_range range = best_range(analyzer, expr);
  return (tl_bounds){clamp(range.low), clamp(range.high)};
}

tl_modular tl_modular_of(tl_analyzer *analyzer, tl_expr expr) {
  start_question(analyzer);
  tl_range range = range_of(analyzer, expr);
  if (tl_fits(range.step) && tl_fits(range.base)) {
    return (tl_modular){(int64_t)range.step, (int64_t)range.base};
  }
  tl_wide step = tl_gcd(range.step, (tl_wide)1 << 62);
  return (tl_modular){(int64_t)step, (int64_t)tl_residue(range.base, step)};
}
