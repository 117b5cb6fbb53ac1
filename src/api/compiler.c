#define _GNU_SOURCE /* NOLINT(bugprone-reserved-identifier): for pipe2 and environ */
#include "api/compiler.h"

#include "base/list.h"

#include <errno.h>
#include <fcntl.h>
#include <spawn.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

enum { LONGEST_QUOTE = 2000 };
static const char blanks[] = " \t\n";

struct tl_compiler_run {
  tl_context *context;
  pid_t process; /* 0 when there is none to wait for */
  int pipe;
};

typedef TL_LIST(const char *) word_list;

const char *tl_compiler_command(void) {
  const char *command = getenv("CC");
  return command && command[strspn(command, blanks)] ? command : "cc";
}

/* Quotes keep blanks in a word. Nothing else is special. */
static void add_words(tl_arena *arena, const char *text, word_list *words) {
  char *to = tl_arena_alloc(arena, strlen(text) + 1, 1);
  for (text += strspn(text, blanks); *text; text += strspn(text, blanks), to++) {
    TL_PUSH(arena->context, words, to);
    for (char quote = 0; *text && (quote || !strchr(blanks, *text)); text++) {
      if (*text == quote) {
        quote = 0;
      } else if (!quote && (*text == '"' || *text == '\'')) {
        quote = *text;
      } else {
        *to++ = *text;
      }
    }
  }
}

/* Returns its wait status, or -1. */
static int reap(tl_compiler_run *run) {
  int status = -1;
  close(run->pipe);
  while (waitpid(run->process, &status, 0) < 0 && errno == EINTR) continue;
  run->process = 0;
  return status;
}

static void abandon(void *block) {
  tl_compiler_run *run = block;
  if (run->process) reap(run);
}

/* Returns an error number. */
static int spawn(tl_compiler_run *run, char *const *words) {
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

tl_compiler_run *tl_start_compiler(tl_context *context, const char *flags,
                                   const char *const *arguments) {
  tl_arena arena = {.context = context};
  word_list words = {0};
  add_words(&arena, tl_compiler_command(), &words);
  add_words(&arena, TL_C_FLAGS, &words);
  add_words(&arena, flags, &words);
  do {
    TL_PUSH(context, &words, *arguments);
  } while (*arguments++);
  tl_compiler_run *run = tl_alloc(context, 1, sizeof *run);
  run->context = context;
  tl_on_free(run, abandon);
  int error = spawn(run, (char *const *)words.items);
  if (error) {
    tl_fail(context, "cannot run the C compiler '%s': %s; install gcc or clang, or name one in CC",
            words.items[0], strerror(error));
    tl_free(context, run);
  }
  TL_LIST_FREE(context, &words);
  tl_arena_free(&arena);
  return error ? NULL : run;
}

bool tl_finish_compiler(tl_compiler_run *run) {
  tl_context *context = run->context;
  tl_text output = {.context = context};
  char block[4096];
  for (ssize_t size; (size = read(run->pipe, block, sizeof block)) != 0;) {
    if (size < 0 && errno != EINTR) break;
    if (size > 0 && output.count < LONGEST_QUOTE) tl_text_bytes(&output, block, (size_t)size);
  }
  int status = reap(run);
  tl_free(context, run);
  if (status) {
    bool exited = WIFEXITED(status);
    tl_fail(context, "the C compiler '%s' failed with %s %d%s%.*s", tl_compiler_command(),
            exited ? "status" : "signal", exited ? WEXITSTATUS(status) : WTERMSIG(status),
            output.count ? ":\n" : "", LONGEST_QUOTE, tl_text_string(&output));
  }
  tl_text_free(&output);
  return !status;
}
