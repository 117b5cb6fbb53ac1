/* fold-constant: computes what needs no input, and states shape arithmetic as index expressions, so
 * that none is left as work on tensors. */
#include "interp/interp.h"
#include "ir/regions.h"
#include "ops/compose.h"
#include "passes/passes.h"

enum { SMALL = 1 << 12 };

/* Folding must not grow the weights, as an Expand or a Tile would. */
static int64_t most_elements(tl_module *module, tl_op op) {
  /* A transposed matrix is read through its strides when it is packed, which saves a copy. */
  bool is_matrix = tl_type_of(module, tl_result(module, op, 0))->rank == 2;
  if (is_matrix && tl_is_operator(module, op, TL_Transpose)) return SMALL;
  int64_t total = SMALL;
  for (size_t i = 0; i < tl_parts(module, op).operand_count; i++) {
    const tl_tensor *operand = tl_constant_of(module, tl_operand(module, op, i));
    if (operand) total += tl_element_count(operand);
  }
  return total;
}

static tl_value known_value(tl_call *call, tl_value value) {
  tl_module *module = call->module;
  const tl_tensor *constant = tl_constant_of(module, value);
  const tl_symbolic *symbolic = tl_get_fact(module, &tl_symbolic_fact, value.index);
  if (constant) {
    tl_op op = tl_new_constant(module, constant);
    tl_insert_before(module, call->op, op);
    return tl_result(module, op, 0);
  }
  if (!symbolic || tl_is_operator(module, call->op, TL_IndexTensor)) return (tl_value){0};
  return tl_emit_indices(call, tl_type_of(module, value), symbolic->elements, symbolic->count);
}

static void fold(void *user, tl_op op) {
  tl_module *module = user;
  if (tl_code(module, op) != TL_OP_OPERATOR) return;
  if (!tl_constant_of(module, tl_result(module, op, 0)) &&
      tl_can_fold(module, op, most_elements(module, op))) {
    tl_fold(module, op);
  }
  tl_call call = tl_call_of(module, op);
  for (size_t i = 0; i < tl_out_count(&call); i++) {
    tl_value result = tl_result(module, op, i), known = known_value(&call, result);
    if (known.index) tl_replace(module, result, known);
  }
}

bool tl_fold_constant(tl_module *module, const tl_pass_options *options) {
  (void)options;
  tl_walk_in_context(module, module->top, fold, module);
  return true;
}
