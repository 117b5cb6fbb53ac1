/* From a typed program to one that can run, in the interpreter and as C. */
#ifndef TL_PASSES_ENTRY_H
#define TL_PASSES_ENTRY_H

#include "ir/ir.h"

/* Keeps only what "main" reaches, with a copy of each generic definition for each way in which its
 * generics other than dimensions are used. Nothing calls "main" afterwards. The module has been
 * inferred with `must_run`. */
bool tl_specialise(tl_module *module);
/* Only has calls use such copies, and removes nothing. It stops at a copy that cannot be made. */
void tl_specialise_calls(tl_module *module);

/* Makes "main" a function from tensors to named tensors, whose inputs' sizes are numbers or its
 * dimensions. An int or a bool becomes a tensor of rank 0, and a tuple its fields. If the result
 * was one value, the attribute "layout" says how the outputs print as that (ir/storage.h). */
bool tl_make_entry(tl_module *module);

#endif
