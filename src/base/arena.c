#include "base/arena.h"

#include "base/text.h"

#include <string.h>

enum { FIRST_CHUNK = 1 << 10, LARGEST_CHUNK = 1 << 23, ALIGNMENT = _Alignof(max_align_t) };

struct tl_arena_chunk {
  struct tl_arena_chunk *previous;
  _Alignas(max_align_t) char bytes[];
};

static void add_chunk(tl_arena *arena, size_t at_least) {
  size_t capacity = arena->capacity ? 2 * arena->capacity : FIRST_CHUNK;
  if (capacity > LARGEST_CHUNK) capacity = LARGEST_CHUNK;
  if (capacity < at_least) capacity = at_least;
  struct tl_arena_chunk *chunk = tl_alloc(arena->context, 1, sizeof *chunk + capacity);
  chunk->previous = arena->chunk;
  *arena = (tl_arena){arena->context, chunk, 0, capacity};
}

void *tl_arena_alloc(tl_arena *arena, size_t count, size_t size) {
  size_t bytes;
  /* No allocator grants PTRDIFF_MAX, so an overflow ends as running out of memory. */
  if (__builtin_mul_overflow(count, size, &bytes) || bytes > PTRDIFF_MAX) bytes = PTRDIFF_MAX;
  bytes = (bytes + ALIGNMENT - 1) / ALIGNMENT * ALIGNMENT;
  if (!arena->chunk || bytes > arena->capacity - arena->used) add_chunk(arena, bytes);
  arena->used += bytes;
  return arena->chunk->bytes + arena->used - bytes;
}

void *tl_arena_copy(tl_arena *arena, const void *items, size_t count, size_t size) {
  void *copy = tl_arena_alloc(arena, count, size);
  return count ? memcpy(copy, items, count * size) : copy;
}

char *tl_arena_string(tl_arena *arena, const char *text, size_t length) {
  char *copy = tl_arena_alloc(arena, length + 1, 1);
  return length ? memcpy(copy, text, length) : copy;
}

char *tl_arena_format(tl_arena *arena, const char *format, ...) {
  tl_text text = {.context = arena->context};
  va_list args;
  va_start(args, format);
  tl_text_vformat(&text, format, args);
  va_end(args);
  return (char *)tl_text_finish(&text, arena);
}

void tl_arena_free(tl_arena *arena) {
  for (struct tl_arena_chunk *chunk = arena->chunk, *previous; chunk; chunk = previous) {
    previous = chunk->previous;
    tl_free(arena->context, chunk);
  }
  *arena = (tl_arena){.context = arena->context};
}
