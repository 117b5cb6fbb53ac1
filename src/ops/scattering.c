/* Operators that write updates at positions which another tensor holds. */
#include "ops/compose.h"
#include "ops/families.h"
#include "runtime/scatter.h"

static void scatter_numbers(tl_call *call, int64_t *out_numbers) {
  out_numbers[0] =
      tl_attr_choice(call, "reduction", (const char *[]){"none", "add", "mul", "max", "min", NULL});
  out_numbers[1] = tl_axis(call, tl_attr_int(call, "axis", 0), tl_in(call, 0)->rank);
}

/* Checks what all have in common, and returns the axis. */
static int begin_scatter_rule(tl_call *call) {
  int64_t numbers[TL_MOST_ROUTINE_NUMBERS];
  tl_require_rank(call, 0, 1, TL_MAX_RANK);
  scatter_numbers(call, numbers);
  tl_require_dtype(call, 1, TL_TAKES_INTEGER);
  if (tl_in(call, 0)->dtype != tl_in(call, 2)->dtype)
    tl_reject(call, "the data and the updates must have one element type");
  tl_same_rule(call);
  return (int)numbers[1];
}

void tl_scatter_elements_rule(tl_call *call) {
  tl_require_positions_within(call, begin_scatter_rule(call));
  tl_require_shape(call, 2, tl_in(call, 1)->dims, tl_in(call, 1)->rank);
}

const tl_routine tl_scatter_elements_routine = {tl_rt_scatter_elements, "tl_rt_scatter_elements",
                                                "scatter.h", .numbers = scatter_numbers};

void tl_scatter_nd_rule(tl_call *call) {
  begin_scatter_rule(call);
  tl_expr dims[TL_MAX_RANK];
  int rank = tl_gathered_nd_shape(call, dims);
  tl_require_shape(call, 2, dims, rank);
}

const tl_routine tl_scatter_nd_routine = {tl_rt_scatter_nd, "tl_rt_scatter_nd", "scatter.h",
                                          .numbers = scatter_numbers};

/* The positions count the elements of the whole result. */
void tl_unpool_composition(tl_call *call, tl_value *out_results) {
  tl_analyzer *analyzer = call->analyzer;
  const tl_type *in = tl_in(call, 0);
  tl_require_rank(call, 0, 3, TL_MAX_RANK);
  tl_require_shape(call, 1, in->dims, in->rank);
  tl_ints given = tl_ints_of(call, NULL, 2);
  if (given.present && given.count != (size_t)in->rank) tl_reject(call, "each axis needs one size");
  const tl_attr *kernel = tl_attr_of_kind(call, "kernel_shape", TL_ATTR_INTS);
  if (!kernel || !kernel->count) tl_reject(call, "attribute 'kernel_shape' is missing");
  tl_expr dims[TL_MAX_RANK] = {in->dims[0], in->dims[1]};
  for (int i = 0, count = in->rank - 2; i < count; i++) {
    int64_t stride = tl_window_entry(call, "strides", i, count, 1);
    int64_t extra = tl_window_entry(call, "kernel_shape", i, count, 1) - stride;
    for (int side = 0; side < 2; side++)
      extra -= tl_window_entry(call, "pads", side * count + i, 2 * count, 0);
    dims[2 + i] = tl_add(analyzer, tl_mul(analyzer, in->dims[2 + i], tl_int(analyzer, stride)),
                         tl_int(analyzer, extra));
  }
  const tl_expr *shape = given.present ? given.items : dims;
  tl_expr size = tl_product(analyzer, shape, in->rank),
          count = tl_product(analyzer, in->dims, in->rank);
  tl_value zeros = tl_emit_expand(call, tl_emit_number(call, tl_arg_value(call, 0), 0), &size, 1);
  tl_value positions = tl_emit_reshape(call, tl_arg_value(call, 1), &count, 1);
  tl_value updates = tl_emit_reshape(call, tl_arg_value(call, 0), &count, 1);
  out_results[0] = tl_emit_reshape(call, TL_EMIT(call, ScatterElements, zeros, positions, updates),
                                   shape, in->rank);
}
