/* Writes conditions, and what is known of their atoms, as linear constraints and choices. */
#include "arith/problem.h"

#include <string.h>

enum { MAX_FACT_ROUNDS = 24, MAX_FACTS_SCANNED = 512, MAX_VISITS = 20000 };
/* Each choice may double the search, and few claims depend on more of the context's than this. */
enum { MAX_CHOICES_FROM_FACTS = 6 };

void tl_problem_start(tl_problem *problem, tl_analyzer *analyzer, int64_t steps) {
  if (!analyzer->scratch) analyzer->scratch = tl_alloc(analyzer->context, TL_SCRATCH_SIZE, 1);
  problem->analyzer = analyzer;
  problem->size = (tl_problem_size){.columns = 1};
  problem->columns[0] = NULL;
  problem->variables = 0;
  problem->visits = MAX_VISITS;
  problem->objective = NULL;
  problem->system.steps = steps;
}

int tl_column_of(const tl_problem *problem, const tl_atom *atom) {
  bool current = atom->column < problem->size.columns && problem->columns[atom->column] == atom;
  return current ? atom->column : 0;
}

/* Conditions for definitions. One that cannot be written becomes true, which only relaxes. */
static tl_cond at_least(tl_analyzer *analyzer, tl_poly *a, tl_poly *b, tl_wide margin) {
  tl_cond cond = tl_cond_constant(true);
  tl_cond_nonnegative(analyzer, tl_poly_combine(analyzer, a, -1, b, -margin), &cond);
  return cond;
}

static tl_cond both(tl_analyzer *analyzer, tl_cond a, tl_cond b) {
  tl_cond_and(analyzer, a, b, &a);
  return a;
}

static tl_cond either(tl_analyzer *analyzer, tl_cond a, tl_cond b) {
  return tl_cond_or(analyzer, a, b, &a) ? a : tl_cond_constant(true);
}

static tl_cond equal(tl_analyzer *analyzer, tl_poly *a, tl_poly *b) {
  tl_cond cond = tl_cond_constant(true);
  tl_cond_zero(analyzer, tl_poly_sub(analyzer, a, b), &cond);
  return cond;
}

/* `0 <= rest < limit` */
static tl_cond within(tl_analyzer *analyzer, tl_poly *rest, tl_poly *limit) {
  tl_cond above = at_least(analyzer, rest, tl_poly_constant(analyzer, 0), 0);
  return both(analyzer, above, at_least(analyzer, limit, rest, 1));
}

static tl_cond define_quotient(tl_analyzer *analyzer, tl_atom *atom) {
  tl_poly *self = tl_poly_term(analyzer, 1, atom), *zero = tl_poly_constant(analyzer, 0);
  tl_poly *dividend = atom->args[0], *divisor = atom->args[1];
  tl_poly *rest = tl_poly_sub(analyzer, dividend, tl_poly_mul(analyzer, self, divisor));
  tl_poly *opposite = tl_poly_affine(analyzer, -1, rest, 0);
  tl_cond cases = both(analyzer, equal(analyzer, divisor, zero), equal(analyzer, self, zero));
  for (int sign = -1; sign <= 1; sign += 2) {
    tl_poly *size = tl_poly_affine(analyzer, sign, divisor, 0);
    tl_cond inside = within(analyzer, sign > 0 ? rest : opposite, size);
    if (atom->kind == TL_ATOM_TRUNCDIV) {
      tl_cond up =
          both(analyzer, at_least(analyzer, dividend, zero, 0), within(analyzer, rest, size));
      tl_cond down =
          both(analyzer, at_least(analyzer, zero, dividend, 1), within(analyzer, opposite, size));
      inside = both(
          analyzer, either(analyzer, up, down),
          both(analyzer, at_least(analyzer, size, rest, 1), at_least(analyzer, size, opposite, 1)));
    }
    cases = either(analyzer, both(analyzer, at_least(analyzer, size, zero, 1), inside), cases);
  }
  return cases;
}

static tl_cond define(tl_analyzer *analyzer, tl_atom *atom) {
  if (atom->kind == TL_ATOM_DIV || atom->kind == TL_ATOM_TRUNCDIV) {
    return define_quotient(analyzer, atom);
  }
  tl_poly *self = tl_poly_term(analyzer, 1, atom);
  tl_cond cases[2];
  for (int i = 0; i < 2; i++) {
    tl_poly *arg = atom->args[i];
    if (atom->kind == TL_ATOM_SELECT) {
      tl_cond taken = i ? tl_cond_not(atom->conds[0]) : atom->conds[0];
      cases[i] = both(analyzer, taken, equal(analyzer, self, arg));
    } else {
      bool is_min = atom->kind == TL_ATOM_MIN;
      cases[i] = at_least(analyzer, is_min ? self : arg, is_min ? arg : self, 0);
    }
  }
  return either(analyzer, cases[0], cases[1]);
}

static void add_definition(tl_problem *problem, tl_atom *atom) {
  tl_analyzer *analyzer = problem->analyzer;
  tl_poly *self = tl_poly_term(analyzer, 1, atom);
  if (atom->kind == TL_ATOM_DIV && tl_poly_range(analyzer, atom->args[1]).low > 0) {
    tl_poly *rest =
        tl_poly_sub(analyzer, atom->args[0], tl_poly_mul(analyzer, self, atom->args[1]));
    tl_problem_constrain(problem, rest, false);
    tl_problem_constrain(problem, tl_poly_combine(analyzer, atom->args[1], -1, rest, -1), false);
    return;
  }
  for (int i = 0; i < 2 && (atom->kind == TL_ATOM_MIN || atom->kind == TL_ATOM_MAX); i++) {
    tl_poly *low = atom->kind == TL_ATOM_MIN ? self : atom->args[i];
    tl_poly *high = atom->kind == TL_ATOM_MIN ? atom->args[i] : self;
    tl_problem_constrain(problem, tl_poly_sub(analyzer, high, low), false);
  }
  if (!atom->definition.atom) atom->definition = define(analyzer, atom);
  tl_problem_assert(problem, atom->definition);
}

static bool add_atom(tl_problem *problem, tl_atom *atom) {
  if (tl_column_of(problem, atom)) return true;
  if (problem->size.columns == TL_MAX_COLUMNS) return false;
  atom->column = (uint8_t)problem->size.columns;
  problem->columns[problem->size.columns++] = atom;
  problem->variables |= atom->support.mask;
  for (int i = 0; atom->degree > 1 && i < atom->degree; i++) add_atom(problem, atom->factors[i]);
  /* A quotient by a constant has the bounds that its definition gives, and no others. */
  if (atom->kind != TL_ATOM_DIV || atom->args[1]->count) {
    tl_poly *self = tl_poly_term(problem->analyzer, 1, atom);
    tl_range range = tl_poly_range(problem->analyzer, self);
    if (tl_is_finite(range.low)) {
      tl_problem_constrain(problem, tl_poly_affine(problem->analyzer, 1, self, -range.low), false);
    }
    if (tl_is_finite(range.high)) {
      tl_problem_constrain(problem, tl_poly_affine(problem->analyzer, -1, self, range.high), false);
    }
  }
  if (atom->args[0]) add_definition(problem, atom);
  return true;
}

bool tl_problem_add_atoms(tl_problem *problem, const tl_poly *poly) {
  for (int i = 0; i < poly->count; i++) {
    if (!add_atom(problem, poly->terms[i].atom)) return false;
  }
  return true;
}

void tl_problem_constrain(tl_problem *problem, tl_poly *poly, bool is_equality) {
  if (poly && tl_problem_add_atoms(problem, poly) &&
      problem->size.constraints < TL_MAX_CONSTRAINTS) {
    problem->constraints[problem->size.constraints++] = (tl_constraint){poly, is_equality};
  }
}

static bool add_cond_atoms(tl_problem *problem, const tl_atom *atom) {
  if (problem->visits-- <= 0) return false;
  if (atom->kind == TL_ATOM_OPAQUE) return true;
  if (atom->kind != TL_ATOM_AND) return tl_problem_add_atoms(problem, atom->args[0]);
  return add_cond_atoms(problem, atom->conds[0].atom) &&
         add_cond_atoms(problem, atom->conds[1].atom);
}

void tl_problem_assert(tl_problem *problem, tl_cond cond) {
  const tl_atom *atom = cond.atom;
  if (!atom) {
    if (cond.negated) tl_problem_constrain(problem, tl_poly_constant(problem->analyzer, -1), false);
  } else if (atom->kind == TL_ATOM_OPAQUE || problem->visits-- <= 0) {
    return;
  } else if (atom->kind == TL_ATOM_GE) {
    tl_problem_constrain(problem, tl_cond_slack(problem->analyzer, cond), false);
  } else if (cond.negated) {
    if (add_cond_atoms(problem, atom) && problem->size.choices < TL_MAX_CHOICES) {
      problem->choices[problem->size.choices++] = cond;
    }
  } else if (atom->kind == TL_ATOM_EQ) {
    tl_problem_constrain(problem, atom->args[0], true);
  } else {
    tl_problem_assert(problem, atom->conds[0]);
    tl_problem_assert(problem, atom->conds[1]);
  }
}

/* A bound on one product was passed on to its factors, so alone it only adds columns. */
static bool is_idle(const tl_problem *problem, tl_cond fact) {
  if (fact.atom->kind != TL_ATOM_GE || fact.atom->args[0]->count != 1) return false;
  const tl_atom *atom = fact.atom->args[0]->terms[0].atom;
  return atom->degree > 1 && (atom->support.mask & ~problem->variables);
}

/* Takes the fact out again if the problem would have more than `most_choices`. */
static bool try_fact(tl_problem *problem, tl_cond fact, int most_choices) {
  tl_problem_size size = problem->size;
  uint64_t variables = problem->variables;
  tl_problem_assert(problem, fact);
  if (problem->size.choices <= most_choices) return true;
  problem->size = size;
  problem->variables = variables;
  return false;
}

/* Nearer facts go first, and of those the innermost, in case there is not room for all. */
void tl_problem_add_facts(tl_problem *problem) {
  const tl_analyzer *analyzer = problem->analyzer;
  size_t count =
      analyzer->facts.count < MAX_FACTS_SCANNED ? analyzer->facts.count : MAX_FACTS_SCANNED;
  bool added[MAX_FACTS_SCANNED];
  memset(added, false, count);
  uint64_t wanted = 0;
  int most_choices = problem->size.choices + MAX_CHOICES_FROM_FACTS;
  /* It halves with each fact that does not fit, so those cost little more than the first. */
  int heaviest_choice = UINT16_MAX;
  for (int round = 0; round < MAX_FACT_ROUNDS && wanted != problem->variables; round++) {
    wanted = problem->variables;
    for (size_t i = 0; i < count && problem->size.columns < TL_MAX_COLUMNS * 3 / 4; i++) {
      const tl_fact *fact = &analyzer->facts.items[analyzer->facts.count - 1 - i];
      if (added[i] || !(fact->subjects & wanted) || is_idle(problem, fact->cond)) continue;
      added[i] = true;
      const tl_atom *atom = fact->cond.atom;
      bool may_choose =
          (atom->kinds & TL_CHOICES) || (fact->cond.negated && atom->kind != TL_ATOM_GE);
      if (may_choose && atom->weight > heaviest_choice) continue;
      if (!try_fact(problem, fact->cond, most_choices)) heaviest_choice = atom->weight / 2;
    }
  }
}

static tl_row *row_of(tl_problem *problem, const tl_poly *poly, int sign) {
  tl_row *row = tl_new_row(&problem->system);
  if (!row) return NULL;
  row->constant = sign * poly->constant;
  for (int i = 0; i < poly->count; i++) {
    int column = poly->terms[i].atom->column;
    if (!tl_fits(tl_magnitude(poly->terms[i].coeff))) return NULL;
    row->coeffs[column] = sign * (int64_t)poly->terms[i].coeff;
    row->used |= (uint64_t)1 << column;
  }
  return row;
}

tl_outcome tl_problem_solve(tl_problem *problem, bool minimises) {
  tl_system *system = &problem->system;
  system->width = problem->size.columns;
  system->minimises = minimises;
  system->next = problem->analyzer->scratch;
  system->end = system->next + TL_SCRATCH_SIZE;
  tl_row *rows[TL_MAX_CONSTRAINTS + 1];
  int count = 0;
  for (int i = 0; i < problem->size.constraints; i++) {
    rows[count] = row_of(problem, problem->constraints[i].poly, 1);
    if (rows[count]) rows[count++]->is_equality = problem->constraints[i].is_equality;
  }
  rows[count] = minimises ? row_of(problem, problem->objective, -1) : NULL;
  if (rows[count]) {
    rows[count]->coeffs[0] = 1;
    rows[count++]->used |= 1;
  }
  return tl_solve_system(system, rows, count);
}

tl_wide tl_problem_value(const tl_problem *problem, const tl_poly *poly) {
  tl_wide value = poly->constant;
  for (int i = 0; i < poly->count; i++) {
    tl_wide atom = problem->system.values[tl_column_of(problem, poly->terms[i].atom)];
    value = tl_plus(value, tl_times(poly->terms[i].coeff, atom));
  }
  return value;
}

bool tl_problem_satisfies(tl_problem *problem, tl_cond cond) {
  const tl_atom *atom = cond.atom;
  if (atom->kind == TL_ATOM_OPAQUE || problem->visits-- <= 0) return true;
  if (atom->kind != TL_ATOM_AND) {
    tl_wide value = tl_problem_value(problem, atom->args[0]);
    return (atom->kind == TL_ATOM_GE ? value >= 0 : value == 0) != cond.negated;
  }
  if (cond.negated) {
    return tl_problem_satisfies(problem, tl_cond_not(atom->conds[0])) ||
           tl_problem_satisfies(problem, tl_cond_not(atom->conds[1]));
  }
  return tl_problem_satisfies(problem, atom->conds[0]) &&
         tl_problem_satisfies(problem, atom->conds[1]);
}
