#include "onnx/metadata.h"

#include "text/annotate.h"

#include <string.h>

static const char prefix[] = "tenlo.";

/* The number of `metadata_props` in each message. */
static const struct {
  uint32_t field;
  tl_fact_anchor anchor;
} places[] = {[TL_MODEL_METADATA] = {14, TL_ON_OPS},
              [TL_GRAPH_METADATA] = {16, TL_ON_OPS},
              [TL_NODE_METADATA] = {9, TL_ON_OPS},
              [TL_VALUE_METADATA] = {4, TL_ON_VALUES},
              [TL_TENSOR_METADATA] = {16, TL_ON_VALUES}};

typedef struct {
  tl_bytes name, text;
} annotation;

/* False for any field but an entry of ours. */
static bool read_entry(tl_metadata_place place, tl_field entry, annotation *out) {
  const size_t skipped = sizeof prefix - 1;
  if (entry.number != places[place].field || entry.type != TL_DELIMITED) return false;
  tl_wire_fault fault = {0};
  tl_onnx_entry pair = tl_decode_entry(&fault, entry.payload);
  tl_bytes key = pair.key;
  out->text = pair.value;
  if (fault.cause || key.size < skipped || memcmp(key.data, prefix, skipped) != 0) return false;
  out->name = (tl_bytes){key.data + skipped, key.size - skipped};
  return true;
}

/* In. */

static bool import_entry(tl_module *module, tl_fact_anchor anchor, uint32_t id, annotation entry) {
  const char *name =
      tl_arena_string(&module->arena, (const char *)entry.name.data, entry.name.size);
  const char *text =
      tl_arena_string(&module->arena, (const char *)entry.text.data, entry.text.size);
  if (strlen(name) != entry.name.size || strlen(text) != entry.text.size) {
    return tl_fail(module->context, "metadata '%s%s' has a NUL byte in it", prefix, name);
  }
  const tl_fact_key *key = tl_checked_annotation_key(module, name, anchor);
  return (key && tl_annotate(module, key, id, text)) ||
         tl_fail(module->context, "metadata '%s%s': %s", prefix, name,
                 tl_context_error(module->context));
}

bool tl_import_metadata(tl_module *module, tl_metadata_place place, tl_bytes message, uint32_t id) {
  tl_wire_fault fault = {0};
  annotation entry;
  TL_EACH_FIELD (&fault, message, field) {
    if (!read_entry(place, field, &entry)) continue;
    if (!import_entry(module, places[place].anchor, id, entry)) return false;
  }
  return true;
}

static bool import_about(tl_importer *im, const char *name, tl_metadata_place place,
                         tl_bytes message) {
  const tl_onnx_symbol *symbol = tl_find_symbol(&im->plan, name);
  if (!symbol || !(symbol->value.index || symbol->is_output)) return true;
  tl_value value;
  if (!tl_import_value(im, name, &value)) return false;
  return !value.index || tl_import_metadata(im->module, place, message, value.index) ||
         tl_fail(im->context, "tensor '%s': %s", name, tl_context_error(im->context));
}

static bool import_described(tl_importer *im, const tl_onnx_value *values, size_t count) {
  for (size_t i = 0; i < count; i++) {
    if (!import_about(im, values[i].name, TL_VALUE_METADATA, values[i].message)) return false;
  }
  return true;
}

bool tl_import_value_metadata(tl_importer *im) {
  const tl_onnx_graph *graph = im->plan.graph;
  for (size_t i = 0; i < graph->initializers.count; i++) {
    const tl_onnx_tensor *tensor = &graph->initializers.items[i];
    if (!import_about(im, tensor->name, TL_TENSOR_METADATA, tensor->message)) return false;
  }
  return import_described(im, graph->annotated.items, graph->annotated.count) &&
         import_described(im, graph->inputs.items, graph->inputs.count) &&
         import_described(im, graph->outputs.items, graph->outputs.count);
}

bool tl_import_model_metadata(tl_module *module, const tl_onnx_file *file) {
  enum { GRAPH = 7 };
  tl_bytes model = *file->mappings.items[0];
  tl_wire_fault fault = {0};
  bool ok = tl_import_metadata(module, TL_MODEL_METADATA, model, TL_MODULE_ITSELF);
  TL_EACH_FIELD (&fault, model, field) {
    if (!ok || field.number != GRAPH) continue;
    ok = tl_import_metadata(module, TL_GRAPH_METADATA, field.payload,
                            tl_main_function(module).index);
  }
  return ok;
}

/* Out. */

void tl_copy_unannotated(tl_message *message, tl_metadata_place place, tl_bytes original,
                         uint32_t left_out) {
  tl_wire_fault fault = {0};
  const uint8_t *start = original.data;
  TL_EACH_FIELD (&fault, original, field) {
    if (!read_entry(place, field, &(annotation){0})) {
      tl_copy_fields(message, (tl_bytes){start, (size_t)(original.data - start)}, left_out);
    }
    start = original.data;
  }
}

void tl_put_annotations(tl_message *message, tl_metadata_place place, tl_module *module,
                        uint32_t id) {
  for (size_t i = 0; i < module->facts.count; i++) {
    const tl_fact_key *key = module->facts.items[i].key;
    if (key->anchor != places[place].anchor || !tl_is_set_by_users(key)) continue;
    const char *text = tl_get_fact(module, key, id);
    if (!text || (place != TL_MODEL_METADATA && !id)) continue;
    tl_put_entry(message, places[place].field,
                 tl_arena_format(&module->arena, "%s%s", prefix, key->name),
                 key == &tl_stop_fusion_fact ? "" : text);
  }
}
