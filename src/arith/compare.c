/* Comparisons and their connectives in the canonical form. */
#include "arith/views.h"

/* `x // d >= c` is `x >= c*d`, for a positive `d`. */
static tl_poly *without_quotient(tl_analyzer *analyzer, tl_poly *poly) {
  if (poly->count != 1 || poly->terms[0].atom->kind != TL_ATOM_DIV) return poly;
  const tl_atom *quotient = poly->terms[0].atom;
  if (tl_poly_range(analyzer, quotient->args[1]).low < 1) return poly;
  tl_wide coeff = poly->terms[0].coeff, limit = tl_floor(poly->constant, tl_magnitude(coeff));
  tl_sum sum;
  tl_sum_start(&sum, coeff > 0 ? 0 : -1);
  tl_sum_add(&sum, coeff > 0 ? 1 : -1, quotient->args[0]);
  tl_sum_add(&sum, coeff > 0 ? limit : limit + 1, quotient->args[1]);
  tl_poly *plain = tl_sum_finish(analyzer, &sum);
  return plain && tl_fits(plain->constant) ? plain : poly;
}

/* Dividing by a positive stride keeps the sign, and may drop the terms below it: `8*o + i >= 192`
 * is `o >= 24` when `0 <= i < 8`. */
static tl_poly *without_low_digits(tl_analyzer *analyzer, tl_poly *poly) {
  for (int i = 0; i < poly->count && poly->count > 1 && poly->count <= 6; i++) {
    tl_term term = poly->terms[i];
    for (int k = 0; k < term.atom->degree; k++) {
      tl_atom *rest;
      if (!tl_monomial_over(analyzer, term.atom, term.atom->factors[k], &rest)) continue;
      tl_poly *stride = tl_poly_term(analyzer, tl_magnitude(term.coeff), rest);
      if (tl_poly_is(stride, 1) || tl_poly_range(analyzer, stride).low < 1) continue;
      tl_poly *high = tl_floor_quotient(analyzer, poly, stride);
      if (high && high->depth <= poly->depth && high->count <= poly->count &&
          !(high->kinds & TL_KIND(DIV)) && (rest || high->count < poly->count)) {
        return without_low_digits(analyzer, high);
      }
    }
  }
  return poly;
}

/* Dividing by a positive factor of every term keeps the sign of a sum with no constant. */
static tl_poly *without_shared_factors(tl_analyzer *analyzer, tl_poly *poly) {
  if (!poly || poly->constant || poly->count < 2 || poly->terms[0].atom->degree == 1) return poly;
  const tl_atom *shared = poly->terms[0].atom;
  for (int i = 1; i < poly->count; i++)
    shared = tl_monomial_gcd(analyzer, shared, poly->terms[i].atom);
  for (int i = 0; shared && i < shared->degree; i++) {
    tl_atom *factor = shared->factors[i];
    if (tl_atom_range(analyzer, factor).low > 0) poly = tl_poly_cofactor(analyzer, poly, factor);
  }
  return poly;
}

static void settle(tl_analyzer *analyzer, tl_cond *cond, tl_effort effort) {
  tl_truth truth =
      effort == TL_THOROUGH ? tl_decide_cond(analyzer, *cond) : tl_cond_by_ranges(analyzer, *cond);
  if (truth != TL_UNKNOWN) *cond = tl_cond_constant(truth == TL_TRUE);
}

/* Splits a comparison on its one min or max, and keeps the result if that is one comparison. */
static void open_extremum(tl_analyzer *analyzer, tl_cond *cond) {
  tl_atom *choices[TL_MAX_TERMS];
  if (!cond->atom || cond->atom->kind == TL_ATOM_AND || cond->atom->depth > 4) return;
  tl_poly *poly = cond->atom->args[0];
  if (tl_poly_factors(poly, TL_KIND(MIN) | TL_KIND(MAX), choices) != 1) return;
  tl_atom *atom = choices[0];
  tl_cond cases[2];
  for (int i = 0; i < 2; i++) {
    tl_poly *value = tl_poly_replace(analyzer, poly, atom, atom->args[i]);
    if (!(cond->atom->kind == TL_ATOM_EQ ? tl_cond_zero : tl_cond_nonnegative)(analyzer, value,
                                                                               &cases[i])) {
      return;
    }
  }
  for (int i = 0; i < 2; i++) {
    /* Where one case always or never holds, the answer may be whether that case is taken. */
    tl_cond guess = cases[!i];
    if (!cases[i].atom) {
      bool first_is_less = (atom->kind == TL_ATOM_MIN) == (i == 0);
      tl_poly *lead = tl_poly_sub(analyzer, atom->args[first_is_less], atom->args[!first_is_less]);
      if (!cases[i].negated && !tl_cond_nonnegative(analyzer, lead, &guess)) return;
    }
    tl_cond plain = {cond->atom, false};
    if (guess.atom && tl_refutes(analyzer, plain, tl_cond_not(guess)) &&
        tl_refutes(analyzer, tl_cond_not(plain), guess)) {
      *cond = cond->negated ? tl_cond_not(guess) : guess;
      open_extremum(analyzer, cond);
      return;
    }
  }
}

bool tl_compare_nonnegative(tl_analyzer *analyzer, tl_poly *poly, tl_effort effort,
                            tl_cond *out_cond) {
  poly = without_shared_factors(analyzer, poly);
  if (!poly) return false;
  if (effort == TL_THOROUGH) poly = without_low_digits(analyzer, poly);
  if (!tl_cond_nonnegative(analyzer, without_quotient(analyzer, poly), out_cond)) return false;
  settle(analyzer, out_cond, effort);
  if (effort == TL_THOROUGH) open_extremum(analyzer, out_cond);
  return true;
}

bool tl_compare_zero(tl_analyzer *analyzer, tl_poly *poly, tl_effort effort, tl_cond *out_cond) {
  if (!tl_cond_zero(analyzer, without_shared_factors(analyzer, poly), out_cond)) return false;
  settle(analyzer, out_cond, effort);
  if (effort == TL_THOROUGH) open_extremum(analyzer, out_cond);
  return true;
}

/* What is left of the conjunction `all` where `known` holds. */
static tl_cond without_implied(tl_analyzer *analyzer, tl_cond all, tl_cond known) {
  if (all.atom->kind != TL_ATOM_AND || all.negated) {
    return tl_refutes(analyzer, known, tl_cond_not(all)) ? tl_cond_constant(true) : all;
  }
  tl_cond first = without_implied(analyzer, all.atom->conds[0], known);
  tl_cond_and(analyzer, first, without_implied(analyzer, all.atom->conds[1], known), &all);
  return all;
}

bool tl_conjoin(tl_analyzer *analyzer, tl_cond a, tl_cond b, tl_effort effort, tl_cond *out_cond) {
  if (effort == TL_THOROUGH && a.atom && b.atom && a.atom->depth < 12 && b.atom->depth < 12) {
    if (tl_refutes(analyzer, a, b)) {
      a = tl_cond_constant(false);
    } else {
      b = without_implied(analyzer, b, a);
      if (b.atom) a = without_implied(analyzer, a, b);
    }
  }
  return tl_cond_and(analyzer, a, b, out_cond);
}
