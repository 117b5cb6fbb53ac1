#include "onnx/proto.h"

#include "base/text.h"

#include <string.h>

enum { DEEPEST_GRAPH = 32 };

/* Each function below decodes the message of its name. It adds to what `out` holds, since a
 * message that occurs twice in a singular field is merged. */

typedef struct {
  tl_context *context;
  tl_arena *arena;
  tl_onnx_model *model;
  tl_wire_fault fault;
  int depth; /* of graphs inside nodes */
  bool is_too_deep, has_nul, has_graph;
} decoder;

bool tl_is_default_domain(const char *domain) { return !*domain || !strcmp(domain, "ai.onnx"); }

static tl_bytes bytes_of(decoder *d, tl_field field) { return tl_field_bytes(&d->fault, field); }

static int64_t int_of(decoder *d, tl_field field) {
  return (int64_t)tl_field_number(&d->fault, field, TL_VARINT);
}

static float float_from_bits(uint64_t bits) {
  float value;
  memcpy(&value, &bits, sizeof value);
  return value;
}

static const char *as_string(decoder *d, tl_bytes bytes) {
  d->has_nul |= memchr(bytes.data, 0, bytes.size) != NULL;
  return tl_arena_string(d->arena, (const char *)bytes.data, bytes.size);
}

static const char *string_of(decoder *d, tl_field field) {
  return as_string(d, bytes_of(d, field));
}

static void add_ints(decoder *d, tl_field field, tl_int_list *out) {
  for (uint64_t bits; tl_next_number(&d->fault, &field, TL_VARINT, &bits);) {
    TL_PUSH(d->context, out, (int64_t)bits);
  }
}

tl_onnx_entry tl_decode_entry(tl_wire_fault *fault, tl_bytes message) {
  enum { KEY = 1, VALUE = 2 };
  tl_onnx_entry entry = {{message.data, 0}, {message.data, 0}};
  TL_EACH_FIELD (fault, message, field) {
    if (field.number == KEY) entry.key = tl_field_bytes(fault, field);
    if (field.number == VALUE) entry.value = tl_field_bytes(fault, field);
  }
  return entry;
}

static void decode_external_entry(decoder *d, tl_bytes message, tl_onnx_tensor *out) {
  tl_onnx_entry entry = tl_decode_entry(&d->fault, message);
  const char *key = as_string(d, entry.key), *value = as_string(d, entry.value);
  if (!strcmp(key, "location")) out->location = value;
  if (!strcmp(key, "offset")) out->offset = value;
  if (!strcmp(key, "length")) out->length = value;
}

static tl_onnx_tensor decode_tensor(decoder *d, tl_bytes message) {
  enum { DIMS = 1, TYPE = 2, SEGMENT = 3, NAME = 8, RAW = 9, EXTERNAL = 13, LOCATION = 14 };
  tl_onnx_tensor tensor = {.name = "", .message = message, .location = ""};
  TL_EACH_FIELD (&d->fault, message, field) {
    switch (field.number) {
    case DIMS: add_ints(d, field, &tensor.dims); break;
    case TYPE: tensor.data_type = int_of(d, field); break;
    case SEGMENT: tensor.is_segment = true; break;
    case NAME: tensor.name = string_of(d, field); break;
    case RAW: tensor.raw_data = bytes_of(d, field); break;
    case EXTERNAL: decode_external_entry(d, bytes_of(d, field), &tensor); break;
    case LOCATION: tensor.is_external = int_of(d, field) == 1; break;
    default: break;
    }
  }
  d->model->has_external_data |= tensor.is_external;
  return tensor;
}

static tl_onnx_tensor decode_sparse_tensor(decoder *d, tl_bytes message) {
  enum { VALUES = 1, INDICES = 2, DIMS = 3 };
  tl_onnx_tensor tensor = {.name = "", .message = message, .is_sparse = true};
  TL_EACH_FIELD (&d->fault, message, field) {
    if (field.number == DIMS) add_ints(d, field, &tensor.dims);
    if (field.number != VALUES && field.number != INDICES) continue;
    tl_onnx_tensor part = decode_tensor(d, bytes_of(d, field));
    *(field.number == VALUES ? &tensor.values : &tensor.indices) = TL_COPY(d->arena, &part, 1);
  }
  if (tensor.values) {
    tensor.name = tensor.values->name;
    tensor.data_type = tensor.values->data_type;
  }
  return tensor;
}

static void decode_graph(decoder *d, tl_bytes message, tl_onnx_graph *out);

static void decode_subgraph(decoder *d, tl_bytes message, tl_onnx_graph *out) {
  d->is_too_deep |= d->depth == DEEPEST_GRAPH;
  if (d->is_too_deep) return;
  d->depth++;
  decode_graph(d, message, out);
  d->depth--;
}

static void note_name(decoder *d, tl_dict *seen, const char *name, tl_string_list *out_new) {
  if (!*name || tl_dict_get(seen, name, strlen(name))) return;
  tl_dict_put(d->context, seen, name, strlen(name), 1);
  if (out_new) TL_PUSH(d->context, out_new, name);
}

static void note_names(decoder *d, tl_dict *seen, tl_string_list names, tl_string_list *out_new) {
  for (size_t i = 0; i < names.count; i++) note_name(d, seen, names.items[i], out_new);
}

static void note_definitions(decoder *d, tl_dict *seen, const tl_onnx_graph *graph) {
  for (size_t i = 0; i < graph->inputs.count; i++)
    note_name(d, seen, graph->inputs.items[i].name, NULL);
  for (size_t i = 0; i < graph->initializers.count; i++)
    note_name(d, seen, graph->initializers.items[i].name, NULL);
  for (size_t i = 0; i < graph->nodes.count; i++)
    note_names(d, seen, graph->nodes.items[i].outputs, NULL);
}

static void add_captures(decoder *d, const tl_onnx_graph *graph, tl_string_list *out) {
  tl_dict seen = {0};
  note_definitions(d, &d->model->inner_names, graph);
  note_definitions(d, &seen, graph);
  for (size_t i = 0; i < graph->nodes.count; i++) {
    note_names(d, &seen, graph->nodes.items[i].inputs, out);
    note_names(d, &seen, graph->nodes.items[i].captures, out);
  }
  for (size_t i = 0; i < graph->outputs.count; i++)
    note_name(d, &seen, graph->outputs.items[i].name, out);
  tl_dict_free(d->context, &seen);
}

/* Adds to `captures` what its graphs take from around them. */
static tl_onnx_attribute decode_attribute(decoder *d, tl_bytes message, tl_string_list *captures) {
  enum {
    NAME = 1,
    F = 2,
    I = 3,
    S = 4,
    T = 5,
    G = 6,
    FLOATS = 7,
    INTS = 8,
    STRINGS = 9,
    TENSORS = 10,
    GRAPHS = 11,
    TYPE = 20,
    REFERENCE = 21,
    SPARSE = 22
  };
  tl_onnx_attribute out = {.name = "", .s = {message.data, 0}, .reference = "", .message = message};
  TL_EACH_FIELD (&d->fault, message, field) {
    switch (field.number) {
    case NAME: out.name = string_of(d, field); break;
    case TYPE: out.type = int_of(d, field); break;
    case F: out.f = float_from_bits(tl_field_number(&d->fault, field, TL_FIXED32)); break;
    case I: out.i = int_of(d, field); break;
    case S: out.s = bytes_of(d, field); break;
    case T:
      out.t = TL_NEW(d->arena, tl_onnx_tensor, 1);
      *out.t = decode_tensor(d, bytes_of(d, field));
      break;
    case G:
      if (!out.g) out.g = TL_NEW(d->arena, tl_onnx_graph, 1);
      decode_subgraph(d, bytes_of(d, field), out.g);
      break;
    case GRAPHS: {
      tl_onnx_graph one = {0};
      decode_subgraph(d, bytes_of(d, field), &one);
      add_captures(d, &one, captures);
      out.has_graphs = true;
      break;
    }
    case TENSORS: decode_tensor(d, bytes_of(d, field)); break;
    case SPARSE: decode_sparse_tensor(d, bytes_of(d, field)); break;
    case REFERENCE: out.reference = string_of(d, field); break;
    case FLOATS:
      for (uint64_t bits; tl_next_number(&d->fault, &field, TL_FIXED32, &bits);) {
        TL_PUSH(d->context, &out.floats, float_from_bits(bits));
      }
      break;
    case INTS: add_ints(d, field, &out.ints); break;
    case STRINGS: TL_PUSH(d->context, &out.strings, bytes_of(d, field)); break;
    default: break;
    }
  }
  if (out.g) add_captures(d, out.g, captures);
  return out;
}

static tl_onnx_node decode_node(decoder *d, tl_bytes message) {
  enum { INPUT = 1, OUTPUT = 2, NAME = 3, OP_TYPE = 4, ATTRIBUTE = 5, DOMAIN = 7, OVERLOAD = 8 };
  tl_onnx_node node = {.name = "", .op_type = "", .domain = "", .overload = "", .message = message};
  TL_EACH_FIELD (&d->fault, message, field) {
    switch (field.number) {
    case INPUT: TL_PUSH(d->context, &node.inputs, string_of(d, field)); break;
    case OUTPUT: TL_PUSH(d->context, &node.outputs, string_of(d, field)); break;
    case NAME: node.name = string_of(d, field); break;
    case OP_TYPE: node.op_type = string_of(d, field); break;
    case DOMAIN: node.domain = string_of(d, field); break;
    case OVERLOAD: node.overload = string_of(d, field); break;
    case ATTRIBUTE:
      TL_PUSH(d->context, &node.attributes,
              decode_attribute(d, bytes_of(d, field), &node.captures));
      break;
    default: break;
    }
  }
  if (!*node.op_type) tl_wire_fail(&d->fault, message.data, "a node has no operator");
  return node;
}

static tl_onnx_dim decode_dim(decoder *d, tl_bytes message) {
  enum { VALUE = 1, PARAM = 2 };
  tl_onnx_dim dim = {-1, ""};
  TL_EACH_FIELD (&d->fault, message, field) {
    if (field.number == VALUE) dim = (tl_onnx_dim){int_of(d, field), ""};
    if (field.number == PARAM) dim = (tl_onnx_dim){-1, string_of(d, field)};
  }
  return dim;
}

static void decode_shape(decoder *d, tl_bytes message, tl_onnx_value *out) {
  enum { DIM = 1 };
  out->has_shape = true;
  TL_EACH_FIELD (&d->fault, message, field) {
    if (field.number == DIM) TL_PUSH(d->context, &out->dims, decode_dim(d, bytes_of(d, field)));
  }
}

static void decode_tensor_type(decoder *d, tl_bytes message, tl_onnx_value *out) {
  enum { ELEM_TYPE = 1, SHAPE = 2 };
  TL_EACH_FIELD (&d->fault, message, field) {
    if (field.number == ELEM_TYPE) out->elem_type = int_of(d, field);
    if (field.number == SHAPE) decode_shape(d, bytes_of(d, field), out);
  }
}

static void decode_type(decoder *d, tl_bytes message, tl_onnx_value *out) {
  enum { TENSOR = 1 };
  static const char *const kinds[] = {[TENSOR] = "tensor", [4] = "sequence",      [5] = "map",
                                      [7] = "opaque",      [8] = "sparse tensor", [9] = "optional"};
  TL_EACH_FIELD (&d->fault, message, field) {
    if (field.number < TL_COUNT(kinds) && kinds[field.number]) out->kind = kinds[field.number];
    if (field.number == TENSOR) decode_tensor_type(d, bytes_of(d, field), out);
  }
}

static tl_onnx_value decode_value_info(decoder *d, tl_bytes message) {
  enum { NAME = 1, TYPE = 2 };
  tl_onnx_value value = {.name = "", .message = message};
  TL_EACH_FIELD (&d->fault, message, field) {
    if (field.number == NAME) value.name = string_of(d, field);
    if (field.number == TYPE) decode_type(d, bytes_of(d, field), &value);
  }
  if (!*value.name) tl_wire_fail(&d->fault, message.data, "an input or output has no name");
  return value;
}

static bool has_metadata(decoder *d, tl_bytes value_info) {
  enum { METADATA = 4 };
  TL_EACH_FIELD (&d->fault, value_info, field) {
    if (field.number == METADATA) return true;
  }
  return false;
}

static void decode_graph(decoder *d, tl_bytes message, tl_onnx_graph *out) {
  enum { NODE = 1, INITIALIZER = 5, INPUT = 11, OUTPUT = 12, INFO = 13, SPARSE_INITIALIZER = 15 };
  d->has_graph |= !d->depth;
  out->message = message;
  TL_EACH_FIELD (&d->fault, message, field) {
    switch (field.number) {
    case NODE: TL_PUSH(d->context, &out->nodes, decode_node(d, bytes_of(d, field))); break;
    case INPUT: TL_PUSH(d->context, &out->inputs, decode_value_info(d, bytes_of(d, field))); break;
    case OUTPUT:
      TL_PUSH(d->context, &out->outputs, decode_value_info(d, bytes_of(d, field)));
      break;
    case INFO:
      TL_PUSH(d->context, &out->value_info, bytes_of(d, field));
      if (!has_metadata(d, bytes_of(d, field))) break;
      TL_PUSH(d->context, &out->annotated, decode_value_info(d, bytes_of(d, field)));
      break;
    case INITIALIZER:
      TL_PUSH(d->context, &out->initializers, decode_tensor(d, bytes_of(d, field)));
      break;
    case SPARSE_INITIALIZER:
      TL_PUSH(d->context, &out->initializers, decode_sparse_tensor(d, bytes_of(d, field)));
      break;
    default: break;
    }
  }
}

static tl_onnx_opset decode_opset(decoder *d, tl_bytes message) {
  enum { DOMAIN = 1, VERSION = 2 };
  tl_onnx_opset opset = {"", 0};
  TL_EACH_FIELD (&d->fault, message, field) {
    if (field.number == DOMAIN) opset.domain = string_of(d, field);
    if (field.number == VERSION) opset.version = int_of(d, field);
  }
  return opset;
}

/* Where a domain is imported twice, nodes bind to the higher version. */
int64_t tl_opset_of(const tl_onnx_opset_list *opsets, const char *domain) {
  int64_t version = 0;
  for (size_t i = 0; i < opsets->count; i++) {
    tl_onnx_opset each = opsets->items[i];
    bool is_same = tl_is_default_domain(domain) ? tl_is_default_domain(each.domain)
                                                : !strcmp(domain, each.domain);
    if (is_same && each.version > version) version = each.version;
  }
  return version;
}

const tl_onnx_attribute *tl_find_attribute(const tl_onnx_attribute_list *attributes,
                                           const char *name) {
  for (size_t i = 0; i < attributes->count; i++) {
    if (!strcmp(attributes->items[i].name, name)) return &attributes->items[i];
  }
  return NULL;
}

bool tl_holds_graphs(const tl_onnx_attribute_list *attributes) {
  for (size_t i = 0; i < attributes->count; i++) {
    if (attributes->items[i].g || attributes->items[i].has_graphs) return true;
  }
  return false;
}

static tl_text function_key(tl_context *context, const char *domain, const char *name,
                            const char *overload) {
  tl_text key = {.context = context};
  tl_text_bytes(&key, domain, strlen(domain) + 1);
  tl_text_bytes(&key, name, strlen(name) + 1);
  tl_text_add(&key, overload);
  return key;
}

const tl_onnx_function *tl_function_for(tl_context *context, const tl_onnx_model *model,
                                        const tl_onnx_node *node) {
  if (!model->functions.count) return NULL;
  tl_text key = function_key(context, node->domain, node->op_type, node->overload);
  uint32_t number = tl_dict_get(&model->function_by_key, key.items, key.count);
  tl_text_free(&key);
  return number ? &model->functions.items[number - 1] : NULL;
}

static void decode_function(decoder *d, tl_bytes message) {
  enum {
    NAME = 1,
    INPUT = 4,
    OUTPUT = 5,
    NODE = 7,
    OPSET = 9,
    DOMAIN = 10,
    DEFAULT = 11,
    INFO = 12,
    OVERLOAD = 13
  };
  tl_onnx_function out = {.name = "", .domain = "", .overload = ""};
  tl_string_list captures = {0};
  TL_EACH_FIELD (&d->fault, message, field) {
    switch (field.number) {
    case NAME: out.name = string_of(d, field); break;
    case DOMAIN: out.domain = string_of(d, field); break;
    case OVERLOAD: out.overload = string_of(d, field); break;
    case INPUT:
      TL_PUSH(d->context, &out.body.inputs, (tl_onnx_value){.name = string_of(d, field)});
      break;
    case OUTPUT:
      TL_PUSH(d->context, &out.body.outputs, (tl_onnx_value){.name = string_of(d, field)});
      break;
    case NODE: TL_PUSH(d->context, &out.body.nodes, decode_node(d, bytes_of(d, field))); break;
    case OPSET: TL_PUSH(d->context, &out.opsets, decode_opset(d, bytes_of(d, field))); break;
    case DEFAULT:
      TL_PUSH(d->context, &out.defaults, decode_attribute(d, bytes_of(d, field), &captures));
      break;
    case INFO: TL_PUSH(d->context, &out.body.value_info, bytes_of(d, field)); break;
    default: break;
    }
  }
  TL_PUSH(d->context, &d->model->functions, out);
  tl_text key = function_key(d->context, out.domain, out.name, out.overload);
  tl_dict_put(d->context, &d->model->function_by_key, key.items, key.count,
              (uint32_t)d->model->functions.count);
  tl_text_free(&key);
  TL_LIST_FREE(d->context, &captures);
}

bool tl_decode_value(tl_arena *arena, tl_bytes message, tl_onnx_value *out_value) {
  decoder d = {.context = arena->context, .arena = arena};
  *out_value = decode_value_info(&d, message);
  return !d.fault.cause;
}

bool tl_decode_tensor(tl_arena *arena, tl_bytes message, tl_onnx_tensor *out_tensor) {
  decoder d = {.context = arena->context, .arena = arena, .model = &(tl_onnx_model){0}};
  *out_tensor = decode_tensor(&d, message);
  return !d.fault.cause;
}

bool tl_decode_onnx(tl_arena *arena, tl_bytes file, tl_onnx_model *out_model) {
  enum { IR_VERSION = 1, GRAPH = 7, OPSET_IMPORT = 8, TRAINING = 20, FUNCTION = 25 };
  static const char refusal[] = "not an ONNX model, or a truncated one";
  decoder d = {.context = arena->context, .arena = arena, .model = out_model};
  tl_bytes message = file;
  *out_model = (tl_onnx_model){0};
  TL_EACH_FIELD (&d.fault, message, field) {
    if (field.number == IR_VERSION) out_model->ir_version = int_of(&d, field);
    if (field.number == GRAPH) decode_graph(&d, bytes_of(&d, field), &out_model->graph);
    if (field.number == OPSET_IMPORT)
      TL_PUSH(d.context, &out_model->opsets, decode_opset(&d, bytes_of(&d, field)));
    out_model->has_training |= field.number == TRAINING;
    if (field.number == FUNCTION) decode_function(&d, bytes_of(&d, field));
  }
  out_model->opset = tl_opset_of(&out_model->opsets, "");
  if (d.fault.cause) {
    return tl_fail(d.context, "%s: at byte %td of %zu, %s", refusal, d.fault.at - file.data,
                   file.size, d.fault.cause);
  }
  if (d.is_too_deep)
    return tl_fail(d.context, "unsupported: graphs nest more than %d deep", DEEPEST_GRAPH);
  if (!d.has_graph) return tl_fail(d.context, "%s: it has no graph", refusal);
  if (out_model->ir_version < 1) return tl_fail(d.context, "%s: it has no IR version", refusal);
  /* Opsets came with IR version 3; before it there was only the first. */
  if (out_model->ir_version < 3 && !out_model->opsets.count) {
    out_model->opset = 1;
  } else if (!out_model->opsets.count) {
    return tl_fail(d.context, "%s: it imports no opset", refusal);
  }
  return !d.has_nul || tl_fail(d.context, "a name with a NUL byte in it is unsupported");
}
