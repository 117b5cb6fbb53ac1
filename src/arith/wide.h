/* The Analyzer's numbers: 128 bits that saturate at TL_HUGE.
 *
 * A coefficient that reaches TL_HUGE has overflowed, and a bound that reaches it is no bound. */
#ifndef TL_ARITH_WIDE_H
#define TL_ARITH_WIDE_H

#include <stdbool.h>
#include <stdint.h>

__extension__ typedef __int128 tl_wide;

#define TL_HUGE ((tl_wide)1 << 124)

static inline bool tl_fits(tl_wide a) { return a == (int64_t)a; }
static inline bool tl_is_finite(tl_wide a) { return a > -TL_HUGE && a < TL_HUGE; }
static inline tl_wide tl_magnitude(tl_wide a) { return a < 0 ? -a : a; }
static inline tl_wide tl_least(tl_wide a, tl_wide b) { return a < b ? a : b; }
static inline tl_wide tl_most(tl_wide a, tl_wide b) { return a > b ? a : b; }

/* Once saturated, always saturated: the result is finite only if it is exact. */
static inline tl_wide tl_plus(tl_wide a, tl_wide b) {
  if (__builtin_expect(tl_fits(a) && tl_fits(b), true)) return a + b;
  if (!tl_is_finite(a)) return a;
  if (!tl_is_finite(b)) return b;
  return tl_most(-TL_HUGE, tl_least(a + b, TL_HUGE));
}

tl_wide tl_times_large(tl_wide a, tl_wide b);

static inline tl_wide tl_times(tl_wide a, tl_wide b) {
  int64_t product;
  bool small =
      tl_fits(a) && tl_fits(b) && !__builtin_mul_overflow((int64_t)a, (int64_t)b, &product);
  return __builtin_expect(small, true) ? product : tl_times_large(a, b);
}

/* Rounds toward zero. Dividing in 64 bits is several times faster. */
static inline tl_wide tl_quotient(tl_wide a, tl_wide b) {
  if (b == 1 || b == -1) return a * b;
  return tl_fits(a) && tl_fits(b) ? (int64_t)a / (int64_t)b : a / b;
}

static inline tl_wide tl_floor(tl_wide a, tl_wide b) {
  tl_wide quotient = tl_quotient(a, b);
  return quotient - ((a < 0) != (b < 0) && quotient * b != a);
}

static inline tl_wide tl_ceiling(tl_wide a, tl_wide b) { return -tl_floor(-a, b); }
static inline tl_wide tl_residue(tl_wide a, tl_wide b) { return a - tl_floor(a, b) * b; }

/* Never negative; the gcd of 0 and `b` is the size of `b`. */
tl_wide tl_gcd(tl_wide a, tl_wide b);

#endif
