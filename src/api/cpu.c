#define _GNU_SOURCE /* NOLINT(bugprone-reserved-identifier): for sched_getaffinity */
#include "api/cpu.h"

#include "api/compiler.h"
#include "runtime/cpu.h"

#include <sched.h>
#include <string.h>
#include <unistd.h>

/* Each feature is named, so that these are exactly what runtime/cpu.h asks the CPU about. */
#define V2_FLAGS "-msse4.2 -mpopcnt " TL_X86_FLAGS
#define V3_FLAGS V2_FLAGS " -mavx2 -mfma -mf16c -mbmi -mbmi2"
#define V4_FLAGS V3_FLAGS " -mavx512f -mavx512vl -mavx512bw -mavx512dq -mavx512cd"

const tl_cpu tl_cpus[TL_CPU_COUNT] = {
    {"x86-64-v4-vnni", V4_FLAGS " -mavx512vnni", TL_RT_AVX512_VNNI},
    {"x86-64-v4", V4_FLAGS, TL_RT_X86_V4},
    {"x86-64-v3-vnni", V3_FLAGS " -mavxvnni", TL_RT_AVX_VNNI},
    {"x86-64-v3", V3_FLAGS, TL_RT_X86_V3},
    {"x86-64-v2", V2_FLAGS, TL_RT_X86_V2},
    {"arm-dotprod", "-march=armv8.2-a+dotprod", TL_RT_ARM_DOTPROD},
    {"generic", "", 0},
};

tl_cpu_set tl_own_cpu(void) {
  unsigned found = tl_rt_cpu_features(), best = 0;
  while (!tl_rt_has_all(found, tl_cpus[best].features)) best++;
  return 1U << best;
}

static bool is_word(const char *text, size_t length, const char *word) {
  return strlen(word) == length && !strncmp(text, word, length);
}

static tl_cpu_set cpu_called(const char *name, size_t length) {
  for (unsigned i = 0; i < TL_CPU_COUNT; i++) {
    if (is_word(name, length, tl_cpus[i].name)) return 1U << i;
  }
  return is_word(name, length, "native") ? tl_own_cpu() : 0;
}

static bool fail_on_name(tl_context *context, const char *name, size_t length) {
  tl_text known = {.context = context};
  for (size_t i = 0; i < TL_CPU_COUNT; i++) tl_text_format(&known, "%s, ", tl_cpus[i].name);
  tl_fail(context, "unknown CPU '%.*s'; there are %sand native", (int)length, name, known.items);
  tl_text_free(&known);
  return false;
}

bool tl_parse_cpus(tl_context *context, const char *list, tl_cpu_set *out_set) {
  *out_set = 0;
  do {
    size_t length = strcspn(list, ",");
    tl_cpu_set next = cpu_called(list, length);
    if (!next) return fail_on_name(context, list, length);
    *out_set |= next;
    list += length;
  } while (*list++);
  return true;
}

int tl_usable_cores(void) {
  long count = sysconf(_SC_NPROCESSORS_ONLN);
#ifdef CPU_COUNT
  cpu_set_t allowed;
  if (!sched_getaffinity(0, sizeof allowed, &allowed)) count = CPU_COUNT(&allowed);
#endif
  return count < 1 ? 1 : count > TL_MOST_THREADS ? TL_MOST_THREADS : (int)count;
}
