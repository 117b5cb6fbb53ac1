/* Operators whose sizes depend on the values of their inputs. */
#include "runtime/selection.h"
#include "ops/call.h"

#include <string.h>

void tl_non_zero_rule(tl_call *call) {
  tl_expr dims[] = {tl_int(call->analyzer, tl_in(call, 0)->rank), {0}};
  tl_set_out(call, TL_I64, 2, dims);
}

const tl_routine tl_non_zero_routine = {tl_rt_non_zero, "tl_rt_non_zero", "selection.h",
                                        .numbers = NULL};

static void compress_numbers(tl_call *call, int64_t *out_numbers) {
  bool has_axis = tl_attr_of_kind(call, "axis", TL_ATTR_INT);
  out_numbers[0] =
      has_axis ? tl_axis(call, tl_attr_int(call, "axis", 0), tl_in(call, 0)->rank) : -1;
}

void tl_compress_rule(tl_call *call) {
  tl_require_rank(call, 0, 1, TL_MAX_RANK);
  tl_require_rank(call, 1, 1, 1);
  tl_require_dtype(call, 1, TL_TAKES_BOOL);
  const tl_type *in = tl_in(call, 0);
  int64_t axis;
  compress_numbers(call, &axis);
  tl_expr dims[TL_MAX_RANK];
  memcpy(dims, in->dims, (size_t)in->rank * sizeof *dims);
  dims[axis < 0 ? 0 : axis] = (tl_expr){0};
  tl_set_out(call, in->dtype, axis < 0 ? 1 : in->rank, dims);
}

const tl_routine tl_compress_routine = {tl_rt_compress, "tl_rt_compress", "selection.h",
                                        .numbers = compress_numbers};
