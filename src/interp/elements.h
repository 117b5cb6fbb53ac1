/* Evaluates an operator's formula, a block of elements at a time. */
#ifndef TL_INTERP_ELEMENTS_H
#define TL_INTERP_ELEMENTS_H

#include "ir/ir.h"

/* The values that are defined outside the formula. */
typedef struct {
  const void *(*data_of)(void *user, tl_value tensor);
  int64_t (*value_of)(void *user, tl_expr var);
  void *user;
} tl_surroundings;

/* Fills `data` with a result of the given shape, from tl_formula_region. Fails if that traps. */
bool tl_compute_elements(tl_module *module, tl_region formula, const tl_surroundings *outside,
                         const tl_tensor *shape, void *data);
/* The same, if the formula is of the few that strided.c knows. Else it does nothing, and returns
 * false. */
bool tl_compute_strided(tl_module *module, tl_region formula, const tl_surroundings *outside,
                        const tl_tensor *shape, void *data);

#endif
