/* What has no size in advance: late tensors, closures, references and the frames of calls.
 *
 * Each is an object from the caller's allocator, with a count of its holders. The run lists them
 * all, and frees what is left when it ends. So a failure only has to return, and a cycle through a
 * reference lasts no longer than the run. */
#ifndef TL_RT_HEAP_H
#define TL_RT_HEAP_H

#include "launch.h"
#include "routine.h"

enum { TL_RT_DEEPEST_CALL = 100000 };
#define TL_RT_TOO_DEEP "the recursion is too deep, and has reached the limit"

typedef struct tl_rt_object tl_rt_object;
typedef struct tl_rt_frame tl_rt_frame;

/* Runs the function of the newest frame until it calls, returns or fails. */
typedef void tl_rt_code(tl_rt_run *run, tl_rt_frame *frame);

/* A value is a row of slots. A tensor has one for its data and then one for each axis, a tuple has
 * those of its fields, a sequence has two, and all else has one. */
typedef struct {
  union {
    int64_t number;
    void *data;
    const struct tl_rt_function *function;
  };
  tl_rt_object *owner; /* that this slot holds, or NULL */
} tl_rt_slot;

typedef struct tl_rt_function {
  tl_rt_code *code;
  size_t slot_count;
} tl_rt_function;

struct tl_rt_object {
  _Alignas(max_align_t) tl_rt_object *previous;
  tl_rt_object *next;
  size_t holders;
  size_t slot_count; /* that follow it, and that it lets go of when it ends */
};

/* Calls use no C stack, so their depth does not depend on how much the thread has. */
struct tl_rt_frame {
  const tl_rt_function *function;
  tl_rt_frame *caller;
  tl_rt_slot *results;
  int resume; /* where the function goes on: 0, or the number of the call that it made */
  tl_rt_slot slots[];
};

static inline tl_rt_slot tl_rt_number(int64_t number) { return (tl_rt_slot){.number = number}; }
/* Of memory that outlasts all its uses. */
static inline tl_rt_slot tl_rt_borrow(const void *data) {
  return (tl_rt_slot){.data = (void *)data};
}
static inline tl_rt_slot *tl_rt_fields(tl_rt_slot record) { return record.data; }

static inline void tl_rt_hold(tl_rt_slot *to, const tl_rt_slot *from, size_t count) {
  for (size_t i = 0; i < count; i++) {
    to[i] = from[i];
    if (to[i].owner) to[i].owner->holders++;
  }
}
TL_RT void tl_rt_release(tl_rt_run *run, const tl_rt_slot *slots, size_t count);

/* Those of the following that return false or NULL have failed the run. `place` starts the message.
 */
TL_RT bool tl_rt_new_tensor(tl_rt_run *run, tl_rt_slot *out, int64_t bytes, const char *place);
/* The same with the slots of its axes. */
TL_RT bool tl_rt_new_value(tl_rt_run *run, tl_rt_slot *out, const tl_model_tensor *type,
                           const char *place);
/* The caller fills all its fields. */
TL_RT bool tl_rt_new_record(tl_rt_run *run, tl_rt_slot *out, int64_t count, const char *place);
/* Adds a frame, and returns where the caller puts the arguments. */
TL_RT tl_rt_slot *tl_rt_call(tl_rt_run *run, const tl_rt_function *function, tl_rt_slot *results,
                             const char *place);
/* `outputs` have their element types and ranks, and `out` gets their slots. */
TL_RT bool tl_rt_run_routine(tl_rt_run *run, tl_rt_routine *routine, const tl_rt_operands *given,
                             tl_rt_slot *out, const char *place);

/* A routine that needs the run, or takes or gives more than tensors. It has one result. `in` has
 * the slots of the operands that are not left out, whose elements may lie at any address, and keeps
 * hold of no memory that is merely borrowed. */
typedef bool tl_rt_slot_routine(tl_rt_run *run, const tl_rt_slot *in, tl_rt_slot *out,
                                const int64_t *numbers, const char *place);
/* Fails the run with "PLACE: CAUSE", and one number if it has a `name`. Returns false. */
TL_RT bool tl_rt_fail_at(tl_rt_run *run, tl_model_status status, const char *place,
                         const char *cause, const char *name, int64_t number);

/* One axis of a cast. */
TL_RT bool tl_rt_same_size(tl_rt_run *run, int64_t found, int64_t expected, const char *cause);
/* The same as tl_rt_call for a closure, whose first field is its function and whose others are what
 * it captured. It returns where the arguments go. */
TL_RT tl_rt_slot *tl_rt_apply(tl_rt_run *run, const tl_rt_slot *closure, tl_rt_slot *results,
                              const char *place);

TL_RT void tl_rt_return(tl_rt_run *run);
/* Runs frames until none is left, or the run fails. */
TL_RT bool tl_rt_finish_calls(tl_rt_run *run);

/* The tensor in these slots. It lacks the last axes if their sizes are -1. */
TL_RT tl_model_value tl_rt_value_at(const tl_rt_slot *slots, int element_type, int rank);
/* An int or a bool, which is little-endian. */
static inline tl_model_value tl_rt_scalar_at(tl_rt_slot *slot, int element_type) {
  return (tl_model_value){{NULL, element_type, 0, {0}, tl_rt_element_size(element_type)},
                          &slot->number};
}
/* Hands a copy of a late output to the caller. */
TL_RT void tl_rt_deliver(tl_rt_run *run, size_t position, const char *name, tl_model_value value);

/* Before and after a run. `results` is the number of outputs if any is late, and else 0. */
TL_RT void tl_rt_clear_results(const tl_model_call *call, size_t results);
TL_RT void tl_rt_close_heap(tl_rt_run *run, size_t results);

#endif
