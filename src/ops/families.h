/* What the families of operators tell passes about their ops. Each function takes a call of the
 * operators that it names. */
#ifndef TL_OPS_FAMILIES_H
#define TL_OPS_FAMILIES_H

#include "ops/call.h"

/* Transpose: result axis i is input axis out_perm[i]. */
void tl_transpose_perm(tl_call *call, int64_t *out_perm);

/* The operators whose kind is TL_REDUCTION: the set of reduced axes, or else this. */
enum { TL_AXES_AT_RUN_TIME = 1 << TL_MAX_RANK };
unsigned tl_reduced_axes(tl_call *call);

/* Any operator with typed operands: a condition that is undecided and that its result's rank
 * depends on, or none. */
tl_expr tl_rank_depends_on(tl_module *module, tl_op op);

/* The operators that read a sequence: the same result from new ops that do not, or none. */
tl_value tl_without_sequence(tl_call *call);

/* Any operator, even one that was refused: the element type and the rank of a result, where they
 * follow from the first input alone. Else NULL. */
const tl_type *tl_rough_type(tl_module *module, tl_op op, size_t result);

/* The pools: whether ONNX's own inference gives this one another size. Before opset 22 it counts a
 * window that starts beyond the input. */
bool tl_has_disputed_size(tl_module *module, tl_op op);
/* The same for Resize and Upsample, whose scales it multiplies in f64 where runtimes use f32. */
bool tl_has_disputed_scale(tl_module *module, tl_op op);

/* Attention layers: from [batch, sequence, hidden] to [batch, sequence, heads, width], with as many
 * heads as the attribute says; and back from [batch, heads, sequence, width]. */
tl_value tl_split_heads(tl_call *call, tl_value value, const char *attribute);
tl_value tl_join_heads(tl_call *call, tl_value value);

/* Concat: the axis. */
int tl_concat_axis(tl_call *call);

/* GatherElements and ScatterElements: off one axis, the indices are no larger than the data. */
void tl_require_positions_within(tl_call *call, int chosen_axis);
/* GatherND and ScatterND: the shape of what the indices select. Returns its rank. */
int tl_gathered_nd_shape(tl_call *call, tl_expr *out_dims);

/* Pad: what comes before each axis, and then what comes after each. */
void tl_pad_amounts(tl_call *call, tl_expr *out_amounts);

/* The operators on quantised tensors: whether a scale or a zero point is one for the whole. */
bool tl_is_single(tl_call *call, size_t input);

/* MatMul, Conv and their forms for bytes. The first checks the element types and the zero points
 * for so many output columns, and returns the type of the sums. The second is one term of a sum. */
tl_dtype tl_product_dtype(tl_call *call, tl_expr columns);
tl_value tl_product_term(tl_call *call, tl_value input, tl_value weight, tl_expr column);
/* A convolution with such a filter: whether the kernel for bytes has its axes and groups. */
bool tl_has_wide_groups(tl_call *call, const tl_type *filter);
/* Whether folding will make a value a constant, or strides into one. */
bool tl_is_weight(tl_module *module, tl_value value);

/* Conv and the pools: how the window moves along one spatial axis. */
typedef struct {
  tl_expr in, out, size, pad_before, pad_after;
  int64_t stride, dilation;
} tl_window_axis;

typedef struct {
  int count;        /* of spatial axes */
  int first_axis;   /* the first spatial axis of the input and the result */
  int channel_axis; /* likewise */
  tl_window_axis axes[TL_MAX_RANK];
} tl_window;

tl_window tl_window_of(tl_call *call);

/* The parts of that, which the transposed convolution reads in its own way. */
typedef enum { TL_PADS_GIVEN, TL_PADS_VALID, TL_PADS_SAME_UPPER, TL_PADS_SAME_LOWER } tl_pad_mode;
tl_pad_mode tl_auto_pad(tl_call *call);
/* Entry `position` of a list that must have `count` entries in [least, 2^31), or else `least`. */
int64_t tl_window_entry(tl_call *call, const char *name, int position, int count, int64_t least);
/* From the filter, or else from "kernel_shape". */
tl_expr tl_window_size(tl_call *call, int position, int count);

/* The operators that interpolate. Each number is also how many pixels that reaches to each side. */
typedef enum { TL_NEAREST, TL_LINEAR, TL_CUBIC } tl_interpolation;
/* The weight of a pixel at a signed distance. */
tl_value tl_pixel_weight(tl_call *call, tl_interpolation how, tl_value distance);

/* On a Reshape whose target came from data: that target, before inference put in its place the
 * sizes that it stands for. */
typedef struct {
  tl_value tensor;
  bool allows_zero;
} tl_given_target;
extern const tl_fact_key tl_given_target_fact;

/* bits.c */

/* The number of bits in which two elements of i32 differ. */
tl_value tl_differing_bits(tl_builder *at, tl_value a, tl_value b);

#endif
