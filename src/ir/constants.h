/* Constants whose elements are kept outside the text. */
#ifndef TL_IR_CONSTANTS_H
#define TL_IR_CONSTANTS_H

#include "ir/ir.h"

/* A hash of the elements, by which text names them. */
uint64_t tl_digest(const tl_tensor *tensor);
/* A constant of which only the type and the digest are known, so that it has no `constant` fact
 * and its program cannot run. Not yet placed. */
tl_op tl_new_absent_constant(tl_module *module, const tl_tensor *tensor, uint64_t digest);
/* Of either kind of constant. */
uint64_t tl_constant_digest(const tl_module *module, tl_op op);

#endif
