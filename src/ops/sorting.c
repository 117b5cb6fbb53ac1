/* Operators that sort. */
#include "runtime/sorting.h"
#include "ops/call.h"

static void top_k_numbers(tl_call *call, int64_t *out_numbers) {
  out_numbers[0] = tl_axis(call, tl_attr_int(call, "axis", -1), tl_in(call, 0)->rank);
  out_numbers[1] = tl_attr_int(call, "largest", 1);
  out_numbers[2] = tl_attr_int(call, "k", -1);
}

void tl_top_k_rule(tl_call *call) {
  const tl_type *in = tl_in(call, 0);
  int64_t numbers[TL_MOST_ROUTINE_NUMBERS];
  top_k_numbers(call, numbers);
  if (tl_out_count(call) != 2) tl_reject(call, "it must have 2 outputs");
  tl_expr k = tl_has_arg(call, 1) ? tl_single_int(call, 1) : tl_int(call->analyzer, numbers[2]);
  const char *why = "k must be given, and from 0 to the size of the axis";
  tl_require_at_least(call, k, 0, why);
  tl_require(call, tl_le(call->analyzer, k, in->dims[numbers[0]]), why);
  tl_expr dims[TL_MAX_RANK];
  for (int axis = 0; axis < in->rank; axis++) dims[axis] = axis == numbers[0] ? k : in->dims[axis];
  tl_set_out(call, in->dtype, in->rank, dims);
  tl_set_result(call, 1, TL_I64, in->rank, dims);
}

const tl_routine tl_top_k_routine = {tl_rt_top_k, "tl_rt_top_k", "sorting.h",
                                     .numbers = top_k_numbers};

static void suppress_numbers(tl_call *call, int64_t *out_numbers) {
  out_numbers[0] = tl_attr_int(call, "center_point_box", 0);
}

void tl_suppress_rule(tl_call *call) {
  suppress_numbers(call, (int64_t[TL_MOST_ROUTINE_NUMBERS]){0});
  if (tl_in(call, 0)->dtype != TL_F32) tl_reject(call, "unsupported: the boxes are not f32");
  for (size_t i = 1; i < tl_arg_count(call); i++) {
    if (tl_has_arg(call, i)) tl_require_dtype(call, i, i == 2 ? TL_TAKES_INTEGER : TL_TAKES_REAL);
  }
  tl_require_rank(call, 1, 3, 3);
  const tl_expr *scores = tl_in(call, 1)->dims;
  tl_require_shape(call, 0, (tl_expr[]){scores[0], scores[2], tl_int(call->analyzer, 4)}, 3);
  tl_set_out(call, TL_I64, 2, (tl_expr[]){{0}, tl_int(call->analyzer, 3)});
}

const tl_routine tl_suppress_routine = {tl_rt_suppress, "tl_rt_suppress", "sorting.h",
                                        .numbers = suppress_numbers};

static void unique_numbers(tl_call *call, int64_t *out_numbers) {
  const tl_attr *axis = tl_attr_of_kind(call, "axis", TL_ATTR_INT);
  out_numbers[0] = axis ? tl_axis(call, axis->ints[0], tl_in(call, 0)->rank) : -1;
  out_numbers[1] = tl_attr_int(call, "sorted", 1);
}

void tl_unique_rule(tl_call *call) {
  const tl_type *in = tl_in(call, 0);
  int64_t numbers[TL_MOST_ROUTINE_NUMBERS];
  unique_numbers(call, numbers);
  bool is_flat = numbers[0] < 0;
  tl_expr unknown = {0}, dims[TL_MAX_RANK] = {0};
  for (int axis = 0; axis < in->rank && !is_flat; axis++)
    dims[axis] = axis == numbers[0] ? unknown : in->dims[axis];
  tl_set_out(call, in->dtype, is_flat ? 1 : in->rank, dims);
  tl_expr slices = is_flat ? tl_product(call->analyzer, in->dims, in->rank) : in->dims[numbers[0]];
  for (size_t i = 1; i < tl_out_count(call); i++)
    tl_set_result(call, i, TL_I64, 1, i == 2 ? &slices : &unknown);
}

const tl_routine tl_unique_routine = {tl_rt_unique, "tl_rt_unique", "sorting.h",
                                      .numbers = unique_numbers};
