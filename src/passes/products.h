/* Questions that the passes around MatMul and Conv share. */
#ifndef TL_PASSES_PRODUCTS_H
#define TL_PASSES_PRODUCTS_H

#include "ir/ir.h"

/* Whether `value` is a matrix product or a Conv, or at most `depth` pointwise ops after one. */
bool tl_follows_product(tl_module *module, tl_value value, int depth);
/* Beyond this range a scaled weight may overflow, or become subnormal, which is also slow. */
bool tl_is_moderate(const tl_tensor *factor, bool only_positive);

#endif
