/* Lowers groups around MatMul and Conv to the tuned kernels of the runtime. The rest of the group
 * becomes the epilogue, which finishes each tile while it is in the cache. See routine.h. */
#include "codegen/loop_passes.h"
#include "codegen/lowering.h"
#include "codegen/weights.h"
#include "ir/regions.h"
#include "ir/storage.h"
#include "ops/families.h"
#include "passes/group_ops.h"
#include "runtime/bits.h"

#include <math.h>
#include <string.h>

enum { MOST_POINTERS = 4, MOST_NUMBERS = 40, MOST_EPILOGUES = 2 };

/* A routine op in the making. */
typedef struct {
  tl_lowering *lowering;
  tl_module *module;
  tl_analyzer *analyzer;
  const tl_group *group;
  size_t pointer_count, number_count, epilogue_count;
  const char *pointer_names[MOST_POINTERS], *number_names[MOST_NUMBERS],
      *epilogue_names[MOST_EPILOGUES];
  tl_value pointers[MOST_POINTERS];
  tl_expr offsets[MOST_POINTERS], numbers[MOST_NUMBERS], extents[MOST_EPILOGUES][3];
  tl_region epilogues[MOST_EPILOGUES];
} routine;

static void set_pointer(routine *self, const char *name, tl_value memory, tl_expr offset) {
  self->pointer_names[self->pointer_count] = name;
  self->pointers[self->pointer_count] = memory;
  self->offsets[self->pointer_count++] = offset;
}

static void set_number(routine *self, const char *name, tl_expr number) {
  if (tl_is_int(self->analyzer, number, 0)) return;
  self->number_names[self->number_count] = name;
  self->numbers[self->number_count++] = number;
}

static void set_entry(routine *self, const char *name, int position, tl_expr number) {
  set_number(self, tl_arena_format(&self->module->arena, "%s[%d]", name, position), number);
}

static void set_packed(routine *self, tl_value constant, const tl_layout *layout) {
  tl_lowering *lowering = self->lowering;
  struct {
    int64_t constant;
    tl_layout layout;
  } key = {constant.index, *layout};
  key.layout.flushes =
      !lowering->options->exact && tl_type_of(self->module, constant)->dtype == TL_F32;
  tl_value packed = {tl_dict_get(&lowering->packed, &key, sizeof key)};
  if (!packed.index) {
    tl_op pack = tl_new_pack(self->module, constant, &key.layout);
    /* Beside its constant it is in scope for every branch. */
    tl_op definer = tl_definer(self->module, constant);
    tl_insert_before(self->module, tl_next(self->module, definer), pack);
    packed = tl_result(self->module, pack, 0);
    tl_dict_put(self->module->context, &lowering->packed, &key, sizeof key, packed.index);
  }
  set_pointer(self, "packed", packed, tl_int(self->analyzer, 0));
}

static void finish(routine *self, const char *family, const char *kernel, size_t scratch,
                   tl_expr products) {
  tl_module *module = self->module;
  tl_expr exprs[3 * MOST_EPILOGUES + MOST_POINTERS + MOST_NUMBERS + 1];
  size_t count = 0;
  for (size_t i = 0; i < 3 * self->epilogue_count; i++)
    exprs[count++] = self->extents[i / 3][i % 3];
  for (size_t i = 0; i < self->pointer_count; i++) exprs[count++] = self->offsets[i];
  for (size_t i = 0; i < self->number_count; i++) exprs[count++] = self->numbers[i];
  exprs[count++] = tl_add(self->analyzer, products, products);
  tl_attr attrs[] = {
      tl_string_attr(module, "kernel", kernel),
      tl_string_attr(module, "family", family),
      tl_strings_attr(module, "pointers", self->pointer_names, self->pointer_count),
      tl_strings_attr(module, "numbers", self->number_names, self->number_count),
      tl_strings_attr(module, "epilogues", self->epilogue_names, self->epilogue_count),
      tl_int_attr(module, "scratch", (int64_t)scratch),
  };
  tl_op op = tl_new_op(module, &(tl_op_parts){TL_OP_ROUTINE, .operand_count = self->pointer_count,
                                              .operands = self->pointers, .expr_count = count,
                                              .exprs = exprs, .attr_count = TL_COUNT(attrs),
                                              .attrs = attrs, .region_count = self->epilogue_count,
                                              .regions = self->epilogues});
  tl_add_step(self->lowering, self->group, op);
}

/* Epilogues. */

typedef struct {
  const char *name;
  tl_value product;              /* the anchor's result, which the tiles hold */
  tl_value bias;                 /* added along the last axis, if any */
  int batch_rank;                /* leading axes that a tile's batch counts; rows cover the rest */
  tl_value result;               /* what to compute */
  const tl_strided *destination; /* NULL for the tile itself */
  bool walks_down;               /* the next tile is usually the one below */
} epilogue;

static tl_region new_tile_region(tl_module *module, tl_dtype dtype, tl_expr *out_params) {
  static const char *const names[TL_TILE_PARAMS] = {"tile", "stride",       "batch",  "first_row",
                                                    "rows", "first_column", "columns"};
  tl_region region = tl_new_region(module);
  tl_value values = tl_add_param(module, region);
  tl_set_name(module, values, names[TL_TILE_VALUES]);
  tl_set_type(module, values, tl_tensor_type(module, dtype, 0, NULL));
  for (int i = TL_TILE_VALUES + 1; i < TL_TILE_PARAMS; i++) {
    out_params[i] = tl_define_int(module, tl_add_param(module, region), names[i]);
  }
  return region;
}

static tl_expr begin_span(tl_builder *at, const char *name, tl_expr first, tl_expr count) {
  return tl_begin_loop(at, name, first, tl_add(at->module->analyzer, first, count));
}

const tl_fact_key tl_ahead_fact = {"ahead", TL_ON_OPS, TL_CONTEXTUAL, tl_print_expr_fact, NULL};

/* A tile is a narrow strip of a wide matrix, which the hardware's prefetcher cannot follow. So each
 * access also asks for its place in the next tile, which arrives while that one is computed. */
static void look_ahead(routine *self, tl_region row_body, tl_expr row, tl_expr rows) {
  enum { WIDEST_TILE = 64 };
  TL_EACH_OP (self->module, row_body, op) {
    tl_opcode code = tl_code(self->module, op);
    tl_expr stride;
    int64_t width;
    if ((code == TL_OP_LOAD || code == TL_OP_STORE) &&
        tl_stride_along(self->module, op, row, &stride) &&
        tl_as_int(self->analyzer, stride, &width) && width > WIDEST_TILE) {
      tl_set_expr_fact(self->module, &tl_ahead_fact, op, tl_mul(self->analyzer, rows, stride));
    }
  }
}

static void add_epilogue(routine *self, epilogue plan) {
  tl_module *module = self->module;
  tl_analyzer *analyzer = self->analyzer;
  const tl_type *type = tl_type_of(module, plan.product);
  int last = type->rank - 1, row_rank = last - plan.batch_rank;
  tl_expr params[TL_TILE_PARAMS], index[TL_MAX_RANK];
  tl_region region = new_tile_region(module, type->dtype, params);
  tl_value tile = tl_param(module, region, TL_TILE_VALUES);
  tl_builder at = tl_build_in(module, region);
  tl_expr row = begin_span(&at, "row", params[TL_TILE_ROW], params[TL_TILE_ROWS]);
  index[last] = begin_span(&at, "column", params[TL_TILE_COLUMN], params[TL_TILE_COLUMNS]);
  tl_unflatten(analyzer, params[TL_TILE_BATCH], type->dims, plan.batch_rank, index);
  tl_unflatten(analyzer, row, type->dims + plan.batch_rank, row_rank, index + plan.batch_rank);

  tl_expr in_tile =
      tl_add(analyzer,
             tl_mul(analyzer, tl_sub(analyzer, row, params[TL_TILE_ROW]), params[TL_TILE_STRIDE]),
             tl_sub(analyzer, index[last], params[TL_TILE_COLUMN]));
  tl_nest nest = {self->lowering, self->group->root, plan.product,
                  .given_element = tl_load(&at, tile, in_tile)};
  if (plan.bias.index) {
    tl_value bias = tl_nest_element(&nest, &at, plan.bias, &index[last]);
    nest.given_element = tl_binary(&at, TL_P_add, nest.given_element, bias);
  }
  tl_value element = tl_nest_element(&nest, &at, plan.result, index);
  tl_nest_free(&nest);
  if (plan.destination) {
    tl_store(&at, plan.destination->memory,
             tl_offset_in(self->lowering, plan.destination, type, index), element);
  } else {
    tl_store(&at, tile, in_tile, element);
  }
  if (plan.walks_down) look_ahead(self, at.frame->region, row, params[TL_TILE_ROWS]);
  tl_end_for(&at);
  tl_end_for(&at);

  tl_expr *extents = self->extents[self->epilogue_count];
  extents[0] = tl_product(analyzer, type->dims, plan.batch_rank);
  extents[1] = tl_product(analyzer, type->dims + plan.batch_rank, row_rank);
  extents[2] = type->dims[last];
  self->epilogue_names[self->epilogue_count] = plan.name;
  self->epilogues[self->epilogue_count++] = region;
}

static tl_expr times_elements(routine *self, const tl_type *type, tl_expr factor) {
  return tl_mul(self->analyzer, tl_product(self->analyzer, type->dims, type->rank), factor);
}

/* For sizing scratch memory. It is INT64_MAX if nothing bounds the size. */
static int64_t most_of(routine *self, tl_expr size) {
  int64_t high = tl_bounds_of(self->analyzer, size).high;
  return high < 0 ? 0 : high;
}

/* The same for the pixels of a result with so many channels. */
static int64_t most_pixels(routine *self, tl_call *call, int64_t channels) {
  int64_t most = most_of(self, times_elements(self, tl_out(call), tl_int(self->analyzer, 1)));
  return most < INT64_MAX && channels ? most / channels : most;
}

/* Matrix products. */

/* Axes of size 1 need no place among the runtime's few batch axes. */
static int count_batch_axes(routine *self, const tl_type *type, int batch_rank) {
  int count = 0;
  for (int axis = 0; axis < batch_rank; axis++)
    count += !tl_is_int(self->analyzer, type->dims[axis], 1);
  return count;
}

static void set_batches(routine *self, const char *name, const tl_type *type, int batch_rank,
                        const tl_expr *values, int64_t otherwise) {
  int position = 0;
  while (position < TL_RT_BATCH_RANK - count_batch_axes(self, type, batch_rank)) {
    set_entry(self, name, position++, tl_int(self->analyzer, otherwise));
  }
  for (int axis = 0; axis < batch_rank; axis++) {
    if (!tl_is_int(self->analyzer, type->dims[axis], 1))
      set_entry(self, name, position++, values[axis]);
  }
}

static const char *member(routine *self, const char *name, const char *part) {
  return tl_arena_format(&self->module->arena, "%s.%s", name, part);
}

/* Describes an operand of a MatMul whose result has `batch_rank` batch axes. */
static void set_matrix(routine *self, const char *name, tl_call *call, size_t input,
                       int batch_rank) {
  tl_analyzer *analyzer = self->analyzer;
  const tl_type *type = tl_in(call, input), *out = tl_out(call);
  int last = type->rank - 1, own_rank = batch_rank && last ? last - 1 : 0;
  tl_strided view = tl_view_of(self->lowering, tl_arg_value(call, input));
  if (input == 0 && !tl_is_int(analyzer, view.strides[last], 1)) {
    view = tl_dense_view_of(self->lowering, tl_arg_value(call, input));
  }
  set_pointer(self, member(self, name, "data"), view.memory, view.offset);
  if (last) set_number(self, member(self, name, "row_stride"), view.strides[last - 1]);
  set_number(self, member(self, name, "column_stride"), view.strides[last]);

  tl_expr ones[TL_MAX_RANK], steps[TL_MAX_RANK], strides[TL_MAX_RANK], repeats[TL_MAX_RANK];
  for (int axis = 0; axis < batch_rank; axis++) ones[axis] = tl_int(analyzer, 1);
  tl_broadcast_index(call, ones, out->dims, batch_rank, type->dims, own_rank, steps);
  for (int axis = 0, own = own_rank - batch_rank; axis < batch_rank; axis++, own++) {
    strides[axis] = own < 0 ? tl_int(analyzer, 0) : tl_mul(analyzer, steps[own], view.strides[own]);
    repeats[axis] = tl_int(analyzer, own < 0 ? 0 : view.repeats[own]);
  }
  set_batches(self, member(self, name, "batch_strides"), out, batch_rank, strides, 0);
  set_batches(self, member(self, name, "batch_repeats"), out, batch_rank, repeats, 0);
}

/* Whether the right operand is one constant matrix. */
static bool can_pack(routine *self, tl_call *call, tl_strided *out_view, tl_layout *out_layout) {
  tl_analyzer *analyzer = self->analyzer;
  const tl_type *type = tl_in(call, 1);
  int rows = type->rank - 2;
  *out_view = tl_view_of(self->lowering, tl_arg_value(call, 1));
  *out_layout = (tl_layout){.kind = TL_LAYOUT_MATRIX};
  return tl_is_stored_once(self->module, out_view->memory) && !count_batch_axes(self, type, rows) &&
         tl_as_int(analyzer, type->dims[rows], &out_layout->rows) &&
         tl_as_int(analyzer, type->dims[rows + 1], &out_layout->columns) &&
         tl_as_int(analyzer, out_view->offset, &out_layout->offset) &&
         tl_as_int(analyzer, out_view->strides[rows], &out_layout->row_stride) &&
         tl_as_int(analyzer, out_view->strides[rows + 1], &out_layout->column_stride);
}

static bool lower_matmul(routine *self, tl_call *call, const tl_strided *destination) {
  const tl_type *a = tl_in(call, 0), *b = tl_in(call, 1), *out = tl_out(call);
  if (b->rank < 2) return false;
  int last = out->rank - 1, batch_rank = last - (a->rank > 1);
  /* With one matrix on the right, all the left ones are rows of one tall matrix. */
  bool is_tall = !count_batch_axes(self, b, b->rank - 2);
  if (is_tall && batch_rank) {
    tl_dense_view_of(self->lowering, tl_arg_value(call, 0));
    batch_rank = 0;
  }
  if (count_batch_axes(self, out, batch_rank) > TL_RT_BATCH_RANK) return false;
  set_batches(self, "batches", out, batch_rank, out->dims, 1);
  tl_expr rows = tl_product(self->analyzer, out->dims + batch_rank, last - batch_rank);
  set_number(self, "m", rows);
  set_number(self, "n", out->dims[last]);
  set_number(self, "k", a->dims[a->rank - 1]);
  set_matrix(self, "a", call, 0, batch_rank);
  tl_strided view;
  tl_layout layout;
  bool of_bits = tl_is_operator(self->module, call->op, TL_BitMatMul);
  bool packed = !of_bits && can_pack(self, call, &view, &layout);
  if (packed) {
    set_packed(self, view.memory, &layout);
  } else {
    set_matrix(self, "b", call, 1, batch_rank);
  }
  add_epilogue(self, (epilogue){"epilogue", tl_result(self->module, call->op, 0),
                                .batch_rank = batch_rank, .result = self->group->root,
                                .destination = destination, .walks_down = true});
  tl_expr products = times_elements(self, out, a->dims[a->rank - 1]);
  if (of_bits) {
    finish(self, "bits", "tl_rt_bits", sizeof(tl_rt_bits_scratch), products);
  } else {
    size_t scratch =
        tl_rt_gemm_scratch(most_of(self, rows), most_of(self, a->dims[a->rank - 1]), packed);
    finish(self, "gemm", "tl_rt_gemm", scratch, products);
  }
  return true;
}

static void lower_attention(routine *self, tl_call *first, tl_call *second,
                            const tl_strided *destination) {
  tl_module *module = self->module;
  const tl_type *q = tl_in(first, 0), *scores = tl_out(first), *out = tl_out(second);
  int batch_rank = out->rank - 2;
  tl_expr key_size = q->dims[q->rank - 1], value_size = out->dims[out->rank - 1];
  set_batches(self, "batches", out, batch_rank, out->dims, 1);
  set_number(self, "queries", scores->dims[batch_rank]);
  set_number(self, "keys", scores->dims[batch_rank + 1]);
  set_number(self, "key_size", key_size);
  set_number(self, "value_size", value_size);
  set_matrix(self, "q", first, 0, batch_rank);
  set_matrix(self, "k", first, 1, batch_rank);
  set_matrix(self, "v", second, 1, batch_rank);
  tl_value product = tl_result(module, first->op, 0);
  tl_value weights = tl_arg_value(second, 0), plain = tl_before_clearing_nan(module, weights);
  set_number(self, "clears_nan", tl_int(self->analyzer, !tl_same_value(plain, weights)));
  tl_value masked = tl_softmax_input(module, plain);
  if (!tl_same_value(masked, product)) {
    add_epilogue(self, (epilogue){"scores", product, .batch_rank = batch_rank, .result = masked});
  }
  add_epilogue(self,
               (epilogue){"epilogue", tl_result(module, second->op, 0), .batch_rank = batch_rank,
                          .result = self->group->root, .destination = destination});
  size_t scratch = tl_rt_attention_scratch(most_of(self, scores->dims[batch_rank]),
                                           most_of(self, scores->dims[batch_rank + 1]),
                                           tl_known_int(first, key_size, "a head's size"),
                                           tl_known_int(second, value_size, "a head's size"));
  finish(self, "attention", "tl_rt_attention", scratch,
         times_elements(self, scores, tl_add(self->analyzer, key_size, value_size)));
}

/* Convolutions. One spatial axis counts as an image one pixel high. */

static void set_window_axis(routine *self, tl_rt_filter *filter, int position,
                            const tl_window_axis *axis) {
  tl_analyzer *analyzer = self->analyzer;
  tl_as_int(analyzer, tl_simplify(analyzer, axis->size), &filter->size[position]);
  filter->strides[position] = axis->stride;
  filter->dilations[position] = axis->dilation;
  set_entry(self, "filter.size", position, axis->size);
  set_entry(self, "filter.strides", position, tl_int(analyzer, axis->stride));
  set_entry(self, "filter.dilations", position, tl_int(analyzer, axis->dilation));
  set_entry(self, "in_size", position, axis->in);
  set_entry(self, "out_size", position, axis->out);
  set_entry(self, "pads", position, axis->pad_before);
}

static void set_channels(routine *self, const tl_rt_filter *filter) {
  set_number(self, "filter.in_channels", tl_int(self->analyzer, filter->in_channels));
  set_number(self, "filter.out_channels", tl_int(self->analyzer, filter->out_channels));
  set_number(self, "filter.groups", tl_int(self->analyzer, filter->groups));
}

static tl_window_axis pointwise_axis(tl_analyzer *analyzer, tl_expr size) {
  tl_expr zero = tl_int(analyzer, 0);
  return (tl_window_axis){size, size, tl_int(analyzer, 1), zero, zero, 1, 1};
}

/* Sets the sizes, if the filter is a constant and the kernels have its axes. */
static bool set_conv_sizes(routine *self, tl_call *call, tl_rt_filter *out_filter) {
  tl_analyzer *analyzer = self->analyzer;
  const tl_tensor *weights = tl_constant_of(self->module, tl_arg_value(call, 1));
  tl_window window = tl_window_of(call);
  if (!weights || !tl_element_count(weights) || window.count > 2 || window.first_axis != 1)
    return false;
  int64_t groups = tl_attr_int(call, "group", 1);
  *out_filter = (tl_rt_filter){weights->shape[1] * groups, weights->shape[0], .groups = groups};
  tl_window_axis flat = pointwise_axis(analyzer, tl_int(analyzer, 1));
  /* An image that is one pixel wide lies in memory like one that is one pixel high. */
  const tl_window_axis *last = &window.axes[1];
  bool is_line = window.count == 1 ||
                 (tl_is_int(analyzer, last->in, 1) && tl_is_int(analyzer, last->out, 1) &&
                  tl_is_int(analyzer, last->size, 1) && tl_is_int(analyzer, last->pad_before, 0));
  set_window_axis(self, out_filter, 0, is_line ? &flat : &window.axes[0]);
  set_window_axis(self, out_filter, 1, &window.axes[!is_line]);
  set_channels(self, out_filter);
  set_number(self, "batch", tl_out(call)->dims[0]);
  return true;
}

static int64_t depth_of(const tl_rt_filter *filter) {
  return filter->size[0] * filter->size[1] * filter->in_channels / filter->groups;
}

/* Winograd's sums of taps would make NaNs of an infinite one, and could overflow. */
static bool has_huge_taps(const tl_tensor *filter) {
  bool found = false;
  for (int64_t i = 0, count = tl_element_count(filter); i < count; i++) {
    float tap;
    memcpy(&tap, (const char *)filter->data + i * (int64_t)sizeof tap, sizeof tap);
    found |= !(fabsf(tap) <= 0x1p100f);
  }
  return found;
}

static bool lower_conv(routine *self, tl_call *call, const tl_strided *destination) {
  static const char *const kernels[] = {[TL_RT_DIRECT] = "tl_rt_conv_direct",
                                        [TL_RT_WINOGRAD] = "tl_rt_conv_winograd",
                                        [TL_RT_DEPTHWISE] = "tl_rt_conv_depthwise",
                                        [TL_RT_NARROW] = "tl_rt_conv_narrow"};
  tl_layout layout = {0};
  if (!set_conv_sizes(self, call, &layout.filter)) return false;
  tl_rt_conv_method method = tl_rt_conv_choose(&layout.filter, self->lowering->options->exact);
  if (method == TL_RT_WINOGRAD &&
      has_huge_taps(tl_constant_of(self->module, tl_arg_value(call, 1))))
    method = TL_RT_DIRECT;
  layout.kind = method;
  tl_strided input = tl_dense_view_of(self->lowering, tl_arg_value(call, 0));
  set_pointer(self, "input", input.memory, input.offset);
  set_packed(self, tl_arg_value(call, 1), &layout);
  add_epilogue(self, (epilogue){"epilogue", tl_result(self->module, call->op, 0),
                                tl_arg_value(call, 2), .result = self->group->root,
                                .destination = destination, .walks_down = method == TL_RT_DIRECT});
  tl_expr taps = tl_int(self->analyzer, depth_of(&layout.filter));
  int64_t pixels = most_pixels(self, call, layout.filter.out_channels);
  finish(self, "conv", kernels[method], tl_rt_conv_scratch(method, &layout.filter, pixels),
         times_elements(self, tl_out(call), taps));
  return true;
}

/* Products of bytes. A matrix is one line of pixels. */

static bool set_matrix_sizes(routine *self, tl_call *call, tl_strided *out_weights,
                             tl_layout *out_layout) {
  tl_analyzer *analyzer = self->analyzer;
  if (!can_pack(self, call, out_weights, out_layout) || !out_layout->rows || !out_layout->columns)
    return false;
  out_layout->filter = (tl_rt_filter){out_layout->rows, out_layout->columns, .groups = 1};
  tl_expr sizes[] = {tl_int(analyzer, 1),
                     tl_product(analyzer, tl_out(call)->dims, tl_out(call)->rank - 1)};
  for (int i = 0; i < 2; i++) {
    tl_window_axis axis = pointwise_axis(analyzer, sizes[i]);
    set_window_axis(self, &out_layout->filter, i, &axis);
  }
  set_channels(self, &out_layout->filter);
  set_number(self, "batch", sizes[0]);
  return true;
}

static void set_dense(routine *self, const char *name, tl_value value) {
  tl_strided view = tl_dense_view_of(self->lowering, value);
  set_pointer(self, name, view.memory, view.offset);
}

static void set_zero_points(routine *self, tl_call *call) {
  size_t last = tl_arg_count(call) - 1;
  int shift = tl_weight_shift(tl_in(call, 1)->dtype);
  const tl_tensor *zeros = tl_constant_of(self->module, tl_arg_value(call, last));
  bool are_needed = !zeros;
  for (int64_t i = 0; zeros && i < tl_element_count(zeros); i++)
    are_needed |= tl_load_number(TL_I32, zeros->data, i).integer != shift;
  set_dense(self, "input_zero", tl_arg_value(call, last - 1));
  if (are_needed) set_dense(self, "weight_zeros", tl_arg_value(call, last));
  set_number(self, "weight_shift", tl_int(self->analyzer, shift));
}

static bool lower_bytes(routine *self, tl_call *call, const tl_strided *destination) {
  bool is_conv = tl_is_operator(self->module, call->op, TL_ByteConv);
  tl_strided weights = {.memory = tl_arg_value(call, 1)};
  tl_layout layout = {.row_stride = 1};
  if (is_conv
          ? !tl_has_wide_groups(call, tl_in(call, 1)) || !set_conv_sizes(self, call, &layout.filter)
          : !set_matrix_sizes(self, call, &weights, &layout))
    return false;
  if (is_conv) layout.column_stride = depth_of(&layout.filter);
  layout.kind = TL_LAYOUT_BYTES;
  set_dense(self, "input", tl_arg_value(call, 0));
  set_number(self, "is_signed", tl_int(self->analyzer, tl_in(call, 0)->dtype == TL_I8));
  set_packed(self, weights.memory, &layout);
  set_zero_points(self, call);
  add_epilogue(self, (epilogue){"epilogue", tl_result(self->module, call->op, 0),
                                is_conv ? tl_arg_value(call, 2) : (tl_value){0},
                                .result = self->group->root, .destination = destination,
                                .walks_down = true});
  int64_t pixels = most_pixels(self, call, layout.filter.out_channels);
  finish(self, "bytes", "tl_rt_bytes", tl_rt_bytes_scratch(&layout.filter, pixels),
         times_elements(self, tl_out(call), tl_int(self->analyzer, depth_of(&layout.filter))));
  return true;
}

bool tl_lower_to_routine(tl_lowering *self, const tl_group *group, const tl_strided *destination) {
  tl_module *module = self->module;
  tl_call anchors[2];
  size_t count = 0;
  for (size_t i = 0; i < group->ops.count; i++) {
    tl_call call = tl_call_of(module, group->ops.items[i]);
    if (call.row->fusion == TL_ANCHOR) anchors[count++] = call;
  }
  if (!count) return false;
  routine made = {.lowering = self, .module = module, .analyzer = self->analyzer, .group = group};
  if (tl_is_operator(module, anchors[0].op, TL_ByteConv) ||
      tl_is_operator(module, anchors[0].op, TL_ByteMatMul))
    return lower_bytes(&made, &anchors[0], destination);
  if (tl_is_operator(module, anchors[0].op, TL_BitMatMul))
    return lower_matmul(&made, &anchors[0], destination);
  if (tl_out(&anchors[0])->dtype != TL_F32) return false;
  if (count == 2) {
    lower_attention(&made, &anchors[0], &anchors[1], destination);
    return true;
  }
  if (tl_is_operator(module, anchors[0].op, TL_Conv))
    return lower_conv(&made, &anchors[0], destination);
  return tl_is_operator(module, anchors[0].op, TL_MatMul) &&
         lower_matmul(&made, &anchors[0], destination);
}
