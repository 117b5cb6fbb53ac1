/* Copies the body of a function or a loop to just before the op that would run it. */
#ifndef TL_PASSES_UNFOLD_H
#define TL_PASSES_UNFOLD_H

#include "ir/facts.h"

/* On a definition or a closure, as a number. Copies of a closure share it. */
extern const tl_fact_key tl_func_id_fact;
/* Gives the fact to each function that lacks it. */
void tl_number_functions(tl_module *module);

/* `function` is the definition of a CALL, or the closure of an APPLY. The call stays, and the value
 * that is returned equals its result. */
tl_value tl_unfold_call(tl_module *module, tl_op call, tl_op function);
/* `values` has one for each parameter of the region, and gets its yields instead. */
void tl_unfold_region(tl_module *module, tl_op next, tl_region region, tl_value_list *values);

#endif
