/* The protocol buffer wire format, written. It knows nothing of ONNX.
 *
 * A message copies what is small and refers to what is large, so weights go straight from where
 * they are mapped to the file. Start one as `{.own = {.context = context}}`. */
#ifndef TL_ONNX_ENCODE_H
#define TL_ONNX_ENCODE_H

#include "base/list.h"
#include "base/text.h"
#include "onnx/wire.h"

typedef struct {
  tl_text own;
  TL_LIST(struct tl_borrowed {
    size_t position; /* in `own` */
    tl_bytes bytes;
  })
  borrowed;
  size_t size;
} tl_message;

static inline tl_message tl_new_message(tl_context *context) {
  return (tl_message){.own = {.context = context}};
}

void tl_put_int(tl_message *message, uint32_t field, int64_t value);
void tl_put_float(tl_message *message, uint32_t field, float value);
void tl_put_string(tl_message *message, uint32_t field, const char *value);
/* An entry of a map from strings to strings. */
void tl_put_entry(tl_message *message, uint32_t field, const char *key, const char *value);
/* The bytes must last until the message has been written. */
void tl_put_bytes(tl_message *message, uint32_t field, tl_bytes value);
/* These two free `inner`. The second adds its fields, rather than one field that holds them. */
void tl_put_message(tl_message *message, uint32_t field, tl_message *inner);
void tl_put_fields(tl_message *message, tl_message *inner);

/* Copies the fields of a message that has been decoded without a fault, unknown ones too, but for
 * those whose numbers are bits of `left_out`. */
void tl_copy_fields(tl_message *message, tl_bytes from, uint32_t left_out);
#define TL_FIELD(number) (UINT32_C(1) << (number))

/* The caller checks the stream for errors. */
void tl_write_message(const tl_message *message, FILE *stream);
void tl_free_message(tl_message *message);

#endif
