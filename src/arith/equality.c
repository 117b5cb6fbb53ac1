/* Equality classes: a union-find whose links are polynomials.
 *
 * A class is represented by its oldest variables, so that no variable is pulled out of an inner
 * scope. Congruence comes from interning: operands are replaced by their
 * representatives before an atom is built, so `f(a)` and `f(b)` are one atom once `a` equals `b`.
 */
#include "arith/views.h"

enum { MAX_ROUNDS = 16 };

static tl_atom *find_merged(const tl_poly *poly) {
  for (int i = 0; i < poly->count; i++) {
    tl_atom *monomial = poly->terms[i].atom;
    if (monomial->parent) return monomial;
    for (int k = 0; monomial->degree > 1 && k < monomial->degree; k++) {
      if (monomial->factors[k]->parent) return monomial->factors[k];
    }
  }
  return NULL;
}

tl_poly *tl_representative(tl_analyzer *analyzer, tl_poly *poly) {
  for (int round = 0; poly && round < MAX_ROUNDS; round++) {
    tl_atom *merged = find_merged(poly);
    tl_poly *nearer = merged ? tl_poly_replace(analyzer, poly, merged, merged->parent) : NULL;
    if (!nearer) break;
    poly = nearer;
  }
  return poly;
}

/* Whether the other terms of `poly` are all simpler than the one at `place`, and can stand for it.
 */
static bool can_solve_for(const tl_poly *poly, int place) {
  const tl_atom *atom = poly->terms[place].atom;
  if (tl_magnitude(poly->terms[place].coeff) != 1 || atom->parent) return false;
  for (int i = 0; i < poly->count; i++) {
    const tl_atom *other = poly->terms[i].atom;
    if (i == place || other->support.newest < atom->support.newest) continue;
    if (other->support.newest > atom->support.newest || other->depth >= atom->depth) return false;
  }
  return true;
}

/* Reads `x % d == r` as `x == x // d * d + r`, so that dividing `x` shows what is known of it. */
static tl_atom *merge_multiple(tl_analyzer *analyzer, tl_poly *poly) {
  const tl_poly *folded = tl_fold_slices(analyzer, poly, TL_FOLD_EAGER);
  if (folded->count != 1 || tl_magnitude(folded->terms[0].coeff) != 1) return NULL;
  const tl_atom *remainder = folded->terms[0].atom;
  if (remainder->kind != TL_ATOM_MOD) return NULL;
  tl_poly *dividend = remainder->args[0], *divisor = remainder->args[1];
  if (dividend->count != 1 || dividend->terms[0].coeff != 1) return NULL;
  tl_atom *whole = dividend->terms[0].atom, *quotients[TL_MAX_TERMS];
  tl_poly *value = tl_poly_constant(analyzer, -folded->terms[0].coeff * folded->constant);
  tl_poly *multiple = tl_poly_sub(analyzer, dividend, remainder->args[2]);
  tl_poly *parent = tl_poly_combine(analyzer, multiple, 1, value, -dividend->constant);
  if (!parent || whole->parent) return NULL;
  int count = tl_poly_factors(multiple, TL_KIND(DIV), quotients);
  for (int i = 0; i < count; i++) {
    if (quotients[i]->args[0] != dividend || quotients[i]->args[1] != divisor) continue;
    TL_SCOPED_SET(analyzer, quotients[i]->remainder, value);
    TL_SCOPED_SET(analyzer, whole->parent, parent);
    return whole;
  }
  return NULL;
}

tl_atom *tl_merge_classes(tl_analyzer *analyzer, tl_poly *poly) {
  tl_atom *multiple = merge_multiple(analyzer, poly);
  if (multiple) return multiple;
  for (int i = 0; i < poly->count; i++) {
    if (!can_solve_for(poly, i)) continue;
    tl_atom *atom = poly->terms[i].atom;
    tl_poly *alone = tl_poly_term(analyzer, 1, atom);
    tl_poly *parent = tl_poly_combine(analyzer, alone, -poly->terms[i].coeff, poly, 0);
    TL_SCOPED_SET(analyzer, atom->parent, parent);
    return atom;
  }
  return NULL;
}

/* Where `x % d` is known to be `r`, writes `x // d * d` as `x - r`. */
static tl_poly *undivide(tl_analyzer *analyzer, tl_poly *poly, tl_atom *quotient) {
  tl_poly *multiple = tl_poly_mul(analyzer, quotient->args[1], tl_poly_term(analyzer, 1, quotient));
  tl_poly *whole = tl_poly_sub(analyzer, quotient->args[0], quotient->remainder), *times, *rest;
  if (!tl_poly_divide(analyzer, poly, multiple, &times, &rest) || tl_poly_is(times, 0)) return poly;
  tl_poly *plain = tl_poly_add(analyzer, tl_poly_mul(analyzer, times, whole), rest);
  return plain && plain->count <= poly->count ? plain : poly;
}

tl_poly *tl_without_exact_quotients(tl_analyzer *analyzer, tl_poly *poly) {
  tl_atom *quotients[TL_MAX_TERMS];
  int count = tl_poly_factors(poly, TL_KIND(DIV), quotients);
  for (int i = 0; i < count; i++) {
    if (quotients[i]->remainder) poly = undivide(analyzer, poly, quotients[i]);
  }
  return poly;
}
