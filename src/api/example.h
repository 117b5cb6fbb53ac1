/* The input contract at given sizes, and making up sizes that meet it. */
#ifndef TL_API_EXAMPLE_H
#define TL_API_EXAMPLE_H

#include "api/model.h"

/* From the variable of each dimension of "main" to its position, plus 1. The caller frees it. */
tl_map tl_dim_positions(tl_module *module);

typedef struct {
  tl_module *module;
  tl_map dim_by_var;
  int64_t *dims;
} tl_sizing;

/* False also if it overflows or divides by zero. */
bool tl_holds_at(tl_sizing *sizing, tl_expr condition);

/* Small sizes that satisfy the contract, or NULL if a short search finds none. They last as long as
 * the module. Each `variant` from 0 up starts from other sizes. */
const int64_t *tl_pick_dims(tl_module *module, int variant);
/* As tl_model_example_inputs, but in `arena`. */
bool tl_make_up_inputs(tl_model *model, int variant, tl_arena *arena, const tl_array **out_inputs,
                       size_t *out_count);

#endif
