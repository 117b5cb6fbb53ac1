#include "passes/fold.h"

#include "interp/interp.h"
#include "ir/ints.h"
#include "ops/compose.h"
#include "ops/symbolic.h"
#include "passes/splice.h"

enum { SMALL = 1 << 12 };

static tl_truth truth_of(tl_module *module, tl_expr condition) {
  int64_t holds;
  if (tl_as_int(module->analyzer, condition, &holds)) return holds ? TL_TRUE : TL_FALSE;
  return tl_decide(module->analyzer, tl_unfold(module, condition));
}

static tl_folded replaced_by(tl_module *module, tl_op op, tl_value value) {
  tl_remove_copy(module, op, value);
  return TL_OP_REPLACED;
}

/* Folding must not grow the weights, as an Expand or a Tile would. */
static int64_t most_elements(tl_module *module, tl_op op) {
  /* Weights stay packed, unless that was only for the file. */
  if (tl_is_operator(module, op, TL_UnpackBits))
    return tl_find_attr(module, op, "early") ? INT64_MAX : 0;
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

static bool is_known(const tl_module *module, tl_op op, tl_value result) {
  if (tl_type_of(module, result)->kind != TL_TYPE_TENSOR) return false;
  return tl_constant_of(module, result) || (!tl_is_operator(module, op, TL_IndexTensor) &&
                                            tl_get_fact(module, &tl_symbolic_fact, result.index));
}

/* A reshaped constant is the same bytes. */
static void share_elements(tl_module *module, tl_op op) {
  tl_value result = tl_result(module, op, 0);
  const tl_type *type = tl_type_of(module, result);
  int64_t *shape = TL_NEW(&module->arena, int64_t, (size_t)type->rank), count;
  tl_fixed_shape(module, type, shape, &count);
  tl_tensor tensor = {type->dtype, type->rank, shape,
                      tl_constant_of(module, tl_operand(module, op, 0))->data};
  tl_set_fact(module, &tl_constant_fact, result.index, TL_COPY(&module->arena, &tensor, 1));
}

/* Whether the op is an IndexTensor of whose elements no more is known than its fact says. */
static bool is_settled_list(tl_module *module, tl_op op) {
  const tl_symbolic *known = tl_get_fact(module, &tl_symbolic_fact, tl_result(module, op, 0).index);
  bool is_settled = known && tl_is_operator(module, op, TL_IndexTensor);
  for (size_t i = 0; is_settled && i < known->count; i++) {
    is_settled =
        tl_same(tl_simplify(module->analyzer, tl_expr_of(module, op, i)), known->elements[i]);
  }
  return is_settled;
}

static void compute(tl_folder *self, tl_op op) {
  tl_module *module = self->module;
  tl_call call = tl_call_of(module, op);
  bool folds = self->file ? tl_fits_in_file(self->file, op) && tl_can_fold(module, op, INT64_MAX)
                          : tl_can_fold(module, op, most_elements(module, op));
  if (folds) {
    if (call.row->formula == tl_reshape_formula) {
      share_elements(module, op);
      return;
    }
    tl_fold(module, op, self->file ? self->file->options->spill : NULL);
    const tl_tensor *result = tl_constant_of(module, tl_result(module, op, 0));
    if (result) self->elements += tl_element_count(result);
  } else if (call.row->formula && !is_settled_list(module, op)) {
    /* More may be known of its operands than when it was typed. */
    tl_infer_symbolic(&call);
  }
}

/* Shape arithmetic becomes index expressions, so that none is left as work on tensors. */
static tl_folded fold_operator(tl_folder *self, tl_op op) {
  tl_module *module = self->module;
  if (!tl_has_plain_types(module, op)) return TL_OP_STAYS;
  if (self->file && !tl_may_fold_in_file(self->file, op)) return TL_OP_STAYS;
  if (!tl_constant_of(module, tl_result(module, op, 0))) compute(self, op);
  size_t count = tl_parts(module, op).result_count;
  for (size_t i = 0; i < count; i++) {
    if (!is_known(module, op, tl_result(module, op, i))) return TL_OP_STAYS;
  }
  tl_call call = tl_call_of(module, op);
  for (size_t i = 0; i < count; i++) {
    tl_value result = tl_result(module, op, i);
    tl_replace(module, result, tl_emit_known(&call, result));
  }
  if (self->file) tl_note_folded(self->file, op);
  tl_erase(module, op);
  return TL_OP_REPLACED;
}

static tl_folded fold_index(tl_folder *self, tl_op op) {
  tl_module *module = self->module;
  tl_expr expr = tl_expr_of(module, op, 0);
  tl_value named = tl_named_by(module, expr);
  int64_t number;
  if (named.index && tl_same(tl_expr_for(module, named), expr))
    return replaced_by(module, op, named);
  if (tl_as_int(module->analyzer, expr, &number)) {
    tl_clone_as_expr(&self->known, tl_result(module, op, 0), expr);
  }
  return TL_OP_STAYS;
}

static tl_folded fold_element(tl_module *module, tl_op op) {
  const tl_symbolic *symbolic = tl_symbolic_of(module, tl_operand(module, op, 0));
  int64_t at;
  if (!symbolic || !tl_as_int(module->analyzer, tl_expr_of(module, op, 0), &at)) return TL_OP_STAYS;
  if (at < 0 || (size_t)at >= symbolic->count) return TL_OP_STAYS;
  return replaced_by(module, op,
                     tl_insert_for(module, op, tl_new_index(module, symbolic->elements[at])));
}

static tl_folded fold_field(tl_module *module, tl_op op) {
  tl_op tuple = tl_definer(module, tl_operand(module, op, 0));
  if (tl_code(module, tuple) != TL_OP_TUPLE) return TL_OP_STAYS;
  return replaced_by(module, op, tl_operand(module, tuple, (size_t)tl_parts(module, op).variant));
}

/* Whether a cast of a tensor succeeds. `defined` gets the sizes that its own ints take. */
static tl_truth match(tl_module *module, tl_op cast, tl_cloner *defined) {
  const tl_type *from = tl_type_of(module, tl_operand(module, cast, 0));
  const tl_type *to = tl_type_of(module, tl_result(module, cast, 0));
  if (from->kind != TL_TYPE_TENSOR || to->kind != TL_TYPE_TENSOR) return TL_UNKNOWN;
  if (!tl_is_plain_tensor(from) || to->shape || from->rank != to->rank) return TL_UNKNOWN;
  for (int axis = to->rank; axis--;) {
    tl_value alone = to->dims[axis].index ? tl_named_by(module, to->dims[axis]) : (tl_value){0};
    if (tl_definer(module, alone).index != cast.index) continue;
    tl_clone_as_expr(defined, alone, from->dims[axis]);
  }
  to = tl_clone_type(defined, to);
  tl_truth all = tl_loses_numbers(module, from, to) ? TL_UNKNOWN : TL_TRUE;
  for (int axis = 0; axis < to->rank && all != TL_FALSE; axis++) {
    if (!to->dims[axis].index || tl_same(from->dims[axis], to->dims[axis])) continue;
    tl_truth own = truth_of(module, tl_eq(module->analyzer, from->dims[axis], to->dims[axis]));
    if (own != TL_TRUE) all = own;
  }
  return all;
}

static tl_folded fold_cast(tl_folder *self, tl_op op) {
  tl_module *module = self->module;
  tl_cloner defined = {.module = module};
  tl_truth truth = match(module, op, &defined);
  for (size_t i = 1; i < tl_parts(module, op).result_count && truth == TL_TRUE; i++) {
    tl_value dim = tl_result(module, op, i);
    tl_expr size = tl_clone_expr(&defined, tl_variable_for(module, dim));
    tl_value stated = tl_insert_for(module, op, tl_new_index(module, size));
    tl_replace(module, dim, stated);
    tl_clone_as_expr(&self->known, stated, size);
  }
  tl_cloner_free(&defined);
  if (truth != TL_TRUE) return truth == TL_FALSE ? TL_OP_FAILS : TL_OP_STAYS;
  tl_replace(module, tl_result(module, op, 0), tl_operand(module, op, 0));
  tl_erase(module, op);
  return TL_OP_REPLACED;
}

static tl_folded fold_check(tl_module *module, tl_op op) {
  tl_truth truth = truth_of(module, tl_expr_of(module, op, 0));
  if (truth != TL_TRUE) return truth == TL_FALSE ? TL_OP_FAILS : TL_OP_STAYS;
  tl_erase(module, op);
  return TL_OP_REPLACED;
}

static tl_folded fold_branch(tl_module *module, tl_op op) {
  tl_truth truth = truth_of(module, tl_expr_of(module, op, 0));
  if (truth == TL_UNKNOWN) return TL_OP_STAYS;
  tl_take_region(module, op, truth == TL_FALSE);
  return TL_OP_REPLACED;
}

static tl_folded fold_empty_loop(tl_module *module, tl_op op) {
  tl_expr is_empty = tl_le(module->analyzer, tl_expr_of(module, op, 1), tl_expr_of(module, op, 0));
  if (truth_of(module, is_empty) != TL_TRUE) return TL_OP_STAYS;
  tl_skip_loop(module, op);
  return TL_OP_REPLACED;
}

tl_folded tl_fold_op(tl_folder *folder, tl_op op) {
  tl_module *module = folder->module;
  if (folder->known.exprs.count) tl_substitute_in_op(&folder->known, op);
  switch (tl_code(module, op)) {
  case TL_OP_OPERATOR: return fold_operator(folder, op);
  case TL_OP_INDEX: return fold_index(folder, op);
  case TL_OP_ELEMENT: return fold_element(module, op);
  case TL_OP_COPY: return replaced_by(module, op, tl_operand(module, op, 0));
  case TL_OP_FIELD: return fold_field(module, op);
  case TL_OP_MATCH_CAST: return fold_cast(folder, op);
  case TL_OP_CHECK: return fold_check(module, op);
  case TL_OP_IF: return fold_branch(module, op);
  case TL_OP_LOOP: return fold_empty_loop(module, op);
  default: return TL_OP_STAYS;
  }
}

void tl_fold_outputs(tl_folder *folder, tl_op block) {
  tl_module *module = folder->module;
  tl_region body = tl_region_of(module, block, 0);
  for (size_t i = 0; i < tl_yield_count(module, body); i++) {
    tl_value yield = tl_yield(module, body, i), output = tl_result(module, block, i);
    tl_op definer = tl_definer(module, yield);
    int64_t number;
    if (tl_code(module, definer) == TL_OP_INDEX &&
        tl_as_int(module->analyzer, tl_expr_of(module, definer, 0), &number)) {
      tl_clone_as_expr(&folder->known, output, tl_expr_of(module, definer, 0));
    }
  }
  tl_substitute_in_op(&folder->known, block);
  for (size_t i = 0; i < tl_yield_count(module, body); i++) {
    tl_value output = tl_result(module, block, i);
    const tl_tensor *constant = tl_constant_of(module, tl_yield(module, body, i));
    if (constant) tl_set_fact(module, &tl_constant_fact, output.index, constant);
  }
}

bool tl_surely_traps(tl_module *module, tl_op op) {
  if (tl_code(module, op) == TL_OP_CHECK) {
    return truth_of(module, tl_expr_of(module, op, 0)) == TL_FALSE;
  }
  tl_cloner defined = {.module = module};
  bool traps = tl_code(module, op) == TL_OP_MATCH_CAST && match(module, op, &defined) == TL_FALSE;
  tl_cloner_free(&defined);
  return traps;
}

bool tl_is_static(const tl_module *module, tl_op op) {
  int64_t number;
  switch (tl_code(module, op)) {
  case TL_OP_INDEX: return tl_as_int(module->analyzer, tl_expr_of(module, op, 0), &number);
  case TL_OP_CONSTANT:
  case TL_OP_TUPLE:
  case TL_OP_GLOBAL:
  case TL_OP_CLOSURE:
  case TL_OP_NEW_REF: return true;
  default: return tl_is_operator(module, op, TL_IndexTensor);
  }
}
