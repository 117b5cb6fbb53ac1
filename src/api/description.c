#include "api/description.h"

#include <string.h>

static const tl_port *ports_of(tl_arena *arena, const tl_model_port *given, size_t count) {
  tl_port *ports = TL_NEW(arena, tl_port, count);
  for (size_t i = 0; i < count; i++) {
    int64_t *shape = TL_NEW(arena, int64_t, (size_t)given[i].rank);
    const char **sizes = TL_NEW(arena, const char *, (size_t)given[i].rank);
    for (int k = 0; k < given[i].rank; k++) {
      const tl_model_axis *axis = &given[i].axes[k];
      shape[k] = axis->size;
      sizes[k] = axis->dim < 0 && strchr(axis->text, '?') ? NULL : axis->text;
    }
    ports[i] =
        (tl_port){given[i].name, (tl_dtype)given[i].element_type, given[i].rank, shape, sizes};
  }
  return ports;
}

static const tl_property *properties_of(tl_arena *arena, const tl_model_property *given,
                                        size_t count) {
  tl_property *properties = TL_NEW(arena, tl_property, count);
  for (size_t i = 0; i < count; i++) {
    properties[i] = (tl_property){given[i].key, given[i].value, given[i].size};
  }
  return properties;
}

tl_description tl_describe(tl_arena *arena, const tl_rt_interface *interface) {
  const tl_model_info *info = interface->info;
  tl_description made = {ports_of(arena, info->inputs, info->input_count),
                         ports_of(arena, info->outputs, info->output_count),
                         properties_of(arena, info->metadata, info->metadata_count),
                         properties_of(arena, interface->about, interface->about_count),
                         .defaults = TL_NEW(arena, const char *, interface->absent_count)};
  for (size_t i = 0; i < interface->absent_count; i++) {
    const tl_rt_absent_input *input = &interface->absent[i];
    if (input->why == TL_RT_DEFAULTED) made.defaults[made.default_count++] = input->name;
  }
  return made;
}
