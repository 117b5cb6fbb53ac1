/* The one cloner. It copies ops with fresh values, renames what they use, and carries their facts.
 * Start one as `{.module = module}`. */
#ifndef TL_IR_CLONE_H
#define TL_IR_CLONE_H

#include "base/map.h"
#include "ir/ir.h"

typedef struct tl_cloner {
  tl_module *module;
  tl_map values; /* a value to the value that stands for it */
  tl_map exprs;  /* an int to what stands for it in index expressions, ahead of `values` */
  tl_map types;  /* a generic to its place in `arguments`, counted from 1 */
  TL_LIST(const tl_type *) arguments;
} tl_cloner;

/* These say what later clones have in place of a value. An int or a bool that is given an
 * expression needs a value too if it is an operand or a yield. A dtype is given as an element type,
 * and a shape as a shape type. */
void tl_clone_as(tl_cloner *cloner, tl_value original, tl_value value);
void tl_clone_as_expr(tl_cloner *cloner, tl_value original, tl_expr expr);
void tl_clone_as_type(tl_cloner *cloner, tl_value generic, const tl_type *type);
/* Does so for each of `generics`, from the instantiation of a CALL, a GLOBAL or an APPLY. */
void tl_clone_instantiated(tl_cloner *cloner, const tl_value *generics, size_t count,
                           tl_op_parts instantiation);

/* What stands for a value: itself, if nothing else does. */
tl_value tl_clone_use(tl_cloner *cloner, tl_value value);
/* Makes `copy` stand for `original`, with its facts. */
void tl_clone_definition(tl_cloner *cloner, tl_value original, tl_value copy);
/* The copy is not yet placed. Later clones use its results in place of the original's. */
tl_op tl_clone_op(tl_cloner *cloner, tl_op op);
tl_region tl_clone_region(tl_cloner *cloner, tl_region region);
/* These return their argument if nothing in it changes. */
tl_expr tl_clone_expr(tl_cloner *cloner, tl_expr expr);
const tl_expr *tl_clone_exprs(tl_cloner *cloner, const tl_expr *exprs, size_t count);
const tl_type *tl_clone_type(tl_cloner *cloner, const tl_type *type);
const tl_type *const *tl_clone_types(tl_cloner *cloner, const tl_type *const *types, size_t count);
/* Substitution: makes an op what its clone would be, but for the ops and yields inside it. */
void tl_substitute_in_op(tl_cloner *cloner, tl_op op);
/* The same for all that a region holds. */
void tl_substitute_in_region(tl_cloner *cloner, tl_region region);
void tl_cloner_free(tl_cloner *cloner);

#endif
