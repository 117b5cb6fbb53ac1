/* Encodes the messages of onnx.proto that the exporter makes anew. */
#include "onnx/writer.h"

enum { TENSOR_DIMS = 1, TENSOR_TYPE = 2, TENSOR_NAME = 8, TENSOR_RAW = 9 };
enum { TENSOR_EXTERNAL = 13, TENSOR_LOCATION = 14 };

tl_message tl_tensor_header(tl_context *context, const char *name, const tl_tensor *tensor,
                            tl_bytes original) {
  const uint32_t rewritten = TL_FIELD(TENSOR_DIMS) | TL_FIELD(TENSOR_TYPE) | TL_FIELD(TENSOR_NAME) |
                             TL_FIELD(TENSOR_RAW) | TL_FIELD(TENSOR_EXTERNAL) |
                             TL_FIELD(TENSOR_LOCATION) | TL_FIELD(TL_ONNX_FLOAT_DATA) |
                             TL_FIELD(TL_ONNX_INT32_DATA) | TL_FIELD(TL_ONNX_INT64_DATA) |
                             TL_FIELD(TL_ONNX_DOUBLE_DATA) | TL_FIELD(TL_ONNX_UINT64_DATA);
  tl_message header = tl_new_message(context);
  for (int axis = 0; axis < tensor->rank; axis++)
    tl_put_int(&header, TENSOR_DIMS, tensor->shape[axis]);
  tl_put_int(&header, TENSOR_TYPE, tensor->dtype);
  tl_put_string(&header, TENSOR_NAME, name);
  tl_copy_unannotated(&header, TL_TENSOR_METADATA, original, rewritten);
  return header;
}

void tl_put_elements(tl_message *header, const tl_tensor *tensor) {
  tl_put_bytes(header, TENSOR_RAW, (tl_bytes){tensor->data, tl_byte_count(tensor)});
}

static void put_entry(tl_message *header, const char *key, const char *value) {
  enum { KEY = 1, VALUE = 2 };
  tl_message entry = tl_new_message(header->own.context);
  tl_put_string(&entry, KEY, key);
  tl_put_string(&entry, VALUE, value);
  tl_put_message(header, TENSOR_EXTERNAL, &entry);
}

void tl_put_location(tl_message *header, const char *location, size_t offset, size_t length) {
  tl_arena arena = {.context = header->own.context};
  put_entry(header, "location", location);
  put_entry(header, "offset", tl_arena_format(&arena, "%zu", offset));
  put_entry(header, "length", tl_arena_format(&arena, "%zu", length));
  tl_put_int(header, TENSOR_LOCATION, 1);
  tl_arena_free(&arena);
}

static tl_message attribute_message(tl_context *context, const tl_attr *attr) {
  enum { NAME = 1, TYPE = 20 };
  static const struct {
    uint32_t field;
    tl_onnx_attribute_type type;
  } kinds[] = {[TL_ATTR_FLOAT] = {2, TL_ONNX_FLOAT},    [TL_ATTR_INT] = {3, TL_ONNX_INT},
               [TL_ATTR_STRING] = {4, TL_ONNX_STRING},  [TL_ATTR_TENSOR] = {5, TL_ONNX_TENSOR},
               [TL_ATTR_FLOATS] = {7, TL_ONNX_FLOATS},  [TL_ATTR_INTS] = {8, TL_ONNX_INTS},
               [TL_ATTR_STRINGS] = {9, TL_ONNX_STRINGS}};
  tl_message message = tl_new_message(context);
  uint32_t field = kinds[attr->kind].field;
  tl_put_string(&message, NAME, attr->name);
  for (size_t i = 0; i < attr->count; i++) {
    if (attr->kind == TL_ATTR_INT || attr->kind == TL_ATTR_INTS) {
      tl_put_int(&message, field, attr->ints[i]);
    } else if (attr->kind == TL_ATTR_FLOAT || attr->kind == TL_ATTR_FLOATS) {
      tl_put_float(&message, field, attr->floats[i]);
    } else if (attr->kind == TL_ATTR_TENSOR) {
      tl_message tensor = tl_tensor_header(context, "", attr->tensor, (tl_bytes){0});
      tl_put_elements(&tensor, attr->tensor);
      tl_put_message(&message, field, &tensor);
    } else {
      tl_put_string(&message, field, attr->strings[i]);
    }
  }
  tl_put_int(&message, TYPE, kinds[attr->kind].type);
  return message;
}

void tl_put_node(tl_message *graph, const tl_node_parts *node) {
  enum { INPUT = 1, OUTPUT = 2, OP_TYPE = 4, ATTRIBUTE = 5 };
  tl_message message = tl_new_message(graph->own.context);
  for (size_t i = 0; i < node->input_count; i++) tl_put_string(&message, INPUT, node->inputs[i]);
  for (size_t i = 0; i < node->output_count; i++) tl_put_string(&message, OUTPUT, node->outputs[i]);
  tl_put_string(&message, OP_TYPE, node->op_type);
  for (size_t i = 0; i < node->attr_count; i++) {
    tl_message attribute = attribute_message(graph->own.context, &node->attrs[i]);
    tl_put_message(&message, ATTRIBUTE, &attribute);
  }
  tl_copy_unannotated(&message, TL_NODE_METADATA, node->original,
                      TL_FIELD(INPUT) | TL_FIELD(OUTPUT) | TL_FIELD(OP_TYPE) | TL_FIELD(ATTRIBUTE));
  if (node->module) tl_put_annotations(&message, TL_NODE_METADATA, node->module, node->op.index);
  tl_put_message(graph, TL_GRAPH_NODE, &message);
}

/* A size that depends on data has no name that a reader could look up. */
static bool is_about_inputs(tl_writer *writer, tl_expr dim) {
  tl_expr_list vars = {0};
  tl_variables(writer->module->analyzer, dim, &vars);
  bool all = true;
  for (size_t i = 0; i < vars.count; i++) {
    all &= !tl_definer(writer->module, tl_value_of(writer->module, vars.items[i])).index;
  }
  TL_LIST_FREE(writer->context, &vars);
  return all;
}

static tl_message shape_message(tl_writer *writer, const tl_type *type) {
  enum { DIM = 1, VALUE = 1, PARAM = 2 };
  tl_message shape = tl_new_message(writer->context);
  for (int axis = 0; axis < type->rank; axis++) {
    tl_message dim = tl_new_message(writer->context);
    tl_expr size = type->dims[axis];
    int64_t value;
    if (size.index && tl_as_int(writer->module->analyzer, size, &value)) {
      tl_put_int(&dim, VALUE, value);
    } else if (size.index && is_about_inputs(writer, size)) {
      tl_put_string(&dim, PARAM, tl_show_index(writer->module, size));
    }
    tl_put_message(&shape, DIM, &dim);
  }
  return shape;
}

void tl_put_value_info(tl_writer *writer, tl_message *graph, uint32_t field, const char *name,
                       const tl_type *type, tl_value annotated, tl_bytes original) {
  enum { NAME = 1, TYPE = 2, TENSOR = 1, ELEM_TYPE = 1, SHAPE = 2 };
  tl_message info = tl_new_message(writer->context), kind = info, tensor = info;
  tl_message shape = shape_message(writer, type);
  tl_put_int(&tensor, ELEM_TYPE, type->dtype);
  tl_put_message(&tensor, SHAPE, &shape);
  tl_put_message(&kind, TENSOR, &tensor);
  tl_put_string(&info, NAME, name);
  tl_put_message(&info, TYPE, &kind);
  tl_copy_unannotated(&info, TL_VALUE_METADATA, original, TL_FIELD(NAME) | TL_FIELD(TYPE));
  tl_put_annotations(&info, TL_VALUE_METADATA, writer->module, annotated.index);
  tl_put_message(graph, field, &info);
}
