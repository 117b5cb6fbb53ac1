/* The sizes on which the kernels and pack.c must agree. None depends on the target.
 *
 * The right operand of every product is stored in panels: a [depth, columns] matrix becomes
 * [columns / 16][depth][16], with zeros after the last column. */
#ifndef TL_RT_LAYOUT_H
#define TL_RT_LAYOUT_H

#include "kernel.h"

#include <stdbool.h>

enum {
  TL_RT_PANEL = 16,
  TL_RT_BLOCK_COLUMNS = 64,         /* of one product */
  TL_RT_BLOCK_ROWS = 192,           /* at most, in one task */
  TL_RT_BLOCK_DEPTH = 512,          /* at most, between visits to the sums */
  TL_RT_ROW_UNIT = 6,               /* tasks take rows in multiples of this */
  TL_RT_CACHED_FLOATS = 112 * 1024, /* what a task counts on keeping in the second-level cache */
};

static inline int64_t tl_rt_min(int64_t a, int64_t b) { return a < b ? a : b; }
static inline int64_t tl_rt_max(int64_t a, int64_t b) { return a > b ? a : b; }
static inline int64_t tl_rt_ceil_div(int64_t a, int64_t b) { return (a + b - 1) / b; }
static inline int64_t tl_rt_padded(int64_t n) { return (n + TL_RT_PANEL - 1) & -TL_RT_PANEL; }

/* How many rows of `floats` each a task should take: what stays in the cache, but `at_least` so
 * many. Both are multiples of TL_RT_ROW_UNIT. */
static inline int64_t tl_rt_rows_that_fit(int64_t floats, int64_t at_least) {
  int64_t units = TL_RT_CACHED_FLOATS / (TL_RT_ROW_UNIT * tl_rt_max(floats, 1));
  return tl_rt_min(tl_rt_max(units * TL_RT_ROW_UNIT, at_least), TL_RT_BLOCK_ROWS);
}

/* The rows of A are read again for each block of columns, and all of B for each block of rows. */
static inline int64_t tl_rt_block_rows(int64_t depth) { return tl_rt_rows_that_fit(depth, 66); }

/* The most rows that a task gets of a result that has `rows`, where it may take `max_rows`. Scratch
 * is laid out for so many, and so what the compiler reserves for a bound is enough for any less. */
static inline int64_t tl_rt_task_rows(int64_t rows, int64_t max_rows) {
  if (rows >= max_rows) return max_rows;
  return tl_rt_ceil_div(tl_rt_max(rows, 1), TL_RT_ROW_UNIT) * TL_RT_ROW_UNIT;
}

/* Reserves whole cache lines at the end of a scratch area of `*size` bytes. Returns the offset. */
static inline size_t tl_rt_reserve(size_t *size, int64_t count, size_t element_size) {
  size_t offset = *size;
  *size += ((size_t)count * element_size + 63) & ~(size_t)63;
  return offset;
}

/* Where B is read in place, so many sums of one row stay in the first-level cache. */
enum { TL_RT_ROW_STRETCH = 2048 };

typedef struct {
  size_t sums, panels, size;
} tl_rt_gemm_layout;

static inline tl_rt_gemm_layout tl_rt_lay_out_gemm(int64_t m, int64_t k, bool packed) {
  tl_rt_gemm_layout at = {0};
  int64_t sums = tl_rt_task_rows(m, TL_RT_BLOCK_ROWS) * TL_RT_BLOCK_COLUMNS;
  int64_t depth = packed ? 0 : tl_rt_min(k, TL_RT_BLOCK_DEPTH);
  at.sums = tl_rt_reserve(&at.size, tl_rt_max(sums, packed ? 0 : TL_RT_ROW_STRETCH), sizeof(float));
  at.panels = tl_rt_reserve(&at.size, depth * TL_RT_BLOCK_COLUMNS, sizeof(float));
  return at;
}

/* Attention keeps the state of a block of queries while blocks of keys pass by, and holds the
 * scores of a few of those queries at a time. */
enum {
  TL_RT_QUERY_BLOCK = 516,
  TL_RT_KEY_BLOCK = 256,
  TL_RT_SCORE_ROWS = 24,
  TL_RT_SCORE_STRIDE = TL_RT_KEY_BLOCK + TL_RT_PANEL, /* puts the rows in different cache sets */
};

typedef struct {
  size_t keys, values, scores, sums, maxima, totals, size;
} tl_rt_attention_layout;

static inline tl_rt_attention_layout tl_rt_lay_out_attention(int64_t queries, int64_t keys,
                                                             int64_t key_size, int64_t value_size) {
  tl_rt_attention_layout at = {0};
  int64_t width = tl_rt_padded(value_size), rows = tl_rt_task_rows(queries, TL_RT_QUERY_BLOCK);
  int64_t block = tl_rt_padded(tl_rt_min(keys, TL_RT_KEY_BLOCK));
  at.keys = tl_rt_reserve(&at.size, key_size * block, sizeof(float));
  at.values = tl_rt_reserve(&at.size, width * block, sizeof(float));
  at.scores = tl_rt_reserve(&at.size, tl_rt_min(rows, TL_RT_SCORE_ROWS) * TL_RT_SCORE_STRIDE,
                            sizeof(float));
  at.sums = tl_rt_reserve(&at.size, width * rows, sizeof(float));
  at.maxima = tl_rt_reserve(&at.size, rows, sizeof(float));
  at.totals = tl_rt_reserve(&at.size, rows, sizeof(float));
  return at;
}

#endif
