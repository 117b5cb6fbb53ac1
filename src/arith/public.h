/* How the compiler shares an Analyzer with users of tenlo/arith.h. */
#ifndef TL_ARITH_PUBLIC_H
#define TL_ARITH_PUBLIC_H

#include "arith/expr.h"

/* Keeps users from ending the Analyzer, or the scopes of its owner. `name_of` gives the present
 * name of each of the owner's variables, and NULL for any other. */
void tl_lend_analyzer(tl_analyzer *analyzer, const char *(*name_of)(void *owner, tl_expr var),
                      void *owner);
/* Has `analyzer` ask the plug-in views of `other` too. They still end with `other`. */
void tl_borrow_views(tl_analyzer *analyzer, const tl_analyzer *other);

#endif
