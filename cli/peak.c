#include "peak.h"

#include <stdlib.h>
#include <string.h>
#include <time.h>

enum { CHAINS = 12, STEPS = 100000, ROUNDS = 50, MEMORY_BYTES = 1 << 28, LINE = 64 };

/* The sums stay in registers only if every loop over them is unrolled. */
#define EACH_CHAIN _Pragma("GCC unroll 12") for (int i = 0; i < CHAINS; i++)

/* Independent chains of multiply-adds fill the pipelines. Returns how many operations it did. */
#define DEFINE_CHAINS(name, lanes, attributes, step)                                               \
  attributes static double name(volatile float *opaque) {                                          \
    typedef float vector __attribute__((vector_size(4 * (lanes))));                                \
    vector sums[CHAINS], x = *opaque - (vector){0};                                                \
    EACH_CHAIN sums[i] = x + (float)i;                                                             \
    for (int round = 0; round < STEPS; round++) {                                                  \
      EACH_CHAIN step(sums[i], x);                                                                 \
    }                                                                                              \
    EACH_CHAIN *opaque = sums[i][0] > 0 ? 0.5F : 0.25F;                                            \
    return 2.0 * (lanes)*CHAINS * STEPS;                                                           \
  }

/* The instruction is spelled out, since this file is not compiled with contraction. */
#if defined(__x86_64__)
#define FUSED(sum, x) __asm__("vfmadd213ps %1, %1, %0" : "+v"(sum) : "v"(x))
DEFINE_CHAINS(chains_of_16, 16, __attribute__((target("avx512f"))), FUSED)
DEFINE_CHAINS(chains_of_8, 8, __attribute__((target("avx2,fma"))), FUSED)
#define NARROWEST(sum, x) __asm__("mulps %1, %0; addps %1, %0" : "+x"(sum) : "x"(x))
#elif defined(__aarch64__)
#define NARROWEST(sum, x) __asm__("fmla %0.4s, %1.4s, %1.4s" : "+w"(sum) : "w"(x))
#else
#define NARROWEST(sum, x) (sum) = (sum) * (x) + (x)
#endif
DEFINE_CHAINS(chains_of_4, 4, , NARROWEST)

static double run_chains(int lanes) {
  volatile float opaque = 0.5F;
#if defined(__x86_64__)
  if (lanes >= 16 && __builtin_cpu_supports("avx512f")) return chains_of_16(&opaque);
  if (lanes >= 8 && __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")) {
    return chains_of_8(&opaque);
  }
#else
  (void)lanes;
#endif
  return chains_of_4(&opaque);
}

/* By the thread's own clock, which other processes disturb less. */
static double now(void) {
  struct timespec time;
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
  return (double)time.tv_sec + (double)time.tv_nsec * 1e-9;
}

double peak_gflops(int lanes) {
  double best = 0;
  for (int round = 0; round < ROUNDS; round++) {
    double start = now(), rate = run_chains(lanes);
    rate /= now() - start;
    if (rate > best) best = rate;
  }
  return best * 1e-9;
}

/* Several streams at once, as a product reads its panels. */
double peak_gigabytes(void) {
  enum { STREAMS = 4, STREAM_BYTES = MEMORY_BYTES / STREAMS };
  char *memory = malloc(MEMORY_BYTES);
  if (!memory) return 0;
  memset(memory, 1, MEMORY_BYTES);
  double best = 0;
  for (int round = 0; round < 3; round++) {
    double start = now();
    for (size_t at = 0; at < STREAM_BYTES; at += LINE) {
      for (size_t stream = 0; stream < STREAMS; stream++)
        (void)*(volatile char *)&memory[stream * STREAM_BYTES + at];
    }
    double rate = MEMORY_BYTES / (now() - start);
    if (rate > best) best = rate;
  }
  free(memory);
  return best * 1e-9;
}
