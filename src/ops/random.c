/* Random operators. All are compositions over Draw, whose effect keeps them from being folded or
 * shared. */
#include "runtime/random.h"
#include "ir/regions.h"
#include "ops/compose.h"

#include <math.h>
#include <string.h>

static void draw_numbers(tl_call *call, int64_t *out_numbers) {
  out_numbers[0] = tl_attr_dtype(call, "dtype");
  out_numbers[1] = tl_attr_int(call, "seed", 0);
}

void tl_draw_rule(tl_call *call) {
  tl_require_rank(call, 0, 1, 1);
  tl_dtype dtype = tl_attr_dtype(call, "dtype");
  if (tl_in(call, 0)->dtype != TL_I64 || (dtype != TL_F32 && dtype != TL_F64))
    tl_reject(call, "it takes sizes in i64, and gives f32 or f64");
  tl_attr_int(call, "seed", 0);
  tl_ints shape = tl_sizes_of(call, NULL, 0);
  tl_set_out(call, dtype, (int)shape.count, shape.items);
}

const tl_routine tl_draw_routine = {.name = "tl_rt_draw",
                                    .header = "random.h",
                                    .numbers = draw_numbers,
                                    .run_on_slots = tl_rt_draw,
                                    .effects = TL_ALLOCATES};

/* Dropout's is an integer, and the others' a real. */
static int64_t seed_of(tl_call *call) {
  if (call->row == tl_operator_row(TL_Dropout)) return tl_attr_int(call, "seed", 0);
  float seed = tl_attr_float(call, "seed", 0);
  uint32_t bits;
  memcpy(&bits, &seed, sizeof bits);
  return bits;
}

/* Uniform in [0, 1), in the type that one computes `dtype` in. */
static tl_value draw(tl_call *call, tl_dtype dtype, const tl_expr *dims, int rank) {
  tl_value shape = tl_emit_list(call, dims, (size_t)rank);
  tl_attr wide = tl_int_attr(call->module, "dtype", dtype == TL_F64 ? TL_F64 : TL_F32);
  tl_attr seed = tl_int_attr(call->module, "seed", seed_of(call));
  return tl_emit(call, TL_Draw, (tl_op_parts){TL_OPERANDS(shape), TL_ATTRS(wide, seed)});
}

static tl_dtype chosen_dtype(tl_call *call, tl_dtype otherwise) {
  return tl_attr_of_kind(call, "dtype", TL_ATTR_INT) ? tl_attr_dtype(call, "dtype") : otherwise;
}

/* From the input, if there is one, and the attributes. */
static const tl_type *wanted_type(tl_call *call) {
  const tl_type *like = tl_has_arg(call, 0) ? tl_in(call, 0) : NULL;
  tl_dtype dtype = chosen_dtype(call, like ? like->dtype : TL_F32);
  if (!tl_is_real(dtype)) tl_reject(call, "the result's element type must be real");
  if (like) return tl_tensor_type(call->module, dtype, like->rank, like->dims);
  tl_ints shape = tl_sizes_of(call, "shape", 0);
  if (!shape.present) tl_reject(call, "attribute 'shape' is missing");
  return tl_tensor_type(call->module, dtype, (int)shape.count, shape.items);
}

static tl_value stretch(tl_call *call, tl_value value, double scale, double shift, tl_dtype dtype) {
  tl_value scaled = tl_emit_with(call, TL_Mul, value, scale);
  return tl_emit_cast(call, tl_emit_with(call, TL_Add, scaled, shift), dtype);
}

void tl_uniform_composition(tl_call *call, tl_value *out_results) {
  const tl_type *type = wanted_type(call);
  double low = tl_attr_float(call, "low", 0), high = tl_attr_float(call, "high", 1);
  tl_value unit = draw(call, type->dtype, type->dims, type->rank);
  out_results[0] = stretch(call, unit, high - low, low, type->dtype);
}

/* By the method of Box and Muller. */
void tl_normal_composition(tl_call *call, tl_value *out_results) {
  const tl_type *type = wanted_type(call);
  tl_value first = draw(call, type->dtype, type->dims, type->rank);
  tl_value second = draw(call, type->dtype, type->dims, type->rank);
  tl_value above_zero = tl_emit_with(call, TL_Add, TL_EMIT(call, Neg, first), 1);
  tl_value square = tl_emit_with(call, TL_Mul, TL_EMIT(call, Log, above_zero), -2);
  tl_value radius = TL_EMIT(call, Sqrt, square);
  tl_value angle = tl_emit_with(call, TL_Mul, second, 2 * M_PI), along = TL_EMIT(call, Cos, angle);
  tl_value unit = TL_EMIT(call, Mul, radius, along);
  out_results[0] = stretch(call, unit, tl_attr_float(call, "scale", 1),
                           tl_attr_float(call, "mean", 0), type->dtype);
}

void tl_bernoulli_composition(tl_call *call, tl_value *out_results) {
  const tl_type *in = tl_in(call, 0);
  tl_value unit = draw(call, in->dtype, in->dims, in->rank), chance = tl_emit_widened(call, 0);
  out_results[0] =
      tl_emit_cast(call, TL_EMIT(call, Less, unit, chance), chosen_dtype(call, in->dtype));
}

/* A sample is the number of classes whose running total lies at or below a draw. */
void tl_multinomial_composition(tl_call *call, tl_value *out_results) {
  tl_analyzer *analyzer = call->analyzer;
  tl_require_rank(call, 0, 2, 2);
  const tl_expr *dims = tl_in(call, 0)->dims;
  tl_expr one = tl_int(analyzer, 1), count = tl_int(analyzer, tl_attr_int(call, "sample_size", 1));
  tl_dtype dtype = chosen_dtype(call, TL_I32);
  if (dtype != TL_I32 && dtype != TL_I64) tl_reject(call, "the samples must be i32 or i64");
  tl_require_at_least(call, dims[1], 1, "there must be a class");
  tl_value logits = tl_emit_cast(call, tl_arg_value(call, 0), TL_F64);
  tl_value chances = TL_EMIT(call, Softmax, logits), axis = tl_emit_index(call, one);
  tl_value totals = tl_emit_unsqueeze(call, TL_EMIT(call, CumSum, chances, axis), 1, 1);
  tl_value whole = tl_emit_slice(call, totals, 2, tl_sub(analyzer, dims[1], one), dims[1]);
  tl_value unit = draw(call, TL_F64, (tl_expr[]){dims[0], count, one}, 3);
  tl_value level = TL_EMIT(call, Mul, unit, whole);
  tl_value passed = tl_emit_cast(call, TL_EMIT(call, LessOrEqual, totals, level), dtype);
  out_results[0] = tl_emit_reduce(call, TL_ReduceSum, passed, 1U << 2, false);
}

static bool may_train(tl_call *call) {
  if (!tl_has_arg(call, 2)) return false;
  tl_require_dtype(call, 2, TL_TAKES_BOOL);
  tl_require_single(call, 2);
  const tl_symbolic *training = tl_symbolic_of(call->module, tl_arg_value(call, 2));
  return !training || !tl_is_int(call->analyzer, training->elements[0], 0);
}

/* Out of training the ratio counts as 0, which keeps every element as it is. */
static void drop_at_random(tl_call *call, tl_value *out_results) {
  const tl_type *in = tl_in(call, 0);
  tl_value wide = tl_emit_widened(call, 0);
  tl_value given = tl_has_arg(call, 1) ? tl_emit_reshape(call, tl_emit_widened(call, 1), NULL, 0)
                                       : tl_emit_number(call, wide, 0.5);
  tl_value trains = tl_emit_reshape(call, tl_arg_value(call, 2), NULL, 0);
  tl_value ratio = tl_emit_replaced(call, TL_EMIT(call, Not, trains), 0, given);
  tl_value unit = draw(call, in->dtype, in->dims, in->rank);
  out_results[1] = TL_EMIT(call, LessOrEqual, ratio, unit);
  tl_value mask = tl_emit_cast(call, out_results[1], tl_dtype_in(call->module, wide));
  tl_value kept = TL_EMIT(call, Mul, wide, mask);
  tl_value share = tl_emit_with(call, TL_Add, TL_EMIT(call, Neg, ratio), 1);
  out_results[0] = tl_emit_narrowed(call, TL_EMIT(call, Div, kept, share));
}

void tl_dropout_composition(tl_call *call, tl_value *out_results) {
  if (may_train(call)) {
    drop_at_random(call, out_results);
    return;
  }
  out_results[0] = tl_arg_value(call, 0);
  if (tl_out_count(call) == 1) return;
  const tl_type *in = tl_in(call, 0);
  tl_value one = tl_emit_number(call, out_results[0], 1);
  tl_value kept = tl_emit_cast(call, one, call->version < 10 ? in->dtype : TL_BOOL);
  out_results[1] = tl_emit_expand(call, kept, in->dims, in->rank);
}
