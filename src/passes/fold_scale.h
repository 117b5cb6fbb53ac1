/* What fold-scale can do, for the passes that prepare its work. */
#ifndef TL_PASSES_FOLD_SCALE_H
#define TL_PASSES_FOLD_SCALE_H

#include "ir/users.h"
#include "ops/call.h"

/* The axis of an operator's result along which factors and offsets can move into its weights, or
 * -1 if it has no weights of its own. */
int tl_scalable_axis(tl_call *call, const tl_users *users);

#endif
