/* Vector primitives against scalar C, and the elementary functions against libm in doubles. */
#include "runtime/maths.h"

#include <math.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdlib.h>

#include <cmocka.h>

static const float specials[] = {0,      -0.0f,   INFINITY, -INFINITY, NAN,    1,      -1,
                                 0.5f,   -0.5f,   1.5f,     2.5f,      -2.5f,  88.72f, 88.73f,
                                 -87.4f, -103.9f, -104.1f,  -1e4f,     -3e38f, 3e38f,  1e-45f};
enum { SPECIALS = sizeof specials / sizeof *specials };

static bool same(float a, float b) {
  return isnan(a) ? isnan(b) : a == b && !signbit(a) == !signbit(b);
}

static tl_vf counting(void) {
  tl_vf v = {0};
  for (int i = 0; i < TL_LANES; i++) v[i] = (float)(i + 1);
  return v;
}

static void partial_accesses_touch_only_their_lanes(void **state) {
  (void)state;
  for (int64_t stride = 1; stride <= 3; stride++) {
    for (int64_t n = 1; n <= TL_LANES; n++) {
      float floats[3 * TL_LANES] = {0};
      uint8_t bytes[3 * TL_LANES] = {0};
      tl_vstore_strided(floats, stride, counting(), n);
      tl_vstore_mask(bytes, stride, counting() != 2.0f, n);
      for (int i = 0; i < 3 * TL_LANES; i++) {
        int64_t lane = i % stride == 0 && i / stride < n ? i / stride + 1 : 0;
        assert_true(floats[i] == (float)lane && bytes[i] == (lane != 0 && lane != 2));
        if (!lane) floats[i] = bytes[i] = 1;
      }
      tl_vf v = tl_vload_strided(floats, stride, n);
      tl_vi mask = tl_vload_mask(bytes, stride, n), first = tl_vfirst(n);
      for (int i = 0; i < TL_LANES; i++) {
        assert_true(v[i] == (i < n ? i + 1 : 0));
        assert_true(mask[i] == -(i < n && i != 1) && first[i] == -(i < n));
      }
    }
  }
}

static void exact_operations_match_scalar_c(void **state) {
  (void)state;
  for (int i = 0; i < SPECIALS; i++) {
    float a = specials[i];
    tl_vf v = tl_vsplat(a);
    assert_true(same(v[TL_LANES - 1], a) && same(tl_vabs(v)[1], fabsf(a)));
    assert_true(same(tl_vsqrt(v)[1], sqrtf(a)) && same(tl_vround(v)[1], rintf(a)));
    assert_true(same(tl_vfloor(v)[1], floorf(a)) && same(tl_vceil(v)[1], ceilf(a)));
    for (int j = 0; j < SPECIALS; j++) {
      float b = specials[j];
      float low = tl_vmin(v, tl_vsplat(b))[2], high = tl_vmax(v, tl_vsplat(b))[2];
      assert_true(isnan(a) || isnan(b) ? isnan(low) && isnan(high)
                                       : low == fminf(a, b) && high == fmaxf(a, b));
      assert_true(same(tl_vselect(tl_vsplat_mask(i < j), v, tl_vsplat(b))[3], i < j ? a : b));
    }
  }
}

static void reductions_see_every_lane(void **state) {
  (void)state;
  for (int i = 0; i < TL_LANES; i++) {
    tl_vf v = tl_vsplat(1);
    v[i] = 3;
    assert_true(tl_vreduce_add(v) == TL_LANES + 2 && tl_vreduce_mul(v) == 3);
    assert_true(tl_vreduce_max(v) == 3 && tl_vreduce_min(-v) == -3);
    v[i] = NAN;
    assert_true(isnan(tl_vreduce_max(v)) && isnan(tl_vreduce_min(v)));
  }
}

static double ulp_error(float got, double want) {
  if (!isfinite((float)want) || want == 0) return same(got, (float)want) ? 0 : INFINITY;
  int exponent = ilogb(want);
  return ldexp(fabs(got - want), 23 - (exponent < -126 ? -126 : exponent));
}

static void check_function(tl_vf (*ours)(tl_vf), double (*exact)(double), double limit) {
  for (int i = 0; i < SPECIALS; i++)
    assert_true(ulp_error(ours(tl_vsplat(specials[i]))[0], exact(specials[i])) <= limit);
  /* TENLO_ULP_STEP=1 tries every float. */
  const char *setting = getenv("TENLO_ULP_STEP");
  uint32_t step = setting ? (uint32_t)strtoul(setting, NULL, 10) : 20011;
  for (uint64_t start = 0; start <= UINT32_MAX; start += (uint64_t)step * TL_LANES) {
    tl_vu bits = {0};
    for (uint32_t i = 0; i < TL_LANES; i++) bits[i] = (uint32_t)start + i * step;
    tl_vf x = (tl_vf)bits, y = ours(x);
    for (int i = 0; i < TL_LANES; i++) {
      double error = ulp_error(y[i], exact(x[i]));
      if (!(error <= limit)) fail_msg("%a gives %a, off by %g ULP", x[i], y[i], error);
    }
  }
}

#define ACCURACY_TEST(function, limit)                                                             \
  static tl_vf our_##function(tl_vf x) { return tl_v##function(x); }                               \
  static void function##_is_accurate(void **state) {                                               \
    (void)state;                                                                                   \
    check_function(our_##function, function, limit);                                               \
  }

ACCURACY_TEST(exp, 1.5)
ACCURACY_TEST(log, 1.5)
ACCURACY_TEST(tanh, 3)
ACCURACY_TEST(erf, 3)

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(partial_accesses_touch_only_their_lanes),
      cmocka_unit_test(exact_operations_match_scalar_c),
      cmocka_unit_test(reductions_see_every_lane),
      cmocka_unit_test(exp_is_accurate),
      cmocka_unit_test(log_is_accurate),
      cmocka_unit_test(tanh_is_accurate),
      cmocka_unit_test(erf_is_accurate),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
