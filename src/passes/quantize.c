/* quantize[=BUDGET]: stores the weights of each MatMul, Gemm and Conv, and each table that a Gather
 * reads, as bytes with a scale for each channel. A layer's input is quantised in its `observed`
 * range, or if it has none in the range that it has in each run. A layer whose relative error would
 * pass the budget stays as it is.
 *
 * Only what enters a product is quantised, so sums, residuals and activations stay in f32. */
#include "interp/interp.h"
#include "ops/families.h"
#include "passes/forward_rewrite.h"
#include "passes/integer_products.h"
#include "passes/observed.h"
#include "passes/passes.h"
#include "passes/round_weights.h"
#include "text/parse.h"

#include <float.h>
#include <math.h>

/* Where DynamicQuantizeLinear begins, DequantizeLinear gains its axis, and ReduceMax its input. */
enum { DYNAMIC_OPSET = 11, PER_AXIS_OPSET = 13, AXES_INPUT_OPSET = 18 };
/* Fewer weights save less than their nodes cost, and shorter rows less than their scales. */
enum { FEWEST_WEIGHTS = 1024, SHORTEST_ROW = 8 };

static const double default_budget = 0.05;
static const tl_pending declined = {0};

typedef struct {
  int opset; /* as in the options */
  double budget;
  tl_text *report; /* may be NULL */
  size_t layers;
  bool ok;
} quantiser;

/* Weights. */

/* Input `position` if it is enough f32 weights, which an exporter may have transposed. Else NULL.
 */
static const tl_tensor *weights_in(tl_call *call, size_t position) {
  tl_module *module = call->module;
  tl_value value = tl_arg_value(call, position);
  tl_op op = tl_definer(module, value);
  bool moves = tl_is_operator(module, op, TL_Transpose) || tl_is_operator(module, op, TL_Identity);
  if (!moves && tl_code(module, op) != TL_OP_CONSTANT) return NULL;
  if (moves && !tl_constant_of(module, value) && tl_can_fold(module, op, INT64_MAX))
    tl_fold(module, op, NULL);
  const tl_tensor *weights = tl_constant_of(module, value);
  bool suits = weights && weights->dtype == TL_F32 && weights->rank >= 2 &&
               tl_element_count(weights) >= FEWEST_WEIGHTS;
  return suits ? weights : NULL;
}

/* Names a new constant after the one that it stands for. */
static tl_value emit_named(tl_call *call, const tl_tensor *tensor, tl_value original,
                           const char *suffix) {
  tl_value value = tl_emit_constant(call, tensor);
  const char *name = tl_name_of(call->module, original);
  if (name)
    tl_set_name(call->module, value, tl_arena_format(&call->module->arena, "%s_%s", name, suffix));
  return value;
}

static tl_quantised emit_weights(tl_call *call, const tl_rounded *weights, tl_value original) {
  tl_value bytes = emit_named(call, &weights->bytes, original, "quantized");
  return (tl_quantised){bytes, .scale = emit_named(call, &weights->scales, original, "scale")};
}

/* The same in u8, the only type of filter that every runtime's ConvInteger takes. */
static tl_quantised emit_unsigned_weights(tl_call *call, tl_rounded weights, tl_value original) {
  uint8_t *bytes = (uint8_t *)weights.bytes.data, middle = INT8_MAX + 1;
  for (int64_t i = 0, count = tl_element_count(&weights.bytes); i < count; i++) bytes[i] ^= middle;
  weights.bytes.dtype = TL_U8;
  tl_quantised made = emit_weights(call, &weights, original);
  made.zero_point = tl_emit_constant(call, &(tl_tensor){TL_U8, 0, NULL, &middle});
  return made;
}

/* Inputs. */

static tl_quantised emit_dynamic_image(tl_call *call, int opset) {
  tl_module *module = call->module;
  tl_op op =
      tl_new_op(module, &(tl_op_parts){TL_OP_OPERATOR, TL_DynamicQuantizeLinear, opset,
                                       TL_OPERANDS(tl_arg_value(call, 0)), .result_count = 3});
  tl_value bytes = tl_place_and_infer(call, op);
  return (tl_quantised){bytes, tl_result(module, op, 1), .zero_point = tl_result(module, op, 2)};
}

static tl_value along_rows(tl_call *call, int opset, tl_operator_id reduction) {
  tl_value x = tl_arg_value(call, 0);
  int64_t last = tl_in(call, 0)->rank - 1;
  if (opset < AXES_INPUT_OPSET) {
    tl_attr axes = tl_ints_attr(call->module, "axes", &last, 1);
    return tl_emit_in(call, opset, reduction, (tl_op_parts){TL_OPERANDS(x), TL_ATTRS(axes)});
  }
  tl_value axes = tl_emit_constant(call, &(tl_tensor){TL_I64, 1, (int64_t[]){1}, &last});
  return tl_emit_in(call, opset, reduction, (tl_op_parts){TL_OPERANDS(x, axes)});
}

/* Each row gets its own range. In a transformer a few tokens have values many times the others',
 * and one range for all would leave those few levels. Results do not depend on the batch either. */
static tl_quantised emit_dynamic_rows(tl_call *call, int opset, const tl_rounded *weights) {
  tl_value low = along_rows(call, opset, TL_ReduceMin),
           high = along_rows(call, opset, TL_ReduceMax);
  tl_value step = tl_emit_with(call, TL_Div, TL_EMIT(call, Sub, high, low), UINT8_MAX);
  step = tl_emit_with(call, TL_Add, step, FLT_MIN);
  tl_value factor = TL_EMIT(call, Reciprocal, step);
  tl_value above = TL_EMIT(call, Sub, tl_arg_value(call, 0), low);
  tl_value levels = TL_EMIT(call, Mul, above, factor);
  tl_value one = tl_emit_number(call, step, 1);
  tl_value bytes =
      tl_emit_in(call, opset, TL_QuantizeLinear, (tl_op_parts){TL_OPERANDS(levels, one)});
  tl_value sums = emit_named(call, &weights->sums, tl_arg_value(call, 1), "sums");
  return (tl_quantised){bytes, step, .missing = TL_EMIT(call, Mul, low, sums)};
}

static float step_of(tl_observed range) {
  float step = (float)tl_step_for(range.low, range.high);
  return step < FLT_MIN ? 1 : step;
}

static tl_quantised emit_input(tl_call *call, int opset, tl_observed range,
                               const tl_rounded *weights) {
  bool is_conv = tl_calls(call, TL_Conv);
  if (!range.is_known)
    return is_conv ? emit_dynamic_image(call, opset) : emit_dynamic_rows(call, opset, weights);
  tl_value x = tl_arg_value(call, 0);
  float step = step_of(range);
  uint8_t zero = (uint8_t)rint(fmax(-range.low, 0) / step);
  tl_value scale = emit_named(call, &(tl_tensor){TL_F32, 0, NULL, &step}, x, "scale");
  tl_value zero_point = emit_named(call, &(tl_tensor){TL_U8, 0, NULL, &zero}, x, "zero_point");
  tl_value bytes =
      tl_emit_in(call, opset, TL_QuantizeLinear, (tl_op_parts){TL_OPERANDS(x, scale, zero_point)});
  return (tl_quantised){bytes, scale, .zero_point = zero_point};
}

/* Layers. */

static int opset_for(const tl_rewrite *rewrite) {
  const quantiser *self = rewrite->user;
  return self->opset ? self->opset : rewrite->call.version;
}

/* Reports a layer, and says whether it is within the budget. */
static bool admits(tl_rewrite *rewrite, double weight_error, tl_observed input,
                   const char *method) {
  quantiser *self = rewrite->user;
  tl_module *module = rewrite->call.module;
  double error = hypot(weight_error, input.error);
  bool fits = isfinite(error) && error <= self->budget;
  if (fits && opset_for(rewrite) < DYNAMIC_OPSET) {
    self->ok = tl_fail(module->context, "quantize: unsupported opset %d; it takes %d or later",
                       opset_for(rewrite), DYNAMIC_OPSET);
    return false;
  }
  if (!self->report) return fits;
  if (!self->layers++) tl_text_add(self->report, "weights    input    error  becomes  layer\n");
  tl_text_format(self->report, "%6.2f%%  ", 100 * weight_error);
  if (input.is_known) tl_text_format(self->report, "%6.2f%%", 100 * input.error);
  if (!input.is_known) tl_text_format(self->report, "%7s", "-");
  tl_text_format(self->report, "  %6.2f%%  %-7s  %s\n", 100 * error, fits ? method : "float",
                 tl_origin_of(module, rewrite->call.op));
  return fits;
}

/* The same operator, on dequantised operands. */
static tl_value emit_marked(tl_call *call, int opset, tl_quantised input,
                            const tl_rounded *rounded) {
  tl_module *module = call->module;
  tl_quantised weights = emit_weights(call, rounded, tl_arg_value(call, 1));
  void *zeros = tl_arena_alloc(&module->arena, (size_t)rounded->scales.shape[0], 1);
  weights.zero_point = tl_emit_constant(call, &(tl_tensor){TL_I8, 1, rounded->scales.shape, zeros});
  tl_value x = tl_emit_in(call, opset, TL_DequantizeLinear,
                          (tl_op_parts){TL_OPERANDS(input.data, input.scale, input.zero_point)});
  tl_value w =
      tl_emit_in(call, opset, TL_DequantizeLinear,
                 (tl_op_parts){TL_OPERANDS(weights.data, weights.scale, weights.zero_point),
                               TL_ATTRS(tl_int_attr(module, "axis", rounded->axis))});
  tl_op_parts parts = tl_parts(module, call->op);
  tl_op op = tl_new_op(module, &parts);
  tl_set_operand(module, op, 0, x);
  tl_set_operand(module, op, 1, w);
  return tl_place_and_infer(call, op);
}

static tl_value emit_layer(tl_call *call, int opset, tl_observed range, const tl_rounded *weights) {
  tl_value original = tl_arg_value(call, 1);
  tl_quantised input = emit_input(call, opset, range, weights);
  if (range.is_known && opset >= PER_AXIS_OPSET) return emit_marked(call, opset, input, weights);
  bool is_conv = tl_calls(call, TL_Conv);
  tl_quantised bytes = is_conv ? emit_unsigned_weights(call, *weights, original)
                               : emit_weights(call, weights, original);
  return tl_emit_integer_product(call, opset, input, bytes, !is_conv && !weights->axis);
}

static tl_pending product_rule(tl_rewrite *rewrite) {
  quantiser *self = rewrite->user;
  tl_call *call = &rewrite->call;
  tl_context *context = call->module->context;
  int axis;
  const tl_tensor *source = self->ok && tl_has_byte_form(call, &axis) ? weights_in(call, 1) : NULL;
  if (!source) return declined;
  tl_observed range;
  self->ok = tl_read_observed(call->module, tl_arg_value(call, 0), &range);
  if (!self->ok) return declined;
  const tl_tensor *bias =
      range.is_known ? tl_constant_of(call->module, tl_arg_value(call, 2)) : NULL;
  tl_rounded weights =
      tl_round_weights(context, source, (tl_rounding){axis, true, bias, step_of(range)});
  tl_pending result = declined;
  if (admits(rewrite, weights.error, range, range.is_known ? "static" : "dynamic"))
    result.value = emit_layer(call, opset_for(rewrite), range, &weights);
  tl_free_rounded(context, &weights);
  return result;
}

static tl_value emit_table(tl_call *call, int opset, tl_rounded weights) {
  weights.scales.rank = 2;
  weights.scales.shape = TL_COPY(&call->module->arena, ((int64_t[]){weights.bytes.shape[0], 1}), 2);
  tl_quantised table = emit_weights(call, &weights, tl_arg_value(call, 0));
  tl_value positions = tl_arg_value(call, 1);
  tl_value rows =
      tl_emit_in(call, opset, TL_Gather, (tl_op_parts){TL_OPERANDS(table.data, positions)});
  rows = tl_emit_cast(call, rows, TL_F32);
  tl_value scales =
      tl_emit_in(call, opset, TL_Gather, (tl_op_parts){TL_OPERANDS(table.scale, positions)});
  return TL_EMIT(call, Mul, rows, scales);
}

static tl_pending table_rule(tl_rewrite *rewrite) {
  quantiser *self = rewrite->user;
  tl_call *call = &rewrite->call;
  const tl_tensor *source = self->ok ? weights_in(call, 0) : NULL;
  if (!source || source->rank != 2 || source->shape[1] < SHORTEST_ROW ||
      tl_axis(call, tl_attr_int(call, "axis", 0), 2))
    return declined;
  tl_rounded weights = tl_round_weights(call->module->context, source, (tl_rounding){0});
  tl_pending result = declined;
  if (admits(rewrite, weights.error, (tl_observed){0}, "table"))
    result.value = emit_table(call, opset_for(rewrite), weights);
  tl_free_rounded(call->module->context, &weights);
  return result;
}

static bool read_budget(tl_module *module, const char *text, double *out_budget) {
  tl_tensor number;
  *out_budget = default_budget;
  if (!text) return true;
  bool ok = tl_parse_literal(&module->arena, text, TL_F64, &number) && !number.rank;
  if (ok) *out_budget = tl_load_number(TL_F64, number.data, 0).real;
  return (ok && *out_budget >= 0) ||
         tl_fail(module->context, "pass 'quantize' takes a relative error such as 0.02, not '%s'",
                 text);
}

bool tl_quantize(tl_module *module, const tl_pass_options *options) {
  static const tl_rewrite_rule product = {product_rule}, table = {table_rule};
  quantiser self = {options->opset, .report = options->report, .ok = true};
  if (options->exact)
    return tl_fail(module->context, "quantize changes results, so it cannot be exact");
  if (!read_budget(module, options->argument, &self.budget)) return false;
  tl_offer_rule(module, TL_MatMul, "quantize", &product);
  tl_offer_rule(module, TL_Gemm, "quantize", &product);
  tl_offer_rule(module, TL_Conv, "quantize", &product);
  tl_offer_rule(module, TL_Gather, "quantize", &table);
  tl_rewrite_forward(module, "quantize", NULL, &self);
  if (self.report)
    tl_text_add(self.report, self.layers ? "\n" : "no layer has weights that can be quantised\n\n");
  /* Layers that share an input or weights now share their bytes. */
  return self.ok && tl_dce(module, options) && tl_cse(module, options);
}
