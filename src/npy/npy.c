#include "npy/npy.h"

#include <inttypes.h>
#include <string.h>

static const char magic[6] = {'\x93', 'N', 'U', 'M', 'P', 'Y'};
enum { HEADER_ALIGNMENT = 64 };

static const char *const type_codes[] = {
    [TL_F16] = "f2", [TL_F32] = "f4", [TL_F64] = "f8", [TL_I8] = "i1",
    [TL_I16] = "i2", [TL_I32] = "i4", [TL_I64] = "i8", [TL_U8] = "u1",
    [TL_U16] = "u2", [TL_U32] = "u4", [TL_U64] = "u8", [TL_BOOL] = "b1",
};

typedef struct {
  tl_context *context;
  const char *at; /* in a terminated copy of the header */
  tl_dtype dtype;
  bool big_endian, fortran_order;
  int rank;
  int64_t shape[TL_MAX_RANK];
} header;

static bool malformed(header *h) { return tl_fail(h->context, "the .npy header is malformed"); }

static void skip_spaces(header *h) { h->at += strspn(h->at, " \t\r\n"); }

static bool accept(header *h, const char *token) {
  skip_spaces(h);
  if (strncmp(h->at, token, strlen(token)) != 0) return false;
  h->at += strlen(token);
  return true;
}

static bool read_string(header *h, char *out_text, size_t capacity) {
  if (!accept(h, "'") && !accept(h, "\"")) return false;
  const char *end = strchr(h->at, h->at[-1]);
  if (!end) return false;
  snprintf(out_text, capacity, "%.*s", (int)(end - h->at), h->at);
  h->at = end + 1;
  return true;
}

static bool read_type(header *h) {
  char code[32];
  if (accept(h, "[")) return tl_fail(h->context, "arrays of records are unsupported");
  if (!read_string(h, code, sizeof code) || !*code) return malformed(h);
  h->big_endian = *code == '>';
  const char *bare = strchr("<>|=", *code) ? code + 1 : code;
  for (size_t dtype = 0; dtype < TL_COUNT(type_codes); dtype++) {
    if (!type_codes[dtype] || strcmp(bare, type_codes[dtype]) != 0) continue;
    h->dtype = (tl_dtype)dtype;
    return true;
  }
  return tl_fail(h->context, "the element type '%s' is unsupported", code);
}

static bool read_order(header *h) {
  h->fortran_order = accept(h, "True");
  return h->fortran_order || accept(h, "False") || malformed(h);
}

static bool read_extent(header *h, int64_t *out_extent) {
  skip_spaces(h);
  const char *start = h->at;
  for (*out_extent = 0; *h->at >= '0' && *h->at <= '9'; h->at++) {
    if (*out_extent > (INT64_MAX - 9) / 10) return false;
    *out_extent = *out_extent * 10 + (*h->at - '0');
  }
  if (h->at == start) return false;
  accept(h, "L"); /* as Python 2 wrote it */
  return true;
}

static bool read_shape(header *h) {
  if (!accept(h, "(")) return malformed(h);
  for (h->rank = 0; !accept(h, ")");) {
    if (h->rank == TL_MAX_RANK) {
      return tl_fail(h->context, "a rank above %d is unsupported", TL_MAX_RANK);
    }
    if (!read_extent(h, &h->shape[h->rank++])) return malformed(h);
    if (!accept(h, ",") && *h->at != ')') return malformed(h);
  }
  return true;
}

static bool read_dictionary(header *h) {
  static const struct {
    const char *key;
    bool (*read)(header *h);
  } entries[] = {{"descr", read_type}, {"fortran_order", read_order}, {"shape", read_shape}};
  unsigned seen = 0;
  if (!accept(h, "{")) return malformed(h);
  while (!accept(h, "}")) {
    char key[16];
    if (!read_string(h, key, sizeof key) || !accept(h, ":")) return malformed(h);
    size_t which = 0;
    while (which < TL_COUNT(entries) && strcmp(key, entries[which].key) != 0) which++;
    if (which == TL_COUNT(entries)) return malformed(h);
    if (!entries[which].read(h)) return false;
    seen |= 1U << which;
    if (!accept(h, ",") && *h->at != '}') return malformed(h);
  }
  return seen == (1U << TL_COUNT(entries)) - 1 || malformed(h);
}

/* Copies the elements into row-major order and little-endian bytes. */
static const void *rearrange(tl_arena *arena, const header *h, const tl_tensor *stored) {
  size_t size = tl_dtype_of(h->dtype)->size;
  int64_t count = tl_element_count(stored);
  uint8_t *copy = tl_arena_alloc(arena, (size_t)count, size);
  for (int64_t to = 0; to < count; to++) {
    int64_t from = to;
    if (h->fortran_order) {
      from = 0;
      for (int64_t axis = h->rank - 1, rest = to; axis >= 0; rest /= h->shape[axis--]) {
        from = from * h->shape[axis] + rest % h->shape[axis];
      }
    }
    const uint8_t *element = (const uint8_t *)stored->data + (size_t)from * size;
    for (size_t i = 0; i < size; i++) {
      copy[(size_t)to * size + i] = element[h->big_endian ? size - 1 - i : i];
    }
  }
  return copy;
}

bool tl_parse_npy(tl_arena *arena, tl_bytes file, tl_tensor *out_tensor) {
  tl_context *context = arena->context;
  if (file.size < sizeof magic + 2 || memcmp(file.data, magic, sizeof magic) != 0) {
    return tl_fail(context, "not a .npy file");
  }
  int major = file.data[6], minor = file.data[7];
  if (major < 1 || major > 3 || minor) {
    return tl_fail(context, "version %d.%d of the .npy format is unsupported", major, minor);
  }
  size_t start = major == 1 ? 10 : 12, bytes;
  uint32_t length = 0;
  if (file.size >= start) memcpy(&length, file.data + 8, start - 8);
  if (file.size < start || length > file.size - start) {
    return tl_fail(context, "the .npy header is truncated");
  }
  header h = {context, .at = tl_arena_string(arena, (const char *)file.data + start, length)};
  if (!read_dictionary(&h)) return false;
  if (!tl_checked_size(h.dtype, h.rank, h.shape, &bytes)) {
    return tl_fail(context, "the array's size overflows");
  }
  start += length;
  if (bytes > file.size - start) {
    return tl_fail(context, "truncated: the array needs %zu bytes, but only %zu follow the header",
                   bytes, file.size - start);
  }
  *out_tensor =
      (tl_tensor){h.dtype, h.rank, TL_COPY(arena, h.shape, (size_t)h.rank), file.data + start};
  if (h.big_endian || h.fortran_order) {
    out_tensor->data = rearrange(arena, &h, out_tensor);
  } else if ((uintptr_t)out_tensor->data % tl_dtype_of(h.dtype)->size) {
    /* An archive puts its arrays anywhere, and a session would copy this one in every run. */
    out_tensor->data = memcpy(tl_arena_alloc(arena, bytes, 1), out_tensor->data, bytes);
  }
  return true;
}

bool tl_npy_header(tl_text *text, const tl_tensor *tensor) {
  const tl_dtype_info *type = tl_dtype_of(tensor->dtype);
  if ((size_t)tensor->dtype >= TL_COUNT(type_codes)) {
    return tl_fail(text->context, "%s is unsupported in NumPy's files", type->name);
  }
  size_t start = text->count;
  tl_text_bytes(text, magic, sizeof magic);
  tl_text_bytes(text, "\1\0\0\0", 4);
  tl_text_format(text, "{'descr': '%c%s', 'fortran_order': False, 'shape': (",
                 type->size == 1 ? '|' : '<', type_codes[tensor->dtype]);
  for (int axis = 0; axis < tensor->rank; axis++) {
    tl_text_format(text, "%s%" PRId64, axis ? ", " : "", tensor->shape[axis]);
  }
  tl_text_add(text, tensor->rank == 1 ? ",), }" : "), }");
  while ((text->count - start + 1) % HEADER_ALIGNMENT) tl_text_add(text, " ");
  tl_text_add(text, "\n");
  uint16_t length = (uint16_t)(text->count - start - 10);
  memcpy(text->items + start + 8, &length, sizeof length);
  return true;
}
