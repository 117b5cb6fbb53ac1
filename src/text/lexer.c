#include "text/lexer.h"

static bool is_digit(char c) { return c >= '0' && c <= '9'; }

static bool starts_word(char c) {
  return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || c == '_';
}

static const char *skip_blanks(const char *at, const char *end) {
  for (;;) {
    while (*at == ' ' || *at == '\n' || *at == '\t' || *at == '\r' || *at == '\f') at++;
    if (*at != '#') return at;
    while (at < end && *at != '\n' && *at != '\r') at++;
  }
}

static const char *skip_digits(const char *at) {
  while (is_digit(*at)) at++;
  return at;
}

static tl_token token_to(tl_token_kind kind, const char *start, const char *after) {
  return (tl_token){kind, (uint32_t)(after - start), start};
}

static const char *skip_word(const char *at) {
  while (starts_word(*at) || is_digit(*at)) at++;
  return at;
}

static tl_token lex_number(const char *start) {
  const char *whole = skip_digits(start), *at = whole;
  if (*at == '.' && is_digit(at[1])) at = skip_digits(at + 1);
  if (*at == 'e' || *at == 'E') {
    const char *exponent = at + 1 + (at[1] == '+' || at[1] == '-');
    if (is_digit(*exponent)) at = skip_digits(exponent);
  }
  if (starts_word(*at)) return token_to(TL_TOKEN_BAD, start, skip_word(at));
  return token_to(at == whole ? TL_TOKEN_INTEGER : TL_TOKEN_REAL, start, at);
}

static bool ends_string(char c) { return c == '"' || c == '\n' || c == '\r' || !c; }

static tl_token lex_string(tl_token_kind kind, const char *start, const char *at) {
  while (!ends_string(*at)) at += *at == '\\' && (at[1] == '"' || at[1] == '\\') ? 2 : 1;
  return *at == '"' ? token_to(kind, start, at + 1) : token_to(TL_TOKEN_BAD, start, at);
}

tl_token tl_lex(const char *at, const char *end) {
  at = skip_blanks(at, end);
  if (at >= end) return token_to(TL_TOKEN_END, end, end);
  if (starts_word(*at)) return token_to(TL_TOKEN_WORD, at, skip_word(at));
  if (is_digit(*at)) return lex_number(at);
  if (*at == '"') return lex_string(TL_TOKEN_STRING, at, at + 1);
  if (*at == '%' && at[1] == '"') return lex_string(TL_TOKEN_QUOTED, at, at + 2);
  bool is_pair = (at[1] == '=' && (*at == '<' || *at == '>' || *at == '=' || *at == '!')) ||
                 (at[1] == *at && (*at == '/' || *at == '.')) || (*at == '-' && at[1] == '>');
  if (is_pair) return token_to(TL_TOKEN_MARK, at, at + 2);
  bool is_mark = (*at >= '(' && *at <= '@') || (*at && strchr("%[]{}!", *at));
  return token_to(is_mark ? TL_TOKEN_MARK : TL_TOKEN_BAD, at, at + 1);
}

tl_token tl_lex_after(tl_token token, const char *end) {
  const char *at = token.start + token.size;
  if (tl_token_is(token, ".") && is_digit(*at)) {
    return token_to(TL_TOKEN_INTEGER, at, skip_digits(at));
  }
  return tl_lex(at, end);
}

bool tl_is_keyword(const char *word, size_t size) {
  static const char keywords[][9] = {
      "_",  "False", "True", "and", "dataflow", "def", "else", "false", "fn",    "for", "if",
      "in", "let",   "not",  "or",  "output",   "pub", "true", "where", "while", "with"};
  if (size > 1 && is_digit(word[size - 1])) return false;
  for (size_t i = 0; size < sizeof *keywords && i < TL_COUNT(keywords); i++) {
    if (*word == *keywords[i] && !keywords[i][size] && !memcmp(word, keywords[i], size))
      return true;
  }
  return false;
}

static int hex_digit(char c) {
  const char *digits = "0123456789abcdef0123456789ABCDEF", *found = c ? strchr(digits, c) : NULL;
  return found ? (int)(found - digits) % 16 : -1;
}

bool tl_unquote(tl_text *text, tl_token token) {
  const char *end = token.start + token.size - 1;
  for (const char *at = token.start + 1 + (token.kind == TL_TOKEN_QUOTED); at < end; at++) {
    char byte = *at;
    if (byte == '\\') {
      const char *letters = "\"\\nrt", *letter = strchr(letters, *++at);
      if (letter) {
        byte = "\"\\\n\r\t"[letter - letters];
      } else {
        if (*at != 'x' || hex_digit(at[1]) < 0 || hex_digit(at[2]) < 0) return false;
        byte = (char)(16 * hex_digit(at[1]) + hex_digit(at[2]));
        at += 2;
      }
    }
    if (!byte) return false;
    tl_text_bytes(text, &byte, 1);
  }
  return true;
}

void tl_quote(tl_text *text, const char *string) {
  tl_text_add(text, "\"");
  for (const char *at = string; *at; at++) {
    if (*at < ' ' || *at > '~') {
      tl_text_format(text, "\\x%02x", (unsigned char)*at);
    } else {
      if (*at == '"' || *at == '\\') tl_text_add(text, "\\");
      tl_text_bytes(text, at, 1);
    }
  }
  tl_text_add(text, "\"");
}
