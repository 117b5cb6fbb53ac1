/* Interned expressions, and the folding that needs no context. */
#include "arith/poly.h"

#include <assert.h>
#include <string.h>

typedef struct {
  tl_expr_kind kind;
  tl_expr args[3];
  int64_t value;
} node_key;

static bool node_matches(const void *item, const void *wanted) {
  const tl_node *node = item;
  const node_key *key = wanted;
  return node->kind == key->kind && node->value == key->value &&
         !memcmp(node->args, key->args, sizeof node->args);
}

static tl_node *new_node(tl_analyzer *analyzer, const node_key *key) {
  assert(analyzer->nodes.count < UINT32_MAX);
  tl_node *node = TL_NEW(&analyzer->arena, tl_node, 1);
  node->self.index = (uint32_t)analyzer->nodes.count;
  node->kind = (uint8_t)key->kind;
  node->value = key->value;
  uint64_t size = key->args[0].index != 0;
  for (int i = 0; i < 3 && key->args[i].index; i++) {
    const tl_node *operand = tl_node_of(analyzer, key->args[i]);
    node->args[node->arity++] = key->args[i];
    node->support = tl_support_union(node->support, operand->support);
    size += operand->size;
  }
  node->size = size < UINT32_MAX ? (uint32_t)size : UINT32_MAX;
  node->is_condition = key->kind == TL_EXPR_BOOL || key->kind >= TL_EXPR_LT;
  TL_PUSH(analyzer->context, &analyzer->nodes, node);
  return node;
}

static tl_expr intern(tl_analyzer *analyzer, node_key key) {
  uint64_t hash = tl_mix(key.kind + ((uint64_t)key.args[2].index << 8), (uint64_t)key.value);
  hash = tl_mix(hash, tl_pair_key(key.args[0].index, key.args[1].index));
  struct tl_slot *slot = tl_interner_find(&analyzer->node_table, hash, node_matches, &key);
  if (slot->item) return ((tl_node *)slot->item)->self;
  tl_node *node = new_node(analyzer, &key);
  tl_interner_fill(analyzer->context, &analyzer->node_table, slot, hash, node);
  return node->self;
}

static tl_expr binary(tl_analyzer *analyzer, tl_expr_kind kind, tl_expr a, tl_expr b) {
  bool logical = kind == TL_EXPR_AND || kind == TL_EXPR_OR;
  assert(tl_is_condition(analyzer, a) == logical && tl_is_condition(analyzer, b) == logical);
  return intern(analyzer, (node_key){.kind = kind, .args = {a, b}});
}

tl_expr tl_int(tl_analyzer *analyzer, int64_t value) {
  return intern(analyzer, (node_key){.kind = TL_EXPR_INT, .value = value});
}

tl_expr tl_bool(tl_analyzer *analyzer, bool value) {
  return intern(analyzer, (node_key){.kind = TL_EXPR_BOOL, .value = value});
}

tl_expr tl_quiet_var(tl_analyzer *analyzer, const char *name, uint32_t tag) {
  tl_node *node = new_node(analyzer, &(node_key){.kind = TL_EXPR_VAR, .value = tag});
  node->name = name ? tl_arena_string(&analyzer->arena, name, strlen(name)) : "";
  node->support = (tl_support){(uint64_t)1 << analyzer->variable_count++ % 64, node->self.index};
  return node->self;
}

tl_atom *tl_var_atom(tl_analyzer *analyzer, tl_expr var) {
  tl_node *node = tl_node_of(analyzer, var);
  if (!node->atom) node->atom = tl_leaf_atom(analyzer, TL_ATOM_VAR, var);
  return node->atom;
}

tl_expr tl_var(tl_analyzer *analyzer, const char *name, uint32_t tag) {
  tl_expr var = tl_quiet_var(analyzer, name, tag);
  tl_var_atom(analyzer, var);
  return var;
}

bool tl_apply_operator(tl_expr_kind kind, int64_t a, int64_t b, int64_t *out_value) {
  if (kind >= TL_EXPR_DIV && kind <= TL_EXPR_TRUNCMOD && !b) return false;
  tl_wide value = 0;
  switch (kind) {
  case TL_EXPR_ADD: value = (tl_wide)a + b; break;
  case TL_EXPR_SUB: value = (tl_wide)a - b; break;
  case TL_EXPR_MUL: value = (tl_wide)a * b; break;
  case TL_EXPR_DIV: value = tl_floor(a, b); break;
  case TL_EXPR_MOD: value = tl_residue(a, b); break;
  case TL_EXPR_TRUNCDIV: value = tl_quotient(a, b); break;
  case TL_EXPR_TRUNCMOD: value = a - tl_quotient(a, b) * b; break;
  case TL_EXPR_MIN: value = tl_least(a, b); break;
  case TL_EXPR_MAX: value = tl_most(a, b); break;
  case TL_EXPR_LT: value = a < b; break;
  case TL_EXPR_LE: value = a <= b; break;
  case TL_EXPR_EQ: value = a == b; break;
  case TL_EXPR_NE: value = a != b; break;
  default: assert(!"an operator on two integers");
  }
  *out_value = (int64_t)value;
  return tl_fits(value);
}

static tl_expr fold(tl_analyzer *analyzer, tl_expr_kind kind, tl_expr a, tl_expr b) {
  int64_t x, y, value;
  if (tl_as_int(analyzer, a, &x) && tl_as_int(analyzer, b, &y) &&
      tl_apply_operator(kind, x, y, &value)) {
    return kind >= TL_EXPR_LT ? tl_bool(analyzer, value) : tl_int(analyzer, value);
  }
  return binary(analyzer, kind, a, b);
}

/* The `x` of `x // d * d` and `x % d`, or none. */
static tl_expr rejoin(const tl_analyzer *analyzer, tl_expr multiple, tl_expr remainder) {
  const tl_node *product = tl_node_of(analyzer, multiple), *mod = tl_node_of(analyzer, remainder);
  if (product->kind != TL_EXPR_MUL || mod->kind != TL_EXPR_MOD) return (tl_expr){0};
  for (int side = 0; side < 2; side++) {
    const tl_node *div = tl_node_of(analyzer, product->args[side]);
    if (div->kind == TL_EXPR_DIV && tl_same(div->args[0], mod->args[0]) &&
        tl_same(div->args[1], mod->args[1]) && tl_same(product->args[!side], mod->args[1])) {
      return mod->args[0];
    }
  }
  return (tl_expr){0};
}

tl_expr tl_add(tl_analyzer *analyzer, tl_expr a, tl_expr b) {
  if (tl_is_int(analyzer, a, 0)) return b;
  if (tl_is_int(analyzer, b, 0)) return a;
  tl_expr whole = rejoin(analyzer, a, b);
  if (!whole.index) whole = rejoin(analyzer, b, a);
  return whole.index ? whole : fold(analyzer, TL_EXPR_ADD, a, b);
}

tl_expr tl_sub(tl_analyzer *analyzer, tl_expr a, tl_expr b) {
  if (tl_is_int(analyzer, b, 0)) return a;
  return tl_same(a, b) ? tl_int(analyzer, 0) : fold(analyzer, TL_EXPR_SUB, a, b);
}

tl_expr tl_mul(tl_analyzer *analyzer, tl_expr a, tl_expr b) {
  if (tl_is_int(analyzer, a, 1) || tl_is_int(analyzer, b, 0)) return b;
  if (tl_is_int(analyzer, b, 1) || tl_is_int(analyzer, a, 0)) return a;
  return fold(analyzer, TL_EXPR_MUL, a, b);
}

tl_expr tl_div(tl_analyzer *analyzer, tl_expr a, tl_expr b) {
  return tl_is_int(analyzer, b, 1) ? a : fold(analyzer, TL_EXPR_DIV, a, b);
}

tl_expr tl_mod(tl_analyzer *analyzer, tl_expr a, tl_expr b) {
  return tl_is_int(analyzer, b, 1) ? tl_int(analyzer, 0) : fold(analyzer, TL_EXPR_MOD, a, b);
}

tl_expr tl_ceildiv(tl_analyzer *analyzer, tl_expr a, tl_expr b) {
  int64_t divisor;
  if (tl_as_int(analyzer, b, &divisor) && divisor > 0) {
    /* Adding first would fail to fold, or to evaluate, near the top of 64 bits. */
    int64_t value;
    if (tl_as_int(analyzer, a, &value)) {
      return tl_int(analyzer, (int64_t)tl_ceiling(value, divisor));
    }
    if (divisor <= INT32_MAX) {
      return tl_div(analyzer, tl_add(analyzer, a, tl_int(analyzer, divisor - 1)), b);
    }
  }
  tl_expr zero = tl_int(analyzer, 0);
  return tl_sub(analyzer, zero, tl_div(analyzer, tl_sub(analyzer, zero, a), b));
}

tl_expr tl_truncdiv(tl_analyzer *analyzer, tl_expr a, tl_expr b) {
  return tl_is_int(analyzer, b, 1) ? a : fold(analyzer, TL_EXPR_TRUNCDIV, a, b);
}

tl_expr tl_truncmod(tl_analyzer *analyzer, tl_expr a, tl_expr b) {
  return tl_is_int(analyzer, b, 1) ? tl_int(analyzer, 0) : fold(analyzer, TL_EXPR_TRUNCMOD, a, b);
}

tl_expr tl_min(tl_analyzer *analyzer, tl_expr a, tl_expr b) {
  return tl_same(a, b) ? a : fold(analyzer, TL_EXPR_MIN, a, b);
}

tl_expr tl_max(tl_analyzer *analyzer, tl_expr a, tl_expr b) {
  return tl_same(a, b) ? a : fold(analyzer, TL_EXPR_MAX, a, b);
}

tl_expr tl_select(tl_analyzer *analyzer, tl_expr condition, tl_expr a, tl_expr b) {
  assert(tl_is_condition(analyzer, condition));
  assert(tl_is_condition(analyzer, a) == tl_is_condition(analyzer, b));
  int64_t holds;
  if (tl_as_int(analyzer, condition, &holds)) return holds ? a : b;
  if (tl_same(a, b)) return a;
  if (tl_is_condition(analyzer, a)) {
    tl_expr first = tl_and(analyzer, condition, a);
    return tl_or(analyzer, first, tl_and(analyzer, tl_not(analyzer, condition), b));
  }
  return intern(analyzer, (node_key){.kind = TL_EXPR_SELECT, .args = {condition, a, b}});
}

tl_expr tl_lt(tl_analyzer *analyzer, tl_expr a, tl_expr b) {
  return tl_same(a, b) ? tl_bool(analyzer, false) : fold(analyzer, TL_EXPR_LT, a, b);
}

tl_expr tl_le(tl_analyzer *analyzer, tl_expr a, tl_expr b) {
  return tl_same(a, b) ? tl_bool(analyzer, true) : fold(analyzer, TL_EXPR_LE, a, b);
}

tl_expr tl_eq(tl_analyzer *analyzer, tl_expr a, tl_expr b) {
  return tl_same(a, b) ? tl_bool(analyzer, true) : fold(analyzer, TL_EXPR_EQ, a, b);
}

tl_expr tl_ne(tl_analyzer *analyzer, tl_expr a, tl_expr b) {
  /* A condition that was stored as 1 or 0, and is tested again. */
  const tl_node *node = tl_node_of(analyzer, a);
  if (node->kind == TL_EXPR_SELECT && tl_is_int(analyzer, b, 0) &&
      tl_is_int(analyzer, node->args[1], 1) && tl_is_int(analyzer, node->args[2], 0)) {
    return node->args[0];
  }
  return tl_same(a, b) ? tl_bool(analyzer, false) : fold(analyzer, TL_EXPR_NE, a, b);
}

static tl_expr connect(tl_analyzer *analyzer, tl_expr_kind kind, tl_expr a, tl_expr b) {
  int64_t value, neutral = kind == TL_EXPR_AND;
  if (tl_as_int(analyzer, a, &value)) return value == neutral ? b : a;
  if (tl_as_int(analyzer, b, &value)) return value == neutral ? a : b;
  return tl_same(a, b) ? a : binary(analyzer, kind, a, b);
}

tl_expr tl_and(tl_analyzer *analyzer, tl_expr a, tl_expr b) {
  return connect(analyzer, TL_EXPR_AND, a, b);
}

tl_expr tl_or(tl_analyzer *analyzer, tl_expr a, tl_expr b) {
  return connect(analyzer, TL_EXPR_OR, a, b);
}

tl_expr tl_not(tl_analyzer *analyzer, tl_expr a) {
  const tl_node *node = tl_node_of(analyzer, a);
  assert(node->is_condition);
  if (node->kind == TL_EXPR_BOOL) return tl_bool(analyzer, !node->value);
  if (node->kind == TL_EXPR_NOT) return node->args[0];
  return intern(analyzer, (node_key){.kind = TL_EXPR_NOT, .args = {a}});
}

tl_expr tl_build_expr(tl_analyzer *analyzer, tl_expr_kind kind, const tl_expr *args) {
  static tl_expr (*const builders[])(tl_analyzer *, tl_expr,
                                     tl_expr) = {[TL_EXPR_ADD] = tl_add,
                                                 [TL_EXPR_SUB] = tl_sub,
                                                 [TL_EXPR_MUL] = tl_mul,
                                                 [TL_EXPR_DIV] = tl_div,
                                                 [TL_EXPR_MOD] = tl_mod,
                                                 [TL_EXPR_TRUNCDIV] = tl_truncdiv,
                                                 [TL_EXPR_TRUNCMOD] = tl_truncmod,
                                                 [TL_EXPR_MIN] = tl_min,
                                                 [TL_EXPR_MAX] = tl_max,
                                                 [TL_EXPR_LT] = tl_lt,
                                                 [TL_EXPR_LE] = tl_le,
                                                 [TL_EXPR_EQ] = tl_eq,
                                                 [TL_EXPR_NE] = tl_ne,
                                                 [TL_EXPR_AND] = tl_and,
                                                 [TL_EXPR_OR] = tl_or};
  if (kind == TL_EXPR_SELECT) return tl_select(analyzer, args[0], args[1], args[2]);
  if (kind == TL_EXPR_NOT) return tl_not(analyzer, args[0]);
  assert(kind < TL_COUNT(builders) && builders[kind]);
  return builders[kind](analyzer, args[0], args[1]);
}

tl_expr_kind tl_kind_of(const tl_analyzer *analyzer, tl_expr expr) {
  return (tl_expr_kind)tl_node_of(analyzer, expr)->kind;
}

int tl_arity(const tl_analyzer *analyzer, tl_expr expr) {
  return tl_node_of(analyzer, expr)->arity;
}

size_t tl_written_size(const tl_analyzer *analyzer, tl_expr expr) {
  return tl_node_of(analyzer, expr)->size;
}

tl_expr tl_arg(const tl_analyzer *analyzer, tl_expr expr, int position) {
  assert(position >= 0 && position < tl_arity(analyzer, expr));
  return tl_node_of(analyzer, expr)->args[position];
}

bool tl_is_condition(const tl_analyzer *analyzer, tl_expr expr) {
  return tl_node_of(analyzer, expr)->is_condition;
}

bool tl_as_int(const tl_analyzer *analyzer, tl_expr expr, int64_t *out_value) {
  const tl_node *node = tl_node_of(analyzer, expr);
  if (!node || node->kind > TL_EXPR_BOOL) return false;
  *out_value = node->value;
  return true;
}

bool tl_is_int(const tl_analyzer *analyzer, tl_expr expr, int64_t value) {
  int64_t actual;
  return tl_as_int(analyzer, expr, &actual) && actual == value;
}

const char *tl_var_name(const tl_analyzer *analyzer, tl_expr var) {
  assert(tl_kind_of(analyzer, var) == TL_EXPR_VAR);
  return tl_node_of(analyzer, var)->name;
}

uint32_t tl_var_tag(const tl_analyzer *analyzer, tl_expr var) {
  assert(tl_kind_of(analyzer, var) == TL_EXPR_VAR);
  return (uint32_t)tl_node_of(analyzer, var)->value;
}
