/* Fails the first allocation of a job, then the second, and so on. Each time the job must report
 * it, and leave no block, descriptor or file behind. The linker sends the library's calls here.
 *
 * The work grows with the square of a job's length, so the longer ones skip some allocations
 * unless EVERY_ALLOCATION is set. */
#include "tenlo/passes.h"
#include "tenlo/session.h"

#include <dirent.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cmocka.h>

#define EXAMPLE TL_SOURCE_DIR "/examples/classifier.onnx"
#define SCRATCH "out_of_memory"

static long until_failure, once_building, allocations, live_blocks;

/* NOLINTBEGIN(bugprone-reserved-identifier): the linker chooses these names */
void *__real_calloc(size_t count, size_t size);
void *__real_realloc(void *block, size_t size);
int __real_posix_memalign(void **out_block, size_t alignment, size_t size);
void __real_free(void *block);

static bool fails(void) {
  allocations++;
  return --until_failure == 0;
}

void *__wrap_calloc(size_t count, size_t size) {
  if (fails()) return NULL;
  live_blocks++;
  return __real_calloc(count, size);
}

void *__wrap_malloc(size_t size) { return __wrap_calloc(1, size); }

void *__wrap_realloc(void *block, size_t size) {
  if (fails()) return NULL;
  live_blocks += !block;
  return __real_realloc(block, size);
}

int __wrap_posix_memalign(void **out_block, size_t alignment, size_t size) {
  if (fails()) return 1;
  live_blocks++;
  return __real_posix_memalign(out_block, alignment, size);
}

void __wrap_free(void *block) {
  live_blocks -= block != NULL;
  __real_free(block);
}
/* NOLINTEND(bugprone-reserved-identifier) */

static int count_files(const char *folder, const char *start) {
  DIR *listing = opendir(folder);
  int count = 0;
  for (const struct dirent *next; listing && (next = readdir(listing));) {
    count += !strncmp(next->d_name, start, strlen(start));
  }
  if (listing) closedir(listing);
  return count;
}

typedef tl_status job(tl_context *context);

static void note_progress(void *user, const char *step) {
  (void)user;
  if (once_building && strstr(step, "compiling")) until_failure = once_building;
}

/* Returns whether the job came to the failure. `counter` says from where it counts. */
static bool fail_at(job *run, long *counter, long number, tl_status otherwise) {
  int descriptors = count_files("/dev/fd", "");
  until_failure = once_building = allocations = live_blocks = 0;
  *counter = number;
  tl_context *context = tl_context_create();
  if (context) tl_context_on_progress(context, note_progress, NULL);
  tl_status status = context ? run(context) : TL_OUT_OF_MEMORY;
  bool has_failed = number && until_failure <= 0;
  if (!has_failed && status != otherwise) fail_msg("%s", tl_context_error(context));
  if (has_failed && status != TL_OUT_OF_MEMORY) {
    assert_int_equal(status, TL_ERROR);
    assert_non_null(strstr(tl_context_error(context), "cannot allocate"));
  }
  tl_context_destroy(context);
  assert_int_equal(live_blocks, 0);
  assert_int_equal(count_files("/dev/fd", ""), descriptors);
  assert_int_equal(count_files(SCRATCH, ".tenlo"), 0);
  return has_failed;
}

static void sweep(job *run) {
  enum { MOST_TRIES = 100 };
  fail_at(run, &until_failure, 0, TL_OK);
  fail_at(run, &until_failure, 0, TL_OK); /* with a warm cache */
  long count = allocations, step = getenv("EVERY_ALLOCATION") ? 1 : count / MOST_TRIES + 1;
  print_message("%ld allocations, in steps of %ld\n", count, step);
  assert_true(count > 10);
  for (long number = 1; number <= count; number += step) {
    assert_true(fail_at(run, &until_failure, number, TL_OK));
  }
}

static tl_status compile(tl_context *context, const char *path, const tl_compile_options *options) {
  tl_model *model;
  tl_status status = tl_model_load(context, path, &model);
  return status ? status : tl_model_compile(model, SCRATCH, "model", options);
}

static tl_status compile_model(tl_context *context) {
  return compile(context, EXAMPLE,
                 &(tl_compile_options){sizeof(tl_compile_options), .embed_weights = true});
}

static tl_status compile_program(tl_context *context) {
  return compile(context, TL_SOURCE_DIR "/tests/programs/memory.tl", NULL);
}

static tl_status simplify(tl_context *context) {
  tl_model *model;
  const char *summary;
  tl_status status = tl_model_load(context, EXAMPLE, &model);
  return status ? status : tl_model_optimize(model, SCRATCH "/small.onnx", NULL, &summary);
}

static tl_status run_model(tl_context *context, bool interpret) {
  tl_array input = {"tokens", {TL_I64, 2, (int64_t[]){1, 3}, (int64_t[]){3, 1, 4}}};
  tl_session_options options = {sizeof options, .threads = 2, .interpret = interpret};
  tl_model *model;
  tl_session *session = NULL;
  const tl_array *outputs = NULL;
  size_t count = 0;
  tl_status status = tl_model_load(context, EXAMPLE, &model);
  if (!status) status = tl_session_create(model, &options, &session);
  if (!status) status = tl_session_run(session, &input, 1, &outputs, &count);
  return status ? status : tl_write_npz(context, SCRATCH "/out.npz", outputs, count);
}

static tl_status run_compiled(tl_context *context) { return run_model(context, false); }
static tl_status run_interpreted(tl_context *context) { return run_model(context, true); }

static tl_status build_library(tl_context *context) {
  tl_compile_options options = {sizeof options, .shared = true, .cpus = "generic,arm-dotprod"};
  return compile(context, EXAMPLE, &options);
}

static void test_each_job(void **state) {
  (void)state;
  job *const jobs[] = {compile_model, compile_program, simplify, run_compiled, run_interpreted};
  for (size_t i = 0; i < sizeof jobs / sizeof *jobs; i++) sweep(jobs[i]);
}

/* A compiler that fails at once stands in, so that each try is short. */
static void test_while_compilers_run(void **state) {
  (void)state;
  setenv("CC", "false", 1);
  job *const jobs[] = {build_library, run_compiled};
  for (size_t i = 0; i < sizeof jobs / sizeof *jobs; i++) {
    long number = 1;
    while (fail_at(jobs[i], &once_building, number, TL_ERROR)) number++;
    assert_true(number > 5);
  }
}

int main(void) {
  setenv("TENLO_CACHE", "cache", 1);
  mkdir(SCRATCH, 0777);
  const struct CMUnitTest tests[] = {cmocka_unit_test(test_each_job),
                                     cmocka_unit_test(test_while_compilers_run)};
  return cmocka_run_group_tests(tests, NULL, NULL);
}
