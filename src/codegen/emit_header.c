/* NAME.h. The user's names appear in it only as letters and digits after a prefix of ours, or as
 * escaped strings in comments. */
#include "codegen/emitter.h"
#include "ir/function.h"

#include <inttypes.h>
#include <string.h>

enum { LONGEST_SUFFIX = 100 };

typedef struct {
  tl_module *module;
  tl_text text;
  tl_arena arena;
  const char *prefix; /* the model's name in upper case */
  tl_dict constants;
  TL_LIST(const char *) ports; /* the constants of the inputs, and then of the outputs */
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
  const char *constant = claim(self, kind, name);
  if (type) TL_PUSH(self->module->context, &self->ports, constant);
  tl_text_format(&self->text, "  %s, /* %s */\n", constant, tl_string_in_c(&self->arena, note));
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

/* The most that the contract allows, if the Analyzer can prove a limit. */
static bool find_bound(const header *self, tl_expr bytes, int64_t *out_bound) {
  *out_bound = tl_bounds_of(self->module->analyzer, bytes).high;
  return *out_bound >= 0 && *out_bound < INT64_MAX;
}

/* It is named after the port's constant, which may have a number to tell it from a like one. */
static void write_size(header *self, tl_op def, size_t port, tl_value value) {
  int64_t bound;
  const tl_type *type = tl_type_of(self->module, value);
  if (!tl_is_known_ahead(self->module, def, type->dims, (size_t)type->rank)) return;
  if (!find_bound(self, tl_bytes_of(self->module, type), &bound)) return;
  tl_text_format(&self->text, "#define %s_SIZE_OF%s %" PRId64 "U\n", self->prefix,
                 self->ports.items[port] + strlen(self->prefix), bound);
}

static void write_sizes(header *self, tl_op def, size_t scratch) {
  tl_module *module = self->module;
  tl_text_add(
      &self->text,
      "/* Bytes that are enough for all the dimensions that the contract allows. Each is\n"
      " * defined only where that is proved, for which dimensions must be fixed or bounded. "
      "*/\n");
  int64_t bound;
  if (find_bound(self, tl_expr_fact(module, &tl_workspace_fact, def), &bound)) {
    tl_text_format(&self->text,
                   "#define %s_WORKSPACE_SIZE(threads) (%" PRId64 "ULL + (threads) * %zuULL)\n",
                   self->prefix, bound ? bound : TL_MODEL_ALIGNMENT, scratch);
  }
  size_t inputs = tl_input_count(module, def);
  for (size_t i = 0; i < self->ports.count; i++) {
    write_size(self, def, i,
               i < inputs ? tl_input(module, def, i) : tl_output(module, def, i - inputs));
  }
}

static void write_moment(header *self, const char *parameter, size_t position, uint32_t moment) {
  tl_text_format(&self->text, "  (int)(%s) == %zu ? %" PRIu32 "U : \\\n", parameter, position,
                 moment);
}

static void write_aliases(header *self, tl_op def) {
  tl_module *module = self->module;
  size_t inputs = tl_input_count(module, def);
  uint32_t *moments = tl_find_moments(module, def);
  tl_text_format(&self->text,
                 "\n/* Whether an output may lie over an input, since that is last read before the "
                 "output is first\n"
                 " * written. It takes their positions, and is a constant if they are. */\n"
                 "#define %s_MAY_ALIAS(output, input) (( \\\n",
                 self->prefix);
  for (size_t i = 0; i < inputs; i++) write_moment(self, "input", i, moments[i]);
  tl_text_add(&self->text, "  ~0U) < ( \\\n");
  for (size_t i = 0; i < tl_output_count(module, def); i++) {
    write_moment(self, "output", i, moments[inputs + i]);
  }
  tl_text_add(&self->text, "  0U))\n\n");
  tl_free(module->context, moments);
}

static const char *contract_in_comment(header *self, tl_op def) {
  tl_text text = {.context = self->module->context};
  for (size_t i = 0; i < tl_condition_count(self->module, def); i++) {
    const char *condition = tl_show_index(self->module, tl_condition(self->module, def, i));
    if (!i) tl_text_add(&text, " * The dimensions must meet the input contract:\n");
    tl_text_format(&text, " *   %s\n", tl_string_in_c(&self->arena, condition));
  }
  return tl_text_finish(&text, &self->arena);
}

const char *tl_emit_header(tl_emitter *emitter, const tl_program *program) {
  tl_module *module = emitter->module;
  tl_text out = {.context = module->context};
  header self = {module, out, .arena = {.context = module->context}};
  self.prefix = tl_in_upper_case(&self.arena, program->name);
  bool embeds = program->interface->embeds_weights;
  write_constants(&self, emitter->def);
  tl_text_format(&self.text, "#define %s_EMBEDS_WEIGHTS %d\n#define %s_WEIGHTS_SIZE %zuU\n\n",
                 self.prefix, embeds, self.prefix, emitter->weights->size);
  write_sizes(&self, emitter->def, emitter->scratch);
  write_aliases(&self, emitter->def);
  const char *weights = embeds ? "They are embedded, so `weights` is NULL."
                               : tl_arena_format(&self.arena,
                                                 "They are the contents of %s.weights, aligned to "
                                                 "TL_MODEL_ALIGNMENT, and are not copied.",
                                                 program->name);
  const char *allocates =
      emitter->allocates ? "It needs `allocate` and `free`, and `results` if an output is late."
                         : "It allocates nothing.";
  tl_text_format(&out, "/* " TL_MARK " %s. */\n", tl_version());
  tl_fill_template(&out, "model.h", program->name,
                   (const char *const[]){
                       "@types@", tl_runtime_text(&self.arena, "model.h"), "@version@",
                       tl_arena_format(&self.arena, "%d", TL_MODEL_VERSION), "@constants@",
                       tl_text_finish(&self.text, &self.arena), "@weights@", weights, "@contract@",
                       contract_in_comment(&self, emitter->def), "@allocates@", allocates, NULL});
  tl_dict_free(module->context, &self.constants);
  TL_LIST_FREE(module->context, &self.ports);
  tl_arena_free(&self.arena);
  return tl_text_finish(&out, &module->arena);
}
