/* Chooses a grid of tasks by estimating when its last one would end. */
#include "split.h"

/* A thread is worth involving for about this many multiplications, a few microseconds. */
#define TL_SPLIT_GRAIN 150000.0

typedef struct {
  const tl_rt_machine *machine;
  const tl_rt_work *work;
  tl_rt_part_task *task;
  const void *job;
  int64_t row_units, row_parts, column_unit, column_units, column_parts;
} tl_split_grid;

/* Neighbouring tasks share rows, and a pool tends to give them to the same thread. */
static void tl_split_run(void *job, int64_t index, int thread) {
  const tl_split_grid *grid = job;
  int64_t j = index % grid->column_parts, rest = index / grid->column_parts;
  int64_t i = rest % grid->row_parts;
  tl_rt_part part = {.batch = rest / grid->row_parts,
                     .row = i * grid->row_units / grid->row_parts * TL_RT_ROW_UNIT,
                     .column = j * grid->column_units / grid->column_parts * grid->column_unit,
                     .scratch =
                         grid->machine->scratch + (size_t)thread * grid->machine->scratch_stride};
  int64_t row_end = (i + 1) * grid->row_units / grid->row_parts * TL_RT_ROW_UNIT;
  int64_t column_end = (j + 1) * grid->column_units / grid->column_parts * grid->column_unit;
  part.rows = tl_rt_min(row_end, grid->work->rows) - part.row;
  part.columns = tl_rt_min(column_end, grid->work->columns) - part.column;
  grid->task(grid->job, &part);
}

static int64_t tl_split_threads(const tl_rt_machine *machine, const tl_rt_work *work) {
  double size = (double)work->batches * (double)(work->rows + work->column_cost) *
                (double)tl_rt_padded(work->columns) * (double)(work->depth + 8);
  double worth = size / TL_SPLIT_GRAIN;
  return worth < machine->parallel.threads ? (int64_t)worth : machine->parallel.threads;
}

/* Tries each number of column parts, with as many row parts as fill the last round of tasks. */
static void tl_split_balance(tl_split_grid *grid, int64_t threads) {
  const tl_rt_work *work = grid->work;
  int64_t fewest_rows = grid->row_parts;
  int64_t most_columns = work->row_cost < 0 ? 1 : tl_rt_min(grid->column_units, 4 * threads);
  double best = 0;
  for (int64_t columns = 1; columns <= most_columns; columns++) {
    int64_t strips = work->batches * columns;
    int64_t rounds = tl_rt_ceil_div(strips * fewest_rows, threads);
    int64_t rows = tl_rt_min(rounds * threads / strips, grid->row_units);
    int64_t height = tl_rt_min(tl_rt_ceil_div(grid->row_units, rows) * TL_RT_ROW_UNIT, work->rows);
    int64_t width = tl_rt_ceil_div(grid->column_units, columns) * grid->column_unit;
    /* Threads never quite keep step, which costs a fraction of a task. */
    double time = ((double)rounds + 0.125) * (double)(height + work->column_cost) *
                  (double)(tl_rt_min(width, work->columns) + tl_rt_max(work->row_cost, 0));
    if (columns > 1 && time >= best) continue;
    best = time;
    grid->row_parts = rows;
    grid->column_parts = columns;
  }
}

TL_RT void tl_rt_split(const tl_rt_machine *machine, const tl_rt_work *work, tl_rt_part_task *task,
                       const void *job) {
  if (work->batches == 0 || work->rows == 0 || work->columns == 0) return;
  tl_split_grid grid = {.machine = machine,
                        .work = work,
                        .task = task,
                        .job = job,
                        .row_units = tl_rt_ceil_div(work->rows, TL_RT_ROW_UNIT),
                        .row_parts = tl_rt_ceil_div(work->rows, work->max_rows),
                        .column_unit = TL_RT_BLOCK_COLUMNS,
                        .column_units = tl_rt_ceil_div(work->columns, TL_RT_BLOCK_COLUMNS),
                        .column_parts = 1};
  int64_t threads = tl_split_threads(machine, work);
  if (threads <= 1) {
    for (int64_t i = 0; i < work->batches * grid.row_parts; i++) tl_split_run(&grid, i, 0);
    return;
  }
  /* Narrow products are slower, but not as slow as idle threads. */
  int64_t tall_parts = work->batches * tl_rt_ceil_div(grid.row_units, 4);
  while (grid.column_unit > TL_RT_PANEL && tall_parts * grid.column_units < threads) {
    grid.column_unit /= 2;
    grid.column_units = tl_rt_ceil_div(work->columns, grid.column_unit);
  }
  tl_split_balance(&grid, threads);
  tl_rt_spread(machine, tl_split_run, &grid, work->batches * grid.row_parts * grid.column_parts);
}
