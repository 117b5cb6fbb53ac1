/* Kind checking: a tensor holds a dtype and has a shape, and a value's type is neither. */
#ifndef TL_ANALYSIS_KINDS_H
#define TL_ANALYSIS_KINDS_H

#include "ir/source.h"
#include "ir/types.h"

/* Whether the type has that kind, and all its parts theirs. If not, it adds an error at `place`. */
bool tl_check_kind(tl_errors *errors, uint32_t place, const tl_type *type, tl_sort sort);
/* For every type that is written in a definition. */
void tl_check_kinds(tl_errors *errors, tl_op def);

#endif
