/* What the solver needs to know about the states of an analysis. */
#ifndef TENLO_LATTICE_H
#define TENLO_LATTICE_H

#include <stdbool.h>
#include <stddef.h>

/* A state is `state_size` plain bytes, which the solver copies. All zero is the least state:
 * nothing has been seen yet. The functions must not call tenlo. */
typedef struct {
  size_t state_size;
  /* Raises `state` to cover `other`, and says whether that changed it. */
  bool (*join)(void *state, const void *other);
  /* Lowers `state` to what both allow, likewise. With it, what widening lost is won back. */
  bool (*meet)(void *state, const void *other);
  /* For a lattice in which a state can rise many times: raises `state`, which has just risen from
   * `before`, so far that this can happen only a few times. */
  void (*widen)(void *state, const void *before);
} tl_lattice;

#endif
