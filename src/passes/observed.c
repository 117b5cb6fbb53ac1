#include "passes/observed.h"

#include "ir/annotations.h"
#include "text/parse.h"

#include <math.h>
#include <string.h>

enum { MIDDLE = TL_HISTOGRAM_BINS / 2, CANDIDATES = 100, ROUNDS = 2 };

static const char range_name[] = "observed", error_name[] = "observed_error";

/* Facts. */

/* Leaves `out` as it is if there is no such fact, and fails unless it has `count` finite numbers.
 */
static bool read_numbers(tl_module *module, tl_value value, const char *name, int count,
                         double *out) {
  const tl_fact_key *key = tl_annotation_key(module, name, TL_ON_VALUES);
  const char *text = key ? tl_get_fact(module, key, value.index) : NULL;
  if (!text) return true;
  tl_tensor numbers;
  bool ok = tl_parse_literal(&module->arena, text, TL_F32, &numbers) &&
            tl_element_count(&numbers) == count;
  for (int i = 0; ok && i < count; i++) {
    out[i] = tl_load_number(TL_F32, numbers.data, i).real;
    ok = isfinite(out[i]) && out[i] >= (i ? out[0] : count > 1 ? -INFINITY : 0);
  }
  const char *tensor = tl_name_of(module, value);
  return ok || tl_fail(module->context, "tensor '%s': the fact '%s' must be %s, not '%s'",
                       tensor ? tensor : "", name,
                       count > 1 ? "[low, high]" : "a number that is not negative", text);
}

bool tl_read_observed(tl_module *module, tl_value value, tl_observed *out_observed) {
  double range[2] = {NAN, NAN}, error = 0;
  bool ok = read_numbers(module, value, range_name, 2, range) &&
            read_numbers(module, value, error_name, 1, &error);
  *out_observed = (tl_observed){ok && !isnan(range[0]), range[0], range[1], error};
  return ok;
}

static bool write_numbers(tl_module *module, tl_value value, const char *name,
                          const tl_tensor *numbers) {
  const tl_fact_key *key = tl_annotation_key(module, name, TL_ON_VALUES);
  if (!key) return tl_fail(module->context, "too many kinds of fact to add '%s'", name);
  tl_text text = {.context = module->context};
  tl_print_tensor(&text, numbers);
  tl_set_fact(module, key, value.index, tl_text_finish(&text, &module->arena));
  return true;
}

bool tl_write_observed(tl_module *module, tl_value value, tl_observed observed) {
  float range[] = {(float)observed.low, (float)observed.high};
  float error = (float)(round(observed.error * 1e5) / 1e5);
  return write_numbers(module, value, range_name, &(tl_tensor){TL_F32, 1, (int64_t[]){2}, range}) &&
         write_numbers(module, value, error_name, &(tl_tensor){TL_F32, 0, NULL, &error});
}

/* Histograms. */

double tl_step_for(double low, double high) { return (fmax(high, 0) - fmin(low, 0)) / UINT8_MAX; }

static float element_of(const tl_tensor *sample, int64_t position) {
  float element;
  memcpy(&element, (const char *)sample->data + position * (int64_t)sizeof element, sizeof element);
  return element;
}

static void widen_extremes(tl_observed *extremes, const tl_tensor *sample) {
  double low = extremes->is_known ? extremes->low : INFINITY;
  double high = extremes->is_known ? extremes->high : -INFINITY;
  for (int64_t i = 0, count = tl_element_count(sample); i < count; i++) {
    float x = element_of(sample, i);
    if (!isfinite(x)) continue;
    low = x < low ? x : low;
    high = x > high ? x : high;
  }
  if (low <= high) *extremes = (tl_observed){true, low, high, 0};
}

static void double_reach(tl_histogram *histogram) {
  double merged[TL_HISTOGRAM_BINS] = {0};
  for (int i = 0; i < TL_HISTOGRAM_BINS; i++) merged[(MIDDLE + i) / 2] += histogram->bins[i];
  memcpy(histogram->bins, merged, sizeof merged);
  histogram->reach *= 2;
}

void tl_add_sample(tl_histogram *histogram, const tl_tensor *sample) {
  widen_extremes(&histogram->extremes, sample);
  double largest = fmax(-histogram->extremes.low, histogram->extremes.high);
  if (largest == 0) return;
  if (histogram->reach == 0) histogram->reach = ldexp(2, ilogb(largest));
  while (histogram->reach <= largest) double_reach(histogram);
  double per_unit = MIDDLE / histogram->reach, squares = 0;
  for (int64_t i = 0, count = tl_element_count(sample); i < count; i++) {
    double x = element_of(sample, i);
    if (!isfinite(x)) continue;
    histogram->bins[(int)(x * per_unit + MIDDLE)] += x != 0;
    squares += x * x;
  }
  histogram->squares += squares;
}

/* An element outside the range is off by its distance from that. One inside is rounded: to zero if
 * it is small, and else by any amount up to half a step. */
double tl_error_in_range(const tl_histogram *histogram, double low, double high) {
  if (histogram->squares == 0) return 0;
  double step = tl_step_for(low, high), width = histogram->reach / MIDDLE, total = 0;
  low = fmin(low, 0), high = fmax(high, 0);
  for (int i = 0; i < TL_HISTOGRAM_BINS; i++) {
    if (histogram->bins[i] == 0) continue;
    double x = (i - MIDDLE + 0.5) * width, beyond = x < low ? low - x : x > high ? x - high : 0;
    total += histogram->bins[i] * (fabs(x) < step / 2 ? x * x : beyond * beyond + step * step / 12);
  }
  return sqrt(total / histogram->squares);
}

/* Tries fractions of an extreme for one end of the range. */
static void search_end(const tl_histogram *histogram, tl_observed *best, bool is_high) {
  for (int i = 1; i <= CANDIDATES; i++) {
    tl_observed tried = *best;
    double fraction = (double)i / CANDIDATES;
    if (is_high) tried.high = histogram->extremes.high * fraction;
    if (!is_high) tried.low = histogram->extremes.low * fraction;
    if (tried.low > tried.high) continue;
    tried.error = tl_error_in_range(histogram, tried.low, tried.high);
    if (tried.error < best->error) *best = tried;
  }
}

tl_observed tl_best_range(const tl_histogram *histogram) {
  tl_observed best = histogram->extremes;
  best.error = tl_error_in_range(histogram, best.low, best.high);
  for (int round = 0; round < ROUNDS; round++) {
    if (best.high > 0) search_end(histogram, &best, true);
    if (best.low < 0) search_end(histogram, &best, false);
  }
  return best;
}
