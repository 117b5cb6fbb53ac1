/* Runs programs/memory.tl with an allocator that counts, and that fails each allocation in turn. */
#include "model.h"

#include <assert.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef struct {
  long made, live, peak, failing;
} ledger;

static void *allocate(void *user, size_t size) {
  ledger *counts = user;
  assert(size);
  if (++counts->made == counts->failing) return NULL;
  if (++counts->live > counts->peak) counts->peak = counts->live;
  return malloc(size);
}

static void release(void *user, void *block) {
  ((ledger *)user)->live--;
  free(block);
}

static _Alignas(TL_MODEL_ALIGNMENT) char weights[1 << 12], workspace[1 << 12];
static size_t weights_size;

static tl_model_status run(int64_t rounds, ledger *counts, float *out_total) {
  const float x[] = {1, 0, -4, 5}, kept[] = {1, 5, 1, 5, 1, 5, 1, 5};
  const int64_t dims[] = {4};
  tl_model_tensor planned[MODEL_OUTPUT_COUNT];
  tl_model_value results[MODEL_OUTPUT_COUNT];
  tl_model_error error;
  tl_model_call call = {weights,
                        weights_size,
                        dims,
                        (const void *[]){&rounds, x},
                        (void *[]){out_total, NULL, NULL},
                        workspace,
                        .user = counts,
                        .allocate = counts ? allocate : NULL,
                        .free = release,
                        .results = results};
  assert(!model_plan(dims, 1, NULL, planned, &call.workspace_size, &error));
  assert(call.workspace_size <= sizeof workspace);
  assert(!tl_model_is_late(&planned[0]) && planned[2].shape[0] == 1 && planned[2].shape[1] == -1);
  tl_model_status status = model_run(&call, &error);
  if (status) {
    assert(strstr(error.message, "allocate") && !results[1].data && !results[2].data);
    return status;
  }
  assert(results[1].type.bytes == sizeof kept);
  for (size_t i = 0; i < sizeof kept / sizeof *kept; i++) {
    assert(((const float *)results[1].data)[i] == kept[i]);
  }
  assert(results[2].type.shape[1] == 3 && ((int64_t *)results[2].data)[2] == 3);
  release(counts, results[1].data);
  release(counts, results[2].data);
  return status;
}

int main(void) {
  FILE *file = fopen("model.weights", "rb");
  weights_size = fread(weights, 1, sizeof weights, file);
  fclose(file);

  ledger few = {0}, many = {0};
  float total;
  assert(!run(12, &few, &total) && total == 28 && !few.live);
  assert(!run(1200, &many, &total) && total == 2800 && !many.live);
  assert(many.peak == few.peak);
  for (long failing = 1; failing <= few.made; failing++) {
    ledger counts = {.failing = failing};
    assert(run(12, &counts, &total) == TL_MODEL_BAD_MEMORY && !counts.live);
  }
  assert(run(12, NULL, &total) == TL_MODEL_BAD_MEMORY);
  return 0;
}
