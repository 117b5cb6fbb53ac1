/* Explains facts by the ops that lead to them, under the user's own names and places. */
#ifndef TL_ANALYSIS_WHY_H
#define TL_ANALYSIS_WHY_H

#include "ir/facts.h"

/* The facts of `keys` have been published. Fails if no value is called `name`. */
bool tl_explain(tl_text *text, tl_module *module, const char *name, const tl_fact_key *const *keys,
                size_t count);

#endif
