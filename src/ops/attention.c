/* Attention and rotary embeddings. Attention is composed in the form that fusion gives to the
 * attention kernel: a product, elementwise work, softmax, and a product. */
#include "ops/compose.h"
#include "ops/families.h"

#include <math.h>

enum { QUERY, KEY, VALUE, MASK, PAST_KEY, PAST_VALUE, KEY_COUNTS };
enum { BATCH, HEADS, SEQUENCE, WIDTH };

static const tl_expr *dims_of(const tl_call *call, tl_value value) {
  return tl_type_of(call->module, value)->dims;
}

tl_value tl_split_heads(tl_call *call, tl_value value, const char *attribute) {
  tl_analyzer *analyzer = call->analyzer;
  const tl_expr *dims = dims_of(call, value);
  int64_t count = tl_attr_int(call, attribute, 0);
  if (count < 1) tl_reject(call, "an input with 3 axes needs a positive '%s'", attribute);
  tl_expr heads = tl_int(analyzer, count);
  tl_require(call, tl_eq(analyzer, tl_mod(analyzer, dims[2], heads), tl_int(analyzer, 0)),
             "the heads must divide the hidden size");
  return tl_emit_reshape(call, value,
                         (tl_expr[]){dims[0], dims[1], heads, tl_div(analyzer, dims[2], heads)}, 4);
}

tl_value tl_join_heads(tl_call *call, tl_value value) {
  const tl_expr *dims = dims_of(call, value);
  tl_expr joined[] = {dims[BATCH], dims[SEQUENCE],
                      tl_mul(call->analyzer, dims[HEADS], dims[WIDTH])};
  return tl_emit_reshape(call, tl_emit_swap(call, value, HEADS, SEQUENCE), joined, 3);
}

/* An input by heads, after its past if it has one. */
static tl_value attention_input(tl_call *call, size_t input) {
  int rank = tl_in(call, QUERY)->rank;
  tl_require_rank(call, input, rank, rank);
  tl_require_dtype(call, input, TL_TAKES_REAL);
  tl_value value = tl_arg_value(call, input);
  if (rank == 3) {
    value = tl_split_heads(call, value, input == QUERY ? "q_num_heads" : "kv_num_heads");
    value = tl_emit_swap(call, value, HEADS, SEQUENCE);
  }
  size_t past = input == KEY ? PAST_KEY : PAST_VALUE;
  if (input == QUERY || !tl_has_arg(call, past)) return value;
  return tl_emit_along(call, TL_Concat, tl_arg_value(call, past), value, SEQUENCE);
}

typedef struct {
  tl_call *call;
  tl_dtype dtype;    /* to compute in */
  tl_expr scores[4]; /* batch, heads, queries, keys */
  tl_expr key_heads;
} attention;

/* Splits the heads by the key head that they share, so that keys and values broadcast. */
static tl_value grouped(const attention *self, tl_value value) {
  tl_call *call = self->call;
  tl_analyzer *analyzer = call->analyzer;
  if (tl_same(self->scores[HEADS], self->key_heads)) return value;
  value = tl_emit_unsqueeze(call, value, 0, 4 - tl_type_of(call->module, value)->rank);
  const tl_expr *dims = dims_of(call, value);
  if (tl_is_int(analyzer, dims[HEADS], 1)) return tl_emit_unsqueeze(call, value, HEADS, 1);
  if (!tl_same(dims[HEADS], self->scores[HEADS])) {
    value =
        tl_emit_expand(call, value, (tl_expr[]){dims[0], self->scores[HEADS], dims[2], dims[3]}, 4);
  }
  tl_expr sharing = tl_div(analyzer, self->scores[HEADS], self->key_heads);
  return tl_emit_reshape(call, value,
                         (tl_expr[]){dims[0], self->key_heads, sharing, dims[2], dims[3]}, 5);
}

static tl_value shared(const attention *self, tl_value value) {
  value = tl_emit_cast(self->call, value, self->dtype);
  return tl_emit_unsqueeze(self->call, value, SEQUENCE,
                           !tl_same(self->scores[HEADS], self->key_heads));
}

/* Joins the heads again, in the element type of the queries. */
static tl_value ungrouped(const attention *self, tl_value value, tl_expr width) {
  const tl_expr *scores = self->scores;
  value = tl_emit_narrowed(self->call, value);
  if (tl_same(scores[HEADS], self->key_heads)) return value;
  return tl_emit_reshape(self->call, value, (tl_expr[]){scores[0], scores[1], scores[2], width}, 4);
}

/* `bias`, which may be none, with minus infinity where `allowed` is false. */
static tl_value restricted(const attention *self, tl_value bias, tl_value allowed) {
  tl_call *call = self->call;
  if (!bias.index)
    bias = tl_emit_cast(call, tl_emit_index(call, tl_int(call->analyzer, 0)), self->dtype);
  tl_value never = tl_emit_number(call, bias, -INFINITY);
  return TL_EMIT(call, Where, allowed, bias, never);
}

static tl_value mask_bias(const attention *self) {
  tl_call *call = self->call;
  tl_analyzer *analyzer = call->analyzer;
  if (!tl_has_arg(call, MASK)) return (tl_value){0};
  tl_require_rank(call, MASK, 1, 4);
  const tl_type *type = tl_in(call, MASK);
  tl_expr given = type->dims[type->rank - 1], missing = tl_sub(analyzer, self->scores[3], given);
  tl_require_at_least(call, missing, 0, "the mask must be no longer than the keys");
  tl_require_broadcasts_to(
      call, MASK, (tl_expr[]){self->scores[0], self->scores[1], self->scores[2], given}, 4);
  tl_value mask = tl_arg_value(call, MASK);
  mask = type->dtype == TL_BOOL ? restricted(self, (tl_value){0}, mask)
                                : tl_emit_cast(call, mask, self->dtype);
  return tl_emit_pad(call, mask, type->rank - 1, tl_int(analyzer, 0), missing, -INFINITY);
}

/* Negative for no bound. */
static double window_side(tl_call *call, const char *name) {
  int64_t size = tl_attr_int(call, name, -1);
  if (size < -1) tl_reject(call, "'%s' must be -1, or not negative", name);
  return fmin((double)size, 0x1p62);
}

/* What is added to the scores, or none. */
static tl_value attention_bias(const attention *self) {
  tl_call *call = self->call;
  tl_value bias = mask_bias(self);
  double left = window_side(call, "left_window_size"),
         right = window_side(call, "right_window_size");
  if (tl_attr_int(call, "is_causal", 0)) right = 0;
  tl_value keys = tl_emit_positions(call, self->scores[3], 0);
  tl_value queries = tl_emit_positions(call, self->scores[SEQUENCE], 1);
  if (tl_has_arg(call, KEY_COUNTS)) {
    tl_require_shape(call, KEY_COUNTS, self->scores, 1);
    tl_value counts = tl_emit_unsqueeze(call, tl_arg_value(call, KEY_COUNTS), 1, 3);
    bias = restricted(self, bias, TL_EMIT(call, Less, keys, counts));
    tl_value count = tl_emit_index(call, self->scores[SEQUENCE]),
             first = TL_EMIT(call, Sub, counts, count);
    queries = TL_EMIT(call, Add, queries, first);
  } else if (tl_has_arg(call, PAST_KEY)) {
    tl_value first = tl_emit_index(call, tl_in(call, PAST_KEY)->dims[SEQUENCE]);
    queries = TL_EMIT(call, Add, queries, first);
  }
  if (left < 0 && right < 0) return bias;
  tl_value ahead = TL_EMIT(call, Sub, keys, queries);
  if (left >= 0) bias = restricted(self, bias, tl_emit_with(call, TL_GreaterOrEqual, ahead, -left));
  return right < 0 ? bias
                   : restricted(self, bias, tl_emit_with(call, TL_LessOrEqual, ahead, right));
}

static attention check_attention(tl_call *call, const tl_expr *q, const tl_expr *k,
                                 const tl_expr *v) {
  tl_analyzer *analyzer = call->analyzer;
  tl_require_equal(call, q[BATCH], k[BATCH], "batch sizes must be equal");
  tl_require_equal(call, q[WIDTH], k[WIDTH], "the head sizes of queries and keys must be equal");
  for (int axis = BATCH; axis < WIDTH; axis++) {
    tl_require_equal(call, k[axis], v[axis], "the leading sizes of keys and values must be equal");
  }
  if (!tl_same(q[HEADS], k[HEADS])) {
    tl_require_at_least(call, k[HEADS], 1, "there must be a key head");
    tl_require(call, tl_eq(analyzer, tl_mod(analyzer, q[HEADS], k[HEADS]), tl_int(analyzer, 0)),
               "the key heads must divide the query heads");
  }
  bool wide =
      tl_in(call, QUERY)->dtype == TL_F64 || tl_attr_int(call, "softmax_precision", 0) == TL_F64;
  return (attention){
      call, wide ? TL_F64 : TL_F32, {q[BATCH], q[HEADS], q[SEQUENCE], k[SEQUENCE]}, k[HEADS]};
}

static tl_value scaled_product(const attention *self, tl_value q, tl_value k) {
  tl_call *call = self->call;
  tl_expr width = dims_of(call, q)[WIDTH];
  q = grouped(self, tl_emit_cast(call, q, self->dtype));
  k = shared(self, tl_emit_swap(call, k, SEQUENCE, WIDTH));
  tl_value product = TL_EMIT(call, MatMul, q, k);
  const tl_attr *scale = tl_attr_of_kind(call, "scale", TL_ATTR_FLOAT);
  if (scale) return tl_emit_with(call, TL_Mul, product, scale->floats[0]);
  tl_value size = tl_emit_cast(call, tl_emit_index(call, width), self->dtype);
  tl_value root = TL_EMIT(call, Sqrt, size), factor = TL_EMIT(call, Reciprocal, root);
  return TL_EMIT(call, Mul, product, factor);
}

static tl_value soft_capped(tl_call *call, tl_value scores) {
  float cap = tl_attr_float(call, "softcap", 0);
  if (!(cap > 0)) return scores;
  tl_value share = tl_emit_with(call, TL_Div, scores, cap);
  return tl_emit_with(call, TL_Mul, TL_EMIT(call, Tanh, share), cap);
}

/* A query that may attend no key gives zeros. */
static tl_value zero_blind_rows(tl_call *call, tl_value rows, tl_value bias) {
  if (!bias.index) return rows;
  unsigned keys = 1U << (tl_type_of(call->module, bias)->rank - 1);
  tl_value best = tl_emit_reduce(call, TL_ReduceMax, bias, keys, true);
  return tl_emit_replaced(call, tl_emit_with(call, TL_Equal, best, -INFINITY), 0, rows);
}

void tl_attention_composition(tl_call *call, tl_value *out_results) {
  tl_require_rank(call, QUERY, 3, 4);
  if (tl_has_arg(call, PAST_KEY) != tl_has_arg(call, PAST_VALUE) ||
      (tl_has_arg(call, PAST_KEY) && tl_has_arg(call, KEY_COUNTS))) {
    tl_reject(call, "past keys and values must come together, and without nonpad_kv_seqlen");
  }
  int64_t shown = tl_attr_int(call, "qk_matmul_output_mode", 0);
  if (shown < 0 || shown > 3) tl_reject(call, "'qk_matmul_output_mode' must be from 0 to 3");
  tl_value q = attention_input(call, QUERY);
  tl_value k = out_results[1] = attention_input(call, KEY);
  tl_value v = out_results[2] = attention_input(call, VALUE);
  attention self = check_attention(call, dims_of(call, q), dims_of(call, k), dims_of(call, v));
  tl_value bias = attention_bias(&self), stages[4];
  if (bias.index) bias = grouped(&self, bias);
  stages[0] = scaled_product(&self, q, k);
  stages[1] = soft_capped(call, stages[0]);
  stages[2] = bias.index ? TL_EMIT(call, Add, stages[1], bias) : stages[1];
  stages[3] = TL_EMIT(call, Softmax, stages[2]);
  tl_expr width = dims_of(call, v)[WIDTH];
  v = shared(&self, v);
  tl_value y =
      ungrouped(&self, zero_blind_rows(call, TL_EMIT(call, MatMul, stages[3], v), bias), width);
  out_results[0] = tl_in(call, QUERY)->rank == 3 ? tl_join_heads(call, y) : y;
  if (tl_out_count(call) < 4) return;
  tl_value stage = shown == 3 ? zero_blind_rows(call, stages[3], bias) : stages[shown];
  out_results[3] = ungrouped(&self, stage, self.scores[3]);
}

/* The cosines or the sines for each token, with axes of size 1 for the heads and for the pair. */
static tl_value rotary_table(tl_call *call, size_t input, const tl_expr *shape, int head_axis,
                             int pair_axis) {
  tl_value table = tl_emit_widened(call, input);
  if (tl_has_arg(call, 3)) {
    tl_require_rank(call, input, 2, 2);
    tl_require_shape(call, input, (tl_expr[]){tl_in(call, input)->dims[0], shape[2]}, 2);
    tl_require_rank(call, 3, 2, 2);
    tl_require_broadcasts_to(call, 3, shape, 2);
    table = TL_EMIT(call, Gather, table, tl_arg_value(call, 3));
  } else {
    tl_require_rank(call, input, 3, 3);
    tl_require_broadcasts_to(call, input, shape, 3);
  }
  return tl_emit_unsqueeze(call, tl_emit_unsqueeze(call, table, head_axis, 1), pair_axis, 1);
}

void tl_rotary_composition(tl_call *call, tl_value *out_results) {
  tl_analyzer *analyzer = call->analyzer;
  const tl_type *in = tl_in(call, 0);
  tl_require_rank(call, 0, 3, 4);
  tl_value x = tl_emit_widened(call, 0);
  if (in->rank == 3) x = tl_split_heads(call, x, "num_heads");
  int head_axis = in->rank == 3 ? 2 : 1, pair_axis = tl_attr_int(call, "interleaved", 0) ? 4 : 3;
  const tl_expr *dims = dims_of(call, x);
  int64_t given = tl_attr_int(call, "rotary_embedding_dim", 0);
  tl_expr zero = tl_int(analyzer, 0), one = tl_int(analyzer, 1), two = tl_int(analyzer, 2);
  tl_expr turned = given ? tl_int(analyzer, given) : dims[WIDTH],
          half = tl_div(analyzer, turned, two);
  const char *why = "the rotated size must be even, and within the head";
  tl_require_at_least(call, turned, 0, why);
  tl_require(call, tl_le(analyzer, turned, dims[WIDTH]), why);
  tl_require(call, tl_eq(analyzer, tl_mod(analyzer, turned, two), zero), why);

  tl_expr tokens[] = {dims[BATCH], dims[3 - head_axis], half};
  tl_value cosines = rotary_table(call, 1, tokens, head_axis, pair_axis);
  tl_value sines = rotary_table(call, 2, tokens, head_axis, pair_axis);
  tl_expr shape[] = {dims[0], dims[1], dims[2], half, half};
  shape[pair_axis] = two;
  tl_value pairs = tl_emit_reshape(call, tl_emit_slice(call, x, WIDTH, zero, turned), shape, 5);
  tl_value first = tl_emit_slice(call, pairs, pair_axis, zero, one);
  tl_value second = tl_emit_slice(call, pairs, pair_axis, one, two);
  tl_value quarter = tl_emit_along(call, TL_Concat, TL_EMIT(call, Neg, second), first, pair_axis);
  tl_value along = TL_EMIT(call, Mul, pairs, cosines), across = TL_EMIT(call, Mul, quarter, sines);
  shape[WIDTH] = turned;
  tl_value y = tl_emit_reshape(call, TL_EMIT(call, Add, along, across), shape, 4);
  if (!tl_same(turned, dims[WIDTH])) {
    y = tl_emit_along(call, TL_Concat, y, tl_emit_slice(call, x, WIDTH, turned, dims[WIDTH]),
                      WIDTH);
  }
  out_results[0] = tl_emit_reshape(call, tl_emit_narrowed(call, y), in->dims, in->rank);
}
