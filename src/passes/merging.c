#include "passes/merging.h"

typedef struct {
  tl_merge_for *merge_for;
  tl_users users;
  int opset;
} merger;

static tl_pending apply(tl_rewrite *rewrite) {
  const merger *self = rewrite->user;
  tl_call *call = &rewrite->call;
  /* Where nothing runs, everything is proved. */
  if (tl_proves(call->analyzer, tl_bool(call->analyzer, false))) return (tl_pending){0};
  tl_merge *merge = self->merge_for((tl_operator_id)tl_parts(call->module, call->op).variant);
  return (tl_pending){.value = merge(rewrite)};
}

void tl_run_merges(tl_module *module, const tl_pass_options *options, tl_merge_for *merge_for) {
  static const tl_rewrite_rule rule = {apply};
  for (tl_operator_id id = 0; id < TL_OPERATOR_COUNT; id++) {
    if (merge_for(id)) tl_offer_rule(module, id, options->pass->name, &rule);
  }
  merger self = {merge_for, tl_find_users(module, module->top), options->opset};
  tl_rewrite_forward(module, options->pass->name, NULL, &self);
  tl_users_free(module, &self.users);
}

int tl_target_opset(const tl_rewrite *rewrite) {
  const merger *self = rewrite->user;
  return self->opset ? self->opset : rewrite->call.version;
}

tl_call tl_producer(tl_call *call, size_t input) {
  tl_op op = tl_definer(call->module, tl_arg_value(call, input));
  return tl_is_offered(call->module, op) ? tl_call_of(call->module, op) : (tl_call){0};
}

const tl_users *tl_merged_users(const tl_rewrite *rewrite) {
  const merger *self = rewrite->user;
  return &self->users;
}

tl_call tl_sole_producer(const tl_rewrite *rewrite, tl_call *call, size_t input) {
  tl_value value = tl_arg_value(call, input);
  bool is_near = tl_home(call->module, value).index == tl_parent(call->module, call->op).index;
  bool is_sole = tl_users_of(tl_merged_users(rewrite), value).count == 1;
  return is_near && is_sole ? tl_producer(call, input) : (tl_call){0};
}

tl_value tl_emit_merged(tl_rewrite *rewrite, tl_operator_id id, tl_op_parts parts) {
  return tl_emit_in(&rewrite->call, tl_target_opset(rewrite), id, parts);
}

tl_op tl_with_operand(const tl_call *model, size_t input, tl_value value) {
  tl_op_parts parts = tl_parts(model->module, model->op);
  tl_op op = tl_new_op(model->module, &parts);
  tl_set_operand(model->module, op, input, value);
  return op;
}

tl_value tl_emit_numbers(tl_call *call, const int64_t *numbers, size_t count) {
  return tl_emit_constant(call, &(tl_tensor){TL_I64, 1, (int64_t[]){(int64_t)count}, numbers});
}
