/* Reads what starts with a name: a variable, or a call of a definition, of a built-in function or
 * of a tensor operator. */
#include "ir/clone.h"
#include "ir/function.h"
#include "ir/require.h"
#include "ops/table.h"
#include "text/parse.h"
#include "text/parser.h"

static void parse_arguments(tl_parser *p) {
  tl_expect(p, "(");
  for (size_t i = 0; tl_next_item(p, i, ")"); i++) {
    TL_PUSH(p->context, &p->values, tl_as_value(p, tl_parse_expression(p)));
  }
}

tl_parsed tl_parse_application(tl_parser *p, tl_parsed callee) {
  size_t first = p->values.count;
  TL_PUSH(p->context, &p->values, tl_as_value(p, callee));
  parse_arguments(p);
  tl_op_parts parts = {TL_OP_APPLY, .result_count = 1};
  return tl_results_of(p, tl_add_op_on_stack(p, callee.place, parts, first));
}

static tl_parsed parse_global(tl_parser *p, uint32_t place, const char *name) {
  size_t values = p->values.count, exprs = p->exprs.count, types = p->types.count;
  if (tl_at(p, "<")) tl_parse_instantiation(p);
  bool is_call = tl_at(p, "(");
  if (is_call) parse_arguments(p);
  tl_attr callee = tl_string_attr(p->module, "callee", name);
  tl_op_parts parts = {is_call ? TL_OP_CALL : TL_OP_GLOBAL,
                       .expr_count = p->exprs.count - exprs,
                       .exprs = p->exprs.items + exprs,
                       .type_count = p->types.count - types,
                       .types = p->types.items + types,
                       .attr_count = 1,
                       .attrs = &callee,
                       .result_count = 1};
  p->exprs.count = exprs;
  p->types.count = types;
  return tl_results_of(p, tl_add_op_on_stack(p, place, parts, values));
}

/* Built-in functions. Each starts after its opening parenthesis, and stops before the closing one,
 * so that it sees whether a comma is missing. */

typedef struct built_in {
  const char *name;
  tl_parsed (*parse)(tl_parser *p, uint32_t place, const struct built_in *self);
  tl_opcode code;
  size_t arity;
} built_in;

static tl_parsed parse_plain(tl_parser *p, uint32_t place, const built_in *self) {
  size_t first = p->values.count;
  for (size_t i = 0; i < self->arity; i++) {
    if (i) tl_expect(p, ",");
    TL_PUSH(p->context, &p->values, tl_as_value(p, tl_parse_expression(p)));
  }
  tl_op_parts parts = {self->code, .result_count = 1};
  return tl_results_of(p, tl_add_op_on_stack(p, place, parts, first));
}

static tl_parsed parse_stop_fusion(tl_parser *p, uint32_t place, const built_in *self) {
  (void)self;
  tl_value value = tl_as_value(p, tl_parse_expression(p));
  tl_set_fact(p->module, &tl_stop_fusion_fact, value.index, "");
  return (tl_parsed){value, .place = place};
}

static tl_parsed parse_shape(tl_parser *p, uint32_t place, const built_in *self) {
  (void)self;
  tl_module *module = p->module;
  size_t first = p->exprs.count;
  while (!tl_at(p, ")")) {
    TL_PUSH(p->context, &p->exprs, tl_as_index(p, tl_parse_expression(p), false));
    if (!tl_accept(p, ",")) break;
  }
  int64_t count = (int64_t)(p->exprs.count - first);
  if (count > TL_MAX_RANK) tl_syntax_error(p, place, "the rank is above %d", TL_MAX_RANK);
  p->exprs.count = first;
  tl_attr attrs[] = {tl_ints_attr(module, "shape", &count, 1), tl_int_attr(module, "to", TL_I64)};
  const tl_type *type = tl_shape_type(module, (tl_expr[TL_MAX_RANK]){{0}}, (size_t)count);
  tl_op op = tl_add_op(p, place,
                       (tl_op_parts){TL_OP_OPERATOR, TL_IndexTensor, TL_NEWEST_OPSET,
                                     .expr_count = (size_t)count, .exprs = p->exprs.items + first,
                                     .attr_count = 2, .attrs = attrs, .result_count = 1,
                                     .type_count = 1, .types = &type});
  return tl_results_of(p, op);
}

static tl_parsed parse_match_cast(tl_parser *p, uint32_t place, const built_in *self) {
  tl_module *module = p->module;
  tl_value operand = tl_as_value(p, tl_parse_expression(p));
  tl_expect(p, ",");
  size_t scope = p->shadowed.count;
  p->new_dims = TL_NAMES_RESULT;
  p->cast_dims.count = 0;
  const tl_type *type = tl_parse_type(p);
  p->new_dims = TL_NAMES_NOTHING;
  tl_op op = tl_add_op(p, place,
                       (tl_op_parts){self->code, .operand_count = 1, .operands = &operand,
                                     .result_count = 1 + p->cast_dims.count});
  /* The new dimensions were read before the op that defines them could be made. */
  tl_cloner cloner = {.module = module};
  for (size_t i = 0; i < p->cast_dims.count; i++) {
    tl_clone_definition(&cloner, p->cast_dims.items[i], tl_result(module, op, 1 + i));
  }
  for (size_t i = scope; i < p->shadowed.count; i++) {
    tl_symbol *symbol = &p->symbols.items[p->shadowed.items[i].symbol];
    symbol->value = tl_clone_use(&cloner, symbol->value);
  }
  type = tl_clone_type(&cloner, type);
  tl_set_types(module, op, &type, 1);
  tl_cloner_free(&cloner);
  return (tl_parsed){tl_result(module, op, 0), .place = place};
}

static tl_parsed parse_check(tl_parser *p, uint32_t place, const built_in *self) {
  tl_expr condition = tl_as_index(p, tl_parse_expression(p), true);
  const char *reason = tl_accept(p, ",") ? tl_parse_string(p)
                                         : tl_arena_format(&p->module->arena, "%s: a check",
                                                           tl_show_place(p->module, place));
  tl_attr what = tl_string_attr(p->module, "what", reason);
  return tl_results_of(
      p, tl_add_op(p, place,
                   (tl_op_parts){self->code, TL_AS_WRITTEN, .expr_count = 1, .exprs = &condition,
                                 .attr_count = 1, .attrs = &what}));
}

static tl_parsed parse_lazy(tl_parser *p, uint32_t place, const built_in *self) {
  tl_expr expr = tl_parse_index(p);
  tl_op_parts parts = {self->code, TL_AS_WRITTEN, .expr_count = 1, .exprs = &expr,
                       .result_count = 1};
  return tl_results_of(p, tl_add_op(p, place, parts));
}

static tl_parsed parse_element(tl_parser *p, uint32_t place, const built_in *self) {
  tl_value tensor = tl_as_value(p, tl_parse_expression(p));
  tl_expect(p, ",");
  tl_expr position = tl_as_index(p, tl_parse_expression(p), false);
  return tl_results_of(
      p, tl_add_op(p, place,
                   (tl_op_parts){self->code, .operand_count = 1, .operands = &tensor,
                                 .expr_count = 1, .exprs = &position, .result_count = 1}));
}

static const built_in *find_built_in(const char *name) {
  static const built_in all[] = {
      {"check", parse_check, TL_OP_CHECK, 0},
      {"element", parse_element, TL_OP_ELEMENT, 0},
      {"lazy", parse_lazy, TL_OP_INDEX, 0},
      {"load", parse_plain, TL_OP_READ_REF, 1},
      {"match_cast", parse_match_cast, TL_OP_MATCH_CAST, 0},
      {"print", parse_plain, TL_OP_PRINT, 1},
      {"ref", parse_plain, TL_OP_NEW_REF, 1},
      {"shape", parse_shape, TL_OP_OPERATOR, 0},
      {"stop_fusion", parse_stop_fusion, TL_OP_COPY, 0},
      {"store", parse_plain, TL_OP_WRITE_REF, 2},
  };
  for (size_t i = 0; i < TL_COUNT(all); i++) {
    if (*name == *all[i].name && !strcmp(name, all[i].name)) return &all[i];
  }
  return NULL;
}

bool tl_is_built_in(const char *name) {
  tl_token token = {TL_TOKEN_WORD, (uint32_t)strlen(name), name};
  tl_operator_id id;
  tl_sign sign;
  if (*name >= 'A' && *name <= 'Z')
    return tl_find_any_operator(name, &id) || !strcmp(name, "Tensor");
  /* But for element types, none ends in a digit. */
  if (*name && name[token.size - 1] <= '9') return tl_dtype_named(token);
  return find_built_in(name) || tl_function_sign(token, &sign) || tl_dtype_named(token) ||
         tl_token_is(token, "nan") || tl_token_is(token, "inf") || tl_token_is(token, "int") ||
         tl_token_is(token, "forall") || tl_token_is(token, "type");
}

/* Tensor operators. */

static bool at_attribute(const tl_parser *p) {
  return (p->token.kind == TL_TOKEN_WORD || p->token.kind == TL_TOKEN_QUOTED) &&
         tl_token_is(tl_peek(p), "=");
}

/* Outside a pattern, an operator gives the results that it must. */
static size_t natural_result_count(tl_parser *p, uint32_t place, tl_op_parts parts) {
  for (size_t i = 0; i < parts.attr_count; i++) {
    const tl_attr *attr = &parts.attrs[i];
    if (attr->kind != TL_ATTR_INT || strcmp(attr->name, "num_outputs") != 0) continue;
    if (attr->ints[0] >= 1 && attr->ints[0] < TL_MAX_TYPE_PARTS) return (size_t)attr->ints[0];
    tl_syntax_error(p, place, "'num_outputs' must be from 1 to %d", TL_MAX_TYPE_PARTS - 1);
  }
  if (parts.variant == TL_Split && parts.operand_count == 2) {
    const tl_tensor *sizes = tl_constant_of(p->module, TL_LAST(&p->values));
    if (sizes && sizes->rank == 1 && sizes->shape[0]) return (size_t)sizes->shape[0];
  }
  return parts.variant == TL_TopK ? 2 : 1;
}

static int parse_opset(tl_parser *p) {
  if (!tl_accept(p, "<")) return TL_TEXT_OPSET;
  uint32_t place = tl_here(p);
  int64_t opset = tl_parse_integer(p);
  if (opset < TL_OLDEST_OPSET || opset > TL_NEWEST_OPSET) {
    tl_syntax_error(p, place, "unsupported opset; tenlo reads %d to %d", TL_OLDEST_OPSET,
                    TL_NEWEST_OPSET);
  }
  tl_expect(p, ">");
  return (int)opset;
}

static tl_parsed parse_operator(tl_parser *p, uint32_t place, tl_operator_id id, size_t wanted) {
  size_t values = p->values.count, exprs = p->exprs.count, attrs = p->attrs.count;
  tl_op_parts parts = {TL_OP_OPERATOR, (int)id, .version = parse_opset(p)};
  tl_expect(p, "(");
  for (size_t i = 0; tl_next_item(p, i, ")"); i++) {
    if (at_attribute(p)) {
      tl_parse_attr(p, attrs);
    } else if (p->attrs.count > attrs) {
      tl_expected(p, "an attribute, since inputs come first");
    } else if (id == TL_IndexTensor) {
      TL_PUSH(p->context, &p->exprs, tl_parse_index(p));
    } else {
      TL_PUSH(p->context, &p->values,
              tl_accept(p, "_") ? (tl_value){0} : tl_as_value(p, tl_parse_expression(p)));
    }
  }
  parts.operand_count = p->values.count - values;
  parts.exprs = p->exprs.items + exprs;
  parts.expr_count = p->exprs.count - exprs;
  parts.attrs = p->attrs.items + attrs;
  parts.attr_count = p->attrs.count - attrs;
  bool is_whole = wanted && (tl_at(p, ";") || tl_at(p, "@"));
  parts.result_count = is_whole ? wanted : natural_result_count(p, place, parts);
  p->exprs.count = exprs;
  p->attrs.count = attrs;
  return tl_results_of(p, tl_add_op_on_stack(p, place, parts, values));
}

static bool is_global(const tl_parser *p, const tl_symbol *symbol) {
  return symbol->is_global || tl_find_function(p->module, symbol->name).index;
}

bool tl_hides_built_in(tl_parser *p, tl_token name) {
  const tl_symbol *symbol = tl_symbol_for(p, name);
  if (name.kind == TL_TOKEN_QUOTED) return true;
  return !symbol->is_quoted && (symbol->value.index || is_global(p, symbol));
}

tl_parsed tl_parse_named(tl_parser *p) {
  uint32_t place = tl_here(p);
  size_t wanted = p->token.start == p->let_start ? p->let_count : 0;
  tl_token name = tl_advance(p);
  tl_symbol symbol = *tl_symbol_for(p, name);
  bool is_call = tl_at(p, "(");
  if ((is_call || tl_at(p, "<")) && !tl_hides_built_in(p, name)) {
    const built_in *found = is_call ? find_built_in(symbol.name) : NULL;
    tl_operator_id id;
    if (found) {
      tl_advance(p);
      tl_parsed parsed = found->parse(p, place, found);
      tl_expect(p, ")");
      return parsed;
    }
    if (tl_find_any_operator(symbol.name, &id)) return parse_operator(p, place, id, wanted);
    if (!strcmp(symbol.name, "IndexTensor"))
      return parse_operator(p, place, TL_IndexTensor, wanted);
    if (is_call && !symbol.value.index && !is_global(p, &symbol) && *symbol.name >= 'A' &&
        *symbol.name <= 'Z') {
      tl_syntax_error(p, place, "unknown name or unsupported operator '%s'", symbol.name);
    }
  }
  if (tl_sort_of(p->module, symbol.value) != TL_SORT_DIM) {
    tl_syntax_error(p, place, "'%s' is a generic of kind %s, and no value", symbol.name,
                    tl_sort_name(tl_sort_of(p->module, symbol.value)));
  }
  if (symbol.value.index) return (tl_parsed){symbol.value, .place = place};
  if (is_global(p, &symbol)) return parse_global(p, place, symbol.name);
  return (tl_parsed){tl_look_up(p, name, NULL), .place = place};
}
