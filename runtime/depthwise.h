/* tl_rt_conv_depthwise, declared in conv.h, serves filters with as many groups as input channels
 * and output channels. */
#ifndef TL_RT_DEPTHWISE_H
#define TL_RT_DEPTHWISE_H

#include "conv.h"

#endif
