/* group-ops: decides which operators become one kernel, as the `group` fact.
 *
 * An op merges into its immediate post-dominator, together with every path between them, so a group
 * has one result. The rounds are, in order:
 *  1. an anchor takes the elementwise ops after it, as its epilogue;
 *  2. reductions along the last axis take the ops on the same rows: softmax and normalisation;
 *  3. elementwise and injective ops move into their consumers;
 *  4. MatMul, softmax and MatMul become attention.
 * Level 1 has round 3, level 2 adds round 1, and level 3 has all. No group spans an effect or an op
 * with regions. Outside round 2 nothing fuses along an edge that broadcasts, which would compute it
 * many times.
 */
#include "passes/group_ops.h"

#include "ir/regions.h"
#include "ir/users.h"
#include "ops/families.h"
#include "passes/passes.h"
#include "runtime/matrix.h"

/* Each op that moves elements nests the index expressions of those before it once more. A Pad also
 * adds cases on each side, which the Analyzer must tell apart. */
enum { MOST_OPS = 256, MOST_INPUTS = 128, MOST_MOVES = 12, MOVES_OF_PAD = 3 };

typedef struct node {
  tl_op op;
  tl_value value;
  tl_fusion_kind kind;
  struct node *post_dominator; /* NULL at the root of the tree */
  size_t stretch;              /* of ops with no barrier between them */
  size_t depth, visit;
  struct node *parent; /* of union-find. The rest describes the group, in its representative. */
  tl_fusion_kind group_kind;
  struct node *anchor;
  bool reduces_rows;
  size_t ops, inputs, moves;
} node;

typedef struct {
  tl_module *module;
  tl_users users;
  TL_LIST(node) nodes;
  node **node_of; /* by value */
  size_t stretch, visit;
  /* The paths from one node to its post-dominator. */
  TL_LIST(node *) path; /* without the first, and with the last */
  tl_fusion_kind worst_edge;
  bool broadcasts;
} graph;

static void print_group(const tl_printer *printer, const void *fact) {
  tl_text_add(printer->text, printer->name(printer, *(const tl_value *)fact));
}

const tl_fact_key tl_group_fact = {"group", TL_ON_VALUES, TL_USE_DEPENDENT, print_group, NULL};

tl_value tl_group_of(const tl_module *module, tl_value value) {
  const tl_value *root = tl_get_fact(module, &tl_group_fact, value.index);
  return root ? *root : (tl_value){0};
}

bool tl_is_inline(const tl_module *module, tl_op op) {
  if (tl_is_operator(module, op, TL_Range)) {
    return !tl_is_real(tl_type_of(module, tl_result(module, op, 0))->dtype);
  }
  return tl_is_operator(module, op, TL_IndexTensor) ||
         tl_is_operator(module, op, TL_ConstantOfShape) ||
         tl_is_operator(module, op, TL_UnpackBits);
}

static const tl_type *type_of(const graph *self, const node *of) {
  return tl_type_of(self->module, of->value);
}

static node *user_node(const graph *self, tl_op user) {
  return user.index ? self->node_of[tl_result(self->module, user, 0).index] : NULL;
}

static node *group_of(node *member) {
  while (member->parent != member) member = member->parent = member->parent->parent;
  return member;
}

static void merge(node *from, node *into) {
  from = group_of(from);
  into = group_of(into);
  if (from == into) return;
  from->parent = into;
  if (from->group_kind > into->group_kind) into->group_kind = from->group_kind;
  if (!into->anchor) into->anchor = from->anchor;
  into->reduces_rows |= from->reduces_rows;
  into->ops += from->ops;
  into->moves += from->moves;
  into->inputs += from->inputs - 1;
}

static bool is_row_reduction(tl_module *module, tl_op op) {
  const tl_operator *row = tl_row_of(module, op);
  if (!row || row->fusion != TL_REDUCTION || !tl_has_plain_types(module, op)) return false;
  tl_call call = tl_call_of(module, op);
  int rank = tl_in(&call, 0)->rank;
  return rank && tl_out(&call)->rank == rank && tl_reduced_axes(&call) == 1U << (rank - 1);
}

static void add_nodes(graph *self, tl_region region) {
  tl_module *module = self->module;
  TL_EACH_OP (module, region, op) {
    tl_op_parts parts = tl_parts(module, op);
    const tl_operator *row = tl_row_of(module, op);
    bool is_barrier = parts.region_count || tl_effects(module, op) & TL_ANY_EFFECT;
    self->stretch += is_barrier;
    for (size_t i = 0; i < parts.region_count; i++) add_nodes(self, parts.regions[i]);
    if (row && !tl_is_inline(module, op)) {
      tl_fusion_kind kind = tl_has_plain_types(module, op) ? row->fusion : TL_OPAQUE;
      TL_PUSH(module->context, &self->nodes,
              (node){.op = op,
                     .value = tl_result(module, op, 0),
                     .kind = kind,
                     .stretch = self->stretch,
                     .group_kind = kind,
                     .reduces_rows = is_row_reduction(module, op),
                     .ops = 1,
                     .inputs = parts.operand_count,
                     .moves = tl_is_operator(module, op, TL_Pad) ? MOVES_OF_PAD
                                                                 : row->fusion == TL_INJECTIVE});
    }
    self->stretch += is_barrier;
  }
  self->stretch++;
}

static void link_nodes(graph *self) {
  for (size_t i = 0; i < self->nodes.count; i++) {
    node *added = &self->nodes.items[i];
    self->node_of[added->value.index] = added->parent = added;
    if (added->kind == TL_ANCHOR) added->anchor = added;
  }
}

/* It gives up on one that is too far away to share a group, which keeps the search linear. */
static node *common_ancestor(node *a, node *b) {
  for (int steps = 0; a && b && a != b && steps < MOST_OPS; steps++) {
    if (a->depth >= b->depth) {
      a = a->post_dominator;
    } else {
      b = b->post_dominator;
    }
  }
  return a == b ? a : NULL;
}

static bool stops_fusion(const graph *self, const node *of) {
  return tl_parts(self->module, of->op).result_count != 1 ||
         tl_get_fact(self->module, &tl_stop_fusion_fact, of->value.index);
}

static void find_post_dominators(graph *self) {
  for (size_t i = self->nodes.count; i--;) {
    node *each = &self->nodes.items[i], *found = NULL;
    tl_user_list users = tl_users_of(&self->users, each->value);
    for (size_t u = 0; u < users.count; u++) {
      node *user = user_node(self, users.ops[u]);
      found = u ? common_ancestor(found, user) : user;
    }
    if (found && (found->stretch != each->stretch || stops_fusion(self, each))) found = NULL;
    each->post_dominator = found;
    each->depth = found ? found->depth + 1 : 0;
  }
}

/* Whether `user` may read an element of `from` for more than one of its own. */
static bool repeats(const graph *self, const node *from, const node *user) {
  tl_module *module = self->module;
  const tl_type *read = type_of(self, from), *made = type_of(self, user);
  if (user->kind <= TL_BROADCAST) return !tl_same_shape(module, read, made);
  if (user->kind > TL_INJECTIVE || tl_is_operator(module, user->op, TL_Concat)) return false;
  if (tl_is_operator(module, user->op, TL_Pad)) return false;
  tl_analyzer *analyzer = module->analyzer;
  return !tl_proves(analyzer, tl_le(analyzer, tl_product(analyzer, made->dims, made->rank),
                                    tl_product(analyzer, read->dims, read->rank)));
}

static void follow_edges(graph *self, const node *from) {
  tl_user_list users = tl_users_of(&self->users, from->value);
  for (size_t u = 0; u < users.count; u++) {
    node *user = user_node(self, users.ops[u]);
    if (user->kind > self->worst_edge) self->worst_edge = user->kind;
    self->broadcasts |= repeats(self, from, user);
    if (user->visit == self->visit) continue;
    user->visit = self->visit;
    TL_PUSH(self->module->context, &self->path, user);
  }
}

/* Fills in the paths. Fails if the group that they would make is too large. */
static bool trace_paths(graph *self, node *source) {
  self->visit++;
  self->path.count = 0;
  self->worst_edge = TL_ELEMENTWISE;
  self->broadcasts = false;
  follow_edges(self, source);
  size_t ops = group_of(source)->ops, inputs = group_of(source)->inputs;
  for (size_t i = 0; i < self->path.count && ops <= MOST_OPS; i++) {
    node *step = self->path.items[i];
    if (step != source->post_dominator) follow_edges(self, step);
    /* A group is counted at its representative, or at the post-dominator, which may come first. */
    bool counts = step->parent == step || step == source->post_dominator;
    ops += counts ? group_of(step)->ops : 1;
    inputs += counts ? group_of(step)->inputs : 0;
  }
  size_t moves = group_of(source)->moves + group_of(source->post_dominator)->moves;
  return ops <= MOST_OPS && inputs <= MOST_INPUTS && moves <= MOST_MOVES;
}

/* The worst kind of group on the paths, short of the post-dominator's. */
static tl_fusion_kind worst_between(const graph *self, node *source) {
  tl_fusion_kind worst = TL_ELEMENTWISE;
  for (size_t i = 0; i < self->path.count; i++) {
    const node *group = group_of(self->path.items[i]);
    if (group != group_of(source->post_dominator) && group->group_kind > worst)
      worst = group->group_kind;
  }
  return worst;
}

static bool fuses_as_epilogue(const graph *self, node *source) {
  return group_of(source)->group_kind == TL_ANCHOR && self->worst_edge <= TL_BROADCAST &&
         !self->broadcasts && worst_between(self, source) <= TL_BROADCAST &&
         group_of(source->post_dominator)->group_kind <= TL_BROADCAST;
}

/* Such a value must be stored, as for ArgMax. Each loop along a row would compute it anew, and a
 * vector loop may round otherwise than a plain one, so that no element equals the greatest. */
static bool is_compared_with_its_reduction(const graph *self, const node *of) {
  tl_module *module = self->module;
  if (!tl_is_real(type_of(self, of)->dtype)) return false;
  tl_user_list users = tl_users_of(&self->users, of->value);
  for (size_t u = 0; u < users.count && u < MOST_OPS; u++) {
    const node *user = user_node(self, users.ops[u]);
    if (!user || user->kind != TL_BROADCAST || type_of(self, user)->dtype != TL_BOOL) continue;
    for (size_t i = 0; i < 2; i++) {
      const node *other = self->node_of[tl_operand(module, user->op, i).index];
      if (other && other->kind == TL_REDUCTION &&
          tl_same_value(tl_operand(module, other->op, 0), of->value)) {
        return true;
      }
    }
  }
  return false;
}

static bool works_on_rows(const graph *self, node *member, const tl_type *like) {
  tl_type rows = *type_of(self, member), like_rows = *like;
  if (!rows.rank || group_of(member)->group_kind > TL_REDUCTION) return false;
  rows.rank--;
  like_rows.rank--;
  return (member->kind <= TL_BROADCAST || is_row_reduction(self->module, member->op)) &&
         tl_same_shape(self->module, &rows, &like_rows);
}

static bool fuses_by_rows(const graph *self, node *source) {
  const tl_type *type = type_of(self, source);
  bool reduces = group_of(source)->reduces_rows;
  for (size_t i = 0; i < self->path.count; i++) {
    node *step = self->path.items[i];
    if (!works_on_rows(self, step, type)) return false;
    if (step != source->post_dominator && is_compared_with_its_reduction(self, step)) return false;
    reduces |= group_of(step)->reduces_rows;
  }
  return reduces && works_on_rows(self, source, type) &&
         !is_compared_with_its_reduction(self, source);
}

static bool fuses_into_consumer(const graph *self, node *source) {
  tl_fusion_kind own = group_of(source)->group_kind, between = worst_between(self, source);
  tl_fusion_kind sink = group_of(source->post_dominator)->group_kind;
  if (self->broadcasts || own > TL_INJECTIVE || between > TL_INJECTIVE) return false;
  if (sink == TL_ANCHOR) {
    return own <= TL_BROADCAST && between <= TL_BROADCAST && self->worst_edge <= TL_BROADCAST;
  }
  /* Two users that move elements would each compute the value anew. */
  bool is_shared = tl_users_of(&self->users, source->value).count > 1;
  return sink < TL_ANCHOR && (!is_shared || self->worst_edge <= TL_BROADCAST);
}

static void fuse_round(graph *self, bool (*fuses)(const graph *self, node *source)) {
  for (size_t i = 0; i < self->nodes.count; i++) {
    node *source = &self->nodes.items[i], *sink = source->post_dominator;
    if (!sink || group_of(source) == group_of(sink)) continue;
    if (!trace_paths(self, source) || !fuses(self, source)) continue;
    for (size_t p = 0; p < self->path.count; p++) merge(self->path.items[p], sink);
    merge(source, sink);
  }
}

/* Operand `position` of the op that makes `value`, if that is the operator `id`. */
static tl_value input_of(tl_module *module, tl_value value, tl_operator_id id, size_t position) {
  tl_op op = tl_definer(module, value);
  if (!tl_is_operator(module, op, id)) return (tl_value){0};
  bool is_reduction = tl_operator_row(id)->fusion == TL_REDUCTION;
  return is_reduction && !is_row_reduction(module, op) ? (tl_value){0}
                                                       : tl_operand(module, op, position);
}

tl_value tl_softmax_input(tl_module *module, tl_value value) {
  tl_value powers = input_of(module, value, TL_Div, 0), sum = input_of(module, value, TL_Div, 1);
  tl_value shifted = input_of(module, powers, TL_Exp, 0);
  tl_value x = input_of(module, shifted, TL_Sub, 0), top = input_of(module, shifted, TL_Sub, 1);
  bool matches = tl_same_value(input_of(module, sum, TL_ReduceSum, 0), powers) &&
                 tl_same_value(input_of(module, top, TL_ReduceMax, 0), x);
  return matches ? x : (tl_value){0};
}

tl_value tl_before_clearing_nan(tl_module *module, tl_value value) {
  tl_value x = input_of(module, value, TL_Where, 2);
  tl_value tested = input_of(module, input_of(module, value, TL_Where, 0), TL_IsNaN, 0);
  const tl_tensor *zero = tl_constant_of(module, input_of(module, value, TL_Where, 1));
  bool matches = zero && tl_same_value(tested, x) && tl_element_count(zero) == 1 &&
                 zero->rank <= tl_type_of(module, x)->rank &&
                 tl_load_number(zero->dtype, zero->data, 0).real == 0;
  return matches ? x : value;
}

static bool is_fixed(const graph *self, tl_expr dim) {
  int64_t size;
  return tl_as_int(self->module->analyzer, dim, &size);
}

/* Whether the attention kernel can take these two products. */
static bool suit_attention(const graph *self, const node *first, const node *second) {
  tl_module *module = self->module;
  if (!tl_is_operator(module, first->op, TL_MatMul)) return false;
  tl_call scores = tl_call_of(module, first->op), mix = tl_call_of(module, second->op);
  const tl_type *q = tl_in(&scores, 0), *k = tl_in(&scores, 1), *v = tl_in(&mix, 1);
  if (q->dtype != TL_F32 || tl_out(&mix)->dtype != TL_F32 || q->rank < 2 || k->rank < 2 ||
      v->rank < 2)
    return false;
  tl_type rows = *tl_out(&scores), mixed_rows = *tl_out(&mix);
  rows.rank--;
  mixed_rows.rank--;
  return rows.rank - 1 <= TL_RT_BATCH_RANK && tl_same_shape(module, &rows, &mixed_rows) &&
         is_fixed(self, q->dims[q->rank - 1]) && is_fixed(self, v->dims[v->rank - 1]);
}

static void fuse_attention(graph *self, node *second) {
  enum { SOFTMAX_OPS = 5, CLEARING_OPS = 2 };
  tl_module *module = self->module;
  if (!tl_is_operator(module, second->op, TL_MatMul) || second->kind != TL_ANCHOR) return;
  tl_value weights = tl_operand(module, second->op, 0);
  node *softmax = self->node_of[weights.index];
  tl_value plain = tl_before_clearing_nan(module, weights);
  size_t ops = SOFTMAX_OPS + (tl_same_value(plain, weights) ? 0 : CLEARING_OPS);
  node *scores = self->node_of[tl_softmax_input(module, plain).index];
  if (!scores || group_of(softmax) != softmax || softmax->ops != ops) return;
  if (softmax->post_dominator != second || !scores->post_dominator) return;
  if (tl_users_of(&self->users, weights).count != 1) return;
  if (tl_users_of(&self->users, scores->value).count != 2) return;
  /* The scores come from a product and its epilogue, and not from another attention. */
  const node *producer = group_of(scores);
  if (!producer->anchor || producer->reduces_rows) return;
  if (!suit_attention(self, producer->anchor, second)) return;
  merge(softmax, second);
  merge(scores, second);
}

static void group_function(graph *self, tl_region body, int level) {
  self->nodes.count = 0;
  add_nodes(self, body);
  link_nodes(self);
  find_post_dominators(self);
  if (level >= 2) fuse_round(self, fuses_as_epilogue);
  if (level >= 3) fuse_round(self, fuses_by_rows);
  if (level >= 1) fuse_round(self, fuses_into_consumer);
  for (size_t i = 0; i < self->nodes.count && level >= 3; i++) {
    fuse_attention(self, &self->nodes.items[i]);
  }
  for (size_t i = 0; i < self->nodes.count; i++) {
    node *member = &self->nodes.items[i];
    tl_set_fact(self->module, &tl_group_fact, member->value.index,
                TL_COPY(&self->module->arena, &group_of(member)->value, 1));
  }
}

bool tl_group_ops(tl_module *module, const tl_pass_options *options) {
  tl_context *context = module->context;
  int level = options->argument ? options->argument[0] - '0' : 3;
  graph self = {.module = module,
                .users = tl_find_users(module, module->top),
                .node_of = tl_alloc(context, module->values.count, sizeof(node *))};
  TL_EACH_OP (module, module->top, def) {
    tl_enter_region(module, tl_region_of(module, def, 0));
    group_function(&self, tl_region_of(module, def, 0), level);
    tl_leave_scope(module->analyzer);
  }
  tl_users_free(module, &self.users);
  tl_free(context, self.node_of);
  TL_LIST_FREE(context, &self.nodes);
  TL_LIST_FREE(context, &self.path);
  return true;
}
