/* Encodes the messages of onnx.proto that the exporter makes anew. */
#include "onnx/writer.h"

/* Small tensors stay in the model, where shape inference looks. */
enum { SMALLEST_EXTERNAL = 1 << 12, EXTERNAL_ALIGNMENT = 1 << 12 };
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

void tl_put_elements(tl_writer *writer, tl_message *header, tl_bytes elements) {
  static const char zeros[EXTERNAL_ALIGNMENT];
  if (!writer->data || elements.size < SMALLEST_EXTERNAL) {
    tl_put_bytes(header, TENSOR_RAW, elements);
    return;
  }
  size_t padding = -writer->data_size % EXTERNAL_ALIGNMENT, offset = writer->data_size + padding;
  fwrite(zeros, 1, padding, writer->data->stream);
  tl_stream_bytes(writer->context, elements, writer->data->stream);
  writer->data_size = offset + elements.size;
  tl_put_entry(header, TENSOR_EXTERNAL, "location", writer->data_location);
  tl_put_entry(header, TENSOR_EXTERNAL, "offset", tl_arena_format(&writer->arena, "%zu", offset));
  tl_put_entry(header, TENSOR_EXTERNAL, "length",
               tl_arena_format(&writer->arena, "%zu", elements.size));
  tl_put_int(header, TENSOR_LOCATION, 1);
}

void tl_put_graph_attribute(tl_message *node, const char *name, tl_message *graph) {
  enum { NAME = 1, GRAPH = 6, TYPE = 20 };
  tl_message attribute = tl_new_message(node->own.context);
  tl_put_string(&attribute, NAME, name);
  tl_put_message(&attribute, GRAPH, graph);
  tl_put_int(&attribute, TYPE, TL_ONNX_GRAPH);
  tl_put_message(node, TL_NODE_ATTRIBUTE, &attribute);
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
      tl_put_bytes(&tensor, TENSOR_RAW,
                   (tl_bytes){attr->tensor->data, tl_byte_count(attr->tensor)});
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
  if (node->fields) tl_put_fields(&message, node->fields);
  tl_copy_unannotated(&message, TL_NODE_METADATA, node->original,
                      TL_FIELD(INPUT) | TL_FIELD(OUTPUT) | TL_FIELD(OP_TYPE) | TL_FIELD(ATTRIBUTE) |
                          node->left_out);
  if (node->module) tl_put_annotations(&message, TL_NODE_METADATA, node->module, node->op.index);
  tl_put_message(graph, TL_GRAPH_NODE, &message);
}

/* A size that depends on data has no name that a reader could look up. */
static bool is_about_inputs(tl_writer *writer, tl_expr dim) {
  tl_expr_list vars = {0};
  tl_variables(writer->module->analyzer, dim, &vars);
  bool all = true;
  for (size_t i = 0; i < vars.count; i++) {
    tl_value size = tl_value_of(writer->module, vars.items[i]);
    all &= writer->module->values.items[size.index].region.index ==
           tl_body(writer->module, writer->def).index;
  }
  TL_LIST_FREE(writer->context, &vars);
  return all;
}

/* The message in a field, at `position` among those of its number. Empty if there is none. */
static tl_bytes inner_message(tl_bytes outer, uint32_t number, int position) {
  tl_wire_fault fault = {0};
  TL_EACH_FIELD (&fault, outer, field) {
    if (field.number == number && field.type == TL_DELIMITED && !position--) return field.payload;
  }
  return (tl_bytes){0};
}

/* `fallback` may be NULL. A disputed number is written as an expression, which no checker reads.
 * `original` gives the other fields, such as denotations. */
static tl_message shape_message(tl_writer *writer, const tl_type *type, const tl_onnx_dim *fallback,
                                bool is_disputed, tl_bytes original) {
  enum { DIM = 1, VALUE = 1, PARAM = 2 };
  tl_message shape = tl_new_message(writer->context);
  for (int axis = 0; axis < type->rank; axis++) {
    tl_expr size = type->dims[axis];
    tl_onnx_dim stated = {-1, ""};
    if (!size.index || !is_about_inputs(writer, size)) {
      if (fallback) stated = fallback[axis];
    } else if (is_disputed || !tl_as_int(writer->module->analyzer, size, &stated.value)) {
      stated = (tl_onnx_dim){-1, tl_show_index(writer->module, size)};
    }
    tl_message dim = tl_new_message(writer->context);
    if (stated.value >= 0) tl_put_int(&dim, VALUE, stated.value);
    if (*stated.param) tl_put_string(&dim, PARAM, stated.param);
    tl_copy_fields(&dim, inner_message(original, DIM, axis), TL_FIELD(VALUE) | TL_FIELD(PARAM));
    tl_put_message(&shape, DIM, &dim);
  }
  return shape;
}

static bool can_be_stated(const tl_type *type) {
  return type && (type->dtype || type->element || (tl_is_collection(type) && type->count));
}

static tl_message type_message(tl_writer *writer, const tl_type *type, const tl_onnx_dim *fallback,
                               bool is_disputed, tl_bytes original) {
  enum { TENSOR = 1, SEQUENCE = 4, MAP = 5, OPAQUE = 7, SPARSE = 8, OPTIONAL = 9 };
  enum { ELEM_TYPE = 1, SHAPE = 2 };
  tl_message whole = tl_new_message(writer->context), kind = whole;
  tl_copy_fields(&whole, original,
                 TL_FIELD(TENSOR) | TL_FIELD(SEQUENCE) | TL_FIELD(MAP) | TL_FIELD(OPAQUE) |
                     TL_FIELD(SPARSE) | TL_FIELD(OPTIONAL));
  if (tl_is_collection(type)) {
    tl_message item = type_message(writer, type->items[0], NULL, is_disputed, (tl_bytes){0});
    tl_put_message(&kind, ELEM_TYPE, &item);
    tl_put_message(&whole, type->kind == TL_TYPE_SEQUENCE ? SEQUENCE : OPTIONAL, &kind);
    return whole;
  }
  tl_put_int(&kind, ELEM_TYPE, tl_element_of(type)->dtype);
  if (type->kind != TL_TYPE_FOREIGN) {
    tl_message shape = shape_message(writer, type, fallback, is_disputed,
                                     inner_message(inner_message(original, TENSOR, 0), SHAPE, 0));
    tl_put_message(&kind, SHAPE, &shape);
  }
  tl_put_message(&whole, TENSOR, &kind);
  return whole;
}

void tl_put_value_info(tl_writer *writer, tl_message *graph, uint32_t field, tl_value_parts value) {
  enum { NAME = 1, TYPE = 2 };
  const tl_onnx_value *declared = value.declared;
  const tl_type *type = value.type;
  bool is_declared = declared && declared->kind;
  bool is_inferred = can_be_stated(type) && (type->dtype || !is_declared);
  if (field == TL_GRAPH_VALUE_INFO && !is_inferred && !is_declared) return;
  /* Though its type is not to be trusted, an old value_info may have a doc string. */
  const tl_onnx_graph *main = &writer->file->model.graph;
  if (!declared && field == TL_GRAPH_VALUE_INFO && main->value_info.count)
    declared = tl_declaration(writer->file, main, value.name);
  tl_bytes original = declared ? declared->message : (tl_bytes){0};
  tl_message info = tl_new_message(writer->context);
  tl_put_string(&info, NAME, value.name);
  if (is_inferred) {
    bool falls_back =
        value.keeps_sizes && is_declared && declared->dims.count == (size_t)type->rank;
    tl_message stated =
        type_message(writer, type, falls_back ? declared->dims.items : NULL,
                     writer->is_disputed[value.value.index], inner_message(original, TYPE, 0));
    tl_put_message(&info, TYPE, &stated);
  }
  tl_copy_unannotated(&info, TL_VALUE_METADATA, original,
                      TL_FIELD(NAME) | (is_inferred ? TL_FIELD(TYPE) : 0));
  tl_put_annotations(&info, TL_VALUE_METADATA, writer->module, value.value.index);
  tl_put_message(graph, field, &info);
}
