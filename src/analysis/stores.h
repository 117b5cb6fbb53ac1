/* The ops that put a value in a reference, `ref` and `store`, numbered within each definition so
 * that the dense analyses can keep sets of them. Those past the first few hundred are not followed.
 */
#ifndef TL_ANALYSIS_STORES_H
#define TL_ANALYSIS_STORES_H

#include "analysis/flow.h"

enum { TL_SET_BITS = 256 };

typedef struct {
  uint8_t bytes[TL_SET_BITS / 8];
} tl_bits;

static inline bool tl_has_bit(const tl_bits *set, size_t bit) {
  return set->bytes[bit / 8] >> bit % 8 & 1;
}
static inline void tl_put_bit(tl_bits *set, size_t bit, bool on) {
  set->bytes[bit / 8] = (uint8_t)((set->bytes[bit / 8] & ~(1U << bit % 8)) | on << bit % 8);
}
/* Returns whether `set` has grown. */
bool tl_unite(tl_bits *set, const tl_bits *other);
tl_bits tl_all_bits(void);

typedef struct {
  tl_op op;
  tl_value reference, value;
} tl_store;

typedef struct tl_stores {
  const tl_store *items;
  size_t count;
} tl_stores;

/* Those of the definition that `op` is in. */
tl_stores tl_stores_around(tl_flow *flow, tl_op op);

#endif
