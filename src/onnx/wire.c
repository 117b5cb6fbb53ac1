#include "onnx/wire.h"

#include <string.h>

enum { LONGEST_VARINT = 10, LAST_FIELD_NUMBER = (1 << 29) - 1 };

void tl_wire_fail(tl_wire_fault *fault, const uint8_t *at, const char *cause) {
  if (!fault->cause) *fault = (tl_wire_fault){cause, at};
}

static tl_bytes take(tl_wire_fault *fault, tl_bytes *from, uint64_t size) {
  if (size > from->size) {
    tl_wire_fail(fault, from->data, "a field runs past the end");
    size = 0;
  }
  tl_bytes taken = {from->data, size};
  *from = (tl_bytes){from->data + size, from->size - size};
  return taken;
}

static uint64_t take_number(tl_wire_fault *fault, tl_bytes *from, tl_wire_type type) {
  uint64_t value = 0;
  if (type != TL_VARINT) {
    tl_bytes bytes = take(fault, from, type == TL_FIXED32 ? 4 : 8);
    memcpy(&value, bytes.data, bytes.size);
    return value;
  }
  for (int i = 0; i < LONGEST_VARINT; i++) {
    tl_bytes byte = take(fault, from, 1);
    if (!byte.size) return 0;
    value |= (uint64_t)(*byte.data & 0x7f) << 7 * i;
    if (*byte.data < 0x80) return value;
  }
  tl_wire_fail(fault, from->data, "a number is too long");
  return 0;
}

bool tl_next_field(tl_wire_fault *fault, tl_bytes *message, tl_field *out_field) {
  if (fault->cause || !message->size) return false;
  const uint8_t *start = message->data;
  uint64_t tag = take_number(fault, message, TL_VARINT), number = tag >> 3;
  tl_field field = {(uint32_t)number, (tl_wire_type)(tag & 7), {message->data, 0}};
  if (!number || number > LAST_FIELD_NUMBER) {
    tl_wire_fail(fault, start, "a field has an impossible number");
  } else if (field.type == TL_DELIMITED) {
    field.payload = take(fault, message, take_number(fault, message, TL_VARINT));
  } else if (field.type == TL_VARINT || field.type == TL_FIXED32 || field.type == TL_FIXED64) {
    take_number(fault, message, field.type);
    field.payload.size = (size_t)(message->data - field.payload.data);
  } else {
    tl_wire_fail(fault, start, "a field has an unknown wire type");
  }
  *out_field = field;
  return !fault->cause;
}

static bool has_type(tl_wire_fault *fault, tl_field field, tl_wire_type type) {
  if (field.type != type) tl_wire_fail(fault, field.payload.data, "a field has the wrong type");
  return !fault->cause;
}

uint64_t tl_field_number(tl_wire_fault *fault, tl_field field, tl_wire_type type) {
  return has_type(fault, field, type) ? take_number(fault, &field.payload, type) : 0;
}

tl_bytes tl_field_bytes(tl_wire_fault *fault, tl_field field) {
  if (!has_type(fault, field, TL_DELIMITED)) field.payload.size = 0;
  return field.payload;
}

bool tl_next_number(tl_wire_fault *fault, tl_field *field, tl_wire_type type, uint64_t *out_bits) {
  if (!field->payload.size) return false;
  if (field->type != TL_DELIMITED && !has_type(fault, *field, type)) return false;
  *out_bits = take_number(fault, &field->payload, type);
  return !fault->cause;
}
