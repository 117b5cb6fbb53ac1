#include "onnx/inputs.h"

#include "ir/regions.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

static bool fail_on_input(tl_context *context, const char *name) {
  return tl_fail(context, "input '%s': %s", name, tl_context_error(context));
}

bool tl_input_dtype(tl_context *context, const tl_onnx_value *input, tl_dtype *out_dtype) {
  if (!input->kind) return tl_fail(context, "it has no type");
  if (strcmp(input->kind, "tensor") != 0) {
    return tl_fail(context, "unsupported kind of value: %s", input->kind);
  }
  return tl_onnx_dtype(context, input->elem_type, out_dtype);
}

bool tl_names_a_size(const char *param) {
  return *param && strcmp(param, "?") != 0 && strcmp(param, "None") != 0 &&
         !(*param == '-' && strtol(param, NULL, 10) < 0);
}

/* Extents: one for each distinct name of a dimension, and one for each other axis. */

static tl_onnx_extent *named_extent(const tl_onnx_inputs *in, const char *name) {
  uint32_t number = tl_dict_get(&in->extent_by_name, name, strlen(name));
  return number ? &in->extents.items[number - 1] : NULL;
}

static uint64_t axis_key(const tl_onnx_inputs *in, const tl_onnx_value *input, size_t axis) {
  return tl_pair_key((uint32_t)(input - in->file->model.graph.inputs.items), (uint32_t)axis);
}

static tl_onnx_extent *extent_of(const tl_onnx_inputs *in, const tl_onnx_value *input,
                                 size_t axis) {
  return &in->extents.items[tl_map_get(&in->extent_by_axis, axis_key(in, input, axis)) - 1];
}

/* A spelling that an assumption can use. */
static char *as_identifier(tl_arena *arena, const char *name) {
  char *plain = tl_arena_format(arena, "%s%s", *name >= '0' && *name <= '9' ? "_" : "", name);
  for (char *at = plain; *at; at++) {
    bool is_letter = (*at | 0x20) >= 'a' && (*at | 0x20) <= 'z';
    if (!is_letter && (*at < '0' || *at > '9')) *at = '_';
  }
  return plain;
}

static const char *fresh_name(tl_onnx_inputs *in, const char *input, size_t axis) {
  tl_arena *arena = &in->module->arena;
  const char *name = tl_arena_format(arena, "%s_%zu", as_identifier(arena, input), axis);
  while (named_extent(in, name) || tl_find_symbol(in->plan, name)) {
    name = tl_arena_format(arena, "%s_%zu", name, in->extents.count);
  }
  return name;
}

static void add_extent(tl_onnx_inputs *in, const tl_onnx_value *input, size_t axis) {
  tl_context *context = in->module->context;
  tl_onnx_dim dim = input->dims.items[axis];
  const char *name = dim.value >= 0 ? "" : dim.param;
  uint32_t number = tl_dict_get(&in->extent_by_name, name, strlen(name));
  if (!number) {
    TL_PUSH(context, &in->extents, (tl_onnx_extent){name, dim.value, {0}});
    number = (uint32_t)in->extents.count;
  }
  tl_map_put(context, &in->extent_by_axis, axis_key(in, input, axis), number);
  if (tl_names_a_size(name)) tl_dict_put(context, &in->extent_by_name, name, strlen(name), number);
}

/* This comes after all the model's own names are known, so that it cannot take one of them. */
static void name_extent(tl_onnx_inputs *in, const tl_onnx_value *input, size_t axis) {
  tl_onnx_extent *extent = extent_of(in, input, axis);
  if (extent->size >= 0) return;
  if (!named_extent(in, extent->name)) extent->name = fresh_name(in, input->name, axis);
  const char *spellings[] = {extent->name, as_identifier(&in->module->arena, extent->name)};
  for (size_t i = 0; i < TL_COUNT(spellings); i++) {
    if (named_extent(in, spellings[i])) continue;
    tl_dict_put(in->module->context, &in->extent_by_name, spellings[i], strlen(spellings[i]),
                (uint32_t)(extent - in->extents.items) + 1);
  }
}

static void for_each_axis(tl_onnx_inputs *in,
                          void (*visit)(tl_onnx_inputs *, const tl_onnx_value *, size_t)) {
  const tl_onnx_graph *graph = &in->file->model.graph;
  for (size_t i = 0; i < graph->inputs.count; i++) {
    const tl_onnx_value *input = &graph->inputs.items[i];
    for (size_t axis = 0; axis < input->dims.count; axis++) visit(in, input, axis);
  }
}

/* The user's choices. */

static bool fix_extent(tl_context *context, tl_onnx_extent *extent, int64_t size) {
  if (extent->size >= 0 && extent->size != size) {
    return tl_fail(context, "its size is %" PRId64 ", so it cannot be %" PRId64, extent->size,
                   size);
  }
  extent->size = size;
  return true;
}

/* The extent that INPUT:AXIS names, or NULL. */
static tl_onnx_extent *positioned_extent(tl_onnx_inputs *in, const char *name) {
  const char *colon = strrchr(name, ':');
  if (!colon || !colon[1] || colon[1 + strspn(colon + 1, "0123456789")]) return NULL;
  const tl_onnx_symbol *symbol =
      tl_find_symbol(in->plan, tl_arena_string(&in->module->arena, name, (size_t)(colon - name)));
  unsigned long axis = strtoul(colon + 1, NULL, 10);
  if (!symbol || !symbol->input || axis >= symbol->input->dims.count) return NULL;
  return extent_of(in, symbol->input, axis);
}

static bool fix_dim(tl_onnx_inputs *in, tl_fixed_dim dim) {
  tl_context *context = in->module->context;
  tl_onnx_extent *extent = named_extent(in, dim.name);
  if (!extent) extent = positioned_extent(in, dim.name);
  if (extent) {
    return fix_extent(context, extent, dim.size) ||
           tl_fail(context, "dimension '%s': %s", dim.name, tl_context_error(context));
  }
  tl_text known = {.context = context};
  for (size_t i = 0; i < in->extents.count; i++) {
    const char *name = in->extents.items[i].name;
    if (*name) tl_text_format(&known, "%s'%s'", known.count ? ", " : "; there are ", name);
  }
  return tl_fail(context, "no input has a dimension '%s'%s", dim.name,
                 tl_text_finish(&known, &in->module->arena));
}

static bool fix_input(tl_onnx_inputs *in, const tl_array *constant) {
  tl_context *context = in->module->context;
  tl_onnx_symbol *symbol = tl_find_symbol(in->plan, constant->name);
  const tl_onnx_value *input = symbol->input;
  const tl_tensor *tensor = symbol->fixed = &constant->tensor;
  tl_dtype dtype = 0;
  if (!tl_input_dtype(context, input, &dtype)) return false;
  if (dtype != tensor->dtype) {
    return tl_fail(context, "the element type must be %s, not %s", tl_dtype_of(dtype)->name,
                   tl_dtype_of(tensor->dtype)->name);
  }
  if (input->has_shape && input->dims.count != (size_t)tensor->rank) {
    return tl_fail(context, "the rank must be %zu, not %d", input->dims.count, tensor->rank);
  }
  for (size_t axis = 0; axis < input->dims.count; axis++) {
    if (!fix_extent(context, extent_of(in, input, axis), tensor->shape[axis])) {
      return tl_fail(context, "axis %zu: %s", axis, tl_context_error(context));
    }
  }
  return true;
}

static bool apply_options(tl_onnx_inputs *in) {
  const tl_import_options *options = in->options;
  for (size_t i = 0; i < options->dims.count; i++) {
    if (!fix_dim(in, options->dims.items[i])) return false;
  }
  for (size_t i = 0; i < options->constants.count; i++) {
    const tl_array *constant = &options->constants.items[i];
    if (!fix_input(in, constant)) return fail_on_input(in->module->context, constant->name);
  }
  for (size_t i = 0; i < options->overridden.count; i++) {
    tl_find_symbol(in->plan, options->overridden.items[i])->is_overridden = true;
  }
  for (size_t i = 0; i < in->extents.count; i++) {
    tl_onnx_extent *extent = &in->extents.items[i];
    if (extent->size >= 0) extent->expr = tl_int(in->module->analyzer, extent->size);
  }
  return true;
}

/* Parameters. */

static bool is_parameter(const tl_onnx_inputs *in, const tl_onnx_symbol *symbol) {
  if (!symbol->input || symbol->fixed) return false;
  if (in->options->outputs.count && !symbol->is_used) return false;
  /* Before IR version 4 every initializer had to be listed as an input, and was no default. */
  return !symbol->initializer ||
         (in->file->model.ir_version >= 4 && (symbol->is_overridden || in->options->keep_defaults));
}

/* Adds a parameter for each dimension that is new. NULL on failure. */
static const tl_type *input_type(tl_onnx_inputs *in, const tl_onnx_value *input, tl_region body) {
  tl_module *module = in->module;
  tl_dtype dtype = 0;
  if (!tl_input_dtype(module->context, input, &dtype)) return NULL;
  if (!tl_onnx_rank(module->context, input->dims.count)) return NULL;
  if (!input->has_shape) {
    tl_fail(module->context,
            "an unknown rank is unsupported; give its shape with --overwrite-input-shape");
    return NULL;
  }
  tl_expr dims[TL_MAX_RANK];
  int64_t least[TL_MAX_RANK];
  for (size_t axis = 0; axis < input->dims.count; axis++) {
    tl_onnx_extent *extent = extent_of(in, input, axis);
    if (!extent->expr.index) {
      extent->expr = tl_define_int(module, tl_add_param(module, body), extent->name);
      in->dim_count++;
    }
    dims[axis] = extent->expr;
    least[axis] = extent->size < 0 ? 0 : extent->size;
  }
  size_t bytes;
  if (!tl_checked_size(dtype, (int)input->dims.count, least, &bytes)) {
    tl_fail(module->context, "its size overflows");
    return NULL;
  }
  return tl_tensor_type(module, dtype, (int)input->dims.count, dims);
}

bool tl_add_parameters(tl_onnx_inputs *in, tl_region body) {
  tl_module *module = in->module;
  for_each_axis(in, add_extent);
  for_each_axis(in, name_extent);
  if (!apply_options(in)) return false;
  /* The inputs are the first symbols. */
  tl_onnx_symbol *symbols = in->plan->symbols.items;
  size_t count = in->file->model.graph.inputs.count;
  const tl_type **types = TL_NEW(&module->arena, const tl_type *, count);
  for (size_t i = 0; i < count; i++) {
    if (!is_parameter(in, &symbols[i])) continue;
    types[i] = input_type(in, symbols[i].input, body);
    if (!types[i] && in->options->purpose != TL_TO_RUN &&
        strstr(tl_context_error(module->context), "unsupported")) {
      types[i] = tl_foreign_type(module, 0);
    }
    if (!types[i]) return fail_on_input(module->context, symbols[i].name);
  }
  for (size_t i = 0; i < count; i++) {
    if (!types[i]) continue;
    symbols[i].value = tl_add_param(module, body);
    tl_set_name(module, symbols[i].value, symbols[i].name);
    tl_set_type(module, symbols[i].value, types[i]);
  }
  return true;
}

static tl_expr look_up_dim(void *user, const char *name) {
  const tl_onnx_extent *extent = named_extent(user, name);
  return extent ? extent->expr : (tl_expr){0};
}

static bool add_assumption(tl_onnx_inputs *in, tl_op def, const char *text) {
  tl_module *module = in->module;
  tl_expr condition;
  if (!tl_parse_expr(module->analyzer, text, look_up_dim, in, &condition)) return false;
  if (!tl_is_condition(module->analyzer, condition)) {
    return tl_fail(module->context, "it is a number, not a condition");
  }
  tl_enter_region(module, tl_body(module, def));
  tl_truth truth = tl_decide(module->analyzer, condition);
  tl_leave_scope(module->analyzer);
  if (truth == TL_FALSE) return tl_fail(module->context, "it can never hold");
  if (truth == TL_UNKNOWN) tl_add_condition(module, def, condition, "assumed by the user");
  return true;
}

bool tl_add_assumptions(tl_onnx_inputs *in, tl_op def) {
  tl_context *context = in->module->context;
  for (size_t i = 0; i < in->options->assumptions.count; i++) {
    const char *text = in->options->assumptions.items[i];
    if (!add_assumption(in, def, text)) {
      return tl_fail(context, "assumption '%s': %s", text, tl_context_error(context));
    }
  }
  return true;
}

void tl_free_inputs(tl_onnx_inputs *in) {
  TL_LIST_FREE(in->module->context, &in->extents);
  tl_dict_free(in->module->context, &in->extent_by_name);
  tl_map_free(in->module->context, &in->extent_by_axis);
}
