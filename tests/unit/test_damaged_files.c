/* Every truncation, and seeded mutations, of a model and of NumPy's files; and the inputs that are
 * kept from fuzzing. */
#include "tests/fuzz/readers.h"

#include <glob.h>
#include <stdarg.h>

#include <cmocka.h>

enum { MUTATIONS = 4000 };

/* A seed other than 0 changes a few of the first `span` bytes. */
static bool is_accepted(reader *read, const void *data, size_t size, size_t span, uint64_t seed) {
  uint8_t *copy = memcpy(malloc(size ? size : 1), data, size);
  for (uint64_t i = 0; seed && i <= seed % 3; i++) {
    uint64_t random = tl_hash_word(seed, i << 32);
    copy[(random >> 16) % span] ^= random & 0x100 ? (uint8_t)random : 1 << random % 8;
  }
  bool ok = accepts(read, (tl_bytes){copy, size});
  free(copy);
  return ok;
}

static void damage(reader *read, const void *data, size_t size, size_t span) {
  assert_true(is_accepted(read, data, size, span, 0));
  for (size_t length = 0; length < size; length++) {
    assert_false(is_accepted(read, data, length, span, 0));
  }
  for (uint64_t seed = 1; seed <= MUTATIONS; seed++) is_accepted(read, data, size, span, seed);
}

static uint8_t contents[1 << 15];

static size_t load(const char *path) {
  FILE *file = fopen(path, "rb");
  assert_non_null(file);
  size_t size = fread(contents, 1, sizeof contents, file);
  assert_true(feof(file));
  fclose(file);
  return size;
}

static void test_inputs_from_fuzzing(void **state) {
  (void)state;
  size_t count = 0;
  for (size_t i = 0; i < TL_COUNT(readers); i++) {
    char pattern[sizeof TL_SOURCE_DIR + 64];
    snprintf(pattern, sizeof pattern, "%s/tests/fuzz/inputs/%s/*", TL_SOURCE_DIR, readers[i].name);
    glob_t found = {0};
    glob(pattern, 0, NULL, &found);
    for (size_t k = 0; k < found.gl_pathc; k++, count++) {
      print_message("%s\n", found.gl_pathv[k]);
      is_accepted(readers[i].read, contents, load(found.gl_pathv[k]), 1, 0);
    }
    globfree(&found);
  }
  assert_true(count > 0);
}

static void test_model(void **state) {
  (void)state;
  size_t size = load(TL_SOURCE_DIR "/examples/classifier.onnx");
  damage(read_model, contents, size, 800); /* the nodes come before the weights */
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
                                     cmocka_unit_test(test_npz),
                                     cmocka_unit_test(test_inputs_from_fuzzing)};
  return cmocka_run_group_tests(tests, NULL, NULL);
}
