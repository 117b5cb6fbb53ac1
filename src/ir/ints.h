/* Ints and bools as values.
 *
 * Whatever defines an int (an INDEX op, a call, a loop's state), index expressions name it by its
 * variable. They name a bool by `variable != 0`. The Analyzer is not told the definitions, which
 * would make a long chain costly; unfold an expression before asking about it. */
#ifndef TL_IR_INTS_H
#define TL_IR_INTS_H

#include "ir/facts.h"

/* The condition that a bool is true. */
tl_expr tl_condition_for(tl_module *module, tl_value value);
/* That for a bool, and else the variable. */
tl_expr tl_expr_for(tl_module *module, tl_value value);
/* The int or the bool that an expression merely names, or none. */
tl_value tl_named_by(const tl_module *module, tl_expr expr);

/* A row of signs.def. */
typedef struct {
  const char *text;
  size_t arity;
  tl_expr_kind kind;
  bool swaps;
  const char *operator_name;
} tl_sign_info;

const tl_sign_info *tl_sign_row(tl_sign sign);
/* Whether that operand must be a condition. Those of `==`, `!=` and `select` may be. */
bool tl_takes_condition(tl_sign sign, size_t position);
tl_expr tl_sign_expr(tl_analyzer *analyzer, tl_sign sign, const tl_expr *operands);

/* A typed INDEX op, not yet placed. */
tl_op tl_new_index(tl_module *module, tl_expr expr);

/* An equal expression, with definitions for the results of INDEX and COPY ops and of blocks,
 * as far as a budget goes. It mentions only what is in scope wherever `expr` is. */
tl_expr tl_unfold(tl_module *module, tl_expr expr);
/* The same for the results that have no name, which gives back what the user wrote. */
tl_expr tl_unfold_unnamed(tl_module *module, tl_expr expr);

#endif
