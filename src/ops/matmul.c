/* Matrix products. The code generator calls tuned kernels for these where it can. */
#include "ops/compose.h"

static int batch_rank(const tl_type *type) { return type->rank > 2 ? type->rank - 2 : 0; }

void tl_matmul_rule(tl_call *call) {
  const tl_type *a = tl_in(call, 0), *b = tl_in(call, 1);
  tl_require_same_dtype(call, 0);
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
  tl_set_out(call, a->dtype, rank, dims);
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
  return tl_end_reduce(call->at, TL_P_add, tl_binary(call->at, TL_P_mul, left, right));
}

static tl_value gemm_operand(tl_call *call, size_t input, const char *transposed) {
  tl_require_rank(call, input, 2, 2);
  tl_value matrix = tl_arg_value(call, input);
  if (!tl_attr_int(call, transposed, 0)) return matrix;
  return tl_emit_transpose(call, matrix, (int64_t[]){1, 0});
}

static tl_value scaled(tl_call *call, tl_value value, const char *attribute) {
  float factor = tl_attr_float(call, attribute, 1);
  if (factor == 1) return value;
  tl_require_dtype(call, 0, TL_TAKES_REAL);
  tl_value number = tl_emit_number(call, value, factor);
  return TL_EMIT(call, Mul, value, number);
}

void tl_gemm_composition(tl_call *call, tl_value *out_results) {
  tl_value a = gemm_operand(call, 0, "transA"), b = gemm_operand(call, 1, "transB");
  tl_value product = out_results[0] = scaled(call, TL_EMIT(call, MatMul, a, b), "alpha");
  if (!tl_has_arg(call, 2) || tl_attr_float(call, "beta", 1) == 0) return;
  tl_require_rank(call, 2, 0, 2);
  tl_value addend = scaled(call, tl_arg_value(call, 2), "beta");
  out_results[0] = TL_EMIT(call, Add, product, addend);
  for (int axis = 0; axis < 2; axis++) {
    tl_require_equal(call, tl_type_of(call->module, product)->dims[axis],
                     tl_type_of(call->module, out_results[0])->dims[axis],
                     "the sizes of the product and of the sum must be equal");
  }
}
