/* Direct convolution: a GEMM whose rows are the windows of the input. */
#include "conv.h"

/* Generated code receives a source file only by way of its header. */
#include "depthwise.h"
#include "narrow.h"
#include "winograd.h"

#include "gemm.h"
#include "product.h"
#include "window.h"

/* A group's columns need not begin at a multiple of 16, so all groups are handed over together.
 * Each overwrites the padding of the one before. */
static void tl_conv_groups(const tl_rt_conv_args *args, tl_rt_product *p) {
  const tl_rt_filter *f = &args->filter;
  int64_t width = f->out_channels / f->groups, depth = p->runs * p->length;
  float *sums = p->sums;
  p->panel_stride = depth * TL_RT_PANEL;
  for (int64_t group = 0; group < f->groups; group++) {
    p->offset = group * p->length;
    for (int64_t j = 0; j < width; j += TL_RT_BLOCK_COLUMNS) {
      p->columns = tl_rt_min(TL_RT_BLOCK_COLUMNS, width - j);
      p->b = args->packed + (group * tl_rt_padded(width) + j) * depth;
      p->next_b = (uintptr_t)(p->b + tl_rt_padded(p->columns) * depth);
      p->sums = sums + group * width + j;
      tl_rt_multiply(p);
    }
  }
  tl_rt_tile tile = {sums, p->sums_stride, 0, p->row, p->rows, 0, f->out_channels};
  args->epilogue.finish(args->epilogue.args, &tile);
}

/* After the first pixels, small weights are in the cache and it is the input that comes from
 * memory. The next pixels' windows go on from the end of the last one here. */
static void tl_conv_look_ahead(const tl_rt_conv_args *args, tl_rt_product *p) {
  const tl_rt_filter *f = &args->filter;
  if (p->row == 0 || p->runs * p->length * f->out_channels > TL_RT_CACHED_FLOATS / 2) return;
  uintptr_t begin = (uintptr_t)args->input, last = (uintptr_t)p->starts[p->runs * p->rows - 1];
  uintptr_t size = (uintptr_t)(args->batch * args->in_size[0] * args->in_size[1] * f->in_channels);
  uintptr_t before = (last - begin) / sizeof(float);
  p->next_a = last;
  if (before < size)
    p->next_a_floats =
        tl_rt_min(p->rows * f->strides[1] * f->in_channels, (int64_t)(size - before));
}

static void tl_conv_task(const void *job, const tl_rt_part *part) {
  const tl_rt_conv_args *args = job;
  const tl_rt_filter *f = &args->filter;
  tl_rt_window_layout at = tl_rt_lay_out_windows(f, tl_rt_output_pixels(args));
  tl_rt_product product = {.rows = part->rows,
                           .runs = at.runs,
                           .length = at.span * f->in_channels / f->groups,
                           .starts = tl_rt_find_windows(args, &at, part),
                           .sums = (float *)(part->scratch + at.sums),
                           .sums_stride = at.sums_stride,
                           .row = part->row};
  if (f->groups > 1) {
    tl_conv_groups(args, &product);
    return;
  }
  product.epilogue = &args->epilogue;
  tl_conv_look_ahead(args, &product);
  tl_rt_multiply_packed(&product, args->packed, part->column, part->column + part->columns);
}

/* Whether the input is already the matrix of windows, which is also so if they are empty. */
static bool tl_conv_is_gemm(const tl_rt_conv_args *args) {
  const tl_rt_filter *f = &args->filter;
  bool same = f->groups == 1;
  for (int axis = 0; axis < 2; axis++) {
    same = same && f->size[axis] == 1 && f->strides[axis] == 1 && args->pads[axis] == 0 &&
           args->in_size[axis] == args->out_size[axis];
  }
  return same || f->in_channels == 0;
}

TL_RT void tl_rt_conv_direct(const tl_rt_machine *machine, const tl_rt_conv_args *args) {
  const tl_rt_filter *f = &args->filter;
  int64_t pixels = tl_rt_output_pixels(args);
  if (tl_conv_is_gemm(args)) {
    tl_rt_gemm(machine, &(tl_rt_gemm_args){.batches = {1, 1, 1},
                                           .m = pixels,
                                           .n = f->out_channels,
                                           .k = f->in_channels,
                                           .a = {args->input, f->in_channels, .column_stride = 1},
                                           .packed = args->packed,
                                           .epilogue = args->epilogue});
    return;
  }
  tl_rt_work work = {.batches = 1,
                     .rows = pixels,
                     .columns = f->out_channels,
                     .depth = f->size[0] * f->size[1] * f->in_channels / f->groups,
                     .max_rows = tl_rt_lay_out_windows(f, pixels).max_rows,
                     .row_cost = f->groups > 1 ? -1 : 4,
                     .column_cost = 8};
  tl_rt_split(machine, &work, tl_conv_task, args);
}
