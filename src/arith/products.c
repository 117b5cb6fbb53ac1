/* What the prover knows about products, which are otherwise columns with no meaning.
 *
 * Two things that are at least 0 have a product that is too. Such a lemma is added only if it needs
 * no new column and the last solution breaks it, so the system stays small. */
#include "arith/problem.h"

#include <string.h>

enum { MAX_LEMMAS = 12, MAX_WIDTH = 16 };

typedef struct {
  uint64_t partners[TL_MAX_COLUMNS]; /* the columns whose product with this is one too */
  uint8_t column[TL_MAX_COLUMNS][TL_MAX_COLUMNS]; /* of that product */
} product_table;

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
static void tabulate(tl_problem *problem, product_table *table) {
  tl_analyzer *analyzer = problem->analyzer;
  int count = problem->size.columns;
  memset(table->partners, 0, sizeof table->partners);
  for (int whole = 1; whole < count; whole++) {
    for (int part = 1; part < count && problem->columns[whole]->degree > 1; part++) {
      tl_atom *rest;
      if ((problem->columns[part]->support.mask & ~problem->columns[whole]->support.mask) ||
          !tl_monomial_over(analyzer, problem->columns[whole], problem->columns[part], &rest) ||
          !rest) {
        continue;
      }
      if (problem->size.columns < TL_MAX_COLUMNS / 2) {
        tl_problem_add_atoms(problem, tl_poly_term(analyzer, 1, rest));
      }
      int other = tl_column_of(problem, rest);
      table->partners[part] |= (uint64_t)1 << other;
      table->column[part][other] = (uint8_t)whole;
    }
  }
}

/* Whether the last solution gives `a * b`, which has only known columns, a wrong sign. */
static bool breaks(const tl_problem *problem, const product_table *table, tl_constraint a,
                   tl_constraint b) {
  tl_wide value = 0;
  for (int i = 0; i < a.poly->count; i++) {
    for (int k = 0; k < b.poly->count; k++) {
      int column = table->column[a.poly->terms[i].atom->column][b.poly->terms[k].atom->column];
      tl_wide coeff = tl_times(a.poly->terms[i].coeff, b.poly->terms[k].coeff);
      value = tl_plus(value, tl_times(coeff, problem->system.values[column]));
    }
  }
  tl_wide a_terms = tl_plus(tl_problem_value(problem, a.poly), -a.poly->constant);
  value = tl_plus(value, tl_times(b.poly->constant, a_terms));
  value = tl_plus(value, tl_times(a.poly->constant, tl_problem_value(problem, b.poly)));
  return a.is_equality || b.is_equality ? value != 0 : value < 0;
}

static void add_product_if_broken(tl_problem *problem, const product_table *table, tl_constraint a,
                                  tl_constraint b) {
  if (!breaks(problem, table, a, b)) return;
  tl_poly *product = tl_poly_mul(problem->analyzer, a.poly, b.poly);
  tl_problem_constrain(problem, product, a.is_equality || b.is_equality);
}

/* Older constraints go first: they are the question's own, and the newer are mostly lemmas. */
static void multiply_constraints(tl_problem *problem, const product_table *table) {
  int count = problem->size.constraints, limit = count + MAX_LEMMAS;
  uint64_t used[TL_MAX_CONSTRAINTS];
  problem->system.steps -= count;
  for (int i = 0; i < count; i++) {
    tl_constraint a = problem->constraints[i];
    uint64_t partners = a.poly->count ? ~(uint64_t)1 : 0;
    used[i] = !a.poly->count;
    for (int k = 0; k < a.poly->count; k++) {
      used[i] |= (uint64_t)1 << a.poly->terms[k].atom->column;
      partners &= table->partners[a.poly->terms[k].atom->column];
    }
    for (int k = 0; k <= i && partners && problem->size.constraints < limit; k++) {
      if (!(used[k] & ~partners)) add_product_if_broken(problem, table, a, problem->constraints[k]);
    }
    for (; a.is_equality && partners; partners &= partners - 1) {
      tl_poly *any =
          tl_poly_term(problem->analyzer, 1, problem->columns[__builtin_ctzll(partners)]);
      add_product_if_broken(problem, table, a, (tl_constraint){any, false});
    }
  }
}

static void add_if_broken(tl_problem *problem, tl_poly *lemma) {
  for (int i = 0; lemma && i < lemma->count; i++) {
    if (!tl_column_of(problem, lemma->terms[i].atom)) return;
  }
  if (lemma && tl_problem_value(problem, lemma) < 0) tl_problem_constrain(problem, lemma, false);
}

/* `d * x + c >= 0` gives `x >= 0` if `c < d`, and `x >= 1` if `c < 0`, for a positive `d`. */
static void add_quotient_lemma(tl_problem *problem, tl_poly *poly, tl_poly *divisor) {
  tl_analyzer *analyzer = problem->analyzer;
  tl_poly *whole, *rest;
  if (!tl_poly_divide(analyzer, poly, divisor, &whole, &rest) || rest->count) return;
  if (rest->constant >= tl_poly_range(analyzer, divisor).low) return;
  add_if_broken(problem, tl_poly_affine(analyzer, 1, whole, -(rest->constant < 0)));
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

/* `x // (a*b)` is `x // a // b`, which their definitions alone do not show linearly. */
static void relate_quotients(tl_problem *problem, tl_atom *coarse, tl_atom *fine) {
  tl_analyzer *analyzer = problem->analyzer;
  if (fine == coarse || fine->kind != TL_ATOM_DIV || fine->args[0] != coarse->args[0]) return;
  tl_poly *ratio = tl_poly_exact_quotient(analyzer, coarse->args[1], fine->args[1]);
  if (!ratio || tl_poly_range(analyzer, ratio).low < 1) return;
  tl_poly *multiple = tl_poly_mul(analyzer, ratio, tl_poly_term(analyzer, 1, coarse));
  tl_poly *rest = tl_poly_sub(analyzer, tl_poly_term(analyzer, 1, fine), multiple);
  add_if_broken(problem, rest);
  add_if_broken(problem, tl_poly_combine(analyzer, ratio, -1, rest, -1));
}

/* If `u*v` is a column and a constraint compares `u` with `w`, then `w*v` is worth a column. */
static void add_neighbours(tl_problem *problem, const product_table *table, const tl_poly *poly) {
  if (poly->count != 2) return;
  for (int side = 0; side < 2; side++) {
    const tl_atom *known = poly->terms[side].atom;
    tl_atom *other = poly->terms[!side].atom, *product;
    for (int k = 1; k < problem->system.width && problem->size.columns < MAX_WIDTH; k++) {
      if ((table->partners[known->column] >> k & 1) &&
          tl_monomial_times(problem->analyzer, other, problem->columns[k], &product)) {
        tl_problem_add_atoms(problem, tl_poly_term(problem->analyzer, 1, product));
      }
    }
  }
}

bool tl_add_product_lemmas(tl_problem *problem, bool may_widen) {
  tl_problem_size before = problem->size;
  product_table table;
  tabulate(problem, &table);
  if (problem->size.columns > before.columns) return true;
  multiply_constraints(problem, &table);
  for (int i = 1; i < before.columns; i++) {
    tl_atom *atom = problem->columns[i];
    if (atom->kind != TL_ATOM_DIV || !atom->args[1]->count) continue;
    bound_quotient(problem, atom);
    for (int k = 1; k < before.columns; k++) relate_quotients(problem, atom, problem->columns[k]);
  }
  if (problem->size.constraints > before.constraints) return true;
  for (int i = 0; may_widen && i < before.constraints; i++) {
    add_neighbours(problem, &table, problem->constraints[i].poly);
  }
  return problem->size.columns > before.columns;
}
