/* What references are known to hold, at one point of a walk. Only those that a `ref` op in view has
 * made are followed: no two of them are the same. Start one as `{.module = module}`. */
#ifndef TL_PASSES_STORE_H
#define TL_PASSES_STORE_H

#include "ir/ir.h"

typedef struct {
  size_t changes;   /* how many had been made */
  size_t forgotten; /* how many of those no longer count */
} tl_store_state;

typedef struct {
  tl_module *module;
  TL_LIST(struct tl_store_change) changes;
  size_t forgotten;
  tl_map last_change; /* by reference, counted from 1 */
} tl_store;

/* None if it is not known. */
tl_value tl_stored_in(const tl_store *store, tl_value ref);
/* Applies an op that stays in the program. */
void tl_store_after(tl_store *store, tl_op op);
void tl_store_forget(tl_store *store);

tl_store_state tl_store_save(const tl_store *store);
void tl_store_restore(tl_store *store, tl_store_state state);
void tl_store_free(tl_store *store);

#endif
