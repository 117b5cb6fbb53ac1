/* Products of bits against a loop over single bits. */
#include "runtime/bits.h"
#include "test_runtime.h"

static void run_bits(const tl_rt_machine *machine, void *args) { tl_rt_bits(machine, args); }

/* With `fill` other than 0 and -1, the words are random. */
static tl_rt_matrix words(const int64_t *batches, int64_t rows, int64_t columns, storage order,
                          int32_t fill, tl_rt_word_matrix *out) {
  tl_rt_matrix m = random_matrix(batches, rows, columns, order);
  memset(m.batch_repeats, 0, sizeof m.batch_repeats);
  for (int64_t batch = 0; batch < batches[0] * batches[1] * batches[2]; batch++) {
    for (int64_t i = 0; i < rows * columns; i++) {
      const float *at = matrix_of(&m, batches, batch) + i / columns * m.row_stride +
                        i % columns * m.column_stride;
      uint32_t word =
          fill > 0 ? (uint32_t)(pick(0, UINT16_MAX) << 16 | pick(0, UINT16_MAX)) : (uint32_t)fill;
      memcpy((float *)at, &word, sizeof word);
    }
  }
  *out = (tl_rt_word_matrix){(const void *)m.data, m.row_stride, m.column_stride, {0}};
  memcpy(out->batch_strides, m.batch_strides, sizeof m.batch_strides);
  return m;
}

static int32_t differing(const float *a, const float *b) {
  uint32_t x, y;
  memcpy(&x, a, sizeof x);
  memcpy(&y, b, sizeof y);
  int32_t count = 0;
  for (x ^= y; x; x &= x - 1) count++;
  return count;
}

static void check(tl_rt_bits_args g, storage order, bool all_differ) {
  int64_t batches = g.batches[0] * g.batches[1] * g.batches[2];
  tl_rt_matrix a = words(g.batches, g.m, g.k, ROW_MAJOR, all_differ ? 0 : 1, &g.a);
  tl_rt_matrix b = words(g.batches, g.k, g.n, order, all_differ ? -1 : 1, &g.b);
  kernel_call call = {run_bits, &g, &g.epilogue, sizeof(tl_rt_bits_scratch), batches, g.m, g.n};
  float *got = run_on(&call, (int)pick(1, 5));
  for (int64_t i = 0; i < batches * g.m * g.n; i++) {
    const float *row = matrix_of(&a, g.batches, i / g.n / g.m) + i / g.n % g.m * a.row_stride;
    const float *column = matrix_of(&b, g.batches, i / g.n / g.m) + i % g.n * b.column_stride;
    int32_t expected = 0, count;
    for (int64_t k = 0; k < g.k; k++) expected += differing(row + k, column + k * b.row_stride);
    memcpy(&count, got + i, sizeof count);
    if (count != expected)
      fail_msg("element %lld is %d, not %d", (long long)i, (int)count, (int)expected);
  }
  free(got);
  free((void *)a.data);
  free((void *)b.data);
}

static tl_rt_bits_args sized(int64_t m, int64_t n, int64_t k) {
  return (tl_rt_bits_args){.batches = {1, 1, 1}, .m = m, .n = n, .k = k};
}

static void batches_strides_and_edges_are_followed(void **state) {
  (void)state;
  for (int i = 0; i < 45; i++) {
    tl_rt_bits_args g = sized(pick(0, 7), pick(0, 140), pick(0, 20));
    for (int axis = 0; axis < TL_RT_BATCH_RANK; axis++) g.batches[axis] = pick(1, 2);
    check(g, (storage)(i % 3), false);
  }
}

static void sizes_beyond_one_block_are_right(void **state) {
  (void)state;
  check(sized(2 * TL_RT_BIT_ROWS + 1, 150, 9), ROW_MAJOR, false);
  check(sized(3, 70, 2 * TL_RT_BIT_DEPTH + 3), ROW_MAJOR, false);
}

static void no_counter_overflows_when_all_bits_differ(void **state) {
  (void)state;
  check(sized(1, 17, 2100), ROW_MAJOR, true);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(batches_strides_and_edges_are_followed),
      cmocka_unit_test(sizes_beyond_one_block_are_right),
      cmocka_unit_test(no_counter_overflows_when_all_bits_differ),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
