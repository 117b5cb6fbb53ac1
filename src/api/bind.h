/* Matches the user's arrays with a model's inputs, and finds the dimensions that they imply. */
#ifndef TL_API_BIND_H
#define TL_API_BIND_H

#include "api/model.h"

typedef struct {
  tl_context *context;
  const tl_rt_interface *interface;
  const char **names;      /* of the inputs, and then of the absent ones */
  tl_dict input_by_name;   /* to its position there, plus 1 */
  struct tl_axis *sources; /* where each dimension got its size */
  /* What tl_bind finds, in the interface's order. */
  int64_t *dims;
  tl_tensor *inputs;
} tl_binding;

tl_binding tl_new_binding(tl_arena *arena, const tl_rt_interface *interface);
void tl_free_binding(tl_binding *binding);

/* In `names`. Fails, listing the inputs, if there is none of that name. */
bool tl_bound_position(const tl_binding *binding, const char *name, size_t *out_position);
/* Checks all that a run assumes of its inputs, but for the contract. */
bool tl_bind(tl_binding *binding, const tl_array *arrays, size_t count);
/* Compiled code does this for itself, and in the same words. */
bool tl_check_contract(const tl_binding *binding, tl_module *module);

#endif
