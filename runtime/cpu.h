/* What the CPU and the operating system let code use. */
#ifndef TL_RT_CPU_H
#define TL_RT_CPU_H

#if defined(__x86_64__)
#include <cpuid.h>
#elif defined(__aarch64__) && defined(__linux__)
#include <sys/auxv.h>
#endif

/* src/api/cpu.c has the compiler's flags for each. */
enum {
  TL_RT_X86_V2 = 1,
  TL_RT_X86_V3 = 2,
  TL_RT_X86_V4 = 4,
  TL_RT_AVX_VNNI = 8,
  TL_RT_AVX512_VNNI = 16,
  TL_RT_ARM_DOTPROD = 32
};

static inline int tl_rt_has_all(unsigned found, unsigned wanted) {
  return (found & wanted) == wanted;
}

#if defined(__x86_64__)
static inline unsigned tl_rt_cpu_features(void) {
  enum { YMM_STATE = 0x06, ZMM_STATE = 0xe6, AVX_VNNI = 1 << 4 };
  unsigned a, b, c, d, features = TL_RT_X86_V2, saved;
  __cpuid(1, a, b, c, d);
  if (!tl_rt_has_all(c, bit_SSE3 | bit_SSSE3 | bit_SSE4_1 | bit_SSE4_2 | bit_POPCNT)) return 0;
  if (!tl_rt_has_all(c, bit_OSXSAVE | bit_AVX | bit_FMA | bit_F16C)) return features;
  __asm__ volatile("xgetbv" : "=a"(saved), "=d"(d) : "c"(0));
  if (!tl_rt_has_all(saved, YMM_STATE) || !__get_cpuid_count(7, 0, &a, &b, &c, &d) ||
      !tl_rt_has_all(b, bit_AVX2 | bit_BMI | bit_BMI2)) {
    return features;
  }
  features |= TL_RT_X86_V3;
  if (tl_rt_has_all(saved, ZMM_STATE) &&
      tl_rt_has_all(b, bit_AVX512F | bit_AVX512VL | bit_AVX512BW | bit_AVX512DQ | bit_AVX512CD)) {
    features |= TL_RT_X86_V4 | (c & bit_AVX512VNNI ? TL_RT_AVX512_VNNI : 0);
  }
  if (!a) return features;
  __cpuid_count(7, 1, a, b, c, d);
  return features | (a & AVX_VNNI ? TL_RT_AVX_VNNI : 0);
}
#elif defined(__aarch64__) && defined(__linux__)
static inline unsigned tl_rt_cpu_features(void) {
  return getauxval(AT_HWCAP) & HWCAP_ASIMDDP ? TL_RT_ARM_DOTPROD : 0;
}
#else
static inline unsigned tl_rt_cpu_features(void) { return 0; }
#endif

#endif
