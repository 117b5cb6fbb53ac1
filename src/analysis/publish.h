/* The facts that the solver's analyses give. Each prints as JSON. */
#ifndef TL_ANALYSIS_PUBLISH_H
#define TL_ANALYSIS_PUBLISH_H

#include "analysis/spans.h"

typedef struct {
  bool of_elements;
  tl_bounds bounds; /* of an int or a bool */
  tl_span span;     /* of a tensor's elements */
} tl_range_info;

extern const tl_fact_key tl_range_fact; /* tl_range_info */
extern const tl_fact_key tl_live_fact, tl_callees_fact, tl_points_to_fact, tl_readable_fact;

/* NULL if none of these has the name. */
const tl_fact_key *tl_solved_fact(const char *name);
/* Solves for those of the keys that are among these, and sets their facts anew in a typed module.
 */
void tl_publish_facts(tl_module *module, const tl_fact_key *const *keys, size_t count);

#endif
