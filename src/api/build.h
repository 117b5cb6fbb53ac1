/* Builds a model's source as a shared library, with several compilers at once where that helps. */
#ifndef TL_API_BUILD_H
#define TL_API_BUILD_H

#include "api/cpu.h"
#include "codegen/codegen.h"

typedef struct {
  const tl_program *program;
  const char *source, *header, *library; /* paths, which may have any ending */
  tl_cpu_set cpus;
  /* If so it is stripped, and asks the CPU which code it can run. If not there is only one CPU. */
  bool is_shipped;
} tl_build_plan;

typedef struct tl_build tl_build;

/* NULL on failure, with a message. The caller may do other work, and must then finish it. */
tl_build *tl_start_build(tl_context *context, const tl_build_plan *plan);
bool tl_finish_build(tl_build *build);

#endif
