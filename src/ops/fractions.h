/* Reals that stand for sizes. Exporters write `ceil(height / 2)` with floats, which is the same as
 * with integers for as long as no step rounds. */
#ifndef TL_OPS_FRACTIONS_H
#define TL_OPS_FRACTIONS_H

#include "arith/analyzer.h"
#include "ops/primitives.h"

/* `above` is none if the real is unknown. If `below` is no power of two the real has been rounded,
 * but lies between the same whole numbers. */
typedef struct {
  tl_expr above;
  int64_t below;
} tl_fraction;

/* Results are right for f32 and f64, if `exact` holds, to which each step adds. */
typedef struct {
  tl_analyzer *analyzer;
  tl_expr exact;
} tl_fractions;

tl_fraction tl_fraction_of_number(tl_fractions *self, double number);
tl_fraction tl_fraction_of_int(tl_fractions *self, tl_expr whole);
/* `b` is ignored by a primitive of one operand. */
tl_fraction tl_apply_to_fractions(tl_fractions *self, tl_primitive_id id, tl_fraction a,
                                  tl_fraction b);
/* None if it is unknown. */
tl_expr tl_truncate_fraction(const tl_fractions *self, tl_fraction real);

#endif
