/* Interned atoms, the monomials made of them, and conditions. */
#include "arith/poly.h"

#include <string.h>

static bool atom_matches(const void *item, const void *wanted) {
  const tl_atom *atom = item, *key = wanted;
  if (atom->kind != key->kind) return false;
  if (atom->kind == TL_ATOM_PRODUCT) {
    return atom->degree == key->degree &&
           !memcmp(atom->factors, key->factors, key->degree * sizeof(tl_atom *));
  }
  return tl_same(atom->expr, key->expr) && atom->args[0] == key->args[0] &&
         atom->args[1] == key->args[1] && atom->args[2] == key->args[2] &&
         tl_cond_same(atom->conds[0], key->conds[0]) && tl_cond_same(atom->conds[1], key->conds[1]);
}

static uint64_t atom_hash(const tl_atom *key) {
  uint64_t hash = tl_mix(key->kind, (uint64_t)key->expr.index << 8);
  for (int i = 0; i < key->degree; i++) hash = tl_mix(hash, key->factors[i]->id);
  for (int i = 0; i < 2; i++) {
    if (key->args[i]) hash = tl_mix(hash, key->args[i]->id);
    if (key->conds[i].atom) hash = tl_mix(hash, 2 * key->conds[i].atom->id + key->conds[i].negated);
  }
  return hash;
}

static void inherit(tl_atom *atom, tl_support support, unsigned kinds, int depth, unsigned weight) {
  atom->weight = tl_add_weights(atom->weight, weight);
  atom->support = tl_support_union(atom->support, support);
  atom->kinds |= (uint16_t)kinds;
  if (depth > atom->depth) atom->depth = (uint8_t)depth;
}

static void summarise(const tl_analyzer *analyzer, tl_atom *atom) {
  atom->kinds = (uint16_t)(1U << atom->kind);
  atom->weight = 1;
  const tl_node *leaf = tl_node_of(analyzer, atom->expr);
  if (leaf) inherit(atom, leaf->support, 0, 0, leaf->size);
  for (int i = 0; i < atom->degree; i++) {
    const tl_atom *factor = atom->factors[i];
    inherit(atom, factor->support, factor->kinds, factor->depth, factor->weight);
  }
  for (int i = 0; i < 2; i++) {
    const tl_poly *arg = atom->args[i];
    const tl_atom *cond = atom->conds[i].atom;
    if (arg) inherit(atom, arg->support, arg->kinds, arg->depth + 1, arg->weight);
    if (cond) inherit(atom, cond->support, cond->kinds, cond->depth + 1, cond->weight);
  }
}

tl_atom *tl_intern_atom(tl_analyzer *analyzer, const tl_atom *key) {
  uint64_t hash = atom_hash(key);
  struct tl_slot *slot = tl_interner_find(&analyzer->atom_table, hash, atom_matches, key);
  if (slot->item) return slot->item;
  tl_atom made = *key;
  summarise(analyzer, &made);
  /* Conditions get some room, so that the deepest integer can still be compared. */
  if (made.depth > (made.kind >= TL_ATOM_GE ? 2 * TL_MAX_DEPTH : TL_MAX_DEPTH)) return NULL;
  tl_atom *atom = TL_COPY(&analyzer->arena, &made, 1);
  atom->id = (uint32_t)analyzer->atom_table.count;
  atom->self = atom;
  if (key->degree) {
    atom->factors = tl_arena_copy(&analyzer->arena, key->factors, key->degree, sizeof(tl_atom *));
  } else {
    atom->factors = &atom->self;
    atom->degree = 1;
  }
  tl_interner_fill(analyzer->context, &analyzer->atom_table, slot, hash, atom);
  return atom;
}

tl_atom *tl_leaf_atom(tl_analyzer *analyzer, tl_atom_kind kind, tl_expr expr) {
  return tl_intern_atom(analyzer, &(tl_atom){.kind = kind, .expr = expr});
}

tl_poly *tl_poly_binary(tl_analyzer *analyzer, tl_atom_kind kind, tl_poly *a, tl_poly *b) {
  if (!a || !b) return NULL;
  tl_atom *atom = tl_intern_atom(analyzer, &(tl_atom){.kind = kind, .args = {a, b}});
  return atom ? tl_poly_term(analyzer, 1, atom) : NULL;
}

static tl_atom *monomial(tl_analyzer *analyzer, tl_atom **factors, int degree) {
  if (degree < 2) return degree ? factors[0] : NULL;
  tl_atom key = {.kind = TL_ATOM_PRODUCT, .degree = (uint8_t)degree, .factors = factors};
  return tl_intern_atom(analyzer, &key);
}

bool tl_monomial_times(tl_analyzer *analyzer, tl_atom *a, tl_atom *b, tl_atom **out_product) {
  if (!a || !b) {
    *out_product = a ? a : b;
    return true;
  }
  int degree = a->degree + b->degree;
  if (degree > TL_MAX_DEGREE) return false;
  tl_atom *factors[TL_MAX_DEGREE];
  for (int i = 0, j = 0; i + j < degree;) {
    bool from_a = j == b->degree || (i < a->degree && a->factors[i]->id > b->factors[j]->id);
    factors[i + j] = from_a ? a->factors[i] : b->factors[j];
    i += from_a;
    j += !from_a;
  }
  *out_product = monomial(analyzer, factors, degree);
  return true;
}

bool tl_monomial_over(tl_analyzer *analyzer, tl_atom *a, const tl_atom *b, tl_atom **out_quotient) {
  if (!b || a == b) {
    *out_quotient = b ? NULL : a;
    return true;
  }
  if (!a || a->degree <= b->degree) return false;
  tl_atom *factors[TL_MAX_DEGREE];
  int degree = 0, matched = 0;
  for (int i = 0; i < a->degree; i++) {
    if (matched < b->degree && a->factors[i] == b->factors[matched]) {
      matched++;
    } else {
      factors[degree++] = a->factors[i];
    }
  }
  if (matched < b->degree) return false;
  *out_quotient = monomial(analyzer, factors, degree);
  return true;
}

tl_atom *tl_monomial_gcd(tl_analyzer *analyzer, const tl_atom *a, const tl_atom *b) {
  if (!a || !b) return NULL;
  tl_atom *factors[TL_MAX_DEGREE];
  int degree = 0;
  for (int i = 0, j = 0; i < a->degree && j < b->degree;) {
    uint32_t left = a->factors[i]->id, right = b->factors[j]->id;
    if (left == right) factors[degree++] = a->factors[i];
    i += left >= right;
    j += right >= left;
  }
  return monomial(analyzer, factors, degree);
}

bool tl_has_factor(const tl_atom *monomial, const tl_atom *factor) {
  for (int i = 0; i < monomial->degree; i++) {
    if (monomial->factors[i] == factor) return true;
  }
  return false;
}

static bool comparison(tl_analyzer *analyzer, tl_atom_kind kind, tl_poly *poly, bool negated,
                       tl_cond *out_cond) {
  tl_atom *atom = poly ? tl_intern_atom(analyzer, &(tl_atom){.kind = kind, .args = {poly}}) : NULL;
  if (atom) *out_cond = (tl_cond){atom, negated};
  return atom != NULL;
}

bool tl_cond_nonnegative(tl_analyzer *analyzer, tl_poly *poly, tl_cond *out_cond) {
  if (!poly) return false;
  if (!poly->count) {
    *out_cond = tl_cond_constant(poly->constant >= 0);
    return true;
  }
  tl_wide scale;
  tl_poly *direction = tl_poly_direction(analyzer, poly, &scale);
  tl_wide offset = tl_floor(poly->constant, tl_magnitude(scale));
  tl_poly *slack = tl_poly_affine(analyzer, 1, direction, scale > 0 ? offset : -offset - 1);
  return comparison(analyzer, TL_ATOM_GE, slack, scale < 0, out_cond);
}

bool tl_cond_zero(tl_analyzer *analyzer, tl_poly *poly, tl_cond *out_cond) {
  if (!poly) return false;
  if (!poly->count || tl_residue(poly->constant, tl_poly_content(poly))) {
    *out_cond = tl_cond_constant(tl_poly_is(poly, 0));
    return true;
  }
  tl_wide scale;
  tl_poly *direction = tl_poly_direction(analyzer, poly, &scale);
  tl_poly *gap = tl_poly_affine(analyzer, 1, direction, tl_quotient(poly->constant, scale));
  return comparison(analyzer, TL_ATOM_EQ, gap, false, out_cond);
}

bool tl_cond_and(tl_analyzer *analyzer, tl_cond a, tl_cond b, tl_cond *out_cond) {
  if (!a.atom) {
    *out_cond = a.negated ? a : b;
  } else if (!b.atom) {
    *out_cond = b.negated ? b : a;
  } else if (a.atom == b.atom) {
    *out_cond = a.negated == b.negated ? a : tl_cond_constant(false);
  } else {
    tl_atom *atom = tl_intern_atom(analyzer, &(tl_atom){.kind = TL_ATOM_AND, .conds = {a, b}});
    if (!atom) return false;
    *out_cond = (tl_cond){atom, false};
  }
  return true;
}

bool tl_cond_or(tl_analyzer *analyzer, tl_cond a, tl_cond b, tl_cond *out_cond) {
  if (!tl_cond_and(analyzer, tl_cond_not(a), tl_cond_not(b), out_cond)) return false;
  *out_cond = tl_cond_not(*out_cond);
  return true;
}

tl_poly *tl_cond_slack(tl_analyzer *analyzer, tl_cond cond) {
  tl_poly *poly = cond.atom->args[0];
  return cond.negated ? tl_poly_affine(analyzer, -1, poly, -1) : poly;
}
