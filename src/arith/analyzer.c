/* The questions that an Analyzer answers, each by asking its views in order of cost. */
#include "arith/views.h"

#include <assert.h>

/* Of rewriting and normalising in turn. */
enum { MAX_ROUNDS = 3 };

static void release_views(void *block) {
  const tl_analyzer *analyzer = block;
  for (size_t i = 0; i < analyzer->views.count; i++) {
    const tl_view *view = &analyzer->views.items[i];
    if (view->release) view->release(view->user);
  }
}

tl_analyzer *tl_new_analyzer(tl_context *context) {
  tl_analyzer *analyzer = tl_alloc(context, 1, sizeof *analyzer);
  analyzer->context = analyzer->arena.context = analyzer->printed.context = context;
  tl_on_free(analyzer, release_views);
  tl_clear_analyzer(analyzer);
  return analyzer;
}

void tl_clear_analyzer(tl_analyzer *analyzer) {
  tl_context *context = analyzer->context;
  tl_arena_free(&analyzer->arena);
  tl_interner_clear(context, &analyzer->node_table);
  tl_interner_clear(context, &analyzer->atom_table);
  tl_interner_clear(context, &analyzer->poly_table);
  tl_interner_clear(context, &analyzer->names);
  analyzer->nodes.count = analyzer->scopes.count = analyzer->undo.count = 0;
  analyzer->assumptions.count = analyzer->facts.count = analyzer->variable_count = 0;
  analyzer->user_scopes = 0;
  analyzer->contradictory = false;
  TL_PUSH(context, &analyzer->nodes, NULL);
  tl_restamp(analyzer);
}

void tl_free_analyzer(tl_analyzer *analyzer) {
  tl_context *context = analyzer->context;
  const void *blocks[] = {
      analyzer->node_table.slots,  analyzer->atom_table.slots, analyzer->poly_table.slots,
      analyzer->names.slots,       analyzer->nodes.items,      analyzer->stack.items,
      analyzer->scopes.items,      analyzer->undo.items,       analyzer->facts.items,
      analyzer->assumptions.items, analyzer->scratch,          analyzer,
      analyzer->views.items};
  tl_free_rules(analyzer);
  tl_arena_free(&analyzer->arena);
  tl_text_free(&analyzer->printed);
  for (size_t i = 0; i < TL_COUNT(blocks); i++) tl_free(context, blocks[i]);
}

static tl_truth plugins_decide(tl_analyzer *analyzer, tl_expr condition) {
  tl_truth truth = TL_UNKNOWN;
  if (analyzer->in_view) return truth;
  analyzer->in_view = true;
  analyzer->question = condition;
  for (size_t i = 0; i < analyzer->views.count && truth != TL_TRUE && truth != TL_FALSE; i++) {
    tl_view view = analyzer->views.items[i];
    if (view.prove) truth = view.prove(view.user, analyzer, condition);
  }
  analyzer->in_view = false;
  return truth == TL_TRUE || truth == TL_FALSE ? truth : TL_UNKNOWN;
}

static void plugins_narrow(tl_analyzer *analyzer, tl_expr expr, tl_range *range) {
  if (analyzer->in_view) return;
  analyzer->in_view = true;
  analyzer->question = expr;
  for (size_t i = 0; i < analyzer->views.count && range->step; i++) {
    tl_view view = analyzer->views.items[i];
    if (!view.bounds) continue;
    tl_bounds bounds = view.bounds(view.user, analyzer, expr);
    tl_range_meet(range, &(tl_range){bounds.low == INT64_MIN ? -TL_HUGE : bounds.low,
                                     bounds.high == INT64_MAX ? TL_HUGE : bounds.high, 1, 0});
  }
  analyzer->in_view = false;
}

static uint64_t size_of(const tl_analyzer *analyzer, tl_expr expr) {
  return tl_node_of(analyzer, expr)->size;
}

/* Through the canonical form and back. */
static tl_expr normalise(tl_analyzer *analyzer, tl_expr expr) {
  tl_form form = tl_canonical(analyzer, expr, TL_THOROUGH);
  tl_expr normal =
      form.poly ? tl_reduce(analyzer, form.poly) : tl_rebuild_cond(analyzer, form.cond);
  if (!normal.index) return expr;
  const tl_node *before = tl_node_of(analyzer, expr), *after = tl_node_of(analyzer, normal);
  /* Equal forms should get one id, so the input wins only when expanding it did real harm. */
  bool harmed = after->size > 2 * (uint64_t)before->size + 8;
  return harmed || after->support.newest > before->support.newest ? expr : normal;
}

static tl_expr simplify(tl_analyzer *analyzer, tl_expr expr) {
  tl_expr normal = normalise(analyzer, expr), rewritten = tl_rewrite(analyzer, normal);
  for (int round = 0; round < MAX_ROUNDS && !tl_same(rewritten, normal); round++) {
    normal = normalise(analyzer, rewritten);
    if (size_of(analyzer, normal) > size_of(analyzer, rewritten)) break;
    rewritten = tl_rewrite(analyzer, normal);
  }
  if (analyzer->prefers_short && size_of(analyzer, expr) < size_of(analyzer, rewritten)) {
    rewritten = tl_rewrite(analyzer, expr);
  }
  const tl_node *node = tl_node_of(analyzer, rewritten);
  tl_truth truth =
      node->is_condition && node->arity ? plugins_decide(analyzer, rewritten) : TL_UNKNOWN;
  return truth == TL_UNKNOWN ? rewritten : tl_bool(analyzer, truth == TL_TRUE);
}

tl_expr tl_simplify(tl_analyzer *analyzer, tl_expr expr) {
  tl_node *node = tl_node_of(analyzer, expr);
  if (node->simplified.stamp == analyzer->stamp) return node->simplified.expr;
  tl_start_question(analyzer);
  tl_expr simple = simplify(analyzer, expr);
  /* An answer given to a plug-in lacks the plug-ins' help, so it is not kept. */
  if (!analyzer->in_view) {
    TL_SCOPED_SET(analyzer, node->simplified, (tl_expr_memo){analyzer->stamp, simple});
  }
  return simple;
}

static tl_cond form_of_claim(tl_analyzer *analyzer, tl_expr condition) {
  assert(tl_is_condition(analyzer, condition));
  if (analyzer->contradictory) return tl_cond_constant(true);
  tl_start_question(analyzer);
  return tl_canonical(analyzer, condition, TL_QUICK).cond;
}

/* Each part of a conjunction gets a budget of its own, and a problem with only its own atoms. */
static bool proves(tl_analyzer *analyzer, tl_expr condition) {
  tl_cond whole = form_of_claim(analyzer, condition);
  if (!whole.atom || tl_kind_of(analyzer, condition) != TL_EXPR_AND) {
    return tl_proves_cond(analyzer, whole);
  }
  tl_expr_list parts = {0};
  tl_conjuncts(analyzer, condition, &parts);
  while (parts.count && tl_proves_cond(analyzer, form_of_claim(analyzer, TL_LAST(&parts)))) {
    parts.count--;
  }
  bool all = !parts.count;
  TL_LIST_FREE(analyzer->context, &parts);
  return all;
}

bool tl_proves(tl_analyzer *analyzer, tl_expr condition) {
  return proves(analyzer, condition) || plugins_decide(analyzer, condition) == TL_TRUE;
}

tl_truth tl_decide(tl_analyzer *analyzer, tl_expr condition) {
  if (proves(analyzer, condition)) return TL_TRUE;
  if (tl_proves_cond(analyzer, tl_cond_not(form_of_claim(analyzer, condition)))) return TL_FALSE;
  return plugins_decide(analyzer, condition);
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
  tl_poly *poly = tl_canonical(analyzer, expr, TL_QUICK).poly;
  tl_range range = tl_poly_range(analyzer, poly);
  if (!(poly->kinds & ~TL_KIND(VAR))) return range;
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
    plugins_narrow(analyzer, expr, &range);
  }
  if (analyzer->in_view) return range;
  if (!node->bounds) node->bounds = TL_NEW(&analyzer->arena, tl_range_memo, 1);
  TL_SCOPED_SET(analyzer, *node->bounds, (tl_range_memo){analyzer->stamp, range});
  return range;
}

tl_bounds tl_bounds_of(tl_analyzer *analyzer, tl_expr expr) {
  tl_start_question(analyzer);
  return tl_range_bounds(best_range(analyzer, expr));
}

tl_modular tl_modular_of(tl_analyzer *analyzer, tl_expr expr) {
  tl_start_question(analyzer);
  tl_range range = range_of(analyzer, expr);
  const tl_poly *poly = tl_canonical(analyzer, expr, TL_QUICK).poly;
  if (range.step && poly && (poly->kinds & TL_CHOICES) && analyzer->facts.count) {
    tl_range decided = tl_poly_range(analyzer, tl_canonical(analyzer, expr, TL_THOROUGH).poly);
    tl_range_meet(&range, &decided);
  }
  if (tl_fits(range.step) && tl_fits(range.base)) {
    return (tl_modular){(int64_t)range.step, (int64_t)range.base};
  }
  tl_wide step = tl_gcd(range.step, (tl_wide)1 << 62);
  return (tl_modular){(int64_t)step, (int64_t)tl_residue(range.base, step)};
}

bool tl_divides_naturals(tl_analyzer *analyzer, tl_expr expr) {
  tl_expr zero = tl_int(analyzer, 0);
  return tl_proves(analyzer, tl_le(analyzer, zero, tl_arg(analyzer, expr, 0))) &&
         tl_proves(analyzer, tl_le(analyzer, zero, tl_arg(analyzer, expr, 1)));
}
