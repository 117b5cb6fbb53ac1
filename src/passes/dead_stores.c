/* dead-stores: removes each `store` whose value nothing can read. */
#include "analysis/analyses.h"
#include "ir/users.h"
#include "passes/passes.h"

/* A literal has no place of its own in the text, so it goes with its only use. */
static void drop_literal(tl_module *module, const tl_users *users, tl_value value) {
  tl_op op = tl_definer(module, value);
  int64_t number;
  bool is_literal = tl_code(module, op) == TL_OP_CONSTANT ||
                    (tl_code(module, op) == TL_OP_INDEX &&
                     tl_as_int(module->analyzer, tl_expr_of(module, op, 0), &number));
  if (is_literal && !tl_var_of(module, value).index && tl_users_of(users, value).count == 1) {
    tl_erase(module, op);
  }
}

bool tl_dead_stores(tl_module *module, const tl_pass_options *options) {
  (void)options;
  tl_flow *flow = tl_solved_flow(module, 0);
  tl_analysis *readable = tl_add_readable(flow);
  tl_solve(flow->solver);
  tl_op_list dead = {0};
  for (size_t i = 1; i < flow->points.count; i++) {
    tl_op op = flow->points.items[i].op;
    if (tl_code(module, op) != TL_OP_WRITE_REF || !tl_runs(flow, tl_parent(module, op))) continue;
    if (!tl_may_be_read(flow, readable, op)) TL_PUSH(module->context, &dead, op);
  }
  tl_free_flow(flow);
  /* A store's result is the empty tuple, which is made anew only if it is used. */
  tl_users users = tl_find_users(module, module->top);
  for (size_t i = 0; i < dead.count; i++) {
    drop_literal(module, &users, tl_operand(module, dead.items[i], 1));
    if (tl_users_of(&users, tl_result(module, dead.items[i], 0)).count) {
      tl_change_op(module, dead.items[i], &(tl_op_parts){.code = TL_OP_TUPLE});
    } else {
      tl_erase(module, dead.items[i]);
    }
  }
  tl_users_free(module, &users);
  TL_LIST_FREE(module->context, &dead);
  return true;
}
