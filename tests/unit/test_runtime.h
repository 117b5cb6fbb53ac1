/* What the kernel tests share: seeded data, buffers of exact size, and a run that collects a
 * kernel's tiles at several thread counts and compares them with a reference. */
#ifndef TL_TEST_RUNTIME_H
#define TL_TEST_RUNTIME_H

#include "runtime/gemm.h"
#include "runtime/pack.h"

#include <math.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

static uint64_t seed = 1;

/* From `low` to `high`, both included. */
static inline int64_t pick(int64_t low, int64_t high) {
  seed = seed * 6364136223846793005u + 1442695040888963407u;
  return low + (int64_t)(seed >> 33) % (high - low + 1);
}

/* Aligned to 64, and full of NaN, so that a read of what was never written shows. Inlined, it draws
 * a false warning from gcc 12. */
static __attribute__((noinline, unused)) void *poisoned(size_t size) {
  void *memory;
  if (posix_memalign(&memory, 64, size ? size : 1) != 0) abort();
  return memset(memory, 0xff, size);
}

static inline float *random_floats(int64_t count) {
  float *values = poisoned((size_t)count * sizeof(float));
  for (int64_t i = 0; i < count; i++) values[i] = (float)pick(-100000, 100000) / 100000;
  return values;
}

typedef enum { ROW_MAJOR, TRANSPOSED, SCATTERED } storage;

/* With gaps between the rows, and shared along some batch axes. The caller frees `data`. */
static inline tl_rt_matrix random_matrix(const int64_t *batches, int64_t rows, int64_t columns,
                                         storage order) {
  tl_rt_matrix m = {.row_stride = columns + pick(0, 3), .column_stride = 1};
  if (order == TRANSPOSED) m = (tl_rt_matrix){.row_stride = 1, .column_stride = rows + pick(0, 3)};
  if (order == SCATTERED) m = (tl_rt_matrix){.row_stride = 2 * columns + 1, .column_stride = 2};
  int64_t size =
      rows && columns ? (rows - 1) * m.row_stride + (columns - 1) * m.column_stride + 1 : 0;
  for (int axis = 0; axis < TL_RT_BATCH_RANK; axis++) {
    if (pick(0, 3) == 0) continue;
    m.batch_strides[axis] = size;
    m.batch_repeats[axis] = pick(0, 2);
    size *= batches[axis];
  }
  m.data = random_floats(size);
  return m;
}

static inline const float *matrix_of(const tl_rt_matrix *m, const int64_t *batches, int64_t batch) {
  int64_t at[] = {batch / batches[2] / batches[1], batch / batches[2] % batches[1],
                  batch % batches[2]};
  const float *data = m->data;
  for (int axis = 0; axis < TL_RT_BATCH_RANK; axis++)
    data +=
        at[axis] / (m->batch_repeats[axis] ? m->batch_repeats[axis] : 1) * m->batch_strides[axis];
  return data;
}

typedef struct {
  int64_t batches, rows, columns;
  float *values;
  uint8_t *seen;
} result;

static inline void collect(const void *args, const tl_rt_tile *tile) {
  const result *r = args;
  assert_true(tile->batch >= 0 && tile->batch < r->batches);
  assert_true(tile->row >= 0 && tile->rows > 0 && tile->row + tile->rows <= r->rows);
  assert_true(tile->column >= 0 && tile->columns > 0 && tile->column + tile->columns <= r->columns);
  assert_true(tile->stride > 0 && tile->stride <= r->columns + TL_RT_STRIDE_SLACK);
  assert_true(tile->column % 16 == 0);
  assert_true(tile->columns % 16 == 0 || tile->column + tile->columns == r->columns);
  for (int64_t i = 0; i < tile->rows; i++) {
    int64_t at = (tile->batch * r->rows + tile->row + i) * r->columns + tile->column;
    for (int64_t j = 0; j < tile->columns; j++) {
      memcpy(&r->values[at + j], &tile->values[i * tile->stride + j], sizeof(float));
      r->seen[at + j]++;
    }
  }
}

/* Stands in for a pool of any size: backwards, and with changing thread numbers. */
static inline void run_backwards(void *self, tl_task *task, void *job, int64_t count) {
  while (count-- > 0) task(job, count, (int)(count % *(int *)self));
}

typedef struct {
  void (*run)(const tl_rt_machine *machine, void *args);
  void *args;
  tl_rt_epilogue *epilogue; /* within `args` */
  size_t scratch;
  int64_t batches, rows, columns;
} kernel_call;

static inline float *run_on(const kernel_call *call, int threads) {
  size_t count = (size_t)(call->batches * call->rows * call->columns);
  result r = {call->batches, call->rows, call->columns, poisoned(count * sizeof(float)),
              memset(poisoned(count), 0, count)};
  assert_true(call->scratch % 64 == 0);
  tl_rt_machine machine = {{threads > 1 ? run_backwards : NULL, &threads, threads},
                           poisoned(call->scratch * (size_t)threads),
                           call->scratch};
  *call->epilogue = (tl_rt_epilogue){collect, &r};
  call->run(&machine, call->args);
  *call->epilogue = (tl_rt_epilogue){0};
  for (size_t i = 0; i < count; i++)
    if (r.seen[i] != 1) fail_msg("element %zu was handed over %d times", i, r.seen[i]);
  free(machine.scratch);
  free(r.seen);
  return r.values;
}

/* The result is within `tolerance` of `expected`, and the same bit for bit on more threads. */
static inline void check_kernel(const kernel_call *call, const double *expected, double tolerance) {
  float *alone = run_on(call, 1), *shared = run_on(call, (int)pick(2, 16));
  for (int64_t i = 0; i < call->batches * call->rows * call->columns; i++) {
    bool close = isnan(expected[i])
                     ? isnan(alone[i])
                     : alone[i] == expected[i] || fabs(alone[i] - expected[i]) <= tolerance;
    if (!close || !(alone[i] == shared[i] || (isnan(alone[i]) && isnan(shared[i])))) {
      fail_msg("element %lld of %lld x %lld x %lld is %.9g, or %.9g with threads, and not %.9g",
               (long long)i, (long long)call->batches, (long long)call->rows,
               (long long)call->columns, alone[i], shared[i], expected[i]);
    }
  }
  free(alone);
  free(shared);
}

#endif
