/* What calibration has seen of a tensor. These facts are annotations, so they are saved with a
 * model, and nothing takes them as proof: `observed` is the range to quantise it in, as in
 * `[-1.5, 2.0]`, and `observed_error` is the relative error of its samples as bytes in that range.
 */
#ifndef TL_PASSES_OBSERVED_H
#define TL_PASSES_OBSERVED_H

#include "ir/facts.h"

typedef struct {
  bool is_known;
  double low, high;
  double error; /* 0 if it is not known */
} tl_observed;

/* These fail if a fact is malformed, or if the module has no room for their keys. */
bool tl_read_observed(tl_module *module, tl_value value, tl_observed *out_observed);
bool tl_write_observed(tl_module *module, tl_value value, tl_observed observed);

/* The step between the 256 levels that cover a range, and zero. */
double tl_step_for(double low, double high);

enum { TL_HISTOGRAM_BINS = 2048 };

/* The finite elements of all samples so far. Start from all zeros. */
typedef struct {
  tl_observed extremes;
  double squares;
  /* The bins cover [-reach, reach), which doubles when it must. They leave out zeros, which
   * quantisation keeps exact. */
  double reach, bins[TL_HISTOGRAM_BINS];
} tl_histogram;

/* The sample is f32. */
void tl_add_sample(tl_histogram *histogram, const tl_tensor *sample);
/* The root of the squared error over that of the squares, with the samples as bytes in a range. */
double tl_error_in_range(const tl_histogram *histogram, double low, double high);
/* The range within the extremes for which that is least. */
tl_observed tl_best_range(const tl_histogram *histogram);

#endif
