/* The parser's tokens, errors and names. */
#include "text/parser.h"

#include <stdio.h>

enum { LONGEST_SHOWN = 40 };

static uint32_t place_of(const tl_parser *p, tl_token token) {
  return (uint32_t)(token.start - p->module->source->text) + 1;
}

uint32_t tl_here(const tl_parser *p) { return place_of(p, p->token); }

tl_token tl_advance(tl_parser *p) {
  tl_token token = p->token;
  p->braces += tl_token_is(token, "{") - tl_token_is(token, "}");
  p->after_previous = token.start + token.size;
  p->token = tl_lex_after(token, p->end);
  return token;
}

void tl_syntax_error(tl_parser *p, uint32_t place, const char *format, ...) {
  char message[512];
  va_list args;
  va_start(args, format);
  vsnprintf(message, sizeof message, format, args);
  va_end(args);
  tl_error_at(&p->errors, place, "%s", message);
  longjmp(*p->recovery, 1);
}

void tl_expected(tl_parser *p, const char *what) {
  tl_token token = p->token;
  unsigned char first = (unsigned char)*token.start;
  if (token.kind == TL_TOKEN_END) {
    tl_token last = {.start = p->after_previous};
    tl_syntax_error(p, place_of(p, last), "expected %s, but the text ends", what);
  }
  if (token.kind == TL_TOKEN_BAD && (first == '"' || first == '%')) {
    tl_syntax_error(p, tl_here(p), "the string does not end on its line");
  }
  if (first > 0x7f) {
    tl_syntax_error(p, tl_here(p),
                    "expected %s; only comments, strings and %%\"names\" may leave ASCII", what);
  }
  if (first < ' ' || first > '~') {
    tl_syntax_error(p, tl_here(p), "expected %s, but found the byte 0x%02x", what, first);
  }
  if (token.kind == TL_TOKEN_STRING || token.kind == TL_TOKEN_QUOTED) {
    tl_syntax_error(p, tl_here(p), "expected %s, but found text in quotes", what);
  }
  tl_syntax_error(p, tl_here(p), "expected %s, but found '%.*s'", what,
                  token.size < LONGEST_SHOWN ? (int)token.size : LONGEST_SHOWN, token.start);
}

void tl_expect(tl_parser *p, const char *text) {
  if (!tl_accept(p, text)) tl_expected(p, tl_arena_format(&p->module->arena, "'%s'", text));
}

bool tl_next_item(tl_parser *p, size_t position, const char *close) {
  if (position && !tl_accept(p, ",") && !tl_at(p, close)) {
    tl_expected(p, tl_arena_format(&p->module->arena, "',' or '%s'", close));
  }
  return !tl_accept(p, close);
}

void tl_nest(tl_parser *p) {
  if (++p->depth <= TL_MAX_NESTING) return;
  tl_syntax_error(p, tl_here(p), "this is nested too deeply; the limit is %d levels",
                  TL_MAX_NESTING);
}

static const char *unquoted(tl_parser *p, tl_token token) {
  p->scratch.count = 0;
  tl_text_add(&p->scratch, "");
  if (tl_unquote(&p->scratch, token)) return tl_text_string(&p->scratch);
  tl_syntax_error(p, place_of(p, token),
                  "bad escape; there are \\\", \\\\, \\n, \\r, \\t, and \\x01 to \\xff");
}

const char *tl_parse_string(tl_parser *p) {
  if (p->token.kind != TL_TOKEN_STRING) tl_expected(p, "a string");
  const char *string = unquoted(p, tl_advance(p));
  return tl_arena_string(&p->module->arena, string, p->scratch.count);
}

int64_t tl_parse_integer(tl_parser *p) {
  uint32_t place = tl_here(p);
  bool negative = tl_accept(p, "-"), overflows = false;
  if (p->token.kind != TL_TOKEN_INTEGER) tl_expected(p, "an integer");
  tl_token token = tl_advance(p);
  int64_t value = 0;
  for (size_t i = 0; i < token.size; i++) {
    int digit = token.start[i] - '0';
    overflows |= __builtin_mul_overflow(value, 10, &value);
    overflows |= __builtin_add_overflow(value, negative ? -digit : digit, &value);
  }
  if (overflows) tl_syntax_error(p, place, "the number does not fit 64 bits");
  return value;
}

tl_dtype tl_dtype_named(tl_token token) {
  char first = *token.start;
  bool is_possible = first == 'f' || first == 'i' || first == 'u' || first == 'b';
  for (int dtype = TL_F32; token.size <= 4 && is_possible && dtype <= TL_BF16; dtype++) {
    const tl_dtype_info *info = tl_dtype_of(dtype);
    if (info && *info->name == *token.start && tl_token_is(token, info->name)) return dtype;
  }
  return 0;
}

bool tl_is_name(tl_token token) {
  return token.kind == TL_TOKEN_QUOTED ||
         (token.kind == TL_TOKEN_WORD && !tl_is_keyword(token.start, token.size));
}

tl_token tl_expect_name(tl_parser *p) {
  if (!tl_is_name(p->token)) tl_expected(p, "a name");
  return tl_advance(p);
}

tl_symbol *tl_symbol_for(tl_parser *p, tl_token name) {
  if (name.start == p->last_name) return &p->symbols.items[p->last_symbol];
  const char *text = name.kind == TL_TOKEN_QUOTED ? unquoted(p, name) : name.start;
  size_t size = name.kind == TL_TOKEN_QUOTED ? p->scratch.count : name.size;
  uint32_t number = tl_dict_get(&p->symbol_numbers, text, size);
  if (!number) {
    TL_PUSH(p->context, &p->symbols,
            (tl_symbol){.name = tl_arena_string(&p->module->arena, text, size)});
    number = (uint32_t)p->symbols.count;
    tl_dict_put(p->context, &p->symbol_numbers, text, size, number);
  }
  p->last_name = name.start;
  p->last_symbol = number - 1;
  return &p->symbols.items[number - 1];
}

void tl_name_value(tl_parser *p, tl_token name, tl_value value) {
  p->module->values.items[value.index].place = place_of(p, name);
  if (tl_token_is(name, "_")) return;
  tl_symbol *symbol = tl_symbol_for(p, name);
  p->module->source->repeats_names |= symbol->bound_in == p->definition_number;
  symbol->bound_in = p->definition_number;
  tl_set_fact(p->module, &tl_name_fact, value.index, symbol->name);
}

void tl_bind_name(tl_parser *p, tl_token name, tl_value value) {
  if (tl_token_is(name, "_")) return;
  tl_symbol *symbol = tl_symbol_for(p, name);
  TL_PUSH(p->context, &p->shadowed,
          (tl_shadowed){(uint32_t)(symbol - p->symbols.items), symbol->value, symbol->is_quoted});
  symbol->value = value;
  symbol->is_quoted = name.kind == TL_TOKEN_QUOTED;
}

void tl_close_scope(tl_parser *p, size_t shadowed_count) {
  while (p->shadowed.count > shadowed_count) {
    tl_shadowed old = TL_POP(&p->shadowed);
    p->symbols.items[old.symbol].value = old.value;
    p->symbols.items[old.symbol].is_quoted = old.is_quoted;
  }
}

tl_value tl_look_up(tl_parser *p, tl_token name, const tl_type *type) {
  tl_symbol *symbol = tl_symbol_for(p, name);
  if (symbol->value.index) return symbol->value;
  tl_value variable = tl_new_variable(p->module);
  tl_set_type(p->module, variable, type);
  if (symbol->was_hidden) {
    tl_error_at(&p->errors, place_of(p, name),
                "'%s' is local to a dataflow block; to use it here, add it to that block's output",
                symbol->name);
  } else if (!p->allows_free) {
    tl_error_at(&p->errors, place_of(p, name), "unknown name '%s'", symbol->name);
  }
  if (p->allows_free && !symbol->was_hidden) {
    p->module->has_free_variables = true;
    symbol->value = variable;
    symbol->is_quoted = name.kind == TL_TOKEN_QUOTED;
  } else {
    tl_bind_name(p, name, variable);
  }
  tl_name_value(p, name, variable);
  return variable;
}
