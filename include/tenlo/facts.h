/* Facts: what is known about a value or an op, by name. See docs/dataflow.md.
 *
 * A fact is text: what stands in the parentheses of `@name(...)` in a program, usually JSON. Every
 * pass carries facts along as their key's policy says. A fact about a function is one on its op,
 * and a fact about the module is one on the op 0, which holds the functions. */
#ifndef TENLO_FACTS_H
#define TENLO_FACTS_H

#include "tenlo/ir.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef enum {
  /* Copies of a value have it too, and so does an equal value that takes its place and has none. */
  TL_FACT_ANNOTATION = 0,
  /* Copies have it, but not an equal value, which may be computed where less is known. */
  TL_FACT_GUARDED = 1,
  /* Neither has it. */
  TL_FACT_CONTEXTUAL = 2,
  /* Neither has it, and a value that takes the place of another loses its own. */
  TL_FACT_USE_DEPENDENT = 3
} tl_fact_transfer;

/* Gives a key of your own its policy, also for the facts that have been parsed. Until then it is an
 * annotation. A name is a word of letters, digits and '_' that is none of tenlo's own keys. */
TL_API tl_status tl_fact_declare(tl_module *module, const char *name, tl_fact_transfer transfer);

/* For keys of your own. These copy `text`, which must be one line with its brackets and quotes in
 * pairs. NULL removes the fact. */
TL_API tl_status tl_fact_set(tl_module *module, tl_value value, const char *name, const char *text);
TL_API tl_status tl_fact_set_on_op(tl_module *module, tl_op op, const char *name, const char *text);

/* For any key. The text is NULL if there is no such fact, and lasts as long as the module. */
TL_API tl_status tl_fact_get(tl_module *module, tl_value value, const char *name,
                             const char **out_text);
TL_API tl_status tl_fact_get_on_op(tl_module *module, tl_op op, const char *name,
                                   const char **out_text);

/* Works out anew, in a typed module, a list such as "range,live" of the facts range,
 * live, callees, points_to, readable and layout. */
TL_API tl_status tl_facts_solve(tl_module *module, const char *names);
/* The ops that lead to those facts about a value, which is "NAME" or "FUNCTION.NAME". For a
 * dimension it also shows what puts each condition in the contract. */
TL_API tl_status tl_facts_explain(tl_module *module, const char *names, const char *value,
                                  const char **out_text);

#ifdef __cplusplus
}
#endif
#endif
