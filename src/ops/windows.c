/* Convolution and pooling: operators that slide a window over the spatial axes. */
#include "ir/require.h"
#include "ops/compose.h"
#include "ops/families.h"

#include <inttypes.h>

tl_pad_mode tl_auto_pad(tl_call *call) {
  return (tl_pad_mode)tl_attr_choice(
      call, "auto_pad", (const char *[]){"NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER", NULL});
}

int64_t tl_window_entry(tl_call *call, const char *name, int position, int count, int64_t least) {
  const tl_attr *list = tl_attr_of_kind(call, name, TL_ATTR_INTS);
  if (!list || !list->count) return least;
  if (list->count != (size_t)count) tl_reject(call, "'%s' must have %d entries", name, count);
  int64_t entry = list->ints[position];
  if (entry < least || entry > INT32_MAX) tl_reject(call, "'%s' cannot hold %" PRId64, name, entry);
  return entry;
}

tl_expr tl_window_size(tl_call *call, int position, int count) {
  const tl_attr *listed = tl_attr_of_kind(call, "kernel_shape", TL_ATTR_INTS);
  bool is_given = listed && listed->count;
  tl_expr given = tl_int(call->analyzer, tl_window_entry(call, "kernel_shape", position, count, 1));
  if (!tl_has_arg(call, 1)) {
    if (!is_given) tl_reject(call, "attribute 'kernel_shape' is missing");
    return given;
  }
  tl_expr size = tl_in(call, 1)->dims[2 + position];
  if (is_given) tl_require_equal(call, size, given, "the filter and 'kernel_shape' must be equal");
  tl_require_at_least(call, size, 1, "the filter must not be empty");
  return size;
}

/* Whether a pool may have a window that does not fit. ONNX Runtime and ONNX's own inference then
 * round toward zero, which gives it one window or none. */
static bool may_overhang(const tl_call *call) {
  return !tl_has_arg(call, 1) && tl_has_loose_contracts(call->module);
}

/* Sets the padding and the output size of an axis that has all else. */
static void place_windows(tl_call *call, tl_window_axis *axis, int position, int count) {
  tl_analyzer *analyzer = call->analyzer;
  tl_expr one = tl_int(analyzer, 1), stride = tl_int(analyzer, axis->stride);
  tl_expr reach =
      tl_mul(analyzer, tl_sub(analyzer, axis->size, one), tl_int(analyzer, axis->dilation));
  tl_pad_mode mode = tl_auto_pad(call);
  if (mode >= TL_PADS_SAME_UPPER) {
    axis->out = tl_ceildiv(analyzer, axis->in, stride);
    tl_expr last =
        tl_add(analyzer, tl_mul(analyzer, tl_sub(analyzer, axis->out, one), stride), reach);
    tl_expr total = tl_max(analyzer, tl_sub(analyzer, last, tl_sub(analyzer, axis->in, one)),
                           tl_int(analyzer, 0));
    tl_expr half = tl_div(analyzer, total, tl_int(analyzer, 2));
    axis->pad_before = mode == TL_PADS_SAME_UPPER ? half : tl_sub(analyzer, total, half);
    axis->pad_after = tl_sub(analyzer, total, axis->pad_before);
    return;
  }
  bool given = mode == TL_PADS_GIVEN;
  axis->pad_before =
      tl_int(analyzer, given ? tl_window_entry(call, "pads", position, 2 * count, 0) : 0);
  axis->pad_after =
      tl_int(analyzer, given ? tl_window_entry(call, "pads", count + position, 2 * count, 0) : 0);
  tl_expr starts = tl_add(analyzer, axis->in, axis->pad_before);
  tl_expr slack =
      tl_sub(analyzer, tl_add(analyzer, starts, axis->pad_after), tl_add(analyzer, reach, one));
  if (tl_attr_int(call, "ceil_mode", 0)) {
    /* A window that would start beyond the input is dropped. */
    axis->out = tl_min(analyzer, tl_add(analyzer, tl_ceildiv(analyzer, slack, stride), one),
                       tl_ceildiv(analyzer, starts, stride));
  } else {
    axis->out =
        tl_add(analyzer, (may_overhang(call) ? tl_truncdiv : tl_div)(analyzer, slack, stride), one);
  }
}

tl_window tl_window_of(tl_call *call) {
  const tl_type *in = tl_in(call, 0);
  tl_require_rank(call, 0, 3, TL_MAX_RANK);
  bool channels_last = tl_attr_int(call, "channels_last", 0);
  tl_window window = {.count = in->rank - 2,
                      .first_axis = channels_last ? 1 : 2,
                      .channel_axis = channels_last ? in->rank - 1 : 1};
  for (int i = 0; i < window.count; i++) {
    window.axes[i] =
        (tl_window_axis){.in = in->dims[window.first_axis + i],
                         .size = tl_window_size(call, i, window.count),
                         .stride = tl_window_entry(call, "strides", i, window.count, 1),
                         .dilation = tl_window_entry(call, "dilations", i, window.count, 1)};
    place_windows(call, &window.axes[i], i, window.count);
  }
  return window;
}

static void set_windowed(tl_call *call, const tl_window *window, tl_dtype dtype, tl_expr channels) {
  const tl_type *in = tl_in(call, 0);
  tl_expr dims[TL_MAX_RANK] = {in->dims[0]};
  dims[window->channel_axis] = channels;
  for (int i = 0; i < window->count; i++) {
    dims[window->first_axis + i] = window->axes[i].out;
    tl_require_at_least(call, window->axes[i].out, !may_overhang(call),
                        "the window must fit the padded input");
  }
  tl_set_out(call, dtype, in->rank, dims);
}

/* The taps [begin, end) of one window. */
typedef struct {
  tl_expr origin, begin, end;
} taps;

/* Those that fall in [low, high) of the input. Looping over only these needs no test for padding.
 */
static taps taps_within(tl_analyzer *analyzer, const tl_window_axis *axis, tl_expr position,
                        tl_expr low, tl_expr high) {
  tl_expr origin = tl_mul(analyzer, position, tl_int(analyzer, axis->stride));
  origin = tl_sub(analyzer, origin, axis->pad_before);
  tl_expr dilation = tl_int(analyzer, axis->dilation);
  tl_expr begin = tl_ceildiv(analyzer, tl_sub(analyzer, low, origin), dilation);
  tl_expr end = tl_ceildiv(analyzer, tl_sub(analyzer, high, origin), dilation);
  return (taps){origin, tl_max(analyzer, begin, tl_int(analyzer, 0)),
                tl_min(analyzer, end, axis->size)};
}

/* Opens a loop for each spatial axis, and gives the taps and their positions in the input. */
static void begin_window(tl_call *call, const tl_window *window, const tl_expr *index,
                         tl_expr *out_taps, tl_expr *out_source) {
  tl_analyzer *analyzer = call->analyzer;
  out_source[0] = index[0];
  out_source[window->channel_axis] = index[window->channel_axis];
  for (int i = 0; i < window->count; i++) {
    const tl_window_axis *axis = &window->axes[i];
    taps inside =
        taps_within(analyzer, axis, index[window->first_axis + i], tl_int(analyzer, 0), axis->in);
    out_taps[i] = tl_begin_loop(call->at, "tap", inside.begin, inside.end);
    tl_expr distance = tl_mul(analyzer, out_taps[i], tl_int(analyzer, axis->dilation));
    out_source[window->first_axis + i] = tl_add(analyzer, inside.origin, distance);
  }
}

static tl_value end_window(tl_call *call, const tl_window *window, tl_primitive_id id,
                           tl_value term) {
  for (int i = 0; i < window->count; i++) term = tl_end_reduce(call->at, id, term);
  return term;
}

void tl_conv_rule(tl_call *call) {
  tl_analyzer *analyzer = call->analyzer;
  const tl_type *in = tl_in(call, 0), *filter = tl_in(call, 1);
  tl_require_rank(call, 1, in->rank, in->rank);
  tl_window window = tl_window_of(call);
  tl_expr groups = tl_int(analyzer, tl_attr_int(call, "group", 1));
  tl_require_at_least(call, groups, 1, "there must be at least one group");
  tl_require_equal(call, in->dims[window.channel_axis], tl_mul(analyzer, filter->dims[1], groups),
                   "the channels of the input and of the filter must be equal");
  tl_require(call, tl_eq(analyzer, tl_mod(analyzer, filter->dims[0], groups), tl_int(analyzer, 0)),
             "the groups must divide the output channels");
  if (tl_has_arg(call, 2)) {
    tl_require_rank(call, 2, 1, 1);
    tl_require_equal(call, tl_in(call, 2)->dims[0], filter->dims[0],
                     "the sizes of the bias and of the output channels must be equal");
  }
  set_windowed(call, &window, tl_product_dtype(call, filter->dims[0]), filter->dims[0]);
}

tl_value tl_conv_formula(tl_call *call, const tl_expr *index) {
  tl_analyzer *analyzer = call->analyzer;
  tl_builder *at = call->at;
  const tl_type *filter = tl_in(call, 1);
  tl_window window = tl_window_of(call);
  int64_t groups = tl_attr_int(call, "group", 1);
  tl_expr source[TL_MAX_RANK], tap[TL_MAX_RANK] = {index[window.channel_axis]};
  tl_expr per_group = tl_div(analyzer, filter->dims[0], tl_int(analyzer, groups));
  tl_expr group = groups == 1 ? tl_int(analyzer, 0) : tl_div(analyzer, tap[0], per_group);
  begin_window(call, &window, index, tap + 2, source);
  tap[1] = tl_begin_loop(at, "channel", tl_int(analyzer, 0), filter->dims[1]);
  source[window.channel_axis] = tl_add(analyzer, tl_mul(analyzer, group, filter->dims[1]), tap[1]);
  tl_value x = tl_read(call, 0, source), weight = tl_read(call, 1, tap);
  tl_value sum = tl_end_reduce(at, TL_P_add, tl_product_term(call, x, weight, tap[0]));
  sum = end_window(call, &window, TL_P_add, sum);
  return tl_has_arg(call, 2) ? tl_binary(at, TL_P_add, sum, tl_read(call, 2, tap)) : sum;
}

void tl_pool_rule(tl_call *call) {
  tl_window window = tl_window_of(call);
  set_windowed(call, &window, tl_in(call, 0)->dtype, tl_in(call, 0)->dims[window.channel_axis]);
}

static tl_value read_window(tl_call *call, const tl_window *window, const tl_expr *index) {
  tl_expr source[TL_MAX_RANK], tap[TL_MAX_RANK];
  begin_window(call, window, index, tap, source);
  return tl_read(call, 0, source);
}

tl_value tl_max_pool_formula(tl_call *call, const tl_expr *index) {
  tl_window window = tl_window_of(call);
  return end_window(call, &window, TL_P_max, read_window(call, &window, index));
}

void tl_positions_rule(tl_call *call) {
  tl_window window = tl_window_of(call);
  set_windowed(call, &window, TL_I64, tl_in(call, 0)->dims[1]);
}

/* Where in the whole input the first greatest element of the window lies. */
tl_value tl_positions_formula(tl_call *call, const tl_expr *index) {
  tl_builder *at = call->at;
  const tl_type *in = tl_in(call, 0);
  tl_window window = tl_window_of(call);
  tl_value greatest = tl_max_pool_formula(call, index);
  tl_expr source[TL_MAX_RANK], tap[TL_MAX_RANK];
  begin_window(call, &window, index, tap, source);
  tl_value is_less = tl_binary(at, TL_P_lt, tl_read(call, 0, source), greatest);
  tl_value here = tl_from_index(at, tl_flatten(call->analyzer, source, in->dims, in->rank));
  tl_value never = tl_literal(at, TL_I64, (tl_number){.integer = INT64_MAX});
  tl_value rest = end_window(call, &window, TL_P_min, tl_choose(at, is_less, never, here));
  if (!tl_attr_int(call, "storage_order", 0)) return rest;
  /* The spatial axes then count in the opposite order. */
  tl_value within = tl_literal_like(at, rest, 0);
  for (int axis = in->rank - 1; axis >= 2; axis--) {
    tl_value size = tl_from_index(at, in->dims[axis]),
             earlier = tl_binary(at, TL_P_mul, within, size);
    within = tl_binary(at, TL_P_add, earlier, tl_binary(at, TL_P_rem, rest, size));
    rest = tl_binary(at, TL_P_div, rest, size);
  }
  tl_value plane = tl_from_index(at, tl_product(call->analyzer, in->dims + 2, in->rank - 2));
  return tl_binary(at, TL_P_add, tl_binary(at, TL_P_mul, rest, plane), within);
}

bool tl_has_disputed_size(tl_module *module, tl_op op) {
  enum { FIRST_THAT_DROPS = 22 };
  tl_analyzer *analyzer = module->analyzer;
  if (!tl_has_plain_types(module, op) || !tl_find_attr(module, op, "ceil_mode")) return false;
  tl_call call = tl_call_of(module, op);
  if (call.version >= FIRST_THAT_DROPS || !tl_attr_int(&call, "ceil_mode", 0)) return false;
  tl_window window = tl_window_of(&call);
  for (const tl_window_axis *axis = window.axes; axis < window.axes + window.count; axis++) {
    tl_expr one = tl_int(analyzer, 1),
            padded =
                tl_add(analyzer, tl_add(analyzer, axis->in, axis->pad_before), axis->pad_after);
    tl_expr reach =
        tl_mul(analyzer, tl_sub(analyzer, axis->size, one), tl_int(analyzer, axis->dilation));
    tl_expr last = tl_ceildiv(analyzer, tl_sub(analyzer, padded, tl_add(analyzer, reach, one)),
                              tl_int(analyzer, axis->stride));
    if (tl_kind_of(analyzer, axis->in) == TL_EXPR_INT &&
        !tl_proves_equal(analyzer, tl_add(analyzer, last, one), axis->out))
      return true;
  }
  return false;
}

static double norm_order(tl_call *call) {
  int64_t order = tl_attr_int(call, "p", 2);
  if (order < 1) tl_reject(call, "'p' must be at least 1");
  return (double)order;
}

tl_value tl_lp_pool_formula(tl_call *call, const tl_expr *index) {
  tl_builder *at = call->at;
  tl_window window = tl_window_of(call);
  double order = norm_order(call);
  tl_value size = tl_unary(at, TL_P_abs, read_window(call, &window, index));
  tl_value power =
      order == 2 ? tl_binary(at, TL_P_mul, size, size) : tl_with(at, TL_P_pow, size, order);
  tl_value sum = end_window(call, &window, TL_P_add, power);
  return order == 2 ? tl_unary(at, TL_P_sqrt, sum) : tl_with(at, TL_P_pow, sum, 1 / order);
}

/* With ceil_mode the last window may hang over the padding. PyTorch and ONNX Runtime never count
 * the overhang, and the standard's reference counts it as padding. We follow the frameworks that
 * models come from; none of them dilates an average, so there nothing decides. */
void tl_average_pool_rule(tl_call *call) {
  tl_pool_rule(call);
  if (!tl_attr_int(call, "ceil_mode", 0) || !tl_attr_int(call, "count_include_pad", 0)) return;
  tl_window window = tl_window_of(call);
  for (int i = 0; i < window.count; i++) {
    if (window.axes[i].dilation == 1 || window.axes[i].stride == 1) continue;
    tl_reject(call, "unsupported: dilations with both ceil_mode and count_include_pad, on which "
                    "implementations disagree");
  }
}

tl_value tl_average_pool_formula(tl_call *call, const tl_expr *index) {
  tl_analyzer *analyzer = call->analyzer;
  tl_builder *at = call->at;
  tl_window window = tl_window_of(call);
  bool padded = tl_attr_int(call, "count_include_pad", 0);
  tl_expr zero = tl_int(analyzer, 0), count = tl_int(analyzer, 1);
  for (int i = 0; i < window.count; i++) {
    const tl_window_axis *axis = &window.axes[i];
    tl_expr low = padded ? tl_sub(analyzer, zero, axis->pad_before) : zero;
    tl_expr high = padded ? tl_add(analyzer, axis->in, axis->pad_after) : axis->in;
    taps counted = taps_within(analyzer, axis, index[window.first_axis + i], low, high);
    count = tl_mul(analyzer, count, tl_sub(analyzer, counted.end, counted.begin));
  }
  tl_value sum = end_window(call, &window, TL_P_add, read_window(call, &window, index));
  return tl_binary(at, TL_P_div, sum, tl_index_like(at, sum, count));
}

void tl_global_pool_composition(tl_call *call, tl_value *out_results) {
  tl_require_rank(call, 0, 2, TL_MAX_RANK);
  out_results[0] = tl_emit_reduce(call, (tl_operator_id)call->row->detail, tl_arg_value(call, 0),
                                  tl_axes_from(2, tl_in(call, 0)->rank), true);
}

void tl_global_lp_pool_composition(tl_call *call, tl_value *out_results) {
  tl_require_rank(call, 0, 2, TL_MAX_RANK);
  tl_value x = tl_emit_widened(call, 0);
  tl_value powers = tl_emit_with(call, TL_Pow, TL_EMIT(call, Abs, x), norm_order(call));
  tl_value sum =
      tl_emit_reduce(call, TL_ReduceSum, powers, tl_axes_from(2, tl_in(call, 0)->rank), true);
  out_results[0] = tl_emit_narrowed(call, tl_emit_with(call, TL_Pow, sum, 1 / norm_order(call)));
}

/* A depthwise convolution over the state followed by the input. */
void tl_causal_conv_composition(tl_call *call, tl_value *out_results) {
  tl_analyzer *analyzer = call->analyzer;
  tl_module *module = call->module;
  tl_require_rank(call, 0, 3, 3);
  tl_require_rank(call, 1, 3, 3);
  tl_require_same_dtype(call, 0);
  const tl_expr *in = tl_in(call, 0)->dims;
  tl_expr zero = tl_int(analyzer, 0), one = tl_int(analyzer, 1), size = tl_in(call, 1)->dims[2];
  tl_require_shape(call, 1, (tl_expr[]){in[1], one, size}, 3);
  tl_require_at_least(call, size, 1, "the filter must not be empty");
  int64_t dilation = tl_attr_int(call, "dilation", 1);
  if (dilation < 1 || dilation > INT32_MAX) tl_reject(call, "'dilation' must be in [1, 2^31)");
  tl_expr history = tl_mul(analyzer, tl_sub(analyzer, size, one), tl_int(analyzer, dilation));
  tl_value whole = tl_arg_value(call, 0);
  if (tl_has_arg(call, 3)) {
    tl_require_shape(call, 3, (tl_expr[]){in[0], in[1], history}, 3);
    whole = tl_emit_along(call, TL_Concat, tl_arg_value(call, 3), whole, 2);
  } else {
    whole = tl_emit_pad(call, whole, 2, history, zero, 0);
  }
  out_results[1] = tl_emit_slice(call, whole, 2, in[2], tl_add(analyzer, in[2], history));

  /* One more window, which is dropped, keeps an empty input valid. */
  tl_attr attrs[] = {
      tl_int_attr(module, "group", tl_known_int(call, in[1], "the number of channels")),
      tl_ints_attr(module, "dilations", &dilation, 1),
      tl_ints_attr(module, "pads", (int64_t[]){0, 1}, 2)};
  tl_value wide = tl_emit_cast(call, whole, tl_wide_dtype(call));
  tl_value filter = tl_emit_widened(call, 1);
  tl_value bias = tl_has_arg(call, 2) ? tl_emit_widened(call, 2) : (tl_value){0};
  tl_value y = tl_emit(call, TL_Conv,
                       (tl_op_parts){TL_OPERANDS(wide, filter, bias), .attr_count = TL_COUNT(attrs),
                                     .attrs = attrs});
  if (tl_attr_choice(call, "activation", (const char *[]){"none", "silu", "swish", NULL}))
    y = TL_EMIT(call, Swish, y);
  out_results[0] = tl_emit_narrowed(call, tl_emit_slice(call, y, 2, zero, in[2]));
}
