/* Reads tensor literals, attributes and facts. */
#include "ir/annotations.h"
#include "ir/constants.h"
#include "text/parse.h"
#include "text/parser.h"

#include <stdlib.h>

static bool is_special_real(tl_token token) {
  return tl_token_is(token, "nan") || tl_token_is(token, "inf");
}

static bool is_truth(tl_token token) {
  return tl_token_is(token, "true") || tl_token_is(token, "false") || tl_token_is(token, "True") ||
         tl_token_is(token, "False");
}

bool tl_at_tensor(tl_parser *p) {
  tl_token token = tl_at(p, "-") ? tl_peek(p) : p->token;
  if (token.kind == TL_TOKEN_REAL || tl_at(p, "[")) return true;
  if (is_special_real(token)) return !tl_hides_built_in(p, token);
  if (!tl_dtype_named(p->token)) return false;
  return tl_token_is(tl_peek(p), "[") ||
         (tl_token_is(tl_peek(p), "(") && !tl_hides_built_in(p, p->token));
}

/* Copies a number or nested lists to `scratch`, and returns the element type that they suggest. */
static tl_dtype gather_elements(tl_parser *p) {
  tl_dtype dtype = TL_I64;
  p->scratch.count = 0;
  for (size_t depth = 0;;) {
    bool is_real = p->token.kind == TL_TOKEN_REAL || is_special_real(p->token);
    bool is_number = is_real || is_truth(p->token) || p->token.kind == TL_TOKEN_INTEGER;
    bool closes = depth && tl_at(p, "]");
    if (!is_number && !closes && !tl_at(p, "[") && !tl_at(p, "-") && !(depth && tl_at(p, ","))) {
      tl_expected(p, tl_is_name(p->token) ? "a number (for a tensor of ints, use shape(...))"
                                          : "a number");
    }
    if (is_real || is_truth(p->token)) dtype = is_real ? TL_F32 : TL_BOOL;
    depth += (size_t)(tl_at(p, "[") - closes);
    tl_token token = tl_advance(p);
    tl_text_bytes(&p->scratch, token.start, token.size);
    if (is_number) tl_text_add(&p->scratch, " ");
    if (!depth && (is_number || closes)) return dtype;
  }
}

static tl_tensor parse_elements(tl_parser *p, tl_dtype dtype) {
  uint32_t place = tl_here(p);
  tl_dtype suggested = gather_elements(p);
  tl_tensor tensor;
  if (!tl_parse_literal(&p->module->arena, tl_text_string(&p->scratch), dtype ? dtype : suggested,
                        &tensor)) {
    /* The column is one in the copy. */
    tl_syntax_error(p, place, "in this tensor%s", strchr(tl_context_error(p->context), ':'));
  }
  return tensor;
}

static const void *parse_bytes(tl_parser *p, size_t size) {
  uint32_t place = tl_here(p);
  const char *digits = tl_at(p, ")") ? "" : tl_parse_string(p);
  if (strlen(digits) / 2 != size || strspn(digits, "0123456789abcdef") != 2 * size ||
      digits[2 * size]) {
    tl_syntax_error(p, place, "expected %zu bytes in hexadecimal", size);
  }
  uint8_t *bytes = TL_NEW(&p->module->arena, uint8_t, size);
  for (size_t i = 0; i < size; i++) {
    bytes[i] = (uint8_t)strtoul((char[]){digits[2 * i], digits[2 * i + 1], '\0'}, NULL, 16);
  }
  return bytes;
}

/* `stored "DIGEST" at OFFSET`. Without an offset the elements are absent. */
static void parse_stored(tl_parser *p, tl_tensor *tensor, size_t size, uint64_t *out_digest) {
  uint32_t place = tl_here(p);
  const uint8_t *bytes = parse_bytes(p, sizeof *out_digest);
  for (size_t i = 0; i < sizeof *out_digest; i++) *out_digest = *out_digest << 8 | bytes[i];
  if (!tl_accept(p, "at")) return;
  uint64_t offset = (uint64_t)tl_parse_integer(p);
  if (!p->weights) tl_syntax_error(p, place, "no 'weights' line names the file that holds this");
  if (offset > p->weights->size || size > p->weights->size - offset) {
    tl_syntax_error(p, place, "this lies past the end of the weight file");
  }
  if (offset % tl_dtype_of(tensor->dtype)->size) {
    tl_syntax_error(p, place, "the offset must be a multiple of the element's size");
  }
  tensor->data = p->weights->data + offset;
  if (tl_digest(tensor) != *out_digest) {
    tl_syntax_error(p, place, "the weight file holds other data than it did when this was written");
  }
}

static tl_tensor parse_shaped(tl_parser *p, tl_dtype dtype, uint64_t *out_digest) {
  uint32_t place = tl_here(p);
  int64_t *shape = TL_NEW(&p->module->arena, int64_t, TL_MAX_RANK);
  tl_tensor tensor = {dtype, 0, shape, NULL};
  while (tl_next_item(p, (size_t)tensor.rank, "]")) {
    if (tensor.rank == TL_MAX_RANK) tl_syntax_error(p, place, "the rank is above %d", TL_MAX_RANK);
    shape[tensor.rank++] = tl_parse_integer(p);
  }
  size_t size;
  if (!tl_checked_size(dtype, tensor.rank, shape, &size)) {
    tl_syntax_error(p, place, "no tensor can have this shape");
  }
  tl_expect(p, "(");
  if (out_digest && tl_accept(p, "stored")) {
    parse_stored(p, &tensor, size, out_digest);
  } else {
    tensor.data = parse_bytes(p, size);
  }
  for (size_t i = 0; dtype == TL_BOOL && tensor.data && i < size; i++) {
    if (((const uint8_t *)tensor.data)[i] > 1) tl_syntax_error(p, place, "a bool must be 0 or 1");
  }
  return tensor;
}

static tl_tensor parse_tensor(tl_parser *p, uint64_t *out_digest) {
  tl_dtype dtype = tl_dtype_named(p->token);
  if (!dtype) return parse_elements(p, 0);
  tl_advance(p);
  bool has_shape = tl_token_is(tl_advance(p), "[");
  tl_tensor tensor = has_shape ? parse_shaped(p, dtype, out_digest) : parse_elements(p, dtype);
  tl_expect(p, ")");
  return tensor;
}

tl_op tl_parse_constant(tl_parser *p) {
  uint64_t digest = 0;
  tl_tensor tensor = parse_tensor(p, &digest);
  return tensor.data ? tl_new_constant(p->module, &tensor)
                     : tl_new_absent_constant(p->module, &tensor, digest);
}

static tl_attr parse_strings(tl_parser *p, const char *name) {
  TL_LIST(const char *) strings = {0};
  tl_expect(p, "[");
  while (tl_next_item(p, strings.count, "]")) TL_PUSH(p->context, &strings, tl_parse_string(p));
  tl_attr attr = tl_strings_attr(p->module, name, strings.items, strings.count);
  TL_LIST_FREE(p->context, &strings);
  return attr;
}

static tl_attr parse_attr_value(tl_parser *p, const char *name) {
  tl_module *module = p->module;
  if (p->token.kind == TL_TOKEN_STRING) return tl_string_attr(module, name, tl_parse_string(p));
  if (tl_at(p, "[") && tl_peek(p).kind == TL_TOKEN_STRING) return parse_strings(p, name);
  if (tl_accept(p, "floats")) return (tl_attr){.name = name, .kind = TL_ATTR_FLOATS};
  if (tl_accept(p, "strings")) return (tl_attr){.name = name, .kind = TL_ATTR_STRINGS};
  tl_dtype dtype = tl_dtype_named(p->token);
  if (dtype && !tl_at_tensor(p)) {
    tl_advance(p);
    return tl_int_attr(module, name, dtype);
  }
  if (tl_is_name(p->token) && !dtype && !is_special_real(p->token)) tl_expected(p, "a constant");
  tl_tensor tensor = parse_tensor(p, NULL);
  if (tensor.dtype == TL_BOOL && !tensor.rank && !dtype) {
    return tl_int_attr(module, name, *(const uint8_t *)tensor.data);
  }
  if (dtype || tensor.rank > 1 || tensor.dtype == TL_BOOL ||
      (tensor.rank && !p->is_lowered && !strcmp(name, "value"))) {
    return (tl_attr){name, TL_ATTR_TENSOR, 1, .tensor = TL_COPY(&module->arena, &tensor, 1)};
  }
  size_t count = (size_t)tl_element_count(&tensor);
  if (tensor.dtype == TL_F32) {
    return (tl_attr){name, tensor.rank ? TL_ATTR_FLOATS : TL_ATTR_FLOAT, count,
                     .floats = tensor.data};
  }
  return (tl_attr){name, tensor.rank ? TL_ATTR_INTS : TL_ATTR_INT, count, .ints = tensor.data};
}

void tl_parse_attr(tl_parser *p, size_t first) {
  enum { MOST_ATTRIBUTES = 256 };
  uint32_t place = tl_here(p);
  const char *name = tl_symbol_for(p, tl_advance(p))->name;
  if (p->attrs.count - first == MOST_ATTRIBUTES) tl_syntax_error(p, place, "too many attributes");
  for (size_t i = first; i < p->attrs.count; i++) {
    if (p->attrs.items[i].name == name) tl_syntax_error(p, place, "'%s' is given twice", name);
  }
  tl_expect(p, "=");
  TL_PUSH(p->context, &p->attrs, parse_attr_value(p, name));
}

/* The tokens up to the closing parenthesis, with one space wherever there was any. */
static const char *parse_fact_text(tl_parser *p) {
  if (!tl_accept(p, "(")) return "";
  tl_text text = {.context = p->context};
  for (size_t depth = 0; depth || !tl_at(p, ")");) {
    if (p->token.kind == TL_TOKEN_END || p->token.kind == TL_TOKEN_BAD || tl_at(p, ";")) {
      tl_expected(p, "')'");
    }
    if (p->token.kind == TL_TOKEN_STRING) {
      tl_token string = p->token;
      const char *before = p->after_previous;
      tl_parse_string(p);
      p->token = string;
      p->after_previous = before;
    }
    depth += (size_t)(tl_at(p, "(") - tl_at(p, ")"));
    if (text.count && p->token.start != p->after_previous) tl_text_add(&text, " ");
    tl_token token = tl_advance(p);
    tl_text_bytes(&text, token.start, token.size);
  }
  tl_advance(p);
  return tl_text_finish(&text, &p->module->arena);
}

void tl_parse_facts(tl_parser *p, tl_fact_anchor anchor, uint32_t id) {
  while (tl_accept(p, "@")) {
    uint32_t place = tl_here(p);
    if (p->token.kind != TL_TOKEN_WORD) tl_expected(p, "the name of a fact");
    const tl_fact_key *key =
        tl_annotation_key(p->module, tl_symbol_for(p, tl_advance(p))->name, anchor);
    if (!key) {
      tl_syntax_error(p, place, "too many kinds of fact; the limit is %d", TL_MAX_ANNOTATION_KEYS);
    }
    tl_set_fact(p->module, key, id, parse_fact_text(p));
  }
}
