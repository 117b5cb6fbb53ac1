/* Fills the table of runs, a stretch of one output row at a time. */
#include "window.h"

#include <string.h>

typedef struct {
  const tl_rt_conv_args *args;
  int64_t span;
  const float *zeros;
  float *patch; /* free space for the next copy */
} tl_window_finder;

/* The run that begins at pixel x of `line` and leaves the image. */
static const float *tl_window_border(tl_window_finder *finder, const float *line, int64_t x) {
  int64_t channels = finder->args->filter.in_channels;
  int64_t begin = tl_rt_max(x, 0), end = tl_rt_min(x + finder->span, finder->args->in_size[1]);
  if (begin >= end) return finder->zeros;
  float *patch = finder->patch;
  finder->patch += finder->span * channels;
  memset(patch, 0, (size_t)(finder->span * channels) * sizeof(float));
  memcpy(patch + (begin - x) * channels, line + begin * channels,
         (size_t)((end - begin) * channels) * sizeof(float));
  return patch;
}

/* One run of `count` neighbouring windows, the first of which has it at (y, x). */
static void tl_window_line(tl_window_finder *finder, int64_t image, int64_t y, int64_t x,
                           int64_t count, const float **out) {
  const tl_rt_conv_args *args = finder->args;
  int64_t channels = args->filter.in_channels, step = args->filter.strides[1];
  int64_t last = args->in_size[1] - finder->span, i = 0;
  if (y < 0 || y >= args->in_size[0]) {
    for (; i < count; i++) out[i] = finder->zeros;
    return;
  }
  const float *line = args->input + (image * args->in_size[0] + y) * args->in_size[1] * channels;
  for (; i < count && x + i * step < 0; i++) out[i] = tl_window_border(finder, line, x + i * step);
  for (; i < count && x + (count - 1) * step > last; count--)
    out[count - 1] = tl_window_border(finder, line, x + (count - 1) * step);
  for (; i < count; i++) out[i] = line + (x + i * step) * channels;
}

TL_RT const float *const *tl_rt_find_windows(const tl_rt_conv_args *args,
                                             const tl_rt_window_layout *at,
                                             const tl_rt_part *part) {
  const tl_rt_filter *f = &args->filter;
  const float **starts = (const float **)(part->scratch + at->starts);
  float *zeros = (float *)(part->scratch + at->zeros);
  memset(zeros, 0, (size_t)(at->span * f->in_channels) * sizeof(float));
  tl_window_finder finder = {args, at->span, zeros, (float *)(part->scratch + at->patches)};
  int64_t line = part->row / args->out_size[1], x = part->row % args->out_size[1];
  int64_t image = line / args->out_size[0], y = line % args->out_size[0];
  for (int64_t row = 0; row < part->rows;) {
    int64_t count = tl_rt_min(args->out_size[1] - x, part->rows - row), run = 0;
    int64_t top = y * f->strides[0] - args->pads[0], left = x * f->strides[1] - args->pads[1];
    for (int64_t i = 0; i < f->size[0]; i++) {
      for (int64_t j = 0; j < f->size[1]; j += at->span, run++) {
        tl_window_line(&finder, image, top + i * f->dilations[0], left + j * f->dilations[1], count,
                       starts + run * part->rows + row);
      }
    }
    row += count;
    x = 0;
    if (++y == args->out_size[0]) y = 0, image++;
  }
  return starts;
}
