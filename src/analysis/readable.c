/* Which stores can still be read: dense and backward. A store cannot if its own reference is
 * stored to again before any load that may alias it, or if no load of any of its cells follows. */
#include "analysis/analyses.h"
#include "analysis/stores.h"

enum { ESCAPED_CELLS = 0 };

typedef struct {
  tl_bits exposed; /* by store: its reference may be read before it is written */
  tl_bits loaded;  /* by cell_bit, which several cells may share: a load may follow */
} future;

static size_t cell_bit(const tl_flow *flow, tl_op cell) {
  return tl_escapes(flow, cell) ? ESCAPED_CELLS : 1 + cell.index % (TL_SET_BITS - 1);
}

static tl_bits cells_of(const tl_flow *flow, tl_value reference) {
  tl_targets cells = tl_pointed_to(flow, reference);
  tl_bits bits = {0};
  tl_put_bit(&bits, ESCAPED_CELLS, cells.outside);
  for (size_t i = 0; i < cells.count; i++) tl_put_bit(&bits, cell_bit(flow, cells.ops[i]), true);
  return bits;
}

static bool join(void *state, const void *other) {
  future *own = state;
  const future *added = other;
  bool changed = tl_unite(&own->exposed, &added->exposed);
  return tl_unite(&own->loaded, &added->loaded) || changed;
}

static void transfer(void *user, tl_op op, void *state) {
  tl_flow *flow = user;
  future *own = state;
  tl_opcode code = tl_code(flow->module, op);
  if (code != TL_OP_READ_REF && code != TL_OP_WRITE_REF) return;
  tl_value reference = tl_operand(flow->module, op, 0);
  tl_stores stores = tl_stores_around(flow, op);
  for (size_t i = 0; i < stores.count; i++) {
    tl_value stored = stores.items[i].reference;
    if (code == TL_OP_READ_REF ? tl_may_alias(flow, stored, reference)
                               : tl_same_value(stored, reference)) {
      tl_put_bit(&own->exposed, i, code == TL_OP_READ_REF);
    }
  }
  if (code != TL_OP_READ_REF) return;
  tl_bits cells = cells_of(flow, reference);
  tl_unite(&own->loaded, &cells);
}

static void leave(void *user, void *state) {
  (void)user;
  ((future *)state)->exposed = tl_all_bits();
}

static void resume(void *user, tl_op call, const void *own, void *state) {
  const tl_flow *flow = user;
  const future *after = own;
  future *before = state;
  if (tl_effects(flow->module, call) & TL_READS) {
    tl_unite(&before->loaded, &after->loaded);
  } else {
    *before = *after;
  }
}

/* Through one of these, unknown code can have cells read that have not escaped themselves. */
static bool any_closure_escapes(const tl_flow *flow) {
  for (size_t i = 1; i < flow->points.count; i++) {
    tl_op op = flow->points.items[i].op;
    if (tl_code(flow->module, op) == TL_OP_CLOSURE && tl_escapes(flow, op)) return true;
  }
  return false;
}

tl_analysis *tl_add_readable(tl_flow *flow) {
  future unknown = {tl_all_bits(), any_closure_escapes(flow) ? tl_all_bits() : (tl_bits){{0}}};
  tl_put_bit(&unknown.loaded, ESCAPED_CELLS, true);
  return tl_add_dense(flow, &(tl_dense){.lattice = {sizeof(future), .join = join},
                                        .backward = true,
                                        .unknown = &unknown,
                                        .transfer = transfer,
                                        .leave = leave,
                                        .resume = resume,
                                        .user = flow});
}

bool tl_may_be_read(const tl_flow *flow, tl_analysis *readable, tl_op store) {
  const future *after = tl_state(readable, tl_point_after(flow, store));
  tl_stores stores = tl_stores_around((tl_flow *)flow, store);
  for (size_t i = 0; i < stores.count; i++) {
    if (stores.items[i].op.index == store.index && !tl_has_bit(&after->exposed, i)) return false;
  }
  tl_bits cells = cells_of(flow, tl_operand(flow->module, store, 0));
  for (size_t i = 0; i < sizeof cells.bytes; i++) {
    if (cells.bytes[i] & after->loaded.bytes[i]) return true;
  }
  return false;
}
