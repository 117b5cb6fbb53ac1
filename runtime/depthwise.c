/* Depthwise convolution, with vectors across the channels. */
#include "depthwise.h"

#include "vector.h"
#include "window.h"

enum { TL_DEPTHWISE_PIXELS = 6, TL_DEPTHWISE_VECTORS = 2 };

typedef struct {
  const float *const *starts;
  const float *packed;
  int64_t rows, taps;
} tl_depthwise_block;

/* `vectors` vectors of `lanes` channels each, from `channel` on, for a few pixels from `row` on. */
TL_INLINE void tl_depthwise_tile(const tl_depthwise_block *block, int64_t row, int pixels,
                                 int64_t channel, int vectors, int64_t lanes, float *out) {
  tl_vf sums[TL_DEPTHWISE_PIXELS][TL_DEPTHWISE_VECTORS];
  const float *weights[TL_DEPTHWISE_VECTORS];
  TL_UNROLL
  for (int j = 0; j < vectors; j++) {
    int64_t first = channel + j * TL_LANES;
    weights[j] = block->packed + (first & -TL_RT_PANEL) * block->taps + (first & (TL_RT_PANEL - 1));
    TL_UNROLL
    for (int i = 0; i < pixels; i++) sums[i][j] = (tl_vf){0};
  }
  int64_t tap = 0;
  do {
    const float *const *starts = block->starts + tap * block->rows + row;
    TL_UNROLL
    for (int i = 0; i < pixels; i++) {
      TL_UNROLL
      for (int j = 0; j < vectors; j++) {
        sums[i][j] += tl_vload(starts[i] + channel + j * TL_LANES, lanes) *
                      tl_vload(weights[j] + tap * TL_RT_PANEL, TL_LANES);
      }
    }
  } while (++tap < block->taps);
  TL_UNROLL
  for (int i = 0; i < pixels; i++) {
    TL_UNROLL
    for (int j = 0; j < vectors; j++)
      tl_vstore(out + (row + i) * TL_RT_BLOCK_COLUMNS + j * TL_LANES, sums[i][j], TL_LANES);
  }
}

TL_INLINE void tl_depthwise_strip(const tl_depthwise_block *block, int64_t channel, int vectors,
                                  int64_t lanes, float *out) {
  int64_t row = 0;
  for (; row + TL_DEPTHWISE_PIXELS <= block->rows; row += TL_DEPTHWISE_PIXELS)
    tl_depthwise_tile(block, row, TL_DEPTHWISE_PIXELS, channel, vectors, lanes, out);
  for (; row < block->rows; row++) tl_depthwise_tile(block, row, 1, channel, vectors, lanes, out);
}

static void tl_depthwise_task(const void *job, const tl_rt_part *part) {
  const tl_rt_conv_args *args = job;
  tl_rt_window_layout at = tl_rt_lay_out_windows(&args->filter, true);
  tl_depthwise_block block = {tl_rt_find_windows(args, &at, part), args->packed, part->rows,
                              at.runs};
  float *sums = (float *)(part->scratch + at.sums);
  int64_t end = part->column + part->columns, wide = (int64_t)TL_DEPTHWISE_VECTORS * TL_LANES;
  for (int64_t column = part->column; column < end; column += TL_RT_BLOCK_COLUMNS) {
    int64_t columns = tl_rt_min(TL_RT_BLOCK_COLUMNS, end - column), j = 0;
    for (; j + wide <= columns; j += wide)
      tl_depthwise_strip(&block, column + j, TL_DEPTHWISE_VECTORS, TL_LANES, sums + j);
    for (; j + TL_LANES <= columns; j += TL_LANES)
      tl_depthwise_strip(&block, column + j, 1, TL_LANES, sums + j);
    if (j < columns) tl_depthwise_strip(&block, column + j, 1, columns - j, sums + j);
    tl_rt_tile tile = {sums, TL_RT_BLOCK_COLUMNS, 0, part->row, part->rows, column, columns};
    args->epilogue.finish(args->epilogue.args, &tile);
  }
}

TL_RT void tl_rt_conv_depthwise(const tl_rt_machine *machine, const tl_rt_conv_args *args) {
  tl_rt_window_layout at = tl_rt_lay_out_windows(&args->filter, true);
  tl_rt_work work = {.batches = 1,
                     .rows = args->batch * args->out_size[0] * args->out_size[1],
                     .columns = args->filter.out_channels,
                     .depth = 3 * at.runs,
                     .max_rows = at.max_rows,
                     .row_cost = 32};
  tl_rt_split(machine, &work, tl_depthwise_task, args);
}
