/* Looks for a true solution of a problem with products, by trying a few points.
 *
 * Most questions that the simplifier asks have the answer no, and with products the search would
 * spend its whole budget to learn that. Finding a point only ever makes the prover give up. */
#include "arith/problem.h"

#include <string.h>

enum { TRIALS = 6 };

typedef struct {
  tl_problem *problem;
  tl_wide *values;
  uint64_t known;    /* columns */
  uint64_t assigned; /* variables */
  uint64_t random;
} point;

static tl_wide value_of(point *at, const tl_poly *poly);

static bool holds(point *at, tl_cond cond) {
  const tl_atom *atom = cond.atom;
  if (atom->kind == TL_ATOM_OPAQUE || at->problem->visits-- <= 0) return true;
  if (atom->kind == TL_ATOM_AND) {
    return (holds(at, atom->conds[0]) && holds(at, atom->conds[1])) != cond.negated;
  }
  tl_wide value = value_of(at, atom->args[0]);
  return (atom->kind == TL_ATOM_GE ? value >= 0 : value == 0) != cond.negated;
}

static tl_wide atom_value(point *at, const tl_atom *atom) {
  int column = tl_column_of(at->problem, atom);
  if (!column || (at->known >> column & 1) || atom->expr.index) return at->values[column];
  tl_wide value = 1;
  if (atom->kind == TL_ATOM_PRODUCT) {
    for (int i = 0; i < atom->degree; i++)
      value = tl_times(value, atom_value(at, atom->factors[i]));
  } else {
    tl_wide a = value_of(at, atom->args[0]), b = value_of(at, atom->args[1]);
    switch (atom->kind) {
    case TL_ATOM_DIV: value = b ? tl_floor(a, b) : 0; break;
    case TL_ATOM_TRUNCDIV: value = b ? tl_quotient(a, b) : 0; break;
    case TL_ATOM_MIN: value = tl_least(a, b); break;
    case TL_ATOM_MAX: value = tl_most(a, b); break;
    default: value = holds(at, atom->conds[0]) ? a : b;
    }
  }
  at->known |= (uint64_t)1 << column;
  return at->values[column] = value;
}

static tl_wide value_of(point *at, const tl_poly *poly) {
  tl_wide value = poly->constant;
  for (int i = 0; i < poly->count; i++) {
    value = tl_plus(value, tl_times(poly->terms[i].coeff, atom_value(at, poly->terms[i].atom)));
  }
  return value;
}

/* The coefficient of `var` if no other term mentions it, and else 0. */
static tl_wide sole_coefficient(const tl_poly *poly, const tl_atom *var) {
  tl_wide coeff = 0;
  for (int i = 0; i < poly->count && (poly->support.mask & var->support.mask); i++) {
    if (poly->terms[i].atom == var) {
      coeff = poly->terms[i].coeff;
    } else if (poly->terms[i].atom->support.mask & var->support.mask) {
      return 0;
    }
  }
  return coeff;
}

static tl_wide pick(point *at, tl_wide low, tl_wide high) {
  at->random = tl_mix(at->random, 1);
  tl_wide draw = at->random >> 40;
  int style = (int)(at->random >> 36 & 3);
  if (tl_is_finite(low) && tl_is_finite(high)) {
    return style == 0 || low > high ? high : low + tl_residue(draw, high - low + 1);
  }
  tl_wide distance = tl_residue(draw, style ? 4 : 500);
  if (tl_is_finite(low)) return low + distance;
  return tl_is_finite(high) ? high - distance : distance * (at->random >> 35 & 1 ? 1 : -1);
}

/* Gives a variable a value that the constraints on it and the assigned variables allow. */
static void assign(point *at, int column) {
  const tl_atom *var = at->problem->columns[column];
  tl_wide low = -TL_HUGE, high = TL_HUGE;
  at->assigned |= var->support.mask;
  at->values[column] = 0;
  for (int i = 0; i < at->problem->size.constraints; i++) {
    tl_constraint row = at->problem->constraints[i];
    tl_wide coeff = row.poly->support.mask & ~at->assigned ? 0 : sole_coefficient(row.poly, var);
    if (!coeff) continue;
    tl_wide rest = value_of(at, row.poly);
    if (coeff > 0 || row.is_equality) low = tl_most(low, tl_ceiling(-rest, coeff));
    if (coeff < 0 || row.is_equality) high = tl_least(high, tl_floor(-rest, coeff));
  }
  at->values[column] = pick(at, low, high);
}

/* Sizes come before the indices that they bound. */
static int order_variables(const tl_problem *problem, int *out_columns) {
  int count = 0;
  for (int i = 1; i < problem->size.columns; i++) {
    if (problem->columns[i]->kind != TL_ATOM_VAR) continue;
    bool is_index = false;
    for (int k = 0; k < problem->size.constraints && !is_index; k++) {
      const tl_poly *poly = problem->constraints[k].poly;
      is_index = poly->count > 1 && !poly->depth && sole_coefficient(poly, problem->columns[i]) < 0;
    }
    if (!is_index) memmove(out_columns + 1, out_columns, (size_t)count * sizeof *out_columns);
    out_columns[is_index ? count : 0] = i;
    count++;
  }
  return count;
}

static bool is_solution(point *at, tl_wide limit) {
  const tl_problem *problem = at->problem;
  for (int i = problem->size.constraints - 1; i >= 0; i--) {
    tl_wide value = value_of(at, problem->constraints[i].poly);
    if (value < 0 || value == TL_HUGE || (value && problem->constraints[i].is_equality))
      return false;
  }
  for (int i = 0; i < problem->size.choices; i++) {
    if (problem->choices[i].atom && !holds(at, problem->choices[i])) return false;
  }
  return !problem->objective || value_of(at, problem->objective) <= limit;
}

bool tl_solution_is_witness(tl_problem *problem, tl_wide limit) {
  tl_wide values[TL_MAX_COLUMNS];
  memcpy(values, problem->system.values, (size_t)problem->size.columns * sizeof *values);
  return is_solution(&(point){.problem = problem, .values = values}, limit);
}

bool tl_samples_witness(tl_problem *problem, tl_wide limit) {
  tl_wide values[TL_MAX_COLUMNS];
  memset(values, 0, (size_t)problem->size.columns * sizeof *values);
  point at = {.problem = problem, .values = values, .random = 1};
  int order[TL_MAX_COLUMNS], count = order_variables(problem, order);
  for (int trial = 0; trial < TRIALS; trial++) {
    at.known = at.assigned = 0;
    for (int i = 0; i < count; i++) assign(&at, order[i]);
    if (is_solution(&at, limit)) return true;
  }
  return false;
}
