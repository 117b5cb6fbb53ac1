/* Each value of the formula is an array with one lane for each element of the block. Lanes that a
 * branch or a loop leaves out are still computed, harmlessly, but never load or trap. */
#include "interp/elements.h"

#include "base/map.h"
#include "ops/call.h"
#include "runtime/index.h"

#include <assert.h>
#include <inttypes.h>
#include <string.h>

enum { BLOCK = 256 };

/* The lanes of one index expression or value. */
typedef struct {
  tl_number *lanes;
  tl_expr_list steps; /* an expression's compound subterms, operands first */
} slot;

typedef struct {
  tl_module *module;
  tl_analyzer *analyzer;
  const tl_surroundings *outside;
  tl_arena arena;
  TL_LIST(slot) slots;
  tl_map slot_of;      /* by (whether it is an expression, id) */
  size_t width, count; /* lanes in a full block, and in this one */
  bool trapped;
} machine;

static void fill(const machine *self, tl_number *lanes, tl_number number) {
  for (size_t i = 0; i < self->width; i++) lanes[i] = number;
}

static slot *find_slot(machine *self, uint64_t key, bool *out_is_new) {
  uint32_t found = tl_map_get(&self->slot_of, key);
  *out_is_new = !found;
  if (found) return &self->slots.items[found - 1];
  TL_PUSH(self->module->context, &self->slots,
          (slot){.lanes = TL_NEW(&self->arena, tl_number, self->width)});
  tl_map_put(self->module->context, &self->slot_of, key, (uint32_t)self->slots.count);
  return &TL_LAST(&self->slots);
}

static tl_number *lanes_of(machine *self, tl_value value) {
  bool is_new;
  return find_slot(self, tl_pair_key(0, value.index), &is_new)->lanes;
}

/* A variable shares the lanes of its value. One that has none yet comes from outside. */
static tl_number *expr_lanes(machine *self, tl_expr expr) {
  bool is_var = tl_kind_of(self->analyzer, expr) == TL_EXPR_VAR, is_new;
  uint64_t key = is_var ? tl_value_of(self->module, expr).index : tl_pair_key(1, expr.index);
  tl_number *lanes = find_slot(self, key, &is_new)->lanes, number;
  if (is_new && is_var) {
    fill(self, lanes, (tl_number){.integer = self->outside->value_of(self->outside->user, expr)});
  } else if (is_new && tl_as_int(self->analyzer, expr, &number.integer)) {
    fill(self, lanes, number);
  }
  return lanes;
}

static void compute_step(machine *self, tl_expr expr) {
  int last = tl_arity(self->analyzer, expr) - 1;
  const tl_number *a = expr_lanes(self, tl_arg(self->analyzer, expr, 0));
  const tl_number *b = expr_lanes(self, tl_arg(self->analyzer, expr, last > 0));
  const tl_number *c = expr_lanes(self, tl_arg(self->analyzer, expr, last));
  tl_number *out = expr_lanes(self, expr);
#define EACH(kind, name, ...)                                                                      \
  case TL_EXPR_##kind:                                                                             \
    for (size_t i = 0; i < self->count; i++) out[i].integer = tl_checked_##name(__VA_ARGS__);      \
    break;
#define BINARY(kind, name) EACH(kind, name, a[i].integer, b[i].integer)
  switch (tl_kind_of(self->analyzer, expr)) {
    BINARY(ADD, add)
    BINARY(SUB, sub)
    BINARY(MUL, mul)
    BINARY(DIV, div)
    BINARY(MOD, mod)
    BINARY(TRUNCDIV, truncdiv)
    BINARY(TRUNCMOD, truncmod)
    BINARY(MIN, min)
    BINARY(MAX, max)
    BINARY(LT, lt)
    BINARY(LE, le)
    BINARY(EQ, eq)
    BINARY(NE, ne)
    BINARY(AND, and)
    BINARY(OR, or)
    EACH(NOT, not, a[i].integer)
    EACH(SELECT, select, a[i].integer, b[i].integer, c[i].integer)
  default: assert(false);
  }
#undef BINARY
#undef EACH
}

static const tl_number *compute_expr(machine *self, tl_op op, size_t position) {
  tl_expr expr = tl_expr_of(self->module, op, position);
  if (!tl_arity(self->analyzer, expr)) return expr_lanes(self, expr);
  bool is_new;
  slot *root = find_slot(self, tl_pair_key(1, expr.index), &is_new);
  if (!root->steps.count) tl_subterms(self->analyzer, expr, &root->steps);
  tl_expr_list steps = root->steps;
  for (size_t i = 0; i < steps.count; i++) {
    if (tl_arity(self->analyzer, steps.items[i])) compute_step(self, steps.items[i]);
  }
  return expr_lanes(self, expr);
}

static void fit(const machine *self, tl_dtype dtype, tl_number *lanes) {
  for (size_t i = 0; i < self->count; i++) {
    lanes[i] = dtype == TL_F32 ? (tl_number){.real = (float)lanes[i].real}
                               : tl_fit_number(dtype, lanes[i]);
  }
}

static tl_primitive_function *primitive_for(const machine *self, tl_op op, tl_value operand) {
  const tl_primitive *row = tl_primitive_row((tl_primitive_id)tl_parts(self->module, op).variant);
  return row->compute[tl_dtype_of(tl_dtype_in(self->module, operand))->number_class];
}

static void run_primitive(machine *self, tl_op op, tl_number *out) {
  tl_module *module = self->module;
  const tl_number *operands[3];
  for (size_t i = 0; i < tl_parts(module, op).operand_count; i++) {
    operands[i] = lanes_of(self, tl_operand(module, op, i));
  }
  primitive_for(self, op, tl_operand(module, op, 0))(self->count, operands, out);
  fit(self, tl_dtype_in(module, tl_result(module, op, 0)), out);
}

static void run_convert(machine *self, tl_op op, tl_number *out) {
  tl_value operand = tl_operand(self->module, op, 0);
  tl_dtype from = tl_dtype_in(self->module, operand);
  tl_dtype to = tl_dtype_in(self->module, tl_result(self->module, op, 0));
  const tl_number *in = lanes_of(self, operand);
  for (size_t i = 0; i < self->count; i++) out[i] = tl_cast_number(from, to, in[i]);
}

static void run_from_index(machine *self, tl_op op, const bool *active, tl_number *out) {
  memcpy(out, compute_expr(self, op, 0), self->count * sizeof *out);
  for (size_t i = 0; i < self->count && !self->trapped; i++) {
    if (!active[i] || out[i].integer != TL_INVALID) continue;
    tl_fail(self->module->context, "a size does not fit 64 bits");
    self->trapped = true;
  }
}

static void run_to_index(machine *self, tl_op op, const bool *active, tl_number *out) {
  const tl_number *in = lanes_of(self, tl_operand(self->module, op, 0));
  const tl_number *sizes = compute_expr(self, op, 0);
  for (size_t i = 0; i < self->count && !self->trapped; i++) {
    int64_t position = active[i] ? in[i].integer : 0, size = active[i] ? sizes[i].integer : 1;
    if (position >= -size && position < size) {
      out[i].integer = position < 0 ? position + size : position;
      continue;
    }
    tl_fail(self->module->context,
            "%s: index %" PRId64 " is out of range for an axis of size %" PRId64,
            tl_find_attr(self->module, op, "what")->strings[0], position, size);
    self->trapped = true;
  }
}

static void run_load(machine *self, tl_op op, const bool *active, tl_number *out) {
  tl_value tensor = tl_operand(self->module, op, 0);
  tl_dtype dtype = tl_dtype_in(self->module, tensor);
  const void *data = self->outside->data_of(self->outside->user, tensor);
  const tl_number *offsets = compute_expr(self, op, 0);
  for (size_t i = 0; i < self->count; i++) {
    if (active[i]) out[i] = tl_load_number(dtype, data, offsets[i].integer);
  }
}

static const tl_number *run_region(machine *self, tl_region region, const bool *active);

static void run_if(machine *self, tl_op op, const bool *active, tl_number *out) {
  bool taken[2][BLOCK], any[2] = {false, false};
  const tl_number *holds = compute_expr(self, op, 0);
  for (size_t i = 0; i < self->count; i++) {
    any[0] |= taken[0][i] = active[i] && holds[i].integer;
    any[1] |= taken[1][i] = active[i] && !holds[i].integer;
  }
  for (size_t side = 0; side < 2; side++) {
    if (!any[side]) continue;
    const tl_number *result = run_region(self, tl_region_of(self->module, op, side), taken[side]);
    for (size_t i = 0; i < self->count; i++) {
      if (taken[side][i]) out[i] = result[i];
    }
  }
}

/* Reals are accumulated in double and rounded once, which makes this the better reference. */
static void run_reduce(machine *self, tl_op op, const bool *active, tl_number *out) {
  tl_module *module = self->module;
  tl_region body = tl_region_of(module, op, 0);
  tl_value result = tl_result(module, op, 0);
  tl_number *counter = lanes_of(self, tl_param(module, body, 0)), combined[BLOCK];
  memcpy(counter, compute_expr(self, op, 0), self->count * sizeof *counter);
  const tl_number *end = compute_expr(self, op, 1);
  tl_primitive_id id = (tl_primitive_id)tl_parts(module, op).variant;
  fill(self, out, tl_identity_number(id, tl_dtype_in(module, result)));
  while (!self->trapped) {
    bool running[BLOCK], any = false;
    for (size_t i = 0; i < self->count; i++) {
      any |= running[i] = active[i] && counter[i].integer < end[i].integer;
    }
    if (!any) break;
    const tl_number *operands[] = {out, run_region(self, body, running)};
    primitive_for(self, op, result)(self->count, operands, combined);
    for (size_t i = 0; i < self->count; i++) {
      if (!running[i]) continue;
      out[i] = combined[i];
      counter[i].integer++;
    }
  }
  fit(self, tl_dtype_in(module, result), out);
}

static const tl_number *run_region(machine *self, tl_region region, const bool *active) {
  TL_EACH_OP (self->module, region, op) {
    if (self->trapped) break;
    tl_value result = tl_result(self->module, op, 0);
    tl_number *out = lanes_of(self, result), number;
    if (tl_as_literal(self->module, result, &number)) fill(self, out, number);
    switch (tl_code(self->module, op)) {
    case TL_OP_PRIMITIVE: run_primitive(self, op, out); break;
    case TL_OP_CONVERT: run_convert(self, op, out); break;
    case TL_OP_FROM_INDEX: run_from_index(self, op, active, out); break;
    case TL_OP_TO_INDEX: run_to_index(self, op, active, out); break;
    case TL_OP_LOAD: run_load(self, op, active, out); break;
    case TL_OP_IF: run_if(self, op, active, out); break;
    case TL_OP_REDUCE: run_reduce(self, op, active, out); break;
    default: assert(tl_code(self->module, op) == TL_OP_LITERAL);
    }
  }
  return lanes_of(self, tl_yield(self->module, region, 0));
}

/* Gives each lane the next position, in row-major order. */
static void load_positions(machine *self, tl_region formula, const tl_tensor *shape,
                           int64_t *position) {
  tl_number *lanes[TL_MAX_RANK];
  for (int axis = 0; axis < shape->rank; axis++) {
    lanes[axis] = lanes_of(self, tl_param(self->module, formula, (size_t)axis));
  }
  for (size_t i = 0; i < self->count; i++) {
    for (int axis = 0; axis < shape->rank; axis++) lanes[axis][i].integer = position[axis];
    for (int axis = shape->rank - 1; axis >= 0 && ++position[axis] == shape->shape[axis]; axis--) {
      position[axis] = 0;
    }
  }
}

bool tl_compute_elements(tl_module *module, tl_region formula, const tl_surroundings *outside,
                         const tl_tensor *shape, void *data) {
  if (tl_compute_strided(module, formula, outside, shape, data)) return true;
  size_t total = (size_t)tl_element_count(shape);
  machine self = {module, module->analyzer, outside, .arena = {.context = module->context},
                  .width = total < BLOCK ? total : BLOCK};
  int64_t position[TL_MAX_RANK] = {0};
  bool all[BLOCK];
  memset(all, true, sizeof all);
  for (size_t done = 0; done < total && !self.trapped; done += self.count) {
    self.count = total - done < BLOCK ? total - done : BLOCK;
    load_positions(&self, formula, shape, position);
    const tl_number *result = run_region(&self, formula, all);
    for (size_t i = 0; i < self.count; i++) {
      tl_store_number(shape->dtype, data, (int64_t)(done + i), result[i]);
    }
  }
  for (size_t i = 0; i < self.slots.count; i++) {
    TL_LIST_FREE(module->context, &self.slots.items[i].steps);
  }
  TL_LIST_FREE(module->context, &self.slots);
  tl_map_free(module->context, &self.slot_of);
  tl_arena_free(&self.arena);
  return !self.trapped;
}
