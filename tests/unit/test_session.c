/* What the C API promises beyond the command line's use of it. */
#include "tenlo/session.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

static tl_model *load(tl_context *context) {
  tl_model *model;
  assert_int_equal(tl_model_load(context, TL_SOURCE_DIR "/examples/classifier.onnx", &model),
                   TL_OK);
  return model;
}

static tl_session *start(tl_model *model, bool interpret) {
  tl_session *session;
  tl_session_options options = {sizeof options, .threads = 2, .interpret = interpret};
  assert_int_equal(tl_session_create(model, &options, &session), TL_OK);
  return session;
}

/* NULL if the run fails. */
static const tl_tensor *run(tl_session *session, int64_t sequence, const void *tokens) {
  tl_array input = {"tokens", {TL_I64, 2, (int64_t[]){1, sequence}, tokens}};
  const tl_array *outputs;
  size_t count;
  return tl_session_run(session, &input, 1, &outputs, &count) ? NULL : &outputs->tensor;
}

static void test_a_session_outlives_errors_and_later_choices(void **state) {
  (void)state;
  static const int64_t tokens[65] = {3, 1, 4, 99};
  _Alignas(8) char misaligned[1 + sizeof tokens];
  memcpy(misaligned + 1, tokens, sizeof tokens);
  for (int interpret = 0; interpret < 2; interpret++) {
    tl_context *context = tl_context_create();
    tl_model *model = load(context);
    tl_session *session = start(model, interpret);
    float first[3];
    memcpy(first, run(session, 3, tokens)->data, sizeof first);
    assert_null(run(session, 4, tokens));
    assert_null(run(session, 65, tokens));
    assert_null(run(session, -1, tokens));
    assert_null(run(session, 3, NULL));
    assert_int_equal(tl_model_fix_dim(model, "sequence", 2), TL_OK);
    tl_session *narrow = start(model, true);
    assert_null(run(narrow, 3, tokens));
    tl_session_destroy(narrow);
    assert_memory_equal(run(session, 3, misaligned + 1)->data, first, sizeof first);
    tl_context_destroy(context);
  }
}

static void test_outputs_go_into_buffers_that_can_hold_them(void **state) {
  (void)state;
  static const int64_t tokens[] = {3, 1, 4};
  tl_array input = {"tokens", {TL_I64, 2, (int64_t[]){1, 3}, tokens}};
  for (int interpret = 0; interpret < 2; interpret++) {
    tl_context *context = tl_context_create();
    tl_session *session = start(load(context), interpret);
    float want[3];
    memcpy(want, run(session, 3, tokens)->data, sizeof want);
    const tl_array *outputs;
    size_t count;
    assert_int_equal(tl_session_plan(session, &input, 1, &outputs, &count), TL_OK);
    assert_int_equal(outputs->tensor.shape[0], interpret ? -1 : 1);
    assert_int_equal(outputs->tensor.shape[1], 3);
    for (size_t offset = 0; offset < 2; offset++) {
      _Alignas(float) char memory[1 + sizeof want] = {0};
      tl_buffer buffer = {memory + offset, sizeof want};
      assert_int_equal(tl_session_run_into(session, &input, 1, &buffer, &outputs, &count), TL_OK);
      assert_ptr_equal(outputs->tensor.data, buffer.data);
      assert_memory_equal(buffer.data, want, sizeof want);
      buffer.size--;
      assert_int_equal(tl_session_run_into(session, &input, 1, &buffer, &outputs, &count),
                       TL_ERROR);
    }
    tl_context_destroy(context);
  }
}

static void test_a_clone_has_its_own_outputs_and_errors(void **state) {
  (void)state;
  static const int64_t tokens[] = {3, 1, 4, 99};
  tl_context *context = tl_context_create(), *other = tl_context_create();
  tl_model *model = load(context);
  tl_session *session = start(model, false), *clone;
  assert_int_equal(tl_session_clone(start(model, true), other, &clone), TL_ERROR);
  assert_int_equal(tl_session_clone(session, other, &clone), TL_OK);
  const void *first = run(session, 3, tokens)->data;
  assert_memory_equal(run(clone, 3, tokens)->data, first, 3 * sizeof(float));
  assert_memory_not_equal(run(clone, 2, tokens)->data, first, 3 * sizeof(float));
  assert_null(run(clone, 4, tokens));
  assert_non_null(strstr(tl_context_error(other), "classifier.onnx"));
  tl_session_destroy(clone);
  assert_non_null(run(session, 3, tokens));
  tl_context_destroy(context);
  tl_context_destroy(other);
}

static void test_an_output_may_be_the_next_input(void **state) {
  (void)state;
  static const int64_t tokens[] = {3, 1, 4};
  for (int interpret = 0; interpret < 2; interpret++) {
    tl_context *context = tl_context_create();
    tl_model *model = load(context);
    assert_int_equal(tl_model_keep_output(model, "tokens"), TL_OK);
    tl_session *session = start(model, interpret);
    const void *data = tokens;
    for (int i = 0; i < 3; i++) data = run(session, 3, data)->data;
    assert_memory_equal(data, tokens, sizeof tokens);
    tl_session_destroy(session);
    tl_context_destroy(context);
  }
}

static void test_options_may_be_larger_if_the_rest_is_zero(void **state) {
  (void)state;
  struct {
    tl_session_options known;
    int64_t newer;
  } options = {{sizeof options, .interpret = true}, 0};
  tl_context *context = tl_context_create();
  tl_session *session;
  assert_int_equal(tl_session_create(load(context), &options.known, &session), TL_OK);
  options.newer = 1;
  assert_int_equal(tl_session_create(load(context), &options.known, &session), TL_ERROR);
  assert_null(session);
  tl_context_destroy(context);
}

/* The weights are the same for any length, so only the code tells which library it is. */
static tl_session *ship_and_start(tl_context *context, int64_t sequence) {
  tl_model *model = load(context), *shipped;
  tl_compile_options options = {sizeof options, .shared = true, .cpus = "generic"};
  assert_int_equal(tl_model_keep_output(model, "tokens"), TL_OK);
  assert_int_equal(tl_model_fix_dim(model, "sequence", sequence), TL_OK);
  assert_int_equal(tl_model_compile(model, "shipped", "model", &options), TL_OK);
  assert_int_equal(tl_model_load(context, "shipped", &shipped), TL_OK);
  return start(shipped, false);
}

static void test_a_library_may_be_replaced_while_it_is_in_use(void **state) {
  (void)state;
  static const int64_t tokens[] = {3, 1, 4};
  tl_context *context = tl_context_create();
  tl_session *older = ship_and_start(context, 2), *newer = ship_and_start(context, 3);
  assert_non_null(run(older, 2, tokens));
  assert_non_null(run(newer, 3, tokens));
  assert_null(run(newer, 2, tokens));
  tl_context_destroy(context);
}

int main(void) {
  setenv("TENLO_CACHE", "cache", 1);
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(test_a_session_outlives_errors_and_later_choices),
      cmocka_unit_test(test_outputs_go_into_buffers_that_can_hold_them),
      cmocka_unit_test(test_a_clone_has_its_own_outputs_and_errors),
      cmocka_unit_test(test_an_output_may_be_the_next_input),
      cmocka_unit_test(test_a_library_may_be_replaced_while_it_is_in_use),
      cmocka_unit_test(test_options_may_be_larger_if_the_rest_is_zero),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
