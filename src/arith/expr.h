/* Index expressions: interned terms over unbounded integers and booleans.
 *
 * Equal ids are equal terms, and an operand's id is below its parent's. The builders fold only
 * what holds in every context; all else is the Analyzer's work. */
#ifndef TL_ARITH_EXPR_H
#define TL_ARITH_EXPR_H

#include "base/list.h"
#include "base/text.h"
#include "tenlo/arith.h"

typedef TL_LIST(tl_expr) tl_expr_list;

static inline bool tl_same(tl_expr a, tl_expr b) { return a.index == b.index; }

tl_expr tl_int(tl_analyzer *analyzer, int64_t value);
tl_expr tl_bool(tl_analyzer *analyzer, bool value);
/* A new integer variable, distinct from all others. `tag` is the caller's own number for it. */
tl_expr tl_var(tl_analyzer *analyzer, const char *name, uint32_t tag);
/* The same for one that may never be asked about. It takes half the memory, and gets its place in
 * the order of terms only when it is. */
tl_expr tl_quiet_var(tl_analyzer *analyzer, const char *name, uint32_t tag);

tl_expr tl_add(tl_analyzer *analyzer, tl_expr a, tl_expr b);
tl_expr tl_sub(tl_analyzer *analyzer, tl_expr a, tl_expr b);
tl_expr tl_mul(tl_analyzer *analyzer, tl_expr a, tl_expr b);
tl_expr tl_div(tl_analyzer *analyzer, tl_expr a, tl_expr b);
tl_expr tl_mod(tl_analyzer *analyzer, tl_expr a, tl_expr b);
tl_expr tl_ceildiv(tl_analyzer *analyzer, tl_expr a, tl_expr b);
tl_expr tl_truncdiv(tl_analyzer *analyzer, tl_expr a, tl_expr b);
tl_expr tl_truncmod(tl_analyzer *analyzer, tl_expr a, tl_expr b);
tl_expr tl_min(tl_analyzer *analyzer, tl_expr a, tl_expr b);
tl_expr tl_max(tl_analyzer *analyzer, tl_expr a, tl_expr b);
tl_expr tl_select(tl_analyzer *analyzer, tl_expr condition, tl_expr a, tl_expr b);
tl_expr tl_lt(tl_analyzer *analyzer, tl_expr a, tl_expr b);
tl_expr tl_le(tl_analyzer *analyzer, tl_expr a, tl_expr b);
tl_expr tl_eq(tl_analyzer *analyzer, tl_expr a, tl_expr b);
tl_expr tl_ne(tl_analyzer *analyzer, tl_expr a, tl_expr b);
tl_expr tl_and(tl_analyzer *analyzer, tl_expr a, tl_expr b);
tl_expr tl_or(tl_analyzer *analyzer, tl_expr a, tl_expr b);
tl_expr tl_not(tl_analyzer *analyzer, tl_expr a);
/* Any of these, by its kind. */
tl_expr tl_build_expr(tl_analyzer *analyzer, tl_expr_kind kind, const tl_expr *args);

tl_expr_kind tl_kind_of(const tl_analyzer *analyzer, tl_expr expr);
int tl_arity(const tl_analyzer *analyzer, tl_expr expr);
/* The operators in `expr` when it is written out, with each shared part counted again. */
size_t tl_written_size(const tl_analyzer *analyzer, tl_expr expr);
tl_expr tl_arg(const tl_analyzer *analyzer, tl_expr expr, int position);
bool tl_is_condition(const tl_analyzer *analyzer, tl_expr expr);
/* Whether `expr` is a literal that fits 64 bits; a boolean gives 0 or 1. */
bool tl_as_int(const tl_analyzer *analyzer, tl_expr expr, int64_t *out_value);
bool tl_is_int(const tl_analyzer *analyzer, tl_expr expr, int64_t value);
const char *tl_var_name(const tl_analyzer *analyzer, tl_expr var);
uint32_t tl_var_tag(const tl_analyzer *analyzer, tl_expr var);

/* Appends each distinct subterm once, operands first and `expr` last. */
void tl_subterms(tl_analyzer *analyzer, tl_expr expr, tl_expr_list *out);
/* Appends each variable of `expr` once, in order of first appearance. */
void tl_variables(tl_analyzer *analyzer, tl_expr expr, tl_expr_list *out);
bool tl_mentions(tl_analyzer *analyzer, tl_expr expr, tl_expr var);
/* Appends the distinct conditions that `condition` is the `and` of, in order; none for True. */
void tl_conjuncts(tl_analyzer *analyzer, tl_expr condition, tl_expr_list *out);

/* Replaces all variables at once. `lookup` returns a replacement, or none to keep the variable;
 * it may build expressions. */
tl_expr tl_substitute(tl_analyzer *analyzer, tl_expr expr,
                      tl_expr (*lookup)(void *user, tl_expr var), void *user);

/* Computes `expr` in 64 bits, with booleans as 0 and 1. Fails on overflow or division by zero,
 * unless in an operand that `select`, `and` or `or` does not need. Sets no message. */
bool tl_evaluate(tl_analyzer *analyzer, tl_expr expr, int64_t (*value_of)(void *user, tl_expr var),
                 void *user, int64_t *out_value);

/* Prints in the query syntax. `name_of` may be NULL, for the variables' own names. */
void tl_print_expr(tl_text *text, tl_analyzer *analyzer, tl_expr expr,
                   const char *(*name_of)(void *user, tl_expr var), void *user);
/* The same, but `text_of` is asked about every subterm, and returns NULL for the usual text. */
void tl_print_expr_with(tl_text *text, tl_analyzer *analyzer, tl_expr expr,
                        const char *(*text_of)(void *user, tl_expr subterm), void *user);

/* Parses the query syntax. `lookup` gives the variable for a name, or none if it is unknown.
 * On failure the context's message gives the column and the cause. */
bool tl_parse_expr(tl_analyzer *analyzer, const char *text,
                   tl_expr (*lookup)(void *user, const char *name), void *user, tl_expr *out_expr);

#endif
