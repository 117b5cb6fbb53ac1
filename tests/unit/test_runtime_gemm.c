/* GEMM against a plain loop in doubles. */
#include "test_runtime.h"

static void run_gemm(const tl_rt_machine *machine, void *args) { tl_rt_gemm(machine, args); }

static double *reference(const tl_rt_gemm_args *g, int64_t batches) {
  double *c = poisoned((size_t)(batches * g->m * g->n) * sizeof(double)), *out = c;
  for (int64_t batch = 0; batch < batches; batch++) {
    const float *a = matrix_of(&g->a, g->batches, batch), *b = matrix_of(&g->b, g->batches, batch);
    for (int64_t i = 0; i < g->m * g->n; i++) {
      const int64_t row = i / g->n * g->a.row_stride, column = i % g->n * g->b.column_stride;
      double sum = 0;
      for (int64_t k = 0; k < g->k; k++)
        sum += (double)a[row + k] * b[column + k * g->b.row_stride];
      *out++ = sum;
    }
  }
  return c;
}

/* Packs from an odd address, as weights within a model file may be at one. */
static float *pack(const tl_rt_gemm_args *g) {
  const tl_rt_matrix *b = &g->b;
  int64_t last = (g->k - 1) * b->row_stride + (g->n - 1) * b->column_stride;
  size_t size = g->k && g->n ? (size_t)(last + 1) * sizeof(float) : 0;
  char *copy = poisoned(size + 1);
  memcpy(copy + 1, b->data, size);
  float *packed = poisoned(tl_rt_gemm_packed_size(g->k, g->n));
  tl_rt_gemm_pack(copy + 1, g->k, g->n, b->row_stride, b->column_stride, packed);
  free(copy);
  return packed;
}

static void check(tl_rt_gemm_args g, storage order, bool packed) {
  const int64_t single[] = {1, 1, 1}, batches = g.batches[0] * g.batches[1] * g.batches[2];
  g.a = random_matrix(g.batches, g.m, g.k, ROW_MAJOR);
  g.b = random_matrix(packed ? single : g.batches, g.k, g.n, order);
  if (packed) {
    memset(g.b.batch_strides, 0, sizeof g.b.batch_strides);
    g.packed = pack(&g);
  }
  double *expected = reference(&g, batches);
  kernel_call call = {run_gemm, &g,  &g.epilogue, tl_rt_gemm_scratch(g.m, g.k, packed),
                      batches,  g.m, g.n};
  check_kernel(&call, expected, 1e-7 * (double)(g.k + 8));
  free(expected);
  free((void *)g.a.data);
  free((void *)g.b.data);
  free((void *)g.packed);
}

static tl_rt_gemm_args sized(int64_t m, int64_t n, int64_t k) {
  return (tl_rt_gemm_args){.batches = {1, 1, 1}, .m = m, .n = n, .k = k};
}

static void every_tile_shape_is_right(void **state) {
  (void)state;
  for (int64_t m = 1; m <= 13; m++)
    for (int64_t n = 1; n <= 81; n += 8) check(sized(m, n, 1 + (m + n) % 19), ROW_MAJOR, true);
}

static void batches_and_strides_are_followed(void **state) {
  (void)state;
  for (int i = 0; i < 90; i++) {
    tl_rt_gemm_args g = sized(pick(1, 15), pick(1, 80), pick(1, 70));
    for (int axis = 0; axis < TL_RT_BATCH_RANK; axis++) g.batches[axis] = pick(1, 2);
    check(g, (storage)(i % 3), i % 2);
  }
}

static void sizes_beyond_one_block_are_right(void **state) {
  (void)state;
  static const int64_t sizes[][3] = {{401, 70, 33},  {14, 67, 1100}, {1, 500, 700},
                                     {200, 17, 513}, {9, 600, 120},  {300, 1, 300}};
  for (int i = 0; i < 12; i++)
    check(sized(sizes[i / 2][0], sizes[i / 2][1], sizes[i / 2][2]), (storage)pick(0, 1), i % 2);
}

static void few_rows_read_the_right_operand_in_place(void **state) {
  (void)state;
  for (int i = 0; i < 40; i++) {
    tl_rt_gemm_args g = sized(pick(1, 2), pick(1, i < 4 ? 5000 : 70), pick(1, 70));
    g.batches[2] = pick(1, 4);
    check(g, (storage)(i % 2), false);
  }
}

static void any_extent_may_be_zero(void **state) {
  (void)state;
  for (int packed = 0; packed < 2; packed++) {
    check(sized(0, 5, 5), ROW_MAJOR, packed);
    check(sized(5, 0, 5), ROW_MAJOR, packed);
    check(sized(200, 70, 0), ROW_MAJOR, packed);
    check((tl_rt_gemm_args){.batches = {2, 0, 1}, .m = 3, .n = 3, .k = 3}, ROW_MAJOR, packed);
  }
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(every_tile_shape_is_right),
      cmocka_unit_test(batches_and_strides_are_followed),
      cmocka_unit_test(sizes_beyond_one_block_are_right),
      cmocka_unit_test(few_rows_read_the_right_operand_in_place),
      cmocka_unit_test(any_extent_may_be_zero),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
