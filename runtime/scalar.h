/* Arithmetic on single elements where C's own is undefined or differs from ONNX's. The interpreter
 * and generated code both use it. */
#ifndef TL_RT_SCALAR_H
#define TL_RT_SCALAR_H

#include <math.h>
#include <stdint.h>
#include <string.h>

/* Tensor integers wrap, and dividing one by zero gives zero. */
static inline int64_t tl_int_div(int64_t a, int64_t b) {
  return b == 0 ? 0 : b == -1 ? (int64_t)(0 - (uint64_t)a) : a / b;
}
static inline int64_t tl_int_rem(int64_t a, int64_t b) { return b == 0 || b == -1 ? 0 : a % b; }

/* Takes the divisor's sign. */
static inline int64_t tl_int_mod(int64_t a, int64_t b) {
  int64_t rest = tl_int_rem(a, b);
  return rest != 0 && (rest < 0) != (b < 0) ? rest + b : rest;
}

static inline double tl_real_mod(double a, double b) {
  double rest = fmod(a, b);
  if (rest == 0) return copysign(0, b);
  return (rest < 0) != (b < 0) ? rest + b : rest;
}

static inline uint64_t tl_uint_pow(uint64_t base, uint64_t exponent) {
  uint64_t power = 1;
  for (; exponent; exponent >>= 1, base *= base) {
    if (exponent & 1) power *= base;
  }
  return power;
}

/* A negative power is a fraction, which truncates to zero unless the base is 1 or -1. */
static inline int64_t tl_int_pow(int64_t base, int64_t exponent) {
  if (exponent < 0 && base != 1 && base != -1) return 0;
  return (int64_t)tl_uint_pow((uint64_t)base, (uint64_t)exponent);
}

/* The bits of the truncated value. ONNX leaves values out of range open; they give 2^63. */
static inline uint64_t tl_real_to_bits(double a) {
  if (a >= 0x1p63 && a < 0x1p64) return (uint64_t)a;
  return a >= -0x1p63 && a < 0x1p63 ? (uint64_t)(int64_t)a : (uint64_t)1 << 63;
}

/* The nearest value with `digits` significant bits, whose lowest bit is at least 2^lowest and whose
 * magnitude is at most `largest`. Ties go to even. */
static inline float tl_round_to_format(double a, int digits, int lowest, double largest) {
  if (!isfinite(a)) return (float)a;
  int exponent;
  frexp(a, &exponent);
  int step = exponent - digits > lowest ? exponent - digits : lowest;
  double rounded = ldexp(nearbyint(ldexp(a, -step)), step);
  return (float)(fabs(rounded) > largest ? copysign(INFINITY, a) : rounded);
}
static inline float tl_round_f16(double a) { return tl_round_to_format(a, 11, -24, 65504); }
static inline float tl_round_bf16(double a) { return tl_round_to_format(a, 8, -133, 0x1.fep127); }

static inline uint32_t tl_float_bits(float a) {
  uint32_t bits;
  memcpy(&bits, &a, sizeof bits);
  return bits;
}

static inline float tl_unpack_bf16(uint16_t bits) {
  uint32_t wide = (uint32_t)bits << 16;
  float value;
  memcpy(&value, &wide, sizeof value);
  return value;
}

static inline float tl_unpack_f16(uint16_t bits) {
  int exponent = bits >> 10 & 31, fraction = bits & 1023;
  float size = exponent == 31  ? (fraction ? NAN : INFINITY)
               : exponent == 0 ? (float)fraction * 0x1p-24F
                               : (float)(fraction + 1024) * (float)(1 << exponent) * 0x1p-25F;
  return bits >> 15 ? -size : size;
}

/* These two take a value that the format holds exactly. */
static inline uint16_t tl_pack_bf16(float a) {
  return (uint16_t)(tl_float_bits(a) >> 16 | (isnan(a) ? 0x40 : 0));
}

static inline uint16_t tl_pack_f16(float a) {
  uint32_t bits = tl_float_bits(a), sign = bits >> 16 & 0x8000;
  if (!isfinite(a)) return (uint16_t)(sign | (isnan(a) ? 0x7e00 : 0x7c00));
  if (fabsf(a) < 0x1p-14F) return (uint16_t)(sign | (uint32_t)(fabsf(a) * 0x1p24F));
  return (uint16_t)(sign | (((bits & 0x7fffffff) >> 13) - (112 << 10)));
}

#endif
