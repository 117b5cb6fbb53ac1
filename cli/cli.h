/* What the commands share: their description, and the options that the user gave. */
#ifndef TENLO_CLI_H
#define TENLO_CLI_H

#include "tenlo/session.h"

enum { EXIT_BAD_INPUT = 1, EXIT_USAGE = 2 };

typedef enum {
  OUTPUT_FILE,
  OUTPUT_FOLDER,
  OUTPUT_MODEL,
  OUTPUT_SHAPES,
  OUTPUT_PICTURE,
  PASSES,
  SHOWN_PASSES,
  NAME,
  EMBED_WEIGHTS,
  SHARED,
  CPU,
  INPUT,
  INPUTS,
  SAMPLES,
  LEAST_SQUARES,
  THREADS,
  SEED,
  INTERPRET,
  SECONDS,
  PROFILE,
  JSON,
  IR,
  AS_WRITTEN,
  FACTS,
  AFTER,
  WHY,
  DIM,
  ASSUME,
  CONST,
  OUTPUTS,
  OVERWRITE_INPUT_SHAPE,
  UNUSED_OUTPUT,
  SKIP_CONSTANT_FOLDING,
  SKIP_OPTIMIZATION,
  NO_LARGE_TENSOR,
  SAVE_AS_EXTERNAL_DATA,
  CONSTANT_DEFAULTS,
  CHECK,
  EXACT,
  VERIFY_EACH,
  PRINT_AFTER,
  TIME_PASSES,
  HELP,
  FLAG_COUNT
} flag;

#define BIT(which) (UINT64_C(1) << (which))
#define MODEL_FLAGS                                                                                \
  (BIT(DIM) | BIT(ASSUME) | BIT(CONST) | BIT(OUTPUTS) | BIT(OVERWRITE_INPUT_SHAPE) | BIT(EXACT) |  \
   BIT(HELP))
#define PASS_FLAGS (BIT(VERIFY_EACH) | BIT(PRINT_AFTER) | BIT(TIME_PASSES))
#define OUTPUT_FLAGS                                                                               \
  (BIT(OUTPUT_FILE) | BIT(OUTPUT_FOLDER) | BIT(OUTPUT_MODEL) | BIT(OUTPUT_SHAPES) |                \
   BIT(OUTPUT_PICTURE))
#define FEED_FLAGS (BIT(INPUT) | BIT(INPUTS) | BIT(THREADS) | BIT(INTERPRET))

typedef struct {
  flag which;
  char *text;
} argument;

/* One use of a command on a model. */
typedef struct {
  const struct command *command;
  const char *file, *second_file;
  argument *arguments; /* in the order given */
  size_t argument_count;
  tl_context *context;
  tl_model *model;
  tl_compile_options compile;
  bool printed_pass;
} invocation;

typedef struct command {
  const char *name, *synopsis, *summary;
  uint64_t flags, required;
  bool (*run)(invocation *call); /* says itself why it fails */
  bool takes_two;                /* models */
  const flag *positional; /* if set, those whose values may follow the model, up to FLAG_COUNT */
} command;

extern const command analyze_command, diff_command, bench_command, calibrate_command, check_command,
    compile_command, opt_command, run_command, shapes_command, view_command;

/* It takes no model, and parses its own arguments. Returns the exit status. */
int arith_command(int argc, char **argv);

/* options.c */

/* Ends the process after --help, and on wrong usage. */
void parse_arguments(invocation *call, int argc, char **argv);
/* The last value of a flag, "" for one that takes none, or NULL if it was not given. */
const char *value_of(const invocation *call, flag which);
/* A size such as 100, 64KB or 1.5M, or 0 if it is none. A size under one byte counts as one. */
size_t bytes_in(const char *text);

/* model.c */

/* Prints the library's message if `status` is a failure. */
bool succeeds(const invocation *call, tl_status status);
/* Like realloc, but it ends the process if memory runs out. */
void *grow(void *items, size_t count, size_t size);
/* In either case. */
bool has_suffix(const char *text, const char *suffix);

/* Loads the model, and specialises it as the flags say. */
bool load_model(invocation *call);
bool print_report(invocation *call, tl_report kind);

typedef struct {
  tl_array *arrays; /* to be freed */
  size_t count;
} feed;

void add_arrays(feed *inputs, const tl_array *arrays, size_t count);
tl_session_options session_options(const invocation *call);
bool read_feed(invocation *call, feed *inputs);
/* Checks the inputs first, so that a mistake does not wait for the compiler. */
bool start_session(invocation *call, const feed *inputs, tl_session **out_session);

/* signals.c: if a signal ends the command, these go in the reverse of the order given. */

/* A file or an empty folder, whose path is `length` bytes of `start` and then `rest`. */
void remove_if_killed(const char *start, size_t length, const char *rest);
/* What the library has begun to write beside a file, or in a folder; and the folder, if it is new.
 */
void remove_drafts_if_killed(const char *path, bool is_folder);

#endif
