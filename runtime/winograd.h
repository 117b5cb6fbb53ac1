/* tl_rt_conv_winograd, declared in conv.h, serves 3x3 filters with one group and with strides and
 * dilations of 1. It rounds differently from a plain sum, and an infinite or NaN input can make NaN
 * of every output in the tiles, of up to 4x4 pixels, that read it. */
#ifndef TL_RT_WINOGRAD_H
#define TL_RT_WINOGRAD_H

#include "conv.h"

#endif
