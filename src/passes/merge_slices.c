/* merge-slices: joins chains of Slice and of Concat, gives a Slice constant bounds where they say
 * the same as computed ones, and makes a Gather of a Slice that is squeezed. */
#include "ops/families.h"
#include "passes/merging.h"

enum { BOUNDS_AS_INPUTS_OPSET = 10 };

/* Bounds and steps are joined only below this, so that nothing overflows. */
static const int64_t longest = INT32_MAX;
static const int64_t to_end = INT64_MAX;
static const tl_value none = {0};

bool tl_is_whole_axis(tl_slice_range own) {
  return !own.start && own.end == to_end && own.step == 1;
}

/* A number that means the same as a bound on an axis of `size`. */
static bool constant_bound(tl_analyzer *analyzer, tl_expr bound, tl_expr size, int64_t step,
                           int64_t *out_bound) {
  if (step > 0 && tl_proves(analyzer, tl_le(analyzer, size, bound))) {
    *out_bound = to_end;
    return true;
  }
  if (tl_as_int(analyzer, bound, out_bound)) {
    /* No tensor in memory is that long. */
    if (step > 0 && *out_bound >= INT64_C(1) << 62) *out_bound = to_end;
    return true;
  }
  return tl_as_int(analyzer, tl_simplify(analyzer, tl_sub(analyzer, bound, size)), out_bound) &&
         *out_bound < 0 && tl_proves(analyzer, tl_le(analyzer, tl_int(analyzer, 0), bound));
}

bool tl_find_slice_ranges(tl_call *slice, tl_slice_range *out_ranges) {
  tl_analyzer *analyzer = slice->analyzer;
  const tl_type *in = tl_in(slice, 0);
  tl_ints starts = tl_ints_of(slice, "starts", 1), ends = tl_ints_of(slice, "ends", 2);
  tl_ints axes = tl_ints_of(slice, "axes", 3), steps = tl_ints_of(slice, NULL, 4);
  for (int axis = 0; axis < in->rank; axis++) out_ranges[axis] = (tl_slice_range){0, to_end, 1};
  for (size_t i = 0; i < starts.count; i++) {
    int64_t given = (int64_t)i;
    if (axes.present && !tl_as_int(analyzer, axes.items[i], &given)) return false;
    int axis = tl_axis(slice, given, in->rank);
    tl_slice_range *own = &out_ranges[axis];
    if ((steps.present && !tl_as_int(analyzer, steps.items[i], &own->step)) ||
        !constant_bound(analyzer, ends.items[i], in->dims[axis], own->step, &own->end) ||
        !(tl_as_int(analyzer, starts.items[i], &own->start) ||
          constant_bound(analyzer, starts.items[i], in->dims[axis], own->step, &own->start))) {
      return false;
    }
  }
  return true;
}

static bool is_forward(tl_slice_range own) {
  return own.start >= 0 && own.start <= longest && own.step > 0 && own.step <= longest &&
         (own.end == to_end || (own.end >= -longest && own.end <= longest));
}

/* Makes `second` what it takes of the axis before `first` was taken. */
static bool join_ranges(tl_slice_range first, tl_slice_range *second) {
  if (tl_is_whole_axis(first)) return true;
  if (tl_is_whole_axis(*second)) {
    *second = first;
    return true;
  }
  if (!is_forward(first) || !is_forward(*second)) return false;
  int64_t end = first.end;
  if (second->end < 0) {
    if (first.step > 1 || (first.end >= 0 && first.end != to_end)) return false;
    end = second->end + (first.end < 0 ? first.end : 0);
  } else if (second->end != to_end) {
    if (first.end < 0) return false;
    end = first.start + second->end * first.step;
    if (end > first.end) end = first.end;
  }
  *second =
      (tl_slice_range){first.start + second->start * first.step, end, first.step * second->step};
  return second->step <= longest;
}

static tl_value emit_slice(tl_rewrite *rewrite, tl_value source, const tl_slice_range *ranges) {
  static const char *const names[] = {"starts", "ends", "axes"};
  tl_call *call = &rewrite->call;
  int64_t lists[4][TL_MAX_RANK];
  size_t count = 0;
  for (int axis = 0; axis < tl_out(call)->rank; axis++) {
    if (tl_is_whole_axis(ranges[axis])) continue;
    lists[0][count] = ranges[axis].start;
    lists[1][count] = ranges[axis].end;
    lists[2][count] = axis;
    lists[3][count++] = ranges[axis].step;
  }
  if (!count) return source;
  tl_value operands[5] = {source};
  tl_attr attrs[3];
  bool is_old = tl_target_opset(rewrite) < BOUNDS_AS_INPUTS_OPSET;
  tl_op_parts parts = {.operand_count = is_old ? 1 : 5,
                       .operands = operands,
                       .attr_count = is_old ? 3 : 0,
                       .attrs = attrs};
  for (size_t i = 0; i < parts.attr_count; i++) {
    attrs[i] = tl_ints_attr(call->module, names[i], lists[i], count);
  }
  for (size_t i = 1; i < parts.operand_count; i++) {
    operands[i] = tl_emit_numbers(call, lists[i - 1], count);
  }
  return tl_emit_merged(rewrite, TL_Slice, parts);
}

static tl_value merge_slice(tl_rewrite *rewrite) {
  tl_call *call = &rewrite->call, inner = tl_producer(call, 0);
  tl_slice_range own[TL_MAX_RANK] = {0}, first[TL_MAX_RANK] = {0}, joint[TL_MAX_RANK] = {0};
  bool is_computed = false;
  for (size_t i = 1; i < tl_arg_count(call); i++) {
    is_computed |= tl_has_arg(call, i) && !tl_constant_of(call->module, tl_arg_value(call, i));
  }
  if ((!is_computed && inner.row != call->row) || !tl_find_slice_ranges(call, own)) return none;
  bool joins = inner.row == call->row && tl_find_slice_ranges(&inner, first);
  for (int axis = 0; axis < tl_out(call)->rank && joins; axis++) {
    joint[axis] = own[axis];
    joins = join_ranges(first[axis], &joint[axis]);
  }
  if (joins) return emit_slice(rewrite, tl_arg_value(&inner, 0), joint);
  return is_computed ? emit_slice(rewrite, tl_arg_value(call, 0), own) : none;
}

static tl_value gather_squeezed(tl_rewrite *rewrite) {
  tl_call *call = &rewrite->call, slice = tl_sole_producer(rewrite, call, 0);
  tl_slice_range ranges[TL_MAX_RANK] = {0};
  if (!tl_calls(&slice, TL_Slice) || tl_out(call)->rank + 1 != tl_out(&slice)->rank ||
      !tl_find_slice_ranges(&slice, ranges)) {
    return none;
  }
  const tl_type *in = tl_in(&slice, 0);
  int cut = 0;
  while (cut + 1 < in->rank && tl_is_whole_axis(ranges[cut])) cut++;
  for (int axis = 0; axis < in->rank; axis++) {
    if (axis != cut && (!tl_is_whole_axis(ranges[axis]) ||
                        !tl_proves_equal(call->analyzer, in->dims[axis],
                                         tl_out(call)->dims[axis - (axis > cut)]))) {
      return none;
    }
  }
  /* Going forward from a start that is not negative, a slice that has an element begins there. */
  if (!is_forward(ranges[cut]) ||
      !tl_proves_equal(call->analyzer, tl_out(&slice)->dims[cut], tl_int(call->analyzer, 1))) {
    return none;
  }
  tl_value position = tl_emit_constant(call, &(tl_tensor){TL_I64, 0, NULL, &ranges[cut].start});
  tl_attr axis = tl_int_attr(call->module, "axis", cut);
  return tl_emit_merged(
      rewrite, TL_Gather,
      (tl_op_parts){TL_OPERANDS(tl_arg_value(&slice, 0), position), TL_ATTRS(axis)});
}

static tl_value merge_concat(tl_rewrite *rewrite) {
  tl_call *call = &rewrite->call;
  tl_context *context = call->module->context;
  int axis = tl_concat_axis(call);
  tl_value_list parts = {0};
  bool changes = false;
  for (size_t i = 0; i < tl_arg_count(call); i++) {
    tl_call inner = tl_sole_producer(rewrite, call, i);
    if (inner.row == call->row && tl_concat_axis(&inner) == axis) {
      for (size_t k = 0; k < tl_arg_count(&inner); k++) {
        TL_PUSH(context, &parts, tl_arg_value(&inner, k));
      }
    } else if (!tl_is_int(call->analyzer, tl_in(call, i)->dims[axis], 0)) {
      TL_PUSH(context, &parts, tl_arg_value(call, i));
      continue;
    }
    changes = true;
  }
  tl_attr along = tl_int_attr(call->module, "axis", axis);
  tl_op_parts joint = {.operand_count = parts.count, .operands = parts.items, TL_ATTRS(along)};
  tl_value merged = changes && parts.count ? tl_emit_merged(rewrite, TL_Concat, joint) : none;
  TL_LIST_FREE(context, &parts);
  return merged;
}

static tl_merge *merge_for(tl_operator_id id) {
  if (id == TL_Squeeze) return gather_squeezed;
  return id == TL_Slice ? merge_slice : id == TL_Concat ? merge_concat : NULL;
}

bool tl_merge_slices(tl_module *module, const tl_pass_options *options) {
  tl_run_merges(module, options, merge_for);
  return true;
}
