/* Many small allocations that end together. Start one as `{.context = context}`. */
#ifndef TL_BASE_ARENA_H
#define TL_BASE_ARENA_H

#include "base/context.h"

typedef struct {
  tl_context *context;
  struct tl_arena_chunk *chunk;
  size_t used, capacity;
} tl_arena;

/* Zeroed, and aligned for any type. */
void *tl_arena_alloc(tl_arena *arena, size_t count, size_t size);
void *tl_arena_copy(tl_arena *arena, const void *items, size_t count, size_t size);
/* A copy of `length` bytes with a terminator. */
char *tl_arena_string(tl_arena *arena, const char *text, size_t length);
char *tl_arena_format(tl_arena *arena, const char *format, ...) TL_PRINTF(2);
/* Frees everything; the arena can be used again. */
void tl_arena_free(tl_arena *arena);

#define TL_NEW(arena, type, count) ((type *)tl_arena_alloc((arena), (count), sizeof(type)))
#define TL_COPY(arena, items, count) tl_arena_copy((arena), (items), (count), sizeof *(items))

#endif
