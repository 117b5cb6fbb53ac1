/* What the prover knows about products, which are otherwise columns with no meaning.
 *
 * Two things that are at least 0 have a product that is too. Such a lemma is added only if it needs
 * no new column and the last solution breaks it, so the system stays small. */
#include "arith/problem.h"

#include <string.h>

enum { MAX_LEMMAS = 12 };

/* For two columns, the column of their product, or 0. */
typedef uint8_t product_table[TL_MAX_COLUMNS][TL_MAX_COLUMNS];

const tl_atom *tl_broken_product(const tl_problem *problem) {
  for (int i = 1; i < problem->size.columns; i++) {
    const tl_atom *atom = problem->columns[i];
    tl_wide value = 1;
    for (int k = 0; k < atom->degree; k++) {
      value = tl_times(value, problem->system.values[tl_column_of(problem, atom->factors[k])]);
    }
    if (value != problem->system.values[i]) return atom;
  }
  return NULL;
}

/* Fills the table. Where one column divides another, their quotient becomes a column too. */
static void tabulate(tl_problem *problem, product_table table) {
  tl_analyzer *analyzer = problem->analyzer;
  int count = problem->size.columns;
  memset(table, 0, (size_t)count * sizeof *table);
  for (int whole = 1; whole < count; whole++) {
    for (int part = 1; part < count && problem->columns[whole]->degree > 1; part++) {
      tl_atom *rest;
      if (!tl_monomial_over(analyzer, problem->columns[whole], problem->columns[part], &rest) ||
          !rest) {
        continue;
      }
      if (problem->size.columns < TL_MAX_COLUMNS / 2) {
        tl_problem_add_atoms(problem, tl_poly_term(analyzer, 1, rest));
      }
      table[part][tl_column_of(problem, rest)] = (uint8_t)whole;
    }
  }
}

/* Whether `a * b` has only known columns, and the last solution gives it a wrong sign. */
static bool breaks(const tl_problem *problem, product_table table, tl_constraint a,
                   tl_constraint b) {
  tl_wide value = 0;
  for (int i = 0; i < a.poly->count; i++) {
    for (int k = 0; k < b.poly->count; k++) {
      int column = table[a.poly->terms[i].atom->column][b.poly->terms[k].atom->column];
      if (!column) return false;
      tl_wide coeff = tl_times(a.poly->terms[i].coeff, b.poly->terms[k].coeff);
      value = tl_plus(value, tl_times(coeff, problem->system.values[column]));
    }
  }
  tl_wide a_terms = tl_plus(tl_problem_value(problem, a.poly), -a.poly->constant);
  value = tl_plus(value, tl_times(b.poly->constant, a_terms));
  value = tl_plus(value, tl_times(a.poly->constant, tl_problem_value(problem, b.poly)));
  return a.is_equality || b.is_equality ? value != 0 : value < 0;
}

static void multiply_constraints(tl_problem *problem, product_table table) {
  tl_analyzer *analyzer = problem->analyzer;
  int count = problem->size.constraints, limit = count + MAX_LEMMAS;
  problem->system.steps -= count * count / 32;
  for (int i = count - 1; i >= 0; i--) {
    tl_constraint a = problem->constraints[i];
    for (int k = 0; k <= i && a.poly->count && problem->size.constraints < limit; k++) {
      tl_constraint b = problem->constraints[k];
      if (!b.poly->count || !breaks(problem, table, a, b)) continue;
      tl_problem_constrain(problem, tl_poly_mul(analyzer, a.poly, b.poly),
                           a.is_equality || b.is_equality);
    }
    for (int k = 1; a.is_equality && a.poly->count && k < problem->system.width; k++) {
      tl_constraint b = {tl_poly_term(analyzer, 1, problem->columns[k]), false};
      if (!breaks(problem, table, a, b)) continue;
      tl_problem_constrain(problem, tl_poly_mul(analyzer, a.poly, b.poly), true);
    }
  }
}

/* `d * x + c >= 0` gives `x >= 0` if `c < d`, and `x >= 1` if `c < 0`, for a positive `d`. */
static void add_quotient_lemma(tl_problem *problem, tl_poly *poly, tl_poly *divisor) {
  tl_analyzer *analyzer = problem->analyzer;
  tl_poly *whole, *rest;
  if (!tl_poly_divide(analyzer, poly, divisor, &whole, &rest) || rest->count) return;
  if (rest->constant >= tl_poly_range(analyzer, divisor).low) return;
  for (int i = 0; i < whole->count; i++) {
    if (!tl_column_of(problem, whole->terms[i].atom)) return;
  }
  tl_poly *lemma = tl_poly_affine(analyzer, 1, whole, -(rest->constant < 0));
  if (lemma && tl_problem_value(problem, lemma) < 0) tl_problem_constrain(problem, lemma, false);
}

/* A bound on a dividend that is a multiple of the divisor is a bound on the quotient. */
static void bound_quotient(tl_problem *problem, tl_atom *quotient) {
  tl_analyzer *analyzer = problem->analyzer;
  tl_poly *dividend = quotient->args[0], *divisor = quotient->args[1];
  if (!dividend->count || tl_poly_range(analyzer, divisor).low < 1) return;
  tl_poly *multiple = tl_poly_mul(analyzer, divisor, tl_poly_term(analyzer, 1, quotient));
  tl_poly *rest = tl_poly_sub(analyzer, dividend, multiple);
  tl_poly *room = tl_poly_combine(analyzer, divisor, -1, rest, -1);
  tl_term lead = dividend->terms[0];
  for (int i = problem->size.constraints - 1; i >= 0; i--) {
    tl_poly *poly = problem->constraints[i].poly;
    for (int k = 0; k < poly->count && poly != rest && poly != room; k++) {
      tl_term term = poly->terms[k];
      if (term.atom != lead.atom || tl_magnitude(term.coeff) != tl_magnitude(lead.coeff)) continue;
      tl_poly *sum = tl_poly_add(analyzer, poly, term.coeff == lead.coeff ? room : rest);
      add_quotient_lemma(problem, sum, divisor);
    }
  }
}

bool tl_add_product_lemmas(tl_problem *problem) {
  tl_problem_size before = problem->size;
  product_table table;
  tabulate(problem, table);
  if (problem->size.columns > before.columns) return true;
  multiply_constraints(problem, table);
  for (int i = 1; i < before.columns; i++) {
    tl_atom *atom = problem->columns[i];
    if (atom->kind == TL_ATOM_DIV && atom->args[1]->count) bound_quotient(problem, atom);
  }
  return problem->size.constraints > before.constraints;
}
