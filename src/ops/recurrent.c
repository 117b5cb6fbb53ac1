/* Operators that carry a state along an axis: running totals and recurrent layers. */
#include "runtime/recurrent.h"
#include "ops/call.h"
#include "runtime/linear_attention.h"
#include "runtime/running.h"

#include <strings.h>

static void running_numbers(tl_call *call, int64_t *out_numbers) {
  out_numbers[0] = call->row->detail;
  out_numbers[1] = tl_attr_int(call, "exclusive", 0);
  out_numbers[2] = tl_attr_int(call, "reverse", 0);
  out_numbers[3] = tl_axis(call, tl_attr_int(call, "axis", 0), tl_in(call, 0)->rank);
}

void tl_running_rule(tl_call *call) {
  running_numbers(call, (int64_t[TL_MOST_ROUTINE_NUMBERS]){0});
  if (tl_has_arg(call, 1)) {
    tl_require_dtype(call, 1, TL_TAKES_INTEGER);
    tl_require_single(call, 1);
  }
  tl_same_rule(call);
}

const tl_routine tl_running_routine = {tl_rt_running, "tl_rt_running", "running.h",
                                       .numbers = running_numbers};

/* RNN, GRU and LSTM. */

enum { FORWARD, BACKWARD, BOTH };

static int direction_of(tl_call *call) {
  return tl_attr_choice(call, "direction",
                        (const char *[]){"forward", "reverse", "bidirectional", NULL});
}

static int64_t activation_code(tl_call *call, const char *name) {
  static const char *const names[] = {[TL_RT_SIGMOID] = "Sigmoid",
                                      [TL_RT_TANH] = "Tanh",
                                      [TL_RT_RELU] = "Relu",
                                      [TL_RT_HARD_SIGMOID] = "HardSigmoid"};
  for (size_t code = 0; code < TL_COUNT(names); code++) {
    if (!strcasecmp(name, names[code])) return (int64_t)code;
  }
  tl_reject(call, "unsupported activation '%s'", name);
}

/* Only HardSigmoid has parameters, and the kernel knows only its usual ones, which are Keras's. */
static void require_usual(tl_call *call, const char *name, float usual) {
  const tl_attr *given = tl_attr_of_kind(call, name, TL_ATTR_FLOATS);
  for (size_t i = 0; given && i < given->count; i++) {
    if (given->floats[i] != usual) tl_reject(call, "unsupported: '%s' other than %g", name, usual);
  }
}

static int64_t activation_codes(tl_call *call) {
  int cell = call->row->detail;
  size_t each = cell == TL_RT_RNN ? 1 : (size_t)cell - 1,
         count = each * (direction_of(call) == BOTH ? 2 : 1);
  const tl_attr *given = tl_attr_of_kind(call, "activations", TL_ATTR_STRINGS);
  if (given && given->count < count) tl_reject(call, "'activations' must have %zu entries", count);
  int64_t codes = 0;
  for (size_t i = 0; i < count; i++) {
    int64_t usual = cell == TL_RT_RNN || i % each ? TL_RT_TANH : TL_RT_SIGMOID;
    int64_t code = given ? activation_code(call, given->strings[i]) : usual;
    codes |= code << (i / each * 6 + i % each * 2);
    if (code != TL_RT_HARD_SIGMOID) continue;
    require_usual(call, "activation_alpha", 0.2F);
    require_usual(call, "activation_beta", 0.5F);
  }
  return codes;
}

static void recur_numbers(tl_call *call, int64_t *out_numbers) {
  bool is_gru = call->row->detail == TL_RT_GRU;
  out_numbers[TL_RT_CELL] = call->row->detail;
  out_numbers[TL_RT_BACKWARD] = direction_of(call) == BACKWARD;
  out_numbers[TL_RT_BATCH_FIRST] = tl_attr_int(call, "layout", 0) != 0;
  out_numbers[TL_RT_ACTIVATIONS] = activation_codes(call);
  out_numbers[TL_RT_CLIP] = tl_float_bits(tl_attr_float(call, "clip", INFINITY));
  out_numbers[TL_RT_VARIANT] =
      tl_attr_int(call, is_gru ? "linear_before_reset" : "input_forget", 0);
}

static void require_if_given(tl_call *call, size_t input, const tl_expr *dims, int rank) {
  if (tl_has_arg(call, input)) tl_require_shape(call, input, dims, rank);
}

void tl_recur_rule(tl_call *call) {
  tl_analyzer *analyzer = call->analyzer;
  int64_t numbers[TL_MOST_ROUTINE_NUMBERS];
  recur_numbers(call, numbers);
  for (size_t i = 0; i < tl_arg_count(call); i++) {
    if (!tl_has_arg(call, i)) continue;
    tl_require_dtype(call, i, i == TL_RT_LENGTHS ? TL_TAKES_INTEGER : TL_TAKES_REAL);
    if (i != TL_RT_LENGTHS && tl_in(call, i)->dtype != TL_F32)
      tl_reject(call, "unsupported: input %zu is not f32", i);
  }
  tl_require_rank(call, TL_RT_X, 3, 3);
  tl_require_rank(call, TL_RT_R, 3, 3);
  bool first = numbers[TL_RT_BATCH_FIRST];
  const tl_expr *x = tl_in(call, TL_RT_X)->dims;
  const tl_attr *given = tl_attr_of_kind(call, "hidden_size", TL_ATTR_INT);
  tl_expr size = given ? tl_int(analyzer, given->ints[0]) : tl_in(call, TL_RT_R)->dims[2];
  tl_expr ways = tl_int(analyzer, direction_of(call) == BOTH ? 2 : 1), steps = x[first],
          batch = x[!first];
  tl_expr rows = tl_mul(analyzer, size, tl_int(analyzer, call->row->detail));
  tl_expr state[] = {first ? batch : ways, first ? ways : batch, size};
  tl_require_shape(call, TL_RT_W, (tl_expr[]){ways, rows, x[2]}, 3);
  tl_require_shape(call, TL_RT_R, (tl_expr[]){ways, rows, size}, 3);
  require_if_given(call, TL_RT_BIAS, (tl_expr[]){ways, tl_add(analyzer, rows, rows)}, 2);
  require_if_given(call, TL_RT_LENGTHS, &batch, 1);
  require_if_given(call, TL_RT_FIRST_H, state, 3);
  require_if_given(call, TL_RT_FIRST_C, state, 3);
  require_if_given(call, TL_RT_PEEPHOLES, (tl_expr[]){ways, tl_sub(analyzer, rows, size)}, 2);
  tl_set_out(call, TL_F32, 4,
             first ? (tl_expr[]){batch, steps, ways, size} : (tl_expr[]){steps, ways, batch, size});
  for (size_t i = 1; i < tl_out_count(call); i++) tl_set_result(call, i, TL_F32, 3, state);
}

const tl_routine tl_recur_routine = {tl_rt_recur, "tl_rt_recur", "recurrent.h",
                                     .numbers = recur_numbers};

/* Linear attention. */

static void linear_attention_numbers(tl_call *call, int64_t *out_numbers) {
  int64_t queries = tl_attr_int(call, "q_num_heads", 0),
          keys = tl_attr_int(call, "kv_num_heads", 0);
  int64_t values = tl_attr_int(call, "v_num_heads", 0);
  if (queries < 1 || keys < 1 || values < 0 ||
      (values ? queries != keys || values % keys : queries % keys)) {
    tl_reject(
        call,
        "the key heads must divide the query heads, or equal them and divide the value heads");
  }
  out_numbers[0] = queries;
  out_numbers[1] = keys;
  out_numbers[2] = values ? values : keys;
  out_numbers[3] = tl_float_bits(tl_attr_float(call, "scale", 0));
}

/* An input with `few` or `many` numbers for each token. */
static void require_per_token(tl_call *call, size_t input, tl_expr few, tl_expr many) {
  tl_analyzer *analyzer = call->analyzer;
  if (!tl_has_arg(call, input)) return;
  tl_require_rank(call, input, 3, 3);
  const tl_expr *query = tl_in(call, 0)->dims;
  tl_expr count = tl_in(call, input)->dims[2];
  tl_require_shape(call, input, (tl_expr[]){query[0], query[1], count}, 3);
  tl_require(call, tl_or(analyzer, tl_eq(analyzer, count, few), tl_eq(analyzer, count, many)),
             "the decay and the rate must have numbers for each head");
}

void tl_linear_attention_rule(tl_call *call) {
  enum { PAST = 3, DECAY, RATE };
  tl_analyzer *analyzer = call->analyzer;
  int64_t heads[TL_MOST_ROUTINE_NUMBERS];
  linear_attention_numbers(call, heads);
  int rule = tl_attr_choice(call, "update_rule",
                            (const char *[]){"gated_delta", "delta", "gated", "linear", NULL});
  if (tl_has_arg(call, DECAY) == (rule & 1) || tl_has_arg(call, RATE) == rule >> 1) {
    tl_reject(call, "a gated rule needs a decay, a delta rule a rate, and no other takes them");
  }
  for (size_t i = 1; i < tl_arg_count(call); i++) {
    if (tl_has_arg(call, i)) tl_require_dtype(call, i, TL_TAKES_REAL);
  }
  tl_require_rank(call, 0, 3, 3);
  tl_require_rank(call, 2, 3, 3);
  const tl_expr *query = tl_in(call, 0)->dims;
  tl_expr count = tl_int(analyzer, heads[2]),
          rows = tl_div(analyzer, query[2], tl_int(analyzer, heads[0]));
  tl_expr columns = tl_div(analyzer, tl_in(call, 2)->dims[2], count);
  for (size_t i = 0; i < PAST; i++) {
    tl_expr width = i == 2 ? columns : rows;
    tl_require_at_least(call, width, 1, "a head must not be empty");
    tl_require_shape(
        call, i,
        (tl_expr[]){query[0], query[1], tl_mul(analyzer, width, tl_int(analyzer, heads[i]))}, 3);
  }
  tl_expr state[] = {query[0], count, rows, columns};
  require_if_given(call, PAST, state, 4);
  require_per_token(call, DECAY, count, tl_mul(analyzer, count, rows));
  require_per_token(call, RATE, tl_int(analyzer, 1), count);
  tl_expr width = tl_mul(analyzer, tl_max(analyzer, count, tl_int(analyzer, heads[0])), columns);
  tl_set_out(call, tl_in(call, 0)->dtype, 3, (tl_expr[]){query[0], query[1], width});
  tl_dtype kept = tl_in(call, tl_has_arg(call, PAST) ? PAST : 0)->dtype;
  if (tl_out_count(call) > 1) tl_set_result(call, 1, kept, 4, state);
  if (tl_out_count(call) > 2)
    tl_set_result(call, 2, kept, 5, (tl_expr[]){query[0], query[1], count, rows, columns});
}

const tl_routine tl_linear_attention_routine = {tl_rt_linear_attention, "tl_rt_linear_attention",
                                                "linear_attention.h",
                                                .numbers = linear_attention_numbers};
