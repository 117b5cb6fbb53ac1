/* merge-pads: a Conv takes over the zeros that a Pad puts around its input.
 * merge-layers: a MatMul of matrices and its bias become a Gemm, and a batch norm after a Conv is
 * spelled out, for fold-scale to move it into the weights. */
#include "ir/users.h"
#include "ops/families.h"
#include "passes/forward_rewrite.h"
#include "passes/passes.h"

static const tl_pending declined = {0};

static bool pads_with_zeros(tl_call *pad) {
  if (tl_attr_choice(pad, "mode", (const char *[]){"constant", "edge", "reflect", "wrap", NULL}))
    return false;
  if (!tl_has_arg(pad, 2)) return tl_attr_float(pad, "value", 0) == 0;
  const tl_tensor *value = tl_constant_of(pad->module, tl_arg_value(pad, 2));
  return value && tl_load_number(value->dtype, value->data, 0).real == 0;
}

/* The Conv's own padding together with the Pad's, if that is all numbers and only on spatial axes.
 */
static bool joint_pads(tl_call *conv, tl_call *pad, int64_t *out_pads) {
  tl_window window = tl_window_of(conv);
  int rank = window.count + 2;
  tl_expr amounts[2 * TL_MAX_RANK] = {0};
  tl_pad_amounts(pad, amounts);
  for (int side = 0; side < 2 * rank; side++) {
    int axis = side % rank - window.first_axis;
    bool is_spatial = axis >= 0 && axis < window.count;
    int64_t added, own;
    if (!tl_as_int(conv->analyzer, amounts[side], &added)) return false;
    if (added < 0 || added > (is_spatial ? INT16_MAX : 0)) return false;
    if (!is_spatial) continue;
    tl_expr given = side < rank ? window.axes[axis].pad_before : window.axes[axis].pad_after;
    if (!tl_as_int(conv->analyzer, given, &own) || own > INT16_MAX) return false;
    out_pads[side / rank * window.count + axis] = own + added;
  }
  return true;
}

static tl_pending merge_pad(tl_rewrite *rewrite) {
  tl_call *call = &rewrite->call;
  tl_module *module = call->module;
  tl_op producer = tl_definer(module, tl_arg_value(call, 0));
  if (!tl_is_operator(module, producer, TL_Pad) || !tl_is_offered(module, producer))
    return declined;
  tl_call pad = tl_call_of(module, producer);
  int64_t pads[2 * TL_MAX_RANK];
  if (!pads_with_zeros(&pad) || !joint_pads(call, &pad, pads)) return declined;
  tl_op_parts parts = tl_parts(module, call->op);
  tl_op conv = tl_new_op(module, &parts);
  tl_set_operand(module, conv, 0, tl_arg_value(&pad, 0));
  tl_set_attr(module, conv,
              tl_ints_attr(module, "pads", pads, 2 * (size_t)(tl_out(call)->rank - 2)));
  if (tl_find_attr(module, conv, "auto_pad"))
    tl_set_attr(module, conv, tl_string_attr(module, "auto_pad", "NOTSET"));
  return (tl_pending){.value = tl_place_and_infer(call, conv)};
}

bool tl_merge_pads(tl_module *module, const tl_pass_options *options) {
  (void)options;
  static const tl_rewrite_rule rule = {merge_pad};
  tl_offer_rule(module, TL_Conv, "merge-pads", &rule);
  tl_rewrite_forward(module, "merge-pads", NULL, NULL);
  return true;
}

/* The op that made an input, if it is the operator `id` and this is its only use. Else none. */
static tl_op sole_producer(tl_rewrite *rewrite, size_t input, tl_operator_id id) {
  tl_module *module = rewrite->call.module;
  tl_value value = tl_arg_value(&rewrite->call, input);
  tl_op op = tl_definer(module, value);
  bool fits = tl_is_operator(module, op, id) && tl_is_offered(module, op) &&
              tl_users_of(rewrite->user, value).count == 1;
  return fits ? op : (tl_op){0};
}

static tl_pending make_gemm(tl_rewrite *rewrite) {
  tl_call *call = &rewrite->call;
  for (size_t side = 0; side < 2; side++) {
    tl_op producer = sole_producer(rewrite, side, TL_MatMul);
    if (!producer.index) continue;
    tl_call product = tl_call_of(call->module, producer);
    if (tl_in(&product, 0)->rank != 2 || tl_in(&product, 1)->rank != 2) continue;
    if (tl_out(call)->dtype != TL_F32 ||
        !tl_same_shape(call->module, tl_out(&product), tl_out(call)))
      continue;
    tl_op_parts parts = {TL_OP_OPERATOR, TL_Gemm, call->version,
                         TL_OPERANDS(tl_arg_value(&product, 0), tl_arg_value(&product, 1),
                                     tl_arg_value(call, !side)),
                         .result_count = 1};
    return (tl_pending){.value = tl_place_and_infer(call, tl_new_op(call->module, &parts))};
  }
  return declined;
}

static tl_pending spell_out_batch_norm(tl_rewrite *rewrite) {
  tl_call *call = &rewrite->call;
  tl_op conv = sole_producer(rewrite, 0, TL_Conv);
  if (!conv.index || tl_out(call)->dtype != TL_F32) return declined;
  tl_value weights = tl_operand(call->module, conv, 1);
  bool folds =
      tl_constant_of(call->module, weights) && tl_users_of(rewrite->user, weights).count == 1;
  for (size_t i = 1; i < tl_arg_count(call); i++)
    folds &= tl_constant_of(call->module, tl_arg_value(call, i)) != NULL;
  return folds ? (tl_pending){.value = tl_compose(call)[0]} : declined;
}

bool tl_merge_layers(tl_module *module, const tl_pass_options *options) {
  (void)options;
  static const tl_rewrite_rule gemm = {make_gemm}, batch_norm = {spell_out_batch_norm};
  tl_offer_rule(module, TL_Add, "merge-layers", &gemm);
  tl_offer_rule(module, TL_BatchNormalization, "merge-layers", &batch_norm);
  tl_users users = tl_find_users(module, module->top);
  tl_rewrite_forward(module, "merge-layers", NULL, &users);
  tl_users_free(module, &users);
  return true;
}
