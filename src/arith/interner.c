/* The hash set behind interning. */
#include "arith/state.h"

#include <string.h>

enum { FIRST_CAPACITY = 256 };

static bool never(const void *item, const void *key) {
  (void)item;
  (void)key;
  return false;
}

void tl_interner_fill(tl_context *context, tl_interner *table, struct tl_slot *slot, uint64_t hash,
                      void *item) {
  *slot = (struct tl_slot){hash, item};
  if (2 * ++table->count <= table->capacity) return;
  tl_interner grown = {.count = table->count, .capacity = 4 * table->capacity};
  grown.slots = tl_alloc(context, grown.capacity, sizeof *grown.slots);
  for (size_t i = 0; i < table->capacity; i++) {
    struct tl_slot old = table->slots[i];
    if (old.item) *tl_interner_find(&grown, old.hash, never, NULL) = old;
  }
  tl_free(context, table->slots);
  *table = grown;
}

void tl_interner_clear(tl_context *context, tl_interner *table) {
  if (table->capacity == FIRST_CAPACITY) {
    memset(table->slots, 0, FIRST_CAPACITY * sizeof *table->slots);
  } else {
    struct tl_slot *slots = tl_alloc(context, FIRST_CAPACITY, sizeof *slots);
    tl_free(context, table->slots);
    table->slots = slots;
  }
  table->count = 0;
  table->capacity = FIRST_CAPACITY;
}
