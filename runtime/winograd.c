/* Winograd convolution. A task transforms the inputs of a block of tiles, multiplies by the
 * transformed weights at each point, and transforms the sums back, all within the cache. */
#include "winograd.h"

#include "conv_layout.h"
#include "product.h"
#include "split.h"
#include "vector.h"

enum { TL_WINOGRAD_MOST_POINTS = 36 };

typedef struct tl_winograd_job tl_winograd_job;

/* The transforms for one shape of tile. `pixels` are the tile's inputs, line by line. */
typedef struct {
  void (*inputs)(const tl_winograd_job *job, const float *const *pixels, float *out);
  bool (*outputs)(const tl_winograd_job *job, const float *sums, int64_t columns, float *out);
} tl_winograd_shape;

struct tl_winograd_job {
  const tl_rt_conv_args *args;
  tl_rt_winograd_layout at;
  tl_winograd_shape shape;
  int64_t tiles[2]; /* of one image */
};

/* The first output pixel of a tile. */
typedef struct {
  int64_t image, y, x;
} tl_winograd_place;

static tl_winograd_place tl_winograd_locate(const tl_winograd_job *job, int64_t tile) {
  int64_t line = tile / job->tiles[1];
  return (tl_winograd_place){line / job->tiles[0], line % job->tiles[0] * job->at.side[0],
                             tile % job->tiles[1] * job->at.side[1]};
}

static void tl_winograd_find(const tl_winograd_job *job, tl_winograd_place place,
                             const float *zeros, const float **out_pixels) {
  const tl_rt_conv_args *args = job->args;
  int64_t channels = args->filter.in_channels, height = args->in_size[0], width = args->in_size[1];
  for (int i = 0; i < job->at.span[0]; i++) {
    int64_t y = place.y + i - args->pads[0], line = (place.image * height + y) * width;
    uint64_t end = (uint64_t)y < (uint64_t)height ? (uint64_t)width : 0;
    for (int64_t x = place.x - args->pads[1], last = x + job->at.span[1]; x < last; x++)
      *out_pixels++ = (uint64_t)x < end ? args->input + (line + x) * channels : zeros;
  }
}

/* Along one axis. */

/* Filters the inputs by the polynomial whose roots are the pairs other than `skipped`, which leaves
 * two of them. */
TL_INLINE void tl_winograd_filter(int span, int skipped, const tl_vf *d, tl_vf *out) {
  int count = skipped < 0 ? span : span - 2;
  TL_UNROLL
  for (int i = 0; i < count; i++) out[i] = d[i];
  TL_UNROLL
  for (int pair = span / 2 - 2; pair >= 0; pair--) {
    if (pair == skipped) continue;
    float root = tl_rt_winograd_pair(span, pair);
    count -= 2;
    TL_UNROLL
    for (int i = 0; i < span - 2; i++) {
      if (i < count) out[i] = out[i + 2] - root * root * out[i];
    }
  }
}

/* From inputs to as many points. */
TL_INLINE void tl_winograd_forward(int span, const tl_vf *d, tl_vf *out) {
  tl_vf t[TL_RT_WINOGRAD_SPAN];
  tl_winograd_filter(span, -1, d, t);
  out[0] = t[0];
  if (span > 1) out[span - 1] = t[1];
  TL_UNROLL
  for (int pair = 0, pairs = span / 2 - 1; pair < pairs; pair++) {
    tl_winograd_filter(span, pair, d + 1, t);
    out[1 + 2 * pair] = t[1] + tl_rt_winograd_pair(span, pair) * t[0];
    out[2 + 2 * pair] = t[1] - tl_rt_winograd_pair(span, pair) * t[0];
  }
}

/* From points to outputs. Adding to -0 costs nothing. */
TL_INLINE void tl_winograd_back(int side, int span, const tl_vf *m, tl_vf *out) {
  TL_UNROLL
  for (int i = 0; i < side; i++)
    out[i] = i == 0 ? m[0] : i == side - 1 ? m[span - 1] : tl_vsplat(-0.0f);
  TL_UNROLL
  for (int pair = 0, pairs = span / 2 - 1; pair < pairs; pair++) {
    tl_vf even = m[1 + 2 * pair] + m[2 + 2 * pair], odd = m[1 + 2 * pair] - m[2 + 2 * pair];
    float power = 1;
    TL_UNROLL
    for (int i = 0; i < side; i++) {
      out[i] += power * (i % 2 ? odd : even);
      power *= tl_rt_winograd_pair(span, pair);
    }
  }
}

/* Whole tiles. */

TL_INLINE void tl_winograd_input_vector(int height, int width, const float *const *pixels,
                                        int64_t channel, int64_t lanes, float *out, int64_t plane) {
  tl_vf half[TL_RT_WINOGRAD_SPAN][TL_RT_WINOGRAD_SPAN], d[TL_RT_WINOGRAD_SPAN],
      t[TL_RT_WINOGRAD_SPAN];
  for (int i = 0; i < height; i++) {
    TL_UNROLL
    for (int j = 0; j < width; j++) d[j] = tl_vload(pixels[i * width + j] + channel, lanes);
    tl_winograd_forward(width, d, t);
    TL_UNROLL
    for (int j = 0; j < width; j++) half[j][i] = t[j];
  }
  for (int j = 0; j < width; j++) {
    tl_winograd_forward(height, half[j], t);
    TL_UNROLL
    for (int i = 0; i < height; i++)
      tl_vstore(out + (i * width + j) * plane + channel, t[i], TL_LANES);
  }
}

TL_INLINE void tl_winograd_input_tile(int height, int width, const tl_winograd_job *job,
                                      const float *const *pixels, float *out) {
  int64_t c = 0, channels = job->args->filter.in_channels, plane = job->at.input_plane;
  for (; c + TL_LANES <= channels; c += TL_LANES)
    tl_winograd_input_vector(height, width, pixels, c, TL_LANES, out, plane);
  if (c < channels) tl_winograd_input_vector(height, width, pixels, c, channels - c, out, plane);
}

/* Where a pixel of a tile is among the outputs, whose lines are strips. */
TL_INLINE float *tl_winograd_pixel(float *out, int64_t y, int64_t x) {
  return out + (y * TL_RT_WINOGRAD_STRIP + x) * TL_RT_BLOCK_COLUMNS;
}

/* Returns whether all the outputs are finite. */
TL_INLINE bool tl_winograd_output_tile(int lines, int side, int height, int width,
                                       const float *sums, int64_t plane, int64_t columns,
                                       float *out) {
  tl_vf total = {0};
  for (int64_t c = 0; c < columns; c += TL_LANES) {
    tl_vf half[TL_RT_WINOGRAD_SPAN][TL_RT_WINOGRAD_SIDE], m[TL_RT_WINOGRAD_SPAN],
        y[TL_RT_WINOGRAD_SIDE];
    for (int i = 0; i < height; i++) {
      TL_UNROLL
      for (int j = 0; j < width; j++) m[j] = tl_vload(sums + (i * width + j) * plane + c, TL_LANES);
      tl_winograd_back(side, width, m, half[i]);
    }
    for (int j = 0; j < side; j++) {
      TL_UNROLL
      for (int i = 0; i < height; i++) m[i] = half[i][j];
      tl_winograd_back(lines, height, m, y);
      TL_UNROLL
      for (int i = 0; i < lines; i++) tl_vstore(tl_winograd_pixel(out, i, j) + c, y[i], TL_LANES);
      /* What is not finite reaches an end. */
      total += y[0] + y[lines - 1];
    }
  }
  return tl_vreduce_add(total * 0) == 0;
}

#define TL_DEFINE_WINOGRAD(lines, side, height, width)                                             \
  static void tl_winograd_in_##height##_##width(const tl_winograd_job *job,                        \
                                                const float *const *pixels, float *out) {          \
    tl_winograd_input_tile(height, width, job, pixels, out);                                       \
  }                                                                                                \
  static bool tl_winograd_out_##height##_##width(const tl_winograd_job *job, const float *sums,    \
                                                 int64_t columns, float *out) {                    \
    return tl_winograd_output_tile(lines, side, height, width, sums, job->at.sums_plane, columns,  \
                                   out);                                                           \
  }

TL_DEFINE_WINOGRAD(2, 2, 4, 4)
TL_DEFINE_WINOGRAD(4, 4, 6, 6)
TL_DEFINE_WINOGRAD(1, 4, 1, 6)
TL_DEFINE_WINOGRAD(1, 4, 1, 8)

static tl_winograd_shape tl_winograd_shape_for(const tl_rt_winograd_layout *at) {
  switch (at->points) {
  case 4 * 4: return (tl_winograd_shape){tl_winograd_in_4_4, tl_winograd_out_4_4};
  case 6 * 6: return (tl_winograd_shape){tl_winograd_in_6_6, tl_winograd_out_6_6};
  case 1 * 6: return (tl_winograd_shape){tl_winograd_in_1_6, tl_winograd_out_1_6};
  default: return (tl_winograd_shape){tl_winograd_in_1_8, tl_winograd_out_1_8};
  }
}

/* The transforms would spread an infinity or a NaN over a whole tile. Such a tile is summed plainly
 * instead, with the filter that is recovered from its points. */

/* What a tap takes from each point: the first output for an impulse under that tap. */
static void tl_winograd_recovery(int span, int64_t tap, float *out) {
  tl_vf d[TL_RT_WINOGRAD_SPAN] = {{0}}, points[TL_RT_WINOGRAD_SPAN];
  d[tap] += 1;
  if (span == 1) tl_winograd_forward(1, d, points);
  if (span == 4) tl_winograd_forward(4, d, points);
  if (span == 6) tl_winograd_forward(6, d, points);
  if (span == 8) tl_winograd_forward(8, d, points);
  for (int i = 0; i < span; i++) out[i] = i == 0 || i < span - 1 ? points[i][0] : 0;
}

/* A tap that is within the rounding of its points is taken to have been 0. */
static tl_vf tl_winograd_tap(const tl_winograd_job *job, const float *down, const float *across,
                             const float *weights) {
  tl_vf tap = {0}, size = {0};
  for (int i = 0; i < job->at.span[0]; i++) {
    for (int j = 0; j < job->at.span[1]; j++) {
      tl_vf term = down[i] * across[j] * tl_vload(weights, TL_LANES);
      tap += term;
      size += tl_vabs(term);
      weights += job->args->filter.in_channels * TL_RT_PANEL;
    }
  }
  return tl_vselect(tl_vabs(tap) <= size * 0x1p-22f, (tl_vf){0}, tap);
}

/* One vector of the tile's outputs. */
static void tl_winograd_sum_plainly(const tl_winograd_job *job, const float *const *pixels,
                                    int64_t column, float *out) {
  const tl_rt_filter *f = &job->args->filter;
  const tl_rt_winograd_layout *at = &job->at;
  const float *panel = job->args->packed + (column & -TL_RT_PANEL) * at->points * f->in_channels +
                       column % TL_RT_PANEL;
  tl_vf sums[TL_RT_WINOGRAD_SIDE][TL_RT_WINOGRAD_SIDE] = {{{0}}};
  for (int64_t tap = 0; tap < f->size[0] * f->size[1]; tap++) {
    int64_t y = tap / f->size[1], x = tap % f->size[1];
    float down[TL_RT_WINOGRAD_SPAN], across[TL_RT_WINOGRAD_SPAN];
    tl_winograd_recovery(at->span[0], y, down);
    tl_winograd_recovery(at->span[1], x, across);
    for (int64_t c = 0; c < f->in_channels; c++) {
      tl_vf weight = tl_winograd_tap(job, down, across, panel + c * TL_RT_PANEL);
      for (int i = 0; i < at->side[0]; i++)
        for (int j = 0; j < at->side[1]; j++)
          sums[i][j] += pixels[(y + i) * at->span[1] + x + j][c] * weight;
    }
  }
  for (int i = 0; i < at->side[0]; i++)
    for (int j = 0; j < at->side[1]; j++)
      tl_vstore(tl_winograd_pixel(out, i, j), sums[i][j], TL_LANES);
}

/* Tasks. */

static void tl_winograd_inputs(const tl_winograd_job *job, const tl_rt_part *part) {
  const float *pixels[TL_WINOGRAD_MOST_POINTS];
  float *zeros = (float *)(part->scratch + job->at.zeros);
  memset(zeros, 0, (size_t)job->at.input_stride * sizeof(float));
  for (int64_t i = 0; i < part->rows; i++) {
    tl_winograd_find(job, tl_winograd_locate(job, part->row + i), zeros, pixels);
    job->shape.inputs(job, pixels,
                      (float *)(part->scratch + job->at.inputs) + i * job->at.input_stride);
  }
}

static void tl_winograd_finish_tile(const tl_winograd_job *job, const tl_rt_part *part,
                                    int64_t tile, int64_t column, int64_t columns, float *out) {
  const float *sums = (const float *)(part->scratch + job->at.sums) + tile * TL_RT_BLOCK_COLUMNS;
  if (job->shape.outputs(job, sums, columns, out)) return;
  const float *pixels[TL_WINOGRAD_MOST_POINTS],
      *zeros = (const float *)(part->scratch + job->at.zeros);
  tl_winograd_find(job, tl_winograd_locate(job, part->row + tile), zeros, pixels);
  for (int64_t j = 0; j < columns; j += TL_LANES)
    tl_winograd_sum_plainly(job, pixels, column + j, out + j);
}

/* Hands over a block of columns, by strips of tiles that lie side by side. */
static void tl_winograd_outputs(const tl_winograd_job *job, const tl_rt_part *part, int64_t column,
                                int64_t columns) {
  const tl_rt_conv_args *args = job->args;
  float *outputs = (float *)(part->scratch + job->at.outputs);
  int64_t side = job->at.side[1], height = args->out_size[0], width = args->out_size[1];
  for (int64_t tile = 0; tile < part->rows;) {
    tl_winograd_place place = tl_winograd_locate(job, part->row + tile);
    int64_t pixels =
        tl_rt_min(tl_rt_min(TL_RT_WINOGRAD_STRIP, (part->rows - tile) * side), width - place.x);
    for (int64_t x = 0; x < pixels; x += side, tile++)
      tl_winograd_finish_tile(job, part, tile, column, columns, tl_winograd_pixel(outputs, 0, x));
    for (int64_t i = 0; i < job->at.side[0] && place.y + i < height; i++) {
      tl_rt_tile done = {.values = tl_winograd_pixel(outputs, i, 0),
                         .stride = TL_RT_BLOCK_COLUMNS,
                         .row = (place.image * height + place.y + i) * width + place.x,
                         .rows = pixels,
                         .column = column,
                         .columns = columns};
      args->epilogue.finish(args->epilogue.args, &done);
    }
  }
}

static void tl_winograd_task(const void *argument, const tl_rt_part *part) {
  const tl_winograd_job *job = argument;
  const tl_rt_winograd_layout *at = &job->at;
  int64_t channels = job->args->filter.in_channels, depth = at->points * channels;
  tl_rt_product p = {.rows = part->rows,
                     .runs = 1,
                     .length = channels,
                     .a_stride = at->input_stride,
                     .panel_stride = depth * TL_RT_PANEL,
                     .sums_stride = TL_RT_BLOCK_COLUMNS};
  tl_winograd_inputs(job, part);
  int64_t end = part->column + part->columns;
  for (int64_t column = part->column; column < end; column += TL_RT_BLOCK_COLUMNS) {
    const float *weights = job->args->packed + column * depth;
    p.columns = tl_rt_min(TL_RT_BLOCK_COLUMNS, end - column);
    for (int64_t point = 0; point < at->points; point++) {
      p.a = (const float *)(part->scratch + at->inputs) + point * at->input_plane;
      p.b = weights + point * channels * TL_RT_PANEL;
      p.next_b = (uintptr_t)(point + 1 < at->points ? p.b + channels * TL_RT_PANEL
                                                    : weights + tl_rt_padded(p.columns) * depth);
      p.sums = (float *)(part->scratch + at->sums) + point * at->sums_plane;
      tl_rt_multiply(&p);
    }
    tl_winograd_outputs(job, part, column, p.columns);
  }
}

TL_RT void tl_rt_conv_winograd(const tl_rt_machine *machine, const tl_rt_conv_args *args) {
  tl_winograd_job job = {.args = args,
                         .at = tl_rt_lay_out_winograd(&args->filter, tl_rt_output_pixels(args))};
  job.shape = tl_winograd_shape_for(&job.at);
  for (int axis = 0; axis < 2; axis++)
    job.tiles[axis] = tl_rt_ceil_div(args->out_size[axis], job.at.side[axis]);
  tl_rt_work work = {.batches = 1,
                     .rows = args->batch * job.tiles[0] * job.tiles[1],
                     .columns = args->filter.out_channels,
                     .depth = job.at.points * args->filter.in_channels,
                     .max_rows = job.at.max_tiles,
                     .row_cost = 20,
                     .column_cost = 8};
  tl_rt_split(machine, &work, tl_winograd_task, &job);
}
