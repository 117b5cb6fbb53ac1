/* Operators that cut, join and pad along axes. */
#include "ops/axes.h"
#include "ops/compose.h"
#include "ops/families.h"

#include <string.h>

enum { LONGEST_STEP = INT32_MAX };

typedef struct {
  tl_expr start, step, count;
} stride;

/* A bound of a slice, counted from the front. */
static tl_expr slice_bound(tl_analyzer *analyzer, tl_expr bound, tl_expr size) {
  /* Exporters write the extremes of int64 for "to the end". No tensor in memory is that long. */
  const int64_t beyond = INT64_C(1) << 62;
  int64_t number;
  if (tl_as_int(analyzer, bound, &number) && (number >= beyond || number <= -beyond)) {
    return number > 0 ? size : tl_int(analyzer, -1);
  }
  tl_expr from_end = tl_lt(analyzer, bound, tl_int(analyzer, 0));
  tl_expr position = tl_select(analyzer, from_end, tl_add(analyzer, bound, size), bound);
  tl_bounds bounds = tl_bounds_of(analyzer, bound);
  if (bounds.low > -beyond || bounds.high < beyond) return position;
  /* Data may hold those extremes too, and then the distance between two bounds would overflow. */
  return tl_min(analyzer, tl_max(analyzer, position, tl_int(analyzer, -1)), size);
}

/* ONNX clamps both bounds on both sides. A clamp that could only matter to a slice which is empty
 * anyway is left out, and the expressions stay small. */
static stride slice_axis(tl_call *call, tl_expr size, tl_expr start, tl_expr end, tl_expr step) {
  tl_analyzer *analyzer = call->analyzer;
  tl_expr zero = tl_int(analyzer, 0), longest = tl_int(analyzer, LONGEST_STEP);
  /* A longer step takes the same single element, and could overflow the offsets. */
  tl_expr by = tl_max(analyzer, tl_min(analyzer, step, longest), tl_int(analyzer, -LONGEST_STEP));
  if (!tl_same(by, step)) {
    tl_require(call, tl_le(analyzer, size, longest),
               "unsupported: an axis past 2^31 - 1, whose step may be as long");
  }
  if ((tl_is_int(analyzer, end, INT64_MAX) || tl_is_int(analyzer, end, INT32_MAX)) &&
      tl_proves(analyzer, tl_lt(analyzer, step, zero))) {
    tl_reject(call,
              "unsupported: a backward slice that ends at the largest integer is empty by the "
              "standard, but whole in ONNX Runtime");
  }
  start = tl_max(analyzer, slice_bound(analyzer, start, size), zero);
  end = slice_bound(analyzer, end, size);
  tl_expr forward = tl_lt(analyzer, zero, step), last = tl_sub(analyzer, size, tl_int(analyzer, 1));
  start = tl_simplify(analyzer, tl_select(analyzer, forward, start, tl_min(analyzer, start, last)));
  end = tl_select(analyzer, forward, tl_min(analyzer, end, size),
                  tl_max(analyzer, end, tl_int(analyzer, -1)));
  tl_expr count = tl_ceildiv(analyzer, tl_sub(analyzer, tl_simplify(analyzer, end), start), by);
  return (stride){start, by, tl_max(analyzer, count, zero)};
}

static void slice_strides(tl_call *call, stride *out_strides) {
  tl_analyzer *analyzer = call->analyzer;
  const tl_type *in = tl_in(call, 0);
  tl_ints starts = tl_ints_of(call, "starts", 1), ends = tl_ints_of(call, "ends", 2);
  tl_ints axes = tl_ints_of(call, "axes", 3), steps = tl_ints_of(call, NULL, 4);
  if (!starts.present || ends.count != starts.count || starts.count > (size_t)in->rank ||
      (axes.present && axes.count != starts.count) ||
      (steps.present && steps.count != starts.count)) {
    tl_reject(call, "each sliced axis needs one start, one end and one step");
  }
  tl_axes sliced = tl_distinct_axes(call, axes, in->rank, starts.count);
  tl_expr zero = tl_int(analyzer, 0), one = tl_int(analyzer, 1);
  for (size_t i = 0; i < steps.count; i++) {
    tl_require(call, tl_ne(analyzer, steps.items[i], zero), "a step must not be 0");
  }
  for (int axis = 0; axis < in->rank; axis++) {
    tl_expr size = in->dims[axis];
    out_strides[axis] = (stride){zero, one, size};
    if (tl_same(sliced.named[axis], tl_bool(analyzer, false))) continue;
    tl_expr start = tl_entry_for(&sliced, axis, starts.items, zero);
    tl_expr end = tl_entry_for(&sliced, axis, ends.items, size);
    tl_expr step = steps.present ? tl_entry_for(&sliced, axis, steps.items, one) : one;
    out_strides[axis] = slice_axis(call, size, start, end, step);
  }
}

void tl_slice_rule(tl_call *call) {
  const tl_type *in = tl_in(call, 0);
  stride strides[TL_MAX_RANK] = {0};
  tl_expr dims[TL_MAX_RANK];
  slice_strides(call, strides);
  for (int axis = 0; axis < in->rank; axis++) dims[axis] = strides[axis].count;
  tl_set_out(call, in->dtype, in->rank, dims);
}

tl_value tl_slice_formula(tl_call *call, const tl_expr *index) {
  stride strides[TL_MAX_RANK] = {0};
  tl_expr source[TL_MAX_RANK];
  slice_strides(call, strides);
  for (int axis = 0; axis < tl_out(call)->rank; axis++) {
    tl_expr distance = tl_mul(call->analyzer, index[axis], strides[axis].step);
    source[axis] = tl_add(call->analyzer, strides[axis].start, distance);
  }
  return tl_read(call, 0, source);
}

static const tl_expr *split_sizes(tl_call *call, tl_expr size) {
  tl_analyzer *analyzer = call->analyzer;
  size_t count = tl_out_count(call);
  tl_ints given = tl_ints_of(call, "split", 1);
  if (given.count ? given.count != count
                  : tl_attr_int(call, "num_outputs", (int64_t)count) != (int64_t)count) {
    tl_reject(call, "the numbers of parts and of outputs differ");
  }
  if (given.count) return given.items;
  /* From opset 18 the last part may be smaller. */
  tl_expr *sizes = TL_NEW(&call->module->arena, tl_expr, count);
  tl_expr parts = tl_int(analyzer, (int64_t)count), others = tl_int(analyzer, (int64_t)count - 1);
  bool even = call->version < 18;
  tl_expr each = even ? tl_div(analyzer, size, parts) : tl_ceildiv(analyzer, size, parts);
  for (size_t i = 0; i < count; i++) sizes[i] = each;
  if (!even) sizes[count - 1] = tl_sub(analyzer, size, tl_mul(analyzer, each, others));
  return sizes;
}

void tl_split_composition(tl_call *call, tl_value *out_results) {
  tl_analyzer *analyzer = call->analyzer;
  const tl_type *in = tl_in(call, 0);
  int axis = tl_axis(call, tl_attr_int(call, "axis", 0), in->rank);
  const tl_expr *sizes = split_sizes(call, in->dims[axis]);
  tl_expr *ends = TL_NEW(&call->module->arena, tl_expr, tl_out_count(call) + 1);
  ends[0] = tl_int(analyzer, 0);
  for (size_t i = 0; i < tl_out_count(call); i++) {
    tl_require_at_least(call, sizes[i], 0, "a part must not have a negative size");
    ends[i + 1] = tl_simplify(analyzer, tl_add(analyzer, ends[i], sizes[i]));
  }
  tl_require_equal(call, ends[tl_out_count(call)], in->dims[axis],
                   "the sum of the parts and the size of the axis must be equal");
  for (size_t i = 0; i < tl_out_count(call); i++) {
    out_results[i] = tl_emit_slice(call, tl_arg_value(call, 0), axis, ends[i], ends[i + 1]);
  }
}

int tl_concat_axis(tl_call *call) {
  if (!tl_attr_of_kind(call, "axis", TL_ATTR_INT)) tl_reject(call, "attribute 'axis' is missing");
  return tl_axis(call, tl_attr_int(call, "axis", 0), tl_in(call, 0)->rank);
}

void tl_concat_rule(tl_call *call) {
  const tl_type *first = tl_in(call, 0);
  int joined = tl_concat_axis(call);
  tl_expr dims[TL_MAX_RANK];
  memcpy(dims, first->dims, (size_t)first->rank * sizeof *dims);
  tl_require_same_dtype(call, 0);
  for (size_t i = 1; i < tl_arg_count(call); i++) {
    tl_require_rank(call, i, first->rank, first->rank);
    const tl_expr *other = tl_in(call, i)->dims;
    for (int axis = 0; axis < first->rank; axis++) {
      if (axis == joined) continue;
      tl_require_equal(call, dims[axis], other[axis], "sizes off the joined axis must be equal");
    }
    dims[joined] = tl_simplify(call->analyzer, tl_add(call->analyzer, dims[joined], other[joined]));
  }
  tl_set_out(call, first->dtype, first->rank, dims);
}

/* Chooses among inputs [begin, end) by halves, so that nesting stays shallow. */
static tl_value concat_part(tl_call *call, const tl_expr *index, const tl_expr *starts,
                            size_t begin, size_t end) {
  int axis = tl_concat_axis(call);
  if (end - begin == 1) {
    tl_expr source[TL_MAX_RANK];
    memcpy(source, index, (size_t)tl_out(call)->rank * sizeof *source);
    source[axis] = tl_sub(call->analyzer, index[axis], starts[begin]);
    return tl_read(call, begin, source);
  }
  size_t middle = begin + (end - begin) / 2;
  tl_begin_if(call->at, tl_lt(call->analyzer, index[axis], starts[middle]));
  tl_else(call->at, concat_part(call, index, starts, begin, middle));
  return tl_end_if(call->at, concat_part(call, index, starts, middle, end));
}

tl_value tl_concat_formula(tl_call *call, const tl_expr *index) {
  tl_analyzer *analyzer = call->analyzer;
  tl_expr *starts = TL_NEW(&call->module->arena, tl_expr, tl_arg_count(call));
  starts[0] = tl_int(analyzer, 0);
  for (size_t i = 1; i < tl_arg_count(call); i++) {
    tl_expr size = tl_in(call, i - 1)->dims[tl_concat_axis(call)];
    starts[i] = tl_simplify(analyzer, tl_add(analyzer, starts[i - 1], size));
  }
  return concat_part(call, index, starts, 0, tl_arg_count(call));
}

enum { PAD_CONSTANT, PAD_EDGE, PAD_REFLECT, PAD_WRAP };

static int pad_mode(tl_call *call) {
  return tl_attr_choice(call, "mode",
                        (const char *[]){"constant", "edge", "reflect", "wrap", NULL});
}

void tl_pad_amounts(tl_call *call, tl_expr *out_amounts) {
  int rank = tl_in(call, 0)->rank;
  tl_ints pads = tl_ints_of(call, "pads", 1);
  tl_axes axes = tl_distinct_axes(call, tl_ints_of(call, NULL, 3), rank, (size_t)rank);
  if (pads.count != 2 * (size_t)axes.count) tl_reject(call, "each padded axis needs two amounts");
  tl_expr zero = tl_int(call->analyzer, 0);
  for (int axis = 0; axis < rank; axis++) {
    out_amounts[axis] = out_amounts[rank + axis] = zero;
    if (!axes.count) continue;
    out_amounts[axis] = tl_entry_for(&axes, axis, pads.items, zero);
    out_amounts[rank + axis] = tl_entry_for(&axes, axis, pads.items + axes.count, zero);
  }
}

/* What is left of an axis once negative amounts have been cut off. Padding copies from this. */
static stride kept_part(tl_analyzer *analyzer, tl_expr size, tl_expr before, tl_expr after) {
  tl_expr zero = tl_int(analyzer, 0);
  before = tl_min(analyzer, before, zero);
  tl_expr count = tl_add(analyzer, tl_add(analyzer, size, before), tl_min(analyzer, after, zero));
  return (stride){tl_sub(analyzer, zero, before), tl_int(analyzer, 1), count};
}

static bool pads_nothing(tl_analyzer *analyzer, tl_expr before, tl_expr after) {
  return tl_is_int(analyzer, before, 0) && tl_is_int(analyzer, after, 0);
}

void tl_pad_rule(tl_call *call) {
  tl_analyzer *analyzer = call->analyzer;
  const tl_type *in = tl_in(call, 0);
  tl_expr amounts[2 * TL_MAX_RANK] = {0}, dims[TL_MAX_RANK];
  tl_pad_amounts(call, amounts);
  for (int axis = 0; axis < in->rank; axis++) {
    tl_expr before = amounts[axis], after = amounts[in->rank + axis];
    dims[axis] = tl_add(analyzer, in->dims[axis], tl_add(analyzer, before, after));
    tl_require_at_least(call, dims[axis], 0, "a padded size must not be negative");
    if (pad_mode(call) == PAD_CONSTANT || pads_nothing(analyzer, before, after)) continue;
    tl_expr zero = tl_int(analyzer, 0),
            kept = kept_part(analyzer, in->dims[axis], before, after).count;
    tl_require(call,
               tl_or(analyzer, tl_lt(analyzer, zero, kept), tl_eq(analyzer, dims[axis], zero)),
               "padding needs an element to copy");
  }
  if (tl_has_arg(call, 2)) {
    if (tl_in(call, 2)->dtype != in->dtype)
      tl_reject(call, "inputs 0 and 2 must have one element type");
    tl_require_single(call, 2);
  }
  tl_set_out(call, in->dtype, in->rank, dims);
}

/* Brings a position that may lie outside [0, size) inside. */
static tl_expr fold_inside(tl_analyzer *analyzer, int mode, tl_expr position, tl_expr size) {
  tl_expr one = tl_int(analyzer, 1), last = tl_sub(analyzer, size, one);
  if (mode == PAD_EDGE)
    return tl_min(analyzer, tl_max(analyzer, position, tl_int(analyzer, 0)), last);
  if (mode == PAD_WRAP) return tl_mod(analyzer, position, size);
  tl_expr period = tl_max(analyzer, tl_add(analyzer, last, last), one);
  tl_expr phase = tl_mod(analyzer, position, period);
  return tl_min(analyzer, phase, tl_sub(analyzer, period, phase));
}

static tl_value pad_with_constant(tl_call *call, const tl_expr *source) {
  tl_analyzer *analyzer = call->analyzer;
  tl_builder *at = call->at;
  const tl_type *in = tl_in(call, 0);
  tl_expr amounts[2 * TL_MAX_RANK] = {0};
  tl_pad_amounts(call, amounts);
  /* One branch for each side, so that a loop can be cut at each. */
  int branches = 0;
  for (int side = 0; side < 2 * in->rank; side++) {
    if (tl_is_int(analyzer, amounts[side], 0)) continue;
    int axis = side % in->rank;
    tl_begin_if(at, side == axis ? tl_le(analyzer, tl_int(analyzer, 0), source[axis])
                                 : tl_lt(analyzer, source[axis], in->dims[axis]));
    branches++;
  }
  tl_value element = tl_read(call, 0, source);
  while (branches--) {
    tl_else(at, element);
    element = tl_end_if(at, tl_has_arg(call, 2)
                                ? tl_read_single(call, 2)
                                : tl_literal_like(at, element, tl_attr_float(call, "value", 0)));
  }
  return element;
}

tl_value tl_pad_formula(tl_call *call, const tl_expr *index) {
  tl_analyzer *analyzer = call->analyzer;
  const tl_type *in = tl_in(call, 0);
  tl_expr amounts[2 * TL_MAX_RANK] = {0}, source[TL_MAX_RANK] = {0};
  tl_pad_amounts(call, amounts);
  int mode = pad_mode(call);
  for (int axis = 0; axis < in->rank; axis++) {
    tl_expr before = amounts[axis], after = amounts[in->rank + axis];
    source[axis] = tl_sub(analyzer, index[axis], before);
    if (mode == PAD_CONSTANT || pads_nothing(analyzer, before, after)) continue;
    stride kept = kept_part(analyzer, in->dims[axis], before, after);
    tl_expr position = tl_sub(analyzer, source[axis], kept.start);
    source[axis] = tl_add(analyzer, kept.start, fold_inside(analyzer, mode, position, kept.count));
  }
  return mode == PAD_CONSTANT ? pad_with_constant(call, source) : tl_read(call, 0, source);
}

void tl_centre_composition(tl_call *call, tl_value *out_results) {
  tl_analyzer *analyzer = call->analyzer;
  const tl_type *in = tl_in(call, 0);
  tl_ints sizes = tl_ints_of(call, NULL, 1), axes = tl_ints_of(call, "axes", 2);
  int named[TL_MAX_RANK],
      count = axes.present ? tl_axis_list(call, axes, in->rank, named) : in->rank;
  if (sizes.count != (size_t)count) tl_reject(call, "each axis needs one size");
  out_results[0] = tl_arg_value(call, 0);
  for (int i = 0; i < count; i++) {
    int axis = axes.present ? named[i] : i;
    tl_expr added = tl_sub(analyzer, sizes.items[i], in->dims[axis]);
    tl_expr before = tl_truncdiv(analyzer, added, tl_int(analyzer, 2));
    out_results[0] =
        tl_emit_pad(call, out_results[0], axis, before, tl_sub(analyzer, added, before), 0);
  }
}

void tl_trilu_rule(tl_call *call) {
  tl_require_rank(call, 0, 2, TL_MAX_RANK);
  if (tl_has_arg(call, 1)) {
    tl_require_dtype(call, 1, TL_TAKES_INTEGER);
    tl_require_single(call, 1);
  }
  tl_same_rule(call);
}

tl_value tl_trilu_formula(tl_call *call, const tl_expr *index) {
  tl_builder *at = call->at;
  const tl_expr *last = index + tl_out(call)->rank - 1;
  tl_value diagonal = tl_from_index(at, tl_sub(call->analyzer, last[0], last[-1]));
  tl_value limit = tl_has_arg(call, 1) ? tl_convert(at, tl_read_single(call, 1), TL_I64)
                                       : tl_literal_like(at, diagonal, 0);
  tl_value kept = tl_attr_int(call, "upper", 1) ? tl_binary(at, TL_P_le, limit, diagonal)
                                                : tl_binary(at, TL_P_le, diagonal, limit);
  tl_value element = tl_read(call, 0, index);
  return tl_choose(at, kept, element, tl_literal_like(at, element, 0));
}
