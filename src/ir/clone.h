/* The one cloner. It copies ops with fresh values, renames what they use, and carries their facts.
 * Start one as `{.module = module}`. */
#ifndef TL_IR_CLONE_H
#define TL_IR_CLONE_H

#include "base/map.h"
#include "ir/ir.h"

typedef struct tl_cloner {
  tl_module *module;
  tl_map values; /* a value to the value that stands for it */
} tl_cloner;

/* The copy is not yet placed. Later clones use its results in place of the original's. */
tl_op tl_clone_op(tl_cloner *cloner, tl_op op);
const tl_expr *tl_clone_exprs(tl_cloner *cloner, const tl_expr *exprs, size_t count);
void tl_cloner_free(tl_cloner *cloner);

#endif
