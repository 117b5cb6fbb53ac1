/* What the files of the interpreter share. It keeps values, objects and calls as generated code
 * does (runtime/heap.h), so both have the same limits, and neither recurses for a call. */
#ifndef TL_INTERP_MACHINE_H
#define TL_INTERP_MACHINE_H

#include "ir/storage.h"
#include "runtime/heap.h"

typedef struct {
  tl_rt_run run; /* first, so that the runtime's calls lead back here */
  tl_module *module;
  tl_arena arena;
  tl_model_call allocator;
  const tl_model_call *callbacks;
  const struct tl_observer *observer;
  tl_model_error error;
  TL_LIST(struct tl_prepared *) functions;
  TL_LIST(const void *) notes;
  tl_map function_of, note_of; /* an op to its place in those, from 1 */
  /* An operator's formula or composition is built once, however often it runs. */
  TL_LIST(tl_region) built;
  tl_map built_for;
} tl_machine;

typedef struct tl_prepared {
  tl_rt_function function; /* first, as above */
  tl_op op;
  tl_storage storage;
} tl_prepared;

/* One frame, while it is the newest. */
typedef struct tl_activation {
  tl_machine *machine;
  tl_module *module;
  tl_storage *storage;
  tl_rt_slot *slots;
} tl_activation;

static inline tl_rt_slot *tl_slots(const tl_activation *self, tl_value value) {
  return self->slots + tl_slot_of(self->storage, value);
}
static inline tl_region tl_built_for(const tl_machine *machine, tl_op op) {
  return (tl_region){tl_map_get(&machine->built_for, op.index)};
}
static inline const void *tl_note_on(const tl_machine *machine, tl_op op) {
  return machine->notes.items[tl_map_get(&machine->note_of, op.index) - 1];
}

/* values.c. Those that return false have failed the run. */

/* What an op needs each time that it runs. */
const void *tl_make_note(tl_machine *machine, tl_op op);
void tl_set_tensor(tl_rt_slot *slots, const tl_tensor *tensor);
/* Puts the value in `to`, and returns the slot after it. */
tl_rt_slot *tl_hold_value(const tl_activation *self, tl_rt_slot *to, tl_value value);
bool tl_compute_int(tl_activation *self, tl_op op, tl_expr expr, int64_t *out_value);
/* Runs an op that has no region of its own and calls nothing. */
bool tl_run_simple_op(tl_activation *self, tl_op op);

#endif
