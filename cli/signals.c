/* Removes unfinished files when a signal ends the command, as Ctrl-C does. */
#include "cli.h"

#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

/* The library drafts each file under a numbered name, and has fewer than this at once. */
enum { MOST_DRAFTS = 48, MOST_PATHS = 2 * MOST_DRAFTS + 8 };

/* A handler may not list a folder, so the names are all made in advance. */
static char *volatile doomed[MOST_PATHS];
static volatile sig_atomic_t doomed_count;

static void end_by(int number) {
  for (int i = doomed_count; i--;) {
    if (unlink(doomed[i])) rmdir(doomed[i]);
  }
  raise(number);
  _exit(128 + number); /* the first process of a container outlives the signal */
}

static void catch_signals(void) {
  static const int numbers[] = {SIGHUP, SIGINT, SIGQUIT, SIGPIPE, SIGTERM, SIGXCPU, SIGXFSZ};
  struct sigaction action = {.sa_handler = end_by, .sa_flags = SA_RESETHAND | SA_NODEFER}, before;
  for (size_t i = 0; i < sizeof numbers / sizeof *numbers; i++) {
    /* One that is ignored stays so, as under nohup. */
    if (!sigaction(numbers[i], NULL, &before) && before.sa_handler != SIG_IGN) {
      sigaction(numbers[i], &action, NULL);
    }
  }
}

void remove_if_killed(const char *start, size_t length, const char *rest) {
  if (!doomed_count) catch_signals();
  if (doomed_count == MOST_PATHS) return;
  size_t size = length + strlen(rest) + 1;
  doomed[doomed_count] = grow(NULL, size, 1);
  snprintf(doomed[doomed_count], size, "%.*s%s", (int)length, start, rest);
  doomed_count++;
}

void remove_drafts_if_killed(const char *path, bool is_folder) {
  const char *slash = strrchr(path, '/');
  size_t length = is_folder ? strlen(path) : slash ? (size_t)(slash + 1 - path) : 0;
  if (is_folder && access(path, F_OK)) remove_if_killed(path, length, "/");
  for (int i = 0; i < MOST_DRAFTS; i++) {
    char name[64];
    snprintf(name, sizeof name, "%s.tenlo-%ld-%d", is_folder ? "/" : "", (long)getpid(), i);
    remove_if_killed(path, length, name);
  }
}
