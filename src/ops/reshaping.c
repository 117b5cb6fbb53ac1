/* Operators that keep or repeat all elements, under another shape. */
#include "ir/ints.h"
#include "ir/require.h"
#include "ops/axes.h"
#include "ops/compose.h"
#include "ops/families.h"

void tl_identity_composition(tl_call *call, tl_value *out_results) {
  out_results[0] = tl_arg_value(call, 0);
}

/* Axes of size 1 have no say, and where the other axes agree their positions pass straight through.
 * Only the part in between is flattened and split again. */
tl_value tl_reshape_formula(tl_call *call, const tl_expr *index) {
  tl_analyzer *analyzer = call->analyzer;
  const tl_type *in = tl_in(call, 0), *out = tl_out(call);
  tl_expr source[TL_MAX_RANK];
  int in_end = in->rank, out_end = out->rank;
  while (in_end && out_end) {
    if (tl_same(in->dims[in_end - 1], out->dims[out_end - 1])) {
      source[--in_end] = index[--out_end];
    } else if (tl_is_int(analyzer, in->dims[in_end - 1], 1)) {
      source[--in_end] = tl_int(analyzer, 0);
    } else if (tl_is_int(analyzer, out->dims[out_end - 1], 1)) {
      out_end--;
    } else {
      break;
    }
  }
  tl_unflatten(analyzer, tl_flatten(analyzer, index, out->dims, out_end), in->dims, in_end, source);
  return tl_read(call, 0, source);
}

/* The size that entry `axis` of a Reshape's target stands for, given that it is not -1. */
static tl_expr reshape_entry(tl_call *call, tl_expr entry, int axis, bool is_meant) {
  tl_analyzer *analyzer = call->analyzer;
  const tl_type *in = tl_in(call, 0);
  tl_require_at_least(call, entry, 0, "a size must be -1, or not negative");
  if (is_meant || tl_attr_int(call, "allowzero", 0)) return entry;
  tl_expr zero = tl_int(analyzer, 0), is_zero = tl_eq(analyzer, entry, zero);
  if (axis >= in->rank) {
    tl_require(call, tl_not(analyzer, is_zero), "a size of 0 must have an input axis to copy");
    return entry;
  }
  if (tl_proves(analyzer, is_zero)) return in->dims[axis];
  /* A computed size that happens to be 0 would copy an unrelated axis. No exporter means that, and
   * allowing it would put a `select` into every shape from here on. */
  tl_require(call,
             tl_or(analyzer, tl_not(analyzer, is_zero), tl_eq(analyzer, in->dims[axis], zero)),
             "a computed size must not be 0, which would copy another axis");
  return entry;
}

const tl_fact_key tl_given_target_fact = {"given_target", TL_ON_OPS, TL_CONTEXTUAL, NULL, NULL};

/* The sizes that the entries stand for, whatever they are. */
static tl_expr *meant_sizes(tl_call *call, tl_ints target) {
  tl_module *module = call->module;
  tl_analyzer *analyzer = call->analyzer;
  const tl_type *in = tl_in(call, 0);
  tl_expr zero = tl_int(analyzer, 0), one = tl_int(analyzer, 1), open = tl_int(analyzer, -1);
  tl_expr *sizes = TL_NEW(&module->arena, tl_expr, target.count), known = one, opened = zero;
  for (size_t i = 0; i < target.count; i++) {
    tl_expr entry = sizes[i] = target.items[i], is_open = tl_eq(analyzer, entry, open);
    if (!tl_attr_int(call, "allowzero", 0)) {
      tl_expr copied = i < (size_t)in->rank ? in->dims[i] : tl_int(analyzer, -2);
      sizes[i] = tl_select(analyzer, tl_eq(analyzer, entry, zero), copied, entry);
    }
    known = tl_mul(analyzer, known, tl_select(analyzer, is_open, one, sizes[i]));
    opened = tl_add(analyzer, opened, tl_select(analyzer, is_open, one, zero));
  }
  tl_require(call, tl_le(analyzer, opened, one), "only one size may be -1");
  /* Beside a 0 the open size stays -1, and is refused with the other negative ones. */
  tl_expr rest = tl_select(analyzer, tl_lt(analyzer, zero, known),
                           tl_div(analyzer, tl_product(analyzer, in->dims, in->rank), known), open);
  for (size_t i = 0; i < target.count; i++) {
    sizes[i] = tl_select(analyzer, tl_eq(analyzer, target.items[i], open), rest, sizes[i]);
  }
  return sizes;
}

/* Whether a computed entry may be -1, or a 0 that copies a size other than 0. */
static bool may_mean_other_sizes(tl_call *call, tl_ints target) {
  tl_analyzer *analyzer = call->analyzer;
  const tl_type *in = tl_in(call, 0);
  tl_expr zero = tl_int(analyzer, 0);
  for (size_t i = 0; i < target.count; i++) {
    tl_expr entry = target.items[i], is_plain = tl_le(analyzer, zero, entry);
    if (tl_kind_of(analyzer, entry) == TL_EXPR_INT) continue;
    if (i < (size_t)in->rank && !tl_attr_int(call, "allowzero", 0)) {
      tl_expr copies_zero = tl_and(analyzer, is_plain, tl_eq(analyzer, in->dims[i], zero));
      is_plain = tl_or(analyzer, tl_lt(analyzer, zero, entry), copies_zero);
    }
    if (!tl_proves(analyzer, is_plain)) return true;
  }
  return false;
}

/* Entries that come from data may mean anything that ONNX allows. This gives each of the sizes that
 * they stand for a name, and makes those the target. */
static tl_ints resolve_target(tl_call *call, tl_ints target) {
  tl_module *module = call->module;
  tl_expr *sizes = meant_sizes(call, target);
  for (size_t i = 0; i < target.count; i++) {
    sizes[i] = tl_add_int(call, tl_new_index(module, sizes[i]), "size");
  }
  target.items = sizes;
  tl_replace_ints(call, 1, target);
  tl_set_attr(module, call->op, tl_int_attr(module, "allowzero", 1));
  return target;
}

void tl_reshape_rule(tl_call *call) {
  tl_analyzer *analyzer = call->analyzer;
  const tl_type *in = tl_in(call, 0);
  tl_given_target given = {tl_arg_value(call, 1), tl_attr_int(call, "allowzero", 0)};
  tl_ints target = tl_ints_of(call, NULL, 1);
  int rank = tl_checked_rank(call, (int64_t)target.count), inferred = -1;
  if (target.are_read && call->op.index == call->site.index) {
    target = resolve_target(call, target);
    tl_set_fact(call->module, &tl_given_target_fact, call->op.index,
                TL_COPY(&call->module->arena, &given, 1));
  }
  bool is_meant = !target.are_read && tl_has_loose_contracts(call->module) &&
                  may_mean_other_sizes(call, target);
  if (is_meant) target.items = meant_sizes(call, target);
  tl_expr dims[TL_MAX_RANK];
  for (int axis = 0; axis < rank; axis++) {
    bool is_open = tl_is_int(analyzer, target.items[axis], -1);
    if (is_open && inferred >= 0) tl_reject(call, "only one size may be -1");
    if (is_open) inferred = axis;
    dims[axis] =
        is_open ? tl_int(analyzer, 1) : reshape_entry(call, target.items[axis], axis, is_meant);
  }
  tl_expr total = tl_product(analyzer, in->dims, in->rank),
          known = tl_product(analyzer, dims, rank);
  if (inferred < 0) {
    tl_require_equal(call, total, known, "the numbers of elements must be equal");
  } else {
    for (int axis = 0; axis < rank; axis++) {
      tl_require_at_least(call, dims[axis], 1, "the sizes beside -1 must not be 0");
    }
    tl_require(call, tl_eq(analyzer, tl_mod(analyzer, total, known), tl_int(analyzer, 0)),
               "the sizes beside -1 must divide the number of elements");
    dims[inferred] = tl_div(analyzer, total, known);
  }
  tl_set_out(call, in->dtype, rank, dims);
}

void tl_flatten_rule(tl_call *call) {
  const tl_type *in = tl_in(call, 0);
  int64_t given = tl_attr_int(call, "axis", 1);
  int axis = given == in->rank ? in->rank : tl_axis(call, given, in->rank);
  tl_expr dims[] = {tl_product(call->analyzer, in->dims, axis),
                    tl_product(call->analyzer, in->dims + axis, in->rank - axis)};
  tl_set_out(call, in->dtype, 2, dims);
}

static bool is_squeezed_by_default(tl_call *call, tl_expr dim) {
  tl_truth is_one =
      tl_decide(call->analyzer, tl_eq(call->analyzer, dim, tl_int(call->analyzer, 1)));
  if (is_one != TL_UNKNOWN) return is_one == TL_TRUE;
  tl_reject(call, "unsupported: without axes, the rank depends on whether %s is 1",
            tl_show_index(call->module, dim));
}

tl_expr tl_rank_depends_on(tl_module *module, tl_op op) {
  tl_analyzer *analyzer = module->analyzer;
  tl_op_parts parts = tl_parts(module, op);
  bool lacks_axes = tl_is_operator(module, op, TL_Squeeze) && !parts.attr_count &&
                    parts.operand_count == 1 && parts.result_count == 1;
  const tl_type *in = lacks_axes ? tl_type_of(module, tl_operand(module, op, 0)) : NULL;
  for (int axis = 0; in && axis < in->rank; axis++) {
    tl_expr is_one = tl_eq(analyzer, in->dims[axis], tl_int(analyzer, 1));
    if (tl_decide(analyzer, is_one) == TL_UNKNOWN) return is_one;
  }
  return (tl_expr){0};
}

void tl_squeeze_rule(tl_call *call) {
  tl_analyzer *analyzer = call->analyzer;
  const tl_type *in = tl_in(call, 0);
  tl_ints listed = tl_ints_of(call, "axes", 1);
  unsigned ones = 0;
  for (int axis = 0; axis < in->rank && !listed.count; axis++) {
    ones |= (unsigned)is_squeezed_by_default(call, in->dims[axis]) << axis;
  }
  tl_axes axes =
      listed.count ? tl_axes_of(call, listed, in->rank) : tl_fixed_axes(call, ones, in->rank);
  tl_expr dims[TL_MAX_RANK], one = tl_int(analyzer, 1);
  for (int axis = 0; axis < in->rank; axis++) {
    tl_require_equal(call, tl_select(analyzer, axes.named[axis], in->dims[axis], one), one,
                     "a squeezed size and 1 must be equal");
  }
  tl_set_out(call, in->dtype, tl_without_axes(&axes, in->dims, dims), dims);
}

void tl_unsqueeze_rule(tl_call *call) {
  const tl_type *in = tl_in(call, 0);
  tl_ints listed = tl_ints_of(call, "axes", 1);
  if (!listed.present) tl_reject(call, "the axes are missing");
  int rank = tl_checked_rank(call, in->rank + (int64_t)listed.count);
  tl_axes axes = tl_distinct_axes(call, listed, rank, 0);
  tl_expr dims[TL_MAX_RANK];
  tl_with_axes(&axes, in->dims, tl_int(call->analyzer, 1), dims);
  tl_set_out(call, in->dtype, rank, dims);
}

void tl_transpose_perm(tl_call *call, int64_t *out_perm) {
  int rank = tl_in(call, 0)->rank, axes[TL_MAX_RANK];
  tl_ints perm = tl_ints_of(call, "perm", 1);
  if (perm.present && tl_axis_list(call, perm, rank, axes) != rank) {
    tl_reject(call, "'perm' must name every axis");
  }
  for (int axis = 0; axis < rank; axis++)
    out_perm[axis] = perm.present ? axes[axis] : rank - 1 - axis;
}

void tl_transpose_rule(tl_call *call) {
  const tl_type *in = tl_in(call, 0);
  int64_t perm[TL_MAX_RANK] = {0};
  tl_expr dims[TL_MAX_RANK];
  tl_transpose_perm(call, perm);
  for (int axis = 0; axis < in->rank; axis++) dims[axis] = in->dims[perm[axis]];
  tl_set_out(call, in->dtype, in->rank, dims);
}

tl_value tl_transpose_formula(tl_call *call, const tl_expr *index) {
  int64_t perm[TL_MAX_RANK] = {0};
  tl_expr source[TL_MAX_RANK];
  tl_transpose_perm(call, perm);
  for (int axis = 0; axis < tl_out(call)->rank; axis++) source[perm[axis]] = index[axis];
  return tl_read(call, 0, source);
}

void tl_expand_rule(tl_call *call) {
  const tl_type *in = tl_in(call, 0);
  tl_ints shape = tl_ints_of(call, NULL, 1);
  int rank = tl_checked_rank(call, (int64_t)shape.count);
  tl_expr dims[TL_MAX_RANK];
  for (int axis = 0; axis < rank; axis++) {
    dims[axis] = shape.items[axis];
    tl_require_at_least(call, dims[axis], 0, "a size must not be negative");
  }
  tl_broadcast_into(call, dims, &rank, in->dims, in->rank);
  tl_set_out(call, in->dtype, rank, dims);
}

void tl_tile_rule(tl_call *call) {
  const tl_type *in = tl_in(call, 0);
  tl_ints repeats = tl_ints_of(call, NULL, 1);
  if (repeats.count != (size_t)in->rank) tl_reject(call, "each axis needs one number of repeats");
  tl_expr dims[TL_MAX_RANK];
  for (int axis = 0; axis < in->rank; axis++) {
    tl_require_at_least(call, repeats.items[axis], 0, "repeats must not be negative");
    dims[axis] = tl_mul(call->analyzer, in->dims[axis], repeats.items[axis]);
  }
  tl_set_out(call, in->dtype, in->rank, dims);
}

tl_value tl_tile_formula(tl_call *call, const tl_expr *index) {
  const tl_type *in = tl_in(call, 0);
  tl_expr source[TL_MAX_RANK];
  for (int axis = 0; axis < in->rank; axis++) {
    bool once = tl_same(in->dims[axis], tl_out(call)->dims[axis]);
    source[axis] = once ? index[axis] : tl_mod(call->analyzer, index[axis], in->dims[axis]);
  }
  return tl_read(call, 0, source);
}

/* Splits the image or the channels into blocks, and moves the two axes within a block across. */
void tl_move_blocks_composition(tl_call *call, tl_value *out_results) {
  tl_analyzer *analyzer = call->analyzer;
  tl_require_rank(call, 0, 4, 4);
  int64_t side = tl_attr_int(call, "blocksize", 0);
  if (side < 1 || side > INT32_MAX) tl_reject(call, "'blocksize' must be given, and in [1, 2^31)");
  const tl_expr *in = tl_in(call, 0)->dims;
  tl_expr block = tl_int(analyzer, side), area = tl_int(analyzer, side * side);
  bool to_space = call->row->detail;
  tl_expr channels = to_space ? tl_div(analyzer, in[1], area) : in[1];
  tl_expr rows = to_space ? in[2] : tl_div(analyzer, in[2], block);
  tl_expr columns = to_space ? in[3] : tl_div(analyzer, in[3], block);
  tl_expr shapes[2][4] = {
      {in[0], tl_mul(analyzer, channels, area), rows, columns},
      {in[0], channels, tl_mul(analyzer, rows, block), tl_mul(analyzer, columns, block)}};
  tl_require_shape(call, 0, shapes[!to_space], 4);

  /* Axis i of the deep form is axis order[i] of the spatial one. */
  static const int64_t orders[2][6] = {{0, 3, 5, 1, 2, 4}, {0, 1, 3, 5, 2, 4}};
  const int64_t *order = orders[tl_attr_choice(call, "mode", (const char *[]){"DCR", "CRD", NULL})];
  tl_expr spatial[] = {in[0], channels, rows, block, columns, block}, deep[6];
  int64_t inverse[6];
  for (int axis = 0; axis < 6; axis++) {
    deep[axis] = spatial[order[axis]];
    inverse[order[axis]] = axis;
  }
  tl_value split = tl_emit_reshape(call, tl_arg_value(call, 0), to_space ? deep : spatial, 6);
  tl_value moved = tl_emit_transpose(call, split, to_space ? inverse : order);
  out_results[0] = tl_emit_reshape(call, moved, shapes[to_space], 4);
}
