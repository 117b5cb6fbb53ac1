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

/* Sets the message "PATH: cannot ACTION: " and what errno says. Returns false. */
bool tl_fail_on_file(tl_context *context, const char *path, const char *action);

/* Makes the folder, and those above it, where they are missing. */
bool tl_make_folders(tl_context *context, const char *path, unsigned mode);

/* The next content of a file. Until it is published the old file stays, and tl_free discards it. */
typedef struct {
  tl_context *context;
  FILE *stream;
  char *path, *temporary;
} tl_draft;

/* NULL on failure, with a message. A device or a pipe cannot be replaced, so it is written to. */
tl_draft *tl_start_draft(tl_context *context, const char *path);
/* Ends the writing, and reports any error in it. */
bool tl_finish_draft(tl_draft *draft);
bool tl_publish_draft(tl_draft *draft);

#endif
