/* The table of functions on single elements. See primitives.def. */
#ifndef TL_OPS_PRIMITIVES_H
#define TL_OPS_PRIMITIVES_H

#include "base/tensor.h"

typedef enum {
#define PRIMITIVE(name, ...) TL_P_##name,
#include "ops/primitives.def"
#undef PRIMITIVE
  TL_PRIMITIVE_COUNT
} tl_primitive_id;

typedef enum { TL_SAME, TL_TEST, TL_LOGIC } tl_primitive_result;

/* Computes `count` results from arrays of operands, in the width of a tl_number. */
typedef void tl_primitive_function(size_t count, const tl_number *const *operands, tl_number *out);

typedef struct {
  const char *name;
  size_t arity;
  tl_primitive_result result;
  tl_primitive_function *compute[3]; /* by tl_number_class */
  const char *c[3];                  /* likewise; NULL where it does not exist */
  const char *c_vector[2];           /* for floats, and for integers */
} tl_primitive;

const tl_primitive *tl_primitive_row(tl_primitive_id id);

/* What a reduction by add, mul, min or max gives for no terms. */
tl_number tl_identity_number(tl_primitive_id id, tl_dtype dtype);

#endif
