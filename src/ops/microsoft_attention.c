/* The attention layers of com.microsoft, in terms of the standard's Attention. */
#include "ops/compose.h"
#include "ops/families.h"

/* The operands of that operator, and the axes of a tensor by heads. */
enum { QUERY, KEY, VALUE, MASK, PAST_KEY, PAST_VALUE, KEY_COUNTS, OPERANDS };
enum { BATCH, HEADS, SEQUENCE, WIDTH };

static const tl_expr *dims_of(const tl_call *call, tl_value value) {
  return tl_type_of(call->module, value)->dims;
}

static tl_value by_heads(tl_call *call, tl_value value, const char *attribute) {
  return tl_emit_swap(call, tl_split_heads(call, value, attribute), HEADS, SEQUENCE);
}

/* Takes operands by heads. Gives the result with its heads joined, then all keys and all values. */
static void attend(tl_call *call, const tl_value *operands, bool is_causal, tl_value *out_results) {
  tl_module *module = call->module;
  int64_t window = tl_attr_int(call, "local_window_size", -1);
  if (!window) tl_reject(call, "unsupported: a window of no keys");
  float scale = tl_attr_float(call, "scale", 0);
  tl_attr attrs[] = {tl_int_attr(module, "is_causal", is_causal),
                     tl_int_attr(module, "left_window_size", window > 0 ? window - 1 : -1),
                     tl_float_attr(module, "softcap", tl_attr_float(call, "softcap", 0)),
                     tl_float_attr(module, "scale", scale)};
  /* A scale of 0 stands for the usual one. */
  tl_op_parts parts = {.operand_count = OPERANDS,
                       .operands = operands,
                       .attrs = attrs,
                       .attr_count = TL_COUNT(attrs) - (scale == 0),
                       .result_count = 3};
  tl_emit_results(call, TL_Attention, parts, out_results);
  out_results[0] = tl_join_heads(call, out_results[0]);
}

/* Which keys each query must not see. The mask has the length of each sequence, or else is 0 at
 * those keys. */
static tl_value hidden_keys(tl_call *call, size_t input, tl_expr keys) {
  int rank = tl_in(call, input)->rank;
  tl_value mask = tl_emit_cast(call, tl_arg_value(call, input), TL_I64);
  if (rank < 1 || rank > 3) tl_reject(call, "unsupported: a mask of %d axes", rank);
  tl_require_equal(call, tl_in(call, input)->dims[0], tl_in(call, 0)->dims[0],
                   "unsupported: the mask and the batch must be as long");
  mask = tl_emit_unsqueeze(call, mask, 1, 4 - rank);
  if (rank > 1) {
    tl_require_equal(call, tl_in(call, input)->dims[rank - 1], keys,
                     "unsupported: the mask and the keys must be as long");
  }
  return rank > 1 ? tl_emit_with(call, TL_LessOrEqual, mask, 0)
                  : TL_EMIT(call, LessOrEqual, mask, tl_emit_positions(call, keys, 0));
}

/* What two inputs, a mask and a bias, add to the scores. None if both are left out. */
static tl_value score_bias(tl_call *call, size_t mask, size_t bias, tl_expr keys) {
  if (tl_has_arg(call, bias)) {
    tl_require_rank(call, bias, 4, 4);
    tl_require_equal(call, tl_in(call, bias)->dims[3], keys,
                     "the bias and the keys must be as long");
  }
  if (!tl_has_arg(call, mask)) return tl_arg_value(call, bias);
  tl_value hidden = hidden_keys(call, mask, keys);
  tl_value zero = tl_emit_number(call, tl_arg_value(call, 0), 0);
  float filter = tl_attr_float(call, "mask_filter_value", -10000);
  return tl_emit_plus_input(call, tl_emit_replaced(call, hidden, filter, zero), bias);
}

/* Attention. */

/* The queries, the keys and the values each come from their own columns of the weights. */
static void project(tl_call *call, tl_value *out_parts) {
  enum { INPUT, WEIGHTS, BIAS, NONE = 7 };
  tl_analyzer *analyzer = call->analyzer;
  tl_require_rank(call, WEIGHTS, 2, 2);
  tl_expr columns = tl_in(call, WEIGHTS)->dims[1], end = tl_int(analyzer, 0);
  tl_ints sizes = tl_ints_of(call, "qkv_hidden_sizes", NONE);
  if (sizes.count && sizes.count != 3) tl_reject(call, "'qkv_hidden_sizes' must have 3 entries");
  for (int i = 0; i < 3; i++) {
    tl_expr begin = end;
    end = tl_add(analyzer, begin,
                 sizes.count ? sizes.items[i] : tl_div(analyzer, columns, tl_int(analyzer, 3)));
    tl_value weights = tl_emit_slice(call, tl_arg_value(call, WEIGHTS), 1, begin, end);
    out_parts[i] = TL_EMIT(call, MatMul, tl_arg_value(call, INPUT), weights);
    if (!tl_has_arg(call, BIAS)) continue;
    tl_require_shape(call, BIAS, &columns, 1);
    tl_value bias = tl_emit_slice(call, tl_arg_value(call, BIAS), 0, begin, end);
    out_parts[i] = TL_EMIT(call, Add, out_parts[i], bias);
  }
  tl_require_equal(call, end, columns, "the three sizes together and the weights must be as wide");
}

void tl_self_attention_composition(tl_call *call, tl_value *out_results) {
  enum { KEY_MASK = 3, PAST, SCORE_BIAS, PAST_LENGTH };
  if (tl_has_arg(call, PAST) || tl_has_arg(call, PAST_LENGTH) || tl_attr_int(call, "do_rotary", 0))
    tl_reject(call, "unsupported: a past, or rotary embeddings");
  tl_require_rank(call, 0, 3, 3);
  tl_value operands[OPERANDS] = {0};
  project(call, operands);
  for (size_t i = QUERY; i <= VALUE; i++) operands[i] = by_heads(call, operands[i], "num_heads");
  operands[MASK] = score_bias(call, KEY_MASK, SCORE_BIAS, tl_in(call, 0)->dims[1]);
  tl_value results[3];
  attend(call, operands, tl_attr_int(call, "unidirectional", 0), results);
  out_results[0] = results[0];
}

/* MultiHeadAttention. */

void tl_multi_head_composition(tl_call *call, tl_value *out_results) {
  enum { BIAS = 3, KEY_MASK, SCORE_BIAS, OLD_KEYS, OLD_VALUES, PAST_LENGTH, BEAMS };
  tl_analyzer *analyzer = call->analyzer;
  if (tl_in(call, QUERY)->rank != 3 || !tl_has_arg(call, VALUE) || tl_has_arg(call, PAST_LENGTH) ||
      tl_has_arg(call, BEAMS))
    tl_reject(call, "unsupported: packed inputs, or a past in a shared buffer");
  tl_value operands[OPERANDS] = {
      [PAST_KEY] = tl_arg_value(call, OLD_KEYS), [PAST_VALUE] = tl_arg_value(call, OLD_VALUES)};
  tl_expr end = tl_int(analyzer, 0);
  for (size_t i = QUERY; i <= VALUE; i++) {
    tl_require_rank(call, i, 3, 4);
    operands[i] = tl_arg_value(call, i);
    /* Those that come by heads have had their bias. */
    if (tl_in(call, i)->rank == 4) continue;
    tl_expr begin = end;
    end = tl_add(analyzer, begin, tl_in(call, i)->dims[2]);
    if (tl_has_arg(call, BIAS)) {
      tl_value bias = tl_emit_slice(call, tl_arg_value(call, BIAS), 0, begin, end);
      operands[i] = TL_EMIT(call, Add, operands[i], bias);
    }
    operands[i] = by_heads(call, operands[i], "num_heads");
  }
  tl_expr keys = dims_of(call, operands[KEY])[SEQUENCE];
  bool is_causal = tl_attr_int(call, "unidirectional", 0);
  if (is_causal) {
    tl_require_equal(call, keys, tl_in(call, QUERY)->dims[1],
                     "unsupported: in one direction, new keys and queries must be as many");
  }
  if (tl_has_arg(call, OLD_KEYS)) {
    tl_require_rank(call, OLD_KEYS, 4, 4);
    keys = tl_add(analyzer, keys, tl_in(call, OLD_KEYS)->dims[SEQUENCE]);
  }
  operands[MASK] = score_bias(call, KEY_MASK, SCORE_BIAS, keys);
  attend(call, operands, is_causal, out_results);
}

/* RotaryEmbedding. */

/* The tables are the inputs from `cosines` on, and say how much of each head turns. */
static tl_value rotated(tl_call *call, tl_value x, tl_value positions, size_t cosines,
                        const char *interleaved, int64_t heads) {
  tl_module *module = call->module;
  tl_require_rank(call, cosines, 2, 2);
  tl_expr turned = tl_mul(call->analyzer, tl_in(call, cosines)->dims[1], tl_int(call->analyzer, 2));
  return tl_emit(
      call, TL_RotaryEmbedding,
      (tl_op_parts){
          TL_OPERANDS(x, tl_arg_value(call, cosines), tl_arg_value(call, cosines + 1), positions),
          TL_ATTRS(tl_int_attr(module, "interleaved", tl_attr_int(call, interleaved, 0)),
                   tl_int_attr(module, "num_heads", heads),
                   tl_int_attr(module, "rotary_embedding_dim",
                               tl_known_int(call, turned, "the rotated size")))});
}

/* Of shape [batch or 1, count], from the first of each sequence. */
static tl_value positions_from(tl_call *call, tl_value first, tl_expr count) {
  const tl_type *type = tl_type_of(call->module, first);
  tl_expr column[] = {tl_product(call->analyzer, type->dims, type->rank),
                      tl_int(call->analyzer, 1)};
  first = tl_emit_reshape(call, tl_emit_cast(call, first, TL_I64), column, 2);
  return TL_EMIT(call, Add, first, tl_emit_positions(call, count, 0));
}

void tl_offset_rotary_composition(tl_call *call, tl_value *out_results) {
  enum { POSITIONS = 1, COSINES };
  const tl_type *in = tl_in(call, 0);
  tl_require_rank(call, 0, 3, 4);
  tl_require_rank(call, COSINES, 2, 2);
  if (tl_attr_float(call, "scale", 1) != 1 || tl_attr_int(call, "is_packed_batching", 0))
    tl_reject(call, "unsupported: a scale, or packed batches");
  tl_value positions = tl_arg_value(call, POSITIONS);
  if (tl_in(call, POSITIONS)->rank < 2) {
    tl_require_single(call, POSITIONS);
    positions = positions_from(call, positions, in->dims[in->rank - 2]);
  }
  int64_t heads = tl_attr_int(call, "num_heads", 0),
          turned = tl_attr_int(call, "rotary_embedding_dim", 0);
  int64_t half = tl_known_int(call, tl_in(call, COSINES)->dims[1], "the rotated size");
  if (!half || (turned && turned / 2 != half))
    tl_reject(call, "unsupported: the tables are not half as wide as what turns");
  if (!turned && in->rank == 3)
    heads = tl_known_int(call, in->dims[2], "the hidden size") / 2 / half;
  out_results[0] = rotated(call, tl_arg_value(call, 0), positions, COSINES, "interleaved", heads);
}

/* GroupQueryAttention. Its caches hold each sequence from their start, and then zeros. */

enum { OLD_KEYS = 3, OLD_VALUES, LAST_POSITIONS, TOTAL, COSINES, POSITIONS = 9, SCORE_BIAS, SINKS };

/* Without keys, the first input holds all three parts. */
static void grouped_parts(tl_call *call, tl_value *out_parts) {
  tl_analyzer *analyzer = call->analyzer;
  int64_t heads = tl_attr_int(call, "num_heads", 0), shared = tl_attr_int(call, "kv_num_heads", 0);
  if (heads < 1 || heads > INT32_MAX || shared < 1 || shared > heads)
    tl_reject(call, "'kv_num_heads' must be from 1 to 'num_heads'");
  tl_require_rank(call, QUERY, 3, 3);
  tl_expr width =
      tl_div(analyzer, tl_in(call, QUERY)->dims[2], tl_int(analyzer, heads + 2 * shared));
  tl_expr end = tl_int(analyzer, 0);
  for (size_t i = QUERY; i <= VALUE; i++) {
    tl_value part = tl_arg_value(call, i);
    if (tl_has_arg(call, KEY)) {
      tl_require_rank(call, i, 3, 3);
      tl_require_equal(call, tl_in(call, i)->dims[1], tl_in(call, QUERY)->dims[1],
                       "unsupported: new keys, values and queries must be as many");
    } else {
      tl_expr begin = end;
      end = tl_add(analyzer, begin, tl_mul(analyzer, width, tl_int(analyzer, i ? shared : heads)));
      part = tl_emit_slice(call, tl_arg_value(call, QUERY), 2, begin, end);
    }
    out_parts[i] = by_heads(call, part, i ? "kv_num_heads" : "num_heads");
  }
}

/* Input `old`, with `added` from position `first` of each sequence. */
static tl_value cached(tl_call *call, size_t old, tl_value added, tl_value first) {
  tl_analyzer *analyzer = call->analyzer;
  tl_expr zero = tl_int(analyzer, 0);
  if (tl_has_arg(call, old)) tl_require_rank(call, old, 4, 4);
  tl_value cache = tl_has_arg(call, old) ? tl_arg_value(call, old)
                                         : tl_emit_slice(call, added, SEQUENCE, zero, zero);
  tl_expr length = dims_of(call, cache)[SEQUENCE];
  tl_value ends = tl_emit_unsqueeze(call, first, 1, 3);
  tl_value is_unused = TL_EMIT(call, LessOrEqual, ends, tl_emit_positions(call, length, 1));
  tl_expr missing = tl_max(analyzer, tl_sub(analyzer, tl_single_int(call, TOTAL), length), zero);
  cache =
      tl_emit_pad(call, tl_emit_replaced(call, is_unused, 0, cache), SEQUENCE, zero, missing, 0);
  return TL_EMIT(call, TensorScatter, cache, added, first);
}

/* A prompt with no past counts on from the very first of them, and ignores the others. */
static tl_value given_positions(tl_call *call, tl_expr count) {
  tl_expr zero = tl_int(call->analyzer, 0), one = tl_int(call->analyzer, 1);
  tl_require_rank(call, POSITIONS, 2, 2);
  tl_value given = tl_arg_value(call, POSITIONS),
           total = tl_emit_index(call, tl_single_int(call, TOTAL));
  tl_value first = tl_emit_slice(call, tl_emit_slice(call, given, 0, zero, one), 1, zero, one);
  tl_value is_prompt = TL_EMIT(call, Equal, total, tl_emit_index(call, count));
  return TL_EMIT(call, Where, is_prompt, positions_from(call, first, count), given);
}

void tl_grouped_query_composition(tl_call *call, tl_value *out_results) {
  for (size_t i = SINKS; i < tl_arg_count(call); i++) {
    if (tl_has_arg(call, i)) tl_reject(call, "unsupported input %zu", i);
  }
  if (tl_attr_int(call, "smooth_softmax", 0) == 1) tl_reject(call, "unsupported: smooth_softmax");
  tl_value operands[OPERANDS] = {[MASK] = tl_arg_value(call, SCORE_BIAS)};
  grouped_parts(call, operands);
  const tl_expr *dims = tl_in(call, QUERY)->dims;
  tl_require_dtype(call, LAST_POSITIONS, TL_TAKES_INTEGER);
  tl_value last = tl_emit_reshape(
      call, tl_emit_cast(call, tl_arg_value(call, LAST_POSITIONS), TL_I64), dims, 1);
  /* A prompt that is padded starts at 0 too. */
  tl_value count = tl_emit_index(call, dims[1]);
  tl_value end = operands[KEY_COUNTS] =
      TL_EMIT(call, Max, tl_emit_with(call, TL_Add, last, 1), count);
  tl_value first = TL_EMIT(call, Sub, end, count);
  if (tl_attr_int(call, "do_rotary", 0)) {
    tl_value positions = tl_has_arg(call, POSITIONS) ? given_positions(call, dims[1])
                                                     : positions_from(call, first, dims[1]);
    for (size_t i = QUERY; i <= KEY; i++)
      operands[i] = rotated(call, operands[i], positions, COSINES, "rotary_interleaved", 0);
  }
  operands[KEY] = cached(call, OLD_KEYS, operands[KEY], first);
  operands[VALUE] = cached(call, OLD_VALUES, operands[VALUE], first);
  attend(call, operands, true, out_results);
}
