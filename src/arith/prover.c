/* The prover: a search for a counterexample that, by failing, proves a claim.
 *
 * It solves the linear part, then repairs what the solution breaks: it splits on a min, max, select
 * or disjunction, or adds lemmas about a product. A solution that breaks nothing is a true
 * counterexample, so false claims end early. The same search minimises, for bounds. */
#include "arith/problem.h"

/* A step is about one row of a linear system. */
enum { SIDE_STEPS = 1500, CLAIM_STEPS = 30000, BOUND_STEPS = 4000 };
/* A question about a large expression asks the prover about each of its parts. Past this many steps
 * in all, the rest get no proof. */
enum { QUESTION_STEPS = 40000 };
enum { MAX_SEARCH_DEPTH = 64, MAX_LEMMA_ROUNDS = 32, MAX_FACTOR_SPLITS = 3, MAX_BOUND_RETRIES = 8 };
enum { MAX_FACTS_SCANNED = 512 };

/* How one path through the search has gone so far. */
typedef struct {
  tl_wide floor;  /* a lower bound on the objective here */
  tl_wide enough; /* a bound that there is no use in passing */
  int depth, lemma_rounds, factor_splits;
} path;

/* A lower bound on the objective: TL_HUGE if there is no solution, and with no objective -TL_HUGE
 * if there may be one. */
static tl_wide search(tl_problem *problem, path here);

/* Searches the case in which `a` and `b` hold, and lowers `here->enough` to its bound. */
static void search_case(tl_problem *problem, path *here, tl_cond a, tl_cond b) {
  if (here->enough <= here->floor) return;
  tl_problem_size size = problem->size;
  tl_problem_assert(problem, a);
  tl_problem_assert(problem, b);
  here->enough = tl_least(here->enough, search(problem, *here));
  problem->size = size;
}

/* Searches where `poly` is above 0 and where it is below. */
static tl_wide search_nonzero(tl_problem *problem, path here, tl_poly *poly) {
  for (int sign = 1; sign >= -1; sign -= 2) {
    tl_cond side;
    tl_poly *slack = tl_poly_affine(problem->analyzer, sign, poly, -1);
    if (!tl_cond_nonnegative(problem->analyzer, slack, &side)) return here.floor;
    search_case(problem, &here, side, tl_cond_constant(true));
  }
  return here.enough;
}

static tl_wide split_choice(tl_problem *problem, path here, int place) {
  tl_cond choice = problem->choices[place];
  problem->choices[place].atom = NULL;
  if (choice.atom->kind == TL_ATOM_EQ) {
    here.enough = search_nonzero(problem, here, choice.atom->args[0]);
  } else {
    tl_cond first = tl_cond_not(choice.atom->conds[0]), second = tl_cond_not(choice.atom->conds[1]);
    search_case(problem, &here, first, tl_cond_constant(true));
    bool is_cheap = first.atom->kind == TL_ATOM_GE;
    search_case(problem, &here, second, is_cheap ? tl_cond_not(first) : tl_cond_constant(true));
  }
  problem->choices[place] = choice;
  return here.enough;
}

static bool is_fixed(const tl_problem *problem, const tl_atom *atom) {
  for (int i = 0; i < problem->size.constraints; i++) {
    const tl_constraint *row = &problem->constraints[i];
    if (row->is_equality && row->poly->count == 1 && row->poly->terms[0].atom == atom) return true;
  }
  return false;
}

/* Fixing a factor makes its products linear; on either side of that value it has a new bound. */
static tl_wide split_factor(tl_problem *problem, path here, const tl_atom *product) {
  int place = 0;
  while (place + 1 < product->degree && is_fixed(problem, product->factors[place])) place++;
  tl_poly *factor = tl_poly_term(problem->analyzer, 1, product->factors[place]);
  tl_poly *gap = tl_poly_affine(problem->analyzer, 1, factor, -tl_problem_value(problem, factor));
  tl_cond fixed;
  if (!tl_cond_zero(problem->analyzer, gap, &fixed)) return here.floor;
  search_case(problem, &here, fixed, tl_cond_constant(true));
  return search_nonzero(problem, here, gap);
}

/* Solves the linear part at its minimum, and raises `here->floor` to that. */
static tl_outcome solve_least(tl_problem *problem, path *here) {
  if (!problem->objective) return tl_problem_solve(problem, false);
  tl_outcome outcome = tl_problem_solve(problem, true);
  here->floor = tl_most(here->floor, tl_least(problem->system.minimum, TL_HUGE - 1));
  /* Projection can leave a minimum that no integers reach. */
  for (int i = 0; outcome == TL_UNSOLVED && here->floor > -TL_HUGE && i < MAX_BOUND_RETRIES; i++) {
    tl_problem_size size = problem->size;
    tl_poly *room = tl_poly_affine(problem->analyzer, -1, problem->objective, here->floor);
    tl_problem_constrain(problem, room, false);
    tl_outcome reached = tl_problem_solve(problem, false);
    problem->size = size;
    if (reached != TL_INFEASIBLE || here->floor == TL_HUGE - 1)
      return reached == TL_SOLVED ? reached : outcome;
    here->floor++;
  }
  return outcome;
}

/* The last choice is the outermost, or one that the case in hand has just opened. */
static int broken_choice(tl_problem *problem, bool solved) {
  for (int i = problem->size.choices - 1; i >= 0; i--) {
    tl_cond choice = problem->choices[i];
    if (choice.atom && !(solved && tl_problem_satisfies(problem, choice))) return i;
  }
  return -1;
}

static tl_wide search(tl_problem *problem, path here) {
  for (; here.depth < MAX_SEARCH_DEPTH && problem->system.steps > 0; here.lemma_rounds++) {
    here.depth++;
    tl_outcome outcome = solve_least(problem, &here);
    if (outcome == TL_INFEASIBLE) return TL_HUGE;
    if (here.floor >= here.enough) break;
    int place = broken_choice(problem, outcome == TL_SOLVED);
    if (place >= 0) return split_choice(problem, here, place);
    const tl_atom *product = tl_broken_product(problem);
    if (!product || here.lemma_rounds == MAX_LEMMA_ROUNDS) break;
    if (tl_solution_is_witness(problem, here.floor)) break;
    /* The exact minimum of a product is dear, and rarely needed. */
    if (problem->objective && (here.lemma_rounds == 2 || problem->size.columns > 8)) break;
    /* One split usually finds the counterexample to a false claim, so it comes before widening. */
    if (tl_add_product_lemmas(problem, here.factor_splits == 1)) continue;
    if (problem->objective || here.factor_splits++ == MAX_FACTOR_SPLITS) break;
    return split_factor(problem, here, product);
  }
  return here.floor;
}

void tl_start_question(tl_analyzer *analyzer) { analyzer->steps = QUESTION_STEPS; }

static tl_wide search_all(tl_problem *problem, tl_wide floor) {
  int64_t allowed = problem->system.steps;
  tl_problem_add_facts(problem);
  unsigned kinds = 0;
  for (int i = 1; i < problem->size.columns; i++) kinds |= problem->columns[i]->kinds;
  if (!(kinds & TL_KIND(PRODUCT)) || problem->objective || !tl_samples_witness(problem, floor)) {
    floor = search(problem, (path){.floor = floor, .enough = TL_HUGE});
  }
  problem->analyzer->steps -= allowed - problem->system.steps + problem->size.constraints;
  return floor;
}

static bool refutes(tl_analyzer *analyzer, tl_cond a, tl_cond b, int64_t steps) {
  if (analyzer->contradictory || tl_cond_by_ranges(analyzer, a) == TL_FALSE ||
      tl_cond_by_ranges(analyzer, b) == TL_FALSE) {
    return true;
  }
  if (analyzer->steps <= 0) return false;
  if (a.atom && a.atom->kind == TL_ATOM_GE && (a.atom->kinds & TL_KIND(PRODUCT)) &&
      tl_holds_at_extremes(analyzer, tl_cond_slack(analyzer, tl_cond_not(a)))) {
    return true;
  }
  tl_problem problem;
  tl_problem_start(&problem, analyzer, steps);
  tl_problem_assert(&problem, a);
  tl_problem_assert(&problem, b);
  return search_all(&problem, -TL_HUGE) == TL_HUGE;
}

bool tl_refutes(tl_analyzer *analyzer, tl_cond a, tl_cond b) {
  return refutes(analyzer, a, b, SIDE_STEPS);
}

/* Whether the variables under `poly` are each used once, and no fact links them. */
static bool is_independent(const tl_poly *poly, uint64_t *seen) {
  for (int i = 0; i < poly->count; i++) {
    for (int k = 0; k < poly->terms[i].atom->degree; k++) {
      const tl_atom *atom = poly->terms[i].atom->factors[k];
      if (atom->kind == TL_ATOM_SELECT) return false;
      if (atom->args[0]) {
        if (!is_independent(atom->args[0], seen) || !is_independent(atom->args[1], seen)) {
          return false;
        }
      } else if (atom->support.mask & *seen) {
        return false;
      }
      *seen |= atom->support.mask;
    }
  }
  return true;
}

/* Interval arithmetic is then exact, and the prover has nothing to add. */
static bool range_is_tight(tl_analyzer *analyzer, tl_poly *poly) {
  uint64_t seen = 0;
  if (analyzer->facts.count > TL_MAX_CONSTRAINTS) return false;
  for (size_t i = 0; i < analyzer->facts.count; i++) {
    seen |= analyzer->facts.items[i].subjects;
  }
  return is_independent(poly, &seen);
}

bool tl_shows_nonnegative(tl_analyzer *analyzer, tl_poly *poly, tl_effort effort) {
  if (!poly) return false;
  tl_range range = tl_poly_range(analyzer, poly);
  if (range.low >= 0) return true;
  tl_cond claim;
  return range.high >= 0 && effort == TL_THOROUGH && !range_is_tight(analyzer, poly) &&
         tl_cond_nonnegative(analyzer, poly, &claim) &&
         tl_refutes(analyzer, tl_cond_not(claim), tl_cond_constant(true));
}

/* A problem may have no room for the very fact that is asked about. */
static bool is_fact(const tl_analyzer *analyzer, tl_cond cond) {
  size_t count = analyzer->facts.count;
  for (size_t i = 0; i < count && i < MAX_FACTS_SCANNED; i++) {
    if (tl_cond_same(analyzer->facts.items[count - 1 - i].cond, cond)) return true;
  }
  return false;
}

bool tl_proves_cond(tl_analyzer *analyzer, tl_cond cond) {
  tl_truth truth = tl_cond_by_ranges(analyzer, cond);
  if (truth != TL_UNKNOWN) return truth == TL_TRUE;
  if (cond.atom->kind == TL_ATOM_GE && range_is_tight(analyzer, cond.atom->args[0])) return false;
  return is_fact(analyzer, cond) ||
         refutes(analyzer, tl_cond_not(cond), tl_cond_constant(true), CLAIM_STEPS);
}

tl_truth tl_decide_cond(tl_analyzer *analyzer, tl_cond cond) {
  if (tl_proves_cond(analyzer, cond)) return TL_TRUE;
  return tl_proves_cond(analyzer, tl_cond_not(cond)) ? TL_FALSE : TL_UNKNOWN;
}

/* The search bounds a product no better than intervals do, unless a fact speaks of it. */
static bool has_free_product(const tl_analyzer *analyzer, const tl_poly *poly) {
  const tl_atom *lead = poly->terms[0].atom;
  if (lead->degree == 1 || analyzer->facts.count > TL_MAX_CONSTRAINTS) return lead->degree > 1;
  for (size_t i = 0; i < analyzer->facts.count; i++) {
    const tl_poly *fact = analyzer->facts.items[i].cond.atom->args[0];
    if (fact && tl_poly_has_term(fact, lead)) return false;
  }
  return poly->count > 2;
}

tl_wide tl_lower_bound(tl_analyzer *analyzer, tl_poly *poly, tl_wide known) {
  if (!poly || !poly->count || analyzer->steps <= 0 || range_is_tight(analyzer, poly) ||
      has_free_product(analyzer, poly))
    return known;
  tl_problem problem;
  tl_problem_start(&problem, analyzer, BOUND_STEPS);
  if (!tl_problem_add_atoms(&problem, poly)) return known;
  problem.objective = poly;
  return search_all(&problem, known);
}
