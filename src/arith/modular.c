/* The modular view: which values `step * k + base` an operation can give. */
#include "arith/views.h"

static void set(tl_range *result, tl_wide step, tl_wide base) {
  bool known = step != 1 && tl_is_finite(step) && tl_is_finite(base);
  result->step = known ? step : 1;
  result->base = known ? base : 0;
  if (known && step) result->base = tl_residue(base, step);
}

/* A product that overflowed divides nothing that is known. */
static tl_wide step_product(tl_wide a, tl_wide b) {
  tl_wide product = tl_times(a, b);
  return tl_is_finite(product) ? product : 1;
}

void tl_modular_sum(tl_range *result, const tl_range *a, tl_wide scale, const tl_range *b) {
  tl_wide step = a->step == 1 ? 1 : tl_gcd(a->step, step_product(scale, b->step));
  set(result, step, step == 1 ? 0 : tl_plus(a->base, tl_times(scale, b->base)));
}

void tl_modular_product(tl_range *result, const tl_range *a, const tl_range *b) {
  tl_wide cross = tl_gcd(step_product(a->step, b->base), step_product(b->step, a->base));
  set(result, tl_gcd(step_product(a->step, b->step), cross), tl_times(a->base, b->base));
}

void tl_modular_quotient(tl_range *result, const tl_range *a, const tl_range *b, bool truncates) {
  tl_wide divisor = b->base;
  if (b->step || !divisor || tl_residue(a->step, divisor) ||
      (truncates && tl_residue(a->base, divisor) && (a->low < 0 || divisor < 0))) {
    set(result, 1, 0);
  } else {
    set(result, tl_magnitude(tl_quotient(a->step, divisor)), tl_floor(a->base, divisor));
  }
}

void tl_modular_remainder(tl_range *result, const tl_range *a, const tl_range *b) {
  tl_wide step = tl_gcd(a->step, tl_gcd(b->step, b->base));
  set(result, step, a->base);
}

void tl_modular_join(tl_range *result, const tl_range *a, const tl_range *b) {
  set(result, tl_gcd(tl_gcd(a->step, b->step), a->base - b->base), a->base);
}

/* The inverse of `value` modulo `modulus`, to which it is coprime. */
static tl_wide inverse(tl_wide value, tl_wide modulus) {
  tl_wide rest = modulus, factor = 1, previous = 0;
  while (value) {
    tl_wide quotient = tl_quotient(rest, value);
    tl_wide next_value = rest - quotient * value, next_factor = previous - quotient * factor;
    rest = value;
    value = next_value;
    previous = factor;
    factor = next_factor;
  }
  return tl_residue(previous, modulus);
}

/* The Chinese remainder theorem. */
void tl_modular_meet(tl_range *result, const tl_range *other) {
  if (!result->step || other->step == 1 || other->step == result->step) return;
  if (!other->step || result->step == 1) {
    set(result, other->step, other->base);
    return;
  }
  tl_wide common = tl_gcd(result->step, other->step), gap = other->base - result->base;
  if (!tl_fits(result->step) || !tl_fits(other->step) || tl_residue(gap, common)) return;
  tl_wide modulus = other->step / common;
  tl_wide turns = tl_residue(gap / common * inverse(result->step / common, modulus), modulus);
  set(result, tl_times(result->step, modulus), tl_plus(result->base, result->step * turns));
}

void tl_modular_solve(tl_range *result, tl_wide scale, tl_wide value, tl_wide modulus) {
  tl_wide common = tl_gcd(scale, modulus), step = modulus / common;
  if (step < 2 || !tl_fits(step) || tl_residue(value, common)) return;
  tl_wide base = tl_residue(value / common, step) * inverse(tl_residue(scale / common, step), step);
  tl_modular_meet(result, &(tl_range){-TL_HUGE, TL_HUGE, step, tl_residue(base, step)});
}

void tl_range_sharpen(tl_range *range) {
  tl_wide low = range->low, high = range->high;
  if (!range->step) {
    low = high = range->base;
  } else if (range->step > 1) {
    if (low > -TL_HUGE) low += tl_residue(range->base - low, range->step);
    if (high < TL_HUGE) high -= tl_residue(high - range->base, range->step);
  }
  /* Ends that cross mean a contradiction, under which the old ones are as good. */
  if (low > high) return;
  range->low = tl_least(low, TL_HUGE - 1);
  range->high = tl_most(high, 1 - TL_HUGE);
  if (low == high && tl_is_finite(low)) set(range, 0, low);
}
