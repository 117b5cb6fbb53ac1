/* Systems of linear constraints over the integers, solved by Pugh's Omega test.
 *
 * Only TL_INFEASIBLE and the minimum are promises. A solution guides the prover's search, and may
 * be wrong where a row overflowed and was dropped. */
#ifndef TL_ARITH_OMEGA_H
#define TL_ARITH_OMEGA_H

#include "arith/wide.h"

#include <stddef.h>

enum { TL_MAX_COLUMNS = 64, TL_MAX_ROWS = 192, TL_SCRATCH_SIZE = 1 << 19 };

/* `constant + sum of coeffs[i] * x[i]` is 0, or at least 0. */
typedef struct {
  tl_wide constant;
  uint64_t used; /* a bit for each coefficient that is not 0 */
  bool is_equality;
  int64_t coeffs[];
} tl_row;

typedef struct {
  int width;
  bool minimises;   /* column 0, which must have only lower bounds */
  int64_t steps;    /* what is left of the budget */
  char *next, *end; /* free scratch memory */
  tl_wide minimum;
  tl_wide values[TL_MAX_COLUMNS];
} tl_system;

typedef enum { TL_INFEASIBLE, TL_SOLVED, TL_UNSOLVED } tl_outcome;

/* A zeroed row, or NULL when the scratch memory or the budget is spent. */
tl_row *tl_new_row(tl_system *system);

/* The caller sets each row's `constant`, `coeffs`, `used` and `is_equality`. */
tl_outcome tl_solve_system(tl_system *system, tl_row **rows, int count);

#endif
