/* merge-slices: joins chains of Slice and of Concat, gives a Slice constant bounds where they say
 * the same as computed ones, and makes a Gather of a Slice that is squeezed.
 * make-splits: Slices that together take a whole axis become one Split. */
#include "ir/regions.h"
#include "ops/families.h"
#include "passes/merging.h"

enum { BOUNDS_AS_INPUTS_OPSET = 10, SIZES_AS_INPUT_OPSET = 13, MOST_PARTS = 64 };

/* Bounds and steps are joined only below this, so that nothing overflows. */
static const int64_t longest = INT32_MAX;
static const int64_t to_end = INT64_MAX;
static const tl_value none = {0};

typedef struct {
  int64_t start, end, step;
} range;

static bool is_whole(range own) { return !own.start && own.end == to_end && own.step == 1; }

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

/* A range for each axis, if all can be numbers. */
static bool find_ranges(tl_call *slice, range *out_ranges) {
  tl_analyzer *analyzer = slice->analyzer;
  const tl_type *in = tl_in(slice, 0);
  tl_ints starts = tl_ints_of(slice, "starts", 1), ends = tl_ints_of(slice, "ends", 2);
  tl_ints axes = tl_ints_of(slice, "axes", 3), steps = tl_ints_of(slice, NULL, 4);
  for (int axis = 0; axis < in->rank; axis++) out_ranges[axis] = (range){0, to_end, 1};
  for (size_t i = 0; i < starts.count; i++) {
    int64_t given = (int64_t)i;
    if (axes.present && !tl_as_int(analyzer, axes.items[i], &given)) return false;
    int axis = tl_axis(slice, given, in->rank);
    range *own = &out_ranges[axis];
    if ((steps.present && !tl_as_int(analyzer, steps.items[i], &own->step)) ||
        !constant_bound(analyzer, ends.items[i], in->dims[axis], own->step, &own->end) ||
        !(tl_as_int(analyzer, starts.items[i], &own->start) ||
          constant_bound(analyzer, starts.items[i], in->dims[axis], own->step, &own->start))) {
      return false;
    }
  }
  return true;
}

static bool is_forward(range own) {
  return own.start >= 0 && own.start <= longest && own.step > 0 && own.step <= longest &&
         (own.end == to_end || (own.end >= -longest && own.end <= longest));
}

/* Makes `second` what it takes of the axis before `first` was taken. */
static bool join_ranges(range first, range *second) {
  if (is_whole(first)) return true;
  if (is_whole(*second)) {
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
  *second = (range){first.start + second->start * first.step, end, first.step * second->step};
  return second->step <= longest;
}

static tl_value emit_slice(tl_rewrite *rewrite, tl_value source, const range *ranges) {
  static const char *const names[] = {"starts", "ends", "axes"};
  tl_call *call = &rewrite->call;
  int64_t lists[4][TL_MAX_RANK];
  size_t count = 0;
  for (int axis = 0; axis < tl_out(call)->rank; axis++) {
    if (is_whole(ranges[axis])) continue;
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
  range own[TL_MAX_RANK] = {0}, first[TL_MAX_RANK] = {0}, joint[TL_MAX_RANK] = {0};
  bool is_computed = false;
  for (size_t i = 1; i < tl_arg_count(call); i++) {
    is_computed |= tl_has_arg(call, i) && !tl_constant_of(call->module, tl_arg_value(call, i));
  }
  if ((!is_computed && inner.row != call->row) || !find_ranges(call, own)) return none;
  bool joins = inner.row == call->row && find_ranges(&inner, first);
  for (int axis = 0; axis < tl_out(call)->rank && joins; axis++) {
    joint[axis] = own[axis];
    joins = join_ranges(first[axis], &joint[axis]);
  }
  if (joins) return emit_slice(rewrite, tl_arg_value(&inner, 0), joint);
  return is_computed ? emit_slice(rewrite, tl_arg_value(call, 0), own) : none;
}

static tl_value gather_squeezed(tl_rewrite *rewrite) {
  tl_call *call = &rewrite->call, slice = tl_sole_producer(rewrite, call, 0);
  range ranges[TL_MAX_RANK] = {0};
  if (!tl_calls(&slice, TL_Slice) || tl_out(call)->rank + 1 != tl_out(&slice)->rank ||
      !find_ranges(&slice, ranges)) {
    return none;
  }
  const tl_type *in = tl_in(&slice, 0);
  int cut = 0;
  while (cut + 1 < in->rank && is_whole(ranges[cut])) cut++;
  for (int axis = 0; axis < in->rank; axis++) {
    if (axis != cut &&
        (!is_whole(ranges[axis]) || !tl_proves_equal(call->analyzer, in->dims[axis],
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

/* Splits. */

typedef struct {
  tl_module *module;
  tl_users users;
  int opset;
} splitter;

typedef struct {
  tl_op slice;
  int axis;
  int64_t start, length;
} part;

/* Whether the op takes a stretch of one axis of a fixed size, and has not been replaced. */
static bool find_part(tl_module *module, tl_op op, part *out) {
  if (!tl_is_operator(module, op, TL_Slice) || !tl_is_offered(module, op)) return false;
  tl_call slice = tl_call_of(module, op);
  tl_value result = tl_result(module, op, 0);
  range ranges[TL_MAX_RANK] = {0};
  if (!tl_same_value(tl_resolve(module, result), result) || !find_ranges(&slice, ranges))
    return false;
  int cuts = 0;
  for (int axis = 0; axis < tl_out(&slice)->rank; axis++) {
    if (is_whole(ranges[axis])) continue;
    *out = (part){op, axis, .start = ranges[axis].start};
    cuts++;
  }
  int64_t size;
  if (cuts != 1 || ranges[out->axis].step != 1 ||
      !tl_as_int(slice.analyzer, tl_in(&slice, 0)->dims[out->axis], &size) ||
      !tl_as_int(slice.analyzer, tl_out(&slice)->dims[out->axis], &out->length)) {
    return false;
  }
  if (out->start < 0) out->start = out->start < -size ? 0 : out->start + size;
  return out->length > 0;
}

/* The parts that cover the axis in order, of which `first` comes before all others in the region.
 * Returns how many, or 0. */
static size_t find_cover(const splitter *self, part first, int64_t size, part *out_parts) {
  tl_module *module = self->module;
  tl_value source = tl_operand(module, first.slice, 0);
  tl_user_list users = tl_users_of(&self->users, source);
  part found[MOST_PARTS];
  size_t count = 0, chosen = 0;
  for (size_t i = 0; i < users.count && users.count <= MOST_PARTS; i++) {
    tl_op user = users.ops[i];
    if (!count && user.index != first.slice.index) continue;
    count += find_part(module, user, &found[count]) && found[count].axis == first.axis &&
             tl_same_value(tl_operand(module, user, 0), source) &&
             tl_parent(module, user).index == tl_parent(module, first.slice).index;
  }
  for (int64_t covered = 0; covered < size; covered += out_parts[chosen++].length) {
    size_t next = 0;
    while (next < count && found[next].start != covered) next++;
    if (next == count) return 0;
    out_parts[chosen] = found[next];
  }
  return chosen;
}

static void make_split(void *user, tl_op op) {
  const splitter *self = user;
  tl_module *module = self->module;
  part first, parts[MOST_PARTS];
  if (!find_part(module, op, &first)) return;
  tl_call call = tl_call_of(module, op);
  /* Runtimes have Split for fewer types than Slice. */
  if (tl_out(&call)->dtype != TL_F32) return;
  int64_t size = 0, lengths[MOST_PARTS];
  tl_as_int(call.analyzer, tl_in(&call, 0)->dims[first.axis], &size);
  size_t count = find_cover(self, first, size, parts);
  if (count < 2) return;
  for (size_t i = 0; i < count; i++) lengths[i] = parts[i].length;
  int opset = self->opset ? self->opset : call.version;
  bool is_old = opset < SIZES_AS_INPUT_OPSET;
  tl_value operands[] = {tl_arg_value(&call, 0),
                         is_old ? none : tl_emit_numbers(&call, lengths, count)};
  tl_attr attrs[] = {tl_int_attr(module, "axis", first.axis),
                     tl_ints_attr(module, "split", lengths, count)};
  tl_op split =
      tl_new_op(module, &(tl_op_parts){TL_OP_OPERATOR, TL_Split, opset, .operand_count = 2 - is_old,
                                       .operands = operands, .attr_count = 1 + is_old,
                                       .attrs = attrs, .result_count = count});
  tl_place_and_infer(&call, split);
  for (size_t i = 0; i < count; i++) {
    tl_replace(module, tl_result(module, parts[i].slice, 0), tl_result(module, split, i));
  }
}

bool tl_make_splits(tl_module *module, const tl_pass_options *options) {
  splitter self = {module, tl_find_users(module, module->top), options->opset};
  tl_walk_in_context(module, module->top, make_split, &self);
  tl_users_free(module, &self.users);
  return true;
}
