/* The Analyzer as the compiler uses it: a stack of scopes, and questions under them. */
#ifndef TL_ARITH_ANALYZER_H
#define TL_ARITH_ANALYZER_H

#include "arith/expr.h"

tl_analyzer *tl_new_analyzer(tl_context *context);

/* Leaving a scope forgets what was assumed or bound since entering it. */
void tl_enter_scope(tl_analyzer *analyzer);
void tl_leave_scope(tl_analyzer *analyzer);
void tl_assume(tl_analyzer *analyzer, tl_expr condition);
/* Assumes `begin <= var < end`. */
void tl_bind_range(tl_analyzer *analyzer, tl_expr var, tl_expr begin, tl_expr end);

/* An equal expression that is as small as the Analyzer can make it. */
tl_expr tl_simplify(tl_analyzer *analyzer, tl_expr expr);
tl_truth tl_decide(tl_analyzer *analyzer, tl_expr condition);
bool tl_proves(tl_analyzer *analyzer, tl_expr condition);
bool tl_proves_equal(tl_analyzer *analyzer, tl_expr a, tl_expr b);
/* Whether neither operand of a division or a modulo is negative, so that truncating, as C and ONNX
 * do, is the same as rounding down. */
bool tl_divides_naturals(tl_analyzer *analyzer, tl_expr expr);
tl_bounds tl_bounds_of(tl_analyzer *analyzer, tl_expr expr);
/* By interval arithmetic alone, from the bounds of the variables and with no context, which is very
 * fast. A condition is 0 or 1. It gives up on what lies deep in a large expression. */
tl_bounds tl_bounds_given(tl_analyzer *analyzer, tl_expr expr,
                          tl_bounds (*bounds_of)(void *user, tl_expr var), void *user);
tl_modular tl_modular_of(tl_analyzer *analyzer, tl_expr expr);

/* Writes `expr` as `base + sum of coefficients[i] * vars[i]`, where no coefficient nor the base
 * mentions any of `vars`. The parts are simplified. Returns false if it cannot. */
bool tl_linear_form(tl_analyzer *analyzer, tl_expr expr, const tl_expr *vars, size_t count,
                    tl_expr *out_coefficients, tl_expr *out_base);

/* The range of `expr` as each `vars[i]` runs over `ranges[i]`, with ends that mention none of
 * `vars`. A range may mention the variables before its own. */
tl_interval tl_interval_of(tl_analyzer *analyzer, tl_expr expr, const tl_expr *vars,
                           const tl_interval *ranges, size_t count);

#endif
