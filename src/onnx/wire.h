/* The protocol buffer wire format, read in place. It knows nothing of ONNX.
 *
 * No read leaves its message. The first fault is recorded and makes every later read find nothing,
 * so a decoder checks once, at its end. */
#ifndef TL_ONNX_WIRE_H
#define TL_ONNX_WIRE_H

#include "base/file.h"

typedef enum { TL_VARINT = 0, TL_FIXED64 = 1, TL_DELIMITED = 2, TL_FIXED32 = 5 } tl_wire_type;

typedef struct {
  const char *cause; /* NULL while all is well */
  const uint8_t *at;
} tl_wire_fault;

typedef struct {
  uint32_t number;
  tl_wire_type type;
  tl_bytes payload;
} tl_field;

void tl_wire_fail(tl_wire_fault *fault, const uint8_t *at, const char *cause);

/* Takes the first field off `message`. False at its end, or after a fault. */
bool tl_next_field(tl_wire_fault *fault, tl_bytes *message, tl_field *out_field);

#define TL_EACH_FIELD(fault, message, field)                                                       \
  for (tl_field field; tl_next_field((fault), &(message), &(field));)

/* A field of another wire type is a fault. A number comes as its bits. */
uint64_t tl_field_number(tl_wire_fault *fault, tl_field field, tl_wire_type type);
tl_bytes tl_field_bytes(tl_wire_fault *fault, tl_field field);
/* Takes the first number off a field of a repeated number, which may be packed or not. */
bool tl_next_number(tl_wire_fault *fault, tl_field *field, tl_wire_type type, uint64_t *out_bits);

#endif
