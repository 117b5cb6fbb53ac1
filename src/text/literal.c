/* Reads a tensor that is written as a number or as nested lists. */
#include "text/parse.h"

#include <errno.h>
#include <locale.h>
#include <stdlib.h>
#include <string.h>

typedef struct {
  tl_context *context;
  const char *at;
  tl_dtype dtype;
  int rank; /* -1 until the first number or empty list shows it */
  int64_t shape[TL_MAX_RANK];
  void *data;
  int64_t count;
} parser;

static void skip_spaces(parser *p) { p->at += strspn(p->at, " \t\r\n"); }

static bool accept(parser *p, const char *token) {
  skip_spaces(p);
  if (strncmp(p->at, token, strlen(token)) != 0) return false;
  p->at += strlen(token);
  return true;
}

/* The application may have chosen a locale with a decimal comma. */
static double read_real(const char *text, tl_dtype dtype, char **out_end) {
  locale_t plain = newlocale(LC_ALL_MASK, "C", (locale_t)0), previous = uselocale(plain);
  double value = dtype == TL_F32 ? strtof(text, out_end) : strtod(text, out_end);
  uselocale(previous);
  if (plain) freelocale(plain);
  return value;
}

static bool read_number(parser *p, tl_number *out_number) {
  if (p->dtype == TL_BOOL) {
    out_number->natural = accept(p, "true") || accept(p, "True");
    if (out_number->natural || accept(p, "false") || accept(p, "False")) return true;
  }
  const tl_dtype_info *type = tl_dtype_of(p->dtype);
  char *end;
  errno = 0;
  switch (type->number_class) {
  case TL_REAL: out_number->real = read_real(p->at, p->dtype, &end); break;
  case TL_SIGNED: out_number->integer = strtoll(p->at, &end, 10); break;
  default: out_number->natural = strtoull(p->at, &end, 10); break;
  }
  if (end == p->at || !strchr(" \t\r\n,]", *end)) {
    return tl_fail(p->context, "expected a value of type %s", type->name);
  }
  if (type->number_class != TL_REAL) {
    bool wraps = type->number_class == TL_UNSIGNED && *p->at == '-' && out_number->natural;
    if (errno || wraps || tl_fit_number(p->dtype, *out_number).natural != out_number->natural) {
      return tl_fail(p->context, "the number does not fit %s", type->name);
    }
  }
  p->at = end;
  return true;
}

static bool agree(parser *p, bool equal) {
  return equal || tl_fail(p->context, "the lists differ in length or depth");
}

static bool reach_bottom(parser *p, int depth) {
  if (p->rank < 0) p->rank = depth;
  return agree(p, p->rank == depth);
}

static bool read_item(parser *p, int depth) {
  if (!accept(p, "[")) {
    tl_number number = {0};
    if (!reach_bottom(p, depth) || !read_number(p, &number)) return false;
    tl_store_number(p->dtype, p->data, p->count++, tl_fit_number(p->dtype, number));
    return true;
  }
  if (depth == TL_MAX_RANK) return tl_fail(p->context, "the rank is above %d", TL_MAX_RANK);
  int64_t length = 0;
  for (; !accept(p, "]"); length++) {
    if (!read_item(p, depth + 1)) return false;
    if (!accept(p, ",") && *p->at != ']') return tl_fail(p->context, "expected ',' or ']'");
  }
  if (!length && !reach_bottom(p, depth + 1)) return false;
  if (p->shape[depth] < 0) p->shape[depth] = length;
  return agree(p, p->shape[depth] == length);
}

bool tl_parse_literal(tl_arena *arena, const char *text, tl_dtype dtype, tl_tensor *out_tensor) {
  parser p = {arena->context, text, dtype, -1,
              .data = tl_arena_alloc(arena, strlen(text) / 2 + 1, tl_dtype_of(dtype)->size)};
  for (int axis = 0; axis < TL_MAX_RANK; axis++) p.shape[axis] = -1;
  bool ok = read_item(&p, 0);
  skip_spaces(&p);
  if (ok && *p.at) ok = tl_fail(p.context, "expected the end");
  if (!ok)
    return tl_fail(p.context, "column %td: %s", p.at - text + 1, tl_context_error(p.context));
  *out_tensor = (tl_tensor){dtype, p.rank, TL_COPY(arena, p.shape, (size_t)p.rank), p.data};
  return true;
}
