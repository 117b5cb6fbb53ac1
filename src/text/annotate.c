#include "text/annotate.h"

#include "text/lexer.h"

const tl_fact_key *tl_checked_annotation_key(tl_module *module, const char *name,
                                             tl_fact_anchor anchor) {
  tl_token word = tl_lex(name, name + strlen(name));
  if (word.kind != TL_TOKEN_WORD || word.size != strlen(name)) {
    tl_fail(module->context, "'%s' is not a word, so it cannot name a fact", name);
    return NULL;
  }
  const tl_fact_key *key = tl_annotation_key(module, name, anchor);
  if (!key)
    tl_fail(module->context, "too many kinds of fact; the limit is %d", TL_MAX_ANNOTATION_KEYS);
  return key;
}

/* Whether the text would parse back from between parentheses. */
static bool can_be_printed(tl_context *context, const char *text) {
  const char *end = text + strlen(text), *rest = text;
  tl_text scratch = {.context = context};
  int64_t depth = 0;
  bool ok = !strpbrk(text, "\r\n");
  for (tl_token token = tl_lex(text, end); ok && token.kind != TL_TOKEN_END;
       token = tl_lex_after(token, end)) {
    depth += tl_token_is(token, "(") - tl_token_is(token, ")");
    ok = token.kind != TL_TOKEN_BAD && depth >= 0 && !tl_token_is(token, ";") &&
         (token.kind != TL_TOKEN_STRING || tl_unquote(&scratch, token));
    rest = token.start + token.size;
  }
  tl_text_free(&scratch);
  return ok && !depth && !strchr(rest, '#');
}

bool tl_annotate(tl_module *module, const tl_fact_key *key, uint32_t id, const char *text) {
  if (text && !can_be_printed(module->context, text)) {
    return tl_fail(module->context, "the fact '%s' could not be read back; put it in quotes",
                   key->name);
  }
  tl_set_fact(module, key, id, text ? tl_arena_string(&module->arena, text, strlen(text)) : NULL);
  return true;
}
