/* Removes a min, max, select or truncation from a polynomial by guessing and proving. */
#include "arith/views.h"

tl_poly *tl_reduce(tl_analyzer *analyzer, tl_poly *poly) {
  tl_range range = tl_poly_range(analyzer, poly);
  return range.step ? poly : tl_poly_constant(analyzer, range.base);
}
