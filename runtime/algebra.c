#include "algebra.h"

#include <math.h>
#include <string.h>

TL_RT const char *tl_rt_bit_cast(const tl_rt_operands *operands) {
  const tl_model_value *in = operands->inputs;
  tl_model_value *out = operands->outputs;
  memcpy(out->type.shape, in->type.shape, sizeof out->type.shape);
  if (out->data && in->type.bytes) memcpy(out->data, in->data, in->type.bytes);
  /* Only 0 and 1 are bools. */
  for (size_t i = 0; out->data && out->type.element_type == 9 && i < in->type.bytes; i++) {
    ((unsigned char *)out->data)[i] = ((unsigned char *)out->data)[i] != 0;
  }
  return NULL;
}

/* By elimination with partial pivoting, in place. */
static double tl_rt_determinant(double *matrix, int64_t size) {
  double product = 1;
  for (int64_t k = 0; k < size && product != 0; k++) {
    double *top = matrix + k * size, *best = top;
    for (double *row = top; row < matrix + size * size; row += size) {
      if (fabs(row[k]) > fabs(best[k]) || isnan(row[k])) best = row;
    }
    for (int64_t column = k; column < size; column++) {
      double held = top[column];
      top[column] = best[column];
      best[column] = held;
    }
    product *= best == top ? top[k] : -top[k];
    for (double *row = top + size; top[k] != 0 && row < matrix + size * size; row += size) {
      double factor = row[k] / top[k];
      for (int64_t column = k; column < size; column++) row[column] -= factor * top[column];
    }
  }
  return product;
}

TL_RT const char *tl_rt_determinants(const tl_rt_operands *operands) {
  const tl_model_value *in = operands->inputs;
  tl_model_value *out = operands->outputs;
  int64_t size = in->type.shape[in->type.rank - 1],
          count = tl_rt_count_of(&in->type, 0, out->type.rank);
  double *matrix = tl_rt_scratch(operands, count ? size * size : 0, sizeof *matrix);
  memcpy(out->type.shape, in->type.shape, sizeof out->type.shape);
  for (int64_t i = 0; out->data && i < count; i++) {
    if (size)
      memcpy(matrix, (const double *)in->data + i * size * size,
             (size_t)(size * size) * sizeof *matrix);
    ((double *)out->data)[i] = tl_rt_determinant(matrix, size);
  }
  return NULL;
}

TL_RT int tl_rt_fraction(float number, int64_t *out_above, int64_t *out_below) {
  double rest = fabs((double)number);
  if (number != 0 && !(rest >= 0x1p-20 && rest <= 0x1p20)) return 0;
  /* The convergents of the continued fraction, the latest first. */
  int64_t above[] = {1, 0}, below[] = {0, 1};
  for (;;) {
    int64_t whole = (int64_t)rest;
    int64_t next_above = whole * above[0] + above[1], next_below = whole * below[0] + below[1];
    above[1] = above[0];
    below[1] = below[0];
    above[0] = next_above;
    below[0] = next_below;
    if ((float)((double)next_above / (double)next_below) == fabsf(number)) break;
    rest = 1 / (rest - (double)whole);
  }
  *out_above = number < 0 ? -above[0] : above[0];
  *out_below = below[0];
  return 1;
}

TL_RT int tl_rt_scale(float number, int64_t size, int64_t *out_above, int64_t *out_below) {
  enum { DIGITS = 24 };
  if (!(number > 0) || !tl_rt_fraction(number, out_above, out_below)) return 0;
  if (size < 0 || size > 1 << DIGITS) return 1;
  int64_t exact = size * *out_above / *out_below, rounded = (int64_t)((float)size * number);
  if (exact < rounded && rounded <= 1 << DIGITS) {
    *out_above = rounded;
    *out_below = size;
  }
  if (exact <= rounded) return 1;
  int exponent;
  *out_above = (int64_t)ldexpf(frexpf(number, &exponent), DIGITS);
  *out_below = (int64_t)1 << (DIGITS - exponent);
  return 1;
}

TL_RT const char *tl_rt_fractions(const tl_rt_operands *operands) {
  const float *numbers = operands->inputs[0].data;
  const int64_t *sizes = operands->inputs[1].data;
  tl_model_value *out = operands->outputs;
  int64_t *pair = out->data;
  out->type.shape[0] = operands->inputs->type.shape[0];
  out->type.shape[1] = 2;
  for (int64_t i = 0; pair && i < out->type.shape[0]; i++, pair += 2) {
    if (!tl_rt_scale(numbers[i], sizes[i], pair, pair + 1))
      return "a scale must lie between 2^-20 and 2^20";
  }
  return NULL;
}
