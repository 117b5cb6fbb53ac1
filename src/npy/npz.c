#include "npy/npz.h"

#include <string.h>

/* The records of a zip file: their signatures, and the sizes of their fixed parts. */
enum {
  LOCAL = 0x04034b50,
  CENTRAL = 0x02014b50,
  END = 0x06054b50,
  END64 = 0x06064b50,
  LOCATOR = 0x07064b50
};
enum { LOCAL_SIZE = 30, CENTRAL_SIZE = 46, END_SIZE = 22, END64_SIZE = 56, LOCATOR_SIZE = 20 };
enum { ZIP64_EXTRA = 1, ZIP64_VERSION = 45, ENCRYPTED = 1, UTF8_NAME = 1 << 11, YEAR_1980 = 0x21 };

static const char suffix[] = ".npy";
enum { SUFFIX_LENGTH = sizeof suffix - 1 };

/* CRC-32, eight bytes at a step. */
typedef struct {
  uint32_t after[8][256];
} crc_table;

static void fill_crc_table(crc_table *table) {
  for (uint32_t byte = 0; byte < 256; byte++) {
    uint32_t crc = byte;
    for (int step = 0; step < 8; step++) {
      for (int bit = 0; bit < 8; bit++) crc = crc >> 1 ^ (crc & 1 ? 0xedb88320 : 0);
      table->after[step][byte] = crc;
    }
  }
}

static uint64_t get(const uint8_t *at, size_t size) {
  uint64_t value = 0;
  memcpy(&value, at, size);
  return value;
}

static uint32_t add_to_crc(const crc_table *table, uint32_t crc, const void *data, size_t size) {
  const uint8_t *at = data;
  crc = ~crc;
  for (; size >= 8; size -= 8, at += 8) {
    uint64_t word = get(at, 8) ^ crc;
    crc = 0;
#pragma GCC unroll 8
    for (int i = 0; i < 8; i++) crc ^= table->after[7 - i][word >> 8 * i & 0xff];
  }
  for (; size; size--) crc = crc >> 8 ^ table->after[0][(crc ^ *at++) & 0xff];
  return ~crc;
}

/* Reading. */

typedef struct {
  tl_arena *arena;
  tl_bytes file;
  uint64_t unclaimed; /* members that overlap could make the work quadratic */
  crc_table crcs;
} reader;

static bool holds(tl_bytes file, uint64_t offset, uint64_t size) {
  return offset <= file.size && size <= file.size - offset;
}

static const uint8_t *record_at(tl_bytes file, uint64_t offset, uint32_t signature, size_t size) {
  return holds(file, offset, size) && get(file.data + offset, 4) == signature ? file.data + offset
                                                                              : NULL;
}

static bool damaged(const reader *r) {
  return tl_fail(r->arena->context, "the zip archive's directory is damaged");
}

static bool find_directory(const reader *r, uint64_t *out_offset, uint64_t *out_count) {
  const uint8_t *end = NULL;
  for (size_t comment = 0; !end && comment <= UINT16_MAX; comment++) {
    end = record_at(r->file, (uint64_t)r->file.size - END_SIZE - comment, END, END_SIZE);
    if (end && get(end + 20, 2) != comment) end = NULL;
  }
  if (!end) return tl_fail(r->arena->context, "not a .npz file, or a truncated one");
  *out_count = get(end + 10, 2);
  *out_offset = get(end + 16, 4);
  const uint8_t *locator =
      record_at(r->file, (uint64_t)(end - r->file.data) - LOCATOR_SIZE, LOCATOR, LOCATOR_SIZE);
  if (!locator) return true;
  end = record_at(r->file, get(locator + 8, 8), END64, END64_SIZE);
  if (!end) return damaged(r);
  *out_count = get(end + 32, 8);
  *out_offset = get(end + 48, 8);
  return true;
}

/* Each of the three numbers that does not fit 32 bits is in the zip64 field, in order. */
static void widen(tl_bytes extra, uint64_t numbers[3]) {
  for (size_t at = 0, end; holds(extra, at, 4); at = end) {
    end = at + 4 + get(extra.data + at + 2, 2);
    if (get(extra.data + at, 2) != ZIP64_EXTRA || end > extra.size) continue;
    at += 4;
    for (int i = 0; i < 3; i++) {
      if (numbers[i] != UINT32_MAX || at + 8 > end) continue;
      numbers[i] = get(extra.data + at, 8);
      at += 8;
    }
  }
}

static bool read_member(reader *r, const uint8_t *central, tl_tensor *out_tensor) {
  tl_context *context = r->arena->context;
  if (get(central + 8, 2) & ENCRYPTED) return tl_fail(context, "encryption is unsupported");
  if (get(central + 10, 2)) {
    return tl_fail(context, "compression is unsupported; write the file with numpy.savez, not "
                            "numpy.savez_compressed");
  }
  uint64_t numbers[] = {get(central + 24, 4), get(central + 20, 4), get(central + 42, 4)};
  widen((tl_bytes){central + CENTRAL_SIZE + get(central + 28, 2), get(central + 30, 2)}, numbers);
  uint64_t size = numbers[0], offset = numbers[2];
  const uint8_t *local = record_at(r->file, offset, LOCAL, LOCAL_SIZE);
  if (!local || numbers[1] != size || size > r->unclaimed) return damaged(r);
  r->unclaimed -= size;
  offset += LOCAL_SIZE + get(local + 26, 2) + get(local + 28, 2);
  if (!holds(r->file, offset, size)) return damaged(r);
  tl_bytes member = {r->file.data + offset, size};
  if (add_to_crc(&r->crcs, 0, member.data, member.size) != get(central + 16, 4)) {
    return tl_fail(context, "damaged: the checksum does not match");
  }
  return tl_parse_npy(r->arena, member, out_tensor);
}

bool tl_parse_npz(tl_arena *arena, tl_bytes file, tl_array_list *out) {
  reader r = {arena, file, .unclaimed = file.size};
  fill_crc_table(&r.crcs);
  uint64_t offset = 0, count = 0;
  if (!find_directory(&r, &offset, &count)) return false;
  for (; count; count--) {
    const uint8_t *central = record_at(file, offset, CENTRAL, CENTRAL_SIZE);
    if (!central) return damaged(&r);
    size_t length = get(central + 28, 2);
    size_t size = CENTRAL_SIZE + length + get(central + 30, 2) + get(central + 32, 2);
    if (!holds(file, offset, size)) return damaged(&r);
    offset += size;
    char *name = tl_arena_string(arena, (const char *)central + CENTRAL_SIZE, length);
    if (length >= SUFFIX_LENGTH && !strcmp(name + length - SUFFIX_LENGTH, suffix)) {
      name[length - SUFFIX_LENGTH] = '\0';
    }
    tl_array array = {.name = name};
    if (!read_member(&r, central, &array.tensor)) {
      return tl_fail(arena->context, "array '%s': %s", name, tl_context_error(arena->context));
    }
    TL_PUSH(arena->context, out, array);
  }
  return true;
}

/* Writing. Every size and offset goes in a zip64 field, so that large files take the same path. */

typedef struct {
  const char *name;
  uint32_t crc;
  uint64_t size, offset;
} member;

static void put(tl_text *text, uint64_t value, size_t size) { tl_text_bytes(text, &value, size); }

static void put_record(tl_text *text, uint32_t signature, const member *m) {
  bool central = signature == CENTRAL;
  size_t extra = central ? 24 : 16;
  put(text, signature, 4);
  if (central) put(text, ZIP64_VERSION, 2); /* made by */
  put(text, ZIP64_VERSION, 2);
  put(text, UTF8_NAME, 2);
  put(text, 0, 4); /* stored, at midnight */
  put(text, YEAR_1980, 2);
  put(text, m->crc, 4);
  put(text, UINT64_MAX, 8); /* both sizes */
  put(text, strlen(m->name) + SUFFIX_LENGTH, 2);
  put(text, 4 + extra, 2);
  if (central) {
    put(text, 0, 4); /* no comment, first disk */
    put(text, 0, 6); /* no attributes */
    put(text, UINT32_MAX, 4);
  }
  tl_text_format(text, "%s%s", m->name, suffix);
  put(text, ZIP64_EXTRA, 2);
  put(text, extra, 2);
  put(text, m->size, 8);
  put(text, m->size, 8);
  if (central) put(text, m->offset, 8);
}

static void put_end(tl_text *directory, uint64_t offset, uint64_t count) {
  uint64_t size = directory->count;
  /* NumPy knows an empty archive only if it starts with the short record. */
  if (count) {
    put(directory, END64, 4);
    put(directory, END64_SIZE - 12, 8);
    for (int i = 0; i < 2; i++) put(directory, ZIP64_VERSION, 2);
    put(directory, 0, 8); /* disks */
    for (int i = 0; i < 2; i++) put(directory, count, 8);
    put(directory, size, 8);
    put(directory, offset, 8);
    put(directory, LOCATOR, 8);
    put(directory, offset + size, 8);
    put(directory, 1, 4);
  }
  put(directory, END, 8);
  for (int i = 0; i < 2; i++) put(directory, count < UINT16_MAX ? count : UINT16_MAX, 2);
  put(directory, size < UINT32_MAX ? size : UINT32_MAX, 4);
  put(directory, offset < UINT32_MAX ? offset : UINT32_MAX, 4);
  put(directory, 0, 2);
}

static bool write_member(FILE *stream, const tl_array *array, const crc_table *crcs,
                         tl_text *directory, uint64_t *offset) {
  tl_text header = {.context = directory->context}, local = header;
  if (strlen(array->name) > UINT16_MAX - SUFFIX_LENGTH) {
    return tl_fail(header.context, "the name is too long for a zip archive");
  }
  if (!tl_npy_header(&header, &array->tensor)) return false;
  size_t bytes = tl_byte_count(&array->tensor);
  uint32_t crc = add_to_crc(crcs, 0, header.items, header.count);
  member m = {array->name, add_to_crc(crcs, crc, array->tensor.data, bytes), header.count + bytes,
              *offset};
  put_record(&local, LOCAL, &m);
  put_record(directory, CENTRAL, &m);
  fwrite(local.items, 1, local.count, stream);
  fwrite(header.items, 1, header.count, stream);
  if (bytes) fwrite(array->tensor.data, 1, bytes, stream);
  *offset += local.count + m.size;
  tl_text_free(&header);
  tl_text_free(&local);
  return true;
}

bool tl_print_npz(tl_context *context, FILE *stream, const tl_array *arrays, size_t count) {
  crc_table crcs;
  fill_crc_table(&crcs);
  tl_text directory = {.context = context};
  uint64_t offset = 0;
  for (size_t i = 0; i < count; i++) {
    if (write_member(stream, &arrays[i], &crcs, &directory, &offset)) continue;
    tl_text_free(&directory);
    return tl_fail(context, "array '%.200s': %s", arrays[i].name, tl_context_error(context));
  }
  put_end(&directory, offset, count);
  fwrite(directory.items, 1, directory.count, stream);
  tl_text_free(&directory);
  return true;
}
