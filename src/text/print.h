/* Prints a module as `.tl` text, which parses back to an equal program. */
#ifndef TL_TEXT_PRINT_H
#define TL_TEXT_PRINT_H

#include "ir/facts.h"

/* What stands for the elements of a large constant. */
typedef enum {
  TL_PRINT_DIGESTS, /* the program can then be checked and compared, but not run */
  TL_PRINT_ELEMENTS,
  TL_PRINT_DOTS /* reads no weights, and does not parse back */
} tl_large_constants;

typedef struct {
  bool types; /* also those that inference finds again */
  /* Annotations are always printed. Of other facts, all or those listed. */
  bool all_facts;
  const tl_fact_key *const *facts;
  size_t fact_count;
  tl_large_constants constants;
} tl_print_options;

void tl_print_with(tl_text *text, tl_module *module, const tl_print_options *options);
/* With types, all facts and digests: for people to read. */
void tl_print_module(tl_text *text, tl_module *module);
/* Writes a file that runs as the module does. Large constants go to PATH.weights. */
bool tl_save_text(tl_module *module, const char *path);

#endif
