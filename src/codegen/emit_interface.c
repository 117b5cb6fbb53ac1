/* The end of NAME.c: the tables in which a model describes itself, the public functions, and the
 * weights if they are embedded. */
#include "codegen/emitter.h"

#include <inttypes.h>

/* Puts one byte of a string literal in `to`, and returns how many characters that took. */
static size_t spell(uint8_t byte, char *to) {
  if (byte >= ' ' && byte <= '~' && byte != '"' && byte != '\\' && byte != '?') {
    *to = (char)byte;
    return 1;
  }
  to[0] = '\\';
  for (int digit = 0; digit < 3; digit++) to[3 - digit] = (char)('0' + (byte >> 3 * digit & 7));
  return 4;
}

enum { BYTES_IN_LINE = 256, LONGEST_LINE = 4 * BYTES_IN_LINE + 3 };

/* One line of a long literal, with the first of the bytes. Returns its length. */
static size_t spell_line(const uint8_t *bytes, size_t size, char *line) {
  size_t length = 0;
  line[length++] = '\n';
  line[length++] = '"';
  for (size_t i = 0; i < size && i < BYTES_IN_LINE; i++) length += spell(bytes[i], line + length);
  line[length++] = '"';
  return length;
}

/* Compilers read a string many times faster than a list of numbers. */
void tl_write_embedded(const uint8_t *weights, size_t size, FILE *file) {
  fputs("\n#if TL_HAS_FRONT\n"
        "_Alignas(TL_MODEL_ALIGNMENT) static const char tl_weights[TL_WEIGHTS_SIZE + 1] =",
        file);
  char line[LONGEST_LINE];
  for (size_t at = 0; at < size; at += BYTES_IN_LINE) {
    fwrite(line, 1, spell_line(weights + at, size - at, line), file);
  }
  fputs(";\n#endif\n", file);
}

/* Each array ends with a spare item, since C has no empty ones. */

static void write_properties(tl_arena *arena, const tl_model_property *properties, size_t count,
                             tl_text *out) {
  tl_text_add(out, "(const tl_model_property[]){\n");
  for (size_t i = 0; i < count; i++) {
    const tl_model_property *property = &properties[i];
    tl_text_format(out, "        {%s, \"\"", tl_name_in_c(arena, property->key));
    char line[LONGEST_LINE];
    for (size_t at = 0; at < property->size; at += BYTES_IN_LINE) {
      tl_text_bytes(out, line,
                    spell_line((const uint8_t *)property->value + at, property->size - at, line));
    }
    tl_text_format(out, ", %zu},\n", property->size);
  }
  tl_text_add(out, "        {NULL, NULL, 0}},\n");
}

static void write_ports(tl_arena *arena, const tl_model_port *ports, size_t count, tl_text *out) {
  tl_text_add(out, "    (const tl_model_port[]){\n");
  for (size_t i = 0; i < count; i++) {
    tl_text_format(out, "        {%s, %d, %d, (const tl_model_axis[]){",
                   tl_name_in_c(arena, ports[i].name), ports[i].element_type, ports[i].rank);
    for (int k = 0; k < ports[i].rank; k++) {
      const tl_model_axis *axis = &ports[i].axes[k];
      tl_text_format(out, "{%" PRId64 ", %d, %s}, ", axis->size, axis->dim,
                     tl_name_in_c(arena, axis->text));
    }
    tl_text_add(out, "{0, 0, NULL}}},\n");
  }
  tl_text_add(out, "        {NULL, 0, 0, NULL}},\n");
}

static const char *info_in_c(tl_arena *arena, const tl_model_info *info) {
  tl_text out = {.context = arena->context};
  tl_text_format(&out,
                 "#pragma GCC diagnostic ignored \"-Woverlength-strings\"\n"
                 "static const tl_model_info tl_info = {\n    %zu, %zu, %zu, %zu,\n"
                 "    (const char *const[]){",
                 info->dim_count, info->input_count, info->output_count, info->metadata_count);
  for (size_t i = 0; i < info->dim_count; i++) {
    tl_text_format(&out, "%s, ", tl_name_in_c(arena, info->dim_names[i]));
  }
  tl_text_add(&out, info->example_dims ? "NULL},\n    (const int64_t[]){" : "NULL},\n    NULL,\n");
  for (size_t i = 0; info->example_dims && i < info->dim_count; i++) {
    tl_text_format(&out, "%" PRId64 ", ", info->example_dims[i]);
  }
  if (info->example_dims) tl_text_add(&out, "0},\n");
  write_ports(arena, info->inputs, info->input_count, &out);
  write_ports(arena, info->outputs, info->output_count, &out);
  tl_text_add(&out, "    ");
  write_properties(arena, info->metadata, info->metadata_count, &out);
  tl_text_add(&out, "};\n");
  return tl_text_finish(&out, arena);
}

static const char *members_in_c(tl_arena *arena, const tl_rt_interface *interface) {
  tl_text out = {.context = arena->context};
  tl_text_format(&out,
                 "    TL_RT_INTERFACE_VERSION, \"" TL_MARK "\", &tl_info, %s, %zu, %zu,\n"
                 "    (const tl_rt_absent_input[]){\n",
                 interface->layout ? tl_name_in_c(arena, interface->layout) : "NULL",
                 interface->absent_count, interface->about_count);
  for (size_t i = 0; i < interface->absent_count; i++) {
    const tl_rt_absent_input *input = &interface->absent[i];
    tl_text_format(&out, "        {%s, %d, %d, 0x%" PRIx64 "U},\n",
                   tl_name_in_c(arena, input->name), input->why, input->element_type,
                   input->digest);
  }
  tl_text_add(&out, "        {NULL, 0, 0, 0}},\n    ");
  write_properties(arena, interface->about, interface->about_count, &out);
  return tl_text_finish(&out, arena);
}

void tl_emit_front(tl_emitter *emitter, const tl_program *program, tl_text *out) {
  tl_arena *arena = &emitter->arena;
  const tl_rt_interface *interface = program->interface;
  tl_fill_template(out, "front.c", program->name,
                   (const char *const[]){"@cpu@", tl_runtime_text(arena, "cpu.h"), "@tables@",
                                         info_in_c(arena, interface->info), "@interface@",
                                         members_in_c(arena, interface), "@embeds@",
                                         interface->embeds_weights ? "1" : "0", NULL});
}
