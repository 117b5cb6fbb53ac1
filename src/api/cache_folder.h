/* The cache's folder, and how it is kept to a size. It holds entries, which are folders, and
 * tickets, which are files; the name of each starts with a key of 16 hexadecimal digits. */
#ifndef TL_API_CACHE_FOLDER_H
#define TL_API_CACHE_FOLDER_H

#include "base/arena.h"

#define TL_TICKET_SUFFIX ".ticket"

/* NULL if the environment names none. */
const char *tl_cache_root(tl_arena *arena);
/* The bytes that TENLO_CACHE_MB allows. */
bool tl_cache_limit(tl_context *context, uint64_t *out_bytes);

/* Removes the files of an entry, whose lock the caller holds alone. */
void tl_empty_entry(const char *folder);
/* Notes that an entry or a ticket is in use. */
void tl_note_use(const char *path);
/* Removes what was used longest ago, and is not locked, until the rest fits. */
void tl_evict(tl_context *context, const char *root, uint64_t limit);

#endif
