/* Operators that read an image between its pixels, at coordinates that are data. */
#include "ops/compose.h"
#include "ops/families.h"

/* Horner's rule. The highest power comes first. */
static tl_value cubic(tl_builder *at, tl_value x, const double *coefficients) {
  tl_value sum = tl_literal_like(at, x, coefficients[0]);
  for (int i = 1; i < 4; i++)
    sum = tl_with(at, TL_P_add, tl_binary(at, TL_P_mul, sum, x), coefficients[i]);
  return sum;
}

tl_value tl_pixel_weight(tl_call *call, tl_interpolation how, tl_value distance) {
  tl_builder *at = call->at;
  tl_value x = tl_with(at, TL_P_min, tl_unary(at, TL_P_abs, distance), how);
  if (how == TL_LINEAR) return tl_binary(at, TL_P_sub, tl_literal_like(at, x, 1), x);
  double a = tl_attr_float(call, "cubic_coeff_a", -0.75F);
  tl_value near = cubic(at, x, (double[]){a + 2, -a - 3, 0, 1});
  tl_value far = cubic(at, x, (double[]){a, -5 * a, 8 * a, -4 * a});
  return tl_choose(at, tl_with(at, TL_P_le, x, 1), near, far);
}

/* Grids. Their coordinates run from -1 to 1, and list the last axis first. */

enum { ZEROS, BORDER, REFLECTION };

static int grid_padding(tl_call *call) {
  return tl_attr_choice(call, "padding_mode",
                        (const char *[]){"zeros", "border", "reflection", NULL});
}

static tl_interpolation grid_method(tl_call *call) {
  static const char *const names[] = {"linear", "bilinear", "cubic", "bicubic", "nearest", NULL};
  static const tl_interpolation methods[] = {TL_LINEAR, TL_LINEAR, TL_CUBIC, TL_CUBIC, TL_NEAREST};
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
  tl_value x = tl_convert(at, tl_read(call, 1, point), tl_wide_dtype(call));
  if (!tl_attr_int(call, "in_pixels", 0)) {
    bool corners = tl_attr_int(call, "align_corners", 0);
    tl_value span = tl_index_like(at, x, tl_sub(analyzer, size, tl_int(analyzer, corners)));
    x = tl_binary(at, TL_P_mul, tl_with(at, TL_P_add, x, 1), span);
    x = tl_with(at, TL_P_mul, corners ? x : tl_with(at, TL_P_sub, x, 1), 0.5);
  }
  if (grid_padding(call) == REFLECTION) return x;
  /* Further out nothing changes, and this far a coordinate still fits an integer. */
  x = tl_with(at, TL_P_max, x, -1 - TL_CUBIC);
  return tl_binary(at, TL_P_min, x,
                   tl_index_like(at, x, tl_add(analyzer, size, tl_int(analyzer, TL_CUBIC))));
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
  tl_interpolation how = grid_method(call);
  tl_expr size = tl_in(call, 0)->dims[axis];
  tl_value x = coordinates[axis],
           near = tl_unary(at, how == TL_NEAREST ? TL_P_round : TL_P_floor, x);
  if (how != TL_NEAREST) {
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
  if (how == TL_NEAREST) return element;
  tl_value weight = tl_pixel_weight(call, how, tl_binary(at, TL_P_sub, near, x));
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
  tl_value x = tl_emit_cast(call, tl_emit_positions(call, size, ones), tl_wide_dtype(call));
  x = tl_emit_with(call, TL_Add, tl_emit_with(call, TL_Mul, x, 2), !corners);
  tl_value width = tl_emit_cast(call, tl_emit_index(call, steps), tl_wide_dtype(call));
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
    given = tl_with(at, TL_P_mul, tl_convert(at, given, tl_wide_dtype(call)),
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
  tl_value weight = tl_pixel_weight(call, TL_LINEAR, tl_binary(at, TL_P_sub, near, x));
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
