#include "ops/compose.h"

#include "ir/source.h"

static void place(tl_call *call, tl_op op) {
  tl_module *module = call->module;
  if (call->region.index) {
    tl_append(module, call->region, op);
  } else {
    tl_insert_before(module, call->op, op);
  }
  tl_copy_origin(module, call->op, op);
}

tl_value tl_place_and_infer(tl_call *call, tl_op op) {
  place(call, op);
  tl_infer_within(call, op);
  return tl_result(call->module, op, 0);
}

tl_value tl_emit(tl_call *call, tl_operator_id id, tl_op_parts parts) {
  return tl_emit_in(call, TL_NEWEST_OPSET, id, parts);
}

static tl_op new_operator(tl_module *module, int opset, tl_operator_id id, tl_op_parts parts) {
  parts.code = TL_OP_OPERATOR;
  parts.variant = id;
  parts.version = opset;
  return tl_new_op(module, &parts);
}

tl_value tl_emit_in(tl_call *call, int opset, tl_operator_id id, tl_op_parts parts) {
  parts.result_count = 1;
  return tl_place_and_infer(call, new_operator(call->module, opset, id, parts));
}

void tl_emit_results(tl_call *call, tl_operator_id id, tl_op_parts parts, tl_value *out_results) {
  tl_op op = new_operator(call->module, TL_NEWEST_OPSET, id, parts);
  tl_place_and_infer(call, op);
  for (size_t i = 0; i < parts.result_count; i++) out_results[i] = tl_result(call->module, op, i);
}

tl_value tl_emit_alike(tl_call *call, tl_operator_id id, const tl_value *operands, size_t count) {
  tl_op_parts own = tl_parts(call->module, call->op);
  tl_attr *attrs = TL_NEW(&call->module->arena, tl_attr, own.attr_count);
  tl_op_parts parts = {.operand_count = count, .operands = operands, .attrs = attrs};
  for (size_t i = 0; i < own.attr_count; i++) {
    if (tl_understands(tl_operator_row(id), own.attrs[i].name))
      attrs[parts.attr_count++] = own.attrs[i];
  }
  return tl_emit(call, id, parts);
}

tl_value tl_emit_constant(tl_call *call, const tl_tensor *tensor) {
  tl_tensor copy = *tensor;
  copy.data = tl_arena_copy(&call->module->arena, tensor->data, tl_byte_count(tensor), 1);
  tl_op op = tl_new_constant(call->module, &copy);
  place(call, op);
  return tl_result(call->module, op, 0);
}

tl_value tl_emit_number(tl_call *call, tl_value like, double number) {
  tl_dtype dtype = tl_dtype_in(call->module, like);
  uint64_t data;
  tl_store_number(dtype, &data, 0, tl_cast_number(TL_F64, dtype, (tl_number){.real = number}));
  return tl_emit_constant(call, &(tl_tensor){dtype, 0, NULL, &data});
}

tl_value tl_emit_indices(tl_call *call, const tl_type *type, const tl_expr *elements,
                         size_t count) {
  int64_t shape[TL_MAX_RANK], size;
  tl_fixed_shape(call->module, type, shape, &size);
  tl_attr attrs[] = {tl_ints_attr(call->module, "shape", shape, (size_t)type->rank),
                     tl_int_attr(call->module, "to", type->dtype)};
  return tl_emit(
      call, TL_IndexTensor,
      (tl_op_parts){.expr_count = count, .exprs = elements, .attr_count = 2, .attrs = attrs});
}

tl_value tl_emit_list(tl_call *call, const tl_expr *elements, size_t count) {
  tl_expr length = tl_int(call->analyzer, (int64_t)count);
  return tl_emit_indices(call, tl_tensor_type(call->module, TL_I64, 1, &length), elements, count);
}

tl_value tl_emit_index(tl_call *call, tl_expr expr) {
  return tl_emit_indices(call, tl_tensor_type(call->module, TL_I64, 0, NULL), &expr, 1);
}

tl_value tl_emit_positions(tl_call *call, tl_expr size, int ones) {
  tl_value start = tl_emit_index(call, tl_int(call->analyzer, 0)), end = tl_emit_index(call, size);
  tl_value step = tl_emit_index(call, tl_int(call->analyzer, 1));
  return tl_emit_unsqueeze(call, TL_EMIT(call, Range, start, end, step), 1, ones);
}

tl_value tl_emit_with(tl_call *call, tl_operator_id id, tl_value value, double number) {
  tl_value second = tl_emit_number(call, value, number);
  return tl_emit(call, id, (tl_op_parts){TL_OPERANDS(value, second)});
}

tl_value tl_emit_plus_input(tl_call *call, tl_value value, size_t input) {
  return tl_has_arg(call, input) ? TL_EMIT(call, Add, value, tl_arg_value(call, input)) : value;
}

tl_value tl_emit_replaced(tl_call *call, tl_value condition, double number, tl_value value) {
  tl_value replacement = tl_emit_number(call, value, number);
  return TL_EMIT(call, Where, condition, replacement, value);
}

tl_dtype tl_wide_dtype(tl_call *call) { return tl_in(call, 0)->dtype == TL_F64 ? TL_F64 : TL_F32; }

tl_value tl_emit_widened(tl_call *call, size_t input) {
  tl_require_dtype(call, input, TL_TAKES_REAL);
  return tl_emit_cast(call, tl_arg_value(call, input), tl_wide_dtype(call));
}

tl_value tl_emit_narrowed(tl_call *call, tl_value value) {
  return tl_emit_cast(call, value, tl_in(call, 0)->dtype);
}

tl_value tl_emit_slice(tl_call *call, tl_value value, int axis, tl_expr begin, tl_expr end) {
  tl_value starts = tl_emit_list(call, &begin, 1), ends = tl_emit_list(call, &end, 1);
  tl_value axes = tl_emit_list(call, (tl_expr[]){tl_int(call->analyzer, axis)}, 1);
  return TL_EMIT(call, Slice, value, starts, ends, axes);
}

tl_value tl_emit_pad(tl_call *call, tl_value value, int axis, tl_expr before, tl_expr after,
                     double number) {
  tl_expr amounts[] = {tl_simplify(call->analyzer, before), tl_simplify(call->analyzer, after)};
  if (tl_is_int(call->analyzer, amounts[0], 0) && tl_is_int(call->analyzer, amounts[1], 0))
    return value;
  tl_value pads = tl_emit_list(call, amounts, 2), filler = tl_emit_number(call, value, number);
  tl_value axes = tl_emit_list(call, (tl_expr[]){tl_int(call->analyzer, axis)}, 1);
  return TL_EMIT(call, Pad, value, pads, filler, axes);
}

tl_value tl_emit_unsqueeze(tl_call *call, tl_value value, int axis, int count) {
  if (!count) return value;
  const tl_type *type = tl_type_of(call->module, value);
  int rank = tl_checked_rank(call, type->rank + count);
  tl_expr dims[TL_MAX_RANK];
  for (int i = 0, next = 0; i < rank; i++) {
    dims[i] = i >= axis && i < axis + count ? tl_int(call->analyzer, 1) : type->dims[next++];
  }
  return tl_emit_reshape(call, value, dims, rank);
}

tl_value tl_emit_expand(tl_call *call, tl_value value, const tl_expr *dims, int rank) {
  tl_value shape = tl_emit_list(call, dims, (size_t)rank);
  return TL_EMIT(call, Expand, value, shape);
}

tl_value tl_emit_swap(tl_call *call, tl_value value, int first, int second) {
  int64_t perm[TL_MAX_RANK];
  for (int i = 0; i < TL_MAX_RANK; i++) perm[i] = i == first ? second : i == second ? first : i;
  return first == second ? value : tl_emit_transpose(call, value, perm);
}

tl_value tl_emit_along(tl_call *call, tl_operator_id id, tl_value value, tl_value other, int axis) {
  tl_attr along = tl_int_attr(call->module, "axis", axis);
  return tl_emit(call, id, (tl_op_parts){TL_OPERANDS(value, other), TL_ATTRS(along)});
}

tl_value tl_emit_known(tl_call *call, tl_value value) {
  tl_module *module = call->module;
  const tl_tensor *constant = tl_constant_of(module, value);
  if (constant) {
    tl_op op = tl_new_constant(module, constant);
    place(call, op);
    return tl_result(module, op, 0);
  }
  const tl_symbolic *symbolic = tl_get_fact(module, &tl_symbolic_fact, value.index);
  return tl_emit_indices(call, tl_type_of(module, value), symbolic->elements, symbolic->count);
}

tl_value tl_emit_cast(tl_call *call, tl_value value, tl_dtype dtype) {
  if (tl_dtype_in(call->module, value) == dtype) return value;
  tl_attr to = tl_int_attr(call->module, "to", dtype);
  return tl_emit(call, TL_Cast, (tl_op_parts){TL_OPERANDS(value), TL_ATTRS(to)});
}

tl_value tl_emit_reshape(tl_call *call, tl_value value, const tl_expr *dims, int rank) {
  tl_value shape = tl_emit_list(call, dims, (size_t)rank);
  tl_attr literal_zeros = tl_int_attr(call->module, "allowzero", 1);
  return tl_emit(call, TL_Reshape,
                 (tl_op_parts){TL_OPERANDS(value, shape), TL_ATTRS(literal_zeros)});
}

tl_value tl_emit_transpose(tl_call *call, tl_value value, const int64_t *perm) {
  size_t rank = (size_t)tl_type_of(call->module, value)->rank;
  tl_attr attr = tl_ints_attr(call->module, "perm", perm, rank);
  return tl_emit(call, TL_Transpose, (tl_op_parts){TL_OPERANDS(value), TL_ATTRS(attr)});
}

tl_value tl_emit_reduce(tl_call *call, tl_operator_id id, tl_value value, unsigned axes,
                        bool keep_dims) {
  if (!axes) return value;
  tl_expr list[TL_MAX_RANK];
  size_t count = 0;
  for (int axis = 0; axis < TL_MAX_RANK; axis++) {
    if (axes >> axis & 1) list[count++] = tl_int(call->analyzer, axis);
  }
  tl_value listed = tl_emit_list(call, list, count);
  tl_attr keep = tl_int_attr(call->module, "keepdims", keep_dims);
  return tl_emit(call, id, (tl_op_parts){TL_OPERANDS(value, listed), TL_ATTRS(keep)});
}

const tl_value *tl_compose(tl_call *call) {
  size_t most = call->row->max_results == SIZE_MAX ? tl_out_count(call) : call->row->max_results;
  tl_value *results = TL_NEW(&call->module->arena, tl_value, most);
  call->row->composition(call, results);
  return results;
}
