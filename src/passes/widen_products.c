/* widen-products: computes each MatMul and Conv of 16-bit reals in f32, for which there are tuned
 * kernels. Their formulas sum in f32 and round once anyway, so results stay as they were. */
#include "passes/forward_rewrite.h"
#include "passes/passes.h"

static tl_pending widen(tl_rewrite *rewrite) {
  tl_call *call = &rewrite->call;
  tl_dtype dtype = tl_out(call)->dtype;
  if (dtype != TL_F16 && dtype != TL_BF16) return (tl_pending){0};
  tl_op_parts parts = tl_parts(call->module, call->op);
  tl_value operands[3] = {0};
  for (size_t i = 0; i < parts.operand_count; i++) {
    if (tl_has_arg(call, i)) operands[i] = tl_emit_cast(call, tl_arg_value(call, i), TL_F32);
  }
  parts.operands = operands;
  tl_value wide = tl_place_and_infer(call, tl_new_op(call->module, &parts));
  return (tl_pending){.value = tl_emit_cast(call, wide, dtype)};
}

bool tl_widen_products(tl_module *module, const tl_pass_options *options) {
  (void)options;
  static const tl_rewrite_rule rule = {widen};
  tl_offer_rule(module, TL_MatMul, "widen-products", &rule);
  tl_offer_rule(module, TL_Conv, "widen-products", &rule);
  tl_rewrite_forward(module, "widen-products", NULL, NULL);
  return true;
}
