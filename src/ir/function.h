/* Functions. The parameters of one are its dimensions, which are ints of at least 0, and then its
 * inputs, whose types name them. Its input contract is a list of conditions on the dimensions. */
#ifndef TL_IR_FUNCTION_H
#define TL_IR_FUNCTION_H

#include "ir/facts.h"

/* Adds a definition to the module. `body` has its parameters and yields; `output_names` has a name
 * for each yield. */
tl_op tl_add_function(tl_module *module, const char *name, tl_region body, size_t dim_count,
                      const char *const *output_names);
/* The function called "main", or none. */
tl_op tl_main_function(const tl_module *module);

static inline tl_region tl_body(const tl_module *module, tl_op def) {
  return tl_region_of(module, def, 0);
}
const char *tl_function_name(const tl_module *module, tl_op def);
size_t tl_dim_count(const tl_module *module, tl_op def);
tl_value tl_dim(const tl_module *module, tl_op def, size_t position);
size_t tl_input_count(const tl_module *module, tl_op def);
tl_value tl_input(const tl_module *module, tl_op def, size_t position);
size_t tl_output_count(const tl_module *module, tl_op def);
tl_value tl_output(tl_module *module, tl_op def, size_t position);
const char *tl_output_name(const tl_module *module, tl_op def, size_t position);

/* `reason` says who asks for the condition, and why; it must last as long as the module. */
void tl_add_condition(tl_module *module, tl_op def, tl_expr condition, const char *reason);
size_t tl_condition_count(const tl_module *module, tl_op def);
tl_expr tl_condition(const tl_module *module, tl_op def, size_t position);
const char *tl_condition_reason(const tl_module *module, tl_op def, size_t position);
void tl_remove_condition(tl_module *module, tl_op def, size_t position);

#endif
