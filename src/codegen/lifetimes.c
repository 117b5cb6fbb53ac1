/* Liveness that says when, and not only whether: sparse and backward. Memory is live wherever
 * something that may point into it is used, so the driver takes a lifetime back through tuples,
 * branches and loop states, and a field or a result that is dead keeps nothing. */
#include "codegen/lifetimes.h"

#include "analysis/drivers.h"
#include "ir/storage.h"

static bool join(void *state, const void *other) {
  tl_lifetime *own = state, old = *own;
  const tl_lifetime *added = other;
  if (!added->last) return false;
  if (!old.last || added->first < old.first) own->first = added->first;
  if (added->last > old.last) own->last = added->last;
  return own->first != old.first || own->last != old.last;
}

static tl_lifetime while_running(const tl_flow *flow, tl_op op) {
  size_t regions = tl_parts(flow->module, op).region_count;
  uint32_t start = flow->ops[op.index].point;
  if (!regions) return (tl_lifetime){start, start};
  return (tl_lifetime){start, flow->end_of[tl_region_of(flow->module, op, regions - 1).index]};
}

/* What is defined at the point `defined` and used in `region` lasts through all rounds of the loops
 * in between, and as long as a closure there may be called. */
static void outlast_regions(const tl_flow *flow, uint32_t defined, tl_region region,
                            tl_lifetime *life) {
  const tl_module *module = flow->module;
  for (tl_op op; (op = tl_owner(module, region)).index; region = tl_parent(module, op)) {
    tl_lifetime around = while_running(flow, op);
    tl_region_runs runs = tl_flow_of(module, op)->runs;
    if (around.first <= defined) return;
    if (runs == TL_WHEN_CALLED) around.last = TL_FOR_GOOD;
    if (runs == TL_WHEN_CALLED || runs == TL_REPEATEDLY) join(life, &around);
  }
}

/* Whether a result of the op may be, or may hold, memory that it is given. */
static bool may_give_back(tl_module *module, tl_op op, tl_value given, tl_value result) {
  const tl_type *type = tl_type_of(module, result);
  if (!type || !tl_may_own(type)) return false;
  return tl_code(module, op) != TL_OP_OPERATOR || !given.index || !tl_is_tensor(type) ||
         !tl_is_tensor(tl_type_of(module, given));
}

/* `given` is none for a field of a tuple. */
static tl_lifetime needed_by(const tl_flow *flow, tl_analysis *lifetimes, tl_op op,
                             tl_value given) {
  tl_module *module = flow->module;
  tl_opcode code = tl_code(module, op);
  tl_lifetime life = while_running(flow, op);
  bool is_call = code == TL_OP_CALL || code == TL_OP_APPLY;
  if (code == TL_OP_WRITE_REF || (is_call && tl_effects(module, op) & TL_WRITES)) {
    life.last = TL_FOR_GOOD;
  }
  for (size_t i = 0; i < tl_parts(module, op).result_count; i++) {
    tl_value result = tl_result(module, op, i);
    if (!may_give_back(module, op, given, result)) continue;
    tl_join_slots(lifetimes, tl_slots_of(flow, result), &life);
  }
  return life;
}

typedef struct {
  tl_flow *flow;
  tl_analysis *lifetimes;
  uint32_t *defined_at; /* by slot: the point of the op whose result or parameter it is */
} tracker;

static void use(void *user, tl_analysis *lifetimes, tl_op op, tl_value value, void *state) {
  const tracker *self = user;
  const tl_flow *flow = self->flow;
  *(tl_lifetime *)state = needed_by(flow, lifetimes, op, value);
  outlast_regions(flow, self->defined_at[flow->slot_of[value.index]], tl_parent(flow->module, op),
                  state);
}

static void carry(void *user, const tl_edge *edge, void *state) {
  const tracker *self = user;
  const tl_flow *flow = self->flow;
  const tl_module *module = flow->module;
  tl_lifetime *life = state;
  tl_point at = flow->points.items[edge->point];
  tl_opcode code = tl_code(module, at.op);
  if (code == TL_OP_CALL || code == TL_OP_PRINT) {
    /* What the callee's parameter says is about the points of another function. */
    *life = needed_by(flow, self->lifetimes, at.op, (tl_value){0});
  }
  if (!life->last) return;
  if (at.ended.index && edge->closes_cycle && tl_flow_of(module, at.op)->carries_state) {
    tl_lifetime loop = while_running(flow, at.op);
    join(life, &loop);
  }
  join(life, &(tl_lifetime){edge->point, edge->point});
  outlast_regions(flow, self->defined_at[edge->from],
                  at.ended.index ? at.ended : tl_parent(module, at.op), life);
}

static uint32_t *find_definitions(tl_flow *flow) {
  const tl_module *module = flow->module;
  uint32_t *points = TL_NEW(&flow->arena, uint32_t, flow->slots.count);
  for (tl_value value = {1}; value.index < flow->value_count; value.index++) {
    tl_slot_row slots = tl_slots_of(flow, value);
    tl_op op = tl_definer(module, value);
    if (!op.index) op = tl_owner(module, tl_home(module, value));
    for (uint32_t i = tl_width(slots.type); slots.first && i--;) {
      points[slots.first + i] = flow->ops[op.index].point;
    }
  }
  return points;
}

tl_analysis *tl_add_lifetimes(tl_flow *flow) {
  const unsigned scalars = 1U << TL_TYPE_INT | 1U << TL_TYPE_BOOL | 1U << TL_TYPE_ELEMENT;
  tracker *self = TL_NEW(&flow->arena, tracker, 1);
  *self = (tracker){flow, NULL, find_definitions(flow)};
  tl_lifetime outside = {TL_FOR_GOOD, TL_FOR_GOOD};
  return self->lifetimes =
             tl_add_sparse(flow, &(tl_sparse){.lattice = {sizeof(tl_lifetime), .join = join},
                                              .backward = true,
                                              .kinds = ~scalars,
                                              .unknown = &outside,
                                              .compute = use,
                                              .carry = carry,
                                              .user = self});
}
