/* Runs two compiled models on one pool, and prints the result of one and the other's metadata. */
#include "classify.h"
#include "negate.h"

#include <assert.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { THREADS = 3, BATCH = 2, SEQUENCE = 17, MANY = 1 << 19 };

static _Alignas(TL_MODEL_ALIGNMENT) char weights[CLASSIFY_WEIGHTS_SIZE + 1], workspace[1 << 23];

static void aim(tl_model_call *call, tl_parallel pool, const int64_t *dims,
                const void *const *inputs, void *const *outputs) {
  call->parallel = pool;
  call->dims = dims;
  call->inputs = inputs;
  call->outputs = outputs;
  call->workspace = workspace;
  call->workspace_size = sizeof workspace;
}

static void negate(tl_parallel pool) {
  static float x[MANY], y[MANY];
  for (int i = 0; i < MANY; i++) x[i] = (float)i;
  const int64_t dims[] = {MANY};
  const void *inputs[] = {x};
  void *outputs[] = {y};
  tl_model_call call;
  assert(!negate_init(&call, NULL, 0, NULL));
  negate_pool_stop(call.parallel); /* which is none yet */
  aim(&call, pool, dims, inputs, outputs);
  assert(!negate_run(&call, NULL));
  for (int i = 0; i < MANY; i++) assert(y[i] == -x[i]);
}

static void classify(tl_parallel pool) {
  FILE *file = fopen("other/classify.weights", "rb");
  assert(file);
  size_t size = fread(weights, 1, sizeof weights, file);
  fclose(file);
  tl_model_call call;
  tl_model_error error;
  assert(negate_init(&call, weights, size, NULL) == TL_MODEL_BAD_WEIGHTS);
  assert(classify_init(&call, weights + 1, size, &error) && strstr(error.message, "aligned"));
  assert(!classify_init(&call, weights, size, &error));

  const tl_model_axis *axes = classify_info()->inputs[CLASSIFY_INPUT_tokens].axes;
  assert(axes[1].dim == CLASSIFY_DIM_sequence && !strcmp(axes[1].text, "sequence"));
  int64_t dims[] = {BATCH, SEQUENCE}, tokens[BATCH * SEQUENCE];
  for (int i = 0; i < BATCH * SEQUENCE; i++) tokens[i] = i % 32;
  float classes[BATCH * 3];
  const void *inputs[] = {tokens};
  void *outputs[] = {classes};
  aim(&call, pool, dims, inputs, outputs);
  assert(!classify_run(&call, &error));
  for (int i = 0; i < BATCH * 3; i++) printf("%g ", classes[i]);
  putchar('\n');
}

int main(void) {
  void *memory = malloc(classify_pool_size(THREADS));
  tl_parallel pool = classify_pool_start(memory, THREADS);
  negate(pool);
  classify(pool);
  classify_pool_stop(pool);
  free(memory);
  const tl_model_property *alphabet = negate_info()->metadata;
  assert(negate_metadata("alphabet") == alphabet->value && !classify_metadata("alphabet"));
  return fwrite(alphabet->value, 1, alphabet->size, stdout) != alphabet->size;
}
