/* Values keep the names that people gave them, made distinct. The others are numbered in order. */
#include "ir/function.h"
#include "text/parser.h"
#include "text/printer.h"

#include <stdio.h>

enum { MOST_IN_PLACE = 8 };

const char *tl_spelled(tl_program_printer *self, const char *name) {
  size_t size = strlen(name);
  tl_token token = tl_lex(name, name + size);
  if (token.kind == TL_TOKEN_WORD && token.size == size && tl_is_name(token) &&
      !tl_is_built_in(name)) {
    return name;
  }
  tl_text quoted = {.context = self->module->context};
  tl_text_add(&quoted, "%");
  tl_quote(&quoted, name);
  return tl_text_finish(&quoted, &self->arena);
}

static bool is_taken(const tl_program_printer *self, const char *name) {
  return tl_dict_get(&self->taken, name, strlen(name)) ||
         tl_find_function(self->module, name).index;
}

static const char *fresh_name(tl_program_printer *self, const char *wanted) {
  if (!wanted) {
    char name[32];
    do snprintf(name, sizeof name, "v%zu", ++self->numbered);
    while (is_taken(self, name));
    return tl_arena_string(&self->arena, name, strlen(name));
  }
  const char *name;
  do name = tl_dict_claim(self->module->context, &self->taken, &self->arena, wanted);
  while (tl_find_function(self->module, name).index);
  return tl_spelled(self, name);
}

const char *tl_printed_name(const tl_printer *base, tl_value value) {
  tl_program_printer *self = (tl_program_printer *)base;
  const char **name = &self->names[value.index];
  if (!*name) *name = fresh_name(self, tl_name_of(self->module, value));
  return *name;
}

/* The first to have a name keeps it. Later ones are renamed when they are printed. */
static void keep_name(tl_program_printer *self, tl_value value) {
  const char *name = tl_name_of(self->module, value);
  if (!name || is_taken(self, name)) return;
  tl_dict_put(self->module->context, &self->taken, name, strlen(name), 1);
  self->names[value.index] = tl_spelled(self, name);
}

static void count_use(tl_program_printer *self, tl_value value, bool needs_name) {
  self->uses[value.index] = needs_name || self->uses[value.index] ? 2 : 1;
}

static void survey(tl_program_printer *self, tl_op op, tl_value_list *scratch) {
  tl_module *module = self->module;
  tl_op_parts parts = tl_parts(module, op);
  tl_uses(module, op, scratch);
  while (scratch->count) count_use(self, TL_POP(scratch), false);
  for (size_t r = 0; r < parts.region_count; r++) {
    tl_region region = parts.regions[r];
    bool are_aliases = parts.code == TL_OP_WHILE && !r;
    for (size_t i = parts.code == TL_OP_CLOSURE; !are_aliases && i < tl_param_count(module, region);
         i++) {
      keep_name(self, tl_param(module, region, i));
    }
    TL_EACH_OP (module, region, inner) survey(self, inner, scratch);
    for (size_t i = 0; i < tl_yield_count(module, region); i++) {
      count_use(self, tl_yield(module, region, i), parts.code == TL_OP_DATAFLOW);
    }
  }
  for (size_t i = 0; i < parts.result_count; i++) keep_name(self, tl_result(module, op, i));
}

void tl_name_values(tl_program_printer *self, tl_op def) {
  tl_module *module = self->module;
  tl_value_list scratch = {0};
  tl_dict_free(module->context, &self->taken);
  self->numbered = 0;
  if (module->has_free_variables) tl_captures(module, def, &scratch);
  while (scratch.count) keep_name(self, TL_POP(&scratch));
  survey(self, def, &scratch);
  TL_LIST_FREE(module->context, &scratch);
}

bool tl_prints_in_place(const tl_program_printer *self, tl_op op) {
  const tl_module *module = self->module;
  tl_value result = tl_result(module, op, 0);
  tl_opcode code = tl_code(module, op);
  if ((code != TL_OP_INDEX && code != TL_OP_CONSTANT) || self->is_lowered ||
      self->uses[result.index] != 1 || tl_name_of(module, result)) {
    return false;
  }
  int64_t value;
  const tl_tensor *tensor = tl_constant_of(module, result);
  bool is_small = code == TL_OP_INDEX
                      ? tl_as_int(module->analyzer, tl_expr_of(module, op, 0), &value)
                      : tensor && tl_element_count(tensor) <= MOST_IN_PLACE;
  return is_small && !tl_has_printed_facts(self, TL_ON_VALUES, result.index) &&
         !tl_has_printed_facts(self, TL_ON_OPS, op.index);
}
