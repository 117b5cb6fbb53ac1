/* The layers into which ONNX Runtime's optimisers fuse the standard's operators. They are taken
 * apart again, and our own fusion does the rest. */
#include "ops/compose.h"

/* Activations. */

/* The row's detail tells whether it is the approximation by tanh. */
void tl_biased_gelu_composition(tl_call *call, tl_value *out_results) {
  tl_value x = tl_emit_plus_input(call, tl_arg_value(call, 0), 1);
  tl_attr how = tl_string_attr(call->module, "approximate", call->row->detail ? "tanh" : "none");
  out_results[0] = tl_emit(call, TL_Gelu, (tl_op_parts){TL_OPERANDS(x), TL_ATTRS(how)});
}

void tl_quick_gelu_composition(tl_call *call, tl_value *out_results) {
  tl_attr alpha = tl_float_attr(call->module, "alpha", tl_attr_float(call, "alpha", 1.702F));
  out_results[0] =
      tl_emit(call, TL_Swish, (tl_op_parts){TL_OPERANDS(tl_arg_value(call, 0)), TL_ATTRS(alpha)});
}

/* The attribute "activation" names an operator. That one's attributes are a list for a convolution,
 * and have names of their own for Gemm. */
static tl_value activated(tl_call *call, tl_value value) {
  static const char *const usual[] = {"alpha", "beta", "gamma"}, *const bounds[] = {"min", "max"};
  static const char *const named[] = {"activation_alpha", "activation_beta", "activation_gamma"};
  const char *name = tl_attr_string(call, "activation", "");
  tl_operator_id id;
  if (!*name) return value;
  if (!tl_find_operator(name, &id) || !tl_is_pointwise(tl_operator_row(id)))
    tl_reject(call, "unsupported activation '%s'", name);
  const tl_attr *list = tl_attr_of_kind(call, "activation_params", TL_ATTR_FLOATS);
  tl_attr attrs[TL_COUNT(usual)];
  size_t count = 0;
  for (size_t i = 0; i < (id == TL_Clip ? TL_COUNT(bounds) : TL_COUNT(usual)); i++) {
    bool is_listed = list && i < list->count;
    if (!is_listed && !tl_attr_of_kind(call, named[i], TL_ATTR_FLOAT)) continue;
    attrs[count++] = tl_float_attr(call->module, id == TL_Clip ? bounds[i] : usual[i],
                                   is_listed ? list->floats[i] : tl_attr_float(call, named[i], 0));
  }
  return tl_emit(call, id, (tl_op_parts){TL_OPERANDS(value), .attr_count = count, .attrs = attrs});
}

/* Products. */

/* The row's detail is Conv or Gemm. */
void tl_fused_layer_composition(tl_call *call, tl_value *out_results) {
  enum { ADDEND = 3 };
  tl_value operands[] = {tl_arg_value(call, 0), tl_arg_value(call, 1), tl_arg_value(call, 2)};
  tl_value layer =
      tl_emit_alike(call, (tl_operator_id)call->row->detail, operands, tl_has_arg(call, 2) ? 3 : 2);
  out_results[0] = activated(call, tl_emit_plus_input(call, layer, ADDEND));
}

static tl_value matmul_operand(tl_call *call, size_t input, const char *moves_first_axis,
                               const char *transposed) {
  tl_value value = tl_arg_value(call, input);
  int last = tl_in(call, input)->rank - 1;
  if (last < 1) return value;
  int64_t perm[TL_MAX_RANK];
  for (int axis = 0; axis <= last; axis++) perm[axis] = axis < last ? (axis + 1) % last : last;
  if (tl_attr_int(call, moves_first_axis, 0)) value = tl_emit_transpose(call, value, perm);
  return tl_attr_int(call, transposed, 0) ? tl_emit_swap(call, value, last - 1, last) : value;
}

void tl_fused_matmul_composition(tl_call *call, tl_value *out_results) {
  tl_value a = matmul_operand(call, 0, "transBatchA", "transA");
  tl_value b = matmul_operand(call, 1, "transBatchB", "transB");
  tl_value product = TL_EMIT(call, MatMul, a, b);
  float alpha = tl_attr_float(call, "alpha", 1);
  out_results[0] = alpha == 1 ? product : tl_emit_with(call, TL_Mul, product, alpha);
}

/* The embeddings of BERT. */

static tl_value plus_rows(tl_call *call, tl_value sum, size_t table, tl_value positions) {
  tl_require_rank(call, table, 2, 2);
  tl_value rows = TL_EMIT(call, Gather, tl_arg_value(call, table), positions);
  return sum.index ? TL_EMIT(call, Add, sum, rows) : rows;
}

void tl_embed_composition(tl_call *call, tl_value *out_results) {
  enum { WORDS, SEGMENTS, BY_WORD, BY_POSITION, BY_SEGMENT, SCALE, BIAS, MASK, POSITIONS };
  tl_require_rank(call, WORDS, 2, 2);
  const tl_expr *dims = tl_in(call, WORDS)->dims;
  tl_value sum = plus_rows(call, (tl_value){0}, BY_WORD, tl_arg_value(call, WORDS));
  sum = plus_rows(call, sum, BY_POSITION,
                  tl_has_arg(call, POSITIONS) ? tl_arg_value(call, POSITIONS)
                                              : tl_emit_positions(call, dims[1], 0));
  if (tl_has_arg(call, SEGMENTS))
    sum = plus_rows(call, sum, BY_SEGMENT, tl_arg_value(call, SEGMENTS));
  tl_attr epsilon = tl_float_attr(call->module, "epsilon", tl_attr_float(call, "epsilon", 1e-12F));
  out_results[0] =
      tl_emit(call, TL_LayerNormalization,
              (tl_op_parts){TL_OPERANDS(sum, tl_arg_value(call, SCALE), tl_arg_value(call, BIAS)),
                            TL_ATTRS(epsilon)});
  out_results[2] = sum;
  if (!tl_has_arg(call, MASK)) {
    out_results[1] = tl_emit_expand(call, tl_emit_number(call, tl_arg_value(call, 0), 0), dims, 1);
    return;
  }
  tl_require_shape(call, MASK, dims, 2);
  tl_value is_word = tl_emit_with(call, TL_Equal, tl_arg_value(call, MASK), 1);
  out_results[1] =
      tl_emit_reduce(call, TL_ReduceSum, tl_emit_narrowed(call, is_word), 1U << 1, false);
}
