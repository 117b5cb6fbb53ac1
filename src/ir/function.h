/* Functions. The parameters of one are its generics, and then its inputs, whose types name them.
 * Most generics are dimensions, which are ints of at least 0, so tl_dim gives them all; tl_sort_of
 * tells them apart. Its input contract is a list of conditions on its dimensions and its int and
 * bool inputs, which whoever calls it makes sure of.
 *
 * A function from text yields one value unless it names its outputs; one that yields another number
 * returns a tuple of them. A file that is one block is a "main" without parameters. */
#ifndef TL_IR_FUNCTION_H
#define TL_IR_FUNCTION_H

#include "ir/facts.h"

/* Adds a private definition to the module. `body` has its parameters and yields; `output_names` has
 * a name for each yield, or is NULL. */
tl_op tl_add_function(tl_module *module, const char *name, tl_region body, size_t dim_count,
                      const char *const *output_names);
/* Erases the definitions after `last`, or all if that is none. */
void tl_remove_functions_after(tl_module *module, tl_op last);
/* `wanted`, or that with a number after it if a definition has the name. */
const char *tl_fresh_function_name(tl_module *module, const char *wanted);
/* None if there is none. */
tl_op tl_find_function(const tl_module *module, const char *name);
tl_op tl_main_function(const tl_module *module);
/* The definition that a CALL or a GLOBAL names. */
tl_op tl_callee(const tl_module *module, tl_op op);

/* "main" always is. */
bool tl_is_public(const tl_module *module, tl_op def);
void tl_make_public(tl_module *module, tl_op def);
/* Whether it has a generic that is no dimension. Its operators are then typed only in outline: to
 * run it, clone it with an instantiation and infer the clone. */
bool tl_is_polymorphic(const tl_module *module, tl_op def);
/* Whether the types of the arguments always show what the generics are. */
bool tl_inputs_determine(const tl_module *module, tl_op def);
/* The type of a call's result, which mentions only the parameters. Inference stores it; without
 * that it is made from the yields' types. */
const tl_type *tl_result_type(tl_module *module, tl_op def);
/* Its type as a value: a function, under a forall if it has generics. */
const tl_type *tl_signature(tl_module *module, tl_op def);

static inline tl_region tl_body(const tl_module *module, tl_op def) {
  return tl_region_of(module, def, 0);
}
const char *tl_function_name(const tl_module *module, tl_op def);
size_t tl_dim_count(const tl_module *module, tl_op def);
tl_value tl_dim(const tl_module *module, tl_op def, size_t position);
const tl_value *tl_generics(const tl_module *module, tl_op def);
size_t tl_input_count(const tl_module *module, tl_op def);
tl_value tl_input(const tl_module *module, tl_op def, size_t position);
size_t tl_output_count(const tl_module *module, tl_op def);
tl_value tl_output(tl_module *module, tl_op def, size_t position);
/* NULL if it does not name its outputs. */
const char *tl_output_name(const tl_module *module, tl_op def, size_t position);

/* Every call is checked against each condition, and adding one copies the others. */
enum { TL_MAX_CONDITIONS = 1000 };

/* `reason` says who asks for the condition, and why; it must last as long as the module. */
void tl_add_condition(tl_module *module, tl_op def, tl_expr condition, const char *reason);
size_t tl_condition_count(const tl_module *module, tl_op def);
tl_expr tl_condition(const tl_module *module, tl_op def, size_t position);
const char *tl_condition_reason(const tl_module *module, tl_op def, size_t position);
/* Keeps those whose flag is set. */
void tl_keep_conditions(tl_module *module, tl_op def, const bool *kept);

#endif
