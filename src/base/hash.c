#include "base/hash.h"

#include <string.h>

enum { LANES = 8, WORD = sizeof(uint64_t), STRIPE = LANES * WORD };

static uint64_t word_at(const char *bytes, size_t size) {
  uint64_t word = 0;
  memcpy(&word, bytes, size);
  return word;
}

/* Independent lanes hide the multiplier's latency, which matters for a file of weights. */
static uint64_t hash_stripes(uint64_t hash, const char *bytes, size_t stripes) {
  uint64_t lanes[LANES];
  for (size_t lane = 0; lane < LANES; lane++) lanes[lane] = tl_hash_word(hash, lane);
  for (size_t stripe = 0; stripe < stripes; stripe++, bytes += STRIPE) {
#pragma GCC unroll 8
    for (size_t lane = 0; lane < LANES; lane++) {
      lanes[lane] = tl_hash_word(lanes[lane], word_at(bytes + lane * WORD, WORD));
    }
  }
  for (size_t lane = 0; lane < LANES; lane++) hash = tl_hash_word(hash, lanes[lane]);
  return hash;
}

uint64_t tl_hash_bytes(uint64_t hash, const void *bytes, size_t size) {
  const char *text = bytes;
  size_t at = size / STRIPE * STRIPE;
  if (at) hash = hash_stripes(hash, text, size / STRIPE);
  for (; at + WORD <= size; at += WORD) hash = tl_hash_word(hash, word_at(text + at, WORD));
  if (at < size) hash = tl_hash_word(hash, word_at(text + at, size - at));
  return tl_hash_word(hash, size);
}
