/* What generated functions stand on: checking a call, running its steps, and reporting. */
#ifndef TL_RT_LAUNCH_H
#define TL_RT_LAUNCH_H

#include "kernel.h"
#include "model.h"

#include <stdatomic.h>
#include <stdbool.h>

#if defined(__FAST_MATH__) || __FINITE_MATH_ONLY__
#error "this code is wrong under -ffast-math, -Ofast or -ffinite-math-only; add -fno-fast-math"
#elif __BYTE_ORDER__ != __ORDER_LITTLE_ENDIAN__
#error "the weights are little-endian, and so must the target be"
#endif

enum { TL_RT_WEIGHTS_VERSION = 1 };

/* The start of a weight file, little-endian. */
typedef struct {
  char magic[8];
  uint64_t version;
  uint64_t fingerprint; /* ties the file to the code that was compiled with it */
  uint64_t size;        /* of the whole file */
} tl_rt_weights_header;

TL_RT tl_rt_weights_header tl_rt_header_for(uint64_t fingerprint, uint64_t size);
/* It reads only their header. */
TL_RT tl_model_status tl_rt_check_weights(const tl_model_call *call, tl_rt_weights_header expected,
                                          tl_model_error *error);

/* One run of a model. */
typedef struct {
  const tl_model_call *call;
  tl_model_error *error;
  tl_rt_machine machine;
  atomic_bool failed;
  tl_model_status failure;
  struct tl_rt_object *objects; /* see heap.h */
  struct tl_rt_frame *frame;
  int64_t depth;
  uint64_t draws; /* of random tensors, so far */
} tl_rt_run;

/* A step's arguments. The first is always the run. */
typedef union {
  tl_rt_run *run;
  const void *in;
  void *out;
  int64_t index;
} tl_rt_arg;

typedef void tl_rt_launcher(const tl_rt_arg *args);
typedef void tl_rt_range_body(const tl_rt_arg *args, int64_t begin, int64_t end);

TL_RT int tl_rt_threads_of(const tl_model_call *call);
/* Checks the weights and the workspace. The threads' scratch memory is at the end of the `needed`
 * bytes. */
TL_RT tl_model_status tl_rt_start(tl_rt_run *run, tl_rt_weights_header expected, size_t needed,
                                  size_t scratch);
/* Does nothing once a step has failed. */
TL_RT void tl_rt_step(tl_rt_launcher *launch, const tl_rt_arg *args, const char *label,
                      int64_t flops, int64_t bytes);
static inline void tl_rt_report_step(const tl_rt_run *run, const char *label, int64_t flops,
                                     int64_t bytes) {
  if (run->call->after_step)
    run->call->after_step(run->call->user, &(tl_model_step){label, flops, bytes});
}
/* Covers [0, count) with ranges that begin at multiples of `grain`. `cost` is about how many
 * operations one index takes, and decides whether threads are worth waking. */
TL_RT void tl_rt_ranges(tl_rt_range_body *body, const tl_rt_arg *args, int64_t count, int64_t cost,
                        int64_t grain);
/* Any thread may call this, and the first one's message is kept. */
TL_RT void tl_rt_bad_index(const tl_rt_arg *args, const char *what, int64_t index, int64_t size);

/* Appends to the message. They are put together by hand, so that a model needs no stdio. */
TL_RT void tl_rt_say(tl_model_error *error, const char *text);
/* Sets the message, and returns the status. `error` may be NULL. */
TL_RT tl_model_status tl_rt_refuse(tl_model_error *error, tl_model_status status,
                                   const char *cause);
/* The same, with each dimension's name and value after the cause. */
TL_RT tl_model_status tl_rt_bad_dims(tl_model_error *error, const char *cause,
                                     const char *const *names, const int64_t *dims, int count);
/* Ends a run between its steps with such a message, unless it has failed already. */
TL_RT void tl_rt_fail(tl_rt_run *run, tl_model_status status, const char *cause,
                      const char *const *names, const int64_t *numbers, int count);
static inline bool tl_rt_has_failed(tl_rt_run *run) { return atomic_load(&run->failed); }

#endif
