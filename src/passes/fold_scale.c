/* fold-scale: moves constant factors into the constant weights of a MatMul or a Conv.
 *
 * A factor on the input stays pending through the ops that commute with it, if a backward analysis
 * finds that every use ends in such weights. Factors and offsets on the result, as a batch norm has
 * them, are gathered while the product itself is pending. A single number also passes through
 * reshapes to a MatMul of two tensors, and then scales its result, where it fuses.
 *
 * With `=file`, lists of factors on the input stay. They are mostly the gains of normalisations,
 * and would rewrite nearly every weight of a language model to save one node in thirty. */
#include "passes/fold_scale.h"

#include "ops/families.h"
#include "passes/forward_rewrite.h"
#include "passes/passes.h"
#include "passes/products.h"

#include <math.h>

enum { NO_AXIS = -1, MOST_OPERANDS = 3, MOST_COPIED_BYTES = 1 << 12 };

/* What the uses of a value can absorb. */
typedef struct {
  bool takes_factor; /* all of them take a factor along `axis`, */
  bool only_positive;
  int axis;
  bool takes_number;    /* the only one leads to a MatMul that takes a single number */
  bool has_own_weights; /* this is about the op that makes the value */
  bool is_affine;       /* the only one is an offset or a factor that joins a pending product */
} demand;

typedef struct {
  tl_module *module;
  tl_users users;
  demand *demands; /* by value */
  bool for_file;
} analysis;

/* A pending product of the pending value. The bias, if any, is a list. */
typedef struct {
  tl_op original;
  tl_value weights, bias;
} product;

static const tl_type *type_of(const tl_call *call, tl_value value) {
  return tl_type_of(call->module, value);
}

static bool is_bounded(const tl_tensor *factor) {
  for (int64_t i = 0; i < tl_element_count(factor); i++) {
    if (!(fabs(tl_load_number(factor->dtype, factor->data, i).real) <= 0x1p30)) return false;
  }
  return true;
}

/* Inference knows small results too, but one that is still computed is meant to stay. */
static const tl_tensor *stored(const tl_module *module, tl_value value) {
  return tl_row_of(module, tl_definer(module, value)) ? NULL : tl_constant_of(module, value);
}

/* Whether operand `position` is a constant that varies at most along `axis` of the result, and
 * leaves the other operand's shape as it is. */
static bool is_along(tl_call *call, size_t position, int axis) {
  const tl_tensor *constant = stored(call->module, tl_arg_value(call, position));
  const tl_type *out = tl_out(call);
  if (!constant || (out->dtype != TL_F32 && out->dtype != TL_F64)) return false;
  for (int own = 0; own < constant->rank; own++) {
    if (own + out->rank - constant->rank != axis && constant->shape[own] != 1) return false;
  }
  return tl_same_shape(call->module, tl_in(call, 1 - position), out);
}

/* The position of a Mul's factor along `axis`, or -1. */
static int factor_position(tl_call *call, int axis, bool only_positive) {
  for (int position = 1; position >= 0 && tl_calls(call, TL_Mul); position--) {
    const tl_tensor *factor = tl_constant_of(call->module, tl_arg_value(call, (size_t)position));
    if (is_along(call, (size_t)position, axis) && tl_is_moderate(factor, only_positive)) {
      return position;
    }
  }
  return -1;
}

/* Of the input, and of the result. */
static int channel_axis(tl_call *call) {
  if (tl_calls(call, TL_Gemm) || tl_calls(call, TL_ConvTranspose)) return 1;
  return tl_calls(call, TL_MatMul) ? tl_in(call, 0)->rank - 1 : tl_window_of(call).channel_axis;
}

/* The axis of the weights that counts the result's channels. */
static int output_axis(tl_call *call) {
  return tl_calls(call, TL_Gemm) ? !tl_attr_int(call, "transB", 0) : !tl_calls(call, TL_Conv);
}

static bool is_product(tl_call *call) {
  if (tl_calls(call, TL_MatMul)) return tl_in(call, 1)->rank == 2;
  if (tl_calls(call, TL_ConvTranspose)) return tl_attr_int(call, "group", 1) == 1;
  if (!tl_calls(call, TL_Gemm)) return tl_calls(call, TL_Conv);
  const tl_type *bias = tl_has_arg(call, 2) ? tl_in(call, 2) : NULL;
  return tl_in(call, 0)->rank == 2 &&
         (!bias || bias->rank < 2 || tl_is_int(call->analyzer, bias->dims[0], 1));
}

/* Large shared weights are left alone, since scaling them would store them twice. */
int tl_scalable_axis(tl_call *call, const tl_users *users) {
  if (!is_product(call)) return NO_AXIS;
  const tl_tensor *weights = stored(call->module, tl_arg_value(call, 1));
  bool is_own = weights && (tl_users_of(users, tl_arg_value(call, 1)).count == 1 ||
                            tl_byte_count(weights) <= MOST_COPIED_BYTES);
  bool takes_bias = !tl_has_arg(call, 2) || stored(call->module, tl_arg_value(call, 2));
  return is_own && takes_bias ? channel_axis(call) : NO_AXIS;
}

static bool has_own_weights(const analysis *self, tl_call *call) {
  return tl_scalable_axis(call, &self->users) != NO_AXIS;
}

static demand demand_on_input(const analysis *self, tl_call *call) {
  demand after = self->demands[tl_result(call->module, call->op, 0).index];
  if ((tl_calls(call, TL_MatMul) || tl_calls(call, TL_Conv)) && has_own_weights(self, call)) {
    bool is_whole =
        tl_calls(call, TL_MatMul) || tl_attr_int(call, "group", 1) == 1 ||
        (tl_is_int(call->analyzer, tl_in(call, 1)->dims[1], 1) &&
         tl_is_int(call->analyzer, tl_in(call, 1)->dims[0], tl_attr_int(call, "group", 1)));
    return (demand){is_whole, .axis = channel_axis(call)};
  }
  bool pools = tl_calls(call, TL_MaxPool) || tl_calls(call, TL_AveragePool);
  bool commutes = pools ? after.axis == channel_axis(call) && tl_out_count(call) == 1
                        : tl_calls(call, TL_Relu) || tl_calls(call, TL_LeakyRelu);
  return (demand){commutes && after.takes_factor,
                  after.only_positive || !tl_calls(call, TL_AveragePool), .axis = after.axis};
}

/* A wide Concat or Sum is not looked at, since that would be done again for each of its inputs. */
static bool may_take_part(tl_module *module, tl_op user) {
  return tl_parts(module, user).operand_count <= MOST_OPERANDS && tl_is_offered(module, user);
}

static demand demand_on(const analysis *self, tl_value value) {
  tl_user_list users = tl_users_of(&self->users, value);
  demand all = {0};
  for (size_t i = 0; i < users.count; i++) {
    if (!may_take_part(self->module, users.ops[i])) return (demand){0};
    tl_call user = tl_call_of(self->module, users.ops[i]);
    for (size_t other = 1; other < tl_arg_count(&user); other++) {
      if (tl_same_value(tl_arg_value(&user, other), value)) return (demand){0};
    }
    demand own = demand_on_input(self, &user);
    if (!own.takes_factor || (i && own.axis != all.axis)) return (demand){0};
    own.only_positive |= all.only_positive;
    all = own;
  }
  return all;
}

static bool moves_elements(const tl_call *call) {
  return call->row->formula == tl_reshape_formula || tl_calls(call, TL_Transpose);
}

static bool takes_number(const analysis *self, tl_value value) {
  tl_module *module = self->module;
  tl_user_list users = tl_users_of(&self->users, value);
  if (users.count != 1 || !may_take_part(module, users.ops[0])) return false;
  tl_call user = tl_call_of(module, users.ops[0]);
  const demand *after = &self->demands[tl_result(module, user.op, 0).index];
  if (moves_elements(&user)) return after->takes_number;
  if (!tl_calls(&user, TL_MatMul) || tl_constant_of(module, tl_arg_value(&user, 0))) return false;
  return after->has_own_weights || !tl_constant_of(module, tl_arg_value(&user, 1));
}

typedef enum { NO_STEP, OFFSET, FACTOR } step_kind;

/* What the only user of `value` does to it along `axis`, if that stands in the same region. */
static step_kind next_step(const analysis *self, tl_value value, int axis, tl_value *out_result) {
  tl_module *module = self->module;
  tl_user_list users = tl_users_of(&self->users, value);
  if (users.count != 1 || !may_take_part(module, users.ops[0])) return NO_STEP;
  if (tl_parent(module, users.ops[0]).index != tl_home(module, value).index) return NO_STEP;
  tl_call user = tl_call_of(module, users.ops[0]);
  *out_result = tl_result(module, user.op, 0);
  size_t other = tl_same_value(tl_arg_value(&user, 0), value);
  if (tl_calls(&user, TL_Mul)) {
    /* Trained batch norms have dead channels, which are no reason for a file to keep them. */
    const tl_tensor *factor = stored(module, tl_arg_value(&user, other));
    bool joins = is_along(&user, other, axis) &&
                 (self->for_file ? is_bounded(factor) : tl_is_moderate(factor, false));
    return joins ? FACTOR : NO_STEP;
  }
  bool adds = tl_calls(&user, TL_Add) || (tl_calls(&user, TL_Sub) && other == 1);
  return adds && is_along(&user, other, axis) ? OFFSET : NO_STEP;
}

/* Marks the chain after a product, unless it is a MatMul, which has no bias, and offsets alone. */
static void mark_chain(analysis *self, tl_value start, int axis) {
  bool is_worth_it = !tl_is_operator(self->module, tl_definer(self->module, start), TL_MatMul);
  tl_value next;
  step_kind step;
  for (tl_value at = start; (step = next_step(self, at, axis, &next)); at = next) {
    is_worth_it |= step == FACTOR;
  }
  for (tl_value at = start; is_worth_it && next_step(self, at, axis, &next); at = next) {
    self->demands[at.index].is_affine = true;
  }
}

static void analyse(analysis *self) {
  tl_module *module = self->module;
  tl_op_list ops = {0};
  tl_nested_ops(module, module->top, &ops);
  for (size_t i = ops.count; i--;) {
    if (!tl_is_offered(module, ops.items[i])) continue;
    tl_call call = tl_call_of(module, ops.items[i]);
    tl_value result = tl_result(module, call.op, 0);
    demand *own = &self->demands[result.index];
    *own = demand_on(self, result);
    own->takes_number = takes_number(self, result);
    own->has_own_weights = has_own_weights(self, &call);
    if (own->has_own_weights) mark_chain(self, result, channel_axis(&call));
  }
  TL_LIST_FREE(module->context, &ops);
}

static const void *context_of(void *user, tl_op op) {
  const analysis *self = user;
  return &self->demands[tl_result(self->module, op, 0).index];
}

/* A constant that varies along one axis, now along `axis` of `rank` axes. */
static tl_value along(tl_call *call, tl_value constant, int axis, int rank) {
  const tl_type *type = type_of(call, constant);
  tl_expr dims[TL_MAX_RANK];
  for (int i = axis; i < rank; i++) dims[i - axis] = tl_int(call->analyzer, 1);
  dims[0] = tl_product(call->analyzer, type->dims, type->rank);
  return tl_emit_reshape(call, constant, dims, rank - axis);
}

static tl_value scale_along(tl_call *call, tl_value weights, tl_value factor, int axis) {
  tl_value shaped = along(call, factor, axis, type_of(call, weights)->rank);
  return TL_EMIT(call, Mul, weights, shaped);
}

static tl_value apply_factor(tl_rewrite *rewrite, const tl_pending *pending) {
  return TL_EMIT(&rewrite->call, Mul, pending->value, *(const tl_value *)pending->work);
}

static tl_value emit_product(tl_rewrite *rewrite, const tl_pending *pending) {
  tl_call *call = &rewrite->call;
  const product *work = pending->work;
  tl_op_parts parts = tl_parts(call->module, work->original);
  tl_value operands[] = {pending->value, work->weights, work->bias};
  bool takes_bias = parts.variant != TL_MatMul && work->bias.index;
  if (takes_bias) {
    tl_call original = tl_call_of(call->module, work->original);
    tl_expr channels = type_of(call, work->weights)->dims[output_axis(&original)];
    tl_value shape = tl_emit_list(call, &channels, 1);
    operands[2] = TL_EMIT(call, Expand, work->bias, shape);
  }
  parts.operands = operands;
  parts.operand_count = 2 + takes_bias;
  tl_op op = tl_new_op(call->module, &parts);
  if (tl_find_attr(call->module, op, "beta")) {
    tl_set_attr(call->module, op, tl_float_attr(call->module, "beta", 1));
  }
  tl_value result = tl_place_and_infer(call, op);
  return work->bias.index && !takes_bias ? TL_EMIT(call, Add, result, work->bias) : result;
}

static tl_pending pending_product(tl_rewrite *rewrite, tl_value input, product work) {
  tl_pending pending = {input, emit_product, TL_COPY(&rewrite->call.module->arena, &work, 1)};
  const demand *after = rewrite->context;
  return after->is_affine ? pending : (tl_pending){.value = emit_product(rewrite, &pending)};
}

/* A MatMul of two tensors. */
static tl_pending scale_afterwards(tl_rewrite *rewrite) {
  tl_call *call = &rewrite->call;
  tl_value operands[2], factor = {0};
  for (size_t i = 0; i < 2; i++) {
    const tl_pending *arg = &rewrite->args[i];
    operands[i] = arg->realise == apply_factor ? arg->value : tl_arg_value(call, i);
    if (arg->realise != apply_factor) continue;
    tl_value own = *(const tl_value *)arg->work;
    factor = factor.index ? TL_EMIT(call, Mul, factor, own) : own;
  }
  if (!factor.index) return (tl_pending){0};
  tl_value unscaled = TL_EMIT(call, MatMul, operands[0], operands[1]);
  return (tl_pending){.value = TL_EMIT(call, Mul, unscaled, factor)};
}

static tl_value gemm_bias(tl_call *call) {
  float beta = tl_attr_float(call, "beta", 1);
  tl_value list = along(call, tl_arg_value(call, 2), 0, 1);
  return beta == 0 ? tl_emit_number(call, list, 0) : tl_emit_with(call, TL_Mul, list, beta);
}

static tl_pending product_rule(tl_rewrite *rewrite) {
  tl_call *call = &rewrite->call;
  const tl_pending *input = &rewrite->args[0];
  const demand *after = rewrite->context;
  if (!after->has_own_weights)
    return tl_calls(call, TL_MatMul) ? scale_afterwards(rewrite) : (tl_pending){0};
  product work = {call->op, tl_arg_value(call, 1), tl_arg_value(call, 2)};
  if (input->realise != apply_factor) {
    if (!after->is_affine) return (tl_pending){0};
    if (tl_calls(call, TL_Gemm) && work.bias.index) work.bias = gemm_bias(call);
    return pending_product(rewrite, tl_arg_value(call, 0), work);
  }
  int axis = tl_calls(call, TL_Conv) && tl_attr_int(call, "group", 1) == 1;
  work.weights = scale_along(call, work.weights, *(const tl_value *)input->work, axis);
  return pending_product(rewrite, input->value, work);
}

/* Add, Sub or Mul of a pending product. */
static tl_pending extend_product(tl_rewrite *rewrite) {
  tl_call *call = &rewrite->call;
  size_t position = rewrite->args[0].realise != emit_product;
  if (rewrite->args[position].realise != emit_product) return (tl_pending){0};
  product work = *(const product *)rewrite->args[position].work;
  tl_value list = along(call, tl_arg_value(call, 1 - position), 0, 1);
  if (tl_calls(call, TL_Mul)) {
    tl_call original = tl_call_of(call->module, work.original);
    work.weights = scale_along(call, work.weights, list, output_axis(&original));
    if (work.bias.index) work.bias = TL_EMIT(call, Mul, work.bias, list);
  } else {
    if (tl_calls(call, TL_Sub)) list = TL_EMIT(call, Neg, list);
    work.bias = work.bias.index ? TL_EMIT(call, Add, work.bias, list) : list;
  }
  return pending_product(rewrite, rewrite->args[position].value, work);
}

static tl_pending mul_rule(tl_rewrite *rewrite) {
  tl_call *call = &rewrite->call;
  const demand *after = rewrite->context;
  tl_pending extended = extend_product(rewrite);
  if (extended.value.index) return extended;
  int position = after->takes_number ? factor_position(call, NO_AXIS, false) : -1;
  bool is_number = position >= 0;
  if (!is_number && after->takes_factor) {
    const analysis *self = rewrite->user;
    position = factor_position(call, self->for_file ? NO_AXIS : after->axis, after->only_positive);
  }
  if (position < 0) return (tl_pending){0};
  tl_value factor = tl_arg_value(call, (size_t)position);
  if (is_number) factor = tl_emit_reshape(call, factor, NULL, 0);
  return (tl_pending){tl_arg_value(call, (size_t)(1 - position)), apply_factor,
                      TL_COPY(&call->module->arena, &factor, 1)};
}

static tl_pending commuting_rule(tl_rewrite *rewrite) {
  tl_pending input = rewrite->args[0];
  if (input.realise != apply_factor) return (tl_pending){0};
  tl_op_parts parts = tl_parts(rewrite->call.module, rewrite->call.op);
  tl_value operands[] = {input.value, tl_arg_value(&rewrite->call, 1)};
  parts.operands = operands;
  input.value = tl_place_and_infer(&rewrite->call, tl_new_op(rewrite->call.module, &parts));
  return input;
}

static bool has_products(const tl_module *module) {
  for (tl_op op = {1}; op.index < module->ops.count; op.index++) {
    if (tl_is_operator(module, op, TL_MatMul) || tl_is_operator(module, op, TL_Conv) ||
        tl_is_operator(module, op, TL_Gemm) || tl_is_operator(module, op, TL_ConvTranspose)) {
      return true;
    }
  }
  return false;
}

bool tl_fold_scale(tl_module *module, const tl_pass_options *options) {
  if (!has_products(module)) return true;
  static const struct {
    tl_operator_id id;
    tl_rewrite_rule rule;
  } rules[] = {
      {TL_MatMul, {product_rule}},
      {TL_Conv, {product_rule}},
      {TL_ConvTranspose, {product_rule}},
      {TL_Gemm, {product_rule}},
      {TL_Mul, {mul_rule}},
      {TL_Add, {extend_product}},
      {TL_Sub, {extend_product}},
      {TL_Relu, {commuting_rule}},
      {TL_LeakyRelu, {commuting_rule}},
      {TL_MaxPool, {commuting_rule}},
      {TL_AveragePool, {commuting_rule}},
      {TL_Reshape, {commuting_rule}},
      {TL_Transpose, {commuting_rule}},
      {TL_Flatten, {commuting_rule}},
      {TL_Squeeze, {commuting_rule}},
      {TL_Unsqueeze, {commuting_rule}},
  };
  for (size_t i = 0; i < TL_COUNT(rules); i++) {
    tl_offer_rule(module, rules[i].id, "fold-scale", &rules[i].rule);
  }
  analysis self = {module, tl_find_users(module, module->top),
                   tl_alloc(module->context, module->values.count, sizeof(demand)),
                   .for_file = options->argument != NULL};
  analyse(&self);
  tl_rewrite_forward(module, "fold-scale", context_of, &self);
  tl_users_free(module, &self.users);
  tl_free(module->context, self.demands);
  return true;
}
