/* Times the kernels on the layers of real models, beside the peak that one core reaches in the same
 * run. Usage: kernels [WORD [THREADS]], where WORD selects the cases whose names contain it.
 *
 * As in a model, each call finds its weights out of the cache, and ends in a bias, a ReLU and a
 * store. Rates count the operations of the plain algorithm, so Winograd can pass 100%. */
#include "cli/peak.h"
#include "runtime/attention.h"
#include "runtime/gemm.h"
#include "runtime/pack.h"
#include "runtime/pool.h"
#include "runtime/vector.h"

#include <stdio.h>
#include <stdlib.h>
#include <time.h>

enum { WEIGHT_BYTES = 96 << 20, ACTIVATION_BYTES = 16 << 20, SCRATCH_BYTES = 8 << 20 };

typedef enum { PACKED, ROW_MAJOR, TRANSPOSED } operand;

static const struct {
  const char *name;
  int64_t m, k, n;
  operand b;
} gemms[] = {
    {"gemm", 1, 576, 1536, PACKED},
    {"gemm", 16, 384, 1536, PACKED},
    {"gemm", 16, 1536, 384, PACKED},
    {"gemm", 128, 384, 384, PACKED},
    {"gemm", 128, 384, 1536, PACKED},
    {"gemm", 128, 1536, 384, PACKED},
    {"gemm", 296, 384, 1152, PACKED},
    {"gemm", 512, 384, 1536, PACKED},
    {"gemm", 512, 1536, 384, PACKED},
    {"plain", 1, 1024, 1024, ROW_MAJOR},
    {"plain", 512, 512, 512, ROW_MAJOR},
    {"transposed", 1, 1024, 1024, TRANSPOSED},
    {"transposed", 512, 512, 512, TRANSPOSED},
};

static const struct {
  const char *name;
  int64_t height, width, in, out, groups, size, stride;
} convs[] = {
    {"stem", 224, 224, 3, 64, 1, 7, 2},         {"stem", 320, 320, 3, 16, 1, 3, 2},
    {"square", 56, 56, 64, 64, 1, 3, 1},        {"square", 28, 28, 128, 128, 1, 3, 1},
    {"square", 14, 14, 256, 256, 1, 3, 1},      {"square", 7, 7, 512, 512, 1, 3, 1},
    {"square", 160, 160, 96, 24, 1, 3, 1},      {"square", 80, 80, 16, 16, 1, 3, 1},
    {"strided", 56, 56, 64, 128, 1, 3, 2},      {"strided", 28, 28, 256, 256, 1, 3, 2},
    {"strided", 14, 14, 512, 512, 1, 3, 2},     {"strided", 28, 28, 512, 1024, 1, 1, 2},
    {"point", 56, 56, 64, 256, 1, 1, 1},        {"point", 56, 56, 256, 64, 1, 1, 1},
    {"point", 28, 28, 128, 512, 1, 1, 1},       {"point", 28, 28, 512, 128, 1, 1, 1},
    {"point", 14, 14, 256, 1024, 1, 1, 1},      {"point", 14, 14, 1024, 256, 1, 1, 1},
    {"point", 7, 7, 512, 2048, 1, 1, 1},        {"point", 7, 7, 2048, 512, 1, 1, 1},
    {"point", 160, 160, 16, 32, 1, 1, 1},       {"point", 80, 80, 48, 48, 1, 1, 1},
    {"line", 1, 8000, 32, 32, 1, 7, 1},         {"line", 1, 512, 256, 512, 1, 5, 1},
    {"line", 1, 1400, 128, 128, 1, 3, 1},       {"grouped", 28, 28, 256, 256, 32, 3, 1},
    {"depthwise", 160, 160, 16, 16, 16, 3, 1},  {"depthwise", 56, 56, 144, 144, 144, 3, 1},
    {"depthwise", 12, 80, 240, 240, 240, 5, 1}, {"depthwise", 112, 112, 96, 96, 96, 3, 2},
    {"depthwise", 14, 14, 384, 384, 384, 7, 1}, {"narrow", 128, 128, 64, 3, 1, 3, 1},
    {"narrow", 1, 16000, 32, 1, 1, 7, 1},
};

static const struct {
  int64_t heads, queries, keys, size;
} attentions[] = {
    {12, 16, 16, 32}, {12, 128, 128, 32}, {12, 512, 512, 32}, {6, 1500, 1500, 64}, {9, 1, 256, 64},
};

typedef struct {
  tl_rt_machine machine;
  const char *word;
  float *weights, *input, *output;
  size_t used; /* floats of `weights` that recent calls have read */
  int64_t rows, columns;
  double peak;
} bench;

/* One thread is timed by its own clock, which other processes disturb less. */
static double now(int threads) {
  struct timespec t;
  clock_gettime(threads == 1 ? CLOCK_THREAD_CPUTIME_ID : CLOCK_MONOTONIC, &t);
  return (double)t.tv_sec + (double)t.tv_nsec * 1e-9;
}

static void store(const void *args, const tl_rt_tile *tile) {
  const bench *b = args;
  const float *bias = b->input + tile->column;
  int64_t columns = tile->columns;
  for (int64_t i = 0; i < tile->rows; i++) {
    const float *from = tile->values + i * tile->stride;
    float *to = b->output + (tile->batch * b->rows + tile->row + i) * b->columns + tile->column;
    int64_t j = 0, n = TL_LANES;
    for (; j + n <= columns; j += n)
      tl_vstore(to + j, tl_vmax(tl_vload(from + j, n) + tl_vload(bias + j, n), (tl_vf){0}), n);
    n = columns - j;
    if (n) tl_vstore(to + j, tl_vmax(tl_vload(from + j, n) + tl_vload(bias + j, n), (tl_vf){0}), n);
  }
}

/* Packed weights are any floats as far as speed goes, so nothing needs packing. */
static const float *cold_weights(bench *b, size_t bytes) {
  if (b->used * sizeof(float) + bytes > WEIGHT_BYTES) b->used = 0;
  const float *weights = b->weights + b->used;
  b->used += bytes / sizeof(float);
  return weights;
}

typedef void call(bench *b, void *args);

static void report(bench *b, const char *name, double multiplications, call *run, void *args) {
  if (!strstr(name, b->word)) return;
  int threads = b->machine.parallel.threads;
  double best = 1e9, begin = now(threads);
  for (int round = 0; round < 5 || now(threads) - begin < 0.1; round++) {
    double start = now(threads);
    run(b, args);
    double time = now(threads) - start;
    if (time < best) best = time;
  }
  double rate = 2e-9 * multiplications / best;
  printf("%-36s %8.3f ms %7.1f GFLOP/s %4.0f%%\n", name, best * 1e3, rate,
         100 * rate / (b->peak * threads));
}

static void call_gemm(bench *b, void *args) {
  tl_rt_gemm_args *g = args;
  g->b.data = cold_weights(b, tl_rt_gemm_packed_size(g->k, g->n));
  if (g->b.row_stride == 0) g->packed = g->b.data;
  tl_rt_gemm(&b->machine, g);
}

static void time_gemms(bench *b) {
  for (size_t i = 0; i < sizeof gemms / sizeof *gemms; i++) {
    int64_t m = b->rows = gemms[i].m, n = b->columns = gemms[i].n, k = gemms[i].k;
    tl_rt_gemm_args g = {
        {1, 1, 1}, m, n, k, .a = {b->input, k, .column_stride = 1}, .epilogue = {store, b}};
    if (gemms[i].b == ROW_MAJOR) g.b = (tl_rt_matrix){.row_stride = n, .column_stride = 1};
    if (gemms[i].b == TRANSPOSED) g.b = (tl_rt_matrix){.row_stride = 1, .column_stride = k};
    char name[64];
    snprintf(name, sizeof name, "%s %dx%d by %d", gemms[i].name, (int)m, (int)k, (int)n);
    report(b, name, (double)(m * n * k), call_gemm, &g);
  }
}

static void call_conv(bench *b, void *args) {
  tl_rt_conv_args *c = args;
  tl_rt_conv_method method = tl_rt_conv_choose(&c->filter, false);
  c->packed = cold_weights(b, tl_rt_conv_packed_size(method, &c->filter));
  if (method == TL_RT_DIRECT) tl_rt_conv_direct(&b->machine, c);
  if (method == TL_RT_WINOGRAD) tl_rt_conv_winograd(&b->machine, c);
  if (method == TL_RT_DEPTHWISE) tl_rt_conv_depthwise(&b->machine, c);
  if (method == TL_RT_NARROW) tl_rt_conv_narrow(&b->machine, c);
}

static void time_convs(bench *b) {
  for (size_t i = 0; i < sizeof convs / sizeof *convs; i++) {
    int64_t height = convs[i].height, width = convs[i].width, in = convs[i].in, out = convs[i].out;
    int64_t size = convs[i].size, tall = height > 1 ? size : 1, stride = convs[i].stride;
    tl_rt_conv_args c = {
        .filter = {in, out, convs[i].groups, {tall, size}, {stride, stride}, {1, 1}},
        .batch = 1,
        .in_size = {height, width},
        .out_size = {height / stride, width / stride},
        .pads = {tall / 2, size / 2},
        .input = b->input,
        .epilogue = {store, b}};
    b->columns = out;
    char name[64];
    snprintf(name, sizeof name, "%s %dx%dx%d to %d, %dx%d", convs[i].name, (int)height, (int)width,
             (int)in, (int)out, (int)tall, (int)size);
    int64_t depth = tall * size * in / convs[i].groups;
    report(b, name, (double)(c.out_size[0] * c.out_size[1] * out * depth), call_conv, &c);
  }
}

static void call_attention(bench *b, void *args) { tl_rt_attention(&b->machine, args); }

static void time_attentions(bench *b) {
  for (size_t i = 0; i < sizeof attentions / sizeof *attentions; i++) {
    int64_t heads = attentions[i].heads, size = b->columns = attentions[i].size;
    int64_t queries = b->rows = attentions[i].queries, keys = attentions[i].keys;
    int64_t width = heads * size;
    tl_rt_attention_args a = {
        {1, 1, heads},
        queries,
        keys,
        size,
        size,
        .q = {b->input, width, 1, .batch_strides = {0, 0, size}},
        .k = {b->input + keys * width, 1, width, .batch_strides = {0, 0, size}},
        .v = {b->input + 2 * keys * width, width, 1, .batch_strides = {0, 0, size}},
        .epilogue = {store, b}};
    char name[64];
    snprintf(name, sizeof name, "attention %dx%d, %d heads of %d", (int)queries, (int)keys,
             (int)heads, (int)size);
    report(b, name, (double)(2 * queries * keys * width), call_attention, &a);
  }
}

static float *filled(size_t bytes) {
  float *values = aligned_alloc(64, bytes);
  if (!values) abort();
  for (uint32_t i = 0; i < bytes / sizeof(float); i++)
    values[i] = (float)(i * 2654435761u >> 8) * 0x1p-24f - 0.5f;
  return values;
}

int main(int argc, char **argv) {
  int threads = argc > 2 ? (int)strtol(argv[2], NULL, 10) : 1;
  if (threads < 1 || threads > 256) {
    fputs("usage: kernels [WORD [THREADS]], with 1 to 256 threads\n", stderr);
    return 2;
  }
  void *pool = malloc(tl_rt_pool_size(threads));
  if (!pool) abort();
  bench b = {.machine = {tl_rt_pool_start(pool, threads),
                         (char *)filled((size_t)threads * SCRATCH_BYTES), SCRATCH_BYTES},
             .word = argc > 1 ? argv[1] : "",
             .weights = filled(WEIGHT_BYTES),
             .input = filled(ACTIVATION_BYTES),
             .output = filled(ACTIVATION_BYTES),
             .peak = peak_gflops(TL_LANES)};
  printf("%d lanes, %d threads, %.1f GFLOP/s peak each\n", TL_LANES, threads, b.peak);
  time_gemms(&b);
  time_convs(&b);
  time_attentions(&b);
  tl_rt_pool_stop(b.machine.parallel);
  free(pool);
  free(b.machine.scratch);
  free(b.weights);
  free(b.input);
  free(b.output);
  return 0;
}
