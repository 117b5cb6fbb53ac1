/* drop-clamps: removes each Clip, Relu, Min, Max and Where that the ranges of its operands show to
 * give one of them back unchanged, NaN included. */
#include "analysis/analyses.h"
#include "ops/table.h"
#include "passes/passes.h"
#include "passes/splice.h"

static bool chooses(const tl_module *module, tl_op op) {
  static const tl_operator_id ids[] = {TL_Clip, TL_Relu, TL_Min, TL_Max, TL_Where};
  for (size_t i = 0; i < TL_COUNT(ids); i++) {
    if (tl_is_operator(module, op, ids[i])) return true;
  }
  return false;
}

typedef struct {
  tl_module *module;
  tl_flow *flow;
  tl_value *chosen; /* by op */
} dropper;

static void judge(void *user, tl_op op) {
  const dropper *self = user;
  tl_value operand;
  if (!chooses(self->module, op)) return;
  tl_span_by_formula(self->flow, op, &operand);
  if (!operand.index) return;
  const tl_type *type = tl_type_of(self->module, operand);
  const tl_type *wanted = tl_type_of(self->module, tl_result(self->module, op, 0));
  if (type->dtype == wanted->dtype && tl_same_shape(self->module, type, wanted)) {
    self->chosen[op.index] = operand;
  }
}

bool tl_drop_clamps(tl_module *module, const tl_pass_options *options) {
  (void)options;
  tl_op_list ops = {0};
  tl_nested_ops(module, module->top, &ops);
  size_t first = 0;
  while (first < ops.count && !chooses(module, ops.items[first])) first++;
  if (first < ops.count) {
    dropper self = {module, tl_solved_flow(module, 0), NULL};
    self.chosen = TL_NEW(&self.flow->arena, tl_value, module->ops.count);
    tl_add_element_ranges(self.flow);
    tl_solve(self.flow->solver);
    tl_walk_in_context(module, module->top, judge, &self);
    for (size_t i = first; i < ops.count; i++) {
      tl_value chosen = self.chosen[ops.items[i].index];
      if (chosen.index) tl_remove_copy(module, ops.items[i], chosen);
    }
    tl_free_flow(self.flow);
  }
  TL_LIST_FREE(module->context, &ops);
  return true;
}
