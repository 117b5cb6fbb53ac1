/* Index arithmetic at run time. */
#ifndef TL_RT_INDEX_H
#define TL_RT_INDEX_H

#include <stdint.h>

static inline int64_t tl_floor_div(int64_t a, int64_t b) {
  return a / b - (a % b != 0 && (a < 0) != (b < 0));
}
static inline int64_t tl_floor_mod(int64_t a, int64_t b) {
  return a % b + (a % b != 0 && (a < 0) != (b < 0) ? b : 0);
}
static inline int64_t tl_index_min(int64_t a, int64_t b) { return a < b ? a : b; }
static inline int64_t tl_index_max(int64_t a, int64_t b) { return a > b ? a : b; }

/* Sizes are computed with checks. An overflow or a division by zero gives TL_INVALID, which spreads
 * to all that needs it, as NaN does. */
#define TL_INVALID INT64_MIN
#define TL_CHECKED(name, fails, value)                                                             \
  static inline int64_t tl_checked_##name(int64_t a, int64_t b) {                                  \
    int64_t result = 0;                                                                            \
    (void)result;                                                                                  \
    return a == TL_INVALID || b == TL_INVALID || (fails) ? TL_INVALID : (value);                   \
  }
TL_CHECKED(add, __builtin_add_overflow(a, b, &result), result)
TL_CHECKED(sub, __builtin_sub_overflow(a, b, &result), result)
TL_CHECKED(mul, __builtin_mul_overflow(a, b, &result), result)
TL_CHECKED(div, b == 0, tl_floor_div(a, b))
TL_CHECKED(mod, b == 0, tl_floor_mod(a, b))
TL_CHECKED(truncdiv, b == 0, a / b)
TL_CHECKED(truncmod, b == 0, a % b)
TL_CHECKED(min, 0, tl_index_min(a, b))
TL_CHECKED(max, 0, tl_index_max(a, b))
TL_CHECKED(lt, 0, a < b)
TL_CHECKED(le, 0, a <= b)
TL_CHECKED(eq, 0, a == b)
TL_CHECKED(ne, 0, a != b)

/* Whether a size is valid, and small enough to address on this machine. */
static inline int tl_fits(int64_t size) { return size != TL_INVALID && size == (intptr_t)size; }

/* These need only the operands that decide the result. */
static inline int64_t tl_checked_and(int64_t a, int64_t b) {
  return a == 0 || b == 0 ? 0 : tl_index_min(a, b);
}
static inline int64_t tl_checked_or(int64_t a, int64_t b) {
  return a == 1 || b == 1 ? 1 : tl_index_min(a, b);
}
static inline int64_t tl_checked_not(int64_t a) { return tl_checked_eq(a, 0); }
static inline int64_t tl_checked_select(int64_t condition, int64_t a, int64_t b) {
  return condition == TL_INVALID ? TL_INVALID : condition ? a : b;
}

#endif
