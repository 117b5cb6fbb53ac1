/* What the files of the ONNX exporter share. */
#ifndef TL_ONNX_WRITER_H
#define TL_ONNX_WRITER_H

#include "ir/users.h"
#include "onnx/encode.h"
#include "onnx/export.h"
#include "onnx/metadata.h"

/* Field numbers of onnx.proto. */
enum { TL_MODEL_GRAPH = 7 };
enum {
  TL_GRAPH_NODE = 1,
  TL_GRAPH_INITIALIZER = 5,
  TL_GRAPH_INPUT = 11,
  TL_GRAPH_OUTPUT = 12,
  TL_GRAPH_VALUE_INFO = 13,
  TL_GRAPH_SPARSE_INITIALIZER = 15
};

typedef struct {
  const char *name;
  tl_tensor tensor;
  tl_value value; /* or none */
} tl_initializer;

/* Where a size can be read: an axis of a tensor that has been written. */
typedef struct {
  const char *tensor;
  int axis, rank;
} tl_size_source;

typedef struct {
  tl_context *context;
  tl_module *module;
  tl_op def;
  tl_onnx_file *file;
  tl_onnx_plan original; /* the file's names */
  tl_arena arena;
  tl_users users;
  tl_dict taken;
  const char **names; /* by value; NULL until it has one */
  tl_message nodes;
  TL_LIST(tl_initializer) initializers;

  /* For export_sizes.c. */
  TL_LIST(tl_size_source) sources;
  tl_map source_of; /* by expression, from 1 */
  tl_string_list results;
  tl_dict result_of; /* a description of a node or a constant to its place in `results`, from 1 */
} tl_writer;

/* messages.c */

typedef struct {
  const char *op_type;
  const char *const *inputs, *const *outputs;
  size_t input_count, output_count, attr_count;
  const tl_attr *attrs;
  tl_bytes original; /* the node whose name, doc string and so on it keeps, if any */
  tl_module *module; /* with the op whose annotations it gets, if any */
  tl_op op;
} tl_node_parts;

void tl_put_node(tl_message *graph, const tl_node_parts *node);
/* All but the elements. `original` may be empty. */
tl_message tl_tensor_header(tl_context *context, const char *name, const tl_tensor *tensor,
                            tl_bytes original);
void tl_put_elements(tl_message *header, const tl_tensor *tensor);
void tl_put_location(tl_message *header, const char *location, size_t offset, size_t length);
/* A ValueInfoProto, in which each dimension is a number or an expression in those of the inputs.
 * `original` may be empty. */
void tl_put_value_info(tl_writer *writer, tl_message *graph, uint32_t field, const char *name,
                       const tl_type *type, tl_value annotated, tl_bytes original);

/* export.c */

const char *tl_fresh_onnx_name(tl_writer *writer, const char *wanted);

/* export_sizes.c */

/* Lets later index expressions read the tensor's dimensions. */
void tl_offer_sizes(tl_writer *writer, const char *name, const tl_type *type);
/* Writes the nodes that compute an IndexTensor, and returns the name of the last. NULL, with a
 * message, if the opset cannot say it. */
const char *tl_write_indices(tl_writer *writer, tl_op op);

#endif
