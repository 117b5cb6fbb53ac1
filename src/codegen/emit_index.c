/* Index expressions inside kernels. The largest parts that need nothing from inside the kernel
 * become its arguments. The rest is unchecked, since it addresses tensors whose sizes were checked.
 */
#include "codegen/emitter.h"

typedef struct {
  tl_function_writer *writer;
  tl_analyzer *analyzer;
  tl_arena *arena;
  bool is_narrow;
  bool is_value;                   /* it becomes an element, so no tensor's size vouches for it */
  tl_map inside, parents, written; /* by subterm */
  TL_LIST(const char *) shared;
} translation;

static const char *in_width(const translation *self, const char *code, bool is_narrow) {
  if (is_narrow == self->is_narrow) return code;
  return tl_arena_format(self->arena, "(%s)%s", self->is_narrow ? "int32_t" : "int64_t", code);
}

static const char *translate(translation *self, tl_expr expr);

static const char *translate_compound(translation *self, tl_expr expr) {
  static const char *const signs[] = {
      [TL_EXPR_ADD] = "+", [TL_EXPR_SUB] = "-",      [TL_EXPR_MUL] = "*",      [TL_EXPR_DIV] = "/",
      [TL_EXPR_MOD] = "%", [TL_EXPR_TRUNCDIV] = "/", [TL_EXPR_TRUNCMOD] = "%", [TL_EXPR_LT] = "<",
      [TL_EXPR_LE] = "<=", [TL_EXPR_EQ] = "==",      [TL_EXPR_NE] = "!=",      [TL_EXPR_AND] = "&&",
      [TL_EXPR_OR] = "||"};
  const char *args[3] = {0}, *function = NULL;
  for (int i = 0; i < tl_arity(self->analyzer, expr); i++) {
    args[i] = translate(self, tl_arg(self->analyzer, expr, i));
  }
  tl_expr_kind kind = tl_kind_of(self->analyzer, expr);
  switch (kind) {
  case TL_EXPR_NOT: return tl_arena_format(self->arena, "(!%s)", args[0]);
  case TL_EXPR_SELECT:
    return tl_arena_format(self->arena, "%s(%s ? %s : %s)", self->is_narrow ? "" : "(int64_t)",
                           args[0], args[1], args[2]);
  case TL_EXPR_MIN: function = "tl_index_min"; break;
  case TL_EXPR_MAX: function = "tl_index_max"; break;
  case TL_EXPR_DIV:
    function = tl_divides_naturals(self->analyzer, expr) ? NULL : "tl_floor_div";
    break;
  case TL_EXPR_MOD:
    function = tl_divides_naturals(self->analyzer, expr) ? NULL : "tl_floor_mod";
    break;
  default: break;
  }
  if (!function) return tl_arena_format(self->arena, "(%s %s %s)", args[0], signs[kind], args[1]);
  return in_width(self, tl_arena_format(self->arena, "%s(%s, %s)", function, args[0], args[1]),
                  false);
}

static const char *translate(translation *self, tl_expr expr) {
  tl_function_writer *writer = self->writer;
  tl_context *context = self->arena->context;
  int64_t number;
  if (tl_as_int(self->analyzer, expr, &number)) return tl_int_in_c(self->arena, number);
  if (!tl_map_get(&self->inside, expr.index)) {
    if (self->is_value) tl_need_size(writer->step->emitter, expr);
    return in_width(self, tl_argument_name(writer, tl_index_argument(writer->step, expr)), false);
  }
  if (tl_kind_of(self->analyzer, expr) == TL_EXPR_VAR) {
    tl_value value = tl_value_of(writer->module, expr);
    return in_width(self, tl_local_name(writer, value),
                    tl_map_get(&writer->narrow_ints, value.index));
  }
  uint32_t written = tl_map_get(&self->written, expr.index);
  if (written) return self->shared.items[written - 1];
  const char *code = translate_compound(self, expr);
  if (tl_map_get(&self->parents, expr.index) < 2) return code;
  const char *name = tl_new_local(writer, "t");
  tl_write_line(writer, "const %s %s = %s;", self->is_narrow ? "int32_t" : "int64_t", name, code);
  TL_PUSH(context, &self->shared, name);
  tl_map_put(context, &self->written, expr.index, (uint32_t)self->shared.count);
  return name;
}

static void survey(translation *self, tl_expr term) {
  tl_function_writer *writer = self->writer;
  tl_context *context = self->arena->context;
  bool inside = tl_kind_of(self->analyzer, term) == TL_EXPR_VAR &&
                tl_local_name(writer, tl_value_of(writer->module, term));
  for (int i = 0; i < tl_arity(self->analyzer, term); i++) {
    uint32_t arg = tl_arg(self->analyzer, term, i).index;
    inside |= tl_map_get(&self->inside, arg);
    tl_map_put(context, &self->parents, arg, tl_map_get(&self->parents, arg) + 1);
  }
  tl_map_put(context, &self->inside, term.index, inside);
}

const char *tl_index_in_c(tl_function_writer *writer, tl_op op, tl_expr expr) {
  tl_module *module = writer->module;
  translation self = {writer, module->analyzer, &writer->step->emitter->arena,
                      .is_narrow = tl_number_fact(module, &tl_narrow_fact, op.index, 0),
                      .is_value = tl_code(module, op) == TL_OP_FROM_INDEX};
  tl_expr_list terms = {0};
  tl_subterms(module->analyzer, expr, &terms);
  for (size_t i = 0; i < terms.count; i++) survey(&self, terms.items[i]);
  const char *code = translate(&self, expr);
  TL_LIST_FREE(module->context, &terms);
  TL_LIST_FREE(module->context, &self.shared);
  tl_map_free(module->context, &self.inside);
  tl_map_free(module->context, &self.parents);
  tl_map_free(module->context, &self.written);
  return code;
}
