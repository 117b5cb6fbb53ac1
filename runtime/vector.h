/* Vectors of floats as wide as the target's registers. Arithmetic and comparisons are C's own
 * operators; this file adds memory access, selection, rounding and reductions. */
#ifndef TL_RT_VECTOR_H
#define TL_RT_VECTOR_H

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

/* Without optimisation, inlining gains nothing and takes three times as long to compile. */
#ifdef __OPTIMIZE__
#define TL_INLINE static inline __attribute__((always_inline, unused))
#else
#define TL_INLINE static inline __attribute__((unused))
#endif
/* An array of vectors stays in registers only if the loops over it are unrolled. Given a count,
 * clang would unroll by it before inlining has made the bounds constant. */
#ifdef __clang__
#define TL_UNROLL _Pragma("clang loop unroll(full)")
#else
#define TL_UNROLL _Pragma("GCC unroll 32")
#endif

#define TL_FOUR_LANES(f, x, i) f(x, i), f(x, i + 1), f(x, i + 2), f(x, i + 3)
#define TL_EIGHT_LANES(f, x, i) TL_FOUR_LANES(f, x, i), TL_FOUR_LANES(f, x, i + 4)

/* TL_EACH_LANE(f, x) is the list f(x, 0), f(x, 1) and so on. */
#if defined(__AVX512F__)
#define TL_LANES 16
#define TL_EACH_LANE(f, x) TL_EIGHT_LANES(f, x, 0), TL_EIGHT_LANES(f, x, 8)
#elif defined(__AVX2__)
#define TL_LANES 8
#define TL_EACH_LANE(f, x) TL_EIGHT_LANES(f, x, 0)
#else
#define TL_LANES 4
#define TL_EACH_LANE(f, x) TL_FOUR_LANES(f, x, 0)
#endif

typedef float tl_vf __attribute__((vector_size(4 * TL_LANES)));
typedef int32_t tl_vi __attribute__((vector_size(4 * TL_LANES))); /* masks are 0 or -1 */
typedef uint32_t tl_vu __attribute__((vector_size(4 * TL_LANES)));
typedef float tl_vf_unaligned __attribute__((vector_size(4 * TL_LANES), aligned(4)));

/* Lane i of the result is element f(x, i) of a and b laid end to end. */
#ifdef __clang__
#define TL_SHUFFLE(a, b, f, x) __builtin_shufflevector(a, b, TL_EACH_LANE(f, x))
#else
#define TL_SHUFFLE(a, b, f, x) __builtin_shuffle(a, b, (tl_vi){TL_EACH_LANE(f, x)})
#endif
#define TL_LANE_XOR(x, i) (((i) ^ (x)) % TL_LANES)

/* Subtracting zero is exact for -0 too, so it compiles to a bare broadcast. */
TL_INLINE tl_vf tl_vsplat(float x) { return x - (tl_vf){0}; }

TL_INLINE tl_vi tl_vsplat_mask(bool x) { return (tl_vi){0} - (int32_t)x; }

TL_INLINE tl_vi tl_vfirst(int64_t n) { return (tl_vi){TL_EACH_LANE(TL_LANE_XOR, 0)} < (int32_t)n; }

TL_INLINE tl_vf tl_vselect(tl_vi mask, tl_vf yes, tl_vf no) {
  return (tl_vf)((mask & (tl_vi)yes) | (~mask & (tl_vi)no));
}

/* Asks for the element so many after this one, which may be past the end of its array. */
#define TL_PREFETCH(element, count)                                                                \
  __builtin_prefetch(                                                                              \
      (const void *)((uintptr_t) & (element) + (uintptr_t)(count) * sizeof(element)), 0, 2)

/* Loads and stores touch only the first n lanes, 1 <= n <= TL_LANES. Other lanes load as 0. */

TL_INLINE tl_vf tl_vload(const float *p, int64_t n) {
  if (n == TL_LANES) return *(const tl_vf_unaligned *)p;
#if TL_LANES == 16
  return __builtin_ia32_loadups512_mask(p, (tl_vf){0}, (uint16_t)((1u << n) - 1));
#elif TL_LANES == 8
  return __builtin_ia32_maskloadps256((const tl_vf *)(const void *)p, tl_vfirst(n));
#else
  return (tl_vf){p[0], n > 1 ? p[1] : 0, n > 2 ? p[2] : 0, 0};
#endif
}

TL_INLINE void tl_vstore(float *p, tl_vf v, int64_t n) {
  if (n == TL_LANES) {
    *(tl_vf_unaligned *)p = v;
    return;
  }
#if TL_LANES == 16
  __builtin_ia32_storeups512_mask(p, v, (uint16_t)((1u << n) - 1));
#elif TL_LANES == 8
  __builtin_ia32_maskstoreps256((tl_vf *)(void *)p, tl_vfirst(n), v);
#else
  p[0] = v[0];
  if (n > 1) p[1] = v[1];
  if (n > 2) p[2] = v[2];
#endif
}

TL_INLINE tl_vf tl_vload_strided(const float *p, int64_t stride, int64_t n) {
  if (stride == 1) return tl_vload(p, n);
#define TL_LANE_AT(p, i) (p)[(i)*stride]
  if (n == TL_LANES) return (tl_vf){TL_EACH_LANE(TL_LANE_AT, p)};
  tl_vf v = {0};
  for (int i = 0; i < n; i++) v[i] = p[i * stride];
  return v;
}

TL_INLINE void tl_vstore_strided(float *p, int64_t stride, tl_vf v, int64_t n) {
  if (stride == 1) {
    tl_vstore(p, v, n);
    return;
  }
  for (int i = 0; i < n; i++) p[i * stride] = v[i];
}

/* In memory a mask is one byte per lane, 0 or 1. */

TL_INLINE tl_vi tl_vload_mask(const uint8_t *p, int64_t stride, int64_t n) {
  if (n == TL_LANES) return (tl_vi){TL_EACH_LANE(TL_LANE_AT, p)} != 0;
  tl_vi v = {0};
  for (int i = 0; i < n; i++) v[i] = p[i * stride];
  return v != 0;
}

TL_INLINE void tl_vstore_mask(uint8_t *p, int64_t stride, tl_vi mask, int64_t n) {
  typedef uint8_t bytes __attribute__((vector_size(TL_LANES)));
  bytes v = __builtin_convertvector(mask & 1, bytes);
  if (stride == 1 && n == TL_LANES) {
    memcpy(p, &v, sizeof v);
    return;
  }
  for (int i = 0; i < n; i++) p[i * stride] = v[i];
}

/* `a < b ? a : b` and `a > b ? a : b`, so b if either is NaN. Each is one instruction on x86,
 * which clang finds by itself. */

TL_INLINE tl_vf tl_vlesser(tl_vf a, tl_vf b) {
#if defined(__clang__) || !defined(__SSE2__)
  return tl_vselect(a < b, a, b);
#elif TL_LANES == 16
  return __builtin_ia32_minps512_mask(a, b, a, -1, 4);
#elif TL_LANES == 8
  return __builtin_ia32_minps256(a, b);
#else
  return __builtin_ia32_minps(a, b);
#endif
}

TL_INLINE tl_vf tl_vgreater(tl_vf a, tl_vf b) {
#if defined(__clang__) || !defined(__SSE2__)
  return tl_vselect(a > b, a, b);
#elif TL_LANES == 16
  return __builtin_ia32_maxps512_mask(a, b, a, -1, 4);
#elif TL_LANES == 8
  return __builtin_ia32_maxps256(a, b);
#else
  return __builtin_ia32_maxps(a, b);
#endif
}

/* NaN in either operand gives NaN, as a lane of all ones is one. A constant b needs no test. */
TL_INLINE tl_vf tl_vmin(tl_vf a, tl_vf b) { return (tl_vf)((tl_vi)tl_vlesser(b, a) | (b != b)); }
TL_INLINE tl_vf tl_vmax(tl_vf a, tl_vf b) { return (tl_vf)((tl_vi)tl_vgreater(b, a) | (b != b)); }

TL_INLINE tl_vf tl_vabs(tl_vf v) { return (tl_vf)((tl_vi)v & INT32_MAX); }

TL_INLINE tl_vf tl_vsqrt(tl_vf v) {
#if TL_LANES == 16 && defined(__clang__)
  return __builtin_ia32_sqrtps512(v, 4);
#elif TL_LANES == 16
  return __builtin_ia32_sqrtps512_mask(v, v, -1, 4);
#elif TL_LANES == 8
  return __builtin_ia32_sqrtps256(v);
#elif defined(__SSE2__)
  return __builtin_ia32_sqrtps(v);
#else
#define TL_LANE_SQRT(v, i) __builtin_sqrtf((v)[i])
  return (tl_vf){TL_EACH_LANE(TL_LANE_SQRT, v)};
#endif
}

#if TL_LANES == 16
#define TL_ROUND(v, mode, scalar) __builtin_ia32_rndscaleps_mask(v, mode, v, -1, 4)
#elif TL_LANES == 8
#define TL_ROUND(v, mode, scalar) __builtin_ia32_roundps256(v, mode)
#else
#define TL_ROUND(v, mode, scalar) ((tl_vf){scalar(v[0]), scalar(v[1]), scalar(v[2]), scalar(v[3])})
#endif

TL_INLINE tl_vf tl_vround(tl_vf v) { return TL_ROUND(v, 8, __builtin_rintf); } /* half to even */
TL_INLINE tl_vf tl_vfloor(tl_vf v) { return TL_ROUND(v, 9, __builtin_floorf); }
TL_INLINE tl_vf tl_vceil(tl_vf v) { return TL_ROUND(v, 10, __builtin_ceilf); }

TL_INLINE tl_vf tl_vadd(tl_vf a, tl_vf b) { return a + b; }
TL_INLINE tl_vf tl_vmul(tl_vf a, tl_vf b) { return a * b; }

#define TL_DEFINE_REDUCE(element, vector, name, combine)                                           \
  TL_INLINE element name(vector v) {                                                               \
    if (TL_LANES > 8) v = combine(v, TL_SHUFFLE(v, v, TL_LANE_XOR, 8));                            \
    if (TL_LANES > 4) v = combine(v, TL_SHUFFLE(v, v, TL_LANE_XOR, 4));                            \
    v = combine(v, TL_SHUFFLE(v, v, TL_LANE_XOR, 2));                                              \
    return combine(v, TL_SHUFFLE(v, v, TL_LANE_XOR, 1))[0];                                        \
  }

TL_DEFINE_REDUCE(float, tl_vf, tl_vreduce_add, tl_vadd)
TL_DEFINE_REDUCE(float, tl_vf, tl_vreduce_mul, tl_vmul)
TL_DEFINE_REDUCE(float, tl_vf, tl_vreduce_min, tl_vmin)
TL_DEFINE_REDUCE(float, tl_vf, tl_vreduce_max, tl_vmax)

#endif
