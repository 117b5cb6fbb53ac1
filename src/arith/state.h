/* What an Analyzer holds, shared by its views and by nothing else.
 *
 * Nodes, atoms and polynomials are interned in an arena, so their addresses are stable and equal
 * addresses are equal terms. Their meaning never depends on the context. What does depend on it is
 * stored in them, and put back from an undo log when a scope is left. */
#ifndef TL_ARITH_STATE_H
#define TL_ARITH_STATE_H

#include "arith/analyzer.h"
#include "arith/wide.h"
#include "base/arena.h"
#include "base/map.h"

typedef struct tl_poly tl_poly;
typedef struct tl_atom tl_atom;

/* The values from `low` to `high` that equal `base` modulo `step`. A constant has step 0. */
typedef struct {
  tl_wide low, high, step, base;
} tl_range;

/* A condition in canonical form. A NULL atom is true, or false when negated. */
typedef struct {
  tl_atom *atom;
  bool negated;
} tl_cond;

/* An integer expression has a polynomial, and a condition a `cond`. */
typedef struct {
  tl_poly *poly;
  tl_cond cond;
} tl_form;

/* Names a context. A memo is valid while its stamp is the Analyzer's; 0 is never valid. */
typedef uint64_t tl_stamp;

/* A quick canonical form asks the prover only about divisors. A thorough one also asks about every
 * min, max and comparison. */
typedef enum { TL_QUICK, TL_THOROUGH } tl_effort;

typedef struct {
  tl_stamp stamp;
  tl_form form;
} tl_form_memo;

typedef struct {
  tl_stamp stamp;
  tl_range range;
} tl_range_memo;

typedef struct {
  tl_stamp stamp;
  tl_expr expr;
} tl_expr_memo;

/* A summary of the variables under a term. */
typedef struct {
  uint64_t mask;   /* one bit each, shared beyond 64: disjoint masks are disjoint variables */
  uint32_t newest; /* the largest id */
} tl_support;

typedef struct {
  tl_expr self, args[3];
  uint8_t kind, arity;
  bool is_condition;
  uint32_t size;  /* operators when written out as a tree, saturating */
  uint32_t visit; /* the last walk that came here */
  int64_t value;  /* of a literal; a variable's tag */
  const char *name;
  tl_atom *atom; /* of a variable; read it through tl_var_atom */
  tl_support support;
  tl_form_memo forms[2]; /* by effort */
  tl_expr_memo simplified, rewritten;
  tl_range_memo *range, *bounds; /* by structure alone, and at best; made on demand */
} tl_node;

/* An open-addressed set of interned objects. */
typedef struct {
  struct tl_slot {
    uint64_t hash;
    void *item;
  } * slots;
  size_t count, capacity;
} tl_interner;

typedef struct {
  size_t undo_count, fact_count, assumption_count;
  tl_stamp stamp;
  bool contradictory;
} tl_scope;

typedef struct {
  tl_cond cond;
  uint64_t subjects; /* a mask of the variables that it may help a question about */
} tl_fact;

struct tl_analyzer {
  tl_context *context;
  tl_arena arena;
  TL_LIST(tl_node *) nodes;
  tl_interner node_table, atom_table, poly_table;
  uint32_t variable_count, visit;
  tl_expr_list stack; /* shared by the walks, each of which leaves it as it was */

  TL_LIST(tl_scope) scopes;
  TL_LIST(unsigned char) undo;
  tl_expr_list assumptions; /* as given, with conjunctions taken apart */
  TL_LIST(tl_fact) facts;   /* all that the variables' own bounds do not say */
  tl_stamp stamp, last_stamp;
  bool contradictory;

  /* Fewer operators win even at the price of a new division, or of two ids for one polynomial. That
   * suits a reader, and the public API sets it; the compiler wants the opposite. */
  bool prefers_short;
  int64_t steps;          /* what the prover has left for the question in hand */
  int guard_depth;        /* scopes entered to simplify one operand under another */
  void *scratch;          /* for the rows of one linear system */
  struct tl_rules *rules; /* read on first use */

  TL_LIST(tl_view) views;
  bool in_view;
  tl_expr question;   /* that the view is asked */
  tl_interner names;  /* the variables that the public API has named */
  size_t user_scopes; /* those that it has entered */
  tl_text printed;
  const char *(*name_of)(void *owner, tl_expr var); /* see public.h */
  void *owner;
};

static inline tl_node *tl_node_of(const tl_analyzer *analyzer, tl_expr expr) {
  return analyzer->nodes.items[expr.index];
}

static inline tl_support tl_support_union(tl_support a, tl_support b) {
  return (tl_support){a.mask | b.mask, a.newest > b.newest ? a.newest : b.newest};
}

/* Returns the slot that holds an item that `matches` the key, or else the empty slot for it. */
static inline struct tl_slot *tl_interner_find(const tl_interner *table, uint64_t hash,
                                               bool (*matches)(const void *item, const void *key),
                                               const void *key) {
  for (size_t at = hash >> 32;; at++) {
    struct tl_slot *slot = &table->slots[at & (table->capacity - 1)];
    if (!slot->item || (slot->hash == hash && matches(slot->item, key))) return slot;
  }
}

/* A cheaper hash than tl_hash_word; only its upper half is well mixed. */
static inline uint64_t tl_mix(uint64_t hash, uint64_t word) {
  return ((hash << 23 | hash >> 41) ^ word) * 0x9e3779b97f4a7c15U;
}

void tl_interner_fill(tl_context *context, tl_interner *table, struct tl_slot *slot, uint64_t hash,
                      void *item);
void tl_interner_clear(tl_context *context, tl_interner *table);

/* Has the bytes restored when the innermost scope is left. */
void tl_save_for_undo(tl_analyzer *analyzer, void *place, size_t size);
#define TL_SCOPED_SET(analyzer, place, ...)                                                        \
  (tl_save_for_undo((analyzer), &(place), sizeof(place)), (void)((place) = (__VA_ARGS__)))

/* Makes every memo stale. */
static inline void tl_restamp(tl_analyzer *analyzer) { analyzer->stamp = ++analyzer->last_stamp; }

/* Makes every memo stale, those of the outer scopes too. */
void tl_forget_answers(tl_analyzer *analyzer);
/* Forgets every expression and the whole context. The views and the rules stay. */
void tl_clear_analyzer(tl_analyzer *analyzer);
void tl_free_analyzer(tl_analyzer *analyzer);

/* Computes an operator on two integers. Fails on overflow or division by zero. */
bool tl_apply_operator(tl_expr_kind kind, int64_t a, int64_t b, int64_t *out_value);

/* Computes a result for `root` and each subterm that lacks one, operands first and without
 * recursion. `compute` must make `is_done` true. */
void tl_bottom_up(tl_analyzer *analyzer, tl_expr root,
                  bool (*is_done)(tl_analyzer *analyzer, const tl_node *node, void *user),
                  void (*compute)(tl_analyzer *analyzer, tl_node *node, void *user), void *user);

#endif
