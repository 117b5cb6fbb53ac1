#include "heap.h"

#include <string.h>

TL_RT bool tl_rt_fail_at(tl_rt_run *run, tl_model_status status, const char *place,
                         const char *cause, const char *name, int64_t number) {
  tl_model_error joined = {{0}};
  tl_rt_say(&joined, place);
  tl_rt_say(&joined, ": ");
  tl_rt_say(&joined, cause);
  tl_rt_fail(run, status, joined.message, &name, &number, name != NULL);
  return false;
}

static void *tl_rt_allocate(tl_rt_run *run, size_t header, int64_t bytes, const char *place) {
  const tl_model_call *call = run->call;
  if (!call->allocate || !call->free) {
    tl_rt_fail_at(run, TL_MODEL_BAD_MEMORY, place, "it needs the `allocate` and `free` callbacks",
                  NULL, 0);
    return NULL;
  }
  bool fits = bytes >= 0 && (uint64_t)bytes <= PTRDIFF_MAX - header;
  void *block = fits ? call->allocate(call->user, header + (size_t)bytes) : NULL;
  if (!block) tl_rt_fail_at(run, TL_MODEL_BAD_MEMORY, place, "cannot allocate", "bytes", bytes);
  return block;
}

static bool tl_rt_new_object(tl_rt_run *run, tl_rt_slot *out, int64_t bytes, size_t alignment,
                             const char *place) {
  tl_rt_object *object = tl_rt_allocate(run, sizeof *object + alignment - 1, bytes, place);
  if (!object) return false;
  *object = (tl_rt_object){.next = run->objects, .holders = 1};
  if (object->next) object->next->previous = object;
  run->objects = object;
  char *data = (char *)(object + 1);
  *out = (tl_rt_slot){.data = data + (-(uintptr_t)data & (alignment - 1)), .owner = object};
  return true;
}

/* A large tensor starts on a cache line, or each wide vector of it would lie in two. */
__attribute__((noinline)) TL_RT bool tl_rt_new_tensor(tl_rt_run *run, tl_rt_slot *out,
                                                      int64_t bytes, const char *place) {
  enum { LARGE = 1 << 13 };
  return tl_rt_new_object(run, out, bytes, bytes < LARGE ? 1 : TL_MODEL_ALIGNMENT, place);
}

TL_RT bool tl_rt_new_value(tl_rt_run *run, tl_rt_slot *out, const tl_model_tensor *type,
                           const char *place) {
  for (int axis = 0; axis < type->rank; axis++) out[1 + axis] = tl_rt_number(type->shape[axis]);
  return tl_rt_new_tensor(run, out, tl_rt_bytes_of(type), place);
}

/* With no padding, since tl_rt_release finds the fields just after the object. */
TL_RT bool tl_rt_new_record(tl_rt_run *run, tl_rt_slot *out, int64_t count, const char *place) {
  if (!tl_rt_new_object(run, out, tl_checked_mul(count, sizeof *out), 1, place)) return false;
  out->owner->slot_count = (size_t)count;
  return true;
}

/* Moves an object whose last holder this was from the run's list to `ended`. */
static void tl_rt_let_go(tl_rt_run *run, tl_rt_object *object, tl_rt_object **ended) {
  if (!object || --object->holders) return;
  *(object->previous ? &object->previous->next : &run->objects) = object->next;
  if (object->next) object->next->previous = object->previous;
  object->next = *ended;
  *ended = object;
}

/* It does not recurse, since closures can form a chain of any length. */
__attribute__((noinline)) TL_RT void tl_rt_release(tl_rt_run *run, const tl_rt_slot *slots,
                                                   size_t count) {
  tl_rt_object *ended = NULL;
  for (size_t i = 0; i < count; i++) tl_rt_let_go(run, slots[i].owner, &ended);
  while (ended) {
    tl_rt_object *object = ended;
    const tl_rt_slot *fields = (const tl_rt_slot *)(object + 1);
    ended = object->next;
    for (size_t i = 0; i < object->slot_count; i++) tl_rt_let_go(run, fields[i].owner, &ended);
    run->call->free(run->call->user, object);
  }
}

__attribute__((noinline)) TL_RT tl_rt_slot *
tl_rt_call(tl_rt_run *run, const tl_rt_function *function, tl_rt_slot *results, const char *place) {
  if (run->depth == TL_RT_DEEPEST_CALL) {
    tl_rt_fail_at(run, TL_MODEL_BAD_INPUT, place, TL_RT_TOO_DEEP, "depth", run->depth);
    return NULL;
  }
  tl_rt_slot memory;
  size_t bytes = sizeof(tl_rt_frame) + function->slot_count * sizeof(tl_rt_slot);
  /* With no padding, since tl_rt_return finds the object just before the frame. */
  if (!tl_rt_new_object(run, &memory, (int64_t)bytes, 1, place)) return NULL;
  tl_rt_frame *frame = memory.data;
  *frame = (tl_rt_frame){function, run->frame, results, 0};
  run->frame = frame;
  run->depth++;
  return frame->slots + 1;
}

/* The caller holds the closure until the call returns, so the frame only borrows its fields. */
__attribute__((noinline)) TL_RT tl_rt_slot *tl_rt_apply(tl_rt_run *run, const tl_rt_slot *closure,
                                                        tl_rt_slot *results, const char *place) {
  const tl_rt_slot *fields = tl_rt_fields(*closure);
  size_t captured = closure->owner->slot_count - 1;
  tl_rt_slot *slots = tl_rt_call(run, fields->function, results, place);
  if (!slots) return NULL;
  slots[-1] = *closure;
  memcpy(slots, fields + 1, captured * sizeof *slots);
  return slots + captured;
}

TL_RT bool tl_rt_same_size(tl_rt_run *run, int64_t found, int64_t expected, const char *cause) {
  static const char *const names[] = {"its size", "the expected size"};
  if (found != expected) {
    tl_rt_fail(run, TL_MODEL_BAD_INPUT, cause, names, (const int64_t[]){found, expected}, 2);
  }
  return found == expected;
}

__attribute__((noinline)) TL_RT void tl_rt_return(tl_rt_run *run) {
  tl_rt_slot memory = {.owner = (tl_rt_object *)(void *)run->frame - 1};
  run->frame = run->frame->caller;
  run->depth--;
  tl_rt_release(run, &memory, 1);
}

TL_RT bool tl_rt_finish_calls(tl_rt_run *run) {
  while (run->frame && !tl_rt_has_failed(run)) run->frame->function->code(run, run->frame);
  return !tl_rt_has_failed(run);
}

TL_RT tl_model_value tl_rt_value_at(const tl_rt_slot *slots, int element_type, int rank) {
  while (rank && slots[rank].number < 0) rank--;
  tl_model_value value = {{NULL, element_type, rank, {0}, 0}, slots[0].data};
  for (int axis = 0; axis < rank; axis++) value.type.shape[axis] = slots[1 + axis].number;
  value.type.bytes = (size_t)tl_rt_bytes_of(&value.type);
  return value;
}

TL_RT bool tl_rt_run_routine(tl_rt_run *run, tl_rt_routine *routine, const tl_rt_operands *given,
                             tl_rt_slot *out, const char *place) {
  tl_rt_working_memory working = {.machine = &run->machine};
  tl_rt_operands own = *given, *operands = &own;
  tl_rt_slot scratch = {0};
  own.working = &working;
  const char *fault = routine(operands);
  if (!fault && working.bytes) {
    if (!tl_rt_new_tensor(run, &scratch, working.bytes, place)) return false;
    working.data = scratch.data;
    fault = routine(operands);
  }
  for (size_t i = 0; !fault && i < operands->output_count; i++) {
    tl_model_value *output = &operands->outputs[i];
    if (!tl_rt_new_value(run, out, &output->type, place)) return false;
    output->data = out->data;
    out += 1 + output->type.rank;
  }
  if (!fault) fault = routine(operands);
  tl_rt_release(run, &scratch, 1);
  if (fault) tl_rt_fail_at(run, TL_MODEL_BAD_INPUT, place, fault, NULL, 0);
  return !fault;
}

TL_RT void tl_rt_deliver(tl_rt_run *run, size_t position, const char *name, tl_model_value value) {
  if (!run->call->results) {
    tl_rt_fail_at(run, TL_MODEL_BAD_MEMORY, name, "a late output needs `results`", NULL, 0);
  }
  if (tl_rt_has_failed(run)) return;
  void *copy = tl_rt_allocate(run, !value.type.bytes, (int64_t)value.type.bytes, name);
  if (copy && value.type.bytes) memcpy(copy, value.data, value.type.bytes);
  value.type.name = name;
  run->call->results[position] = (tl_model_value){value.type, copy};
}

TL_RT void tl_rt_clear_results(const tl_model_call *call, size_t results) {
  if (call->results) memset(call->results, 0, results * sizeof *call->results);
}

TL_RT void tl_rt_close_heap(tl_rt_run *run, size_t results) {
  const tl_model_call *call = run->call;
  while (run->objects) {
    tl_rt_object *object = run->objects;
    run->objects = object->next;
    call->free(call->user, object);
  }
  for (size_t i = 0; tl_rt_has_failed(run) && call->results && i < results; i++) {
    if (call->results[i].data) call->free(call->user, call->results[i].data);
    call->results[i].data = NULL;
  }
}
