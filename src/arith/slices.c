/* Finds the remainders in a polynomial, reading it as digits in a mixed radix.
 *
 * The canonical form of `x // 3 % 2` is `x // 3 - x // 6 * 2`. Split and fused indices then cancel
 * by plain addition, but bounds and people need the remainder back. */
#include "arith/views.h"

/* A way to see a quotient as `dividend // modulus`. */
typedef struct {
  tl_atom *quotient;
  tl_poly *dividend, *modulus;
} slice;

typedef struct {
  tl_poly *poly;
  tl_wide weight; /* of the quotient's terms in it, which breaks ties */
  bool is_eager;  /* then the first fold wins a tie, so that each digit keeps its own scale */
} candidate;

static tl_wide weight_of(const tl_poly *poly, const tl_atom *quotient) {
  tl_wide weight = 0;
  for (int i = 0; i < poly->count; i++) {
    if (tl_has_factor(poly->terms[i].atom, quotient)) {
      weight = tl_plus(weight, tl_magnitude(poly->terms[i].coeff));
    }
  }
  return weight;
}

/* Trades `scale * (dividend - modulus * quotient)` for `scale` times the remainder. */
static void consider(tl_analyzer *analyzer, tl_poly *poly, slice view, tl_poly *scale,
                     bool cancels_dividend, candidate *best) {
  if (!scale || tl_poly_is(scale, 0)) return;
  tl_sum sum;
  tl_sum_start(&sum, 0);
  tl_sum_add(&sum, 1, view.dividend);
  tl_sum_product(analyzer, &sum, -1, view.quotient, view.modulus);
  tl_poly *meaning = tl_sum_finish(analyzer, &sum);
  if (!meaning) return;
  tl_atom key = {.kind = view.quotient->kind == TL_ATOM_DIV ? TL_ATOM_MOD : TL_ATOM_TRUNCMOD,
                 .args = {view.dividend, view.modulus, meaning}};
  tl_atom *remainder = tl_intern_atom(analyzer, &key);
  if (!remainder) return;
  tl_sum_start(&sum, 0);
  tl_sum_add(&sum, 1, poly);
  tl_sum_product(analyzer, &sum, 1, remainder, scale);
  tl_sum_add(&sum, -1, tl_poly_mul(analyzer, scale, meaning));
  /* A lone dividend always parts into its digits, even if a stride of several terms adds some. */
  bool is_first = best->is_eager && best->weight == TL_HUGE;
  bool is_short =
      sum.count <= best->poly->count || (is_first && view.dividend->count == 1 && cancels_dividend);
  tl_poly *folded = is_short ? tl_sum_finish(analyzer, &sum) : NULL;
  if (!folded) return;
  tl_wide weight = weight_of(folded, view.quotient);
  bool wins_tie = best->is_eager ? is_first : weight < best->weight;
  if (folded->count < best->poly->count || wins_tie) {
    *best = (candidate){folded, weight, best->is_eager};
  }
}

/* The scale is whatever cancels the dividend, or else whatever cancels the quotient. */
static void try_slice(tl_analyzer *analyzer, tl_poly *poly, slice view, candidate *best) {
  if (!view.dividend) return;
  tl_poly *first = NULL;
  if (view.dividend->count) {
    tl_term lead = view.dividend->terms[0];
    first = tl_poly_cofactor(analyzer, poly, lead.atom);
    if (tl_poly_is(first, 0)) return;
    if (lead.coeff != 1) {
      first = tl_poly_exact_quotient(analyzer, first, tl_poly_constant(analyzer, lead.coeff));
    }
    consider(analyzer, poly, view, first, true, best);
    if (!best->weight || (best->is_eager && best->weight < TL_HUGE)) return;
  }
  tl_poly *multiple =
      tl_poly_affine(analyzer, -1, tl_poly_cofactor(analyzer, poly, view.quotient), 0);
  tl_poly *second = tl_poly_exact_quotient(analyzer, multiple, view.modulus);
  if (second != first) consider(analyzer, poly, view, second, false, best);
}

/* Sees `x // (a*b)` as `(x // a) // b`, where `finer` is the `x // a`. */
static slice through(tl_analyzer *analyzer, tl_atom *quotient, tl_atom *finer) {
  slice view = {quotient, NULL, NULL};
  if (finer->kind != quotient->kind || finer->args[1] == quotient->args[1] ||
      (finer->args[0]->support.mask & ~quotient->args[0]->support.mask)) {
    return view;
  }
  view.modulus = tl_poly_exact_quotient(analyzer, quotient->args[1], finer->args[1]);
  if (!view.modulus) return view;
  tl_poly *whole = tl_poly_sub(analyzer, quotient->args[0], finer->args[0]);
  whole = tl_poly_exact_quotient(analyzer, whole, finer->args[1]);
  if (!whole || tl_poly_range(analyzer, view.modulus).low < 0) return view;
  if (tl_poly_is(whole, 0) ||
      (quotient->kind == TL_ATOM_DIV && tl_poly_range(analyzer, finer->args[1]).low > 0)) {
    view.dividend = tl_poly_add(analyzer, whole, tl_poly_term(analyzer, 1, finer));
  }
  return view;
}

/* Outer divisions go first, since their dividends hold the inner ones; then low digits. */
static bool folds_before(const tl_atom *a, const tl_atom *b) {
  if (a->args[0]->depth != b->args[0]->depth) return a->args[0]->depth > b->args[0]->depth;
  const tl_poly *x = a->args[1], *y = b->args[1];
  if (!x->count || !y->count) return !x->count && (y->count || x->constant < y->constant);
  if (x->terms[0].atom->degree != y->terms[0].atom->degree) {
    return x->terms[0].atom->degree < y->terms[0].atom->degree;
  }
  return x->terms[0].coeff < y->terms[0].coeff;
}

static tl_poly *fold(tl_analyzer *analyzer, tl_poly *poly, tl_folding folding) {
  tl_atom *quotients[TL_MAX_TERMS];
  int count = tl_poly_factors(poly, TL_KIND(DIV) | TL_KIND(TRUNCDIV), quotients);
  for (int i = 1; i < count; i++) {
    for (int k = i; k && folds_before(quotients[k], quotients[k - 1]); k--) {
      tl_atom *earlier = quotients[k];
      quotients[k] = quotients[k - 1];
      quotients[k - 1] = earlier;
    }
  }
  for (int i = 0; i < count; i++) {
    tl_atom *quotient = quotients[i];
    candidate best = {poly, weight_of(poly, quotient), folding == TL_FOLD_EAGER};
    if (!best.weight) continue;
    if (best.is_eager) best.weight = TL_HUGE;
    try_slice(analyzer, poly, (slice){quotient, quotient->args[0], quotient->args[1]}, &best);
    for (int k = count - 1; k >= 0 && best.weight; k--) {
      if (k != i && weight_of(poly, quotients[k])) {
        try_slice(analyzer, poly, through(analyzer, quotient, quotients[k]), &best);
      }
    }
    poly = best.poly;
  }
  return poly;
}

tl_poly *tl_fold_slices(tl_analyzer *analyzer, tl_poly *poly, tl_folding folding) {
  if (!poly || poly->count < 2 || !(poly->kinds & (TL_KIND(DIV) | TL_KIND(TRUNCDIV)))) return poly;
  struct tl_folded *memo = &poly->folded[folding];
  if (memo->stamp != analyzer->stamp) {
    struct tl_folded folded = {analyzer->stamp, fold(analyzer, poly, folding)};
    TL_SCOPED_SET(analyzer, *memo, folded);
  }
  return memo->poly;
}

tl_poly *tl_unfold_slices(tl_analyzer *analyzer, tl_poly *poly) {
  tl_atom *remainders[TL_MAX_TERMS];
  int count = poly ? tl_poly_factors(poly, TL_KIND(MOD) | TL_KIND(TRUNCMOD), remainders) : 0;
  for (int i = 0; i < count; i++) {
    poly = tl_poly_replace(analyzer, poly, remainders[i], remainders[i]->args[2]);
  }
  return poly;
}
