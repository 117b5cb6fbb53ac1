/* Shape arithmetic. An operator's own formula, run on index expressions in place of numbers, gives
 * its result's `symbolic` fact; so no operator has a rule of its own for this. */
#ifndef TL_OPS_SYMBOLIC_H
#define TL_OPS_SYMBOLIC_H

#include "ops/call.h"

/* Sets the fact if the typed result is small and all that it reads is known. If every element is a
 * number, it sets `constant` too. */
void tl_infer_symbolic(tl_call *call);

#endif
