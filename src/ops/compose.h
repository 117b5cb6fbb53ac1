/* Makes tensor operators, for compositions and for passes. Each is typed as it is made, at the
 * newest opset, and takes its origin from the call. */
#ifndef TL_OPS_COMPOSE_H
#define TL_OPS_COMPOSE_H

#include "ops/call.h"

/* Takes an operator that is not yet placed, and returns its result. */
tl_value tl_place_and_infer(tl_call *call, tl_op op);
/* `parts` needs no code, version or result count. */
tl_value tl_emit(tl_call *call, tl_operator_id id, tl_op_parts parts);

#define TL_OPERANDS(...)                                                                           \
  .operand_count = TL_COUNT(((tl_value[]){__VA_ARGS__})), .operands = (tl_value[]) { __VA_ARGS__ }
#define TL_ATTRS(...)                                                                              \
  .attr_count = TL_COUNT(((tl_attr[]){__VA_ARGS__})), .attrs = (tl_attr[]) { __VA_ARGS__ }
/* An operator without attributes. Make its operands in statements of their own where their order
 * matters, since C does not fix it. */
#define TL_EMIT(call, name, ...) tl_emit((call), TL_##name, (tl_op_parts){TL_OPERANDS(__VA_ARGS__)})

/* Copies the data. */
tl_value tl_emit_constant(tl_call *call, const tl_tensor *tensor);
/* A scalar of the element type of `like`. */
tl_value tl_emit_number(tl_call *call, tl_value like, double number);
/* A tensor of `type`, which has a fixed shape, with these elements. */
tl_value tl_emit_indices(tl_call *call, const tl_type *type, const tl_expr *elements, size_t count);
/* The same for a list of i64. */
tl_value tl_emit_list(tl_call *call, const tl_expr *elements, size_t count);

tl_value tl_emit_cast(tl_call *call, tl_value value, tl_dtype dtype);
tl_value tl_emit_reshape(tl_call *call, tl_value value, const tl_expr *dims, int rank);
tl_value tl_emit_transpose(tl_call *call, tl_value value, const int64_t *perm);
/* `axes` is a set, which may be empty. */
tl_value tl_emit_reduce(tl_call *call, tl_operator_id id, tl_value value, unsigned axes,
                        bool keep_dims);

/* The set of the axes from `first` to the last. */
static inline unsigned tl_axes_from(int first, int rank) { return (1U << rank) - (1U << first); }

/* Runs the call's composition, and returns a value for each result. */
const tl_value *tl_compose(tl_call *call);

#endif
