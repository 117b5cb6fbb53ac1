#include "onnx/properties.h"

#include <inttypes.h>
#include <string.h>

static tl_model_property property_of(tl_arena *arena, const char *key, tl_bytes value) {
  return (tl_model_property){key, tl_arena_string(arena, (const char *)value.data, value.size),
                             value.size};
}

/* Nothing depends on these fields, so one that is malformed is only left out. */
static void read_texts(tl_arena *arena, tl_bytes message, const char *const *keys, size_t count,
                       tl_property_list *out) {
  tl_wire_fault fault = {0};
  TL_EACH_FIELD (&fault, message, field) {
    if (field.number >= count || !keys[field.number] || field.type != TL_DELIMITED) continue;
    TL_PUSH(arena->context, out, property_of(arena, keys[field.number], field.payload));
  }
}

static tl_model_property read_entry(tl_arena *arena, tl_bytes message) {
  tl_onnx_entry entry = tl_decode_entry(&(tl_wire_fault){0}, message);
  return property_of(arena, tl_arena_string(arena, (const char *)entry.key.data, entry.key.size),
                     entry.value);
}

void tl_read_properties(tl_onnx_file *file, tl_property_list *out_metadata,
                        tl_property_list *out_about) {
  enum { MODEL_VERSION = 5, GRAPH = 7, METADATA_PROPS = 14 };
  static const char *const of_model[] = {
      [2] = "producer_name", [3] = "producer_version", [4] = "domain", [6] = "doc_string"};
  static const char *const of_graph[] = {[2] = "graph_name", [10] = "graph_doc_string"};
  tl_arena *arena = &file->arena;
  tl_bytes message = *file->mappings.items[0];
  read_texts(arena, message, of_model, TL_COUNT(of_model), out_about);
  tl_wire_fault fault = {0};
  TL_EACH_FIELD (&fault, message, field) {
    if (field.number == GRAPH) {
      read_texts(arena, field.payload, of_graph, TL_COUNT(of_graph), out_about);
    } else if (field.number == METADATA_PROPS) {
      TL_PUSH(arena->context, out_metadata, read_entry(arena, field.payload));
    } else if (field.number == MODEL_VERSION && field.type == TL_VARINT) {
      const char *text =
          tl_arena_format(arena, "%" PRId64, (int64_t)tl_field_number(&fault, field, TL_VARINT));
      TL_PUSH(arena->context, out_about, (tl_model_property){"model_version", text, strlen(text)});
    }
  }
}
