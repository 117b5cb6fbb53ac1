/* The forward rewrite: one walk that offers each operator to a rule, operands before users.
 *
 * A rule may leave work pending, such as a transpose or a scale, for the rules of its users to take
 * over. Whoever uses the original value instead gets it realised, once, where it was defined. */
#ifndef TL_PASSES_FORWARD_REWRITE_H
#define TL_PASSES_FORWARD_REWRITE_H

#include "ops/compose.h"

typedef struct tl_rewrite tl_rewrite;

/* What stands for a value: `value` itself if `realise` is NULL, else what that makes of it. */
typedef struct tl_pending {
  tl_value value;
  tl_value (*realise)(tl_rewrite *rewrite, const struct tl_pending *pending);
  const void *work;
} tl_pending;

struct tl_rewrite {
  tl_call call;           /* the original operator, before which new ones go */
  const tl_pending *args; /* one for each operand; NULL while realising */
  const void *context;    /* NULL while realising */
  void *user;
};

/* An operator attribute points to one of these. To decline, `apply` returns no value. */
typedef struct {
  tl_pending (*apply)(tl_rewrite *rewrite);
} tl_rewrite_rule;

typedef const void *tl_context_of(void *user, tl_op op);

/* The rules are the operators' attribute of that name. `context_of` may be NULL. */
void tl_rewrite_forward(tl_module *module, const char *attribute, tl_context_of *context_of,
                        void *user);

/* Whether rules get to see the op, which may be none. */
bool tl_is_offered(tl_module *module, tl_op op);

/* Gives an operator a rule, unless a user has given it one. */
void tl_offer_rule(tl_module *module, tl_operator_id id, const char *attribute,
                   const tl_rewrite_rule *rule);

#endif
