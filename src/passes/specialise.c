/* Specialises generics, except in dimensions: the sizes in a call's type arguments become further
 * dimensions of the copy, so that one copy serves them all. */
#include "passes/entry.h"

#include "analysis/infer.h"
#include "ir/clone.h"
#include "ir/function.h"
#include "ir/require.h"
#include "ir/source.h"

#include <string.h>

/* Fixed sizes make better kernels, so the first copies keep theirs. Recursion could ask for ever
 * more of those, and even for ever more ranks or types. */
enum { MOST_WITH_FIXED_SIZES = 16, MOST_COPIES = 256 };

typedef struct {
  tl_module *module;
  tl_op_list reached;
  tl_map is_reached, copies_of;
  tl_dict copy_for;           /* a definition and its type arguments, as text */
  tl_value_list placeholders; /* stand for the sizes in those */
  tl_expr_list sizes;         /* of the call at hand: its dimensions, and then those */
  size_t own_dims;
  bool keeps_fixed_sizes;
} specialiser;

static void reach(specialiser *self, tl_op def) {
  if (tl_map_get(&self->is_reached, def.index)) return;
  tl_map_put(self->module->context, &self->is_reached, def.index, 1);
  TL_PUSH(self->module->context, &self->reached, def);
}

static tl_expr abstract_size(void *user, tl_expr size) {
  specialiser *self = user;
  tl_module *module = self->module;
  if (self->keeps_fixed_sizes && tl_kind_of(module->analyzer, size) == TL_EXPR_INT) return size;
  size_t at = self->own_dims;
  while (at < self->sizes.count && !tl_same(self->sizes.items[at], size)) at++;
  if (at == self->sizes.count) TL_PUSH(module->context, &self->sizes, size);
  at -= self->own_dims;
  if (at == self->placeholders.count) {
    TL_PUSH(module->context, &self->placeholders, tl_new_variable(module));
    tl_define_int(module, TL_LAST(&self->placeholders),
                  tl_arena_format(&module->arena, "size%zu", at));
  }
  return tl_var_of(module, self->placeholders.items[at]);
}

static tl_op make_copy(specialiser *self, tl_op def, const tl_type *arguments) {
  tl_module *module = self->module;
  tl_cloner cloner = {.module = module};
  tl_region old = tl_body(module, def), body = tl_new_region(module);
  size_t generics = tl_dim_count(module, def);
  for (size_t i = 0; i < generics; i++) {
    tl_value generic = tl_param(module, old, i);
    if (tl_sort_of(module, generic) == TL_SORT_DIM)
      tl_clone_definition(&cloner, generic, tl_add_param(module, body));
  }
  for (size_t i = self->own_dims; i < self->sizes.count; i++) {
    tl_clone_definition(&cloner, self->placeholders.items[i - self->own_dims],
                        tl_add_param(module, body));
  }
  arguments = tl_clone_type(&cloner, arguments);
  for (size_t i = 0, next = 0; i < generics; i++) {
    tl_value generic = tl_param(module, old, i);
    if (tl_sort_of(module, generic) != TL_SORT_DIM)
      tl_clone_as_type(&cloner, generic, arguments->items[next++]);
  }
  for (size_t i = generics; i < tl_param_count(module, old); i++) {
    tl_clone_definition(&cloner, tl_param(module, old, i), tl_add_param(module, body));
  }
  TL_EACH_OP (module, old, op) tl_append(module, body, tl_clone_op(&cloner, op));
  for (size_t i = 0; i < tl_yield_count(module, old); i++) {
    tl_add_yield(module, body, tl_clone_use(&cloner, tl_yield(module, old, i)));
  }
  const char *name = tl_fresh_function_name(module, tl_function_name(module, def));
  tl_op copy = tl_add_function(module, name, body, self->sizes.count, NULL);
  tl_copy_origin(module, def, copy);
  tl_op_parts parts = tl_parts(module, def);
  tl_set_types(module, copy, tl_clone_types(&cloner, parts.types, parts.type_count),
               parts.type_count);
  for (size_t i = 0; i < parts.expr_count; i++) {
    tl_add_condition(module, copy, tl_clone_expr(&cloner, parts.exprs[i]),
                     tl_condition_reason(module, def, i));
  }
  tl_set_fact(module, &tl_closed_contract_fact, copy.index, &tl_closed_contract_fact);
  tl_cloner_free(&cloner);
  return copy;
}

static bool refuse(const specialiser *self, tl_op op, const char *cause) {
  return tl_fail(self->module->context, "%s: unsupported: %s", tl_origin_of(self->module, op),
                 cause);
}

static bool call_copy(specialiser *self, tl_op call, tl_op def) {
  tl_module *module = self->module;
  tl_op_parts parts = tl_parts(module, call);
  uint32_t copies = tl_map_get(&self->copies_of, def.index);
  self->keeps_fixed_sizes = copies < MOST_WITH_FIXED_SIZES;
  self->sizes.count = 0;
  self->own_dims = parts.expr_count;
  for (size_t i = 0; i < parts.expr_count; i++)
    TL_PUSH(module->context, &self->sizes, parts.exprs[i]);
  const tl_type *arguments = tl_map_type(&(tl_type_map){module, self, abstract_size, NULL},
                                         tl_tuple_type(module, parts.types, parts.type_count));
  if (arguments->depth > TL_MAX_NESTING || arguments->parts > TL_MAX_TYPE_PARTS ||
      copies == MOST_COPIES) {
    return refuse(self, call, "a generic definition is used at too many types, or too large ones");
  }
  const char *key =
      tl_arena_format(&module->arena, "%u%s", def.index, tl_show_type(module, arguments));
  tl_op copy = {tl_dict_get(&self->copy_for, key, strlen(key))};
  if (!copy.index) {
    copy = make_copy(self, def, arguments);
    tl_dict_put(module->context, &self->copy_for, key, strlen(key), copy.index);
    tl_map_put(module->context, &self->copies_of, def.index, copies + 1);
    if (!tl_infer(module, &(tl_infer_options){.must_run = true, .first = copy})) return false;
  }
  tl_set_attr(module, call, tl_string_attr(module, "callee", tl_function_name(module, copy)));
  tl_set_exprs(module, call, self->sizes.items, self->sizes.count);
  tl_set_types(module, call, NULL, 0);
  reach(self, copy);
  return true;
}

static bool has_known_rank(const tl_type *type) {
  for (size_t i = 0; tl_has_items(type) && i < type->count; i++) {
    if (!has_known_rank(type->items[i])) return false;
  }
  return !type->shape && !type->element;
}

static bool visit(specialiser *self, tl_op op) {
  tl_module *module = self->module;
  tl_op_parts parts = tl_parts(module, op);
  for (size_t i = 0; i < parts.result_count; i++) {
    const tl_type *type = tl_type_of(module, tl_result(module, op, i));
    if (!has_known_rank(type))
      return refuse(self, op, "the rank or the element type of a tensor is not known");
    if (type->kind == TL_TYPE_FORALL) return refuse(self, op, "a function value is generic");
  }
  if (parts.code == TL_OP_APPLY && parts.expr_count + parts.type_count)
    return refuse(self, op, "a function value is generic");
  if (parts.code != TL_OP_CALL && parts.code != TL_OP_GLOBAL) return true;
  tl_op def = tl_callee(module, op);
  if (parts.type_count || def.index == tl_main_function(module).index)
    return call_copy(self, op, def);
  reach(self, def);
  return true;
}

static bool visit_definition(specialiser *self, tl_op def) {
  tl_op_list ops = {0};
  tl_nested_ops(self->module, tl_body(self->module, def), &ops);
  bool ok = true;
  for (size_t i = 0; i < ops.count && ok; i++) ok = visit(self, ops.items[i]);
  TL_LIST_FREE(self->module->context, &ops);
  return ok;
}

static void end_specialiser(specialiser *self) {
  tl_context *context = self->module->context;
  TL_LIST_FREE(context, &self->reached);
  TL_LIST_FREE(context, &self->placeholders);
  TL_LIST_FREE(context, &self->sizes);
  tl_map_free(context, &self->is_reached);
  tl_map_free(context, &self->copies_of);
  tl_dict_free(context, &self->copy_for);
}

bool tl_specialise(tl_module *module) {
  specialiser self = {.module = module};
  reach(&self, tl_main_function(module));
  bool ok = true;
  for (size_t i = 0; i < self.reached.count && ok; i++)
    ok = visit_definition(&self, self.reached.items[i]);
  TL_EACH_OP (module, module->top, def) {
    if (ok && !tl_map_get(&self.is_reached, def.index)) tl_erase(module, def);
  }
  end_specialiser(&self);
  return ok;
}

/* A recursion whose type grows at each call stays generic from here on. */
enum { DEEPEST_WORTH_A_COPY = 16 };

static bool call_copies(specialiser *self, tl_region region) {
  tl_module *module = self->module;
  TL_EACH_OP (module, region, op) {
    tl_op_parts parts = tl_parts(module, op);
    for (size_t i = 0; i < parts.region_count; i++) {
      if (!call_copies(self, parts.regions[i])) return false;
    }
    if (parts.code != TL_OP_CALL || !parts.type_count) continue;
    const tl_type *arguments = tl_tuple_type(module, parts.types, parts.type_count);
    if (!has_known_rank(arguments) || arguments->depth > DEEPEST_WORTH_A_COPY) continue;
    tl_op last = tl_last(module, module->top);
    if (call_copy(self, op, tl_callee(module, op))) continue;
    if (tl_next(module, last).index) tl_erase(module, tl_next(module, last));
    return false;
  }
  return true;
}

void tl_specialise_calls(tl_module *module) {
  specialiser self = {.module = module};
  /* Copies are added at the end, and may call others. */
  for (tl_op def = tl_first(module, module->top); def.index; def = tl_next(module, def)) {
    if (!tl_is_polymorphic(module, def) && !call_copies(&self, tl_body(module, def))) break;
  }
  end_specialiser(&self);
}
