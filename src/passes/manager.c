/* Reads a list of passes and runs it. The list is read twice, first only to check it.
 *
 *   list = step, ...     step = NAME | NAME=ARGUMENT | repeat(list) */
#include "analysis/verify.h"
#include "base/hash.h"
#include "ir/function.h"
#include "ir/regions.h"
#include "passes/passes.h"
#include "text/print.h"

#include <string.h>
#include <time.h>

enum { MOST_ROUNDS = 32, MOST_NESTED_LISTS = 8 };

typedef struct {
  tl_module *module;
  const tl_pass_options *options;
  bool only_checks;
  int depth;
} manager;

static double now(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return (double)time.tv_sec + (double)time.tv_nsec * 1e-9;
}

static void print_if_asked(tl_module *module, const char *pass, const tl_pass_options *options) {
  if (!options->print || !options->print_after) return;
  if (strcmp(options->print_after, pass) != 0 && strcmp(options->print_after, "all") != 0) return;
  tl_text text = {.context = module->context};
  tl_print_module(&text, module);
  options->print(options->user, pass, tl_text_string(&text));
  tl_text_free(&text);
}

static bool apply(tl_module *module, const tl_pass_options *options) {
  if (options->pass->run_module) return options->pass->run_module(module, options);
  TL_EACH_OP (module, module->top, def) {
    tl_enter_region(module, tl_body(module, def));
    options->pass->run(module, def, options);
    tl_leave_scope(module->analyzer);
  }
  return true;
}

static bool is_skipped(const tl_pass_options *options, const tl_pass *pass) {
  for (const char *at = options->skipped; at && *at; at += *at == ',') {
    size_t length = strcspn(at, ",");
    if (strlen(pass->name) == length && !memcmp(at, pass->name, length)) return true;
    at += length;
  }
  return pass->rounds && options->exact;
}

static bool run_pass(const manager *self, const tl_pass *pass, const char *argument) {
  tl_module *module = self->module;
  tl_pass_options options = *self->options;
  if (self->only_checks || is_skipped(&options, pass)) return true;
  options.pass = pass;
  options.argument = argument;
  double start = now();
  if (!apply(module, &options)) return false;
  if (options.time) options.time(options.user, pass->name, now() - start);
  print_if_asked(module, pass->name, &options);
  return !options.verify_each || tl_verify(module) ||
         tl_fail(module->context, "after %s: %s", pass->name, tl_context_error(module->context));
}

/* NULL on failure. */
static const tl_pass *find(const manager *self, const char *name, size_t length) {
  const tl_pass_options *options = self->options;
  for (size_t i = 0; i < options->own_count; i++) {
    const tl_pass *own = &options->own[i];
    if (strlen(own->name) == length && !memcmp(own->name, name, length)) return own;
  }
  const tl_pass *pass = tl_find_pass(name, length);
  if (pass) return pass;
  tl_text known = {.context = self->module->context};
  tl_list_passes(&known);
  tl_fail(known.context, "unknown pass '%.*s'; there are %s", (int)length, name, known.items);
  tl_text_free(&known);
  return NULL;
}

static bool check_argument(const manager *self, const tl_pass *pass, const char *argument) {
  tl_context *context = self->module->context;
  if (!pass->arguments) return tl_fail(context, "pass '%s' takes no argument", pass->name);
  if (!strcmp(pass->arguments, "*")) return true;
  for (const char *at = pass->arguments; *at; at += *at == '|') {
    size_t length = strcspn(at, "|");
    if (strlen(argument) == length && !memcmp(at, argument, length)) return true;
    at += length;
  }
  return tl_fail(context, "pass '%s' takes %s, not '%s'", pass->name, pass->arguments, argument);
}

/* A hash of the program's outline, in which values are numbered in order. Unlike the structural
 * hash it reads no weights. */
typedef struct {
  tl_module *module;
  uint32_t *numbers, count;
  uint64_t hash;
} outliner;

static void note(outliner *self, uint64_t word) { self->hash = tl_hash_word(self->hash, word); }

static void note_value(outliner *self, tl_value value) {
  if (!self->numbers[value.index]) self->numbers[value.index] = ++self->count;
  note(self, self->numbers[value.index]);
}

static void note_region(outliner *self, tl_region region) {
  tl_module *module = self->module;
  for (size_t i = 0; i < tl_param_count(module, region); i++)
    note_value(self, tl_param(module, region, i));
  TL_EACH_OP (module, region, op) {
    tl_op_parts parts = tl_parts(module, op);
    note(self, tl_pair_key(parts.code, (uint32_t)parts.variant));
    for (size_t i = 0; i < parts.operand_count; i++) note_value(self, tl_operand(module, op, i));
    for (size_t i = 0; i < parts.expr_count; i++) note(self, parts.exprs[i].index);
    for (size_t i = 0; i < parts.region_count; i++) note_region(self, parts.regions[i]);
    for (size_t i = 0; i < parts.result_count; i++) note_value(self, tl_result(module, op, i));
  }
  for (size_t i = 0; i < tl_yield_count(module, region); i++)
    note_value(self, tl_yield(module, region, i));
}

static uint64_t fingerprint(tl_module *module) {
  outliner self = {module,
                   .numbers = tl_alloc(module->context, module->values.count, sizeof(uint32_t))};
  note_region(&self, module->top);
  tl_free(module->context, self.numbers);
  return self.hash;
}

static bool run_list(manager self, const char **at, char end);

static bool run_repeated(const manager *self, const char **at) {
  if (self->only_checks) return run_list(*self, at, ')');
  const char *list = *at;
  uint64_t after = fingerprint(self->module);
  for (int round = 0; round < MOST_ROUNDS; round++) {
    uint64_t before = after;
    *at = list;
    if (!run_list(*self, at, ')')) return false;
    after = fingerprint(self->module);
    if (after == before) break;
  }
  return true;
}

static bool run_step(const manager *self, const char **at) {
  static const char repeat[] = "repeat(";
  if (!strncmp(*at, repeat, strlen(repeat))) {
    *at += strlen(repeat);
    return run_repeated(self, at);
  }
  size_t length = strcspn(*at, "=,() ");
  const tl_pass *pass = find(self, *at, length);
  if (!pass) return false;
  *at += length;
  const char *argument = NULL, *steps = pass->steps;
  if (**at == '=') {
    length = strcspn(++*at, ",() ");
    argument = tl_arena_string(&self->module->arena, *at, length);
    *at += length;
    if (!check_argument(self, pass, argument)) return false;
  }
  if (!self->only_checks && pass->only_with && !tl_has_ops(self->module, pass->only_with))
    return true;
  return steps ? run_list(*self, &steps, '\0') : run_pass(self, pass, argument);
}

/* Leaves `at` past `end`. */
static bool run_list(manager self, const char **at, char end) {
  tl_context *context = self.module->context;
  if (++self.depth > MOST_NESTED_LISTS) {
    return tl_fail(context, "lists of passes nest more than %d deep", MOST_NESTED_LISTS);
  }
  for (;;) {
    *at += strspn(*at, " ");
    if (!run_step(&self, at)) return false;
    *at += strspn(*at, " ");
    char next = *(*at)++;
    if (next == end) return true;
    if (!next) return tl_fail(context, "the list of passes lacks a ')'");
    if (next != ',') return tl_fail(context, "expected ',' between passes, at '%s'", *at - 1);
  }
}

bool tl_run_pipeline(tl_module *module, const char *steps, const tl_pass_options *options) {
  const char *checked = steps;
  return !*steps || (run_list((manager){module, options, .only_checks = true}, &checked, '\0') &&
                     run_list((manager){module, options, .only_checks = false}, &steps, '\0'));
}
