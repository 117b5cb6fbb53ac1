/* Windows and Fourier transforms. A transform is a product with a table of cosines and sines, which
 * suits the short frames of audio models. */
#include "ops/compose.h"

#include <math.h>

enum { LONGEST_TRANSFORM = 4096 };

/* 2 pi * steps / period, in f64. */
static tl_value angles(tl_call *call, tl_value steps, tl_expr period) {
  tl_value turns = tl_emit_with(call, TL_Mul, tl_emit_cast(call, steps, TL_F64), 2 * M_PI);
  tl_value divisor = tl_emit_cast(call, tl_emit_index(call, period), TL_F64);
  return TL_EMIT(call, Div, turns, divisor);
}

/* The weights of the constant, the first and the second harmonic. */
static void window_weights(tl_call *call, double *out_weights) {
  bool is_blackman = call->row->detail == TL_BlackmanWindow;
  out_weights[0] = is_blackman ? 0.42 : 0.5;
  out_weights[1] = 0.5;
  out_weights[2] = is_blackman ? 0.08 : 0;
  if (call->row->detail != TL_HammingWindow) return;
  out_weights[0] = call->version < 29 ? 25.0 / 46 : tl_attr_float(call, "alpha", 0.54F);
  out_weights[1] = call->version < 29 ? 21.0 / 46 : tl_attr_float(call, "beta", 0.46F);
}

void tl_window_composition(tl_call *call, tl_value *out_results) {
  tl_expr size = tl_single_int(call, 0);
  tl_require_at_least(call, size, 0, "the size must not be negative");
  tl_expr period =
      tl_sub(call->analyzer, size, tl_int(call->analyzer, !tl_attr_int(call, "periodic", 1)));
  double weights[3];
  window_weights(call, weights);
  tl_value angle = angles(call, tl_emit_positions(call, size, 0), period);
  tl_value sum = tl_emit_number(call, angle, weights[0]);
  for (int harmonic = 1; harmonic <= 2; harmonic++) {
    tl_value multiple = tl_emit_with(call, TL_Mul, angle, harmonic);
    tl_value term = tl_emit_with(call, TL_Mul, TL_EMIT(call, Cos, multiple), weights[harmonic]);
    sum = tl_emit(call, harmonic == 1 ? TL_Sub : TL_Add, (tl_op_parts){TL_OPERANDS(sum, term)});
  }
  bool is_typed = tl_attr_of_kind(call, "output_datatype", TL_ATTR_INT);
  out_results[0] =
      tl_emit_cast(call, sum, is_typed ? tl_attr_dtype(call, "output_datatype") : TL_F32);
}

typedef struct {
  tl_expr length;              /* of the whole signal */
  tl_expr in, out;             /* the points that are read and made */
  int64_t in_parts, out_parts; /* 1 for real points, and 2 for complex ones */
  bool inverse;
} transform;

/* Scales an inverse. From half a spectrum, each bin that has a mirror image counts twice. */
static tl_value inverse_scaled(tl_call *call, transform plan, tl_value table, tl_value bins) {
  tl_value length = tl_emit_index(call, plan.length);
  if (plan.out_parts == 1) {
    tl_value doubled = TL_EMIT(call, Add, bins, bins), rest = TL_EMIT(call, Mod, doubled, length);
    tl_value is_alone = tl_emit_with(call, TL_Equal, rest, 0),
             twice = TL_EMIT(call, Add, table, table);
    table = TL_EMIT(call, Where, is_alone, table, twice);
  }
  tl_value divisor = tl_emit_cast(call, length, TL_F64);
  return TL_EMIT(call, Div, table, divisor);
}

/* Its axes are the point and the part that are read, and the point and the part that are made. */
static tl_value transform_table(tl_call *call, transform plan) {
  tl_analyzer *analyzer = call->analyzer;
  tl_value read = tl_emit_positions(call, plan.in, 3), made = tl_emit_positions(call, plan.out, 1);
  tl_value length = tl_emit_index(call, plan.length), product = TL_EMIT(call, Mul, read, made);
  tl_value angle = angles(call, TL_EMIT(call, Mod, product, length), plan.length);
  tl_value cosines = TL_EMIT(call, Cos, angle);
  tl_value sines = tl_emit_with(call, TL_Mul, TL_EMIT(call, Sin, angle), plan.inverse ? 1 : -1);
  tl_value table = tl_emit_along(call, TL_Concat, cosines, sines, 3);
  if (plan.in_parts == 2) {
    tl_value imaginary = tl_emit_along(call, TL_Concat, TL_EMIT(call, Neg, sines), cosines, 3);
    table = tl_emit_along(call, TL_Concat, table, imaginary, 1);
  }
  table = tl_emit_slice(call, table, 3, tl_int(analyzer, 0), tl_int(analyzer, plan.out_parts));
  return plan.inverse ? inverse_scaled(call, plan, table, read) : table;
}

static transform plan_transform(tl_call *call, tl_value signal, tl_expr size, tl_expr length,
                                bool one_sided, bool inverse) {
  tl_analyzer *analyzer = call->analyzer;
  const tl_type *in = tl_type_of(call->module, signal);
  int64_t parts = tl_known_int(call, in->dims[in->rank - 1], "the last size");
  if (parts != 1 && parts != 2) tl_reject(call, "the last size must be 1 or 2");
  if (one_sided && parts != 1 + inverse)
    tl_reject(call, "a one-sided transform is between a real signal and a complex spectrum");
  tl_require_at_least(call, length, 1, "the transform must not be empty");
  tl_require(call, tl_le(analyzer, length, tl_int(analyzer, LONGEST_TRANSFORM)),
             "unsupported: a transform of more than 4096 points");
  tl_expr half =
      tl_add(analyzer, tl_div(analyzer, length, tl_int(analyzer, 2)), tl_int(analyzer, 1));
  tl_expr read = tl_min(analyzer, size, one_sided && inverse ? half : length);
  return (transform){length, tl_simplify(analyzer, read),  one_sided && !inverse ? half : length,
                     parts,  one_sided && inverse ? 1 : 2, inverse};
}

/* Along the axis before the last. */
static tl_value transformed(tl_call *call, tl_value signal, transform plan) {
  tl_analyzer *analyzer = call->analyzer;
  const tl_type *type = tl_type_of(call->module, signal);
  int axis = type->rank - 2;
  tl_expr parts = tl_int(analyzer, plan.out_parts), dims[TL_MAX_RANK];
  tl_expr sizes[] = {tl_mul(analyzer, plan.in, tl_int(analyzer, plan.in_parts)),
                     tl_mul(analyzer, plan.out, parts)};
  tl_value table =
      tl_emit_reshape(call, tl_emit_cast(call, transform_table(call, plan), type->dtype), sizes, 2);
  for (int i = 0; i < axis; i++) dims[i] = type->dims[i];
  dims[axis] = sizes[0];
  signal = tl_emit_reshape(call, tl_emit_slice(call, signal, axis, tl_int(analyzer, 0), plan.in),
                           dims, axis + 1);
  dims[axis] = plan.out;
  dims[axis + 1] = parts;
  return tl_emit_narrowed(
      call, tl_emit_reshape(call, TL_EMIT(call, MatMul, signal, table), dims, type->rank));
}

void tl_dft_composition(tl_call *call, tl_value *out_results) {
  tl_analyzer *analyzer = call->analyzer;
  const tl_type *in = tl_in(call, 0);
  tl_require_rank(call, 0, 2, TL_MAX_RANK);
  int64_t given = tl_has_arg(call, 2) ? tl_known_int(call, tl_single_int(call, 2), "the axis")
                                      : tl_attr_int(call, "axis", call->version < 20 ? 1 : -2);
  int axis = tl_axis(call, given, in->rank), last = in->rank - 2;
  if (axis > last) tl_reject(call, "the last axis holds the parts of a complex number");
  bool one_sided = tl_attr_int(call, "onesided", 0), inverse = tl_attr_int(call, "inverse", 0);
  tl_expr size = in->dims[axis], length = size;
  if (one_sided && inverse)
    length = tl_sub(analyzer, tl_add(analyzer, size, size), tl_int(analyzer, 2));
  if (tl_has_arg(call, 1)) length = tl_single_int(call, 1);
  tl_value signal = tl_emit_swap(call, tl_emit_widened(call, 0), axis, last);
  transform plan = plan_transform(call, signal, size, length, one_sided, inverse);
  out_results[0] = tl_emit_swap(call, transformed(call, signal, plan), axis, last);
}

void tl_stft_composition(tl_call *call, tl_value *out_results) {
  enum { STEP = 1, WINDOW, LENGTH };
  tl_analyzer *analyzer = call->analyzer;
  /* PyTorch leaves out the last axis of a real signal. */
  tl_require_rank(call, 0, 2, 3);
  tl_value signal = tl_emit_unsqueeze(call, tl_emit_widened(call, 0), 2, 3 - tl_in(call, 0)->rank);
  tl_expr size = tl_in(call, 0)->dims[1], step = tl_single_int(call, STEP), length = size;
  if (tl_has_arg(call, WINDOW)) {
    tl_require_rank(call, WINDOW, 1, 1);
    length = tl_in(call, WINDOW)->dims[0];
  }
  if (tl_has_arg(call, LENGTH)) length = tl_single_int(call, LENGTH);
  tl_require_at_least(call, step, 1, "the step must be positive");
  tl_require(call, tl_le(analyzer, length, size), "a frame must fit the signal");
  transform plan =
      plan_transform(call, signal, length, length, tl_attr_int(call, "onesided", 1), false);
  tl_expr count =
      tl_add(analyzer, tl_div(analyzer, tl_sub(analyzer, size, length), step), tl_int(analyzer, 1));
  tl_value numbers = tl_emit_positions(call, count, 1), distance = tl_emit_index(call, step);
  tl_value starts = TL_EMIT(call, Mul, numbers, distance),
           within = tl_emit_positions(call, length, 0);
  tl_value positions = TL_EMIT(call, Add, starts, within);
  tl_value frames = tl_emit_along(call, TL_Gather, signal, positions, 1);
  if (tl_has_arg(call, WINDOW)) {
    tl_require_shape(call, WINDOW, &length, 1);
    tl_value window = tl_emit_unsqueeze(call, tl_emit_widened(call, WINDOW), 1, 1);
    frames = TL_EMIT(call, Mul, frames, window);
  }
  out_results[0] = transformed(call, frames, plan);
}
