/* Reads a file: its opening lines, and then definitions, a bare block or a type. */
#include "text/parse.h"

#include "ir/annotations.h"
#include "ir/function.h"
#include "text/parser.h"

enum { MOST_BYTES = 1 << 30 };

static void parse_weights_line(tl_parser *p, const char *path) {
  uint32_t place = tl_here(p);
  const char *name = tl_parse_string(p), *slash = strrchr(path, '/');
  if (strchr(name, '/')) tl_syntax_error(p, place, "the weight file must be in this file's folder");
  int folder = slash ? (int)(slash - path) + 1 : 0;
  p->weights =
      tl_map_file(p->context, tl_arena_format(&p->module->arena, "%.*s%s", folder, path, name));
  if (!p->weights) tl_syntax_error(p, place, "%s", tl_context_error(p->context));
}

static void parse_opening(tl_parser *p, const char *path) {
  if (tl_at(p, "tenlo") && tl_peek(p).kind == TL_TOKEN_INTEGER) {
    tl_advance(p);
    uint32_t place = tl_here(p);
    if (tl_parse_integer(p) != TL_TEXT_VERSION) {
      tl_syntax_error(p, place, "unsupported version of the format; this tenlo reads version %d",
                      TL_TEXT_VERSION);
    }
    tl_accept(p, ";");
  }
  if (tl_at(p, "weights") && tl_peek(p).kind == TL_TOKEN_STRING) {
    tl_advance(p);
    parse_weights_line(p, path);
    tl_accept(p, ";");
  }
  if (tl_at(p, "module") && tl_token_is(tl_peek(p), "@")) {
    tl_advance(p);
    tl_parse_facts(p, TL_ON_OPS, TL_MODULE_ITSELF);
    tl_accept(p, ";");
  }
}

/* A definition may name one that comes later. */
static void find_definitions(tl_parser *p) {
  for (tl_token token = p->token; token.kind != TL_TOKEN_END;) {
    bool names_one = tl_token_is(token, "def");
    token = tl_lex_after(token, p->end);
    if (!names_one || !tl_is_name(token)) continue;
    tl_symbol *symbol = tl_symbol_for(p, token);
    symbol->is_global = true;
    symbol->is_quoted = token.kind == TL_TOKEN_QUOTED;
  }
}

static void parse_parameters(tl_parser *p, tl_region body) {
  tl_module *module = p->module;
  size_t first = p->values.count;
  if (tl_at(p, "<")) tl_parse_generics(p, body);
  p->generic_count = p->values.count - first;
  p->values.count = first;
  p->new_dims = TL_NAMES_PARAMETER;
  p->names_unknown_dims = true;
  tl_expect(p, "(");
  for (size_t i = 0; tl_next_item(p, i, ")"); i++) {
    uint32_t place = tl_here(p);
    tl_value param = tl_add_param(module, body);
    tl_token name = tl_parse_binder(p, param);
    if (tl_name_of(module, param) && tl_symbol_for(p, name)->value.index) {
      tl_error_at(&p->errors, place, "'%s' is bound twice in these parameters",
                  tl_name_of(module, param));
    }
    tl_bind_name(p, name, param);
    if (tl_type_of(module, param) == &tl_int_type) tl_variable_for(module, param);
  }
  p->new_dims = TL_NAMES_NOTHING;
  p->names_unknown_dims = false;
}

typedef struct {
  const tl_type *type;
  TL_LIST(const char *) names;
} result;

/* `-> T`, or `-> (name: T, ...)`, which names the outputs. */
static void parse_result(tl_parser *p, result *out) {
  if (!tl_accept(p, "->")) return;
  if (!tl_at(p, "(") || !tl_token_is(tl_lex_after(tl_peek(p), p->end), ":")) {
    out->type = tl_parse_type(p);
    return;
  }
  size_t first = p->types.count;
  tl_advance(p);
  while (tl_next_item(p, out->names.count, ")")) {
    TL_PUSH(p->context, &out->names, tl_symbol_for(p, tl_expect_name(p))->name);
    tl_expect(p, ":");
    TL_PUSH(p->context, &p->types, tl_parse_type(p));
  }
  const tl_type *const *types = p->types.items + first;
  out->type = out->names.count == 1 ? *types : tl_tuple_type(p->module, types, out->names.count);
  p->types.count = first;
}

static void parse_contract(tl_parser *p, tl_op def) {
  uint32_t place = tl_here(p);
  const char *reason =
      tl_arena_format(&p->module->arena, "the 'where' of '%s'", tl_function_name(p->module, def));
  size_t first = p->exprs.count;
  tl_conjuncts(p->module->analyzer, tl_parse_condition(p), &p->exprs);
  if (p->exprs.count - first > TL_MAX_CONDITIONS) {
    tl_syntax_error(p, place, "too many conditions; the limit is %d", TL_MAX_CONDITIONS);
  }
  for (size_t i = first; i < p->exprs.count; i++) {
    tl_add_condition(p->module, def, p->exprs.items[i], reason);
  }
  p->exprs.count = first;
}

static tl_op add_function(tl_parser *p, uint32_t place, const char *name, tl_region body) {
  if (tl_find_function(p->module, name).index) {
    tl_error_at(&p->errors, place, "'%s' is defined twice", name);
    name = tl_fresh_function_name(p->module, name);
  }
  tl_op def = tl_add_function(p->module, name, body, p->generic_count, NULL);
  p->module->ops.items[def.index].place = place;
  return def;
}

static void parse_definition(tl_parser *p) {
  tl_module *module = p->module;
  bool is_public = tl_accept(p, "pub");
  p->is_lowered = tl_accept(p, "lowered");
  tl_expect(p, "def");
  uint32_t place = tl_here(p);
  const char *name = tl_symbol_for(p, tl_expect_name(p))->name;
  tl_region body = p->region = tl_new_region(module);
  parse_parameters(p, body);
  result declared = {0};
  parse_result(p, &declared);
  tl_op def = add_function(p, place, name, body);
  if (is_public) tl_make_public(module, def);
  if (declared.type) tl_set_attr(module, def, tl_int_attr(module, "declared", 1));
  if (p->is_lowered) tl_set_attr(module, def, tl_int_attr(module, "lowered", 1));
  tl_set_types(module, def, &declared.type, declared.type != NULL);
  size_t count = declared.names.count;
  tl_set_attr(module, def, tl_strings_attr(module, "outputs", declared.names.items, count));
  TL_LIST_FREE(p->context, &declared.names);
  if (tl_accept(p, "where")) parse_contract(p, def);
  tl_parse_facts(p, TL_ON_OPS, def.index);
  tl_parse_body(p, body, count ? count : p->is_lowered ? SIZE_MAX : 1);
}

static bool at_definition(const tl_parser *p) {
  return tl_at(p, "def") || tl_at(p, "pub") ||
         (tl_at(p, "lowered") && tl_token_is(tl_peek(p), "def"));
}

static void parse_bare(tl_parser *p, const char *block_name) {
  tl_module *module = p->module;
  p->allows_free = true;
  if (tl_accept(p, "type")) {
    module->lone_type_place = tl_here(p);
    module->lone_type = tl_parse_type(p);
  } else {
    tl_region body = tl_new_region(module);
    tl_op def = add_function(p, tl_here(p), block_name, body);
    tl_set_attr(module, def, tl_int_attr(module, "block", 1));
    tl_parse_block(p, body, 1);
  }
  if (p->token.kind != TL_TOKEN_END) tl_expected(p, "the end of the text");
}

static void start_afresh(tl_parser *p) {
  tl_close_scope(p, 0);
  while (p->hidden.count) p->symbols.items[TL_POP(&p->hidden)].was_hidden = false;
  p->new_dims = TL_NAMES_NOTHING;
  p->names_unknown_dims = p->is_lowered = false;
  p->generic_count = 0;
  p->definition_number++;
  p->depth = p->braces = 0;
}

static void parse_file(tl_parser *p, const char *path, const char *block_name) {
  jmp_buf recovery;
  p->recovery = &recovery;
  if (setjmp(recovery)) {
    if (!p->definition_start || tl_enough_errors(&p->errors)) return;
    while (p->token.kind != TL_TOKEN_END &&
           (!at_definition(p) || p->token.start == p->definition_start)) {
      tl_advance(p);
    }
  } else {
    parse_opening(p, path);
    if (p->token.kind == TL_TOKEN_END) tl_expected(p, "a definition, an expression or a type");
    if (at_definition(p)) find_definitions(p);
  }
  for (start_afresh(p); at_definition(p); start_afresh(p)) {
    p->definition_start = p->token.start;
    parse_definition(p);
  }
  p->definition_start = NULL;
  if (p->token.kind != TL_TOKEN_END) parse_bare(p, block_name);
}

static void free_parser(tl_parser *p) {
  tl_dict_free(p->context, &p->symbol_numbers);
  TL_LIST_FREE(p->context, &p->symbols);
  TL_LIST_FREE(p->context, &p->shadowed);
  TL_LIST_FREE(p->context, &p->hidden);
  TL_LIST_FREE(p->context, &p->cast_dims);
  TL_LIST_FREE(p->context, &p->values);
  TL_LIST_FREE(p->context, &p->exprs);
  TL_LIST_FREE(p->context, &p->types);
  TL_LIST_FREE(p->context, &p->attrs);
  tl_text_free(&p->scratch);
}

bool tl_parse_text(tl_module *module, const char *path, const char *text, size_t size,
                   const char *block_name) {
  tl_context *context = module->context;
  if (size > MOST_BYTES - (module->source ? module->source->size : 0)) {
    return tl_fail(context, "%s: the text is too long; the limit is 1 GiB", path);
  }
  if (size >= 2 && (!memcmp(text, "\xff\xfe", 2) || !memcmp(text, "\xfe\xff", 2))) {
    return tl_fail(context, "%s: the text is in UTF-16; save it as UTF-8", path);
  }
  size_t mark = size >= 3 && !memcmp(text, "\xef\xbb\xbf", 3) ? 3 : 0;
  size_t offset = tl_add_source(module, path, size ? text + mark : "", size - mark);
  const char *start = module->source->text + offset, *end = start + size - mark;
  tl_parser p = {module,
                 context,
                 {.module = module},
                 end,
                 tl_lex(start, end),
                 start,
                 .scratch = {.context = context}};
  /* So that each stack has an address even while it is empty. */
  TL_RESERVE(context, &p.values, 1);
  TL_RESERVE(context, &p.exprs, 1);
  TL_RESERVE(context, &p.types, 1);
  TL_RESERVE(context, &p.attrs, 1);
  tl_op last = tl_last(module, module->top);
  parse_file(&p, path, block_name);
  free_parser(&p);
  if (tl_finish_errors(&p.errors)) return true;
  tl_remove_functions_after(module, last);
  return false;
}
