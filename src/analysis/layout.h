/* The fact `layout`: that a tensor has so few values that it can be packed, and how its users would
 * have that done. Two analyses give it, one forward (levels.c) and one backward (layout.c). */
#ifndef TL_ANALYSIS_LAYOUT_H
#define TL_ANALYSIS_LAYOUT_H

#include "analysis/flow.h"

enum { TL_MOST_LEVELS = 16 };

/* The values that an element may have, in the order of their bits. All NaNs count as one. */
typedef struct {
  bool are_many; /* then there is no list */
  uint8_t count;
  tl_number items[TL_MOST_LEVELS];
} tl_levels;

/* Its states are tl_levels. The ranges of elements have been solved. */
tl_analysis *tl_add_levels(tl_flow *flow);
/* The position of a number of that type among the levels, or their count if it is none of them. */
size_t tl_level_of(const tl_levels *levels, tl_dtype dtype, tl_number number);

typedef struct {
  tl_levels levels;
  tl_dtype dtype, word;
  int bits, axis;
  bool feeds_product;  /* of bits */
  bool is_used_whole;  /* by something that cannot unpack it element by element */
  bool feeds_constant; /* a kernel that is only fast with a constant in its own layout */
} tl_bit_layout;

extern const tl_fact_key tl_layout_fact; /* tl_bit_layout */

typedef struct {
  tl_flow *flow;
  tl_analysis *levels, *wishes;
} tl_layouts;

/* Solves both. */
tl_layouts tl_solve_layouts(tl_flow *flow);
/* NULL if packing would gain too little. It lasts as long as the module. */
const tl_bit_layout *tl_layout_of(const tl_layouts *layouts, tl_value value);

/* Whether the op is a product that population counts give exactly, for such operands. */
bool tl_is_bit_product(tl_module *module, tl_op op, const tl_levels *a, const tl_levels *b);

#endif
