/* Convolution in float32 over two spatial axes, with channels last. */
#ifndef TL_RT_CONV_H
#define TL_RT_CONV_H

#include "kernel.h"

/* What is known when compiling. Each pair is (height, width). */
typedef struct {
  int64_t in_channels, out_channels, groups, size[2], strides[2], dilations[2];
} tl_rt_filter;

/* The input is dense [batch, in_size[0], in_size[1], in_channels], and zero outside. The result is
 * one matrix, with a row per output pixel of all images and a column per output channel. */
typedef struct {
  tl_rt_filter filter;
  int64_t batch, in_size[2], out_size[2], pads[2]; /* `pads` come before the first element */
  const float *input;
  const float *packed; /* from tl_rt_conv_pack, aligned to 64 */
  tl_rt_epilogue epilogue;
} tl_rt_conv_args;

static inline int64_t tl_rt_output_pixels(const tl_rt_conv_args *args) {
  return args->batch * args->out_size[0] * args->out_size[1];
}

typedef void tl_rt_conv_kernel(const tl_rt_machine *machine, const tl_rt_conv_args *args);

TL_RT tl_rt_conv_kernel tl_rt_conv_direct, tl_rt_conv_winograd, tl_rt_conv_depthwise,
    tl_rt_conv_narrow;

#endif
