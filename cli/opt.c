/* tenlo opt */
#include "cli.h"
#include "tenlo/passes.h"

#include <errno.h>
#include <ftw.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* The names after each --skip-optimization, with commas between. To be freed. */
static char *skipped_names(const invocation *call, bool *out_skips_all) {
  size_t size = 1, length = 0;
  for (size_t i = 0; i < call->argument_count; i++) size += strlen(call->arguments[i].text) + 1;
  char *names = grow(NULL, size, 1);
  *names = '\0';
  for (size_t i = 0; i < call->argument_count; i++) {
    argument given = call->arguments[i];
    if (given.which != SKIP_OPTIMIZATION) continue;
    *out_skips_all |= !*given.text;
    if (*given.text) length += (size_t)snprintf(names + length, size - length, "%s,", given.text);
  }
  return names;
}

static bool agrees(invocation *call, const char *path, int count) {
  /* Exact, so that the original runs without the rewrites that are on trial. */
  tl_compile_options exact = {sizeof exact, .exact = true};
  tl_session_options options = {sizeof options, &exact,
                                .interpret = value_of(call, INTERPRET) != NULL};
  tl_model *result;
  const char *difference;
  if (tl_model_load(call->context, path, &result) ||
      tl_model_compare(call->model, result, count, &options, &difference)) {
    fprintf(stderr, "tenlo: the result cannot be checked: %s\n", tl_context_error(call->context));
    return false;
  }
  if (difference) {
    fprintf(stderr, "tenlo: the result differs from the original: %s\n", difference);
  } else {
    fputs("tenlo: the result gives the original's results on random inputs\n", stderr);
  }
  return !difference;
}

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *walk) {
  (void)status, (void)kind, (void)walk;
  return remove(path);
}

/* Tries the result in a folder beside `path`, since that may be the only copy of the original. It
 * is made again afterwards, with the same bytes, so that only the library ever replaces a model. */
static bool check(invocation *call, const char *path, tl_optimize_options options, int count) {
  tl_compile_options quiet = {sizeof quiet, .exact = call->compile.exact};
  options.compile = &quiet;
  const char *slash = strrchr(path, '/'), *name = slash ? slash + 1 : path, *summary;
  size_t size = strlen(path) + sizeof ".tenlo-XXXXXX/";
  char *folder = grow(NULL, size, 1), *trial = grow(NULL, size, 1);
  snprintf(folder, size, "%.*s.tenlo-XXXXXX", (int)(name - path), path);
  bool ok = mkdtemp(folder);
  if (ok) {
    snprintf(trial, size, "%s/%s", folder, name);
    remove_if_killed(folder, strlen(folder), "");
    remove_drafts_if_killed(trial, false);
    remove_if_killed(trial, strlen(trial), "");
    remove_if_killed(trial, strlen(trial), ".data");
    remove_if_killed(trial, strlen(trial), ".weights");
    ok = succeeds(call, tl_model_optimize(call->model, trial, &options, &summary)) &&
         agrees(call, trial, count);
    nftw(folder, remove_entry, 2, FTW_DEPTH | FTW_PHYS);
  } else {
    fprintf(stderr, "tenlo: cannot write %s: %s\n", path, strerror(errno));
  }
  free(folder);
  free(trial);
  return ok;
}

static bool optimize(invocation *call) {
  const char *path = value_of(call, OUTPUT_MODEL), *growth = value_of(call, NO_LARGE_TENSOR);
  tl_optimize_options options = {sizeof options,
                                 &call->compile,
                                 value_of(call, PASSES),
                                 .most_growth = growth ? bytes_in(*growth ? growth : "1KB") : 0,
                                 .skip_constant_folding =
                                     value_of(call, SKIP_CONSTANT_FOLDING) != NULL,
                                 .constant_defaults = value_of(call, CONSTANT_DEFAULTS) != NULL,
                                 .external_data = value_of(call, SAVE_AS_EXTERNAL_DATA) != NULL};
  char *skipped = skipped_names(call, &options.skip_optimization);
  options.skipped = skipped;
  const char *summary, *checks = value_of(call, CHECK);
  int count = checks ? (int)strtol(checks, NULL, 10) : 0;
  bool ok = (!count || check(call, path, options, count)) &&
            succeeds(call, tl_model_optimize(call->model, path, &options, &summary));
  free(skipped);
  if (ok) fputs(summary, stdout);
  return ok;
}

const command opt_command = {
    "opt",
    "MODEL [-o] FILE [OPTION...]",
    "Simplify a model, and count its operators before and after",
    MODEL_FLAGS | PASS_FLAGS | BIT(OUTPUT_MODEL) | BIT(PASSES) | BIT(CHECK) | BIT(INTERPRET) |
        BIT(UNUSED_OUTPUT) | BIT(SKIP_CONSTANT_FOLDING) | BIT(SKIP_OPTIMIZATION) |
        BIT(NO_LARGE_TENSOR) | BIT(SAVE_AS_EXTERNAL_DATA) | BIT(CONSTANT_DEFAULTS),
    BIT(OUTPUT_MODEL),
    .run = optimize,
    .positional = (const flag[]){OUTPUT_MODEL, CHECK, FLAG_COUNT},
};
