/* Reads `.tl` text. docs/language.md describes it. */
#ifndef TL_TEXT_PARSE_H
#define TL_TEXT_PARSE_H

#include "ir/ir.h"

/* The version of the format that is printed, and the newest that is read. */
enum { TL_TEXT_VERSION = 1 };
/* The opset of an operator that names none. Stored programs rely on it, so it belongs to the
 * version and does not follow the newest opset. */
enum { TL_TEXT_OPSET = 29 };

/* Adds the definitions in `text` to the module, which they may refer to, and a bare block as a
 * definition called `block_name`. Types are as written, and else absent. `path` is for messages,
 * and locates the weights. Fails with all the errors that it finds, and then adds nothing. */
bool tl_parse_text(tl_module *module, const char *path, const char *text, size_t size,
                   const char *block_name);

/* Reads a number or nested lists. A message begins with the column. */
bool tl_parse_literal(tl_arena *arena, const char *text, tl_dtype dtype, tl_tensor *out_tensor);

#endif
