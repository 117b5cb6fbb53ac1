/* From the IR to an ONNX file. What the IR does not hold, such as versions, metadata, doc strings
 * and unknown fields, is copied from the file that it was imported from. Files are replaced whole
 * or not at all, so `path` may be that very file. */
#ifndef TL_ONNX_EXPORT_H
#define TL_ONNX_EXPORT_H

#include "ir/function.h"
#include "onnx/file.h"

/* Writes "main". Weights go to PATH.data if `external`, if some were external before, or if they
 * pass 2 GB. */
bool tl_export_onnx(tl_module *module, tl_onnx_file *file, const char *path, bool external);

/* Writes the graph as it was, with the type of each value as inferred in "main", and the input
 * contract as the annotation `contract` of the module. In another folder it gets a copy of the
 * external data, in PATH.data. */
bool tl_annotate_onnx(tl_module *module, tl_onnx_file *file, const char *path);

#endif
