/* The flags of the commands that take a model: one table, for parsing and for --help. */
#include "cli.h"

#include <errno.h>
#include <getopt.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static bool is_whole_number(const char *text, long long least, long long most) {
  errno = 0;
  long long number = strtoll(text, NULL, 10);
  return *text && !text[strspn(text, "0123456789")] && !errno && number >= least && number <= most;
}

static bool is_thread_count(const char *text) { return is_whole_number(text, 1, 1024); }

static bool is_duration(const char *text) {
  char *end;
  double seconds = strtod(text, &end);
  return end != text && !*end && seconds >= 0 && seconds <= 86400;
}

static bool is_named_size(const char *text) {
  const char *equals = strrchr(text, '=');
  return equals && is_whole_number(equals + 1, 0, INT64_MAX);
}

static bool is_named_value(const char *text) { return strchr(text, '=') != NULL; }
static bool is_not_empty(const char *text) { return *text != '\0'; }

static const struct {
  const char *name, *value, *help;
  bool (*is_valid)(const char *text);
} flags[FLAG_COUNT] = {
    [OUTPUT_FILE] = {"output", "FILE", "write the outputs to a .npz file, or the only one to .npy",
                     is_not_empty},
    [OUTPUT_FOLDER] = {"output", "DIR", "the folder to write", is_not_empty},
    [OUTPUT_MODEL] = {"output", "FILE", "the .onnx or .tl file to write", is_not_empty},
    [OUTPUT_SHAPES] = {"output", "FILE", "also write the ONNX graph with these shapes",
                       is_not_empty},
    [PASSES] = {"passes", "LIST", "run these instead, as in 'inline,repeat(cse,dce),fuse-ops=2'"},
    [NAME] = {"name", "NAME", "the prefix of files and symbols (default: model)"},
    [INPUT] = {"input", "NAME=VALUE", "an input: a .npy file, or a literal such as [[1, 2]]",
               is_named_value},
    [INPUTS] = {"inputs", "FILE", "inputs by name, in a .npz file", is_not_empty},
    [THREADS] = {"threads", "N", "1 to 1024 (default: the CPUs that tenlo may use)",
                 is_thread_count},
    [INTERPRET] = {"interpret", NULL, "use the slow reference interpreter, not a C compiler"},
    [SECONDS] = {"seconds", "S", "how long to measure, up to 86400 (default: 1)", is_duration},
    [PROFILE] = {"profile", NULL, "also show the time of each kind of kernel"},
    [JSON] = {"json", NULL, "print JSON"},
    [IR] = {"ir", NULL, "print the whole typed program"},
    [AS_WRITTEN] = {"as-written", NULL,
                    "mend nothing: refuse a name bound twice, or a type that escapes"},
    [FACTS] = {"facts", "KEY,...", "such as type, symbolic, group, range, live or callees",
               is_not_empty},
    [AFTER] = {"after", "PASSES", "then carry the facts through these passes", is_not_empty},
    [WHY] = {"why", "VALUE", "show instead the ops that lead to the facts of one value",
             is_not_empty},
    [DIM] = {"dim", "NAME=SIZE", "fix a dimension; NAME may be INPUT:AXIS", is_named_size},
    [ASSUME] = {"assume", "CONDITION", "narrow the dimensions, as in 'batch <= 8'"},
    [CONST] = {"const", "NAME=VALUE", "fix an input to a .npy file or a literal", is_named_value},
    [OUTPUTS] = {"outputs", "A,B", "keep only what these tensors need", is_not_empty},
    [EXACT] = {"exact", NULL, "make no rewrite that changes rounding"},
    [VERIFY_EACH] = {"verify-each", NULL, "check the IR after each pass"},
    [PRINT_AFTER] = {"print-after", "PASS", "print the IR to standard error after a pass, or 'all'",
                     is_not_empty},
    [TIME_PASSES] = {"time-passes", NULL, "print the time of each pass to standard error"},
    [HELP] = {"help", NULL, "show this text"},
};

static char letter_of(flag which) {
  return which == HELP ? 'h' : BIT(which) & OUTPUT_FLAGS ? 'o' : '\0';
}

static void print_help(const command *self) {
  printf("usage: tenlo %s %s\n\n%s.\n\n", self->name, self->synopsis, self->summary);
  for (flag which = 0; which < FLAG_COUNT; which++) {
    if (!(self->flags & BIT(which))) continue;
    int width = letter_of(which) ? printf("  -%c, ", letter_of(which)) : printf("      ");
    width += printf("--%s %s", flags[which].name, flags[which].value ? flags[which].value : "");
    printf("%*s%s\n", 26 - width, "", flags[which].help);
  }
}

static _Noreturn void misuse(const command *self) {
  fprintf(stderr, "usage: tenlo %s %s\nSee 'tenlo %s --help'.\n", self->name, self->synopsis,
          self->name);
  exit(EXIT_USAGE);
}

/* What getopt_long returns for a flag. */
static int code_of(flag which) { return letter_of(which) ? letter_of(which) : 256 + (int)which; }

static void add_argument(invocation *call, int code) {
  const command *self = call->command;
  flag which = 0;
  while (which < FLAG_COUNT && !(self->flags & BIT(which) && code_of(which) == code)) which++;
  if (which == FLAG_COUNT) misuse(self); /* getopt_long has said why */
  if (which == HELP) {
    print_help(self);
    exit(EXIT_SUCCESS);
  }
  if (flags[which].is_valid && !flags[which].is_valid(optarg)) {
    fprintf(stderr, "tenlo: bad value '%s' for --%s %s: %s\n", optarg, flags[which].name,
            flags[which].value, flags[which].help);
    misuse(self);
  }
  call->arguments = grow(call->arguments, call->argument_count + 1, sizeof(argument));
  call->arguments[call->argument_count++] = (argument){which, flags[which].value ? optarg : ""};
}

void parse_arguments(invocation *call, int argc, char **argv) {
  const command *self = call->command;
  struct option options[FLAG_COUNT + 1] = {{0}}, *next = options;
  for (flag which = 0; which < FLAG_COUNT; which++) {
    if (!(self->flags & BIT(which))) continue;
    *next++ = (struct option){flags[which].name, flags[which].value != NULL, NULL, code_of(which)};
  }
  const char *letters = self->flags & OUTPUT_FLAGS ? "ho:" : "h";
  argv[0] = "tenlo"; /* for getopt_long's own messages */
  for (int code; (code = getopt_long(argc, argv, letters, options, NULL)) != -1;) {
    add_argument(call, code);
  }
  if (argc - optind != 1 + self->takes_two) {
    fprintf(stderr, "tenlo: expected %s, but got %d\n",
            self->takes_two ? "two models" : "one model", argc - optind);
    misuse(self);
  }
  call->file = argv[optind];
  call->second_file = argv[optind + 1];
  for (flag which = 0; which < FLAG_COUNT; which++) {
    if (!(self->required & BIT(which)) || value_of(call, which)) continue;
    if (which == FACTS && value_of(call, WHY)) continue;
    fprintf(stderr, "tenlo: --%s %s is required\n", flags[which].name, flags[which].value);
    misuse(self);
  }
}

const char *value_of(const invocation *call, flag which) {
  for (size_t i = call->argument_count; i--;) {
    if (call->arguments[i].which == which) return call->arguments[i].text;
  }
  return NULL;
}
