/* The reference interpreter, which constant folding also uses. */
#ifndef TL_INTERP_INTERP_H
#define TL_INTERP_INTERP_H

#include "base/file.h"
#include "ir/ir.h"
#include "runtime/model.h"

/* Runs a typed function from tensors to tensors, with no generics but dimensions in all that it
 * calls: see passes/entry.h. The caller has checked the dimensions against the contract, and the
 * inputs against their types. Of `callbacks` it takes `print`, `user` and `seed`. The outputs'
 * arrays are allocated in `arena`. */
bool tl_interpret(tl_module *module, tl_op def, const int64_t *dims, const tl_tensor *inputs,
                  const tl_model_call *callbacks, tl_arena *arena, tl_tensor *out_outputs);

struct tl_activation;

/* Sees each value in its frame (interp/machine.h), just after it has been computed. */
typedef struct tl_observer {
  void (*see)(void *user, const struct tl_activation *frame, tl_value value);
  void *user;
} tl_observer;

/* The same with an observer, which may be NULL. */
bool tl_observe(tl_module *module, tl_op def, const int64_t *dims, const tl_tensor *inputs,
                const tl_model_call *callbacks, const tl_observer *observer, tl_arena *arena,
                tl_tensor *out_outputs);

/* Whether `op` is an operator whose operands all have the `constant` fact, and whose results have
 * fixed shapes with at most `limit` elements, in a place that may be reached. */
bool tl_can_fold(tl_module *module, tl_op op, int64_t limit);
/* Gives the results of such an op the `constant` fact, unless it traps: then it is left to do so
 * when it runs. `spill` may be NULL. */
void tl_fold(tl_module *module, tl_op op, tl_spill *spill);

#endif
