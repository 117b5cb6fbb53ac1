/* Tensors of small integers that stand for reals, as scale * (integer - zero point). */
#include "ir/regions.h"
#include "ops/compose.h"
#include "ops/families.h"
#include "runtime/bytes.h"

/* Products of bytes are summed exactly in f32 up to this many terms, as 256 * 255^2 < 2^24. */
enum { EXACT_TERMS = 256, MOST_PIECES = 64, MOST_FOLDED_OPS = 32 };

bool tl_is_single(tl_call *call, size_t input) {
  const tl_type *type = tl_in(call, input);
  return !type->rank || (type->rank == 1 && tl_is_int(call->analyzer, type->dims[0], 1));
}

/* A scale or a zero point in `dtype`, with one element or with one for each position on an axis of
 * input `owner`. It is shaped to broadcast where that axis has `after` others behind it. */
static tl_value per_axis(tl_call *call, size_t input, tl_dtype dtype, size_t owner, int64_t axis,
                         int after) {
  tl_value value = tl_emit_cast(call, tl_arg_value(call, input), dtype);
  if (tl_is_single(call, input))
    return tl_in(call, input)->rank ? tl_emit_reshape(call, value, NULL, 0) : value;
  const tl_type *type = tl_in(call, owner);
  int found = tl_axis(call, axis, type->rank);
  tl_require_shape(call, input, type->dims + found, 1);
  return tl_emit_unsqueeze(call, value, 1, after < 0 ? type->rank - 1 - found : after);
}

enum { IN_PLACE = -1 };

/* A scale or a zero point of QuantizeLinear or DequantizeLinear, to broadcast against input 0. */
static tl_value parameter(tl_call *call, size_t input, tl_dtype dtype) {
  tl_analyzer *analyzer = call->analyzer;
  int64_t block = tl_attr_int(call, "block_size", 0), given = tl_attr_int(call, "axis", 1);
  if (block < 0) tl_reject(call, "'block_size' must not be negative");
  if (!block) return per_axis(call, input, dtype, 0, given, IN_PLACE);
  const tl_type *in = tl_in(call, 0);
  int axis = tl_axis(call, given, in->rank);
  tl_expr dims[TL_MAX_RANK], size = tl_int(analyzer, block);
  for (int i = 0; i < in->rank; i++)
    dims[i] = i == axis ? tl_ceildiv(analyzer, in->dims[i], size) : in->dims[i];
  tl_require_shape(call, input, dims, in->rank);
  tl_value positions = tl_emit_positions(call, in->dims[axis], 0),
           divisor = tl_emit_index(call, size);
  tl_value blocks = TL_EMIT(call, Div, positions, divisor);
  return tl_emit_along(call, TL_Gather, tl_emit_cast(call, tl_arg_value(call, input), dtype),
                       blocks, axis);
}

static tl_dtype dtype_attribute(tl_call *call, const char *name, tl_dtype otherwise) {
  return tl_attr_int(call, name, 0) ? tl_attr_dtype(call, name) : otherwise;
}

/* Rounds f32 or f64, adds a zero point of that type or none, and saturates. */
static tl_value saturated(tl_call *call, tl_value scaled, tl_value zero_point, tl_dtype dtype) {
  if (dtype == TL_BOOL || tl_is_real(dtype) || tl_dtype_of(dtype)->size > 2) {
    tl_reject(call, "unsupported quantised type %s", tl_dtype_of(dtype)->name);
  }
  tl_value y = TL_EMIT(call, Round, scaled);
  if (zero_point.index) y = TL_EMIT(call, Add, y, zero_point);
  y = tl_emit_with(call, TL_Max, y, (double)tl_lowest_number(dtype).integer);
  y = tl_emit_with(call, TL_Min, y, (double)tl_highest_number(dtype).integer);
  return tl_emit_cast(call, y, dtype);
}

void tl_quantise_composition(tl_call *call, tl_value *out_results) {
  tl_dtype scale_type = tl_in(call, 1)->dtype;
  tl_dtype precision =
      dtype_attribute(call, "precision", tl_is_real(scale_type) ? scale_type : TL_F64);
  if (!tl_is_real(precision))
    tl_reject(call, "unsupported precision %s", tl_dtype_of(precision)->name);
  tl_dtype dtype =
      dtype_attribute(call, "output_dtype", tl_has_arg(call, 2) ? tl_in(call, 2)->dtype : TL_U8);
  if (tl_has_arg(call, 2) && tl_in(call, 2)->dtype != dtype)
    tl_reject(call, "'output_dtype' must be the type of the zero point");
  tl_value x = tl_emit_cast(call, tl_arg_value(call, 0), precision),
           scale = parameter(call, 1, precision);
  tl_dtype wide = precision == TL_F64 ? TL_F64 : TL_F32;
  tl_value scaled = tl_emit_cast(call, TL_EMIT(call, Div, x, scale), wide);
  out_results[0] = saturated(call, scaled,
                             tl_has_arg(call, 2) ? parameter(call, 2, wide) : (tl_value){0}, dtype);
}

static void require_zero_point(tl_call *call, size_t zero_point, size_t owner) {
  if (tl_in(call, zero_point)->dtype == tl_in(call, owner)->dtype) return;
  tl_reject(call, "inputs %zu and %zu must have the same element type", owner, zero_point);
}

void tl_dequantise_composition(tl_call *call, tl_value *out_results) {
  tl_require_dtype(call, 1, TL_TAKES_REAL);
  tl_dtype dtype = dtype_attribute(call, "output_dtype", tl_in(call, 1)->dtype);
  if (!tl_is_real(dtype)) tl_reject(call, "'output_dtype' must be a real type");
  tl_dtype wide = dtype == TL_F64 ? TL_F64 : TL_F32;
  tl_value x = tl_emit_cast(call, tl_arg_value(call, 0), wide);
  if (tl_has_arg(call, 2)) {
    require_zero_point(call, 2, 0);
    tl_value zero_point = parameter(call, 2, wide);
    x = TL_EMIT(call, Sub, x, zero_point);
  }
  tl_value scale = parameter(call, 1, wide);
  out_results[0] = tl_emit_cast(call, TL_EMIT(call, Mul, x, scale), dtype);
}

/* First of each row, which threads can share. */
static tl_value extreme_of(tl_call *call, tl_operator_id reduction, tl_value x) {
  int rank = tl_in(call, 0)->rank;
  if (rank > 1) x = tl_emit_reduce(call, reduction, x, 1U << (rank - 1), true);
  return tl_emit_reduce(call, reduction, x, tl_axes_from(0, rank), false);
}

void tl_dynamic_quantise_composition(tl_call *call, tl_value *out_results) {
  tl_value x = tl_emit_cast(call, tl_arg_value(call, 0), TL_F32);
  tl_value low = tl_emit_with(call, TL_Min, extreme_of(call, TL_ReduceMin, x), 0);
  tl_value high = tl_emit_with(call, TL_Max, extreme_of(call, TL_ReduceMax, x), 0);
  tl_value step = tl_emit_with(call, TL_Div, TL_EMIT(call, Sub, high, low), UINT8_MAX);
  tl_value scale = out_results[1] =
      tl_emit_replaced(call, TL_EMIT(call, Equal, high, low), 1, step);
  tl_value below = TL_EMIT(call, Div, low, scale);
  out_results[2] = saturated(call, TL_EMIT(call, Neg, below), (tl_value){0}, TL_U8);
  out_results[0] = TL_EMIT(call, QuantizeLinear, x, scale, out_results[2]);
}

/* Integer products. */

static void require_bytes(tl_call *call, size_t input) {
  tl_dtype given = tl_in(call, input)->dtype;
  if (given == TL_U8 || given == TL_I8) return;
  tl_reject(call, "unsupported element type %s for input %zu", tl_dtype_of(given)->name, input);
}

tl_dtype tl_product_dtype(tl_call *call, tl_expr columns) {
  if (!call->row->detail) {
    tl_require_same_dtype(call, 0);
    return tl_in(call, 0)->dtype;
  }
  size_t last = call->row->max_inputs - 1;
  require_bytes(call, 0);
  require_bytes(call, 1);
  tl_require_rank(call, 1, 2, TL_MAX_RANK);
  tl_require_single(call, last - 1);
  tl_require_shape(call, last, &columns, 1);
  for (size_t i = 2; i <= last; i++) {
    if (tl_has_arg(call, i) && tl_in(call, i)->dtype != TL_I32)
      tl_reject(call, "input %zu must be i32", i);
  }
  return TL_I32;
}

tl_value tl_product_term(tl_call *call, tl_value input, tl_value weight, tl_expr column) {
  tl_builder *at = call->at;
  if (call->row->detail) {
    size_t last = call->row->max_inputs - 1;
    tl_value input_zero = tl_read_single(call, last - 1),
             weight_zero = tl_read(call, last, &column);
    input = tl_binary(at, TL_P_sub, tl_convert(at, input, TL_I32), input_zero);
    weight = tl_binary(at, TL_P_sub, tl_convert(at, weight, TL_I32), weight_zero);
  }
  return tl_binary(at, TL_P_mul, input, weight);
}

static bool comes_from_constants(tl_module *module, tl_value value, int *budget) {
  if (!value.index || tl_constant_of(module, value)) return true;
  tl_op op = tl_definer(module, value);
  if (--*budget < 0 || !tl_row_of(module, op)) return false;
  for (size_t i = 0; i < tl_parts(module, op).expr_count; i++) {
    if (tl_kind_of(module->analyzer, tl_expr_of(module, op, i)) != TL_EXPR_INT) return false;
  }
  for (size_t i = 0; i < tl_parts(module, op).operand_count; i++) {
    if (!comes_from_constants(module, tl_operand(module, op, i), budget)) return false;
  }
  /* Folding does not grow the weights, nor draw random numbers. */
  return !tl_is_operator(module, op, TL_Expand) && !tl_is_operator(module, op, TL_Tile) &&
         !tl_is_operator(module, op, TL_ConstantOfShape) && !tl_effects(module, op);
}

bool tl_is_weight(tl_module *module, tl_value value) {
  return comes_from_constants(module, value, &(int){MOST_FOLDED_OPS});
}

/* Which inputs hold an operand of a product. A scale of 0 is none. */
typedef struct {
  size_t data, zero_point, scale;
} operand;

/* Input `data` in `dtype`, which must hold it exactly. */
static tl_value bytes_as(tl_call *call, operand of, tl_dtype dtype) {
  require_bytes(call, of.data);
  if (tl_has_arg(call, of.zero_point)) require_zero_point(call, of.zero_point, of.data);
  return tl_emit_cast(call, tl_arg_value(call, of.data), dtype);
}

/* A parameter of a matrix, for the whole, or for each row on the left and each column on the right.
 */
static tl_value matrix_parameter(tl_call *call, size_t input, tl_dtype dtype, operand of) {
  const tl_type *matrix = tl_in(call, of.data);
  int summed = of.data ? -2 : -1;
  if (matrix->rank < 2) tl_require_single(call, input);
  if (tl_in(call, input)->rank <= 1)
    return per_axis(call, input, dtype, of.data, of.data ? -1 : -2, IN_PLACE);
  tl_expr dims[TL_MAX_RANK];
  for (int axis = 0; axis < matrix->rank; axis++) {
    dims[axis] = axis == matrix->rank + summed ? tl_int(call->analyzer, 1) : matrix->dims[axis];
  }
  tl_require_broadcasts_to(call, input, dims, matrix->rank);
  return tl_emit_cast(call, tl_arg_value(call, input), dtype);
}

static tl_value centred_matrix(tl_call *call, operand of, tl_dtype dtype) {
  tl_require_rank(call, of.data, 1, TL_MAX_RANK);
  tl_value matrix = bytes_as(call, of, dtype);
  if (!tl_has_arg(call, of.zero_point)) return matrix;
  tl_value zero_point = matrix_parameter(call, of.zero_point, dtype, of);
  return TL_EMIT(call, Sub, matrix, zero_point);
}

/* Whether the kernel for bytes can take the operands. */
static bool suit_kernel(tl_call *call, operand input, operand weights) {
  return tl_is_weight(call->module, tl_arg_value(call, weights.data)) &&
         (!tl_has_arg(call, input.zero_point) || tl_is_single(call, input.zero_point)) &&
         (!tl_has_arg(call, weights.zero_point) || tl_in(call, weights.zero_point)->rank <= 1);
}

/* Sets the data and the zero point, in i32 and with one for each position on `axis` unless that is
 * negative. */
static void kernel_operand(tl_call *call, operand of, int axis, tl_value *out_data,
                           tl_value *out_zero) {
  const tl_type *type = tl_in(call, of.data);
  *out_data = bytes_as(call, of, type->dtype);
  *out_zero = tl_has_arg(call, of.zero_point)
                  ? per_axis(call, of.zero_point, TL_I32, of.data, axis, 0)
                  : tl_emit_constant(call, &(tl_tensor){TL_I32, 0, NULL, &(int32_t){0}});
  if (axis >= 0) *out_zero = tl_emit_expand(call, *out_zero, type->dims + axis, 1);
}

/* With weights, it is the kernel for bytes. Otherwise short pieces of the sum are exact in f32. */
static tl_value integer_matmul(tl_call *call, operand left, operand right) {
  tl_analyzer *analyzer = call->analyzer;
  tl_require_rank(call, left.data, 1, TL_MAX_RANK);
  tl_require_rank(call, right.data, 1, TL_MAX_RANK);
  const tl_type *a_type = tl_in(call, left.data), *b_type = tl_in(call, right.data);
  int a_axis = a_type->rank - 1, b_axis = b_type->rank > 1 ? b_type->rank - 2 : 0;
  tl_require_equal(call, a_type->dims[a_axis], b_type->dims[b_axis],
                   "the inner dimensions must be equal");
  if (b_type->rank == 2 && suit_kernel(call, left, right)) {
    tl_value args[4];
    kernel_operand(call, left, -1, &args[0], &args[2]);
    kernel_operand(call, right, 1, &args[1], &args[3]);
    return TL_EMIT(call, ByteMatMul, args[0], args[1], args[2], args[3]);
  }
  int64_t terms;
  bool in_pieces = tl_as_int(analyzer, b_type->dims[b_axis], &terms) && terms &&
                   terms <= EXACT_TERMS * MOST_PIECES;
  tl_value a = centred_matrix(call, left, in_pieces ? TL_F32 : TL_I32);
  tl_value b = centred_matrix(call, right, in_pieces ? TL_F32 : TL_I32), sum = {0};
  if (!in_pieces) return TL_EMIT(call, MatMul, a, b);
  for (int64_t first = 0; first < terms; first += EXACT_TERMS) {
    tl_expr begin = tl_int(analyzer, first), end = tl_int(analyzer, first + EXACT_TERMS);
    tl_value columns = tl_emit_slice(call, a, a_axis, begin, end),
             rows = tl_emit_slice(call, b, b_axis, begin, end);
    tl_value piece = tl_emit_cast(call, TL_EMIT(call, MatMul, columns, rows), TL_I32);
    sum = first ? TL_EMIT(call, Add, sum, piece) : piece;
  }
  return sum;
}

bool tl_has_wide_groups(tl_call *call, const tl_type *filter) {
  int64_t groups = tl_attr_int(call, "group", 1), outputs;
  return filter->rank >= 3 && filter->rank <= 4 && groups >= 1 &&
         tl_as_int(call->analyzer, filter->dims[0], &outputs) &&
         (groups == 1 || outputs / groups % TL_RT_BYTE_COLUMNS == 0);
}

/* A convolution in groups is a plain sum, which is exact in f32 if it is short. */
static tl_dtype exact_conv_type(tl_call *call, const tl_type *filter) {
  tl_expr terms = tl_product(call->analyzer, filter->dims + 1, filter->rank - 1);
  bool is_short = tl_bounds_of(call->analyzer, terms).high <= EXACT_TERMS;
  return is_short && tl_attr_int(call, "group", 1) > 1 ? TL_F32 : TL_F64;
}

/* The filter may have a zero point for each output. */
static tl_value integer_conv(tl_call *call, operand image, operand filter) {
  tl_value operands[5] = {0};
  tl_require_rank(call, filter.data, 3, TL_MAX_RANK);
  if (suit_kernel(call, image, filter) && tl_has_wide_groups(call, tl_in(call, filter.data))) {
    kernel_operand(call, image, -1, &operands[0], &operands[3]);
    kernel_operand(call, filter, 0, &operands[1], &operands[4]);
    return tl_emit_alike(call, TL_ByteConv, operands, TL_COUNT(operands));
  }
  tl_dtype dtype = exact_conv_type(call, tl_in(call, filter.data));
  for (int i = 0; i < 2; i++) {
    operand of = i ? filter : image;
    operands[i] = bytes_as(call, of, dtype);
    if (!tl_has_arg(call, of.zero_point)) continue;
    if (!i) tl_require_single(call, of.zero_point);
    tl_value zero_point = per_axis(call, of.zero_point, dtype, of.data, 0, IN_PLACE);
    operands[i] = TL_EMIT(call, Sub, operands[i], zero_point);
  }
  return tl_emit_cast(call, tl_emit_alike(call, TL_Conv, operands, 2), TL_I32);
}

void tl_matmul_integer_composition(tl_call *call, tl_value *out_results) {
  out_results[0] = integer_matmul(call, (operand){0, 2, 0}, (operand){1, 3, 0});
}

void tl_conv_integer_composition(tl_call *call, tl_value *out_results) {
  out_results[0] = integer_conv(call, (operand){0, 2, 0}, (operand){1, 3, 0});
}

static const operand qlinear_left = {0, 2, 1}, qlinear_right = {3, 5, 4},
                     qlinear_result = {0, 7, 6};

static tl_value requantised(tl_call *call, tl_value sum, tl_value left_scale,
                            tl_value right_scale) {
  tl_require_single(call, qlinear_result.scale);
  tl_require_single(call, qlinear_result.zero_point);
  tl_value scale = per_axis(call, qlinear_result.scale, TL_F32, 0, 0, IN_PLACE);
  tl_value zero_point = per_axis(call, qlinear_result.zero_point, TL_F32, 0, 0, IN_PLACE);
  tl_value both = TL_EMIT(call, Mul, left_scale, right_scale),
           factor = TL_EMIT(call, Div, both, scale);
  sum = tl_emit_cast(call, sum, TL_F32);
  return saturated(call, TL_EMIT(call, Mul, sum, factor), zero_point,
                   tl_in(call, qlinear_result.zero_point)->dtype);
}

void tl_qlinear_matmul_composition(tl_call *call, tl_value *out_results) {
  tl_value sum = integer_matmul(call, qlinear_left, qlinear_right);
  if (tl_in(call, qlinear_left.data)->rank == 1 || tl_in(call, qlinear_right.data)->rank == 1) {
    if (!tl_is_single(call, qlinear_left.scale) || !tl_is_single(call, qlinear_right.scale)) {
      tl_reject(call, "unsupported: a product with a vector, and more than one scale");
    }
  }
  tl_value left = matrix_parameter(call, qlinear_left.scale, TL_F32, qlinear_left);
  tl_value right = matrix_parameter(call, qlinear_right.scale, TL_F32, qlinear_right);
  out_results[0] = requantised(call, sum, left, right);
}

void tl_qlinear_conv_composition(tl_call *call, tl_value *out_results) {
  enum { BIAS = 8 };
  tl_value sum = integer_conv(call, qlinear_left, qlinear_right);
  int spatial = tl_in(call, 0)->rank - 2;
  if (tl_has_arg(call, BIAS)) {
    tl_value bias = per_axis(call, BIAS, TL_I32, qlinear_right.data, 0, spatial);
    sum = TL_EMIT(call, Add, sum, bias);
  }
  tl_require_single(call, qlinear_left.scale);
  tl_value left = per_axis(call, qlinear_left.scale, TL_F32, 0, 0, IN_PLACE);
  tl_value right = per_axis(call, qlinear_right.scale, TL_F32, qlinear_right.data, 0, spatial);
  out_results[0] = requantised(call, sum, left, right);
}
