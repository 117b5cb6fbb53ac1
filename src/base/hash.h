/* Hashes for tables and cache keys. They are not cryptographic. */
#ifndef TL_BASE_HASH_H
#define TL_BASE_HASH_H

#include <stddef.h>
#include <stdint.h>

/* Adds one word to a running hash. */
static inline uint64_t tl_hash_word(uint64_t hash, uint64_t word) {
  hash = (hash ^ word) * 0x9e3779b97f4a7c15U;
  hash = (hash ^ hash >> 32) * 0xd6e8feb86659fd93U;
  return (hash ^ hash >> 29) + 1;
}

/* Adds bytes, and their count, to a running hash. */
uint64_t tl_hash_bytes(uint64_t hash, const void *bytes, size_t size);

#endif
