/* Routines that sort. Of equal elements, the earlier comes first. */
#ifndef TL_RT_SORTING_H
#define TL_RT_SORTING_H

#include "elements.h"

/* Its numbers are the axis, whether it takes the largest, and k if no second input holds that. */
TL_RT tl_rt_routine tl_rt_top_k;
/* Its number is whether a box is given by its centre and its sizes. */
TL_RT tl_rt_routine tl_rt_suppress;
/* Its numbers are the axis, or -1 for the flattened input, and whether the result is sorted. */
TL_RT tl_rt_routine tl_rt_unique;

#endif
