/* convert-layout: runs convolutions with their channels last.
 *
 * The Transpose back stays pending, and each op that can work in either layout passes it on. So
 * transposes are left only at the edges of the graph. */
#include "ops/axes.h"
#include "ops/families.h"
#include "passes/forward_rewrite.h"
#include "passes/passes.h"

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

static tl_value channels_first(tl_rewrite *rewrite, const tl_pending *pending) {
  int rank = tl_type_of(rewrite->call.module, pending->value)->rank;
  int64_t perm[TL_MAX_RANK];
  for (int axis = 0; axis < rank; axis++) perm[axis] = moved_axis(axis, rank);
  return tl_emit_transpose(&rewrite->call, pending->value, perm);
}

static tl_pending converted(tl_value value) { return (tl_pending){value, channels_first, NULL}; }

static bool is_converted(const tl_rewrite *rewrite, size_t input) {
  return input < tl_arg_count(&rewrite->call) && rewrite->args[input].realise == channels_first;
}

/* Also adds the leading axes that broadcasting implies. */
static tl_value channels_last(tl_rewrite *rewrite, size_t input, int rank) {
  tl_call *call = &rewrite->call;
  tl_value value = tl_arg_value(call, input);
  const tl_type *type = tl_in(call, input);
  if (!type->rank) return value;
  if (type->rank == rank && is_converted(rewrite, input)) return rewrite->args[input].value;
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

/* The same op, with its first `count` operands converted, and with `attr` if that has a name. */
static tl_pending convert_op(tl_rewrite *rewrite, size_t count, tl_attr attr) {
  tl_call *call = &rewrite->call;
  tl_module *module = call->module;
  tl_op_parts parts = tl_parts(module, call->op);
  tl_value *operands = TL_NEW(&module->arena, tl_value, parts.operand_count);
  for (size_t i = 0; i < parts.operand_count; i++) {
    bool converts = i < count && tl_has_arg(call, i);
    operands[i] = converts ? channels_last(rewrite, i, tl_out(call)->rank) : tl_arg_value(call, i);
  }
  parts.operands = operands;
  tl_op op = tl_new_op(module, &parts);
  if (attr.name) tl_set_attr(module, op, attr);
  return converted(tl_place_and_infer(call, op));
}

/* Whether an op is worth a Transpose of its own. Windows that move along the last axis do not go
 * into vectors there, so it is if the channels can fill one. */
static bool is_better_converted(tl_call *call) {
  enum { FEWEST_CHANNELS = 8 };
  if (call->row->formula == tl_conv_formula) return true;
  const tl_type *in = tl_in(call, 0), *out = tl_out(call);
  int last = in->rank - 1;
  bool moves = tl_find_attr(call->module, call->op, "kernel_shape") ||
               (last >= 2 && !tl_same(in->dims[last], out->dims[last]));
  return moves && in->dtype == TL_F32 && tl_same(in->dims[1], out->dims[1]) &&
         tl_bounds_of(call->analyzer, in->dims[1]).low >= FEWEST_CHANNELS;
}

/* For an operator that has the attribute. */
static tl_pending window_rule(tl_rewrite *rewrite) {
  tl_call *call = &rewrite->call;
  bool wanted = is_converted(rewrite, 0) || is_better_converted(call);
  if (!wanted || tl_attr_int(call, "channels_last", 0)) return (tl_pending){0};
  return convert_op(rewrite, 1, tl_int_attr(call->module, "channels_last", 1));
}

static tl_pending transpose_rule(tl_rewrite *rewrite) {
  if (!is_converted(rewrite, 0)) return (tl_pending){0};
  int rank = tl_out(&rewrite->call)->rank;
  int64_t perm[TL_MAX_RANK] = {0};
  tl_transpose_perm(&rewrite->call, perm);
  for (int axis = 0; axis < rank; axis++) perm[axis] = moved_axis((int)perm[axis], rank);
  return (tl_pending){.value = transposed(&rewrite->call, rewrite->args[0].value, perm)};
}

/* One that only regroups the spatial axes, as before a detector's head. */
static tl_pending reshape_rule(tl_rewrite *rewrite) {
  tl_call *call = &rewrite->call;
  const tl_type *in = tl_in(call, 0), *out = tl_out(call);
  if (!is_converted(rewrite, 0) || out->rank < 3 ||
      !tl_proves_equal(call->analyzer, in->dims[0], out->dims[0]) ||
      !tl_proves_equal(call->analyzer, in->dims[1], out->dims[1])) {
    return (tl_pending){0};
  }
  tl_expr dims[TL_MAX_RANK];
  for (int axis = 0; axis < out->rank; axis++) dims[moved_axis(axis, out->rank)] = out->dims[axis];
  return converted(tl_emit_reshape(call, rewrite->args[0].value, dims, out->rank));
}

static tl_pending reduction_rule(tl_rewrite *rewrite) {
  if (!is_converted(rewrite, 0)) return (tl_pending){0};
  tl_call *call = &rewrite->call;
  int rank = tl_in(call, 0)->rank;
  unsigned axes = tl_reduced_axes(call), moved = 0;
  if (axes == TL_AXES_AT_RUN_TIME) return (tl_pending){0};
  for (int axis = 0; axis < rank; axis++) moved |= (axes >> axis & 1) << moved_axis(axis, rank);
  tl_operator_id id = (tl_operator_id)tl_parts(call->module, call->op).variant;
  tl_pending result = converted(tl_emit_reduce(call, id, rewrite->args[0].value, moved, true));
  const tl_type *out = tl_out(call);
  if (out->rank == rank) return result;
  tl_value kept = channels_first(rewrite, &result);
  return (tl_pending){.value = tl_emit_reshape(call, kept, out->dims, out->rank)};
}

static tl_pending pad_rule(tl_rewrite *rewrite) {
  if (!is_converted(rewrite, 0)) return (tl_pending){0};
  tl_call *call = &rewrite->call;
  int rank = tl_out(call)->rank;
  tl_expr amounts[2 * TL_MAX_RANK] = {0}, moved[2 * TL_MAX_RANK];
  tl_pad_amounts(call, amounts);
  for (int i = 0; i < 2 * rank; i++) moved[i - i % rank + moved_axis(i % rank, rank)] = amounts[i];
  tl_value input = rewrite->args[0].value, value = tl_arg_value(call, 2);
  tl_value pads = tl_emit_list(call, moved, 2 * (size_t)rank);
  if (!value.index) value = tl_emit_number(call, input, tl_attr_float(call, "value", 0));
  tl_attr mode = tl_string_attr(call->module, "mode", tl_attr_string(call, "mode", "constant"));
  return converted(
      tl_emit(call, TL_Pad, (tl_op_parts){TL_OPERANDS(input, pads, value), TL_ATTRS(mode)}));
}

static tl_pending slice_rule(tl_rewrite *rewrite) {
  if (!is_converted(rewrite, 0)) return (tl_pending){0};
  tl_call *call = &rewrite->call;
  int rank = tl_out(call)->rank, named[TL_MAX_RANK];
  tl_ints starts = tl_ints_of(call, "starts", 1), ends = tl_ints_of(call, "ends", 2);
  tl_ints axes = tl_ints_of(call, "axes", 3);
  if (!tl_are_fixed(call, axes)) return (tl_pending){0};
  tl_axis_list(call, axes, rank, named);
  tl_expr moved[TL_MAX_RANK];
  for (size_t i = 0; i < starts.count; i++) {
    moved[i] = tl_int(call->analyzer, moved_axis(axes.present ? named[i] : (int)i, rank));
  }
  tl_value from = tl_emit_list(call, starts.items, starts.count);
  tl_value to = tl_emit_list(call, ends.items, ends.count);
  tl_value along = tl_emit_list(call, moved, starts.count), steps = tl_arg_value(call, 4);
  return converted(TL_EMIT(call, Slice, rewrite->args[0].value, from, to, along, steps));
}

static bool takes_converted(tl_rewrite *rewrite) {
  tl_call *call = &rewrite->call;
  for (size_t i = 0; i < tl_arg_count(call); i++) {
    if (is_converted(rewrite, i) && tl_in(call, i)->rank == tl_out(call)->rank) return true;
  }
  return false;
}

static tl_pending concat_rule(tl_rewrite *rewrite) {
  if (!takes_converted(rewrite)) return (tl_pending){0};
  tl_call *call = &rewrite->call;
  int axis = moved_axis(tl_concat_axis(call), tl_out(call)->rank);
  return convert_op(rewrite, SIZE_MAX, tl_int_attr(call->module, "axis", axis));
}

static tl_pending pointwise_rule(tl_rewrite *rewrite) {
  return takes_converted(rewrite) ? convert_op(rewrite, SIZE_MAX, (tl_attr){0}) : (tl_pending){0};
}

static const tl_rewrite_rule *rule_of(tl_operator_id id) {
  static const tl_rewrite_rule window = {window_rule}, transpose = {transpose_rule},
                               reduction = {reduction_rule}, pad = {pad_rule}, slice = {slice_rule},
                               concat = {concat_rule}, reshape = {reshape_rule},
                               pointwise = {pointwise_rule};
  const tl_operator *row = tl_operator_row(id);
  if (tl_understands(row, "channels_last")) return &window;
  switch (id) {
  case TL_Transpose: return &transpose;
  case TL_Pad: return &pad;
  case TL_Slice: return &slice;
  case TL_Concat: return &concat;
  case TL_Expand: return NULL;
  default: break;
  }
  if (row->formula == tl_reshape_formula) return &reshape;
  if (row->fusion == TL_REDUCTION) return &reduction;
  return tl_is_pointwise(row) ? &pointwise : NULL;
}

bool tl_convert_layout(tl_module *module, const tl_pass_options *options) {
  (void)options;
  for (tl_operator_id id = 0; id < TL_OPERATOR_COUNT; id++) {
    tl_offer_rule(module, id, "convert-layout", rule_of(id));
  }
  tl_rewrite_forward(module, "convert-layout", NULL, NULL);
  return true;
}
