/* Holds a compiled model to the constants in its header, at all dimensions up to LARGEST that its
 * contract allows. It prints each output that may lie over an input, and the largest workspace. */
#include "model.h"

#include <assert.h>
#include <stdio.h>
#include <string.h>

enum { LARGEST = 9, ROOM = 1 << 10, THREADS = 2 };

static _Alignas(TL_MODEL_ALIGNMENT) char workspace[MODEL_WORKSPACE_SIZE(THREADS)];
static float given[MODEL_INPUT_COUNT][ROOM], found[MODEL_OUTPUT_COUNT][ROOM];
static float wanted[MODEL_OUTPUT_COUNT][ROOM];

/* A negative `output` is none. */
static void run(const int64_t *dims, int output, int input) {
  const void *inputs[MODEL_INPUT_COUNT];
  void *outputs[MODEL_OUTPUT_COUNT];
  tl_model_tensor types[MODEL_OUTPUT_COUNT];
  tl_model_call call;
  assert(!model_init(&call, NULL, 0, NULL));
  assert(!model_plan(dims, 1, NULL, types, &call.workspace_size, NULL));
  for (int i = 0; i < MODEL_INPUT_COUNT; i++) {
    for (int k = 0; k < ROOM; k++) given[i][k] = (float)((k * 7 + i * 3) % 11) - 4;
    inputs[i] = given[i];
  }
  for (int i = 0; i < MODEL_OUTPUT_COUNT; i++) outputs[i] = i == output ? given[input] : found[i];
  call.dims = dims;
  call.inputs = inputs;
  call.outputs = outputs;
  call.workspace = workspace;
  assert(!model_run(&call, NULL));
  for (int i = 0; i < MODEL_OUTPUT_COUNT; i++) {
    assert(types[i].bytes <= sizeof wanted[i]);
    if (output < 0) memcpy(wanted[i], outputs[i], types[i].bytes);
    assert(!memcmp(wanted[i], outputs[i], types[i].bytes));
  }
}

int main(void) {
  _Static_assert(MODEL_DIM_COUNT == 2, "the loop below is over two");
  const tl_model_info *info = model_info();
  size_t most = 0;
  for (int64_t at = 0; at < (int64_t)LARGEST * LARGEST; at++) {
    int64_t dims[] = {at / LARGEST, at % LARGEST};
    size_t size;
    if (model_plan(dims, THREADS, NULL, NULL, &size, NULL)) continue;
    if (size > most) most = size;
    run(dims, -1, -1);
    for (int i = 0; i < MODEL_OUTPUT_COUNT * MODEL_INPUT_COUNT; i++) {
      int output = i / MODEL_INPUT_COUNT, input = i % MODEL_INPUT_COUNT;
      if (!MODEL_MAY_ALIAS(output, input)) continue;
      run(dims, output, input);
      printf("%s/%s\n", info->outputs[output].name, info->inputs[input].name);
    }
  }
  printf("%zu %zu\n", most, sizeof workspace);
  return 0;
}
