/* A typed module as a stream of tokens, with its binders numbered in order. Alpha-equality and the
 * structural hash both read this one stream, so they cannot disagree.
 *
 * It leaves out the names of bound variables and private definitions, `let y = x`, where a literal
 * that is used is bound, and whether the parts of an int expression have names. The types of
 * parameters, results and casts are in it, with their dimensions in canonical form, and all others
 * follow from those. Other facts are not. Reals are their bits, and a constant tensor is a 64-bit
 * digest of them. */
#ifndef TL_ANALYSIS_TOKENS_H
#define TL_ANALYSIS_TOKENS_H

#include "ir/ir.h"

typedef struct {
  uint64_t word;
  const void *bytes; /* if not NULL, `word` is how many; they last as long as the module */
} tl_structure_token;

/* `op` is the one that the token describes, or none. Returning false ends the stream. */
typedef bool tl_token_sink(void *user, tl_structure_token token, tl_op op);

/* A sink that adds each token to the uint64_t that its `user` points to. */
tl_token_sink tl_hash_token;

void tl_stream_tokens(tl_module *module, tl_token_sink *sink, void *user);

#endif
