/* Values keep the names that people gave them, made distinct, and in quotes if they are not
 * identifiers. The others are numbered in order. */
#include "text/print.h"

#include "base/map.h"
#include "ir/function.h"
#include "ir/regions.h"
#include "ops/scalar.h"
#include "ops/table.h"

#include <inttypes.h>
#include <string.h>

enum { MOST_SHOWN_ELEMENTS = 16 };

typedef struct {
  tl_printer base;
  tl_arena arena;
  const char **names; /* by value */
  tl_dict taken;
  int depth;
} printer;

static bool is_identifier(const char *name) {
  const char *letters = "0123456789_abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ";
  return *name && !name[strspn(name, letters)] && (*name < '0' || *name > '9');
}

static const char *fresh_name(printer *self, const char *wanted) {
  tl_context *context = self->arena.context;
  const char *name = tl_dict_claim(context, &self->taken, &self->arena, wanted);
  if (is_identifier(name)) return name;
  tl_text quoted = {.context = context};
  tl_text_add(&quoted, "%");
  tl_text_json(&quoted, name);
  return tl_text_finish(&quoted, &self->arena);
}

static const char *name_of(const tl_printer *base, tl_value value) {
  printer *self = (printer *)base;
  const char *given = tl_name_of(base->module, value);
  if (!self->names[value.index]) self->names[value.index] = fresh_name(self, given ? given : "v");
  return self->names[value.index];
}

static void add(printer *self, const char *text) { tl_text_add(self->base.text, text); }

static void start_line(printer *self) {
  tl_text_format(self->base.text, "%*s", 2 * self->depth, "");
}

static void separate(printer *self, size_t *count) {
  if ((*count)++) add(self, ", ");
}

static void print_facts(printer *self, tl_fact_anchor anchor, uint32_t id) {
  const tl_module *module = self->base.module;
  for (size_t i = 0; i < module->facts.count; i++) {
    const tl_fact_key *key = module->facts.items[i].key;
    const void *fact = key->anchor == anchor && key->print ? tl_get_fact(module, key, id) : NULL;
    /* A constant's elements are in plain sight. */
    if (!fact || (key == &tl_symbolic_fact && tl_constant_of(module, (tl_value){id}))) continue;
    tl_text_format(self->base.text, " @%s(", key->name);
    key->print(&self->base, fact);
    add(self, ")");
  }
}

static void print_binder(printer *self, tl_value value) {
  const tl_type *type = tl_type_of(self->base.module, value);
  add(self, name_of(&self->base, value));
  print_facts(self, TL_ON_VALUES, value.index);
  if (!type) return;
  add(self, ": ");
  tl_print_type(&self->base, type);
}

static void print_params(printer *self, tl_region region, size_t first) {
  add(self, "(");
  for (size_t i = first, count = 0; i < tl_param_count(self->base.module, region); i++) {
    separate(self, &count);
    print_binder(self, tl_param(self->base.module, region, i));
  }
  add(self, ")");
}

static void print_attr_item(printer *self, const tl_attr *attr, size_t i) {
  tl_text *text = self->base.text;
  if (attr->kind == TL_ATTR_INT || attr->kind == TL_ATTR_INTS) {
    tl_text_format(text, "%" PRId64, attr->ints[i]);
  } else if (attr->kind == TL_ATTR_FLOAT || attr->kind == TL_ATTR_FLOATS) {
    tl_print_number(text, TL_F32, (tl_number){.real = attr->floats[i]});
  } else if (attr->kind != TL_ATTR_TENSOR) {
    tl_text_json(text, attr->strings[i]);
  } else if (tl_element_count(attr->tensor) <= MOST_SHOWN_ELEMENTS) {
    tl_print_tensor(text, attr->tensor);
  } else {
    add(self, "...");
  }
}

static void print_attr(printer *self, const tl_attr *attr) {
  bool is_list = attr->kind >= TL_ATTR_INTS;
  tl_text_format(self->base.text, "%s=%s", attr->name, is_list ? "[" : "");
  for (size_t i = 0, count = 0; i < attr->count; i++) {
    separate(self, &count);
    print_attr_item(self, attr, i);
  }
  if (is_list) add(self, "]");
}

static void print_head(printer *self, tl_op op) {
  tl_module *module = self->base.module;
  tl_op_parts parts = tl_parts(module, op);
  const char *primitive = parts.code == TL_OP_PRIMITIVE || parts.code == TL_OP_REDUCE
                              ? tl_primitive_row((tl_primitive_id)parts.variant)->name
                              : NULL;
  if (parts.code == TL_OP_OPERATOR) {
    add(self, tl_row_of(module, op)->name);
  } else {
    add(self, parts.code == TL_OP_PRIMITIVE ? primitive : tl_opcode_of(parts.code)->name);
  }
  if (parts.code == TL_OP_REDUCE) tl_text_format(self->base.text, "_%s", primitive);
}

static void print_arguments(printer *self, tl_op op) {
  tl_module *module = self->base.module;
  tl_op_parts parts = tl_parts(module, op);
  size_t count = 0;
  add(self, "(");
  for (size_t i = 0; i < parts.operand_count; i++) {
    tl_value operand = tl_operand(module, op, i);
    separate(self, &count);
    add(self, operand.index ? name_of(&self->base, operand) : "_");
  }
  for (size_t i = 0; i < parts.expr_count; i++) {
    separate(self, &count);
    tl_print_index(&self->base, parts.exprs[i]);
  }
  for (size_t i = 0; i < parts.attr_count; i++) {
    separate(self, &count);
    print_attr(self, &parts.attrs[i]);
  }
  add(self, ")");
}

static void print_op(printer *self, tl_op op);

static void print_block(printer *self, tl_region region) {
  tl_module *module = self->base.module;
  size_t yields = tl_yield_count(module, region);
  add(self, " {\n");
  self->depth++;
  TL_EACH_OP (module, region, op) print_op(self, op);
  if (yields) start_line(self);
  if (yields > 1) add(self, "(");
  for (size_t i = 0, count = 0; i < yields; i++) {
    separate(self, &count);
    add(self, name_of(&self->base, tl_yield(module, region, i)));
  }
  if (yields) add(self, yields > 1 ? ")\n" : "\n");
  self->depth--;
  start_line(self);
  add(self, "}");
}

static void print_op(printer *self, tl_op op) {
  tl_module *module = self->base.module;
  tl_op_parts parts = tl_parts(module, op);
  start_line(self);
  if (parts.result_count) add(self, parts.result_count > 1 ? "let (" : "let ");
  for (size_t i = 0, count = 0; i < parts.result_count; i++) {
    separate(self, &count);
    print_binder(self, tl_result(module, op, i));
  }
  if (parts.result_count) add(self, parts.result_count > 1 ? ") = " : " = ");
  tl_value result = tl_result(module, op, 0);
  tl_number number;
  if (result.index && tl_as_literal(module, result, &number)) {
    tl_print_number(self->base.text, tl_dtype_in(module, result), number);
  } else {
    print_head(self, op);
    print_arguments(self, op);
  }
  print_facts(self, TL_ON_OPS, op.index);
  for (size_t i = 0; i < parts.region_count; i++) {
    if (tl_param_count(module, parts.regions[i])) {
      add(self, " with ");
      print_params(self, parts.regions[i], 0);
    } else if (i) {
      add(self, " else");
    }
    print_block(self, parts.regions[i]);
  }
  add(self, ";\n");
}

static void print_function(printer *self, tl_op def) {
  tl_module *module = self->base.module;
  tl_text_format(self->base.text, "def %s", tl_function_name(module, def));
  print_params(self, tl_body(module, def), tl_dim_count(module, def));
  for (size_t i = 0; i < tl_condition_count(module, def); i++) {
    bool needs_parentheses =
        tl_kind_of(module->analyzer, tl_condition(module, def, i)) == TL_EXPR_OR;
    tl_text_format(self->base.text, " %s %s", i ? "and" : "where", needs_parentheses ? "(" : "");
    tl_print_index(&self->base, tl_condition(module, def, i));
    if (needs_parentheses) add(self, ")");
  }
  print_block(self, tl_body(module, def));
  add(self, "\n");
}

void tl_print_module(tl_text *text, tl_module *module) {
  printer self = {{module, text, name_of}, .arena = {.context = module->context}};
  self.names = TL_NEW(&self.arena, const char *, module->values.count);
  TL_EACH_OP (module, module->top, def) print_function(&self, def);
  tl_dict_free(module->context, &self.taken);
  tl_arena_free(&self.arena);
}
