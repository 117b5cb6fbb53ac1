/* Prints ops and blocks. */
#include "ir/function.h"
#include "ir/ints.h"
#include "ir/regions.h"
#include "ops/primitives.h"
#include "ops/scalar.h"
#include "ops/table.h"
#include "text/lexer.h"
#include "text/parse.h"
#include "text/printer.h"

static void start_line(tl_program_printer *self) {
  for (int i = 0; i < self->depth; i++) tl_put(self, "  ");
}

static void put_value(tl_program_printer *self, tl_value value) {
  tl_put(self, value.index ? tl_printed_name(&self->base, value) : "_");
}

/* Whether a `select`, an `and` or an `or` may skip an operand that can overflow or divide by 0. */
static bool relies_on_skipping(tl_module *module, tl_expr expr) {
  tl_analyzer *analyzer = module->analyzer;
  if (tl_written_size(analyzer, expr) < 2) return false;
  tl_expr_list terms = {0};
  tl_map can_fail = {0};
  tl_subterms(analyzer, expr, &terms);
  bool relies = false;
  for (size_t i = 0; i < terms.count; i++) {
    tl_expr_kind kind = tl_kind_of(analyzer, terms.items[i]);
    bool fails = kind >= TL_EXPR_ADD && kind <= TL_EXPR_TRUNCMOD;
    bool skips = kind == TL_EXPR_SELECT || kind == TL_EXPR_AND || kind == TL_EXPR_OR;
    for (int k = 0; k < tl_arity(analyzer, terms.items[i]); k++) {
      if (!tl_map_get(&can_fail, tl_arg(analyzer, terms.items[i], k).index)) continue;
      fails = true;
      relies |= skips && k;
    }
    tl_map_put(module->context, &can_fail, terms.items[i].index, fails);
  }
  TL_LIST_FREE(module->context, &terms);
  tl_map_free(module->context, &can_fail);
  return relies;
}

/* Where the text has a value, which it would read back as one op for each sign. */
static void put_expr(tl_program_printer *self, tl_op op, size_t position) {
  tl_expr expr = tl_expr_of(self->module, op, position);
  bool is_lazy = relies_on_skipping(self->module, expr);
  if (is_lazy) tl_put(self, "lazy(");
  tl_print_index(&self->base, expr);
  if (is_lazy) tl_put(self, ")");
}

void tl_print_binder(tl_program_printer *self, tl_value value, bool with_type) {
  const tl_type *type = tl_type_of(self->module, value);
  put_value(self, value);
  tl_print_facts(self, TL_ON_VALUES, value.index);
  if (!with_type || !type || type->kind == TL_TYPE_HOLE) return;
  tl_put(self, ": ");
  tl_print_type(&self->base, type);
  if (type->kind == TL_TYPE_ELEMENT && type->dtype == TL_BOOL) tl_put(self, " element");
}

static void print_params(tl_program_printer *self, tl_region region, size_t first) {
  tl_put(self, "(");
  for (size_t i = first, count = 0; i < tl_param_count(self->module, region); i++) {
    tl_separate(self, &count);
    tl_print_binder(self, tl_param(self->module, region, i), true);
  }
  tl_put(self, ")");
}

/* `(operands, exprs, attributes)`, or as much of that as is asked for. The exprs are values, or
 * else written as in a type. */
enum { EXPRS = 1, DIMS = 2, ATTRS = 4 };

static void print_arguments(tl_program_printer *self, tl_op op, size_t first, int with) {
  tl_op_parts parts = tl_parts(self->module, op);
  size_t count = 0;
  tl_put(self, "(");
  for (size_t i = first; i < parts.operand_count; i++) {
    tl_separate(self, &count);
    put_value(self, tl_operand(self->module, op, i));
  }
  for (size_t i = 0; with & (EXPRS | DIMS) && i < parts.expr_count; i++) {
    tl_separate(self, &count);
    if (with & EXPRS) put_expr(self, op, i);
    if (with & DIMS) tl_print_index(&self->base, parts.exprs[i]);
  }
  if (with & ATTRS) tl_print_attrs(self, op, &count);
  tl_put(self, parts.code == TL_OP_TUPLE && count == 1 && !self->is_lowered ? ",)" : ")");
}

static void print_operator(tl_program_printer *self, tl_op op) {
  tl_op_parts parts = tl_parts(self->module, op);
  if (parts.variant == TL_IndexTensor && parts.type_count) {
    tl_put(self, "shape");
    print_arguments(self, op, 0, EXPRS);
    return;
  }
  tl_put(self, tl_row_of(self->module, op)->name);
  if (parts.version != TL_TEXT_OPSET) tl_text_format(self->base.text, "<%d>", parts.version);
  print_arguments(self, op, 0, DIMS | ATTRS);
}

static void print_sign(tl_program_printer *self, tl_op op) {
  tl_op_parts parts = tl_parts(self->module, op);
  const char *sign = tl_sign_row((tl_sign)parts.variant)->text;
  bool is_function = parts.variant >= TL_SIGN_MIN,
       is_prefix = !is_function && parts.operand_count == 1;
  if (is_function || is_prefix) tl_text_format(self->base.text, is_function ? "%s(" : "%s ", sign);
  for (size_t i = 0, literals = 0; i < parts.operand_count; i++) {
    tl_value operand = tl_operand(self->module, op, i);
    if (i && is_function) tl_put(self, ", ");
    if (i && !is_function) tl_text_format(self->base.text, " %s ", sign);
    if (operand.index) put_value(self, operand);
    if (!operand.index) put_expr(self, op, literals++);
  }
  if (is_function) tl_put(self, ")");
}

static void print_global(tl_program_printer *self, tl_op op) {
  tl_module *module = self->module;
  tl_op_parts parts = tl_parts(module, op);
  tl_op def = tl_callee(module, op);
  tl_put(self, tl_spelled(self, tl_function_name(module, def)));
  bool is_implied = parts.code == TL_OP_CALL && !tl_is_polymorphic(module, def) &&
                    tl_inputs_determine(module, def);
  if (!is_implied && (parts.expr_count || parts.type_count)) {
    tl_put(self, "<");
    for (size_t i = 0, dims = 0, types = 0, count = 0; i < parts.expr_count + parts.type_count;
         i++) {
      tl_separate(self, &count);
      if (types == parts.type_count ||
          (dims < parts.expr_count && tl_sort_of(module, tl_dim(module, def, i)) == TL_SORT_DIM)) {
        tl_print_index(&self->base, parts.exprs[dims++]);
      } else {
        tl_print_type(&self->base, parts.types[types++]);
      }
    }
    tl_put(self, ">");
  }
  if (parts.code == TL_OP_CALL) print_arguments(self, op, 0, 0);
}

static void print_expression(tl_program_printer *self, tl_op op);

static void print_condition(tl_program_printer *self, tl_region region) {
  tl_module *module = self->module;
  tl_op only = tl_first(module, region);
  tl_value value = tl_yield(module, region, 0);
  if (!only.index) {
    put_value(self, value);
  } else if (!tl_next(module, only).index && tl_code(module, only) == TL_OP_INDEX &&
             tl_definer(module, value).index == only.index && !tl_name_of(module, value)) {
    print_expression(self, only);
  } else {
    tl_print_block(self, region);
  }
}

static void print_loop(tl_program_printer *self, tl_op op) {
  tl_module *module = self->module;
  tl_op_parts parts = tl_parts(module, op);
  tl_region body = parts.regions[parts.region_count - 1];
  size_t first = tl_opcode_of(parts.code)->flow->first_state;
  if (parts.code == TL_OP_LOOP) {
    tl_put(self, "for ");
    tl_print_binder(self, tl_param(module, body, 0), false);
    for (size_t i = 0; i < 2; i++) {
      tl_put(self, i ? ".." : " in ");
      put_expr(self, op, i);
    }
  } else {
    for (size_t i = 0; i < parts.operand_count; i++) {
      self->names[tl_param(module, parts.regions[0], i).index] =
          tl_printed_name(&self->base, tl_param(module, body, i));
    }
    tl_put(self, "while ");
    print_condition(self, parts.regions[0]);
  }
  for (size_t i = 0; i < parts.operand_count; i++) {
    tl_put(self, i ? ", " : " with (");
    tl_print_binder(self, tl_param(module, body, first + i), true);
    tl_put(self, " = ");
    put_value(self, tl_operand(module, op, i));
  }
  tl_put(self, parts.operand_count ? ") " : " ");
  tl_print_block(self, body);
}

static void print_closure(tl_program_printer *self, tl_op op) {
  tl_module *module = self->module;
  tl_op_parts parts = tl_parts(module, op);
  tl_value itself = tl_param(module, parts.regions[0], 0);
  const tl_type *type = tl_type_of(module, itself);
  const tl_type *result = parts.type_count ? parts.types[0] : NULL;
  if (self->uses[itself.index]) {
    self->names[itself.index] = tl_printed_name(&self->base, tl_result(module, op, 0));
    if (!result && type) result = type->result;
  }
  tl_put(self, "fn");
  print_params(self, parts.regions[0], 1);
  if (result) tl_put(self, " -> ");
  if (result) tl_print_type(&self->base, result);
  tl_put(self, " ");
  tl_print_block(self, parts.regions[0]);
}

static void print_lowered(tl_program_printer *self, tl_op op) {
  tl_op_parts parts = tl_parts(self->module, op);
  tl_text_format(self->base.text, "!%s", tl_opcode_of(parts.code)->name);
  if (parts.code == TL_OP_PRIMITIVE || parts.code == TL_OP_REDUCE) {
    tl_text_format(self->base.text, ".%s", tl_primitive_row((tl_primitive_id)parts.variant)->name);
  } else if (parts.code == TL_OP_OPERATOR) {
    tl_text_format(self->base.text, ".%s.%d", tl_row_of(self->module, op)->name, parts.version);
  } else if (parts.variant) {
    tl_text_format(self->base.text, ".%d", parts.variant);
  }
  /* A cast's type names its own results, and is that of the first. */
  if (parts.code == TL_OP_MATCH_CAST) parts.type_count = 0;
  for (size_t i = 0; i < parts.type_count; i++) {
    tl_put(self, i ? ", " : "<");
    tl_print_type(&self->base, parts.types[i]);
  }
  if (parts.type_count) tl_put(self, ">");
  print_arguments(self, op, 0, ATTRS);
  if (parts.expr_count) tl_print_indices(&self->base, parts.exprs, parts.expr_count);
  for (size_t i = 0; i < parts.region_count; i++) {
    tl_put(self, " with ");
    print_params(self, parts.regions[i], 0);
    tl_put(self, " ");
    tl_print_block(self, parts.regions[i]);
  }
}

static void print_expression(tl_program_printer *self, tl_op op) {
  tl_module *module = self->module;
  tl_op_parts parts = tl_parts(module, op);
  if (self->is_lowered && parts.code != TL_OP_CONSTANT) {
    print_lowered(self, op);
    return;
  }
  switch (parts.code) {
  case TL_OP_CONSTANT: tl_print_constant(self, op); break;
  case TL_OP_OPERATOR: print_operator(self, op); break;
  case TL_OP_INDEX: put_expr(self, op, 0); break;
  case TL_OP_SIGN: print_sign(self, op); break;
  case TL_OP_COPY: put_value(self, tl_operand(module, op, 0)); break;
  case TL_OP_TUPLE: print_arguments(self, op, 0, 0); break;
  case TL_OP_FIELD:
    put_value(self, tl_operand(module, op, 0));
    tl_text_format(self->base.text, ".%d", parts.variant);
    break;
  case TL_OP_MATCH_CAST:
    tl_put(self, "match_cast(");
    put_value(self, tl_operand(module, op, 0));
    tl_put(self, ", ");
    tl_print_type(&self->base,
                  parts.type_count ? parts.types[0] : tl_type_of(module, tl_result(module, op, 0)));
    tl_put(self, ")");
    break;
  case TL_OP_CHECK:
    tl_put(self, "check(");
    put_expr(self, op, 0);
    tl_put(self, ", ");
    tl_quote(self->base.text, tl_find_attr(module, op, "what")->strings[0]);
    tl_put(self, ")");
    break;
  case TL_OP_IF:
    tl_put(self, "if ");
    put_expr(self, op, 0);
    for (size_t i = 0; i < 2; i++) {
      tl_put(self, i ? " else " : " ");
      tl_print_block(self, parts.regions[i]);
    }
    break;
  case TL_OP_LOOP:
  case TL_OP_WHILE: print_loop(self, op); break;
  case TL_OP_CLOSURE: print_closure(self, op); break;
  case TL_OP_GLOBAL:
  case TL_OP_CALL: print_global(self, op); break;
  case TL_OP_APPLY:
    put_value(self, tl_operand(module, op, 0));
    print_arguments(self, op, 1, 0);
    break;
  default:
    tl_put(self, tl_opcode_of(parts.code)->name);
    print_arguments(self, op, 0, EXPRS);
    break;
  }
}

static void print_ops(tl_program_printer *self, tl_region region, tl_op stop);

/* A result is the variable inside, unless that is taken or has another name. */
static void print_output(tl_program_printer *self, tl_op op, size_t position, tl_map *seen) {
  tl_module *module = self->module;
  tl_region region = tl_region_of(module, op, 0);
  tl_value inner = tl_yield(module, region, position), result = tl_result(module, op, position);
  const char *name = tl_name_of(module, result), *inner_name = tl_name_of(module, inner);
  put_value(self, inner);
  if (tl_home(module, inner).index == region.index && !tl_map_get(seen, inner.index) &&
      (!name || (inner_name && !strcmp(name, inner_name)))) {
    self->names[result.index] = self->names[inner.index];
    tl_map_put(module->context, seen, inner.index, 1);
    tl_print_facts(self, TL_ON_VALUES, result.index);
  } else {
    tl_put(self, " as ");
    tl_print_binder(self, result, false);
  }
}

static void print_dataflow(tl_program_printer *self, tl_op op) {
  tl_region region = tl_region_of(self->module, op, 0);
  size_t outputs = tl_yield_count(self->module, region);
  tl_map seen = {0};
  /* An annotation must not say more than is true outside. */
  for (size_t i = 0; i < outputs; i++) {
    tl_value inner = tl_yield(self->module, region, i);
    if (tl_type_of(self->module, inner) == tl_type_of(self->module, tl_result(self->module, op, i)))
      continue;
    tl_map_put(self->module->context, &self->unannotated, inner.index, 1);
  }
  tl_put(self, "dataflow {\n");
  self->depth++;
  print_ops(self, region, (tl_op){0});
  if (outputs) start_line(self);
  for (size_t i = 0; i < outputs; i++) {
    tl_put(self, i ? ", " : "output ");
    print_output(self, op, i, &seen);
  }
  if (outputs) tl_put(self, ";\n");
  self->depth--;
  start_line(self);
  tl_put(self, "}\n");
  tl_map_free(self->module->context, &seen);
}

static bool is_plain(const tl_program_printer *self, tl_value value) {
  return !tl_name_of(self->module, value) && !tl_has_printed_facts(self, TL_ON_VALUES, value.index);
}

static bool needs_let(const tl_program_printer *self, tl_op op) {
  const tl_module *module = self->module;
  tl_op_parts parts = tl_parts(module, op);
  tl_value result = tl_result(module, op, 0);
  if (parts.result_count != 1 || self->is_lowered) return parts.result_count != 0;
  bool is_for_effect = parts.code == TL_OP_PRINT || parts.code == TL_OP_WRITE_REF ||
                       parts.code == TL_OP_CALL || parts.code == TL_OP_APPLY ||
                       parts.code == TL_OP_IF;
  return !is_for_effect || self->uses[result.index] || !is_plain(self, result);
}

static bool shows_type(const tl_program_printer *self, tl_op op, tl_value result) {
  tl_opcode code = tl_code(self->module, op);
  if (self->is_lowered || code == TL_OP_NEW_REF) return true;
  if (code == TL_OP_MATCH_CAST || tl_map_get(&self->unannotated, result.index)) return false;
  /* In an open term, an annotation may be all that is known of a value. */
  return self->options.types || (self->module->is_open && code != TL_OP_INDEX);
}

static void print_statement(tl_program_printer *self, tl_op op) {
  tl_module *module = self->module;
  tl_opcode code = tl_code(module, op);
  start_line(self);
  if (code == TL_OP_DATAFLOW && !self->is_lowered) {
    print_dataflow(self, op);
    return;
  }
  size_t results =
      code == TL_OP_MATCH_CAST && !self->is_lowered ? 1 : tl_parts(module, op).result_count;
  if (needs_let(self, op)) {
    tl_put(self, results > 1 ? "let (" : "let ");
    for (size_t i = 0, count = 0; i < results; i++) {
      tl_separate(self, &count);
      tl_print_binder(self, tl_result(module, op, i),
                      shows_type(self, op, tl_result(module, op, i)));
    }
    tl_put(self, results > 1 ? ") = " : " = ");
  }
  print_expression(self, op);
  tl_print_facts(self, TL_ON_OPS, op.index);
  tl_put(self, ";");
  tl_number number;
  if (code == TL_OP_LITERAL && tl_as_literal(module, tl_result(module, op, 0), &number)) {
    tl_put(self, "  # ");
    tl_print_number(self->base.text, tl_dtype_in(module, tl_result(module, op, 0)), number);
  }
  tl_put(self, "\n");
}

static void keep_in_place(tl_program_printer *self, tl_op op) {
  tl_text literal = {.context = self->module->context}, *text = self->base.text;
  self->base.text = &literal;
  print_expression(self, op);
  self->base.text = text;
  self->names[tl_result(self->module, op, 0).index] = tl_text_finish(&literal, &self->arena);
}

static void print_ops(tl_program_printer *self, tl_region region, tl_op stop) {
  for (tl_op op = tl_first(self->module, region); op.index != stop.index;
       op = tl_next(self->module, op)) {
    if (tl_prints_in_place(self, op)) {
      keep_in_place(self, op);
    } else {
      print_statement(self, op);
    }
  }
}

/* The last op, if it can be the block's last expression. */
static tl_op tail_of(const tl_program_printer *self, tl_region region) {
  tl_module *module = self->module;
  tl_op last = tl_last(module, region);
  if (!last.index || tl_yield_count(module, region) != 1 || self->is_lowered) return (tl_op){0};
  tl_op_parts parts = tl_parts(module, last);
  tl_value result = tl_result(module, last, 0);
  bool fits =
      parts.result_count == 1 && tl_same_value(result, tl_yield(module, region, 0)) &&
      is_plain(self, result) && !tl_has_printed_facts(self, TL_ON_OPS, last.index) &&
      parts.code != TL_OP_DATAFLOW && parts.code != TL_OP_NEW_REF &&
      (parts.code != TL_OP_CLOSURE || !self->uses[tl_param(module, parts.regions[0], 0).index]);
  return fits && !module->is_open ? last : (tl_op){0};
}

void tl_print_statements(tl_program_printer *self, tl_region region) {
  size_t yields = tl_yield_count(self->module, region);
  tl_op tail = tail_of(self, region);
  print_ops(self, region, tail);
  if (!yields) return;
  start_line(self);
  if (tail.index) print_expression(self, tail);
  if (yields > 1) tl_put(self, "(");
  for (size_t i = 0, count = 0; !tail.index && i < yields; i++) {
    tl_separate(self, &count);
    put_value(self, tl_yield(self->module, region, i));
  }
  tl_put(self, yields > 1 ? ")\n" : "\n");
}

void tl_print_block(tl_program_printer *self, tl_region region) {
  tl_put(self, "{\n");
  self->depth++;
  tl_print_statements(self, region);
  self->depth--;
  start_line(self);
  tl_put(self, "}");
}
