/* merge-pads: a Conv or an AveragePool takes over the zeros that a Pad puts around its input. */
#include "ops/families.h"
#include "passes/merging.h"

static bool pads_with_zeros(tl_call *pad) {
  if (tl_attr_choice(pad, "mode", (const char *[]){"constant", "edge", "reflect", "wrap", NULL}))
    return false;
  if (!tl_has_arg(pad, 2)) return tl_attr_float(pad, "value", 0) == 0;
  const tl_tensor *value = tl_constant_of(pad->module, tl_arg_value(pad, 2));
  return value && tl_load_number(value->dtype, value->data, 0).real == 0;
}

/* A pool's own padding must count in its average as the Pad's does, and runtimes want less of it
 * than a window holds, around an axis that is not empty. */
static bool pool_takes(tl_call *pool, const tl_window_axis *axis, tl_expr unpadded, int64_t own,
                       int64_t added) {
  tl_analyzer *analyzer = pool->analyzer;
  return (!own || tl_attr_int(pool, "count_include_pad", 0)) && axis->dilation == 1 &&
         !tl_attr_int(pool, "ceil_mode", 0) &&
         tl_proves(analyzer, tl_lt(analyzer, tl_int(analyzer, 0), unpadded)) &&
         tl_proves(analyzer, tl_lt(analyzer, tl_int(analyzer, own + added), axis->size));
}

/* The window's own padding with the Pad's, if that is all numbers and only on spatial axes. */
static bool joint_pads(tl_call *call, tl_call *pad, int64_t *out_pads) {
  tl_window window = tl_window_of(call);
  int rank = window.count + 2;
  tl_expr amounts[2 * TL_MAX_RANK] = {0};
  tl_pad_amounts(pad, amounts);
  for (int side = 0; side < 2 * rank; side++) {
    int axis = side % rank - window.first_axis;
    bool is_spatial = axis >= 0 && axis < window.count;
    int64_t added, own;
    if (!tl_as_int(call->analyzer, amounts[side], &added)) return false;
    if (added < 0 || added > (is_spatial ? INT16_MAX : 0)) return false;
    if (!is_spatial) continue;
    tl_expr given = side < rank ? window.axes[axis].pad_before : window.axes[axis].pad_after;
    if (!tl_as_int(call->analyzer, given, &own) || own > INT16_MAX) return false;
    tl_expr unpadded = tl_in(pad, 0)->dims[side % rank];
    if (!tl_calls(call, TL_Conv) && !pool_takes(call, &window.axes[axis], unpadded, own, added))
      return false;
    out_pads[side / rank * window.count + axis] = own + added;
  }
  return true;
}

static tl_value merge_pad(tl_rewrite *rewrite) {
  tl_call *call = &rewrite->call, pad = tl_producer(call, 0);
  tl_module *module = call->module;
  int64_t pads[2 * TL_MAX_RANK];
  if (!tl_calls(&pad, TL_Pad) || !pads_with_zeros(&pad) || !joint_pads(call, &pad, pads)) {
    return (tl_value){0};
  }
  tl_op op = tl_with_operand(call, 0, tl_arg_value(&pad, 0));
  tl_set_attr(module, op, tl_ints_attr(module, "pads", pads, 2 * (size_t)(tl_out(call)->rank - 2)));
  if (tl_find_attr(module, op, "auto_pad")) {
    tl_set_attr(module, op, tl_string_attr(module, "auto_pad", "NOTSET"));
  }
  if (!tl_calls(call, TL_Conv))
    tl_set_attr(module, op, tl_int_attr(module, "count_include_pad", 1));
  return tl_place_and_infer(call, op);
}

static tl_merge *merge_for(tl_operator_id id) {
  return id == TL_Conv || id == TL_AveragePool ? merge_pad : NULL;
}

bool tl_merge_pads(tl_module *module, const tl_pass_options *options) {
  tl_run_merges(module, options, merge_for);
  return true;
}
