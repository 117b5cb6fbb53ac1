/* How the views reach each other. Everything here answers for the current context.
 *
 * Division by zero is total: the quotient is 0 and the remainder is the dividend. */
#ifndef TL_ARITH_VIEWS_H
#define TL_ARITH_VIEWS_H

#include "arith/poly.h"

/* modular.c: each sets the step and base of a range whose ends are already set. */
void tl_modular_sum(tl_range *result, const tl_range *a, tl_wide scale, const tl_range *b);
void tl_modular_product(tl_range *result, const tl_range *a, const tl_range *b);
void tl_modular_quotient(tl_range *result, const tl_range *a, const tl_range *b, bool truncates);
void tl_modular_remainder(tl_range *result, const tl_range *a, const tl_range *b);
void tl_modular_join(tl_range *result, const tl_range *a, const tl_range *b);
void tl_modular_meet(tl_range *result, const tl_range *other);
/* Keeps the `x` for which `scale * x` is `value`, modulo `modulus`. */
void tl_modular_solve(tl_range *result, tl_wide scale, tl_wide value, tl_wide modulus);
/* Moves the ends inward to members of the modular set, and notices a constant. */
void tl_range_sharpen(tl_range *range);

/* bounds.c: ranges by interval arithmetic, which never call the prover. */
tl_range tl_poly_range(tl_analyzer *analyzer, tl_poly *poly);
tl_range tl_atom_range(tl_analyzer *analyzer, tl_atom *atom);
tl_range tl_expr_range(tl_analyzer *analyzer, tl_expr expr);
tl_bounds tl_range_bounds(tl_range range);
void tl_range_meet(tl_range *range, const tl_range *other);
tl_truth tl_cond_by_ranges(tl_analyzer *analyzer, tl_cond cond);

/* slices.c: the canonical form has no remainders, only `x - x // d * d`. Folding finds them again:
 * eagerly for analysis, or only where that makes a better expression. */
typedef enum { TL_FOLD_EAGER, TL_FOLD_THRIFTY } tl_folding;
tl_poly *tl_fold_slices(tl_analyzer *analyzer, tl_poly *poly, tl_folding folding);
tl_poly *tl_unfold_slices(tl_analyzer *analyzer, tl_poly *poly);

/* divide.c */
tl_poly *tl_floor_quotient(tl_analyzer *analyzer, tl_poly *dividend, tl_poly *divisor);
tl_poly *tl_truncated_quotient(tl_analyzer *analyzer, tl_poly *dividend, tl_poly *divisor);

/* canonical.c */
tl_form tl_canonical(tl_analyzer *analyzer, tl_expr expr, tl_effort effort);

/* reduce.c: like tl_rebuild, but also tries smaller polynomials that can be proved equal. */
tl_expr tl_reduce(tl_analyzer *analyzer, tl_poly *poly);

/* compare.c: canonical conditions. They fail on a NULL polynomial or a condition too deep. */
bool tl_compare_nonnegative(tl_analyzer *analyzer, tl_poly *poly, tl_effort effort,
                            tl_cond *out_cond);
bool tl_compare_zero(tl_analyzer *analyzer, tl_poly *poly, tl_effort effort, tl_cond *out_cond);
bool tl_conjoin(tl_analyzer *analyzer, tl_cond a, tl_cond b, tl_effort effort, tl_cond *out_cond);

/* rebuild.c: a compact expression, or none if it would need a literal past 64 bits. */
tl_expr tl_rebuild(tl_analyzer *analyzer, tl_poly *poly);
tl_expr tl_rebuild_cond(tl_analyzer *analyzer, tl_cond cond);

/* rewrite.c: applies the rules of rules.txt, operands first, until none fits. */
tl_expr tl_rewrite(tl_analyzer *analyzer, tl_expr expr);
void tl_free_rules(tl_analyzer *analyzer);

/* equality.c */
tl_poly *tl_representative(tl_analyzer *analyzer, tl_poly *poly);
/* Records that `poly` is 0. Returns the atom that stopped being a root, if any. */
tl_atom *tl_merge_classes(tl_analyzer *analyzer, tl_poly *poly);
/* Undoes the links that write `x` as `x // d * d`, where that is simpler. */
tl_poly *tl_without_exact_quotients(tl_analyzer *analyzer, tl_poly *poly);

/* scope.c */
void tl_assume_cond(tl_analyzer *analyzer, tl_cond cond);

/* extremes.c: a quick way to show that a polynomial with products is at least 0. */
bool tl_holds_at_extremes(tl_analyzer *analyzer, tl_poly *poly);

/* prover.c. All the proofs that one question leads to share a budget, which this renews. */
void tl_start_question(tl_analyzer *analyzer);
bool tl_shows_nonnegative(tl_analyzer *analyzer, tl_poly *poly, tl_effort effort);
/* Whether `a` and `b` cannot both hold. */
bool tl_refutes(tl_analyzer *analyzer, tl_cond a, tl_cond b);
bool tl_proves_cond(tl_analyzer *analyzer, tl_cond cond);
tl_truth tl_decide_cond(tl_analyzer *analyzer, tl_cond cond);
/* A lower bound that is at least `known`; TL_HUGE if the context has no solution. */
tl_wide tl_lower_bound(tl_analyzer *analyzer, tl_poly *poly, tl_wide known);

#endif
