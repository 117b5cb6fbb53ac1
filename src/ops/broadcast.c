/* Broadcasting over symbolic dimensions, any of which may turn out to be 1. */
#include "ops/call.h"

#include <string.h>

static tl_expr broadcast_dim(tl_call *call, tl_expr a, tl_expr b) {
  tl_analyzer *analyzer = call->analyzer;
  if (tl_same(a, b) || tl_is_int(analyzer, b, 1)) return a;
  if (tl_is_int(analyzer, a, 1)) return b;
  tl_expr one = tl_int(analyzer, 1);
  tl_expr a_is_one = tl_eq(analyzer, a, one), b_is_one = tl_eq(analyzer, b, one);
  tl_expr equal = tl_eq(analyzer, a, b);
  tl_require(call, tl_or(analyzer, equal, tl_or(analyzer, a_is_one, b_is_one)),
             "dimensions that broadcast must be equal, or one of them 1");
  if (tl_proves(analyzer, tl_or(analyzer, equal, b_is_one))) return a;
  if (tl_proves(analyzer, tl_or(analyzer, equal, a_is_one))) return b;
  /* The one that is tested is written twice, so testing the longer would double it at each op. */
  bool a_is_longer = tl_written_size(analyzer, a) > tl_written_size(analyzer, b);
  return a_is_longer ? tl_select(analyzer, b_is_one, a, b) : tl_select(analyzer, a_is_one, b, a);
}

void tl_broadcast_into(tl_call *call, tl_expr *dims, int *rank, const tl_expr *other,
                       int other_rank) {
  if (other_rank > *rank) {
    int added = other_rank - *rank;
    memmove(dims + added, dims, (size_t)*rank * sizeof *dims);
    for (int axis = 0; axis < added; axis++) dims[axis] = tl_int(call->analyzer, 1);
    *rank = other_rank;
  }
  tl_expr *aligned = dims + *rank - other_rank;
  for (int axis = 0; axis < other_rank; axis++) {
    aligned[axis] = broadcast_dim(call, aligned[axis], other[axis]);
  }
}

void tl_require_broadcasts_to(tl_call *call, size_t input, const tl_expr *dims, int rank) {
  tl_analyzer *analyzer = call->analyzer;
  tl_require_rank(call, input, 0, rank);
  const tl_type *type = tl_in(call, input);
  const char *why =
      tl_arena_format(&call->module->arena, "input %zu must broadcast to the result", input);
  for (int axis = 0; axis < type->rank; axis++) {
    tl_expr own = type->dims[axis], equal = tl_eq(analyzer, own, dims[axis + rank - type->rank]);
    tl_require(call, tl_or(analyzer, equal, tl_eq(analyzer, own, tl_int(analyzer, 1))), why);
  }
}

void tl_require_single(tl_call *call, size_t input) {
  const tl_type *type = tl_in(call, input);
  tl_expr count = tl_product(call->analyzer, type->dims, type->rank);
  tl_require(call, tl_eq(call->analyzer, count, tl_int(call->analyzer, 1)),
             tl_arena_format(&call->module->arena, "input %zu must have one element", input));
}

void tl_require_shape(tl_call *call, size_t input, const tl_expr *dims, int rank) {
  tl_require_rank(call, input, rank, rank);
  for (int axis = 0; axis < rank; axis++) {
    const char *why = tl_arena_format(
        &call->module->arena, "axis %d of input %zu and the size that it needs must be equal", axis,
        input);
    tl_require_equal(call, tl_in(call, input)->dims[axis], dims[axis], why);
  }
}

void tl_broadcast_index(tl_call *call, const tl_expr *index, const tl_expr *dims, int rank,
                        const tl_expr *operand, int operand_rank, tl_expr *out_index) {
  tl_analyzer *analyzer = call->analyzer;
  tl_expr zero = tl_int(analyzer, 0), one = tl_int(analyzer, 1);
  for (int axis = 0, from = rank - operand_rank; axis < operand_rank; axis++, from++) {
    /* A product with 0 or 1 keeps the index linear where only the run decides. */
    bool whole = tl_proves_equal(analyzer, operand[axis], dims[from]);
    tl_expr step =
        whole ? one : tl_select(analyzer, tl_eq(analyzer, operand[axis], one), zero, one);
    out_index[axis] = tl_mul(analyzer, index[from], step);
  }
}
