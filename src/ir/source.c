#include "ir/source.h"

#include "ir/facts.h"

#include <string.h>

enum { MOST_ERRORS = 20, SHOWN_EACH_WAY = 100 };

size_t tl_add_source(tl_module *module, const char *path, const char *text, size_t size) {
  if (!module->source) module->source = TL_NEW(&module->arena, tl_source, 1);
  tl_source *source = module->source;
  size_t start = source->size;
  char *all = tl_resize(module->context, (char *)source->text, start + size + 1, 1);
  if (size) memcpy(all + start, text, size);
  all[start + size] = '\0';
  if (!source->path) source->path = tl_arena_string(&module->arena, path, strlen(path));
  source->text = all;
  source->size = start + size + 1;
  source->pieces++;
  source->lines.count = 0;
  return start;
}

void tl_copy_origin(tl_module *module, tl_op from, tl_op to) {
  module->ops.items[to.index].place = tl_place_of(module, from);
  tl_set_fact(module, &tl_origin_fact, to.index, tl_get_fact(module, &tl_origin_fact, from.index));
}

static bool continues_character(char byte) { return (byte & 0xc0) == 0x80; }

static bool ends_line(const char *at) {
  return *at == '\n' || !*at || (*at == '\r' && at[1] != '\n');
}

typedef struct {
  size_t line, column; /* from 1 */
  const char *start, *at;
} position;

static position locate(tl_module *module, uint32_t place) {
  tl_source *source = module->source;
  for (size_t i = 0, known = source->lines.count; !known && i < source->size; i++) {
    if (!i || ends_line(source->text + i - 1))
      TL_PUSH(module->context, &source->lines, (uint32_t)i);
    source->leaves_ascii |= continues_character(source->text[i]);
  }
  size_t low = 0, high = source->lines.count;
  while (high - low > 1) {
    size_t middle = (low + high) / 2;
    *(source->lines.items[middle] < place ? &low : &high) = middle;
  }
  size_t first = 0; /* of the piece */
  for (size_t i = low; source->pieces > 1 && i && !first; i--) {
    if (!source->text[source->lines.items[i] - 1]) first = i;
  }
  position found = {low - first + 1, 1, source->text + source->lines.items[low],
                    source->text + place - 1};
  found.column += (size_t)(found.at - found.start);
  for (const char *at = found.start; source->leaves_ascii && at < found.at; at++) {
    found.column -= continues_character(*at);
  }
  return found;
}

const char *tl_show_place(tl_module *module, uint32_t place) {
  position found = locate(module, place);
  return tl_arena_format(&module->arena, "line %zu, column %zu", found.line, found.column);
}

static void show_line(tl_text *text, position found) {
  const char *first =
      found.at - found.start > SHOWN_EACH_WAY ? found.at - SHOWN_EACH_WAY : found.start;
  while (first < found.at && continues_character(*first)) first++;
  tl_text_add(text, "\n  ");
  for (const char *at = first; *at != '\r' && !ends_line(at); at++) {
    if (at - found.at > SHOWN_EACH_WAY && !continues_character(*at)) break;
    /* A control character could move the terminal's cursor. */
    bool is_control = ((unsigned char)*at < ' ' && *at != '\t') || *at == 0x7f;
    tl_text_bytes(text, is_control ? "?" : at, 1);
  }
  tl_text_add(text, "\n  ");
  for (const char *at = first; at < found.at; at++) {
    if (!continues_character(*at)) tl_text_add(text, *at == '\t' ? "\t" : " ");
  }
  tl_text_add(text, "^");
}

void tl_error_at(tl_errors *errors, uint32_t place, const char *format, ...) {
  tl_module *module = errors->module;
  tl_text *text = &errors->text;
  if (tl_enough_errors(errors)) return;
  text->context = module->context;
  if (errors->count++) tl_text_add(text, "\n");
  position found = {0};
  if (module->source) tl_text_format(text, place ? "%s:" : "%s: ", module->source->path);
  if (place) {
    found = locate(module, place);
    tl_text_format(text, "%zu:%zu: ", found.line, found.column);
  }
  va_list args;
  va_start(args, format);
  tl_text_vformat(text, format, args);
  va_end(args);
  if (place) show_line(text, found);
  if (tl_enough_errors(errors)) tl_text_format(text, "\nstopped after %d errors", MOST_ERRORS);
}

bool tl_enough_errors(const tl_errors *errors) { return errors->count >= MOST_ERRORS; }

bool tl_finish_errors(tl_errors *errors) {
  if (!errors->count) return true;
  tl_fail(errors->module->context, "%s", tl_text_string(&errors->text));
  tl_text_free(&errors->text);
  errors->count = 0;
  return false;
}
