/* DeformConv samples the image at every tap, and multiplies the samples by the filter. */
#include "ops/compose.h"
#include "ops/families.h"

/* The taps' coordinates along one axis, in pixels. `offsets` has the axes batch and
 * offset group, rows and columns of the filter, the two coordinates, rows and columns of the
 * result. */
static tl_value deformed_taps(tl_call *call, tl_value offsets, const tl_window_axis *axis,
                              int which) {
  tl_analyzer *analyzer = call->analyzer;
  tl_dtype dtype = tl_dtype_in(call->module, offsets);
  tl_value taps = tl_emit_with(call, TL_Mul, tl_emit_positions(call, axis->size, 4 - which),
                               (double)axis->dilation);
  tl_value windows = tl_emit_with(call, TL_Mul, tl_emit_positions(call, axis->out, 1 - which),
                                  (double)axis->stride);
  tl_value padded = TL_EMIT(call, Add, taps, windows),
           padding = tl_emit_index(call, axis->pad_before);
  tl_value regular = tl_emit_cast(call, TL_EMIT(call, Sub, padded, padding), dtype);
  tl_value own =
      tl_emit_slice(call, offsets, 3, tl_int(analyzer, which), tl_int(analyzer, which + 1));
  return tl_emit_unsqueeze(call, TL_EMIT(call, Add, regular, own), 6, 1);
}

/* Of shape [batch * sets, channels / sets, taps, pixels of the result]. */
static tl_value deformed_samples(tl_call *call, const tl_window *window, tl_expr sets) {
  tl_analyzer *analyzer = call->analyzer;
  const tl_expr *in = tl_in(call, 0)->dims;
  const tl_window_axis *y = &window->axes[0], *x = &window->axes[1];
  tl_expr one = tl_int(analyzer, 1), two = tl_int(analyzer, 2),
          images = tl_mul(analyzer, in[0], sets);
  tl_expr taps = tl_mul(analyzer, y->size, x->size), pixels = tl_mul(analyzer, y->out, x->out);
  tl_expr planes = tl_mul(analyzer, sets, taps);
  tl_require_shape(call, 2, (tl_expr[]){in[0], tl_mul(analyzer, planes, two), y->out, x->out}, 4);
  tl_value offsets = tl_emit_reshape(call, tl_emit_widened(call, 2),
                                     (tl_expr[]){images, y->size, x->size, two, y->out, x->out}, 6);
  tl_value across = deformed_taps(call, offsets, x, 1), down = deformed_taps(call, offsets, y, 0);
  tl_value grid = tl_emit_reshape(call, tl_emit_along(call, TL_Concat, across, down, 6),
                                  (tl_expr[]){images, taps, pixels, two}, 4);
  tl_value image =
      tl_emit_reshape(call, tl_emit_widened(call, 0),
                      (tl_expr[]){images, tl_div(analyzer, in[1], sets), in[2], in[3]}, 4);
  tl_attr in_pixels = tl_int_attr(call->module, "in_pixels", 1);
  tl_value samples =
      tl_emit(call, TL_GridSample, (tl_op_parts){TL_OPERANDS(image, grid), TL_ATTRS(in_pixels)});
  if (!tl_has_arg(call, 4)) return samples;
  tl_require_shape(call, 4, (tl_expr[]){in[0], planes, y->out, x->out}, 4);
  tl_value mask =
      tl_emit_reshape(call, tl_emit_widened(call, 4), (tl_expr[]){images, one, taps, pixels}, 4);
  return TL_EMIT(call, Mul, samples, mask);
}

void tl_deform_conv_composition(tl_call *call, tl_value *out_results) {
  tl_analyzer *analyzer = call->analyzer;
  if (tl_in(call, 0)->rank != 4) tl_reject(call, "unsupported: other than two spatial axes");
  tl_require_rank(call, 1, 4, 4);
  tl_require_same_dtype(call, 0);
  tl_window window = tl_window_of(call);
  const tl_expr *in = tl_in(call, 0)->dims, *filter = tl_in(call, 1)->dims;
  tl_expr groups = tl_int(analyzer, tl_attr_int(call, "group", 1)),
          sets = tl_int(analyzer, tl_attr_int(call, "offset_group", 1));
  tl_require_at_least(call, tl_min(analyzer, groups, sets), 1, "there must be at least one group");
  tl_require_equal(call, in[1], tl_mul(analyzer, filter[1], groups),
                   "the channels of the input and of the filter must be equal");
  tl_expr shape[] = {in[0], filter[0], window.axes[0].out, window.axes[1].out};
  tl_expr depth = tl_product(analyzer, filter + 1, 3), pixels = tl_product(analyzer, shape + 2, 2);
  tl_value samples = tl_emit_reshape(call, deformed_samples(call, &window, sets),
                                     (tl_expr[]){in[0], groups, depth, pixels}, 4);
  tl_value weights =
      tl_emit_reshape(call, tl_emit_widened(call, 1),
                      (tl_expr[]){groups, tl_div(analyzer, filter[0], groups), depth}, 3);
  tl_value sum = tl_emit_reshape(call, TL_EMIT(call, MatMul, weights, samples), shape, 4);
  if (tl_has_arg(call, 3)) {
    tl_require_shape(call, 3, filter, 1);
    tl_value bias = tl_emit_unsqueeze(call, tl_emit_widened(call, 3), 1, 2);
    sum = TL_EMIT(call, Add, sum, bias);
  }
  out_results[0] = tl_emit_narrowed(call, sum);
}
