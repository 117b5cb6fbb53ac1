/* Reads types, and the index expressions in them. Kinds are checked later, so any type may stand
 * anywhere. */
#include "ir/ints.h"
#include "text/parser.h"

bool tl_binary_sign(tl_token token, tl_sign *out_sign, tl_level *out_level) {
  if (token.size > 3 || *token.start == ';' || *token.start == ')') return false;
  for (tl_sign sign = 0; sign <= TL_SIGN_OR; sign++) {
    if (*token.start != *tl_sign_row(sign)->text) continue;
    if (!tl_token_is(token, tl_sign_row(sign)->text)) continue;
    *out_sign = sign;
    *out_level = sign <= TL_SIGN_SUB   ? TL_SUM
                 : sign <= TL_SIGN_MOD ? TL_PRODUCT
                 : sign <= TL_SIGN_NE  ? TL_COMPARISON
                 : sign == TL_SIGN_AND ? TL_AND
                                       : TL_OR;
    return true;
  }
  return false;
}

bool tl_function_sign(tl_token token, tl_sign *out_sign) {
  for (*out_sign = TL_SIGN_MIN; *out_sign < TL_SIGN_COUNT; ++*out_sign) {
    if (tl_token_is(token, tl_sign_row(*out_sign)->text)) return true;
  }
  return false;
}

static tl_expr new_dim_parameter(tl_parser *p) {
  tl_value dim = tl_add_param(p->module, p->region);
  tl_move_last_param(p->module, p->region, p->generic_count++);
  return tl_define_int(p->module, dim, NULL);
}

static tl_expr parse_dim_name(tl_parser *p) {
  tl_module *module = p->module;
  tl_token name = tl_expect_name(p);
  if (p->new_dims == TL_NAMES_NOTHING || tl_symbol_for(p, name)->value.index) {
    return tl_variable_for(module, tl_look_up(p, name, &tl_int_type));
  }
  bool is_parameter = p->new_dims == TL_NAMES_PARAMETER;
  tl_value dim = is_parameter ? tl_value_of(module, new_dim_parameter(p)) : tl_new_variable(module);
  if (!is_parameter) TL_PUSH(p->context, &p->cast_dims, dim);
  tl_name_value(p, name, dim);
  tl_bind_name(p, name, dim);
  return tl_define_int(module, dim, NULL);
}

static tl_expr as_operand(tl_parser *p, uint32_t place, tl_expr expr, bool is_condition) {
  tl_analyzer *analyzer = p->module->analyzer;
  if (tl_is_condition(analyzer, expr) == is_condition) return expr;
  if (tl_kind_of(analyzer, expr) == TL_EXPR_VAR) {
    tl_value value = tl_value_of(p->module, expr);
    if (tl_type_of(p->module, value) != &tl_int_type) return tl_condition_for(p->module, value);
  }
  tl_syntax_error(p, place,
                  is_condition ? "expected a condition, but this takes an int for one"
                               : "expected an int, but this takes a condition for one");
}

static tl_expr apply(tl_parser *p, uint32_t place, tl_sign sign, tl_expr *args) {
  for (size_t i = 0; i < tl_sign_row(sign)->arity; i++) {
    args[i] = as_operand(p, place, args[i], tl_takes_condition(sign, i));
  }
  if (sign == TL_SIGN_SLASH) tl_syntax_error(p, place, "'/' is for tensors; ints divide by '//'");
  return tl_sign_expr(p->module->analyzer, sign, args);
}

static tl_expr parse_index_at(tl_parser *p, tl_level level);

static tl_expr parse_index_operand(tl_parser *p) {
  tl_analyzer *analyzer = p->module->analyzer;
  uint32_t place = tl_here(p);
  tl_expr args[3] = {{0}};
  tl_sign sign = tl_at(p, "not") ? TL_SIGN_NOT : TL_SIGN_NEG;
  if (p->token.kind == TL_TOKEN_INTEGER || (tl_at(p, "-") && tl_peek(p).kind == TL_TOKEN_INTEGER)) {
    return tl_int(analyzer, tl_parse_integer(p));
  }
  if (tl_accept(p, "true") || tl_accept(p, "True")) return tl_bool(analyzer, true);
  if (tl_accept(p, "false") || tl_accept(p, "False")) return tl_bool(analyzer, false);
  if (tl_accept(p, "-") || tl_accept(p, "not")) {
    args[0] = parse_index_at(p, sign == TL_SIGN_NOT ? TL_NOT : TL_UNARY);
    return apply(p, place, sign, args);
  }
  if (tl_accept(p, "(")) {
    tl_expr inner = parse_index_at(p, TL_OR);
    tl_expect(p, ")");
    return inner;
  }
  if (!tl_is_name(p->token)) tl_expected(p, "a dimension");
  if (!tl_token_is(tl_peek(p), "(") || !tl_function_sign(p->token, &sign)) return parse_dim_name(p);
  tl_advance(p);
  for (size_t i = 0; i < tl_sign_row(sign)->arity; i++) {
    tl_expect(p, i ? "," : "(");
    args[i] = parse_index_at(p, TL_OR);
  }
  args[0] = apply(p, place, sign, args);
  while ((sign == TL_SIGN_MIN || sign == TL_SIGN_MAX) && tl_accept(p, ",")) {
    args[1] = parse_index_at(p, TL_OR);
    args[0] = apply(p, place, sign, args);
  }
  tl_expect(p, ")");
  return args[0];
}

static tl_expr parse_index_at(tl_parser *p, tl_level level) {
  tl_nest(p);
  tl_expr left = parse_index_operand(p), compared = {0};
  tl_sign sign;
  tl_level found;
  while (tl_binary_sign(p->token, &sign, &found) && found >= level) {
    uint32_t place = tl_here(p);
    tl_advance(p);
    tl_expr right = parse_index_at(p, found + 1);
    bool chains = found == TL_COMPARISON && compared.index;
    tl_expr result = apply(p, place, sign, (tl_expr[3]){chains ? compared : left, right});
    left = chains ? tl_and(p->module->analyzer, left, result) : result;
    compared = found == TL_COMPARISON ? right : (tl_expr){0};
  }
  p->depth--;
  return left;
}

static uint32_t depth_of(tl_parser *p, tl_expr expr) {
  tl_analyzer *analyzer = p->module->analyzer;
  size_t first = p->exprs.count;
  tl_map depths = {0};
  uint32_t depth = 0;
  tl_subterms(analyzer, expr, &p->exprs);
  for (size_t i = first; i < p->exprs.count; i++) {
    depth = 0;
    for (int k = 0; k < tl_arity(analyzer, p->exprs.items[i]); k++) {
      uint32_t below = tl_map_get(&depths, tl_arg(analyzer, p->exprs.items[i], k).index);
      if (below >= depth) depth = below + 1;
    }
    tl_map_put(p->context, &depths, p->exprs.items[i].index, depth);
  }
  p->exprs.count = first;
  tl_map_free(p->context, &depths);
  return depth;
}

/* A chain of signs is one expression here, and not a row of ops, so walks recurse along it. */
static tl_expr parse_whole_index(tl_parser *p, tl_level level) {
  enum { LONGEST_CHAIN = 2 * TL_LONGEST_SIZE };
  uint32_t place = tl_here(p);
  tl_expr expr = parse_index_at(p, level);
  if (tl_written_size(p->module->analyzer, expr) > LONGEST_CHAIN &&
      depth_of(p, expr) > LONGEST_CHAIN) {
    tl_syntax_error(p, place, "this chain of signs is too long; the limit is %d", LONGEST_CHAIN);
  }
  return expr;
}

tl_expr tl_parse_index(tl_parser *p) { return parse_whole_index(p, TL_OR); }

tl_expr tl_parse_condition(tl_parser *p) {
  uint32_t place = tl_here(p);
  return as_operand(p, place, tl_parse_index(p), true);
}

static tl_expr parse_dim(tl_parser *p) {
  uint32_t place = tl_here(p);
  if (!tl_accept(p, "?")) return as_operand(p, place, tl_parse_index(p), false);
  return p->names_unknown_dims ? new_dim_parameter(p) : (tl_expr){0};
}

static const tl_type *parse_dims(tl_parser *p, const char *close) {
  size_t first = p->exprs.count;
  for (size_t i = 0; tl_next_item(p, i, close); i++) {
    if (i == TL_MAX_RANK) tl_syntax_error(p, tl_here(p), "the rank is above %d", TL_MAX_RANK);
    TL_PUSH(p->context, &p->exprs, parse_dim(p));
  }
  size_t count = p->exprs.count - first;
  p->exprs.count = first;
  return tl_shape_type(p->module, p->exprs.items + first, count);
}

static const tl_type *tensor_of(tl_parser *p, const tl_type *element, const tl_type *shape) {
  if (element->kind == TL_TYPE_BOOL) element = tl_element_type(TL_BOOL);
  return tl_tensor_of(p->module, element, shape);
}

/* Whether a type starts here, and not an index expression. */
static bool starts_type(tl_parser *p) {
  tl_token token = p->token;
  for (int depth = 0; depth <= TL_MAX_NESTING && tl_token_is(token, "("); depth++) {
    token = tl_lex_after(token, p->end);
  }
  tl_token next = tl_lex_after(token, p->end);
  if (tl_dtype_named(token) || tl_token_is(token, "int") || tl_token_is(token, "fn") ||
      tl_token_is(token, "forall") || tl_token_is(token, ")")) {
    return true;
  }
  if (!tl_is_name(token)) return false;
  tl_value value = tl_symbol_for(p, token)->value;
  return tl_token_is(next, "[") || tl_sort_of(p->module, value) != TL_SORT_DIM;
}

static const tl_type *parse_sorted(tl_parser *p, tl_sort sort);

static const tl_type *parse_tensor(tl_parser *p) {
  tl_expect(p, "[");
  const tl_type *element = parse_sorted(p, TL_SORT_DTYPE);
  tl_expect(p, ",");
  const tl_type *shape = tl_accept(p, "(") ? parse_dims(p, ")") : parse_sorted(p, TL_SORT_SHAPE);
  tl_expect(p, "]");
  return tensor_of(p, element, shape);
}

/* After `(`. A lone type in parentheses is that type, unless a comma follows. */
static const tl_type *parse_tuple(tl_parser *p, bool always) {
  size_t first = p->types.count;
  for (size_t i = 0; tl_next_item(p, i, ")"); i++) {
    TL_PUSH(p->context, &p->types, tl_parse_type(p));
    if (!i && !always && tl_accept(p, ")")) return TL_POP(&p->types);
  }
  size_t count = p->types.count - first;
  p->types.count = first;
  return tl_tuple_type(p->module, p->types.items + first, count);
}

/* What a function or a reference will see is not known when a definition is entered, so a `?` in
 * there stays unknown. */
static const tl_type *parse_function_or_ref(tl_parser *p, bool is_function) {
  bool outer = p->names_unknown_dims;
  p->names_unknown_dims = false;
  tl_expect(p, is_function ? "(" : "[");
  const tl_type *type = is_function ? parse_tuple(p, true) : tl_parse_type(p);
  tl_expect(p, is_function ? "->" : "]");
  type = is_function ? tl_function_type(p->module, type->items, type->count, tl_parse_type(p))
                     : tl_ref_type(p->module, type);
  p->names_unknown_dims = outer;
  return type;
}

/* Empty brackets say that it holds nothing. */
static const tl_type *parse_collection(tl_parser *p, tl_type_kind kind) {
  bool outer = p->names_unknown_dims;
  p->names_unknown_dims = false;
  tl_expect(p, "[");
  const tl_type *item = tl_token_is(p->token, "]") ? NULL : tl_parse_type(p);
  if (item && (item->kind != TL_TYPE_TENSOR || item->element || item->shape))
    tl_expected(p, "a tensor's type, spelled out, before this");
  tl_expect(p, "]");
  p->names_unknown_dims = outer;
  return tl_collection_type(p->module, kind, item);
}

void tl_parse_generics(tl_parser *p, tl_region region) {
  tl_expect(p, "<");
  for (size_t i = 0; tl_next_item(p, i, ">"); i++) {
    tl_token name = tl_expect_name(p);
    tl_expect(p, ":");
    tl_sort sort = TL_SORT_TYPE;
    while (!tl_accept(p, tl_sort_name(sort))) {
      if (sort++ == TL_SORT_DIM) tl_expected(p, "a kind: type, dtype, shape or dim");
    }
    tl_value generic = region.index ? tl_add_param(p->module, region) : tl_new_variable(p->module);
    tl_set_type(p->module, generic, tl_sort_type(sort));
    tl_name_value(p, name, generic);
    tl_bind_name(p, name, generic);
    if (sort == TL_SORT_DIM) tl_variable_for(p->module, generic);
    TL_PUSH(p->context, &p->values, generic);
  }
}

static const tl_type *parse_forall(tl_parser *p) {
  size_t first = p->values.count, scope = p->shadowed.count;
  tl_new_dims outer = p->new_dims;
  p->new_dims = TL_NAMES_NOTHING;
  tl_parse_generics(p, (tl_region){0});
  const tl_type *body = tl_parse_type(p);
  p->new_dims = outer;
  tl_close_scope(p, scope);
  size_t count = p->values.count - first;
  p->values.count = first;
  return tl_forall_type(p->module, p->values.items + first, count, body);
}

/* `sort` is the kind that a free variable has if it is first seen here. */
static const tl_type *parse_form(tl_parser *p, tl_sort sort) {
  if (tl_accept(p, "int")) return &tl_int_type;
  if (tl_accept(p, "?")) return &tl_hole_type;
  if (tl_accept(p, "(")) return parse_tuple(p, false);
  if (tl_accept(p, "fn")) return parse_function_or_ref(p, true);
  if (tl_accept(p, "forall")) return parse_forall(p);
  bool has_brackets = tl_token_is(tl_peek(p), "[");
  if (!tl_is_name(p->token)) tl_expected(p, "a type");
  if (has_brackets && tl_sort_of(p->module, tl_symbol_for(p, p->token)->value) != TL_SORT_DTYPE) {
    if (tl_accept(p, "sequence")) return parse_collection(p, TL_TYPE_SEQUENCE);
    if (tl_accept(p, "optional")) return parse_collection(p, TL_TYPE_OPTIONAL);
  }
  if (has_brackets && tl_accept(p, "ref")) return parse_function_or_ref(p, false);
  if (has_brackets && tl_accept(p, "Tensor")) return parse_tensor(p);
  if (has_brackets && tl_accept(p, "shape") && tl_accept(p, "[")) return parse_dims(p, "]");
  tl_token name = tl_advance(p);
  tl_dtype dtype = tl_dtype_named(name);
  const tl_type *kind = tl_sort_type(has_brackets ? TL_SORT_DTYPE : sort);
  const tl_type *type = dtype == TL_BOOL ? &tl_bool_type
                        : dtype          ? tl_element_type(dtype)
                                         : tl_variable_type(p->module, tl_look_up(p, name, kind));
  return tl_accept(p, "[") ? tensor_of(p, type, parse_dims(p, "]")) : type;
}

static const tl_type *parse_sorted(tl_parser *p, tl_sort sort) {
  tl_nest(p);
  const tl_type *type = parse_form(p, sort);
  p->depth--;
  return type;
}

const tl_type *tl_parse_type(tl_parser *p) { return parse_sorted(p, TL_SORT_TYPE); }

void tl_parse_instantiation(tl_parser *p) {
  tl_expect(p, "<");
  for (size_t i = 0; tl_next_item(p, i, ">"); i++) {
    if (starts_type(p)) {
      TL_PUSH(p->context, &p->types, tl_parse_type(p));
    } else {
      uint32_t place = tl_here(p);
      TL_PUSH(p->context, &p->exprs, as_operand(p, place, parse_whole_index(p, TL_SUM), false));
    }
  }
}
