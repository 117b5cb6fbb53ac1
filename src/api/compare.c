/* tl_model_compare: whether two models give the same results on random inputs. */
#include "api/arrays.h"
#include "api/example.h"
#include "base/hash.h"
#include "tenlo/passes.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

typedef struct {
  const tl_array *items;
  size_t count;
} arrays;

/* Integers are 0 or 1, which nearly any index or mask may be. Reals are negative only in every
 * other round, since a model that takes their roots would give nothing but NaN. */
static void randomise(const tl_tensor *like, int round, size_t input) {
  void *data = (void *)like->data;
  uint64_t seed = tl_hash_word(tl_hash_word(0, (uint64_t)round), input);
  for (int64_t i = 0, count = tl_element_count(like); i < count; i++) {
    double unit = (double)(tl_hash_word(seed, (uint64_t)i) >> 11) * 0x1p-53;
    double number = !tl_is_real(like->dtype) ? round > 0 && unit < 0.75
                    : round % 2              ? 2 * unit - 1
                                             : unit;
    tl_store_number(like->dtype, data, i,
                    tl_cast_number(TL_F64, like->dtype, (tl_number){.real = number}));
  }
}

static bool make_feed(tl_model *model, int round, tl_arena *arena, arrays *out_feed) {
  if (!tl_make_up_inputs(model, round, arena, &out_feed->items, &out_feed->count)) return false;
  for (size_t i = 0; i < out_feed->count; i++) randomise(&out_feed->items[i].tensor, round, i);
  return true;
}

/* The size below which errors count as absolute. It is capped, since a mask may hold -3e38. */
static double scale_of(const tl_tensor *tensor) {
  double largest = 0;
  for (int64_t i = 0, count = tl_element_count(tensor); i < count && largest < 1; i++) {
    largest = fmax(largest, fabs(tl_load_number(tensor->dtype, tensor->data, i).real));
  }
  return fmin(largest, 1);
}

static bool is_close(double got, double wanted, double scale) {
  if (!isfinite(wanted)) return got == wanted || (isnan(got) && isnan(wanted));
  return fabs(got - wanted) <= 1e-3 * (fabs(wanted) + scale);
}

/* Appends nothing if they agree. */
static void compare_tensors(tl_text *text, const tl_array *got, const tl_tensor *wanted) {
  const char *own = tl_show_tensor_type(text->context, &got->tensor);
  const char *type = tl_show_tensor_type(text->context, wanted);
  if (strcmp(own, type) != 0) {
    tl_text_format(text, "output '%s' is %s, not %s", got->name, own, type);
    return;
  }
  bool is_real = tl_is_real(wanted->dtype);
  double scale = is_real ? scale_of(wanted) : 0;
  for (int64_t i = 0, count = tl_element_count(wanted); i < count; i++) {
    tl_number a = tl_load_number(wanted->dtype, got->tensor.data, i);
    tl_number b = tl_load_number(wanted->dtype, wanted->data, i);
    if (is_real ? is_close(a.real, b.real, scale) : a.natural == b.natural) continue;
    tl_text_format(text, "element %" PRId64 " of output '%s' is ", i, got->name);
    tl_print_number(text, wanted->dtype, a);
    tl_text_add(text, ", not ");
    tl_print_number(text, wanted->dtype, b);
    return;
  }
}

static void compare_run(tl_text *text, tl_session *session, arrays feed, arrays wanted) {
  arrays got;
  if (tl_session_run(session, feed.items, feed.count, &got.items, &got.count)) {
    tl_text_add(text, tl_context_error(text->context));
  } else if (got.count != wanted.count) {
    tl_text_format(text, "there are %zu outputs, not %zu", got.count, wanted.count);
  }
  for (size_t i = 0; !text->count && i < got.count; i++) {
    if (strcmp(got.items[i].name, wanted.items[i].name) == 0) {
      compare_tensors(text, &got.items[i], &wanted.items[i].tensor);
    } else {
      tl_text_format(text, "output %zu is '%s', not '%s'", i, got.items[i].name,
                     wanted.items[i].name);
    }
  }
  for (size_t i = 0; text->count && i < feed.count; i++) {
    tl_text_format(text, "\n  input '%s': %s", feed.items[i].name,
                   tl_show_tensor_type(text->context, &feed.items[i].tensor));
  }
}

static bool run_rounds(tl_model *original, tl_session *const *sessions, int count, tl_text *text) {
  bool ok = true, has_run = false;
  for (int round = 0; ok && round < count && !text->count; round++) {
    tl_arena arena = {.context = original->context};
    arrays feed, wanted;
    ok = make_feed(original, round, &arena, &feed);
    if (ok && !tl_session_run(sessions[0], feed.items, feed.count, &wanted.items, &wanted.count)) {
      has_run = true;
      compare_run(text, sessions[1], feed, wanted);
    }
    tl_arena_free(&arena);
  }
  return ok && (has_run || tl_fail(original->context, "no random feed was accepted: %s",
                                   tl_context_error(original->context)));
}

static bool compare(tl_model *original, tl_model *other, int count,
                    const tl_session_options *options, const char **out_difference) {
  tl_context *context = original->context;
  if (other->context != context) return tl_fail(context, "the models are of different contexts");
  if (count < 1) return tl_fail(context, "comparing takes at least one feed");
  tl_session *sessions[2] = {0};
  tl_text text = {.context = context};
  bool ok = !tl_session_create(original, options, &sessions[0]) &&
            !tl_session_create(other, options, &sessions[1]) &&
            run_rounds(original, sessions, count, &text);
  if (text.count) *out_difference = tl_text_finish(&text, &original->arena);
  tl_session_destroy(sessions[0]);
  tl_session_destroy(sessions[1]);
  return ok;
}

tl_status tl_model_compare(tl_model *original, tl_model *other, int count,
                           const tl_session_options *options, const char **out_difference) {
  *out_difference = NULL;
  TL_ENTER(original->context);
  return TL_LEAVE(original->context, compare(original, other, count, options, out_difference));
}
