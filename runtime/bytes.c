/* The tiles multiply the bytes as they are, and the zero points are made up for by the sums of the
 * columns and of the rows: (a - y)(b - z) = ab - yb - z(a - y). All of it wraps at 32 bits. */
#include "bytes.h"

#include "byte_tiles.h"
#include "split.h"

typedef struct {
  const tl_rt_bytes_args *args;
  const tl_rt_part *part;
  tl_rt_bytes_layout at;
  uint8_t *rows;
  int32_t *sums, *row_sums;
  int32_t zero; /* the input's, as if that were unsigned */
} tl_bytes_task;

/* One line of a window, whose first pixel is at x in `line`. That is NULL outside the image. */
static uint8_t *tl_bytes_copy_line(const tl_rt_bytes_args *args, const uint8_t *line, int64_t x,
                                   uint8_t *to) {
  const tl_rt_filter *f = &args->filter;
  if (line && f->groups == 1 && f->dilations[1] == 1 && x >= 0 &&
      x + f->size[1] <= args->in_size[1]) {
    size_t size = (size_t)(f->size[1] * f->in_channels);
    return (uint8_t *)memcpy(to, line + x * f->in_channels, size) + size;
  }
  size_t channels = (size_t)(f->in_channels / f->groups);
  for (int64_t j = 0; j < f->size[1]; j++, x += f->dilations[1], to += channels) {
    if (line && x >= 0 && x < args->in_size[1])
      memcpy(to, line + x * f->in_channels, channels);
    else
      memset(to, (uint8_t)*args->input_zero, channels);
  }
  return to;
}

/* Gives a row the sign that the tiles want, and returns its sum less the zero points. */
static int32_t tl_bytes_adjust_row(const tl_bytes_task *task, uint8_t *row) {
  const uint32_t each = 0x01010101, pairs = 0x00ff00ff;
  const uint32_t flip = task->args->is_signed ? 128 * each : 0;
  tl_vu sums = {0}, v;
  for (int64_t k = 0; k < task->at.depth; k += (int64_t)sizeof v) {
    memcpy(&v, row + k, sizeof v);
    v ^= flip;
    tl_vu halves = (v & pairs) + (v >> 8 & pairs);
    sums += (halves & UINT16_MAX) + (halves >> 16);
    v ^= TL_INPUT_SHIFT * each;
    memcpy(row + k, &v, sizeof v);
  }
  uint32_t sum = (uint32_t)tl_vireduce_add((tl_vi)sums);
  return (int32_t)(sum - (uint32_t)task->at.depth * (uint32_t)task->zero);
}

static void tl_bytes_copy_windows(const tl_bytes_task *task, int64_t group) {
  const tl_rt_bytes_args *args = task->args;
  const tl_rt_filter *f = &args->filter;
  const uint8_t *input = (const uint8_t *)args->input + group * (f->in_channels / f->groups);
  int64_t line = task->part->row / args->out_size[1], x = task->part->row % args->out_size[1];
  int64_t image = line / args->out_size[0], y = line % args->out_size[0];
  bool adjusts = args->weight_zeros || (args->is_signed != 0) != (TL_INPUT_SHIFT != 0);
  for (int64_t i = 0; i < task->part->rows; i++) {
    uint8_t *row = task->rows + i * task->at.row_stride, *to = row;
    /* What follows the window adds nothing to its sum. */
    memset(row + ((task->at.depth - 1) & -64), args->is_signed ? 128 : 0, 64);
    for (int64_t j = 0; j < f->size[0]; j++) {
      int64_t down = y * f->strides[0] - args->pads[0] + j * f->dilations[0];
      const uint8_t *from = NULL;
      if (down >= 0 && down < args->in_size[0] && args->in_size[1] > 0)
        from = input + (image * args->in_size[0] + down) * args->in_size[1] * f->in_channels;
      to = tl_bytes_copy_line(args, from, x * f->strides[1] - args->pads[1], to);
    }
    if (adjusts) task->row_sums[i] = tl_bytes_adjust_row(task, row);
    if (++x < args->out_size[1]) continue;
    x = 0;
    if (++y == args->out_size[0]) y = 0, image++;
  }
}

static void tl_bytes_cover_rows(tl_byte_pass *pass, int64_t rows, int64_t steps) {
  while (rows > 0) {
    int64_t height = rows >= TL_BYTE_TILE_ROWS ? TL_BYTE_TILE_ROWS : rows > 1 ? 2 : 1;
    (height > 2 ? tl_byte_tall_tile : height > 1 ? tl_byte_two_rows : tl_byte_one_row)(pass);
    rows -= height;
    pass->rows += height * pass->row_stride;
    pass->sums += height * TL_RT_BLOCK_COLUMNS;
    pass->ahead += (uintptr_t)steps * pass->ahead_step;
  }
}

static void tl_bytes_subtract_zeros(const tl_bytes_task *task, int64_t row,
                                    const tl_rt_tile *tile) {
  const tl_rt_bytes_args *args = task->args;
  for (int64_t j = 0; j < tile->columns; j += TL_LANES) {
    tl_vi zeros = tl_vload_i32(args->weight_zeros + tile->column + j, 1,
                               tl_rt_min(TL_LANES, tile->columns - j));
    zeros -= (int32_t)args->weight_shift;
    for (int64_t i = 0; i < tile->rows; i++) {
      int32_t *sums = task->sums + i * TL_RT_BLOCK_COLUMNS + j;
      tl_vi excess = tl_vimul(zeros, tl_visplat(task->row_sums[row + i]));
      tl_vstore_i32(sums, 1, tl_visub(tl_vload_i32(sums, 1, TL_LANES), excess), TL_LANES);
    }
  }
}

/* The strip that has a column, which need not exist. */
static uintptr_t tl_bytes_strip(const tl_bytes_task *task, int64_t column) {
  return (uintptr_t)task->args->packed +
         (uintptr_t)column / TL_RT_BYTE_COLUMNS * task->at.strip_size;
}

/* Takes all rows through a block of columns, and meanwhile prefetches the next block. */
static void tl_bytes_sweep(const tl_bytes_task *task, int64_t column, int64_t columns) {
  const int64_t width = 2 * (int64_t)TL_LANES, rows = task->part->rows;
  int32_t start[TL_RT_BLOCK_COLUMNS];
  for (int64_t j = 0; j < tl_rt_ceil_div(columns, width) * width; j += TL_LANES) {
    const tl_rt_byte_strip *strip = (const tl_rt_byte_strip *)tl_bytes_strip(task, column + j);
    tl_vi sums = tl_vload_i32(strip->column_sums + (column + j) % TL_RT_BYTE_COLUMNS, 1, TL_LANES);
    tl_vstore_i32(start + j, 1, tl_vimul(sums, tl_visplat(TL_INPUT_SHIFT - task->zero)), TL_LANES);
  }
  int64_t shares = tl_rt_ceil_div(rows, TL_BYTE_TILE_ROWS) * (TL_RT_BYTE_COLUMNS / width);
  int64_t share = tl_rt_ceil_div((int64_t)task->at.strip_size, shares * task->at.step_count);
  tl_byte_pass pass = {.row_stride = task->at.row_stride,
                       .ahead = tl_bytes_strip(task, column + columns),
                       .ahead_step = (uintptr_t)tl_rt_min(share, 64)};
  for (int64_t row = 0; row < rows; row += TL_RT_ROW_UNIT) {
    tl_rt_tile tile = {(const void *)task->sums,
                       TL_RT_BLOCK_COLUMNS,
                       0,
                       task->part->row + row,
                       tl_rt_min(TL_RT_ROW_UNIT, rows - row),
                       column,
                       columns};
    for (int64_t j = 0; j < columns; j += width) {
      pass.strip = (const tl_rt_byte_strip *)tl_bytes_strip(task, column + j);
      pass.weights =
          (const int8_t *)pass.strip + task->at.steps + (column + j) % TL_RT_BYTE_COLUMNS * 4;
      pass.rows = task->rows + row * pass.row_stride;
      pass.start = start + j;
      pass.sums = task->sums + j;
      tl_bytes_cover_rows(&pass, tile.rows, task->at.step_count);
    }
    if (task->args->weight_zeros) tl_bytes_subtract_zeros(task, row, &tile);
    task->args->epilogue.finish(task->args->epilogue.args, &tile);
  }
}

static int64_t tl_bytes_whole_strips(int64_t columns) {
  return tl_rt_ceil_div(columns, TL_RT_BYTE_COLUMNS) * TL_RT_BYTE_COLUMNS;
}

static int64_t tl_bytes_pixels(const tl_rt_bytes_args *args) {
  return args->batch * args->out_size[0] * args->out_size[1];
}

static void tl_bytes_run(const void *job, const tl_rt_part *part) {
  const tl_rt_bytes_args *args = job;
  tl_rt_bytes_layout at = tl_rt_lay_out_bytes(&args->filter, tl_bytes_pixels(args));
  tl_bytes_task task = {args,
                        part,
                        at,
                        (uint8_t *)(part->scratch + at.rows),
                        (int32_t *)(part->scratch + at.sums),
                        (int32_t *)(part->scratch + at.row_sums),
                        *args->input_zero + (args->is_signed ? 128 : 0)};
  int64_t per_group = args->filter.out_channels / args->filter.groups;
  /* A strip goes with the part that has its first column. */
  int64_t end =
      tl_rt_min(tl_bytes_whole_strips(part->column + part->columns), args->filter.out_channels);
  for (int64_t column = tl_bytes_whole_strips(part->column); column < end;) {
    int64_t group = column / per_group, group_end = tl_rt_min((group + 1) * per_group, end);
    tl_bytes_copy_windows(&task, group);
    for (; column < group_end; column += TL_RT_BLOCK_COLUMNS)
      tl_bytes_sweep(&task, column, tl_rt_min(TL_RT_BLOCK_COLUMNS, group_end - column));
    column = group_end;
  }
}

TL_RT void tl_rt_bytes(const tl_rt_machine *machine, const tl_rt_bytes_args *args) {
  tl_rt_bytes_layout at = tl_rt_lay_out_bytes(&args->filter, tl_bytes_pixels(args));
  tl_rt_work work = {.batches = 1,
                     .rows = tl_bytes_pixels(args),
                     .columns = args->filter.out_channels,
                     .depth = at.depth / 2,
                     .max_rows = at.max_rows,
                     .row_cost = 12,
                     .column_cost = 6};
  tl_rt_split(machine, &work, tl_bytes_run, args);
}
