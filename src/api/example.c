#include "api/example.h"

#include "api/interface.h"
#include "api/library.h"
#include "ir/regions.h"

enum { USUAL_BATCH = 1, USUAL_EXTENT = 32, MOST_CANDIDATES = 1024, MOST_TRIES = 200000 };

tl_map tl_dim_positions(tl_module *module) {
  tl_map positions = {0};
  tl_op def = tl_main_function(module);
  for (size_t i = 0; i < tl_dim_count(module, def); i++) {
    tl_expr var = tl_var_of(module, tl_dim(module, def, i));
    tl_map_put(module->context, &positions, var.index, (uint32_t)i + 1);
  }
  return positions;
}

/* -1 if it is no dimension. */
static ptrdiff_t position_of(const tl_sizing *sizing, tl_expr expr) {
  return (ptrdiff_t)tl_map_get(&sizing->dim_by_var, expr.index) - 1;
}

static int64_t size_of_dim(void *user, tl_expr var) {
  const tl_sizing *sizing = user;
  return sizing->dims[position_of(sizing, var)];
}

bool tl_holds_at(tl_sizing *sizing, tl_expr condition) {
  int64_t holds;
  return tl_evaluate(sizing->module->analyzer, condition, size_of_dim, sizing, &holds) && holds;
}

/* The sizes left to try for one dimension: upwards from `first`, and then downwards. */
typedef struct {
  int64_t usual, first, step, tried;
  tl_bounds bounds;
  tl_expr_list conditions; /* those in which this is the last dimension */
} choice;

static void note_usual_sizes(const tl_sizing *sizing, tl_op def, int variant, choice *choices) {
  for (size_t i = 0; i < tl_dim_count(sizing->module, def); i++)
    choices[i].usual = USUAL_BATCH + variant % 3;
  for (size_t i = 0; i < tl_input_count(sizing->module, def); i++) {
    const tl_type *type = tl_type_of(sizing->module, tl_input(sizing->module, def, i));
    for (int axis = 1; axis < type->rank; axis++) {
      ptrdiff_t position = position_of(sizing, type->dims[axis]);
      if (position < 0) continue;
      /* Every other variant tells the dimensions apart. The rest suit models that need them equal,
       * or that halve them many times. */
      int64_t apart = (5 * (int64_t)variant + 11 * position) % (2 * (int64_t)USUAL_EXTENT) + 1;
      choices[position].usual = variant % 2 ? apart : USUAL_EXTENT * (int64_t)(1 + variant / 2 % 3);
    }
  }
}

static void note_conditions(const tl_sizing *sizing, tl_op def, choice *choices) {
  tl_expr_list vars = {0};
  for (size_t i = 0; i < tl_condition_count(sizing->module, def); i++, vars.count = 0) {
    tl_expr condition = tl_condition(sizing->module, def, i);
    tl_variables(sizing->module->analyzer, condition, &vars);
    ptrdiff_t last = 0;
    for (size_t k = 0; k < vars.count; k++) {
      if (position_of(sizing, vars.items[k]) > last) last = position_of(sizing, vars.items[k]);
    }
    TL_PUSH(sizing->module->context, &choices[last].conditions, condition);
  }
  TL_LIST_FREE(sizing->module->context, &vars);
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

static bool satisfies(tl_sizing *sizing, const tl_expr_list *conditions) {
  for (size_t i = 0; i < conditions->count; i++) {
    if (!tl_holds_at(sizing, conditions->items[i])) return false;
  }
  return true;
}

static bool next_size(tl_sizing *sizing, size_t position, choice *c, int64_t *tries) {
  while (c->tried < MOST_CANDIDATES + USUAL_EXTENT && ++*tries < MOST_TRIES) {
    int64_t steps = c->tried < MOST_CANDIDATES ? c->tried : MOST_CANDIDATES - 1 - c->tried;
    int64_t size = sizing->dims[position] = c->first + steps * c->step;
    c->tried++;
    if (size >= c->bounds.low && size <= c->bounds.high && satisfies(sizing, &c->conditions))
      return true;
  }
  return false;
}

/* Backtracks, with one Analyzer scope for each size that is chosen. */
static bool search(tl_sizing *sizing, tl_op def, choice *choices) {
  tl_analyzer *analyzer = sizing->module->analyzer;
  size_t chosen = 0;
  int64_t tries = 0;
  for (bool is_new = true; chosen < tl_dim_count(sizing->module, def);) {
    tl_expr var = tl_var_of(sizing->module, tl_dim(sizing->module, def, chosen));
    if (is_new) start_choice(analyzer, var, &choices[chosen]);
    is_new = next_size(sizing, chosen, &choices[chosen], &tries);
    if (is_new) {
      tl_enter_scope(analyzer);
      tl_assume(analyzer, tl_eq(analyzer, var, tl_int(analyzer, sizing->dims[chosen++])));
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

const int64_t *tl_pick_dims(tl_module *module, int variant) {
  tl_op def = tl_main_function(module);
  size_t count = tl_dim_count(module, def);
  int64_t *dims = TL_NEW(&module->arena, int64_t, count + 1);
  if (!count) return dims;
  tl_sizing sizing = {module, tl_dim_positions(module), dims};
  choice *choices = tl_alloc(module->context, count, sizeof *choices);
  note_usual_sizes(&sizing, def, variant, choices);
  note_conditions(&sizing, def, choices);
  tl_enter_region(module, tl_body(module, def));
  bool found = search(&sizing, def, choices);
  tl_leave_scope(module->analyzer);
  for (size_t i = 0; i < count; i++) TL_LIST_FREE(module->context, &choices[i].conditions);
  tl_free(module->context, choices);
  tl_map_free(module->context, &sizing.dim_by_var);
  return found ? dims : NULL;
}

static bool make_input(tl_model *model, tl_arena *arena, const tl_model_port *port,
                       const int64_t *dims, tl_array *out) {
  tl_dtype dtype = (tl_dtype)port->element_type;
  int64_t *shape = TL_NEW(arena, int64_t, (size_t)port->rank);
  for (int i = 0; i < port->rank; i++) {
    shape[i] = port->axes[i].dim < 0 ? port->axes[i].size : dims[port->axes[i].dim];
  }
  size_t bytes;
  if (!tl_checked_size(dtype, port->rank, shape, &bytes) || bytes > INT32_MAX) {
    return tl_fail(model->context, "input '%s' is too large to make up", port->name);
  }
  void *data = tl_arena_alloc(arena, bytes, 1);
  *out = (tl_array){port->name, {dtype, port->rank, shape, data}};
  int64_t reals = tl_is_real(dtype) ? tl_element_count(&out->tensor) : 0;
  for (int64_t i = 0; i < reals; i++) {
    tl_store_number(dtype, data, i, (tl_number){.real = (double)(i % 13 + 1) / 16});
  }
  return true;
}

bool tl_make_up_inputs(tl_model *model, int variant, tl_arena *arena, const tl_array **out_inputs,
                       size_t *out_count) {
  const tl_rt_interface *interface = tl_model_interface(model);
  if (!interface) return false;
  const tl_model_info *info = interface->info;
  const int64_t *dims =
      model->library ? info->example_dims : tl_pick_dims(model->runnable, variant);
  tl_array *inputs = TL_NEW(arena, tl_array, info->input_count);
  bool ok = dims != NULL;
  if (!ok) tl_fail(model->context, "found no sizes that satisfy the input contract");
  for (size_t i = 0; ok && i < info->input_count; i++) {
    ok = make_input(model, arena, &info->inputs[i], dims, &inputs[i]);
  }
  *out_inputs = inputs;
  *out_count = ok ? info->input_count : 0;
  return ok || tl_fail_in_model(model);
}

tl_status tl_model_example_inputs(tl_model *model, const tl_array **out_inputs, size_t *out_count) {
  TL_ENTER(model->context);
  return TL_LEAVE(model->context,
                  tl_make_up_inputs(model, 0, &model->arena, out_inputs, out_count));
}
