/* Random numbers. Each draw of a run has a stream of its own, which follows from the call's seed,
 * the operator's, and how many draws came before. */
#ifndef TL_RT_RANDOM_H
#define TL_RT_RANDOM_H

#include "heap.h"

/* Takes a list of sizes, and gives a tensor of that shape, uniform in [0, 1). Its numbers are the
 * element type, which is float or double, and the operator's seed. */
TL_RT tl_rt_slot_routine tl_rt_draw;

#endif
