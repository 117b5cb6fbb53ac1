/* What all kernels share. */
#ifndef TL_RT_KERNEL_H
#define TL_RT_KERNEL_H

#include "parallel.h"

#include <stddef.h>
#include <stdint.h>

/* Generated code makes the runtime private to its one file, by defining this as `static`. */
#ifndef TL_RT
#define TL_RT
#endif

/* Where a kernel runs. Thread t owns `scratch_stride` bytes at `scratch + t * scratch_stride`,
 * aligned to 64. `parallel.run` may be NULL when there is one thread. */
typedef struct {
  tl_parallel parallel;
  char *scratch;
  size_t scratch_stride;
} tl_rt_machine;

/* Runs the tasks, on the calling thread alone if there is one task or one thread. */
static inline void tl_rt_spread(const tl_rt_machine *machine, tl_task *task, void *job,
                                int64_t count) {
  if (count > 1 && machine->parallel.threads > 1) {
    machine->parallel.run(machine->parallel.self, task, job, count);
    return;
  }
  for (int64_t index = 0; index < count; index++) task(job, index, 0);
}

/* A finished block of a kernel's result: element (row + i, column + j) of matrix `batch` is
 * `values[i * stride + j]`. `column` is a multiple of 16, and so is `columns` unless the block
 * reaches the last column. `stride` is positive, and at most TL_RT_STRIDE_SLACK more than the
 * columns of the whole result, which lets generated code index a tile with 32 bits. */
enum { TL_RT_STRIDE_SLACK = 1024 };
typedef struct {
  const float *values;
  int64_t stride, batch, row, rows, column, columns;
} tl_rt_tile;

/* A kernel never writes its result. It hands each element over exactly once, while it is in the
 * cache, and generated code adds the bias, applies the activation and stores. */
typedef struct {
  void (*finish)(const void *args, const tl_rt_tile *tile);
  const void *args;
} tl_rt_epilogue;

#endif
