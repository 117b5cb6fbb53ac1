/* What narrow-ints tells the code generator. */
#ifndef TL_PASSES_NARROW_INTS_H
#define TL_PASSES_NARROW_INTS_H

#include "ir/facts.h"

/* The number 1, on an op whose index arithmetic fits 32 bits. */
extern const tl_fact_key tl_narrow_fact;

#endif
