#include "passes/fold_file.h"

#include "base/file.h"
#include "ops/call.h"

enum { USUAL_GROWTH = 1 << 12, MOST_SHARERS = 64 };

tl_file_folding tl_start_file_folding(tl_module *module, const tl_pass_options *options) {
  return (tl_file_folding){module, options, .users = tl_find_users(module, module->top)};
}

void tl_end_file_folding(tl_file_folding *self) {
  tl_users_free(self->module, &self->users);
  tl_map_free(self->module->context, &self->replaced);
  tl_map_free(self->module->context, &self->made);
}

/* Runtimes recognise quantised weights by these operators. */
static bool marks_quantisation(const tl_module *module, tl_op op) {
  return tl_is_operator(module, op, TL_QuantizeLinear) ||
         tl_is_operator(module, op, TL_DequantizeLinear);
}

/* Whether every runtime gives the same bits, as it does for moves and for IEEE's basic operations,
 * but not for an exponential or a long sum. Runtimes may keep 16-bit reals wider between ops. */
static bool rounds_one_way(const tl_module *module, tl_op op) {
  static const tl_operator_id ids[] = {
      TL_Abs, TL_Add,    TL_Cast,  TL_CastLike, TL_Ceil, TL_Clip, TL_ConstantOfShape,
      TL_Div, TL_Expand, TL_Floor, TL_Identity, TL_Max,  TL_Min,  TL_Mul,
      TL_Neg, TL_Relu,   TL_Round, TL_Split,    TL_Sqrt, TL_Sub,  TL_Where};
  bool is_narrow = tl_dtype_of(tl_dtype_in(module, tl_result(module, op, 0)))->size == 2;
  for (size_t i = 0; i < TL_COUNT(ids) && !is_narrow; i++) {
    if (tl_is_operator(module, op, ids[i])) return true;
  }
  return tl_row_of(module, op)->fusion == TL_INJECTIVE;
}

static bool holds(const tl_symbolic *list, tl_expr element) {
  for (size_t i = 0; list && i < list->count; i++) {
    if (tl_same(list->elements[i], element)) return true;
  }
  return false;
}

/* Whether an element of the op's result is computed by it, or by arithmetic that has stayed. */
static bool is_computed_here(tl_module *module, tl_op op, tl_expr element) {
  bool is_new = tl_is_pointwise(tl_row_of(module, op));
  for (size_t i = 0; i < tl_parts(module, op).operand_count; i++) {
    tl_value operand = tl_operand(module, op, i);
    if (!holds(tl_get_fact(module, &tl_symbolic_fact, operand.index), element)) continue;
    if (!tl_is_operator(module, tl_definer(module, operand), TL_IndexTensor)) return true;
    is_new = false;
  }
  return is_new;
}

/* One node that computes several sizes at once would become a node for each. */
static bool computes_several_sizes(tl_module *module, tl_op op) {
  const tl_symbolic *list = tl_get_fact(module, &tl_symbolic_fact, tl_result(module, op, 0).index);
  size_t count = 0;
  for (size_t i = 0; list && i < list->count; i++) {
    tl_expr element = list->elements[i];
    count += tl_arity(module->analyzer, element) && is_computed_here(module, op, element);
  }
  return count > 1;
}

/* Inference knows the result of a small operator even if that is to stay. */
static bool follows_kept_operator(tl_module *module, tl_op op, bool only_known) {
  for (size_t i = 0; i < tl_parts(module, op).operand_count; i++) {
    tl_value operand = tl_operand(module, op, i);
    if (!tl_row_of(module, tl_definer(module, operand))) continue;
    if (!only_known || tl_constant_of(module, operand)) return true;
  }
  return false;
}

bool tl_may_fold_in_file(const tl_file_folding *self, tl_op op) {
  tl_module *module = self->module;
  tl_value result = tl_result(module, op, 0);
  if (marks_quantisation(module, op)) return false;
  if (self->options->folds_only_new && tl_name_of(module, result)) return false;
  bool exact = self->options->exact;
  if (tl_is_real(tl_dtype_in(module, result)))
    return !follows_kept_operator(module, op, false) && (!exact || rounds_one_way(module, op));
  return !(exact && follows_kept_operator(module, op, true)) && !computes_several_sizes(module, op);
}

/* The bytes of the results of an operator that has only constants, or SIZE_MAX. */
static size_t folded_size(const tl_file_folding *self, tl_op op) {
  tl_module *module = self->module;
  if (!op.index || !tl_has_plain_types(module, op) || marks_quantisation(module, op))
    return SIZE_MAX;
  for (size_t i = 0; i < tl_parts(module, op).operand_count; i++) {
    tl_value operand = tl_operand(module, op, i);
    if (operand.index && !tl_constant_of(module, operand)) return SIZE_MAX;
  }
  size_t total = 0, bytes;
  for (size_t i = 0; i < tl_parts(module, op).result_count; i++) {
    const tl_type *type = tl_type_of(module, tl_result(module, op, i));
    int64_t shape[TL_MAX_RANK], count;
    if (!tl_fixed_shape(module, type, shape, &count) ||
        !tl_checked_size(type->dtype, type->rank, shape, &bytes) ||
        __builtin_add_overflow(total, bytes, &total)) {
      return SIZE_MAX;
    }
  }
  return total;
}

/* The bytes of a constant that are left for the results of `op` once its other users have been
 * folded, as when each takes a slice. Nothing, if one of those will keep it in the file. */
static size_t freed_bytes(const tl_file_folding *self, tl_op op, tl_value constant) {
  tl_module *module = self->module;
  uint32_t old = tl_map_get(&self->replaced, constant.index);
  tl_user_list users = tl_users_of(&self->users, old ? (tl_value){old} : constant);
  size_t left = tl_byte_count(tl_constant_of(module, constant));
  if (!users.count || users.count > MOST_SHARERS) return 0;
  for (size_t i = 0; i < users.count; i++) {
    tl_op user = users.ops[i];
    if (user.index == op.index) continue;
    bool is_gone = module->ops.items[user.index].erased;
    size_t taken = is_gone ? tl_map_get(&self->made, user.index) : folded_size(self, user);
    if (taken > left) return 0;
    left -= taken;
  }
  return left;
}

bool tl_fits_in_file(const tl_file_folding *self, tl_op op) {
  tl_module *module = self->module;
  size_t needed = folded_size(self, op);
  if (needed == SIZE_MAX) return false;
  size_t room = self->options->most_growth ? self->options->most_growth : USUAL_GROWTH;
  tl_map seen = {0};
  for (size_t i = 0; i < tl_parts(module, op).operand_count && room < needed; i++) {
    tl_value operand = tl_operand(module, op, i);
    if (!operand.index || tl_map_get(&seen, operand.index)) continue;
    tl_map_put(module->context, &seen, operand.index, 1);
    room += freed_bytes(self, op, operand);
  }
  tl_map_free(module->context, &seen);
  return room >= needed;
}

static size_t let_go(tl_module *module, tl_value value) {
  const tl_tensor *constant = tl_constant_of(module, tl_resolve(module, value));
  if (!constant) return 0;
  tl_let_pages_go(module->context, (tl_bytes){constant->data, tl_byte_count(constant)});
  return tl_byte_count(constant);
}

void tl_note_folded(tl_file_folding *self, tl_op op) {
  tl_module *module = self->module;
  tl_op_parts parts = tl_parts(module, op);
  size_t bytes = 0;
  for (size_t i = 0; i < parts.operand_count; i++) let_go(module, tl_operand(module, op, i));
  for (size_t i = 0; i < parts.result_count; i++) {
    tl_value result = tl_result(module, op, i);
    tl_map_put(module->context, &self->replaced, tl_resolve(module, result).index, result.index);
    bytes += let_go(module, result);
  }
  tl_map_put(module->context, &self->made, op.index,
             bytes < UINT32_MAX ? (uint32_t)bytes : UINT32_MAX);
}
