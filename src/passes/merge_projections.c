/* merge-projections: products of one input with several constant matrices, such as the queries,
 * keys and values of attention, become one product and slices of it.
 *
 * It takes only those whose results are next moved, since the slices then cost nothing, and no work
 * is lost that could have been an epilogue. */
#include "ir/regions.h"
#include "ir/users.h"
#include "passes/forward_rewrite.h"
#include "passes/passes.h"

enum { MOST_MERGED = 8 };

typedef struct {
  tl_value weights, bias; /* there may be no bias */
  tl_value result;
  tl_expr width;
} projection;

typedef struct {
  tl_module *module;
  tl_users users;
} merger;

/* Takes in the only user of the result, if that adds a constant list to its rows. */
static void take_bias(merger *self, projection *found) {
  tl_module *module = self->module;
  tl_user_list users = tl_users_of(&self->users, found->result);
  if (users.count != 1 || !tl_is_operator(module, users.ops[0], TL_Add)) return;
  bool is_first = tl_same_value(tl_operand(module, users.ops[0], 0), found->result);
  tl_value bias = tl_operand(module, users.ops[0], is_first);
  const tl_tensor *list = tl_constant_of(module, bias);
  if (!list || list->rank != 1 || !tl_is_int(module->analyzer, found->width, list->shape[0]))
    return;
  found->bias = bias;
  found->result = tl_result(module, users.ops[0], 0);
}

static bool is_only_moved(merger *self, tl_value value) {
  tl_user_list users = tl_users_of(&self->users, value);
  for (size_t i = 0; i < users.count; i++) {
    const tl_operator *row = tl_row_of(self->module, users.ops[i]);
    if (!row || !row->formula || row->fusion != TL_INJECTIVE) return false;
  }
  return users.count > 0;
}

/* Shared weights are left alone, since merging would store them twice. */
static bool as_projection(merger *self, tl_op op, projection *out) {
  tl_module *module = self->module;
  if (!tl_is_operator(module, op, TL_MatMul) || !tl_is_offered(module, op)) return false;
  *out = (projection){tl_operand(module, op, 1), .result = tl_result(module, op, 0)};
  const tl_tensor *weights = tl_constant_of(module, out->weights);
  if (!weights || weights->rank != 2 || weights->dtype != TL_F32 ||
      tl_users_of(&self->users, out->weights).count != 1)
    return false;
  out->width = tl_int(module->analyzer, weights->shape[1]);
  take_bias(self, out);
  return is_only_moved(self, out->result);
}

/* Adding -0 changes no number. */
static tl_value bias_of(tl_call *call, const projection *part) {
  if (part->bias.index) return tl_emit_known(call, part->bias);
  return tl_emit_expand(call, tl_emit_number(call, part->weights, -0.0), &part->width, 1);
}

static tl_value side_by_side(tl_call *call, const tl_value *values, size_t count) {
  tl_attr axis = tl_int_attr(call->module, "axis", -1);
  return tl_emit(call, TL_Concat,
                 (tl_op_parts){.operand_count = count, .operands = values, TL_ATTRS(axis)});
}

/* The constants are made anew, since some are defined only after the first product. */
static void merge(tl_call *first, const projection *parts, size_t count) {
  tl_value values[MOST_MERGED];
  bool has_bias = false;
  for (size_t i = 0; i < count; i++) {
    values[i] = tl_emit_known(first, parts[i].weights);
    has_bias |= parts[i].bias.index != 0;
  }
  tl_value weights = side_by_side(first, values, count);
  tl_value whole = TL_EMIT(first, MatMul, tl_arg_value(first, 0), weights);
  if (has_bias) {
    for (size_t i = 0; i < count; i++) values[i] = bias_of(first, &parts[i]);
    tl_value bias = side_by_side(first, values, count);
    whole = TL_EMIT(first, Add, whole, bias);
  }
  tl_expr begin = tl_int(first->analyzer, 0);
  for (size_t i = 0; i < count; i++) {
    tl_expr end = tl_add(first->analyzer, begin, parts[i].width);
    tl_value slice = tl_emit_slice(first, whole, tl_out(first)->rank - 1, begin, end);
    tl_replace(first->module, parts[i].result, slice);
    begin = end;
  }
}

/* Works at the first user of an input that is a projection, and takes those of its region. */
static void visit(void *user, tl_op op) {
  merger *self = user;
  tl_module *module = self->module;
  projection parts[MOST_MERGED];
  if (!as_projection(self, op, parts)) return;
  tl_user_list users = tl_users_of(&self->users, tl_operand(module, op, 0));
  size_t count = 0;
  for (size_t i = 0; i < users.count && count < MOST_MERGED; i++) {
    tl_op other = users.ops[i];
    if (!as_projection(self, other, &parts[count])) continue;
    if (!count && other.index != op.index) return;
    count += tl_parent(module, other).index == tl_parent(module, op).index;
  }
  tl_call call = tl_call_of(module, op);
  if (count > 1) merge(&call, parts, count);
}

bool tl_merge_projections(tl_module *module, const tl_pass_options *options) {
  (void)options;
  merger self = {module, tl_find_users(module, module->top)};
  tl_walk_in_context(module, module->top, visit, &self);
  tl_users_free(module, &self.users);
  return true;
}
