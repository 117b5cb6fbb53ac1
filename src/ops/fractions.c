#include "ops/fractions.h"

#include <math.h>

/* An f32 has 24 bits. With one to spare, a quotient cannot round to a whole number. */
enum { LARGEST = 1 << 23, FINEST = 1 << 10 };

/* As `below`, for a number that is larger than any other here. `above` is its sign. Clip has one
 * where a bound is left out. */
enum { BEYOND = LARGEST + 1 };

static const tl_fraction unknown = {0};

static tl_bounds long_size(void *analyzer, tl_expr var) {
  enum { LONG = 1000000 };
  int64_t high = tl_bounds_of(analyzer, var).high, size = high < LONG ? high : LONG;
  return (tl_bounds){size, size};
}

/* A step that sizes in ordinary use would round, such as `samples * 441`, is left to the run, since
 * the contract would have to refuse those. */
static tl_fraction checked(tl_fractions *self, tl_expr above, int64_t below) {
  tl_analyzer *analyzer = self->analyzer;
  if (below > LARGEST) return unknown;
  above = tl_simplify(analyzer, above);
  tl_expr fits = tl_and(analyzer, tl_le(analyzer, tl_int(analyzer, -LARGEST), above),
                        tl_le(analyzer, above, tl_int(analyzer, LARGEST)));
  if (!tl_bounds_given(analyzer, fits, long_size, analyzer).high) return unknown;
  self->exact = tl_and(analyzer, self->exact, tl_simplify(analyzer, fits));
  return (tl_fraction){above, below};
}

tl_fraction tl_fraction_of_number(tl_fractions *self, double number) {
  if (fabs(number) > LARGEST)
    return (tl_fraction){tl_int(self->analyzer, number < 0 ? -1 : 1), BEYOND};
  for (int64_t below = 1; below <= FINEST; below *= 2) {
    double above = number * (double)below;
    if (above == floor(above)) return checked(self, tl_int(self->analyzer, (int64_t)above), below);
  }
  return unknown;
}

tl_fraction tl_fraction_of_int(tl_fractions *self, tl_expr whole) {
  return checked(self, whole, 1);
}

static bool is_unrounded(tl_fraction x) { return !(x.below & (x.below - 1)); }

static tl_expr times(tl_analyzer *analyzer, tl_expr expr, int64_t factor) {
  return tl_mul(analyzer, expr, tl_int(analyzer, factor));
}

static tl_fraction combine(tl_fractions *self, tl_expr_kind kind, tl_fraction a, tl_fraction b) {
  int64_t below = a.below > b.below ? a.below : b.below;
  tl_expr args[] = {times(self->analyzer, a.above, below / a.below),
                    times(self->analyzer, b.above, below / b.below)};
  return checked(self, tl_build_expr(self->analyzer, kind, args), below);
}

tl_fraction tl_apply_to_fractions(tl_fractions *self, tl_primitive_id id, tl_fraction a,
                                  tl_fraction b) {
  tl_analyzer *analyzer = self->analyzer;
  tl_expr below = tl_int(analyzer, a.below);
  if (a.below == BEYOND) return unknown;
  if (b.below == BEYOND)
    return id == (tl_is_int(analyzer, b.above, 1) ? TL_P_min : TL_P_max) ? a : unknown;
  if (id == TL_P_floor) return checked(self, tl_div(analyzer, a.above, below), 1);
  if (id == TL_P_ceil) return checked(self, tl_ceildiv(analyzer, a.above, below), 1);
  if (id == TL_P_neg) return (tl_fraction){times(analyzer, a.above, -1), a.below};
  if (!b.above.index || !is_unrounded(a) || !is_unrounded(b)) return unknown;
  int64_t divisor;
  switch (id) {
  case TL_P_add: return combine(self, TL_EXPR_ADD, a, b);
  case TL_P_sub: return combine(self, TL_EXPR_SUB, a, b);
  case TL_P_min: return combine(self, TL_EXPR_MIN, a, b);
  case TL_P_max: return combine(self, TL_EXPR_MAX, a, b);
  case TL_P_mul: return checked(self, tl_mul(analyzer, a.above, b.above), a.below * b.below);
  case TL_P_div:
    if (!tl_as_int(analyzer, b.above, &divisor) || divisor < 1 || divisor > LARGEST) return unknown;
    return checked(self, times(analyzer, a.above, b.below), a.below * divisor);
  default: return unknown;
  }
}

tl_expr tl_truncate_fraction(const tl_fractions *self, tl_fraction real) {
  if (real.below == BEYOND) return (tl_expr){0};
  return tl_truncdiv(self->analyzer, real.above, tl_int(self->analyzer, real.below));
}
