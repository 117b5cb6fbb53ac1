/* Matches the user's arrays with a model's inputs, and finds the dimensions that they imply. */
#ifndef TL_API_BIND_H
#define TL_API_BIND_H

#include "api/model.h"

typedef struct {
  const tl_model *model;
  tl_module *module;
  tl_op def;
  size_t dim_count, input_count;
  struct tl_input_role *roles; /* for each input in the file */
  tl_map dim_by_var;           /* to its position, plus 1 */
  struct tl_axis *sources;     /* where each dimension got its size */
  /* What tl_bind finds, in the function's order. */
  int64_t *dims;
  tl_tensor *inputs;
} tl_binding;

/* `module` has been made from the model as it is now. */
tl_binding tl_new_binding(tl_arena *arena, const tl_model *model, tl_module *module);
void tl_free_binding(tl_binding *binding);

/* Checks all that a run assumes of its inputs, the contract included. */
bool tl_bind(tl_binding *binding, const tl_array *arrays, size_t count);

/* The position of the dimension that `expr` is, or -1. */
ptrdiff_t tl_dim_position(const tl_binding *binding, tl_expr expr);
/* Computes an expression from `dims`. Fails, with no message, as tl_evaluate does. */
bool tl_evaluate_bound(tl_binding *binding, tl_expr expr, int64_t *out_value);

#endif
