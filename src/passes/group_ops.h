/* What group-ops tells the code generator. */
#ifndef TL_PASSES_GROUP_OPS_H
#define TL_PASSES_GROUP_OPS_H

#include "ir/facts.h"

/* On the result of each operator: the one result of its group that is used outside the group. */
extern const tl_fact_key tl_group_fact;
/* None for a value that is in no group. */
tl_value tl_group_of(const tl_module *module, tl_value value);

/* An op with no tensor to read, or only packed words. It is in no group, and is computed wherever
 * it is needed. */
bool tl_is_inline(const tl_module *module, tl_op op);

/* The input, if `value` is its softmax along the last axis and all its steps are spelled out.
 * Otherwise none. */
tl_value tl_softmax_input(tl_module *module, tl_value value);
/* `x`, if `value` is `Where(IsNaN(x), 0, x)`, as exporters write after a softmax whose rows may be
 * wholly masked. Otherwise `value`. */
tl_value tl_before_clearing_nan(tl_module *module, tl_value value);

#endif
