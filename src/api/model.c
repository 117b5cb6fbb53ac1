/* Loads and specialises a model. */
#include "api/model.h"

#include "analysis/shapes.h"
#include "api/arrays.h"
#include "api/bind.h"
#include "api/interface.h"
#include "api/library.h"
#include "api/module.h"
#include "base/hash.h"
#include "ir/function.h"
#include "onnx/inputs.h"
#include "passes/entry.h"
#include "text/parse.h"

#include <string.h>
#include <strings.h>

static void add_input_name(tl_model *model, const char *name) {
  TL_PUSH(model->context, &model->input_names, name);
  tl_dict_put(model->context, &model->input_by_name, name, strlen(name),
              (uint32_t)model->input_names.count);
}

static tl_model *new_model(tl_context *context, const char *path, tl_onnx_file *file,
                           const tl_bytes *text) {
  tl_model *model = tl_alloc(context, 1, sizeof *model);
  *model = (tl_model){context, {.context = context}, .file = file, .text = text};
  model->path = tl_arena_string(&model->arena, path, strlen(path));
  for (size_t i = 0; file && i < file->model.graph.inputs.count; i++) {
    add_input_name(model, file->model.graph.inputs.items[i].name);
  }
  return model;
}

static bool load_library(tl_context *context, const char *path, tl_model **out_model) {
  tl_library *library = tl_open_library(context, path);
  if (!library) return false;
  *out_model = new_model(context, path, NULL, NULL);
  (*out_model)->library = library;
  return true;
}

static bool load(tl_context *context, const char *path, tl_model **out_model) {
  if (tl_names_a_library(path)) return load_library(context, path, out_model);
  const char *dot = strrchr(path, '.');
  bool is_text = dot && !strcasecmp(dot, ".tl");
  const tl_bytes *text = is_text ? tl_map_file(context, path) : NULL;
  tl_onnx_file *file = is_text ? NULL : tl_open_onnx(context, path);
  if (!file && !text) return false;
  *out_model = new_model(context, path, file, text);
  return true;
}

tl_status tl_model_load(tl_context *context, const char *path, tl_model **out_model) {
  *out_model = NULL;
  TL_ENTER(context);
  return TL_LEAVE(context, load(context, path, out_model));
}

tl_status tl_model_load_bytes(tl_context *context, const void *data, size_t size,
                              tl_model **out_model) {
  *out_model = NULL;
  TL_ENTER(context);
  tl_onnx_file *file = tl_copy_onnx(context, (tl_bytes){data, size});
  if (file) *out_model = new_model(context, file->path, file, NULL);
  return TL_LEAVE(context, file != NULL);
}

bool tl_fail_in_model(const tl_model *model) {
  const char *message = tl_context_error(model->context);
  size_t length = strlen(model->path);
  if (!strncmp(message, model->path, length) && message[length] == ':') return false;
  return tl_fail(model->context, "%s: %s", model->path, message);
}

tl_module *tl_typed_module(tl_model *model) {
  if (model->module) return model->module;
  model->module = tl_module_of(model, (tl_infer_options){.must_run = true});
  if (model->module) tl_sharpen_contract(model->module);
  return model->module;
}

tl_module *tl_runnable_module(tl_model *model) {
  if (model->runnable) return model->runnable;
  tl_module *module = tl_typed_module(model);
  model->module = NULL;
  if (!module) return NULL;
  if (!tl_specialise(module) || !tl_make_entry(module)) {
    tl_fail_in_model(model);
    return NULL;
  }
  return model->runnable = module;
}

tl_module *tl_take_module(tl_model *model) {
  tl_module *module = tl_runnable_module(model);
  model->runnable = NULL;
  return module;
}

bool tl_has_source(const tl_model *model) {
  return !model->library ||
         tl_fail(model->context, "%s: it is compiled already, and can only be run as it is",
                 model->path);
}

bool tl_is_onnx_model(const tl_model *model) {
  if (!tl_has_source(model)) return false;
  return model->file || tl_fail(model->context, "writing a .tl program as ONNX is unsupported");
}

bool tl_fail_on_unknown_input(tl_context *context, const char *name, const char *const *names,
                              size_t count) {
  enum { MOST_LISTED = 16 };
  tl_text known = {.context = context};
  for (size_t i = 0; i < count && i < MOST_LISTED; i++) {
    tl_text_format(&known, "%s'%s'", i ? ", " : "", names[i]);
  }
  if (count > MOST_LISTED) tl_text_add(&known, " and more");
  tl_fail(context, "unknown input '%s'; the model has %s", name, count ? known.items : "none");
  tl_text_free(&known);
  return false;
}

bool tl_find_input(const tl_model *model, const char *name, size_t *out_position) {
  uint32_t number = tl_dict_get(&model->input_by_name, name, strlen(name));
  *out_position = number - 1;
  return number || tl_fail_on_unknown_input(model->context, name, model->input_names.items,
                                            model->input_names.count);
}

static bool fail_on_input(const tl_model *model, const char *name) {
  return tl_fail(model->context, "input '%s': %s", name, tl_context_error(model->context));
}

/* Notes a choice for the cache's key, drops the IR that it outdates, and copies its text. */
static const char *choose(tl_model *model, const char *kind, const char *text) {
  model->options_hash = tl_hash_bytes(model->options_hash, kind, strlen(kind));
  model->options_hash = tl_hash_bytes(model->options_hash, text, strlen(text));
  model->module = model->described = model->runnable = NULL;
  return tl_arena_string(&model->arena, text, strlen(text));
}

tl_status tl_model_fix_dim(tl_model *model, const char *name, int64_t size) {
  TL_ENTER(model->context);
  bool ok = tl_has_source(model) &&
            (size >= 0 || tl_fail(model->context, "dimension '%s' cannot be negative", name));
  if (ok) {
    TL_PUSH(model->context, &model->options.dims, (tl_fixed_dim){choose(model, "dim", name), size});
    model->options_hash = tl_hash_word(model->options_hash, (uint64_t)size);
  }
  return TL_LEAVE(model->context, ok);
}

/* NULL, with a message, unless exactly one has no default. */
static const char *only_input(const tl_model *model) {
  const tl_onnx_graph *graph = &model->file->model.graph;
  bool *has_default = tl_alloc(model->context, graph->inputs.count + 1, sizeof(bool));
  for (size_t i = 0; i < graph->initializers.count; i++) {
    const char *name = graph->initializers.items[i].name;
    has_default[tl_dict_get(&model->input_by_name, name, strlen(name))] = true;
  }
  const char *name = NULL;
  size_t count = 0;
  for (size_t i = 0; i < graph->inputs.count; i++) {
    if (has_default[i + 1]) continue;
    name = graph->inputs.items[i].name;
    count++;
  }
  tl_free(model->context, has_default);
  if (count == 1) return name;
  tl_fail(model->context, "the model has %zu inputs, so a shape needs the name of one", count);
  return NULL;
}

/* Dimensions with equal names have equal sizes, so all of them get this one. */
static void overwrite_dim(tl_onnx_graph *graph, tl_onnx_dim *dim, int64_t size) {
  const char *name = dim->value < 0 && tl_names_a_size(dim->param) ? dim->param : NULL;
  *dim = (tl_onnx_dim){size, ""};
  for (size_t i = 0; name && i < graph->inputs.count; i++) {
    tl_onnx_value *input = &graph->inputs.items[i];
    for (size_t axis = 0; axis < input->dims.count; axis++) {
      if (strcmp(input->dims.items[axis].param, name) != 0) continue;
      input->dims.items[axis] = *dim;
      input->is_overwritten = true;
    }
  }
}

static bool set_shape(tl_model *model, const char *name, const int64_t *shape, size_t rank) {
  tl_context *context = model->context;
  size_t position;
  if (!model->file) return tl_fail(context, "only an ONNX model's shapes can be overwritten");
  if (!name) name = only_input(model);
  if (!name || !tl_find_input(model, name, &position)) return false;
  tl_onnx_graph *graph = &model->file->model.graph;
  tl_onnx_value *input = &graph->inputs.items[position];
  if (input->has_shape && input->dims.count != rank) {
    return tl_fail(context, "input '%s': it has %zu axes, not %zu", name, input->dims.count, rank);
  }
  while (input->dims.count < rank) TL_PUSH(context, &input->dims, (tl_onnx_dim){-1, ""});
  input->has_shape = input->is_overwritten = true;
  for (size_t axis = 0; axis < rank; axis++) {
    if (shape[axis] >= 0) overwrite_dim(graph, &input->dims.items[axis], shape[axis]);
  }
  choose(model, "shape", name);
  model->options_hash = tl_hash_bytes(model->options_hash, shape, rank * sizeof *shape);
  return true;
}

bool tl_take_ranks(tl_model *model, const tl_array *inputs, size_t count) {
  int64_t open[TL_MAX_RANK];
  for (size_t axis = 0; axis < TL_MAX_RANK; axis++) open[axis] = -1;
  for (size_t i = 0; model->file && i < count; i++) {
    const char *name = inputs[i].name;
    uint32_t found = name ? tl_dict_get(&model->input_by_name, name, strlen(name)) : 0;
    size_t rank = (size_t)inputs[i].tensor.rank;
    if (!found || model->file->model.graph.inputs.items[found - 1].has_shape || rank > TL_MAX_RANK)
      continue;
    if (!set_shape(model, name, open, rank)) return false;
  }
  return true;
}

tl_status tl_model_set_shape(tl_model *model, const char *name, const int64_t *shape, size_t rank) {
  TL_ENTER(model->context);
  return TL_LEAVE(model->context, set_shape(model, name, shape, rank));
}

tl_status tl_model_assume(tl_model *model, const char *condition) {
  TL_ENTER(model->context);
  if (!tl_has_source(model)) return TL_LEAVE(model->context, false);
  TL_PUSH(model->context, &model->options.assumptions, choose(model, "assume", condition));
  return TL_LEAVE(model->context, true);
}

static bool fix_input(tl_model *model, const char *name, tl_tensor value) {
  size_t position;
  if (!tl_has_source(model)) return false;
  if (model->file && !tl_find_input(model, name, &position)) return false;
  if (!tl_check_tensor(model->context, &value)) return fail_on_input(model, name);
  size_t bytes = tl_byte_count(&value), rank = (size_t)value.rank;
  value.data = tl_arena_copy(&model->arena, value.data, bytes, 1);
  value.shape = TL_COPY(&model->arena, value.shape, rank);
  TL_PUSH(model->context, &model->options.constants,
          (tl_array){choose(model, "constant", name), value});
  model->options_hash = tl_hash_word(model->options_hash, value.dtype);
  model->options_hash = tl_hash_bytes(model->options_hash, value.shape, rank * sizeof(int64_t));
  model->options_hash = tl_hash_bytes(model->options_hash, value.data, bytes);
  return true;
}

tl_status tl_model_fix_input(tl_model *model, const char *name, const tl_tensor *value) {
  TL_ENTER(model->context);
  return TL_LEAVE(model->context, fix_input(model, name, *value));
}

tl_status tl_model_keep_output(tl_model *model, const char *name) {
  TL_ENTER(model->context);
  if (!tl_has_source(model)) return TL_LEAVE(model->context, false);
  TL_PUSH(model->context, &model->options.outputs, choose(model, "output", name));
  return TL_LEAVE(model->context, true);
}

static bool drop_output(tl_model *model, const char *name) {
  if (!model->file) return tl_fail(model->context, "only an ONNX model's outputs can be dropped");
  tl_onnx_graph *graph = &model->file->model.graph;
  size_t kept = 0;
  for (size_t i = 0; i < graph->outputs.count; i++) {
    tl_onnx_value output = graph->outputs.items[i];
    if (strcmp(output.name, name) != 0) graph->outputs.items[kept++] = output;
  }
  if (kept == graph->outputs.count) return tl_fail(model->context, "unknown output '%s'", name);
  if (!kept) return tl_fail(model->context, "output '%s' is the only one left", name);
  graph->outputs.count = kept;
  choose(model, "unused", name);
  return true;
}

tl_status tl_model_drop_output(tl_model *model, const char *name) {
  TL_ENTER(model->context);
  return TL_LEAVE(model->context, drop_output(model, name));
}

/* This is left out of the hash: the key has the names of the inputs that result. */
static bool expect_input(tl_model *model, const char *name) {
  size_t position;
  /* Only ONNX has defaults, and any other name is checked when it is fed. */
  if (!model->file) return true;
  if (!name) {
    model->options.keep_defaults = true;
  } else if (tl_find_input(model, name, &position)) {
    TL_PUSH(model->context, &model->options.overridden,
            model->file->model.graph.inputs.items[position].name);
  } else {
    return false;
  }
  model->module = model->described = model->runnable = NULL;
  return true;
}

tl_status tl_model_expect_input(tl_model *model, const char *name) {
  TL_ENTER(model->context);
  return TL_LEAVE(model->context, expect_input(model, name));
}

static bool find_dtype(tl_model *model, const char *name, tl_dtype *out_dtype) {
  size_t position;
  if (model->file) {
    const tl_onnx_value *inputs = model->file->model.graph.inputs.items;
    return tl_find_input(model, name, &position) &&
           (tl_input_dtype(model->context, &inputs[position], out_dtype) ||
            fail_on_input(model, name));
  }
  const tl_rt_interface *interface = tl_model_interface(model);
  if (!interface) return false;
  tl_binding binding = tl_new_binding(&model->arena, interface);
  bool found = tl_bound_position(&binding, name, &position);
  tl_free_binding(&binding);
  if (!found) return false;
  size_t count = interface->info->input_count;
  *out_dtype = (tl_dtype)(position < count ? interface->info->inputs[position].element_type
                                           : interface->absent[position - count].element_type);
  return *out_dtype ||
         tl_fail(model->context, "input '%s': the compiled model does not take it", name);
}

static bool parse_input(tl_model *model, const char *name, const char *literal, tl_tensor *out) {
  tl_dtype dtype = 0;
  return find_dtype(model, name, &dtype) &&
         (tl_parse_literal(&model->arena, literal, dtype, out) || fail_on_input(model, name));
}

tl_status tl_model_parse_input(tl_model *model, const char *name, const char *literal,
                               tl_tensor *out_tensor) {
  TL_ENTER(model->context);
  return TL_LEAVE(model->context, parse_input(model, name, literal, out_tensor));
}

bool tl_read_options(tl_context *context, const void *given, void *out, size_t size) {
  if (!given) return true;
  size_t given_size = *(const size_t *)given;
  if (given_size < sizeof given_size) return tl_fail(context, "the options' `size` is not set");
  for (size_t i = size; i < given_size; i++) {
    if (((const char *)given)[i]) return tl_fail(context, "an option needs a newer tenlo");
  }
  memcpy(out, given, given_size < size ? given_size : size);
  return true;
}

bool tl_read_compile_options(tl_context *context, const tl_compile_options *given,
                             tl_pass_options *out_options) {
  tl_compile_options options = {0};
  if (!tl_read_options(context, given, &options, sizeof options)) return false;
  *out_options = (tl_pass_options){.exact = options.exact,
                                   .verify_each = options.verify_each,
                                   .time = options.time,
                                   .user = options.user};
  if (options.print && options.print_after) {
    out_options->print = options.print;
    out_options->print_after = options.print_after;
  }
  return true;
}
