/* direct-calls: a call of a function value that can only be one definition calls that by name. */
#include "analysis/analyses.h"
#include "passes/passes.h"

static void make_direct(const tl_flow *flow, tl_op apply) {
  tl_module *module = flow->module;
  tl_targets callees = tl_called_by(flow, apply);
  tl_op def = callees.ops[0];
  if (callees.outside || callees.count != 1 || tl_code(module, def) != TL_OP_DEF) return;
  tl_op_parts parts = tl_parts(module, apply);
  if (tl_dim_count(module, def) || tl_condition_count(module, def)) return;
  if (tl_input_count(module, def) + 1 != parts.operand_count) return;
  tl_attr callee = tl_string_attr(module, "callee", tl_function_name(module, def));
  tl_change_op(module, apply,
               &(tl_op_parts){TL_OP_CALL, .operand_count = parts.operand_count - 1,
                              .operands = parts.operands + 1, .attr_count = 1, .attrs = &callee});
}

bool tl_direct_calls(tl_module *module, const tl_pass_options *options) {
  (void)options;
  tl_flow *flow = tl_solved_flow(module, 0);
  for (size_t i = 1; i < flow->points.count; i++) {
    tl_op op = flow->points.items[i].op;
    if (tl_code(module, op) == TL_OP_APPLY) make_direct(flow, op);
  }
  tl_free_flow(flow);
  return true;
}
