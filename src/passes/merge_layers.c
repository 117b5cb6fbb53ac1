/* merge-layers: the merges that may change rounding. A product of matrices takes its bias and its
 * transpositions as a Gemm, a batch norm is spelled out where fold-scale can move it into weights,
 * a softmax needs no Transposes around it, and constant factors and bounds in a row become one. */
#include "ops/families.h"
#include "passes/fold_scale.h"
#include "passes/merging.h"
#include "passes/products.h"

#include <float.h>
#include <math.h>

enum { OPTIONAL_BIAS_OPSET = 11, CLIP_INPUTS_OPSET = 11, SOFTMAX_AXIS_OPSET = 13, MOST_SIZES = 64 };

static const tl_value none = {0};

/* Products. */

static bool multiplies_matrices(tl_call *call) {
  return (tl_calls(call, TL_MatMul) || tl_calls(call, TL_Gemm)) && tl_in(call, 0)->rank == 2 &&
         tl_in(call, 1)->rank == 2 && tl_out(call)->dtype == TL_F32;
}

/* A Gemm that does what `product` does, with this bias. It is not yet placed. */
static tl_op as_gemm(const tl_rewrite *rewrite, tl_call *product, tl_value bias) {
  tl_op_parts parts = tl_parts(product->module, product->op);
  parts.variant = TL_Gemm;
  parts.version = tl_target_opset(rewrite);
  parts.operands = (tl_value[]){tl_arg_value(product, 0), tl_arg_value(product, 1), bias};
  parts.operand_count = bias.index ? 3 : 2;
  return tl_new_op(product->module, &parts);
}

static tl_value take_bias(tl_rewrite *rewrite) {
  tl_call *call = &rewrite->call;
  for (size_t side = 0; side < 2; side++) {
    tl_call product = tl_sole_producer(rewrite, call, side);
    if (!multiplies_matrices(&product) || tl_has_arg(&product, 2) ||
        tl_attr_float(&product, "beta", 1) != 1 ||
        !tl_same_shape(call->module, tl_out(&product), tl_out(call))) {
      continue;
    }
    return tl_place_and_infer(call, as_gemm(rewrite, &product, tl_arg_value(call, !side)));
  }
  return none;
}

static tl_value take_transpose(tl_rewrite *rewrite) {
  static const char *const flags[] = {"transA", "transB"};
  tl_call *call = &rewrite->call;
  if (!tl_has_arg(call, 2) && tl_target_opset(rewrite) < OPTIONAL_BIAS_OPSET) return none;
  for (size_t side = 0; side < 2 && multiplies_matrices(call); side++) {
    tl_call inner = tl_producer(call, side);
    int64_t perm[2] = {0};
    if (tl_calls(&inner, TL_Transpose)) tl_transpose_perm(&inner, perm);
    if (perm[0] != 1) continue;
    tl_op gemm = as_gemm(rewrite, call, tl_arg_value(call, 2));
    tl_set_operand(call->module, gemm, side, tl_arg_value(&inner, 0));
    tl_set_attr(call->module, gemm,
                tl_int_attr(call->module, flags[side], !tl_attr_int(call, flags[side], 0)));
    return tl_place_and_infer(call, gemm);
  }
  return none;
}

/* Whether it only regroups the rows. Empty ones could also change in number. */
static bool keeps_rows(tl_call *reshape) {
  tl_analyzer *analyzer = reshape->analyzer;
  const tl_type *in = tl_in(reshape, 0), *out = tl_out(reshape);
  if (!in->rank || !out->rank) return false;
  tl_expr length = in->dims[in->rank - 1];
  return tl_proves_equal(analyzer, length, out->dims[out->rank - 1]) &&
         (tl_proves(analyzer, tl_lt(analyzer, tl_int(analyzer, 0), length)) ||
          tl_proves_equal(analyzer, tl_product(analyzer, in->dims, in->rank - 1),
                          tl_product(analyzer, out->dims, out->rank - 1)));
}

/* Rows that are flattened only for a product need not be, since MatMul takes any rank. */
static tl_value skip_flattening(tl_rewrite *rewrite) {
  tl_call *call = &rewrite->call, product = tl_sole_producer(rewrite, call, 0);
  if (!multiplies_matrices(&product) || tl_attr_int(&product, "transA", 0) ||
      tl_attr_int(&product, "transB", 0) || tl_attr_float(&product, "alpha", 1) != 1 ||
      tl_attr_float(&product, "beta", 1) != 1 ||
      (tl_has_arg(&product, 2) && tl_in(&product, 2)->rank > 1)) {
    return none;
  }
  tl_call flatten = tl_producer(&product, 0);
  if (!flatten.row || flatten.row->formula != tl_reshape_formula || !keeps_rows(&flatten) ||
      !keeps_rows(call)) {
    return none;
  }
  const tl_type *rows = tl_in(&flatten, 0);
  tl_expr dims[TL_MAX_RANK];
  for (int axis = 0; axis < tl_out(call)->rank; axis++) dims[axis] = tl_out(call)->dims[axis];
  dims[tl_out(call)->rank - 1] = rows->dims[rows->rank - 1];
  const tl_type *wanted = tl_tensor_type(call->module, rows->dtype, tl_out(call)->rank, dims);
  tl_value source = tl_emit_reshaped(rewrite, tl_arg_value(&flatten, 0), wanted);
  if (!source.index) return none;
  tl_value result = TL_EMIT(call, MatMul, source, tl_arg_value(&product, 1));
  return tl_has_arg(&product, 2) ? TL_EMIT(call, Add, result, tl_arg_value(&product, 2)) : result;
}

static tl_value spell_out_batch_norm(tl_rewrite *rewrite) {
  tl_call *call = &rewrite->call, product = tl_sole_producer(rewrite, call, 0);
  bool folds = product.row && tl_out(call)->dtype == TL_F32 &&
               !tl_attr_int(call, "training_mode", 0) &&
               tl_scalable_axis(&product, tl_merged_users(rewrite)) == 1;
  for (size_t i = 1; i < tl_arg_count(call); i++) {
    folds &=
        tl_code(call->module, tl_definer(call->module, tl_arg_value(call, i))) == TL_OP_CONSTANT;
  }
  return folds ? tl_compose(call)[0] : none;
}

/* Between two Transposes a softmax can be on the axis as it was before the first. */
static tl_value soften_in_place(tl_rewrite *rewrite) {
  tl_call *call = &rewrite->call, softmax = tl_sole_producer(rewrite, call, 0);
  if (!tl_calls(&softmax, TL_Softmax) && !tl_calls(&softmax, TL_LogSoftmax)) return none;
  tl_call first = tl_sole_producer(rewrite, &softmax, 0);
  if (first.row != call->row) return none;
  /* Old opsets take all axes from the given one on together. */
  bool flattens = softmax.version < SOFTMAX_AXIS_OPSET;
  int rank = tl_out(call)->rank;
  int64_t perm[TL_MAX_RANK] = {0}, axis = tl_attr_int(&softmax, "axis", flattens ? 1 : -1);
  if (axis < 0) axis += rank;
  tl_transpose_perm(&first, perm);
  for (int64_t later = axis; flattens && later < rank; later++) {
    if (perm[later] < axis) return none;
  }
  tl_op moved = tl_with_operand(&softmax, 0, tl_arg_value(&first, 0));
  tl_set_attr(call->module, moved, tl_int_attr(call->module, "axis", flattens ? axis : perm[axis]));
  tl_value turned = tl_emit_transpose(call, tl_place_and_infer(call, moved), perm);
  return tl_place_and_infer(call, tl_with_operand(call, 0, turned));
}

/* Factors. */

/* The position of a Mul's or a Div's single constant number, or -1. */
static int number_position(tl_call *call) {
  bool divides = tl_calls(call, TL_Div);
  if ((!divides && !tl_calls(call, TL_Mul)) || tl_out(call)->dtype != TL_F32) return -1;
  for (int position = 1; position >= divides; position--) {
    tl_value operand = tl_arg_value(call, (size_t)position);
    const tl_tensor *number = tl_constant_of(call->module, operand);
    if (tl_code(call->module, tl_definer(call->module, operand)) == TL_OP_CONSTANT && number &&
        tl_element_count(number) == 1 && tl_is_moderate(number, false) &&
        number->rank <= tl_in(call, (size_t)(1 - position))->rank) {
      return position;
    }
  }
  return -1;
}

static double factor_of(tl_call *call, int position) {
  const tl_tensor *constant = tl_constant_of(call->module, tl_arg_value(call, (size_t)position));
  double number = tl_load_number(TL_F32, constant->data, 0).real;
  return tl_calls(call, TL_Div) ? 1 / number : number;
}

static tl_value join_factors(tl_rewrite *rewrite) {
  tl_call *call = &rewrite->call;
  int own = number_position(call);
  int64_t shape[TL_MAX_RANK], count;
  /* A few numbers may be sizes, and one bit would be a whole element after a Floor. */
  bool is_few = tl_fixed_shape(call->module, tl_out(call), shape, &count) && count <= MOST_SIZES;
  if (own < 0 || is_few) return none;
  tl_call inner = tl_sole_producer(rewrite, call, (size_t)(1 - own));
  int first = number_position(&inner);
  if (first < 0) return none;
  return tl_emit_with(call, TL_Mul, tl_arg_value(&inner, (size_t)(1 - first)),
                      factor_of(&inner, first) * factor_of(call, own));
}

/* Bounds. */

/* The least and the greatest number that a Relu or a Clip lets through, if they are constants. */
static bool find_bounds(tl_call *call, double *out_bounds) {
  bool is_clip = tl_calls(call, TL_Clip);
  if ((!is_clip && !tl_calls(call, TL_Relu)) || tl_out(call)->dtype != TL_F32) return false;
  out_bounds[0] = tl_attr_float(call, "min", is_clip ? -FLT_MAX : 0);
  out_bounds[1] = tl_attr_float(call, "max", is_clip ? FLT_MAX : INFINITY);
  for (size_t i = 0; i < 2; i++) {
    if (!tl_has_arg(call, 1 + i)) continue;
    const tl_tensor *bound = tl_constant_of(call->module, tl_arg_value(call, 1 + i));
    if (!bound) return false;
    out_bounds[i] = tl_load_number(TL_F32, bound->data, 0).real;
  }
  return out_bounds[0] <= out_bounds[1];
}

static tl_value join_bounds(tl_rewrite *rewrite) {
  tl_call *call = &rewrite->call, inner = tl_producer(call, 0);
  double first[2], own[2];
  if (!find_bounds(&inner, first) || !find_bounds(call, own)) return none;
  double low = fmin(fmax(first[0], own[0]), own[1]), high = fmin(fmax(first[1], own[0]), own[1]);
  if (low == first[0] && high == first[1]) return tl_arg_value(call, 0);
  tl_value x = tl_arg_value(&inner, 0);
  if (tl_target_opset(rewrite) < CLIP_INPUTS_OPSET) {
    tl_attr least = tl_float_attr(call->module, "min", (float)low);
    tl_attr most = tl_float_attr(call->module, "max", (float)high);
    return tl_emit_merged(rewrite, TL_Clip, (tl_op_parts){TL_OPERANDS(x), TL_ATTRS(least, most)});
  }
  tl_value least = tl_emit_number(call, x, low), most = tl_emit_number(call, x, high);
  return tl_emit_merged(rewrite, TL_Clip, (tl_op_parts){TL_OPERANDS(x, least, most)});
}

static tl_merge *merge_for(tl_operator_id id) {
  switch (id) {
  case TL_Add: return take_bias;
  case TL_BatchNormalization: return spell_out_batch_norm;
  case TL_Clip:
  case TL_Relu: return join_bounds;
  case TL_Div:
  case TL_Mul: return join_factors;
  case TL_Gemm:
  case TL_MatMul: return take_transpose;
  case TL_Reshape: return skip_flattening;
  case TL_Transpose: return soften_in_place;
  default: return NULL;
  }
}

bool tl_merge_layers(tl_module *module, const tl_pass_options *options) {
  tl_run_merges(module, options, merge_for);
  return true;
}
