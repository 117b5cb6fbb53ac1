/* tenlo bench */
#include "cli.h"
#include "peak.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

enum { FEWEST_RUNS = 3, MOST_RUNS = 1000000 };

/* Sums over all runs. */
typedef struct {
  const char *label;
  double calls, seconds, flops, bytes;
} kernel;

typedef struct {
  invocation *call;
  feed inputs;
  tl_session *session;
  double *times; /* of each run */
  size_t runs;
  kernel *kernels;
  size_t kernel_count;
  double step_start, in_kernels;
} benchmark;

static double now(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return (double)time.tv_sec + (double)time.tv_nsec * 1e-9;
}

static bool make_up_inputs(benchmark *b) {
  const tl_array *arrays;
  size_t count;
  if (!succeeds(b->call, tl_model_example_inputs(b->call->model, &arrays, &count))) return false;
  add_arrays(&b->inputs, arrays, count);
  for (size_t i = 0; i < count; i++) {
    const char *type;
    if (!succeeds(b->call, tl_format_type(b->call->context, &arrays[i].tensor, &type)))
      return false;
    fprintf(stderr, "tenlo: no inputs given; making up '%s' as %s\n", arrays[i].name, type);
  }
  return true;
}

static void note_step(void *user, const char *label, int64_t flops, int64_t bytes) {
  benchmark *b = user;
  double seconds = now() - b->step_start;
  size_t i = 0;
  while (i < b->kernel_count && strcmp(b->kernels[i].label, label) != 0) i++;
  if (i == b->kernel_count) {
    b->kernels = grow(b->kernels, ++b->kernel_count, sizeof(kernel));
    b->kernels[i] = (kernel){.label = label};
  }
  b->kernels[i].calls++;
  b->kernels[i].seconds += seconds;
  b->kernels[i].flops += (double)flops;
  b->kernels[i].bytes += (double)bytes;
  b->in_kernels += seconds;
  b->step_start = now();
}

static bool run_once(benchmark *b, double *out_seconds) {
  const tl_array *outputs;
  size_t count;
  double start = b->step_start = now();
  tl_status status =
      tl_session_run(b->session, b->inputs.arrays, b->inputs.count, &outputs, &count);
  *out_seconds = now() - start;
  return succeeds(b->call, status);
}

static bool measure(benchmark *b) {
  const char *seconds = value_of(b->call, SECONDS);
  b->times = grow(NULL, MOST_RUNS, sizeof(double));
  /* The first run pages in the weights and the workspace, and does not count. */
  if (!run_once(b, b->times)) return false;
  if (value_of(b->call, PROFILE)) tl_session_on_step(b->session, note_step, b);
  double end = now() + (seconds ? strtod(seconds, NULL) : 1);
  while (b->runs < FEWEST_RUNS || (b->runs < MOST_RUNS && now() < end)) {
    if (!run_once(b, &b->times[b->runs++])) return false;
  }
  return true;
}

static int shorter_first(const void *left, const void *right) {
  double a = *(const double *)left, b = *(const double *)right;
  return (a > b) - (a < b);
}

static int costlier_first(const void *left, const void *right) {
  return shorter_first(&((const kernel *)right)->seconds, &((const kernel *)left)->seconds);
}

static double ratio(double part, double whole) { return whole > 0 ? part / whole : 0; }

static bool print_kernel(const benchmark *b, const kernel *k, double peak, bool json) {
  double runs = (double)b->runs, ms = k->seconds / runs * 1e3, calls = k->calls / runs;
  double share = ratio(k->seconds, b->in_kernels);
  double gflops = ratio(k->flops, k->seconds) * 1e-9, gbytes = ratio(k->bytes, k->seconds) * 1e-9;
  const char *label = k->label;
  if (!json) {
    printf("%9.3f %5.1f%% %6.0f %8.1f %7.0f%% %7.1f  %s\n", ms, share * 100, calls, gflops,
           ratio(gflops, peak) * 100, gbytes, label);
    return true;
  }
  if (!succeeds(b->call, tl_format_json_string(b->call->context, label, &label))) return false;
  printf("%s\n  {\"label\": %s, \"ms\": %.6g, \"share\": %.4f, \"calls\": %.0f, "
         "\"gflop_per_s\": %.4g, \"gb_per_s\": %.4g}",
         k == b->kernels ? "" : ",", label, ms, share, calls, gflops, gbytes);
  return true;
}

static bool print_profile(const benchmark *b, bool json) {
  if (b->kernel_count) qsort(b->kernels, b->kernel_count, sizeof(kernel), costlier_first);
  double peak = peak_gflops(WIDEST_VECTOR), bandwidth = peak_gigabytes();
  if (json) {
    printf(", \"peak_gflop_per_s\": %.4g, \"peak_gb_per_s\": %.4g, \"profile\": [", peak,
           bandwidth);
  } else {
    printf("one thread peaks at %.1f GFLOP/s, and reads memory at %.1f GB/s\n\n", peak, bandwidth);
    puts("       ms  share  calls  GFLOP/s  of peak    GB/s  kernel");
  }
  for (size_t i = 0; i < b->kernel_count; i++) {
    if (!print_kernel(b, &b->kernels[i], peak * tl_session_threads(b->session), json)) return false;
  }
  if (json) putchar(']');
  return true;
}

static bool print_results(const benchmark *b) {
  qsort(b->times, b->runs, sizeof(double), shorter_first);
  double median = (b->times[(b->runs - 1) / 2] + b->times[b->runs / 2]) / 2 * 1e3;
  double least = b->times[0] * 1e3, most = b->times[b->runs - 1] * 1e3;
  int threads = tl_session_threads(b->session);
  bool json = value_of(b->call, JSON) != NULL;
  if (json) {
    printf("{\"median_ms\": %.6g, \"min_ms\": %.6g, \"max_ms\": %.6g, \"runs\": %zu, "
           "\"threads\": %d",
           median, least, most, b->runs, threads);
  } else {
    printf("median %.4g ms (%.4g to %.4g) in %zu runs on %d thread%s\n", median, least, most,
           b->runs, threads, threads == 1 ? "" : "s");
  }
  if (value_of(b->call, PROFILE) && !print_profile(b, json)) return false;
  if (json) puts("}");
  return true;
}

static bool bench(invocation *call) {
  if (value_of(call, PROFILE) && value_of(call, INTERPRET)) {
    fputs("tenlo: the interpreter has no kernels to profile\n", stderr);
    return false;
  }
  benchmark b = {.call = call};
  bool is_fed = value_of(call, INPUT) || value_of(call, INPUTS);
  bool ok = (is_fed ? read_feed(call, &b.inputs) : make_up_inputs(&b)) &&
            start_session(call, &b.inputs, &b.session) && measure(&b) && print_results(&b);
  free(b.inputs.arrays);
  free(b.times);
  free(b.kernels);
  return ok;
}

const command bench_command = {
    "bench", "MODEL [--inputs FILE] [OPTION...]", "Time warm runs of a model",
    MODEL_FLAGS | PASS_FLAGS | FEED_FLAGS | BIT(SECONDS) | BIT(PROFILE) | BIT(JSON), .run = bench};
