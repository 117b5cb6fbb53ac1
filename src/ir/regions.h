/* What each opcode does with its regions, and what is known inside them. */
#ifndef TL_IR_REGIONS_H
#define TL_IR_REGIONS_H

#include "ir/ir.h"

enum { TL_PURE = 0, TL_READS = 1, TL_WRITES = 2 };
enum { TL_ANY_COUNT = -1 };
/* Every target's number of lanes divides this, and tiles are cut at its multiples. */
enum { TL_WIDEST_VECTOR = 16 };

/* The parameters of a region that finishes a tile, in the order of the runtime's tl_rt_tile. */
enum {
  TL_TILE_VALUES,
  TL_TILE_STRIDE,
  TL_TILE_BATCH,
  TL_TILE_ROW,
  TL_TILE_ROWS,
  TL_TILE_COLUMN,
  TL_TILE_COLUMNS,
  TL_TILE_PARAMS
};

/* How values enter and leave one kind of region. */
typedef struct {
  int regions, params; /* or TL_ANY_COUNT */
  bool yields_results; /* each region yields one value for each result of the op */
  bool scopes_exprs;   /* the op's index expressions may mention the region's parameters */
  /* Tells the Analyzer what holds inside region `which` of the op. */
  void (*assume)(tl_module *module, tl_op op, size_t which);
} tl_region_flow;

typedef struct {
  const char *name;
  int effects; /* of the op itself, without its regions */
  const tl_region_flow *flow;
} tl_opcode_info;

const tl_opcode_info *tl_opcode_of(tl_opcode code);
/* Those of the op and of all inside it. */
int tl_effects(const tl_module *module, tl_op op);

/* Opens an Analyzer scope with what holds inside the region. Close it with tl_leave_scope. */
void tl_enter_region(tl_module *module, tl_region region);

/* Visits the ops of `region` and of all regions inside it, each before its own regions, while the
 * Analyzer knows what holds there. `visit` may erase the op, and what it inserts before the op is
 * not visited. The caller has entered `region`. */
void tl_walk_in_context(tl_module *module, tl_region region, void (*visit)(void *user, tl_op op),
                        void *user);

#endif
