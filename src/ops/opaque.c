/* Opaque stands for a node that tenlo only carries from one file to another. Inference gives its
 * results their declared types, and no model that has one is run. */
#include "ir/regions.h"
#include "ops/call.h"

void tl_opaque_rule(tl_call *call) {
  tl_reject(call, "unsupported: it stands for a node of an ONNX file");
}

/* For all that is known, it draws random numbers. */
const tl_routine tl_opaque_routine = {.effects = TL_ALLOCATES};
