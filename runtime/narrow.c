/* Convolution into so few channels that they would leave most of a panel empty, as in the last
 * layer of a network that makes images or sound. Vectors run along the window instead, and each
 * result is the sum of one's lanes. */
#include "narrow.h"

#include "vector.h"
#include "window.h"

/* A tile's sums, a vector of each column's weights and one of inputs fill 16 registers. */
enum { TL_NARROW_ROWS = 4, TL_NARROW_COLUMNS = 3 };

typedef struct {
  const float *const *starts; /* of the runs, as tl_rt_find_windows gives them */
  int64_t rows, runs, length;
  const float *weights; /* of the first column */
  float *sums;
} tl_narrow_pass;

typedef tl_vf tl_narrow_row[TL_NARROW_COLUMNS];

TL_INLINE void tl_narrow_step(tl_narrow_row *sums, int columns, const float *const *a, int64_t k,
                              int64_t lanes, const float *weights) {
  tl_narrow_row b;
  TL_UNROLL
  for (int j = 0; j < columns; j++) b[j] = tl_vload(weights + j * TL_RT_PANEL, TL_LANES);
  TL_UNROLL
  for (int i = 0; i < TL_NARROW_ROWS; i++) {
    tl_vf x = tl_vload(a[i] + k, lanes);
    TL_UNROLL
    for (int j = 0; j < columns; j++) sums[i][j] += x * b[j];
  }
}

/* Rows past the last repeat it. */
TL_INLINE void tl_narrow_tile(const tl_narrow_pass *pass, int64_t first, int columns,
                              int64_t all_columns) {
  tl_narrow_row sums[TL_NARROW_ROWS];
  int64_t rows[TL_NARROW_ROWS];
  TL_UNROLL
  for (int i = 0; i < TL_NARROW_ROWS; i++) {
    rows[i] = tl_rt_min(first + i, pass->rows - 1);
    TL_UNROLL
    for (int j = 0; j < columns; j++) sums[i][j] = (tl_vf){0};
  }
  const float *weights = pass->weights;
  for (int64_t run = 0; run < pass->runs; run++) {
    const float *a[TL_NARROW_ROWS];
    TL_UNROLL
    for (int i = 0; i < TL_NARROW_ROWS; i++) a[i] = pass->starts[run * pass->rows + rows[i]];
    int64_t k = 0;
    for (; k + TL_RT_PANEL <= pass->length; k += TL_RT_PANEL) {
      for (int part = 0; part < TL_RT_PANEL; part += TL_LANES)
        tl_narrow_step(sums, columns, a, k + part, TL_LANES, weights + part);
      weights += all_columns * TL_RT_PANEL;
    }
    if (k == pass->length) continue;
    for (int part = 0; k + part < pass->length; part += TL_LANES) {
      tl_narrow_step(sums, columns, a, k + part, tl_rt_min(pass->length - k - part, TL_LANES),
                     weights + part);
    }
    weights += all_columns * TL_RT_PANEL;
  }
  TL_UNROLL
  for (int i = 0; i < TL_NARROW_ROWS; i++) {
    TL_UNROLL
    for (int j = 0; j < columns; j++)
      pass->sums[rows[i] * TL_RT_BLOCK_COLUMNS + j] = tl_vreduce_add(sums[i][j]);
  }
}

static void tl_narrow_task(const void *job, const tl_rt_part *part) {
  const tl_rt_conv_args *args = job;
  int64_t columns = args->filter.out_channels;
  tl_rt_window_layout at = tl_rt_lay_out_windows(&args->filter, tl_rt_output_pixels(args));
  float *sums = (float *)(part->scratch + at.sums);
  tl_narrow_pass pass = {tl_rt_find_windows(args, &at, part), part->rows, at.runs,
                         .length = at.span * args->filter.in_channels};
  for (int64_t row = 0; row < part->rows; row += TL_NARROW_ROWS) {
    for (int64_t column = 0; column < columns; column += TL_NARROW_COLUMNS) {
      pass.weights = args->packed + column * TL_RT_PANEL;
      pass.sums = sums + column;
      switch (columns - column) {
      case 1: tl_narrow_tile(&pass, row, 1, columns); break;
      case 2: tl_narrow_tile(&pass, row, 2, columns); break;
      default: tl_narrow_tile(&pass, row, TL_NARROW_COLUMNS, columns);
      }
    }
  }
  tl_rt_tile tile = {sums, TL_RT_BLOCK_COLUMNS, 0, part->row, part->rows, 0, columns};
  args->epilogue.finish(args->epilogue.args, &tile);
}

TL_RT void tl_rt_conv_narrow(const tl_rt_machine *machine, const tl_rt_conv_args *args) {
  const tl_rt_filter *f = &args->filter;
  int64_t pixels = tl_rt_output_pixels(args), depth = f->size[0] * f->size[1] * f->in_channels;
  tl_rt_work work = {.batches = 1,
                     .rows = pixels,
                     .columns = f->out_channels,
                     .depth = depth * f->out_channels / TL_RT_PANEL,
                     .max_rows = tl_rt_lay_out_windows(f, pixels).max_rows,
                     .row_cost = -1};
  tl_rt_split(machine, &work, tl_narrow_task, args);
}
