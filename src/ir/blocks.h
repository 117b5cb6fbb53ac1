/* Puts straight-line code into dataflow blocks. */
#ifndef TL_IR_BLOCKS_H
#define TL_IR_BLOCKS_H

#include "ir/ir.h"

/* Wraps each run of ops without effects or regions, in a typed region and in those inside it. A
 * block's outputs are what is used after it, in types as well, so no type loses a dimension. */
void tl_form_blocks(tl_module *module, tl_region region);

#endif
