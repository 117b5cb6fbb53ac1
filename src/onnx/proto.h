/* A decoded view of the messages of onnx.proto, with the fields that tenlo reads.
 *
 * Decoding checks the encoding only, not what the model means. Elements of tensors stay in the
 * file. An absent string is "". */
#ifndef TL_ONNX_PROTO_H
#define TL_ONNX_PROTO_H

#include "base/map.h"
#include "onnx/wire.h"

typedef TL_LIST(const char *) tl_string_list;
typedef TL_LIST(int64_t) tl_int_list;

/* The fields of a TensorProto that can hold its elements. */
enum {
  TL_ONNX_FLOAT_DATA = 4,
  TL_ONNX_INT32_DATA = 5,
  TL_ONNX_INT64_DATA = 7,
  TL_ONNX_DOUBLE_DATA = 10,
  TL_ONNX_UINT64_DATA = 11
};

typedef struct tl_onnx_tensor {
  const char *name;
  tl_bytes message; /* a SparseTensorProto if it is sparse */
  int64_t data_type;
  tl_int_list dims;
  tl_bytes raw_data; /* its `data` is NULL if the field is absent */
  bool is_external, is_segment, is_sparse;
  const char *location, *offset, *length;  /* the last two are NULL if absent */
  struct tl_onnx_tensor *values, *indices; /* of a sparse one, if it has them */
} tl_onnx_tensor;

typedef enum {
  TL_ONNX_UNDEFINED = 0,
  TL_ONNX_FLOAT = 1,
  TL_ONNX_INT = 2,
  TL_ONNX_STRING = 3,
  TL_ONNX_TENSOR = 4,
  TL_ONNX_GRAPH = 5,
  TL_ONNX_FLOATS = 6,
  TL_ONNX_INTS = 7,
  TL_ONNX_STRINGS = 8
} tl_onnx_attribute_type;

typedef struct {
  const char *name;
  int64_t type;
  float f;
  int64_t i;
  tl_bytes s;
  tl_onnx_tensor *t;
  struct tl_onnx_graph *g;
  TL_LIST(float) floats;
  tl_int_list ints;
  TL_LIST(tl_bytes) strings;
  bool has_graphs;
  const char *reference; /* to an attribute of the function around it */
  tl_bytes message;
} tl_onnx_attribute;
typedef TL_LIST(tl_onnx_attribute) tl_onnx_attribute_list;

typedef struct {
  const char *name, *op_type, *domain, *overload;
  tl_bytes message;
  tl_string_list inputs, outputs;
  tl_string_list captures; /* the names that its graphs take from around it */
  tl_onnx_attribute_list attributes;
} tl_onnx_node;

typedef struct {
  int64_t value; /* negative if absent */
  const char *param;
} tl_onnx_dim;

typedef struct {
  const char *name;
  tl_bytes message;
  const char *kind; /* "tensor", "sequence" and so on; NULL if it has no type */
  int64_t elem_type;
  bool has_shape;
  bool is_overwritten; /* the user has changed its shape, so `message` is out of date */
  TL_LIST(tl_onnx_dim) dims;
} tl_onnx_value;

typedef struct tl_onnx_graph {
  TL_LIST(tl_onnx_node) nodes;
  TL_LIST(tl_onnx_tensor) initializers;
  TL_LIST(tl_onnx_value) inputs, outputs;
  TL_LIST(tl_onnx_value) annotated; /* each value_info that has metadata */
  TL_LIST(tl_bytes) value_info;
  tl_bytes message;
} tl_onnx_graph;

typedef struct {
  const char *domain;
  int64_t version;
} tl_onnx_opset;
typedef TL_LIST(tl_onnx_opset) tl_onnx_opset_list;

typedef struct {
  const char *name, *domain, *overload;
  tl_onnx_graph body;
  tl_onnx_attribute_list defaults;
  tl_onnx_opset_list opsets;
} tl_onnx_function;

typedef struct {
  int64_t ir_version;
  int64_t opset; /* of the default domain; 0 if that is not imported */
  tl_onnx_graph graph;
  tl_onnx_opset_list opsets;
  TL_LIST(tl_onnx_function) functions;
  tl_dict function_by_key;
  tl_dict inner_names; /* all that the graphs inside nodes define */
  bool has_external_data, has_training;
} tl_onnx_model;

/* 0 if the domain is not imported. */
int64_t tl_opset_of(const tl_onnx_opset_list *opsets, const char *domain);
bool tl_holds_graphs(const tl_onnx_attribute_list *attributes);
/* These two give NULL if there is none. */
const tl_onnx_attribute *tl_find_attribute(const tl_onnx_attribute_list *attributes,
                                           const char *name);
const tl_onnx_function *tl_function_for(tl_context *context, const tl_onnx_model *model,
                                        const tl_onnx_node *node);

/* For the parts that are decoded only when they are needed. False if one is malformed. */
bool tl_decode_value(tl_arena *arena, tl_bytes message, tl_onnx_value *out_value);
bool tl_decode_tensor(tl_arena *arena, tl_bytes message, tl_onnx_tensor *out_tensor);

/* A StringStringEntryProto, as metadata and external data have them. */
typedef struct {
  tl_bytes key, value;
} tl_onnx_entry;
tl_onnx_entry tl_decode_entry(tl_wire_fault *fault, tl_bytes message);

bool tl_is_default_domain(const char *domain);

/* The view points into `file` and `arena`. */
bool tl_decode_onnx(tl_arena *arena, tl_bytes file, tl_onnx_model *out_model);

#endif
