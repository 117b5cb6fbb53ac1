#include "onnx/encode.h"

enum { LONGEST_COPY = 1 << 10 };

static void add_own(tl_message *message, const void *data, size_t size) {
  tl_text_bytes(&message->own, data, size);
  message->size += size;
}

static void add_bytes(tl_message *message, tl_bytes bytes) {
  if (bytes.size <= LONGEST_COPY) {
    add_own(message, bytes.data, bytes.size);
    return;
  }
  TL_PUSH(message->own.context, &message->borrowed,
          (struct tl_borrowed){message->own.count, bytes});
  message->size += bytes.size;
}

static void add_varint(tl_message *message, uint64_t value) {
  uint8_t bytes[10];
  size_t count = 0;
  for (; value > 0x7f; value >>= 7) bytes[count++] = (uint8_t)(value | 0x80);
  bytes[count++] = (uint8_t)value;
  add_own(message, bytes, count);
}

static void add_key(tl_message *message, uint32_t field, tl_wire_type type) {
  add_varint(message, (uint64_t)field << 3 | type);
}

void tl_put_int(tl_message *message, uint32_t field, int64_t value) {
  add_key(message, field, TL_VARINT);
  add_varint(message, (uint64_t)value);
}

void tl_put_float(tl_message *message, uint32_t field, float value) {
  add_key(message, field, TL_FIXED32);
  add_own(message, &value, sizeof value);
}

void tl_put_bytes(tl_message *message, uint32_t field, tl_bytes value) {
  add_key(message, field, TL_DELIMITED);
  add_varint(message, value.size);
  add_bytes(message, value);
}

void tl_put_string(tl_message *message, uint32_t field, const char *value) {
  tl_message text = tl_new_message(message->own.context);
  tl_text_add(&text.own, value);
  text.size = text.own.count;
  tl_put_message(message, field, &text);
}

void tl_put_entry(tl_message *message, uint32_t field, const char *key, const char *value) {
  enum { KEY = 1, VALUE = 2 };
  tl_message entry = tl_new_message(message->own.context);
  tl_put_string(&entry, KEY, key);
  tl_put_string(&entry, VALUE, value);
  tl_put_message(message, field, &entry);
}

void tl_put_fields(tl_message *message, tl_message *inner) {
  for (size_t i = 0; i < inner->borrowed.count; i++) {
    struct tl_borrowed piece = inner->borrowed.items[i];
    piece.position += message->own.count;
    TL_PUSH(message->own.context, &message->borrowed, piece);
  }
  tl_text_bytes(&message->own, inner->own.items, inner->own.count);
  message->size += inner->size;
  tl_free_message(inner);
}

void tl_put_message(tl_message *message, uint32_t field, tl_message *inner) {
  add_key(message, field, TL_DELIMITED);
  add_varint(message, inner->size);
  tl_put_fields(message, inner);
}

void tl_copy_fields(tl_message *message, tl_bytes from, uint32_t left_out) {
  tl_wire_fault fault = {0};
  const uint8_t *start = from.data;
  TL_EACH_FIELD (&fault, from, field) {
    bool is_kept = field.number >= 32 || !(left_out & TL_FIELD(field.number));
    if (is_kept) add_bytes(message, (tl_bytes){start, (size_t)(from.data - start)});
    start = from.data;
  }
}

void tl_write_message(const tl_message *message, FILE *stream) {
  const char *own = tl_text_string(&message->own);
  size_t written = 0;
  for (size_t i = 0; i < message->borrowed.count; i++) {
    struct tl_borrowed piece = message->borrowed.items[i];
    fwrite(own + written, 1, piece.position - written, stream);
    tl_stream_bytes(message->own.context, piece.bytes, stream);
    written = piece.position;
  }
  fwrite(own + written, 1, message->own.count - written, stream);
}

void tl_free_message(tl_message *message) {
  tl_text_free(&message->own);
  TL_LIST_FREE(message->own.context, &message->borrowed);
  message->size = 0;
}
