/* Fixing an input of a program that has been parsed and not yet inferred. */
#ifndef TL_PASSES_FIX_INPUT_H
#define TL_PASSES_FIX_INPUT_H

#include "ir/ir.h"
#include "tenlo/arrays.h"

/* Makes a parameter of "main" a constant. An int or a bool is given as a tensor of rank 0. The data
 * must last as long as the module. */
bool tl_fix_input(tl_module *module, const tl_array *value);
/* The size that "main" declares for INPUT:AXIS, or none. */
tl_expr tl_axis_called(tl_module *module, const char *name);

#endif
