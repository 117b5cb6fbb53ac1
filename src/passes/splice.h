/* Edits that several passes make: putting what is inside an op in the op's place. */
#ifndef TL_PASSES_SPLICE_H
#define TL_PASSES_SPLICE_H

#include "ir/facts.h"

/* Passes nest regions no deeper than this, which leaves room for expressions and for loop nests. */
enum { TL_DEEPEST_REGION = TL_MAX_NESTING / 2 };

/* Puts an op before `next`, or if that is none at the end of the region. */
void tl_place_in(tl_module *module, tl_region region, tl_op next, tl_op op);
/* Inserts a new op before `next`, with that one's origin. Returns its first result. */
tl_value tl_insert_for(tl_module *module, tl_op next, tl_op op);
/* A typed tuple of the values, not yet placed. */
tl_op tl_new_tuple(tl_module *module, const tl_value *fields, size_t count);

/* Whether a value of either type can stand for one of the other, as far as the Analyzer proves. */
bool tl_is_same_type(tl_module *module, const tl_type *a, const tl_type *b);
/* Whether `wanted` has a number for a dimension where `own` has none. Operators may insist on such
 * a number, even if the two are provably equal. */
bool tl_loses_numbers(const tl_module *module, const tl_type *own, const tl_type *wanted);
/* `value`, which is known to have the type, or if that would lose numbers a cast before `next`. */
tl_value tl_fitted(tl_module *module, tl_op next, tl_value value, const tl_type *type);

/* Replaces a result by an equal value. One with an id from `first_inner` on came from inside the
 * op, and takes the result's name. */
void tl_stand_in(tl_module *module, tl_value result, tl_value value, uint32_t first_inner);
/* Replaces an op that has one result by a value from outside it. */
void tl_remove_copy(tl_module *module, tl_op op, tl_value value);
/* Appends the ops of one region to another. */
void tl_move_ops(tl_module *module, tl_region from, tl_region to);
/* Replaces a loop that never starts by its first state. */
void tl_skip_loop(tl_module *module, tl_op loop);
/* Replaces an op by one of its regions, which has no parameters. */
void tl_take_region(tl_module *module, tl_op op, size_t which);

#endif
