/* Prunes a program to some of its values. */
#ifndef TL_PASSES_KEEP_OUTPUTS_H
#define TL_PASSES_KEEP_OUTPUTS_H

#include "ir/ir.h"

/* Has "main" give the values of these names, and removes the ops that only its old result needed.
 * It runs before inference, so that those leave nothing in the contract. */
bool tl_keep_outputs(tl_module *module, const char *const *names, size_t count);

#endif
