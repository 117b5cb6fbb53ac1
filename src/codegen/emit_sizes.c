/* Ints outside kernels. Each expression in the input dimensions that a run needs is computed once,
 * in the array `sizes`; any other, by the op that needs it. */
#include "codegen/emitter.h"
#include "ir/function.h"

#include <inttypes.h>

const char *tl_int_in_c(tl_arena *arena, int64_t value) {
  if (value == INT64_MIN) return "INT64_MIN";
  return tl_arena_format(arena, value < 0 ? "(%" PRId64 ")" : "%" PRId64, value);
}

const char *tl_name_in_c(tl_arena *arena, const char *name) {
  tl_text text = {.context = arena->context};
  tl_text_c_literal(&text, name);
  return tl_text_finish(&text, arena);
}

const char *tl_string_in_c(tl_arena *arena, const char *string) {
  /* No message has room for more. */
  enum { LONGEST = 900 };
  return tl_name_in_c(arena, tl_arena_format(arena, "%.*s", LONGEST, string));
}

/* A local's entry says its number, and whether it is sure to be valid. */
static uint32_t local_entry(const tl_emitter *emitter, tl_expr expr) {
  return emitter->driver ? tl_map_get(&emitter->driver->local_of, expr.index) : 0;
}

static bool is_ahead(tl_emitter *emitter, tl_expr expr) {
  tl_op function = emitter->driver ? emitter->driver->function : emitter->def;
  return tl_is_known_ahead(emitter->module, function, &expr, 1);
}

static const char *known_size(tl_emitter *emitter, tl_expr expr) {
  tl_arena *arena = &emitter->arena;
  int64_t value;
  if (tl_as_int(emitter->analyzer, expr, &value)) return tl_int_in_c(arena, value);
  if (tl_kind_of(emitter->analyzer, expr) == TL_EXPR_INT) return "TL_INVALID"; /* too large */
  uint32_t slot = tl_map_get(&emitter->slot_of, expr.index), local = local_entry(emitter, expr);
  if (local) return tl_arena_format(arena, "t%" PRIu32, local / 2);
  bool is_entry = !emitter->driver || emitter->driver->function.index == emitter->def.index;
  if (slot && is_entry) return tl_arena_format(arena, "sizes[%" PRIu32 "]", slot - 1);
  if (tl_kind_of(emitter->analyzer, expr) != TL_EXPR_VAR || is_ahead(emitter, expr)) return NULL;
  return tl_arena_format(arena, "v[%zu].number",
                         tl_slot_of(&emitter->driver->storage, tl_value_of(emitter->module, expr)));
}

static size_t dim_position(const tl_emitter *emitter, tl_expr var) {
  size_t position = 0;
  while (!tl_same(tl_var_of(emitter->module, tl_dim(emitter->module, emitter->def, position)), var))
    position++;
  return position;
}

static const struct {
  const char *name;
  const char *before, *between, *after; /* C for it, where it cannot fail */
} operations[] = {
    [TL_EXPR_ADD] = {"add", "(int64_t)", " + ", ""},
    [TL_EXPR_SUB] = {"sub", "(int64_t)", " - ", ""},
    [TL_EXPR_MUL] = {"mul", "(int64_t)", " * ", ""},
    [TL_EXPR_DIV] = {"div", "tl_floor_div(", ", ", ")"},
    [TL_EXPR_MOD] = {"mod", "tl_floor_mod(", ", ", ")"},
    [TL_EXPR_TRUNCDIV] = {"truncdiv", "", " / ", ""},
    [TL_EXPR_TRUNCMOD] = {"truncmod", "", " % ", ""},
    [TL_EXPR_MIN] = {"min", "tl_index_min(", ", ", ")"},
    [TL_EXPR_MAX] = {"max", "tl_index_max(", ", ", ")"},
    [TL_EXPR_SELECT] = {"select", "tl_checked_select(", ", ", ")"},
    [TL_EXPR_LT] = {"lt", "", " < ", ""},
    [TL_EXPR_LE] = {"le", "", " <= ", ""},
    [TL_EXPR_EQ] = {"eq", "", " == ", ""},
    [TL_EXPR_NE] = {"ne", "", " != ", ""},
    [TL_EXPR_AND] = {"and", "", " & ", ""},
    [TL_EXPR_OR] = {"or", "", " | ", ""},
    [TL_EXPR_NOT] = {"not", "!", "", ""},
};

static const char *operation_in_c(tl_emitter *emitter, tl_expr expr, bool is_sure) {
  tl_analyzer *analyzer = emitter->analyzer;
  tl_expr_kind kind = tl_kind_of(analyzer, expr);
  tl_text text = {.context = emitter->module->context};
  tl_text_format(&text, is_sure ? "%s" : "tl_checked_%s(",
                 is_sure ? operations[kind].before : operations[kind].name);
  for (int i = 0; i < tl_arity(analyzer, expr); i++) {
    if (i) tl_text_add(&text, is_sure ? operations[kind].between : ", ");
    tl_text_add(&text, known_size(emitter, tl_arg(analyzer, expr, i)));
  }
  tl_text_add(&text, is_sure ? operations[kind].after : ")");
  return tl_text_finish(&text, &emitter->arena);
}

static void add_slot(tl_emitter *emitter, tl_expr expr) {
  const char *code =
      tl_kind_of(emitter->analyzer, expr) == TL_EXPR_VAR
          ? tl_arena_format(&emitter->arena, "dims[%zu]", dim_position(emitter, expr))
          : operation_in_c(emitter, expr, false);
  tl_text_format(&emitter->sizes, "  sizes[%" PRIu32 "] = %s;\n", emitter->slot_count, code);
  tl_map_put(emitter->module->context, &emitter->slot_of, expr.index, ++emitter->slot_count);
}

static bool is_valid(const tl_emitter *emitter, tl_expr expr) {
  int64_t value;
  if (tl_as_int(emitter->analyzer, expr, &value)) return value != INT64_MIN;
  return tl_kind_of(emitter->analyzer, expr) == TL_EXPR_VAR || local_entry(emitter, expr) % 2;
}

static bool cannot_fail(const tl_emitter *emitter, tl_expr expr) {
  tl_analyzer *analyzer = emitter->analyzer;
  for (int i = 0; i < tl_arity(analyzer, expr); i++) {
    if (!is_valid(emitter, tl_arg(analyzer, expr, i))) return false;
  }
  tl_expr_kind kind = tl_kind_of(analyzer, expr);
  if (kind >= TL_EXPR_DIV && kind <= TL_EXPR_TRUNCMOD) {
    return tl_proves(analyzer, tl_ne(analyzer, tl_arg(analyzer, expr, 1), tl_int(analyzer, 0))) &&
           !tl_is_int(analyzer, tl_arg(analyzer, expr, 1), 0);
  }
  if (kind > TL_EXPR_MUL) return true;
  tl_bounds bounds = tl_bounds_of(analyzer, expr);
  return bounds.low > INT64_MIN && bounds.high < INT64_MAX;
}

static void add_local(tl_emitter *emitter, tl_expr expr) {
  tl_driver *driver = emitter->driver;
  bool is_sure = cannot_fail(emitter, expr);
  const char *code = operation_in_c(emitter, expr, is_sure);
  tl_write_statement(emitter, "const int64_t t%" PRIu32 " = %s;", ++driver->local_count, code);
  tl_map_put(emitter->module->context, &driver->local_of, expr.index,
             2 * driver->local_count + is_sure);
}

const char *tl_size_in_c(tl_emitter *emitter, tl_expr expr) {
  const char *known = known_size(emitter, expr);
  if (known) return known;
  bool all_ahead = is_ahead(emitter, expr);
  tl_expr_list terms = {0};
  tl_subterms(emitter->analyzer, expr, &terms);
  for (size_t i = 0; i < terms.count; i++) {
    tl_expr term = terms.items[i];
    if (known_size(emitter, term)) continue;
    if (all_ahead || is_ahead(emitter, term)) {
      add_slot(emitter, term);
    } else {
      add_local(emitter, term);
    }
  }
  TL_LIST_FREE(emitter->module->context, &terms);
  return known_size(emitter, expr);
}

void tl_write_failure(tl_emitter *emitter, const char *condition, tl_complaint complaint) {
  tl_text names = {.context = emitter->module->context}, numbers = names;
  for (size_t i = 0; i < complaint.count; i++) {
    tl_text_format(&names, "%s, ", tl_string_in_c(&emitter->arena, complaint.names[i]));
    tl_text_format(&numbers, "%s, ", tl_size_in_c(emitter, complaint.vars[i]));
  }
  tl_write_statement(emitter, "if (%s) {", condition);
  tl_write_statement(emitter,
                     "  tl_rt_fail(run, TL_MODEL_BAD_INPUT, %s, (const char *const[]){%sNULL}, "
                     "(const int64_t[]){%s0}, %zu);",
                     tl_string_in_c(&emitter->arena, complaint.cause), tl_text_string(&names),
                     tl_text_string(&numbers), complaint.count);
  tl_write_statement(emitter, "  return;");
  tl_write_statement(emitter, "}");
  tl_text_free(&names);
  tl_text_free(&numbers);
}

const char *tl_checked_in_c(tl_emitter *emitter, tl_expr expr) {
  tl_module *module = emitter->module;
  tl_arena *arena = &emitter->arena;
  const char *code = tl_size_in_c(emitter, expr);
  if (is_valid(emitter, expr)) return code;
  const char *invalid = tl_arena_format(arena, "%s == TL_INVALID", code);
  tl_expr by_zero = tl_divides_by_zero(module, expr);
  if (!tl_is_int(emitter->analyzer, by_zero, 0)) {
    tl_write_failure(
        emitter, tl_arena_format(arena, "%s && %s == 1", invalid, tl_size_in_c(emitter, by_zero)),
        tl_complain_of_number(module, arena, emitter->driver->op, expr, true));
  }
  tl_write_failure(emitter, invalid,
                   tl_complain_of_number(module, arena, emitter->driver->op, expr, false));
  return code;
}

void tl_need_size(tl_emitter *emitter, tl_expr expr) {
  int64_t value;
  if (tl_as_int(emitter->analyzer, expr, &value)) return;
  if (emitter->driver && (emitter->driver->may_skip || !is_ahead(emitter, expr))) {
    tl_checked_in_c(emitter, expr);
    return;
  }
  for (size_t i = 0; i < emitter->needed_sizes.count; i++) {
    if (tl_same(emitter->needed_sizes.items[i], expr)) return;
  }
  TL_PUSH(emitter->module->context, &emitter->needed_sizes, expr);
}
