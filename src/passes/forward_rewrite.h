/* The forward rewrite, which tenlo/passes.h describes, as the passes of this folder use it. */
#ifndef TL_PASSES_FORWARD_REWRITE_H
#define TL_PASSES_FORWARD_REWRITE_H

#include "ops/compose.h"
#include "tenlo/passes.h"

struct tl_rewrite {
  tl_call call;           /* the original operator, before which new ones go */
  const tl_pending *args; /* one for each operand; NULL while realising */
  const void *context;    /* NULL while realising */
  void *user;
};

/* The rules are the operators' attribute of that name. `context_of` may be NULL. */
void tl_rewrite_forward(tl_module *module, const char *attribute, tl_context_of *context_of,
                        void *user);

/* Whether rules get to see the op, which may be none. */
bool tl_is_offered(tl_module *module, tl_op op);

static inline bool tl_calls(const tl_call *call, tl_operator_id id) {
  return call->row == tl_operator_row(id);
}

/* Gives an operator a rule, unless a user has given it one. */
void tl_offer_rule(tl_module *module, tl_operator_id id, const char *attribute,
                   const tl_rewrite_rule *rule);

#endif
