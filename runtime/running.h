/* Running totals along an axis. */
#ifndef TL_RT_RUNNING_H
#define TL_RT_RUNNING_H

#include "elements.h"

enum { TL_RT_RUNNING_SUM, TL_RT_RUNNING_PRODUCT, TL_RT_RUNNING_LOG_SUM };

/* Its numbers are the kind, whether it is exclusive, whether it is reversed, and the axis if no
 * second input holds that. */
TL_RT tl_rt_routine tl_rt_running;

#endif
