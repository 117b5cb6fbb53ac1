#include "base/list.h"

#include <string.h>

void *tl_list_grow(tl_context *context, void *items, size_t *capacity, size_t wanted, size_t size) {
  size_t grown = *capacity ? *capacity + *capacity / 2 : 8;
  if (grown < wanted) grown = wanted;
  char *moved = tl_resize(context, items, grown, size);
  memset(moved + *capacity * size, 0, (grown - *capacity) * size);
  *capacity = grown;
  return moved;
}
