/* Winograd convolution. A task transforms the inputs of a block of tiles, multiplies by the
 * transformed weights at each point, and transforms the sums back, all within the cache. */
#include "winograd.h"

#include "conv_layout.h"
#include "product.h"
#include "split.h"
#include "vector.h"

enum { TL_WINOGRAD_MAX_SIDE = 4, TL_WINOGRAD_MAX_SPAN = TL_WINOGRAD_MAX_SIDE + 2 };

typedef struct {
  const tl_rt_conv_args *args;
  tl_rt_winograd_layout at;
  int64_t tiles[2]; /* of one image */
} tl_winograd_job;

/* The first output pixel of a tile. */
typedef struct {
  int64_t image, y, x;
} tl_winograd_place;

static tl_winograd_place tl_winograd_locate(const tl_winograd_job *job, int64_t tile) {
  int64_t line = tile / job->tiles[1];
  return (tl_winograd_place){line / job->tiles[0], line % job->tiles[0] * job->at.side,
                             tile % job->tiles[1] * job->at.side};
}

/* From side + 2 inputs along one axis to as many points. */
TL_INLINE void tl_winograd_forward(int side, const tl_vf *d, tl_vf *out) {
  if (side == 2) {
    out[0] = d[0] - d[2];
    out[1] = d[1] + d[2];
    out[2] = d[2] - d[1];
    out[3] = d[3] - d[1];
    return;
  }
  const float a = TL_RT_WINOGRAD_A, b = TL_RT_WINOGRAD_B, aa = a * a, bb = b * b;
  tl_vf even_a = d[4] - bb * d[2], odd_a = d[3] - bb * d[1];
  tl_vf even_b = d[4] - aa * d[2], odd_b = d[3] - aa * d[1];
  out[0] = even_a - aa * (d[2] - bb * d[0]);
  out[1] = even_a + a * odd_a;
  out[2] = even_a - a * odd_a;
  out[3] = even_b + b * odd_b;
  out[4] = even_b - b * odd_b;
  out[5] = d[5] - bb * d[3] - aa * odd_a;
}

/* From side + 2 points along one axis to `side` outputs. */
TL_INLINE void tl_winograd_back(int side, const tl_vf *m, tl_vf *out) {
  tl_vf even_a = m[1] + m[2], odd_a = m[1] - m[2];
  if (side == 2) {
    out[0] = m[0] + even_a;
    out[1] = m[3] + odd_a;
    return;
  }
  const float a = TL_RT_WINOGRAD_A, b = TL_RT_WINOGRAD_B;
  tl_vf even_b = m[3] + m[4], odd_b = m[3] - m[4];
  out[0] = m[0] + even_a + even_b;
  out[1] = a * odd_a + b * odd_b;
  out[2] = a * a * even_a + b * b * even_b;
  out[3] = m[5] + a * a * a * odd_a + b * b * b * odd_b;
}

/* One vector of channels of one tile. `pixels` goes column by column. */
TL_INLINE void tl_winograd_input_vector(int side, const float *const *pixels, int64_t channel,
                                        int64_t lanes, float *out, int64_t plane) {
  const int span = side + 2;
  tl_vf half[TL_WINOGRAD_MAX_SPAN][TL_WINOGRAD_MAX_SPAN];
  tl_vf d[TL_WINOGRAD_MAX_SPAN], t[TL_WINOGRAD_MAX_SPAN];
  for (int j = 0; j < span; j++) {
    TL_UNROLL
    for (int i = 0; i < span; i++) d[i] = tl_vload(pixels[j * span + i] + channel, lanes);
    tl_winograd_forward(side, d, t);
    TL_UNROLL
    for (int i = 0; i < span; i++) half[i][j] = t[i];
  }
  for (int i = 0; i < span; i++) {
    tl_winograd_forward(side, half[i], t);
    TL_UNROLL
    for (int j = 0; j < span; j++)
      tl_vstore(out + (i * span + j) * plane + channel, t[j], TL_LANES);
  }
}

TL_INLINE void tl_winograd_input_tile(int side, const tl_winograd_job *job, tl_winograd_place place,
                                      const float *zeros, float *out) {
  const tl_rt_conv_args *args = job->args;
  const int span = side + 2;
  int64_t channels = args->filter.in_channels, height = args->in_size[0], width = args->in_size[1];
  const float *pixels[TL_WINOGRAD_MAX_SPAN * TL_WINOGRAD_MAX_SPAN];
  for (int i = 0; i < span; i++) {
    int64_t y = place.y + i - args->pads[0], line = (place.image * height + y) * width;
    for (int j = 0; j < span; j++) {
      int64_t x = place.x + j - args->pads[1];
      bool inside = (uint64_t)y < (uint64_t)height && (uint64_t)x < (uint64_t)width;
      pixels[j * span + i] = inside ? args->input + (line + x) * channels : zeros;
    }
  }
  int64_t c = 0, plane = job->at.input_plane;
  for (; c + TL_LANES <= channels; c += TL_LANES)
    tl_winograd_input_vector(side, pixels, c, TL_LANES, out, plane);
  if (c < channels) tl_winograd_input_vector(side, pixels, c, channels - c, out, plane);
}

static void tl_winograd_inputs(const tl_winograd_job *job, const tl_rt_part *part) {
  float *zeros = (float *)(part->scratch + job->at.zeros);
  memset(zeros, 0, (size_t)job->at.input_stride * sizeof(float));
  for (int64_t i = 0; i < part->rows; i++) {
    tl_winograd_place place = tl_winograd_locate(job, part->row + i);
    float *out = (float *)(part->scratch + job->at.inputs) + i * job->at.input_stride;
    if (job->at.side == 2)
      tl_winograd_input_tile(2, job, place, zeros, out);
    else
      tl_winograd_input_tile(4, job, place, zeros, out);
  }
}

/* Writes a tile's pixels into `out`, which is [side][TL_RT_WINOGRAD_STRIP][TL_RT_BLOCK_COLUMNS]. */
TL_INLINE void tl_winograd_output_tile(int side, const float *sums, int64_t plane, int64_t columns,
                                       float *out) {
  const int span = side + 2;
  for (int64_t c = 0; c < columns; c += TL_LANES) {
    tl_vf half[TL_WINOGRAD_MAX_SPAN][TL_WINOGRAD_MAX_SIDE];
    tl_vf m[TL_WINOGRAD_MAX_SPAN], y[TL_WINOGRAD_MAX_SIDE];
    for (int i = 0; i < span; i++) {
      TL_UNROLL
      for (int j = 0; j < span; j++) m[j] = tl_vload(sums + (i * span + j) * plane + c, TL_LANES);
      tl_winograd_back(side, m, half[i]);
    }
    for (int j = 0; j < side; j++) {
      TL_UNROLL
      for (int i = 0; i < span; i++) m[i] = half[i][j];
      tl_winograd_back(side, m, y);
      TL_UNROLL
      for (int i = 0; i < side; i++)
        tl_vstore(out + (i * TL_RT_WINOGRAD_STRIP + j) * TL_RT_BLOCK_COLUMNS + c, y[i], TL_LANES);
    }
  }
}

/* Hands over a block of columns, by strips of tiles that lie side by side. */
static void tl_winograd_outputs(const tl_winograd_job *job, const tl_rt_part *part, int64_t column,
                                int64_t columns) {
  const tl_rt_conv_args *args = job->args;
  const float *sums = (const float *)(part->scratch + job->at.sums);
  float *outputs = (float *)(part->scratch + job->at.outputs);
  int64_t side = job->at.side, height = args->out_size[0], width = args->out_size[1];
  for (int64_t tile = 0; tile < part->rows;) {
    tl_winograd_place place = tl_winograd_locate(job, part->row + tile);
    int64_t pixels =
        tl_rt_min(tl_rt_min(TL_RT_WINOGRAD_STRIP, (part->rows - tile) * side), width - place.x);
    for (int64_t x = 0; x < pixels; x += side, tile++) {
      const float *from = sums + tile * TL_RT_BLOCK_COLUMNS;
      float *to = outputs + x * TL_RT_BLOCK_COLUMNS;
      if (side == 2)
        tl_winograd_output_tile(2, from, job->at.sums_plane, columns, to);
      else
        tl_winograd_output_tile(4, from, job->at.sums_plane, columns, to);
    }
    for (int64_t i = 0; i < side && place.y + i < height; i++) {
      tl_rt_tile done = {.values = outputs + i * TL_RT_WINOGRAD_STRIP * TL_RT_BLOCK_COLUMNS,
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
  tl_winograd_job job = {.args = args, .at = tl_rt_lay_out_winograd(&args->filter)};
  for (int axis = 0; axis < 2; axis++)
    job.tiles[axis] = tl_rt_ceil_div(args->out_size[axis], job.at.side);
  tl_rt_work work = {.batches = 1,
                     .rows = args->batch * job.tiles[0] * job.tiles[1],
                     .columns = args->filter.out_channels,
                     .depth = job.at.points * args->filter.in_channels,
                     .max_rows = job.at.max_tiles,
                     .row_cost = 20,
                     .column_cost = 8};
  tl_rt_split(machine, &work, tl_winograd_task, &job);
}
