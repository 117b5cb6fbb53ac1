/* What a run says when a check or a computation fails, in the interpreter and in generated code. */
#ifndef TL_IR_COMPLAINTS_H
#define TL_IR_COMPLAINTS_H

#include "ir/facts.h"

/* The message is the cause, and then the name and the value of each variable. */
typedef struct {
  const char *cause;
  size_t count;
  const char *const *names;
  const tl_expr *vars;
} tl_complaint;

/* `what` has the place and the reason. */
tl_complaint tl_complain_of_check(tl_module *module, tl_arena *arena, const char *what,
                                  tl_expr condition);
/* For an expression of `op` that has no value: it overflows, or else divides by zero. */
tl_complaint tl_complain_of_number(tl_module *module, tl_arena *arena, tl_op op, tl_expr expr,
                                   bool by_zero);
/* The condition that tells those two apart. */
tl_expr tl_divides_by_zero(tl_module *module, tl_expr expr);

#endif
