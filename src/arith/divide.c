/* Division in the canonical form: takes out of a quotient all that can be taken out.
 *
 * What stays is an atom with a positive first coefficient, no multiple of the divisor in its
 * dividend, no factor in common, and no quotient inside that could be merged with it. */
#include "arith/views.h"

/* Each attempt below recurses, and some fail; this bounds them all for one division. */
enum { MAX_ATTEMPTS = 64, MAX_FACTORS = 8 };

typedef struct {
  tl_analyzer *analyzer;
  int attempts;
} divider;

static tl_poly *divide(divider *work, tl_poly *dividend, tl_poly *divisor);

/* The quotient if it is the same for all values. */
static tl_poly *constant_quotient(tl_analyzer *analyzer, tl_poly *dividend, tl_poly *divisor,
                                  tl_effort effort) {
  if (!divisor->count) {
    tl_range range = tl_poly_range(analyzer, dividend);
    if (!tl_is_finite(range.low) || !tl_is_finite(range.high)) return NULL;
    tl_wide low = tl_floor(range.low, divisor->constant);
    return low == tl_floor(range.high, divisor->constant) ? tl_poly_constant(analyzer, low) : NULL;
  }
  /* Mirrored, a quotient of -1 is one of 0. */
  bool negative = !tl_shows_nonnegative(analyzer, dividend, effort);
  if (negative) dividend = tl_poly_affine(analyzer, -1, dividend, -1);
  bool fits =
      (!negative || tl_shows_nonnegative(analyzer, dividend, effort)) &&
      tl_shows_nonnegative(analyzer, tl_poly_combine(analyzer, divisor, -1, dividend, -1), effort);
  return fits ? tl_poly_constant(analyzer, -negative) : NULL;
}

/* Long division that keeps remainders whole, so that `x % 12 * 768 + y` parts into its digits. */
static bool split(tl_analyzer *analyzer, tl_poly *poly, tl_poly *divisor, tl_poly **out_quotient,
                  tl_poly **out_rest) {
  tl_poly *folded = tl_fold_slices(analyzer, poly, TL_FOLD_EAGER);
  if (!tl_poly_divide(analyzer, folded, divisor, out_quotient, out_rest)) return false;
  if (folded == poly) return true;
  *out_quotient = tl_unfold_slices(analyzer, *out_quotient);
  *out_rest = tl_unfold_slices(analyzer, *out_rest);
  return *out_quotient && *out_rest;
}

/* `(c * (x % m) + y) // d` is `(c*x + y) // d - x // m * (c*m // d)` where `d` divides `c*m`. */
static tl_poly *open_remainder(divider *work, tl_poly *dividend, tl_poly *divisor) {
  tl_analyzer *analyzer = work->analyzer;
  tl_poly *folded = tl_fold_slices(analyzer, dividend, TL_FOLD_EAGER);
  tl_atom *remainders[TL_MAX_TERMS];
  int count = tl_poly_factors(folded, TL_KIND(MOD) | TL_KIND(TRUNCMOD), remainders);
  for (int i = 0; i < count; i++) {
    tl_poly *scale = tl_unfold_slices(analyzer, tl_poly_cofactor(analyzer, folded, remainders[i]));
    tl_poly *dropped = tl_poly_sub(analyzer, remainders[i]->args[2], remainders[i]->args[0]);
    dropped = tl_poly_mul(analyzer, scale, dropped);
    tl_poly *whole = tl_poly_exact_quotient(analyzer, dropped, divisor);
    tl_poly *opened = whole ? tl_poly_sub(analyzer, dividend, dropped) : NULL;
    /* If `x // m` is still there, the remainder would only be found again. */
    if (!opened || !dropped->count || tl_poly_has_term(opened, dropped->terms[0].atom)) continue;
    return tl_poly_add(analyzer, whole, divide(work, opened, divisor));
  }
  return NULL;
}

/* What a term of the dividend and the divisor have in common. */
static tl_poly *common_factor(tl_analyzer *analyzer, tl_poly *dividend, tl_term term,
                              tl_poly *divisor) {
  for (int i = 0; divisor->count + !!divisor->constant > 1 && i < term.atom->degree; i++) {
    if (!tl_poly_is(tl_poly_cofactor(analyzer, divisor, term.atom->factors[i]), 0)) continue;
    tl_poly *stride = tl_poly_cofactor(analyzer, dividend, term.atom->factors[i]);
    if (stride->count && tl_poly_exact_quotient(analyzer, divisor, stride)) return stride;
  }
  tl_atom *monomial = divisor->constant ? NULL : term.atom;
  for (int i = 0; i < divisor->count; i++) {
    monomial = tl_monomial_gcd(analyzer, monomial, divisor->terms[i].atom);
  }
  tl_wide content = tl_gcd(tl_poly_content(divisor), divisor->constant);
  content = tl_gcd(content, term.coeff);
  return content > 1 || monomial ? tl_poly_term(analyzer, content, monomial) : NULL;
}

/* `(f*a + b) // (f*k)` is `(a + b // f) // k`, which is progress if `b // f` is a constant. */
static tl_poly *cancel(divider *work, tl_poly *dividend, tl_poly *divisor, tl_poly *factor) {
  tl_analyzer *analyzer = work->analyzer;
  tl_poly *smaller = tl_poly_exact_quotient(analyzer, divisor, factor), *whole, *rest;
  if (!smaller || tl_poly_is(smaller, 1) || tl_poly_range(analyzer, factor).low < 1 ||
      !split(analyzer, dividend, factor, &whole, &rest) || tl_poly_is(whole, 0)) {
    return NULL;
  }
  tl_poly *carry = divide(work, rest, factor);
  if (!carry || carry->count) return NULL;
  return divide(work, tl_poly_add(analyzer, whole, carry), smaller);
}

static tl_poly *cancel_any(divider *work, tl_poly *dividend, tl_poly *divisor) {
  tl_poly *folded = tl_fold_slices(work->analyzer, dividend, TL_FOLD_EAGER), *tried[MAX_FACTORS];
  int count = 0;
  for (int i = 0; i < folded->count && count < MAX_FACTORS; i++) {
    tl_poly *factor = common_factor(work->analyzer, folded, folded->terms[i], divisor);
    for (int k = 0; k < count; k++) {
      if (tried[k] == factor) factor = NULL;
    }
    if (!factor) continue;
    tried[count++] = factor;
    tl_poly *quotient = cancel(work, dividend, divisor, factor);
    if (quotient) return quotient;
  }
  return NULL;
}

static bool is_positive(tl_analyzer *analyzer, tl_poly *poly) {
  return tl_poly_range(analyzer, poly).low > 0 ||
         tl_shows_nonnegative(analyzer, tl_poly_affine(analyzer, 1, poly, -1), TL_THOROUGH);
}

/* `(x // e + y) // d` is `(x + e*y) // (e*d)`. */
static tl_poly *flatten(divider *work, tl_poly *dividend, tl_poly *divisor) {
  tl_analyzer *analyzer = work->analyzer;
  const tl_poly *folded = tl_fold_slices(analyzer, dividend, TL_FOLD_EAGER);
  for (int i = 0; i < folded->count; i++) {
    tl_wide sign = folded->terms[i].coeff;
    tl_atom *inner = folded->terms[i].atom;
    if (inner->kind != TL_ATOM_DIV || tl_magnitude(sign) != 1 || inner->remainder) continue;
    if (!is_positive(analyzer, inner->args[1])) continue;
    tl_poly *rest = tl_poly_combine(analyzer, dividend, -sign, tl_poly_term(analyzer, 1, inner), 0);
    /* `-(x // e)` is `(e - 1 - x) // e`. */
    rest = tl_poly_mul(analyzer, tl_poly_affine(analyzer, 1, rest, sign < 0), inner->args[1]);
    tl_poly *merged = tl_poly_combine(analyzer, rest, sign, inner->args[0], -(sign < 0));
    tl_poly *product = tl_poly_mul(analyzer, divisor, inner->args[1]);
    if (product && tl_fits(product->constant)) return divide(work, merged, product);
  }
  return NULL;
}

static bool leads_negative(tl_analyzer *analyzer, tl_poly *poly) {
  const tl_poly *folded = tl_fold_slices(analyzer, poly, TL_FOLD_EAGER);
  return folded->count && folded->terms[0].coeff < 0;
}

/* `x // d` is `-1 - (-1 - x) // d`, so one sign of dividend is enough. */
static tl_poly *irreducible(tl_analyzer *analyzer, tl_poly *dividend, tl_poly *divisor) {
  if (!leads_negative(analyzer, dividend)) {
    return tl_poly_binary(analyzer, TL_ATOM_DIV, dividend, divisor);
  }
  tl_wide carry = !divisor->count;
  tl_poly *mirrored = tl_poly_affine(analyzer, -1, dividend, carry * divisor->constant - 1);
  tl_poly *quotient = tl_poly_binary(analyzer, TL_ATOM_DIV, mirrored, divisor);
  return tl_poly_affine(analyzer, -1, quotient, carry - 1);
}

/* The dividend holds no multiple of the divisor. */
static tl_poly *divide_reduced(divider *work, tl_poly *dividend, tl_poly *divisor) {
  if (tl_poly_is(dividend, 0)) return dividend;
  tl_poly *quotient = constant_quotient(work->analyzer, dividend, divisor, TL_QUICK);
  if (!quotient) quotient = cancel_any(work, dividend, divisor);
  if (!quotient) quotient = open_remainder(work, dividend, divisor);
  if (!quotient) quotient = flatten(work, dividend, divisor);
  if (!quotient && divisor->count) {
    quotient = constant_quotient(work->analyzer, dividend, divisor, TL_THOROUGH);
  }
  return quotient ? quotient : irreducible(work->analyzer, dividend, divisor);
}

/* The divisor is positive. */
static tl_poly *divide(divider *work, tl_poly *dividend, tl_poly *divisor) {
  tl_analyzer *analyzer = work->analyzer;
  if (!dividend || !divisor) return NULL;
  if (tl_poly_is(divisor, 1)) return dividend;
  tl_poly *whole = divisor->count ? NULL : constant_quotient(analyzer, dividend, divisor, TL_QUICK),
          *rest;
  if (whole) return whole;
  if (++work->attempts > MAX_ATTEMPTS || !split(analyzer, dividend, divisor, &whole, &rest)) {
    return tl_poly_binary(analyzer, TL_ATOM_DIV, dividend, divisor);
  }
  return tl_poly_add(analyzer, whole, divide_reduced(work, rest, divisor));
}

/* Little can be said when the divisor may be 0 or of either sign. */
static tl_poly *divide_unsigned(tl_analyzer *analyzer, tl_atom_kind kind, tl_poly *dividend,
                                tl_poly *divisor) {
  if (!dividend || !divisor || tl_poly_is(dividend, 0)) return divisor ? dividend : NULL;
  tl_poly *exact = tl_poly_exact_quotient(analyzer, dividend, divisor);
  tl_cond is_zero;
  if (exact && tl_cond_zero(analyzer, divisor, &is_zero) &&
      tl_refutes(analyzer, is_zero, tl_cond_constant(true))) {
    return exact;
  }
  const tl_atom *inner = tl_poly_as_atom(dividend);
  if (inner && inner->kind == kind &&
      (kind == TL_ATOM_TRUNCDIV || tl_poly_range(analyzer, divisor).low >= 0)) {
    tl_poly *product = tl_poly_mul(analyzer, inner->args[1], divisor);
    if (product && tl_fits(product->constant)) {
      return tl_poly_binary(analyzer, kind, inner->args[0], product);
    }
  }
  return tl_poly_binary(analyzer, kind, dividend, divisor);
}

tl_poly *tl_floor_quotient(tl_analyzer *analyzer, tl_poly *dividend, tl_poly *divisor) {
  if (!dividend || !divisor || tl_poly_is(divisor, 0)) return NULL;
  if (tl_poly_range(analyzer, divisor).high <= 0) {
    dividend = tl_poly_affine(analyzer, -1, dividend, 0);
    divisor = tl_poly_affine(analyzer, -1, divisor, 0);
  }
  if (!is_positive(analyzer, divisor)) {
    return divide_unsigned(analyzer, TL_ATOM_DIV, dividend, divisor);
  }
  return divide(&(divider){analyzer, 0}, dividend, divisor);
}

/* `truncdiv(truncmod(x, d*k), d)` is `truncdiv(x, d) - k * truncdiv(x, d*k)`. */
static tl_poly *open_truncated_remainder(tl_analyzer *analyzer, tl_poly *dividend,
                                         tl_poly *divisor) {
  const tl_atom *inner = tl_poly_as_atom(tl_fold_slices(analyzer, dividend, TL_FOLD_EAGER));
  if (!inner || inner->kind != TL_ATOM_TRUNCMOD || inner->args[0]->depth >= dividend->depth ||
      !tl_poly_exact_quotient(analyzer, inner->args[1], divisor)) {
    return NULL;
  }
  tl_poly *dropped = tl_poly_sub(analyzer, dividend, inner->args[0]);
  return tl_poly_add(analyzer, tl_truncated_quotient(analyzer, inner->args[0], divisor),
                     tl_poly_exact_quotient(analyzer, dropped, divisor));
}

tl_poly *tl_truncated_quotient(tl_analyzer *analyzer, tl_poly *dividend, tl_poly *divisor) {
  if (!dividend || !divisor || tl_poly_is(divisor, 0)) return NULL;
  tl_wide sign = 1;
  if (tl_poly_range(analyzer, divisor).high < 0) {
    divisor = tl_poly_affine(analyzer, -1, divisor, 0);
    sign = -1;
  }
  bool positive = is_positive(analyzer, divisor);
  tl_poly *quotient = positive ? open_truncated_remainder(analyzer, dividend, divisor) : NULL;
  if (quotient) return tl_poly_affine(analyzer, sign, quotient, 0);
  tl_poly *opposite = tl_poly_affine(analyzer, -1, dividend, 0);
  if (positive && tl_shows_nonnegative(analyzer, dividend, TL_THOROUGH)) {
    quotient = tl_floor_quotient(analyzer, dividend, divisor);
  } else if (positive && tl_shows_nonnegative(analyzer, opposite, TL_THOROUGH)) {
    quotient = tl_floor_quotient(analyzer, opposite, divisor);
    sign = -sign;
  } else if (leads_negative(analyzer, dividend)) {
    quotient = divide_unsigned(analyzer, TL_ATOM_TRUNCDIV, opposite, divisor);
    sign = -sign;
  } else {
    quotient = divide_unsigned(analyzer, TL_ATOM_TRUNCDIV, dividend, divisor);
  }
  return tl_poly_affine(analyzer, sign, quotient, 0);
}
