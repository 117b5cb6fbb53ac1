/* The parser of the query syntax, for the callers that need more than one expression of it. */
#ifndef TL_ARITH_PARSE_H
#define TL_ARITH_PARSE_H

#include "arith/expr.h"

/* Parses `EXPR` or `EXPR given COND`; the condition is True if absent. */
bool tl_parse_query(tl_analyzer *analyzer, const char *text,
                    tl_expr (*lookup)(void *user, const char *name), void *user, tl_expr *out_expr,
                    tl_expr *out_given);

#endif
