#include "passes/products.h"

#include "ops/table.h"

#include <math.h>

bool tl_follows_product(tl_module *module, tl_value value, int depth) {
  tl_op op = tl_definer(module, value);
  if (tl_is_operator(module, op, TL_MatMul) || tl_is_operator(module, op, TL_Conv) ||
      tl_is_operator(module, op, TL_ByteMatMul))
    return true;
  if (!depth || !tl_is_pointwise(tl_row_of(module, op))) return false;
  return tl_follows_product(module, tl_operand(module, op, 0), depth - 1) ||
         tl_follows_product(module, tl_operand(module, op, 1), depth - 1);
}

bool tl_is_moderate(const tl_tensor *factor, bool only_positive) {
  for (int64_t i = 0; i < tl_element_count(factor); i++) {
    double number = tl_load_number(factor->dtype, factor->data, i).real;
    if (!(fabs(number) >= 0x1p-30 && fabs(number) <= 0x1p30)) return false;
    if (only_positive && number < 0) return false;
  }
  return true;
}
