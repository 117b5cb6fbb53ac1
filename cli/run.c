/* tenlo run */
#include "cli.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static void print_line(void *user, const char *text) {
  (void)user;
  puts(text);
}

static bool deliver(invocation *call, const tl_session *session, const tl_array *outputs,
                    size_t count) {
  const char *path = value_of(call, OUTPUT_FILE), *text;
  if (!path) {
    if (!succeeds(call, tl_session_format_outputs(session, &text))) return false;
    fputs(text, stdout);
    return true;
  }
  if (!has_suffix(path, ".npy")) {
    return succeeds(call, tl_write_npz(call->context, path, outputs, count));
  }
  if (count == 1) return succeeds(call, tl_write_npy(call->context, path, &outputs->tensor));
  fprintf(stderr, "tenlo: %s: a .npy file cannot hold %zu outputs; use .npz\n", path, count);
  return false;
}

/* So that a slip does not put arrays in the place of a model. A device gets an archive. */
static bool check_format(const char *path) {
  if (!path || has_suffix(path, ".npz") || has_suffix(path, ".npy") || !strncmp(path, "/dev/", 5))
    return true;
  fprintf(stderr, "tenlo: %s: unsupported format; the name must end in .npz or .npy\n", path);
  return false;
}

static bool run(invocation *call) {
  if (!check_format(value_of(call, OUTPUT_FILE))) return false;
  feed inputs = {0};
  tl_session *session;
  const tl_array *outputs;
  size_t count;
  bool ok = read_feed(call, &inputs) && start_session(call, &inputs, &session);
  if (ok) tl_session_on_print(session, print_line, NULL);
  if (ok && value_of(call, SEED))
    tl_session_seed(session, strtoull(value_of(call, SEED), NULL, 10));
  ok = ok &&
       succeeds(call, tl_session_run(session, inputs.arrays, inputs.count, &outputs, &count)) &&
       deliver(call, session, outputs, count);
  free(inputs.arrays);
  return ok;
}

const command run_command = {"run", "MODEL [--input NAME=VALUE]... [-o FILE] [OPTION...]",
                             "Compile a model through the cache, and run it",
                             MODEL_FLAGS | PASS_FLAGS | FEED_FLAGS | BIT(OUTPUT_FILE) | BIT(SEED),
                             .run = run};
