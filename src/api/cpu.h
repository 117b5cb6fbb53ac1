/* The kinds of CPU for which tenlo builds libraries. */
#ifndef TL_API_CPU_H
#define TL_API_CPU_H

#include "base/context.h"

enum { TL_MOST_THREADS = 1024 };

typedef struct {
  const char *name, *flags;
  unsigned features; /* of runtime/cpu.h */
} tl_cpu;

/* The best first. The last is the C compiler's own default, and needs nothing. */
enum { TL_CPU_COUNT = 7 };
extern const tl_cpu tl_cpus[TL_CPU_COUNT];

/* Bit i stands for tl_cpus[i]. */
typedef unsigned tl_cpu_set;

/* The best one whose code this machine runs. */
tl_cpu_set tl_own_cpu(void);
/* From names with commas between them. "native" is tl_own_cpu. */
bool tl_parse_cpus(tl_context *context, const char *list, tl_cpu_set *out_set);

/* How many the process may use. */
int tl_usable_cores(void);

#endif
