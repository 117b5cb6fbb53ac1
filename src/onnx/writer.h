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

typedef struct {
  const char *op_type;
  const char *const *inputs, *const *outputs;
  size_t input_count, output_count, attr_count;
  const tl_attr *attrs;
  tl_bytes original; /* the node whose name, doc string and so on it keeps, if any */
  tl_module *module; /* with the op whose annotations it gets, if any */
  tl_op op;
} tl_node_parts;

/* A node or a constant that computes sizes, or a tensor from whose axis one can be read. */
typedef struct {
  const char *name;
  const tl_type *type;
  int axis;
  tl_bytes key;
} tl_written;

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
  TL_LIST(tl_written) written;
  tl_dict written_by_key; /* to its place there, from 1 */
  tl_node_parts held;
} tl_writer;

/* messages.c */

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
/* What has been offered or written since a mark is forgotten at the end of a subgraph. */
size_t tl_mark_sizes(const tl_writer *writer);
void tl_forget_sizes(tl_writer *writer, size_t mark);
/* Writes an i64 scalar, or a bool one for a condition. A variable whose value has a name is that
 * scalar. NULL, with no message, if the opset cannot say it. */
const char *tl_write_scalar(tl_writer *writer, tl_expr expr);
/* Writes the nodes that compute an IndexTensor, and returns the name of the last. NULL, with a
 * message, if the opset cannot say it. */
const char *tl_write_indices(tl_writer *writer, tl_op op);

#endif
