/* Shapes, both ways at once. */
#ifndef TL_ANALYSIS_SHAPES_H
#define TL_ANALYSIS_SHAPES_H

#include "ir/ir.h"

/* Puts a number in each tensor's type for every dimension that has that size in all runs that end
 * without an error. This is for showing: callers do not make sure of the new types, so the module
 * must not be run or rewritten afterwards. */
void tl_sharpen_types(tl_module *module);

/* Adds to the contract of "main" each condition on its parameters without which every run fails: a
 * size that a cast insists on later, or what both sides of a branch check. */
void tl_sharpen_contract(tl_module *module);

#endif
