/* integer-products: a MatMul, Gemm or Conv of a dequantised input and dequantised weights
 * multiplies the bytes instead, and scales the sums. */
#include "passes/integer_products.h"

#include "ops/families.h"
#include "passes/forward_rewrite.h"
#include "passes/passes.h"

enum { NO_AXIS = -1 };
/* The most products of two centred bytes whose sum is sure to fit i32. */
enum { MOST_TERMS = INT32_MAX / (UINT8_MAX * UINT8_MAX) };

static const tl_pending declined = {0};

/* Shapes one number, or one for each channel, to broadcast against the result of a Conv. */
static tl_value along_channels(tl_call *call, tl_value value) {
  return tl_type_of(call->module, value)->rank
             ? tl_emit_unsqueeze(call, value, 1, tl_out(call)->rank - 2)
             : value;
}

static tl_value times_attribute(tl_call *call, tl_value value, const char *name) {
  float factor = tl_attr_float(call, name, 1);
  return factor == 1 ? value : tl_emit_with(call, TL_Mul, value, factor);
}

tl_value tl_emit_integer_product(tl_call *call, int opset, tl_quantised input, tl_quantised weights,
                                 bool is_transposed) {
  bool is_conv = tl_calls(call, TL_Conv);
  if (is_transposed) weights.data = tl_emit_swap(call, weights.data, 0, 1);
  tl_op_parts own = tl_parts(call->module, call->op);
  tl_value operands[] = {input.data, weights.data, input.zero_point, weights.zero_point};
  tl_value sums = tl_emit_in(call, opset, is_conv ? TL_ConvInteger : TL_MatMulInteger,
                             (tl_op_parts){.operand_count = weights.zero_point.index ? 4 : 3,
                                           .operands = operands,
                                           .attr_count = is_conv ? own.attr_count : 0,
                                           .attrs = own.attrs});
  tl_value reals = tl_emit_cast(call, sums, TL_F32);
  tl_value scale = is_conv ? along_channels(call, weights.scale) : weights.scale;
  if (input.missing.index) {
    reals = TL_EMIT(call, Mul, reals, input.scale);
    reals = TL_EMIT(call, Add, reals, input.missing);
  } else {
    scale = TL_EMIT(call, Mul, input.scale, scale);
  }
  scale = times_attribute(call, scale, "alpha");
  tl_value product = TL_EMIT(call, Mul, reals, scale), bias = tl_arg_value(call, 2);
  if (!bias.index || tl_attr_float(call, "beta", 1) == 0) return product;
  bias = is_conv ? along_channels(call, bias) : times_attribute(call, bias, "beta");
  return TL_EMIT(call, Add, product, bias);
}

bool tl_has_byte_form(tl_call *call, int *out_axis) {
  const tl_type *weights = tl_in(call, 1);
  bool is_conv = tl_calls(call, TL_Conv);
  *out_axis = !is_conv && !tl_attr_int(call, "transB", 0);
  /* Narrow groups have no kernel for bytes, and are quick in f32. */
  bool suits = is_conv ? tl_has_wide_groups(call, weights) && !tl_attr_int(call, "channels_last", 0)
                       : weights->rank == 2 && !tl_attr_int(call, "transA", 0);
  if (!suits) return false;
  tl_expr terms = tl_product(call->analyzer, weights->dims + !*out_axis, weights->rank - 1);
  return tl_bounds_of(call->analyzer, terms).high <= MOST_TERMS;
}

/* Whether `value` is f32 from bytes, with one scale or with one for each position on `axis`. */
static bool is_dequantised(tl_module *module, tl_value value, int axis, tl_quantised *out) {
  tl_op op = tl_definer(module, value);
  if (!tl_is_operator(module, op, TL_DequantizeLinear) || !tl_is_offered(module, op)) return false;
  tl_call call = tl_call_of(module, op);
  const tl_type *data = tl_in(&call, 0);
  *out = (tl_quantised){tl_arg_value(&call, 0), tl_arg_value(&call, 1),
                        .zero_point = tl_arg_value(&call, 2)};
  if ((data->dtype != TL_U8 && data->dtype != TL_I8) || tl_attr_int(&call, "block_size", 0) ||
      tl_in(&call, 1)->dtype != TL_F32 || tl_out(&call)->dtype != TL_F32)
    return false;
  if (tl_is_single(&call, 1) && (!out->zero_point.index || tl_is_single(&call, 2))) return true;
  return tl_axis(&call, tl_attr_int(&call, "axis", 1), data->rank) == axis;
}

static bool swaps_axes(tl_module *module, tl_op op) {
  if (!tl_is_operator(module, op, TL_Transpose) || !tl_is_offered(module, op)) return false;
  tl_call call = tl_call_of(module, op);
  int64_t perm[TL_MAX_RANK] = {0};
  tl_transpose_perm(&call, perm);
  return perm[0] == 1;
}

static tl_pending multiply_bytes(tl_rewrite *rewrite) {
  tl_call *call = &rewrite->call;
  tl_module *module = call->module;
  int axis;
  tl_quantised input, weights;
  if (!is_dequantised(module, tl_arg_value(call, 0), NO_AXIS, &input) ||
      !tl_has_byte_form(call, &axis))
    return declined;
  tl_value right = tl_arg_value(call, 1);
  bool is_matrix = tl_in(call, 1)->rank == 2;
  if (is_matrix && swaps_axes(module, tl_definer(module, right))) {
    right = tl_operand(module, tl_definer(module, right), 0);
    axis = !axis;
  }
  if (!is_dequantised(module, right, axis, &weights) || !tl_is_weight(module, weights.data))
    return declined;
  return (tl_pending){
      .value = tl_emit_integer_product(call, TL_NEWEST_OPSET, input, weights, is_matrix && !axis)};
}

bool tl_integer_products(tl_module *module, const tl_pass_options *options) {
  (void)options;
  static const tl_rewrite_rule rule = {multiply_bytes};
  tl_offer_rule(module, TL_MatMul, "integer-products", &rule);
  tl_offer_rule(module, TL_Gemm, "integer-products", &rule);
  tl_offer_rule(module, TL_Conv, "integer-products", &rule);
  tl_rewrite_forward(module, "integer-products", NULL, NULL);
  return true;
}
