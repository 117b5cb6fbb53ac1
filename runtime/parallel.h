/* How generated code spreads work over threads. This file is copied into every model's header. */
#ifndef TENLO_PARALLEL_H
#define TENLO_PARALLEL_H

#include <stdint.h>

/* One piece of a job. `thread` is below tl_parallel.threads, and no two pieces that run at the
 * same time have the same one. */
typedef void tl_task(void *job, int64_t index, int thread);

/* `run` calls `task` once for each index in [0, count), and returns when all have ended. */
typedef struct {
  void (*run)(void *self, tl_task *task, void *job, int64_t count);
  void *self;
  int threads;
} tl_parallel;

#endif
