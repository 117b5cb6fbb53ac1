/* The `tenlo` command: picks a subcommand, and turns its outcome into an exit status. */
#include "cli.h"

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const command *const commands[] = {&run_command,
                                          &bench_command,
                                          &compile_command,
                                          &opt_command,
                                          &calibrate_command,
                                          &shapes_command,
                                          &check_command,
                                          &analyze_command,
                                          &view_command,
                                          &diff_command,
                                          NULL};

static void print_usage(FILE *stream) {
  fputs("usage: tenlo COMMAND [ARGUMENT...]\n\n"
        "Compiles ONNX models with symbolic dimensions to C.\n\n",
        stream);
  for (const command *const *each = commands; *each; each++) {
    fprintf(stream, "  %-11s%s\n", (*each)->name, (*each)->summary);
  }
  fprintf(stream, "  %-11s%s\n", "arith", "Simplify, prove and bound integer expressions");
  fputs(
      "\n'tenlo COMMAND --help' lists a command's options. 'tenlo --version' gives the version.\n",
      stream);
}

static void print_progress(void *user, const char *step) {
  (void)user;
  fprintf(stderr, "tenlo: %s\n", step);
}

static int invoke(const command *chosen, int argc, char **argv) {
  invocation call = {.command = chosen};
  parse_arguments(&call, argc, argv);
  for (flag which = 0; which < FLAG_COUNT; which++) {
    const char *output = BIT(which) & OUTPUT_FLAGS ? value_of(&call, which) : NULL;
    if (output) remove_drafts_if_killed(output, which == OUTPUT_FOLDER);
  }
  call.context = tl_context_create();
  if (call.context) {
    tl_context_on_progress(call.context, print_progress, NULL);
  } else {
    fputs("tenlo: out of memory\n", stderr);
  }
  bool ok = call.context && load_model(&call) && chosen->run(&call);
  if (ok && call.compile.print_after && !call.printed_pass) {
    fprintf(stderr, "tenlo: no pass called '%s' ran\n", call.compile.print_after);
  }
  tl_context_destroy(call.context);
  free(call.arguments);
  return ok ? EXIT_SUCCESS : EXIT_BAD_INPUT;
}

static int dispatch(int argc, char **argv) {
  const char *name = argv[0];
  for (const command *const *each = commands; *each; each++) {
    if (!strcmp(name, (*each)->name)) return invoke(*each, argc, argv);
  }
  if (!strcmp(name, "arith")) return arith_command(argc, argv);
  if (!strcmp(name, "--version")) {
    printf("tenlo %s\n", tl_version());
    return EXIT_SUCCESS;
  }
  if (!strcmp(name, "help") && argc > 1 && *argv[1] != '-') {
    return dispatch(2, (char *[]){argv[1], "--help", NULL});
  }
  if (!strcmp(name, "--help") || !strcmp(name, "-h") || !strcmp(name, "help")) {
    print_usage(stdout);
    return EXIT_SUCCESS;
  }
  fprintf(stderr, "tenlo: unknown command '%s'\nSee 'tenlo --help'.\n", name);
  return EXIT_USAGE;
}

int main(int argc, char **argv) {
  if (argc < 2) {
    print_usage(stderr);
    return EXIT_USAGE;
  }
  signal(SIGCHLD, SIG_DFL); /* if a parent has left it ignored, no compiler could be waited for */
  int status = dispatch(argc - 1, argv + 1);
  if (!fflush(stdout) && !ferror(stdout)) return status;
  perror("tenlo: cannot write to standard output");
  return EXIT_BAD_INPUT;
}
