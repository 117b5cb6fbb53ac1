/* Vectors of integers of up to 32 bits. Each lane of a tl_vi holds the value of one element,
 * whatever its type, so arithmetic is that of 32 bits followed by a wrap to the type. */
#ifndef TL_RT_INTEGERS_H
#define TL_RT_INTEGERS_H

#include "vector.h"

TL_INLINE tl_vi tl_visplat(int32_t x) { return (tl_vi){0} + x; }

TL_INLINE tl_vi tl_viselect(tl_vi mask, tl_vi yes, tl_vi no) { return (mask & yes) | (~mask & no); }

TL_INLINE tl_vi tl_viadd(tl_vi a, tl_vi b) { return (tl_vi)((tl_vu)a + (tl_vu)b); }
TL_INLINE tl_vi tl_visub(tl_vi a, tl_vi b) { return (tl_vi)((tl_vu)a - (tl_vu)b); }
TL_INLINE tl_vi tl_vimul(tl_vi a, tl_vi b) { return (tl_vi)((tl_vu)a * (tl_vu)b); }
TL_INLINE tl_vi tl_vineg(tl_vi a) { return (tl_vi)(0 - (tl_vu)a); }
TL_INLINE tl_vi tl_vimin(tl_vi a, tl_vi b) { return tl_viselect(b < a, b, a); }
TL_INLINE tl_vi tl_vimax(tl_vi a, tl_vi b) { return tl_viselect(b > a, b, a); }

/* A negative count is a large one. */
TL_INLINE tl_vi tl_vishift_left(tl_vi a, tl_vi b) {
  return (tl_vi)((tl_vu)a << (tl_vu)(b & 31)) & ((tl_vu)b < 32);
}
TL_INLINE tl_vi tl_vishift_right(tl_vi a, tl_vi b) { return a >> ((b | ((tl_vu)b > 31)) & 31); }

TL_DEFINE_REDUCE(int32_t, tl_vi, tl_vireduce_add, tl_viadd)
TL_DEFINE_REDUCE(int32_t, tl_vi, tl_vireduce_mul, tl_vimul)
TL_DEFINE_REDUCE(int32_t, tl_vi, tl_vireduce_min, tl_vimin)
TL_DEFINE_REDUCE(int32_t, tl_vi, tl_vireduce_max, tl_vimax)

TL_INLINE tl_vi tl_vwrap_u8(tl_vi v) { return v & UINT8_MAX; }
TL_INLINE tl_vi tl_vwrap_u16(tl_vi v) { return v & UINT16_MAX; }
TL_INLINE tl_vi tl_vwrap_i8(tl_vi v) { return (tl_vi)((tl_vu)v << 24) >> 24; }
TL_INLINE tl_vi tl_vwrap_i16(tl_vi v) { return (tl_vi)((tl_vu)v << 16) >> 16; }
TL_INLINE tl_vi tl_vwrap_i32(tl_vi v) { return v; }

TL_INLINE tl_vf tl_vto_float(tl_vi v) { return __builtin_convertvector(v, tl_vf); }

/* The low 8 bits of tl_real_to_bits, which are 0 for any float that is too large to convert. */
TL_INLINE tl_vi tl_vtruncate_byte(tl_vf v) {
  return __builtin_convertvector((tl_vf)((tl_vi)v & (tl_vabs(v) < 0x1p31f)), tl_vi);
}

/* Its low 32 bits. */
TL_INLINE tl_vi tl_vtruncate(tl_vf v) {
  v -= tl_vround(v * 0x1p-32f) * 0x1p32f;
  return tl_vtruncate_byte(v) | ((tl_vabs(v) == 0x1p31f) & INT32_MIN);
}

/* Memory, as in vector.h. gcc takes up to ten instructions for a change of width that is one. */

#define TL_LANES_AT(type, p) (*(type(*)[TL_LANES])(p))
#define TL_LANE_OF(p, i) (p)[i]
#if TL_LANES > 4
#define TL_WIDEN(v, type, p, how) __asm__(how " %1, %0" : "=v"(v) : "m"(TL_LANES_AT(const type, p)))
#else
#define TL_WIDEN(v, type, p, how)                                                                  \
  v = (tl_vi) { TL_EACH_LANE(TL_LANE_OF, p) }
#endif
#if TL_LANES == 16
#define TL_NARROW(v, type, p, how) __asm__(how " %1, %0" : "=m"(TL_LANES_AT(type, p)) : "v"(v))
#else
#define TL_NARROW(v, type, p, how)                                                                 \
  do {                                                                                             \
    typedef uint16_t halves __attribute__((vector_size(2 * TL_LANES)));                            \
    typedef type elements __attribute__((vector_size(sizeof(type) * TL_LANES)));                   \
    elements narrow = __builtin_convertvector(__builtin_convertvector(v, halves), elements);       \
    memcpy(p, &narrow, sizeof narrow);                                                             \
  } while (0)
#endif

#define TL_DEFINE_ACCESS(name, type, widen, narrow)                                                \
  TL_INLINE tl_vi tl_vload_##name(const type *p, int64_t stride, int64_t n) {                      \
    tl_vi v = {0};                                                                                 \
    if (stride == 1 && n == TL_LANES)                                                              \
      TL_WIDEN(v, type, p, widen);                                                                 \
    else                                                                                           \
      for (int i = 0; i < n; i++) v[i] = p[i * stride];                                            \
    return v;                                                                                      \
  }                                                                                                \
  TL_INLINE void tl_vstore_##name(type *p, int64_t stride, tl_vi v, int64_t n) {                   \
    if (stride == 1 && n == TL_LANES)                                                              \
      TL_NARROW(v, type, p, narrow);                                                               \
    else                                                                                           \
      for (int i = 0; i < n; i++) p[i * stride] = (type)v[i];                                      \
  }

TL_DEFINE_ACCESS(i16, int16_t, "vpmovsxwd", "vpmovdw")
TL_DEFINE_ACCESS(u16, uint16_t, "vpmovzxwd", "vpmovdw")
/* NOLINTNEXTLINE(bugprone-signed-char-misuse): these are numbers */
TL_DEFINE_ACCESS(i8, int8_t, "vpmovsxbd", "vpmovdb")
TL_DEFINE_ACCESS(u8, uint8_t, "vpmovzxbd", "vpmovdb")

TL_INLINE tl_vi tl_vload_i32(const int32_t *p, int64_t stride, int64_t n) {
  tl_vi v = {0};
  if (stride == 1 && n == TL_LANES)
    memcpy(&v, p, sizeof v);
  else
    for (int i = 0; i < n; i++) v[i] = p[i * stride];
  return v;
}

TL_INLINE void tl_vstore_i32(int32_t *p, int64_t stride, tl_vi v, int64_t n) {
  if (stride == 1 && n == TL_LANES)
    memcpy(p, &v, sizeof v);
  else
    for (int i = 0; i < n; i++) p[i * stride] = v[i];
}

#endif
