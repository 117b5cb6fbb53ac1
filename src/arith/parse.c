/* Parses the query syntax, which has Python's precedence.
 *
 * A function here returns none once the parse has failed. Only nesting recurses, never a chain. */
#include "arith/parse.h"

#include "arith/state.h"

#include <string.h>

enum { MAX_NESTING = 200, MAX_NAME = 1024 };

typedef struct {
  tl_analyzer *analyzer;
  const char *start, *at; /* `at` is always at a token or the end */
  tl_expr (*lookup)(void *user, const char *name);
  void *user;
  int nesting;
} parser;

static const tl_expr none = {0};

static tl_expr parse_or(parser *in);

static bool is_digit(char c) { return c >= '0' && c <= '9'; }

/* Names may hold letters of any script. The UTF-8 blocks that begin with the bytes left out here
 * are punctuation and symbols, such as a pasted minus sign, which must not vanish into a name. */
static bool is_word(char c) {
  unsigned char byte = (unsigned char)c;
  if (byte >= 0x80) return byte != 0xc2 && byte != 0xe2 && byte != 0xef;
  return is_digit(c) || c == '_' || ((c | 32) >= 'a' && (c | 32) <= 'z');
}

static size_t word_length(const char *text) {
  size_t length = 0;
  while (is_word(text[length])) length++;
  return length;
}

/* Skips the token, and then white space, the no-break kind included. */
static void advance(parser *in, size_t length) {
  const char *at = in->at + length;
  for (;; at++) {
    if (at[0] == '\xc2' && at[1] == '\xa0') {
      at++;
    } else if (*at != ' ' && (*at < '\t' || *at > '\r')) {
      break;
    }
  }
  in->at = at;
}

static inline bool accept(parser *in, const char *token) {
  size_t length = 0;
  for (; token[length]; length++) {
    if (in->at[length] != token[length]) return false;
  }
  if (is_word(token[0]) && is_word(in->at[length])) return false;
  advance(in, length);
  return true;
}

/* Counts characters, not bytes. */
static size_t column(const parser *in, const char *place) {
  size_t count = 1;
  for (const char *at = in->start; at < place; at++) count += (*at & 0xc0) != 0x80;
  return count;
}

static tl_expr fail(const parser *in, const char *place, const char *cause) {
  tl_fail(in->analyzer->context, "column %zu: %s", column(in, place), cause);
  return none;
}

/* How much of the word or character at `place` to quote, in whole characters. */
static int quoted_length(const char *place) {
  int length = 1;
  while (length < 40 && is_word(place[0]) && is_word(place[length])) length++;
  while (length < 44 && (place[length] & 0xc0) == 0x80) length++;
  return length;
}

static tl_expr fail_on_word(const parser *in, const char *place, const char *cause) {
  tl_fail(in->analyzer->context, "column %zu: %s '%.*s'", column(in, place), cause,
          quoted_length(place), place);
  return none;
}

static tl_expr expected(const parser *in, const char *what) {
  tl_context *context = in->analyzer->context;
  size_t at = column(in, in->at);
  if (in->at[0] == '/' && in->at[1] != '/') return fail(in, in->at, "division is written '//'");
  if ((unsigned char)*in->at < ' ') {
    tl_fail(context, "column %zu: expected %s, found %s", at, what,
            *in->at ? "a control character" : "the end");
  } else {
    tl_fail(context, "column %zu: expected %s, found '%.*s'", at, what, quoted_length(in->at),
            in->at);
  }
  return none;
}

/* Passes on `expr`, which began at `place`, if it has the wanted type. */
static tl_expr typed(const parser *in, const char *place, tl_expr expr, bool condition) {
  if (!expr.index || tl_is_condition(in->analyzer, expr) == condition) return expr;
  return fail(in, place,
              condition ? "expected a condition, found an integer"
                        : "expected an integer, found a condition");
}

static tl_expr operand(parser *in, tl_expr (*parse)(parser *), bool condition) {
  const char *place = in->at;
  return typed(in, place, parse(in), condition);
}

static tl_expr nested(parser *in, tl_expr (*parse)(parser *)) {
  if (in->nesting == MAX_NESTING) return fail(in, in->at, "nested more than 200 deep");
  in->nesting++;
  tl_expr expr = parse(in);
  in->nesting--;
  return expr;
}

/* A literal past 64 bits becomes a sum of products of literals that fit. */
static tl_expr parse_number(parser *in, int64_t sign) {
  tl_analyzer *analyzer = in->analyzer;
  size_t length = word_length(in->at);
  tl_expr number = none;
  int64_t chunk = 0, scale = 1;
  for (size_t i = 0; i < length; i++) {
    if (!is_digit(in->at[i])) return fail_on_word(in, in->at, "malformed number");
    chunk = chunk * 10 + sign * (in->at[i] - '0');
    scale *= 10;
    if (i + 1 < length && scale < 1000000000000000000) continue;
    tl_expr low = tl_int(analyzer, chunk);
    if (number.index) number = tl_mul(analyzer, number, tl_int(analyzer, scale));
    number = number.index ? tl_add(analyzer, number, low) : low;
    chunk = 0;
    scale = 1;
  }
  advance(in, length);
  return number;
}

static tl_expr build_abs(tl_analyzer *analyzer, const tl_expr *args) {
  return tl_max(analyzer, args[0], tl_sub(analyzer, tl_int(analyzer, 0), args[0]));
}

static tl_expr build_ceildiv(tl_analyzer *analyzer, const tl_expr *args) {
  return tl_ceildiv(analyzer, args[0], args[1]);
}

typedef struct {
  const char *name;
  int arity;
  tl_expr_kind kind;
  tl_expr (*build)(tl_analyzer *analyzer, const tl_expr *args); /* if it has no kind of its own */
} function;

static const function functions[] = {
    {"min", 2, TL_EXPR_MIN, NULL},
    {"max", 2, TL_EXPR_MAX, NULL},
    {"select", 3, TL_EXPR_SELECT, NULL},
    {"truncdiv", 2, TL_EXPR_TRUNCDIV, NULL},
    {"truncmod", 2, TL_EXPR_TRUNCMOD, NULL},
    {"abs", 1, TL_EXPR_MAX, build_abs},
    {"ceildiv", 2, TL_EXPR_DIV, build_ceildiv},
};

static tl_expr parse_call(parser *in, const function *callee) {
  if (!accept(in, "(")) return expected(in, "'('");
  tl_expr args[3] = {{0}};
  for (int i = 0; i < callee->arity; i++) {
    if (i && !accept(in, ",")) return expected(in, "','");
    const char *place = in->at;
    args[i] = nested(in, parse_or);
    if (callee->kind != TL_EXPR_SELECT) {
      args[i] = typed(in, place, args[i], false);
    } else if (i != 1) {
      args[i] = typed(in, place, args[i], !i || tl_is_condition(in->analyzer, args[1]));
    }
    if (!args[i].index) return none;
  }
  if (!accept(in, ")")) return expected(in, "')'");
  if (callee->build) return callee->build(in->analyzer, args);
  return tl_build_expr(in->analyzer, callee->kind, args);
}

static bool at_keyword(const parser *in) {
  parser ahead = *in;
  return accept(&ahead, "and") || accept(&ahead, "or") || accept(&ahead, "not") ||
         accept(&ahead, "given");
}

static tl_expr parse_variable(parser *in) {
  const char *place = in->at;
  size_t length = word_length(place);
  if (!length || at_keyword(in)) return expected(in, "an operand");
  if (length > MAX_NAME) return fail(in, place, "a name is longer than 1024 bytes");
  char name[MAX_NAME + 1];
  memcpy(name, place, length);
  name[length] = '\0';
  advance(in, length);
  if (*in->at == '(') return fail_on_word(in, place, "unknown function");
  tl_expr var = in->lookup(in->user, name);
  return var.index ? var : fail_on_word(in, place, "unknown variable");
}

static tl_expr parse_unary(parser *in) {
  if (is_digit(*in->at)) return parse_number(in, 1);
  if (accept(in, "(")) {
    tl_expr inner = nested(in, parse_or);
    return !inner.index || accept(in, ")") ? inner : expected(in, "')'");
  }
  if (accept(in, "-")) {
    if (is_digit(*in->at)) return parse_number(in, -1);
    const char *place = in->at;
    tl_expr inner = typed(in, place, nested(in, parse_unary), false);
    return inner.index ? tl_sub(in->analyzer, tl_int(in->analyzer, 0), inner) : none;
  }
  if (accept(in, "True")) return tl_bool(in->analyzer, true);
  if (accept(in, "False")) return tl_bool(in->analyzer, false);
  for (size_t i = 0; i < TL_COUNT(functions); i++) {
    if (accept(in, functions[i].name)) return parse_call(in, &functions[i]);
  }
  return parse_variable(in);
}

typedef struct {
  const char *token; /* NULL ends a list */
  tl_expr_kind kind;
  bool swapped;
} infix;

static inline const infix *accept_infix(parser *in, const infix *list) {
  while (list->token && !accept(in, list->token)) list++;
  return list->token ? list : NULL;
}

static inline tl_expr parse_chain(parser *in, tl_expr (*parse)(parser *), const infix *list,
                                  bool logical) {
  const char *place = in->at;
  tl_expr left = parse(in);
  for (const infix *found; left.index && (found = accept_infix(in, list));) {
    if (!typed(in, place, left, logical).index) return none;
    tl_expr args[] = {left, operand(in, parse, logical)};
    left = args[1].index ? tl_build_expr(in->analyzer, found->kind, args) : none;
  }
  return left;
}

static tl_expr parse_product(parser *in) {
  static const infix list[] = {
      {"*", TL_EXPR_MUL, false}, {"//", TL_EXPR_DIV, false}, {"%", TL_EXPR_MOD, false}, {0}};
  return parse_chain(in, parse_unary, list, false);
}

static tl_expr parse_sum(parser *in) {
  static const infix list[] = {{"+", TL_EXPR_ADD, false}, {"-", TL_EXPR_SUB, false}, {0}};
  return parse_chain(in, parse_product, list, false);
}

/* `a < b < c` is `a < b and b < c`. */
static tl_expr parse_comparison(parser *in) {
  static const infix list[] = {{"<=", TL_EXPR_LE, false},
                               {"<", TL_EXPR_LT, false},
                               {">=", TL_EXPR_LE, true},
                               {">", TL_EXPR_LT, true},
                               {"==", TL_EXPR_EQ, false},
                               {"!=", TL_EXPR_NE, false},
                               {0}};
  const char *place = in->at;
  tl_expr left = parse_sum(in), all = none;
  for (const infix *found; left.index && (found = accept_infix(in, list));) {
    if (!typed(in, place, left, false).index) return none;
    tl_expr right = operand(in, parse_sum, false);
    if (!right.index) return none;
    tl_expr args[] = {found->swapped ? right : left, found->swapped ? left : right};
    tl_expr link = tl_build_expr(in->analyzer, found->kind, args);
    all = all.index ? tl_and(in->analyzer, all, link) : link;
    left = right;
  }
  return all.index ? all : left;
}

static tl_expr parse_not(parser *in) {
  if (!accept(in, "not")) return parse_comparison(in);
  const char *place = in->at;
  tl_expr inner = typed(in, place, nested(in, parse_not), true);
  return inner.index ? tl_not(in->analyzer, inner) : none;
}

static tl_expr parse_and(parser *in) {
  static const infix list[] = {{"and", TL_EXPR_AND, false}, {0}};
  return parse_chain(in, parse_not, list, true);
}

static tl_expr parse_or(parser *in) {
  static const infix list[] = {{"or", TL_EXPR_OR, false}, {0}};
  return parse_chain(in, parse_and, list, true);
}

bool tl_parse_query(tl_analyzer *analyzer, const char *text,
                    tl_expr (*lookup)(void *user, const char *name), void *user, tl_expr *out_expr,
                    tl_expr *out_given) {
  parser in = {analyzer, text, text, lookup, user, 0};
  advance(&in, 0);
  tl_expr expr = parse_or(&in);
  if (!expr.index) return false;
  if (out_given) {
    *out_given = accept(&in, "given") ? operand(&in, parse_or, true) : tl_bool(analyzer, true);
    if (!out_given->index) return false;
  }
  *out_expr = *in.at ? expected(&in, "an operator") : expr;
  return out_expr->index != 0;
}

bool tl_parse_expr(tl_analyzer *analyzer, const char *text,
                   tl_expr (*lookup)(void *user, const char *name), void *user, tl_expr *out_expr) {
  return tl_parse_query(analyzer, text, lookup, user, out_expr, NULL);
}
