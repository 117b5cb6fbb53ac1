/* What each opcode does with its regions, and what is known inside them. */
#ifndef TL_IR_REGIONS_H
#define TL_IR_REGIONS_H

#include "ir/ir.h"

enum {
  TL_PURE = 0,
  TL_READS = 1,
  TL_WRITES = 2,
  TL_ALLOCATES = 4, /* two such ops give different results, but an unused one may go */
  TL_MAY_NOT_END = 8,
  TL_ANY_EFFECT = 15,
  /* No effect, but what follows in its region relies on it: it stays while that region does, and
   * no later op moves ahead of it. Of the ops around it only a dataflow block inherits this. */
  TL_GUARDS = 16,
  /* An op with one of these stays even if nobody uses its results. */
  TL_KEPT = TL_WRITES | TL_MAY_NOT_END | TL_GUARDS
};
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

/* How often a region runs when its op does. */
typedef enum { TL_ONCE, TL_AT_MOST_ONCE, TL_REPEATEDLY, TL_WHEN_CALLED } tl_region_runs;

/* How values enter and leave one kind of region. */
typedef struct {
  int regions, params; /* or TL_ANY_COUNT */
  bool yields_results; /* each region yields one value for each result of the op */
  bool scopes_exprs;   /* the op's index expressions may mention the region's parameters */
  /* Tells the Analyzer what holds inside region `which` of the op. */
  void (*assume)(tl_module *module, tl_op op, size_t which);
  tl_region_runs runs;
  /* The op's operands, and then the last region's yields, go to each region's parameters from
   * `first_state` on, and to the op's results. Any region before the last yields one bool. */
  bool carries_state;
  size_t first_state;
} tl_region_flow;

typedef struct {
  const char *name;
  int effects; /* of the op itself, without its regions */
  const tl_region_flow *flow;
} tl_opcode_info;

const tl_opcode_info *tl_opcode_of(tl_opcode code);
/* Whether the code is one of formulas and loops, and not of the language that people write. */
static inline bool tl_is_lowered_code(tl_opcode code) { return code >= TL_OP_LITERAL; }
/* Whether the module has an op of any of the codes, which are a union of TL_CODEs. */
bool tl_has_ops(const tl_module *module, uint64_t codes);
#define TL_CODE(name) (UINT64_C(1) << TL_OP_##name)
/* Those of the op, and of all that runs when it does. */
int tl_effects(const tl_module *module, tl_op op);

/* On a definition, as a number: the effects of calling it. One without the fact may have any.
 * On an operator: its own, if it has some. */
extern const struct tl_fact_key tl_effects_fact;

/* Tells the Analyzer that the dimensions of a definition are at least 0. */
void tl_assume_sizes(tl_module *module, tl_op def);
/* Tells the Analyzer what holds once the op has run, for the rest of its region. */
void tl_assume_after(tl_module *module, tl_op op);
/* Opens an Analyzer scope with what holds inside the region. Close it with tl_leave_scope. */
void tl_enter_region(tl_module *module, tl_region region);

/* Visits the ops of `region` and of all regions inside it, each before its own regions, while the
 * Analyzer knows what holds there. `visit` may erase the op, and what it inserts before the op is
 * not visited. The caller has entered `region`. */
void tl_walk_in_context(tl_module *module, tl_region region, void (*visit)(void *user, tl_op op),
                        void *user);

#endif
