#include "analysis/equality.h"

#include "analysis/tokens.h"

#include <string.h>

typedef struct {
  tl_context *context;
  TL_LIST(tl_structure_token) tokens;
  size_t matched;
  tl_op last_op;
} comparison;

static bool record(void *user, tl_structure_token token, tl_op op) {
  (void)op;
  comparison *self = user;
  TL_PUSH(self->context, &self->tokens, token);
  return true;
}

static bool match(void *user, tl_structure_token token, tl_op op) {
  comparison *self = user;
  self->last_op = op;
  if (self->matched == self->tokens.count) return false;
  tl_structure_token other = self->tokens.items[self->matched];
  bool same = token.word == other.word && !token.bytes == !other.bytes &&
              (!token.bytes || !memcmp(token.bytes, other.bytes, token.word));
  self->matched += same;
  return same;
}

bool tl_alpha_equal(tl_module *a, tl_module *b, tl_op out_ops[2]) {
  comparison self = {.context = a->context};
  tl_stream_tokens(a, record, &self);
  tl_stream_tokens(b, match, &self);
  bool equal = self.matched == self.tokens.count;
  if (!equal) {
    /* The first module matches itself as far as the tokens that are left. */
    out_ops[1] = self.last_op;
    self.tokens.count = self.matched;
    self.matched = 0;
    tl_stream_tokens(a, match, &self);
    out_ops[0] = self.last_op;
  }
  TL_LIST_FREE(self.context, &self.tokens);
  return equal;
}

uint64_t tl_structural_hash(tl_module *module) {
  uint64_t hash = 0;
  tl_stream_tokens(module, tl_hash_token, &hash);
  return hash;
}
