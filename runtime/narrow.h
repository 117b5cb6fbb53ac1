/* tl_rt_conv_narrow, declared in conv.h, serves filters of one group with few output channels. */
#ifndef TL_RT_NARROW_H
#define TL_RT_NARROW_H

#include "conv.h"

#endif
