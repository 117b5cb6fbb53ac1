/* stack-frames: turns a channels-last convolution over three axes into one over two, which the
 * tuned kernels take. The frames under each window along the first axis are copied side by side, as
 * the channels of one image. */
#include "ops/families.h"
#include "passes/forward_rewrite.h"
#include "passes/passes.h"

/* [batch, frames, height, width, channels] becomes [batch * windows, height, width, taps *
 * channels]. */
static tl_value stacked_input(tl_call *call, const tl_window_axis *axis) {
  tl_analyzer *analyzer = call->analyzer;
  const tl_expr *in = tl_in(call, 0)->dims;
  tl_value x = tl_emit_pad(call, tl_arg_value(call, 0), 1, axis->pad_before, axis->pad_after, 0);
  if (!tl_is_int(analyzer, axis->size, 1) || axis->stride > 1) {
    tl_value starts =
        tl_emit_with(call, TL_Mul, tl_emit_positions(call, axis->out, 1), (double)axis->stride);
    tl_value taps =
        tl_emit_with(call, TL_Mul, tl_emit_positions(call, axis->size, 0), (double)axis->dilation);
    x = tl_emit_along(call, TL_Gather, x, TL_EMIT(call, Add, starts, taps), 1);
    x = tl_emit_transpose(call, x, (int64_t[]){0, 1, 3, 4, 2, 5});
  }
  tl_expr dims[] = {tl_mul(analyzer, in[0], axis->out), in[2], in[3],
                    tl_mul(analyzer, axis->size, in[4])};
  return tl_emit_reshape(call, x, dims, TL_COUNT(dims));
}

static tl_value stacked_filter(tl_call *call) {
  const tl_expr *own = tl_in(call, 1)->dims;
  tl_expr dims[] = {own[0], tl_mul(call->analyzer, own[2], own[1]), own[3], own[4]};
  return tl_emit_reshape(call, tl_emit_swap(call, tl_arg_value(call, 1), 1, 2), dims,
                         TL_COUNT(dims));
}

/* A list with an entry for each axis, or two, without those for the first. */
static tl_attr without_frames(tl_call *call, const char *name, int count, int64_t otherwise) {
  int64_t entries[4];
  size_t kept = 0;
  for (int i = 0; i < count; i++) {
    if (i % 3) entries[kept++] = tl_window_entry(call, name, i, count, otherwise);
  }
  return tl_ints_attr(call->module, name, entries, kept);
}

static tl_pending stack(tl_rewrite *rewrite) {
  tl_call *call = &rewrite->call;
  tl_module *module = call->module;
  const tl_type *out = tl_out(call);
  if (out->rank != 5 || out->dtype != TL_F32 || !tl_attr_int(call, "channels_last", 0) ||
      tl_attr_int(call, "group", 1) != 1) {
    return (tl_pending){0};
  }
  tl_window window = tl_window_of(call);
  tl_value x = stacked_input(call, &window.axes[0]), filter = stacked_filter(call);
  tl_attr padding = tl_auto_pad(call) == TL_PADS_GIVEN
                        ? without_frames(call, "pads", 6, 0)
                        : *tl_find_attr(module, call->op, "auto_pad");
  tl_attr strides = without_frames(call, "strides", 3, 1);
  tl_attr dilations = without_frames(call, "dilations", 3, 1);
  tl_attr layout = tl_int_attr(module, "channels_last", 1);
  tl_value images = tl_emit(call, TL_Conv,
                            (tl_op_parts){TL_OPERANDS(x, filter, tl_arg_value(call, 2)),
                                          TL_ATTRS(padding, strides, dilations, layout)});
  return (tl_pending){.value = tl_emit_reshape(call, images, out->dims, out->rank)};
}

bool tl_stack_frames(tl_module *module, const tl_pass_options *options) {
  (void)options;
  static const tl_rewrite_rule rule = {stack};
  tl_offer_rule(module, TL_Conv, "stack-frames", &rule);
  tl_rewrite_forward(module, "stack-frames", NULL, NULL);
  return true;
}
