/* Products whose operands are bytes that stand for reals, which two passes make. */
#ifndef TL_PASSES_INTEGER_PRODUCTS_H
#define TL_PASSES_INTEGER_PRODUCTS_H

#include "ops/compose.h"

/* scale * (data - zero_point), where the last may be none. */
typedef struct {
  tl_value data, scale, zero_point;
  /* For an input that has had an offset taken off: its product with the weights' bytes. */
  tl_value missing;
} tl_quantised;

/* Whether the kernel for bytes can stand in for a MatMul, a Gemm or a Conv. Gives the axis of the
 * weights that counts the outputs. */
bool tl_has_byte_form(tl_call *call, int *out_axis);

/* What such an op gives for these operands, by MatMulInteger or ConvInteger. The input has one
 * scale, unless it has `missing`, and the weights one, or one for each output. A transposed matrix
 * has a row for each. */
tl_value tl_emit_integer_product(tl_call *call, int opset, tl_quantised input, tl_quantised weights,
                                 bool is_transposed);

#endif
