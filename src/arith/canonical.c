/* The canonical form of an expression, from those of its operands. */
#include "arith/views.h"

/* An operand is looked at again under its guard only while that stays cheap. */
enum { MAX_GUARD_DEPTH = 2, MAX_GUARDED_SIZE = 64 };
enum { MAX_FACTS_SCANNED = 64 };

/* The terms that `a` and `b` share. */
static tl_poly *shared_terms(tl_analyzer *analyzer, const tl_poly *a, const tl_poly *b) {
  tl_sum sum;
  tl_sum_start(&sum, a->constant == b->constant ? a->constant : 0);
  for (int i = 0; i < a->count; i++) {
    for (int k = 0; k < b->count; k++) {
      if (a->terms[i].atom == b->terms[k].atom && a->terms[i].coeff == b->terms[k].coeff) {
        tl_sum_term(&sum, a->terms[i].coeff, a->terms[i].atom);
      }
    }
  }
  return tl_sum_finish(analyzer, &sum);
}

/* The largest factor of both that is known not to be negative. */
static tl_poly *shared_factor(tl_analyzer *analyzer, const tl_poly *a, const tl_poly *b) {
  tl_wide content = tl_gcd(tl_poly_content(a), tl_poly_content(b));
  content = tl_gcd(content, tl_gcd(a->constant, b->constant));
  tl_atom *monomial =
      a->constant || b->constant || !a->count || !b->count ? NULL : a->terms[0].atom;
  for (int i = 0; i < a->count + b->count && monomial; i++) {
    const tl_term *term = i < a->count ? &a->terms[i] : &b->terms[i - a->count];
    monomial = tl_monomial_gcd(analyzer, monomial, term->atom);
  }
  if (monomial && tl_atom_range(analyzer, monomial).low < 0) monomial = NULL;
  return tl_poly_term(analyzer, content, monomial);
}

static bool is_older(const tl_poly *a, const tl_poly *b) {
  if (!a->count || !b->count) return a->count > b->count;
  return a->support.newest != b->support.newest ? a->support.newest < b->support.newest
                                                : a->id < b->id;
}

/* A min, max or select of two different operands, with what they have in common outside it. */
static tl_poly *choice(tl_analyzer *analyzer, tl_atom_kind kind, tl_cond cond, tl_poly *a,
                       tl_poly *b) {
  tl_poly *shared = shared_terms(analyzer, a, b);
  a = tl_poly_sub(analyzer, a, shared);
  b = tl_poly_sub(analyzer, b, shared);
  tl_poly *factor = shared_factor(analyzer, a, b);
  /* `select(c, 8, 0)` is better left than written `select(c, 1, 0) * 8`. */
  if (!a->count && !b->count) factor = tl_poly_constant(analyzer, 1);
  if (!tl_poly_is(factor, 1)) {
    a = tl_poly_exact_quotient(analyzer, a, factor);
    b = tl_poly_exact_quotient(analyzer, b, factor);
  }
  if (!a || !b) return NULL;
  bool swap = kind == TL_ATOM_SELECT ? cond.negated : is_older(b, a);
  tl_atom key = {.kind = kind, .args = {swap ? b : a, swap ? a : b}, .conds = {{cond.atom, false}}};
  tl_atom *atom = tl_intern_atom(analyzer, &key);
  if (!atom) return NULL;
  tl_sum sum;
  tl_sum_start(&sum, 0);
  tl_sum_add(&sum, 1, shared);
  tl_sum_product(analyzer, &sum, 1, atom, factor);
  return tl_sum_finish(analyzer, &sum);
}

static bool is_at_most(tl_analyzer *analyzer, tl_poly *a, tl_poly *b, tl_effort effort) {
  return tl_shows_nonnegative(analyzer, tl_poly_sub(analyzer, b, a), effort);
}

static tl_poly *extremum(tl_analyzer *analyzer, tl_atom_kind kind, tl_poly *a, tl_poly *b,
                         tl_effort effort) {
  if (is_at_most(analyzer, a, b, effort)) return kind == TL_ATOM_MIN ? a : b;
  if (is_at_most(analyzer, b, a, effort)) return kind == TL_ATOM_MIN ? b : a;
  return choice(analyzer, kind, tl_cond_constant(true), a, b);
}

static bool may_guard(const tl_analyzer *analyzer, const tl_node *node, tl_effort effort) {
  return effort == TL_THOROUGH && analyzer->steps > 0 && analyzer->guard_depth < MAX_GUARD_DEPTH &&
         node->size <= MAX_GUARDED_SIZE;
}

/* A form of `expr` that is right where `guard` holds, if that is simpler than `plain`. */
static tl_poly *guarded(tl_analyzer *analyzer, tl_expr expr, tl_poly *plain, tl_cond guard) {
  if (!plain->depth || !(plain->support.mask & guard.atom->support.mask)) return plain;
  analyzer->guard_depth++;
  tl_enter_scope(analyzer);
  tl_assume_cond(analyzer, guard);
  tl_poly *poly = tl_canonical(analyzer, expr, TL_THOROUGH).poly;
  tl_leave_scope(analyzer);
  analyzer->guard_depth--;
  return poly->depth < plain->depth ? poly : plain;
}

static bool agree_where(tl_analyzer *analyzer, tl_cond where, tl_poly *a, tl_poly *b) {
  tl_cond equal;
  return tl_cond_zero(analyzer, tl_poly_sub(analyzer, a, b), &equal) &&
         tl_refutes(analyzer, where, tl_cond_not(equal));
}

/* Whether `cond` is a comparison that holds where `a > b`, and fails where `a < b`. */
static bool picks_larger(tl_analyzer *analyzer, tl_cond cond, tl_poly *a, tl_poly *b) {
  tl_cond above, below;
  tl_poly *gap = tl_poly_sub(analyzer, a, b);
  return gap && cond.atom->kind == TL_ATOM_GE && gap->support.mask == cond.atom->support.mask &&
         tl_cond_nonnegative(analyzer, tl_poly_affine(analyzer, 1, gap, -1), &above) &&
         tl_cond_nonnegative(analyzer, tl_poly_affine(analyzer, -1, gap, -1), &below) &&
         tl_refutes(analyzer, cond, below) && tl_refutes(analyzer, tl_cond_not(cond), above);
}

static tl_poly *selection(tl_analyzer *analyzer, const tl_node *node, const tl_form *args,
                          tl_effort effort) {
  tl_cond cond = args[0].cond;
  tl_poly *a = args[1].poly, *b = args[2].poly;
  if (!cond.atom) return cond.negated ? b : a;
  if (may_guard(analyzer, node, effort)) {
    a = guarded(analyzer, node->args[1], a, cond);
    b = guarded(analyzer, node->args[2], b, tl_cond_not(cond));
  }
  if (a == b) return a;
  if (effort == TL_THOROUGH && (a->count || b->count)) {
    if (agree_where(analyzer, cond, a, b)) return b;
    if (agree_where(analyzer, tl_cond_not(cond), a, b)) return a;
    if (picks_larger(analyzer, cond, a, b)) return extremum(analyzer, TL_ATOM_MAX, a, b, TL_QUICK);
    if (picks_larger(analyzer, cond, b, a)) return extremum(analyzer, TL_ATOM_MIN, a, b, TL_QUICK);
  }
  return choice(analyzer, TL_ATOM_SELECT, cond, a, b);
}

static tl_poly *remainder_of(tl_analyzer *analyzer, tl_poly *a, tl_poly *b, tl_poly *quotient) {
  return tl_poly_sub(analyzer, a, tl_poly_mul(analyzer, b, quotient));
}

/* Whether one fact speaks of two of the variables, so that intervals may be too wide. */
static bool is_linked(const tl_analyzer *analyzer, const tl_poly *poly) {
  for (size_t i = 0; i < analyzer->facts.count && i < MAX_FACTS_SCANNED; i++) {
    const tl_fact *fact = &analyzer->facts.items[analyzer->facts.count - 1 - i];
    uint64_t shared = fact->cond.atom->support.mask & poly->support.mask;
    if (shared & (shared - 1)) return true;
  }
  return false;
}

/* Division by a constant goes by intervals; here the prover gets its turn. */
static tl_poly *quotient_of(tl_analyzer *analyzer, tl_poly *a, tl_poly *b, tl_effort effort) {
  tl_poly *quotient = tl_floor_quotient(analyzer, a, b);
  if (!quotient || !quotient->count || b->count || effort == TL_QUICK) return quotient;
  tl_atom *newest = quotient->terms[0].atom;
  if (newest->kind != TL_ATOM_DIV || (newest->kinds & TL_KIND(PRODUCT)) ||
      !is_linked(analyzer, newest->args[0])) {
    return quotient;
  }
  tl_poly *alone = tl_poly_term(analyzer, 1, newest);
  tl_wide low = tl_lower_bound(analyzer, alone, tl_poly_range(analyzer, alone).low);
  bool fixed = tl_is_finite(low) &&
               tl_shows_nonnegative(analyzer, tl_poly_affine(analyzer, -1, alone, low), effort);
  return fixed ? tl_poly_replace(analyzer, quotient, newest, tl_poly_constant(analyzer, low))
               : quotient;
}

/* Multiples of the divisor drop out of a remainder even if it is 0, as they do not of a quotient.
 */
static tl_poly *modulo(tl_analyzer *analyzer, tl_poly *a, tl_poly *b, tl_effort effort) {
  tl_poly *whole, *rest;
  if (b->count && tl_poly_range(analyzer, b).low < 1 &&
      tl_poly_divide(analyzer, a, b, &whole, &rest)) {
    a = rest;
  }
  return remainder_of(analyzer, a, b, quotient_of(analyzer, a, b, effort));
}

static bool is_heavy(const tl_node *node, const tl_form *args) {
  unsigned weight = 0;
  for (int i = 0; i < node->arity; i++) {
    if (args[i].poly) weight += args[i].poly->weight;
    if (args[i].cond.atom) weight += args[i].cond.atom->weight;
  }
  return weight > TL_MAX_WEIGHT;
}

static tl_poly *integer_form(tl_analyzer *analyzer, const tl_node *node, const tl_form *args,
                             tl_effort effort) {
  tl_poly *a = args[0].poly, *b = args[1].poly;
  if (node->kind >= TL_EXPR_DIV && is_heavy(node, args)) return NULL;
  switch (node->kind) {
  case TL_EXPR_INT: return tl_poly_constant(analyzer, node->value);
  case TL_EXPR_VAR: return tl_poly_term(analyzer, 1, tl_var_atom(analyzer, node->self));
  case TL_EXPR_ADD: return tl_poly_add(analyzer, a, b);
  case TL_EXPR_SUB: return tl_poly_sub(analyzer, a, b);
  case TL_EXPR_MUL: return tl_poly_mul(analyzer, a, b);
  case TL_EXPR_DIV: return quotient_of(analyzer, a, b, effort);
  case TL_EXPR_MOD: return modulo(analyzer, a, b, effort);
  case TL_EXPR_TRUNCDIV: return tl_truncated_quotient(analyzer, a, b);
  case TL_EXPR_TRUNCMOD: return remainder_of(analyzer, a, b, tl_truncated_quotient(analyzer, a, b));
  case TL_EXPR_MIN: return extremum(analyzer, TL_ATOM_MIN, a, b, effort);
  case TL_EXPR_MAX: return extremum(analyzer, TL_ATOM_MAX, a, b, effort);
  default: return selection(analyzer, node, args, effort);
  }
}

static bool condition_form(tl_analyzer *analyzer, const tl_node *node, const tl_form *args,
                           tl_effort effort, tl_cond *out_cond) {
  tl_cond a = args[0].cond, b = args[1].cond;
  if (is_heavy(node, args)) effort = TL_QUICK;
  switch (node->kind) {
  case TL_EXPR_BOOL: *out_cond = tl_cond_constant(node->value); return true;
  case TL_EXPR_NOT: *out_cond = tl_cond_not(a); return true;
  case TL_EXPR_AND: return tl_conjoin(analyzer, a, b, effort, out_cond);
  case TL_EXPR_OR: return tl_conjoin(analyzer, tl_cond_not(a), tl_cond_not(b), effort, out_cond);
  default: break;
  }
  tl_poly *gap =
      tl_poly_combine(analyzer, args[1].poly, -1, args[0].poly, -(node->kind == TL_EXPR_LT));
  if (node->kind >= TL_EXPR_EQ) return tl_compare_zero(analyzer, gap, effort, out_cond);
  return tl_compare_nonnegative(analyzer, gap, effort, out_cond);
}

static tl_form form_of(tl_analyzer *analyzer, const tl_node *node, const tl_form *args,
                       tl_effort effort) {
  tl_form form = {0};
  if (!node->is_condition) {
    form.poly = tl_representative(analyzer, integer_form(analyzer, node, args, effort));
    if (form.poly) return form;
    form.poly = tl_poly_term(analyzer, 1, tl_leaf_atom(analyzer, TL_ATOM_OPAQUE, node->self));
  } else if (condition_form(analyzer, node, args, effort, &form.cond)) {
    form.cond.negated ^= node->kind == TL_EXPR_OR || node->kind == TL_EXPR_NE;
  } else {
    form.cond = (tl_cond){tl_leaf_atom(analyzer, TL_ATOM_OPAQUE, node->self), false};
  }
  return form;
}

static bool has_form(tl_analyzer *analyzer, const tl_node *node, void *user) {
  return node->forms[*(tl_effort *)user].stamp == analyzer->stamp;
}

static void compute_form(tl_analyzer *analyzer, tl_node *node, void *user) {
  tl_effort effort = *(tl_effort *)user;
  tl_form args[3] = {{0}};
  for (int i = 0; i < node->arity; i++) {
    args[i] = tl_node_of(analyzer, node->args[i])->forms[effort].form;
  }
  tl_form_memo memo = {analyzer->stamp, form_of(analyzer, node, args, effort)};
  TL_SCOPED_SET(analyzer, node->forms[effort], memo);
}

tl_form tl_canonical(tl_analyzer *analyzer, tl_expr expr, tl_effort effort) {
  tl_bottom_up(analyzer, expr, has_form, compute_form, &effort);
  return tl_node_of(analyzer, expr)->forms[effort].form;
}
