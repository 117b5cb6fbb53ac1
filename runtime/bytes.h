/* Exact products of bytes, summed in 32 bits: convolution with channels last, and matrix
 * multiplication as the convolution of one line of pixels with a filter of one. */
#ifndef TL_RT_BYTES_H
#define TL_RT_BYTES_H

#include "conv.h"
#include "layout.h"

/* The sums are of (input - input_zero) * (weight - weight_zeros[column]), and tiles hold them as
 * int32_t. Outside the image the first factor is 0. Sizes are as in tl_rt_conv_args. If there are
 * several groups, each has a multiple of TL_RT_BYTE_COLUMNS output channels. */
typedef struct {
  tl_rt_filter filter;
  int64_t batch, in_size[2], out_size[2], pads[2];
  int64_t is_signed; /* whether the input is int8_t */
  const void *input;
  const int32_t *input_zero;
  const void *packed; /* from tl_rt_bytes_pack, aligned to 64 */
  /* Packing takes 128 off unsigned weights, and `weight_shift` is what it took. `weight_zeros` is
   * NULL if all equal that. */
  const int32_t *weight_zeros;
  int64_t weight_shift;
  tl_rt_epilogue epilogue;
} tl_rt_bytes_args;

TL_RT void tl_rt_bytes(const tl_rt_machine *machine, const tl_rt_bytes_args *args);

/* Weights are packed in strips of 32 columns, and a strip in steps of 8 rows.
 *
 * Without a dot-product instruction, x86 is quickest when it adds products in 16 bits, which is
 * exact only for weights that are small enough. So each step has a kind, which says how many of
 * its products are sure to fit whatever the input is, and the steps are sorted by kind. Rows 0 and
 * 1 are a pair, and with rows 4 and 5 they are a four; likewise the others. */
enum { TL_RT_BYTE_COLUMNS = 32, TL_RT_BYTE_DEPTH = 8 };
typedef enum { TL_RT_FOUR_FIT, TL_RT_TWO_FIT, TL_RT_ONE_FITS, TL_RT_STEP_KINDS } tl_rt_step_kind;

typedef struct {
  int8_t weights[2][TL_RT_BYTE_COLUMNS][4];
} tl_rt_byte_step;

/* The steps follow this, at `steps` bytes from its start. */
typedef struct {
  int32_t column_sums[TL_RT_BYTE_COLUMNS];
  int32_t ends[TL_RT_STEP_KINDS]; /* of the steps of each kind */
  int32_t first_rows[];           /* of each step */
} tl_rt_byte_strip;

/* A task copies its windows to scratch memory, as `rows` that are `row_stride` bytes apart. */
typedef struct {
  int64_t depth, step_count, row_stride, max_rows;
  size_t steps, strip_size;
  size_t sums, row_sums, rows, size;
} tl_rt_bytes_layout;

static inline tl_rt_bytes_layout tl_rt_lay_out_bytes(const tl_rt_filter *f, int64_t pixels) {
  tl_rt_bytes_layout at = {.depth = f->size[0] * f->size[1] * f->in_channels / f->groups};
  at.step_count = tl_rt_ceil_div(at.depth, TL_RT_BYTE_DEPTH);
  tl_rt_reserve(&at.strip_size, TL_RT_BYTE_COLUMNS + TL_RT_STEP_KINDS + at.step_count,
                sizeof(int32_t));
  at.steps = tl_rt_reserve(&at.strip_size, at.step_count, sizeof(tl_rt_byte_step));
  /* An odd number of cache lines, so that the rows fall into different cache sets. */
  at.row_stride = (tl_rt_ceil_div(at.depth, 64) | 1) * 64;
  at.max_rows = tl_rt_task_rows(pixels, tl_rt_rows_that_fit(at.row_stride / 3, TL_RT_ROW_UNIT));
  at.sums = tl_rt_reserve(&at.size, (int64_t)TL_RT_ROW_UNIT * TL_RT_BLOCK_COLUMNS, sizeof(int32_t));
  at.row_sums = tl_rt_reserve(&at.size, at.max_rows, sizeof(int32_t));
  at.rows = tl_rt_reserve(&at.size, at.max_rows, (size_t)at.row_stride);
  return at;
}

#endif
