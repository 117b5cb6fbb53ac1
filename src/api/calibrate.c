/* tl_model_calibrate: a pass that runs the model with every tensor as an output, and leaves what it
 * saw of each as facts. */
#include "api/model.h"
#include "ir/function.h"
#include "ops/families.h"
#include "passes/observed.h"
#include "tenlo/passes.h"

#include <math.h>
#include <string.h>

typedef struct {
  tl_model *model;
  const tl_sample *samples;
  size_t sample_count;
  tl_calibrate_options options;
} calibration;

/* The tensors of the file's own graph that depend on its inputs, in f32. */
typedef struct {
  tl_dict in_file; /* their names, until they have been found */
  tl_value_list values;
  tl_string_list names;
} tensors;

static void offer_name(tl_context *context, tensors *found, const char *name) {
  tl_dict_put(context, &found->in_file, name, strlen(name), *name != '\0');
}

static void add_tensor(tl_module *module, tensors *found, tl_value value) {
  const char *name = tl_name_of(module, value);
  const tl_type *type = tl_type_of(module, value);
  if (!name || !tl_dict_get(&found->in_file, name, strlen(name))) return;
  if (type->kind != TL_TYPE_TENSOR || type->dtype != TL_F32 || tl_is_weight(module, value)) return;
  tl_dict_put(module->context, &found->in_file, name, strlen(name), 0);
  TL_PUSH(module->context, &found->values, value);
  TL_PUSH(module->context, &found->names, name);
}

static tensors find_tensors(tl_module *module, const tl_onnx_graph *graph) {
  tensors found = {0};
  for (size_t i = 0; i < graph->inputs.count; i++)
    offer_name(module->context, &found, graph->inputs.items[i].name);
  for (size_t i = 0; i < graph->nodes.count; i++) {
    const tl_string_list *outputs = &graph->nodes.items[i].outputs;
    for (size_t j = 0; j < outputs->count; j++)
      offer_name(module->context, &found, outputs->items[j]);
  }
  tl_op def = tl_main_function(module);
  /* Backward, since a later value of a name is the one that the graph uses. */
  TL_EACH_OP_REVERSED (module, tl_body(module, def), op) {
    for (size_t i = 0; i < tl_parts(module, op).result_count; i++)
      add_tensor(module, &found, tl_result(module, op, i));
  }
  for (size_t i = 0; i < tl_input_count(module, def); i++)
    add_tensor(module, &found, tl_input(module, def, i));
  tl_dict_free(module->context, &found.in_file);
  return found;
}

/* Leaves the model's own choice of outputs as it was. NULL on failure. */
static tl_session *session_for(const calibration *self, const tl_string_list *outputs) {
  tl_model *model = self->model;
  tl_string_list chosen = model->options.outputs;
  uint64_t hash = model->options_hash;
  model->options.outputs = (tl_string_list){0};
  tl_session *session = NULL;
  bool ok = true;
  for (size_t i = 0; ok && i < outputs->count; i++)
    ok = !tl_model_keep_output(model, outputs->items[i]);
  ok = ok && !tl_session_create(model, self->options.session, &session);
  TL_LIST_FREE(model->context, &model->options.outputs);
  model->options.outputs = chosen;
  model->options_hash = hash;
  model->module = model->runnable = NULL;
  return ok ? session : NULL;
}

static bool run_samples(const calibration *self, const tl_string_list *names,
                        tl_histogram *histograms) {
  tl_context *context = self->model->context;
  tl_session *session = session_for(self, names);
  bool ok = session;
  for (size_t i = 0; ok && i < self->sample_count; i++) {
    const tl_sample *sample = &self->samples[i];
    const tl_array *outputs;
    size_t count;
    ok = !tl_session_run(session, sample->inputs, sample->input_count, &outputs, &count);
    if (!ok && sample->name) tl_fail(context, "%s: %s", sample->name, tl_context_error(context));
    for (size_t j = 0; ok && j < count; j++) tl_add_sample(&histograms[j], &outputs[j].tensor);
  }
  tl_session_destroy(session);
  return ok;
}

static bool record(const calibration *self, tl_module *module, tl_value value,
                   const tl_histogram *histogram) {
  tl_observed range = histogram->extremes, earlier;
  if (!range.is_known) return true;
  if (self->options.least_squares)
    return tl_write_observed(module, value, tl_best_range(histogram));
  if (!tl_read_observed(module, value, &earlier)) return false;
  if (earlier.is_known) {
    range.low = fmin(range.low, earlier.low);
    range.high = fmax(range.high, earlier.high);
  }
  range.error = tl_error_in_range(histogram, range.low, range.high);
  return tl_write_observed(module, value, range);
}

static tl_status observe(tl_module *module, const char *argument, void *user) {
  (void)argument;
  const calibration *self = user;
  tl_context *context = module->context;
  tensors found = find_tensors(module, &self->model->file->model.graph);
  tl_histogram *histograms = tl_alloc(context, found.values.count + 1, sizeof *histograms);
  bool ok = found.values.count
                ? run_samples(self, &found.names, histograms)
                : tl_fail(context, "%s: there is no f32 tensor to calibrate", self->model->path);
  for (size_t i = 0; ok && i < found.values.count; i++)
    ok = record(self, module, found.values.items[i], &histograms[i]);
  tl_free(context, histograms);
  TL_LIST_FREE(context, &found.values);
  TL_LIST_FREE(context, &found.names);
  return ok ? TL_OK : TL_ERROR;
}

static bool calibrate(calibration self, const tl_calibrate_options *given, const char *path) {
  tl_model *model = self.model;
  if (!tl_read_options(model->context, given, &self.options, sizeof self.options)) return false;
  if (!model->file) return tl_fail(model->context, "calibrating a .tl program is unsupported");
  if (!self.sample_count) return tl_fail(model->context, "calibrating takes at least one sample");
  const tl_user_pass pass = {"calibrate", observe, .user = &self};
  const tl_optimize_options options = {sizeof options, .passes = "flatten,calibrate", .own = &pass,
                                       .own_count = 1};
  const char *summary;
  return !tl_model_optimize(model, path, &options, &summary);
}

tl_status tl_model_calibrate(tl_model *model, const tl_sample *samples, size_t sample_count,
                             const char *path, const tl_calibrate_options *options) {
  TL_ENTER(model->context);
  return TL_LEAVE(
      model->context,
      calibrate((calibration){model, samples, .sample_count = sample_count}, options, path));
}
