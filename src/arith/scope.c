/* The context: scopes, the undo log that closes them, and what an assumption teaches. */
#include "arith/views.h"

#include <assert.h>
#include <string.h>

/* How far one assumption is followed through the older ones. */
enum { MAX_REVISITS = 24, MAX_FACTS_SCANNED = 256, MAX_NESTING = 4 };

typedef struct {
  void *place;
  size_t size;
} saved;

void tl_save_for_undo(tl_analyzer *analyzer, void *place, size_t size) {
  if (!analyzer->scopes.count) return;
  TL_RESERVE(analyzer->context, &analyzer->undo, analyzer->undo.count + size + sizeof(saved));
  unsigned char *end = analyzer->undo.items + analyzer->undo.count;
  memcpy(end, place, size);
  memcpy(end + size, &(saved){place, size}, sizeof(saved));
  analyzer->undo.count += size + sizeof(saved);
}

void tl_enter_scope(tl_analyzer *analyzer) {
  tl_scope scope = {analyzer->undo.count, analyzer->facts.count, analyzer->assumptions.count,
                    analyzer->stamp, analyzer->contradictory};
  TL_PUSH(analyzer->context, &analyzer->scopes, scope);
}

void tl_leave_scope(tl_analyzer *analyzer) {
  assert(analyzer->scopes.count);
  tl_scope scope = TL_POP(&analyzer->scopes);
  while (analyzer->undo.count > scope.undo_count) {
    saved entry;
    memcpy(&entry, analyzer->undo.items + analyzer->undo.count - sizeof entry, sizeof entry);
    analyzer->undo.count -= sizeof entry + entry.size;
    memcpy(entry.place, analyzer->undo.items + analyzer->undo.count, entry.size);
  }
  analyzer->facts.count = scope.fact_count;
  analyzer->assumptions.count = scope.assumption_count;
  analyzer->stamp = scope.stamp;
  analyzer->contradictory = scope.contradictory;
}

/* What one assumption has changed so far. */
typedef struct {
  tl_analyzer *analyzer;
  uint64_t narrowed, merged; /* masks of variables */
  int splits;
} lesson;

static void learn_cond(lesson *news, tl_cond cond);

/* Records `sign * direction + limit >= 0`. Returns whether that is news. */
static bool narrow_direction(lesson *news, tl_poly *direction, tl_wide sign, tl_wide limit) {
  tl_analyzer *analyzer = news->analyzer;
  tl_range assumed = direction->assumed;
  if (sign > 0 ? -limit <= assumed.low : limit >= assumed.high) return false;
  *(sign > 0 ? &assumed.low : &assumed.high) = sign > 0 ? -limit : limit;
  if (assumed.low > assumed.high) {
    analyzer->contradictory = true;
    return false;
  }
  tl_range_sharpen(&assumed);
  TL_SCOPED_SET(analyzer, direction->assumed, assumed);
  tl_restamp(analyzer);
  if (direction->count == 1) news->narrowed |= direction->support.mask;
  tl_poly *zero = NULL;
  if (assumed.low == assumed.high) zero = tl_poly_affine(analyzer, 1, direction, -assumed.low);
  tl_atom *merged = zero ? tl_merge_classes(analyzer, zero) : NULL;
  if (merged) news->merged |= merged->support.mask;
  return true;
}

/* Records `poly >= 0`. */
static void narrow(lesson *news, tl_poly *poly) {
  tl_wide scale;
  tl_poly *direction = tl_poly_direction(news->analyzer, poly, &scale);
  narrow_direction(news, direction, scale, tl_floor(poly->constant, tl_magnitude(scale)));
}

static void learn_atom_bound(lesson *news, tl_atom *atom, tl_wide sign, tl_wide limit);

/* From `poly >= 0` and the most that the other terms can be, bounds each term. */
static void propagate(lesson *news, tl_poly *poly) {
  tl_wide most[TL_MAX_TERMS], total = poly->constant;
  int unbounded = 0;
  for (int i = 0; i < poly->count; i++) {
    tl_range range = tl_atom_range(news->analyzer, poly->terms[i].atom);
    most[i] = tl_times(poly->terms[i].coeff, poly->terms[i].coeff > 0 ? range.high : range.low);
    if (tl_is_finite(most[i])) total = tl_plus(total, most[i]);
    unbounded += !tl_is_finite(most[i]);
  }
  for (int i = 0; i < poly->count && tl_is_finite(total); i++) {
    if (unbounded > !tl_is_finite(most[i])) continue;
    tl_wide others = tl_is_finite(most[i]) ? total - most[i] : total, coeff = poly->terms[i].coeff;
    learn_atom_bound(news, poly->terms[i].atom, coeff > 0 ? 1 : -1,
                     tl_floor(others, tl_magnitude(coeff)));
  }
}

/* A positive product of factors that are not negative has positive factors, none above it. */
static void learn_factor_bounds(lesson *news, const tl_atom *product, tl_wide sign, tl_wide limit) {
  tl_wide lows[TL_MAX_DEGREE];
  for (int i = 0; i < product->degree; i++) {
    lows[i] = tl_atom_range(news->analyzer, product->factors[i]).low;
    if (lows[i] < 0) return;
  }
  for (int i = 0; i < product->degree; i++) {
    tl_wide others = 1;
    for (int k = 0; k < product->degree; k++) others = tl_times(others, k == i ? 1 : lows[k]);
    if (sign > 0 && limit < 0) learn_atom_bound(news, product->factors[i], 1, -1);
    if (sign < 0 && others)
      learn_atom_bound(news, product->factors[i], -1, tl_floor(limit, others));
  }
}

/* Learns `sign * atom + limit >= 0`. */
static void learn_atom_bound(lesson *news, tl_atom *atom, tl_wide sign, tl_wide limit) {
  tl_analyzer *analyzer = news->analyzer;
  tl_range range = tl_atom_range(analyzer, atom);
  if (!tl_is_finite(limit) || (sign > 0 ? range.low >= -limit : range.high <= limit)) return;
  tl_poly *alone = tl_poly_term(analyzer, 1, atom);
  if (!narrow_direction(news, alone, sign, limit) || ++news->splits > MAX_REVISITS) return;
  if (atom->kind == TL_ATOM_PRODUCT) learn_factor_bounds(news, atom, sign, limit);
  if (atom->kind != TL_ATOM_DIV || atom->args[1]->count) return;
  tl_cond cond;
  tl_poly *bound = tl_poly_affine(analyzer, sign, alone, limit), *slack = NULL;
  if (tl_compare_nonnegative(analyzer, bound, TL_QUICK, &cond) && cond.atom &&
      cond.atom->depth <= atom->depth) {
    slack = tl_cond_slack(analyzer, cond);
  }
  if (slack) propagate(news, slack);
}

static void record(lesson *news, tl_cond cond) {
  TL_PUSH(news->analyzer->context, &news->analyzer->facts,
          (tl_fact){cond, cond.atom->support.mask});
  tl_restamp(news->analyzer);
}

static bool is_variable_bound(const tl_poly *poly) {
  return poly->count == 1 && poly->terms[0].atom->kind == TL_ATOM_VAR;
}

/* `x < min(a, b)` says `x < a` and `x < b`. */
static bool learn_both_ends(lesson *news, tl_poly *poly) {
  for (int i = 0; i < poly->count && news->splits < MAX_REVISITS; i++) {
    tl_atom *atom = poly->terms[i].atom;
    if (atom->kind != (poly->terms[i].coeff > 0 ? TL_ATOM_MIN : TL_ATOM_MAX)) continue;
    if (tl_poly_cofactor(news->analyzer, poly, atom)->count) continue;
    news->splits++;
    for (int k = 0; k < 2; k++) {
      tl_poly *end = tl_poly_replace(news->analyzer, poly, atom, atom->args[k]);
      tl_cond cond;
      if (!tl_compare_nonnegative(news->analyzer, end, TL_QUICK, &cond)) return false;
      learn_cond(news, cond);
    }
    return true;
  }
  return false;
}

static void learn_inequality(lesson *news, tl_cond cond) {
  tl_poly *poly = tl_cond_slack(news->analyzer, cond);
  if (!poly) return;
  bool plain = is_variable_bound(poly), split = !plain && learn_both_ends(news, poly);
  if (!plain && !split) record(news, cond);
  if (!plain) propagate(news, poly);
  narrow(news, poly);
}

/* `x % c == r` puts `x` in a modular set. */
static void learn_residue(tl_analyzer *analyzer, tl_poly *poly) {
  const tl_poly *folded = tl_fold_slices(analyzer, poly, TL_FOLD_EAGER);
  if (folded->count != 1 || tl_magnitude(folded->terms[0].coeff) != 1) return;
  const tl_atom *remainder = folded->terms[0].atom;
  bool is_remainder = remainder->kind == TL_ATOM_MOD || remainder->kind == TL_ATOM_TRUNCMOD;
  if (!is_remainder || !remainder->args[0]->count || remainder->args[1]->count) return;
  tl_wide scale, value = -folded->terms[0].coeff * folded->constant;
  tl_poly *direction = tl_poly_direction(analyzer, remainder->args[0], &scale);
  tl_range assumed = direction->assumed;
  tl_modular_solve(&assumed, scale, value - remainder->args[0]->constant,
                   tl_magnitude(remainder->args[1]->constant));
  tl_range_sharpen(&assumed);
  TL_SCOPED_SET(analyzer, direction->assumed, assumed);
}

static void learn_equality(lesson *news, tl_cond cond) {
  tl_poly *poly = cond.atom->args[0], *opposite = tl_poly_affine(news->analyzer, -1, poly, 0);
  if (!is_variable_bound(poly)) {
    learn_residue(news->analyzer, poly);
    record(news, cond);
    propagate(news, poly);
    propagate(news, opposite);
  }
  narrow(news, poly);
  narrow(news, opposite);
}

/* A value that is left out at an end of the range moves that end. */
static bool learn_gap(lesson *news, tl_poly *poly) {
  tl_range range = tl_poly_range(news->analyzer, poly);
  tl_cond cond;
  if (range.low && range.high) return false;
  poly = tl_poly_affine(news->analyzer, range.low ? -1 : 1, poly, -1);
  if (!tl_cond_nonnegative(news->analyzer, poly, &cond)) return false;
  learn_cond(news, cond);
  return true;
}

static void learn_cond(lesson *news, tl_cond cond) {
  tl_truth known = tl_cond_by_ranges(news->analyzer, cond);
  news->analyzer->contradictory |= known == TL_FALSE;
  if (known != TL_UNKNOWN) return;
  tl_atom_kind kind = cond.atom->kind;
  if (kind == TL_ATOM_GE) {
    learn_inequality(news, cond);
  } else if (kind == TL_ATOM_EQ && !cond.negated) {
    learn_equality(news, cond);
  } else if (kind == TL_ATOM_AND && !cond.negated && news->splits++ < 4 * MAX_REVISITS) {
    learn_cond(news, cond.atom->conds[0]);
    learn_cond(news, cond.atom->conds[1]);
  } else if (kind != TL_ATOM_EQ || !learn_gap(news, cond.atom->args[0])) {
    record(news, cond);
  }
}

/* New bounds on a variable may tighten others through the first `count` facts. */
static void revisit(lesson *news, size_t count) {
  tl_analyzer *analyzer = news->analyzer;
  size_t first = count > MAX_FACTS_SCANNED ? count - MAX_FACTS_SCANNED : 0;
  for (int budget = MAX_REVISITS; news->narrowed && budget > 0; budget--) {
    uint64_t narrowed = news->narrowed;
    news->narrowed = 0;
    for (size_t i = count; i-- > first && budget > 0;) {
      tl_cond fact = analyzer->facts.items[i].cond;
      if (!(fact.atom->support.mask & narrowed)) continue;
      budget--;
      if (fact.atom->kind == TL_ATOM_GE) {
        tl_poly *slack = tl_cond_slack(analyzer, fact);
        if (slack) propagate(news, slack);
      } else if (fact.atom->kind == TL_ATOM_EQ && !fact.negated) {
        propagate(news, fact.atom->args[0]);
        propagate(news, tl_poly_affine(analyzer, -1, fact.atom->args[0], 0));
      } else if (fact.atom->kind == TL_ATOM_EQ && tl_cond_by_ranges(analyzer, fact) == TL_UNKNOWN) {
        learn_gap(news, fact.atom->args[0]);
      }
    }
  }
}

void tl_assume_cond(tl_analyzer *analyzer, tl_cond cond) {
  lesson news = {.analyzer = analyzer};
  size_t older = analyzer->facts.count;
  learn_cond(&news, cond);
  revisit(&news, older);
}

/* The commonest assumption, a literal bound on a variable, needs no canonical form. */
static bool learn_literal_bound(lesson *news, const tl_node *node) {
  if (node->kind != TL_EXPR_LT && node->kind != TL_EXPR_LE) return false;
  const tl_node *low = tl_node_of(news->analyzer, node->args[0]);
  const tl_node *high = tl_node_of(news->analyzer, node->args[1]);
  tl_wide sign = low->kind == TL_EXPR_INT ? 1 : -1;
  const tl_node *var = sign > 0 ? high : low, *literal = sign > 0 ? low : high;
  if (var->kind != TL_EXPR_VAR || literal->kind != TL_EXPR_INT) return false;
  if (tl_var_atom(news->analyzer, var->self)->parent) return false;
  narrow_direction(news, tl_poly_term(news->analyzer, 1, var->atom), sign,
                   -sign * literal->value - (node->kind == TL_EXPR_LT));
  return true;
}

/* Returns the variables whose class changed. */
static uint64_t learn(tl_analyzer *analyzer, tl_expr condition) {
  lesson news = {.analyzer = analyzer};
  size_t older = analyzer->facts.count;
  if (!learn_literal_bound(&news, tl_node_of(analyzer, condition))) {
    learn_cond(&news, tl_canonical(analyzer, condition, TL_QUICK).cond);
  }
  revisit(&news, older);
  return news.merged;
}

/* After a merge, the older assumptions about that class are read again in its new terms. */
static void assume_at(tl_analyzer *analyzer, size_t place, size_t count, int nesting, int *budget) {
  uint64_t merged = learn(analyzer, analyzer->assumptions.items[place]);
  size_t first = count > MAX_FACTS_SCANNED ? count - MAX_FACTS_SCANNED : 0;
  for (size_t i = first; merged && nesting < MAX_NESTING && i < count; i++) {
    const tl_node *other = tl_node_of(analyzer, analyzer->assumptions.items[i]);
    if (i != place && (other->support.mask & merged) && (*budget)-- > 0) {
      assume_at(analyzer, i, count, nesting + 1, budget);
    }
  }
}

void tl_assume(tl_analyzer *analyzer, tl_expr condition) {
  assert(tl_is_condition(analyzer, condition));
  tl_expr_list *all = &analyzer->assumptions;
  size_t first = all->count;
  tl_conjuncts(analyzer, condition, all);
  for (size_t i = first; i < all->count; i++) {
    int budget = MAX_REVISITS;
    tl_start_question(analyzer);
    assume_at(analyzer, i, i + 1, 0, &budget);
  }
  if (analyzer->views.count) tl_restamp(analyzer);
}

void tl_bind_range(tl_analyzer *analyzer, tl_expr var, tl_expr begin, tl_expr end) {
  size_t first = analyzer->facts.count;
  tl_assume(analyzer, tl_le(analyzer, begin, var));
  tl_assume(analyzer, tl_lt(analyzer, var, end));
  /* Beyond the bounds just learnt, a loop's range says little about its ends. Leaving it out of
   * questions that lack its variable keeps those small. */
  uint64_t own = tl_node_of(analyzer, var)->support.mask;
  for (size_t i = first; i < analyzer->facts.count; i++) {
    tl_fact *fact = &analyzer->facts.items[i];
    if (fact->subjects & own) fact->subjects = own;
  }
}

void tl_forget_answers(tl_analyzer *analyzer) {
  for (size_t i = 0; i < analyzer->scopes.count; i++) {
    analyzer->scopes.items[i].stamp = ++analyzer->last_stamp;
  }
  tl_restamp(analyzer);
}
