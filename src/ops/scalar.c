#include "ops/scalar.h"

#include <assert.h>

static tl_frame *new_frame(tl_module *module, tl_frame frame) {
  return TL_COPY(&module->arena, &frame, 1);
}

tl_builder tl_build_in(tl_module *module, tl_region region) {
  return (tl_builder){module, new_frame(module, (tl_frame){.region = region})};
}

static bool defines_any(const tl_module *module, tl_region region, const tl_expr_list *vars) {
  for (size_t i = 0; i < vars->count; i++) {
    if (tl_home(module, tl_value_of(module, vars->items[i])).index == region.index) return true;
  }
  return false;
}

tl_frame *tl_outermost_frame(tl_builder *at, const tl_expr *exprs, size_t count) {
  tl_expr_list vars = {0};
  for (size_t i = 0; i < count; i++) tl_variables(at->module->analyzer, exprs[i], &vars);
  tl_frame *frame = at->frame;
  while (frame->outer && !frame->is_branch && !defines_any(at->module, frame->region, &vars)) {
    frame = frame->outer;
  }
  TL_LIST_FREE(at->module->context, &vars);
  return frame;
}

static tl_op add_op(tl_builder *at, tl_op_parts parts) {
  tl_op op = tl_new_op(at->module, &parts);
  tl_append(at->module, at->frame->region, op);
  return op;
}

static tl_value add_element(tl_builder *at, tl_dtype dtype, tl_op_parts parts) {
  parts.result_count = 1;
  tl_value result = tl_result(at->module, add_op(at, parts), 0);
  tl_set_type(at->module, result, tl_element_type(dtype));
  return result;
}

tl_value tl_literal(tl_builder *at, tl_dtype dtype, tl_number number) {
  tl_attr bits = tl_int_attr(at->module, "bits", number.integer);
  return add_element(at, dtype, (tl_op_parts){TL_OP_LITERAL, .attr_count = 1, .attrs = &bits});
}

tl_value tl_literal_like(tl_builder *at, tl_value like, double number) {
  tl_dtype dtype = tl_dtype_in(at->module, like);
  return tl_literal(at, dtype, tl_cast_number(TL_F64, dtype, (tl_number){.real = number}));
}

bool tl_as_literal(const tl_module *module, tl_value value, tl_number *out_number) {
  tl_op op = tl_definer(module, value);
  if (tl_code(module, op) != TL_OP_LITERAL) return false;
  out_number->integer = tl_find_attr(module, op, "bits")->ints[0];
  return true;
}

static tl_value add_primitive(tl_builder *at, tl_primitive_id id, const tl_value *operands) {
  const tl_primitive *row = tl_primitive_row(id);
  tl_dtype dtype = tl_dtype_in(at->module, operands[0]);
  assert(row->c[tl_dtype_of(dtype)->number_class] && dtype != TL_F16 && dtype != TL_BF16);
  assert(row->arity == 1 || tl_dtype_in(at->module, operands[1]) == dtype);
  tl_op_parts parts = {TL_OP_PRIMITIVE, id, .operand_count = row->arity, .operands = operands};
  return add_element(at, row->result == TL_SAME ? dtype : TL_BOOL, parts);
}

tl_value tl_unary(tl_builder *at, tl_primitive_id id, tl_value a) {
  assert(tl_primitive_row(id)->arity == 1);
  return add_primitive(at, id, (tl_value[3]){a});
}

tl_value tl_binary(tl_builder *at, tl_primitive_id id, tl_value a, tl_value b) {
  assert(tl_primitive_row(id)->arity == 2);
  return add_primitive(at, id, (tl_value[3]){a, b});
}

tl_value tl_with(tl_builder *at, tl_primitive_id id, tl_value a, double number) {
  return tl_binary(at, id, a, tl_literal_like(at, a, number));
}

tl_value tl_choose(tl_builder *at, tl_value condition, tl_value a, tl_value b) {
  return add_primitive(at, TL_P_select, (tl_value[]){a, b, condition});
}

/* The 16-bit real that was widened to give `value`, or none. */
static tl_value before_widening(tl_module *module, tl_value value) {
  tl_op op = tl_definer(module, value);
  if (tl_code(module, op) != TL_OP_CONVERT || tl_dtype_in(module, value) != TL_F32) {
    return (tl_value){0};
  }
  tl_value source = tl_operand(module, op, 0);
  tl_dtype dtype = tl_dtype_in(module, source);
  return dtype == TL_F16 || dtype == TL_BF16 ? source : (tl_value){0};
}

tl_value tl_convert(tl_builder *at, tl_value value, tl_dtype dtype) {
  tl_dtype from = tl_dtype_in(at->module, value);
  tl_number number;
  if (from == dtype) return value;
  if (tl_as_literal(at->module, value, &number)) {
    return tl_literal(at, dtype, tl_cast_number(from, dtype, number));
  }
  tl_value narrow = before_widening(at->module, value);
  if (narrow.index && tl_dtype_in(at->module, narrow) == dtype) return narrow;
  return add_element(at, dtype,
                     (tl_op_parts){TL_OP_CONVERT, .operand_count = 1, .operands = &value});
}

tl_value tl_from_index(tl_builder *at, tl_expr expr) {
  tl_dtype dtype = tl_is_condition(at->module->analyzer, expr) ? TL_BOOL : TL_I64;
  tl_number number;
  if (tl_as_int(at->module->analyzer, expr, &number.integer)) return tl_literal(at, dtype, number);
  return add_element(at, dtype, (tl_op_parts){TL_OP_FROM_INDEX, .expr_count = 1, .exprs = &expr});
}

tl_value tl_index_like(tl_builder *at, tl_value like, tl_expr expr) {
  return tl_convert(at, tl_from_index(at, expr), tl_dtype_in(at->module, like));
}

tl_expr tl_to_index(tl_builder *at, tl_value position, tl_expr size, const char *what) {
  tl_value operand = tl_convert(at, position, TL_I64);
  /* Several loops of one row may each ask for the same position. */
  TL_EACH_OP (at->module, at->frame->region, op) {
    if (tl_code(at->module, op) == TL_OP_TO_INDEX && tl_same(tl_expr_of(at->module, op, 0), size) &&
        tl_same_value(tl_operand(at->module, op, 0), operand)) {
      return tl_var_of(at->module, tl_result(at->module, op, 0));
    }
  }
  tl_attr attr = tl_string_attr(at->module, "what", what);
  tl_op op = add_op(at, (tl_op_parts){TL_OP_TO_INDEX, .operand_count = 1, .operands = &operand,
                                      .expr_count = 1, .exprs = &size, .attr_count = 1,
                                      .attrs = &attr, .result_count = 1});
  return tl_define_int(at->module, tl_result(at->module, op, 0), "position");
}

tl_value tl_load(tl_builder *at, tl_value tensor, tl_expr offset) {
  return add_element(at, tl_dtype_in(at->module, tensor),
                     (tl_op_parts){TL_OP_LOAD, .operand_count = 1, .operands = &tensor,
                                   .expr_count = 1, .exprs = &offset});
}

void tl_store(tl_builder *at, tl_value tensor, tl_expr offset, tl_value value) {
  add_op(at, (tl_op_parts){TL_OP_STORE, .operand_count = 2, .operands = (tl_value[]){tensor, value},
                           .expr_count = 1, .exprs = &offset});
}

static void open_frame(tl_builder *at, tl_frame frame) {
  frame.outer = at->frame;
  frame.region = tl_new_region(at->module);
  at->frame = new_frame(at->module, frame);
}

static const tl_frame *close_frame(tl_builder *at, tl_value yield) {
  const tl_frame *frame = at->frame;
  if (yield.index) tl_add_yield(at->module, frame->region, yield);
  at->frame = frame->outer;
  return frame;
}

tl_expr tl_begin_loop(tl_builder *at, const char *name, tl_expr begin, tl_expr end) {
  open_frame(at, (tl_frame){.exprs = {begin, end}});
  return tl_define_int(at->module, tl_add_param(at->module, at->frame->region), name);
}

static tl_op_parts loop_parts(const tl_frame *frame, tl_opcode code, int variant) {
  return (tl_op_parts){code,
                       variant,
                       .expr_count = 2,
                       .exprs = frame->exprs,
                       .region_count = 1,
                       .regions = &frame->region};
}

tl_value tl_end_reduce(tl_builder *at, tl_primitive_id id, tl_value term) {
  tl_op_parts parts = loop_parts(close_frame(at, term), TL_OP_REDUCE, id);
  return add_element(at, tl_dtype_in(at->module, term), parts);
}

tl_op tl_end_for(tl_builder *at) {
  return add_op(at, loop_parts(close_frame(at, (tl_value){0}), TL_OP_FOR, 0));
}

void tl_begin_if(tl_builder *at, tl_expr condition) {
  open_frame(at, (tl_frame){.exprs = {condition}, .is_branch = true});
}

void tl_else(tl_builder *at, tl_value if_true) {
  tl_frame second = *close_frame(at, if_true);
  second.first_branch = second.region;
  open_frame(at, second);
}

tl_value tl_end_if(tl_builder *at, tl_value if_false) {
  const tl_frame *frame = close_frame(at, if_false);
  tl_region branches[] = {frame->first_branch, frame->region};
  return add_element(at, tl_dtype_in(at->module, if_false),
                     (tl_op_parts){TL_OP_IF, .expr_count = 1, .exprs = frame->exprs,
                                   .region_count = 2, .regions = branches});
}
