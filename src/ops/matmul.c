/* Matrix products. The code generator calls tuned kernels for these where it can. */
#include "ops/compose.h"
#include "ops/families.h"

static int batch_rank(const tl_type *type) { return type->rank > 2 ? type->rank - 2 : 0; }

void tl_matmul_rule(tl_call *call) {
  const tl_type *a = tl_in(call, 0), *b = tl_in(call, 1);
  tl_require_rank(call, 0, 1, TL_MAX_RANK);
  tl_require_rank(call, 1, 1, TL_MAX_RANK);
  tl_require_equal(call, a->dims[a->rank - 1], b->dims[batch_rank(b)],
                   "the inner dimensions must be equal");
  tl_expr dims[TL_MAX_RANK];
  int rank = 0;
  tl_broadcast_into(call, dims, &rank, a->dims, batch_rank(a));
  tl_broadcast_into(call, dims, &rank, b->dims, batch_rank(b));
  if (a->rank > 1) dims[rank++] = a->dims[a->rank - 2];
  if (b->rank > 1) dims[rank++] = b->dims[b->rank - 1];
  tl_set_out(call, tl_product_dtype(call, b->dims[b->rank - 1]), rank, dims);
}

tl_value tl_matmul_formula(tl_call *call, const tl_expr *index) {
  const tl_type *a = tl_in(call, 0), *b = tl_in(call, 1), *out = tl_out(call);
  int batches = out->rank - (a->rank > 1) - (b->rank > 1);
  tl_expr in_a[TL_MAX_RANK], in_b[TL_MAX_RANK];
  tl_broadcast_index(call, index, out->dims, batches, a->dims, batch_rank(a), in_a);
  tl_broadcast_index(call, index, out->dims, batches, b->dims, batch_rank(b), in_b);
  if (a->rank > 1) in_a[a->rank - 2] = index[batches];
  if (b->rank > 1) in_b[b->rank - 1] = index[out->rank - 1];
  in_a[a->rank - 1] = in_b[batch_rank(b)] =
      tl_begin_loop(call->at, "k", tl_int(call->analyzer, 0), a->dims[a->rank - 1]);
  tl_value left = tl_read(call, 0, in_a), right = tl_read(call, 1, in_b);
  tl_value term = call->row == tl_operator_row(TL_BitMatMul)
                      ? tl_differing_bits(call->at, left, right)
                      : tl_product_term(call, left, right, in_b[b->rank - 1]);
  return tl_end_reduce(call->at, TL_P_add, term);
}

static tl_value gemm_operand(tl_call *call, size_t input, const char *transposed) {
  bool any_rank = input == 0 && call->version >= 29;
  tl_require_rank(call, input, any_rank ? 1 : 2, any_rank ? TL_MAX_RANK : 2);
  tl_value matrix = tl_arg_value(call, input);
  int last = tl_in(call, input)->rank - 1;
  return tl_attr_int(call, transposed, 0) && last ? tl_emit_swap(call, matrix, last - 1, last)
                                                  : matrix;
}

static tl_value scaled(tl_call *call, tl_value value, const char *attribute) {
  float factor = tl_attr_float(call, attribute, 1);
  if (factor == 1) return value;
  tl_require_dtype(call, 0, TL_TAKES_REAL);
  return tl_emit_with(call, TL_Mul, value, factor);
}

void tl_gemm_composition(tl_call *call, tl_value *out_results) {
  tl_value a = gemm_operand(call, 0, "transA"), b = gemm_operand(call, 1, "transB");
  tl_value product = out_results[0] = scaled(call, TL_EMIT(call, MatMul, a, b), "alpha");
  if (!tl_has_arg(call, 2) || tl_attr_float(call, "beta", 1) == 0) return;
  const tl_type *type = tl_type_of(call->module, product);
  tl_require_broadcasts_to(call, 2, type->dims, type->rank);
  tl_value addend = scaled(call, tl_arg_value(call, 2), "beta");
  out_results[0] = TL_EMIT(call, Add, product, addend);
}

/* The axis of the weights that the product sums over. The other one after the groups remains. */
static int summed_axis(tl_call *call) { return tl_attr_int(call, "transB", 0) ? 2 : 1; }

void tl_grouped_rule(tl_call *call) {
  const tl_type *in = tl_in(call, 0), *weights = tl_in(call, 1), *chosen = tl_in(call, 2);
  tl_require_rank(call, 0, 2, 2);
  tl_require_rank(call, 1, 3, 3);
  tl_require_rank(call, 2, 2, 2);
  tl_require_dtype(call, 2, TL_TAKES_INTEGER);
  tl_require_shape(call, 0, (tl_expr[]){chosen->dims[0], weights->dims[summed_axis(call)]}, 2);
  tl_expr columns = weights->dims[3 - summed_axis(call)];
  if (tl_has_arg(call, 3)) tl_require_shape(call, 3, (tl_expr[]){weights->dims[0], columns}, 2);
  if (weights->dtype != in->dtype || (tl_has_arg(call, 3) && tl_in(call, 3)->dtype != in->dtype)) {
    tl_reject(call, "the input, the weights and the bias must have one element type");
  }
  tl_set_out(call, in->dtype, 3, (tl_expr[]){in->dims[0], chosen->dims[1], columns});
}

tl_value tl_grouped_formula(tl_call *call, const tl_expr *index) {
  tl_builder *at = call->at;
  tl_expr group = tl_read_position(call, 2, index, tl_in(call, 1)->dims[0]);
  tl_expr k = tl_begin_loop(at, "k", tl_int(call->analyzer, 0), tl_in(call, 0)->dims[1]);
  tl_expr in_weights[] = {group, index[2], index[2]};
  in_weights[summed_axis(call)] = k;
  tl_value x = tl_read(call, 0, (tl_expr[]){index[0], k}), weight = tl_read(call, 1, in_weights);
  tl_value sum = tl_end_reduce(at, TL_P_add, tl_binary(at, TL_P_mul, x, weight));
  if (!tl_has_arg(call, 3)) return sum;
  return tl_binary(at, TL_P_add, sum, tl_read(call, 3, (tl_expr[]){group, index[2]}));
}
