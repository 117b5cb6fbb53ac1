#include "base/text.h"

#include "base/list.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

void tl_text_bytes(tl_text *text, const void *bytes, size_t size) {
  TL_RESERVE(text->context, text, text->count + size + 1);
  if (size) memcpy(text->items + text->count, bytes, size);
  text->count += size;
  text->items[text->count] = '\0';
}

void tl_text_add(tl_text *text, const char *string) { tl_text_bytes(text, string, strlen(string)); }

void tl_text_vformat(tl_text *text, const char *format, va_list args) {
  va_list measured;
  va_copy(measured, args);
  int length = vsnprintf(NULL, 0, format, measured);
  va_end(measured);
  /* It fails past INT_MAX bytes, which ends as running out of memory. */
  size_t size = length < 0 ? PTRDIFF_MAX : (size_t)length;
  TL_RESERVE(text->context, text, text->count + size + 1);
  vsnprintf(text->items + text->count, size + 1, format, args);
  text->count += size;
}

void tl_text_format(tl_text *text, const char *format, ...) {
  va_list args;
  va_start(args, format);
  tl_text_vformat(text, format, args);
  va_end(args);
}

const char *tl_text_string(const tl_text *text) { return text->count ? text->items : ""; }

void tl_text_free(tl_text *text) { TL_LIST_FREE(text->context, text); }

const char *tl_text_finish(tl_text *text, tl_arena *arena) {
  const char *copy = tl_arena_string(arena, text->items, text->count);
  tl_text_free(text);
  return copy;
}

/* The length of the well-formed multi-byte UTF-8 sequence at `at`, or 0. */
static size_t sequence_length(const unsigned char *at) {
  if (at[0] < 0xc2 || at[0] > 0xf4) return 0;
  size_t length = at[0] < 0xe0 ? 2 : at[0] < 0xf0 ? 3 : 4;
  unsigned low = at[0] == 0xe0 ? 0xa0 : at[0] == 0xf0 ? 0x90 : 0x80;
  unsigned high = at[0] == 0xed ? 0x9f : at[0] == 0xf4 ? 0x8f : 0xbf;
  if (at[1] < low || at[1] > high) return 0;
  for (size_t i = 2; i < length; i++) {
    if ((at[i] & 0xc0) != 0x80) return 0;
  }
  return length;
}

void tl_text_utf8(tl_text *text, const char *string) {
  for (const unsigned char *at = (const unsigned char *)string; *at;) {
    size_t length = *at < 0x80 ? 1 : sequence_length(at);
    tl_text_bytes(text, length ? (const char *)at : "\xef\xbf\xbd", length ? length : 3);
    at += length ? length : 1;
  }
}

void tl_text_json(tl_text *text, const char *string) {
  tl_text_add(text, "\"");
  for (const unsigned char *at = (const unsigned char *)string; *at;) {
    size_t length = *at < 0x80 ? 1 : sequence_length(at);
    if (!length) {
      tl_text_add(text, "\\ufffd");
    } else if (*at == '"' || *at == '\\') {
      tl_text_format(text, "\\%c", *at);
    } else if (*at < 0x20 || *at == 0x7f) {
      tl_text_format(text, "\\u%04x", *at);
    } else {
      tl_text_bytes(text, at, length);
    }
    at += length ? length : 1;
  }
  tl_text_add(text, "\"");
}

void tl_text_c_literal(tl_text *text, const char *string) {
  tl_text_add(text, "\"");
  for (const unsigned char *at = (const unsigned char *)string; *at; at++) {
    /* '?' could start a trigraph, and '*' beside '/' could open or close a comment. */
    bool beside_slash = at[1] == '/' || (at != (const unsigned char *)string && at[-1] == '/');
    if (*at < 0x20 || *at > 0x7e || strchr("\"\\?", *at) || (*at == '*' && beside_slash)) {
      tl_text_format(text, "\\%03o", *at);
    } else {
      tl_text_bytes(text, at, 1);
    }
  }
  tl_text_add(text, "\"");
}
