/* Operators that read an image between its pixels.
 *
 * Resize states each coordinate as a fraction of index expressions. So its sizes stay symbolic, the
 * nearest pixel never depends on rounding, and the channels can be vectorised. */
#include "ops/compose.h"
#include "runtime/algebra.h"

#include <math.h>

/* Interpolation. */

typedef enum { NEAREST, LINEAR, CUBIC } method; /* also how many pixels it reaches to each side */

static tl_dtype computed_dtype(tl_call *call) {
  return tl_in(call, 0)->dtype == TL_F64 ? TL_F64 : TL_F32;
}

/* Horner's rule. The highest power comes first. */
static tl_value cubic(tl_builder *at, tl_value x, const double *coefficients) {
  tl_value sum = tl_literal_like(at, x, coefficients[0]);
  for (int i = 1; i < 4; i++)
    sum = tl_with(at, TL_P_add, tl_binary(at, TL_P_mul, sum, x), coefficients[i]);
  return sum;
}

/* The weight of a pixel at a signed distance. */
static tl_value weight_at(tl_call *call, method how, tl_value distance) {
  tl_builder *at = call->at;
  tl_value x = tl_with(at, TL_P_min, tl_unary(at, TL_P_abs, distance), how);
  if (how == LINEAR) return tl_binary(at, TL_P_sub, tl_literal_like(at, x, 1), x);
  double a = tl_attr_float(call, "cubic_coeff_a", -0.75F);
  tl_value near = cubic(at, x, (double[]){a + 2, -a - 3, 0, 1});
  tl_value far = cubic(at, x, (double[]){a, -5 * a, 8 * a, -4 * a});
  return tl_choose(at, tl_with(at, TL_P_le, x, 1), near, far);
}

/* Resize and Upsample: reading the operands. */

typedef struct {
  tl_expr above, below;
} fraction;

static fraction as_fraction(tl_call *call, float number) {
  int64_t above, below;
  if (!tl_rt_fraction(number, &above, &below))
    tl_reject(call, "unsupported scale or bound %g", (double)number);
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

static method resize_method(tl_call *call) {
  return (method)tl_attr_choice(call, "mode", (const char *[]){"nearest", "linear", "cubic", NULL});
}

typedef struct {
  bool changes;
  tl_expr in, out;
  fraction scale, crop_start, crop_end;
} resized_axis;

/* How many scales at the front are the constant 1. Exporters join those to the computed ones. */
static int64_t leading_ones(tl_module *module, tl_value scales) {
  tl_op joint = tl_definer(module, scales);
  const tl_tensor *first = tl_is_operator(module, joint, TL_Concat)
                               ? tl_constant_of(module, tl_operand(module, joint, 0))
                               : NULL;
  int64_t count = 0;
  while (first && count < tl_element_count(first) &&
         tl_load_number(first->dtype, first->data, count).real == 1)
    count++;
  return count;
}

/* Scales that are known only at run time become integers, two for each fraction. */
static void read_scales(tl_call *call, size_t input, int count) {
  tl_call before = tl_call_before(call, input);
  tl_value scales = tl_arg_value(call, input);
  tl_expr length = tl_int(call->analyzer, count);
  tl_require_shape(call, input, &length, 1);
  tl_value list = tl_emit_reshape(&before, tl_emit_cast(&before, scales, TL_F32), &length, 1);
  tl_set_operand(call->module, call->op, input, TL_EMIT(&before, Fractions, list));
  tl_ints ints = tl_ints_of(call, NULL, input);
  tl_expr *items = TL_COPY(&call->module->arena, ints.items, ints.count);
  for (int64_t i = 0; i < 2 * leading_ones(call->module, scales); i++)
    items[i] = tl_int(call->analyzer, 1);
  ints.items = items;
  tl_replace_ints(call, input, ints);
}

static fraction scale_at(tl_call *call, size_t input, int position, int count) {
  if (!tl_has_arg(call, input) || tl_is_real(tl_in(call, input)->dtype)) {
    if (!tl_has_arg(call, input) || tl_constant_of(call->module, tl_arg_value(call, input)))
      return as_fraction(call, real_entry(call, input, position, count));
    read_scales(call, input, count);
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
    fraction scale = axes[i]->scale = scale_at(call, is_early(call) ? 1 : 2, i, count);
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
  if (resize_method(call) != NEAREST) tl_require_dtype(call, 0, TL_TAKES_REAL);
  resized_axis axes[TL_MAX_RANK];
  tl_expr dims[TL_MAX_RANK];
  resized_axes(call, axes);
  for (int axis = 0; axis < in->rank; axis++) dims[axis] = axes[axis].out;
  tl_set_out(call, in->dtype, in->rank, dims);
}

/* Resize and Upsample: coordinates. */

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
  tl_value above = tl_convert(at, tl_from_index(at, number.above), computed_dtype(call));
  return tl_binary(at, TL_P_div, above, tl_index_like(at, above, number.below));
}

/* Opens a loop over the pixels around `x`, and returns the weight of each. */
static tl_value begin_pixels(tl_call *call, const resized_axis *axis, fraction x,
                             tl_expr *out_pixel) {
  tl_analyzer *analyzer = call->analyzer;
  tl_builder *at = call->at;
  method how = resize_method(call);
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
  return weight_at(call, how, distance);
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
  if (resize_method(call) == NEAREST) {
    source[first] = clamped(analyzer, nearest_pixel(call, axis, x), axis->in);
    return resample(call, axes, index, first + 1, source);
  }
  tl_value weight = begin_pixels(call, axis, x, &source[first]);
  tl_value term = tl_binary(at, TL_P_mul, weight, resample(call, axes, index, first + 1, source));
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

/* Grids, whose coordinates are data. They run from -1 to 1, and list the last axis first. */

enum { ZEROS, BORDER, REFLECTION };

static int grid_padding(tl_call *call) {
  return tl_attr_choice(call, "padding_mode",
                        (const char *[]){"zeros", "border", "reflection", NULL});
}

static method grid_method(tl_call *call) {
  static const char *const names[] = {"linear", "bilinear", "cubic", "bicubic", "nearest", NULL};
  static const method methods[] = {LINEAR, LINEAR, CUBIC, CUBIC, NEAREST};
  return methods[tl_attr_choice(call, "mode", names)];
}

void tl_grid_rule(tl_call *call) {
  const tl_type *in = tl_in(call, 0), *grid = tl_in(call, 1);
  tl_require_rank(call, 0, 3, TL_MAX_RANK);
  tl_require_rank(call, 1, in->rank, in->rank);
  tl_require_dtype(call, 1, TL_TAKES_REAL);
  tl_require_equal(call, in->dims[0], grid->dims[0], "batch sizes must be equal");
  tl_require_equal(call, grid->dims[in->rank - 1], tl_int(call->analyzer, in->rank - 2),
                   "the numbers of coordinates and of spatial axes must be equal");
  tl_expr dims[TL_MAX_RANK] = {in->dims[0], in->dims[1]};
  for (int axis = 2; axis < in->rank; axis++) {
    tl_require_at_least(call, in->dims[axis], 1, "the image must not be empty");
    dims[axis] = grid->dims[axis - 1];
  }
  tl_set_out(call, in->dtype, in->rank, dims);
}

/* In pixels. */
static tl_value grid_coordinate(tl_call *call, const tl_expr *index, int axis) {
  tl_analyzer *analyzer = call->analyzer;
  tl_builder *at = call->at;
  int rank = tl_out(call)->rank;
  tl_expr point[TL_MAX_RANK] = {index[0]}, size = tl_in(call, 0)->dims[axis];
  for (int i = 2; i < rank; i++) point[i - 1] = index[i];
  point[rank - 1] = tl_int(analyzer, rank - 1 - axis);
  bool corners = tl_attr_int(call, "align_corners", 0);
  tl_value x =
      tl_with(at, TL_P_add, tl_convert(at, tl_read(call, 1, point), computed_dtype(call)), 1);
  x = tl_binary(at, TL_P_mul, x,
                tl_index_like(at, x, tl_sub(analyzer, size, tl_int(analyzer, corners))));
  x = tl_with(at, TL_P_mul, corners ? x : tl_with(at, TL_P_sub, x, 1), 0.5);
  if (grid_padding(call) == REFLECTION) return x;
  /* Further out nothing changes, and this far a coordinate still fits an integer. */
  x = tl_with(at, TL_P_max, x, -1 - CUBIC);
  return tl_binary(at, TL_P_min, x,
                   tl_index_like(at, x, tl_add(analyzer, size, tl_int(analyzer, CUBIC))));
}

/* The pixel of the image that stands for one that may lie outside. */
static tl_value pixel_inside(tl_call *call, tl_value pixel, tl_expr size) {
  tl_analyzer *analyzer = call->analyzer;
  tl_builder *at = call->at;
  tl_expr one = tl_int(analyzer, 1), last = tl_sub(analyzer, size, one);
  if (grid_padding(call) != REFLECTION) {
    pixel = tl_with(at, TL_P_max, pixel, 0);
    return tl_binary(at, TL_P_min, pixel, tl_from_index(at, last));
  }
  /* The mirror stands on the last pixel, or just beyond it. */
  bool corners = tl_attr_int(call, "align_corners", 0);
  tl_expr mirror = tl_add(analyzer, last, corners ? last : size);
  tl_expr period = corners ? tl_max(analyzer, mirror, one) : tl_add(analyzer, mirror, one);
  tl_value phase = tl_binary(at, TL_P_mod, pixel, tl_from_index(at, period));
  return tl_binary(at, TL_P_min, phase, tl_binary(at, TL_P_sub, tl_from_index(at, mirror), phase));
}

/* Interpolates along the axes from `axis` on. `source` holds the position on those before. */
static tl_value sample(tl_call *call, const tl_value *coordinates, int axis, tl_expr *source) {
  tl_builder *at = call->at;
  if (axis == tl_out(call)->rank) return tl_read(call, 0, source);
  method how = grid_method(call);
  tl_expr size = tl_in(call, 0)->dims[axis];
  tl_value x = coordinates[axis], near = tl_unary(at, how == NEAREST ? TL_P_round : TL_P_floor, x);
  if (how != NEAREST) {
    tl_expr step = tl_begin_loop(at, "step", tl_int(call->analyzer, 1 - (int)how),
                                 tl_int(call->analyzer, 1 + how));
    near = tl_binary(at, TL_P_add, near, tl_index_like(at, near, step));
  }
  tl_value wanted = tl_convert(at, near, TL_I64), pixel = pixel_inside(call, wanted, size);
  source[axis] = tl_to_index(at, pixel, size, tl_origin_of(call->module, call->op));
  tl_value element = sample(call, coordinates, axis + 1, source);
  if (grid_padding(call) == ZEROS) {
    tl_value inside = tl_binary(at, TL_P_eq, pixel, wanted);
    element = tl_choose(at, inside, element, tl_literal_like(at, element, 0));
  }
  if (how == NEAREST) return element;
  tl_value weight = weight_at(call, how, tl_binary(at, TL_P_sub, near, x));
  return tl_end_reduce(at, TL_P_add, tl_binary(at, TL_P_mul, weight, element));
}

tl_value tl_grid_formula(tl_call *call, const tl_expr *index) {
  tl_value coordinates[TL_MAX_RANK] = {0};
  tl_expr source[TL_MAX_RANK] = {index[0], index[1]};
  for (int axis = 2; axis < tl_out(call)->rank; axis++)
    coordinates[axis] = grid_coordinate(call, index, axis);
  return sample(call, coordinates, 2, source);
}

/* The coordinates of the pixels of one axis, followed by `ones` axes of size 1. */
static tl_value pixel_coordinates(tl_call *call, tl_expr size, int ones) {
  tl_analyzer *analyzer = call->analyzer;
  bool corners = tl_attr_int(call, "align_corners", 0);
  tl_expr steps =
      tl_max(analyzer, tl_sub(analyzer, size, tl_int(analyzer, corners)), tl_int(analyzer, 1));
  tl_value x = tl_emit_cast(call, tl_emit_positions(call, size, ones), computed_dtype(call));
  x = tl_emit_with(call, TL_Add, tl_emit_with(call, TL_Mul, x, 2), !corners);
  tl_value width = tl_emit_cast(call, tl_emit_index(call, steps), computed_dtype(call));
  return tl_emit_with(call, TL_Sub, TL_EMIT(call, Div, x, width), 1);
}

void tl_affine_grid_composition(tl_call *call, tl_value *out_results) {
  tl_analyzer *analyzer = call->analyzer;
  tl_ints size = tl_ints_of(call, NULL, 1);
  if (size.count != 4 && size.count != 5) tl_reject(call, "the size must have 4 or 5 entries");
  int count = (int)size.count - 2;
  tl_expr dims[] = {size.items[0], tl_int(analyzer, count), tl_int(analyzer, count + 1)};
  tl_require_shape(call, 0, dims, 3);
  tl_value columns = tl_emit_swap(call, tl_emit_widened(call, 0), 1, 2), sum = {0};
  for (int i = count; i >= 0; i--) {
    tl_value term = tl_emit_slice(call, columns, 1, tl_int(analyzer, i), tl_int(analyzer, i + 1));
    term = tl_emit_unsqueeze(call, term, 1, count - 1);
    if (i < count) {
      tl_require_at_least(call, size.items[count + 1 - i], 0, "a size must not be negative");
      tl_value x = pixel_coordinates(call, size.items[count + 1 - i], i + 1);
      term = TL_EMIT(call, Mul, term, x);
    }
    sum = i < count ? TL_EMIT(call, Add, sum, term) : term;
  }
  out_results[0] = tl_emit_narrowed(call, sum);
}

/* Regions of interest. Each is cut into bins, and each bin is sampled on a regular grid. */

static int64_t bounded_attribute(tl_call *call, const char *name, int64_t least) {
  int64_t value = tl_attr_int(call, name, least);
  if (value < least || value > INT32_MAX) tl_reject(call, "'%s' is out of range", name);
  return value;
}

void tl_region_rule(tl_call *call) {
  tl_analyzer *analyzer = call->analyzer;
  const tl_type *in = tl_in(call, 0);
  tl_require_rank(call, 0, 4, 4);
  tl_require_rank(call, 2, 1, 1);
  tl_require_dtype(call, 1, TL_TAKES_REAL);
  tl_require_dtype(call, 2, TL_TAKES_INTEGER);
  tl_expr count = tl_in(call, 2)->dims[0];
  tl_require_shape(call, 1, (tl_expr[]){count, tl_int(analyzer, 4)}, 2);
  for (int axis = 2; axis < 4; axis++)
    tl_require_at_least(call, in->dims[axis], 1, "the image must not be empty");
  tl_expr height = tl_int(analyzer, bounded_attribute(call, "output_height", 1));
  tl_expr width = tl_int(analyzer, bounded_attribute(call, "output_width", 1));
  tl_set_out(call, in->dtype, 4, (tl_expr[]){count, in->dims[1], height, width});
}

/* One bin along one axis, in pixels. */
typedef struct {
  tl_value start, size, samples;
} region_bin;

static region_bin bin_at(tl_call *call, const tl_expr *index, int axis) {
  tl_builder *at = call->at;
  bool centred = call->version >= 16 &&
                 !tl_attr_choice(call, "coordinate_transformation_mode",
                                 (const char *[]){"half_pixel", "output_half_pixel", NULL});
  tl_value ends[2];
  for (int i = 0; i < 2; i++) {
    tl_value given =
        tl_read(call, 1, (tl_expr[]){index[0], tl_int(call->analyzer, 2 * i + 3 - axis)});
    given = tl_with(at, TL_P_mul, tl_convert(at, given, computed_dtype(call)),
                    tl_attr_float(call, "spatial_scale", 1));
    ends[i] = tl_with(at, TL_P_sub, given, centred ? 0.5 : 0);
  }
  tl_value whole = tl_binary(at, TL_P_sub, ends[1], ends[0]);
  if (!centred) whole = tl_with(at, TL_P_max, whole, 1);
  tl_value size =
      tl_binary(at, TL_P_div, whole, tl_index_like(at, whole, tl_out(call)->dims[axis]));
  tl_value before = tl_binary(at, TL_P_mul, size, tl_index_like(at, size, index[axis]));
  int64_t given = bounded_attribute(call, "sampling_ratio", 0);
  tl_value samples = given ? tl_literal_like(at, size, (double)given)
                           : tl_with(at, TL_P_max, tl_unary(at, TL_P_ceil, size), 0);
  return (region_bin){tl_binary(at, TL_P_add, ends[0], before), size, samples};
}

/* Opens loops over the samples of a bin and over the two pixels of each, and returns the weight. */
static tl_value begin_samples(tl_call *call, region_bin bin, tl_expr size, tl_expr *out_pixel) {
  enum { MOST_SAMPLES = 1 << 16 };
  tl_analyzer *analyzer = call->analyzer;
  tl_builder *at = call->at;
  const char *what = tl_origin_of(call->module, call->op);
  tl_expr zero = tl_int(analyzer, 0),
          count = tl_to_index(at, bin.samples, tl_int(analyzer, MOST_SAMPLES), what);
  tl_value x = tl_with(at, TL_P_add,
                       tl_index_like(at, bin.size, tl_begin_loop(at, "sample", zero, count)), 0.5);
  x = tl_binary(at, TL_P_div, tl_binary(at, TL_P_mul, x, bin.size), bin.samples);
  x = tl_binary(at, TL_P_add, bin.start, x);
  tl_value end = tl_index_like(at, x, size), before = tl_with(at, TL_P_lt, x, -1);
  tl_value outside = tl_binary(at, TL_P_or, before, tl_binary(at, TL_P_lt, end, x));
  tl_value last = tl_with(at, TL_P_sub, end, 1);
  x = tl_binary(at, TL_P_min, tl_with(at, TL_P_max, x, 0), last);
  tl_value step = tl_index_like(at, x, tl_begin_loop(at, "step", zero, tl_int(analyzer, 2)));
  tl_value near = tl_binary(at, TL_P_add, tl_unary(at, TL_P_floor, x), step);
  *out_pixel = tl_to_index(at, tl_binary(at, TL_P_min, near, last), size, what);
  tl_value weight = weight_at(call, LINEAR, tl_binary(at, TL_P_sub, near, x));
  return tl_choose(at, outside, tl_literal_like(at, x, 0), weight);
}

/* The standard's maximum is over the weighted pixels, and not over the interpolated samples. */
tl_value tl_region_formula(tl_call *call, const tl_expr *index) {
  tl_builder *at = call->at;
  const tl_expr *dims = tl_in(call, 0)->dims;
  bool is_max = tl_attr_choice(call, "mode", (const char *[]){"avg", "max", NULL});
  tl_expr source[] = {tl_read_position(call, 2, index, dims[0]), index[1], {0}, {0}};
  region_bin rows = bin_at(call, index, 2), columns = bin_at(call, index, 3);
  tl_value weight = begin_samples(call, rows, dims[2], &source[2]);
  weight = tl_binary(at, TL_P_mul, weight, begin_samples(call, columns, dims[3], &source[3]));
  tl_value total = tl_binary(at, TL_P_mul, weight, tl_read(call, 0, source));
  for (int loop = 0; loop < 4; loop++)
    total = tl_end_reduce(at, is_max ? TL_P_max : TL_P_add, total);
  tl_value count = tl_binary(at, TL_P_mul, rows.samples, columns.samples);
  if (!is_max) total = tl_binary(at, TL_P_div, total, count);
  return tl_choose(at, tl_with(at, TL_P_eq, count, 0), count, total);
}
