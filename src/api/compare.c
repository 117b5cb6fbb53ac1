/* Alpha-equality and the structural hash, for users. */
#include "analysis/equality.h"
#include "api/model.h"
#include "ir/function.h"
#include "ir/source.h"
#include "tenlo/module.h"

static void describe_side(tl_text *text, const char *side, tl_module *module, tl_op op) {
  uint32_t place = tl_place_of(module, op);
  if (place) {
    tl_errors shown = {.module = module};
    tl_error_at(&shown, place, "the %s differs here", side);
    tl_finish_errors(&shown);
    tl_text_format(text, "%s\n", tl_context_error(module->context));
  } else if (op.index && tl_code(module, op) == TL_OP_DEF) {
    tl_text_format(text, "the %s differs in the signature or the result of '%s'\n", side,
                   tl_function_name(module, op));
  } else {
    tl_text_format(text, "the %s differs at %s\n", side,
                   op.index            ? tl_origin_of(module, op)
                   : module->lone_type ? "its type"
                                       : "its end");
  }
}

static bool compare(tl_module *a, tl_module *b, const char **out_difference) {
  tl_op ops[2];
  *out_difference = NULL;
  if (a->context != b->context) return tl_fail(a->context, "the modules are of different contexts");
  if (tl_alpha_equal(a, b, ops)) return true;
  tl_text text = {.context = a->context};
  describe_side(&text, "first", a, ops[0]);
  describe_side(&text, "second", b, ops[1]);
  *out_difference = tl_text_finish(&text, &a->arena);
  return true;
}

tl_status tl_module_compare(tl_module *a, tl_module *b, const char **out_difference) {
  TL_ENTER(a->context);
  return TL_LEAVE(a->context, compare(a, b, out_difference));
}

tl_status tl_module_hash(tl_module *module, uint64_t *out_hash) {
  TL_ENTER(module->context);
  *out_hash = tl_structural_hash(module);
  return TL_LEAVE(module->context, true);
}
