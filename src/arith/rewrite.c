/* The rewriting view: a matcher for the rules of rules.txt.
 *
 * The rules are parsed into an Analyzer of their own, so that they outlast a reset of the one that
 * uses them. A wildcard is a variable there, whose tag is its place in a match. */
#include "arith/views.h"

#include <assert.h>
#include <string.h>

enum { MAX_WILDCARDS = 8, MAX_PATTERN = 32, MAX_LINE = 256, MAX_STEPS = 16 };

/* The bytes of rules.txt, which the build embeds. */
extern const unsigned char tl_rules_text[];

typedef struct {
  const tl_node *pattern, *replacement, *guard;
} rule;

struct tl_rules {
  tl_analyzer *store;
  TL_LIST(rule) by_kind[TL_EXPR_NOT + 1];
  tl_expr wildcards[MAX_WILDCARDS]; /* of the rule being read */
  uint32_t wildcard_count;
};

static tl_expr find_wildcard(void *user, const char *name) {
  struct tl_rules *rules = user;
  for (uint32_t i = 0; i < rules->wildcard_count; i++) {
    if (!strcmp(tl_var_name(rules->store, rules->wildcards[i]), name)) return rules->wildcards[i];
  }
  assert(rules->wildcard_count < MAX_WILDCARDS);
  uint32_t place = rules->wildcard_count++;
  return rules->wildcards[place] = tl_var(rules->store, name, place);
}

static const tl_node *read_part(struct tl_rules *rules, const char *text) {
  tl_expr expr = {0};
  tl_parse_expr(rules->store, text, find_wildcard, rules, &expr);
  assert(expr.index && "a malformed rule");
  return tl_node_of(rules->store, expr);
}

static void read_rule(struct tl_rules *rules, char *line) {
  char *arrow = strstr(line, "->"), *guard = strstr(line, " if ");
  assert(arrow);
  *arrow = '\0';
  if (guard) *guard = '\0';
  rules->wildcard_count = 0;
  rule read = {.pattern = read_part(rules, line)};
  read.replacement = read_part(rules, arrow + strlen("->"));
  read.guard = guard ? read_part(rules, guard + strlen(" if ")) : NULL;
  assert(read.pattern->size < MAX_PATTERN / 3);
  TL_PUSH(rules->store->context, &rules->by_kind[read.pattern->kind], read);
}

static struct tl_rules *read_rules(tl_context *context) {
  struct tl_rules *rules = tl_alloc(context, 1, sizeof *rules);
  rules->store = tl_new_analyzer(context);
  for (const char *at = (const char *)tl_rules_text; *at; at += strspn(at, " \r\n")) {
    size_t length = strcspn(at, "\r\n");
    char line[MAX_LINE] = "";
    assert(length < MAX_LINE);
    if (*at != '#') read_rule(rules, memcpy(line, at, length));
    at += length;
  }
  return rules;
}

void tl_free_rules(tl_analyzer *analyzer) {
  struct tl_rules *rules = analyzer->rules;
  if (!rules) return;
  for (size_t i = 0; i < TL_COUNT(rules->by_kind); i++) {
    TL_LIST_FREE(analyzer->context, &rules->by_kind[i]);
  }
  tl_free_analyzer(rules->store);
  tl_free(analyzer->context, rules);
}

/* What is left to match: a list on the C stack, so that backtracking is just returning. */
typedef struct goal {
  const tl_node *pattern, *subject;
  const struct goal *next;
} goal;

typedef struct {
  tl_analyzer *analyzer;
  const rule *rule;
  const tl_node *subject;
  tl_expr bound[MAX_WILDCARDS], result;
} match;

static const tl_node *pattern_arg(const match *attempt, const tl_node *pattern, int place) {
  return tl_node_of(attempt->analyzer->rules->store, pattern->args[place]);
}

static tl_expr instantiate(const match *attempt, const tl_node *node) {
  if (node->kind == TL_EXPR_VAR) return attempt->bound[node->value];
  if (node->kind == TL_EXPR_INT) return tl_int(attempt->analyzer, node->value);
  if (node->kind == TL_EXPR_BOOL) return tl_bool(attempt->analyzer, node->value);
  tl_expr args[3] = {{0}};
  for (int i = 0; i < node->arity; i++)
    args[i] = instantiate(attempt, pattern_arg(attempt, node, i));
  return tl_build_expr(attempt->analyzer, node->kind, args);
}

/* Constants that overflow stay unfolded, so a rule can fail to shrink; it is then declined. */
static bool conclude(match *attempt) {
  tl_analyzer *analyzer = attempt->analyzer;
  if (attempt->rule->guard) {
    tl_cond guard =
        tl_canonical(analyzer, instantiate(attempt, attempt->rule->guard), TL_QUICK).cond;
    if (tl_cond_by_ranges(analyzer, guard) == TL_FALSE ||
        !tl_refutes(analyzer, tl_cond_not(guard), tl_cond_constant(true))) {
      return false;
    }
  }
  attempt->result = instantiate(attempt, attempt->rule->replacement);
  return tl_node_of(analyzer, attempt->result)->size < attempt->subject->size;
}

static bool commutes(tl_expr_kind kind) {
  return kind == TL_EXPR_ADD || kind == TL_EXPR_MUL || kind == TL_EXPR_MIN || kind == TL_EXPR_MAX ||
         (kind >= TL_EXPR_EQ && kind <= TL_EXPR_OR);
}

static bool solve(match *attempt, const goal *first);

static bool solve_wildcard(match *attempt, const goal *first) {
  const char *name = first->pattern->name;
  tl_expr *bound = &attempt->bound[first->pattern->value];
  if (bound->index) return tl_same(*bound, first->subject->self) && solve(attempt, first->next);
  bool wants_literal = name[0] == 'c' && name[1] >= '0' && name[1] <= '9';
  if (wants_literal && first->subject->kind != TL_EXPR_INT) return false;
  *bound = first->subject->self;
  if (solve(attempt, first->next)) return true;
  bound->index = 0;
  return false;
}

static bool solve(match *attempt, const goal *first) {
  if (!first) return conclude(attempt);
  const tl_node *pattern = first->pattern, *subject = first->subject;
  if (pattern->kind == TL_EXPR_VAR) return solve_wildcard(attempt, first);
  if (pattern->kind != subject->kind) return false;
  if (!pattern->arity) return pattern->value == subject->value && solve(attempt, first->next);
  for (int swap = 0; swap <= commutes(pattern->kind); swap++) {
    goal operands[3];
    for (int i = 0; i < pattern->arity; i++) {
      operands[i] = (goal){pattern_arg(attempt, pattern, i),
                           tl_node_of(attempt->analyzer, subject->args[i ^ swap]),
                           i + 1 < pattern->arity ? &operands[i + 1] : first->next};
    }
    if (solve(attempt, operands)) return true;
  }
  return false;
}

/* The result of the first rule that fits at the root, or none. */
static tl_expr apply_rule(tl_analyzer *analyzer, tl_expr expr) {
  const tl_node *subject = tl_node_of(analyzer, expr);
  if (subject->size < 2) return (tl_expr){0};
  if (!analyzer->rules) analyzer->rules = read_rules(analyzer->context);
  for (size_t i = 0; i < analyzer->rules->by_kind[subject->kind].count; i++) {
    const rule *next = &analyzer->rules->by_kind[subject->kind].items[i];
    match attempt = {.analyzer = analyzer, .rule = next, .subject = subject};
    if (solve(&attempt, &(goal){next->pattern, subject, NULL})) return attempt.result;
  }
  return (tl_expr){0};
}

static bool is_rewritten(tl_analyzer *analyzer, const tl_node *node, void *user) {
  (void)user;
  return !node->arity || node->rewritten.stamp == analyzer->stamp;
}

static tl_expr rewritten(const tl_analyzer *analyzer, tl_expr expr) {
  const tl_node *node = tl_node_of(analyzer, expr);
  return node->arity ? node->rewritten.expr : expr;
}

static void rewrite_node(tl_analyzer *analyzer, tl_node *node, void *user) {
  (void)user;
  tl_expr args[3] = {{0}};
  for (int i = 0; i < node->arity; i++) args[i] = rewritten(analyzer, node->args[i]);
  bool same = !memcmp(args, node->args, sizeof args);
  tl_expr expr = same ? node->self : tl_build_expr(analyzer, node->kind, args);
  for (int step = 0; step < MAX_STEPS; step++) {
    tl_expr smaller = apply_rule(analyzer, expr);
    if (!smaller.index) break;
    expr = smaller;
  }
  TL_SCOPED_SET(analyzer, node->rewritten, (tl_expr_memo){analyzer->stamp, expr});
}

tl_expr tl_rewrite(tl_analyzer *analyzer, tl_expr expr) {
  tl_bottom_up(analyzer, expr, is_rewritten, rewrite_node, NULL);
  return rewritten(analyzer, expr);
}
