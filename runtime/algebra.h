/* Small routines on numbers that no formula can express. */
#ifndef TL_RT_ALGEBRA_H
#define TL_RT_ALGEBRA_H

#include "routine.h"

/* The same bytes, as the output's element type. */
TL_RT tl_rt_routine tl_rt_bit_cast;
/* Of each square matrix in the last two axes. Both tensors are of doubles. */
TL_RT tl_rt_routine tl_rt_determinants;

/* The simplest fraction that rounds to `number`, so that 0.6 means 3/5. False if that is not 0, and
 * lies outside [2^-20, 2^20] in magnitude. */
TL_RT int tl_rt_fraction(float number, int64_t *out_above, int64_t *out_below);
/* The same for the scale of an axis of `size`. But where the product in floats falls short of the
 * fraction's, as 0.53f * 100 does, it is the float's exact value. Where it rounds up to a larger
 * size, it is the ratio of the sizes. */
TL_RT int tl_rt_scale(float number, int64_t size, int64_t *out_above, int64_t *out_below);
/* Takes n positive scales and n sizes, and gives those fractions as int64_t[n, 2]. */
TL_RT tl_rt_routine tl_rt_fractions;

#endif
