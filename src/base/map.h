/* Hash tables to 32-bit ids, in which 0 means absent. Start one as `{0}`. Neither can be iterated,
 * so no output depends on their order. */
#ifndef TL_BASE_MAP_H
#define TL_BASE_MAP_H

#include "base/arena.h"
#include "base/list.h"

/* Keyed by a 64-bit number. */
typedef struct {
  struct tl_map_slot *slots;
  size_t count, capacity;
} tl_map;

uint32_t tl_map_get(const tl_map *map, uint64_t key);
/* Putting 0 makes the key absent again. */
void tl_map_put(tl_context *context, tl_map *map, uint64_t key, uint32_t value);
void tl_map_free(tl_context *context, tl_map *map);

static inline uint64_t tl_pair_key(uint32_t high, uint32_t low) {
  return (uint64_t)high << 32 | low;
}

/* Keyed by bytes, which it copies. */
typedef struct {
  tl_map by_hash;
  TL_LIST(struct tl_dict_entry) entries;
  tl_arena keys;
} tl_dict;

uint32_t tl_dict_get(const tl_dict *dict, const void *key, size_t size);
void tl_dict_put(tl_context *context, tl_dict *dict, const void *key, size_t size, uint32_t value);
/* Treats the table as a set of names, and adds one that it lacks: `wanted`, or else that with a
 * number after it, made in `arena`. */
const char *tl_dict_claim(tl_context *context, tl_dict *dict, tl_arena *arena, const char *wanted);
void tl_dict_free(tl_context *context, tl_dict *dict);

#endif
