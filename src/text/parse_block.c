/* Reads statements, and the expressions that have blocks in them. */
#include "ir/function.h"
#include "text/parser.h"

static tl_token parse_name_or_blank(tl_parser *p) {
  return tl_at(p, "_") ? tl_advance(p) : tl_expect_name(p);
}

static void parse_facts_and_type(tl_parser *p, tl_value value) {
  tl_parse_facts(p, TL_ON_VALUES, value.index);
  if (!tl_accept(p, ":")) return;
  const tl_type *type = tl_parse_type(p);
  if (p->is_lowered && type == &tl_bool_type && tl_accept(p, "element")) {
    type = tl_element_type(TL_BOOL);
  }
  tl_set_type(p->module, value, type);
}

tl_token tl_parse_binder(tl_parser *p, tl_value value) {
  tl_token name = parse_name_or_blank(p);
  tl_name_value(p, name, value);
  parse_facts_and_type(p, value);
  return name;
}

static tl_value add_unary(tl_parser *p, uint32_t place, tl_op_parts parts, tl_value operand) {
  parts.operand_count = parts.result_count = 1;
  parts.operands = &operand;
  return tl_result(p->module, tl_add_op(p, place, parts), 0);
}

static void push_fields(tl_parser *p, tl_parsed parsed, size_t count) {
  tl_module *module = p->module;
  if (parsed.several.index && tl_parts(module, parsed.several).result_count == count) {
    for (size_t i = 0; i < count; i++) {
      TL_PUSH(p->context, &p->values, tl_result(module, parsed.several, i));
    }
    return;
  }
  tl_value tuple = tl_as_value(p, parsed);
  for (size_t i = 0; i < count; i++) {
    tl_op_parts field = {TL_OP_FIELD, (int)i, .version = (int)count};
    TL_PUSH(p->context, &p->values, add_unary(p, parsed.place, field, tuple));
  }
}

/* The value of a block, as `count` yields. A tuple that is made only to be taken apart is not. */
static void yield_all(tl_parser *p, tl_parsed parsed, size_t count) {
  tl_module *module = p->module;
  tl_op last = tl_last(module, p->region);
  size_t first = p->values.count;
  if (count == 1) {
    TL_PUSH(p->context, &p->values, tl_as_value(p, parsed));
  } else if (last.index && tl_same_value(parsed.value, tl_result(module, last, 0)) &&
             tl_code(module, last) == TL_OP_TUPLE && !tl_type_of(module, parsed.value) &&
             tl_parts(module, last).operand_count == count) {
    for (size_t i = 0; i < count; i++) TL_PUSH(p->context, &p->values, tl_operand(module, last, i));
    tl_erase(module, last);
  } else if (count) {
    push_fields(p, parsed, count);
  } else if (parsed.literal.index) {
    tl_as_value(p, parsed);
  }
  for (size_t i = first; i < p->values.count; i++)
    tl_add_yield(module, p->region, p->values.items[i]);
  p->values.count = first;
}

/* `let`. Its pattern is read after its value, which may define dimensions that the types name. */

typedef struct {
  tl_token start;
  bool is_tuple;
  size_t count;
} pattern;

/* A fact may hold what would end a pattern, such as the braces of JSON. */
static void skip_fact(tl_parser *p) {
  tl_advance(p);
  if (p->token.kind == TL_TOKEN_WORD) tl_advance(p);
  for (size_t depth = 0; (depth || tl_at(p, "(")) && p->token.kind != TL_TOKEN_END;) {
    if (tl_at(p, ";")) return;
    depth += (size_t)(tl_at(p, "(") - tl_at(p, ")"));
    tl_advance(p);
  }
}

static pattern skip_pattern(tl_parser *p) {
  pattern found = {p->token, tl_at(p, "("), 0};
  if (!found.is_tuple && !tl_at(p, "_") && !tl_is_name(p->token)) tl_expected(p, "a name");
  bool starts_item = false, in_generics = false;
  for (size_t depth = 0; depth || !tl_at(p, "=");) {
    if (tl_at(p, "@")) {
      skip_fact(p);
      continue;
    }
    bool closes = tl_at(p, ")") || tl_at(p, "]");
    if (tl_at(p, ";") || tl_at(p, "}") || tl_at(p, "let") || p->token.kind == TL_TOKEN_END ||
        (closes && !depth)) {
      /* Reading it properly finds the place. */
      p->token = found.start;
      if (!found.is_tuple) tl_parse_binder(p, tl_new_variable(p->module));
      tl_expected(p, found.is_tuple ? "a pattern and '='" : "'='");
    }
    found.count += starts_item && !closes;
    bool opens = tl_at(p, "(") || tl_at(p, "[");
    starts_item = (!depth && opens) || (depth == 1 && tl_at(p, ",") && !in_generics);
    in_generics = tl_at(p, "forall") || (in_generics && !tl_at(p, ">"));
    depth += (size_t)(opens - closes);
    tl_advance(p);
  }
  if (found.count >= TL_MAX_TYPE_PARTS) tl_syntax_error(p, tl_here(p), "the pattern is too long");
  tl_advance(p);
  return found;
}

static tl_value value_to_name(tl_parser *p, tl_parsed parsed, size_t first_new) {
  tl_value value = tl_as_value(p, parsed);
  if (value.index >= first_new && tl_definer(p->module, value).index &&
      !p->module->values.items[value.index].place) {
    return value;
  }
  return add_unary(p, parsed.place, (tl_op_parts){.code = TL_OP_COPY}, value);
}

/* In lowered text, one result's type may name a later result. */
static void bind_ahead(tl_parser *p, pattern shape, size_t first) {
  p->token = shape.start;
  for (size_t depth = 0; first < p->values.count && !tl_at(p, "=");) {
    bool opens = tl_at(p, "(") || tl_at(p, "["),
         is_next = depth ? depth == 1 && tl_at(p, ",") : opens;
    depth += (size_t)(opens - (tl_at(p, ")") || tl_at(p, "]")));
    tl_advance(p);
    if (is_next && tl_is_name(p->token)) tl_bind_name(p, p->token, p->values.items[first++]);
  }
}

static void bind_pattern(tl_parser *p, pattern shape, size_t first) {
  tl_token resume = p->token;
  const char *before = p->after_previous;
  if (p->is_lowered && shape.is_tuple) bind_ahead(p, shape, first);
  p->token = shape.start;
  if (shape.is_tuple) tl_advance(p);
  for (size_t i = first; i < p->values.count; i++) {
    if (i > first) tl_expect(p, ",");
    tl_value value = p->values.items[i];
    tl_bind_name(p, tl_parse_binder(p, value), value);
  }
  if (shape.is_tuple) {
    tl_accept(p, ",");
    tl_expect(p, ")");
  }
  tl_expect(p, "=");
  p->values.count = first;
  p->token = resume;
  p->after_previous = before;
}

static void parse_op_facts(tl_parser *p, tl_parsed parsed) {
  tl_op op = parsed.several.index ? parsed.several : tl_definer(p->module, parsed.value);
  if (op.index) tl_parse_facts(p, TL_ON_OPS, op.index);
}

static void parse_let(tl_parser *p) {
  pattern shape = skip_pattern(p);
  size_t first_new = p->module->values.count, first = p->values.count;
  p->let_start = p->token.start;
  p->let_count = shape.is_tuple ? shape.count : 0;
  p->let_name = shape.start;
  tl_parsed parsed = tl_parse_expression(p);
  if (shape.is_tuple) {
    push_fields(p, parsed, shape.count);
  } else {
    parsed = (tl_parsed){value_to_name(p, parsed, first_new), .place = parsed.place};
    TL_PUSH(p->context, &p->values, parsed.value);
  }
  parse_op_facts(p, parsed);
  if (!tl_at(p, ";")) tl_expected(p, "';'");
  bind_pattern(p, shape, first);
  tl_advance(p);
}

/* Dataflow blocks. */

static void hide_locals(tl_parser *p, size_t scope) {
  for (size_t i = scope; i < p->shadowed.count; i++) {
    p->symbols.items[p->shadowed.items[i].symbol].was_hidden = true;
    TL_PUSH(p->context, &p->hidden, p->shadowed.items[i].symbol);
  }
  tl_close_scope(p, scope);
}

/* An output is `name`, or `name as binder`. The second time over them their results exist. */
static void parse_outputs(tl_parser *p, tl_region region, tl_op block) {
  tl_module *module = p->module;
  for (size_t i = 0; tl_next_item(p, i, ";"); i++) {
    tl_token name = tl_expect_name(p);
    tl_value result = block.index ? tl_result(module, block, i) : tl_new_variable(module);
    if (!block.index) tl_add_yield(module, region, tl_look_up(p, name, NULL));
    tl_value inner = tl_yield(module, region, i);
    if (tl_accept(p, "as")) {
      name = tl_expect_name(p);
    } else {
      tl_merge_facts(module, inner, result);
    }
    tl_name_value(p, name, result);
    tl_parse_facts(p, TL_ON_VALUES, result.index);
    if (block.index) tl_bind_name(p, name, result);
    if (tl_at(p, "}")) return;
  }
}

static void parse_dataflow(tl_parser *p) {
  uint32_t place = tl_here(p);
  tl_region outer = p->region, region = tl_new_region(p->module);
  size_t scope = p->shadowed.count;
  tl_advance(p);
  tl_nest(p);
  tl_expect(p, "{");
  p->region = region;
  tl_parsed last = tl_parse_statements(p);
  if (last.value.index || last.literal.index) tl_expected(p, "';' and an 'output' line");
  bool has_outputs = tl_accept(p, "output");
  tl_token outputs = p->token;
  if (has_outputs) parse_outputs(p, region, (tl_op){0});
  hide_locals(p, scope);
  p->region = outer;
  tl_op block = tl_add_op(p, place,
                          (tl_op_parts){TL_OP_DATAFLOW, .region_count = 1, .regions = &region,
                                        .result_count = tl_yield_count(p->module, region)});
  p->token = outputs;
  if (has_outputs) parse_outputs(p, region, block);
  tl_expect(p, "}");
  tl_accept(p, ";");
  p->depth--;
}

/* Blocks. */

static bool at_block_end(const tl_parser *p) {
  return tl_at(p, "}") || p->token.kind == TL_TOKEN_END || tl_at(p, "output") || tl_at(p, "def") ||
         tl_at(p, "pub");
}

/* Returns true if it was the block's last expression. */
static bool parse_statement(tl_parser *p, tl_parsed *out_value) {
  if (tl_accept(p, "let")) {
    parse_let(p);
    return false;
  }
  if (tl_at(p, "dataflow")) {
    parse_dataflow(p);
    return false;
  }
  p->statement_start = p->token.start;
  tl_parsed parsed = tl_parse_expression(p);
  parse_op_facts(p, parsed);
  if (at_block_end(p)) {
    *out_value = parsed;
    return true;
  }
  if (p->after_previous[-1] != '}' || tl_at(p, ";")) tl_expect(p, ";");
  if (parsed.literal.index) tl_as_value(p, parsed);
  return false;
}

/* Goes past the statement at `start`. A name that it would have bound causes no more errors. */
static void skip_statement(tl_parser *p, tl_token start, int braces) {
  p->token = start;
  p->braces = braces;
  tl_token name = tl_peek(p);
  if (tl_at(p, "let") && name.kind == TL_TOKEN_WORD)
    tl_bind_name(p, name, tl_new_variable(p->module));
  bool ends_at_brace = tl_at(p, "dataflow");
  for (bool is_first = true; p->token.kind != TL_TOKEN_END && !tl_at(p, "def"); is_first = false) {
    if (p->braces == braces && (tl_at(p, "}") || (tl_at(p, "let") && !is_first))) return;
    tl_token token = tl_advance(p);
    if (p->braces == braces && tl_token_is(token, ends_at_brace ? "}" : ";")) return;
  }
}

/* What an error in a statement may leave changed. */
typedef struct {
  tl_token start;
  tl_region region;
  size_t scope;
  int depth, braces;
} checkpoint;

static bool try_statements(tl_parser *p, checkpoint *saved, tl_parsed *out_value) {
  jmp_buf recovery;
  p->recovery = &recovery;
  if (setjmp(recovery)) return false;
  while (!at_block_end(p)) {
    *saved = (checkpoint){p->token, p->region, p->shadowed.count, p->depth, p->braces};
    if (parse_statement(p, out_value)) break;
  }
  return true;
}

tl_parsed tl_parse_statements(tl_parser *p) {
  jmp_buf *outer = p->recovery;
  tl_parsed value = {.place = tl_here(p)};
  checkpoint saved = {.start = p->token};
  while (!try_statements(p, &saved, &value)) {
    p->recovery = outer;
    if (tl_enough_errors(&p->errors) || p->depth > TL_MAX_NESTING) longjmp(*outer, 1);
    tl_close_scope(p, saved.scope);
    p->region = saved.region;
    p->depth = saved.depth;
    p->new_dims = TL_NAMES_NOTHING;
    skip_statement(p, saved.start, saved.braces);
    if (p->token.kind == TL_TOKEN_END || tl_at(p, "def")) longjmp(*outer, 1);
  }
  p->recovery = outer;
  return value;
}

void tl_parse_block(tl_parser *p, tl_region region, size_t count) {
  tl_region outer = p->region;
  size_t scope = p->shadowed.count;
  p->region = region;
  tl_parsed value = tl_parse_statements(p);
  if (count == SIZE_MAX) {
    tl_op last = tl_last(p->module, region);
    bool is_tuple = last.index && tl_code(p->module, last) == TL_OP_TUPLE &&
                    !tl_type_of(p->module, tl_result(p->module, last, 0));
    count = is_tuple ? tl_parts(p->module, last).operand_count : value.value.index != 0;
  }
  yield_all(p, value, count);
  tl_close_scope(p, scope);
  p->region = outer;
}

void tl_parse_body(tl_parser *p, tl_region region, size_t count) {
  tl_expect(p, "{");
  tl_parse_block(p, region, count);
  tl_expect(p, "}");
}

/* An expression by itself as a region. */
static void parse_lone(tl_parser *p, tl_region region, tl_parsed (*parse)(tl_parser *p)) {
  tl_region outer = p->region;
  size_t scope = p->shadowed.count;
  p->region = region;
  yield_all(p, parse ? parse(p) : (tl_parsed){.place = tl_here(p)}, 1);
  tl_close_scope(p, scope);
  p->region = outer;
}

tl_parsed tl_parse_if(tl_parser *p) {
  uint32_t place = tl_here(p);
  tl_advance(p);
  tl_expr condition = tl_as_index(p, tl_parse_expression(p), true);
  tl_region regions[2];
  regions[0] = tl_new_region(p->module);
  regions[1] = tl_new_region(p->module);
  tl_parse_body(p, regions[0], 1);
  if (!tl_accept(p, "else")) {
    parse_lone(p, regions[1], NULL);
  } else if (tl_at(p, "if")) {
    tl_nest(p);
    parse_lone(p, regions[1], tl_parse_if);
    p->depth--;
  } else {
    tl_parse_body(p, regions[1], 1);
  }
  return tl_results_of(
      p, tl_add_op(p, place,
                   (tl_op_parts){TL_OP_IF, TL_AS_WRITTEN, .expr_count = 1, .exprs = &condition,
                                 .region_count = 2, .regions = regions, .result_count = 1}));
}

/* Loops. */

typedef TL_LIST(tl_token) token_list;

/* `with (name = first, ...)`: the first values go onto `values`, and the names to `out_names`. */
static void parse_state(tl_parser *p, tl_region body, token_list *out_names) {
  if (!tl_accept(p, "with")) return;
  tl_expect(p, "(");
  for (size_t i = 0; tl_next_item(p, i, ")"); i++) {
    TL_PUSH(p->context, out_names, tl_parse_binder(p, tl_add_param(p->module, body)));
    tl_expect(p, "=");
    TL_PUSH(p->context, &p->values, tl_as_value(p, tl_parse_expression(p)));
  }
}

static void bind_params(tl_parser *p, const token_list *names, tl_region region) {
  for (size_t i = 0; i < names->count; i++) {
    tl_bind_name(p, names->items[i], tl_param(p->module, region, i));
  }
}

static tl_parsed finish_loop(tl_parser *p, uint32_t place, tl_op_parts parts, token_list *names,
                             size_t first) {
  size_t scope = p->shadowed.count;
  tl_region body = parts.regions[parts.region_count - 1];
  parts.result_count = p->values.count - first;
  bind_params(p, names, body);
  TL_LIST_FREE(p->context, names);
  tl_parse_body(p, body, parts.result_count);
  tl_close_scope(p, scope);
  return tl_results_of(p, tl_add_op_on_stack(p, place, parts, first));
}

tl_parsed tl_parse_for(tl_parser *p) {
  uint32_t place = tl_here(p);
  tl_region body = tl_new_region(p->module);
  token_list names = {0};
  tl_expr bounds[2];
  tl_advance(p);
  TL_PUSH(p->context, &names, tl_parse_binder(p, tl_add_param(p->module, body)));
  for (size_t i = 0; i < 2; i++) {
    tl_expect(p, i ? ".." : "in");
    bounds[i] = tl_as_index(p, tl_parse_expression(p), false);
  }
  size_t first = p->values.count;
  parse_state(p, body, &names);
  tl_op_parts parts = {TL_OP_LOOP, .expr_count = 2, .exprs = bounds, .region_count = 1,
                       .regions = &body};
  return finish_loop(p, place, parts, &names, first);
}

/* The condition names the state, which is written after it. A block in the condition follows a
 * keyword of its own, or opens it. */
static void skip_condition(tl_parser *p) {
  size_t depth = 0, blocks = tl_at(p, "{");
  while (depth || blocks || !(tl_at(p, "with") || tl_at(p, "{"))) {
    bool closes = tl_at(p, ")") || tl_at(p, "]") || tl_at(p, "}");
    if (p->token.kind == TL_TOKEN_END || (!depth && (closes || tl_at(p, ";")))) {
      tl_expected(p, "'with' or '{'");
    }
    if (!depth && tl_at(p, "{")) blocks--;
    if (!depth && tl_at(p, "else")) blocks += !tl_token_is(tl_peek(p), "if");
    if (!depth) blocks += tl_at(p, "if") || tl_at(p, "for") || tl_at(p, "while") || tl_at(p, "fn");
    depth += (size_t)((tl_at(p, "(") || tl_at(p, "[") || tl_at(p, "{")) - closes);
    tl_advance(p);
  }
}

tl_parsed tl_parse_while(tl_parser *p) {
  uint32_t place = tl_here(p);
  tl_region regions[2];
  regions[0] = tl_new_region(p->module);
  regions[1] = tl_new_region(p->module);
  token_list names = {0};
  tl_advance(p);
  tl_token condition = p->token;
  skip_condition(p);
  const char *after_condition = p->token.start;
  size_t first = p->values.count;
  parse_state(p, regions[1], &names);
  tl_token body = p->token;
  size_t scope = p->shadowed.count;
  for (size_t i = 0; i < names.count; i++) {
    tl_name_value(p, names.items[i], tl_add_param(p->module, regions[0]));
  }
  bind_params(p, &names, regions[0]);
  p->token = condition;
  parse_lone(p, regions[0], tl_parse_expression);
  if (p->token.start != after_condition) tl_expected(p, "'with' or '{'");
  tl_close_scope(p, scope);
  p->token = body;
  tl_op_parts parts = {TL_OP_WHILE, .region_count = 2, .regions = regions};
  return finish_loop(p, place, parts, &names, first);
}

/* A closure that a `let` names can call itself by that name, if the name means nothing else. */
static void bind_itself(tl_parser *p, tl_value itself) {
  if (p->token.start != p->let_start || !tl_is_name(p->let_name)) return;
  const tl_symbol *symbol = tl_symbol_for(p, p->let_name);
  if (symbol->value.index || symbol->is_global || tl_find_function(p->module, symbol->name).index ||
      (p->let_name.kind == TL_TOKEN_WORD && tl_is_built_in(symbol->name))) {
    return;
  }
  tl_bind_name(p, p->let_name, itself);
}

tl_parsed tl_parse_closure(tl_parser *p) {
  uint32_t place = tl_here(p);
  tl_region body = tl_new_region(p->module);
  size_t scope = p->shadowed.count;
  bind_itself(p, tl_add_param(p->module, body));
  tl_advance(p);
  tl_expect(p, "(");
  for (size_t i = 0; tl_next_item(p, i, ")"); i++) {
    tl_value param = tl_add_param(p->module, body);
    tl_bind_name(p, tl_parse_binder(p, param), param);
  }
  const tl_type *result = tl_accept(p, "->") ? tl_parse_type(p) : NULL;
  tl_parse_body(p, body, 1);
  tl_close_scope(p, scope);
  return tl_results_of(p, tl_add_op(p, place,
                                    (tl_op_parts){TL_OP_CLOSURE, .region_count = 1,
                                                  .regions = &body, .result_count = 1,
                                                  .type_count = result != NULL, .types = &result}));
}
