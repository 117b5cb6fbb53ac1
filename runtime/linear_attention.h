/* Attention whose past is a state of fixed size. */
#ifndef TL_RT_LINEAR_ATTENTION_H
#define TL_RT_LINEAR_ATTENTION_H

#include "elements.h"

/* Its numbers are the heads of the queries, the keys and the values, and the bits of the scale. */
TL_RT tl_rt_routine tl_rt_linear_attention;

#endif
