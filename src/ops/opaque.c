/* Opaque stands for a node that tenlo only carries from one file to another. Inference gives its
 * results their declared types, and no model that has one is run. */
#include "ir/regions.h"
#include "ops/families.h"

void tl_opaque_rule(tl_call *call) {
  tl_reject(call, "unsupported: it stands for a node of an ONNX file");
}

/* For all that is known, it draws random numbers. */
const tl_routine tl_opaque_routine = {.effects = TL_ALLOCATES};

const tl_type *tl_rough_type(tl_module *module, tl_op op, size_t result) {
  static const tl_expr dims[TL_MAX_RANK];
  const tl_type *in = tl_type_of(module, tl_operand(module, op, 0));
  if (!in || in->kind != TL_TYPE_TENSOR) return NULL;
  switch (tl_parts(module, op).variant) {
  case TL_Range: return tl_tensor_type(module, in->dtype, 1, dims);
  case TL_MaxPool: return tl_tensor_type(module, result ? TL_I64 : in->dtype, in->rank, dims);
  case TL_AveragePool:
  case TL_Pad:
  case TL_Resize:
  case TL_ScatterElements:
  case TL_ScatterND:
  case TL_Slice:
  case TL_Upsample: return tl_tensor_type(module, in->dtype, in->rank, dims);
  default: return NULL;
  }
}
