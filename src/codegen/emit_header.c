/* NAME.h. The user's names appear in it only as letters and digits after a prefix of ours, or as
 * escaped strings in comments. */
#include "codegen/emitter.h"
#include "ir/function.h"

#include <string.h>

enum { LONGEST_SUFFIX = 100 };

typedef struct {
  tl_module *module;
  tl_text text;
  tl_arena arena;
  bool allocates;
  const char *prefix; /* the model's name in upper case */
  tl_dict constants;
} header;

static bool is_letter_or_digit(char c) {
  return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || (c >= '0' && c <= '9');
}

static const char *claim(header *self, const char *kind, const char *name) {
  char *suffix = tl_arena_format(&self->arena, "%.*s", LONGEST_SUFFIX, name);
  for (char *at = suffix; *at; at++) *at = (char)(is_letter_or_digit(*at) ? *at : '_');
  const char *wanted = tl_arena_format(&self->arena, "%s_%s_%s", self->prefix, kind, suffix);
  return tl_dict_claim(self->module->context, &self->constants, &self->arena, wanted);
}

static void write_constant(header *self, const char *kind, const char *name, const tl_type *type) {
  const char *note =
      type ? tl_arena_format(&self->arena, "%s: %s", name, tl_show_type(self->module, type)) : name;
  tl_text_format(&self->text, "  %s, /* %s */\n", claim(self, kind, name),
                 tl_string_in_c(&self->arena, note));
}

static const char *open_enum(header *self, const char *kind, const char *comment) {
  tl_text_format(&self->text, "/* %s */\nenum {\n", comment);
  return claim(self, kind, "COUNT");
}

static void close_enum(header *self, const char *count) {
  tl_text_format(&self->text, "  %s\n};\n\n", count);
}

static void write_constants(header *self, tl_op def) {
  tl_module *module = self->module;
  const char *count = open_enum(self, "DIM", "The positions in `dims`.");
  for (size_t i = 0; i < tl_dim_count(module, def); i++) {
    write_constant(self, "DIM", tl_name_of(module, tl_dim(module, def, i)), NULL);
  }
  close_enum(self, count);
  count = open_enum(self, "INPUT", "The positions in `inputs`.");
  for (size_t i = 0; i < tl_input_count(module, def); i++) {
    tl_value input = tl_input(module, def, i);
    write_constant(self, "INPUT", tl_name_of(module, input), tl_type_of(module, input));
  }
  close_enum(self, count);
  count = open_enum(self, "OUTPUT", "The positions in `outputs`.");
  for (size_t i = 0; i < tl_output_count(module, def); i++) {
    write_constant(self, "OUTPUT", tl_output_name(module, def, i),
                   tl_type_of(module, tl_output(module, def, i)));
  }
  close_enum(self, count);
}

static void write_functions(header *self, tl_op def, const char *name) {
  tl_text *out = &self->text;
  tl_text_add(
      out,
      "/* Checks the dimensions, and gives the shape of each input and output and the bytes of\n"
      " * workspace that a run on so many threads needs. Any `out_` pointer and `error` may be "
      "NULL.\n");
  if (tl_condition_count(self->module, def))
    tl_text_add(out, " * The dimensions must meet the input contract:\n");
  for (size_t i = 0; i < tl_condition_count(self->module, def); i++) {
    const char *condition = tl_show_index(self->module, tl_condition(self->module, def, i));
    tl_text_format(out, " *   %s\n", tl_string_in_c(&self->arena, condition));
  }
  tl_text_format(
      out,
      " */\n"
      "tl_model_status %s_plan(const int64_t *dims, int threads, tl_model_tensor *out_inputs,\n"
      "    tl_model_tensor *out_outputs, size_t *out_workspace_size, tl_model_error *error);\n\n"
      "/* Runs the model on the contents of %s.weights. It keeps no state, so several threads\n"
      " * may run it at once, each with its own outputs and workspace.\n * %s */\n"
      "tl_model_status %s_run(const tl_model_call *call, tl_model_error *error);\n\n",
      name, name,
      self->allocates ? "It needs `allocate` and `free`, and `results` if an output is late."
                      : "It allocates nothing.",
      name);
  tl_text_format(
      out,
      "/* A thread pool for tl_model_call.parallel, in `memory` of the given size, aligned as by "
      "malloc.\n"
      " * The caller counts as one of the threads. Any number of models may share a pool. */\n"
      "size_t %s_pool_size(int threads);\n"
      "tl_parallel %s_pool_start(void *memory, int threads);\n"
      "void %s_pool_stop(tl_parallel pool);\n\n",
      name, name, name);
}

const char *tl_emit_header(tl_module *module, const char *name, bool allocates) {
  header self = {
      module, {.context = module->context}, {.context = module->context}, .allocates = allocates};
  char *prefix = tl_arena_string(&self.arena, name, strlen(name));
  for (char *at = prefix; *at; at++) *at = (char)(*at >= 'a' && *at <= 'z' ? *at - 'a' + 'A' : *at);
  self.prefix = prefix;
  tl_text_format(&self.text,
                 "/* A compiled model, written by tenlo. */\n"
                 "#ifndef TENLO_COMPILED_%s_H\n#define TENLO_COMPILED_%s_H\n\n",
                 prefix, prefix);
  tl_dict pasted = {0};
  tl_paste_runtime(&self.text, &pasted, "model.h");
  tl_dict_free(module->context, &pasted);
  tl_text_add(&self.text, "#ifdef __cplusplus\nextern \"C\" {\n#endif\n\n");
  write_constants(&self, tl_main_function(module));
  write_functions(&self, tl_main_function(module), name);
  tl_text_add(&self.text, "#ifdef __cplusplus\n}\n#endif\n#endif\n");
  tl_dict_free(module->context, &self.constants);
  tl_arena_free(&self.arena);
  return tl_text_finish(&self.text, &module->arena);
}
