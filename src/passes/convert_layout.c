/* convert-layout: runs convolutions with their channels last.
 *
 * Each converted op is followed by a Transpose back, which the next op undoes if it can work in
 * either layout. So the transposes sink to the edges of the graph, and dce removes the rest. */
#include "base/map.h"
#include "ir/function.h"
#include "ops/compose.h"
#include "ops/families.h"
#include "passes/passes.h"

typedef struct {
  tl_call call;
  tl_map converted; /* a value to the same value with its channels last */
} converter;

/* Where an axis goes when the channels move last. */
static int moved_axis(int axis, int rank) {
  return axis == 0 ? 0 : axis == 1 ? rank - 1 : axis - 1;
}

/* Looks through a Transpose that made `value`, so that the two become one, or none. */
static tl_value transposed(tl_call *call, tl_value value, const int64_t *perm) {
  tl_module *module = call->module;
  int64_t joint[TL_MAX_RANK] = {0}, inner[TL_MAX_RANK] = {0};
  int rank = tl_type_of(module, value)->rank;
  for (int axis = 0; axis < rank; axis++) inner[axis] = axis;
  if (tl_is_operator(module, tl_definer(module, value), TL_Transpose)) {
    tl_call producer = tl_call_of(module, tl_definer(module, value));
    tl_transpose_perm(&producer, inner);
    value = tl_arg_value(&producer, 0);
  }
  bool moves = false;
  for (int axis = 0; axis < rank; axis++) moves |= (joint[axis] = inner[perm[axis]]) != axis;
  return moves ? tl_emit_transpose(call, value, joint) : value;
}

static bool is_converted(const converter *self, tl_value value) {
  return tl_map_get(&self->converted, value.index);
}

/* Also adds the leading axes that broadcasting implies. */
static tl_value channels_last(converter *self, tl_value value, int rank) {
  tl_call *call = &self->call;
  const tl_type *type = tl_type_of(call->module, value);
  if (!type->rank) return value;
  if (type->rank == rank && is_converted(self, value)) {
    return (tl_value){tl_map_get(&self->converted, value.index)};
  }
  tl_expr dims[TL_MAX_RANK];
  int64_t perm[TL_MAX_RANK];
  for (int axis = 0; axis < rank; axis++) {
    int own = axis - (rank - type->rank);
    dims[axis] = own < 0 ? tl_int(call->analyzer, 1) : type->dims[own];
    perm[moved_axis(axis, rank)] = axis;
  }
  return transposed(call, type->rank < rank ? tl_emit_reshape(call, value, dims, rank) : value,
                    perm);
}

static tl_value channels_first(converter *self, tl_value value) {
  int rank = tl_type_of(self->call.module, value)->rank;
  int64_t perm[TL_MAX_RANK];
  for (int axis = 0; axis < rank; axis++) perm[axis] = moved_axis(axis, rank);
  tl_value back = tl_emit_transpose(&self->call, value, perm);
  tl_map_put(self->call.module->context, &self->converted, back.index, value.index);
  return back;
}

/* The same op, with its first `count` operands converted, and with `attr` if that has a name. */
static tl_value convert_op(converter *self, size_t count, tl_attr attr) {
  tl_call *call = &self->call;
  tl_module *module = call->module;
  tl_op_parts parts = tl_parts(module, call->op);
  tl_value *operands = TL_NEW(&module->arena, tl_value, parts.operand_count);
  for (size_t i = 0; i < parts.operand_count; i++) {
    operands[i] = tl_arg_value(call, i);
    if (i < count && operands[i].index)
      operands[i] = channels_last(self, operands[i], tl_out(call)->rank);
  }
  parts.operands = operands;
  tl_op op = tl_new_op(module, &parts);
  if (attr.name) tl_set_attr(module, op, attr);
  return channels_first(self, tl_place_and_infer(call, op));
}

static tl_value convert_reduction(converter *self) {
  tl_call *call = &self->call;
  int rank = tl_in(call, 0)->rank;
  unsigned axes = tl_reduced_axes(call), moved = 0;
  for (int axis = 0; axis < rank; axis++) moved |= (axes >> axis & 1) << moved_axis(axis, rank);
  tl_value input = channels_last(self, tl_arg_value(call, 0), rank);
  tl_operator_id id = (tl_operator_id)tl_parts(call->module, call->op).variant;
  tl_value result = channels_first(self, tl_emit_reduce(call, id, input, moved, true));
  const tl_type *out = tl_out(call);
  return out->rank == rank ? result : tl_emit_reshape(call, result, out->dims, out->rank);
}

static tl_value convert_pad(converter *self) {
  tl_call *call = &self->call;
  int rank = tl_out(call)->rank;
  tl_expr amounts[2 * TL_MAX_RANK] = {0}, moved[2 * TL_MAX_RANK];
  tl_pad_amounts(call, amounts);
  for (int i = 0; i < 2 * rank; i++) moved[i - i % rank + moved_axis(i % rank, rank)] = amounts[i];
  tl_value input = channels_last(self, tl_arg_value(call, 0), rank), value = tl_arg_value(call, 2);
  tl_value pads = tl_emit_list(call, moved, 2 * (size_t)rank);
  if (!value.index) value = tl_emit_number(call, input, tl_attr_float(call, "value", 0));
  tl_attr mode = tl_string_attr(call->module, "mode", tl_attr_string(call, "mode", "constant"));
  return channels_first(
      self, tl_emit(call, TL_Pad, (tl_op_parts){TL_OPERANDS(input, pads, value), TL_ATTRS(mode)}));
}

static tl_value convert_slice(converter *self) {
  tl_call *call = &self->call;
  int rank = tl_out(call)->rank, named[TL_MAX_RANK];
  tl_ints starts = tl_ints_of(call, "starts", 1), ends = tl_ints_of(call, "ends", 2);
  tl_ints axes = tl_ints_of(call, "axes", 3);
  tl_axis_list(call, axes, rank, named);
  tl_expr moved[TL_MAX_RANK];
  for (size_t i = 0; i < starts.count; i++) {
    moved[i] = tl_int(call->analyzer, moved_axis(axes.present ? named[i] : (int)i, rank));
  }
  tl_value input = channels_last(self, tl_arg_value(call, 0), rank);
  tl_value from = tl_emit_list(call, starts.items, starts.count);
  tl_value to = tl_emit_list(call, ends.items, ends.count),
           along = tl_emit_list(call, moved, starts.count);
  return channels_first(self, TL_EMIT(call, Slice, input, from, to, along, tl_arg_value(call, 4)));
}

static bool takes_converted(converter *self) {
  for (size_t i = 0; i < tl_arg_count(&self->call); i++) {
    if (is_converted(self, tl_arg_value(&self->call, i)) &&
        tl_in(&self->call, i)->rank == tl_out(&self->call)->rank) {
      return true;
    }
  }
  return false;
}

/* The op's result, made another way, or none to leave it. */
static tl_value convert(converter *self) {
  tl_call *call = &self->call;
  tl_module *module = call->module;
  tl_operator_id id = (tl_operator_id)tl_parts(module, call->op).variant;
  bool first_converted = is_converted(self, tl_arg_value(call, 0));
  if (tl_understands(call->row, "channels_last")) {
    bool wanted = first_converted || tl_has_arg(call, 1);
    if (!wanted || tl_attr_int(call, "channels_last", 0)) return (tl_value){0};
    return convert_op(self, 1, tl_int_attr(module, "channels_last", 1));
  }
  if (id == TL_Transpose && first_converted) {
    int64_t perm[TL_MAX_RANK] = {0};
    tl_transpose_perm(call, perm);
    return transposed(call, tl_arg_value(call, 0), perm);
  }
  if (call->row->fusion == TL_REDUCTION && first_converted) return convert_reduction(self);
  if (id == TL_Pad && first_converted) return convert_pad(self);
  if (id == TL_Slice && first_converted) return convert_slice(self);
  if (!takes_converted(self)) return (tl_value){0};
  if (id == TL_Concat) {
    int axis = moved_axis(tl_concat_axis(call), tl_out(call)->rank);
    return convert_op(self, SIZE_MAX, tl_int_attr(module, "axis", axis));
  }
  bool is_pointwise = call->row->fusion <= TL_BROADCAST && id != TL_Expand;
  return is_pointwise ? convert_op(self, SIZE_MAX, (tl_attr){0}) : (tl_value){0};
}

void tl_convert_layout(tl_module *module, tl_op def, const tl_pass_options *options) {
  (void)options;
  converter self = {0};
  TL_EACH_OP (module, tl_body(module, def), op) {
    if (tl_code(module, op) != TL_OP_OPERATOR) continue;
    self.call = tl_call_of(module, op);
    tl_value result = convert(&self);
    if (result.index) tl_replace(module, tl_result(module, op, 0), result);
  }
  tl_map_free(module->context, &self.converted);
}
