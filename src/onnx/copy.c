/* Copies parts of the original file that hold tensors. External data must come along, and a graph
 * must capture values by the names that they have now. */
#include "onnx/writer.h"

#include <string.h>

enum { NAME = TL_TRAINING + 1, MOST_FIELDS = 26, DEEPEST_MESSAGE = 128 };
enum { TENSOR_RAW = 9, TENSOR_EXTERNAL = 13, TENSOR_LOCATION = 14 };

/* By message and field: the message that it holds, or that it names a tensor. */
static const uint8_t fields[][MOST_FIELDS] = {
    [TL_MODEL] = {[7] = TL_GRAPH, [20] = TL_TRAINING, [25] = TL_FUNCTION},
    [TL_GRAPH] = {[1] = TL_NODE,
                  [5] = TL_TENSOR,
                  [11] = TL_VALUE,
                  [12] = TL_VALUE,
                  [13] = TL_VALUE,
                  [15] = TL_SPARSE},
    [TL_NODE] = {[1] = NAME, [2] = NAME, [5] = TL_ATTRIBUTE},
    [TL_ATTRIBUTE] = {[5] = TL_TENSOR,
                      [6] = TL_GRAPH,
                      [10] = TL_TENSOR,
                      [11] = TL_GRAPH,
                      [22] = TL_SPARSE,
                      [23] = TL_SPARSE},
    [TL_TENSOR] = {[8] = NAME},
    [TL_SPARSE] = {[1] = TL_TENSOR, [2] = TL_TENSOR},
    [TL_VALUE] = {[1] = NAME},
    [TL_FUNCTION] = {[7] = TL_NODE, [11] = TL_ATTRIBUTE},
    [TL_TRAINING] = {[1] = TL_GRAPH, [2] = TL_GRAPH},
};

static bool is_malformed(const tl_copier *copier) {
  return tl_fail(copier->writer->context, "a part of the model is malformed, or nests too deep");
}

static bool copy_elements(tl_copier *copier, tl_bytes from, tl_message *out) {
  tl_writer *writer = copier->writer;
  tl_onnx_tensor tensor;
  if (!tl_decode_tensor(&writer->arena, from, &tensor)) return is_malformed(copier);
  tl_bytes elements = tensor.raw_data;
  bool ok = !tensor.is_external || tl_onnx_external_bytes(writer->file, &tensor, &elements);
  if (ok && elements.data) tl_put_elements(writer, out, elements);
  TL_LIST_FREE(writer->context, &tensor.dims);
  return ok || tl_fail(writer->context, "tensor '%s': %s", tensor.name,
                       tl_context_error(writer->context));
}

static bool copy_field(tl_copier *copier, int holds, tl_field field, tl_message *out) {
  if (holds == NAME) {
    uint32_t found = tl_dict_get(&copier->renamed, field.payload.data, field.payload.size);
    const char *name = found ? copier->new_names[found - 1] : NULL;
    tl_put_bytes(out, field.number,
                 name ? (tl_bytes){(const uint8_t *)name, strlen(name)} : field.payload);
    return true;
  }
  tl_message inner = tl_new_message(copier->writer->context);
  bool ok = ++copier->depth <= DEEPEST_MESSAGE
                ? tl_copy_message(copier, (tl_message_kind)holds, field.payload, 0, &inner)
                : is_malformed(copier);
  copier->depth--;
  tl_put_message(out, field.number, &inner);
  return ok;
}

bool tl_copy_message(tl_copier *copier, tl_message_kind kind, tl_bytes from, uint32_t left_out,
                     tl_message *out) {
  tl_bytes rest = from;
  tl_wire_fault fault = {0};
  if (kind == TL_TENSOR)
    left_out |= TL_FIELD(TENSOR_RAW) | TL_FIELD(TENSOR_EXTERNAL) | TL_FIELD(TENSOR_LOCATION);
  const uint8_t *start = rest.data;
  TL_EACH_FIELD (&fault, rest, field) {
    int holds =
        field.number < MOST_FIELDS && field.type == TL_DELIMITED ? fields[kind][field.number] : 0;
    if (!holds) {
      tl_copy_fields(out, (tl_bytes){start, (size_t)(rest.data - start)}, left_out);
    } else if (!(left_out & TL_FIELD(field.number)) && !copy_field(copier, holds, field, out)) {
      return false;
    }
    start = rest.data;
  }
  if (fault.cause) return is_malformed(copier);
  return kind != TL_TENSOR || copy_elements(copier, from, out);
}

bool tl_copy_only(tl_copier *copier, tl_message_kind kind, tl_bytes from, uint32_t chosen,
                  tl_message *out) {
  tl_wire_fault fault = {0};
  TL_EACH_FIELD (&fault, from, field) {
    bool is_chosen =
        field.number < MOST_FIELDS && chosen & TL_FIELD(field.number) && field.type == TL_DELIMITED;
    if (is_chosen && !copy_field(copier, fields[kind][field.number], field, out)) return false;
  }
  return true;
}
