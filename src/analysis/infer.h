/* Type inference. */
#ifndef TL_ANALYSIS_INFER_H
#define TL_ANALYSIS_INFER_H

#include "ir/ir.h"

/* Gives every value its type, from the types of the inputs, and gathers each function's input
 * contract. Small tensors also get the facts `constant` and `symbolic`, since shapes are made of
 * them. Fails, naming the op, if a program is ill typed or unsupported. */
bool tl_infer_types(tl_module *module);

#endif
