/* Every truncation, and seeded mutations, of a model and of NumPy's files. Each copy is a heap
 * block of its exact size, so the sanitizer sees a read past its end, which it would not in a
 * mapping. */
#include "analysis/infer.h"
#include "analysis/verify.h"
#include "base/hash.h"
#include "npy/npz.h"
#include "onnx/import.h"

#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

enum { MUTATIONS = 4000 };

typedef bool reader(tl_arena *arena, tl_bytes file);

static bool touch(const tl_tensor *tensor) {
  volatile uint64_t hash = tl_hash_bytes(0, tensor->data, tl_byte_count(tensor));
  (void)hash;
  return true;
}

static bool read_npy(tl_arena *arena, tl_bytes file) {
  tl_tensor tensor;
  return tl_parse_npy(arena, file, &tensor) && touch(&tensor);
}

static bool read_npz(tl_arena *arena, tl_bytes file) {
  tl_array_list arrays = {0};
  if (!tl_parse_npz(arena, file, &arrays)) return false;
  for (size_t i = 0; i < arrays.count; i++) touch(&arrays.items[i].tensor);
  return true;
}

static bool read_model(tl_arena *arena, tl_bytes bytes) {
  tl_onnx_file file = {*arena, .path = "model.onnx"};
  if (!tl_decode_onnx(&file.arena, bytes, &file.model)) return false;
  tl_module *module = tl_new_module(arena->context);
  if (!tl_import_onnx(module, &file, &(tl_import_options){0}) ||
      !tl_infer(module, &(tl_infer_options){0})) {
    return false;
  }
  assert_true(tl_verify(module));
  return true;
}

static tl_status enter_and_read(tl_context *context, reader *read, tl_bytes file) {
  TL_ENTER(context);
  return TL_LEAVE(context, read(&(tl_arena){.context = context}, file));
}

/* A seed other than 0 changes a few of the first `span` bytes. */
static bool is_accepted(reader *read, const void *data, size_t size, size_t span, uint64_t seed) {
  uint8_t *copy = memcpy(malloc(size ? size : 1), data, size);
  for (uint64_t i = 0; seed && i <= seed % 3; i++) {
    uint64_t random = tl_hash_word(seed, i << 32);
    copy[(random >> 16) % span] ^= random & 0x100 ? (uint8_t)random : 1 << random % 8;
  }
  tl_context *context = tl_context_create();
  tl_status status = enter_and_read(context, read, (tl_bytes){copy, size});
  assert_true(status == TL_OK || (status == TL_ERROR && *tl_context_error(context)));
  tl_context_destroy(context);
  free(copy);
  return status == TL_OK;
}

static void damage(reader *read, const void *data, size_t size, size_t span) {
  assert_true(is_accepted(read, data, size, span, 0));
  for (size_t length = 0; length < size; length++) {
    assert_false(is_accepted(read, data, length, span, 0));
  }
  for (uint64_t seed = 1; seed <= MUTATIONS; seed++) is_accepted(read, data, size, span, seed);
}

static void test_model(void **state) {
  (void)state;
  static uint8_t data[1 << 14];
  FILE *file = fopen(TL_SOURCE_DIR "/examples/classifier.onnx", "rb");
  assert_non_null(file);
  size_t size = fread(data, 1, sizeof data, file);
  fclose(file);
  damage(read_model, data, size, 800); /* the nodes come before the weights */
}

static void test_npy(void **state) {
  (void)state;
  static const char file[] = "\x93NUMPY\1\0\x38\0"
                             "{'descr': '>i2', 'fortran_order': True, 'shape': (2,3)}\n"
                             "aabbccddeeff";
  damage(read_npy, file, sizeof file - 1, sizeof file - 1);
}

static tl_status write_npz(tl_context *context, FILE *stream) {
  TL_ENTER(context);
  tl_array arrays[] = {{"a", {TL_U8, 2, (int64_t[]){2, 3}, "abcdef"}},
                       {"b", {TL_I16, 0, NULL, "xy"}}};
  return TL_LEAVE(context, tl_print_npz(context, stream, arrays, TL_COUNT(arrays)));
}

static void test_npz(void **state) {
  (void)state;
  char *data;
  size_t size;
  FILE *stream = open_memstream(&data, &size);
  tl_context *context = tl_context_create();
  assert_int_equal(write_npz(context, stream), TL_OK);
  tl_context_destroy(context);
  fclose(stream);
  damage(read_npz, data, size, size);
  free(data);
}

int main(void) {
  const struct CMUnitTest tests[] = {cmocka_unit_test(test_model), cmocka_unit_test(test_npy),
                                     cmocka_unit_test(test_npz)};
  return cmocka_run_group_tests(tests, NULL, NULL);
}
