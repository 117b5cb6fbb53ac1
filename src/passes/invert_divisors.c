/* invert-divisors: multiplies by the reciprocal of a constant, since a division can take longer
 * than the convolution before it. The last bit may change, so this is only done between a product,
 * whose rounding is not fixed anyway, and arithmetic that cannot turn that bit into a step. */
#include "ir/users.h"
#include "passes/forward_rewrite.h"
#include "passes/passes.h"
#include "passes/products.h"

enum { FARTHEST = 4 };

static bool feeds_arithmetic(tl_rewrite *rewrite) {
  static const tl_operator_id smooth[] = {TL_Add,  TL_Sub,    TL_Mul,        TL_Erf,      TL_Tanh,
                                          TL_Conv, TL_MatMul, TL_ReduceMean, TL_LeakyRelu};
  tl_module *module = rewrite->call.module;
  tl_user_list users = tl_users_of(rewrite->user, tl_result(module, rewrite->call.op, 0));
  size_t found = 0;
  for (size_t i = 0; i < users.count; i++) {
    for (size_t k = 0; k < TL_COUNT(smooth); k++)
      found += tl_is_operator(module, users.ops[i], smooth[k]);
  }
  return found == users.count;
}

static tl_pending invert(tl_rewrite *rewrite) {
  tl_call *call = &rewrite->call;
  const tl_tensor *divisor = tl_constant_of(call->module, tl_arg_value(call, 1));
  if (!divisor || divisor->dtype != TL_F32 || !tl_is_moderate(divisor, false) ||
      !tl_follows_product(call->module, tl_arg_value(call, 0), FARTHEST) ||
      !feeds_arithmetic(rewrite)) {
    return (tl_pending){0};
  }
  tl_value factor = TL_EMIT(call, Reciprocal, tl_arg_value(call, 1));
  return (tl_pending){.value = TL_EMIT(call, Mul, tl_arg_value(call, 0), factor)};
}

bool tl_invert_divisors(tl_module *module, const tl_pass_options *options) {
  (void)options;
  static const tl_rewrite_rule rule = {invert};
  tl_offer_rule(module, TL_Div, "invert-divisors", &rule);
  tl_users users = tl_find_users(module, module->top);
  tl_rewrite_forward(module, "invert-divisors", NULL, &users);
  tl_users_free(module, &users);
  return true;
}
