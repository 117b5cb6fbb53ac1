/* The entry: a new "main" that makes the old one's parameters from tensors, has its ops, and then
 * takes its result apart. */
#include "passes/entry.h"

#include "analysis/solver.h"
#include "ir/function.h"
#include "ir/ints.h"
#include "ir/require.h"
#include "ir/source.h"
#include "ir/storage.h"
#include "ops/compose.h"
#include "passes/splice.h"

/* An input's size, and the expression that its type has for it. */
struct equation {
  tl_expr size, dim;
};

typedef struct {
  tl_module *module;
  tl_analyzer *analyzer;
  tl_op old;
  tl_region body;
  tl_region casts; /* and tuples of them; they go after all ints have their values */
  size_t dim_count;
  TL_LIST(struct equation) equations;
  TL_LIST(const char *) output_names;
} entry;

static tl_value add_op(entry *self, tl_region region, tl_op_parts parts, const tl_type *type) {
  parts.result_count = 1;
  tl_op op = tl_new_op(self->module, &parts);
  tl_copy_origin(self->module, self->old, op);
  tl_append(self->module, region, op);
  tl_set_type(self->module, tl_result(self->module, op, 0), type);
  return tl_result(self->module, op, 0);
}

static void add_check(entry *self, tl_expr condition, const char *what) {
  tl_op check = tl_new_check(self->module, condition, what);
  tl_copy_origin(self->module, self->old, check);
  tl_append(self->module, self->body, check);
}

/* Inputs. */

static tl_value add_dim(entry *self, const char *name) {
  tl_value dim = tl_add_param(self->module, self->body);
  tl_move_last_param(self->module, self->body, self->dim_count++);
  tl_define_int(self->module, dim, name);
  return dim;
}

static bool is_old_dim(const entry *self, tl_value value) {
  for (size_t i = 0; i < tl_dim_count(self->module, self->old); i++) {
    if (tl_same_value(tl_dim(self->module, self->old, i), value)) return true;
  }
  return false;
}

static bool is_open(const entry *self, tl_value dim) {
  return is_old_dim(self, dim) && tl_same_value(tl_resolve(self->module, dim), dim);
}

static bool is_bindable(const entry *self, tl_expr dim) {
  if (!dim.index) return false;
  tl_expr_kind kind = tl_kind_of(self->analyzer, dim);
  return kind == TL_EXPR_INT ||
         (kind == TL_EXPR_VAR && is_old_dim(self, tl_value_of(self->module, dim)));
}

static tl_value add_input(entry *self, const char *name, tl_dtype dtype, int rank,
                          const tl_expr *dims) {
  tl_value input = tl_add_param(self->module, self->body);
  tl_set_name(self->module, input, name);
  tl_set_type(self->module, input, tl_tensor_type(self->module, dtype, rank, dims));
  return input;
}

static tl_value take_tensor(entry *self, const char *name, const tl_type *type) {
  tl_module *module = self->module;
  tl_expr dims[TL_MAX_RANK];
  bool needs_cast = type->kind == TL_TYPE_SHAPE;
  for (int axis = 0; axis < type->rank; axis++) {
    tl_expr dim = dims[axis] = type->dims[axis];
    if (is_bindable(self, dim)) {
      tl_value old = tl_named_by(module, dim);
      if (!old.index || !is_open(self, old)) continue;
      const char *own = tl_name_of(module, old);
      if (!own) own = tl_arena_format(&module->arena, "%s_%d", name, axis);
      tl_replace(module, old, add_dim(self, own));
      continue;
    }
    dims[axis] =
        tl_var_of(module, add_dim(self, tl_arena_format(&module->arena, "%s_%d", name, axis)));
    if (dim.index) TL_PUSH(module->context, &self->equations, (struct equation){dims[axis], dim});
    needs_cast = true;
  }
  tl_value input = add_input(self, name, type->dtype, type->rank, dims);
  return needs_cast
             ? add_op(self, self->casts, (tl_op_parts){TL_OP_MATCH_CAST, TL_OPERANDS(input)}, type)
             : input;
}

static tl_value take_scalar(entry *self, const char *name, const tl_type *type) {
  tl_analyzer *analyzer = self->analyzer;
  bool is_int = type->kind == TL_TYPE_INT;
  tl_value input = add_input(self, name, is_int ? TL_I64 : TL_BOOL, 0, NULL);
  tl_expr zero = tl_int(analyzer, 0);
  tl_value value = add_op(
      self, self->body,
      (tl_op_parts){TL_OP_ELEMENT, TL_OPERANDS(input), .expr_count = 1, .exprs = &zero}, type);
  tl_set_name(self->module, value, name);
  /* Reading an element cannot tell the two least numbers apart. */
  if (is_int) {
    add_check(self,
              tl_lt(analyzer, tl_int(analyzer, -INT64_MAX), tl_variable_for(self->module, value)),
              "an overflow of 64 bits in an input");
  }
  return value;
}

/* None if no input can have the type. */
static tl_value take(entry *self, const char *name, const tl_type *type) {
  tl_module *module = self->module;
  if (tl_is_tensor(type)) return take_tensor(self, name, type);
  if (tl_is_scalar(type)) return take_scalar(self, name, type);
  if (type->kind != TL_TYPE_TUPLE) {
    tl_fail(module->context, "unsupported: 'main' cannot be given '%s', of type %s", name,
            tl_show_type(module, type));
    return (tl_value){0};
  }
  tl_value *fields = TL_NEW(&module->arena, tl_value, type->count);
  for (size_t i = 0; i < type->count; i++) {
    fields[i] = take(self, tl_arena_format(&module->arena, "%s.%zu", name, i), type->items[i]);
    if (!fields[i].index) return fields[i];
  }
  return add_op(self, self->casts,
                (tl_op_parts){TL_OP_TUPLE, .operand_count = type->count, .operands = fields}, type);
}

/* Appends the dimensions in `expr` that no input has given yet. */
static void find_open_dims(const entry *self, tl_expr expr, tl_value_list *out) {
  tl_expr_list vars = {0};
  tl_variables(self->analyzer, expr, &vars);
  for (size_t i = 0; i < vars.count; i++) {
    tl_value dim = tl_value_of(self->module, vars.items[i]);
    if (is_open(self, dim)) TL_PUSH(self->module->context, out, dim);
  }
  TL_LIST_FREE(self->module->context, &vars);
}

/* Finds a dimension that is never a size by itself, as in f32[2*n + 1].  */
static bool solve_for(entry *self, tl_value dim, struct equation equation) {
  tl_module *module = self->module;
  tl_analyzer *analyzer = self->analyzer;
  tl_expr var = tl_variable_for(module, dim), slope, base;
  int64_t number;
  if (!tl_linear_form(analyzer, equation.dim, &var, 1, &slope, &base) ||
      !tl_as_int(analyzer, slope, &number) || !number) {
    return false;
  }
  tl_expr solution = tl_div(analyzer, tl_sub(analyzer, equation.size, base), slope);
  tl_value value =
      add_op(self, self->body, (tl_op_parts){TL_OP_INDEX, .expr_count = 1, .exprs = &solution},
             &tl_int_type);
  tl_replace(module, dim, value);
  add_check(self, tl_le(analyzer, tl_int(analyzer, 0), tl_variable_for(module, value)),
            "a dimension must not be negative");
  return true;
}

/* An equation waits until only one of its dimensions is open. A state says that one is solved. */
static void try_equation(void *user, tl_analysis *solved, uint32_t task) {
  entry *self = user;
  struct equation equation = self->equations.items[task];
  tl_value_list open = {0};
  find_open_dims(self, equation.dim, &open);
  if (open.count == 1 && solve_for(self, open.items[0], equation)) {
    tl_raise_flag(solved, open.items[0].index);
  }
  for (size_t i = 0; open.count > 1 && i < open.count; i++) tl_state(solved, open.items[i].index);
  TL_LIST_FREE(self->module->context, &open);
}

static bool solve_dims(entry *self) {
  tl_module *module = self->module;
  size_t count = tl_dim_count(module, self->old), tasks = self->equations.count;
  tl_solver *solver = tl_new_solver(module->context, 0, NULL);
  tl_add_analysis(solver, &(tl_analysis_parts){tl_flag_lattice, module->values.count, tasks, tasks,
                                               try_equation, .user = self});
  tl_solve(solver);
  tl_free_solver(solver);
  for (size_t i = 0; i < count; i++) {
    tl_value dim = tl_dim(module, self->old, i);
    if (!is_open(self, dim)) continue;
    return tl_fail(module->context,
                   "unsupported: the inputs of 'main' do not give its dimension '%s'",
                   tl_name_of(module, dim));
  }
  /* The cast would see to this too, but goes if its input is not used. */
  for (size_t i = 0; i < tasks; i++) {
    struct equation equation = self->equations.items[i];
    add_check(self, tl_eq(self->analyzer, equation.size, equation.dim),
              "the size of an input must fit its type");
  }
  return true;
}

static bool take_inputs(entry *self) {
  tl_module *module = self->module;
  size_t count = tl_input_count(module, self->old);
  /* All types are read first, while they still name the old dimensions. */
  const tl_type **types = TL_NEW(&module->arena, const tl_type *, count);
  for (size_t i = 0; i < count; i++) types[i] = tl_type_of(module, tl_input(module, self->old, i));
  for (size_t i = 0; i < count; i++) {
    tl_value old = tl_input(module, self->old, i);
    tl_value value = take(self, tl_name_of(module, old), types[i]);
    if (!value.index) return false;
    tl_replace(module, old, value);
  }
  return solve_dims(self);
}

/* Outputs. */

static void give(entry *self, const char *name, tl_value value) {
  tl_module *module = self->module;
  const tl_type *type = tl_type_of(module, value);
  tl_op definer = tl_definer(module, value);
  for (size_t i = 0; type->kind == TL_TYPE_TUPLE && i < type->count; i++) {
    tl_value field =
        tl_code(module, definer) == TL_OP_TUPLE
            ? tl_operand(module, definer, i)
            : add_op(self, self->body, (tl_op_parts){TL_OP_FIELD, (int)i, TL_OPERANDS(value)},
                     type->items[i]);
    give(self, tl_arena_format(&module->arena, "%s.%zu", name, i), field);
  }
  if (tl_is_scalar(type)) {
    tl_call call = {module, self->analyzer, self->old, .region = self->body};
    tl_expr element = tl_expr_for(module, value);
    tl_dtype dtype = type->kind == TL_TYPE_INT ? TL_I64 : TL_BOOL;
    value = tl_emit_indices(&call, tl_tensor_type(module, dtype, 0, NULL), &element, 1);
  } else if (!tl_is_tensor(type)) {
    return;
  }
  tl_add_yield(module, self->body, value);
  TL_PUSH(module->context, &self->output_names, name);
}

/* Returns the layout, or NULL if the outputs had names. */
static const char *give_outputs(entry *self) {
  tl_module *module = self->module;
  size_t count = tl_output_count(module, self->old);
  if (count && tl_output_name(module, self->old, 0)) {
    for (size_t i = 0; i < count; i++)
      give(self, tl_output_name(module, self->old, i), tl_output(module, self->old, i));
    return NULL;
  }
  const tl_type **types = TL_NEW(&module->arena, const tl_type *, count);
  for (size_t i = 0; i < count; i++) {
    types[i] = tl_type_of(module, tl_output(module, self->old, i));
    give(self, count == 1 ? "result" : tl_arena_format(&module->arena, "result.%zu", i),
         tl_output(module, self->old, i));
  }
  tl_leaf_list leaves = {0};
  const char *layout = tl_find_leaves(
      &module->arena, count == 1 ? types[0] : tl_tuple_type(module, types, count), &leaves);
  TL_LIST_FREE(module->context, &leaves);
  return layout;
}

/* The whole. */

static bool is_on_dims(const entry *self, tl_expr condition) {
  tl_value_list ints = {0};
  tl_expr_mentions(self->module, &condition, 1, &ints);
  bool on_dims = true;
  for (size_t i = 0; i < ints.count; i++) on_dims &= !tl_definer(self->module, ints.items[i]).index;
  TL_LIST_FREE(self->module->context, &ints);
  return on_dims;
}

static void replace_main(entry *self) {
  tl_module *module = self->module;
  size_t conditions = tl_condition_count(module, self->old);
  for (size_t i = 0; i < conditions; i++) {
    tl_expr condition = tl_condition(module, self->old, i);
    if (is_on_dims(self, condition)) continue;
    add_check(self, condition,
              tl_arena_format(&module->arena, "the inputs break the input contract (%s)",
                              tl_condition_reason(module, self->old, i)));
  }
  tl_move_ops(module, self->casts, self->body);
  tl_move_ops(module, tl_body(module, self->old), self->body);
  const char *layout = give_outputs(self);
  tl_op def =
      tl_add_function(module, "main", self->body, self->dim_count, self->output_names.items);
  tl_copy_origin(module, self->old, def);
  if (layout) tl_set_attr(module, def, tl_string_attr(module, "layout", layout));
  for (size_t i = 0; i < conditions; i++) {
    tl_expr condition = tl_condition(module, self->old, i);
    if (is_on_dims(self, condition))
      tl_add_condition(module, def, condition, tl_condition_reason(module, self->old, i));
  }
  tl_erase(module, self->old);
}

static bool is_entry_already(const entry *self) {
  tl_module *module = self->module;
  bool is = true;
  for (size_t i = 0; i < tl_dim_count(module, self->old); i++) {
    is &= tl_name_of(module, tl_dim(module, self->old, i)) != NULL;
  }
  for (size_t i = 0; i < tl_output_count(module, self->old); i++) {
    is &= tl_output_name(module, self->old, i) &&
          tl_is_tensor(tl_type_of(module, tl_output(module, self->old, i)));
  }
  for (size_t i = 0; i < tl_input_count(module, self->old); i++) {
    const tl_type *type = tl_type_of(module, tl_input(module, self->old, i));
    is &= type->kind == TL_TYPE_TENSOR;
    for (int axis = 0; is && axis < type->rank; axis++) is = is_bindable(self, type->dims[axis]);
  }
  return is;
}

bool tl_make_entry(tl_module *module) {
  entry self = {module, module->analyzer, .old = tl_main_function(module)};
  if (is_entry_already(&self)) return true;
  self.body = tl_new_region(module);
  self.casts = tl_new_region(module);
  bool ok = take_inputs(&self);
  if (ok) replace_main(&self);
  TL_LIST_FREE(module->context, &self.equations);
  TL_LIST_FREE(module->context, &self.output_names);
  return ok;
}
