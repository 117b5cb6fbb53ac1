/* A growing string. Start one as `{.context = context}`. */
#ifndef TL_BASE_TEXT_H
#define TL_BASE_TEXT_H

#include "base/arena.h"

#include <stdarg.h>

typedef struct {
  tl_context *context;
  char *items;
  size_t count, capacity;
} tl_text;

void tl_text_bytes(tl_text *text, const void *bytes, size_t size);
void tl_text_add(tl_text *text, const char *string);
void tl_text_format(tl_text *text, const char *format, ...) TL_PRINTF(2);
void tl_text_vformat(tl_text *text, const char *format, va_list args);
/* Always terminated, and valid until the text next changes. */
const char *tl_text_string(const tl_text *text);
void tl_text_free(tl_text *text);
/* Moves the text into an arena, and frees it. */
const char *tl_text_finish(tl_text *text, tl_arena *arena);

/* Appends `string` with U+FFFD for each byte that is not UTF-8. */
void tl_text_utf8(tl_text *text, const char *string);
/* Appends `string` as a JSON string, in quotes. A byte that is not UTF-8 becomes U+FFFD. */
void tl_text_json(tl_text *text, const char *string);
/* Appends `string` as a C string literal, in plain ASCII. It is safe inside a comment too. */
void tl_text_c_literal(tl_text *text, const char *string);

#endif
