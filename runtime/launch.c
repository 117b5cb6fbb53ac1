#include "launch.h"

#include <string.h>

TL_RT void tl_rt_say(tl_model_error *error, const char *text) {
  size_t used = strlen(error->message), room = sizeof error->message - 1 - used;
  size_t length = strlen(text) < room ? strlen(text) : room;
  memcpy(error->message + used, text, length);
  error->message[used + length] = '\0';
}

static void tl_rt_say_number(tl_model_error *error, int64_t number) {
  char digits[24] = {0}, *at = digits + sizeof digits - 1;
  uint64_t rest = number < 0 ? 0 - (uint64_t)number : (uint64_t)number;
  do *--at = (char)('0' + rest % 10);
  while (rest /= 10);
  if (number < 0) *--at = '-';
  tl_rt_say(error, at);
}

TL_RT tl_model_status tl_rt_refuse(tl_model_error *error, tl_model_status status,
                                   const char *cause) {
  if (!error) return status;
  error->message[0] = '\0';
  tl_rt_say(error, cause);
  return status;
}

TL_RT tl_model_status tl_rt_bad_dims(tl_model_error *error, const char *cause,
                                     const char *const *names, const int64_t *dims, int count) {
  tl_rt_refuse(error, TL_MODEL_BAD_DIMS, cause);
  for (int i = 0; error && i < count; i++) {
    tl_rt_say(error, i ? ", " : "; here ");
    tl_rt_say(error, names[i]);
    tl_rt_say(error, " = ");
    tl_rt_say_number(error, dims[i]);
  }
  return TL_MODEL_BAD_DIMS;
}

__attribute__((noinline, cold)) TL_RT void tl_rt_fail(tl_rt_run *run, tl_model_status status,
                                                      const char *cause, const char *const *names,
                                                      const int64_t *numbers, int count) {
  if (atomic_exchange(&run->failed, true)) return;
  run->failure = status;
  tl_rt_bad_dims(run->error, cause, names, numbers, count);
}

TL_RT void tl_rt_bad_index(const tl_rt_arg *args, const char *what, int64_t index, int64_t size) {
  tl_model_error *error = args[0].run->error;
  if (atomic_exchange(&args[0].run->failed, true)) return;
  args[0].run->failure = TL_MODEL_BAD_INPUT;
  if (!error) return;
  tl_rt_refuse(error, TL_MODEL_BAD_INPUT, what);
  tl_rt_say(error, ": index ");
  tl_rt_say_number(error, index);
  tl_rt_say(error, " is out of range for an axis of size ");
  tl_rt_say_number(error, size);
}

TL_RT tl_rt_weights_header tl_rt_header_for(uint64_t fingerprint, uint64_t size) {
  return (tl_rt_weights_header){
      {'T', 'E', 'N', 'L', 'O', 'W', 'T', 'S'}, TL_RT_WEIGHTS_VERSION, fingerprint, size};
}

static const char *tl_rt_weights_fault(const tl_model_call *call, tl_rt_weights_header expected) {
  tl_rt_weights_header found;
  if (!call->weights || call->weights_size < sizeof found) return "the weights are missing";
  if ((uintptr_t)call->weights % TL_MODEL_ALIGNMENT)
    return "the weights are not aligned to 64 bytes";
  memcpy(&found, call->weights, sizeof found);
  if (memcmp(found.magic, expected.magic, sizeof found.magic) != 0)
    return "this is not a weight file";
  if (found.version != expected.version) return "the weight file has another format version";
  if (found.fingerprint != expected.fingerprint || found.size != expected.size) {
    return "the weights were not compiled together with this code";
  }
  return call->weights_size < expected.size ? "the weight file is truncated" : NULL;
}

TL_RT tl_model_status tl_rt_check_weights(const tl_model_call *call, tl_rt_weights_header expected,
                                          tl_model_error *error) {
  const char *fault = tl_rt_weights_fault(call, expected);
  return fault ? tl_rt_refuse(error, TL_MODEL_BAD_WEIGHTS, fault) : TL_MODEL_OK;
}

TL_RT int tl_rt_threads_of(const tl_model_call *call) {
  return call->parallel.run && call->parallel.threads > 1 ? call->parallel.threads : 1;
}

TL_RT tl_model_status tl_rt_start(tl_rt_run *run, tl_rt_weights_header expected, size_t needed,
                                  size_t scratch) {
  const tl_model_call *call = run->call;
  if (tl_rt_check_weights(call, expected, run->error)) return TL_MODEL_BAD_WEIGHTS;
  if (call->workspace_size < needed || (needed && !call->workspace)) {
    return tl_rt_refuse(run->error, TL_MODEL_BAD_MEMORY,
                        "the workspace is too small for these dimensions and threads");
  }
  if ((uintptr_t)call->workspace % TL_MODEL_ALIGNMENT) {
    return tl_rt_refuse(run->error, TL_MODEL_BAD_MEMORY,
                        "the workspace is not aligned to 64 bytes");
  }
  run->machine = (tl_rt_machine){.parallel = call->parallel, .scratch_stride = scratch};
  run->machine.parallel.threads = tl_rt_threads_of(call);
  if (scratch) {
    run->machine.scratch =
        (char *)call->workspace + needed - scratch * (size_t)tl_rt_threads_of(call);
  }
  return TL_MODEL_OK;
}

__attribute__((noinline)) TL_RT void tl_rt_step(tl_rt_launcher *launch, const tl_rt_arg *args,
                                                const char *label, int64_t flops, int64_t bytes) {
  tl_rt_run *run = args[0].run;
  if (atomic_load(&run->failed)) return;
  launch(args);
  tl_rt_report_step(run, label, flops, bytes);
}

typedef struct {
  tl_rt_range_body *body;
  const tl_rt_arg *args;
  int64_t count, length;
} tl_rt_range_job;

static void tl_rt_range_task(void *job, int64_t index, int thread) {
  (void)thread;
  const tl_rt_range_job *ranges = job;
  int64_t begin = index * ranges->length, rest = ranges->count - begin;
  ranges->body(ranges->args, begin, begin + (rest < ranges->length ? rest : ranges->length));
}

__attribute__((noinline)) TL_RT void tl_rt_ranges(tl_rt_range_body *body, const tl_rt_arg *args,
                                                  int64_t count, int64_t cost, int64_t grain) {
  /* A task should take some microseconds, and a few for each thread even out the load. */
  enum { LEAST_TASK_COST = 1 << 16, TASKS_PER_THREAD = 4 };
  if (count <= 0) return;
  const tl_rt_machine *machine = &args[0].run->machine;
  int threads = machine->parallel.threads;
  int64_t length = threads > 1 ? (count - 1) / ((int64_t)threads * TASKS_PER_THREAD) + 1 : count;
  if (cost > 0 && length < LEAST_TASK_COST / cost) length = LEAST_TASK_COST / cost;
  length = (length + grain - 1) / grain * grain;
  tl_rt_range_job job = {body, args, count, length};
  tl_rt_spread(machine, tl_rt_range_task, &job, (count - 1) / length + 1);
}
