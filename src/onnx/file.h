/* An ONNX file, and the elements of its tensors, wherever they are stored. */
#ifndef TL_ONNX_FILE_H
#define TL_ONNX_FILE_H

#include "base/map.h"
#include "base/tensor.h"
#include "onnx/proto.h"

typedef struct {
  tl_arena arena;
  const char *path;
  bool is_in_memory; /* then `path` is only for messages */
  tl_onnx_model model;
  TL_LIST(const tl_bytes *) mappings; /* the file itself, then the external data read so far */
  tl_string_list locations;           /* of that data, as the file spells them */
  tl_dict mapping_by_location;
  TL_LIST(const tl_onnx_value *) declarations;
  tl_dict declaration_by_key; /* a graph's address and a name to their place there, from 1 */
} tl_onnx_file;

/* It lasts as long as the context. NULL on failure, with a message that names the path. */
tl_onnx_file *tl_open_onnx(tl_context *context, const char *path);
tl_onnx_file *tl_copy_onnx(tl_context *context, tl_bytes bytes);

/* The whole of a file of external data. NULL on failure, with a message. */
const tl_bytes *tl_map_external(tl_onnx_file *file, const char *location);

/* Raw and external data are not copied. */
bool tl_onnx_elements(tl_onnx_file *file, const tl_onnx_tensor *proto, tl_tensor *out_tensor);

/* The same for integers of 2 or 4 bits, which become bytes. False for any other tensor. */
bool tl_onnx_widened_elements(tl_onnx_file *file, const tl_onnx_tensor *proto,
                              tl_tensor *out_tensor);
/* Whether a file at `path` would find the external data where the model does. */
bool tl_is_beside_model(tl_onnx_file *file, const char *path);
/* Whether the file at `path` is the model's own, or holds external data that has been read. */
bool tl_is_model_file(tl_onnx_file *file, const char *path);
bool tl_is_data_file(tl_onnx_file *file, const char *path);
/* Of an external tensor of any element type. */
bool tl_onnx_external_bytes(tl_onnx_file *file, const tl_onnx_tensor *proto, tl_bytes *out_bytes);

/* What the graph's outputs or its value_info say of a name. NULL if nothing. */
const tl_onnx_value *tl_declaration(tl_onnx_file *file, const tl_onnx_graph *graph,
                                    const char *name);
/* False once the user has overwritten the shape of an input. */
bool tl_declared_sizes_hold(const tl_onnx_file *file);

/* These fail, with a message, for what ONNX allows and tenlo does not. */
bool tl_onnx_dtype(tl_context *context, int64_t data_type, tl_dtype *out_dtype);
bool tl_onnx_rank(tl_context *context, size_t rank);

#endif
