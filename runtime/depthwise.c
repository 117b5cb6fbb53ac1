/* Convolution whose groups are narrower than a vector, with vectors across the channels.
 *
 * A tile is a few neighbouring pixels of one output line. Each input pixel is loaded once for all
 * the taps of a filter row that read it. */
#include "depthwise.h"

#include "conv_layout.h"
#include "split.h"
#include "vector.h"

enum { TL_DEPTHWISE_WIDEST_SPAN = 7 };

typedef struct {
  const tl_rt_conv_args *args;
  tl_rt_depthwise_layout at;
  int64_t tiles; /* of one line */
} tl_depthwise_job;

/* Neighbouring tiles of one line. */
typedef struct {
  const tl_depthwise_job *job;
  const float *const *pixels; /* for each run, the input pixels under the strip */
  int64_t count;              /* of output pixels */
} tl_depthwise_strip;

/* Moves each lane to the one whose number differs in `bit`. */
TL_INLINE void tl_depthwise_exchange(tl_vf *sums, int64_t bit) {
#define TL_EXCHANGE_IF(known)                                                                      \
  if (bit == (known)) {                                                                            \
    TL_UNROLL                                                                                      \
    for (int i = 0; i < TL_RT_DEPTHWISE_TILE; i++)                                                 \
      sums[i] = TL_SHUFFLE(sums[i], sums[i], TL_LANE_XOR, known);                                  \
  }
  TL_EXCHANGE_IF(1)
  TL_EXCHANGE_IF(2)
  TL_EXCHANGE_IF(4)
}

TL_INLINE void tl_depthwise_run(int span, int step, const float *const *pixels, int64_t channel,
                                int64_t lanes, const float *weights, tl_vf *sums) {
  tl_vf taps[TL_DEPTHWISE_WIDEST_SPAN];
  TL_UNROLL
  for (int j = 0; j < span; j++) taps[j] = tl_vload(weights + j * TL_RT_PANEL, TL_LANES);
  TL_UNROLL
  for (int x = 0; x < (TL_RT_DEPTHWISE_TILE - 1) * step + span; x++) {
    tl_vf input = tl_vload(pixels[x] + channel, lanes);
    TL_UNROLL
    for (int i = 0; i < TL_RT_DEPTHWISE_TILE; i++) {
      if (x >= i * step && x - i * step < span) sums[i] += input * taps[x - i * step];
    }
  }
}

/* One vector of channels. In each round the sums are in the lanes of the inputs that they take. */
TL_INLINE void tl_depthwise_tile(int span, int step, const tl_depthwise_strip *strip, int64_t first,
                                 int64_t channel, int64_t lanes, float *out) {
  const tl_rt_depthwise_layout *at = &strip->job->at;
  tl_vf sums[TL_RT_DEPTHWISE_TILE];
  TL_UNROLL
  for (int i = 0; i < TL_RT_DEPTHWISE_TILE; i++) sums[i] = (tl_vf){0};
  const float *panel = strip->job->args->packed + (channel & -TL_RT_PANEL) * at->depth;
  int64_t round = 0, partner = 0;
  do {
    int64_t source = channel ^ (partner & -TL_LANES), run = 0;
    const float *const *pixels = strip->pixels + first * step;
    do {
      tl_depthwise_run(span, step, pixels, source, lanes, panel + (source & (TL_RT_PANEL - 1)),
                       sums);
      pixels += at->line;
      panel += span * TL_RT_PANEL;
    } while (++run < at->runs);
    if (at->width == 1) break;
    int64_t next = tl_rt_depthwise_partner(++round & (at->width - 1));
    tl_depthwise_exchange(sums, partner ^ next);
    partner = next;
  } while (partner);
  TL_UNROLL
  for (int i = 0; i < TL_RT_DEPTHWISE_TILE; i++)
    tl_vstore(out + (first + i) * TL_RT_BLOCK_COLUMNS, sums[i], TL_LANES);
}

typedef void tl_depthwise_block(const tl_depthwise_strip *strip, int64_t column, int64_t columns,
                                float *out);

#define TL_DEFINE_DEPTHWISE(span, step)                                                            \
  static void tl_depthwise_##span##_##step(const tl_depthwise_strip *strip, int64_t column,        \
                                           int64_t columns, float *out) {                          \
    for (int64_t first = 0; first < strip->count; first += TL_RT_DEPTHWISE_TILE) {                 \
      int64_t j = 0;                                                                               \
      for (; j + TL_LANES <= columns; j += TL_LANES)                                               \
        tl_depthwise_tile(span, step, strip, first, column + j, TL_LANES, out + j);                \
      if (j < columns)                                                                             \
        tl_depthwise_tile(span, step, strip, first, column + j, (columns - j) % TL_LANES,          \
                          out + j);                                                                \
    }                                                                                              \
  }

TL_DEFINE_DEPTHWISE(1, 1)
TL_DEFINE_DEPTHWISE(3, 1)
TL_DEFINE_DEPTHWISE(3, 2)
TL_DEFINE_DEPTHWISE(5, 1)
TL_DEFINE_DEPTHWISE(5, 2)
TL_DEFINE_DEPTHWISE(7, 1)

static tl_depthwise_block *tl_depthwise_block_for(const tl_rt_depthwise_layout *at) {
  switch (at->span) {
  case 3: return at->step == 1 ? tl_depthwise_3_1 : tl_depthwise_3_2;
  case 5: return at->step == 1 ? tl_depthwise_5_1 : tl_depthwise_5_2;
  case 7: return tl_depthwise_7_1;
  default: return tl_depthwise_1_1;
  }
}

/* Fills the table for a strip that begins at pixel x of an output line. */
static void tl_depthwise_find(const tl_depthwise_job *job, int64_t line, int64_t x, int64_t tiles,
                              const float *zeros, const float **out) {
  const tl_rt_conv_args *args = job->args;
  const tl_rt_filter *f = &args->filter;
  int64_t height = args->in_size[0], width = args->in_size[1], channels = f->in_channels;
  int64_t count = (tiles * TL_RT_DEPTHWISE_TILE - 1) * job->at.step + job->at.span;
  int64_t image = line / args->out_size[0], pitch = f->strides[1] / job->at.step;
  int64_t y = line % args->out_size[0] * f->strides[0] - args->pads[0];
  for (int64_t i = 0; i < f->size[0]; i++, y += f->dilations[0]) {
    uint64_t end = y >= 0 && y < height ? (uint64_t)width : 0;
    const float *start = end ? args->input + (image * height + y) * width * channels : zeros;
    for (int64_t j = 0; j < f->size[1]; j += job->at.span, out += job->at.line) {
      int64_t at = x * f->strides[1] - args->pads[1] + j * f->dilations[1];
      for (int64_t k = 0; k < count; k++, at += pitch)
        out[k] = (uint64_t)at < end ? start + at * channels : zeros;
    }
  }
}

static void tl_depthwise_task(const void *argument, const tl_rt_part *part) {
  const tl_depthwise_job *job = argument;
  const tl_rt_conv_args *args = job->args;
  tl_depthwise_block *block = tl_depthwise_block_for(&job->at);
  float *sums = (float *)(part->scratch + job->at.sums);
  float *zeros = (float *)(part->scratch + job->at.zeros);
  const float **pixels = (const float **)(part->scratch + job->at.pixels);
  memset(zeros, 0, (size_t)args->filter.in_channels * sizeof(float));
  int64_t width = args->out_size[1], end = part->column + part->columns;
  for (int64_t done = 0, tiles; done < part->rows; done += tiles) {
    int64_t line = (part->row + done) / job->tiles, first = (part->row + done) % job->tiles;
    int64_t x = first * TL_RT_DEPTHWISE_TILE;
    tiles = tl_rt_min(tl_rt_min(TL_RT_DEPTHWISE_STRIP, part->rows - done), job->tiles - first);
    tl_depthwise_find(job, line, x, tiles, zeros, pixels);
    tl_depthwise_strip strip = {job, pixels, tl_rt_min(tiles * TL_RT_DEPTHWISE_TILE, width - x)};
    for (int64_t column = part->column; column < end; column += TL_RT_BLOCK_COLUMNS) {
      int64_t columns = tl_rt_min(TL_RT_BLOCK_COLUMNS, end - column);
      block(&strip, column, columns, sums);
      tl_rt_tile tile = {sums,   TL_RT_BLOCK_COLUMNS, 0, line * width + x, strip.count, column,
                         columns};
      args->epilogue.finish(args->epilogue.args, &tile);
    }
  }
}

TL_RT void tl_rt_conv_depthwise(const tl_rt_machine *machine, const tl_rt_conv_args *args) {
  tl_depthwise_job job = {args, tl_rt_lay_out_depthwise(&args->filter),
                          tl_rt_ceil_div(args->out_size[1], TL_RT_DEPTHWISE_TILE)};
  tl_rt_work work = {.batches = 1,
                     .rows = args->batch * args->out_size[0] * job.tiles,
                     .columns = args->filter.out_channels,
                     .depth = TL_RT_DEPTHWISE_TILE * (2 * job.at.depth + 16),
                     .max_rows = TL_RT_BLOCK_ROWS,
                     .row_cost = 32};
  tl_rt_split(machine, &work, tl_depthwise_task, &job);
}
