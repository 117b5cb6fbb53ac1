/* When the memory that a value stands for is live, in a lowered module. */
#ifndef TL_CODEGEN_LIFETIMES_H
#define TL_CODEGEN_LIFETIMES_H

#include "analysis/flow.h"

/* From one point of the flow to another, both included. All zero if it is dead. */
typedef struct {
  uint32_t first, last;
} tl_lifetime;

/* The `last` of memory that something may hold until the run ends. */
#define TL_FOR_GOOD UINT32_MAX

/* Its states are tl_lifetime. They are true of the values of a function that nothing calls. One
 * that begins before its value's definition reaches into the next round of a loop. */
tl_analysis *tl_add_lifetimes(tl_flow *flow);

#endif
