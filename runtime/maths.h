/* Elementary functions on vectors. exp and log are within 1.5 ULP and the others within 3, with or
 * without fused multiply-add. The polynomials are minimax fits, rounded a coefficient at a time. */
#ifndef TL_RT_MATHS_H
#define TL_RT_MATHS_H

#include "vector.h"

/* ln 2 in two parts; the first has few enough bits that any exponent times it is exact. */
#define TL_LN2_HIGH 0x1.62e4p-1f
#define TL_LN2_LOW 0x1.7f7d1cp-20f
/* Adding this rounds a small float to an integer, and leaves that in the low bits. */
#define TL_ROUNDER 0x1.8p23f

/* c[0] + c[1] x + ... + c[degree] x^degree */
TL_INLINE tl_vf tl_vpolynomial(tl_vf x, const float *c, int degree) {
  tl_vf sum = tl_vsplat(c[degree]);
  TL_UNROLL
  for (int i = degree - 1; i >= 0; i--) sum = sum * x + c[i];
  return sum;
}

TL_INLINE tl_vf tl_vwith_sign(tl_vf magnitude, tl_vf sign) {
  return (tl_vf)((tl_vi)magnitude | ((tl_vi)sign & INT32_MIN));
}

/* 2^n, for n in the low bits of `bits` and from -126 to 127. */
TL_INLINE tl_vf tl_vpower_of_two(tl_vu bits) { return (tl_vf)((bits + 127) << 23); }

/* Splits e^x into 2^n (1 + q). Returns q, and n + TL_ROUNDER in `out_rounded`. */
TL_INLINE tl_vf tl_vexp_split(tl_vf x, tl_vf *out_rounded) {
  static const float c[] = {0.49999997f, 0.166665465f, 0.0416674353f, 0.00836625881f,
                            0.00138706458f};
  *out_rounded = x * 0x1.715476p0f + TL_ROUNDER;
  tl_vf n = *out_rounded - TL_ROUNDER;
  tl_vf r = x - n * TL_LN2_HIGH - n * TL_LN2_LOW;
  return tl_vpolynomial(r, c, 4) * (r * r) + r;
}

TL_INLINE tl_vf tl_vexp(tl_vf x) {
  /* Lanes whose result is 0 are set aside, as an underflow costs some CPUs 100 cycles. */
  tl_vi kept = ~(x < -104.0f);
  tl_vf rounded, safe = (tl_vf)((tl_vi)tl_vlesser(tl_vsplat(89), x) & kept);
  tl_vf y = tl_vexp_split(safe, &rounded) + 1;
#if TL_LANES == 16
  y = __builtin_ia32_scalefps512_mask(y, rounded - TL_ROUNDER, y, -1, 4);
#else
  /* 2^n itself may be out of range. */
  tl_vu half = (tl_vu)rounded >> 1;
  y = y * tl_vpower_of_two(half) * tl_vpower_of_two((tl_vu)rounded - half);
#endif
  return (tl_vf)((tl_vi)y & kept);
}

/* t / (t + 2) with t = e^2|x| - 1, which loses nothing near zero. */
TL_INLINE tl_vf tl_vtanh(tl_vf x) {
  tl_vf rounded, a = tl_vlesser(tl_vsplat(10), tl_vabs(x));
  tl_vf q = tl_vexp_split(a + a, &rounded), scale = tl_vpower_of_two((tl_vu)rounded);
  tl_vf t = scale * q + (scale - 1);
  return tl_vwith_sign(t / (t + 2), x);
}

/* An odd polynomial below 1. Above it, the eighth root of erfc is smooth enough for another. */
TL_INLINE tl_vf tl_verf(tl_vf x) {
  static const float inner[] = {0.128379121f,   -0.37612325f,   0.112801753f,
                                -0.0267112274f, 0.00491748378f, -0.000563121634f};
  static const float outer[] = {0.793580174f,   -0.261779666f,   -0.0404414833f, 0.0186193716f,
                                0.00285432977f, -0.00159888295f, 0.000158569674f};
  tl_vf a = tl_vlesser(tl_vsplat(4), tl_vabs(x));
  tl_vf root = tl_vpolynomial(a - 1, outer, 6);
  root *= root;
  root *= root;
  tl_vf near_zero = tl_vpolynomial(a * a, inner, 5) * a + a;
  return tl_vwith_sign(tl_vselect(a < 1.0f, near_zero, 1 - root * root), x);
}

/* With x = 2^n (1 + f) and 1 + f within a factor of sqrt 2 of 1. */
TL_INLINE tl_vf tl_vlog(tl_vf x) {
  static const float c[] = {-0.499999881f, 0.333333254f,  -0.250016093f,
                            0.200020134f,  -0.166084304f, 0.141805962f,
                            -0.132475004f, 0.129147291f,  -0.0762317032f};
  const uint32_t sqrt_half = 0x3f3504f3;
  tl_vi subnormal = x < 0x1p-126f;
  tl_vu bits = (tl_vu)tl_vselect(subnormal, x * 0x1p23f, x) - sqrt_half;
  tl_vf n = __builtin_convertvector(((tl_vi)bits >> 23) - (subnormal & 23), tl_vf);
  tl_vf f = (tl_vf)((bits & 0x7fffff) + sqrt_half) - 1;
  tl_vf y = tl_vpolynomial(f, c, 8) * (f * f) + n * TL_LN2_LOW + f + n * TL_LN2_HIGH;
  y = tl_vselect(x < __builtin_inff(), y, x);
  y = tl_vselect(x == 0.0f, tl_vsplat(-__builtin_inff()), y);
  return tl_vselect(x < 0.0f, tl_vsplat(__builtin_nanf("")), y);
}

#endif
