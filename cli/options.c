/* The flags of the commands that take a model: one table, for parsing and for --help. */
#include "cli.h"

#include <errno.h>
#include <getopt.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

static bool is_whole_number(const char *text, long long least, long long most) {
  errno = 0;
  long long number = strtoll(text, NULL, 10);
  return *text && !text[strspn(text, "0123456789")] && !errno && number >= least && number <= most;
}

static bool is_thread_count(const char *text) { return is_whole_number(text, 1, 1024); }

static bool is_seed(const char *text) { return is_whole_number(text, 0, INT64_MAX); }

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
static bool is_count(const char *text) { return is_whole_number(text, 0, 1000000); }

static bool is_shape(const char *text) {
  const char *at = strrchr(text, ':') ? strrchr(text, ':') + 1 : text;
  for (char *end; *at; at = end + 1) {
    errno = 0;
    if (strtoll(at, &end, 10) < -1 || errno || end == at) return false;
    if (*end != ',') return !*end;
  }
  return at > text && at[-1] == ':';
}

size_t bytes_in(const char *text) {
  static const char *const units[][2] = {{"", "B"}, {"K", "KB"}, {"M", "MB"}, {"G", "GB"}};
  char *unit;
  double bytes = strtod(text, &unit);
  for (size_t i = 0; i < sizeof units / sizeof *units; i++) {
    bool is_unit = !strcasecmp(unit, units[i][0]) || !strcasecmp(unit, units[i][1]);
    if (is_unit && unit != text && bytes >= 0 && bytes < (double)PTRDIFF_MAX) {
      return bytes < 1 ? 1 : (size_t)bytes;
    }
    bytes *= 1024;
  }
  return 0;
}

static bool is_size(const char *text) { return bytes_in(text) != 0; }

static const struct {
  const char *name, *value, *help;
  bool (*is_valid)(const char *text);
  /* As onnxsim has them: the words that follow are its values too, and it may have none. */
  bool takes_words, may_be_bare;
} flags[FLAG_COUNT] = {
    [OUTPUT_FILE] = {"output", "FILE", "write the outputs to a .npz file, or the only one to .npy",
                     is_not_empty},
    [OUTPUT_FOLDER] = {"output", "DIR", "the folder to write", is_not_empty},
    [OUTPUT_MODEL] = {"output", "FILE", "the .onnx or .tl file to write", is_not_empty},
    [OUTPUT_SHAPES] = {"output", "FILE", "also write the ONNX graph with these shapes",
                       is_not_empty},
    [PASSES] = {"passes", "LIST", "run these instead, as in 'inline,repeat(cse,dce),fuse-ops=2'"},
    [OUTPUT_PICTURE] = {"output", "FILE", "the .html or .dot file to write", is_not_empty},
    [SHOWN_PASSES] = {"passes", "LIST",
                      "draw what these make of it, as in 'simplify' or 'to-groups'"},
    [NAME] = {"name", "NAME", "the prefix of files and symbols (default: model)"},
    [EMBED_WEIGHTS] = {"embed-weights", NULL, "put the weights in the code, not in a file"},
    [SHARED] = {"shared", NULL, "also build a shared library, which runs with no compiler"},
    [CPU] = {"cpu", "A,B", "build that for these, as in 'x86-64-v3,x86-64-v4' (default: native)",
             is_not_empty},
    [INPUT] = {"input", "NAME=VALUE", "an input: a .npy file, or a literal such as [[1, 2]]",
               is_named_value},
    [INPUTS] = {"inputs", "FILE", "inputs by name, in a .npz file", is_not_empty},
    [SAMPLES] = {"inputs", "FILE...", "the samples, each a .npz file of inputs by name",
                 is_not_empty, true},
    [LEAST_SQUARES] = {"least-squares", NULL, "clip outliers where that lessens the squared error"},
    [THREADS] = {"threads", "N", "1 to 1024 (default: the CPUs that tenlo may use)",
                 is_thread_count},
    [SEED] = {"seed", "N", "of random operators (default: 0)", is_seed},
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
    [OVERWRITE_INPUT_SHAPE] = {"overwrite-input-shape", "[INPUT:]SIZE,...",
                               "give inputs these shapes; -1 keeps an axis", is_shape, true},
    [UNUSED_OUTPUT] = {"unused-output", "NAME...", "remove these outputs", is_not_empty, true},
    [SKIP_CONSTANT_FOLDING] = {"skip-constant-folding", NULL, "compute no constants"},
    [SKIP_OPTIMIZATION] = {"skip-optimization", "[PASS...]",
                           "skip these passes, or all but folding", is_not_empty, true, true},
    [NO_LARGE_TENSOR] = {"no-large-tensor", "[SIZE]",
                         "let a fold add at most SIZE, or 1KB, to the file (default: 4KB)", is_size,
                         true, true},
    [SAVE_AS_EXTERNAL_DATA] = {"save-as-external-data", NULL, "write the weights to FILE.data"},
    [CONSTANT_DEFAULTS] = {"constant-defaults", NULL,
                           "make each input that has a default that constant"},
    [CHECK] = {"check", "N", "compare with the original on N random feeds", is_count},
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
    width += printf("--%s", flags[which].name);
    if (flags[which].value) width += printf(" %s", flags[which].value);
    bool is_long = width >= 26;
    printf("%s%*s%s\n", is_long ? "\n" : "", is_long ? 26 : 26 - width, "", flags[which].help);
  }
}

static _Noreturn void misuse(const command *self) {
  fprintf(stderr, "usage: tenlo %s %s\nSee 'tenlo %s --help'.\n", self->name, self->synopsis,
          self->name);
  exit(EXIT_USAGE);
}

/* What getopt_long returns for a flag. */
static int code_of(flag which) { return letter_of(which) ? letter_of(which) : 256 + (int)which; }

/* `text` is NULL for a flag without a value. */
static void add_argument(invocation *call, flag which, char *text) {
  if (text && flags[which].is_valid && !flags[which].is_valid(text)) {
    fprintf(stderr, "tenlo: bad value '%s' for --%s %s: %s\n", text, flags[which].name,
            flags[which].value, flags[which].help);
    misuse(call->command);
  }
  call->arguments = grow(call->arguments, call->argument_count + 1, sizeof(argument));
  call->arguments[call->argument_count++] = (argument){which, text ? text : ""};
}

static bool is_value(const char *word) {
  return word && *word != '-' && !has_suffix(word, ".onnx") && !has_suffix(word, ".tl");
}

/* getopt_long takes any start of a name. Then `check --output x` would mean --outputs, and each new
 * flag could break a script. */
static void refuse_abbreviation(const command *self, flag which, char **argv) {
  const char *word = argv[optind - 1 - (optarg == argv[optind - 1])];
  int length = (int)strcspn(word, "=");
  if (strncmp(word, "--", 2) != 0 || length == 2 + (int)strlen(flags[which].name)) return;
  fprintf(stderr, "tenlo: unrecognized option '%.*s'; there is --%s\n", length, word,
          flags[which].name);
  misuse(self);
}

static void add_flag(invocation *call, int code, char **argv) {
  const command *self = call->command;
  flag which = 0;
  while (which < FLAG_COUNT && !(self->flags & BIT(which) && code_of(which) == code)) which++;
  if (which == FLAG_COUNT) misuse(self); /* getopt_long has said why */
  if (which == HELP) {
    print_help(self);
    exit(EXIT_SUCCESS);
  }
  refuse_abbreviation(self, which, argv);
  bool has_words = flags[which].takes_words && is_value(argv[optind]);
  if (optarg || !has_words) add_argument(call, which, optarg);
  while (has_words && is_value(argv[optind])) add_argument(call, which, argv[optind++]);
}

/* Takes the words after the model as values of flags, and returns how many. */
static int add_positional(invocation *call, char **words) {
  int count = 0;
  for (const flag *next = call->command->positional; next && *next != FLAG_COUNT; next++) {
    if (!words[count] || value_of(call, *next)) break;
    add_argument(call, *next, words[count++]);
  }
  return count;
}

void parse_arguments(invocation *call, int argc, char **argv) {
  const command *self = call->command;
  struct option options[FLAG_COUNT + 1] = {{0}}, *next = options;
  for (flag which = 0; which < FLAG_COUNT; which++) {
    if (!(self->flags & BIT(which))) continue;
    int takes = flags[which].may_be_bare ? optional_argument : flags[which].value != NULL;
    *next++ = (struct option){flags[which].name, takes, NULL, code_of(which)};
  }
  const char *letters = self->flags & OUTPUT_FLAGS ? "ho:" : "h";
  argv[0] = "tenlo"; /* for getopt_long's own messages */
  for (int code; (code = getopt_long(argc, argv, letters, options, NULL)) != -1;) {
    add_flag(call, code, argv);
  }
  if (optind < argc) argc -= add_positional(call, argv + optind + 1);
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
