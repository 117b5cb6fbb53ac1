/* Routines that copy a tensor and write updates at given positions, in order. Their inputs are the
 * data, the positions and the updates, and their first number is the kind of update. */
#ifndef TL_RT_SCATTER_H
#define TL_RT_SCATTER_H

#include "elements.h"

enum { TL_RT_REPLACE, TL_RT_UPDATE_ADD, TL_RT_UPDATE_MUL, TL_RT_UPDATE_MAX, TL_RT_UPDATE_MIN };

/* Its second number is the axis. */
TL_RT tl_rt_routine tl_rt_scatter_elements;
TL_RT tl_rt_routine tl_rt_scatter_nd;

#endif
