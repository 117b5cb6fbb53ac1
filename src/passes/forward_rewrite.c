/* Each region takes two walks. The first applies the rules, and notes which values are still used.
 * The second goes backward, realises those, and erases the operators whose work was pending. So
 * work is realised while the Analyzer knows only what holds where the value is defined. */
#include "passes/forward_rewrite.h"

#include "base/map.h"
#include "ir/regions.h"
#include "ops/attributes.h"

typedef struct {
  tl_pending pending;
  bool is_needed;
} deferred;

typedef struct {
  tl_module *module;
  const tl_rewrite_rule *rules[TL_OPERATOR_COUNT];
  tl_context_of *context_of;
  void *user;
  TL_LIST(deferred) deferred;
  tl_map deferred_of; /* by value, counted from 1 */
  TL_LIST(tl_pending) args;
  tl_op_list informers; /* each has a scope of the Analyzer open, with what holds after it */
} rewriter;

static deferred *find(const rewriter *self, tl_value value) {
  uint32_t found = tl_map_get(&self->deferred_of, value.index);
  return found ? &self->deferred.items[found - 1] : NULL;
}

static void need(const rewriter *self, tl_value value) {
  deferred *found = find(self, value);
  if (found) found->is_needed = true;
}

static void need_operands(const rewriter *self, tl_op op) {
  for (size_t i = 0; i < tl_parts(self->module, op).operand_count; i++) {
    need(self, tl_operand(self->module, op, i));
  }
}

/* Notes what the ops between `before` and `op` use. */
static void keep_emitted(const rewriter *self, tl_op before, tl_op op) {
  const tl_module *module = self->module;
  for (op = tl_previous(module, op); op.index != before.index; op = tl_previous(module, op)) {
    need_operands(self, op);
  }
}

/* A user's rule may give anything, so this checks what can be checked without a proof. */
static bool can_replace(tl_module *module, tl_op op, tl_value value) {
  if (!value.index || value.index >= module->values.count) return false;
  value = tl_resolve(module, value);
  const tl_type *given = tl_type_of(module, value);
  const tl_type *wanted = tl_type_of(module, tl_result(module, op, 0));
  if (!given || tl_definer(module, value).index == op.index) return false;
  for (int axis = 0; axis < wanted->rank && given->rank == wanted->rank; axis++) {
    int64_t a, b;
    if (!given->dims[axis].index) return false;
    if (tl_as_int(module->analyzer, given->dims[axis], &a) &&
        tl_as_int(module->analyzer, wanted->dims[axis], &b) && a != b) {
      return false;
    }
  }
  return given->dtype == wanted->dtype && given->rank == wanted->rank;
}

static void replace(tl_module *module, tl_op op, tl_value value) {
  tl_replace(module, tl_result(module, op, 0), value);
  tl_erase(module, op);
}

static tl_rewrite rewrite_of(const rewriter *self, tl_op op) {
  return (tl_rewrite){tl_call_of(self->module, op), .user = self->user};
}

bool tl_is_offered(tl_module *module, tl_op op) {
  return tl_has_plain_types(module, op) && tl_parts(module, op).result_count == 1 &&
         !tl_effects(module, op);
}

static const tl_rewrite_rule *rule_for(const rewriter *self, tl_op op) {
  if (tl_code(self->module, op) != TL_OP_OPERATOR) return NULL;
  const tl_rewrite_rule *rule = self->rules[tl_parts(self->module, op).variant];
  return rule && tl_is_offered(self->module, op) ? rule : NULL;
}

/* Whether a rule took the op. */
static bool apply_rule(rewriter *self, tl_op op) {
  tl_module *module = self->module;
  const tl_rewrite_rule *rule = rule_for(self, op);
  if (!rule) return false;
  self->args.count = 0;
  for (size_t i = 0; i < tl_parts(module, op).operand_count; i++) {
    tl_value operand = tl_operand(module, op, i);
    bool is_sealed = tl_get_fact(module, &tl_stop_fusion_fact, operand.index);
    const deferred *found = is_sealed ? NULL : find(self, operand);
    TL_PUSH(module->context, &self->args, found ? found->pending : (tl_pending){.value = operand});
  }
  tl_rewrite rewrite = rewrite_of(self, op);
  rewrite.args = self->args.items;
  rewrite.context = self->context_of ? self->context_of(self->user, op) : NULL;
  tl_op before = tl_previous(module, op);
  tl_pending result = rule->apply(&rewrite);
  keep_emitted(self, before, op);
  if (result.realise && result.value.index) {
    TL_PUSH(module->context, &self->deferred, (deferred){.pending = result});
    tl_map_put(module->context, &self->deferred_of, tl_result(module, op, 0).index,
               (uint32_t)self->deferred.count);
    return true;
  }
  if (!can_replace(module, op, result.value)) return false;
  replace(module, op, result.value);
  return true;
}

static void realise_if_needed(rewriter *self, tl_op op) {
  tl_module *module = self->module;
  const deferred *found = find(self, tl_result(module, op, 0));
  if (!found) return;
  if (!found->is_needed) {
    tl_erase(module, op);
    return;
  }
  tl_rewrite rewrite = rewrite_of(self, op);
  tl_op before = tl_previous(module, op);
  tl_value realised = found->pending.realise(&rewrite, &found->pending);
  keep_emitted(self, before, op);
  if (can_replace(module, op, realised)) {
    need(self, realised);
    replace(module, op, realised);
  } else {
    need_operands(self, op);
  }
}

static bool may_inform(const tl_module *module, tl_op op) {
  tl_opcode code = tl_code(module, op);
  return code == TL_OP_CHECK || code == TL_OP_MATCH_CAST || code == TL_OP_DATAFLOW;
}

static void rewrite_region(rewriter *self, tl_region region) {
  tl_module *module = self->module;
  tl_enter_region(module, region);
  TL_EACH_OP (module, region, op) {
    if (apply_rule(self, op)) continue;
    need_operands(self, op);
    for (size_t i = 0; i < tl_parts(module, op).region_count; i++) {
      rewrite_region(self, tl_region_of(module, op, i));
    }
    if (!may_inform(module, op)) continue;
    tl_enter_scope(module->analyzer);
    tl_assume_after(module, op);
    TL_PUSH(module->context, &self->informers, op);
  }
  for (size_t i = 0; i < tl_yield_count(module, region); i++) {
    need(self, tl_yield(module, region, i));
  }
  TL_EACH_OP_REVERSED (module, region, op) {
    if (self->informers.count && TL_LAST(&self->informers).index == op.index) {
      self->informers.count--;
      tl_leave_scope(module->analyzer);
    }
    realise_if_needed(self, op);
  }
  tl_leave_scope(module->analyzer);
}

void tl_rewrite_forward(tl_module *module, const char *attribute, tl_context_of *context_of,
                        void *user) {
  rewriter self = {module, .context_of = context_of, .user = user};
  for (tl_operator_id id = 0; id < TL_OPERATOR_COUNT; id++) {
    self.rules[id] = tl_operator_attribute(module, id, attribute);
  }
  TL_EACH_OP (module, module->top, def) rewrite_region(&self, tl_region_of(module, def, 0));
  TL_LIST_FREE(module->context, &self.deferred);
  TL_LIST_FREE(module->context, &self.args);
  TL_LIST_FREE(module->context, &self.informers);
  tl_map_free(module->context, &self.deferred_of);
}

void tl_offer_rule(tl_module *module, tl_operator_id id, const char *attribute,
                   const tl_rewrite_rule *rule) {
  if (tl_operator_attribute(module, id, attribute)) return;
  tl_set_operator_attribute(module, id, attribute, rule);
}
