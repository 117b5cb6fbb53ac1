/* Turns a canonical form back into a compact expression.
 *
 * The choices depend only on the polynomial and the context, so equal forms get equal ids. A
 * function here returns none when a literal would not fit 64 bits. */
#include "arith/views.h"

static const tl_expr none = {0};

static tl_expr emit(tl_analyzer *analyzer, tl_poly *poly);

static tl_expr literal(tl_analyzer *analyzer, tl_wide value) {
  return tl_fits(value) ? tl_int(analyzer, (int64_t)value) : none;
}

static tl_expr apply(tl_analyzer *analyzer, tl_expr_kind kind, tl_expr a, tl_expr b) {
  return a.index && b.index ? tl_build_expr(analyzer, kind, (tl_expr[]){a, b}) : none;
}

static tl_expr atom_from_operands(tl_analyzer *analyzer, const tl_atom *atom) {
  static const tl_expr_kind kinds[] = {
      [TL_ATOM_DIV] = TL_EXPR_DIV, [TL_ATOM_TRUNCDIV] = TL_EXPR_TRUNCDIV,
      [TL_ATOM_MOD] = TL_EXPR_MOD, [TL_ATOM_TRUNCMOD] = TL_EXPR_TRUNCMOD,
      [TL_ATOM_MIN] = TL_EXPR_MIN, [TL_ATOM_MAX] = TL_EXPR_MAX};
  tl_expr a = tl_rebuild(analyzer, atom->args[0]), b = tl_rebuild(analyzer, atom->args[1]);
  if (atom->kind != TL_ATOM_SELECT) return apply(analyzer, kinds[atom->kind], a, b);
  tl_expr condition = tl_rebuild_cond(analyzer, atom->conds[0]);
  return condition.index && a.index && b.index ? tl_select(analyzer, condition, a, b) : none;
}

static tl_expr emit_atom(tl_analyzer *analyzer, tl_atom *atom) {
  if (!atom) return tl_int(analyzer, 1);
  if (atom->expr.index) return atom->expr;
  if (atom->rebuilt.stamp == analyzer->stamp) return atom->rebuilt.expr;
  tl_expr expr = atom->degree > 1 ? tl_int(analyzer, 1) : atom_from_operands(analyzer, atom);
  for (int i = atom->degree - 1; atom->degree > 1 && i >= 0; i--) {
    expr = apply(analyzer, TL_EXPR_MUL, expr, emit_atom(analyzer, atom->factors[i]));
  }
  TL_SCOPED_SET(analyzer, atom->rebuilt, (tl_expr_memo){analyzer->stamp, expr});
  return expr;
}

/* A sum being written: what is added, and then what is subtracted. */
typedef struct {
  int count;
  struct addend {
    tl_wide coeff;
    tl_expr expr;
  } items[2 * TL_MAX_TERMS];
} addends;

static void append(addends *sum, tl_wide coeff, tl_expr expr) {
  int at = sum->count++;
  for (; at; at--) {
    tl_wide before = sum->items[at - 1].coeff;
    if ((before > 0) != (coeff > 0) ? before > 0 : tl_magnitude(before) >= tl_magnitude(coeff))
      break;
    sum->items[at] = sum->items[at - 1];
  }
  sum->items[at] = (struct addend){coeff, expr};
}

/* Moves into `sum` a product that several terms of `poly` expand from. Returns the other terms. */
static tl_poly *extract_product(tl_analyzer *analyzer, tl_poly *poly, addends *sum) {
  tl_atom *factors[TL_MAX_TERMS], *best = NULL;
  int count = tl_poly_factors(poly, ~0U, factors), most = 1;
  for (int i = 0; i < count; i++) {
    int uses = 0;
    for (int k = 0; k < poly->count; k++) uses += tl_has_factor(poly->terms[k].atom, factors[i]);
    if (uses > most) {
      most = uses;
      best = factors[i];
    }
  }
  if (!best) return poly;
  tl_poly *inner = tl_poly_cofactor(analyzer, poly, best), *outer = tl_poly_term(analyzer, 1, best);
  tl_poly *rest = tl_poly_sub(analyzer, poly, tl_poly_mul(analyzer, inner, outer)), *more, *less;
  tl_wide content = tl_gcd(tl_poly_content(inner), inner->constant);
  if (inner->terms[0].coeff < 0 && inner->constant <= 0) content = -content;
  inner = tl_poly_exact_quotient(analyzer, inner, tl_poly_constant(analyzer, content));
  if (!rest || !inner) return poly;
  if (tl_poly_divide(analyzer, rest, inner, &more, &less) && less->count < rest->count) {
    outer = tl_poly_combine(analyzer, more, content, outer, 0);
    content = 1;
    rest = less;
  }
  tl_expr product = emit(analyzer, inner);
  append(sum, content, apply(analyzer, TL_EXPR_MUL, product, emit(analyzer, outer)));
  return rest;
}

/* `a*k + b*k - c*k` is `(a + b - c)*k`. */
static void append_terms(tl_analyzer *analyzer, const tl_poly *poly, addends *sum) {
  bool done[TL_MAX_TERMS] = {false};
  for (int i = poly->count - 1; i >= 0; i--) {
    if (done[i]) continue;
    tl_wide coeff = poly->terms[i].coeff;
    tl_expr group = emit_atom(analyzer, poly->terms[i].atom);
    for (int k = i - 1; k >= 0 && tl_magnitude(coeff) > 1; k--) {
      if (tl_magnitude(poly->terms[k].coeff) != tl_magnitude(coeff)) continue;
      done[k] = true;
      tl_expr other = emit_atom(analyzer, poly->terms[k].atom);
      if (poly->terms[k].coeff == coeff) {
        group = apply(analyzer, TL_EXPR_ADD, group, other);
      } else {
        group = apply(analyzer, TL_EXPR_SUB, coeff > 0 ? group : other, coeff > 0 ? other : group);
        coeff = tl_magnitude(coeff);
      }
    }
    append(sum, coeff, group);
  }
}

static tl_expr add_scaled(tl_analyzer *analyzer, tl_expr total, tl_wide coeff, tl_expr expr) {
  bool subtract = coeff < 0 && tl_fits(-coeff) && !tl_is_int(analyzer, total, 0);
  expr = apply(analyzer, TL_EXPR_MUL, expr, literal(analyzer, subtract ? -coeff : coeff));
  return apply(analyzer, subtract ? TL_EXPR_SUB : TL_EXPR_ADD, total, expr);
}

/* `(x*2 + y) * k`, for when `k*2` is too large to write. */
static tl_expr emit_factored(tl_analyzer *analyzer, tl_poly *poly) {
  tl_wide content = tl_gcd(tl_poly_content(poly), poly->constant);
  if (content < 2 || !tl_fits(content)) return none;
  tl_poly *inner = tl_poly_exact_quotient(analyzer, poly, tl_poly_constant(analyzer, content));
  return apply(analyzer, TL_EXPR_MUL, emit(analyzer, inner), literal(analyzer, content));
}

static tl_expr emit(tl_analyzer *analyzer, tl_poly *whole) {
  if (!whole) return none;
  addends sum;
  sum.count = 0;
  tl_poly *poly = whole;
  for (tl_poly *before = NULL; poly != before && poly->count > 1 && sum.count < TL_MAX_TERMS;) {
    before = poly;
    if (poly->terms[0].atom->degree > 1) poly = extract_product(analyzer, poly, &sum);
  }
  append_terms(analyzer, poly, &sum);
  bool constant_first = !sum.count || sum.items[0].coeff < 0;
  tl_expr total = literal(analyzer, constant_first ? poly->constant : 0);
  for (int i = 0; i < sum.count; i++) {
    total = add_scaled(analyzer, total, sum.items[i].coeff, sum.items[i].expr);
  }
  if (!constant_first) total = add_scaled(analyzer, total, poly->constant, tl_int(analyzer, 1));
  return total.index || !whole->count ? total : emit_factored(analyzer, whole);
}

/* Roughly the operators of a sum, its atoms aside. */
static int cost(const tl_poly *poly) {
  int total = poly->count - !poly->constant;
  bool leads = poly->constant != 0;
  for (int i = 0; i < poly->count; i++) {
    total += poly->terms[i].atom->degree - (tl_magnitude(poly->terms[i].coeff) == 1);
    leads |= poly->terms[i].coeff != -1;
  }
  return total + !leads;
}

/* A sum, and a quotient or remainder in it, whose dividend may change. */
typedef struct {
  tl_poly *poly, *dividend;
  tl_wide coeff;
} placement;

static bool is_cheaper(placement a, placement b) {
  if (!a.poly || !a.dividend || !tl_fits(a.dividend->constant)) return false;
  return cost(a.poly) + cost(a.dividend) < cost(b.poly) + cost(b.dividend);
}

/* Moves terms of the sum into the quotient: `(n + 1) // 2 - 2` is `(n - 3) // 2`. */
static placement absorb(tl_analyzer *analyzer, placement best, const tl_atom *atom) {
  const tl_poly *poly = best.poly;
  for (int i = 0; i <= poly->count && atom->kind == TL_ATOM_DIV; i++) {
    tl_term term = i < poly->count ? poly->terms[i] : (tl_term){poly->constant, NULL};
    if (!term.coeff || term.atom == atom || tl_residue(term.coeff, best.coeff)) continue;
    if (term.atom ? !(term.atom->support.mask & atom->support.mask) : atom->args[1]->count)
      continue;
    tl_poly *moved = tl_poly_term(analyzer, tl_quotient(term.coeff, best.coeff), term.atom);
    placement other = {
        tl_poly_combine(analyzer, best.poly, -best.coeff, moved, 0),
        tl_poly_add(analyzer, best.dividend, tl_poly_mul(analyzer, moved, atom->args[1])),
        best.coeff};
    if (is_cheaper(other, best)) best = other;
  }
  return best;
}

/* `x // d` is `-1 - (-1 - x) // d`, and `x % d` is `d - 1 - (-1 - x) % d`. */
static placement mirror(tl_analyzer *analyzer, placement plain, tl_atom *atom) {
  tl_poly *divisor = atom->args[1], *dividend = tl_poly_affine(analyzer, -1, plain.dividend, -1);
  tl_sum sum;
  tl_sum_start(&sum, -plain.coeff);
  tl_sum_add(&sum, 1, plain.poly);
  tl_sum_term(&sum, tl_times(-2, plain.coeff), atom);
  if (atom->kind == TL_ATOM_MOD) tl_sum_add(&sum, plain.coeff, divisor);
  if (!divisor->count) {
    dividend = tl_poly_add(analyzer, dividend, divisor);
    if (atom->kind == TL_ATOM_DIV) tl_sum_term(&sum, plain.coeff, NULL);
  }
  return (placement){tl_sum_finish(analyzer, &sum), dividend, -plain.coeff};
}

/* Gives the quotient or remainder of `term` the dividend that makes `poly` cheapest. */
static tl_poly *place(tl_analyzer *analyzer, tl_poly *poly, tl_atom *atom) {
  tl_poly *scale = tl_poly_cofactor(analyzer, poly, atom);
  if (scale->count || !scale->constant || tl_poly_range(analyzer, atom->args[1]).low < 1)
    return poly;
  placement plain = {poly, atom->args[0], scale->constant}, best = absorb(analyzer, plain, atom);
  if (plain.coeff < 0) {
    placement other = mirror(analyzer, plain, atom);
    if (other.poly && other.dividend) other = absorb(analyzer, other, atom);
    bool valid = other.poly && other.dividend && tl_fits(other.dividend->constant);
    /* A tie goes to the mirror only if it spares a sum that would begin with a minus. */
    if (valid && (poly->count == 1 ? !is_cheaper(best, other) : is_cheaper(other, best)))
      best = other;
  }
  if (best.dividend == plain.dividend) return poly;
  tl_poly *moved = tl_poly_binary(analyzer, atom->kind, best.dividend, atom->args[1]);
  moved = tl_poly_replace(analyzer, best.poly, atom, moved);
  return moved ? moved : poly;
}

static tl_poly *arrange(tl_analyzer *analyzer, tl_poly *poly) {
  tl_atom *atoms[TL_MAX_TERMS];
  poly = tl_fold_slices(analyzer, tl_without_exact_quotients(analyzer, poly), TL_FOLD_THRIFTY);
  int count = tl_poly_factors(poly, TL_KIND(DIV) | TL_KIND(MOD), atoms);
  for (int i = 0; i < count; i++) {
    tl_range range = tl_atom_range(analyzer, atoms[i]);
    tl_poly *known = range.step ? NULL : tl_poly_constant(analyzer, range.base);
    if (known) known = tl_poly_replace(analyzer, poly, atoms[i], known);
    poly = known ? known : place(analyzer, poly, atoms[i]);
  }
  return poly;
}

tl_expr tl_rebuild(tl_analyzer *analyzer, tl_poly *poly) {
  return poly ? emit(analyzer, arrange(analyzer, poly)) : none;
}

/* Writes `poly >= 0` or `poly == 0` with each term on the side where it is positive. */
static tl_expr emit_comparison(tl_analyzer *analyzer, tl_expr_kind kind, tl_poly *poly) {
  if (!poly) return none;
  poly = arrange(analyzer, poly);
  tl_sum sides[2];
  tl_sum_start(&sides[0], 0);
  tl_sum_start(&sides[1], 0);
  for (int i = 0; i < poly->count; i++) {
    tl_term term = poly->terms[i];
    tl_sum_term(&sides[term.coeff > 0], tl_magnitude(term.coeff), term.atom);
  }
  tl_wide constant = poly->constant;
  if (kind == TL_EXPR_LE && constant == -1 && sides[0].count) {
    kind = TL_EXPR_LT;
    constant = 0;
  }
  bool on_right = !sides[1].count || (sides[0].count && constant > 0);
  sides[on_right].constant = on_right ? constant : -constant;
  tl_expr left = emit(analyzer, tl_sum_finish(analyzer, &sides[0]));
  tl_expr right = emit(analyzer, tl_sum_finish(analyzer, &sides[1]));
  bool swap = kind >= TL_EXPR_EQ && !sides[0].count;
  return apply(analyzer, kind, swap ? right : left, swap ? left : right);
}

static tl_expr cond_from_operands(tl_analyzer *analyzer, tl_cond cond) {
  const tl_atom *atom = cond.atom;
  if (atom->kind == TL_ATOM_OPAQUE) return cond.negated ? tl_not(analyzer, atom->expr) : atom->expr;
  if (atom->kind == TL_ATOM_GE) {
    return emit_comparison(analyzer, TL_EXPR_LE, tl_cond_slack(analyzer, cond));
  }
  if (atom->kind == TL_ATOM_EQ) {
    return emit_comparison(analyzer, cond.negated ? TL_EXPR_NE : TL_EXPR_EQ, atom->args[0]);
  }
  tl_expr parts[2];
  for (int i = 0; i < 2; i++) {
    tl_cond part = atom->conds[i];
    parts[i] = tl_rebuild_cond(analyzer, cond.negated ? tl_cond_not(part) : part);
  }
  return apply(analyzer, cond.negated ? TL_EXPR_OR : TL_EXPR_AND, parts[0], parts[1]);
}

tl_expr tl_rebuild_cond(tl_analyzer *analyzer, tl_cond cond) {
  if (!cond.atom) return tl_bool(analyzer, !cond.negated);
  tl_expr_memo *memo = cond.negated ? &cond.atom->rebuilt_negation : &cond.atom->rebuilt;
  if (memo->stamp != analyzer->stamp) {
    tl_expr expr = cond_from_operands(analyzer, cond);
    TL_SCOPED_SET(analyzer, *memo, (tl_expr_memo){analyzer->stamp, expr});
  }
  return memo->expr;
}
