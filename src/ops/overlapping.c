/* The reverse of a sliding window: each input position holds a whole window, and the windows are
 * added up where they overlap. A transposed convolution is a 1x1 convolution that makes the
 * windows, which runs on the tuned kernels, and then that sum.
 *
 * OverlapAdd(windows, geometry) does the sum. The channels of `windows` count group, tap, and
 * channel within the group, in that order. `geometry` lists, for all spatial axes, the sizes of the
 * window, then what is cut from the start of the sum, then the sizes of the result. */
#include "ops/compose.h"
#include "ops/families.h"

static tl_window overlap_window(tl_call *call) {
  const tl_type *in = tl_in(call, 0);
  tl_require_rank(call, 0, 3, TL_MAX_RANK);
  bool channels_last = tl_attr_int(call, "channels_last", 0);
  int count = in->rank - 2;
  tl_window window = {count, channels_last ? 1 : 2,
                      .channel_axis = channels_last ? in->rank - 1 : 1};
  tl_ints geometry = tl_ints_of(call, NULL, 1);
  if (geometry.count != 3 * (size_t)count) tl_reject(call, "each spatial axis needs three sizes");
  for (int i = 0; i < count; i++) {
    window.axes[i] = (tl_window_axis){.in = in->dims[window.first_axis + i],
                                      .size = geometry.items[i],
                                      .pad_before = geometry.items[count + i],
                                      .out = geometry.items[2 * count + i],
                                      .stride = tl_window_entry(call, "strides", i, count, 1),
                                      .dilation = tl_window_entry(call, "dilations", i, count, 1)};
  }
  return window;
}

static tl_expr tap_count(tl_analyzer *analyzer, const tl_window *window) {
  tl_expr count = tl_int(analyzer, 1);
  for (int i = 0; i < window->count; i++) count = tl_mul(analyzer, count, window->axes[i].size);
  return count;
}

/* From the first tap of a window to its last. */
static tl_expr reach(tl_analyzer *analyzer, const tl_window_axis *axis) {
  tl_expr steps = tl_sub(analyzer, axis->size, tl_int(analyzer, 1));
  return tl_mul(analyzer, steps, tl_int(analyzer, axis->dilation));
}

void tl_overlap_rule(tl_call *call) {
  const tl_type *in = tl_in(call, 0);
  tl_window window = overlap_window(call);
  tl_expr dims[TL_MAX_RANK] = {in->dims[0]};
  for (int i = 0; i < window.count; i++) {
    dims[window.first_axis + i] = window.axes[i].out;
    tl_require_at_least(call, window.axes[i].out, 0, "the padding must leave an image");
  }
  dims[window.channel_axis] =
      tl_div(call->analyzer, in->dims[window.channel_axis], tap_count(call->analyzer, &window));
  tl_set_out(call, in->dtype, in->rank, dims);
}

/* Whether each position lies in exactly one window, as in the usual upsampling. */
static bool is_tiled(tl_analyzer *analyzer, const tl_window_axis *axis) {
  tl_expr covered = tl_mul(analyzer, axis->in, tl_int(analyzer, axis->stride));
  return axis->dilation == 1 && tl_is_int(analyzer, axis->size, axis->stride) &&
         tl_is_int(analyzer, axis->pad_before, 0) && tl_proves_equal(analyzer, axis->out, covered);
}

tl_value tl_overlap_formula(tl_call *call, const tl_expr *index) {
  tl_analyzer *analyzer = call->analyzer;
  tl_builder *at = call->at;
  tl_window window = overlap_window(call);
  tl_expr zero = tl_int(analyzer, 0), one = tl_int(analyzer, 1);
  tl_expr source[TL_MAX_RANK] = {index[0]}, tap = zero, is_tap = tl_bool(analyzer, true);
  bool has_gaps = false;
  int loops = 0;
  for (int i = 0; i < window.count; i++) {
    const tl_window_axis *axis = &window.axes[i];
    tl_expr stride = tl_int(analyzer, axis->stride), dilation = tl_int(analyzer, axis->dilation);
    tl_expr position = tl_add(analyzer, index[window.first_axis + i], axis->pad_before);
    tl_expr begin = tl_ceildiv(analyzer, tl_sub(analyzer, position, reach(analyzer, axis)), stride);
    tl_expr end = tl_add(analyzer, tl_div(analyzer, position, stride), one);
    tl_expr covering = tl_div(analyzer, position, stride);
    if (!is_tiled(analyzer, axis)) {
      covering = tl_begin_loop(at, "window", tl_max(analyzer, begin, zero),
                               tl_min(analyzer, end, axis->in));
      loops++;
    }
    source[window.first_axis + i] = covering;
    tl_expr within = tl_sub(analyzer, position, tl_mul(analyzer, covering, stride));
    tap = tl_add(analyzer, tl_mul(analyzer, tap, axis->size), tl_div(analyzer, within, dilation));
    is_tap = tl_and(analyzer, is_tap, tl_eq(analyzer, tl_mod(analyzer, within, dilation), zero));
    has_gaps |= axis->dilation > 1;
  }
  /* 0 stands for a group for each channel. */
  int64_t groups = tl_attr_int(call, "group", 1);
  tl_expr channel = index[window.channel_axis], channels = tl_out(call)->dims[window.channel_axis];
  tl_expr width = groups ? tl_div(analyzer, channels, tl_int(analyzer, groups)) : one;
  tl_expr group = groups == 1 ? zero : tl_div(analyzer, channel, width);
  tl_expr skipped = tl_mul(analyzer, group, tl_sub(analyzer, tap_count(analyzer, &window), one));
  source[window.channel_axis] =
      tl_add(analyzer, channel, tl_mul(analyzer, tl_add(analyzer, skipped, tap), width));

  if (has_gaps) tl_begin_if(at, is_tap);
  tl_value sum = tl_read(call, 0, source);
  if (has_gaps) {
    tl_else(at, sum);
    sum = tl_end_if(at, tl_literal_like(at, sum, 0));
  }
  while (loops--) sum = tl_end_reduce(at, TL_P_add, sum);
  return sum;
}

static tl_value emit_overlap(tl_call *call, tl_value windows, const tl_window *window,
                             int64_t groups) {
  tl_module *module = call->module;
  size_t count = (size_t)window->count;
  tl_expr geometry[3 * TL_MAX_RANK];
  int64_t strides[TL_MAX_RANK], dilations[TL_MAX_RANK];
  for (size_t i = 0; i < count; i++) {
    const tl_window_axis *axis = &window->axes[i];
    geometry[i] = axis->size;
    geometry[count + i] = axis->pad_before;
    geometry[2 * count + i] = axis->out;
    strides[i] = axis->stride;
    dilations[i] = axis->dilation;
  }
  tl_value listed = tl_emit_list(call, geometry, 3 * count);
  tl_attr attrs[] = {tl_ints_attr(module, "strides", strides, count),
                     tl_ints_attr(module, "dilations", dilations, count),
                     tl_int_attr(module, "group", groups)};
  return tl_emit(
      call, TL_OverlapAdd,
      (tl_op_parts){TL_OPERANDS(windows, listed), .attr_count = TL_COUNT(attrs), .attrs = attrs});
}

/* An axis with its steps and its given padding. */
static tl_window_axis listed_axis(tl_call *call, int position, int count) {
  tl_analyzer *analyzer = call->analyzer;
  tl_window_axis axis = {.stride = tl_window_entry(call, "strides", position, count, 1)};
  axis.dilation = tl_window_entry(call, "dilations", position, count, 1);
  axis.pad_before = tl_int(analyzer, tl_window_entry(call, "pads", position, 2 * count, 0));
  axis.pad_after = tl_int(analyzer, tl_window_entry(call, "pads", count + position, 2 * count, 0));
  return axis;
}

void tl_col2im_composition(tl_call *call, tl_value *out_results) {
  tl_analyzer *analyzer = call->analyzer;
  tl_require_rank(call, 0, 3, 3);
  const tl_type *in = tl_in(call, 0);
  tl_ints image = tl_ints_of(call, NULL, 1), block = tl_ints_of(call, NULL, 2);
  if (!image.count || image.count != block.count)
    tl_reject(call, "each axis of the image needs one size of the block");
  int rank = tl_checked_rank(call, (int64_t)image.count + 2);
  tl_window window = {.count = rank - 2};
  tl_expr dims[TL_MAX_RANK] = {in->dims[0], in->dims[1]}, one = tl_int(analyzer, 1);
  for (int i = 0; i < window.count; i++) {
    tl_window_axis *axis = &window.axes[i];
    *axis = listed_axis(call, i, window.count);
    axis->out = image.items[i];
    axis->size = block.items[i];
    tl_require_at_least(call, axis->size, 1, "the block must not be empty");
    tl_expr padded =
        tl_add(analyzer, tl_add(analyzer, axis->out, axis->pad_before), axis->pad_after);
    tl_expr starts = tl_sub(analyzer, padded, reach(analyzer, axis));
    tl_require(call, tl_le(analyzer, one, starts), "the block must fit the padded image");
    dims[2 + i] = tl_ceildiv(analyzer, starts, tl_int(analyzer, axis->stride));
  }
  tl_expr rest = tl_mod(analyzer, in->dims[1], tap_count(analyzer, &window));
  tl_require(call, tl_eq(analyzer, rest, tl_int(analyzer, 0)),
             "the block must divide the channels");
  tl_require_equal(call, in->dims[2], tl_product(analyzer, dims + 2, window.count),
                   "the numbers of blocks must be equal");
  out_results[0] =
      emit_overlap(call, tl_emit_reshape(call, tl_arg_value(call, 0), dims, rank), &window, 0);
}

static tl_window_axis transposed_axis(tl_call *call, int position, int count) {
  tl_analyzer *analyzer = call->analyzer;
  tl_window_axis axis = listed_axis(call, position, count);
  axis.in = tl_in(call, 0)->dims[2 + position];
  axis.size = tl_window_size(call, position, count);
  tl_expr zero = tl_int(analyzer, 0), one = tl_int(analyzer, 1),
          stride = tl_int(analyzer, axis.stride);
  tl_expr full = tl_mul(analyzer, tl_sub(analyzer, axis.in, one), stride);
  tl_expr extra = tl_int(analyzer, 1 + tl_window_entry(call, "output_padding", position, count, 0));
  full = tl_add(analyzer, tl_add(analyzer, full, reach(analyzer, &axis)), extra);
  tl_pad_mode mode = tl_auto_pad(call);
  const tl_attr *shape = tl_attr_of_kind(call, "output_shape", TL_ATTR_INTS);
  if (shape && shape->count) {
    /* Some exporters list the batch and the channels too. */
    int before = shape->count == (size_t)count + 2 ? 2 : 0;
    axis.out = tl_int(analyzer,
                      tl_window_entry(call, "output_shape", before + position, before + count, 0));
  } else if (mode >= TL_PADS_SAME_UPPER) {
    axis.out = tl_mul(analyzer, axis.in, stride);
    tl_require(call, tl_le(analyzer, axis.out, full),
               "unsupported: SAME with a stride wider than the filter");
  } else {
    if (mode == TL_PADS_VALID) axis.pad_before = axis.pad_after = zero;
    axis.out = tl_sub(analyzer, tl_sub(analyzer, full, axis.pad_before), axis.pad_after);
    return axis;
  }
  tl_expr total = tl_max(analyzer, tl_sub(analyzer, full, axis.out), zero);
  tl_expr half = tl_div(analyzer, total, tl_int(analyzer, 2));
  axis.pad_before =
      tl_simplify(analyzer, mode == TL_PADS_SAME_UPPER ? half : tl_sub(analyzer, total, half));
  return axis;
}

/* The filter of the 1x1 convolution that gives each position its window. */
static tl_value window_filter(tl_call *call, tl_expr groups, tl_expr taps) {
  tl_analyzer *analyzer = call->analyzer;
  const tl_type *filter = tl_in(call, 1);
  tl_expr inputs = tl_div(analyzer, filter->dims[0], groups);
  tl_value split = tl_emit_reshape(call, tl_emit_widened(call, 1),
                                   (tl_expr[]){groups, inputs, filter->dims[1], taps}, 4);
  tl_expr dims[TL_MAX_RANK] = {tl_mul(analyzer, tl_mul(analyzer, groups, taps), filter->dims[1]),
                               inputs};
  for (int axis = 2; axis < filter->rank; axis++) dims[axis] = tl_int(analyzer, 1);
  return tl_emit_reshape(call, tl_emit_swap(call, split, 1, 3), dims, filter->rank);
}

void tl_conv_transpose_composition(tl_call *call, tl_value *out_results) {
  tl_analyzer *analyzer = call->analyzer;
  const tl_type *in = tl_in(call, 0), *filter = tl_in(call, 1);
  tl_require_same_dtype(call, 0);
  tl_require_rank(call, 0, 3, TL_MAX_RANK);
  tl_require_rank(call, 1, in->rank, in->rank);
  tl_attr grouping = tl_int_attr(call->module, "group", tl_attr_int(call, "group", 1));
  tl_expr groups = tl_int(analyzer, grouping.ints[0]);
  tl_require_at_least(call, groups, 1, "there must be at least one group");
  tl_require_equal(call, in->dims[1], filter->dims[0],
                   "the channels of the input and of the filter must be equal");
  tl_require(call, tl_eq(analyzer, tl_mod(analyzer, in->dims[1], groups), tl_int(analyzer, 0)),
             "the groups must divide the input channels");
  tl_window window = {.count = in->rank - 2};
  for (int i = 0; i < window.count; i++) window.axes[i] = transposed_axis(call, i, window.count);
  tl_value x = tl_emit_widened(call, 0),
           weights = window_filter(call, groups, tap_count(analyzer, &window));
  tl_value windows =
      tl_emit(call, TL_Conv, (tl_op_parts){TL_OPERANDS(x, weights), TL_ATTRS(grouping)});
  tl_value y = emit_overlap(call, windows, &window, grouping.ints[0]);
  if (tl_has_arg(call, 2)) {
    tl_require_shape(call, 2, tl_type_of(call->module, y)->dims + 1, 1);
    tl_value bias = tl_emit_unsqueeze(call, tl_emit_widened(call, 2), 1, window.count);
    y = TL_EMIT(call, Add, y, bias);
  }
  out_results[0] = tl_emit_narrowed(call, y);
}
