/* The array `sizes`: each expression in the input dimensions that a run needs, computed once. */
#include "codegen/emitter.h"
#include "ir/function.h"

#include <inttypes.h>

const char *tl_int_in_c(tl_arena *arena, int64_t value) {
  if (value == INT64_MIN) return "INT64_MIN";
  return tl_arena_format(arena, value < 0 ? "(%" PRId64 ")" : "%" PRId64, value);
}

const char *tl_string_in_c(tl_arena *arena, const char *string) {
  /* C promises literals only so long, and no message has room for more. */
  enum { LONGEST = 900 };
  tl_text text = {.context = arena->context};
  tl_text_c_literal(&text, tl_arena_format(arena, "%.*s", LONGEST, string));
  return tl_text_finish(&text, arena);
}

static const char *known_size(tl_emitter *emitter, tl_expr expr) {
  int64_t value;
  if (tl_as_int(emitter->analyzer, expr, &value)) return tl_int_in_c(&emitter->arena, value);
  uint32_t slot = tl_map_get(&emitter->slot_of, expr.index);
  return slot ? tl_arena_format(&emitter->arena, "sizes[%" PRIu32 "]", slot - 1) : NULL;
}

static size_t dim_position(const tl_emitter *emitter, tl_expr var) {
  size_t position = 0;
  while (!tl_same(tl_var_of(emitter->module, tl_dim(emitter->module, emitter->def, position)), var))
    position++;
  return position;
}

static void add_slot(tl_emitter *emitter, tl_expr expr) {
  static const char *const functions[] = {[TL_EXPR_ADD] = "add",
                                          [TL_EXPR_SUB] = "sub",
                                          [TL_EXPR_MUL] = "mul",
                                          [TL_EXPR_DIV] = "div",
                                          [TL_EXPR_MOD] = "mod",
                                          [TL_EXPR_TRUNCDIV] = "truncdiv",
                                          [TL_EXPR_TRUNCMOD] = "truncmod",
                                          [TL_EXPR_MIN] = "min",
                                          [TL_EXPR_MAX] = "max",
                                          [TL_EXPR_SELECT] = "select",
                                          [TL_EXPR_LT] = "lt",
                                          [TL_EXPR_LE] = "le",
                                          [TL_EXPR_EQ] = "eq",
                                          [TL_EXPR_NE] = "ne",
                                          [TL_EXPR_AND] = "and",
                                          [TL_EXPR_OR] = "or",
                                          [TL_EXPR_NOT] = "not"};
  tl_analyzer *analyzer = emitter->analyzer;
  tl_text *out = &emitter->sizes;
  tl_expr_kind kind = tl_kind_of(analyzer, expr);
  tl_text_format(out, "  sizes[%" PRIu32 "] = ", emitter->slot_count);
  tl_map_put(out->context, &emitter->slot_of, expr.index, ++emitter->slot_count);
  if (kind == TL_EXPR_VAR) {
    tl_text_format(out, "dims[%zu];\n", dim_position(emitter, expr));
  } else if (kind == TL_EXPR_INT) { /* too large for 64 bits */
    tl_text_add(out, "TL_INVALID;\n");
  } else {
    tl_text_format(out, "tl_checked_%s(", functions[kind]);
    for (int i = 0; i < tl_arity(analyzer, expr); i++) {
      tl_text_format(out, "%s%s", i ? ", " : "", known_size(emitter, tl_arg(analyzer, expr, i)));
    }
    tl_text_add(out, ");\n");
  }
}

const char *tl_size_in_c(tl_emitter *emitter, tl_expr expr) {
  const char *known = known_size(emitter, expr);
  if (known) return known;
  tl_expr_list terms = {0};
  tl_subterms(emitter->analyzer, expr, &terms);
  for (size_t i = 0; i < terms.count; i++) {
    if (!known_size(emitter, terms.items[i])) add_slot(emitter, terms.items[i]);
  }
  TL_LIST_FREE(emitter->module->context, &terms);
  return known_size(emitter, expr);
}

void tl_need_size(tl_emitter *emitter, tl_expr expr) {
  int64_t value;
  if (tl_as_int(emitter->analyzer, expr, &value)) return;
  for (size_t i = 0; i < emitter->needed_sizes.count; i++) {
    if (tl_same(emitter->needed_sizes.items[i], expr)) return;
  }
  TL_PUSH(emitter->module->context, &emitter->needed_sizes, expr);
}
