/* Reads expressions, by precedence. */
#include "ir/ints.h"
#include "text/parser.h"

static tl_op place_op(tl_parser *p, uint32_t place, tl_op op) {
  p->module->ops.items[op.index].place = place;
  tl_append(p->module, p->region, op);
  return op;
}

tl_op tl_add_op(tl_parser *p, uint32_t place, tl_op_parts parts) {
  return place_op(p, place, tl_new_op(p->module, &parts));
}

tl_op tl_add_op_on_stack(tl_parser *p, uint32_t place, tl_op_parts parts, size_t first) {
  parts.operands = p->values.items + first;
  parts.operand_count = p->values.count - first;
  p->values.count = first;
  return tl_add_op(p, place, parts);
}

tl_parsed tl_results_of(const tl_parser *p, tl_op op) {
  uint32_t place = tl_place_of(p->module, op);
  if (tl_parts(p->module, op).result_count != 1) return (tl_parsed){.several = op, .place = place};
  return (tl_parsed){tl_result(p->module, op, 0), .place = place};
}

tl_value tl_as_value(tl_parser *p, tl_parsed parsed) {
  tl_module *module = p->module;
  if (parsed.value.index) return parsed.value;
  if (parsed.literal.index) {
    return tl_result(module, place_op(p, parsed.place, tl_new_index(module, parsed.literal)), 0);
  }
  size_t first = p->values.count;
  for (size_t i = 0; i < tl_parts(module, parsed.several).result_count; i++) {
    TL_PUSH(p->context, &p->values, tl_result(module, parsed.several, i));
  }
  tl_op_parts tuple = {TL_OP_TUPLE, .result_count = 1};
  return tl_result(module, tl_add_op_on_stack(p, parsed.place, tuple, first), 0);
}

tl_expr tl_as_index(tl_parser *p, tl_parsed parsed, bool is_condition) {
  if (parsed.literal.index) {
    if (tl_is_condition(p->module->analyzer, parsed.literal) == is_condition) return parsed.literal;
    tl_syntax_error(p, parsed.place,
                    is_condition ? "expected bool, but this is int"
                                 : "expected int, but this is bool");
  }
  tl_value value = tl_as_value(p, parsed);
  return is_condition ? tl_condition_for(p->module, value) : tl_variable_for(p->module, value);
}

static tl_parsed add_sign(tl_parser *p, uint32_t place, tl_sign sign, const tl_parsed *args) {
  tl_value operands[3] = {{0}};
  tl_expr literals[3];
  tl_op_parts parts = {
      TL_OP_SIGN,           (int)sign,         .operand_count = tl_sign_row(sign)->arity,
      .operands = operands, .exprs = literals, .result_count = 1};
  for (size_t i = 0; i < parts.operand_count; i++) {
    if (args[i].literal.index) {
      literals[parts.expr_count++] = args[i].literal;
    } else {
      operands[i] = tl_as_value(p, args[i]);
    }
  }
  return tl_results_of(p, tl_add_op(p, place, parts));
}

static tl_parsed parse_at(tl_parser *p, tl_level level);

static tl_parsed parse_parentheses(tl_parser *p) {
  uint32_t place = tl_here(p);
  size_t first = p->values.count;
  tl_advance(p);
  for (size_t i = 0; tl_next_item(p, i, ")"); i++) {
    tl_parsed item = tl_parse_expression(p);
    if (!i && tl_accept(p, ")")) return item;
    TL_PUSH(p->context, &p->values, tl_as_value(p, item));
  }
  if (p->values.count == first) return (tl_parsed){.place = place};
  tl_op_parts tuple = {TL_OP_TUPLE, .result_count = 1};
  return tl_results_of(p, tl_add_op_on_stack(p, place, tuple, first));
}

static tl_parsed parse_inner_block(tl_parser *p) {
  tl_advance(p);
  size_t scope = p->shadowed.count;
  tl_parsed value = tl_parse_statements(p);
  tl_close_scope(p, scope);
  tl_expect(p, "}");
  return value;
}

/* `min` and `max` take any number of operands from two on. */
static tl_parsed parse_function_sign(tl_parser *p, tl_sign sign) {
  uint32_t place = tl_here(p);
  tl_parsed args[3] = {{.place = 0}};
  tl_advance(p);
  for (size_t i = 0; i < tl_sign_row(sign)->arity; i++) {
    tl_expect(p, i ? "," : "(");
    args[i] = tl_parse_expression(p);
  }
  args[0] = add_sign(p, place, sign, args);
  while ((sign == TL_SIGN_MIN || sign == TL_SIGN_MAX) && tl_accept(p, ",")) {
    args[1] = tl_parse_expression(p);
    args[0] = add_sign(p, place, sign, args);
  }
  tl_expect(p, ")");
  return args[0];
}

static tl_parsed parse_name(tl_parser *p) {
  tl_sign sign;
  if (tl_token_is(tl_peek(p), "(") && tl_function_sign(p->token, &sign) &&
      !tl_hides_built_in(p, p->token)) {
    return parse_function_sign(p, sign);
  }
  return tl_parse_named(p);
}

static tl_parsed parse_primary(tl_parser *p) {
  tl_analyzer *analyzer = p->module->analyzer;
  uint32_t place = tl_here(p);
  if (p->token.kind == TL_TOKEN_INTEGER || (tl_at(p, "-") && tl_peek(p).kind == TL_TOKEN_INTEGER)) {
    return (tl_parsed){.literal = tl_int(analyzer, tl_parse_integer(p)), .place = place};
  }
  if (tl_at_tensor(p)) return tl_results_of(p, place_op(p, place, tl_parse_constant(p)));
  if (tl_is_name(p->token)) return parse_name(p);
  bool is_true = tl_accept(p, "true") || tl_accept(p, "True");
  if (is_true || tl_accept(p, "false") || tl_accept(p, "False")) {
    return (tl_parsed){.literal = tl_bool(analyzer, is_true), .place = place};
  }
  if (tl_at(p, "-") || tl_at(p, "not")) {
    bool is_not = tl_token_is(tl_advance(p), "not");
    tl_parsed operand = parse_at(p, is_not ? TL_NOT : TL_UNARY);
    return add_sign(p, place, is_not ? TL_SIGN_NOT : TL_SIGN_NEG, (tl_parsed[3]){operand});
  }
  if (tl_at(p, "(")) return parse_parentheses(p);
  if (tl_at(p, "{")) return parse_inner_block(p);
  if (tl_at(p, "if")) return tl_parse_if(p);
  if (tl_at(p, "for")) return tl_parse_for(p);
  if (tl_at(p, "while")) return tl_parse_while(p);
  if (tl_at(p, "fn")) return tl_parse_closure(p);
  if (p->is_lowered && tl_accept(p, "!")) return tl_parse_lowered_op(p);
  tl_expected(p, "an expression");
}

static tl_parsed parse_field(tl_parser *p, tl_parsed tuple) {
  uint32_t place = tl_here(p);
  tl_value operand = tl_as_value(p, tuple);
  int64_t field = tl_parse_integer(p);
  if (field < 0 || field >= TL_MAX_TYPE_PARTS) tl_syntax_error(p, place, "no tuple has this field");
  return tl_results_of(p, tl_add_op(p, place,
                                    (tl_op_parts){TL_OP_FIELD, (int)field, .operand_count = 1,
                                                  .operands = &operand, .result_count = 1}));
}

static tl_parsed parse_postfix(tl_parser *p, tl_parsed value) {
  for (;;) {
    if (tl_accept(p, ".")) {
      value = parse_field(p, value);
    } else if (tl_at(p, "(")) {
      value = tl_parse_application(p, value);
    } else {
      return value;
    }
  }
}

static tl_parsed parse_signs(tl_parser *p, tl_parsed left, tl_level level) {
  tl_parsed compared = {.place = 0};
  tl_sign sign;
  tl_level found;
  while (tl_binary_sign(p->token, &sign, &found) && found >= level) {
    uint32_t place = tl_here(p);
    tl_advance(p);
    tl_parsed right = parse_at(p, found + 1);
    bool chains = found == TL_COMPARISON && compared.place;
    tl_parsed result = add_sign(p, place, sign, (tl_parsed[3]){chains ? compared : left, right});
    left = chains ? add_sign(p, place, TL_SIGN_AND, (tl_parsed[3]){left, result}) : result;
    compared = found == TL_COMPARISON ? right : (tl_parsed){.place = 0};
  }
  return left;
}

/* A branch or a loop needs no `;`, so a later line that could begin a statement does. */
static bool starts_line_after_block(const tl_parser *p) {
  if (p->after_previous[-1] != '}' || (!tl_at(p, "(") && !tl_at(p, "-"))) return false;
  return p->after_previous + strcspn(p->after_previous, "\r\n(-") < p->token.start;
}

static tl_parsed parse_at(tl_parser *p, tl_level level) {
  bool is_statement = p->token.start == p->statement_start;
  tl_nest(p);
  tl_parsed value = parse_primary(p);
  if (!is_statement || !starts_line_after_block(p)) {
    value = parse_signs(p, parse_postfix(p, value), level);
  }
  p->depth--;
  return value;
}

tl_parsed tl_parse_expression(tl_parser *p) { return parse_at(p, TL_OR); }
