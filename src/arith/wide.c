/* The slow paths of the Analyzer's numbers. */
#include "arith/wide.h"

tl_wide tl_times_large(tl_wide a, tl_wide b) {
  if (!a || !b) return 0;
  if (tl_is_finite(a) && tl_is_finite(b) && tl_magnitude(b) <= TL_HUGE / tl_magnitude(a)) {
    return a * b;
  }
  return (a < 0) == (b < 0) ? TL_HUGE : -TL_HUGE;
}

tl_wide tl_gcd(tl_wide a, tl_wide b) {
  a = tl_magnitude(a);
  b = tl_magnitude(b);
  while (b && !(tl_fits(a) && tl_fits(b))) {
    tl_wide rest = a % b;
    a = b;
    b = rest;
  }
  if (!b) return a;
  uint64_t x = (uint64_t)a, y = (uint64_t)b;
  while (x > 1 && y > 1) {
    uint64_t rest = x % y;
    x = y;
    y = rest;
  }
  return x && y ? 1 : x + y;
}
