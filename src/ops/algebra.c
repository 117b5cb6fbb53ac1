/* Operators on whole matrices, and on the bits and fractions of numbers. */
#include "runtime/algebra.h"
#include "ops/compose.h"

void tl_bit_cast_rule(tl_call *call) {
  const tl_type *in = tl_in(call, 0);
  tl_dtype dtype = tl_attr_dtype(call, "to");
  if (tl_dtype_of(dtype)->size != tl_dtype_of(in->dtype)->size)
    tl_reject(call, "the two element types must be as wide");
  tl_set_out(call, dtype, in->rank, in->dims);
}

const tl_routine tl_bit_cast_routine = {tl_rt_bit_cast, "tl_rt_bit_cast", .header = "algebra.h"};

void tl_det_composition(tl_call *call, tl_value *out_results) {
  tl_value wide = tl_emit_cast(call, tl_arg_value(call, 0), TL_F64);
  out_results[0] = tl_emit_narrowed(call, TL_EMIT(call, Determinants, wide));
}

void tl_determinants_rule(tl_call *call) {
  const tl_type *in = tl_in(call, 0);
  tl_require_rank(call, 0, 2, TL_MAX_RANK);
  if (in->dtype != TL_F64) tl_reject(call, "it takes f64");
  tl_require_equal(call, in->dims[in->rank - 2], in->dims[in->rank - 1],
                   "the rows and the columns must be as many");
  tl_set_out(call, TL_F64, in->rank - 2, in->dims);
}

const tl_routine tl_determinants_routine = {tl_rt_determinants, "tl_rt_determinants",
                                            .header = "algebra.h"};

void tl_fractions_rule(tl_call *call) {
  tl_require_rank(call, 0, 1, 1);
  tl_require_shape(call, 1, tl_in(call, 0)->dims, 1);
  if (tl_in(call, 0)->dtype != TL_F32 || tl_in(call, 1)->dtype != TL_I64)
    tl_reject(call, "it takes f32 and i64");
  tl_set_out(call, TL_I64, 2, (tl_expr[]){tl_in(call, 0)->dims[0], tl_int(call->analyzer, 2)});
}

const tl_routine tl_fractions_routine = {tl_rt_fractions, "tl_rt_fractions", .header = "algebra.h"};
