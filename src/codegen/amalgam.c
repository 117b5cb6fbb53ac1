/* Joins files of the runtime into one text. */
#include "codegen/embedded.h"
#include "codegen/emitter.h"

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
