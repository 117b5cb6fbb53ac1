/* How the convolutions lay out their weights and scratch memory. pack.c reads this too. */
#ifndef TL_RT_CONV_LAYOUT_H
#define TL_RT_CONV_LAYOUT_H

#include "conv.h"
#include "layout.h"

#include <stdbool.h>

/* Direct convolution reads the window of an output pixel as runs of `span` adjacent input pixels.
 * The weights are panels of depth (height, width, channel), for each group in turn. The narrow
 * convolution reads the same runs, and its weights are [run][length / 16][output channel][16], with
 * zeros after each run. */
typedef struct {
  int64_t span, runs, max_rows, sums_stride;
  size_t sums, starts, zeros, patches, size;
} tl_rt_window_layout;

static inline tl_rt_window_layout tl_rt_lay_out_windows(const tl_rt_filter *f, int64_t pixels) {
  tl_rt_window_layout at = {.span = 1, .sums_stride = TL_RT_BLOCK_COLUMNS};
  /* With few channels, a run of one pixel would be too short to be worth entering. */
  if (f->groups == 1 && f->dilations[1] == 1 && f->in_channels < 32) at.span = f->size[1];
  at.runs = f->size[0] * f->size[1] / at.span;
  int64_t length = at.span * f->in_channels;
  at.max_rows = tl_rt_task_rows(pixels, tl_rt_block_rows(at.runs * length));
  if (f->groups > 1) at.sums_stride = tl_rt_padded(f->out_channels) + TL_RT_PANEL;
  at.sums = tl_rt_reserve(&at.size, at.max_rows * at.sums_stride, sizeof(float));
  at.starts = tl_rt_reserve(&at.size, at.max_rows * at.runs, sizeof(const float *));
  at.zeros = tl_rt_reserve(&at.size, length, sizeof(float));
  at.patches =
      tl_rt_reserve(&at.size, at.span > 1 ? at.max_rows * at.runs * length : 0, sizeof(float));
  return at;
}

enum {
  TL_RT_DEPTHWISE_TILE = 8,  /* output pixels whose sums stay in registers */
  TL_RT_DEPTHWISE_STRIP = 6, /* tiles that are handed over together */
  TL_RT_DEPTHWISE_WIDEST = 8 /* of a group, whose channels in and out are the same power of two */
};

/* In round r, input channel c adds to output channel `c ^ partner(r)`. This is the Gray code, so
 * one bit changes from round to round, and from the last to the first. */
static inline int64_t tl_rt_depthwise_partner(int64_t round) { return round ^ round >> 1; }

/* A filter has `runs` runs of `span` adjacent taps. For each, `pixels` holds a `line` of pointers
 * to input pixels, and the next output pixel reads them `step` further on. The weights are panels
 * of depth (round, height, width), with a column for each input channel. */
typedef struct {
  int64_t width, depth, span, step, runs, line;
  size_t sums, pixels, zeros, size;
} tl_rt_depthwise_layout;

static inline tl_rt_depthwise_layout tl_rt_lay_out_depthwise(const tl_rt_filter *f) {
  int64_t size = f->size[1], stride = f->strides[1], taps = f->size[0] * size;
  bool slides =
      f->dilations[1] == 1 && (size == 3 || size == 5 ? stride <= 2 : size == 7 && stride == 1);
  tl_rt_depthwise_layout at = {
      .width = f->in_channels / f->groups, .span = slides ? size : 1, .step = slides ? stride : 1};
  int64_t strip = (int64_t)TL_RT_DEPTHWISE_STRIP * TL_RT_DEPTHWISE_TILE;
  at.depth = at.width * taps;
  at.runs = taps / at.span;
  at.line = (strip - 1) * at.step + at.span;
  at.sums = tl_rt_reserve(&at.size, strip * TL_RT_BLOCK_COLUMNS, sizeof(float));
  at.pixels = tl_rt_reserve(&at.size, at.runs * at.line, sizeof(const float *));
  at.zeros = tl_rt_reserve(&at.size, f->in_channels, sizeof(float));
  return at;
}

enum {
  TL_RT_WINOGRAD_STRIP = 16, /* output pixels that are handed over side by side */
  TL_RT_WINOGRAD_SIDE = 4,   /* at most */
  TL_RT_WINOGRAD_SPAN = 8    /* at most */
};

/* Along one axis, `side` outputs of a filter come from `span` = side + size - 1 inputs, by way of
 * as many points. These are 0, pairs of a number and its negative, and infinity. For a span of 6
 * they round less than the usual 1 and 2. */
static inline float tl_rt_winograd_pair(int span, int pair) {
  return span == 6 ? (pair ? 1.5f : 0.75f) : pair == 0 ? 1 : pair == 1 ? 2 : 0.5f;
}

/* The weights are panels of depth (point, channel). `inputs` and `sums` hold a plane per point,
 * with a row per tile. */
typedef struct {
  int side[2], span[2];
  int64_t points, max_tiles, input_stride, input_plane, sums_plane;
  size_t inputs, sums, outputs, zeros, size;
} tl_rt_winograd_layout;

/* For filters of 3x3, 1x3 and 1x5. There are no more tiles than output pixels. */
static inline tl_rt_winograd_layout tl_rt_lay_out_winograd(const tl_rt_filter *f, int64_t pixels) {
  /* Wide layers tend to have small images, on which fetching the weights takes longer than using
   * them. The small tile has less than half as many. */
  bool is_wide = f->size[0] > 1 && f->in_channels * f->out_channels > 384 * 384;
  tl_rt_winograd_layout at = {.points = 1};
  for (int axis = 0; axis < 2; axis++) {
    at.side[axis] = f->size[axis] == 1 ? 1 : is_wide ? 2 : TL_RT_WINOGRAD_SIDE;
    at.span[axis] = at.side[axis] + (int)f->size[axis] - 1;
    at.points *= at.span[axis];
  }
  at.input_stride = tl_rt_padded(f->in_channels);
  int64_t per_tile = at.points * (at.input_stride + TL_RT_BLOCK_COLUMNS);
  /* Each block of tiles reads all weights, so large weights call for large blocks. */
  bool large = at.points * f->in_channels * f->out_channels > 2 * TL_RT_CACHED_FLOATS;
  at.max_tiles = tl_rt_task_rows(pixels, tl_rt_rows_that_fit(per_tile, large ? 54 : 30));
  /* An odd number of cache lines, so that the planes fall into different cache sets. */
  at.input_plane = at.max_tiles * at.input_stride + TL_RT_PANEL;
  at.sums_plane = at.max_tiles * TL_RT_BLOCK_COLUMNS + TL_RT_PANEL;
  at.inputs = tl_rt_reserve(&at.size, at.points * at.input_plane, sizeof(float));
  at.sums = tl_rt_reserve(&at.size, at.points * at.sums_plane, sizeof(float));
  at.outputs = tl_rt_reserve(
      &at.size, (int64_t)at.side[0] * TL_RT_WINOGRAD_STRIP * TL_RT_BLOCK_COLUMNS, sizeof(float));
  at.zeros = tl_rt_reserve(&at.size, at.input_stride, sizeof(float));
  return at;
}

#endif
