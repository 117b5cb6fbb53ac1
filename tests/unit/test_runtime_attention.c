/* Attention against a plain softmax in doubles. */
#include "test_runtime.h"

#include "runtime/attention.h"

#include <float.h>

typedef float score_rule(float score, int64_t batch, int64_t query, int64_t key);

static void run_attention(const tl_rt_machine *machine, void *args) {
  tl_rt_attention(machine, args);
}

static void apply_rule(const void *args, const tl_rt_tile *tile) {
  score_rule *const *rule = args;
  assert_true(tile->stride > 0 && tile->stride <= TL_RT_STRIDE_SLACK);
  assert_true(tile->column % 16 == 0);
  for (int64_t i = 0; i < tile->rows; i++) {
    float *row = (float *)tile->values + i * tile->stride;
    for (int64_t j = 0; j < tile->columns; j++)
      row[j] = (*rule)(row[j], tile->batch, tile->row + i, tile->column + j);
  }
}

static void reference(const tl_rt_attention_args *a, score_rule *rule, int64_t batch, int64_t query,
                      double *out) {
  const float *q = matrix_of(&a->q, a->batches, batch), *k = matrix_of(&a->k, a->batches, batch);
  const float *v = matrix_of(&a->v, a->batches, batch);
  double *scores = poisoned((size_t)a->keys * sizeof(double)), largest = -INFINITY, total = 0;
  for (int64_t j = 0; j < a->keys; j++) {
    double sum = 0;
    for (int64_t d = 0; d < a->key_size; d++)
      sum +=
          (double)q[query * a->q.row_stride + d] * k[d * a->k.row_stride + j * a->k.column_stride];
    scores[j] = rule ? rule((float)sum, batch, query, j) : sum;
    largest = fmax(largest, scores[j]);
  }
  for (int64_t j = 0; j < a->keys; j++) total += scores[j] = exp(scores[j] - largest);
  for (int64_t d = 0; d < a->value_size; d++) {
    out[d] = 0;
    for (int64_t j = 0; j < a->keys; j++)
      out[d] += scores[j] / total * v[j * a->v.row_stride + d * a->v.column_stride];
  }
  free(scores);
}

static void check(tl_rt_attention_args a, score_rule *rule) {
  int64_t batches = a.batches[0] * a.batches[1] * a.batches[2];
  a.q = random_matrix(a.batches, a.queries, a.key_size, ROW_MAJOR);
  a.k = random_matrix(a.batches, a.key_size, a.keys, (storage)pick(0, 2));
  a.v = random_matrix(a.batches, a.keys, a.value_size, (storage)pick(0, 2));
  if (rule) a.scores = (tl_rt_epilogue){apply_rule, &rule};
  double *expected = poisoned((size_t)(batches * a.queries * a.value_size) * sizeof(double));
  for (int64_t i = 0; i < batches * a.queries; i++)
    reference(&a, rule, i / a.queries, i % a.queries, expected + i * a.value_size);
  kernel_call call = {
      run_attention, &a,
      &a.epilogue,   tl_rt_attention_scratch(a.queries, a.keys, a.key_size, a.value_size),
      batches,       a.queries,
      a.value_size};
  check_kernel(&call, expected, 3e-6);
  free(expected);
  free((void *)a.q.data);
  free((void *)a.k.data);
  free((void *)a.v.data);
}

static tl_rt_attention_args sized(int64_t queries, int64_t keys, int64_t key_size,
                                  int64_t value_size) {
  return (tl_rt_attention_args){.batches = {1, 1, 1},
                                .queries = queries,
                                .keys = keys,
                                .key_size = key_size,
                                .value_size = value_size};
}

static float causal(float score, int64_t batch, int64_t query, int64_t key) {
  return key > query + batch ? -INFINITY : score / 4;
}

static void odd_sizes_and_strides_are_right(void **state) {
  (void)state;
  for (int i = 0; i < 50; i++) {
    tl_rt_attention_args a = sized(pick(1, 15), pick(1, 70), pick(1, 40), pick(1, 70));
    for (int axis = 0; axis < TL_RT_BATCH_RANK; axis++) a.batches[axis] = pick(1, 2);
    check(a, i % 2 ? causal : NULL);
  }
}

static float rising(float score, int64_t batch, int64_t query, int64_t key) {
  (void)batch;
  return score + (float)key / (query % 2 ? 256.0f : -256.0f);
}

static void many_keys_and_queries_are_right(void **state) {
  (void)state;
  check(sized(14, 1300, 16, 20), rising);
  check(sized(1, 1025, 64, 64), NULL);
  for (int i = 0; i < 20; i++)
    check(sized(pick(1, 2), pick(1, 600), pick(1, 40), pick(1, 70)), rising);
  check(sized(600, 37, 8, 8), causal);
}

static float extreme(float score, int64_t batch, int64_t query, int64_t key) {
  (void)batch;
  switch (query) {
  case 0: return -INFINITY;
  case 1: return key == 2 ? NAN : score;
  case 2: return key == 2 ? INFINITY : score;
  case 3: return -FLT_MAX;
  case 4: return key < 600 ? -INFINITY : score;
  case 5: return key == 2 ? NAN : -INFINITY;
  case 6: return key == 1050 ? FLT_MAX : -FLT_MAX;
  case 7: return key % 2 ? score - 10000 : score;
  default: return key == 1050 ? NAN : score;
  }
}

static void extreme_scores_behave_as_in_a_plain_softmax(void **state) {
  (void)state;
  check(sized(9, 5, 4, 3), extreme);
  check(sized(9, 1100, 4, 3), extreme);
}

static void any_extent_may_be_zero(void **state) {
  (void)state;
  check(sized(0, 3, 3, 3), causal);
  check(sized(9, 0, 3, 3), causal);
  check(sized(9, 3, 0, 3), causal);
  check(sized(9, 3, 3, 0), causal);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(odd_sizes_and_strides_are_right),
      cmocka_unit_test(many_keys_and_queries_are_right),
      cmocka_unit_test(extreme_scores_behave_as_in_a_plain_softmax),
      cmocka_unit_test(any_extent_may_be_zero),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
