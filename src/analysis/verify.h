/* The verifier, which checks what every pass must keep true. */
#ifndef TL_ANALYSIS_VERIFY_H
#define TL_ANALYSIS_VERIFY_H

#include "ir/ir.h"

/* Each value has a type and is used only in its scope, in types as well, and each op has the
 * parts that its code asks for. */
bool tl_verify(tl_module *module);

#endif
