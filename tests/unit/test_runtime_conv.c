/* The convolutions against a plain loop in doubles. */
#include "test_runtime.h"

static void run_direct(const tl_rt_machine *m, void *args) { tl_rt_conv_direct(m, args); }
static void run_winograd(const tl_rt_machine *m, void *args) { tl_rt_conv_winograd(m, args); }
static void run_depthwise(const tl_rt_machine *m, void *args) { tl_rt_conv_depthwise(m, args); }
static void run_narrow(const tl_rt_machine *m, void *args) { tl_rt_conv_narrow(m, args); }

static double reference(const tl_rt_conv_args *c, const float *weights, int64_t pixel, int64_t o) {
  const tl_rt_filter *f = &c->filter;
  int64_t channels = f->in_channels / f->groups, taps = f->size[0] * f->size[1];
  int64_t first = o / (f->out_channels / f->groups) * channels, line = pixel / c->out_size[1];
  int64_t top = line % c->out_size[0] * f->strides[0] - c->pads[0], image = line / c->out_size[0];
  int64_t left = pixel % c->out_size[1] * f->strides[1] - c->pads[1];
  double sum = 0;
  for (int64_t i = 0; i < f->size[0]; i++) {
    for (int64_t j = 0; j < f->size[1]; j++) {
      int64_t y = top + i * f->dilations[0], x = left + j * f->dilations[1];
      if (y < 0 || y >= c->in_size[0] || x < 0 || x >= c->in_size[1]) continue;
      int64_t at = ((image * c->in_size[0] + y) * c->in_size[1] + x) * f->in_channels + first;
      for (int64_t k = 0; k < channels; k++)
        sum += (double)c->input[at + k] * weights[(o * channels + k) * taps + i * f->size[1] + j];
    }
  }
  return sum;
}

/* With `spoils`, a few inputs are not finite, and a few weights are 0. */
static void check_with(tl_rt_conv_method method, tl_rt_conv_args c, bool spoils) {
  const tl_rt_filter *f = &c.filter;
  int64_t depth = f->in_channels / f->groups * f->size[0] * f->size[1];
  int64_t pixels = c.batch * c.out_size[0] * c.out_size[1], count = pixels * f->out_channels;
  int64_t inputs = c.batch * c.in_size[0] * c.in_size[1] * f->in_channels;
  float *input = random_floats(inputs), *weights = random_floats(f->out_channels * depth);
  for (int i = 0; spoils && i < 3; i++)
    input[pick(0, inputs - 1)] = i == 0 ? NAN : i == 1 ? INFINITY : -INFINITY;
  for (int64_t i = 0; spoils && i < f->out_channels * depth; i += pick(1, 9)) weights[i] = 0;
  float *packed = poisoned(tl_rt_conv_packed_size(method, f));
  double *expected = poisoned((size_t)count * sizeof(double));
  tl_rt_conv_pack(method, f, weights, packed);
  c.input = input;
  c.packed = packed;
  for (int64_t i = 0; i < count; i++)
    expected[i] = reference(&c, weights, i / f->out_channels, i % f->out_channels);
  kernel_call call = {run_direct, &c,     &c.epilogue,    tl_rt_conv_scratch(method, f, pixels),
                      1,          pixels, f->out_channels};
  if (method == TL_RT_WINOGRAD) call.run = run_winograd;
  if (method == TL_RT_DEPTHWISE) call.run = run_depthwise;
  if (method == TL_RT_NARROW) call.run = run_narrow;
  check_kernel(&call, expected, (method == TL_RT_WINOGRAD ? 4e-7 : 1e-7) * (double)(depth + 16));
  free(input);
  free(weights);
  free(packed);
  free(expected);
}

static void check(tl_rt_conv_method method, tl_rt_conv_args c) { check_with(method, c, false); }

static tl_rt_filter line(int64_t in, int64_t out, int64_t size) {
  return (tl_rt_filter){in, out, 1, {1, size}, {1, 1}, {1, 1}};
}

static tl_rt_filter square(int64_t in, int64_t out, int64_t groups, int64_t size, int64_t stride) {
  return (tl_rt_filter){in, out, groups, {size, size}, {stride, stride}, {1, 1}};
}

static tl_rt_filter random_filter(int64_t in, int64_t out, int64_t groups) {
  tl_rt_filter f = square(in, out, groups, 1, 1);
  for (int axis = 0; axis < 2; axis++) {
    f.size[axis] = pick(1, 4);
    f.strides[axis] = pick(1, 3);
    f.dilations[axis] = pick(0, 2) ? 1 : pick(2, 3);
  }
  return f;
}

/* Pads of up to 3 on each side, so that some windows lie wholly outside. */
static tl_rt_conv_args random_image(tl_rt_filter f, int64_t largest) {
  tl_rt_conv_args c = {.filter = f, .batch = pick(1, 2)};
  for (int axis = 0; axis < 2; axis++) {
    c.in_size[axis] = pick(1, largest);
    c.pads[axis] = pick(0, 3);
    int64_t room =
        c.in_size[axis] + c.pads[axis] + pick(0, 3) - (f.size[axis] - 1) * f.dilations[axis];
    c.out_size[axis] = room > 0 ? (room - 1) / f.strides[axis] + 1 : 0;
  }
  return c;
}

static tl_rt_conv_args padded_image(tl_rt_filter f, int64_t batch, int64_t height, int64_t width) {
  return (tl_rt_conv_args){.filter = f,
                           .batch = batch,
                           .in_size = {height, width},
                           .out_size = {(height + f.strides[0] - 1) / f.strides[0],
                                        (width + f.strides[1] - 1) / f.strides[1]},
                           .pads = {f.size[0] / 2, f.size[1] / 2}};
}

static void direct_takes_any_geometry(void **state) {
  (void)state;
  for (int i = 0; i < 80; i++)
    check(TL_RT_DIRECT, random_image(random_filter(pick(1, i % 2 ? 4 : 40), pick(1, 70), 1), 9));
}

static void direct_takes_any_groups(void **state) {
  (void)state;
  for (int i = 0; i < 30; i++) {
    int64_t groups = pick(2, 4), width = pick(1, i % 5 ? 17 : 70);
    check(TL_RT_DIRECT,
          random_image(random_filter(groups * pick(1, 6), groups * width, groups), 9));
  }
}

static void direct_is_right_beyond_one_block(void **state) {
  (void)state;
  check(TL_RT_DIRECT, padded_image(square(3, 20, 1, 7, 2), 2, 29, 31));
  check(TL_RT_DIRECT, padded_image(square(130, 70, 1, 3, 2), 1, 7, 7));
  check(TL_RT_DIRECT, padded_image(square(530, 5, 1, 3, 1), 1, 3, 4));
  check(TL_RT_DIRECT, padded_image(square(140, 10, 2, 3, 1), 1, 4, 4));
  check(TL_RT_DIRECT, padded_image(square(24, 72, 1, 1, 1), 2, 11, 13));
}

static void winograd_is_right_for_each_tile(void **state) {
  (void)state;
  for (int i = 0; i < 20; i++)
    check(TL_RT_WINOGRAD, random_image(square(pick(1, 35), pick(1, i % 4 ? 20 : 80), 1, 3, 1), 9));
  check(TL_RT_WINOGRAD, padded_image(square(17, 5, 1, 3, 1), 2, 21, 38));
  check(TL_RT_WINOGRAD, padded_image(square(530, 290, 1, 3, 1), 1, 3, 3));
  for (int i = 0; i < 12; i++)
    check(TL_RT_WINOGRAD, random_image(line(pick(1, 35), pick(1, 80), i % 2 ? 3 : 5), 21));
}

static void winograd_keeps_infinities_and_nan_in_their_windows(void **state) {
  (void)state;
  for (int i = 0; i < 3; i++) {
    check_with(TL_RT_WINOGRAD, padded_image(square(9, 70, 1, 3, 1), 1, 9, 11), true);
    check_with(TL_RT_WINOGRAD, padded_image(line(9, 20, 3), 1, 2, 19), true);
    check_with(TL_RT_WINOGRAD, padded_image(line(9, 20, 5), 1, 2, 19), true);
  }
  check_with(TL_RT_WINOGRAD, padded_image(square(530, 290, 1, 3, 1), 1, 1, 9), true);
}

static void depthwise_takes_any_geometry(void **state) {
  (void)state;
  for (int i = 0; i < 50; i++) {
    int64_t channels = pick(2, 120);
    check(TL_RT_DEPTHWISE, random_image(random_filter(channels, channels, channels), 14));
  }
  check(TL_RT_DEPTHWISE, padded_image(square(200, 200, 200, 5, 1), 1, 7, 9));
}

static void depthwise_takes_each_sliding_filter_and_narrow_groups(void **state) {
  (void)state;
  for (int i = 0; i < 32; i++) {
    int64_t groups = pick(2, 11), channels = groups << i % 4;
    tl_rt_filter f = square(channels, channels, groups, 1 + i / 4 % 4 * 2, 1 + i / 16);
    check(TL_RT_DEPTHWISE, padded_image(f, pick(1, 2), pick(1, 3), pick(1, 120)));
  }
}

static void narrow_takes_any_geometry(void **state) {
  (void)state;
  for (int i = 0; i < 40; i++)
    check(TL_RT_NARROW, random_image(random_filter(pick(1, 50), pick(1, 7), 1), 9));
  check_with(TL_RT_NARROW, padded_image(square(5, 3, 1, 9, 1), 2, 19, 23), true);
}

static void any_extent_may_be_zero(void **state) {
  (void)state;
  for (tl_rt_conv_method method = TL_RT_DIRECT; method <= TL_RT_NARROW; method++) {
    tl_rt_filter f = square(8, 8, method == TL_RT_DEPTHWISE ? 8 : 1, 3, 1);
    check(method, padded_image(f, 0, 4, 4));
    check(method, padded_image(f, 1, 4, 0));
    check(method, (tl_rt_conv_args){.filter = f, .batch = 1, .out_size = {2, 2}, .pads = {2, 2}});
  }
  check(TL_RT_DIRECT, padded_image(square(0, 8, 1, 3, 1), 1, 4, 4));
  check(TL_RT_DIRECT, padded_image(square(8, 0, 1, 3, 1), 1, 4, 4));
}

static tl_rt_conv_method choice(tl_rt_filter f, bool exact) { return tl_rt_conv_choose(&f, exact); }

static void a_method_is_chosen_only_where_it_applies(void **state) {
  (void)state;
  assert_true(choice(square(64, 64, 1, 3, 1), false) == TL_RT_WINOGRAD);
  assert_true(choice(square(64, 64, 1, 3, 1), true) == TL_RT_DIRECT);
  assert_true(choice(square(64, 64, 1, 3, 2), false) == TL_RT_DIRECT);
  assert_true(choice(square(64, 64, 2, 3, 1), false) == TL_RT_DIRECT);
  assert_true(choice(square(64, 64, 64, 3, 1), true) == TL_RT_DEPTHWISE);
  assert_true(choice(square(64, 64, 8, 3, 1), true) == TL_RT_DEPTHWISE);
  assert_true(choice(square(64, 3, 1, 3, 1), true) == TL_RT_NARROW);
  assert_true(choice(square(64, 4, 2, 3, 1), true) == TL_RT_DIRECT);
  assert_true(choice(square(48, 48, 8, 3, 1), false) == TL_RT_DIRECT);
  assert_true(choice(square(64, 128, 64, 3, 1), false) == TL_RT_DIRECT);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(direct_takes_any_geometry),
      cmocka_unit_test(direct_takes_any_groups),
      cmocka_unit_test(direct_is_right_beyond_one_block),
      cmocka_unit_test(winograd_is_right_for_each_tile),
      cmocka_unit_test(winograd_keeps_infinities_and_nan_in_their_windows),
      cmocka_unit_test(depthwise_takes_any_geometry),
      cmocka_unit_test(depthwise_takes_each_sliding_filter_and_narrow_groups),
      cmocka_unit_test(narrow_takes_any_geometry),
      cmocka_unit_test(any_extent_may_be_zero),
      cmocka_unit_test(a_method_is_chosen_only_where_it_applies),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
