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

/* The layers of BERT. */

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

enum { INPUT, WEIGHTS, BIAS, MASK, PAST, SCORE_BIAS, PAST_LENGTH };

/* Which keys each query must not see. The mask has the length of each sequence, or else is 0 at
 * those keys. */
static tl_value hidden_keys(tl_call *call) {
  const tl_expr *dims = tl_in(call, INPUT)->dims;
  int rank = tl_in(call, MASK)->rank;
  tl_value mask = tl_emit_cast(call, tl_arg_value(call, MASK), TL_I64);
  if (rank < 1 || rank > 3) tl_reject(call, "unsupported: a mask of %d axes", rank);
  tl_require_equal(call, tl_in(call, MASK)->dims[0], dims[0],
                   "unsupported: the mask and the batch must be as long");
  if (rank > 1)
    return tl_emit_with(call, TL_LessOrEqual, tl_emit_unsqueeze(call, mask, 1, 4 - rank), 0);
  tl_value lengths = tl_emit_unsqueeze(call, mask, 1, 3);
  return TL_EMIT(call, LessOrEqual, lengths, tl_emit_positions(call, dims[1], 0));
}

/* What is added to the scores, or none. */
static tl_value score_bias(tl_call *call) {
  if (!tl_has_arg(call, MASK)) return tl_arg_value(call, SCORE_BIAS);
  tl_value hidden = hidden_keys(call), zero = tl_emit_number(call, tl_arg_value(call, INPUT), 0);
  tl_value bias =
      tl_emit_replaced(call, hidden, tl_attr_float(call, "mask_filter_value", -10000), zero);
  return tl_emit_plus_input(call, bias, SCORE_BIAS);
}

/* The queries, the keys and the values each come from their own columns of the weights. */
static void project(tl_call *call, tl_value *out_parts) {
  tl_analyzer *analyzer = call->analyzer;
  tl_require_rank(call, WEIGHTS, 2, 2);
  tl_expr columns = tl_in(call, WEIGHTS)->dims[1], end = tl_int(analyzer, 0);
  tl_ints sizes = tl_ints_of(call, "qkv_hidden_sizes", PAST_LENGTH);
  if (sizes.count && sizes.count != 3) tl_reject(call, "'qkv_hidden_sizes' must have 3 entries");
  for (int i = 0; i < 3; i++) {
    tl_expr begin = end;
    end = tl_add(analyzer, begin,
                 sizes.count ? sizes.items[i] : tl_div(analyzer, columns, tl_int(analyzer, 3)));
    tl_value weights = tl_emit_slice(call, tl_arg_value(call, WEIGHTS), 1, begin, end);
    out_parts[i] = TL_EMIT(call, MatMul, tl_arg_value(call, INPUT), weights);
    if (!tl_has_arg(call, BIAS)) continue;
    tl_require_shape(call, BIAS, &columns, 1);
    tl_value bias = tl_emit_slice(call, tl_arg_value(call, BIAS), 0, begin, end);
    out_parts[i] = TL_EMIT(call, Add, out_parts[i], bias);
  }
  tl_require_equal(call, end, columns, "the three sizes together and the weights must be as wide");
}

void tl_self_attention_composition(tl_call *call, tl_value *out_results) {
  tl_module *module = call->module;
  if (tl_has_arg(call, PAST) || tl_has_arg(call, PAST_LENGTH) || tl_attr_int(call, "do_rotary", 0))
    tl_reject(call, "unsupported: a past, or rotary embeddings");
  tl_require_rank(call, INPUT, 3, 3);
  tl_value operands[4];
  project(call, operands);
  operands[3] = score_bias(call);
  int64_t heads = tl_attr_int(call, "num_heads", 0);
  float scale = tl_attr_float(call, "scale", 0);
  tl_attr attrs[] = {tl_int_attr(module, "q_num_heads", heads),
                     tl_int_attr(module, "kv_num_heads", heads),
                     tl_int_attr(module, "is_causal", tl_attr_int(call, "unidirectional", 0)),
                     tl_float_attr(module, "scale", scale)};
  /* A scale of 0 stands for the usual one. */
  out_results[0] = tl_emit(call, TL_Attention,
                           (tl_op_parts){.operand_count = TL_COUNT(operands),
                                         .operands = operands,
                                         .attr_count = TL_COUNT(attrs) - (scale == 0),
                                         .attrs = attrs});
}
