/* The hash set behind interning. */
#include "arith/state.h"

#include <string.h>

enum { FIRST_CAPACITY = 256 };

static bool never(const void *item, const void *key) {
  (void)item;
  (void)key;
  return false;
}

void tl_table_fill(tl_context *context, tl_table *table, struct tl_slot *slot, uint64_t hash,
                   void *item) {
  *slot = (struct tl_slot){hash, item};
  if (2 * ++table->count <= table->capacity) return;
  tl_table grown = {.count = table->count, .capacity = 4 * table->capacity};
  grown.slots = tl_alloc(context, grown.capacity, sizeof *grown.slots);
  for (size_t i = 0; i < table->capacity; i++) {
    struct tl_slot old = table->slots[i];
    if (old.item) *tl_table_find(&grown, old.hash, never, NULL) = old;
  }
  tl_free(context, table->slots);
  *table = grown;
}

void tl_table_clear(tl_context *context, tl_table *table) {
  if (table->capacity == FIRST_CAPACITY) {
    memset(table->slots, 0, FIRST_CAPACITY * sizeof *table->slots);
  } else {
    tl_free(context, table->slots);
    table->slots = tl_alloc(context, FIRST_CAPACITY, sizeof *table->slots);
  }
  table->count = 0;
  table->capacity = FIRST_CAPACITY;
}
