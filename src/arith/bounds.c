/* The constant-bounds view: interval arithmetic over polynomials and over expressions.
 *
 * A low end is below TL_HUGE and a high end above -TL_HUGE, so an infinite end is never lost in a
 * sum. Each result is sharpened by its modular set. */
#include "arith/views.h"

static const tl_range everything = {-TL_HUGE, TL_HUGE, 1, 0};

static tl_range exactly(tl_wide value) { return (tl_range){value, value, 0, value}; }

static tl_range between(tl_wide low, tl_wide high) {
  return (tl_range){tl_least(low, TL_HUGE - 1), tl_most(high, 1 - TL_HUGE), 1, 0};
}

static tl_range sharpened(tl_range range) {
  tl_range_sharpen(&range);
  return range;
}

void tl_range_meet(tl_range *range, const tl_range *other) {
  tl_wide low = tl_most(range->low, other->low), high = tl_least(range->high, other->high);
  if (low > high) return;
  range->low = low;
  range->high = high;
  tl_modular_meet(range, other);
  tl_range_sharpen(range);
}

/* `a + scale * b` */
static tl_range sum(const tl_range *a, tl_wide scale, const tl_range *b) {
  tl_wide low = scale > 0 ? b->low : -b->high, high = scale > 0 ? b->high : -b->low;
  tl_wide size = tl_magnitude(scale);
  if (size != 1) {
    if (low > -TL_HUGE) low = tl_least(tl_times(size, low), TL_HUGE - 1);
    if (high < TL_HUGE) high = tl_most(tl_times(size, high), 1 - TL_HUGE);
  }
  tl_range result = between(tl_plus(a->low, low), tl_plus(a->high, high));
  tl_modular_sum(&result, a, scale, b);
  return result;
}

static tl_range negation(const tl_range *a) {
  tl_range zero = exactly(0);
  return sum(&zero, -1, a);
}

static tl_range product(const tl_range *a, const tl_range *b, bool is_square) {
  tl_wide corners[] = {tl_times(a->low, b->low), tl_times(a->low, b->high),
                       tl_times(a->high, b->low), tl_times(a->high, b->high)};
  tl_wide low = tl_least(tl_least(corners[0], corners[1]), tl_least(corners[2], corners[3]));
  tl_wide high = tl_most(tl_most(corners[0], corners[1]), tl_most(corners[2], corners[3]));
  tl_range result = between(is_square ? tl_most(low, 0) : low, high);
  tl_modular_product(&result, a, b);
  return sharpened(result);
}

static tl_range join(const tl_range *a, const tl_range *b, tl_wide low, tl_wide high) {
  tl_range result = between(low, high);
  tl_modular_join(&result, a, b);
  return sharpened(result);
}

static tl_range either(const tl_range *a, const tl_range *b) {
  return join(a, b, tl_least(a->low, b->low), tl_most(a->high, b->high));
}

static tl_wide end_quotient(tl_wide end, tl_wide divisor, bool truncates) {
  if (!tl_is_finite(end)) return end;
  return truncates ? tl_quotient(end, divisor) : tl_floor(end, divisor);
}

/* The divisor runs from `least` to `most`, both positive. */
static tl_range positive_quotient(const tl_range *a, tl_wide least, tl_wide most, bool truncates) {
  return between(end_quotient(a->low, a->low < 0 ? least : most, truncates),
                 end_quotient(a->high, a->high < 0 ? most : least, truncates));
}

static tl_range quotient(const tl_range *a, const tl_range *b, bool truncates) {
  tl_range result = exactly(0);
  if (b->high > 0) result = positive_quotient(a, tl_most(b->low, 1), b->high, truncates);
  if (b->low < 0) {
    tl_range flipped = negation(a);
    tl_range other = positive_quotient(&flipped, tl_most(-b->high, 1), -b->low, truncates);
    result = b->high > 0 ? either(&result, &other) : other;
  }
  if (b->low <= 0 && b->high >= 0) {
    result = between(tl_least(result.low, 0), tl_most(result.high, 0));
  }
  tl_modular_quotient(&result, a, b, truncates);
  return sharpened(result);
}

static tl_range remainder_of(const tl_range *a, const tl_range *b, bool truncates) {
  tl_wide low = tl_least(tl_plus(b->low, 1), 0), high = tl_most(tl_plus(b->high, -1), 0);
  if (truncates) {
    tl_wide most = tl_most(-low, high);
    low = tl_most(-most, tl_least(a->low, 0));
    high = tl_least(most, tl_most(a->high, 0));
  } else if (a->low >= 0) {
    high = tl_least(high, a->high);
  }
  if (b->low <= 0 && b->high >= 0) {
    low = tl_least(low, a->low);
    high = tl_most(high, a->high);
  }
  tl_range result = between(low, high);
  tl_modular_remainder(&result, a, b);
  return sharpened(result);
}

static tl_range operation(tl_expr_kind kind, const tl_range *a, const tl_range *b) {
  /* A division that always fails must not be simplified away. */
  if (kind >= TL_EXPR_DIV && kind <= TL_EXPR_TRUNCMOD && !b->low && !b->high) return everything;
  switch (kind) {
  case TL_EXPR_ADD: return sharpened(sum(a, 1, b));
  case TL_EXPR_SUB: return sharpened(sum(a, -1, b));
  case TL_EXPR_MUL: return product(a, b, a == b);
  case TL_EXPR_DIV: return quotient(a, b, false);
  case TL_EXPR_TRUNCDIV: return quotient(a, b, true);
  case TL_EXPR_MOD: return remainder_of(a, b, false);
  case TL_EXPR_TRUNCMOD: return remainder_of(a, b, true);
  case TL_EXPR_MIN: return join(a, b, tl_least(a->low, b->low), tl_least(a->high, b->high));
  case TL_EXPR_MAX: return join(a, b, tl_most(a->low, b->low), tl_most(a->high, b->high));
  default: return either(a, b);
  }
}

static tl_range monomial_range(tl_analyzer *analyzer, const tl_atom *atom) {
  tl_range result = exactly(1);
  for (int i = 0; i < atom->degree; i++) {
    tl_range factor = tl_atom_range(analyzer, atom->factors[i]);
    if (i + 1 < atom->degree && atom->factors[i] == atom->factors[i + 1]) {
      factor = product(&factor, &factor, true);
      i++;
    }
    result = product(&result, &factor, false);
  }
  return result;
}

static void meet_assumed(tl_analyzer *analyzer, tl_poly *poly, tl_range *range) {
  if (!poly->count || (poly->count > 1 && !analyzer->facts.count)) return;
  tl_wide scale;
  const tl_poly *direction = tl_poly_direction(analyzer, poly, &scale);
  const tl_range *assumed = &direction->assumed;
  if (assumed->low == -TL_HUGE && assumed->high == TL_HUGE && assumed->step == 1) return;
  tl_range offset = exactly(poly->constant), scaled = sum(&offset, scale, assumed);
  tl_range_meet(range, &scaled);
}

static tl_range range_by_operands(tl_analyzer *analyzer, const tl_atom *atom) {
  static const tl_expr_kind kinds[] = {
      [TL_ATOM_DIV] = TL_EXPR_DIV,      [TL_ATOM_TRUNCDIV] = TL_EXPR_TRUNCDIV,
      [TL_ATOM_MOD] = TL_EXPR_MOD,      [TL_ATOM_TRUNCMOD] = TL_EXPR_TRUNCMOD,
      [TL_ATOM_MIN] = TL_EXPR_MIN,      [TL_ATOM_MAX] = TL_EXPR_MAX,
      [TL_ATOM_SELECT] = TL_EXPR_SELECT};
  if (atom->kind == TL_ATOM_OPAQUE) return tl_expr_range(analyzer, atom->expr);
  if (atom->kind == TL_ATOM_PRODUCT) return monomial_range(analyzer, atom);
  tl_range a = tl_poly_range(analyzer, atom->args[0]), b = tl_poly_range(analyzer, atom->args[1]);
  tl_range range = operation(kinds[atom->kind], &a, &b);
  if (atom->args[2]) meet_assumed(analyzer, atom->args[2], &range);
  return range;
}

static tl_range range_by_terms(tl_analyzer *analyzer, const tl_poly *poly) {
  tl_range range = exactly(poly->constant);
  for (int i = 0; i < poly->count; i++) {
    tl_range term = tl_atom_range(analyzer, poly->terms[i].atom);
    range = sum(&range, poly->terms[i].coeff, &term);
  }
  return sharpened(range);
}

/* Counts each factor from its low end. That recovers the bounds of an expanded product, such as
 * `h*w - 2*h - 2*w + 4` for `h` and `w` from 2 up. */
static tl_range range_from_corner(tl_analyzer *analyzer, tl_poly *poly) {
  tl_atom *factors[TL_MAX_TERMS];
  int count = tl_poly_factors(poly, ~0U, factors);
  if (count == TL_MAX_TERMS) return everything;
  for (int i = 0; i < count; i++) {
    tl_poly *alone = tl_poly_term(analyzer, 1, factors[i]);
    tl_wide low = tl_poly_range(analyzer, alone).low;
    if (low == -TL_HUGE || !low) continue;
    poly = tl_poly_replace(analyzer, poly, factors[i], tl_poly_affine(analyzer, 1, alone, low));
  }
  if (!poly) return everything;
  tl_range range = exactly(poly->constant);
  for (int i = 0; i < poly->count; i++) {
    tl_range term = exactly(1);
    for (int k = 0; k < poly->terms[i].atom->degree; k++) {
      tl_range factor = tl_atom_range(analyzer, poly->terms[i].atom->factors[k]);
      if (factor.low > -TL_HUGE) factor = between(0, tl_plus(factor.high, -factor.low));
      term = product(&term, &factor, false);
    }
    range = sum(&range, poly->terms[i].coeff, &term);
  }
  return range;
}

static bool is_mixed_product(const tl_poly *poly) {
  if (!poly->count || poly->terms[0].atom->degree == 1) return false;
  for (int i = 1; i < poly->count; i++) {
    if ((poly->terms[i].coeff < 0) != (poly->terms[0].coeff < 0)) return true;
  }
  return false;
}

tl_range tl_atom_range(tl_analyzer *analyzer, tl_atom *atom) {
  return tl_poly_range(analyzer, tl_poly_term(analyzer, 1, atom));
}

tl_range tl_poly_range(tl_analyzer *analyzer, tl_poly *poly) {
  if (!poly) return everything;
  if (!poly->count) return exactly(poly->constant);
  if (poly->range.stamp == analyzer->stamp) return poly->range.range;
  const tl_atom *atom = tl_poly_as_atom(poly);
  if (atom && atom->kind == TL_ATOM_VAR) return poly->assumed;
  tl_range range = atom ? range_by_operands(analyzer, atom) : range_by_terms(analyzer, poly);
  tl_poly *folded = tl_fold_slices(analyzer, poly, TL_FOLD_EAGER);
  if (folded != poly) {
    tl_range by_slices = range_by_terms(analyzer, folded);
    tl_range_meet(&range, &by_slices);
  }
  if (is_mixed_product(folded)) {
    tl_range from_corner = range_from_corner(analyzer, folded);
    tl_range_meet(&range, &from_corner);
  }
  if (atom || poly->count > 1) meet_assumed(analyzer, poly, &range);
  TL_SCOPED_SET(analyzer, poly->range, (tl_range_memo){analyzer->stamp, range});
  return range;
}

static bool has_range(tl_analyzer *analyzer, const tl_node *node, void *user) {
  (void)user;
  return node->is_condition || (node->range && node->range->stamp == analyzer->stamp);
}

static void compute_range(tl_analyzer *analyzer, tl_node *node, void *user) {
  (void)user;
  tl_range range = exactly(node->value);
  if (node->kind == TL_EXPR_VAR) range = tl_atom_range(analyzer, tl_var_atom(analyzer, node->self));
  if (node->arity) {
    const tl_expr *last = &node->args[node->arity - 1];
    range = operation(node->kind, &tl_node_of(analyzer, last[-1])->range->range,
                      &tl_node_of(analyzer, last[0])->range->range);
  }
  if (!node->range) node->range = TL_NEW(&analyzer->arena, tl_range_memo, 1);
  TL_SCOPED_SET(analyzer, *node->range, (tl_range_memo){analyzer->stamp, range});
}

tl_range tl_expr_range(tl_analyzer *analyzer, tl_expr expr) {
  tl_bottom_up(analyzer, expr, has_range, compute_range, NULL);
  return tl_node_of(analyzer, expr)->range->range;
}

typedef struct {
  tl_analyzer *analyzer;
  tl_bounds (*bounds_of)(void *user, tl_expr var);
  void *user;
  int fuel;
} given_bounds;

static tl_range verdict(bool surely, bool possibly) {
  return surely == possibly ? exactly(surely) : between(0, 1);
}

static tl_range comparison(tl_expr_kind kind, const tl_range *a, const tl_range *b) {
  if (kind == TL_EXPR_AND) return verdict(a->low && b->low, a->high && b->high);
  if (kind == TL_EXPR_OR) return verdict(a->low || b->low, a->high || b->high);
  tl_range gap = sum(a, -1, b);
  if (kind == TL_EXPR_LT) return verdict(gap.high < 0, gap.low < 0);
  if (kind == TL_EXPR_LE) return verdict(gap.high <= 0, gap.low <= 0);
  bool equal = !gap.low && !gap.high, may_be_equal = gap.low <= 0 && gap.high >= 0;
  return kind == TL_EXPR_EQ ? verdict(equal, may_be_equal) : verdict(!may_be_equal, !equal);
}

static tl_range range_given(given_bounds *given, tl_expr expr) {
  const tl_node *node = tl_node_of(given->analyzer, expr);
  if (node->kind == TL_EXPR_VAR) {
    tl_bounds bounds = given->bounds_of(given->user, expr);
    tl_wide low = bounds.low == INT64_MIN ? -TL_HUGE : bounds.low;
    tl_wide high = bounds.high == INT64_MAX ? TL_HUGE : bounds.high;
    return low == high ? exactly(low) : between(low, high);
  }
  if (!node->arity) return exactly(node->value);
  if (--given->fuel < 0) return node->is_condition ? between(0, 1) : everything;
  tl_range args[3];
  for (int i = 0; i < node->arity; i++) args[i] = range_given(given, node->args[i]);
  if (node->kind == TL_EXPR_NOT) return verdict(!args[0].high, !args[0].low);
  if (node->kind == TL_EXPR_SELECT) {
    return args[0].low == args[0].high ? args[args[0].low ? 1 : 2] : either(&args[1], &args[2]);
  }
  if (node->is_condition) return comparison(node->kind, &args[0], &args[1]);
  return operation(node->kind, &args[0], &args[!tl_same(node->args[0], node->args[1])]);
}

tl_bounds tl_range_bounds(tl_range range) {
  return (tl_bounds){(int64_t)tl_most(INT64_MIN, tl_least(range.low, INT64_MAX)),
                     (int64_t)tl_most(INT64_MIN, tl_least(range.high, INT64_MAX))};
}

tl_bounds tl_bounds_given(tl_analyzer *analyzer, tl_expr expr,
                          tl_bounds (*bounds_of)(void *user, tl_expr var), void *user) {
  enum { MOST_OPERATIONS = 64 };
  given_bounds given = {analyzer, bounds_of, user, MOST_OPERATIONS};
  return tl_range_bounds(range_given(&given, expr));
}

tl_truth tl_cond_by_ranges(tl_analyzer *analyzer, tl_cond cond) {
  tl_truth holds = cond.negated ? TL_FALSE : TL_TRUE, fails = cond.negated ? TL_TRUE : TL_FALSE;
  if (!cond.atom) return holds;
  if (cond.atom->kind != TL_ATOM_GE && cond.atom->kind != TL_ATOM_EQ) return TL_UNKNOWN;
  tl_range range = tl_poly_range(analyzer, cond.atom->args[0]);
  if (range.high < 0) return fails;
  if (cond.atom->kind == TL_ATOM_GE) return range.low >= 0 ? holds : TL_UNKNOWN;
  if (range.low > 0 || range.base) return fails;
  return range.step ? TL_UNKNOWN : holds;
}
