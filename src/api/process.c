#define _GNU_SOURCE /* NOLINT(bugprone-reserved-identifier): for pipe2 and environ */
#include "api/process.h"

#include "base/text.h"

#include <errno.h>
#include <fcntl.h>
#include <spawn.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

enum { LONGEST_QUOTE = 2000 };

struct tl_process {
  tl_context *context;
  pid_t process; /* 0 when there is none to wait for */
  int pipe;
  const char *role;
  char program[];
};

/* Returns its wait status, or -1. */
static int reap(tl_process *run) {
  int status = -1;
  close(run->pipe);
  while (waitpid(run->process, &status, 0) < 0 && errno == EINTR) continue;
  run->process = 0;
  return status;
}

static void abandon(void *block) {
  tl_process *run = block;
  if (run->process) reap(run);
}

/* Returns an error number. */
static int spawn(tl_process *run, char *const *words) {
  int ends[2];
  if (pipe2(ends, O_CLOEXEC)) return errno;
  posix_spawn_file_actions_t actions;
  pid_t process = 0;
  int error = posix_spawn_file_actions_init(&actions);
  if (!error) {
    error = posix_spawn_file_actions_adddup2(&actions, ends[1], STDOUT_FILENO);
    if (!error) error = posix_spawn_file_actions_adddup2(&actions, ends[1], STDERR_FILENO);
    if (!error) error = posix_spawnp(&process, words[0], &actions, NULL, words, environ);
    posix_spawn_file_actions_destroy(&actions);
  }
  close(ends[1]);
  if (error) close(ends[0]);
  run->process = error ? 0 : process;
  run->pipe = ends[0];
  return error;
}

tl_process *tl_start_process(tl_context *context, const char *const *words, const char *role,
                             const char *remedy) {
  size_t size = strlen(words[0]) + 1;
  tl_process *run = tl_alloc(context, 1, sizeof *run + size);
  run->context = context;
  run->role = role;
  memcpy(run->program, words[0], size);
  tl_on_free(run, abandon);
  int error = spawn(run, (char *const *)words);
  if (!error) return run;
  tl_fail(context, "cannot run %s '%s': %s; %s", role, words[0], strerror(error), remedy);
  tl_free(context, run);
  return NULL;
}

bool tl_finish_process(tl_process *run) {
  tl_context *context = run->context;
  tl_text output = {.context = context};
  char block[4096];
  for (ssize_t size; (size = read(run->pipe, block, sizeof block)) != 0;) {
    if (size < 0 && errno != EINTR) break;
    if (size > 0 && output.count < LONGEST_QUOTE) tl_text_bytes(&output, block, (size_t)size);
  }
  int status = reap(run);
  if (status == -1) {
    tl_fail(context,
            "cannot tell whether %s '%s' succeeded, since this process ignores SIGCHLD or reaps "
            "all its children",
            run->role, run->program);
  } else if (status) {
    bool exited = WIFEXITED(status);
    tl_fail(context, "%s '%s' failed with %s %d%s%.*s", run->role, run->program,
            exited ? "status" : "signal", exited ? WEXITSTATUS(status) : WTERMSIG(status),
            output.count ? ":\n" : "", LONGEST_QUOTE, tl_text_string(&output));
  }
  tl_free(context, run);
  tl_text_free(&output);
  return !status;
}
