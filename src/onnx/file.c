#include "onnx/file.h"

#include <inttypes.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>

static tl_onnx_file *decode(tl_context *context, const char *path, const tl_bytes *bytes) {
  if (!bytes) return NULL;
  tl_onnx_file *file = tl_alloc(context, 1, sizeof *file);
  file->arena.context = context;
  file->path = tl_arena_string(&file->arena, path, strlen(path));
  if (!tl_decode_onnx(&file->arena, *bytes, &file->model)) {
    tl_free(context, bytes);
    tl_fail(context, "%s: %s", path, tl_context_error(context));
    return NULL;
  }
  TL_PUSH(context, &file->mappings, bytes);
  return file;
}

tl_onnx_file *tl_open_onnx(tl_context *context, const char *path) {
  return decode(context, path, tl_map_file(context, path));
}

tl_onnx_file *tl_copy_onnx(tl_context *context, tl_bytes bytes) {
  tl_onnx_file *file = decode(context, "<model>", tl_map_copy(context, bytes));
  if (file) file->is_in_memory = true;
  return file;
}

/* The element types that tenlo does not compute in. */
static const struct {
  const char *name;
  unsigned bits;
} others[] = {[8] = {"string", 0},
              [14] = {"complex64", 64},
              [15] = {"complex128", 128},
              [17] = {"float8e4m3fn", 8},
              [18] = {"float8e4m3fnuz", 8},
              [19] = {"float8e5m2", 8},
              [20] = {"float8e5m2fnuz", 8},
              [21] = {"uint4", 4},
              [22] = {"int4", 4},
              [23] = {"float4e2m1", 4},
              [24] = {"float8e8m0", 8},
              [25] = {"uint2", 2},
              [26] = {"int2", 2}};

bool tl_onnx_dtype(tl_context *context, int64_t data_type, tl_dtype *out_dtype) {
  if (tl_dtype_of(data_type)) {
    *out_dtype = (tl_dtype)data_type;
    return true;
  }
  if (data_type <= 0) return tl_fail(context, "it has no element type");
  if (data_type < (int64_t)TL_COUNT(others)) {
    return tl_fail(context, "unsupported element type %s", others[data_type].name);
  }
  return tl_fail(context, "unsupported element type number %" PRId64, data_type);
}

bool tl_onnx_rank(tl_context *context, size_t rank) {
  return rank <= TL_MAX_RANK ||
         tl_fail(context, "unsupported rank %zu; the limit is %d", rank, TL_MAX_RANK);
}

/* External data. */

/* With its final slash, or 0 for a bare name. */
static int folder_length(const char *path) {
  const char *slash = strrchr(path, '/');
  return slash ? (int)(slash + 1 - path) : 0;
}

static bool climbs(const char *location) {
  for (const char *part = location; *part; part += strspn(part, "/")) {
    size_t length = strcspn(part, "/");
    if (length == 2 && !strncmp(part, "..", 2)) return true;
    part += length;
  }
  return false;
}

static bool find_folder(tl_onnx_file *file, const char *path, char *out_folder) {
  return realpath(tl_arena_format(&file->arena, "%.*s.", folder_length(path), path), out_folder);
}

bool tl_is_beside_model(tl_onnx_file *file, const char *path) {
  char own[PATH_MAX], other[PATH_MAX];
  return file->is_in_memory || (find_folder(file, file->path, own) &&
                                find_folder(file, path, other) && !strcmp(own, other));
}

static const char *path_of_data(tl_onnx_file *file, const char *location) {
  return tl_arena_format(&file->arena, "%.*s%s", folder_length(file->path), file->path, location);
}

static bool is_same_place(const char *path, const char *other_path) {
  char own[PATH_MAX], other[PATH_MAX];
  return realpath(path, own) && realpath(other_path, other) && !strcmp(own, other);
}

bool tl_is_model_file(tl_onnx_file *file, const char *path) {
  return !file->is_in_memory && is_same_place(file->path, path);
}

bool tl_is_data_file(tl_onnx_file *file, const char *path) {
  for (size_t i = 0; i < file->locations.count; i++) {
    if (is_same_place(path_of_data(file, file->locations.items[i]), path)) return true;
  }
  return false;
}

/* A model may itself be a link into a store, as in a Hugging Face cache. Then the folder that holds
 * the link and the one that holds its target both count as the model's. */
static bool is_in_models_folder(tl_onnx_file *file, const char *resolved) {
  char path[PATH_MAX];
  if (realpath(file->path, path) && !strncmp(resolved, path, (size_t)folder_length(path))) {
    return true;
  }
  if (!find_folder(file, file->path, path)) return false;
  size_t length = strlen(path);
  return !strncmp(resolved, path, length) && (resolved[length] == '/' || length == 1);
}

static bool add_external(tl_onnx_file *file, const char *location) {
  tl_context *context = file->arena.context;
  if (file->is_in_memory) {
    return tl_fail(context, "a model in memory has no folder for '%s'; load it by path", location);
  }
  if (!*location) return tl_fail(context, "its external data has no location");
  if (*location == '/' || climbs(location)) {
    return tl_fail(context, "external data '%s' is outside the model's folder", location);
  }
  char resolved[PATH_MAX];
  const char *path = path_of_data(file, location);
  if (!realpath(path, resolved)) return tl_fail_on_file(context, path, "read external data");
  if (!is_in_models_folder(file, resolved)) {
    return tl_fail(context, "external data '%s' links outside the model's folder", location);
  }
  const tl_bytes *bytes = tl_map_file(context, resolved);
  if (!bytes) return false;
  size_t length = strlen(location);
  tl_dict_put(context, &file->mapping_by_location, location, length,
              (uint32_t)file->mappings.count);
  TL_PUSH(context, &file->mappings, bytes);
  TL_PUSH(context, &file->locations, tl_arena_string(&file->arena, location, length));
  return true;
}

const tl_bytes *tl_map_external(tl_onnx_file *file, const char *location) {
  uint32_t index = tl_dict_get(&file->mapping_by_location, location, strlen(location));
  if (index) return file->mappings.items[index];
  return add_external(file, location) ? TL_LAST(&file->mappings) : NULL;
}

/* Leaves the number as it is if there is no text. One too large for 64 bits becomes the largest. */
static bool read_decimal(const char *text, uint64_t *number) {
  if (!text) return true;
  *number = strtoull(text, NULL, 10);
  return *text && !text[strspn(text, "0123456789")];
}

/* `bytes` comes with the size that the shape asks for, which is the default length. */
static bool find_external(tl_onnx_file *file, const tl_onnx_tensor *proto, tl_bytes *bytes) {
  tl_context *context = file->arena.context;
  uint64_t offset = 0, length = bytes->size;
  if (!read_decimal(proto->offset, &offset) || !read_decimal(proto->length, &length)) {
    return tl_fail(context, "the offset or length of its external data is not a decimal number");
  }
  const tl_bytes *mapped = tl_map_external(file, proto->location);
  if (!mapped) return false;
  tl_bytes whole = *mapped;
  if (offset > whole.size || length > whole.size - offset) {
    return tl_fail(
        context, "%" PRIu64 " bytes at offset %" PRIu64 " run past the end of '%s', which has %zu",
        length, offset, proto->location, whole.size);
  }
  *bytes = (tl_bytes){whole.data + offset, length};
  return true;
}

bool tl_onnx_external_bytes(tl_onnx_file *file, const tl_onnx_tensor *proto, tl_bytes *out_bytes) {
  const tl_dtype_info *own = tl_dtype_of(proto->data_type);
  size_t bits = own                                             ? own->size * CHAR_BIT
                : (uint64_t)proto->data_type < TL_COUNT(others) ? others[proto->data_type].bits
                                                                : 0;
  size_t count = 0;
  bool is_sized = bits && proto->dims.count <= INT_MAX &&
                  tl_checked_size(TL_U8, (int)proto->dims.count, proto->dims.items, &count) &&
                  count < SIZE_MAX / bits - CHAR_BIT;
  if (!is_sized && !proto->length)
    return tl_fail(file->arena.context, "its external data has no length");
  out_bytes->size = (count * bits + CHAR_BIT - 1) / CHAR_BIT;
  return find_external(file, proto, out_bytes);
}

/* Declared types. */

/* Adds `value` under the name, unless it is NULL. Returns what was there before. */
static uint32_t declare(tl_onnx_file *file, const tl_onnx_graph *graph, const char *name,
                        const tl_onnx_value *value) {
  tl_context *context = file->arena.context;
  tl_text key = {.context = context};
  tl_text_format(&key, "%p %s", (const void *)graph, name);
  uint32_t before = tl_dict_get(&file->declaration_by_key, key.items, key.count);
  if (value) {
    TL_PUSH(context, &file->declarations, value);
    tl_dict_put(context, &file->declaration_by_key, key.items, key.count,
                (uint32_t)file->declarations.count);
  }
  tl_text_free(&key);
  return before;
}

const tl_onnx_value *tl_declaration(tl_onnx_file *file, const tl_onnx_graph *graph,
                                    const char *name) {
  static const tl_onnx_value is_decoded = {.name = ""};
  if (!declare(file, graph, "", NULL)) {
    declare(file, graph, "", &is_decoded);
    for (size_t i = 0; i < graph->value_info.count; i++) {
      tl_onnx_value *value = TL_NEW(&file->arena, tl_onnx_value, 1);
      if (tl_decode_value(&file->arena, graph->value_info.items[i], value))
        declare(file, graph, value->name, value);
    }
    for (size_t i = 0; i < graph->outputs.count; i++) {
      const tl_onnx_value *output = &graph->outputs.items[i];
      if (output->kind) declare(file, graph, output->name, TL_COPY(&file->arena, output, 1));
    }
  }
  uint32_t found = *name ? declare(file, graph, name, NULL) : 0;
  return found ? file->declarations.items[found - 1] : NULL;
}

bool tl_declared_sizes_hold(const tl_onnx_file *file) {
  for (size_t i = 0; i < file->model.graph.inputs.count; i++) {
    if (file->model.graph.inputs.items[i].is_overwritten) return false;
  }
  return true;
}

/* Typed fields. */

typedef struct {
  uint32_t number;
  tl_wire_type type;
} typed_field;

static typed_field field_for(tl_dtype dtype) {
  switch (dtype) {
  case TL_F32: return (typed_field){TL_ONNX_FLOAT_DATA, TL_FIXED32};
  case TL_F64: return (typed_field){TL_ONNX_DOUBLE_DATA, TL_FIXED64};
  case TL_I64: return (typed_field){TL_ONNX_INT64_DATA, TL_VARINT};
  case TL_U32:
  case TL_U64: return (typed_field){TL_ONNX_UINT64_DATA, TL_VARINT};
  default: return (typed_field){TL_ONNX_INT32_DATA, TL_VARINT};
  }
}

/* Counts the elements, and stores them unless `out` is NULL. An element is the low bytes of its
 * number, which for a 16-bit real are its bits. */
static size_t read_typed(tl_wire_fault *fault, tl_bytes message, tl_dtype dtype, uint8_t *out) {
  typed_field wanted = field_for(dtype);
  size_t count = 0, size = tl_dtype_of(dtype)->size;
  TL_EACH_FIELD (fault, message, field) {
    if (field.number != wanted.number) continue;
    for (uint64_t bits; tl_next_number(fault, &field, wanted.type, &bits); count++) {
      if (dtype == TL_BOOL) bits = bits != 0;
      if (out) memcpy(out + count * size, &bits, size);
    }
  }
  return count;
}

static bool decode_typed(tl_arena *arena, tl_bytes message, tl_dtype dtype, tl_bytes *out_bytes) {
  tl_wire_fault fault = {0};
  size_t size = read_typed(&fault, message, dtype, NULL) * tl_dtype_of(dtype)->size;
  if (fault.cause) return tl_fail(arena->context, "its elements are malformed: %s", fault.cause);
  uint8_t *data = tl_arena_alloc(arena, size, 1);
  read_typed(&fault, message, dtype, data);
  *out_bytes = (tl_bytes){data, size};
  return true;
}

/* The positions count elements, or else each is a row with a number for every axis. */
static bool fill_in(tl_onnx_file *file, const tl_onnx_tensor *sparse, const tl_tensor *dense,
                    tl_bytes *bytes) {
  enum { LARGEST_FILLED = INT32_MAX };
  tl_context *context = file->arena.context;
  tl_tensor values, indices;
  if (bytes->size > LARGEST_FILLED)
    return tl_fail(context, "unsupported: a sparse tensor that would pass 2 GB");
  if (!sparse->indices) return tl_fail(context, "it has no indices");
  if (!tl_onnx_elements(file, sparse->values, &values) ||
      !tl_onnx_elements(file, sparse->indices, &indices))
    return false;
  int64_t count = tl_element_count(&values), total = tl_element_count(dense);
  int axes = indices.rank == 1 ? 1 : dense->rank;
  if (indices.dtype != TL_I64 || tl_element_count(&indices) != count * axes)
    return tl_fail(context, "its indices do not match its values");
  uint8_t *data = tl_arena_alloc(&file->arena, bytes->size, 1);
  size_t size = tl_dtype_of(dense->dtype)->size;
  for (int64_t i = 0; i < count; i++) {
    int64_t flat = 0;
    for (int axis = 0; axis < axes; axis++) {
      int64_t position = tl_load_number(TL_I64, indices.data, i * axes + axis).integer;
      int64_t extent = indices.rank == 1 ? total : dense->shape[axis];
      if (position < 0 || position >= extent) return tl_fail(context, "an index is out of range");
      flat = flat * extent + position;
    }
    memcpy(data + (size_t)flat * size, (const uint8_t *)values.data + (size_t)i * size, size);
  }
  bytes->data = data;
  return true;
}

static const int64_t no_dims[1];

bool tl_onnx_elements(tl_onnx_file *file, const tl_onnx_tensor *proto, tl_tensor *out_tensor) {
  tl_context *context = file->arena.context;
  if (proto->is_segment) return tl_fail(context, "tensors in segments are unsupported");
  tl_tensor tensor = {.rank = (int)proto->dims.count,
                      .shape = proto->dims.count ? proto->dims.items : no_dims};
  if (!tl_onnx_dtype(context, proto->data_type, &tensor.dtype)) return false;
  if (!tl_onnx_rank(context, proto->dims.count)) return false;
  size_t needed;
  if (!tl_checked_size(tensor.dtype, tensor.rank, tensor.shape, &needed)) {
    return tl_fail(context, "a dimension is negative, or the size overflows");
  }
  tl_bytes bytes = proto->raw_data;
  if (proto->is_external || proto->is_sparse) {
    bytes.size = needed;
    if (!(proto->is_sparse ? fill_in(file, proto, &tensor, &bytes)
                           : find_external(file, proto, &bytes)))
      return false;
  } else if (!bytes.size && !decode_typed(&file->arena, proto->message, tensor.dtype, &bytes)) {
    return false;
  }
  if (bytes.size != needed) {
    return tl_fail(context, "its shape needs %zu bytes, but it holds %zu", needed, bytes.size);
  }
  tensor.data = bytes.data;
  *out_tensor = tensor;
  return true;
}

bool tl_onnx_widened_elements(tl_onnx_file *file, const tl_onnx_tensor *proto,
                              tl_tensor *out_tensor) {
  enum { UINT4 = 21, INT4, UINT2 = 25, INT2 };
  bool is_signed = proto->data_type == INT4 || proto->data_type == INT2;
  if (!is_signed && proto->data_type != UINT4 && proto->data_type != UINT2) return false;
  size_t count, bits = others[proto->data_type].bits, each = CHAR_BIT / bits;
  if (proto->is_sparse || proto->dims.count > TL_MAX_RANK ||
      !tl_checked_size(TL_U8, (int)proto->dims.count, proto->dims.items, &count))
    return false;
  tl_onnx_tensor as_bytes = *proto;
  int64_t size = (int64_t)((count + each - 1) / each);
  as_bytes.data_type = TL_U8;
  as_bytes.dims = (tl_int_list){.items = &size, .count = 1};
  tl_tensor packed;
  if (!tl_onnx_elements(file, &as_bytes, &packed)) return false;
  uint8_t *data = tl_arena_alloc(&file->arena, count, 1);
  unsigned mask = (1U << bits) - 1, sign = (unsigned)is_signed << (bits - 1);
  for (size_t i = 0; i < count; i++) {
    unsigned field = (unsigned)((const uint8_t *)packed.data)[i / each] >> i % each * bits & mask;
    data[i] = (uint8_t)((field ^ sign) - sign);
  }
  *out_tensor = (tl_tensor){is_signed ? TL_I8 : TL_U8, (int)proto->dims.count,
                            proto->dims.count ? proto->dims.items : no_dims, data};
  return true;
}
