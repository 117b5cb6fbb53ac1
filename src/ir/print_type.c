/* Types and index expressions as text, for programs and for messages alike. */
#include "ir/ints.h"

#include <string.h>

static void add(const tl_printer *printer, const char *text) { tl_text_add(printer->text, text); }

static const char *name_of(const tl_printer *printer, tl_value value) {
  if (printer->name) return printer->name(printer, value);
  const char *name = tl_name_of(printer->module, value);
  return name ? name : "?";
}

/* Exporters give dimensions such names as "past + 1", which must stay one term of an expression. */
static const char *term_for(const tl_printer *printer, tl_value value) {
  const char *name = name_of(printer, value);
  bool is_compound = !printer->name && (strpbrk(name, " +-*%<>=") || strstr(name, "//"));
  return is_compound ? tl_arena_format(&printer->module->arena, "(%s)", name) : name;
}

/* A bool is named by a condition on its variable, which the text does not show. */
static const char *text_of(void *user, tl_expr expr) {
  const tl_printer *printer = user;
  tl_module *module = printer->module;
  tl_expr_kind kind = tl_kind_of(module->analyzer, expr);
  if (kind == TL_EXPR_BOOL) return tl_is_int(module->analyzer, expr, 1) ? "true" : "false";
  tl_value value = tl_named_by(module, expr);
  if (!value.index) return NULL;
  const tl_type *type = tl_type_of(module, value);
  if (kind != TL_EXPR_VAR || !type || type->kind != TL_TYPE_BOOL) return term_for(printer, value);
  return tl_arena_format(&module->arena, "select(%s, 1, 0)", name_of(printer, value));
}

void tl_print_index(const tl_printer *printer, tl_expr expr) {
  if (!expr.index) {
    add(printer, "?");
    return;
  }
  tl_value alone = tl_named_by(printer->module, expr);
  if (alone.index && tl_type_of(printer->module, alone) == &tl_int_type &&
      tl_kind_of(printer->module->analyzer, expr) == TL_EXPR_VAR) {
    add(printer, name_of(printer, alone));
    return;
  }
  tl_print_expr_with(printer->text, printer->module->analyzer, expr, text_of, (void *)printer);
}

static void print_dims(const tl_printer *printer, const tl_expr *exprs, size_t count) {
  for (size_t i = 0; i < count; i++) {
    if (i) add(printer, ", ");
    tl_print_index(printer, exprs[i]);
  }
}

void tl_print_indices(const tl_printer *printer, const tl_expr *exprs, size_t count) {
  add(printer, "[");
  print_dims(printer, exprs, count);
  add(printer, "]");
}

static void print_tensor(const tl_printer *printer, const tl_type *type) {
  const tl_type *element = type->element ? type->element : tl_element_type(type->dtype);
  bool is_short = !type->shape && (!type->element || element->kind == TL_TYPE_VARIABLE);
  if (!is_short) add(printer, "Tensor[");
  tl_print_type(printer, element);
  add(printer, is_short ? "[" : type->shape ? ", " : ", (");
  if (type->shape) tl_print_type(printer, type->shape);
  print_dims(printer, type->dims, (size_t)type->rank);
  add(printer, is_short || type->shape ? "]" : ")]");
}

static void print_items(const tl_printer *printer, const char *open, const tl_type *type,
                        const char *close) {
  add(printer, open);
  for (size_t i = 0; i < type->count; i++) {
    if (i) add(printer, ", ");
    tl_print_type(printer, type->items[i]);
  }
  add(printer, close);
  if (type->result) tl_print_type(printer, type->result);
}

void tl_print_generics(const tl_printer *printer, const tl_value *generics, size_t count) {
  for (size_t i = 0; i < count; i++) {
    tl_text_format(printer->text, "%s%s: %s", i ? ", " : "<", name_of(printer, generics[i]),
                   tl_sort_name(tl_sort_of(printer->module, generics[i])));
  }
  if (count) add(printer, ">");
}

/* In a message, a dimension without a name is `?`, and needs no binder. */
static void print_forall(const tl_printer *printer, const tl_type *type) {
  tl_value_list shown = {0};
  for (size_t i = 0; i < type->count; i++) {
    if (!printer->name && !tl_name_of(printer->module, type->binders[i])) continue;
    TL_PUSH(printer->module->context, &shown, type->binders[i]);
  }
  if (shown.count) add(printer, "forall");
  tl_print_generics(printer, shown.items, shown.count);
  if (shown.count) add(printer, " ");
  TL_LIST_FREE(printer->module->context, &shown);
  tl_print_type(printer, type->result);
}

void tl_print_type(const tl_printer *printer, const tl_type *type) {
  switch (type->kind) {
  case TL_TYPE_INT: add(printer, "int"); break;
  case TL_TYPE_BOOL: add(printer, "bool"); break;
  case TL_TYPE_ELEMENT: add(printer, tl_dtype_of(type->dtype)->name); break;
  case TL_TYPE_TENSOR: print_tensor(printer, type); break;
  case TL_TYPE_SHAPE:
    add(printer, "shape");
    tl_print_indices(printer, type->extents, type->count);
    break;
  case TL_TYPE_TUPLE: print_items(printer, "(", type, type->count == 1 ? ",)" : ")"); break;
  case TL_TYPE_REF: print_items(printer, "ref[", type, "]"); break;
  case TL_TYPE_SEQUENCE: print_items(printer, "sequence[", type, "]"); break;
  case TL_TYPE_OPTIONAL: print_items(printer, "optional[", type, "]"); break;
  case TL_TYPE_FOREIGN:
    if (type->element) tl_print_type(printer, type->element);
    add(printer, type->element ? "[...]" : "?");
    break;
  case TL_TYPE_FUNCTION: print_items(printer, "fn(", type, ") -> "); break;
  case TL_TYPE_FORALL: print_forall(printer, type); break;
  case TL_TYPE_VARIABLE: add(printer, name_of(printer, type->variable)); break;
  case TL_TYPE_KIND: add(printer, tl_sort_name(type->sort)); break;
  case TL_TYPE_HOLE: add(printer, "?"); break;
  }
}

const char *tl_show_type(tl_module *module, const tl_type *type) {
  tl_text text = {.context = module->context};
  tl_print_type(&(tl_printer){module, &text, NULL}, type);
  return tl_text_finish(&text, &module->arena);
}

const char *tl_show_index(tl_module *module, tl_expr expr) {
  tl_text text = {.context = module->context};
  tl_print_index(&(tl_printer){module, &text, NULL}, expr);
  return tl_text_finish(&text, &module->arena);
}
