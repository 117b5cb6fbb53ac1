/* Products, cut into tiles whose sums stay in registers. */
#include "product.h"

#include "vector.h"

#if TL_LANES == 16 || defined(__aarch64__)
#define TL_REGISTERS 32
#else
#define TL_REGISTERS 16
#endif

enum {
  TL_PANEL_VECTORS = TL_RT_PANEL / TL_LANES,
  TL_TILE_PANELS = TL_RT_BLOCK_COLUMNS / TL_RT_PANEL,
  TL_TILE_ROWS = TL_REGISTERS / TL_PANEL_VECTORS < 8 ? 2 : TL_RT_ROW_UNIT,
  TL_PANEL_ROW_BYTES = TL_RT_PANEL * sizeof(float),
};

/* The most panels for which the sums, a row of B and an element of A fit in registers. A single
 * row uses each element of B once, so it need not hold them. */
#define TL_PANELS_FOR(rows)                                                                        \
  ((TL_REGISTERS - 2) / (((rows) == 1 ? 1 : (rows) + 1) * TL_PANEL_VECTORS))

/* One pass over part of the depth. Run r of row i is `starts[r * starts_stride + i] + offset`. */
typedef struct {
  const float *const *starts;
  int64_t starts_stride, offset, runs, length;
  const float *b;
  int64_t panel_stride;
  uintptr_t ahead, ahead_step; /* prefetched in each panel, a step per row of B */
  float *sums;
  int64_t sums_stride;
  bool accumulate;
} tl_tile_pass;

TL_INLINE void tl_tile_multiply(const tl_tile_pass *pass, int rows, int panels) {
  const int vectors = panels * TL_PANEL_VECTORS;
  tl_vf sums[TL_TILE_ROWS][TL_TILE_PANELS * TL_PANEL_VECTORS];
  TL_UNROLL
  for (int i = 0; i < rows; i++) {
    TL_UNROLL
    for (int j = 0; j < vectors; j++) sums[i][j] = (tl_vf){0};
  }
  if (pass->accumulate) {
    const float *from = pass->sums;
    TL_UNROLL
    for (int i = 0; i < rows; i++) {
      TL_UNROLL
      for (int j = 0; j < vectors; j++)
        sums[i][j] = tl_vload(from + i * pass->sums_stride + j * TL_LANES, TL_LANES);
    }
  }
  const float *b = pass->b;
  uintptr_t ahead = pass->ahead;
  int64_t run = 0;
  do {
    const float *const *a = pass->starts + run * pass->starts_stride;
    int64_t k = pass->offset, end = k + pass->length;
    do {
      tl_vf row[TL_TILE_PANELS * TL_PANEL_VECTORS];
      TL_UNROLL
      for (int j = 0; j < vectors; j++) {
        const float *panel = b + j / TL_PANEL_VECTORS * pass->panel_stride;
        row[j] = tl_vload(panel + j % TL_PANEL_VECTORS * TL_LANES, TL_LANES);
      }
      TL_UNROLL
      for (int j = 0; j < panels; j++) {
        if (panels > 2) __builtin_prefetch(b + j * pass->panel_stride + 128);
        __builtin_prefetch((const float *)ahead + j * pass->panel_stride, 0, 2);
      }
      TL_UNROLL
      for (int i = 0; i < rows; i++) {
        tl_vf x = tl_vsplat(a[i][k]);
        TL_UNROLL
        for (int j = 0; j < vectors; j++) sums[i][j] += x * row[j];
      }
      b += TL_RT_PANEL;
      ahead += pass->ahead_step;
    } while (++k < end);
  } while (++run < pass->runs);
  float *to = pass->sums;
  int64_t stride = pass->sums_stride;
  TL_UNROLL
  for (int i = 0; i < rows; i++) {
    TL_UNROLL
    for (int j = 0; j < vectors; j++)
      tl_vstore(to + i * stride + j * TL_LANES, sums[i][j], TL_LANES);
  }
}

#define TL_DEFINE_TILE(rows, panels)                                                               \
  static void tl_tile_##rows##_##panels(const tl_tile_pass *pass) {                                \
    if ((rows) <= TL_TILE_ROWS && (panels) <= TL_PANELS_FOR(rows))                                 \
      tl_tile_multiply(pass, rows, panels);                                                        \
  }
#define TL_NAME_TILE(rows, panels) tl_tile_##rows##_##panels,
#define TL_EACH_WIDTH(f, rows) f(rows, 1) f(rows, 2) f(rows, 3) f(rows, 4)
#define TL_EACH_TILE(f)                                                                            \
  TL_EACH_WIDTH(f, 1)                                                                              \
  TL_EACH_WIDTH(f, 2)                                                                              \
  TL_EACH_WIDTH(f, 3) TL_EACH_WIDTH(f, 4) TL_EACH_WIDTH(f, 5) TL_EACH_WIDTH(f, 6)

TL_EACH_TILE(TL_DEFINE_TILE)

/* Covers the panels with the widest tiles that exist for this many rows. */
static void tl_tile_across(tl_tile_pass *pass, int64_t rows, int64_t panels) {
  static void (*const tiles[])(const tl_tile_pass *) = {TL_EACH_TILE(TL_NAME_TILE)};
  static const int widest[] = {TL_PANELS_FOR(1), TL_PANELS_FOR(2), TL_PANELS_FOR(3),
                               TL_PANELS_FOR(4), TL_PANELS_FOR(5), TL_PANELS_FOR(6)};
  for (;;) {
    int64_t width = tl_rt_min(panels, tl_rt_min(widest[rows - 1], TL_TILE_PANELS));
    tiles[(rows - 1) * TL_TILE_PANELS + width - 1](pass);
    panels -= width;
    if (panels == 0) return;
    pass->b += width * pass->panel_stride;
    pass->ahead += (uintptr_t)(width * pass->panel_stride) * sizeof(float);
    pass->sums += width * TL_RT_PANEL;
  }
}

/* A stretch of the depth: whole runs, or part of one. */
typedef struct {
  int64_t run, runs, offset, length;
  bool first, last;
} tl_product_stretch;

/* Takes all rows through one stretch, whose part of B stays in the cache meanwhile. */
static void tl_product_sweep(const tl_rt_product *p, const tl_product_stretch *stretch) {
  const float *b = p->b + (stretch->run * p->length + stretch->offset) * TL_RT_PANEL;
  const float *starts[TL_TILE_ROWS];
  uintptr_t depth = (uintptr_t)(stretch->runs * stretch->length);
  /* Tiles of nearly equal height, as one with few rows would wait for its loads. */
  uint32_t tiles = (uint32_t)tl_rt_ceil_div(p->rows, TL_TILE_ROWS);
  uint32_t height = (uint32_t)p->rows / tiles, taller = (uint32_t)p->rows % tiles;
  /* Each tile prefetches its share of the next stretch, so that memory is busy all the time. */
  uintptr_t ahead = stretch->last ? p->next_b : (uintptr_t)b + depth * TL_PANEL_ROW_BYTES;
  tl_tile_pass pass = {.starts = starts,
                       .starts_stride = p->rows,
                       .offset = p->offset + stretch->offset,
                       .runs = stretch->runs,
                       .length = stretch->length,
                       .panel_stride = p->panel_stride,
                       .ahead_step = (TL_PANEL_ROW_BYTES + tiles - 1) / tiles,
                       .sums_stride = p->sums_stride,
                       .accumulate = p->accumulate || !stretch->first};
  if (!p->next_b) ahead = (uintptr_t)b, pass.ahead_step = 0;
  bool finishes = p->epilogue && stretch->last;
  for (int64_t tile = 0, row = 0; tile < tiles; tile++) {
    int64_t rows = height + (tile < taller);
    if (p->starts)
      pass.starts = p->starts + stretch->run * p->rows + row;
    else
      for (int i = 0; i < rows; i++) starts[i] = p->a + (row + i) * p->a_stride;
    float *sums = p->sums + (finishes && !pass.accumulate ? 0 : row * p->sums_stride);
    pass.b = b;
    pass.ahead = ahead;
    pass.sums = sums;
    tl_tile_across(&pass, rows, tl_rt_padded(p->columns) / TL_RT_PANEL);
    if (finishes) {
      tl_rt_tile done = {sums, p->sums_stride, p->batch, p->row + row, rows, p->column, p->columns};
      p->epilogue->finish(p->epilogue->args, &done);
    }
    ahead += depth * pass.ahead_step;
    row += rows;
  }
}

/* The size of the fewest equal parts, none above `limit`, that cover `total`. */
static int64_t tl_product_part(int64_t total, int64_t limit) {
  return total <= limit ? total : tl_rt_ceil_div(total, tl_rt_ceil_div(total, limit));
}

TL_RT void tl_rt_multiply(const tl_rt_product *p) {
  int64_t length = tl_product_part(p->length, TL_RT_BLOCK_DEPTH), runs = 1;
  if (p->runs > 1 && length == p->length)
    runs = tl_product_part(p->runs, TL_RT_BLOCK_DEPTH / length);
  for (int64_t run = 0; run < p->runs; run += runs) {
    for (int64_t offset = 0; offset < p->length; offset += length) {
      tl_product_stretch stretch = {.run = run,
                                    .runs = tl_rt_min(runs, p->runs - run),
                                    .offset = offset,
                                    .length = tl_rt_min(length, p->length - offset),
                                    .first = run == 0 && offset == 0,
                                    .last = run + runs >= p->runs && offset + length >= p->length};
      tl_product_sweep(p, &stretch);
    }
  }
}

TL_RT void tl_rt_multiply_packed(tl_rt_product *p, const float *weights, int64_t begin,
                                 int64_t end) {
  int64_t depth = p->runs * p->length;
  p->panel_stride = depth * TL_RT_PANEL;
  for (p->column = begin; p->column < end; p->column += TL_RT_BLOCK_COLUMNS) {
    p->columns = tl_rt_min(TL_RT_BLOCK_COLUMNS, end - p->column);
    p->b = weights + p->column * depth;
    /* After the last block this is where the next layer's weights are likely to be. */
    p->next_b = (uintptr_t)(p->b + tl_rt_padded(p->columns) * depth);
    tl_rt_multiply(p);
  }
}
