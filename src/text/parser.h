/* What the files of the parser share.
 *
 * It builds the IR as it reads, so nested expressions are flattened in the order of evaluation.
 * Scopes are lexical, and each binder is a new value. A syntax error is one jump to the enclosing
 * block, which goes on at its next statement. */
#ifndef TL_TEXT_PARSER_H
#define TL_TEXT_PARSER_H

#include "base/file.h"
#include "ir/facts.h"
#include "ir/source.h"
#include "text/lexer.h"

/* What a name means where the parser stands. */
typedef struct {
  const char *name;
  tl_value value;
  bool is_quoted;    /* where it was bound; it then hides no built-in function */
  bool is_global;    /* the text defines a function of that name */
  uint32_t bound_in; /* the number of the last definition that bound it */
  bool was_hidden;   /* it was local to a dataflow block of this definition */
} tl_symbol;

typedef struct {
  uint32_t symbol;
  tl_value value;
  bool is_quoted;
} tl_shadowed;

/* What a dimension's name does if nothing binds it. */
typedef enum { TL_NAMES_NOTHING, TL_NAMES_PARAMETER, TL_NAMES_RESULT } tl_new_dims;

typedef struct {
  tl_module *module;
  tl_context *context;
  tl_errors errors;
  const char *end;
  tl_token token;
  const char *after_previous, *definition_start, *statement_start;
  jmp_buf *recovery;
  int depth, braces;

  tl_dict symbol_numbers;
  TL_LIST(tl_symbol) symbols;
  const char *last_name; /* most names are looked up several times in a row */
  uint32_t last_symbol, definition_number;
  TL_LIST(tl_shadowed) shadowed;
  TL_LIST(uint32_t) hidden;
  bool allows_free, is_lowered;

  tl_region region; /* where new ops go */
  tl_new_dims new_dims;
  bool names_unknown_dims;
  size_t generic_count;
  tl_value_list cast_dims;

  /* The `let` whose value is being read: its first token, its pattern's size, and its one name. */
  const char *let_start;
  size_t let_count;
  tl_token let_name;

  /* Stacks for lists that are being read. Each reader pops what it pushed. */
  tl_value_list values;
  tl_expr_list exprs;
  TL_LIST(const tl_type *) types;
  TL_LIST(tl_attr) attrs;
  tl_text scratch;

  const tl_bytes *weights;
} tl_parser;

/* What an expression gave. With none of the three it is unit. Only what is needed becomes an op. */
typedef struct {
  tl_value value;
  tl_expr literal; /* or an int or a bool */
  tl_op several;   /* or all results of an op that has not just one */
  uint32_t place;
} tl_parsed;

/* parser.c: tokens, errors and names. */

uint32_t tl_here(const tl_parser *p);
tl_token tl_advance(tl_parser *p);
static inline tl_token tl_peek(const tl_parser *p) { return tl_lex_after(p->token, p->end); }
static inline bool tl_at(const tl_parser *p, const char *text) {
  return tl_token_is(p->token, text);
}
static inline bool tl_accept(tl_parser *p, const char *text) {
  if (!tl_at(p, text)) return false;
  tl_advance(p);
  return true;
}
void tl_expect(tl_parser *p, const char *text);
/* Drives a list: `for (size_t i = 0; tl_next_item(p, i, ")"); i++)`. It takes the commas and the
 * closing mark. */
bool tl_next_item(tl_parser *p, size_t position, const char *close);
_Noreturn void tl_syntax_error(tl_parser *p, uint32_t place, const char *format, ...) TL_PRINTF(3);
_Noreturn void tl_expected(tl_parser *p, const char *what);
/* Counts a level of nesting; `p->depth--` ends it. */
void tl_nest(tl_parser *p);
const char *tl_parse_string(tl_parser *p);
int64_t tl_parse_integer(tl_parser *p);
/* The element type that a token names, or 0. */
tl_dtype tl_dtype_named(tl_token token);

bool tl_is_name(tl_token token);
tl_token tl_expect_name(tl_parser *p);
/* Valid until the next call. */
tl_symbol *tl_symbol_for(tl_parser *p, tl_token name);
/* Gives a value a name and that one's place. */
void tl_name_value(tl_parser *p, tl_token name, tl_value value);
/* Makes a name mean a value until the scope closes. */
void tl_bind_name(tl_parser *p, tl_token name, tl_value value);
void tl_close_scope(tl_parser *p, size_t shadowed_count);
/* What a name means. A new one is a free variable of `type`, or an error where none is allowed. */
tl_value tl_look_up(tl_parser *p, tl_token name, const tl_type *type);

/* parse_type.c */

const tl_type *tl_parse_type(tl_parser *p);
/* An index expression as it stands in a type or a contract, which makes no ops. */
tl_expr tl_parse_index(tl_parser *p);
tl_expr tl_parse_condition(tl_parser *p);
/* `<T: dtype, ...>`, as parameters of the region or else as bare variables, onto `values`. */
void tl_parse_generics(tl_parser *p, tl_region region);
/* `<f32, n + 1>`, onto `types` and `exprs`. */
void tl_parse_instantiation(tl_parser *p);
/* The sign of two operands that the token is, if it binds as tightly as `level`. */
typedef enum { TL_OR, TL_AND, TL_NOT, TL_COMPARISON, TL_SUM, TL_PRODUCT, TL_UNARY } tl_level;
bool tl_binary_sign(tl_token token, tl_sign *out_sign, tl_level *out_level);
/* The sign that is written as a function of that name. */
bool tl_function_sign(tl_token token, tl_sign *out_sign);

/* parse_constant.c */

/* Whether a tensor literal starts here. */
bool tl_at_tensor(tl_parser *p);
/* Not yet placed. */
tl_op tl_parse_constant(tl_parser *p);
/* `name=value`, onto `attrs`, which holds this op's from `first` on. */
void tl_parse_attr(tl_parser *p, size_t first);
/* Any number of `@key(...)`. */
void tl_parse_facts(tl_parser *p, tl_fact_anchor anchor, uint32_t id);

/* parse_expr.c */

tl_op tl_add_op(tl_parser *p, uint32_t place, tl_op_parts parts);
/* The same, with the operands that `values` holds from `first` on, which it pops. */
tl_op tl_add_op_on_stack(tl_parser *p, uint32_t place, tl_op_parts parts, size_t first);
tl_parsed tl_results_of(const tl_parser *p, tl_op op);
tl_value tl_as_value(tl_parser *p, tl_parsed parsed);
tl_expr tl_as_index(tl_parser *p, tl_parsed parsed, bool is_condition);
tl_parsed tl_parse_expression(tl_parser *p);

/* parse_call.c: what a name followed by arguments does. */

bool tl_is_built_in(const char *name);
/* Whether the name means something of the user's where the parser stands. */
bool tl_hides_built_in(tl_parser *p, tl_token name);
/* Starts at a name. */
tl_parsed tl_parse_named(tl_parser *p);
tl_parsed tl_parse_application(tl_parser *p, tl_parsed callee);

/* parse_block.c */

/* `name @facts: type`, for a value that exists. It does not bind the name. */
tl_token tl_parse_binder(tl_parser *p, tl_value value);
/* Statements up to `}` or the end, into `p->region`. */
tl_parsed tl_parse_statements(tl_parser *p);
/* The same, as the region's ops and its `count` yields; SIZE_MAX takes as many as there are. */
void tl_parse_block(tl_parser *p, tl_region region, size_t count);
/* The same in braces. */
void tl_parse_body(tl_parser *p, tl_region region, size_t count);
/* Start at their keywords. */
tl_parsed tl_parse_if(tl_parser *p);
tl_parsed tl_parse_for(tl_parser *p);
tl_parsed tl_parse_while(tl_parser *p);
tl_parsed tl_parse_closure(tl_parser *p);

/* parse_lowered.c: an op in the form that can spell any, after its `!`. */
tl_parsed tl_parse_lowered_op(tl_parser *p);

#endif
