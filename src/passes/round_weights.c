#include "passes/round_weights.h"

#include "runtime/bytes.h"
#include "runtime/pack.h"

#include <float.h>
#include <math.h>

/* One channel, in the order in which the kernels add its products: by tap of the filter, and then
 * by input. */
typedef struct {
  int64_t length, inputs;
  double *exact, *levels;
} line;

/* The larger of the sums of the positive and of the negative weights, among the four from `first`
 * on whose products the kernel would add in 16 bits. See runtime/bytes.h. */
static double size_of_four(const line *weights, int64_t first) {
  double sums[2] = {0};
  for (int i = 0; i < 4; i++) {
    int64_t at = first + i % 2 + i / 2 * (TL_RT_BYTE_DEPTH / 2);
    if (at < weights->length) sums[weights->exact[at] < 0] += fabs(weights->exact[at]);
  }
  return sums[0] > sums[1] ? sums[0] : sums[1];
}

/* Keeping those sums within 16 bits costs half a bit. On x86 without VNNI it makes our products
 * twice as quick, and keeps those of runtimes that add pairs in 16 bits from saturating. */
static double scale_for(const line *weights, bool is_summed) {
  double largest = 0;
  for (int64_t i = 0; i < weights->length; i++) {
    bool begins_four = i % 2 == 0 && i % TL_RT_BYTE_DEPTH < TL_RT_BYTE_DEPTH / 2;
    double size = !is_summed ? fabs(weights->exact[i]) : begins_four ? size_of_four(weights, i) : 0;
    largest = size > largest ? size : largest;
  }
  /* Rounding may add 1 to each. */
  return largest / (is_summed ? TL_RT_SHORT_WEIGHT - 4 : INT8_MAX);
}

/* Runtimes add a bias to the sums as an i32, and would lose that of a channel that is all but 0. */
static double least_scale(tl_rounding how, int64_t channel) {
  int64_t count = how.bias ? tl_element_count(how.bias) : 0;
  if (!count) return FLT_MIN;
  double bias = tl_load_number(TL_F32, how.bias->data, channel % count).real;
  return fmax(fabs(bias) / how.input_scale / 0x1p30, FLT_MIN);
}

/* Rounds some of the weights from `first` on, `step` apart, the other way, so that their errors add
 * up to half a level at most. Inputs that are alike, as neighbouring pixels are, then see little of
 * those errors. It takes the weights that were nearest to a tie. */
static void balance(const line *weights, int64_t first, int64_t step) {
  double excess = 0;
  for (int64_t i = first; i < weights->length; i += step)
    excess += weights->levels[i] - weights->exact[i];
  double sign = excess < 0 ? -1 : 1;
  for (int64_t turns = llrint(fabs(excess)); turns > 0;) {
    int64_t worst = first;
    double most = 0;
    for (int64_t i = first; i < weights->length; i += step) {
      double error = sign * (weights->levels[i] - weights->exact[i]);
      if (error > most) most = error, worst = i;
    }
    if (most == 0) return;
    /* Weights of few values have many equal errors, which need no search each. */
    for (int64_t i = worst; i < weights->length && turns; i += step) {
      if (sign * (weights->levels[i] - weights->exact[i]) != most) continue;
      weights->levels[i] -= sign;
      turns--;
    }
  }
}

/* Leaves `exact` in units of the scale, which it returns. That is NaN if a weight is not finite. */
static float round_line(const line *weights, bool is_summed, double least) {
  float scale = (float)fmax(scale_for(weights, is_summed), least);
  for (int64_t i = 0; i < weights->length; i++) {
    weights->exact[i] /= scale;
    weights->levels[i] = rint(weights->exact[i]);
    if (!isfinite(weights->exact[i])) return NAN;
  }
  for (int64_t i = 0; weights->inputs < weights->length && i < weights->inputs; i++)
    balance(weights, i, weights->inputs);
  if (is_summed) balance(weights, 0, 1);
  return scale;
}

static int64_t position_of(const line *weights, const tl_tensor *source, int axis, int64_t channel,
                           int64_t i) {
  if (axis) return i * source->shape[1] + channel;
  if (weights->inputs < weights->length)
    i = i % weights->inputs * (weights->length / weights->inputs) + i / weights->inputs;
  return channel * weights->length + i;
}

tl_rounded tl_round_weights(tl_context *context, const tl_tensor *source, tl_rounding how) {
  int axis = how.axis;
  const int64_t *count = &source->shape[axis], length = tl_element_count(source) / *count;
  int8_t *bytes = tl_alloc(context, (size_t)(*count * length), 1);
  float *scales = tl_alloc(context, (size_t)*count, sizeof *scales);
  float *sums = tl_alloc(context, (size_t)*count, sizeof *sums);
  double *both = tl_alloc(context, 2 * (size_t)length, sizeof *both), errors = 0, squares = 0;
  const line weights = {length, source->shape[!axis], both, both + length};
  for (int64_t j = 0; j < *count && !isnan(errors); j++) {
    for (int64_t i = 0; i < length; i++)
      weights.exact[i] =
          tl_load_number(TL_F32, source->data, position_of(&weights, source, axis, j, i)).real;
    double scale = scales[j] = round_line(&weights, how.is_summed, least_scale(how, j));
    if (isnan(scale)) errors = NAN;
    for (int64_t i = 0; i < length && !isnan(scale); i++) {
      double weight = weights.exact[i] * scale, error = weights.levels[i] * scale - weight;
      bytes[position_of(&weights, source, axis, j, i)] = (int8_t)weights.levels[i];
      sums[j] += (float)weights.levels[i];
      errors += error * error;
      squares += weight * weight;
    }
  }
  tl_free(context, both);
  return (tl_rounded){axis,
                      {TL_I8, source->rank, source->shape, bytes},
                      {TL_F32, 1, count, scales},
                      {TL_F32, 1, count, sums},
                      errors == 0 ? 0 : sqrt(errors / squares)};
}

void tl_free_rounded(tl_context *context, const tl_rounded *rounded) {
  tl_free(context, (void *)rounded->bytes.data);
  tl_free(context, (void *)rounded->scales.data);
  tl_free(context, (void *)rounded->sums.data);
}
