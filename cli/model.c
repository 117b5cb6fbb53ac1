/* From the flags to a model, its inputs and a session. */
#include "cli.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

bool succeeds(const invocation *call, tl_status status) {
  if (status != TL_OK) fprintf(stderr, "tenlo: %s\n", tl_context_error(call->context));
  return status == TL_OK;
}

void *grow(void *items, size_t count, size_t size) {
  void *grown = reallocarray(items, count ? count : 1, size);
  if (grown) return grown;
  fputs("tenlo: out of memory\n", stderr);
  exit(EXIT_BAD_INPUT);
}

bool has_suffix(const char *text, const char *suffix) {
  return strlen(text) >= strlen(suffix) &&
         !strcasecmp(text + strlen(text) - strlen(suffix), suffix);
}

/* Splits NAME=VALUE in place. A literal has no '=', so before one the name may; a path may too. */
static tl_status read_named_value(invocation *call, char *text, tl_array *out_array) {
  bool is_file = has_suffix(text, ".npy");
  char *value = is_file ? strchr(text, '=') : strrchr(text, '=');
  *value++ = '\0';
  out_array->name = text;
  if (is_file) return tl_read_npy(call->context, value, &out_array->tensor);
  tl_status status = tl_model_parse_input(call->model, text, value, &out_array->tensor);
  if (status && !access(value, F_OK)) {
    fprintf(
        stderr,
        "tenlo: '%s' counts as a literal: a value's file must be .npy, and --inputs takes .npz\n",
        value);
  }
  return status;
}

/* Splits [INPUT:]SIZE,... in place. */
static tl_status set_shape(invocation *call, char *text) {
  char *colon = strrchr(text, ':'), *at = colon ? colon + 1 : text;
  int64_t *shape = grow(NULL, strlen(at), sizeof *shape);
  size_t rank = 0;
  for (; *at; at += *at == ',') shape[rank++] = strtoll(at, &at, 10);
  if (colon) *colon = '\0';
  tl_status status = tl_model_set_shape(call->model, colon ? text : NULL, shape, rank);
  free(shape);
  return status;
}

static tl_status specialise(invocation *call, argument given) {
  tl_status status = TL_OK;
  if (given.which == DIM) {
    char *size = strrchr(given.text, '=');
    *size++ = '\0';
    status = tl_model_fix_dim(call->model, given.text, strtoll(size, NULL, 10));
  } else if (given.which == OVERWRITE_INPUT_SHAPE) {
    status = set_shape(call, given.text);
  } else if (given.which == UNUSED_OUTPUT) {
    status = tl_model_drop_output(call->model, given.text);
  } else if (given.which == ASSUME) {
    status = tl_model_assume(call->model, given.text);
  } else if (given.which == CONST) {
    tl_array constant;
    status = read_named_value(call, given.text, &constant);
    if (!status) status = tl_model_fix_input(call->model, constant.name, &constant.tensor);
  } else if (given.which == OUTPUTS) {
    while (given.text && !status)
      status = tl_model_keep_output(call->model, strsep(&given.text, ","));
  }
  return status;
}

static void print_pass(void *user, const char *pass, const char *text) {
  invocation *call = user;
  call->printed_pass = true;
  fprintf(stderr, "# after %s\n%s\n", pass, text);
}

static void print_time(void *user, const char *pass, double seconds) {
  (void)user;
  fprintf(stderr, "%10.3f ms  %s\n", seconds * 1e3, pass);
}

bool load_model(invocation *call) {
  call->compile = (tl_compile_options){sizeof call->compile,
                                       .exact = value_of(call, EXACT) != NULL,
                                       .verify_each = value_of(call, VERIFY_EACH) != NULL,
                                       .print_after = value_of(call, PRINT_AFTER),
                                       .print = print_pass,
                                       .user = call,
                                       .time = value_of(call, TIME_PASSES) ? print_time : NULL};
  tl_status status = tl_model_load(call->context, call->file, &call->model);
  for (size_t i = 0; !status && i < call->argument_count; i++) {
    status = specialise(call, call->arguments[i]);
  }
  return succeeds(call, status);
}

bool print_report(invocation *call, tl_report kind) {
  const char *text;
  if (!succeeds(call, tl_model_expect_input(call->model, NULL))) return false;
  if (!succeeds(call, tl_model_report(call->model, kind, &text))) return false;
  fputs(text, stdout);
  return true;
}

void add_arrays(feed *inputs, const tl_array *arrays, size_t count) {
  inputs->arrays = grow(inputs->arrays, inputs->count + count, sizeof *arrays);
  for (size_t i = 0; i < count; i++) inputs->arrays[inputs->count++] = arrays[i];
}

bool read_feed(invocation *call, feed *inputs) {
  tl_status status = TL_OK;
  for (size_t i = 0; !status && i < call->argument_count; i++) {
    argument given = call->arguments[i];
    tl_array single;
    const tl_array *arrays = &single;
    size_t count = given.which == INPUT;
    if (given.which == INPUT) status = read_named_value(call, given.text, &single);
    if (given.which == INPUTS) status = tl_read_npz(call->context, given.text, &arrays, &count);
    if (!status) add_arrays(inputs, arrays, count);
  }
  for (size_t i = 0; !status && i < inputs->count; i++) {
    status = tl_model_expect_input(call->model, inputs->arrays[i].name);
  }
  return succeeds(call, status);
}

tl_session_options session_options(const invocation *call) {
  const char *threads = value_of(call, THREADS);
  return (tl_session_options){sizeof(tl_session_options), &call->compile,
                              .threads = threads ? (int)strtol(threads, NULL, 10) : 0,
                              .interpret = value_of(call, INTERPRET) != NULL};
}

bool start_session(invocation *call, const feed *inputs, tl_session **out_session) {
  static const tl_array none;
  tl_session_options options = session_options(call);
  options.first_inputs = inputs->count ? inputs->arrays : &none;
  options.first_input_count = inputs->count;
  return succeeds(call, tl_session_create(call->model, &options, out_session));
}
