/* Reads the form that can spell any op, in which a definition is printed once it has been lowered
 * to loops: `!name.variant<types>(operands, attributes)[exprs] with (parameters) { ... } ...`. */
#include "ir/regions.h"
#include "ops/primitives.h"
#include "ops/table.h"
#include "text/parser.h"

static tl_opcode parse_opcode(tl_parser *p) {
  for (tl_opcode code = TL_OP_OPERATOR; code < TL_OP_COUNT; code++) {
    if (code != TL_OP_SIGN && tl_accept(p, tl_opcode_of(code)->name)) return code;
  }
  tl_expected(p, "the name of an op");
}

static int parse_variant(tl_parser *p, tl_opcode code) {
  if (code == TL_OP_PRIMITIVE || code == TL_OP_REDUCE) {
    tl_expect(p, ".");
    for (tl_primitive_id id = 0; id < TL_PRIMITIVE_COUNT; id++) {
      if (tl_accept(p, tl_primitive_row(id)->name)) return (int)id;
    }
    tl_expected(p, "the name of a primitive");
  }
  if (code == TL_OP_OPERATOR) {
    tl_operator_id id;
    tl_expect(p, ".");
    if (!tl_find_any_operator(tl_symbol_for(p, p->token)->name, &id)) tl_expected(p, "an operator");
    tl_advance(p);
    return (int)id;
  }
  return tl_accept(p, ".") ? (int)(tl_parse_integer(p) & INT32_MAX) : 0;
}

static tl_region parse_region(tl_parser *p) {
  tl_region region = tl_new_region(p->module);
  size_t scope = p->shadowed.count;
  tl_expect(p, "(");
  for (size_t i = 0; tl_next_item(p, i, ")"); i++) {
    tl_value param = tl_add_param(p->module, region);
    tl_bind_name(p, tl_parse_binder(p, param), param);
  }
  tl_parse_body(p, region, SIZE_MAX);
  tl_close_scope(p, scope);
  return region;
}

tl_parsed tl_parse_lowered_op(tl_parser *p) {
  uint32_t place = tl_here(p);
  size_t values = p->values.count, exprs = p->exprs.count, attrs = p->attrs.count;
  /* The `!` is one byte. */
  bool is_bound = p->token.start - 1 == p->let_start;
  tl_op_parts parts = {parse_opcode(p),
                       .result_count = is_bound ? p->let_count + !p->let_count : 0};
  parts.variant = parse_variant(p, parts.code);
  if (tl_accept(p, ".")) parts.version = (int)(tl_parse_integer(p) & INT32_MAX);
  size_t types = p->types.count;
  if (tl_accept(p, "<")) {
    for (size_t i = 0; tl_next_item(p, i, ">"); i++)
      TL_PUSH(p->context, &p->types, tl_parse_type(p));
  }
  tl_expect(p, "(");
  for (size_t i = 0; tl_next_item(p, i, ")"); i++) {
    if (tl_token_is(tl_peek(p), "=")) {
      tl_parse_attr(p, attrs);
    } else {
      TL_PUSH(p->context, &p->values,
              tl_accept(p, "_") ? (tl_value){0} : tl_look_up(p, tl_expect_name(p), NULL));
    }
  }
  if (tl_accept(p, "[")) {
    for (size_t i = 0; tl_next_item(p, i, "]"); i++)
      TL_PUSH(p->context, &p->exprs, tl_parse_index(p));
  }
  TL_LIST(tl_region) regions = {0};
  while (tl_accept(p, "with")) TL_PUSH(p->context, &regions, parse_region(p));
  parts.regions = regions.items;
  parts.region_count = regions.count;
  parts.exprs = p->exprs.items + exprs;
  parts.expr_count = p->exprs.count - exprs;
  parts.attrs = p->attrs.items + attrs;
  parts.attr_count = p->attrs.count - attrs;
  parts.types = p->types.items + types;
  parts.type_count = p->types.count - types;
  p->types.count = types;
  p->exprs.count = exprs;
  p->attrs.count = attrs;
  tl_op op = tl_add_op_on_stack(p, place, parts, values);
  TL_LIST_FREE(p->context, &regions);
  return tl_results_of(p, op);
}
