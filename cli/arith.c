/* `tenlo arith`: the integer Analyzer, one query to a line. */
#include "tenlo/arith.h"
#include "cli.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static const char usage[] = "usage: tenlo arith [--isl] simplify|prove|bound|modular [QUERY]\n";

static const char help[] =
    "\n"
    "Answers a question about integers. Without QUERY, answers each line of standard input.\n"
    "\n"
    "  simplify   an equal expression that is smaller\n"
    "  prove      true if it always holds, false if it never does, or unknown\n"
    "  bound      LOW HIGH, both included; -inf and inf are no bound\n"
    "  modular    COEFF BASE, where every value is COEFF*k + BASE\n"
    "\n"
    "  --isl      also ask isl, in a build that has it\n"
    "\n"
    "A query is EXPR or EXPR given CONDITION, in Python's syntax: + - * // %, comparisons, and, "
    "or,\n"
    "not, min, max, abs, select, ceildiv, truncdiv and truncmod. Integers are unbounded.\n"
    "A malformed query is answered with 'error', and makes the exit status 1.\n"
    "\n"
    "  tenlo arith simplify '(i*n + j) // n given 0 <= j < n'\n"
    "  tenlo arith bound '(320*n + 255) % 256'\n";

static tl_status simplify(tl_analyzer *analyzer, tl_expr expr) {
  const char *text = NULL;
  tl_status status = tl_analyzer_simplify(analyzer, expr, &expr);
  if (status == TL_OK) status = tl_analyzer_print(analyzer, expr, &text);
  if (status == TL_OK) puts(text);
  return status;
}

static tl_status prove(tl_analyzer *analyzer, tl_expr expr) {
  static const char *const words[] = {
      [TL_UNKNOWN] = "unknown", [TL_TRUE] = "true", [TL_FALSE] = "false"};
  tl_truth truth = TL_UNKNOWN;
  tl_status status = tl_analyzer_prove(analyzer, expr, &truth);
  if (status == TL_OK) puts(words[truth]);
  return status;
}

static void print_end(int64_t end, int64_t unbounded, char after) {
  if (end == unbounded) {
    printf("%sinf%c", end < 0 ? "-" : "", after);
  } else {
    printf("%" PRId64 "%c", end, after);
  }
}

static tl_status bound(tl_analyzer *analyzer, tl_expr expr) {
  tl_bounds bounds;
  tl_status status = tl_analyzer_bounds(analyzer, expr, &bounds);
  if (status != TL_OK) return status;
  print_end(bounds.low, INT64_MIN, ' ');
  print_end(bounds.high, INT64_MAX, '\n');
  return TL_OK;
}

static tl_status modular(tl_analyzer *analyzer, tl_expr expr) {
  tl_modular set;
  tl_status status = tl_analyzer_modular(analyzer, expr, &set);
  if (status == TL_OK) printf("%" PRId64 " %" PRId64 "\n", set.coeff, set.base);
  return status;
}

typedef tl_status verb(tl_analyzer *analyzer, tl_expr expr);

static verb *find_verb(const char *name) {
  static const struct {
    const char *name;
    verb *answer;
  } verbs[] = {{"simplify", simplify}, {"prove", prove}, {"bound", bound}, {"modular", modular}};
  for (size_t i = 0; i < sizeof verbs / sizeof *verbs; i++) {
    if (!strcmp(name, verbs[i].name)) return verbs[i].answer;
  }
  return NULL;
}

typedef struct {
  tl_context *context;
  tl_analyzer *analyzer;
  verb *answer;
  size_t line;
  bool failed, stopped;
} batch;

/* The place keeps its answer, so that answers still line up with queries. */
static void reject(batch *work, size_t column, const char *message) {
  puts("error");
  fflush(stdout);
  fprintf(stderr, "tenlo arith: line %zu, ", work->line);
  if (column) fprintf(stderr, "column %zu: ", column);
  fprintf(stderr, "%s\n", message);
  work->failed = true;
}

/* Each query starts afresh, so its answer does not depend on the lines before it. */
static void answer_query(batch *work, const char *text) {
  tl_expr expr, given;
  tl_status status = tl_analyzer_reset(work->analyzer);
  if (status == TL_OK) status = tl_analyzer_parse(work->analyzer, text, &expr, &given);
  bool parsed = status == TL_OK;
  if (status == TL_OK) status = tl_analyzer_assume(work->analyzer, given);
  if (status == TL_OK) status = work->answer(work->analyzer, expr);
  if (status != TL_OK) reject(work, parsed, tl_context_error(work->context));
  work->stopped = status == TL_OUT_OF_MEMORY;
}

static void answer_line(batch *work, char *text, size_t length) {
  static const char byte_order_mark[] = "\xef\xbb\xbf";
  work->line++;
  text[length] = '\0';
  if (strlen(text) < length) {
    reject(work, strlen(text) + 1, "a NUL byte; the input must be UTF-8 text");
    return;
  }
  if (!strncmp(text, byte_order_mark, strlen(byte_order_mark))) text += strlen(byte_order_mark);
  if (text[strspn(text, " \t")]) {
    answer_query(work, text);
  } else {
    putchar('\n');
  }
}

typedef struct {
  char *bytes;
  size_t count, capacity;
  bool after_return; /* the last line ended in CR, so an LF that follows belongs to it */
} line_buffer;

/* Answers the lines that the last `added` bytes complete, and keeps the rest. */
static void answer_lines(batch *work, line_buffer *input, size_t added) {
  size_t start = 0;
  for (size_t at = input->count - added; at < input->count && !work->stopped; at++) {
    char byte = input->bytes[at];
    if (byte != '\n' && byte != '\r') continue;
    if (byte == '\r' || at > start || !input->after_return) {
      answer_line(work, input->bytes + start, at - start);
    }
    input->after_return = byte == '\r';
    start = at + 1;
  }
  input->count -= start;
  memmove(input->bytes, input->bytes + start, input->count);
}

static bool make_room(line_buffer *input) {
  if (input->count + 1 < input->capacity) return true;
  size_t capacity = input->capacity ? 2 * input->capacity : 1 << 14;
  char *bytes = realloc(input->bytes, capacity);
  if (!bytes) return false;
  input->bytes = bytes;
  input->capacity = capacity;
  return true;
}

/* Flushes only before it waits for input: fast in bulk, and still usable line by line. */
static void answer_input(batch *work) {
  line_buffer input = {0};
  ssize_t added = 1;
  while (added && !work->stopped && !fflush(stdout)) {
    added = -1;
    if (make_room(&input)) {
      added = read(STDIN_FILENO, input.bytes + input.count, input.capacity - input.count - 1);
    }
    if (added > 0) {
      input.count += (size_t)added;
      answer_lines(work, &input, (size_t)added);
    } else if (added < 0 && errno != EINTR) {
      perror("tenlo arith: standard input");
      work->failed = work->stopped = true;
    }
  }
  if (input.count && !work->stopped) answer_line(work, input.bytes, input.count);
  free(input.bytes);
}

static int run(verb *answer, const char *query, bool with_isl) {
  batch work = {.context = tl_context_create(), .answer = answer, .line = query != NULL};
  if (!work.context || tl_analyzer_create(work.context, &work.analyzer) != TL_OK ||
      (with_isl && tl_analyzer_add_isl_view(work.analyzer) != TL_OK)) {
    fprintf(stderr, "tenlo arith: %s\n",
            work.context ? tl_context_error(work.context) : "out of memory");
    work.failed = true;
  } else if (query) {
    answer_query(&work, query);
  } else {
    answer_input(&work);
  }
  tl_context_destroy(work.context);
  return work.failed ? EXIT_BAD_INPUT : EXIT_SUCCESS;
}

static int misuse(const char *problem, const char *word) {
  fprintf(stderr, "tenlo arith: %s '%s'\n%s", problem, word, usage);
  return EXIT_USAGE;
}

/* Not getopt, which would read a query such as `-x // 2` as options. */
int arith_command(int argc, char **argv) {
  verb *answer = NULL;
  const char *query = NULL;
  bool with_isl = false, options = true;
  for (int i = 1; i < argc; i++) {
    const char *word = argv[i];
    if (options && (!strcmp(word, "--help") || !strcmp(word, "-h"))) {
      printf("%s%s", usage, help);
      return EXIT_SUCCESS;
    }
    if (options && !strncmp(word, "--", 2)) {
      if (word[2] && strcmp(word, "--isl") != 0) return misuse("unknown option", word);
      options = word[2] != '\0';
      with_isl |= options;
    } else if (!answer) {
      answer = find_verb(word);
      if (!answer) return misuse("unknown verb", word);
    } else if (!query) {
      query = word;
    } else {
      return misuse("a query is one argument, so quote it; found also", word);
    }
  }
  if (answer) return run(answer, query, with_isl);
  fputs(usage, stderr);
  return EXIT_USAGE;
}
