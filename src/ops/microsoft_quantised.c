/* The operators that ONNX Runtime's quantiser writes beyond the standard's. */
#include "ops/compose.h"

/* Operators between a dequantisation and a quantisation. The row's detail is the plain operator. */

/* From three inputs in a row: the integers, their scale and their zero point. */
static tl_value dequantised(tl_call *call, size_t first) {
  return TL_EMIT(call, DequantizeLinear, tl_arg_value(call, first), tl_arg_value(call, first + 1),
                 tl_arg_value(call, first + 2));
}

/* By two inputs in a row: the scale and the zero point. The result has the type of input `like`. */
static tl_value quantised(tl_call *call, tl_value reals, size_t scale, size_t like) {
  tl_attr dtype = tl_int_attr(call->module, "output_dtype", tl_in(call, like)->dtype);
  return tl_emit(
      call, TL_QuantizeLinear,
      (tl_op_parts){TL_OPERANDS(reals, tl_arg_value(call, scale), tl_arg_value(call, scale + 1)),
                    TL_ATTRS(dtype)});
}

/* Each operand takes three inputs, and the last two are for the result. */
void tl_qlinear_composition(tl_call *call, tl_value *out_results) {
  tl_operator_id id = (tl_operator_id)call->row->detail;
  if (tl_attr_int(call, "channels_last", 0)) tl_reject(call, "unsupported: channels_last=1");
  /* There it counts a window's overhang, which AveragePool does not. */
  if (tl_attr_int(call, "ceil_mode", 0) && tl_attr_int(call, "count_include_pad", 0))
    tl_reject(call, "unsupported: ceil_mode together with count_include_pad");
  size_t count = call->row->max_inputs / 3;
  tl_value operands[2];
  for (size_t i = 0; i < count; i++) operands[i] = dequantised(call, 3 * i);
  out_results[0] = quantised(call, tl_emit_alike(call, id, operands, count), 3 * count, 0);
}

void tl_qlinear_softmax_composition(tl_call *call, tl_value *out_results) {
  enum { FIRST_WITH_ONE_AXIS = 13 };
  int opset =
      tl_attr_int(call, "opset", 0) < FIRST_WITH_ONE_AXIS ? TL_OLDEST_OPSET : TL_NEWEST_OPSET;
  tl_value x = dequantised(call, 0);
  tl_attr axis = tl_int_attr(call->module, "axis", tl_attr_int(call, "axis", -1));
  tl_value y = tl_emit_in(call, opset, TL_Softmax, (tl_op_parts){TL_OPERANDS(x), TL_ATTRS(axis)});
  out_results[0] = quantised(call, y, 3, 0);
}

void tl_qlinear_concat_composition(tl_call *call, tl_value *out_results) {
  size_t count = tl_arg_count(call) / 3;
  tl_value *operands = TL_NEW(&call->module->arena, tl_value, count);
  for (size_t i = 0; i < count; i++) operands[i] = dequantised(call, 2 + 3 * i);
  out_results[0] = quantised(call, tl_emit_alike(call, TL_Concat, operands, count), 0, 1);
}

void tl_qlinear_where_composition(tl_call *call, tl_value *out_results) {
  tl_value a = dequantised(call, 1), b = dequantised(call, 4);
  out_results[0] = quantised(call, TL_EMIT(call, Where, tl_arg_value(call, 0), a, b), 7, 1);
}

/* Products. */

/* In f32, since f16 holds neither the sums nor the product of the scales. */
static tl_value scaled_sums(tl_call *call, tl_value sums, tl_value a_scale, tl_value b_scale) {
  tl_dtype dtype = tl_dtype_in(call->module, a_scale);
  tl_value reals = tl_emit_cast(call, sums, TL_F32), a = tl_emit_cast(call, a_scale, TL_F32);
  tl_value scale = TL_EMIT(call, Mul, a, tl_emit_cast(call, b_scale, TL_F32));
  return tl_emit_cast(call, TL_EMIT(call, Mul, reals, scale), dtype);
}

void tl_integer_to_float_composition(tl_call *call, tl_value *out_results) {
  enum { A, B, A_SCALE, B_SCALE, A_ZERO, B_ZERO, BIAS };
  tl_value sums = TL_EMIT(call, MatMulInteger, tl_arg_value(call, A), tl_arg_value(call, B),
                          tl_arg_value(call, A_ZERO), tl_arg_value(call, B_ZERO));
  tl_value y = scaled_sums(call, sums, tl_arg_value(call, A_SCALE), tl_arg_value(call, B_SCALE));
  out_results[0] = tl_emit_plus_input(call, y, BIAS);
}

void tl_dynamic_matmul_composition(tl_call *call, tl_value *out_results) {
  enum { A, B, B_SCALE, B_ZERO, BIAS };
  tl_value a[3];
  tl_emit_results(call, TL_DynamicQuantizeLinear,
                  (tl_op_parts){TL_OPERANDS(tl_arg_value(call, A)), .result_count = 3}, a);
  tl_value sums =
      TL_EMIT(call, MatMulInteger, a[0], tl_arg_value(call, B), a[2], tl_arg_value(call, B_ZERO));
  tl_value y = scaled_sums(call, sums, a[1], tl_arg_value(call, B_SCALE));
  out_results[0] = tl_emit_plus_input(call, y, BIAS);
}

static tl_value gemm_operand(tl_call *call, size_t input, const char *transposed) {
  tl_require_rank(call, input, 2, 2);
  return tl_emit_swap(call, tl_arg_value(call, input), 0, tl_attr_int(call, transposed, 0) != 0);
}

void tl_quantised_gemm_composition(tl_call *call, tl_value *out_results) {
  enum { A, A_SCALE, A_ZERO, B, B_SCALE, B_ZERO, ADDEND, Y_SCALE, Y_ZERO };
  tl_value a = gemm_operand(call, A, "transA"), b = gemm_operand(call, B, "transB");
  tl_value sums =
      TL_EMIT(call, MatMulInteger, a, b, tl_arg_value(call, A_ZERO), tl_arg_value(call, B_ZERO));
  sums = tl_emit_plus_input(call, sums, ADDEND);
  tl_value a_scale =
      tl_emit_with(call, TL_Mul, tl_arg_value(call, A_SCALE), tl_attr_float(call, "alpha", 1));
  tl_value y = scaled_sums(call, sums, a_scale, tl_arg_value(call, B_SCALE));
  out_results[0] = tl_has_arg(call, Y_SCALE) ? quantised(call, y, Y_SCALE, Y_ZERO) : y;
}

/* Weights in blocks of 2, 4 or 8 bits. */

/* The first `count` numbers of each of `rows` rows of bytes, from the low bits up, as reals. */
static tl_value unpacked(tl_call *call, size_t input, int64_t bits, tl_expr rows, tl_expr count) {
  tl_analyzer *analyzer = call->analyzer;
  if (tl_in(call, input)->dtype != TL_U8)
    tl_reject(call, "unsupported: input %zu is not u8", input);
  tl_expr fields = tl_int(analyzer, 8 / bits), width = tl_ceildiv(analyzer, count, fields);
  tl_value bytes = tl_emit_reshape(call, tl_arg_value(call, input),
                                   (tl_expr[]){rows, width, tl_int(analyzer, 1)}, 3);
  tl_value shifts = tl_emit_with(call, TL_Mul, tl_emit_positions(call, fields, 0), (double)bits);
  tl_attr down = tl_string_attr(call->module, "direction", "RIGHT");
  tl_value shifted =
      tl_emit(call, TL_BitShift,
              (tl_op_parts){TL_OPERANDS(bytes, tl_emit_cast(call, shifts, TL_U8)), TL_ATTRS(down)});
  tl_value numbers =
      tl_emit_reshape(call, tl_emit_with(call, TL_BitwiseAnd, shifted, (1 << bits) - 1),
                      (tl_expr[]){rows, tl_mul(analyzer, width, fields)}, 2);
  return tl_emit_narrowed(call, tl_emit_slice(call, numbers, 1, tl_int(analyzer, 0), count));
}

static tl_expr positive_attribute(tl_call *call, const char *name) {
  int64_t number = tl_attr_int(call, name, 0);
  if (number < 1 || number > INT32_MAX) tl_reject(call, "'%s' must be in [1, 2^31)", name);
  return tl_int(call->analyzer, number);
}

void tl_blocked_matmul_composition(tl_call *call, tl_value *out_results) {
  enum { A, B, SCALES, ZEROS, GROUPS, BIAS };
  tl_analyzer *analyzer = call->analyzer;
  int64_t bits = tl_attr_int(call, "bits", 4);
  if ((bits != 2 && bits != 4 && bits != 8) || tl_has_arg(call, GROUPS))
    tl_reject(call, "unsupported: other than 2, 4 or 8 bits, or g_idx");
  tl_expr depth = positive_attribute(call, "K"), columns = positive_attribute(call, "N");
  tl_expr size = positive_attribute(call, "block_size"), blocks = tl_ceildiv(analyzer, depth, size);
  tl_expr padded = tl_mul(analyzer, blocks, size);
  tl_expr by_block[] = {columns, blocks, tl_int(analyzer, 1)};
  tl_value weights = tl_emit_reshape(call, unpacked(call, B, bits, columns, padded),
                                     (tl_expr[]){columns, blocks, size}, 3);
  tl_value zeros = tl_arg_value(call, ZEROS);
  if (zeros.index && !tl_is_real(tl_in(call, ZEROS)->dtype))
    zeros = unpacked(call, ZEROS, bits, columns, blocks);
  zeros = zeros.index ? tl_emit_reshape(call, zeros, by_block, 3)
                      : tl_emit_number(call, weights, 1 << (bits - 1));
  weights = TL_EMIT(call, Sub, weights, zeros);
  weights =
      TL_EMIT(call, Mul, weights, tl_emit_reshape(call, tl_arg_value(call, SCALES), by_block, 3));
  weights = tl_emit_reshape(call, weights, (tl_expr[]){columns, padded}, 2);
  weights = tl_emit_swap(call, tl_emit_slice(call, weights, 1, tl_int(analyzer, 0), depth), 0, 1);
  out_results[0] =
      tl_emit_plus_input(call, TL_EMIT(call, MatMul, tl_arg_value(call, A), weights), BIAS);
}

/* An LSTM with weights in bytes. */

/* They are stored transposed, with a scale and a zero point for each direction, or for each
 * direction and gate. */
static tl_value recurrent_weights(tl_call *call, size_t input, size_t scale) {
  tl_require_rank(call, input, 3, 3);
  tl_value parts[3];
  for (size_t i = 0; i < TL_COUNT(parts); i++) {
    size_t own = i ? scale + i - 1 : input;
    int missing = 3 - tl_in(call, own)->rank;
    if (i) tl_require_rank(call, own, 1, 2);
    parts[i] = tl_emit_unsqueeze(call, tl_emit_narrowed(call, tl_arg_value(call, own)), 1, missing);
  }
  tl_value centred = TL_EMIT(call, Sub, parts[0], parts[2]);
  return tl_emit_swap(call, TL_EMIT(call, Mul, centred, parts[1]), 1, 2);
}

/* Its input and its state stay real, where ONNX Runtime rounds them to bytes. */
void tl_quantised_lstm_composition(tl_call *call, tl_value *out_results) {
  enum { W = 1, R, W_SCALE = 8, R_SCALE = 10 };
  tl_value operands[W_SCALE];
  for (size_t i = 0; i < TL_COUNT(operands); i++) operands[i] = tl_arg_value(call, i);
  operands[W] = recurrent_weights(call, W, W_SCALE);
  operands[R] = recurrent_weights(call, R, R_SCALE);
  tl_op_parts parts = tl_parts(call->module, call->op);
  parts.operands = operands;
  parts.operand_count = TL_COUNT(operands);
  tl_emit_results(call, TL_LSTM, parts, out_results);
}
