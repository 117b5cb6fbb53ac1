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
} tl_onnx_file;

/* It lasts as long as the context. NULL on failure, with a message that names the path. */
tl_onnx_file *tl_open_onnx(tl_context *context, const char *path);
tl_onnx_file *tl_copy_onnx(tl_context *context, tl_bytes bytes);

/* The whole of a file of external data. NULL on failure, with a message. */
const tl_bytes *tl_map_external(tl_onnx_file *file, const char *location);

/* Raw and external data are not copied. */
bool tl_onnx_elements(tl_onnx_file *file, const tl_onnx_tensor *proto, tl_tensor *out_tensor);

/* These fail, with a message, for what ONNX allows and tenlo does not. */
bool tl_onnx_dtype(tl_context *context, int64_t data_type, tl_dtype *out_dtype);
bool tl_onnx_rank(tl_context *context, size_t rank);

#endif
