/* Annotations as ONNX metadata: `@note(text)` is the entry "tenlo.note" with that text.
 *
 * A value has its entries in its input, output, value_info or initializer, an op in its node,
 * "main" in the graph and the module in the model. Entries with other keys stay as they are. */
#ifndef TL_ONNX_METADATA_H
#define TL_ONNX_METADATA_H

#include "ir/annotations.h"
#include "onnx/encode.h"
#include "onnx/importer.h"

typedef enum {
  TL_MODEL_METADATA,
  TL_GRAPH_METADATA,
  TL_NODE_METADATA,
  TL_VALUE_METADATA,
  TL_TENSOR_METADATA
} tl_metadata_place;

/* `id` is the op or the value that `message` describes. */
bool tl_import_metadata(tl_module *module, tl_metadata_place place, tl_bytes message, uint32_t id);
/* That of the values of a graph whose nodes have been imported. */
bool tl_import_value_metadata(tl_importer *im);
/* That of the model and its graph, once there is a "main". */
bool tl_import_model_metadata(tl_module *module, const tl_onnx_file *file);

/* As tl_copy_fields, but without the annotations that `original` has. */
void tl_copy_unannotated(tl_message *message, tl_metadata_place place, tl_bytes original,
                         uint32_t left_out);
void tl_put_annotations(tl_message *message, tl_metadata_place place, tl_module *module,
                        uint32_t id);

#endif
