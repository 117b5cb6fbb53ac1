/* Builds the ops on single elements of which formulas and loop nests are made.
 *
 * The builder simplifies nothing by context, so what it builds stays right when it is placed
 * outside the loops that it does not depend on. */
#ifndef TL_OPS_SCALAR_H
#define TL_OPS_SCALAR_H

#include "ir/facts.h"
#include "ops/primitives.h"

/* A region that is being built. Its op is made when it closes, so anything added to an outer frame
 * meanwhile comes before that op. */
typedef struct tl_frame {
  struct tl_frame *outer;
  tl_region region;
  tl_region first_branch; /* set while the second is built */
  tl_expr exprs[2];       /* of the op to come */
  bool is_branch;
} tl_frame;

typedef struct {
  tl_module *module;
  tl_frame *frame; /* where new ops go */
} tl_builder;

tl_builder tl_build_in(tl_module *module, tl_region region);
/* The outermost open frame where all of `exprs` can be computed, without leaving a branch. */
tl_frame *tl_outermost_frame(tl_builder *at, const tl_expr *exprs, size_t count);

static inline tl_dtype tl_dtype_in(const tl_module *module, tl_value value) {
  return tl_type_of(module, value)->dtype;
}

tl_value tl_literal(tl_builder *at, tl_dtype dtype, tl_number number);
/* A number of the same type as `like`. */
tl_value tl_literal_like(tl_builder *at, tl_value like, double number);
/* Whether a literal defines `value`. */
bool tl_as_literal(const tl_module *module, tl_value value, tl_number *out_number);

tl_value tl_unary(tl_builder *at, tl_primitive_id id, tl_value a);
tl_value tl_binary(tl_builder *at, tl_primitive_id id, tl_value a, tl_value b);
/* The second operand is a number of the type of `a`. */
tl_value tl_with(tl_builder *at, tl_primitive_id id, tl_value a, double number);
tl_value tl_choose(tl_builder *at, tl_value condition, tl_value a, tl_value b);
tl_value tl_convert(tl_builder *at, tl_value value, tl_dtype dtype);
tl_value tl_from_index(tl_builder *at, tl_expr expr);
/* The same as an element of the type of `like`. */
tl_value tl_index_like(tl_builder *at, tl_value like, tl_expr expr);
/* `what` names the place for the message if the position is out of range. */
tl_expr tl_to_index(tl_builder *at, tl_value position, tl_expr size, const char *what);
tl_value tl_load(tl_builder *at, tl_value tensor, tl_expr offset);
void tl_store(tl_builder *at, tl_value tensor, tl_expr offset, tl_value value);

/* Opens a loop over [begin, end) and returns its counter. Close it as a reduction or as a `for`. */
tl_expr tl_begin_loop(tl_builder *at, const char *name, tl_expr begin, tl_expr end);
tl_value tl_end_reduce(tl_builder *at, tl_primitive_id id, tl_value term);
tl_op tl_end_for(tl_builder *at);

void tl_begin_if(tl_builder *at, tl_expr condition);
void tl_else(tl_builder *at, tl_value if_true);
tl_value tl_end_if(tl_builder *at, tl_value if_false);

#endif
