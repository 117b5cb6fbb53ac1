/* Symbolic intervals: the range of an expression as variables run between symbolic ends.
 *
 * Variables are removed one at a time, innermost first, and the ends simplified in between, so that
 * terms cancel before the next variable widens them. An end that is none is unbounded. */
#include "arith/views.h"

static const tl_expr none = {0};

static tl_expr lift(tl_analyzer *analyzer, tl_expr_kind kind, tl_expr a, tl_expr b) {
  return a.index && b.index ? tl_build_expr(analyzer, kind, (tl_expr[]){a, b}) : none;
}

/* For the end of a min or max that either operand alone already bounds. */
static tl_expr lift_either(tl_analyzer *analyzer, tl_expr_kind kind, tl_expr a, tl_expr b) {
  if (!a.index || !b.index) return a.index ? a : b;
  return lift(analyzer, kind, a, b);
}

static bool is_point(tl_interval a) { return a.low.index && tl_same(a.low, a.high); }

static bool is_at_least(tl_analyzer *analyzer, tl_expr expr, int64_t limit) {
  return expr.index && tl_proves(analyzer, tl_le(analyzer, tl_int(analyzer, limit), expr));
}

static bool is_at_most(tl_analyzer *analyzer, tl_expr expr, int64_t limit) {
  return expr.index && tl_proves(analyzer, tl_le(analyzer, expr, tl_int(analyzer, limit)));
}

static tl_interval hull(tl_analyzer *analyzer, tl_interval a, tl_interval b) {
  return (tl_interval){lift(analyzer, TL_EXPR_MIN, a.low, b.low),
                       lift(analyzer, TL_EXPR_MAX, a.high, b.high)};
}

/* A product or quotient by a fixed value rises or falls with the other operand. */
static tl_interval scaled(tl_analyzer *analyzer, tl_expr_kind kind, tl_interval a, tl_expr by) {
  if (!by.index) return (tl_interval){none, none};
  tl_interval rising = {lift(analyzer, kind, a.low, by), lift(analyzer, kind, a.high, by)};
  tl_interval falling = {rising.high, rising.low};
  if (is_at_least(analyzer, by, 0)) return rising;
  return is_at_most(analyzer, by, 0) ? falling : hull(analyzer, rising, falling);
}

static tl_interval at_corners(tl_analyzer *analyzer, tl_expr_kind kind, tl_interval a,
                              tl_interval b) {
  tl_interval first = scaled(analyzer, kind, a, b.low);
  return is_point(b) ? first : hull(analyzer, first, scaled(analyzer, kind, a, b.high));
}

static tl_interval remainder_of(tl_analyzer *analyzer, tl_expr_kind kind, tl_interval a,
                                tl_interval b) {
  tl_expr zero = tl_int(analyzer, 0), one = tl_int(analyzer, 1);
  if (kind == TL_EXPR_MOD && is_at_most(analyzer, b.high, -1)) {
    return (tl_interval){lift(analyzer, TL_EXPR_ADD, b.low, one), zero};
  }
  if (!is_at_least(analyzer, b.low, 1)) return (tl_interval){none, none};
  tl_expr most = lift(analyzer, TL_EXPR_SUB, b.high, one);
  if (kind == TL_EXPR_TRUNCMOD && !is_at_least(analyzer, a.low, 0)) {
    return (tl_interval){lift(analyzer, TL_EXPR_SUB, zero, most), most};
  }
  if (is_point(b) && a.low.index && a.high.index &&
      tl_proves_equal(analyzer, tl_div(analyzer, a.low, b.low), tl_div(analyzer, a.high, b.low))) {
    return (tl_interval){tl_mod(analyzer, a.low, b.low), tl_mod(analyzer, a.high, b.low)};
  }
  return (tl_interval){zero, most};
}

static tl_interval operation(tl_analyzer *analyzer, tl_expr_kind kind, tl_interval a,
                             tl_interval b) {
  switch (kind) {
  case TL_EXPR_ADD:
    return (tl_interval){lift(analyzer, kind, a.low, b.low), lift(analyzer, kind, a.high, b.high)};
  case TL_EXPR_SUB:
    return (tl_interval){lift(analyzer, kind, a.low, b.high), lift(analyzer, kind, a.high, b.low)};
  case TL_EXPR_MUL:
    return is_point(a) ? at_corners(analyzer, kind, b, a) : at_corners(analyzer, kind, a, b);
  case TL_EXPR_DIV:
  case TL_EXPR_TRUNCDIV:
    if (is_point(b) || is_at_least(analyzer, b.low, 1) || is_at_most(analyzer, b.high, -1)) {
      return at_corners(analyzer, kind, a, b);
    }
    return (tl_interval){none, none};
  case TL_EXPR_MOD:
  case TL_EXPR_TRUNCMOD: return remainder_of(analyzer, kind, a, b);
  case TL_EXPR_MIN:
    return (tl_interval){lift(analyzer, kind, a.low, b.low),
                         lift_either(analyzer, kind, a.high, b.high)};
  case TL_EXPR_MAX:
    return (tl_interval){lift_either(analyzer, kind, a.low, b.low),
                         lift(analyzer, kind, a.high, b.high)};
  default: return hull(analyzer, a, b);
  }
}

/* Where a symbolic end is missing, a constant one may do. */
static tl_interval completed(tl_analyzer *analyzer, tl_expr expr, tl_interval ends) {
  if (ends.low.index && ends.high.index) return ends;
  tl_range range = tl_expr_range(analyzer, expr);
  if (!ends.low.index && tl_fits(range.low)) ends.low = tl_int(analyzer, (int64_t)range.low);
  if (!ends.high.index && tl_fits(range.high)) ends.high = tl_int(analyzer, (int64_t)range.high);
  return ends;
}

static tl_interval without_variable(tl_analyzer *analyzer, tl_expr expr, tl_expr var,
                                    tl_interval range) {
  tl_expr_list subterms = {0};
  tl_map places = {0}; /* counted from 1, and only of what mentions `var` */
  tl_subterms(analyzer, expr, &subterms);
  tl_interval *found = tl_alloc(analyzer->context, subterms.count, sizeof *found);
  for (size_t i = 0; i < subterms.count; i++) {
    const tl_node *node = tl_node_of(analyzer, subterms.items[i]);
    tl_interval args[3] = {{none, none}};
    bool varies = tl_same(node->self, var);
    for (int k = 0; k < node->arity; k++) {
      uint32_t place = tl_map_get(&places, node->args[k].index);
      args[k] = place ? found[place - 1] : (tl_interval){node->args[k], node->args[k]};
      varies |= place != 0;
    }
    found[i] = (tl_interval){node->self, node->self};
    if (!varies) continue;
    tl_map_put(analyzer->context, &places, node->self.index, (uint32_t)i + 1);
    if (node->is_condition) continue;
    const tl_interval *operands = node->kind == TL_EXPR_SELECT ? args + 1 : args;
    found[i] = node->arity ? operation(analyzer, node->kind, operands[0], operands[1]) : range;
    found[i] = completed(analyzer, node->self, found[i]);
  }
  tl_interval result = found[subterms.count - 1];
  tl_free(analyzer->context, found);
  tl_map_free(analyzer->context, &places);
  TL_LIST_FREE(analyzer->context, &subterms);
  return result;
}

static bool mentions_any(tl_analyzer *analyzer, tl_expr expr, const tl_expr *vars, size_t count) {
  for (size_t i = 0; i < count; i++) {
    if (tl_mentions(analyzer, expr, vars[i])) return true;
  }
  return false;
}

/* Simplifies an end, unless an equality would bring back a variable that is already removed. */
static tl_expr tidy(tl_analyzer *analyzer, tl_expr end, const tl_expr *removed, size_t count) {
  if (!end.index) return none;
  tl_expr simple = tl_simplify(analyzer, end);
  if (!mentions_any(analyzer, simple, removed, count)) return simple;
  return mentions_any(analyzer, end, removed, count) ? none : end;
}

tl_interval tl_interval_of(tl_analyzer *analyzer, tl_expr expr, const tl_expr *vars,
                           const tl_interval *ranges, size_t count) {
  tl_enter_scope(analyzer);
  for (size_t i = 0; i < count; i++) {
    if (ranges[i].low.index) tl_assume(analyzer, tl_le(analyzer, ranges[i].low, vars[i]));
    if (ranges[i].high.index) tl_assume(analyzer, tl_le(analyzer, vars[i], ranges[i].high));
  }
  tl_expr simple = tl_simplify(analyzer, expr);
  tl_interval ends = {simple, simple};
  for (size_t i = count; i--;) {
    if (ends.low.index) ends.low = without_variable(analyzer, ends.low, vars[i], ranges[i]).low;
    if (ends.high.index) ends.high = without_variable(analyzer, ends.high, vars[i], ranges[i]).high;
    ends.low = tidy(analyzer, ends.low, vars + i, count - i);
    ends.high = tidy(analyzer, ends.high, vars + i, count - i);
  }
  ends = completed(analyzer, expr, ends);
  tl_leave_scope(analyzer);
  return ends;
}
