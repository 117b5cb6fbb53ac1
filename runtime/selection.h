/* Routines that select elements by their values. */
#ifndef TL_RT_SELECTION_H
#define TL_RT_SELECTION_H

#include "routine.h"

TL_RT tl_rt_routine tl_rt_non_zero;
/* Its number is the axis, or -1 for the flattened input. */
TL_RT tl_rt_routine tl_rt_compress;

#endif
