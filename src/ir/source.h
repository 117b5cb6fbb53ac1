/* Where ops and values stand in the text that they were parsed from, and messages that show it.
 *
 * A place is a byte's offset in that text, plus 1; 0 is nowhere. */
#ifndef TL_IR_SOURCE_H
#define TL_IR_SOURCE_H

#include "ir/ir.h"

typedef struct tl_source {
  const char *path;
  const char *text; /* all that the module has parsed, with a NUL after each piece */
  size_t size, pieces;
  bool repeats_names;      /* within some definition */
  TL_LIST(uint32_t) lines; /* where each starts; made when first needed */
  bool leaves_ascii;       /* found with them; if not, a column needs no counting */
} tl_source;

/* Appends a copy of a text to the module's source, and returns its offset there. */
size_t tl_add_source(tl_module *module, const char *path, const char *text, size_t size);

static inline uint32_t tl_place_of(const tl_module *module, tl_op op) {
  return module->ops.items[op.index].place;
}
static inline uint32_t tl_place_of_value(const tl_module *module, tl_value value) {
  const tl_value_node *node = &module->values.items[value.index];
  return node->place ? node->place : tl_place_of(module, node->op);
}
/* Gives an op the place and the `origin` fact of the one that it stems from. */
void tl_copy_origin(tl_module *module, tl_op from, tl_op to);
/* "line 3, column 14". It lasts as long as the module. */
const char *tl_show_place(tl_module *module, uint32_t place);

/* Gathers the errors of one run. Start one as `{.module = module}`. */
typedef struct {
  tl_module *module;
  tl_text text;
  size_t count;
} tl_errors;

/* Adds "PATH:LINE:COLUMN: " and the message, then the line, then a caret under the place. */
void tl_error_at(tl_errors *errors, uint32_t place, const char *format, ...) TL_PRINTF(3);
/* Whether no more would be shown, so that the search for them can stop. */
bool tl_enough_errors(const tl_errors *errors);
/* True if there was none; else they become the context's message. */
bool tl_finish_errors(tl_errors *errors);

#endif
