/* What a program binds and leaves free, and the rules on that. */
#ifndef TL_ANALYSIS_SCOPES_H
#define TL_ANALYSIS_SCOPES_H

#include "ir/source.h"

/* Adds an error for each name that a definition binds more than once. */
void tl_check_bound_once(tl_errors *errors, tl_op def);
/* Adds an error for each op in a dataflow block that has an effect or is control flow. The
 * definitions have their `effects` facts. */
void tl_check_dataflow(tl_errors *errors, tl_op def);

/* Appends the free variables of the module, once each, in post-order of the program as it was
 * written. One that only types mention is a type variable. */
void tl_free_variables(tl_module *module, tl_value_list *out_values, tl_value_list *out_types);

#endif
