/* Walks over expressions. Each visits a shared subterm once, and none recurses. */
#include "arith/state.h"

void tl_bottom_up(tl_analyzer *analyzer, tl_expr root,
                  bool (*is_done)(tl_analyzer *analyzer, const tl_node *node, void *user),
                  void (*compute)(tl_analyzer *analyzer, tl_node *node, void *user), void *user) {
  if (is_done(analyzer, tl_node_of(analyzer, root), user)) return;
  tl_expr_list *stack = &analyzer->stack;
  size_t floor = stack->count;
  TL_PUSH(analyzer->context, stack, root);
  while (stack->count > floor) {
    tl_node *node = tl_node_of(analyzer, TL_LAST(stack));
    int next = 0;
    while (next < node->arity && is_done(analyzer, tl_node_of(analyzer, node->args[next]), user)) {
      next++;
    }
    if (next < node->arity) {
      TL_PUSH(analyzer->context, stack, node->args[next]);
    } else {
      stack->count--;
      compute(analyzer, node, user);
    }
  }
}

static bool is_listed(tl_analyzer *analyzer, const tl_node *node, void *user) {
  (void)user;
  return node->visit == analyzer->visit;
}

static void list_node(tl_analyzer *analyzer, tl_node *node, void *user) {
  node->visit = analyzer->visit;
  TL_PUSH(analyzer->context, (tl_expr_list *)user, node->self);
}

static void start_visit(tl_analyzer *analyzer) {
  if (++analyzer->visit) return;
  for (size_t i = 1; i < analyzer->nodes.count; i++) analyzer->nodes.items[i]->visit = 0;
  analyzer->visit = 1;
}

void tl_subterms(tl_analyzer *analyzer, tl_expr expr, tl_expr_list *out) {
  start_visit(analyzer);
  tl_bottom_up(analyzer, expr, is_listed, list_node, out);
}

void tl_conjuncts(tl_analyzer *analyzer, tl_expr condition, tl_expr_list *out) {
  tl_expr_list *stack = &analyzer->stack;
  size_t floor = stack->count;
  start_visit(analyzer);
  TL_PUSH(analyzer->context, stack, condition);
  while (stack->count > floor) {
    tl_node *node = tl_node_of(analyzer, TL_POP(stack));
    if (node->visit == analyzer->visit || tl_is_int(analyzer, node->self, 1)) continue;
    node->visit = analyzer->visit;
    if (node->kind == TL_EXPR_AND) {
      TL_PUSH(analyzer->context, stack, node->args[1]);
      TL_PUSH(analyzer->context, stack, node->args[0]);
    } else {
      TL_PUSH(analyzer->context, out, node->self);
    }
  }
}

void tl_variables(tl_analyzer *analyzer, tl_expr expr, tl_expr_list *out) {
  size_t kept = out->count;
  tl_subterms(analyzer, expr, out);
  for (size_t i = kept; i < out->count; i++) {
    if (tl_kind_of(analyzer, out->items[i]) == TL_EXPR_VAR) out->items[kept++] = out->items[i];
  }
  out->count = kept;
}

bool tl_mentions(tl_analyzer *analyzer, tl_expr expr, tl_expr var) {
  tl_support whole = tl_node_of(analyzer, expr)->support, part = tl_node_of(analyzer, var)->support;
  if ((part.mask & ~whole.mask) || whole.newest < part.newest) return false;
  if (whole.newest == var.index) return true;
  tl_expr_list subterms = {0};
  tl_subterms(analyzer, expr, &subterms);
  TL_LIST_FREE(analyzer->context, &subterms);
  return tl_node_of(analyzer, var)->visit == analyzer->visit;
}

tl_expr tl_substitute(tl_analyzer *analyzer, tl_expr expr,
                      tl_expr (*lookup)(void *user, tl_expr var), void *user) {
  if (!tl_node_of(analyzer, expr)->support.mask) return expr;
  tl_expr_list subterms = {0};
  tl_map images = {0};
  tl_subterms(analyzer, expr, &subterms);
  tl_expr image = expr;
  for (size_t i = 0; i < subterms.count; i++) {
    const tl_node *node = tl_node_of(analyzer, subterms.items[i]);
    tl_expr args[3] = {{0}};
    for (int k = 0; k < node->arity; k++) args[k].index = tl_map_get(&images, node->args[k].index);
    image = node->arity ? tl_build_expr(analyzer, node->kind, args) : (tl_expr){0};
    if (node->kind == TL_EXPR_VAR) image = lookup(user, node->self);
    if (!image.index) image = node->self;
    tl_map_put(analyzer->context, &images, node->self.index, image.index);
  }
  tl_map_free(analyzer->context, &images);
  TL_LIST_FREE(analyzer->context, &subterms);
  return image;
}

typedef struct {
  int64_t value;
  bool valid;
} outcome;

static outcome evaluate_operator(tl_expr_kind kind, const outcome *args) {
  outcome result = {0};
  if (!args[0].valid) return result;
  switch (kind) {
  case TL_EXPR_SELECT: return args[args[0].value ? 1 : 2];
  case TL_EXPR_AND: return args[args[0].value ? 1 : 0];
  case TL_EXPR_OR: return args[args[0].value ? 0 : 1];
  case TL_EXPR_NOT: return (outcome){!args[0].value, true};
  default:
    result.valid =
        args[1].valid && tl_apply_operator(kind, args[0].value, args[1].value, &result.value);
    return result;
  }
}

bool tl_evaluate(tl_analyzer *analyzer, tl_expr expr, int64_t (*value_of)(void *user, tl_expr var),
                 void *user, int64_t *out_value) {
  if (tl_as_int(analyzer, expr, out_value)) return true;
  tl_expr_list subterms = {0};
  tl_map places = {0};
  tl_subterms(analyzer, expr, &subterms);
  outcome *outcomes = tl_alloc(analyzer->context, subterms.count, sizeof *outcomes);
  for (size_t i = 0; i < subterms.count; i++) {
    const tl_node *node = tl_node_of(analyzer, subterms.items[i]);
    outcome args[3] = {{0}};
    for (int k = 0; k < node->arity; k++) {
      args[k] = outcomes[tl_map_get(&places, node->args[k].index)];
    }
    outcomes[i] = node->arity ? evaluate_operator(node->kind, args) : (outcome){node->value, true};
    if (node->kind == TL_EXPR_VAR) outcomes[i].value = value_of(user, node->self);
    tl_map_put(analyzer->context, &places, node->self.index, (uint32_t)i);
  }
  outcome result = outcomes[subterms.count - 1];
  tl_free(analyzer->context, outcomes);
  tl_map_free(analyzer->context, &places);
  TL_LIST_FREE(analyzer->context, &subterms);
  if (result.valid) *out_value = result.value;
  return result.valid;
}
