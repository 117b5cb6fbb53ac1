/* runtime/parts.h describes the macros that pick a part of the source. */
#include "api/build.h"

#include "api/compiler.h"
#include "base/file.h"

#include <string.h>

/* Each part reads the whole runtime first, which costs about as much as a few groups of loops. */
enum { GROUPS_WORTH_A_PART = 4, MOST_PARTS_WITH_LOOPS = 14 };

typedef struct {
  tl_draft *object; /* never published; NULL if the job makes the library itself */
  tl_process *run;
} job;

struct tl_build {
  tl_context *context;
  tl_arena arena;
  tl_build_plan plan;
  TL_LIST(job) jobs;
};

/* So that no path looks like an option. */
static const char *as_argument(tl_build *build, const char *path) {
  return *path == '/' ? path : tl_arena_format(&build->arena, "./%s", path);
}

static const char *link_flags(const tl_build *build) {
  return build->plan.is_shipped ? "-shared -pthread -s" : "-shared -pthread";
}

static bool start_job(tl_build *build, const char *flags, bool links) {
  const tl_build_plan *plan = &build->plan;
  job next = {links ? NULL : tl_start_draft(build->context, plan->library), NULL};
  if (!links && !next.object) return false;
  const char *arguments[] = {"-include",
                             as_argument(build, plan->header),
                             "-x",
                             "c",
                             as_argument(build, plan->source),
                             "-o",
                             as_argument(build, links ? plan->library : next.object->temporary),
                             links ? TL_LIBRARIES : "-c",
                             NULL};
  flags = tl_arena_format(&build->arena, "-fPIC -DTL_LIBRARY -D_POSIX_C_SOURCE=200809L %s %s",
                          flags, links ? link_flags(build) : "-pthread");
  next.run = tl_start_compiler(build->context, flags, arguments);
  TL_PUSH(build->context, &build->jobs, next);
  return next.run != NULL;
}

/* 1, or else at least 3. */
static size_t part_count(const tl_build_plan *plan) {
  size_t cores = (size_t)tl_usable_cores(),
         parts = plan->program->loop_groups / GROUPS_WORTH_A_PART;
  bool has_several_cpus = plan->cpus & (plan->cpus - 1);
  if (has_several_cpus || cores == 1 || !parts) return 1;
  if (parts > cores) parts = cores;
  return 2 + (parts < MOST_PARTS_WITH_LOOPS ? parts : MOST_PARTS_WITH_LOOPS);
}

static bool start_cpu(tl_build *build, unsigned cpu) {
  const char *flags = tl_cpus[cpu].flags;
  if (build->plan.is_shipped) flags = tl_arena_format(&build->arena, "%s -DTL_CPU=%u", flags, cpu);
  size_t parts = part_count(&build->plan);
  if (parts == 1) return start_job(build, flags, !build->plan.is_shipped);
  for (size_t i = 0; i < parts; i++) {
    const char *own =
        tl_arena_format(&build->arena, "%s -DTL_PARTS=%zu -DTL_PART=%zu", flags, parts, i);
    if (!start_job(build, own, false)) return false;
  }
  return true;
}

static bool start_jobs(tl_build *build) {
  const char *choices = "";
  for (unsigned i = 0; i < TL_CPU_COUNT; i++) {
    if (!(build->plan.cpus >> i & 1)) continue;
    if (!start_cpu(build, i)) return false;
    choices = tl_arena_format(&build->arena, "%sX(%u,%u,\"%s\")", choices, i, tl_cpus[i].features,
                              tl_cpus[i].name);
  }
  return !build->plan.is_shipped ||
         start_job(build, tl_arena_format(&build->arena, "'-DTL_EACH_CPU(X)=%s'", choices), false);
}

static void end_build(tl_build *build) {
  for (size_t i = 0; i < build->jobs.count; i++) {
    tl_free(build->context, build->jobs.items[i].run);
    tl_free(build->context, build->jobs.items[i].object);
  }
  TL_LIST_FREE(build->context, &build->jobs);
  tl_arena_free(&build->arena);
  tl_free(build->context, build);
}

tl_build *tl_start_build(tl_context *context, const tl_build_plan *plan) {
  tl_build *build = tl_alloc(context, 1, sizeof *build);
  *build = (tl_build){context, {.context = context}, .plan = *plan};
  if (start_jobs(build)) return build;
  end_build(build);
  return NULL;
}

static bool link_objects(tl_build *build) {
  size_t count = build->jobs.count;
  const char *last[] = {"-o", as_argument(build, build->plan.library), TL_LIBRARIES, NULL};
  const char **arguments = TL_NEW(&build->arena, const char *, count + TL_COUNT(last));
  for (size_t i = 0; i < count; i++) {
    arguments[i] = as_argument(build, build->jobs.items[i].object->temporary);
  }
  memcpy(arguments + count, last, sizeof last);
  tl_process *run = tl_start_compiler(build->context, link_flags(build), arguments);
  return run && tl_finish_process(run);
}

bool tl_finish_build(tl_build *build) {
  bool ok = true;
  for (size_t i = 0; ok && i < build->jobs.count; i++) {
    ok = tl_finish_process(build->jobs.items[i].run);
    build->jobs.items[i].run = NULL;
  }
  ok = ok && (!build->jobs.items[0].object || link_objects(build));
  end_build(build);
  return ok;
}
