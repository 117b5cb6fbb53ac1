#include "base/map.h"

#include "base/hash.h"

#include <string.h>

struct tl_map_slot {
  uint64_t key;
  uint32_t value;
  bool taken;
};

static struct tl_map_slot *find_slot(const tl_map *map, uint64_t key) {
  size_t mask = map->capacity - 1, at = tl_hash_word(0, key) & mask;
  while (map->slots[at].taken && map->slots[at].key != key) at = (at + 1) & mask;
  return &map->slots[at];
}

static void grow(tl_context *context, tl_map *map) {
  tl_map grown = {.count = map->count, .capacity = map->capacity ? 2 * map->capacity : 16};
  grown.slots = tl_alloc(context, grown.capacity, sizeof *grown.slots);
  for (size_t i = 0; i < map->capacity; i++) {
    if (map->slots[i].taken) *find_slot(&grown, map->slots[i].key) = map->slots[i];
  }
  tl_free(context, map->slots);
  *map = grown;
}

uint32_t tl_map_get(const tl_map *map, uint64_t key) {
  return map->count ? find_slot(map, key)->value : 0;
}

void tl_map_put(tl_context *context, tl_map *map, uint64_t key, uint32_t value) {
  if (3 * map->count >= 2 * map->capacity) grow(context, map);
  struct tl_map_slot *slot = find_slot(map, key);
  map->count += !slot->taken;
  *slot = (struct tl_map_slot){key, value, true};
}

void tl_map_free(tl_context *context, tl_map *map) {
  tl_free(context, map->slots);
  *map = (tl_map){0};
}

struct tl_dict_entry {
  const void *key;
  size_t size;
  uint32_t value;
  uint32_t next; /* with the same hash, counted from 1 */
};

static struct tl_dict_entry *find_entry(const tl_dict *dict, uint64_t hash, const void *key,
                                        size_t size) {
  for (uint32_t at = tl_map_get(&dict->by_hash, hash); at;) {
    struct tl_dict_entry *entry = &dict->entries.items[at - 1];
    if (entry->size == size && (!size || !memcmp(entry->key, key, size))) return entry;
    at = entry->next;
  }
  return NULL;
}

uint32_t tl_dict_get(const tl_dict *dict, const void *key, size_t size) {
  const struct tl_dict_entry *entry = find_entry(dict, tl_hash_bytes(0, key, size), key, size);
  return entry ? entry->value : 0;
}

void tl_dict_put(tl_context *context, tl_dict *dict, const void *key, size_t size, uint32_t value) {
  uint64_t hash = tl_hash_bytes(0, key, size);
  struct tl_dict_entry *entry = find_entry(dict, hash, key, size);
  if (entry) {
    entry->value = value;
    return;
  }
  dict->keys.context = context;
  const void *copy = tl_arena_copy(&dict->keys, key, size, 1);
  TL_PUSH(context, &dict->entries,
          (struct tl_dict_entry){copy, size, value, tl_map_get(&dict->by_hash, hash)});
  tl_map_put(context, &dict->by_hash, hash, (uint32_t)dict->entries.count);
}

const char *tl_dict_claim(tl_context *context, tl_dict *dict, tl_arena *arena, const char *wanted) {
  /* Each name maps to the next number to try after it. */
  const char *name = wanted;
  uint32_t next = tl_dict_get(dict, wanted, strlen(wanted));
  while (tl_dict_get(dict, name, strlen(name))) {
    name = tl_arena_format(arena, "%s_%u", wanted, (unsigned)next++);
  }
  tl_dict_put(context, dict, name, strlen(name), 1);
  if (next) tl_dict_put(context, dict, wanted, strlen(wanted), next);
  return name;
}

void tl_dict_free(tl_context *context, tl_dict *dict) {
  tl_map_free(context, &dict->by_hash);
  TL_LIST_FREE(context, &dict->entries);
  tl_arena_free(&dict->keys);
}
