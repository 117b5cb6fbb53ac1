/* Shows that a polynomial is not negative by moving its atoms, one by one, to their worst ends.
 *
 * That is how a person sees that `(i*h + j)*w + k < n*h*w`. It takes a step for each index, where
 * the prover would need a column for every partial product. */
#include "arith/views.h"

enum { MAX_MOVES = 24, MAX_FACTS_SCANNED = 64 };

typedef struct {
  tl_analyzer *analyzer;
  int moves;
} descent;

static bool descend(descent *work, tl_poly *poly);

/* What `slack >= 0` allows `atom` to be at most, or NULL. */
static tl_poly *upper_end(tl_analyzer *analyzer, tl_atom *atom, tl_poly *slack) {
  if (!slack) return NULL;
  for (int i = 0; i < slack->count; i++) {
    if (slack->terms[i].atom == atom && slack->terms[i].coeff == -1) {
      return tl_poly_add(analyzer, slack, tl_poly_term(analyzer, 1, atom));
    }
  }
  if (atom->kind != TL_ATOM_DIV || tl_poly_range(analyzer, atom->args[1]).low < 1) return NULL;
  tl_poly *beyond = tl_poly_combine(analyzer, slack, 1, atom->args[0], 1);
  return tl_poly_affine(analyzer, 1, tl_poly_exact_quotient(analyzer, beyond, atom->args[1]), -1);
}

static bool move_to(descent *work, tl_poly *poly, tl_atom *atom, tl_poly *end) {
  return end && work->moves-- > 0 &&
         descend(work, tl_poly_replace(work->analyzer, poly, atom, end));
}

static bool falls_with(tl_analyzer *analyzer, const tl_poly *poly, const tl_atom *atom) {
  tl_poly *slope = tl_poly_cofactor(analyzer, poly, atom);
  for (int i = 0; i < slope->count; i++) {
    if (tl_has_factor(slope->terms[i].atom, atom)) return false;
  }
  return tl_poly_range(analyzer, slope).high <= 0;
}

static bool try_upper_ends(descent *work, tl_poly *poly, tl_atom *atom) {
  tl_analyzer *analyzer = work->analyzer;
  if (atom->kind == TL_ATOM_MOD && tl_poly_range(analyzer, atom->args[1]).low > 0) {
    return move_to(work, poly, atom, tl_poly_affine(analyzer, 1, atom->args[1], -1));
  }
  size_t count = analyzer->facts.count;
  for (size_t i = 0; i < count && i < MAX_FACTS_SCANNED; i++) {
    tl_fact fact = analyzer->facts.items[count - 1 - i];
    if (fact.cond.atom->kind != TL_ATOM_GE || !(fact.subjects & atom->support.mask)) continue;
    tl_poly *end = upper_end(analyzer, atom, tl_cond_slack(analyzer, fact.cond));
    if (move_to(work, poly, atom, end)) return true;
  }
  tl_wide high = tl_atom_range(analyzer, atom).high;
  return high < TL_HUGE && move_to(work, poly, atom, tl_poly_constant(analyzer, high));
}

static bool descend(descent *work, tl_poly *poly) {
  if (!poly) return false;
  tl_range range = tl_poly_range(work->analyzer, poly);
  if (range.low >= 0 || range.high < 0) return range.low >= 0;
  tl_atom *atoms[TL_MAX_TERMS];
  int count = tl_poly_factors(poly, ~0U, atoms), moves = work->moves;
  /* The order of the atoms hardly matters, so the first that can move is the only one tried. */
  for (int i = 0; i < count && moves == work->moves; i++) {
    if (falls_with(work->analyzer, poly, atoms[i]) && try_upper_ends(work, poly, atoms[i])) {
      return true;
    }
  }
  return false;
}

bool tl_holds_at_extremes(tl_analyzer *analyzer, tl_poly *poly) {
  if (!poly || !poly->count || poly->terms[0].atom->degree == 1) return false;
  return descend(&(descent){analyzer, MAX_MOVES}, tl_fold_slices(analyzer, poly, TL_FOLD_EAGER));
}
