/* The range of one element, from the scalar ops that compute it. Since an operator's formula is
 * made of those, no operator needs a rule of its own. */
#ifndef TL_ANALYSIS_SPANS_H
#define TL_ANALYSIS_SPANS_H

#include "ir/facts.h"

/* Each value is between the ends, which may be infinite, or else is NaN. */
typedef struct {
  bool occurs, may_be_nan;
  double low, high;
} tl_span;

/* Integers up to this size are exact as ends. */
#define TL_EXACT_ENDS 9007199254740992.0

tl_span tl_span_of_dtype(tl_dtype dtype);
/* It looks only at tensors of modest size. */
tl_span tl_span_of_tensor(const tl_tensor *tensor);
/* The lattice's join. */
bool tl_join_spans(void *state, const void *other);

typedef struct {
  tl_module *module;
  /* The span of a tensor that is loaded from and is no constant. May be NULL. */
  tl_span (*of_tensor)(void *user, tl_value tensor);
  void *user;
} tl_span_source;

/* Under what the Analyzer knows. If the element is sure to be just what it loads from some tensor,
 * `out_tensor` is that one, and else none. */
tl_span tl_span_of(const tl_span_source *source, tl_value element, tl_value *out_tensor);

#endif
