/* Simplification beyond the canonical form, by guessing a smaller polynomial and proving it equal.
 */
#include "arith/views.h"

enum { MAX_SIZE = 40, MAX_CHOICES = 4, MAX_ROUNDS = 4 };

typedef struct {
  tl_analyzer *analyzer;
  tl_poly *poly;
  tl_expr expr; /* `poly` rebuilt */
} champion;

static bool are_equal(tl_analyzer *analyzer, tl_poly *a, tl_poly *b) {
  tl_cond equal;
  return tl_cond_zero(analyzer, tl_poly_sub(analyzer, a, b), &equal) &&
         tl_refutes(analyzer, tl_cond_not(equal), tl_cond_constant(true));
}

/* `rival` is known to be equal. */
static bool keep_if_smaller(champion *best, tl_poly *rival) {
  tl_expr expr = tl_rebuild(best->analyzer, rival);
  if (!expr.index ||
      tl_node_of(best->analyzer, expr)->size >= tl_node_of(best->analyzer, best->expr)->size) {
    return false;
  }
  *best = (champion){best->analyzer, rival, expr};
  return true;
}

typedef struct {
  int count;
  tl_atom *atoms[MAX_CHOICES];
} choice_list;

static void find_choices(const tl_poly *poly, choice_list *list) {
  for (int i = 0; i < poly->count; i++) {
    for (int k = 0; k < poly->terms[i].atom->degree && list->count < MAX_CHOICES; k++) {
      tl_atom *atom = poly->terms[i].atom->factors[k];
      if (!(atom->kinds & TL_CHOICES)) continue;
      if (TL_CHOICES >> atom->kind & 1) {
        list->atoms[list->count++] = atom;
      } else {
        find_choices(atom->args[0], list);
      }
    }
  }
}

/* What the whole becomes on one side of a choice may be right on the other side too:
 * `min(n, 4) + max(n - 4, 0)` is `n` on both. */
static bool try_one_side(champion *best, const tl_atom *choice) {
  tl_analyzer *analyzer = best->analyzer;
  tl_cond side = choice->conds[0];
  if (choice->kind != TL_ATOM_SELECT &&
      !tl_cond_nonnegative(analyzer, tl_poly_sub(analyzer, choice->args[0], choice->args[1]),
                           &side)) {
    return false;
  }
  for (int i = 0; i < 2; i++, side = tl_cond_not(side)) {
    tl_enter_scope(analyzer);
    tl_assume_cond(analyzer, side);
    tl_poly *guess = tl_canonical(analyzer, best->expr, TL_QUICK).poly;
    tl_leave_scope(analyzer);
    if (guess != best->poly && are_equal(analyzer, guess, best->poly) &&
        keep_if_smaller(best, guess)) {
      return true;
    }
  }
  return false;
}

/* A polynomial that is at least 0 exactly where `cond` holds, or NULL. */
static tl_poly *slack_of(tl_analyzer *analyzer, const tl_atom *cond) {
  if (cond->kind == TL_ATOM_GE) return cond->args[0];
  if (cond->kind != TL_ATOM_EQ) return NULL;
  tl_range range = tl_poly_range(analyzer, cond->args[0]);
  if (range.low < 0 && range.high > 0) return NULL;
  return tl_poly_affine(analyzer, range.low < 0 ? 1 : -1, cond->args[0], 0);
}

/* If `-m <= x < m`, then `select(x >= 0, 1, 0)` is `x // m + 1`, which may cancel something. */
static bool try_as_quotient(champion *best, tl_atom *select, tl_poly *slack, tl_poly *modulus) {
  tl_analyzer *analyzer = best->analyzer;
  if (!modulus || tl_poly_range(analyzer, modulus).high < 1 ||
      !tl_shows_nonnegative(analyzer, tl_poly_add(analyzer, modulus, slack), TL_THOROUGH) ||
      !tl_shows_nonnegative(analyzer, tl_poly_combine(analyzer, modulus, -1, slack, -1),
                            TL_THOROUGH)) {
    return false;
  }
  tl_poly *step = tl_poly_sub(analyzer, select->args[0], select->args[1]);
  tl_poly *drop = tl_poly_mul(analyzer, step, tl_floor_quotient(analyzer, slack, modulus));
  tl_poly *value = tl_poly_add(analyzer, select->args[0], drop);
  return keep_if_smaller(best, tl_poly_replace(analyzer, best->poly, select, value));
}

static bool try_without_select(champion *best, tl_atom *select) {
  tl_analyzer *analyzer = best->analyzer;
  tl_poly *slack =
      select->kind == TL_ATOM_SELECT ? slack_of(analyzer, select->conds[0].atom) : NULL;
  if (!slack) return false;
  tl_atom *quotients[TL_MAX_TERMS];
  int count = tl_poly_factors(slack, TL_KIND(DIV) | TL_KIND(TRUNCDIV), quotients);
  for (int i = 0; i < count; i++) {
    if (try_as_quotient(best, select, slack, quotients[i]->args[1])) return true;
  }
  tl_poly *wrap = tl_poly_sub(analyzer, select->args[1], select->args[0]);
  return analyzer->prefers_short && try_as_quotient(best, select, slack, wrap);
}

/* Quotients by one constant may round in ways that cancel, as in `n // 2 + (n + 1) // 2`. Their sum
 * is then what exact division would give, plus a constant. */
static bool try_without_rounding(champion *best, const tl_atom *like) {
  tl_analyzer *analyzer = best->analyzer;
  tl_sum rounded, dividends;
  tl_sum_start(&rounded, 0);
  tl_sum_start(&dividends, 0);
  for (int i = 0; i < best->poly->count; i++) {
    tl_term term = best->poly->terms[i];
    if (term.atom->kind != TL_ATOM_DIV || term.atom->args[1] != like->args[1]) continue;
    tl_sum_term(&rounded, term.coeff, term.atom);
    tl_sum_add(&dividends, term.coeff, term.atom->args[0]);
  }
  if (rounded.count < 2) return false;
  dividends.constant = 0;
  tl_poly *exact =
      tl_poly_exact_quotient(analyzer, tl_sum_finish(analyzer, &dividends), like->args[1]);
  tl_poly *error = tl_poly_sub(analyzer, tl_sum_finish(analyzer, &rounded), exact);
  tl_wide least = tl_lower_bound(analyzer, error, -TL_HUGE);
  return tl_is_finite(least) && are_equal(analyzer, error, tl_poly_constant(analyzer, least)) &&
         keep_if_smaller(best, tl_poly_combine(analyzer, best->poly, -1, error, least));
}

static bool improve(champion *best) {
  choice_list choices = {0};
  find_choices(best->poly, &choices);
  /* One side of a lone min or max is the answer only if the canonical form had decided it. */
  bool is_lone = choices.count == 1 && tl_poly_has_term(best->poly, choices.atoms[0]);
  for (int i = 0; i < choices.count; i++) {
    if (try_without_select(best, choices.atoms[i])) return true;
    if (!is_lone && try_one_side(best, choices.atoms[i])) return true;
  }
  for (int i = 0; i + 1 < best->poly->count; i++) {
    const tl_atom *atom = best->poly->terms[i].atom;
    if (atom->kind == TL_ATOM_DIV && !atom->args[1]->count && try_without_rounding(best, atom)) {
      return true;
    }
  }
  return false;
}

tl_expr tl_reduce(tl_analyzer *analyzer, tl_poly *poly) {
  tl_range range = tl_poly_range(analyzer, poly);
  if (!range.step) poly = tl_poly_constant(analyzer, range.base);
  champion best = {analyzer, poly, tl_rebuild(analyzer, poly)};
  if (!best.expr.index || tl_node_of(analyzer, best.expr)->size > MAX_SIZE) return best.expr;
  for (int round = 0; round < MAX_ROUNDS && improve(&best);) round++;
  return best.expr;
}
