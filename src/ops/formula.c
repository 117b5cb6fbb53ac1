/* Runs an operator's formula, to build one element of its result. */
#include "ops/call.h"

tl_value tl_read(tl_call *call, size_t input, const tl_expr *index) {
  tl_value element = call->read(call->user, call->at, tl_arg_value(call, input), index);
  tl_dtype dtype = tl_in(call, input)->dtype;
  return dtype == TL_F16 || dtype == TL_BF16 ? tl_convert(call->at, element, TL_F32) : element;
}

tl_value tl_read_broadcast(tl_call *call, size_t input, const tl_expr *index) {
  const tl_type *out = tl_out(call), *in = tl_in(call, input);
  tl_expr source[TL_MAX_RANK];
  tl_broadcast_index(call, index, out->dims, out->rank, in->dims, in->rank, source);
  return tl_read(call, input, source);
}

tl_value tl_read_single(tl_call *call, size_t input) {
  tl_expr zeros[TL_MAX_RANK];
  for (int axis = 0; axis < TL_MAX_RANK; axis++) zeros[axis] = tl_int(call->analyzer, 0);
  return tl_read(call, input, zeros);
}

tl_expr tl_read_position(tl_call *call, size_t input, const tl_expr *index, tl_expr size) {
  tl_module *module = call->module;
  const char *name = tl_name_of(module, tl_arg_value(call, input));
  const char *what = tl_origin_of(module, call->op);
  if (name) what = tl_arena_format(&module->arena, "%s, with indices from '%s'", what, name);
  tl_frame *inner = call->at->frame;
  call->at->frame = tl_outermost_frame(call->at, index, (size_t)tl_in(call, input)->rank);
  tl_expr position = tl_to_index(call->at, tl_read(call, input, index), size, what);
  call->at->frame = inner;
  return position;
}

static tl_value build(tl_call call, tl_builder *at, const tl_expr *index, tl_reader *read,
                      void *user) {
  call.at = at;
  call.read = read;
  call.user = user;
  return tl_convert(at, call.row->formula(&call, index), tl_out(&call)->dtype);
}

tl_value tl_build_element(tl_builder *at, tl_op op, const tl_expr *index, tl_reader *read,
                          void *user) {
  return build(tl_call_of(at->module, op), at, index, read, user);
}

static tl_value load_operand(void *user, tl_builder *at, tl_value tensor, const tl_expr *index) {
  (void)user;
  const tl_type *type = tl_type_of(at->module, tensor);
  const tl_tensor *constant = tl_constant_of(at->module, tensor);
  if (constant && tl_element_count(constant) == 1) {
    return tl_literal(at, type->dtype, tl_load_number(type->dtype, constant->data, 0));
  }
  return tl_load(at, tensor, tl_flatten(at->module->analyzer, index, type->dims, type->rank));
}

static tl_region build_region(tl_call call) {
  tl_module *module = call.module;
  tl_region region = tl_new_region(module);
  tl_expr index[TL_MAX_RANK];
  for (int axis = 0; axis < tl_out(&call)->rank; axis++) {
    index[axis] = tl_define_int(module, tl_add_param(module, region), "i");
  }
  tl_builder at = tl_build_in(module, region);
  tl_add_yield(module, region, build(call, &at, index, load_operand, NULL));
  return region;
}

tl_region tl_formula_region(tl_module *module, tl_op op) {
  return build_region(tl_call_of(module, op));
}

void tl_try_formula(const tl_call *call) { tl_erase_region(call->module, build_region(*call)); }
