/* bitpack: stores the tensors that have the fact `layout` as words (ops/bits.c), and multiplies two
 * of one bit by counting the bits in which they differ.
 *
 * Constants are packed now, and other tensors where they are computed. Unpacking stays pending: a
 * product takes the words, and any other user gets an UnpackBits, which becomes part of its kernel.
 * ONNX has no such operators, so for a model only the constants are packed. */
#include "analysis/layout.h"
#include "analysis/publish.h"
#include "interp/interp.h"
#include "ir/regions.h"
#include "passes/forward_rewrite.h"
#include "passes/group_ops.h"
#include "passes/passes.h"

#include <math.h>
#include <string.h>

enum { FEWEST_ELEMENTS = 1 << 10, FEWEST_BYTES_IN_ONNX = 1 << 14, BYTE_VALUES = 256 };

static const tl_bit_layout *layout_of(const tl_module *module, tl_value value) {
  return tl_get_fact(module, &tl_layout_fact, value.index);
}

static int64_t fields_in_word(const tl_bit_layout *layout) {
  return (int64_t)tl_dtype_of(layout->word)->size * 8 / layout->bits;
}

static int64_t words_for(const tl_bit_layout *layout, int64_t size) {
  return (size - 1) / fields_in_word(layout) + 1;
}

static int64_t packed_size(tl_call *call, const tl_bit_layout *layout, tl_value value) {
  return tl_known_int(call, tl_type_of(call->module, value)->dims[layout->axis], "a packed axis");
}

/* A code that is never used stands for the first level. */
static tl_number level_at(const tl_bit_layout *layout, size_t code) {
  return layout->levels.items[code < layout->levels.count ? code : 0];
}

static tl_value emit_numbers(tl_call *call, tl_dtype dtype, int rank, const int64_t *shape,
                             const tl_number *numbers) {
  tl_tensor tensor = {dtype, rank, shape, NULL};
  void *data = tl_alloc(call->module->context, tl_byte_count(&tensor), 1);
  for (int64_t i = tl_element_count(&tensor); i--;) tl_store_number(dtype, data, i, numbers[i]);
  tensor.data = data;
  tl_value value = tl_emit_constant(call, &tensor);
  tl_free(call->module->context, data);
  return value;
}

static tl_value emit_unpack(tl_call *call, tl_value words, const tl_bit_layout *layout,
                            int64_t size) {
  tl_number entries[TL_MOST_LEVELS];
  for (size_t code = 0; code < TL_MOST_LEVELS; code++) entries[code] = level_at(layout, code);
  tl_value table = emit_numbers(call, layout->dtype, 1, &(int64_t){1 << layout->bits}, entries);
  tl_attr axis = tl_int_attr(call->module, "axis", layout->axis);
  tl_attr length = tl_int_attr(call->module, "size", size);
  tl_value value = tl_emit(call, TL_UnpackBits,
                           (tl_op_parts){TL_OPERANDS(words, table), TL_ATTRS(axis, length)});
  if (layout->feeds_constant) {
    tl_set_attr(call->module, tl_definer(call->module, value),
                tl_int_attr(call->module, "early", 1));
  }
  tl_set_fact(call->module, &tl_layout_fact, value.index, layout);
  return value;
}

/* Constants. */

static uint32_t code_at(const tl_bit_layout *layout, const tl_tensor *tensor, int64_t position) {
  tl_number number = tl_load_number(tensor->dtype, tensor->data, position);
  return (uint32_t)tl_level_of(&layout->levels, tensor->dtype, number);
}

static tl_value pack_constant(tl_call *call, const tl_tensor *tensor, const tl_bit_layout *layout) {
  int64_t shape[TL_MAX_RANK], size = tensor->shape[layout->axis], inner = 1;
  memcpy(shape, tensor->shape, (size_t)tensor->rank * sizeof *shape);
  int64_t count = shape[layout->axis] = words_for(layout, size);
  for (int axis = layout->axis + 1; axis < tensor->rank; axis++) inner *= shape[axis];
  tl_tensor words = {layout->word, tensor->rank, shape, NULL};
  size_t width = tl_dtype_of(layout->word)->size;
  uint8_t *bytes = tl_alloc(call->module->context, tl_byte_count(&words), 1);
  for (int64_t line = 0, lines = tl_element_count(tensor) / inner; line < lines; line++) {
    int64_t word = line / size * count + line % size % count,
            shift = line % size / count * layout->bits;
    uint8_t *to = bytes + (size_t)(word * inner) * width + shift / 8;
    for (int64_t i = 0; i < inner; i++, to += width) {
      *to |= (uint8_t)(code_at(layout, tensor, line * inner + i) << shift % 8);
    }
  }
  words.data = bytes;
  tl_value value = tl_emit_constant(call, &words);
  tl_free(call->module->context, bytes);
  return emit_unpack(call, value, layout, size);
}

/* For ONNX: neighbours share a byte, which picks their values from a table. None if the last byte
 * would not be full. */
static tl_value pack_for_onnx(tl_call *call, const tl_tensor *tensor, const tl_bit_layout *layout,
                              int opset) {
  tl_module *module = call->module;
  int64_t fields = 8 / layout->bits, count = tl_element_count(tensor) / fields;
  if (tl_element_count(tensor) % fields) return (tl_value){0};
  uint8_t *bytes = tl_alloc(module->context, (size_t)count, 1);
  for (int64_t i = 0; i < count * fields; i++) {
    bytes[i / fields] |= (uint8_t)(code_at(layout, tensor, i) << i % fields * layout->bits);
  }
  tl_value rows =
      tl_emit_cast(call, tl_emit_constant(call, &(tl_tensor){TL_U8, 1, &count, bytes}), TL_I32);
  tl_free(module->context, bytes);
  tl_number *entries = TL_NEW(&module->arena, tl_number, (size_t)(BYTE_VALUES * fields));
  for (int64_t i = 0; i < BYTE_VALUES * fields; i++) {
    entries[i] =
        level_at(layout, (size_t)(i / fields >> i % fields * layout->bits) % (1U << layout->bits));
  }
  tl_value table = emit_numbers(call, layout->dtype, 2, (int64_t[]){BYTE_VALUES, fields}, entries);
  tl_value picked = tl_emit_in(call, opset, TL_Gather, (tl_op_parts){TL_OPERANDS(table, rows)});
  return tl_emit_reshape(call, picked, tl_type_of_tensor(module, tensor)->dims, tensor->rank);
}

/* What is made of constants without growing, such as a Cast or a Transpose, is packed as one. */
static void fold_if_packed(void *user, tl_op op) {
  tl_module *module = user;
  if (!tl_row_of(module, op) || !layout_of(module, tl_result(module, op, 0))) return;
  int64_t most = 0;
  for (size_t i = 0; i < tl_parts(module, op).operand_count; i++) {
    const tl_tensor *operand = tl_constant_of(module, tl_operand(module, op, i));
    if (operand && tl_element_count(operand) > most) most = tl_element_count(operand);
  }
  if (tl_can_fold(module, op, most)) tl_fold(module, op, NULL);
}

typedef struct {
  tl_module *module;
  const tl_pass_options *options;
} packer;

static void pack_if_constant(void *user, tl_op op) {
  const packer *self = user;
  tl_module *module = self->module;
  tl_value value = tl_result(module, op, 0), packed = {0};
  const tl_bit_layout *layout = layout_of(module, value);
  const tl_tensor *tensor = tl_constant_of(module, value);
  if (!layout || !tensor || !tl_element_count(tensor) || tl_parts(module, op).result_count != 1 ||
      tl_parts(module, op).region_count) {
    return;
  }
  /* A list of sizes or axes must stay known. */
  if (tensor->dtype == TL_I64 && tensor->rank == 1) return;
  tl_call call = {module, module->analyzer, .op = op};
  if (self->options->writes_onnx) {
    if (tl_byte_count(tensor) < FEWEST_BYTES_IN_ONNX || layout->feeds_constant) return;
    packed = pack_for_onnx(&call, tensor, layout, self->options->opset);
  } else if (layout->feeds_product || tl_element_count(tensor) >= FEWEST_ELEMENTS) {
    packed = pack_constant(&call, tensor, layout);
  }
  if (!packed.index) return;
  /* Or folding would put the elements back. */
  tl_set_fact(module, &tl_constant_fact, value.index, NULL);
  tl_replace(module, value, packed);
  tl_erase(module, op);
}

/* Packing while the program runs. */

static tl_value emit_scalar(tl_call *call, tl_dtype dtype, tl_number number) {
  return emit_numbers(call, dtype, 0, NULL, &number);
}

/* Where the elements have that level, or if it is 0.0, either zero. */
static tl_value emit_test(tl_call *call, tl_value value, const tl_bit_layout *layout, size_t code) {
  tl_number level = layout->levels.items[code];
  bool is_real = tl_is_real(layout->dtype);
  if (is_real && isnan(level.real)) return TL_EMIT(call, IsNaN, value);
  tl_value number = emit_scalar(call, layout->dtype, level);
  tl_value is_equal = TL_EMIT(call, Equal, value, number);
  if (!is_real || level.real != 0 || !signbit(level.real)) return is_equal;
  tl_value is_negative = tl_emit_with(call, TL_Less, TL_EMIT(call, Reciprocal, value), 0);
  return TL_EMIT(call, And, is_equal, is_negative);
}

static tl_value emit_codes(tl_call *call, tl_value value, const tl_bit_layout *layout) {
  size_t count = layout->levels.count;
  tl_value codes = tl_emit_cast(call, emit_test(call, value, layout, count > 1), TL_U8);
  for (size_t code = 2; code < count; code++) {
    codes = tl_emit_replaced(call, emit_test(call, value, layout, code), (double)code, codes);
  }
  return codes;
}

static tl_value emit_pack(tl_call *call, tl_value value, const tl_bit_layout *layout) {
  tl_analyzer *analyzer = call->analyzer;
  const tl_type *type = tl_type_of(call->module, value);
  int axis = layout->axis, rest = type->rank - axis;
  int64_t size = packed_size(call, layout, value), words = words_for(layout, size);
  int64_t fields = (size - 1) / words + 1, shape[TL_MAX_RANK] = {fields};
  tl_value codes = tl_emit_pad(call, emit_codes(call, value, layout), axis, tl_int(analyzer, 0),
                               tl_int(analyzer, fields * words - size), 0);
  /* Inside the sum, the test for the border would keep it from being vectorised. */
  if (fields * words > size) tl_set_fact(call->module, &tl_stop_fusion_fact, codes.index, "");
  tl_expr dims[TL_MAX_RANK];
  for (int i = 0; i <= type->rank; i++) dims[i] = type->dims[i - (i > axis)];
  dims[axis] = tl_int(analyzer, fields);
  dims[axis + 1] = tl_int(analyzer, words);
  codes = tl_emit_cast(call, tl_emit_reshape(call, codes, dims, type->rank + 1), TL_I32);
  tl_number powers[32];
  for (int64_t i = 0; i < fields; i++) {
    powers[i] = tl_fit_number(TL_I32, (tl_number){.integer = INT64_C(1) << i * layout->bits});
  }
  for (int i = 1; i <= rest; i++) shape[i] = 1;
  tl_value weights = emit_numbers(call, TL_I32, rest + 1, shape, powers);
  tl_value sum =
      tl_emit_reduce(call, TL_ReduceSum, TL_EMIT(call, Mul, codes, weights), 1U << axis, false);
  return tl_emit_cast(call, sum, layout->word);
}

/* The rewrite. */

static tl_value unpack(tl_rewrite *rewrite, const tl_pending *pending) {
  tl_call *call = &rewrite->call;
  if (tl_is_operator(call->module, call->op, TL_UnpackBits)) return (tl_value){0};
  tl_value result = tl_result(call->module, call->op, 0);
  return emit_unpack(call, pending->value, pending->work, packed_size(call, pending->work, result));
}

typedef struct {
  tl_value words;
  int64_t levels[2];
} factor;

static factor factor_of(tl_rewrite *rewrite, size_t input) {
  tl_call *call = &rewrite->call;
  tl_value value = tl_arg_value(call, input);
  tl_bit_layout wanted = *layout_of(call->module, value);
  wanted.word = TL_I32;
  wanted.axis = tl_in(call, input)->rank - 1 - (int)input;
  tl_pending given = rewrite->args[input];
  const tl_bit_layout *own = given.work;
  bool fits = given.realise == unpack && own->word == wanted.word && own->axis == wanted.axis;
  factor made = {.words = fits ? given.value : emit_pack(call, value, &wanted)};
  for (size_t code = 0; code < 2; code++) {
    made.levels[code] = tl_cast_number(wanted.dtype, TL_I64, level_at(&wanted, code)).integer;
  }
  return made;
}

/* Adds `weight` times the number of bits that are set in each row of a left operand, or in each
 * column of a right one. */
static tl_value add_ones(tl_call *call, tl_value sum, tl_value words, bool is_left,
                         int64_t weight) {
  if (!weight) return sum;
  const tl_type *type = tl_type_of(call->module, words);
  tl_expr dims[2] = {tl_int(call->analyzer, 1), tl_int(call->analyzer, 1)};
  dims[!is_left] = type->dims[type->rank - 1 - !is_left];
  tl_value zeros = tl_emit_expand(call, tl_emit_number(call, words, 0), dims, 2);
  tl_value ones = TL_EMIT(call, BitMatMul, is_left ? words : zeros, is_left ? zeros : words);
  return TL_EMIT(call, Add, sum, tl_emit_with(call, TL_Mul, ones, (double)weight));
}

/* With levels a0 and a1 = a0 + da, and likewise for b, twice the sum of K products is
 * 2 K a0 b0 + da (b0 + b1) ones(a) + db (a0 + a1) ones(b) - da db differing(a, b). */
static tl_value emit_product(tl_rewrite *rewrite) {
  tl_call *call = &rewrite->call;
  tl_module *module = call->module;
  const tl_bit_layout *left = layout_of(module, tl_arg_value(call, 0));
  const tl_bit_layout *right = layout_of(module, tl_arg_value(call, 1));
  if (!left || !right || !tl_is_bit_product(module, call->op, &left->levels, &right->levels)) {
    return (tl_value){0};
  }
  factor a = factor_of(rewrite, 0), b = factor_of(rewrite, 1);
  int64_t terms = tl_known_int(call, tl_in(call, 1)->dims[tl_in(call, 1)->rank - 2], "the depth");
  int64_t da = a.levels[1] - a.levels[0], db = b.levels[1] - b.levels[0];
  tl_value sum = TL_EMIT(call, BitMatMul, a.words, b.words);
  sum = tl_emit_with(call, TL_Mul, sum, (double)(-da * db));
  sum = tl_emit_with(call, TL_Add, sum, (double)(2 * terms * a.levels[0] * b.levels[0]));
  sum = add_ones(call, sum, a.words, true, da * (b.levels[0] + b.levels[1]));
  sum = add_ones(call, sum, b.words, false, db * (a.levels[0] + a.levels[1]));
  tl_value half = tl_emit_with(call, TL_Mul, tl_emit_cast(call, sum, TL_F32), 0.5);
  tl_dtype dtype = tl_out(call)->dtype;
  return tl_emit_cast(call, tl_is_real(dtype) ? half : tl_emit_cast(call, half, TL_I32), dtype);
}

/* A tensor that stays inside one kernel is never stored, so packing it would gain nothing. */
static bool is_worth_packing(tl_module *module, tl_value value) {
  const tl_bit_layout *layout = layout_of(module, value);
  int64_t shape[TL_MAX_RANK], count;
  if (!layout || layout->is_used_whole) return false;
  if (layout->feeds_product) return true;
  bool is_small =
      tl_fixed_shape(module, tl_type_of(module, value), shape, &count) && count < FEWEST_ELEMENTS;
  return !is_small && tl_same_value(tl_group_of(module, value), value);
}

/* An UnpackBits that was there before may take other words than those that are wished for now. */
static bool has_layout(tl_call *unpacking, const tl_bit_layout *layout) {
  const tl_tensor *table = tl_constant_of(unpacking->module, tl_arg_value(unpacking, 1));
  bool has = layout && table && tl_element_count(table) == 1 << layout->bits &&
             tl_in(unpacking, 0)->dtype == layout->word &&
             tl_attr_int(unpacking, "axis", 0) == layout->axis;
  for (size_t code = 0; has && code < 1U << layout->bits; code++) {
    has = tl_load_number(table->dtype, table->data, (int64_t)code).natural ==
          level_at(layout, code).natural;
  }
  return has;
}

static tl_pending rule(tl_rewrite *rewrite) {
  tl_call *call = &rewrite->call;
  tl_module *module = call->module;
  tl_value result = tl_result(module, call->op, 0);
  const tl_bit_layout *layout = layout_of(module, result);
  if (tl_is_operator(module, call->op, TL_UnpackBits)) {
    return has_layout(call, layout) ? (tl_pending){tl_arg_value(call, 0), unpack, layout}
                                    : (tl_pending){0};
  }
  tl_value made = emit_product(rewrite);
  if (!is_worth_packing(module, result)) return (tl_pending){.value = made};
  tl_op_parts parts = tl_parts(module, call->op);
  if (!made.index) made = tl_place_and_infer(call, tl_new_op(module, &parts));
  return (tl_pending){emit_pack(call, made, layout), unpack, layout};
}

bool tl_bitpack(tl_module *module, const tl_pass_options *options) {
  static const tl_rewrite_rule packing = {rule};
  const char *before = options->writes_onnx ? "flatten,fold-constant=file,dce"
                                            : "flatten,inline,expand=Gemm,fold-constant=file,dce";
  if (!tl_run_pipeline(module, before, options)) return false;
  tl_publish_facts(module, (const tl_fact_key *[]){&tl_layout_fact}, 1);

  tl_walk_in_context(module, module->top, fold_if_packed, module);
  tl_walk_in_context(module, module->top, pack_if_constant, &(packer){module, options});
  if (!options->writes_onnx) {
    if (!tl_run_pipeline(module, "dce,group-ops", options)) return false;
    for (tl_operator_id id = 0; id < TL_OPERATOR_COUNT; id++)
      tl_offer_rule(module, id, "bitpack", &packing);
    tl_rewrite_forward(module, "bitpack", NULL, NULL);
  }
  return tl_run_pipeline(module, "cse,dce", options);
}
