#include "api/example.h"

#include "ir/regions.h"

enum { USUAL_BATCH = 1, USUAL_EXTENT = 32, MOST_CANDIDATES = 1024, MOST_TRIES = 200000 };

/* The sizes left to try for one dimension: upwards from `first`, and then downwards. */
typedef struct {
  int64_t usual, first, step, tried;
  tl_bounds bounds;
  tl_expr_list conditions; /* those in which this is the last dimension */
} choice;

static void note_usual_sizes(const tl_binding *b, choice *choices) {
  for (size_t i = 0; i < b->dim_count; i++) choices[i].usual = USUAL_BATCH;
  for (size_t i = 0; i < b->input_count; i++) {
    const tl_type *type = tl_type_of(b->module, tl_input(b->module, b->def, i));
    for (int axis = 1; axis < type->rank; axis++) {
      ptrdiff_t position = tl_dim_position(b, type->dims[axis]);
      if (position >= 0) choices[position].usual = USUAL_EXTENT;
    }
  }
}

static void note_conditions(const tl_binding *b, choice *choices) {
  tl_expr_list vars = {0};
  for (size_t i = 0; i < tl_condition_count(b->module, b->def); i++, vars.count = 0) {
    tl_expr condition = tl_condition(b->module, b->def, i);
    tl_variables(b->module->analyzer, condition, &vars);
    ptrdiff_t last = 0;
    for (size_t k = 0; k < vars.count; k++) {
      if (tl_dim_position(b, vars.items[k]) > last) last = tl_dim_position(b, vars.items[k]);
    }
    TL_PUSH(b->module->context, &choices[last].conditions, condition);
  }
  TL_LIST_FREE(b->module->context, &vars);
}

static void start_choice(tl_analyzer *analyzer, tl_expr var, choice *c) {
  tl_modular modular = tl_modular_of(analyzer, var);
  c->bounds = tl_bounds_of(analyzer, var);
  /* No example is larger, and with that the arithmetic here cannot overflow. */
  if (c->bounds.high > INT32_MAX) c->bounds.high = INT32_MAX;
  if (c->bounds.low < 0) c->bounds.low = 0;
  c->step = modular.coeff > 0 && modular.coeff <= INT32_MAX ? modular.coeff : 1;
  c->first = c->usual < c->bounds.low ? c->bounds.low : c->usual;
  if (c->first > c->bounds.high) c->first = c->bounds.high;
  if (c->first < 0) c->first = 0;
  c->first += ((modular.base % c->step - c->first) % c->step + c->step) % c->step;
  c->tried = 0;
}

static bool satisfies(tl_binding *b, const tl_expr_list *conditions) {
  int64_t holds = 1;
  for (size_t i = 0; holds && i < conditions->count; i++) {
    if (!tl_evaluate_bound(b, conditions->items[i], &holds)) return false;
  }
  return holds;
}

static bool next_size(tl_binding *b, size_t position, choice *c, int64_t *tries) {
  while (c->tried < MOST_CANDIDATES + USUAL_EXTENT && ++*tries < MOST_TRIES) {
    int64_t steps = c->tried < MOST_CANDIDATES ? c->tried : MOST_CANDIDATES - 1 - c->tried;
    int64_t size = b->dims[position] = c->first + steps * c->step;
    c->tried++;
    if (size >= c->bounds.low && size <= c->bounds.high && satisfies(b, &c->conditions))
      return true;
  }
  return false;
}

/* Backtracks, with one Analyzer scope for each size that is chosen. */
static bool search(tl_binding *b, choice *choices) {
  tl_analyzer *analyzer = b->module->analyzer;
  size_t chosen = 0;
  int64_t tries = 0;
  for (bool is_new = true; chosen < b->dim_count;) {
    tl_expr var = tl_var_of(b->module, tl_dim(b->module, b->def, chosen));
    if (is_new) start_choice(analyzer, var, &choices[chosen]);
    is_new = next_size(b, chosen, &choices[chosen], &tries);
    if (is_new) {
      tl_enter_scope(analyzer);
      tl_assume(analyzer, tl_eq(analyzer, var, tl_int(analyzer, b->dims[chosen++])));
    } else if (chosen) {
      tl_leave_scope(analyzer);
      chosen--;
    } else {
      return false;
    }
  }
  for (; chosen; chosen--) tl_leave_scope(analyzer);
  return true;
}

bool tl_pick_dims(tl_binding *binding) {
  tl_module *module = binding->module;
  if (!binding->dim_count) return true;
  choice *choices = tl_alloc(module->context, binding->dim_count, sizeof *choices);
  note_usual_sizes(binding, choices);
  note_conditions(binding, choices);
  tl_enter_region(module, tl_body(module, binding->def));
  bool found = search(binding, choices);
  tl_leave_scope(module->analyzer);
  for (size_t i = 0; i < binding->dim_count; i++) {
    TL_LIST_FREE(module->context, &choices[i].conditions);
  }
  tl_free(module->context, choices);
  return found;
}

static bool make_input(tl_model *model, tl_binding *b, size_t position, tl_array *out) {
  tl_value input = tl_input(b->module, b->def, position);
  const tl_type *type = tl_type_of(b->module, input);
  int64_t *shape = TL_NEW(&model->arena, int64_t, (size_t)type->rank);
  for (int axis = 0; axis < type->rank; axis++)
    tl_evaluate_bound(b, type->dims[axis], &shape[axis]);
  size_t bytes;
  if (!tl_checked_size(type->dtype, type->rank, shape, &bytes) || bytes > INT32_MAX) {
    return tl_fail(model->context, "input '%s' is too large to make up",
                   tl_name_of(b->module, input));
  }
  void *data = tl_arena_alloc(&model->arena, bytes, 1);
  *out = (tl_array){tl_name_of(b->module, input), {type->dtype, type->rank, shape, data}};
  int64_t reals = tl_is_real(type->dtype) ? tl_element_count(&out->tensor) : 0;
  for (int64_t i = 0; i < reals; i++) {
    tl_store_number(type->dtype, data, i, (tl_number){.real = (double)(i % 13 + 1) / 16});
  }
  return true;
}

static bool make_inputs(tl_model *model, const tl_array **out_inputs, size_t *out_count) {
  tl_module *module = tl_runnable_module(model);
  if (!module) return false;
  tl_binding binding = tl_new_binding(&model->arena, model, module);
  tl_array *inputs = TL_NEW(&model->arena, tl_array, binding.input_count);
  bool ok = tl_pick_dims(&binding) ||
            tl_fail(model->context, "found no sizes that satisfy the input contract");
  for (size_t i = 0; ok && i < binding.input_count; i++) {
    ok = make_input(model, &binding, i, &inputs[i]);
  }
  *out_inputs = inputs;
  *out_count = ok ? binding.input_count : 0;
  tl_free_binding(&binding);
  return ok || tl_fail_in_model(model);
}

tl_status tl_model_example_inputs(tl_model *model, const tl_array **out_inputs, size_t *out_count) {
  TL_ENTER(model->context);
  return TL_LEAVE(model->context, make_inputs(model, out_inputs, out_count));
}
