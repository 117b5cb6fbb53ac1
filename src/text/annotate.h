/* Annotations that come from outside a program's text, checked so that they can be printed. */
#ifndef TL_TEXT_ANNOTATE_H
#define TL_TEXT_ANNOTATE_H

#include "ir/annotations.h"

/* As tl_annotation_key, but it fails with a message, also if the name is no word. */
const tl_fact_key *tl_checked_annotation_key(tl_module *module, const char *name,
                                             tl_fact_anchor anchor);
/* Copies the text, or with NULL removes the fact. Fails unless the text would parse back. */
bool tl_annotate(tl_module *module, const tl_fact_key *key, uint32_t id, const char *text);

#endif
