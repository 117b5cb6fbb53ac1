/* Types calls, and instantiates generics from the arguments. */
#include "analysis/inference.h"

#include "analysis/kinds.h"
#include "ir/require.h"

/* What is called: a definition, or a value of a function type. */
typedef struct {
  tl_inference *in;
  tl_op op, def;
  const char *name; /* for messages */
  const tl_value *generics;
  size_t generic_count, first_argument, count;
  const tl_type *const *params;
  const tl_type *result;
  tl_cloner chosen; /* what is known of the instantiation */
  size_t missing;
  bool are_sizes_checked; /* the dimensions that are written may be no sizes of arguments */
  bool is_too_long;       /* some dimension of the result is */
  tl_expr not_negative;   /* what the chosen dimensions must satisfy */
} callee;

static bool is_generic(const callee *self, tl_value value) {
  for (size_t i = 0; i < self->generic_count; i++) {
    if (tl_same_value(self->generics[i], value)) return true;
  }
  return false;
}

static bool is_missing(const callee *self, tl_value value) {
  return !tl_map_get(&self->chosen.exprs, value.index) &&
         !tl_map_get(&self->chosen.types, value.index) && is_generic(self, value);
}

/* The one missing generic in the scratch list, or none; `out_several` says which none. */
static tl_value lone_missing(const callee *self, bool *out_several) {
  tl_value found = {0};
  for (size_t i = 0; i < self->in->mentions.count; i++) {
    tl_value value = self->in->mentions.items[i];
    if (!is_missing(self, value) || tl_same_value(value, found)) continue;
    *out_several |= found.index != 0;
    found = value;
  }
  return found;
}

static void choose_dim(callee *self, tl_value generic, tl_expr dim, bool is_size) {
  tl_analyzer *analyzer = self->in->analyzer;
  tl_clone_as_expr(&self->chosen, generic, dim);
  self->missing--;
  if (is_size) return;
  self->not_negative =
      tl_and(analyzer, self->not_negative, tl_le(analyzer, tl_int(analyzer, 0), dim));
}

/* Solves `pattern == actual` for the one generic that it lacks, if that is linear. */
static void match_dim(callee *self, tl_expr pattern, tl_expr actual, bool is_size, bool solves) {
  tl_inference *in = self->in;
  tl_analyzer *analyzer = in->analyzer;
  if (!pattern.index || !actual.index) return;
  bool several = false;
  in->mentions.count = 0;
  tl_expr_mentions(in->module, &pattern, 1, &in->mentions);
  tl_value generic = lone_missing(self, &several);
  if (!generic.index || several) return;
  tl_expr var = tl_variable_for(in->module, generic), factor, base;
  int64_t step;
  if (tl_same(pattern, var)) {
    choose_dim(self, generic, actual, is_size);
  } else if (solves && tl_linear_form(analyzer, pattern, &var, 1, &factor, &base) &&
             tl_as_int(analyzer, factor, &step) && step) {
    tl_expr rest = tl_sub(analyzer, actual, tl_clone_expr(&self->chosen, base));
    choose_dim(self, generic, tl_simplify(analyzer, tl_div(analyzer, rest, factor)), false);
  }
}

/* Certain matches come first. The `last` ones solve equations, and take holes for types. */
static void match(callee *self, const tl_type *pattern, const tl_type *actual, bool last) {
  tl_module *module = self->in->module;
  if (pattern->kind == TL_TYPE_VARIABLE) {
    if (!is_missing(self, pattern->variable) || (tl_is_hole(actual) && !last)) return;
    tl_clone_as_type(&self->chosen, pattern->variable, actual);
    self->missing--;
  } else if (pattern->kind == TL_TYPE_TENSOR && actual->kind != TL_TYPE_ELEMENT &&
             (actual->dtype || actual->element)) {
    match(self, tl_element_of(pattern), tl_element_of(actual), last);
    if (pattern->shape) match(self, pattern->shape, tl_shape_of(module, actual), last);
    for (int axis = 0; pattern->rank == actual->rank && axis < pattern->rank; axis++) {
      match_dim(self, pattern->dims[axis], actual->dims[axis], true, last);
    }
  } else if (pattern->kind == actual->kind && pattern->count == actual->count) {
    for (size_t i = 0; i < pattern->count; i++) {
      if (tl_has_items(pattern)) match(self, pattern->items[i], actual->items[i], last);
      if (pattern->kind != TL_TYPE_SHAPE) continue;
      match_dim(self, pattern->extents[i], actual->extents[i], false, last);
    }
    if (pattern->kind == TL_TYPE_FUNCTION) match(self, pattern->result, actual->result, last);
  }
}

static bool lacks_generics(const callee *self, const tl_type *pattern) {
  bool several = false;
  self->in->mentions.count = 0;
  tl_type_mentions(self->in->module, pattern, &self->in->mentions);
  return lone_missing(self, &several).index;
}

/* A closure's result may be what decides a generic, and it is known only once the closure's
 * parameters are. */
static void inform_closure(callee *self, const tl_type *pattern, const tl_type *actual) {
  if (pattern->kind != TL_TYPE_FUNCTION || actual->kind != pattern->kind ||
      actual->count != pattern->count) {
    return;
  }
  for (size_t i = 0; i < pattern->count; i++) {
    const tl_type *param = tl_filled(self->in, actual->items[i]);
    if (!param->hole || lacks_generics(self, pattern->items[i])) continue;
    tl_fill(self->in, param, tl_clone_type(&self->chosen, pattern->items[i]));
  }
}

static tl_expr forget_generic_dim(void *user, tl_expr dim) {
  const callee *self = user;
  self->in->mentions.count = 0;
  tl_expr_mentions(self->in->module, &dim, 1, &self->in->mentions);
  return self->in->mentions.count ? (tl_expr){0} : dim;
}

static const tl_type *forget_generic(void *user, const tl_type *leaf) {
  const callee *self = user;
  if (tl_is_hole(leaf) || !is_generic(self, leaf->variable)) return leaf;
  return tl_new_hole(self->in, tl_point_of(self->in, self->op));
}

static const tl_type *argument_type(callee *self, size_t position) {
  tl_inference *in = self->in;
  tl_module *module = in->module;
  const tl_type *pattern = self->params[position];
  tl_value value = tl_operand(module, self->op, self->first_argument + position);
  if (pattern->kind != TL_TYPE_FORALL) {
    value = tl_instantiated(in, value, tl_parent(module, self->op), self->op);
  }
  if (tl_known(in, value)->hole && in->pressure >= TL_EXPECTING &&
      pattern->kind != TL_TYPE_VARIABLE) {
    tl_type_map outline = {module, self, forget_generic_dim, forget_generic};
    tl_fill(in, tl_known(in, value), tl_map_type(&outline, pattern));
  }
  if (pattern->kind != TL_TYPE_VARIABLE && lacks_generics(self, pattern)) {
    value = tl_with_named_dims(in, value);
  }
  tl_set_operand(module, self->op, self->first_argument + position, value);
  return tl_known(in, value);
}

static tl_outcome choose_from_arguments(callee *self) {
  tl_inference *in = self->in;
  const tl_type **types = TL_NEW(&in->module->arena, const tl_type *, self->count);
  bool has_holes = false;
  for (size_t i = 0; i < self->count; i++) {
    types[i] = argument_type(self, i);
    has_holes |= tl_has_holes(types[i]);
    match(self, self->params[i], types[i], false);
  }
  for (size_t i = 0; self->missing && i < self->count; i++) {
    inform_closure(self, self->params[i], types[i]);
  }
  if (self->missing && has_holes && in->pressure < TL_EXPECTING) return TL_WAITS;
  for (size_t before = 0; self->missing && self->missing != before;) {
    before = self->missing;
    for (size_t i = 0; i < self->count; i++) match(self, self->params[i], types[i], true);
  }
  const tl_type *promised = tl_type_of(in->module, tl_result(in->module, self->op, 0));
  if (self->missing && promised &&
      !tl_read_written(in, self->op, tl_point_of(in, self->op), &promised)) {
    match(self, self->result, tl_filled(in, promised), false);
  }
  for (size_t i = 0; self->missing && i < self->count; i++) {
    /* An argument of the wrong form is the likelier cause. */
    tl_type_map outline = {in->module, self, forget_generic_dim, forget_generic};
    if (types[i]->kind == TL_TYPE_FUNCTION || types[i]->kind == TL_TYPE_REF ||
        tl_widens_to(in, types[i], tl_map_type(&outline, self->params[i]))) {
      continue;
    }
    return tl_type_error(in, self->op, "argument %zu of %s must be %s, but is %s", i + 1,
                         self->name, tl_show_type(in->module, self->params[i]),
                         tl_show_type(in->module, types[i]));
  }
  for (size_t i = 0; i < self->generic_count; i++) {
    if (!is_missing(self, self->generics[i])) continue;
    if (has_holes) return TL_WAITS;
    const char *name = tl_name_of(in->module, self->generics[i]);
    return tl_type_error(in, self->op,
                         "the arguments do not determine '%s' of %s; give the generics in <...>, "
                         "or name unknown dimensions with match_cast",
                         name ? name : "?", self->name);
  }
  return TL_DONE;
}

static tl_outcome choose_as_written(callee *self, tl_op_parts parts) {
  tl_inference *in = self->in;
  tl_module *module = in->module;
  size_t dims = 0, types = 0;
  for (size_t i = 0; i < self->generic_count; i++) {
    dims += tl_sort_of(module, self->generics[i]) == TL_SORT_DIM;
  }
  if (parts.expr_count != dims || parts.type_count != self->generic_count - dims) {
    return tl_type_error(in, self->op, "%s has %zu generic dimensions and %zu other generics",
                         self->name, dims, self->generic_count - dims);
  }
  for (size_t i = 0; i < self->generic_count; i++) {
    tl_sort sort = tl_sort_of(module, self->generics[i]);
    if (sort == TL_SORT_DIM) {
      tl_expr dim = parts.exprs[i - types];
      tl_outcome outcome = tl_check_index(in, self->op, &dim);
      if (outcome) return outcome;
      choose_dim(self, self->generics[i], dim, !self->are_sizes_checked);
      continue;
    }
    const tl_type *type = parts.types[types++];
    if (sort == TL_SORT_DTYPE && type->kind == TL_TYPE_BOOL) type = tl_element_type(TL_BOOL);
    if (!tl_check_kind(&in->errors, tl_place_of(module, self->op), type, sort)) return TL_FAILED;
    tl_outcome outcome = tl_read_written(in, self->op, tl_point_of(in, self->op), &type);
    if (outcome) return outcome;
    tl_clone_as_type(&self->chosen, self->generics[i], type);
  }
  return TL_DONE;
}

static void record_choice(callee *self) {
  tl_module *module = self->in->module;
  tl_expr *dims = TL_NEW(&module->arena, tl_expr, self->generic_count);
  const tl_type **types = TL_NEW(&module->arena, const tl_type *, self->generic_count);
  size_t dim_count = 0, type_count = 0;
  for (size_t i = 0; i < self->generic_count; i++) {
    uint32_t generic = self->generics[i].index, place = tl_map_get(&self->chosen.types, generic);
    if (place) types[type_count++] = self->chosen.arguments.items[place - 1];
    if (!place) dims[dim_count++] = (tl_expr){tl_map_get(&self->chosen.exprs, generic)};
  }
  tl_set_exprs(module, self->op, dims, dim_count);
  tl_set_types(module, self->op, types, type_count);
}

static const tl_type *instance_of(callee *self, const tl_type *type) {
  const tl_type *instance = tl_clone_type(&self->chosen, type);
  return instance == type ? type : tl_simplified_type(self->in->module, instance);
}

static tl_expr measure_dim(void *user, tl_expr dim) {
  callee *self = user;
  self->is_too_long |= tl_written_size(self->in->analyzer, dim) > TL_LONGEST_SIZE;
  return dim;
}

/* A chain of calls can double a size's text at each step. */
static tl_outcome give_result(callee *self) {
  const tl_type *result = instance_of(self, self->result);
  tl_map_type(&(tl_type_map){self->in->module, self, measure_dim, NULL}, result);
  if (!self->is_too_long) return tl_give(self->in, self->op, 0, result);
  return tl_type_error(
      self->in, self->op,
      "unsupported: a size of over %d operators; declare it as ? in the result of %s",
      TL_LONGEST_SIZE, self->name);
}

static tl_outcome pass_arguments(callee *self) {
  tl_inference *in = self->in;
  tl_module *module = in->module;
  tl_outcome outcome = TL_DONE;
  for (size_t i = 0; i < self->count && outcome != TL_FAILED; i++) {
    size_t position = self->first_argument + i;
    const tl_type *expected = instance_of(self, self->params[i]);
    if (expected != tl_known(in, tl_operand(module, self->op, position))) {
      const char *what = tl_arena_format(&module->arena, "argument %zu of %s", i + 1, self->name);
      outcome = tl_worse(outcome, tl_coerce_operand(in, self->op, position, expected, what));
    }
    /* Later types, and the contract, may mention an int or a bool. */
    tl_value param = self->def.index ? tl_input(module, self->def, i) : (tl_value){0};
    if (!param.index || !tl_var_of(module, param).index) continue;
    tl_expr argument = tl_variable_for(module, tl_operand(module, self->op, position));
    tl_clone_as_expr(&self->chosen, param, tl_unfold(module, argument));
  }
  return outcome;
}

static tl_outcome meet_contract(callee *self) {
  tl_inference *in = self->in;
  tl_module *module = in->module;
  if (tl_demand(in, self->op, self->not_negative, "a dimension must be at least 0"))
    return TL_FAILED;
  if (!self->def.index) return TL_DONE;
  if (!tl_is_finished(in, self->def))
    tl_set_fact(module, &tl_closed_contract_fact, self->def.index, "");
  for (size_t i = 0; i < tl_condition_count(module, self->def); i++) {
    tl_expr condition = tl_condition(module, self->def, i);
    const char *why = tl_arena_format(&module->arena, "%s needs %s (%s)", self->name,
                                      tl_show_index(module, condition),
                                      tl_condition_reason(module, self->def, i));
    if (tl_demand(in, self->op, tl_clone_expr(&self->chosen, condition), why)) return TL_FAILED;
  }
  return TL_DONE;
}

/* A hole in a definition's result may yet mention its parameters. Going on forbids that. */
static bool waits_for_result(tl_inference *in, tl_op def, const tl_type *result) {
  if (!tl_has_holes(result) || tl_is_finished(in, def)) return false;
  if (in->pressure < TL_EXPECTING) return true;
  tl_seen_from(in, result, (tl_point){in->module->top, 0});
  return false;
}

static tl_outcome check_call(callee *self) {
  tl_inference *in = self->in;
  tl_op_parts parts = tl_parts(in->module, self->op);
  size_t given = parts.operand_count - self->first_argument;
  if (given != self->count) {
    return tl_type_error(in, self->op, "%s takes %zu argument%s, but gets %zu", self->name,
                         self->count, self->count == 1 ? "" : "s", given);
  }
  tl_outcome outcome = TL_DONE;
  if (parts.expr_count || parts.type_count) {
    self->are_sizes_checked = !self->def.index || !tl_inputs_determine(in->module, self->def);
    outcome = choose_as_written(self, parts);
  } else if (self->generic_count) {
    outcome = choose_from_arguments(self);
  }
  if (!outcome) outcome = pass_arguments(self);
  if (outcome) return outcome;
  if (self->def.index && waits_for_result(in, self->def, self->result)) return TL_WAITS;
  if (self->generic_count) record_choice(self);
  if (meet_contract(self)) return TL_FAILED;
  return give_result(self);
}

static tl_outcome infer_callee(callee self) {
  self.chosen.module = self.in->module;
  self.missing = self.generic_count;
  self.not_negative = tl_bool(self.in->analyzer, true);
  tl_outcome outcome = check_call(&self);
  tl_cloner_free(&self.chosen);
  return outcome;
}

tl_outcome tl_infer_call(tl_inference *in, tl_op op) {
  tl_module *module = in->module;
  tl_op def = tl_callee(module, op);
  size_t count = tl_input_count(module, def);
  const tl_type **params = TL_NEW(&module->arena, const tl_type *, count);
  for (size_t i = 0; i < count; i++) params[i] = tl_known(in, tl_input(module, def, i));
  return infer_callee(
      (callee){in, op, def, tl_arena_format(&module->arena, "'%s'", tl_function_name(module, def)),
               tl_generics(module, def), tl_dim_count(module, def), 0, count, params,
               .result = tl_filled(in, tl_result_type(module, def))});
}

/* Definitions as values. */

/* Whether calling it takes more than its arguments' types, so that it is no plain function. */
static bool needs_wrapper(tl_inference *in, tl_op def) {
  tl_module *module = in->module;
  if (tl_dim_count(module, def) || tl_condition_count(module, def)) return true;
  for (size_t i = 0; i < tl_input_count(module, def); i++) {
    tl_value_list mentions = {0};
    tl_type_mentions(in->module, tl_type_of(module, tl_input(module, def, i)), &mentions);
    bool depends = mentions.count != 0;
    TL_LIST_FREE(in->context, &mentions);
    if (depends) return true;
  }
  /* A function's type forgets the sizes that name parameters. A reference or a closure in the
   * result would then take tensors of any size. */
  return !tl_widens_to(in, tl_result_type(module, def), tl_signature(module, def)->result);
}

/* The GLOBAL op of such a definition, if that is what the value is. */
static tl_op global_behind(tl_inference *in, tl_value value) {
  tl_op op = tl_definer(in->module, value);
  while (op.index && tl_code(in->module, op) == TL_OP_COPY && tl_is_finished(in, op) &&
         tl_type_of(in->module, value)->kind == TL_TYPE_FORALL) {
    op = tl_definer(in->module, tl_operand(in->module, op, 0));
  }
  bool is_global = op.index && tl_code(in->module, op) == TL_OP_GLOBAL;
  return is_global && needs_wrapper(in, tl_callee(in->module, op)) ? op : (tl_op){0};
}

static tl_op_parts call_parts(tl_inference *in, tl_op global, const tl_value *arguments,
                              size_t count) {
  tl_op_parts parts = tl_parts(in->module, global);
  parts.code = TL_OP_CALL;
  parts.operands = arguments;
  parts.operand_count = count;
  tl_map_put(in->context, &in->spent_globals, global.index, 1);
  return parts;
}

tl_value tl_instantiated(tl_inference *in, tl_value value, tl_region region, tl_op next) {
  tl_module *module = in->module;
  tl_op global = global_behind(in, value);
  if (!global.index) return value;
  tl_op def = tl_callee(module, global);
  size_t count = tl_input_count(module, def);
  tl_region body = tl_new_region(module);
  tl_value *arguments = TL_NEW(&module->arena, tl_value, count);
  tl_add_param(module, body);
  for (size_t i = 0; i < count; i++) arguments[i] = tl_add_param(module, body);
  tl_op_parts parts = call_parts(in, global, arguments, count);
  tl_op call = tl_new_op(module, &parts);
  tl_append(module, body, call);
  tl_add_yield(module, body, tl_result(module, call, 0));
  tl_op closure = tl_new_op(module, &(tl_op_parts){TL_OP_CLOSURE, .region_count = 1,
                                                   .regions = &body, .result_count = 1});
  tl_copy_origin(module, global, call);
  tl_copy_origin(module, global, closure);
  if (next.index) {
    tl_insert_before(module, next, closure);
  } else {
    tl_append(module, region, closure);
  }
  tl_reach_at(in, closure, next.index ? tl_point_of(in, next).time - 1 : (in->time += 2));
  if (tl_visit(in, closure) == TL_WAITS) in->has_new_work = true;
  return tl_result(module, closure, 0);
}

tl_outcome tl_infer_global(tl_inference *in, tl_op op) {
  tl_module *module = in->module;
  tl_op def = tl_callee(module, op);
  tl_op_parts parts = tl_parts(module, op);
  if (!tl_is_finished(in, def)) tl_set_fact(module, &tl_closed_contract_fact, def.index, "");
  if ((parts.expr_count || parts.type_count) && !tl_dim_count(module, def)) {
    return tl_type_error(in, op, "'%s' has no generics", tl_function_name(module, def));
  }
  const tl_type *result = tl_filled(in, tl_result_type(module, def));
  tl_set_types(module, def, &result, 1);
  if (waits_for_result(in, def, result)) return TL_WAITS;
  const tl_type *type = tl_signature(module, def),
                *promised = tl_type_of(module, tl_result(module, op, 0));
  if (promised && tl_filled(in, promised)->kind == TL_TYPE_FUNCTION && needs_wrapper(in, def)) {
    /* It is to be a plain function, so it becomes a copy of one. */
    tl_op own = tl_new_op(module, &parts);
    tl_copy_origin(module, op, own);
    tl_set_type(module, tl_result(module, own, 0), type);
    tl_insert(in, tl_parent(module, op), op, own, tl_point_of(in, op).time - 1);
    tl_value value = tl_result(module, own, 0);
    tl_change_op(module, op, &(tl_op_parts){TL_OP_COPY, .operand_count = 1, .operands = &value});
    return tl_infer_copy(in, op);
  }
  return tl_give(in, op, 0, type);
}

tl_outcome tl_infer_apply(tl_inference *in, tl_op op) {
  tl_module *module = in->module;
  tl_op_parts parts = tl_parts(module, op);
  tl_value function = tl_operand(module, op, 0);
  tl_op global = global_behind(in, function);
  if (global.index) {
    parts = call_parts(in, global, parts.operands + 1, parts.operand_count - 1);
    tl_change_op(module, op, &parts);
    return tl_infer_call(in, op);
  }
  const tl_type *type = tl_known(in, function);
  if (tl_is_hole(type)) {
    if (in->pressure < TL_EXPECTING) return TL_WAITS;
    size_t count = parts.operand_count - 1;
    const tl_type **holes = TL_NEW(&module->arena, const tl_type *, count + 1);
    for (size_t i = 0; i <= count; i++) holes[i] = tl_new_hole(in, tl_point_of(in, op));
    tl_fill(in, type, tl_function_type(module, holes, count, holes[count]));
    type = tl_filled(in, type);
  }
  const char *name = tl_name_of(module, function);
  name = name ? tl_arena_format(&module->arena, "'%s'", name) : "the function";
  const tl_type *plain = type->kind == TL_TYPE_FORALL ? type->result : type;
  if (plain->kind != TL_TYPE_FUNCTION) {
    return tl_type_error(in, op, "only a function can be called, but this is %s",
                         tl_show_type(module, type));
  }
  return infer_callee((callee){in,
                               op,
                               {0},
                               name,
                               type->binders,
                               plain == type ? 0 : type->count,
                               1,
                               plain->count,
                               plain->items,
                               .result = plain->result});
}
