/* Facts under keys that nobody registered. Each is the text that stood in its parentheses. */
#ifndef TL_IR_ANNOTATIONS_H
#define TL_IR_ANNOTATIONS_H

#include "ir/facts.h"

/* Each key is a column as long as the program, and every edit looks at each. */
enum { TL_MAX_ANNOTATION_KEYS = 64 };

/* Facts about the module are those of the op that holds its definitions, which is none. */
enum { TL_MODULE_ITSELF = 0 };

/* The module's key of that name, made if need be; NULL past the limit. `stop_fusion` is itself. */
const tl_fact_key *tl_annotation_key(tl_module *module, const char *name, tl_fact_anchor anchor);
bool tl_is_annotation_key(const tl_fact_key *key);
/* Whether it is a key that the function above gives. */
static inline bool tl_is_set_by_users(const tl_fact_key *key) {
  return key == &tl_stop_fusion_fact || tl_is_annotation_key(key);
}

#endif
