/* Joins files of the runtime into one text, and fills in its templates. */
#include "codegen/embedded.h"
#include "codegen/emitter.h"

#include <assert.h>
#include <stdio.h>
#include <string.h>

enum { LONGEST_NAME = 64 };
static const char directive[] = "#include \"";

static const char *next_line(const char *line) {
  const char *end = strchr(line, '\n');
  return end ? end + 1 : line + strlen(line);
}

static bool is_include(const char *line) { return !strncmp(line, directive, strlen(directive)); }

static void paste_includes(tl_text *out, tl_dict *pasted, const char *text) {
  for (const char *line = text; *line; line = next_line(line)) {
    if (!is_include(line)) continue;
    const char *start = line + strlen(directive);
    char included[LONGEST_NAME];
    snprintf(included, sizeof included, "%.*s", (int)strcspn(start, "\""), start);
    tl_paste_runtime(out, pasted, included);
  }
}

void tl_paste_runtime(tl_text *out, tl_dict *pasted, const char *file) {
  const char *text = tl_embedded_file(file);
  size_t length = strlen(file);
  if (!text || tl_dict_get(pasted, file, length)) return;
  tl_dict_put(out->context, pasted, file, length, 1);
  paste_includes(out, pasted, text);
  for (const char *line = text; *line; line = next_line(line)) {
    if (!is_include(line)) tl_text_bytes(out, line, (size_t)(next_line(line) - line));
  }
  tl_text_add(out, "\n");
  char source[LONGEST_NAME];
  snprintf(source, sizeof source, "%.*sc", (int)length - 1, file);
  tl_paste_runtime(out, pasted, source);
}

const char *tl_runtime_text(tl_arena *arena, const char *file) {
  tl_text text = {.context = arena->context};
  tl_dict pasted = {0};
  tl_paste_runtime(&text, &pasted, file);
  tl_dict_free(arena->context, &pasted);
  return tl_text_finish(&text, arena);
}

char *tl_in_upper_case(tl_arena *arena, const char *name) {
  char *upper = tl_arena_string(arena, name, strlen(name));
  for (char *at = upper; *at; at++) {
    if (*at >= 'a' && *at <= 'z') *at = (char)(*at - 'a' + 'A');
  }
  return upper;
}

/* Appends the text of the field that is at `*at`, and moves past it. */
static bool fill_field(tl_text *out, const char **at, const char *const *fields) {
  for (; *fields; fields += 2) {
    if (strncmp(*at, fields[0], strlen(fields[0])) != 0) continue;
    tl_text_add(out, fields[1]);
    *at += strlen(fields[0]);
    return true;
  }
  return false;
}

void tl_fill_template(tl_text *out, const char *file, const char *name, const char *const *fields) {
  tl_arena arena = {.context = out->context};
  const char *const names[] = {"@name@", name, "@NAME@", tl_in_upper_case(&arena, name), NULL};
  const char *at = tl_embedded_file(tl_arena_format(&arena, "templates/%s.in", file));
  assert(at);
  while (*at) {
    if (*at == '@' && (fill_field(out, &at, names) || fill_field(out, &at, fields))) continue;
    tl_text_bytes(out, at++, 1);
  }
  tl_arena_free(&arena);
}
