/* What a program binds and leaves free, and the rules on that. */
#ifndef TL_ANALYSIS_SCOPES_H
#define TL_ANALYSIS_SCOPES_H

#include "ir/source.h"

/* A value that is the same variable as another, and has its name. */
typedef struct {
  tl_value value, original;
} tl_alias;

typedef struct {
  tl_value_list values;
  TL_LIST(tl_alias) aliases; /* an alias of an alias comes after that */
} tl_binders;

/* Appends the named values that an op and all inside it bind, in the order of evaluation. The
 * output of a block and the state of a loop in its condition are aliases. */
void tl_find_binders(tl_module *module, tl_op op, tl_binders *out);
void tl_binders_free(tl_module *module, tl_binders *binders);

/* Adds an error for each name that a definition binds more than once. */
void tl_check_bound_once(tl_errors *errors, tl_op def);
/* Adds an error for each op in a dataflow block that has an effect or is control flow. The
 * definitions have their `effects` facts. */
void tl_check_dataflow(tl_errors *errors, tl_op def);

/* Appends the free variables of the module, once each, in post-order of the program as it was
 * written. One that only types mention is a type variable. */
void tl_free_variables(tl_module *module, tl_value_list *out_values, tl_value_list *out_types);

#endif
