/* Prints expressions in the query syntax, with no more parentheses than it needs. */
#include "arith/state.h"

enum { LOOSEST, OR_LEVEL, AND_LEVEL, NOT_LEVEL, COMPARE_LEVEL, SUM_LEVEL, PRODUCT_LEVEL };

/* A function has level LOOSEST, since its operands need no parentheses. */
static const struct {
  const char *text, *mirrored;
  int level;
} operators[] = {
    [TL_EXPR_ADD] = {" + ", NULL, SUM_LEVEL},
    [TL_EXPR_SUB] = {" - ", NULL, SUM_LEVEL},
    [TL_EXPR_MUL] = {"*", NULL, PRODUCT_LEVEL},
    [TL_EXPR_DIV] = {" // ", NULL, PRODUCT_LEVEL},
    [TL_EXPR_MOD] = {" % ", NULL, PRODUCT_LEVEL},
    [TL_EXPR_TRUNCDIV] = {"truncdiv(", NULL, LOOSEST},
    [TL_EXPR_TRUNCMOD] = {"truncmod(", NULL, LOOSEST},
    [TL_EXPR_MIN] = {"min(", NULL, LOOSEST},
    [TL_EXPR_MAX] = {"max(", NULL, LOOSEST},
    [TL_EXPR_SELECT] = {"select(", NULL, LOOSEST},
    [TL_EXPR_LT] = {" < ", " > ", COMPARE_LEVEL},
    [TL_EXPR_LE] = {" <= ", " >= ", COMPARE_LEVEL},
    [TL_EXPR_EQ] = {" == ", NULL, COMPARE_LEVEL},
    [TL_EXPR_NE] = {" != ", NULL, COMPARE_LEVEL},
    [TL_EXPR_AND] = {" and ", NULL, AND_LEVEL},
    [TL_EXPR_OR] = {" or ", NULL, OR_LEVEL},
    [TL_EXPR_NOT] = {"not ", NULL, NOT_LEVEL},
};

/* What is left to print: fixed text, or an expression in a place of some level. */
typedef struct {
  const char *text;
  tl_expr expr;
  int level;
} piece;

typedef struct {
  tl_analyzer *analyzer;
  tl_text *text;
  TL_LIST(piece) pending;
} printer;

static void push_text(printer *out, const char *text) {
  TL_PUSH(out->analyzer->context, &out->pending, (piece){.text = text});
}

static void push_expr(printer *out, tl_expr expr, int level) {
  TL_PUSH(out->analyzer->context, &out->pending, (piece){.expr = expr, .level = level});
}

static void open_call(printer *out, const tl_node *node) {
  tl_text_add(out->text, operators[node->kind].text);
  for (int i = node->arity - 1; i >= 0; i--) {
    push_text(out, i == node->arity - 1 ? ")" : ", ");
    push_expr(out, node->args[i], LOOSEST);
  }
}

static void open_operator(printer *out, const tl_node *node, int place) {
  int level = operators[node->kind].level;
  if (level < place) {
    tl_text_add(out->text, "(");
    push_text(out, ")");
  }
  /* `n >= 1` reads better than `1 <= n`. */
  bool mirror =
      operators[node->kind].mirrored && tl_kind_of(out->analyzer, node->args[0]) == TL_EXPR_INT;
  push_expr(out, node->args[mirror ? 0 : node->arity - 1], level + 1);
  push_text(out, mirror ? operators[node->kind].mirrored : operators[node->kind].text);
  if (node->arity == 2) push_expr(out, node->args[mirror], level);
}

static void print_integer(tl_text *text, int64_t value) {
  char digits[20], *end = digits + sizeof digits, *at = end;
  uint64_t rest = (uint64_t)tl_magnitude(value);
  do *--at = (char)('0' + rest % 10);
  while (rest /= 10);
  if (value < 0) *--at = '-';
  tl_text_bytes(text, at, (size_t)(end - at));
}

static void print(tl_text *text, tl_analyzer *analyzer, tl_expr expr, bool asks_always,
                  const char *(*name_of)(void *user, tl_expr var), void *user) {
  printer out = {.analyzer = analyzer, .text = text};
  push_expr(&out, expr, LOOSEST);
  while (out.pending.count) {
    piece next = TL_POP(&out.pending);
    const tl_node *node = tl_node_of(analyzer, next.expr);
    if (!next.text && asks_always) next.text = name_of(user, next.expr);
    if (next.text) {
      tl_text_add(text, next.text);
    } else if (node->kind == TL_EXPR_INT) {
      print_integer(text, node->value);
    } else if (node->kind == TL_EXPR_BOOL) {
      tl_text_add(text, node->value ? "True" : "False");
    } else if (node->kind == TL_EXPR_VAR) {
      tl_text_add(text, name_of ? name_of(user, next.expr) : node->name);
    } else if (operators[node->kind].level == LOOSEST) {
      open_call(&out, node);
    } else {
      open_operator(&out, node, next.level);
    }
  }
  TL_LIST_FREE(analyzer->context, &out.pending);
}

void tl_print_expr(tl_text *text, tl_analyzer *analyzer, tl_expr expr,
                   const char *(*name_of)(void *user, tl_expr var), void *user) {
  print(text, analyzer, expr, false, name_of, user);
}

void tl_print_expr_with(tl_text *text, tl_analyzer *analyzer, tl_expr expr,
                        const char *(*text_of)(void *user, tl_expr subterm), void *user) {
  print(text, analyzer, expr, true, text_of, user);
}
