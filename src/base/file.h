/* Reading a file by mapping it, and writing one so that it appears whole or not at all. */
#ifndef TL_BASE_FILE_H
#define TL_BASE_FILE_H

#include "base/context.h"

#include <stdio.h>

typedef struct {
  const uint8_t *data;
  size_t size;
} tl_bytes;

/* The mapping is read-only, and ends with tl_free. NULL on failure, with a message. */
const tl_bytes *tl_map_file(tl_context *context, const char *path);

/* A copy that is like a mapped file in every way: its pages keep their content under madvise. */
const tl_bytes *tl_map_copy(tl_context *context, tl_bytes bytes);

/* Lets the system take back the pages that hold these bytes, if they are those of a mapped file.
 * They can still be read. */
void tl_let_pages_go(tl_context *context, tl_bytes bytes);
/* Like fwrite, but the bytes of a mapped file do not stay in the process's memory. */
void tl_stream_bytes(tl_context *context, tl_bytes bytes, FILE *stream);

/* Gives ordinary memory until `budget` is spent. Then each large block is a mapped file without a
 * name, which the system can write out when it needs the room. */
typedef struct tl_spill {
  tl_context *context;
  const char *near; /* a path in the folder for these files; NULL for ordinary memory only */
  size_t budget;
} tl_spill;

/* Zeroed. It lasts until tl_spill_free or the end of the context. */
void *tl_spill_alloc(tl_spill *spill, size_t size);
void tl_spill_free(tl_spill *spill, void *block);

/* The head of the context's list of mappings. */
struct tl_mapping **tl_mappings_of(tl_context *context);

/* Of a mapped file, a hash of its identity, its times and a sample of its bytes; of a copy, of all.
 * Once the file has settled, so that a change would give it a later time, an equal stamp means
 * equal contents. */
uint64_t tl_stamp_of(const tl_bytes *mapped);
bool tl_has_settled(const tl_bytes *mapped);

/* Sets the message "PATH: cannot ACTION: " and what errno says. Returns false. */
bool tl_fail_on_file(tl_context *context, const char *path, const char *action);

/* Makes the folder, and those above it, where they are missing. */
bool tl_make_folders(tl_context *context, const char *path, unsigned mode);

/* Whether all that was written to the stream has reached its file. If not, errno says why. */
bool tl_flush(FILE *stream);

/* The next content of a file. Until it is published the old file stays, and tl_free discards it. */
typedef struct {
  tl_context *context;
  FILE *stream;
  char *path, *temporary;
  bool replaces; /* there is an old file to lose */
} tl_draft;

/* NULL on failure, with a message. A device or a pipe cannot be replaced, so it is written to. */
tl_draft *tl_start_draft(tl_context *context, const char *path);
/* Ends the writing, and reports any error in it. */
bool tl_finish_draft(tl_draft *draft);
bool tl_publish_draft(tl_draft *draft);

#endif
