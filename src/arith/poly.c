/* The algebra of interned polynomials. */
#include "arith/poly.h"

#include <string.h>

/* Graded lexicographic order, which multiplication preserves; long division relies on that. */
static bool precedes(const tl_atom *a, const tl_atom *b) {
  if (a->degree != b->degree) return a->degree > b->degree;
  int i = 0;
  while (i + 1 < a->degree && a->factors[i] == b->factors[i]) i++;
  return a->factors[i]->id > b->factors[i]->id;
}

void tl_sum_term(tl_sum *sum, tl_wide coeff, tl_atom *atom) {
  if (!coeff) return;
  if (!atom) {
    sum->constant = tl_plus(sum->constant, coeff);
    return;
  }
  int at = sum->count;
  while (at && sum->terms[at - 1].atom != atom && precedes(atom, sum->terms[at - 1].atom)) at--;
  tl_term *after = &sum->terms[at];
  if (at && after[-1].atom == atom) {
    after[-1].coeff = tl_plus(after[-1].coeff, coeff);
    if (after[-1].coeff) return;
    memmove(after - 1, after, (size_t)(sum->count-- - at) * sizeof *after);
  } else if (sum->count == (int)TL_COUNT(sum->terms)) {
    sum->failed = true;
  } else {
    for (int i = sum->count++; i > at; i--) sum->terms[i] = sum->terms[i - 1];
    *after = (tl_term){coeff, atom};
  }
}

void tl_sum_add(tl_sum *sum, tl_wide scale, const tl_poly *poly) {
  tl_sum_product(NULL, sum, scale, NULL, poly);
}

void tl_sum_product(tl_analyzer *analyzer, tl_sum *sum, tl_wide scale, tl_atom *monomial,
                    const tl_poly *poly) {
  sum->failed |= !poly;
  if (sum->failed) return;
  if (!sum->count && !monomial && scale) {
    for (int i = 0; i < poly->count; i++) {
      sum->terms[i].coeff = tl_times(scale, poly->terms[i].coeff);
      sum->terms[i].atom = poly->terms[i].atom;
    }
    sum->count = poly->count;
    sum->constant = tl_plus(sum->constant, tl_times(scale, poly->constant));
    return;
  }
  for (int i = 0; i < poly->count; i++) {
    tl_atom *atom = poly->terms[i].atom;
    if (monomial && !tl_monomial_times(analyzer, monomial, atom, &atom)) sum->failed = true;
    tl_sum_term(sum, tl_times(scale, poly->terms[i].coeff), atom);
  }
  if (poly->constant) tl_sum_term(sum, tl_times(scale, poly->constant), monomial);
}

static bool poly_matches(const void *item, const void *wanted) {
  const tl_poly *poly = item;
  const tl_sum *sum = wanted;
  if (poly->count != sum->count || poly->constant != sum->constant) return false;
  for (int i = 0; i < sum->count; i++) {
    const tl_term *a = &poly->terms[i], *b = &sum->terms[i];
    if (a->atom != b->atom || a->coeff != b->coeff) return false;
  }
  return true;
}

static tl_poly *new_poly(tl_analyzer *analyzer, const tl_sum *sum) {
  size_t size = sizeof(tl_poly) + (size_t)sum->count * sizeof(tl_term);
  tl_poly *poly = tl_arena_alloc(&analyzer->arena, 1, size);
  poly->id = (uint32_t)analyzer->poly_table.count;
  poly->count = (uint8_t)sum->count;
  poly->constant = sum->constant;
  poly->assumed = (tl_range){-TL_HUGE, TL_HUGE, 1, 0};
  for (int i = 0; i < sum->count; i++) {
    const tl_atom *atom = sum->terms[i].atom;
    poly->terms[i] = sum->terms[i];
    poly->support = tl_support_union(poly->support, atom->support);
    poly->kinds |= atom->kinds;
    poly->weight = tl_add_weights(poly->weight, atom->weight);
    if (atom->depth > poly->depth) poly->depth = atom->depth;
  }
  return poly;
}

static uint64_t low_and_high(tl_wide value) {
  return (uint64_t)value + 3 * (uint64_t)(value >> 64);
}

tl_poly *tl_sum_finish(tl_analyzer *analyzer, const tl_sum *sum) {
  if (sum->failed || sum->count > TL_MAX_TERMS || !tl_is_finite(sum->constant)) return NULL;
  uint64_t hash = tl_mix(1, low_and_high(sum->constant));
  for (int i = 0; i < sum->count; i++) {
    if (!tl_is_finite(sum->terms[i].coeff)) return NULL;
    hash = tl_mix(tl_mix(hash, sum->terms[i].atom->id), low_and_high(sum->terms[i].coeff));
  }
  struct tl_slot *slot = tl_interner_find(&analyzer->poly_table, hash, poly_matches, sum);
  if (slot->item) return slot->item;
  tl_poly *poly = new_poly(analyzer, sum);
  tl_interner_fill(analyzer->context, &analyzer->poly_table, slot, hash, poly);
  return poly;
}

tl_poly *tl_poly_constant(tl_analyzer *analyzer, tl_wide value) {
  return tl_poly_term(analyzer, value, NULL);
}

tl_poly *tl_poly_term(tl_analyzer *analyzer, tl_wide coeff, tl_atom *atom) {
  bool alone = atom && coeff == 1;
  if (alone && atom->alone) return atom->alone;
  tl_sum sum;
  tl_sum_start(&sum, 0);
  tl_sum_term(&sum, coeff, atom);
  tl_poly *poly = tl_sum_finish(analyzer, &sum);
  if (alone) atom->alone = poly;
  return poly;
}

tl_poly *tl_poly_affine(tl_analyzer *analyzer, tl_wide scale, tl_poly *poly, tl_wide offset) {
  if (scale == 1 && !offset) return poly;
  tl_sum sum;
  tl_sum_start(&sum, offset);
  tl_sum_add(&sum, scale, poly);
  return tl_sum_finish(analyzer, &sum);
}

tl_poly *tl_poly_combine(tl_analyzer *analyzer, tl_poly *a, tl_wide scale, tl_poly *b,
                         tl_wide offset) {
  if (!offset && tl_poly_is(b, 0)) return a;
  tl_sum sum;
  tl_sum_start(&sum, offset);
  tl_sum_add(&sum, 1, a);
  tl_sum_add(&sum, scale, b);
  return tl_sum_finish(analyzer, &sum);
}

tl_poly *tl_poly_mul(tl_analyzer *analyzer, tl_poly *a, tl_poly *b) {
  if (!a || !b) return NULL;
  if (!a->count) return tl_poly_affine(analyzer, a->constant, b, 0);
  if (!b->count) return tl_poly_affine(analyzer, b->constant, a, 0);
  tl_sum sum;
  tl_sum_start(&sum, 0);
  for (int i = 0; i < a->count; i++) {
    tl_sum_product(analyzer, &sum, a->terms[i].coeff, a->terms[i].atom, b);
  }
  if (a->constant) tl_sum_add(&sum, a->constant, b);
  return tl_sum_finish(analyzer, &sum);
}

bool tl_poly_divide(tl_analyzer *analyzer, tl_poly *poly, tl_poly *divisor, tl_poly **out_quotient,
                    tl_poly **out_remainder) {
  if (!poly || !divisor) return false;
  tl_term lead = divisor->count ? divisor->terms[0] : (tl_term){divisor->constant, NULL};
  tl_sum quotient, rest;
  tl_sum_start(&quotient, 0);
  tl_sum_start(&rest, 0);
  tl_sum_add(&rest, 1, poly);
  /* A step changes only the term in hand and later ones. */
  for (int at = 0, steps = 0; at < rest.count && !rest.failed; steps++) {
    tl_term term = rest.terms[at];
    if (!tl_is_finite(term.coeff) || steps > 4 * TL_MAX_TERMS) return false;
    if (tl_magnitude(term.coeff) < tl_magnitude(lead.coeff) ||
        !tl_monomial_over(analyzer, term.atom, lead.atom, &term.atom)) {
      at++;
      continue;
    }
    term.coeff = tl_quotient(term.coeff, lead.coeff);
    tl_sum_term(&quotient, term.coeff, term.atom);
    tl_sum_product(analyzer, &rest, -term.coeff, term.atom, divisor);
  }
  if (!lead.atom) {
    quotient.constant = tl_floor(poly->constant, lead.coeff);
    rest.constant = tl_residue(poly->constant, lead.coeff);
  }
  *out_quotient = tl_sum_finish(analyzer, &quotient);
  *out_remainder = tl_sum_finish(analyzer, &rest);
  return *out_quotient && *out_remainder;
}

tl_poly *tl_poly_exact_quotient(tl_analyzer *analyzer, tl_poly *poly, tl_poly *divisor) {
  if (!poly || !divisor || tl_poly_is(divisor, 0)) return NULL;
  if (!poly->count && !divisor->count) {
    if (tl_residue(poly->constant, divisor->constant)) return NULL;
    return tl_poly_constant(analyzer, tl_quotient(poly->constant, divisor->constant));
  }
  if (!tl_poly_is(poly, 0) && (divisor->support.mask & ~poly->support.mask)) return NULL;
  tl_poly *quotient, *remainder;
  bool divided = tl_poly_divide(analyzer, poly, divisor, &quotient, &remainder);
  return divided && tl_poly_is(remainder, 0) ? quotient : NULL;
}

tl_poly *tl_poly_cofactor(tl_analyzer *analyzer, const tl_poly *poly, const tl_atom *monomial) {
  tl_sum sum;
  tl_sum_start(&sum, 0);
  for (int i = 0; i < poly->count; i++) {
    tl_atom *rest;
    if (tl_monomial_over(analyzer, poly->terms[i].atom, monomial, &rest)) {
      tl_sum_term(&sum, poly->terms[i].coeff, rest);
    }
  }
  return tl_sum_finish(analyzer, &sum);
}

tl_poly *tl_poly_replace(tl_analyzer *analyzer, tl_poly *poly, tl_atom *atom, tl_poly *value) {
  if (!poly) return NULL;
  tl_sum sum;
  tl_sum_start(&sum, poly->constant);
  for (int i = 0; i < poly->count; i++) {
    tl_atom *rest = poly->terms[i].atom;
    if (!tl_monomial_over(analyzer, rest, atom, &rest)) {
      tl_sum_term(&sum, poly->terms[i].coeff, rest);
      continue;
    }
    tl_poly *power = value;
    while (tl_monomial_over(analyzer, rest, atom, &rest)) {
      power = tl_poly_mul(analyzer, power, value);
    }
    tl_sum_product(analyzer, &sum, poly->terms[i].coeff, rest, power);
  }
  return tl_sum_finish(analyzer, &sum);
}

tl_wide tl_poly_content(const tl_poly *poly) {
  tl_wide content = 0;
  for (int i = 0; i < poly->count && content != 1; i++) {
    content = tl_gcd(poly->terms[i].coeff, content);
  }
  return content;
}

tl_poly *tl_poly_direction(tl_analyzer *analyzer, tl_poly *poly, tl_wide *out_scale) {
  if (poly->count == 1) {
    *out_scale = poly->terms[0].coeff;
    return tl_poly_term(analyzer, 1, poly->terms[0].atom);
  }
  tl_wide scale = poly->terms[0].coeff < 0 ? -tl_poly_content(poly) : tl_poly_content(poly);
  *out_scale = scale;
  if (scale == 1 && !poly->constant) return poly;
  tl_sum sum;
  tl_sum_start(&sum, 0);
  for (; sum.count < poly->count; sum.count++) {
    tl_term term = poly->terms[sum.count];
    sum.terms[sum.count] = (tl_term){tl_quotient(term.coeff, scale), term.atom};
  }
  return tl_sum_finish(analyzer, &sum);
}

int tl_poly_factors(const tl_poly *poly, unsigned kinds, tl_atom **out_factors) {
  int count = 0;
  for (int i = 0; (poly->kinds & kinds) && i < poly->count; i++) {
    const tl_atom *monomial = poly->terms[i].atom;
    for (int k = 0; k < monomial->degree && count < TL_MAX_TERMS; k++) {
      tl_atom *factor = monomial->factors[k];
      int seen = 0;
      while (seen < count && out_factors[seen] != factor) seen++;
      if (seen == count && (kinds >> factor->kind & 1)) out_factors[count++] = factor;
    }
  }
  return count;
}
