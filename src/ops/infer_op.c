/* Types one operator, from its row. */
#include "ir/regions.h"
#include "ops/compose.h"
#include "ops/symbolic.h"

static void check_signature(tl_call *call) {
  const tl_operator *row = call->row;
  tl_op_parts parts = tl_parts(call->module, call->op);
  if (parts.operand_count > row->max_inputs) {
    tl_reject(call, "it has %zu inputs, but takes at most %zu", parts.operand_count,
              row->max_inputs);
  }
  if (!parts.result_count || parts.result_count > row->max_results) {
    tl_reject(call, "it cannot have %zu outputs", parts.result_count);
  }
  for (size_t i = 0; i < row->min_inputs; i++) tl_in(call, i);
  /* Ignoring an attribute could give a wrong result. */
  for (size_t i = 0; i < parts.attr_count; i++) {
    const char *name = parts.attrs[i].name;
    if (!tl_understands(row, name)) tl_reject(call, "unsupported attribute '%s'", name);
  }
  if (row->min_inputs && row->takes != TL_TAKES_SEQUENCE) tl_require_dtype(call, 0, row->takes);
}

static void set_effects(tl_call *call, int effects) {
  if (effects || tl_effects(call->module, call->op))
    tl_set_number_fact(call->module, &tl_effects_fact, call->op.index, effects);
}

static void infer_composition(tl_call *call) {
  tl_module *module = call->module;
  call->region = tl_new_region(module);
  const tl_value *results = tl_compose(call);
  for (size_t i = 0; i < tl_out_count(call); i++) {
    if (!results[i].index) tl_reject(call, "unsupported output %zu", i);
    tl_value result = tl_result(module, call->op, i);
    tl_set_type(module, result, tl_type_of(module, results[i]));
    tl_set_fact(module, &tl_symbolic_fact, result.index,
                tl_get_fact(module, &tl_symbolic_fact, results[i].index));
    tl_set_fact(module, &tl_constant_fact, result.index, tl_constant_of(module, results[i]));
  }
  int effects = TL_PURE;
  TL_EACH_OP (module, call->region, part) effects |= tl_effects(module, part);
  set_effects(call, effects);
  tl_erase_region(module, call->region);
}

void tl_infer_within(const tl_call *outer, tl_op op) {
  tl_call call = tl_call_of(outer->module, op);
  call.def = outer->def;
  call.site = outer->site;
  call.rejected = outer->rejected;
  check_signature(&call);
  if (call.row->composition) {
    infer_composition(&call);
    return;
  }
  if (call.row->routine) {
    call.row->type_rule(&call);
    set_effects(&call, call.row->routine->effects);
    return;
  }
  if (tl_out_count(&call) > 1) tl_reject(&call, "unsupported output 1");
  call.row->type_rule(&call);
  if (call.rejected && tl_parts(call.module, op).attr_count) tl_try_formula(&call);
  tl_infer_symbolic(&call);
}

bool tl_infer_op(tl_module *module, tl_op def, tl_op op) {
  jmp_buf rejected;
  if (setjmp(rejected)) return false;
  tl_infer_within(&(tl_call){.module = module, .def = def, .site = op, .rejected = &rejected}, op);
  return true;
}
