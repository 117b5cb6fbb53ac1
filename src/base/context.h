/* Memory and diagnostics.
 *
 * Allocation never returns NULL: running out of memory is one jump to the public entry point, so
 * builder calls nest like algebra. The context tracks every block, so that jump leaks nothing. */
#ifndef TL_BASE_CONTEXT_H
#define TL_BASE_CONTEXT_H

#include "tenlo/context.h"

#include <setjmp.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define TL_PRINTF(format_at) __attribute__((format(printf, format_at, (format_at) + 1)))
#define TL_COUNT(array) (sizeof(array) / sizeof((array)[0]))

/* Zeroed memory for `count` items. It lasts until tl_free or the end of the context. */
void *tl_alloc(tl_context *context, size_t count, size_t size);
/* Like realloc: `block` may be NULL, and the added part is not zeroed. */
void *tl_resize(tl_context *context, void *block, size_t count, size_t size);
void tl_free(tl_context *context, const void *block);

/* Has `release` called when the block is freed, for what is not memory: a mapping, a thread. */
void tl_on_free(void *block, void (*release)(void *block));

/* Sets the context's message. Returns false, so that callers can `return tl_fail(...)`.
 * The previous message may be among the arguments, which is how a caller adds the place. */
bool tl_fail(tl_context *context, const char *format, ...) TL_PRINTF(2);

void tl_progress(tl_context *context, const char *step);

/* A public function starts with TL_ENTER and ends with `return TL_LEAVE(context, ok)`. Entries
 * nest, so no jump crosses a user's callback that calls the library again. */
typedef struct tl_entry {
  jmp_buf landing;
  struct tl_entry *outer;
} tl_entry;

bool tl_enter(tl_context *context, tl_entry *entry);
tl_status tl_leave(tl_context *context, tl_entry *entry, bool ok);

#define TL_ENTER(context)                                                                          \
  tl_entry entry_;                                                                                 \
  if (!tl_enter((context), &entry_)) return TL_OUT_OF_MEMORY;                                      \
  if (setjmp(entry_.landing)) return TL_OUT_OF_MEMORY
#define TL_LEAVE(context, ok) tl_leave((context), &entry_, (ok))

#endif
