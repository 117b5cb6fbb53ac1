/* Products, cut into tiles whose sums stay in registers. */
#include "product.h"

#include "vector.h"

#if TL_LANES == 16
enum { TL_REGISTERS = 32, TL_TILE_ROWS = 6 };
#elif TL_LANES == 8
enum { TL_REGISTERS = 16, TL_TILE_ROWS = 6 };
#elif defined(__aarch64__)
enum { TL_REGISTERS = 32, TL_TILE_ROWS = 5 }; /* gcc loads all of A first, and would spill at 6 */
#else
enum { TL_REGISTERS = 16, TL_TILE_ROWS = 2 };
#endif

enum {
  TL_PANEL_VECTORS = TL_RT_PANEL / TL_LANES,
  TL_TILE_PANELS = TL_RT_BLOCK_COLUMNS / TL_RT_PANEL,
  TL_HAND_OVER = 320, /* the fewest sums that are worth a call of the epilogue */
  TL_PANEL_ROW_BYTES = TL_RT_PANEL * sizeof(float),
};

/* The most panels for which the sums, a row of B and an element of A fit in registers. A single
 * row uses each element of B once, so it need not hold them. */
#define TL_PANELS_FOR(rows)                                                                        \
  ((TL_REGISTERS - 2) / (((rows) == 1 ? 1 : (rows) + 1) * TL_PANEL_VECTORS))

/* Hides a value's history. gcc would otherwise rebuild the addresses of the inner loop from shared
 * parts, at the cost of a quarter more instructions. */
#define TL_OPAQUE(x) __asm__("" : "+r"(x))

/* One tile's pass over part of the depth. */
typedef struct {
  const float *const *starts; /* run r of row i ends at `starts[r * starts_stride + i] + end` */
  int64_t starts_stride, end, runs, length;
  const float *b;
  int64_t panel_stride;
  uintptr_t ahead, ahead_step; /* memory to prefetch, a step for each row of B */
  float *sums;
  int64_t sums_stride;
  bool accumulate;
} tl_tile_pass;

typedef tl_vf tl_tile_row[TL_TILE_PANELS * TL_PANEL_VECTORS];

/* The panels are addressed as two pairs, which takes three registers. */
typedef struct {
  const char *pairs[2];
  int64_t apart;
} tl_tile_cursor;

TL_INLINE const float *tl_tile_panel(const tl_tile_cursor *b, int panel) {
  return (const float *)(b->pairs[panel / 2] + panel % 2 * b->apart);
}

/* Adds the products of element k of each row of A with the next row of B. */
TL_INLINE void tl_tile_step(tl_tile_row *sums, int rows, int panels, const float *const *a,
                            int64_t k, tl_tile_cursor *b) {
  const int vectors = panels * TL_PANEL_VECTORS;
  tl_tile_row row;
  TL_UNROLL
  for (int j = 0; j < vectors; j++) {
    const float *panel = tl_tile_panel(b, j / TL_PANEL_VECTORS);
    row[j] = tl_vload(panel + j % TL_PANEL_VECTORS * TL_LANES, TL_LANES);
  }
  TL_UNROLL
  for (int i = 0; i < rows; i++) {
    tl_vf x = tl_vsplat(a[i][k]);
    TL_UNROLL
    for (int j = 0; j < vectors; j++) sums[i][j] += x * row[j];
  }
  TL_UNROLL
  for (int j = 0; j < panels; j += 2) {
    b->pairs[j / 2] += TL_PANEL_ROW_BYTES;
    TL_OPAQUE(b->pairs[j / 2]);
  }
  /* A wide tile reads B from the second-level cache faster than the hardware would prefetch it. */
  if (panels <= 2) return;
  TL_UNROLL
  for (int j = 0; j < panels; j++)
    __builtin_prefetch((const char *)tl_tile_panel(b, j) + 12 * TL_PANEL_ROW_BYTES);
}

TL_INLINE void tl_tile_multiply(const tl_tile_pass *pass, int rows, int panels) {
  const int vectors = panels * TL_PANEL_VECTORS;
  tl_tile_row sums[TL_TILE_ROWS];
  if (pass->accumulate) {
    const float *from = pass->sums;
    TL_UNROLL
    for (int i = 0; i < rows; i++) {
      TL_OPAQUE(from);
      TL_UNROLL
      for (int j = 0; j < vectors; j++) sums[i][j] = tl_vload(from + j * TL_LANES, TL_LANES);
      from += pass->sums_stride;
    }
  } else {
    TL_UNROLL
    for (int i = 0; i < rows; i++) {
      TL_UNROLL
      for (int j = 0; j < vectors; j++) sums[i][j] = (tl_vf){0};
    }
  }
  const float *second = pass->b + (panels > 2 ? 2 * pass->panel_stride : 0);
  tl_tile_cursor b = {{(const char *)pass->b, (const char *)second},
                      pass->panel_stride * (int64_t)sizeof(float)};
  uintptr_t ahead = pass->ahead;
  /* In memory, like the fields of `pass`, as the inner loop needs all the registers. */
  volatile int64_t run = 0;
  do {
    const float *a[TL_TILE_ROWS], *const *starts = pass->starts + run * pass->starts_stride;
    TL_UNROLL
    for (int i = 0; i < rows; i++) {
      a[i] = starts[i] + pass->end;
      TL_OPAQUE(a[i]);
    }
    int64_t k = -pass->length;
    do {
      tl_tile_step(sums, rows, panels, a, k, &b);
      __builtin_prefetch((const void *)ahead, 0, 2);
      ahead += pass->ahead_step;
      TL_OPAQUE(k);
    } while (++k);
    __asm__("" ::: "memory");
  } while (++run < pass->runs);
  float *to = pass->sums;
  int64_t stride = pass->sums_stride;
  TL_UNROLL
  for (int i = 0; i < rows; i++) {
    TL_OPAQUE(to);
    TL_UNROLL
    for (int j = 0; j < vectors; j++) tl_vstore(to + j * TL_LANES, sums[i][j], TL_LANES);
    to += stride;
  }
}

#define TL_DEFINE_TILE(rows, panels)                                                               \
  static void tl_tile_##rows##_##panels(const tl_tile_pass *pass) {                                \
    if ((rows) <= TL_TILE_ROWS && (panels) <= TL_PANELS_FOR(rows))                                 \
      tl_tile_multiply(pass, rows, panels);                                                        \
  }
#define TL_NAME_TILE(rows, panels) tl_tile_##rows##_##panels,
#define TL_EACH_WIDTH(f, rows) f(rows, 1) f(rows, 2) f(rows, 3) f(rows, 4)
#define TL_THREE_HEIGHTS(f, a, b, c) TL_EACH_WIDTH(f, a) TL_EACH_WIDTH(f, b) TL_EACH_WIDTH(f, c)
#define TL_EACH_TILE(f) TL_THREE_HEIGHTS(f, 1, 2, 3) TL_THREE_HEIGHTS(f, 4, 5, 6)

TL_EACH_TILE(TL_DEFINE_TILE)

static int64_t tl_tile_widest(int64_t rows) {
  static const int widest[] = {TL_PANELS_FOR(1), TL_PANELS_FOR(2), TL_PANELS_FOR(3),
                               TL_PANELS_FOR(4), TL_PANELS_FOR(5), TL_PANELS_FOR(6)};
  return tl_rt_min(widest[rows - 1], TL_TILE_PANELS);
}

/* Shares out the prefetching of some panels among the tiles that run before their use, so that
 * memory is busy all the time. A tile takes a stretch of one panel. */
typedef struct {
  uintptr_t next, step, panel_bytes, stretch_bytes;
  int64_t panel, panels;
} tl_product_fetcher;

static uintptr_t tl_product_fetch(tl_product_fetcher *f) {
  uintptr_t ahead = f->next + (uintptr_t)f->panel * f->panel_bytes;
  if (++f->panel == f->panels) {
    f->panel = 0;
    f->next += f->stretch_bytes;
  }
  return ahead;
}

/* Covers the panels with the widest tiles that exist for this many rows. */
static void tl_product_across(tl_tile_pass *pass, tl_product_fetcher *fetcher, int64_t rows,
                              int64_t panels) {
  static void (*const tiles[])(const tl_tile_pass *) = {TL_EACH_TILE(TL_NAME_TILE)};
  for (int64_t widest = tl_tile_widest(rows);;) {
    int64_t width = tl_rt_min(panels, widest);
    pass->ahead = tl_product_fetch(fetcher);
    tiles[(rows - 1) * TL_TILE_PANELS + width - 1](pass);
    panels -= width;
    if (panels == 0) return;
    pass->b += width * pass->panel_stride;
    pass->sums += width * TL_RT_PANEL;
  }
}

/* A stretch of the depth: whole runs, or part of one. */
typedef struct {
  int64_t run, runs, offset, length;
  bool first, last;
} tl_product_stretch;

/* `passes` is how many tiles will run. Divisions are in 32 bits, where they are much quicker. */
static tl_product_fetcher tl_product_plan_fetch(const tl_rt_product *p,
                                                const tl_product_stretch *stretch, const float *b,
                                                uint32_t passes) {
  uintptr_t depth = (uintptr_t)(stretch->runs * stretch->length);
  tl_product_fetcher f = {.next = (uintptr_t)b, .panels = 1};
  if (p->next_b) {
    f.next = stretch->last ? p->next_b : (uintptr_t)b + depth * TL_PANEL_ROW_BYTES;
    f.panels = tl_rt_padded(p->columns) / TL_RT_PANEL;
    f.panel_bytes = (uintptr_t)p->panel_stride * sizeof(float);
    uint32_t shares = passes / (uint32_t)f.panels;
    f.step = shares ? (TL_PANEL_ROW_BYTES + shares - 1) / shares : TL_PANEL_ROW_BYTES;
  } else if (p->next_a) {
    uint32_t steps = passes * (uint32_t)tl_rt_min(p->runs * p->length, TL_RT_CACHED_FLOATS);
    f.step = ((uint32_t)p->next_a_floats * (uint32_t)sizeof(float) + steps - 1) / steps;
    f.next = p->next_a + (uintptr_t)(stretch->run * p->length + stretch->offset) * passes * f.step;
  }
  f.stretch_bytes = f.step * depth;
  return f;
}

/* Takes all rows through one stretch, whose part of B stays in the cache meanwhile. */
static void tl_product_sweep(const tl_rt_product *p, const tl_product_stretch *stretch) {
  const float *b = p->b + (stretch->run * p->length + stretch->offset) * TL_RT_PANEL;
  const float *starts[TL_TILE_ROWS];
  /* Tiles of nearly equal height, as one with few rows would wait for its loads. */
  uint32_t tiles = (uint32_t)tl_rt_ceil_div(p->rows, TL_TILE_ROWS);
  uint32_t height = (uint32_t)p->rows / tiles, taller = (uint32_t)p->rows % tiles;
  int64_t panels = tl_rt_padded(p->columns) / TL_RT_PANEL;
  uint32_t widest = (uint32_t)tl_tile_widest(height + (taller > 0));
  tl_product_fetcher fetcher =
      tl_product_plan_fetch(p, stretch, b, tiles * (((uint32_t)panels + widest - 1) / widest));
  tl_tile_pass pass = {.starts = starts,
                       .starts_stride = p->rows,
                       .end = p->offset + stretch->offset + stretch->length,
                       .runs = stretch->runs,
                       .length = stretch->length,
                       .panel_stride = p->panel_stride,
                       .ahead_step = fetcher.step,
                       .sums_stride = p->sums_stride,
                       .accumulate = p->accumulate || !stretch->first};
  bool finishes = p->epilogue && stretch->last;
  for (int64_t tile = 0, row = 0, handed = 0; tile < tiles; tile++) {
    int64_t rows = height + (tile < taller);
    if (p->starts)
      pass.starts = p->starts + stretch->run * p->rows + row;
    else
      for (int i = 0; i < rows; i++) starts[i] = p->a + (row + i) * p->a_stride;
    /* Sums that are finished in one pass can all use the same few cache lines. */
    float *waiting = p->sums + (finishes && !pass.accumulate ? 0 : handed * p->sums_stride);
    pass.b = b;
    pass.sums = waiting + (row - handed) * p->sums_stride;
    tl_product_across(&pass, &fetcher, rows, panels);
    row += rows;
    if (!finishes || (row < p->rows && (row - handed) * p->columns < TL_HAND_OVER)) continue;
    tl_rt_tile done = {waiting,      p->sums_stride, p->batch,  p->row + handed,
                       row - handed, p->column,      p->columns};
    p->epilogue->finish(p->epilogue->args, &done);
    handed = row;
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
    if (!p->next_a) p->next_b = (uintptr_t)(p->b + tl_rt_padded(p->columns) * depth);
    tl_rt_multiply(p);
  }
}
