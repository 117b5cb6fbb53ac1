/* What an ONNX file says about the model as a whole. */
#ifndef TL_ONNX_PROPERTIES_H
#define TL_ONNX_PROPERTIES_H

#include "onnx/file.h"
#include "runtime/model.h"

typedef TL_LIST(tl_model_property) tl_property_list;

/* Appends its metadata_props to the first list. The second gets those that it has of
 * producer_name, producer_version, domain, model_version, doc_string, graph_name and
 * graph_doc_string. The texts are in the file's arena. */
void tl_read_properties(tl_onnx_file *file, tl_property_list *out_metadata,
                        tl_property_list *out_about);

#endif
