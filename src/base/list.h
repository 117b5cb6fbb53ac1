/* A growing array of any type. Start one as `{0}`. Never hold an item's address across a push. */
#ifndef TL_BASE_LIST_H
#define TL_BASE_LIST_H

#include "base/context.h"

#define TL_LIST(type)                                                                              \
  struct {                                                                                         \
    type *items;                                                                                   \
    size_t count, capacity;                                                                        \
  }

/* Returns `items` with room for `wanted`; what is added is zeroed. */
void *tl_list_grow(tl_context *context, void *items, size_t *capacity, size_t wanted, size_t size);

#define TL_RESERVE(context, list, wanted)                                                          \
  ((wanted) <= (list)->capacity                                                                    \
       ? (void)0                                                                                   \
       : (void)((list)->items = tl_list_grow((context), (list)->items, &(list)->capacity,          \
                                             (wanted), sizeof *(list)->items)))

/* The item is computed before the list grows, so computing it may push to the same list. */
#define TL_PUSH(context, list, ...)                                                                \
  do {                                                                                             \
    __typeof__(*(list)->items) pushed_ = (__VA_ARGS__);                                            \
    TL_RESERVE((context), (list), (list)->count + 1);                                              \
    (list)->items[(list)->count++] = pushed_;                                                      \
  } while (0)

#define TL_POP(list) ((list)->items[--(list)->count])
#define TL_LAST(list) ((list)->items[(list)->count - 1])

#define TL_LIST_FREE(context, list)                                                                \
  (tl_free((context), (list)->items), (list)->items = NULL,                                        \
   (void)((list)->count = (list)->capacity = 0))

#endif
