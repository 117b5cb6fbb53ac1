/* tenlo/module.h, and the parser and inference on damaged text. */
#include "tenlo/module.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include <cmocka.h>

static tl_module *inferred(tl_context *context, const char *text) {
  tl_module *module;
  assert_int_equal(tl_module_parse(context, NULL, text, strlen(text), &module), TL_OK);
  assert_int_equal(tl_module_infer(module, TL_CLOSE_FOLD), TL_OK);
  return module;
}

static void assert_type_of(tl_module *module, const char *expression, const char *expected) {
  const char *type;
  assert_int_equal(tl_module_type_of(module, expression, &type), TL_OK);
  assert_string_equal(type, expected);
}

static void a_function_is_inferred_as_it_is_added_and_may_call_itself(void **state) {
  (void)state;
  tl_context *context = tl_context_create();
  tl_module *module = inferred(context, "def twice(x: f32[n]) { Concat(x, x, axis=0) }");
  assert_int_equal(tl_module_add(module, "def sum(n) { if n == 0 { 0 } else { n + sum(n - 1) } }"),
                   TL_OK);
  const char *type;
  assert_int_equal(tl_module_type(module, "sum", &type), TL_OK);
  assert_string_equal(type, "fn(int) -> int");
  assert_type_of(module, "(sum(3), twice([1.0, 2.0]))", "(int, f32[4])");
  assert_type_of(module, "sum(free) < 1", "bool");
  assert_int_equal(tl_module_verify(module), TL_OK);
  tl_context_destroy(context);
}

static void a_failed_addition_leaves_the_module_as_it_was(void **state) {
  (void)state;
  tl_context *context = tl_context_create();
  tl_module *module = inferred(context, "def one() { 1 }");
  const char *before, *after, *type;
  assert_int_equal(tl_module_print(module, &before), TL_OK);
  assert_int_equal(tl_module_add(module, "def two() { 2 }\ndef bad() { one() + true }"), TL_ERROR);
  assert_non_null(strstr(tl_context_error(context), "<text>:2:19: '+' does not take int and bool"));
  assert_int_equal(tl_module_add(module, "def one() { 2 }"), TL_ERROR);
  assert_int_equal(tl_module_add(module, "one()"), TL_ERROR);
  assert_int_equal(tl_module_type_of(module, "one(", &type), TL_ERROR);
  assert_int_equal(tl_module_print(module, &after), TL_OK);
  assert_string_equal(before, after);
  assert_int_equal(tl_module_add(module, "def two() { true }"), TL_OK);
  assert_type_of(module, "(one(), two())", "(int, bool)");
  tl_context_destroy(context);
}

static void free_variables_are_listed_by_where_they_stand(void **state) {
  (void)state;
  tl_context *context = tl_context_create();
  tl_module *module = inferred(context, "fn(x: Tensor[T, s]) { (x, b + 1, a + b) }");
  const char *const *names;
  size_t count;
  for (int of_types = 0; of_types < 2; of_types++) {
    assert_int_equal(tl_module_free_variables(module, of_types, &names, &count), TL_OK);
    assert_int_equal(count, 2);
    assert_string_equal(names[0], of_types ? "T" : "b");
    assert_string_equal(names[1], of_types ? "s" : "a");
  }
  tl_context_destroy(context);
}

/* Words are separated by single spaces, so that they can be swapped. */
static const char *const samples[] = {
    "def f < T : dtype , n : dim > ( x : T [ n , 2 ] , k : int ) -> T [ n , 2 ] where k >= 0 { if "
    "k == 0 "
    "{ x } else { f ( x + x , k - 1 ) } } def main ( x : f32 [ m , 2 ] ) { let g = f ; let r = ref "
    "( x ) "
    "; store ( r , g ( x , 2 ) ) ; for i in 0 .. m with ( s = x , t = 0 ) { ( Concat ( s , load ( "
    "r ) , "
    "axis = 0 ) , t + i ) } }",
    "let x = [ 1.0 , 0.0 ] ; dataflow { let s = shape ( 2 , 1 ) ; let y : Tensor [ f32 , s ] = "
    "Reshape ( "
    "x , s ) ; let z @ note ( 1 ) = match_cast ( NonZero ( y ) , i64 [ 2 , k ] ) ; output y , z ; "
    "} let "
    "( a , b ) = ( y , Neg ( z ) ) ; let f = fn ( g , v ) { g ( v ) } ; while i < 3 with ( i = 0 ) "
    "{ f ( "
    "fn ( w ) { w + 1 } , i ) }",
    "lowered def main < n : dim > ( x : f32 [ n ] ) { let y : f32 [ n ] = ! alloc ( ) ; ! for_each "
    "( ) [ 0 "
    ", n ] with ( i : int ) { let a : f32 = ! load_element ( x ) [ i ] ; let b : f32 = ! literal ( "
    "bits = "
    "0 ) ; ! store_element ( y , a ) [ i ] ; } ; y }",
};

enum { MOST_WORDS = 256, TRIALS = 1500 };

static size_t below(uint64_t *seed, size_t limit) {
  *seed = *seed * 6364136223846793005U + 1442695040888963407U;
  return (size_t)(*seed >> 33) % limit;
}

/* The sample with one word dropped, or replaced by another of its words. */
static void damage(const char *sample, uint64_t *seed, char *out) {
  const char *words[MOST_WORDS];
  size_t count = 0;
  for (const char *at = sample; *at; at += *at == ' ') {
    words[count++] = at;
    at += strcspn(at, " ");
  }
  size_t victim = below(seed, count);
  words[victim] = below(seed, 8) ? words[below(seed, count)] : "";
  for (size_t i = 0; i < count; i++) {
    size_t length = strcspn(words[i], " ");
    memcpy(out, words[i], length);
    out[length] = ' ';
    out += length + 1;
  }
  *out = '\0';
}

static void damaged_text_is_refused_or_else_is_well_formed_and_prints(void **state) {
  (void)state;
  uint64_t seed = 1;
  size_t accepted = 0;
  for (size_t trial = 0; trial < TRIALS; trial++) {
    tl_context *context = tl_context_create();
    char text[2048];
    tl_module *module;
    damage(samples[trial % (sizeof samples / sizeof *samples)], &seed, text);
    if (!tl_module_parse(context, NULL, text, strlen(text), &module) &&
        !tl_module_infer(module, TL_CLOSE_FOLD)) {
      const char *printed, *difference;
      tl_module *again;
      accepted++;
      if (tl_module_verify(module) || tl_module_print(module, &printed) ||
          tl_module_parse(context, NULL, printed, strlen(printed), &again) ||
          tl_module_infer(again, TL_CLOSE_AS_WRITTEN) ||
          tl_module_compare(module, again, &difference)) {
        fail_msg("%s\n%s", text, tl_context_error(context));
      } else if (difference) {
        fail_msg("%s\n%s\n%s", text, printed, difference);
      }
    }
    tl_context_destroy(context);
  }
  assert_in_range(accepted, TRIALS / 50, TRIALS / 2);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(a_function_is_inferred_as_it_is_added_and_may_call_itself),
      cmocka_unit_test(a_failed_addition_leaves_the_module_as_it_was),
      cmocka_unit_test(free_variables_are_listed_by_where_they_stand),
      cmocka_unit_test(damaged_text_is_refused_or_else_is_well_formed_and_prints),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
