/* Cuts `.tl` text into tokens. It keeps no state, so the parser can look ahead and go back. */
#ifndef TL_TEXT_LEXER_H
#define TL_TEXT_LEXER_H

#include "base/text.h"

#include <string.h>

typedef enum {
  TL_TOKEN_END,
  TL_TOKEN_WORD,
  TL_TOKEN_QUOTED, /* %"a name" */
  TL_TOKEN_STRING,
  TL_TOKEN_INTEGER,
  TL_TOKEN_REAL,
  TL_TOKEN_MARK, /* punctuation, or a sign */
  TL_TOKEN_BAD
} tl_token_kind;

typedef struct {
  tl_token_kind kind;
  uint32_t size;
  const char *start;
} tl_token;

/* The first token from `at` on. There is a NUL at `end`. */
tl_token tl_lex(const char *at, const char *end);
/* The token after another. Unlike tl_lex, it reads the `0.1` of `t.0.1` as two fields. */
tl_token tl_lex_after(tl_token token, const char *end);

static inline bool tl_token_is(tl_token token, const char *text) {
  return token.size == strlen(text) && *token.start == *text &&
         !memcmp(token.start, text, token.size);
}
bool tl_is_keyword(const char *word, size_t size);

/* Appends what a string or a quoted name stands for. False if an escape is bad. */
bool tl_unquote(tl_text *text, tl_token token);
/* Appends `string` in quotes, so that tl_unquote gives back the same bytes. */
void tl_quote(tl_text *text, const char *string);

#endif
