/* Resize and Upsample. Each coordinate is a fraction of index expressions. So sizes stay symbolic,
 * the nearest pixel never depends on rounding, and the channels can be vectorised. */
#include "ops/compose.h"
#include "ops/families.h"
#include "runtime/algebra.h"

/* Reading the operands. */

typedef struct {
  tl_expr above, below;
} fraction;

static fraction as_fraction(tl_call *call, float number) {
  int64_t above, below;
  if (!tl_rt_fraction(number, &above, &below))
    tl_reject(call, "unsupported bound %g", (double)number);
  return (fraction){tl_int(call->analyzer, above), tl_int(call->analyzer, below)};
}

/* Upsample, and Resize at opset 10, have only scales and one way to place pixels. */
static bool is_early(const tl_call *call) { return call->row->detail || call->version < 11; }

/* Exporters leave an operand out by giving an empty one. */
static bool is_given(tl_call *call, size_t input) {
  if (!tl_has_arg(call, input)) return false;
  const tl_type *type = tl_in(call, input);
  return !tl_is_int(call->analyzer, tl_product(call->analyzer, type->dims, type->rank), 0);
}

/* Entry `position` of an operand that must hold `count` reals. */
static float real_entry(tl_call *call, size_t input, int position, int count) {
  const tl_attr *attr = tl_attr_of_kind(call, "scales", TL_ATTR_FLOATS);
  if (attr && attr->count != (size_t)count) tl_reject(call, "'scales' must have %d entries", count);
  if (attr) return attr->floats[position];
  tl_require_dtype(call, input, TL_TAKES_REAL);
  const tl_tensor *list = tl_constant_of(call->module, tl_arg_value(call, input));
  if (!list) tl_reject(call, "unsupported: input %zu is known only at run time", input);
  if (tl_element_count(list) != count)
    tl_reject(call, "input %zu must have %d entries", input, count);
  return (float)tl_load_number(list->dtype, list->data, position).real;
}

enum { HALF_PIXEL, SYMMETRIC, PYTORCH, CORNERS, ASYMMETRIC, HALF_PIXEL_AFTER, CROP };

static int placement(tl_call *call) {
  static const char *const names[] = {
      "half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners",
      "asymmetric", "tf_half_pixel_for_nn", "tf_crop_and_resize", NULL};
  return is_early(call) ? ASYMMETRIC
                        : tl_attr_choice(call, "coordinate_transformation_mode", names);
}

static tl_interpolation resize_method(tl_call *call) {
  return (tl_interpolation)tl_attr_choice(call, "mode",
                                          (const char *[]){"nearest", "linear", "cubic", NULL});
}

typedef struct {
  bool changes;
  tl_expr in, out;
  fraction scale, crop_start, crop_end;
} resized_axis;

/* What a constant scale means for an axis. None if only the run can say: a float that lies well
 * below its fraction makes some sizes one smaller. */
static fraction constant_scale(tl_call *call, float number, tl_expr size) {
  int64_t fixed = 0, above, below;
  bool is_fixed = tl_as_int(call->analyzer, size, &fixed);
  if (!(number > 0)) tl_reject(call, "a scale must be positive");
  if (!tl_rt_scale(number, is_fixed ? fixed : 0, &above, &below))
    tl_reject(call, "unsupported scale %g", (double)number);
  if (!is_fixed && number < (double)above / (double)below * (1 - 0x1p-25)) return (fraction){0};
  return (fraction){tl_int(call->analyzer, above), tl_int(call->analyzer, below)};
}

/* The scales at the front that are constants, or NULL. Exporters join such to the computed ones. */
static const tl_tensor *leading_scales(tl_module *module, tl_value scales) {
  tl_op joint = tl_definer(module, scales);
  bool is_joined = tl_is_operator(module, joint, TL_Concat) && !tl_constant_of(module, scales);
  return tl_constant_of(module, is_joined ? tl_operand(module, joint, 0) : scales);
}

/* Scales that are known only at run time become integers, two for each fraction. */
static void read_scales(tl_call *call, size_t input, resized_axis **axes, int count) {
  tl_call before = tl_call_before(call, input);
  tl_expr length = tl_int(call->analyzer, count), sizes[TL_MAX_RANK];
  tl_require_shape(call, input, &length, 1);
  const tl_tensor *known = leading_scales(call->module, tl_arg_value(call, input));
  for (int i = 0; i < count; i++) sizes[i] = axes[i]->in;
  tl_value scales = tl_emit_cast(&before, tl_arg_value(call, input), TL_F32);
  tl_value list = tl_emit_reshape(&before, scales, &length, 1);
  tl_set_operand(call->module, call->op, input,
                 TL_EMIT(&before, Fractions, list, tl_emit_list(&before, sizes, (size_t)count)));
  tl_ints ints = tl_ints_of(call, NULL, input);
  tl_expr *items = TL_COPY(&call->module->arena, ints.items, ints.count);
  for (int64_t i = 0; known && i < tl_element_count(known); i++) {
    fraction scale =
        constant_scale(call, (float)tl_load_number(known->dtype, known->data, i).real, sizes[i]);
    if (!scale.above.index) continue;
    items[2 * i] = scale.above;
    items[2 * i + 1] = scale.below;
  }
  ints.items = items;
  tl_replace_ints(call, input, ints);
}

static fraction scale_at(tl_call *call, resized_axis **axes, int position, int count) {
  size_t input = is_early(call) ? 1 : 2;
  bool is_input = tl_has_arg(call, input);
  if (!is_input || tl_is_real(tl_in(call, input)->dtype)) {
    if (!is_input || tl_constant_of(call->module, tl_arg_value(call, input))) {
      fraction scale =
          constant_scale(call, real_entry(call, input, position, count), axes[position]->in);
      if (scale.above.index) return scale;
    }
    if (!is_input) tl_reject(call, "unsupported: this scale needs a fixed size");
    read_scales(call, input, axes, count);
  }
  tl_require_shape(call, input,
                   (tl_expr[]){tl_int(call->analyzer, count), tl_int(call->analyzer, 2)}, 2);
  const tl_expr *pair = tl_ints_of(call, NULL, input).items + 2 * (size_t)position;
  return (fraction){pair[0], pair[1]};
}

static void scale_axes(tl_call *call, resized_axis **axes, int count) {
  tl_analyzer *analyzer = call->analyzer;
  if (placement(call) == CROP) tl_reject(call, "unsupported: tf_crop_and_resize with scales");
  for (int i = 0; i < count; i++) {
    fraction scale = axes[i]->scale = scale_at(call, axes, i, count);
    tl_require_at_least(call, scale.above, 1, "a scale must be positive");
    tl_require_at_least(call, scale.below, 1, "a scale must be positive");
    axes[i]->out = tl_div(analyzer, tl_mul(analyzer, axes[i]->in, scale.above), scale.below);
    axes[i]->changes = !tl_same(scale.above, scale.below);
  }
}

/* Gives all axes the least or the greatest of their scales. */
static void keep_aspect(tl_analyzer *analyzer, resized_axis **axes, int count, bool greatest) {
  fraction scale = axes[0]->scale;
  for (int i = 1; i < count; i++) {
    fraction other = axes[i]->scale;
    tl_expr a = tl_mul(analyzer, other.above, scale.below),
            b = tl_mul(analyzer, scale.above, other.below);
    tl_expr better = greatest ? tl_lt(analyzer, b, a) : tl_lt(analyzer, a, b);
    scale.above = tl_simplify(analyzer, tl_select(analyzer, better, other.above, scale.above));
    scale.below = tl_simplify(analyzer, tl_select(analyzer, better, other.below, scale.below));
  }
  for (int i = 0; i < count; i++) {
    tl_expr exact = tl_mul(analyzer, axes[i]->in, scale.above);
    tl_expr raised = tl_add(analyzer, tl_add(analyzer, exact, exact), scale.below);
    axes[i]->out = tl_div(analyzer, raised, tl_add(analyzer, scale.below, scale.below));
    axes[i]->scale = scale;
    axes[i]->changes = true;
  }
}

static void size_axes(tl_call *call, resized_axis **axes, int count) {
  tl_analyzer *analyzer = call->analyzer;
  tl_ints sizes = tl_ints_of(call, NULL, 3);
  if (sizes.count != (size_t)count) tl_reject(call, "input 3 must have %d entries", count);
  int policy = tl_attr_choice(call, "keep_aspect_ratio_policy",
                              (const char *[]){"stretch", "not_larger", "not_smaller", NULL});
  for (int i = 0; i < count; i++) {
    resized_axis *axis = axes[i];
    axis->changes = !tl_proves_equal(analyzer, sizes.items[i], axis->in);
    if (placement(call) == CROP) {
      float start = real_entry(call, 1, i, 2 * count),
            end = real_entry(call, 1, count + i, 2 * count);
      axis->crop_start = as_fraction(call, start);
      axis->crop_end = as_fraction(call, end);
      axis->changes |= start != 0 || end != 1;
    }
    if (!axis->changes && !policy) continue;
    tl_require_at_least(call, sizes.items[i], 1, "a new size must be positive");
    tl_require_at_least(call, axis->in, 1, "a resized axis must not be empty");
    axis->out = sizes.items[i];
    axis->scale = (fraction){axis->out, axis->in};
  }
  if (policy && count) keep_aspect(analyzer, axes, count, policy == 2);
}

/* The operands list the axes with the channels first, whatever the layout of the image. */
static void resized_axes(tl_call *call, resized_axis *out_axes) {
  const tl_type *in = tl_in(call, 0);
  for (int axis = 0; axis < in->rank; axis++) {
    out_axes[axis] = (resized_axis){.in = in->dims[axis], .out = in->dims[axis]};
  }
  tl_ints listed = tl_ints_of(call, "axes", 4);
  int named[TL_MAX_RANK],
      count = listed.present ? tl_axis_list(call, listed, in->rank, named) : in->rank;
  resized_axis *axes[TL_MAX_RANK];
  for (int i = 0; i < count; i++) {
    int axis = listed.present ? named[i] : i;
    if (axis && tl_attr_int(call, "channels_last", 0)) axis = axis == 1 ? in->rank - 1 : axis - 1;
    axes[i] = &out_axes[axis];
  }
  if (!is_early(call) && is_given(call, 2) == is_given(call, 3)) {
    tl_reject(call, "it needs either scales or sizes");
  }
  (is_given(call, 3) ? size_axes : scale_axes)(call, axes, count);
}

void tl_resize_rule(tl_call *call) {
  const tl_type *in = tl_in(call, 0);
  /* Quantised models blend bytes. The result is truncated, as in ONNX Runtime. */
  bool blends_bytes = (in->dtype == TL_U8 || in->dtype == TL_I8) &&
                      resize_method(call) == TL_LINEAR && !tl_attr_int(call, "antialias", 0);
  if (resize_method(call) != TL_NEAREST && !blends_bytes) tl_require_dtype(call, 0, TL_TAKES_REAL);
  resized_axis axes[TL_MAX_RANK];
  tl_expr dims[TL_MAX_RANK];
  resized_axes(call, axes);
  for (int axis = 0; axis < in->rank; axis++) dims[axis] = axes[axis].out;
  tl_set_out(call, in->dtype, in->rank, dims);
}

bool tl_has_disputed_scale(tl_module *module, tl_op op) {
  if (!tl_has_plain_types(module, op) || tl_row_of(module, op)->type_rule != tl_resize_rule)
    return false;
  tl_call call = tl_call_of(module, op);
  if (is_given(&call, 3)) return false;
  resized_axis axes[TL_MAX_RANK];
  resized_axes(&call, axes);
  for (const resized_axis *axis = axes; axis < axes + tl_in(&call, 0)->rank; axis++) {
    int64_t in, out, above, below;
    if (axis->changes && tl_as_int(call.analyzer, axis->in, &in) &&
        tl_as_int(call.analyzer, axis->out, &out) &&
        tl_as_int(call.analyzer, axis->scale.above, &above) &&
        tl_as_int(call.analyzer, axis->scale.below, &below) &&
        (double)in * (float)((double)above / (double)below) < (double)out)
      return true;
  }
  return false;
}

/* Coordinates. */

/* Spreads the result evenly from `start` to `end`, which are shares of the input. */
static fraction cropped_coordinate(tl_analyzer *analyzer, const resized_axis *axis,
                                   tl_expr position) {
  tl_expr one = tl_int(analyzer, 1), steps = tl_sub(analyzer, axis->out, one);
  tl_expr single = tl_eq(analyzer, axis->out, one);
  position = tl_select(analyzer, single, one, position);
  steps = tl_select(analyzer, single, tl_int(analyzer, 2), steps);
  fraction start = axis->crop_start, end = axis->crop_end;
  tl_expr from =
      tl_mul(analyzer, tl_mul(analyzer, start.above, end.below), tl_sub(analyzer, steps, position));
  tl_expr to = tl_mul(analyzer, tl_mul(analyzer, end.above, start.below), position);
  tl_expr above = tl_mul(analyzer, tl_add(analyzer, from, to), tl_sub(analyzer, axis->in, one));
  return (fraction){above, tl_mul(analyzer, tl_mul(analyzer, start.below, end.below), steps)};
}

/* Where in the input a position of the result lies. */
static fraction coordinate(tl_call *call, const resized_axis *axis, tl_expr position) {
  tl_analyzer *analyzer = call->analyzer;
  tl_expr one = tl_int(analyzer, 1), up = axis->scale.above, down = axis->scale.below;
  int mode = placement(call);
  if (mode == CROP) return cropped_coordinate(analyzer, axis, position);
  if (mode == ASYMMETRIC) return (fraction){tl_mul(analyzer, position, down), up};
  if (mode == CORNERS) {
    tl_expr steps = tl_max(analyzer, tl_sub(analyzer, axis->out, one), one);
    return (fraction){tl_mul(analyzer, position, tl_sub(analyzer, axis->in, one)), steps};
  }
  tl_expr centre =
      tl_mul(analyzer, tl_add(analyzer, tl_add(analyzer, position, position), one), down);
  tl_expr above = mode == HALF_PIXEL_AFTER ? centre : tl_sub(analyzer, centre, up);
  if (mode == SYMMETRIC) {
    tl_expr whole = tl_mul(analyzer, axis->in, up), covered = tl_mul(analyzer, axis->out, down);
    above = tl_add(analyzer, above, tl_sub(analyzer, whole, covered));
  }
  if (mode == PYTORCH) {
    tl_expr single = tl_eq(analyzer, axis->out, one);
    above = tl_select(analyzer, single, tl_int(analyzer, 0), above);
  }
  return (fraction){above, tl_add(analyzer, up, up)};
}

static tl_expr nearest_pixel(tl_call *call, const resized_axis *axis, fraction x) {
  tl_analyzer *analyzer = call->analyzer;
  enum { HALF_DOWN, HALF_UP, DOWN, UP };
  int mode = tl_attr_choice(
      call, "nearest_mode",
      (const char *[]){"round_prefer_floor", "round_prefer_ceil", "floor", "ceil", NULL});
  if (is_early(call)) {
    return tl_select(analyzer, tl_lt(analyzer, axis->scale.above, axis->scale.below),
                     tl_ceildiv(analyzer, x.above, x.below), tl_div(analyzer, x.above, x.below));
  }
  if (mode == DOWN) return tl_div(analyzer, x.above, x.below);
  if (mode == UP) return tl_ceildiv(analyzer, x.above, x.below);
  tl_expr raised = tl_add(analyzer, tl_add(analyzer, x.above, x.above), x.below);
  raised = tl_sub(analyzer, raised, tl_int(analyzer, mode == HALF_DOWN));
  return tl_div(analyzer, raised, tl_add(analyzer, x.below, x.below));
}

static tl_expr clamped(tl_analyzer *analyzer, tl_expr position, tl_expr size) {
  tl_expr last = tl_sub(analyzer, size, tl_int(analyzer, 1));
  return tl_min(analyzer, tl_max(analyzer, position, tl_int(analyzer, 0)), last);
}

static tl_value as_real(tl_call *call, fraction number) {
  tl_builder *at = call->at;
  tl_value above = tl_convert(at, tl_from_index(at, number.above), tl_wide_dtype(call));
  return tl_binary(at, TL_P_div, above, tl_index_like(at, above, number.below));
}

/* Opens a loop over the pixels around `x`, and returns the weight of each. */
static tl_value begin_pixels(tl_call *call, const resized_axis *axis, fraction x,
                             tl_expr *out_pixel) {
  tl_analyzer *analyzer = call->analyzer;
  tl_builder *at = call->at;
  tl_interpolation how = resize_method(call);
  tl_expr one = tl_int(analyzer, 1), reach = tl_int(analyzer, how);
  /* Antialiasing widens the filter by as much as the image shrinks. */
  bool widens = tl_attr_int(call, "antialias", 0);
  fraction shrink = {tl_min(analyzer, axis->scale.above, axis->scale.below), axis->scale.below};
  if (widens) reach = tl_ceildiv(analyzer, tl_mul(analyzer, reach, shrink.below), shrink.above);
  tl_expr base = tl_div(analyzer, x.above, x.below);
  tl_expr begin = tl_sub(analyzer, one, reach), end = tl_add(analyzer, reach, one);
  if (tl_attr_int(call, "exclude_outside", 0)) {
    begin = tl_max(analyzer, begin, tl_sub(analyzer, tl_int(analyzer, 0), base));
    end = tl_min(analyzer, end, tl_sub(analyzer, axis->in, base));
  }
  tl_frame *inner = at->frame;
  at->frame = tl_outermost_frame(at, (tl_expr[]){x.above, x.below}, 2);
  tl_value past_base = as_real(call, (fraction){tl_mod(analyzer, x.above, x.below), x.below});
  at->frame = inner;
  tl_expr step = tl_begin_loop(at, "step", begin, end);
  *out_pixel = clamped(analyzer, tl_add(analyzer, base, step), axis->in);
  tl_value distance = tl_binary(at, TL_P_sub, tl_index_like(at, past_base, step), past_base);
  if (widens) distance = tl_binary(at, TL_P_mul, distance, as_real(call, shrink));
  return tl_pixel_weight(call, how, distance);
}

/* Interpolates along the axes from `first` on. `source` holds the position on those before. */
static tl_value resample(tl_call *call, const resized_axis *axes, const tl_expr *index, int first,
                         tl_expr *source) {
  tl_analyzer *analyzer = call->analyzer;
  tl_builder *at = call->at;
  if (first == tl_out(call)->rank) return tl_read(call, 0, source);
  const resized_axis *axis = &axes[first];
  source[first] = index[first];
  if (!axis->changes) return resample(call, axes, index, first + 1, source);
  fraction x = coordinate(call, axis, index[first]);
  if (resize_method(call) == TL_NEAREST) {
    source[first] = clamped(analyzer, nearest_pixel(call, axis, x), axis->in);
    return resample(call, axes, index, first + 1, source);
  }
  tl_value weight = begin_pixels(call, axis, x, &source[first]);
  tl_value pixel =
      tl_convert(at, resample(call, axes, index, first + 1, source), tl_wide_dtype(call));
  tl_value term = tl_binary(at, TL_P_mul, weight, pixel);
  tl_value sum = tl_end_reduce(at, TL_P_add, term);
  if (!tl_attr_int(call, "antialias", 0) && !tl_attr_int(call, "exclude_outside", 0)) return sum;
  tl_value total = tl_end_reduce(at, TL_P_add, begin_pixels(call, axis, x, &source[first]));
  return tl_binary(at, TL_P_div, sum, total);
}

tl_value tl_resize_formula(tl_call *call, const tl_expr *index) {
  tl_analyzer *analyzer = call->analyzer;
  resized_axis axes[TL_MAX_RANK] = {0};
  tl_expr source[TL_MAX_RANK];
  resized_axes(call, axes);
  if (placement(call) != CROP) return resample(call, axes, index, 0, source);
  tl_expr inside = tl_bool(analyzer, true);
  for (int axis = 0; axis < tl_out(call)->rank; axis++) {
    if (!axes[axis].changes) continue;
    fraction x = coordinate(call, &axes[axis], index[axis]);
    tl_expr last = tl_mul(analyzer, tl_sub(analyzer, axes[axis].in, tl_int(analyzer, 1)), x.below);
    inside = tl_and(analyzer, inside, tl_le(analyzer, tl_int(analyzer, 0), x.above));
    inside = tl_and(analyzer, inside, tl_le(analyzer, x.above, last));
  }
  tl_begin_if(call->at, inside);
  tl_value element = resample(call, axes, index, 0, source);
  tl_else(call->at, element);
  return tl_end_if(
      call->at, tl_literal_like(call->at, element, tl_attr_float(call, "extrapolation_value", 0)));
}
