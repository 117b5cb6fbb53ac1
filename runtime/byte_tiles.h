/* The register tiles of bytes.c, and the instructions that they are made of on each target. These
 * are written as assembly because the builtins differ between compilers and their versions. */
#ifndef TL_RT_BYTE_TILES_H
#define TL_RT_BYTE_TILES_H

#include "bytes.h"
#include "integers.h"

typedef int16_t tl_vs __attribute__((vector_size(4 * TL_LANES)));
typedef uint16_t tl_vus __attribute__((vector_size(4 * TL_LANES)));

/* TL_DOT adds to each lane of `sum` the four products of that lane's bytes. */
#if defined(__AVX512VNNI__)
#define TL_DOT(sum, a, b) __asm__("vpdpbusd %2, %1, %0" : "+v"(sum) : "v"(a), "v"(b))
#elif defined(__AVXVNNI__) && TL_LANES == 8
#define TL_DOT(sum, a, b) __asm__("%{vex%} vpdpbusd %2, %1, %0" : "+x"(sum) : "x"(a), "x"(b))
#elif defined(__aarch64__) && defined(__ARM_FEATURE_DOTPROD)
#define TL_DOT(sum, a, b) __asm__("sdot %0.4s, %1.16b, %2.16b" : "+w"(sum) : "w"(a), "w"(b))
#define TL_INPUT_SHIFT 128
#elif defined(__AVX512BW__) || (defined(__AVX__) && TL_LANES < 16)
#define TL_X86(name, out, a, b) __asm__("v" name " %2, %1, %0" : "=v"(out) : "v"(a), "v"(b))
#elif defined(__SSSE3__) && TL_LANES == 4
#define TL_X86(name, out, a, b) __asm__(name " %2, %0" : "=x"(out) : "0"(a), "x"(b))
#endif

/* What is taken off unsigned inputs, for an instruction that wants them signed. */
#ifndef TL_INPUT_SHIFT
#define TL_INPUT_SHIFT 0
#endif

#if defined(TL_DOT) || TL_LANES == 16 || defined(__aarch64__)
#define TL_BYTE_TILE_ROWS 6
#else
#define TL_BYTE_TILE_ROWS 3
#endif

/* A tile is two vectors wide. */
typedef tl_vi tl_byte_row[2];

typedef struct {
  const uint8_t *rows;
  int64_t row_stride;
  const tl_rt_byte_strip *strip;
  const int8_t *weights; /* the tile's columns of the first step */
  const int32_t *start;  /* what each row of sums begins as */
  int32_t *sums;
  uintptr_t ahead, ahead_step; /* memory to prefetch, and how far that moves with each step */
} tl_byte_pass;

TL_INLINE tl_vi tl_byte_inputs(const uint8_t *p) {
  int32_t four;
  memcpy(&four, p, sizeof four);
  return tl_visplat(four);
}

TL_INLINE tl_vi tl_byte_weights(const int8_t *step, int half, int vector) {
  tl_vi v;
  memcpy(&v, step + (half * TL_RT_BYTE_COLUMNS + vector * TL_LANES) * 4, sizeof v);
  return v;
}

/* Adds neighbouring products, each of which fits 16 bits. */
TL_INLINE tl_vi tl_byte_add_pairs(tl_vi sum, tl_vs a, tl_vs b) {
#if defined(TL_X86)
  tl_vi pairs;
  TL_X86("pmaddwd", pairs, a, b);
  sum = tl_viadd(sum, pairs);
  /* Or gcc would put off all the additions, and run out of registers. */
  __asm__ volatile("" : "+v"(sum));
#elif defined(__aarch64__)
  __asm__("sadalp %0.4s, %1.8h" : "+w"(sum) : "w"(a * b));
#else
  tl_vi products = (tl_vi)(a * b);
  sum = tl_viadd(sum, tl_vwrap_i16(products) + (products >> 16));
#endif
  return sum;
}

/* Four rows of any weights. */
TL_INLINE void tl_byte_half_step(tl_byte_row *sums, int rows, const uint8_t *const *a, int64_t k,
                                 const int8_t *step, int half) {
  const tl_byte_row b = {tl_byte_weights(step, half, 0), tl_byte_weights(step, half, 1)};
  TL_UNROLL
  for (int i = 0; i < rows; i++) {
    tl_vi x = tl_byte_inputs(a[i] + k + 4 * half);
    TL_UNROLL
    for (int j = 0; j < 2; j++) {
#ifdef TL_DOT
      TL_DOT(sums[i][j], x, b[j]);
#else
      tl_vs even = (tl_vs)((tl_vus)b[j] << 8) >> 8, odd = (tl_vs)b[j] >> 8;
      sums[i][j] = tl_byte_add_pairs(sums[i][j], (tl_vs)x & UINT8_MAX, even);
      sums[i][j] = tl_byte_add_pairs(sums[i][j], (tl_vs)((tl_vus)x >> 8), odd);
#endif
    }
  }
}

#ifdef TL_X86
TL_INLINE void tl_byte_short_step(tl_byte_row *sums, int rows, const uint8_t *const *a, int64_t k,
                                  const int8_t *step, tl_rt_step_kind kind) {
  const tl_vs ones = (tl_vs){0} + 1;
  const tl_byte_row upper = {tl_byte_weights(step, 0, 0), tl_byte_weights(step, 0, 1)};
  const tl_byte_row lower = {tl_byte_weights(step, 1, 0), tl_byte_weights(step, 1, 1)};
  TL_UNROLL
  for (int i = 0; i < rows; i++) {
    tl_vi x = tl_byte_inputs(a[i] + k), y = tl_byte_inputs(a[i] + k + 4);
    TL_UNROLL
    for (int j = 0; j < 2; j++) {
      tl_vs first, second;
      TL_X86("pmaddubsw", first, x, upper[j]);
      TL_X86("pmaddubsw", second, y, lower[j]);
      if (kind == TL_RT_FOUR_FIT)
        first += second;
      else
        sums[i][j] = tl_byte_add_pairs(sums[i][j], second, ones);
      sums[i][j] = tl_byte_add_pairs(sums[i][j], first, ones);
    }
  }
}
#endif

/* Takes the steps from `begin` to the last of this kind, which must serve for all of them. */
TL_INLINE int64_t tl_byte_steps(tl_byte_row *sums, int rows, const tl_byte_pass *pass,
                                int64_t begin, tl_rt_step_kind kind) {
  const uint8_t *a[TL_BYTE_TILE_ROWS];
  TL_UNROLL
  for (int i = 0; i < rows; i++) {
    a[i] = pass->rows + i * pass->row_stride;
    __asm__("" : "+r"(a[i]));
  }
  const int8_t *step = pass->weights + (size_t)begin * sizeof(tl_rt_byte_step);
  uintptr_t ahead = pass->ahead + (uintptr_t)begin * pass->ahead_step;
  const int32_t *first_rows = pass->strip->first_rows, *end = first_rows + pass->strip->ends[kind];
  for (const int32_t *k = first_rows + begin; k < end; k++, step += sizeof(tl_rt_byte_step)) {
    __builtin_prefetch((const void *)ahead, 0, 2);
    ahead += pass->ahead_step;
#ifdef TL_X86
    if (kind != TL_RT_ONE_FITS) {
      tl_byte_short_step(sums, rows, a, *k, step, kind);
      continue;
    }
#endif
    int64_t first = *k;
    tl_byte_half_step(sums, rows, a, first, step, 0);
    tl_byte_half_step(sums, rows, a, first, step, 1);
  }
  return end - first_rows;
}

TL_INLINE void tl_byte_tile(const tl_byte_pass *pass, int rows) {
  tl_byte_row sums[TL_BYTE_TILE_ROWS];
  TL_UNROLL
  for (int i = 0; i < 2 * rows; i++)
    sums[i / 2][i % 2] = tl_vload_i32(pass->start + i % 2 * TL_LANES, 1, TL_LANES);
  int64_t done = 0;
#ifdef TL_X86
  done = tl_byte_steps(sums, rows, pass, done, TL_RT_FOUR_FIT);
  done = tl_byte_steps(sums, rows, pass, done, TL_RT_TWO_FIT);
#endif
  tl_byte_steps(sums, rows, pass, done, TL_RT_ONE_FITS);
  int32_t *out = pass->sums;
  TL_UNROLL
  for (int i = 0; i < 2 * rows; i++) {
    tl_vstore_i32(out + i / 2 * TL_RT_BLOCK_COLUMNS + i % 2 * TL_LANES, 1, sums[i / 2][i % 2],
                  TL_LANES);
  }
}

#define TL_DEFINE_BYTE_TILE(name, rows)                                                            \
  static __attribute__((noinline, unused)) void tl_byte_##name(const tl_byte_pass *pass) {         \
    tl_byte_tile(pass, rows);                                                                      \
  }

TL_DEFINE_BYTE_TILE(tall_tile, TL_BYTE_TILE_ROWS)
TL_DEFINE_BYTE_TILE(two_rows, 2)
TL_DEFINE_BYTE_TILE(one_row, 1)

#endif
