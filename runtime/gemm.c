/* GEMM as tasks over blocks of rows and columns. A is read where it is. */
#include "gemm.h"

#include "product.h"
#include "split.h"

#include <string.h>

static void tl_gemm_zeros(const tl_rt_gemm_args *args, const tl_rt_part *part, float *sums) {
  memset(sums, 0, (size_t)part->rows * TL_RT_BLOCK_COLUMNS * sizeof(float));
  for (int64_t j = 0; j < part->columns; j += TL_RT_BLOCK_COLUMNS) {
    int64_t columns = tl_rt_min(TL_RT_BLOCK_COLUMNS, part->columns - j);
    tl_rt_tile tile = {sums,       TL_RT_BLOCK_COLUMNS, part->batch, part->row,
                       part->rows, part->column + j,    columns};
    args->epilogue.finish(args->epilogue.args, &tile);
  }
}

/* Copies B into panels a block at a time. */
static void tl_gemm_unpacked(const tl_rt_gemm_args *args, const tl_rt_part *part, tl_rt_product *p,
                             float *panels) {
  const float *a = p->a, *b = tl_rt_matrix_at(&args->b, args->batches, part->batch);
  /* With few rows the copy is most of the work, and is quicker into the first-level cache. */
  int64_t step = part->rows <= TL_RT_ROW_UNIT ? 64 : TL_RT_BLOCK_DEPTH;
  int64_t end = part->column + part->columns;
  p->b = panels;
  for (p->column = part->column; p->column < end; p->column += TL_RT_BLOCK_COLUMNS) {
    p->columns = tl_rt_min(TL_RT_BLOCK_COLUMNS, end - p->column);
    for (int64_t k = 0; k < args->k; k += step) {
      p->a = a + k;
      p->length = tl_rt_min(step, args->k - k);
      p->panel_stride = p->length * TL_RT_PANEL;
      p->accumulate = k > 0;
      p->epilogue = k + step < args->k ? NULL : &args->epilogue;
      const float *corner = b + k * args->b.row_stride + p->column * args->b.column_stride;
      tl_rt_copy_panels(&args->b, corner, p->length, p->columns, panels);
      tl_rt_multiply(p);
    }
  }
}

static void tl_gemm_in_place(const tl_rt_gemm_args *args, const tl_rt_part *part, const float *a,
                             float *sums) {
  const float *b = tl_rt_matrix_at(&args->b, args->batches, part->batch);
  int64_t end = part->column + part->columns;
  for (int64_t column = part->column; column < end; column += TL_RT_ROW_STRETCH) {
    int64_t columns = tl_rt_min(TL_RT_ROW_STRETCH, end - column), width = tl_rt_padded(columns);
    for (int64_t row = part->row; row < part->row + part->rows; row++) {
      memset(sums, 0, (size_t)width * sizeof(float));
      tl_rt_add_row_product(a + row * args->a.row_stride, &args->b,
                            b + column * args->b.column_stride, args->k, columns, sums);
      tl_rt_tile tile = {sums, width, part->batch, row, 1, column, columns};
      args->epilogue.finish(args->epilogue.args, &tile);
    }
  }
}

static void tl_gemm_task(const void *job, const tl_rt_part *part) {
  const tl_rt_gemm_args *args = job;
  tl_rt_gemm_layout at = tl_rt_lay_out_gemm(args->m, args->k, args->packed);
  float *sums = (float *)(part->scratch + at.sums);
  if (args->k == 0) {
    tl_gemm_zeros(args, part, sums);
    return;
  }
  const float *a = tl_rt_matrix_at(&args->a, args->batches, part->batch);
  if (!args->packed && tl_rt_is_read_in_place(&args->b, args->m)) {
    tl_gemm_in_place(args, part, a, sums);
    return;
  }
  tl_rt_product product = {.rows = part->rows,
                           .runs = 1,
                           .length = args->k,
                           .a = a + part->row * args->a.row_stride,
                           .a_stride = args->a.row_stride,
                           .sums = sums,
                           .sums_stride = TL_RT_BLOCK_COLUMNS,
                           .epilogue = &args->epilogue,
                           .batch = part->batch,
                           .row = part->row};
  /* After the first rows, a small B is in the cache and it is A that comes from memory. */
  if (part->row > 0 && args->k * args->n <= TL_RT_CACHED_FLOATS / 2) {
    product.next_a =
        (uintptr_t)product.a + (uintptr_t)(part->rows * args->a.row_stride) * sizeof *a;
    product.next_a_floats = tl_rt_min(part->rows, args->m - part->row - part->rows) * args->k;
  }
  if (args->packed)
    tl_rt_multiply_packed(&product, args->packed, part->column, part->column + part->columns);
  else
    tl_gemm_unpacked(args, part, &product, (float *)(part->scratch + at.panels));
}

TL_RT void tl_rt_gemm(const tl_rt_machine *machine, const tl_rt_gemm_args *args) {
  tl_rt_work work = {.batches = args->batches[0] * args->batches[1] * args->batches[2],
                     .rows = args->m,
                     .columns = args->n,
                     .depth = args->k,
                     .max_rows = tl_rt_block_rows(args->k),
                     .row_cost = 4,
                     .column_cost = 8};
  tl_rt_split(machine, &work, tl_gemm_task, args);
}
