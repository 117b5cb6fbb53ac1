/* Products of bytes against a plain loop. They must be equal. */
#include "test_runtime.h"

#include "runtime/bytes.h"

/* Each fills some steps with weights at the limit of a kind, or just past it. */
typedef enum { SMALL, FOUR_AT_LIMIT, TWO_AT_LIMIT, EXTREME, ANY, SPREADS } spread;

static int random_weight(spread kind) {
  int sign = pick(0, 7) ? 1 : -1, past = pick(0, 400) == 0;
  switch (kind) {
  case SMALL: return (int)pick(-32, 32);
  case FOUR_AT_LIMIT: return sign * (32 + past);
  case TWO_AT_LIMIT: return sign * (64 + past);
  case EXTREME: return sign > 0 ? -128 : 127;
  default: return (int)pick(-128, 127);
  }
}

/* The weights' values, with a spread for each 8 channels. */
static int *random_weights(const tl_rt_filter *f, int64_t depth) {
  int *weights = poisoned((size_t)(depth * f->out_channels) * sizeof(int));
  int64_t band = 8 * f->size[0] * f->size[1];
  for (int64_t first = 0; first < depth; first += band) {
    spread kind = (spread)pick(0, SPREADS - 1);
    int sign = kind < EXTREME && pick(0, 1) ? -1 : 1;
    for (int64_t i = first; i < tl_rt_min(first + band, depth); i++) {
      for (int64_t j = 0; j < f->out_channels; j++)
        weights[j * depth + i] = sign * random_weight(kind);
    }
  }
  return weights;
}

static int32_t reference(const tl_rt_bytes_args *c, const int *weights, int64_t pixel,
                         int64_t column) {
  const tl_rt_filter *f = &c->filter;
  int64_t channels = f->in_channels / f->groups, taps = f->size[0] * f->size[1], sum = 0;
  int64_t group = column / (f->out_channels / f->groups), line = pixel / c->out_size[1];
  int64_t zero = c->weight_zeros ? c->weight_zeros[column] - c->weight_shift : 0;
  for (int64_t tap = 0; tap < taps; tap++) {
    int64_t y =
        line % c->out_size[0] * f->strides[0] - c->pads[0] + tap / f->size[1] * f->dilations[0];
    int64_t x =
        pixel % c->out_size[1] * f->strides[1] - c->pads[1] + tap % f->size[1] * f->dilations[1];
    if (y < 0 || y >= c->in_size[0] || x < 0 || x >= c->in_size[1]) continue;
    int64_t at = ((line / c->out_size[0] * c->in_size[0] + y) * c->in_size[1] + x) * f->in_channels;
    for (int64_t i = 0; i < channels; i++) {
      int byte = ((const uint8_t *)c->input)[at + group * channels + i];
      int input = c->is_signed && byte > 127 ? byte - 256 : byte;
      sum += (input - *c->input_zero) * (weights[(column * channels + i) * taps + tap] - zero);
    }
  }
  return (int32_t)sum;
}

static void *pack(const tl_rt_bytes_args *c, const int *weights, int64_t depth) {
  int64_t count = depth * c->filter.out_channels;
  uint8_t *bytes = poisoned((size_t)count);
  for (int64_t i = 0; i < count; i++) bytes[i] = (uint8_t)(weights[i] + c->weight_shift);
  void *packed = poisoned(tl_rt_bytes_packed_size(&c->filter));
  tl_rt_bytes_pack(&c->filter, &(tl_rt_byte_weights){bytes, 1, depth, c->weight_shift}, packed);
  free(bytes);
  return packed;
}

static void run_bytes(const tl_rt_machine *machine, void *args) { tl_rt_bytes(machine, args); }

static void compare(tl_rt_bytes_args *c, const int *weights) {
  int64_t rows = c->batch * c->out_size[0] * c->out_size[1], columns = c->filter.out_channels;
  kernel_call call = {run_bytes, c,    &c->epilogue, tl_rt_bytes_scratch(&c->filter, rows),
                      1,         rows, columns};
  float *results[] = {run_on(&call, 1), run_on(&call, (int)pick(2, 16))};
  for (int64_t i = 0; i < rows * columns; i++) {
    int32_t expected = reference(c, weights, i / columns, i % columns), got[2];
    for (int run = 0; run < 2; run++) memcpy(&got[run], results[run] + i, sizeof *got);
    if (got[0] != expected || got[1] != expected)
      fail_msg("element %lld is %d, or %d with threads, and not %d", (long long)i, got[0], got[1],
               expected);
  }
  free(results[0]);
  free(results[1]);
}

static void check(tl_rt_bytes_args c) {
  const tl_rt_filter *f = &c.filter;
  int64_t depth = tl_rt_lay_out_bytes(f, 0).depth;
  int64_t count = c.batch * c.in_size[0] * c.in_size[1] * f->in_channels;
  c.is_signed = pick(0, 1);
  c.weight_shift = 128 * pick(0, 1);
  /* Mostly the largest value, which is the one that would overflow. */
  uint8_t *input = poisoned((size_t)count);
  for (int64_t i = 0; i < count; i++)
    input[i] = (uint8_t)((pick(0, 2) ? 255 : pick(0, 255)) - 128 * c.is_signed);
  int32_t zero = (int32_t)(pick(0, 255) - 128 * c.is_signed);
  int32_t *zeros = poisoned((size_t)f->out_channels * sizeof *zeros);
  for (int64_t j = 0; j < f->out_channels; j++)
    zeros[j] = (int32_t)(pick(-128, 127) + c.weight_shift);
  int *weights = random_weights(f, depth);
  void *packed = pack(&c, weights, depth);
  c.input = input;
  c.input_zero = &zero;
  c.weight_zeros = pick(0, 1) ? zeros : NULL;
  c.packed = packed;
  compare(&c, weights);
  free(input);
  free(zeros);
  free(weights);
  free(packed);
}

static tl_rt_bytes_args matrices(int64_t m, int64_t n, int64_t k) {
  return (tl_rt_bytes_args){{k, n, 1, {1, 1}, {1, 1}, {1, 1}}, 1, {1, m}, .out_size = {1, m}};
}

static void every_tile_shape_is_right(void **state) {
  (void)state;
  for (int64_t m = 0; m <= 13; m++)
    for (int64_t n = 1; n <= 105; n += 13) check(matrices(m, n, pick(1, 70)));
}

static void sizes_beyond_one_block_are_right(void **state) {
  (void)state;
  static const int64_t sizes[][3] = {
      {401, 70, 33}, {14, 67, 1100}, {1, 500, 704}, {20, 112, 640}, {13, 3, 40000}};
  for (int i = 0; i < 5; i++) check(matrices(sizes[i][0], sizes[i][1], sizes[i][2]));
}

static void windows_and_groups_are_followed(void **state) {
  (void)state;
  for (int i = 0; i < 60; i++) {
    int64_t groups = i % 4 ? 1 : pick(2, 3);
    tl_rt_bytes_args c = {{groups * pick(1, 17),
                           groups > 1 ? groups * 32 * pick(1, 3) : pick(1, 40), .groups = groups},
                          .batch = pick(1, 2)};
    for (int axis = 0; axis < 2; axis++) {
      c.filter.size[axis] = pick(1, 3);
      c.filter.strides[axis] = pick(1, 2);
      c.filter.dilations[axis] = pick(1, 2);
      c.in_size[axis] = pick(0, 9);
      c.out_size[axis] = pick(1, 5);
      c.pads[axis] = pick(0, 2);
    }
    check(c);
  }
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(every_tile_shape_is_right),
      cmocka_unit_test(sizes_beyond_one_block_are_right),
      cmocka_unit_test(windows_and_groups_are_followed),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
