/* A question for the prover, as linear constraints whose columns are atoms.
 *
 * It is always a relaxation: what does not fit is left out, so if it has no solution then neither
 * has the question. A branch of the search adds to it and then restores `size`. */
#ifndef TL_ARITH_PROBLEM_H
#define TL_ARITH_PROBLEM_H

#include "arith/omega.h"
#include "arith/views.h"

enum { TL_MAX_CONSTRAINTS = 160, TL_MAX_CHOICES = 64 };

typedef struct {
  tl_poly *poly; /* is 0, or at least 0 */
  bool is_equality;
} tl_constraint;

typedef struct {
  int columns, constraints, choices;
} tl_problem_size;

typedef struct {
  tl_analyzer *analyzer;
  tl_problem_size size;
  tl_atom *columns[TL_MAX_COLUMNS]; /* the first stands for the objective */
  tl_constraint constraints[TL_MAX_CONSTRAINTS];
  tl_cond choices[TL_MAX_CHOICES]; /* disjunctions, split only when a solution breaks them */
  uint64_t variables;              /* a mask of those in the columns */
  int visits;                      /* what is left of a budget for reading conditions */
  tl_poly *objective;              /* to minimise, or NULL */
  tl_system system;
} tl_problem;

void tl_problem_start(tl_problem *problem, tl_analyzer *analyzer, int64_t steps);
/* The atom's column, or 0 if it has none. */
int tl_column_of(const tl_problem *problem, const tl_atom *atom);
/* Gives each atom a column, with its bounds and its definition. */
bool tl_problem_add_atoms(tl_problem *problem, const tl_poly *poly);
void tl_problem_constrain(tl_problem *problem, tl_poly *poly, bool is_equality);
void tl_problem_assert(tl_problem *problem, tl_cond cond);
/* Adds the facts of the context that bear on the columns. */
void tl_problem_add_facts(tl_problem *problem);

/* Solves the constraints, choices aside. */
tl_outcome tl_problem_solve(tl_problem *problem, bool minimises);
/* These read the last solution, in which a product is a column like any other. */
tl_wide tl_problem_value(const tl_problem *problem, const tl_poly *poly);
bool tl_problem_satisfies(tl_problem *problem, tl_cond cond);

/* witness.c: whether there is a true solution, with the objective, if any, at most `limit`. One
 * tries the variables of the last solution, and the other a few points of its own. */
bool tl_solution_is_witness(tl_problem *problem, tl_wide limit);
bool tl_samples_witness(tl_problem *problem, tl_wide limit);

/* products.c: a product whose value is not that of its factors, or NULL. */
const tl_atom *tl_broken_product(const tl_problem *problem);
/* Adds consequences of the constraints that the last solution breaks. Failing that, and if it
 * `may_widen`, adds products from which more might follow. Returns whether it added anything. */
bool tl_add_product_lemmas(tl_problem *problem, bool may_widen);

#endif
