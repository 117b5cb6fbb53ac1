/* Polynomials over atoms: the terms of the canonical form, and their algebra.
 *
 * Nothing here looks at the context. A NULL polynomial is one that outgrew a limit; the operations
 * pass it on, so callers check once at the end. */
#ifndef TL_ARITH_POLY_H
#define TL_ARITH_POLY_H

#include "arith/state.h"

/* An expression beyond these limits is treated as a variable with bounds. Every recursion over
 * atoms is bounded by the depth, and the work on one operator by the weight: the number of atoms
 * when written out as a tree. */
enum { TL_MAX_TERMS = 32, TL_MAX_DEGREE = 8, TL_MAX_DEPTH = 32, TL_MAX_WEIGHT = 600 };

typedef enum {
  TL_ATOM_VAR,      /* expr */
  TL_ATOM_OPAQUE,   /* expr, an integer or a condition that is not looked into */
  TL_ATOM_PRODUCT,  /* factors, none of them a product */
  TL_ATOM_DIV,      /* args[0] // args[1] */
  TL_ATOM_TRUNCDIV, /* likewise */
  TL_ATOM_MOD,      /* args[0] % args[1], which equals args[2]; only in a folded polynomial */
  TL_ATOM_TRUNCMOD, /* likewise */
  TL_ATOM_MIN,      /* of args[0] and args[1] */
  TL_ATOM_MAX,
  TL_ATOM_SELECT, /* args[0] if conds[0], else args[1] */
  TL_ATOM_GE,     /* the condition args[0] >= 0 */
  TL_ATOM_EQ,     /* the condition args[0] == 0 */
  TL_ATOM_AND     /* the condition conds[0] and conds[1] */
} tl_atom_kind;

struct tl_atom {
  uint32_t id;
  uint8_t kind, degree, depth;
  uint8_t column; /* in the running proof, if that column holds this atom */
  uint16_t kinds; /* a bit for each kind in or under this atom */
  uint16_t weight;
  tl_expr expr;
  tl_poly *args[3];
  tl_cond conds[2];
  tl_atom **factors; /* `degree` of them, newest first; what is no product is its own factor */
  tl_atom *self;
  tl_poly *alone; /* the polynomial that is just this atom, once made */
  tl_support support;
  tl_cond definition; /* what the prover knows of it in any context, once made */
  tl_poly *parent;    /* scoped: an equal polynomial nearer to the root of its class */
  tl_poly *remainder; /* scoped: the constant that a division is known to leave */
  tl_expr_memo rebuilt, rebuilt_negation;
};

typedef struct {
  tl_wide coeff;
  tl_atom *atom;
} tl_term;

struct tl_poly {
  uint32_t id;
  uint8_t count, depth;
  uint16_t kinds, weight;
  tl_support support;
  struct tl_folded {
    tl_stamp stamp;
    tl_poly *poly;
  } folded[2]; /* by tl_folding */
  tl_wide constant;
  tl_range assumed; /* scoped, and only of a polynomial that is its own direction */
  tl_range_memo range;
  tl_term terms[]; /* by falling degree, then newest first */
};

#define TL_KIND(name) (1U << TL_ATOM_##name)
#define TL_CHOICES (TL_KIND(MIN) | TL_KIND(MAX) | TL_KIND(SELECT))

static inline uint16_t tl_add_weights(uint64_t a, uint64_t b) {
  return a + b < UINT16_MAX ? (uint16_t)(a + b) : UINT16_MAX;
}

/* A polynomial being collected. Start one with tl_sum_start. */
typedef struct {
  int count;
  bool failed;
  tl_wide constant;
  tl_term terms[2 * TL_MAX_TERMS];
} tl_sum;

static inline void tl_sum_start(tl_sum *sum, tl_wide constant) {
  sum->count = 0;
  sum->failed = false;
  sum->constant = constant;
}

/* A NULL atom stands for 1, here and wherever an atom is a monomial. */
void tl_sum_term(tl_sum *sum, tl_wide coeff, tl_atom *atom);
void tl_sum_add(tl_sum *sum, tl_wide scale, const tl_poly *poly);
/* Adds `scale * monomial * poly`. */
void tl_sum_product(tl_analyzer *analyzer, tl_sum *sum, tl_wide scale, tl_atom *monomial,
                    const tl_poly *poly);
tl_poly *tl_sum_finish(tl_analyzer *analyzer, const tl_sum *sum);

tl_atom *tl_var_atom(tl_analyzer *analyzer, tl_expr var);
tl_atom *tl_leaf_atom(tl_analyzer *analyzer, tl_atom_kind kind, tl_expr expr);
/* Interns the atom with the kind, args and conds of `key`. Returns NULL if it is too deep. */
tl_atom *tl_intern_atom(tl_analyzer *analyzer, const tl_atom *key);
/* The polynomial of an atom with two operands. */
tl_poly *tl_poly_binary(tl_analyzer *analyzer, tl_atom_kind kind, tl_poly *a, tl_poly *b);

bool tl_monomial_times(tl_analyzer *analyzer, tl_atom *a, tl_atom *b, tl_atom **out_product);
/* Fails unless `b` divides `a`. */
bool tl_monomial_over(tl_analyzer *analyzer, tl_atom *a, const tl_atom *b, tl_atom **out_quotient);
tl_atom *tl_monomial_gcd(tl_analyzer *analyzer, const tl_atom *a, const tl_atom *b);
bool tl_has_factor(const tl_atom *monomial, const tl_atom *factor);

tl_poly *tl_poly_constant(tl_analyzer *analyzer, tl_wide value);
tl_poly *tl_poly_term(tl_analyzer *analyzer, tl_wide coeff, tl_atom *atom);
/* `scale * poly + offset` */
tl_poly *tl_poly_affine(tl_analyzer *analyzer, tl_wide scale, tl_poly *poly, tl_wide offset);
/* `a + scale * b + offset` */
tl_poly *tl_poly_combine(tl_analyzer *analyzer, tl_poly *a, tl_wide scale, tl_poly *b,
                         tl_wide offset);
tl_poly *tl_poly_mul(tl_analyzer *analyzer, tl_poly *a, tl_poly *b);

static inline tl_poly *tl_poly_add(tl_analyzer *analyzer, tl_poly *a, tl_poly *b) {
  return tl_poly_combine(analyzer, a, 1, b, 0);
}

static inline tl_poly *tl_poly_sub(tl_analyzer *analyzer, tl_poly *a, tl_poly *b) {
  return tl_poly_combine(analyzer, a, -1, b, 0);
}

static inline bool tl_poly_is(const tl_poly *poly, tl_wide value) {
  return poly && !poly->count && poly->constant == value;
}

/* The atom that `poly` is, or NULL. */
static inline tl_atom *tl_poly_as_atom(const tl_poly *poly) {
  return poly->count == 1 && !poly->constant && poly->terms[0].coeff == 1 ? poly->terms[0].atom
                                                                          : NULL;
}

static inline bool tl_poly_has_term(const tl_poly *poly, const tl_atom *monomial) {
  for (int i = 0; i < poly->count; i++) {
    if (poly->terms[i].atom == monomial) return true;
  }
  return false;
}

/* Long division: `poly` is `divisor * quotient + remainder`. Coefficients are reduced toward zero,
 * which keeps their signs and so keeps bounds tight. The divisor is not 0. */
bool tl_poly_divide(tl_analyzer *analyzer, tl_poly *poly, tl_poly *divisor, tl_poly **out_quotient,
                    tl_poly **out_remainder);
/* NULL unless the remainder is 0. */
tl_poly *tl_poly_exact_quotient(tl_analyzer *analyzer, tl_poly *poly, tl_poly *divisor);
/* The sum of the terms that `monomial` divides, divided by it. */
tl_poly *tl_poly_cofactor(tl_analyzer *analyzer, const tl_poly *poly, const tl_atom *monomial);
/* Replaces `atom` where it is a factor, not where it is inside another atom. */
tl_poly *tl_poly_replace(tl_analyzer *analyzer, tl_poly *poly, tl_atom *atom, tl_poly *value);
/* The greatest common divisor of the coefficients, the constant aside. */
tl_wide tl_poly_content(const tl_poly *poly);
/* The polynomial with no constant, content 1 and a positive first coefficient, of which `poly` is
 * `scale` times plus its constant. `poly` is not a constant. */
tl_poly *tl_poly_direction(tl_analyzer *analyzer, tl_poly *poly, tl_wide *out_scale);
/* Lists the distinct factors whose kind is among `kinds`, up to TL_MAX_TERMS. Returns the count. */
int tl_poly_factors(const tl_poly *poly, unsigned kinds, tl_atom **out_factors);

static inline tl_cond tl_cond_constant(bool value) { return (tl_cond){NULL, !value}; }
static inline tl_cond tl_cond_not(tl_cond cond) { return (tl_cond){cond.atom, !cond.negated}; }
static inline bool tl_cond_same(tl_cond a, tl_cond b) {
  return a.atom == b.atom && a.negated == b.negated;
}

/* These fail on a NULL polynomial, or a condition that is too deep. */
bool tl_cond_nonnegative(tl_analyzer *analyzer, tl_poly *poly, tl_cond *out_cond);
bool tl_cond_zero(tl_analyzer *analyzer, tl_poly *poly, tl_cond *out_cond);
bool tl_cond_and(tl_analyzer *analyzer, tl_cond a, tl_cond b, tl_cond *out_cond);
bool tl_cond_or(tl_analyzer *analyzer, tl_cond a, tl_cond b, tl_cond *out_cond);
/* For a TL_ATOM_GE condition, the polynomial that it says is at least 0. */
tl_poly *tl_cond_slack(tl_analyzer *analyzer, tl_cond cond);

#endif
