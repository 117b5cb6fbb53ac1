/* What the files of the ONNX exporter share. */
#ifndef TL_ONNX_WRITER_H
#define TL_ONNX_WRITER_H

#include "ir/users.h"
#include "onnx/encode.h"
#include "onnx/export.h"
#include "onnx/metadata.h"

/* Field numbers of onnx.proto. */
enum { TL_MODEL_GRAPH = 7, TL_MODEL_TRAINING = 20, TL_MODEL_FUNCTION = 25 };
enum {
  TL_GRAPH_NODE = 1,
  TL_GRAPH_NAME = 2,
  TL_GRAPH_INITIALIZER = 5,
  TL_GRAPH_INPUT = 11,
  TL_GRAPH_OUTPUT = 12,
  TL_GRAPH_VALUE_INFO = 13,
  TL_GRAPH_SPARSE_INITIALIZER = 15,
  /* Sets of them. */
  TL_GRAPH_CONTENTS = TL_FIELD(TL_GRAPH_NODE) | TL_FIELD(TL_GRAPH_INITIALIZER) |
                      TL_FIELD(TL_GRAPH_SPARSE_INITIALIZER),
  TL_GRAPH_TYPES =
      TL_FIELD(TL_GRAPH_INPUT) | TL_FIELD(TL_GRAPH_OUTPUT) | TL_FIELD(TL_GRAPH_VALUE_INFO)
};
enum { TL_NODE_NAME = 3, TL_NODE_ATTRIBUTE = 5, TL_NODE_DOMAIN = 7, TL_NODE_OVERLOAD = 8 };

typedef struct {
  const char *name;
  tl_tensor tensor;
  tl_value value;                /* or none */
  const tl_onnx_tensor *carried; /* in place of `tensor` */
} tl_initializer;

typedef struct {
  const char *op_type;
  const char *const *inputs, *const *outputs;
  size_t input_count, output_count, attr_count;
  const tl_attr *attrs;
  tl_bytes original; /* the node whose name, doc string and so on it keeps, if any */
  tl_module *module; /* with the op whose annotations it gets, if any */
  tl_op op;
  tl_message *fields; /* more of them, if any, which it frees */
  uint32_t left_out;  /* more fields of `original`, as for tl_copy_fields */
} tl_node_parts;

/* A node or a constant that computes sizes, or a tensor from whose axis one can be read. */
typedef struct {
  const char *name;
  const tl_type *type;
  int axis;
  tl_bytes key;
} tl_written;

/* The graph that is being written. */
typedef struct {
  tl_message nodes, value_info;
  tl_dict node_names;
  tl_dict own_names; /* of what it defines, and has not yet made an output */
} tl_graph_draft;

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
  bool *is_list;      /* by value: the tensor that holds this int or bool has one axis */
  tl_graph_draft graph;
  TL_LIST(tl_initializer) initializers; /* of the graphs that are open, the innermost last */
  bool trusts_declarations;             /* their sizes still hold */
  bool carries_graphs;                  /* some node's are copied, with the names that they have */
  bool *is_disputed; /* by value: ONNX's own inference may find other sizes for it */
  bool needs_functions;
  bool lacks_value; /* one was asked for that has not been written */

  /* The file of external data. */
  tl_draft *data; /* NULL to keep all weights in the model */
  const char *data_location;
  size_t data_size;

  /* For export_sizes.c. */
  TL_LIST(tl_written) written;
  tl_dict written_by_key; /* to its place there, from 1 */
  tl_node_parts held;
} tl_writer;

/* messages.c */

void tl_put_node(tl_message *graph, const tl_node_parts *node);
/* Adds an attribute to a node's fields, and frees `graph`. */
void tl_put_graph_attribute(tl_message *node, const char *name, tl_message *graph);
/* All but the elements. `original` may be empty. */
tl_message tl_tensor_header(tl_context *context, const char *name, const tl_tensor *tensor,
                            tl_bytes original);
/* They go to the file of external data if there is one, and they are not few. */
void tl_put_elements(tl_writer *writer, tl_message *header, tl_bytes elements);

typedef struct {
  const char *name;
  const tl_type *type; /* or NULL */
  tl_value value;      /* whose annotations it gets, or none */
  /* May be NULL. Gives the other fields, and the type if that is not a tensor's of known rank. */
  const tl_onnx_value *declared;
  bool keeps_sizes; /* the declared ones stand in for those that are not known */
} tl_value_parts;

/* A ValueInfoProto, in which each dimension is a number or an expression in those of the inputs. */
void tl_put_value_info(tl_writer *writer, tl_message *graph, uint32_t field, tl_value_parts value);

/* copy.c */

typedef enum {
  TL_MODEL = 1,
  TL_GRAPH,
  TL_NODE,
  TL_ATTRIBUTE,
  TL_TENSOR,
  TL_SPARSE,
  TL_VALUE,
  TL_FUNCTION,
  TL_TRAINING
} tl_message_kind;

/* Start one as `{.writer = writer}`. */
typedef struct {
  tl_writer *writer;
  tl_dict renamed; /* the name of a tensor to the place of its new one, from 1 */
  const char *const *new_names;
  int depth;
} tl_copier;

/* As tl_copy_fields, but tensors are renamed, and their data goes where the writer's does. */
bool tl_copy_message(tl_copier *copier, tl_message_kind kind, tl_bytes from, uint32_t left_out,
                     tl_message *out);
/* The same for these fields alone, each of which holds a message. */
bool tl_copy_only(tl_copier *copier, tl_message_kind kind, tl_bytes from, uint32_t chosen,
                  tl_message *out);

/* export_graph.c */

const char *tl_claim_onnx_name(tl_writer *writer, const char *name);
const char *tl_fresh_onnx_name(tl_writer *writer, const char *wanted);
/* The name that the value has, or else gets. */
const char *tl_name_value_in_file(tl_writer *writer, tl_value value);
/* That of a value which has been written, or "" for none. */
const char *tl_written_name(tl_writer *writer, tl_value value);
/* Unless the two names are one. */
void tl_write_identity(tl_writer *writer, const char *input, const char *output);
/* Names a result, states its type unless it is an output, and offers its sizes. `declared` may be
 * NULL. */
const char *tl_write_result(tl_writer *writer, tl_value result, const tl_onnx_value *declared);
/* Fills in what the node keeps of the one that the op came from, and writes it. */
void tl_write_node(tl_writer *writer, tl_op op, tl_node_parts node);
/* Adds the attributes of the op's node, or those that hold no graph, to a node's fields. */
bool tl_copy_attributes(tl_writer *writer, tl_op op, bool with_graphs, tl_message *fields);
/* The caller has entered the region. */
bool tl_write_ops(tl_writer *writer, tl_region region);
tl_graph_draft tl_new_graph_draft(tl_context *context);
void tl_free_graph_draft(tl_graph_draft *graph);
/* Moves the open graph's nodes and value_info, and the initializers from `first` on, into `out`. */
bool tl_finish_graph(tl_writer *writer, size_t first, bool is_main, tl_message *out);

/* export_control.c */

bool tl_write_branch(tl_writer *writer, tl_op op);
bool tl_write_loop(tl_writer *writer, tl_op op);

/* export_sizes.c */

/* Lets later index expressions read the tensor's dimensions. */
void tl_offer_sizes(tl_writer *writer, const char *name, const tl_type *type);
/* What has been offered or written since a mark is forgotten at the end of a subgraph. */
size_t tl_mark_sizes(const tl_writer *writer);
void tl_forget_sizes(tl_writer *writer, size_t mark);
/* Writes an i64 scalar, or a bool one for a condition, or else a list of one. A variable whose
 * value has a name is that tensor. NULL, with no message, if the opset cannot say it. */
const char *tl_write_scalar(tl_writer *writer, tl_expr expr, bool as_list);
/* Writes the nodes that compute an IndexTensor, and returns the name of the last. NULL, with a
 * message, if the opset cannot say it. */
const char *tl_write_indices(tl_writer *writer, tl_op op);

#endif
