/* What a reference holds: dense and forward. A store is fresh at a point if every path there runs
 * it, and then nothing that may write the same cell. */
#include "analysis/analyses.h"
#include "analysis/stores.h"

typedef struct {
  bool reached; /* first, so that it can be read as a flag */
  tl_bits stale;
} contents;

static bool join(void *state, const void *other) {
  contents *own = state;
  const contents *added = other;
  if (!added->reached) return false;
  bool changed = !own->reached;
  own->reached = true;
  return tl_unite(&own->stale, &added->stale) || changed;
}

static void transfer(void *user, tl_op op, void *state) {
  tl_flow *flow = user;
  contents *own = state;
  tl_opcode code = tl_code(flow->module, op);
  if (!own->reached || (code != TL_OP_NEW_REF && code != TL_OP_WRITE_REF)) return;
  tl_stores stores = tl_stores_around(flow, op);
  for (size_t i = 0; i < stores.count; i++) {
    const tl_store *store = &stores.items[i];
    if (store->op.index == op.index) {
      tl_put_bit(&own->stale, i, false);
    } else if (code == TL_OP_WRITE_REF && !tl_has_bit(&own->stale, i)) {
      tl_put_bit(&own->stale, i,
                 tl_may_alias(flow, store->reference, tl_operand(flow->module, op, 0)));
    }
  }
}

static void leave(void *user, void *state) {
  (void)user;
  ((contents *)state)->stale = tl_all_bits();
}

static void resume(void *user, tl_op call, const void *own, void *state) {
  const tl_flow *flow = user;
  const contents *before = own;
  contents *after = state;
  after->reached &= before->reached;
  if (!(tl_effects(flow->module, call) & TL_WRITES)) after->stale = before->stale;
}

void tl_add_holds(tl_flow *flow) {
  if (!(flow->kinds >> TL_TYPE_REF & 1)) return;
  flow->holds = tl_add_dense(flow, &(tl_dense){.lattice = {sizeof(contents), .join = join},
                                               .unknown = &(contents){true, tl_all_bits()},
                                               .transfer = transfer,
                                               .leave = leave,
                                               .resume = resume,
                                               .user = flow});
}

tl_value tl_held_at(const tl_flow *flow, tl_op load) {
  if (!flow->holds) return (tl_value){0};
  const contents *state = tl_state(flow->holds, flow->ops[load.index].point);
  tl_stores stores = tl_stores_around((tl_flow *)flow, load);
  tl_value reference = tl_operand(flow->module, load, 0);
  for (size_t i = 0; state->reached && i < stores.count; i++) {
    if (!tl_has_bit(&state->stale, i) && tl_same_value(stores.items[i].reference, reference)) {
      return stores.items[i].value;
    }
  }
  return (tl_value){0};
}
