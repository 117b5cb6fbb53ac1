/* The Omega test: Fourier-Motzkin elimination made exact for integers.
 *
 * Each level removes one column and solves the rest, then extends that solution. Only when no
 * integer fits are the dark shadow and the splinters tried. Rows are shared between levels. */
#include "arith/omega.h"

#include <string.h>

enum { MAX_SPLINTERS = 16, MAX_LEVELS = 4 * TL_MAX_COLUMNS };

typedef struct {
  tl_row **rows;
  int count, capacity, level;
  bool infeasible;
} row_set;

static tl_outcome solve(tl_system *system, const row_set *set);

static int lowest_bit(uint64_t bits) { return __builtin_ctzll(bits); }
static uint64_t bit(int column) { return (uint64_t)1 << column; }

static void *take(tl_system *system, size_t size) {
  size = (size + 15) & ~(size_t)15;
  if (system->steps <= 0 || size > (size_t)(system->end - system->next)) return NULL;
  system->next += size;
  return system->next - size;
}

tl_row *tl_new_row(tl_system *system) {
  size_t size = sizeof(tl_row) + (size_t)system->width * sizeof(int64_t);
  tl_row *row = take(system, size);
  system->steps--;
  return row ? memset(row, 0, size) : NULL;
}

static bool start_set(tl_system *system, row_set *set, int capacity, int level) {
  *set = (row_set){.capacity = capacity < TL_MAX_ROWS ? capacity : TL_MAX_ROWS, .level = level};
  set->rows = take(system, (size_t)(set->capacity + 1) * sizeof(tl_row *));
  return set->rows && level < MAX_LEVELS;
}

/* `x * a + y * b`, or NULL if it overflows. */
static tl_row *combine(tl_system *system, int64_t x, const tl_row *a, int64_t y, const tl_row *b) {
  tl_row *row = tl_new_row(system);
  if (!row) return NULL;
  for (uint64_t left = a->used | b->used; left; left &= left - 1) {
    int i = lowest_bit(left);
    tl_wide coeff = (tl_wide)x * a->coeffs[i] + (tl_wide)y * b->coeffs[i];
    if (!tl_fits(coeff) || coeff == INT64_MIN) return NULL;
    row->coeffs[i] = (int64_t)coeff;
    if (coeff) row->used |= bit(i);
  }
  row->constant = tl_plus(tl_times(x, a->constant), tl_times(y, b->constant));
  row->is_equality = a->is_equality;
  return tl_is_finite(row->constant) ? row : NULL;
}

/* Divides by the common factor, rounding as integers allow. Returns false if nothing satisfies it.
 */
static bool tighten(tl_row *row) {
  if (!row->used) return row->is_equality ? !row->constant : row->constant >= 0;
  tl_wide content = 0;
  for (uint64_t left = row->used; left && content != 1; left &= left - 1) {
    content = tl_gcd(row->coeffs[lowest_bit(left)], content);
  }
  if (content <= 1) return true;
  if (row->is_equality && tl_residue(row->constant, content)) return false;
  for (uint64_t left = row->used; left; left &= left - 1) {
    row->coeffs[lowest_bit(left)] /= (int64_t)content;
  }
  row->constant = tl_floor(row->constant, content);
  return true;
}

/* 1 if two rows over the same columns are parallel, -1 if opposite, and else 0. */
static int alignment(const tl_row *a, const tl_row *b) {
  int first = lowest_bit(a->used), sign = a->coeffs[first] == b->coeffs[first] ? 1 : -1;
  for (uint64_t left = a->used; left; left &= left - 1) {
    if (a->coeffs[lowest_bit(left)] != sign * b->coeffs[lowest_bit(left)]) return 0;
  }
  return sign;
}

/* Adds a new row. Dropping one only weakens the system, so NULL and a full set are harmless. */
static void add(row_set *set, tl_row *row) {
  if (!row) return;
  set->infeasible |= !tighten(row);
  if (!row->used || set->infeasible) return;
  int replaced = -1;
  for (int i = 0; i < set->count && !row->is_equality; i++) {
    const tl_row *other = set->rows[i];
    int sign = other->used == row->used && !other->is_equality ? alignment(row, other) : 0;
    if (sign > 0 && other->constant <= row->constant) return;
    if (sign < 0 && other->constant + row->constant < 0) set->infeasible = true;
    if (sign < 0 && other->constant + row->constant == 0) row->is_equality = true;
    if (sign > 0 || row->is_equality) replaced = i;
  }
  if (replaced >= 0) {
    set->rows[replaced] = row;
  } else if (set->count < set->capacity) {
    set->rows[set->count++] = row;
  }
}

static void keep_without(row_set *next, const row_set *set, uint64_t columns) {
  for (int i = 0; i < set->count && next->count < next->capacity; i++) {
    if (!(set->rows[i]->used & columns)) next->rows[next->count++] = set->rows[i];
  }
}

/* The row's value at the solution so far, less its term in `column`. */
static tl_wide value_without(const tl_system *system, const tl_row *row, int column) {
  tl_wide value = row->constant;
  for (uint64_t left = row->used & ~bit(column); left; left &= left - 1) {
    int i = lowest_bit(left);
    value = tl_plus(value, tl_times(row->coeffs[i], system->values[i]));
  }
  return value;
}

static int smallest_coefficient(const tl_row *row) {
  int best = lowest_bit(row->used);
  for (uint64_t left = row->used; left; left &= left - 1) {
    int i = lowest_bit(left);
    if (tl_magnitude(row->coeffs[i]) <= tl_magnitude(row->coeffs[best])) best = i;
  }
  return best;
}

/* Solves for a column with coefficient 1. Failing that, takes one step of Euclid's algorithm on the
 * equality, by a change of variable that maps integers onto integers. */
static tl_outcome use_equality(tl_system *system, const row_set *set, const tl_row *equality) {
  int column = smallest_coefficient(equality);
  int64_t pivot = equality->coeffs[column];
  bool solves = pivot == 1 || pivot == -1;
  row_set next;
  tl_row *shift = tl_new_row(system);
  if (!shift || !start_set(system, &next, set->count, set->level + 1)) return TL_UNSOLVED;
  shift->used = solves ? equality->used : equality->used & ~bit(column);
  shift->constant = solves ? equality->constant * pivot : 0;
  for (uint64_t left = shift->used; left; left &= left - 1) {
    shift->coeffs[lowest_bit(left)] = equality->coeffs[lowest_bit(left)] / pivot;
  }
  keep_without(&next, set, bit(column));
  for (int i = 0; i < set->count; i++) {
    const tl_row *row = set->rows[i];
    if (row->coeffs[column]) add(&next, combine(system, 1, row, -row->coeffs[column], shift));
  }
  system->values[column] = 0;
  tl_outcome outcome = solve(system, &next);
  system->values[column] = tl_plus(system->values[column], -value_without(system, shift, column));
  return outcome;
}

typedef struct {
  int rows[2];        /* the upper bounds, and the lower */
  int64_t largest[2]; /* of their coefficients */
} column_use;

static bool is_exact(const column_use *use) { return use->largest[0] <= 1 || use->largest[1] <= 1; }

/* The column that is cheapest to remove, exactly if possible; -1 if there is none. */
static int choose_column(const tl_system *system, const row_set *set, column_use *out_use) {
  column_use uses[TL_MAX_COLUMNS];
  uint64_t present = 0;
  for (int i = 0; i < set->count; i++) {
    const tl_row *row = set->rows[i];
    for (uint64_t left = row->used; left; left &= left - 1) {
      int k = lowest_bit(left), lower = row->coeffs[k] > 0;
      if (!(present & bit(k))) uses[k] = (column_use){{0}, {0}};
      present |= bit(k);
      int64_t size = lower ? row->coeffs[k] : -row->coeffs[k];
      uses[k].rows[lower]++;
      if (size > uses[k].largest[lower]) uses[k].largest[lower] = size;
    }
  }
  int best = -1;
  int64_t best_cost = INT64_MAX;
  for (uint64_t left = present & ~(uint64_t)system->minimises; left; left &= left - 1) {
    const column_use *use = &uses[lowest_bit(left)];
    int64_t cost = use->rows[0] * use->rows[1] - use->rows[0] - use->rows[1];
    if (!is_exact(use))
      cost += 1000 + (int64_t)tl_least(tl_least(use->largest[0], use->largest[1]), 8);
    if (cost >= best_cost) continue;
    best_cost = cost;
    best = lowest_bit(left);
    *out_use = *use;
  }
  return best;
}

/* Gives the column the value nearest to 0 that its rows allow. */
static bool extend(tl_system *system, const row_set *set, int column) {
  tl_wide low = -TL_HUGE, high = TL_HUGE;
  for (int i = 0; i < set->count; i++) {
    int64_t coeff = set->rows[i]->coeffs[column];
    if (!coeff) continue;
    tl_wide rest = value_without(system, set->rows[i], column);
    if (coeff > 0) low = tl_most(low, -tl_floor(rest, coeff));
    if (coeff < 0) high = tl_least(high, tl_floor(rest, -coeff));
  }
  system->values[column] = tl_most(low, tl_least(high, 0));
  return low <= high;
}

/* Solves the system with a column projected away. The real shadow holds every solution; over the
 * dark shadow there is always one. */
static tl_outcome solve_shadow(tl_system *system, const row_set *set, int column, int pairs,
                               bool dark) {
  char *mark = system->next;
  row_set next;
  if (!start_set(system, &next, set->count + pairs, set->level + 1)) return TL_UNSOLVED;
  keep_without(&next, set, bit(column));
  for (int i = 0; i < set->count && pairs && !next.infeasible; i++) {
    int64_t below = set->rows[i]->coeffs[column];
    for (int k = 0; below > 0 && k < set->count; k++) {
      int64_t above = -set->rows[k]->coeffs[column];
      if (above <= 0) continue;
      int64_t common = dark ? 1 : (int64_t)tl_gcd(above, below);
      tl_row *row = combine(system, above / common, set->rows[i], below / common, set->rows[k]);
      if (row && dark) row->constant -= (tl_wide)(above - 1) * (below - 1);
      if (row && tl_is_finite(row->constant)) add(&next, row);
    }
  }
  tl_outcome outcome = solve(system, &next);
  system->next = mark;
  return outcome;
}

static tl_outcome solve_splinter(tl_system *system, const row_set *set, const tl_row *row,
                                 tl_wide slack) {
  char *mark = system->next;
  row_set next;
  tl_row *equality = combine(system, 1, row, 0, row);
  if (!equality || !start_set(system, &next, set->count + 1, set->level + 1)) return TL_UNSOLVED;
  equality->constant -= slack;
  equality->is_equality = true;
  add(&next, equality);
  keep_without(&next, set, 0);
  tl_outcome outcome = solve(system, &next);
  system->next = mark;
  return outcome;
}

/* A solution outside the dark shadow lies close to one of the column's bounds, on either side. */
static tl_outcome solve_splinters(tl_system *system, const row_set *set, int column,
                                  const column_use *use) {
  int lower = (tl_wide)use->largest[1] * use->rows[1] <= (tl_wide)use->largest[0] * use->rows[0];
  tl_wide far = use->largest[!lower];
  tl_outcome outcome = TL_INFEASIBLE;
  for (int i = 0; i < set->count; i++) {
    tl_wide near = lower ? set->rows[i]->coeffs[column] : -set->rows[i]->coeffs[column];
    tl_wide last = near > 0 ? tl_floor(near * far - near - far, far) : -1;
    if (last >= MAX_SPLINTERS) outcome = TL_UNSOLVED;
    for (tl_wide slack = 0; slack <= (last < MAX_SPLINTERS ? last : 1); slack++) {
      tl_outcome one = solve_splinter(system, set, set->rows[i], slack);
      if (one == TL_SOLVED) return one;
      if (one == TL_UNSOLVED) outcome = one;
    }
  }
  return outcome;
}

static tl_outcome finish(tl_system *system, const row_set *set) {
  if (!system->minimises) return TL_SOLVED;
  for (int i = 0; i < set->count; i++) {
    system->minimum = tl_most(system->minimum, -set->rows[i]->constant);
  }
  system->values[0] = set->count ? system->minimum : -((tl_wide)1 << 20);
  return TL_SOLVED;
}

static tl_outcome solve(tl_system *system, const row_set *set) {
  if (set->infeasible) return TL_INFEASIBLE;
  system->steps -= 1 + set->count / 8;
  for (int i = 0; i < set->count; i++) {
    if (set->rows[i]->is_equality) return use_equality(system, set, set->rows[i]);
  }
  column_use use = {{0}, {0}};
  int column = choose_column(system, set, &use), pairs = use.rows[0] * use.rows[1];
  if (column < 0) return finish(system, set);
  tl_outcome real = solve_shadow(system, set, column, pairs, false);
  if (real != TL_SOLVED || extend(system, set, column)) return real;
  if (system->minimises || is_exact(&use)) return TL_UNSOLVED;
  tl_outcome dark = solve_shadow(system, set, column, pairs, true);
  if (dark == TL_SOLVED) return extend(system, set, column) ? TL_SOLVED : TL_UNSOLVED;
  tl_outcome splinters = solve_splinters(system, set, column, &use);
  return splinters == TL_INFEASIBLE ? dark : splinters;
}

tl_outcome tl_solve_system(tl_system *system, tl_row **rows, int count) {
  row_set set;
  system->minimum = -TL_HUGE;
  memset(system->values, 0, (size_t)system->width * sizeof *system->values);
  if (!start_set(system, &set, count, 0)) return TL_UNSOLVED;
  for (int i = 0; i < count; i++) add(&set, rows[i]);
  return solve(system, &set);
}
