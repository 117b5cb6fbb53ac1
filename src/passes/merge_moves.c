/* merge-moves: joins chains of Transpose, of Reshape and its kin, and of Cast. The target of a
 * Reshape or an Expand becomes a constant wherever that is proved to say the same, which is what
 * frees a model of its shape arithmetic. */
#include "ops/families.h"
#include "passes/merging.h"

enum { AXES_AS_INPUT_OPSET = 13, ALLOWZERO_OPSET = 14 };

static const tl_value none = {0};

static bool reshapes(const tl_call *call) {
  return call->row && call->row->formula == tl_reshape_formula;
}

/* Casts. */

/* Whether `to` holds every value of `from`. */
static bool is_widening(tl_dtype from, tl_dtype to) {
  const tl_dtype_info *narrow = tl_dtype_of(from), *wide = tl_dtype_of(to);
  if (from == TL_BOOL) return true;
  if (wide->size <= narrow->size || to == TL_BF16) return false;
  return narrow->number_class == wide->number_class ||
         (narrow->number_class == TL_UNSIGNED && wide->number_class == TL_SIGNED);
}

static tl_value merge_casts(tl_rewrite *rewrite) {
  tl_call *call = &rewrite->call, inner = tl_producer(call, 0);
  if (inner.row != call->row || !is_widening(tl_in(&inner, 0)->dtype, tl_out(&inner)->dtype)) {
    return none;
  }
  return tl_emit_cast(call, tl_arg_value(&inner, 0), tl_out(call)->dtype);
}

/* Its second operand is there only for its type, and may be all that keeps other nodes. */
static tl_value spell_out_cast(tl_rewrite *rewrite) {
  tl_call *call = &rewrite->call;
  return tl_emit_cast(call, tl_arg_value(call, 0), tl_out(call)->dtype);
}

/* Reshaping by one node that needs no computed operand. */

typedef struct {
  tl_operator_id id;
  int count;
  int64_t numbers[TL_MAX_RANK]; /* the target, the axes, or Flatten's axis */
} recipe;

/* The axes of size 1 that `longer` has beyond `shorter`, if that is the whole difference. */
static bool find_extra_ones(tl_analyzer *analyzer, const tl_type *longer, const tl_type *shorter,
                            recipe *out) {
  int matched = 0;
  out->count = 0;
  for (int axis = 0; axis < longer->rank; axis++) {
    tl_expr size = longer->dims[axis];
    if (matched < shorter->rank && tl_proves_equal(analyzer, size, shorter->dims[matched])) {
      matched++;
    } else if (tl_proves_equal(analyzer, size, tl_int(analyzer, 1))) {
      out->numbers[out->count++] = axis;
    } else {
      return false;
    }
  }
  return matched == shorter->rank;
}

/* A target of numbers alone that gives `to` from `from`, whatever the dimensions are. */
static bool find_target(tl_analyzer *analyzer, const tl_type *from, const tl_type *to,
                        recipe *out) {
  tl_expr others = tl_int(analyzer, 1);
  int open = 0;
  *out = (recipe){TL_Reshape, .count = to->rank};
  for (int axis = 0; axis < to->rank; axis++) {
    tl_expr size = to->dims[axis];
    int64_t *entry = &out->numbers[axis];
    if (!tl_as_int(analyzer, size, entry) || *entry <= 0) {
      *entry = axis < from->rank && tl_proves_equal(analyzer, size, from->dims[axis]) ? 0 : -1;
    }
    if (*entry >= 0) others = tl_mul(analyzer, others, size);
    open += *entry < 0;
  }
  return !open || (open == 1 && tl_proves(analyzer, tl_lt(analyzer, tl_int(analyzer, 0), others)));
}

static bool find_flattening(tl_analyzer *analyzer, const tl_type *from, const tl_type *to,
                            recipe *out) {
  for (int axis = 0; to->rank == 2 && axis <= from->rank; axis++) {
    tl_expr rows = tl_product(analyzer, from->dims, axis);
    tl_expr columns = tl_product(analyzer, from->dims + axis, from->rank - axis);
    *out = (recipe){TL_Flatten, 1, {axis}};
    if (tl_proves_equal(analyzer, rows, to->dims[0]) &&
        tl_proves_equal(analyzer, columns, to->dims[1])) {
      return true;
    }
  }
  return false;
}

static bool find_recipe(tl_analyzer *analyzer, const tl_type *from, const tl_type *to,
                        recipe *out) {
  bool grows = to->rank > from->rank;
  out->id = to->rank == from->rank ? TL_Identity : grows ? TL_Unsqueeze : TL_Squeeze;
  return find_extra_ones(analyzer, grows ? to : from, grows ? from : to, out) ||
         find_target(analyzer, from, to, out) ||
         (tl_is_real(from->dtype) && find_flattening(analyzer, from, to, out));
}

static tl_value follow(tl_rewrite *rewrite, tl_value source, const recipe *how) {
  tl_call *call = &rewrite->call;
  size_t count = (size_t)how->count;
  if (how->id == TL_Identity) return source;
  if (how->id == TL_Flatten) {
    tl_attr axis = tl_int_attr(call->module, "axis", how->numbers[0]);
    return tl_emit_merged(rewrite, how->id, (tl_op_parts){TL_OPERANDS(source), TL_ATTRS(axis)});
  }
  if (how->id != TL_Reshape && tl_target_opset(rewrite) < AXES_AS_INPUT_OPSET) {
    tl_attr axes = tl_ints_attr(call->module, "axes", how->numbers, count);
    return tl_emit_merged(rewrite, how->id, (tl_op_parts){TL_OPERANDS(source), TL_ATTRS(axes)});
  }
  tl_value list = tl_emit_numbers(call, how->numbers, count);
  return tl_emit_merged(rewrite, how->id, (tl_op_parts){TL_OPERANDS(source, list)});
}

tl_value tl_emit_reshaped(tl_rewrite *rewrite, tl_value source, const tl_type *type) {
  recipe how;
  const tl_type *own = tl_type_of(rewrite->call.module, source);
  return find_recipe(rewrite->call.analyzer, own, type, &how) ? follow(rewrite, source, &how)
                                                              : none;
}

/* A Transpose and a reshaping change places, where one shape only splits the axes of the other. */

/* Axis i of `coarse` is the axes [out_starts[i], out_starts[i + 1]) of `fine`. */
static bool find_groups(tl_analyzer *analyzer, const tl_type *fine, const tl_type *coarse,
                        int *out_starts) {
  int end = 0;
  for (int axis = 0; axis < coarse->rank; axis++) {
    int start = out_starts[axis] = end;
    if (axis + 1 == coarse->rank) end = fine->rank;
    while (!tl_proves_equal(analyzer, tl_product(analyzer, fine->dims + start, end - start),
                            coarse->dims[axis])) {
      if (++end > fine->rank) return false;
    }
  }
  out_starts[coarse->rank] = end;
  return end == fine->rank;
}

/* The permutation of the fine axes that does what `perm` does to the coarse ones. */
static bool refine(tl_analyzer *analyzer, const tl_type *fine, const tl_type *coarse,
                   const int64_t *perm, int64_t *out_perm) {
  int starts[TL_MAX_RANK + 1], count = 0;
  if (!find_groups(analyzer, fine, coarse, starts)) return false;
  for (int axis = 0; axis < coarse->rank; axis++) {
    for (int own = starts[perm[axis]]; own < starts[perm[axis] + 1]; own++) out_perm[count++] = own;
  }
  return true;
}

static const tl_type *permuted(tl_module *module, const tl_type *type, const int64_t *perm) {
  tl_expr dims[TL_MAX_RANK];
  for (int axis = 0; axis < type->rank; axis++) dims[axis] = type->dims[perm[axis]];
  return tl_tensor_type(module, type->dtype, type->rank, dims);
}

static void invert(const int64_t *perm, int rank, int64_t *out_perm) {
  for (int axis = 0; axis < rank; axis++) out_perm[perm[axis]] = axis;
}

/* Gives the rewrite's result from `source`, which `transpose` takes after reshaping alone. It puts
 * the Transpose first. */
static tl_value transpose_first(tl_rewrite *rewrite, tl_value source, tl_call *transpose) {
  tl_call *call = &rewrite->call;
  const tl_type *type = tl_type_of(call->module, source);
  int64_t perm[TL_MAX_RANK] = {0}, fine[TL_MAX_RANK] = {0};
  recipe how;
  tl_transpose_perm(transpose, perm);
  if (!refine(call->analyzer, type, tl_in(transpose, 0), perm, fine) ||
      !find_recipe(call->analyzer, permuted(call->module, type, fine), tl_out(call), &how)) {
    return none;
  }
  return follow(rewrite, tl_emit_transpose(call, source, fine), &how);
}

/* Gives a tensor of the type `wanted`, which reshapes the result of `transpose`, from `source`. It
 * puts the Transpose last. */
static tl_value transpose_last(tl_rewrite *rewrite, tl_value source, tl_call *transpose,
                               const tl_type *wanted) {
  tl_call *call = &rewrite->call;
  int64_t perm[TL_MAX_RANK] = {0}, back[TL_MAX_RANK] = {0}, fine[TL_MAX_RANK] = {0};
  recipe how;
  tl_transpose_perm(transpose, perm);
  invert(perm, tl_out(transpose)->rank, back);
  if (!refine(call->analyzer, wanted, tl_out(transpose), back, fine) ||
      !find_recipe(call->analyzer, tl_type_of(call->module, source),
                   permuted(call->module, wanted, fine), &how)) {
    return none;
  }
  invert(fine, wanted->rank, perm);
  return tl_emit_transpose(call, follow(rewrite, source, &how), perm);
}

/* Whether the axes that it moves are all of size 1, so that it only reshapes. */
static bool keeps_order(tl_call *transpose) {
  int64_t perm[TL_MAX_RANK] = {0}, last = -1;
  tl_transpose_perm(transpose, perm);
  for (int axis = 0; axis < tl_out(transpose)->rank; axis++) {
    if (tl_is_int(transpose->analyzer, tl_out(transpose)->dims[axis], 1)) continue;
    if (perm[axis] < last) return false;
    last = perm[axis];
  }
  return true;
}

static tl_value reshape_from(tl_rewrite *rewrite, tl_call *first) {
  return tl_emit_reshaped(rewrite, tl_arg_value(first, 0), tl_out(&rewrite->call));
}

/* Whether it has one operand that is not a single constant number, its first. */
static bool ignores_axes(tl_call *call) {
  if (!tl_is_pointwise(call->row)) return false;
  for (size_t i = 1; i < tl_arg_count(call); i++) {
    const tl_tensor *number = tl_constant_of(call->module, tl_arg_value(call, i));
    if (tl_has_arg(call, i) && (!number || tl_element_count(number) != 1)) return false;
  }
  return tl_in(call, 0)->rank == tl_out(call)->rank;
}

static tl_value join_transposes(tl_call *call, tl_call *inner, tl_value source) {
  int64_t first[TL_MAX_RANK] = {0}, second[TL_MAX_RANK] = {0};
  tl_transpose_perm(inner, first);
  tl_transpose_perm(call, second);
  for (int axis = 0; axis < tl_out(call)->rank; axis++) second[axis] = first[second[axis]];
  return tl_emit_transpose(call, source, second);
}

static tl_value merge_transpose(tl_rewrite *rewrite) {
  tl_call *call = &rewrite->call, inner = tl_producer(call, 0);
  if (inner.row == call->row) return join_transposes(call, &inner, tl_arg_value(&inner, 0));
  if (reshapes(&inner) && keeps_order(call)) return reshape_from(rewrite, &inner);
  inner = tl_sole_producer(rewrite, call, 0);
  if (!reshapes(&inner) && !ignores_axes(&inner)) return none;
  tl_call first = tl_sole_producer(rewrite, &inner, 0);
  if (first.row != call->row) return none;
  tl_value source = tl_arg_value(&first, 0);
  if (!reshapes(&inner)) {
    return join_transposes(call, &first,
                           tl_place_and_infer(call, tl_with_operand(&inner, 0, source)));
  }
  /* Either way the two Transposes end up side by side, for the next round. */
  tl_value moved = transpose_last(rewrite, source, &first, tl_out(&inner));
  return moved.index ? tl_place_and_infer(call, tl_with_operand(call, 0, moved))
                     : transpose_first(rewrite, tl_arg_value(&inner, 0), call);
}

/* Reshaping what another operator made. */

static tl_value reshape_transposed(tl_rewrite *rewrite, tl_call *transpose) {
  if (keeps_order(transpose)) return reshape_from(rewrite, transpose);
  tl_call first = tl_producer(transpose, 0);
  if (!reshapes(&first) || !tl_sole_producer(rewrite, &rewrite->call, 0).row) return none;
  tl_value source = tl_arg_value(&first, 0);
  tl_value moved = transpose_last(rewrite, source, transpose, tl_out(&rewrite->call));
  return moved.index ? moved : transpose_first(rewrite, source, transpose);
}

/* The reduction keeps its axes, or drops them, if that is all that the reshaping does. */
static tl_value reshape_reduced(tl_rewrite *rewrite, tl_call *reduction) {
  tl_call *call = &rewrite->call;
  const tl_type *in = tl_in(reduction, 0), *out = tl_out(call);
  unsigned axes = tl_reduced_axes(reduction);
  bool keeps = !tl_attr_int(reduction, "keepdims", 1);
  tl_expr dims[TL_MAX_RANK];
  int rank = 0;
  for (int axis = 0; axis < in->rank; axis++) {
    bool is_reduced = axes >> axis & 1;
    if (keeps || !is_reduced)
      dims[rank++] = is_reduced ? tl_int(call->analyzer, 1) : in->dims[axis];
  }
  if (axes == TL_AXES_AT_RUN_TIME ||
      !tl_same_shape(call->module, tl_tensor_type(call->module, out->dtype, rank, dims), out)) {
    return none;
  }
  tl_op op = tl_with_operand(reduction, 0, tl_arg_value(reduction, 0));
  tl_set_attr(call->module, op, tl_int_attr(call->module, "keepdims", keeps));
  return tl_place_and_infer(call, op);
}

static tl_value merge_reshape(tl_rewrite *rewrite) {
  tl_call *call = &rewrite->call, inner = tl_producer(call, 0);
  tl_value merged = none;
  if (reshapes(&inner)) {
    merged = reshape_from(rewrite, &inner);
  } else if (tl_calls(&inner, TL_Transpose)) {
    merged = reshape_transposed(rewrite, &inner);
  } else if (tl_sole_producer(rewrite, call, 0).row && inner.row->fusion == TL_REDUCTION) {
    merged = reshape_reduced(rewrite, &inner);
  }
  if (merged.index || !tl_calls(call, TL_Reshape)) return merged;
  bool is_computed = !tl_constant_of(call->module, tl_arg_value(call, 1));
  if (is_computed) merged = reshape_from(rewrite, call);
  if (merged.index || !reshapes(&inner)) return merged;
  /* The sizes themselves are a target too, unless they would take more nodes than this one. */
  int64_t shape[TL_MAX_RANK], count;
  if (tl_target_opset(rewrite) < ALLOWZERO_OPSET ||
      tl_get_fact(call->module, &tl_given_target_fact, call->op.index) ||
      (!is_computed && !tl_fixed_shape(call->module, tl_out(call), shape, &count))) {
    return none;
  }
  return tl_emit_reshape(call, tl_arg_value(&inner, 0), tl_out(call)->dims, tl_out(call)->rank);
}

/* Broadcasting. */

/* The size that an operand has on an axis of a result of `rank` axes. */
static tl_expr aligned_dim(tl_analyzer *analyzer, const tl_type *type, int axis, int rank) {
  axis -= rank - type->rank;
  return axis < 0 ? tl_int(analyzer, 1) : type->dims[axis];
}

/* A 1 in the target keeps the input's size. */
static tl_value fix_expansion(tl_rewrite *rewrite) {
  tl_call *call = &rewrite->call;
  const tl_type *in = tl_in(call, 0), *out = tl_out(call);
  int64_t target[TL_MAX_RANK];
  if (tl_constant_of(call->module, tl_arg_value(call, 1))) return none;
  for (int axis = 0; axis < out->rank; axis++) {
    if (tl_as_int(call->analyzer, out->dims[axis], &target[axis])) continue;
    tl_expr own = aligned_dim(call->analyzer, in, axis, out->rank);
    if (!tl_proves_equal(call->analyzer, own, out->dims[axis])) return none;
    target[axis] = 1;
  }
  tl_value list = tl_emit_numbers(call, target, (size_t)out->rank);
  return tl_place_and_infer(call, tl_with_operand(call, 1, list));
}

/* Whether the result keeps its shape if one input has the type `smaller`. */
static bool still_broadcasts(tl_call *call, size_t input, const tl_type *smaller) {
  const tl_type *out = tl_out(call);
  for (int axis = 0; axis < out->rank; axis++) {
    bool is_given = false;
    for (size_t i = 0; i < tl_arg_count(call) && !is_given; i++) {
      const tl_type *type = i == input ? smaller : tl_in(call, i);
      tl_expr size = aligned_dim(call->analyzer, type, axis, out->rank);
      is_given = (axis || type->rank == out->rank) &&
                 tl_proves_equal(call->analyzer, size, out->dims[axis]);
    }
    if (!is_given) return false;
  }
  return true;
}

static tl_value skip_expansion(tl_rewrite *rewrite) {
  tl_call *call = &rewrite->call;
  for (size_t i = 0; i < tl_arg_count(call); i++) {
    tl_call inner = tl_producer(call, i);
    if (tl_calls(&inner, TL_Expand) && still_broadcasts(call, i, tl_in(&inner, 0))) {
      return tl_place_and_infer(call, tl_with_operand(call, i, tl_arg_value(&inner, 0)));
    }
  }
  return none;
}

static tl_merge *merge_for(tl_operator_id id) {
  const tl_operator *row = tl_operator_row(id);
  switch (id) {
  case TL_Cast: return merge_casts;
  case TL_CastLike: return spell_out_cast;
  case TL_Expand: return fix_expansion;
  case TL_Transpose: return merge_transpose;
  case TL_Where: return skip_expansion;
  default: break;
  }
  if (row->type_rule == tl_broadcast_rule || row->type_rule == tl_test_rule) return skip_expansion;
  return row->formula == tl_reshape_formula ? merge_reshape : NULL;
}

bool tl_merge_moves(tl_module *module, const tl_pass_options *options) {
  tl_run_merges(module, options, merge_for);
  return true;
}
