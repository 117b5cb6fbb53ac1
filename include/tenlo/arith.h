/* The integer Analyzer. It needs nothing else of tenlo but a context.
 *
 * Integers are unbounded. An answer holds for all values that meet the assumptions, so if those
 * contradict each other, any answer may be given. `x // 0` counts as 0 and `x % 0` as `x`.
 *
 * A call that returns TL_ERROR has changed nothing. An Analyzer belongs to its context's thread. */
#ifndef TENLO_ARITH_H
#define TENLO_ARITH_H

#include "tenlo/context.h"

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct tl_analyzer tl_analyzer;

/* An expression of one Analyzer. Index 0 is none. */
typedef struct {
  uint32_t index;
} tl_expr;

/* Later versions may add kinds at the end. */
typedef enum {
  TL_EXPR_INT,
  TL_EXPR_BOOL,
  TL_EXPR_VAR,
  TL_EXPR_ADD,
  TL_EXPR_SUB,
  TL_EXPR_MUL,
  TL_EXPR_DIV, /* rounds down */
  TL_EXPR_MOD,
  TL_EXPR_TRUNCDIV,
  TL_EXPR_TRUNCMOD,
  TL_EXPR_MIN,
  TL_EXPR_MAX,
  TL_EXPR_SELECT,
  TL_EXPR_LT,
  TL_EXPR_LE,
  TL_EXPR_EQ,
  TL_EXPR_NE,
  TL_EXPR_AND,
  TL_EXPR_OR,
  TL_EXPR_NOT
} tl_expr_kind;

typedef enum { TL_UNKNOWN, TL_TRUE, TL_FALSE } tl_truth;

/* Both ends are included. INT64_MIN as `low` and INT64_MAX as `high` mean no bound. */
typedef struct {
  int64_t low, high;
} tl_bounds;

/* The values `coeff * k + base`. `coeff` is 0 for a constant, and never negative. */
typedef struct {
  int64_t coeff, base;
} tl_modular;

/* Both ends are included. An end that is none is no bound. */
typedef struct {
  tl_expr low, high;
} tl_interval;

TL_API tl_status tl_analyzer_create(tl_context *context, tl_analyzer **out_analyzer);
/* Optional, since an Analyzer ends with its context. NULL is allowed. */
TL_API void tl_analyzer_destroy(tl_analyzer *analyzer);
/* Forgets all expressions, variables, scopes and assumptions. Plug-in views stay. */
TL_API tl_status tl_analyzer_reset(tl_analyzer *analyzer);

/* Expressions. Equal names are the same variable, in parsed text too. */

TL_API tl_status tl_analyzer_int(tl_analyzer *analyzer, int64_t value, tl_expr *out_expr);
TL_API tl_status tl_analyzer_var(tl_analyzer *analyzer, const char *name, tl_expr *out_expr);
/* Applies an operator to its `count` operands. The result may already be folded. */
TL_API tl_status tl_analyzer_apply(tl_analyzer *analyzer, tl_expr_kind kind, const tl_expr *args,
                                   size_t count, tl_expr *out_expr);
/* Parses an expression. If `out_given` is not NULL, `given CONDITION` may follow; without that,
 * the condition is True. A message begins "column N: ". */
TL_API tl_status tl_analyzer_parse(tl_analyzer *analyzer, const char *text, tl_expr *out_expr,
                                   tl_expr *out_given);
/* The text is valid until the next print, reset or destroy. */
TL_API tl_status tl_analyzer_print(tl_analyzer *analyzer, tl_expr expr, const char **out_text);

typedef struct {
  size_t size; /* set by the caller to sizeof(tl_expr_info) */
  tl_expr_kind kind;
  tl_expr args[3];  /* none beyond the operator's own; each has a lower index than its parent */
  int64_t value;    /* of a literal; 0 or 1 for a boolean */
  const char *name; /* of a variable, else NULL */
} tl_expr_info;

TL_API tl_status tl_analyzer_inspect(tl_analyzer *analyzer, tl_expr expr, tl_expr_info *out_info);

/* The context. Leaving a scope forgets what was assumed or bound since entering it. */

TL_API tl_status tl_analyzer_enter(tl_analyzer *analyzer);
TL_API tl_status tl_analyzer_leave(tl_analyzer *analyzer);
TL_API tl_status tl_analyzer_assume(tl_analyzer *analyzer, tl_expr condition);
/* Assumes `var == value`. */
TL_API tl_status tl_analyzer_bind(tl_analyzer *analyzer, tl_expr var, tl_expr value);
/* Assumes `begin <= var < end`. */
TL_API tl_status tl_analyzer_bind_range(tl_analyzer *analyzer, tl_expr var, tl_expr begin,
                                        tl_expr end);
/* The assumptions in force, oldest first, counted from 0. Returns none past the last. */
TL_API tl_expr tl_analyzer_assumption(const tl_analyzer *analyzer, size_t position);

/* Questions. Giving up is not an error: the answer is then unknown, unbounded or unchanged. */

TL_API tl_status tl_analyzer_prove(tl_analyzer *analyzer, tl_expr condition, tl_truth *out_truth);
TL_API tl_status tl_analyzer_simplify(tl_analyzer *analyzer, tl_expr expr, tl_expr *out_expr);
TL_API tl_status tl_analyzer_bounds(tl_analyzer *analyzer, tl_expr expr, tl_bounds *out_bounds);
TL_API tl_status tl_analyzer_modular(tl_analyzer *analyzer, tl_expr expr, tl_modular *out_modular);
/* The range of `expr` as each `vars[i]` runs over `ranges[i]`, with ends that mention none of
 * `vars`. A range may mention the variables before its own. */
TL_API tl_status tl_analyzer_interval(tl_analyzer *analyzer, tl_expr expr, const tl_expr *vars,
                                      const tl_interval *ranges, size_t count,
                                      tl_interval *out_interval);
/* Writes `expr` as `base + sum of coefficients[i] * vars[i]`, where no part mentions any of `vars`.
 * The base is none if no such form was found. */
TL_API tl_status tl_analyzer_linear_form(tl_analyzer *analyzer, tl_expr expr, const tl_expr *vars,
                                         size_t count, tl_expr *out_coefficients,
                                         tl_expr *out_base);

/* A plug-in view, which is asked what the built-in views leave open, and is trusted. A callback may
 * be NULL. It may use the Analyzer, whose answers then come from the built-in views alone, but it
 * must leave the scopes and assumptions as it found them. */
typedef struct {
  size_t size; /* sizeof(tl_view) */
  void *user;
  tl_truth (*prove)(void *user, tl_analyzer *analyzer, tl_expr condition);
  tl_bounds (*bounds)(void *user, tl_analyzer *analyzer, tl_expr expr);
  void (*release)(void *user); /* when the Analyzer ends; it must not call tenlo */
} tl_view;

TL_API tl_status tl_analyzer_add_view(tl_analyzer *analyzer, const tl_view *view);
/* Adds a view that asks isl. Fails unless tenlo was built with TENLO_ISL. */
TL_API tl_status tl_analyzer_add_isl_view(tl_analyzer *analyzer);

#ifdef __cplusplus
}
#endif
#endif
