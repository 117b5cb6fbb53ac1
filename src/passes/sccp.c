/* sccp: uses what reachability, ranges and the contents of references prove together. An int or a
 * bool with one possible value becomes that literal, a branch that always goes one way becomes that
 * side, and a `load` becomes the value last stored. Loops that never start and checks that never
 * fail go. What this leaves unused is for dce. */
#include "analysis/analyses.h"
#include "ir/ints.h"
#include "ir/source.h"
#include "passes/passes.h"
#include "passes/splice.h"

typedef struct {
  tl_module *module;
  tl_flow *flow;
  tl_value *held; /* by op: what a load gives */
} rewriter;

/* None unless the value is an int or a bool that is always the same. */
static tl_expr literal_for(const rewriter *self, tl_value value) {
  uint32_t slot = self->flow->slot_of[value.index];
  tl_slot_info info = self->flow->slots.items[slot];
  tl_int_range range = tl_range_in(self->flow, slot);
  int64_t number = range.bounds.low;
  if (!info.value.index || !range.occurs || number != range.bounds.high) return (tl_expr){0};
  if (info.kind == TL_TYPE_BOOL) return tl_bool(self->module->analyzer, number);
  bool is_exact = info.kind == TL_TYPE_INT && number > INT64_MIN && number < INT64_MAX;
  return is_exact ? tl_int(self->module->analyzer, number) : (tl_expr){0};
}

static void replace_by_literal(const rewriter *self, tl_value value, tl_region region, tl_op next) {
  tl_module *module = self->module;
  tl_expr literal = literal_for(self, value);
  if (!literal.index) return;
  tl_op op = tl_new_index(module, literal);
  if (next.index) tl_copy_origin(module, next, op);
  tl_place_in(module, region, next, op);
  tl_replace(module, value, tl_result(module, op, 0));
}

/* A signature cannot mention a literal that stands in the body. */
static bool signature_mentions_params(tl_module *module, tl_op op, tl_region region) {
  tl_value_list mentions = {0};
  tl_all_mentions(module, op, &mentions);
  bool found = false;
  for (size_t i = 0; i < mentions.count; i++) {
    found |= tl_home(module, mentions.items[i]).index == region.index;
  }
  TL_LIST_FREE(module->context, &mentions);
  return found;
}

static void rewrite_op(const rewriter *self, tl_op op);

static void rewrite_region(const rewriter *self, tl_op op, tl_region region) {
  tl_module *module = self->module;
  TL_EACH_OP (module, region, inner) rewrite_op(self, inner);
  size_t count = tl_param_count(module, region);
  if (!count || signature_mentions_params(module, op, region)) return;
  for (size_t i = tl_computed_params(module, op, region); i < count; i++) {
    replace_by_literal(self, tl_param(module, region, i), region, tl_first(module, region));
  }
}

static bool is_only(const rewriter *self, tl_op op, bool outcome) {
  uint32_t test = self->flow->ops[op.index].slot;
  return tl_may_be(self->flow, test, outcome) && !tl_may_be(self->flow, test, !outcome);
}

/* Returns whether the op is gone. */
static bool remove_op(const rewriter *self, tl_op op) {
  tl_module *module = self->module;
  tl_opcode code = tl_code(module, op);
  if (code == TL_OP_IF && (is_only(self, op, true) || is_only(self, op, false))) {
    tl_take_region(module, op, is_only(self, op, false));
  } else if (code == TL_OP_LOOP && is_only(self, op, false)) {
    tl_skip_loop(module, op);
  } else if (code == TL_OP_CHECK && is_only(self, op, true)) {
    tl_erase(module, op);
  } else if (self->held[op.index].index) {
    tl_remove_copy(module, op, self->held[op.index]);
  } else {
    return false;
  }
  return true;
}

static void rewrite_op(const rewriter *self, tl_op op) {
  tl_module *module = self->module;
  tl_op_parts parts = tl_parts(module, op);
  for (size_t i = 0; i < parts.region_count; i++) {
    if (tl_runs(self->flow, parts.regions[i])) rewrite_region(self, op, parts.regions[i]);
  }
  if (remove_op(self, op) || parts.code == TL_OP_MATCH_CAST) return;
  for (size_t i = 0; i < parts.result_count; i++) {
    tl_value result = tl_result(module, op, i);
    tl_expr literal = literal_for(self, result);
    if (parts.code != TL_OP_INDEX) {
      replace_by_literal(self, result, tl_parent(module, op), op);
    } else if (literal.index) {
      tl_set_exprs(module, op, &literal, 1);
    }
  }
}

static void find_held(const rewriter *self) {
  tl_module *module = self->module;
  for (size_t i = 1; i < self->flow->points.count; i++) {
    tl_op op = self->flow->points.items[i].op;
    if (tl_code(module, op) != TL_OP_READ_REF) continue;
    tl_value held = tl_held_at(self->flow, op);
    if (held.index && tl_encloses(module, tl_home(module, held), tl_parent(module, op))) {
      self->held[op.index] = held;
    }
  }
}

bool tl_sccp(tl_module *module, const tl_pass_options *options) {
  (void)options;
  rewriter self = {module, tl_solved_flow(module, 0), NULL};
  self.held = TL_NEW(&self.flow->arena, tl_value, module->ops.count);
  find_held(&self);
  TL_EACH_OP (module, module->top, def) rewrite_op(&self, def);
  tl_free_flow(self.flow);
  return true;
}
