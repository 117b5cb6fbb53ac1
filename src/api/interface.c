#include "api/interface.h"

#include "api/example.h"
#include "api/library.h"
#include "base/hash.h"
#include "onnx/properties.h"

#include <string.h>

_Static_assert((int)TL_MODEL_MAX_RANK == (int)TL_MAX_RANK, "shapes pass between the two");

uint64_t tl_digest_of(const tl_tensor *tensor) {
  uint64_t hash = tl_hash_bytes(0, tensor->shape, (size_t)tensor->rank * sizeof *tensor->shape);
  return tl_hash_bytes(hash, tensor->data, tl_byte_count(tensor));
}

static tl_model_port port_for(tl_module *module, const tl_map *dim_by_var, const char *name,
                              tl_value value) {
  const tl_type *type = tl_type_of(module, value);
  tl_model_axis *axes = TL_NEW(&module->arena, tl_model_axis, (size_t)type->rank);
  for (int i = 0; i < type->rank; i++) {
    tl_expr size = type->dims[i];
    axes[i] = (tl_model_axis){-1, (int)tl_map_get(dim_by_var, size.index) - 1, "?"};
    if (!size.index) continue;
    axes[i].text = axes[i].dim < 0 ? tl_show_index(module, size)
                                   : tl_name_of(module, tl_value_of(module, size));
    int64_t number;
    if (tl_as_int(module->analyzer, size, &number)) axes[i].size = number;
  }
  return (tl_model_port){name, (int)type->dtype, type->rank, axes};
}

static tl_model_info *info_of(tl_module *module) {
  tl_arena *arena = &module->arena;
  tl_op def = tl_main_function(module);
  size_t dim_count = tl_dim_count(module, def), input_count = tl_input_count(module, def);
  size_t output_count = tl_output_count(module, def);
  const char **names = TL_NEW(arena, const char *, dim_count);
  tl_model_port *ports = TL_NEW(arena, tl_model_port, input_count + output_count);
  tl_map dim_by_var = tl_dim_positions(module);
  for (size_t i = 0; i < dim_count; i++) names[i] = tl_name_of(module, tl_dim(module, def, i));
  for (size_t i = 0; i < input_count; i++) {
    tl_value input = tl_input(module, def, i);
    ports[i] = port_for(module, &dim_by_var, tl_name_of(module, input), input);
  }
  for (size_t i = 0; i < output_count; i++) {
    ports[input_count + i] =
        port_for(module, &dim_by_var, tl_output_name(module, def, i), tl_output(module, def, i));
  }
  tl_map_free(module->context, &dim_by_var);
  tl_model_info info = {dim_count,          input_count,     output_count,
                        .dim_names = names, .inputs = ports, .outputs = ports + input_count};
  return TL_COPY(arena, &info, 1);
}

static tl_rt_absent_input fixed_input(const tl_array *fixed) {
  return (tl_rt_absent_input){fixed->name, TL_RT_FIXED, (int)fixed->tensor.dtype,
                              tl_digest_of(&fixed->tensor)};
}

static void add_fixed_inputs(const tl_model *model, tl_arena *arena, tl_rt_interface *interface) {
  size_t count = interface->absent_count = model->options.constants.count;
  tl_rt_absent_input *inputs = TL_NEW(arena, tl_rt_absent_input, count);
  for (size_t i = 0; i < count; i++) inputs[i] = fixed_input(&model->options.constants.items[i]);
  interface->absent = inputs;
}

static void add_absent_inputs(const tl_model *model, tl_arena *arena, tl_rt_interface *interface) {
  const tl_onnx_model *onnx = &model->file->model;
  /* By their numbers in `input_by_name`, so that the first takes what is no input. */
  tl_rt_absent_input *all = TL_NEW(arena, tl_rt_absent_input, model->input_names.count + 1);
#define INPUT_CALLED(name) all[tl_dict_get(&model->input_by_name, name, strlen(name))]
  for (size_t i = 0; i < model->input_names.count; i++)
    all[i + 1].name = model->input_names.items[i];
  for (size_t i = 0; i < onnx->graph.initializers.count; i++) {
    INPUT_CALLED(onnx->graph.initializers.items[i].name).why =
        onnx->ir_version < 4 ? TL_RT_INITIALIZER : TL_RT_DEFAULTED;
  }
  for (size_t i = 0; i < model->options.constants.count; i++) {
    const tl_array *fixed = &model->options.constants.items[i];
    INPUT_CALLED(fixed->name) = fixed_input(fixed);
  }
  for (size_t i = 0; i < interface->info->input_count; i++) {
    INPUT_CALLED(interface->info->inputs[i].name).name = NULL;
  }
#undef INPUT_CALLED
  for (size_t i = 1; i <= model->input_names.count; i++) {
    if (all[i].name) all[interface->absent_count++] = all[i];
  }
  interface->absent = all;
}

tl_rt_interface *tl_interface_of(const tl_model *model, tl_module *module) {
  tl_arena *arena = &module->arena;
  tl_rt_interface *interface = TL_NEW(arena, tl_rt_interface, 1);
  tl_model_info *info = info_of(module);
  interface->info = info;
  const tl_attr *layout = tl_find_attr(module, tl_main_function(module), "layout");
  interface->layout = layout ? layout->strings[0] : NULL;
  (model->file ? add_absent_inputs : add_fixed_inputs)(model, arena, interface);
  if (!model->file) return interface;
  tl_property_list metadata = {0}, about = {0};
  tl_read_properties(model->file, &metadata, &about);
  info->metadata = metadata.items;
  info->metadata_count = metadata.count;
  interface->about = about.items;
  interface->about_count = about.count;
  return interface;
}

const tl_rt_interface *tl_model_interface(tl_model *model) {
  if (model->library) return model->library->interface;
  tl_module *module = tl_runnable_module(model);
  return module ? tl_interface_of(model, module) : NULL;
}

void tl_add_example_dims(tl_rt_interface *interface, tl_module *module) {
  tl_model_info *info = TL_COPY(&module->arena, interface->info, 1);
  info->example_dims = tl_pick_dims(module, 0);
  interface->info = info;
}
