#include "analysis/scopes.h"

#include "ir/function.h"
#include "ir/regions.h"
#include "ops/table.h"

#include <stdlib.h>
#include <string.h>

typedef struct {
  tl_errors *errors;
  tl_dict first; /* a name to the first value that has it */
} name_checker;

static void bind(name_checker *self, tl_value value) {
  tl_module *module = self->errors->module;
  const char *name = tl_name_of(module, value);
  tl_value first = {tl_dict_get(&self->first, name, strlen(name))};
  if (!first.index) {
    tl_dict_put(module->context, &self->first, name, strlen(name), value.index);
    return;
  }
  uint32_t one = tl_place_of_value(module, first), other = tl_place_of_value(module, value);
  uint32_t earlier = one < other ? one : other;
  tl_error_at(self->errors, one < other ? other : one, "'%s' is bound twice%s%s", name,
              earlier ? ", first at " : "", earlier ? tl_show_place(module, earlier) : "");
}

static bool has_same_name(const tl_module *module, tl_value a, tl_value b) {
  const char *one = tl_name_of(module, a), *other = tl_name_of(module, b);
  return one && other && !strcmp(one, other);
}

static void add_binder(tl_module *module, tl_value value, tl_value original, tl_binders *out) {
  if (has_same_name(module, value, original)) {
    TL_PUSH(module->context, &out->aliases, (tl_alias){value, original});
  } else if (tl_name_of(module, value)) {
    TL_PUSH(module->context, &out->values, value);
  }
}

void tl_find_binders(tl_module *module, tl_op op, tl_binders *out) {
  tl_op_parts parts = tl_parts(module, op);
  tl_value none = {0};
  for (size_t r = 0; r < parts.region_count; r++) {
    tl_region region = parts.regions[r], last = parts.regions[parts.region_count - 1];
    for (size_t i = 0; i < tl_param_count(module, region); i++) {
      bool is_state = parts.code == TL_OP_WHILE && region.index != last.index &&
                      i < tl_param_count(module, last);
      add_binder(module, tl_param(module, region, i), is_state ? tl_param(module, last, i) : none,
                 out);
    }
    TL_EACH_OP (module, region, inner) tl_find_binders(module, inner, out);
  }
  for (size_t i = 0; i < parts.result_count; i++) {
    bool is_output = parts.code == TL_OP_DATAFLOW && parts.region_count &&
                     i < tl_yield_count(module, parts.regions[0]);
    add_binder(module, tl_result(module, op, i),
               is_output ? tl_yield(module, parts.regions[0], i) : none, out);
  }
}

void tl_binders_free(tl_module *module, tl_binders *binders) {
  TL_LIST_FREE(module->context, &binders->values);
  TL_LIST_FREE(module->context, &binders->aliases);
}

void tl_check_bound_once(tl_errors *errors, tl_op def) {
  name_checker self = {.errors = errors};
  tl_binders binders = {0};
  tl_find_binders(errors->module, def, &binders);
  for (size_t i = 0; i < binders.values.count; i++) bind(&self, binders.values.items[i]);
  tl_binders_free(errors->module, &binders);
  tl_dict_free(errors->module->context, &self.first);
}

static int effects_of_applying(tl_module *module, tl_value function) {
  tl_op definer = tl_definer(module, function);
  if (definer.index && tl_code(module, definer) == TL_OP_GLOBAL) {
    return (int)tl_number_fact(module, &tl_effects_fact, tl_callee(module, definer).index,
                               TL_ANY_EFFECT);
  }
  if (!definer.index || tl_code(module, definer) != TL_OP_CLOSURE) return TL_ANY_EFFECT;
  int effects = TL_PURE;
  TL_EACH_OP (module, tl_region_of(module, definer, 0), op) effects |= tl_effects(module, op);
  return effects;
}

static void check_in_block(tl_errors *errors, tl_op op) {
  tl_module *module = errors->module;
  tl_opcode code = tl_code(module, op);
  const tl_opcode_info *info = tl_opcode_of(code);
  if (code == TL_OP_DATAFLOW || code == TL_OP_CLOSURE) return;
  if (info->flow->regions) {
    tl_error_at(errors, tl_place_of(module, op),
                "'%s' is control flow, but a dataflow block is straight-line code", info->name);
    return;
  }
  int effects = code == TL_OP_APPLY ? effects_of_applying(module, tl_operand(module, op, 0))
                                    : tl_effects(module, op);
  if (!(effects & (TL_READS | TL_WRITES | TL_ALLOCATES))) return;
  const char *name = code == TL_OP_CALL       ? tl_function_name(module, tl_callee(module, op))
                     : code == TL_OP_APPLY    ? tl_name_of(module, tl_operand(module, op, 0))
                     : code == TL_OP_OPERATOR ? tl_row_of(module, op)->name
                                              : info->name;
  tl_error_at(errors, tl_place_of(module, op),
              "'%s' %s an effect, which a dataflow block does not allow", name ? name : "this call",
              code == TL_OP_APPLY ? "may have" : "has");
}

void tl_check_dataflow(tl_errors *errors, tl_op def) {
  tl_module *module = errors->module;
  for (size_t r = 0; tl_region_of(module, def, r).index; r++) {
    TL_EACH_OP (module, tl_region_of(module, def, r), op) {
      if (tl_code(module, def) == TL_OP_DATAFLOW) check_in_block(errors, op);
      tl_check_dataflow(errors, op);
    }
  }
}

/* Marks what ops compute with, as opposed to what their types mention. */
static void mark_computed(tl_module *module, tl_op op, tl_value_list *scratch, tl_map *marks) {
  tl_op_parts parts = tl_parts(module, op);
  for (size_t i = 0; i < parts.operand_count; i++) {
    TL_PUSH(module->context, scratch, tl_operand(module, op, i));
  }
  bool are_generics =
      parts.code == TL_OP_CALL || parts.code == TL_OP_GLOBAL || parts.code == TL_OP_APPLY;
  if (!are_generics && parts.code != TL_OP_DEF && parts.code != TL_OP_CHECK) {
    tl_expr_mentions(module, parts.exprs, parts.expr_count, scratch);
  }
  for (size_t r = 0; r < parts.region_count; r++) {
    for (size_t i = 0; i < tl_yield_count(module, parts.regions[r]); i++) {
      TL_PUSH(module->context, scratch, tl_yield(module, parts.regions[r], i));
    }
    TL_EACH_OP (module, parts.regions[r], inner) mark_computed(module, inner, scratch, marks);
  }
  while (scratch->count) {
    tl_value value = TL_POP(scratch);
    if (value.index && !tl_home(module, value).index)
      tl_map_put(module->context, marks, value.index, 1);
  }
}

static int compare_ids(const void *a, const void *b) {
  uint32_t one = ((const tl_value *)a)->index, other = ((const tl_value *)b)->index;
  return (one > other) - (one < other);
}

void tl_free_variables(tl_module *module, tl_value_list *out_values, tl_value_list *out_types) {
  tl_value_list found = {0}, scratch = {0};
  tl_map computed = {0};
  if (!module->has_free_variables) return;
  tl_type_mentions(module, module->lone_type, &found);
  TL_EACH_OP (module, module->top, def) {
    tl_captures(module, def, &found);
    mark_computed(module, def, &scratch, &computed);
  }
  /* Flattening moves a nested operand ahead of a plain one. Variables are made as they are read,
   * so their ids have the order of the tree. */
  if (found.count) qsort(found.items, found.count, sizeof *found.items, compare_ids);
  for (size_t i = 0; i < found.count; i++) {
    if (i && tl_same_value(found.items[i], found.items[i - 1])) continue;
    tl_value_list *out = tl_map_get(&computed, found.items[i].index) ? out_values : out_types;
    TL_PUSH(module->context, out, found.items[i]);
  }
  TL_LIST_FREE(module->context, &found);
  TL_LIST_FREE(module->context, &scratch);
  tl_map_free(module->context, &computed);
}
