/* Tensors of small integers that stand for reals, as scale * (integer - zero point). */
#include "ops/compose.h"

/* Products of bytes are summed exactly in f32 up to this many terms, as 256 * 255^2 < 2^24. */
enum { EXACT_TERMS = 256, MOST_PIECES = 64 };

static bool is_single(tl_call *call, size_t input) {
  const tl_type *type = tl_in(call, input);
  return !type->rank || (type->rank == 1 && tl_is_int(call->analyzer, type->dims[0], 1));
}

/* A scale or a zero point in `dtype`, with one element or with one for each position on an axis of
 * input `owner`. It is shaped to broadcast where that axis has `after` others behind it. */
static tl_value per_axis(tl_call *call, size_t input, tl_dtype dtype, size_t owner, int64_t axis,
                         int after) {
  tl_value value = tl_emit_cast(call, tl_arg_value(call, input), dtype);
  if (is_single(call, input))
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

void tl_dynamic_quantise_composition(tl_call *call, tl_value *out_results) {
  tl_value x = tl_emit_cast(call, tl_arg_value(call, 0), TL_F32);
  unsigned axes = tl_axes_from(0, tl_in(call, 0)->rank);
  tl_value low = tl_emit_with(call, TL_Min, tl_emit_reduce(call, TL_ReduceMin, x, axes, false), 0);
  tl_value high = tl_emit_with(call, TL_Max, tl_emit_reduce(call, TL_ReduceMax, x, axes, false), 0);
  tl_value step = tl_emit_with(call, TL_Div, TL_EMIT(call, Sub, high, low), UINT8_MAX);
  tl_value scale = out_results[1] =
      tl_emit_replaced(call, TL_EMIT(call, Equal, high, low), 1, step);
  tl_value below = TL_EMIT(call, Div, low, scale);
  out_results[2] = saturated(call, TL_EMIT(call, Neg, below), (tl_value){0}, TL_U8);
  out_results[0] = TL_EMIT(call, QuantizeLinear, x, scale, out_results[2]);
}

/* Integer products. */

/* Which inputs hold an operand of a product. A scale of 0 is none. */
typedef struct {
  size_t data, zero_point, scale;
} operand;

/* Input `data` in `dtype`, which must hold it exactly. */
static tl_value bytes_as(tl_call *call, operand of, tl_dtype dtype) {
  tl_dtype given = tl_in(call, of.data)->dtype;
  if (given != TL_U8 && given != TL_I8) {
    tl_reject(call, "unsupported element type %s for input %zu", tl_dtype_of(given)->name, of.data);
  }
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

/* Short pieces of the sum are exact in f32, where the tuned kernels are. */
static tl_value integer_matmul(tl_call *call, operand left, operand right) {
  tl_analyzer *analyzer = call->analyzer;
  tl_require_rank(call, left.data, 1, TL_MAX_RANK);
  tl_require_rank(call, right.data, 1, TL_MAX_RANK);
  const tl_type *a_type = tl_in(call, left.data), *b_type = tl_in(call, right.data);
  int a_axis = a_type->rank - 1, b_axis = b_type->rank > 1 ? b_type->rank - 2 : 0;
  tl_require_equal(call, a_type->dims[a_axis], b_type->dims[b_axis],
                   "the inner dimensions must be equal");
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

/* In f64, since a fast convolution in f32 rounds. The filter may have a zero point for each output.
 */
static tl_value integer_conv(tl_call *call, operand image, operand filter) {
  tl_value operands[2];
  for (int i = 0; i < 2; i++) {
    operand of = i ? filter : image;
    operands[i] = bytes_as(call, of, TL_F64);
    if (!tl_has_arg(call, of.zero_point)) continue;
    if (!i) tl_require_single(call, of.zero_point);
    tl_value zero_point = per_axis(call, of.zero_point, TL_F64, of.data, 0, IN_PLACE);
    operands[i] = TL_EMIT(call, Sub, operands[i], zero_point);
  }
  tl_op_parts own = tl_parts(call->module, call->op);
  tl_op_parts parts = {
      .operand_count = 2, .operands = operands, .attr_count = own.attr_count, .attrs = own.attrs};
  return tl_emit_cast(call, tl_emit(call, TL_Conv, parts), TL_I32);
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
    if (!is_single(call, qlinear_left.scale) || !is_single(call, qlinear_right.scale)) {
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
