/* Implements tenlo/arrays.h. */
#include "api/arrays.h"

#include "npy/npz.h"

#include <inttypes.h>

bool tl_check_tensor(tl_context *context, const tl_tensor *tensor) {
  size_t bytes;
  if (!tl_dtype_of(tensor->dtype)) {
    return tl_fail(context, "unsupported element type number %d", (int)tensor->dtype);
  }
  if (tensor->rank < 0 || tensor->rank > TL_MAX_RANK) {
    return tl_fail(context, "unsupported rank %d; the limit is %d", tensor->rank, TL_MAX_RANK);
  }
  if (!tl_checked_size(tensor->dtype, tensor->rank, tensor->shape, &bytes)) {
    return tl_fail(context, "a dimension is negative, or the size overflows");
  }
  return tensor->data || !bytes || tl_fail(context, "it has no data");
}

static bool fail_at(tl_context *context, const char *path) {
  return tl_fail(context, "%s: %s", path, tl_context_error(context));
}

tl_status tl_read_npy(tl_context *context, const char *path, tl_tensor *out_tensor) {
  TL_ENTER(context);
  tl_arena arena = {.context = context};
  const tl_bytes *file = tl_map_file(context, path);
  bool ok = file && (tl_parse_npy(&arena, *file, out_tensor) || fail_at(context, path));
  if (!ok) tl_free(context, file);
  return TL_LEAVE(context, ok);
}

tl_status tl_read_npz(tl_context *context, const char *path, const tl_array **out_arrays,
                      size_t *out_count) {
  TL_ENTER(context);
  tl_arena arena = {.context = context};
  tl_array_list arrays = {0};
  const tl_bytes *file = tl_map_file(context, path);
  bool ok = file && (tl_parse_npz(&arena, *file, &arrays) || fail_at(context, path));
  if (!ok) tl_free(context, file);
  *out_arrays = arrays.items;
  *out_count = ok ? arrays.count : 0;
  return TL_LEAVE(context, ok);
}

static bool end_draft(tl_context *context, tl_draft *draft, const char *path, bool written) {
  bool ok = written ? tl_finish_draft(draft) && tl_publish_draft(draft) : fail_at(context, path);
  tl_free(context, draft);
  return ok;
}

static bool print_npy(tl_context *context, FILE *stream, const tl_tensor *tensor) {
  tl_text header = {.context = context};
  if (!tl_check_tensor(context, tensor) || !tl_npy_header(&header, tensor)) return false;
  fwrite(header.items, 1, header.count, stream);
  if (tl_byte_count(tensor)) fwrite(tensor->data, 1, tl_byte_count(tensor), stream);
  tl_text_free(&header);
  return true;
}

tl_status tl_write_npy(tl_context *context, const char *path, const tl_tensor *tensor) {
  TL_ENTER(context);
  tl_draft *draft = tl_start_draft(context, path);
  bool ok = draft && end_draft(context, draft, path, print_npy(context, draft->stream, tensor));
  return TL_LEAVE(context, ok);
}

static bool print_npz(tl_context *context, FILE *stream, const tl_array *arrays, size_t count) {
  for (size_t i = 0; i < count; i++) {
    if (tl_check_tensor(context, &arrays[i].tensor)) continue;
    return tl_fail(context, "array '%s': %s", arrays[i].name, tl_context_error(context));
  }
  return tl_print_npz(context, stream, arrays, count);
}

tl_status tl_write_npz(tl_context *context, const char *path, const tl_array *arrays,
                       size_t count) {
  TL_ENTER(context);
  tl_draft *draft = tl_start_draft(context, path);
  bool ok =
      draft && end_draft(context, draft, path, print_npz(context, draft->stream, arrays, count));
  return TL_LEAVE(context, ok);
}

const char *tl_show_tensor_type(tl_context *context, const tl_tensor *tensor) {
  tl_text text = {.context = context};
  tl_text_format(&text, "%s[", tl_dtype_of(tensor->dtype)->name);
  for (int axis = 0; axis < tensor->rank; axis++) {
    tl_text_format(&text, "%s%" PRId64, axis ? ", " : "", tensor->shape[axis]);
  }
  tl_text_add(&text, "]");
  return tl_text_string(&text);
}

tl_status tl_format_type(tl_context *context, const tl_tensor *tensor, const char **out_text) {
  TL_ENTER(context);
  bool ok = tl_check_tensor(context, tensor);
  if (ok) *out_text = tl_show_tensor_type(context, tensor);
  return TL_LEAVE(context, ok);
}

void tl_add_elements(tl_text *text, const tl_tensor *tensor) {
  /* An empty tensor may have any number of empty rows. */
  enum { MOST_EMPTY_ROWS = 1 << 12 };
  int64_t rows = 1;
  for (int axis = 0; axis < tensor->rank && tensor->shape[axis] && rows <= MOST_EMPTY_ROWS;
       axis++) {
    rows *= tensor->shape[axis] <= MOST_EMPTY_ROWS ? tensor->shape[axis] : MOST_EMPTY_ROWS + 1;
  }
  if (!tl_element_count(tensor) && rows > MOST_EMPTY_ROWS) {
    tl_text_add(text, "[]");
  } else {
    tl_print_tensor(text, tensor);
  }
}

tl_status tl_format_json_string(tl_context *context, const char *string, const char **out_text) {
  TL_ENTER(context);
  tl_text text = {.context = context};
  tl_text_json(&text, string);
  *out_text = tl_text_string(&text);
  return TL_LEAVE(context, true);
}
