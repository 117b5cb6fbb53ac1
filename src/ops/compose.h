/* Makes tensor operators, for compositions and for passes. Each is typed as it is made, at the
 * newest opset, and takes its origin from the call. */
#ifndef TL_OPS_COMPOSE_H
#define TL_OPS_COMPOSE_H

#include "ops/call.h"

/* Takes an operator that is not yet placed, and returns its result. */
tl_value tl_place_and_infer(tl_call *call, tl_op op);
/* `parts` needs no code, version or result count. */
tl_value tl_emit(tl_call *call, tl_operator_id id, tl_op_parts parts);
/* The same in another opset, for an operator that will be written to a file of that. */
tl_value tl_emit_in(tl_call *call, int opset, tl_operator_id id, tl_op_parts parts);

/* The same for an operator with `parts.result_count` results. */
void tl_emit_results(tl_call *call, tl_operator_id id, tl_op_parts parts, tl_value *out_results);
/* An operator with those of the call's attributes that it understands. */
tl_value tl_emit_alike(tl_call *call, tl_operator_id id, const tl_value *operands, size_t count);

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
/* A value that has the fact `constant` or `symbolic`, made anew from that fact alone. */
tl_value tl_emit_known(tl_call *call, tl_value value);

/* A scalar of i64. */
tl_value tl_emit_index(tl_call *call, tl_expr expr);
/* 0, 1, ... up to `size`, in i64, followed by `ones` axes of size 1. */
tl_value tl_emit_positions(tl_call *call, tl_expr size, int ones);

/* A binary operator whose second operand is a number. */
tl_value tl_emit_with(tl_call *call, tl_operator_id id, tl_value value, double number);
/* Adds an input of the call, unless that was left out. */
tl_value tl_emit_plus_input(tl_call *call, tl_value value, size_t input);
/* `number` where `condition` holds, and `value` elsewhere. */
tl_value tl_emit_replaced(tl_call *call, tl_value condition, double number, tl_value value);
/* The type to compute in: f64 if input 0 has that, and else f32. */
tl_dtype tl_wide_dtype(tl_call *call);
/* A real input in that type. */
tl_value tl_emit_widened(tl_call *call, size_t input);
/* Casts back to the element type of input 0. */
tl_value tl_emit_narrowed(tl_call *call, tl_value value);
/* Keeps [begin, end) of one axis. */
tl_value tl_emit_slice(tl_call *call, tl_value value, int axis, tl_expr begin, tl_expr end);
/* Pads one axis with a number. A negative amount cuts. */
tl_value tl_emit_pad(tl_call *call, tl_value value, int axis, tl_expr before, tl_expr after,
                     double number);
/* Adds `count` axes of size 1 at `axis`. */
tl_value tl_emit_unsqueeze(tl_call *call, tl_value value, int axis, int count);
tl_value tl_emit_expand(tl_call *call, tl_value value, const tl_expr *dims, int rank);
/* Exchanges two axes. */
tl_value tl_emit_swap(tl_call *call, tl_value value, int first, int second);
/* An operator of two operands that has the attribute "axis", such as Concat or Gather. */
tl_value tl_emit_along(tl_call *call, tl_operator_id id, tl_value value, tl_value other, int axis);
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
