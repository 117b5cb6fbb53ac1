/* The checked accessors of an operator's inputs and attributes. */
#include "ops/call.h"

#include "ir/require.h"
#include "ir/source.h"
#include "ops/compose.h"

#include <assert.h>
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

enum { INPUTS_SHOWN = 8, MOST_KNOWN_ELEMENTS = 1 << 12, MOST_READ_ELEMENTS = 64 };

tl_call tl_call_of(tl_module *module, tl_op op) {
  return (tl_call){.module = module,
                   .analyzer = module->analyzer,
                   .op = op,
                   .row = tl_row_of(module, op),
                   .version = tl_parts(module, op).version};
}

void tl_reject(tl_call *call, const char *format, ...) {
  assert(call->rejected && "an op was rejected after it had passed inference");
  tl_module *module = call->module;
  char cause[1024];
  va_list args;
  va_start(args, format);
  vsnprintf(cause, sizeof cause, format, args);
  va_end(args);
  tl_text text = {.context = module->context};
  tl_text_format(&text, "%s: %s", tl_origin_of(module, call->op), cause);
  for (size_t i = 0; i < tl_arg_count(call) && i < INPUTS_SHOWN; i++) {
    if (!tl_has_arg(call, i)) continue;
    const char *name = tl_name_of(module, tl_arg_value(call, i));
    tl_text_format(&text, "\n  input %zu: %s", i, tl_show_type(module, tl_in(call, i)));
    if (name) tl_text_format(&text, " '%s'", name);
  }
  tl_fail(module->context, "%s", tl_text_string(&text));
  tl_text_free(&text);
  longjmp(*call->rejected, 1);
}

static tl_truth make_hold(tl_call *call, tl_expr condition, const char *why) {
  if (!call->def.index) return TL_TRUE;
  tl_truth truth = tl_decide(call->analyzer, condition);
  if (truth != TL_UNKNOWN) return truth;
  const char *origin = tl_origin_of(call->module, call->op);
  tl_establish(call->module, call->site, tl_simplify(call->analyzer, condition),
               tl_arena_format(&call->module->arena, "%s: %s", origin, why));
  return TL_TRUE;
}

void tl_require(tl_call *call, tl_expr condition, const char *why) {
  if (make_hold(call, condition, why) == TL_FALSE) tl_reject(call, "%s", why);
}

void tl_require_equal(tl_call *call, tl_expr a, tl_expr b, const char *why) {
  if (make_hold(call, tl_eq(call->analyzer, a, b), why) == TL_TRUE) return;
  tl_reject(call, "%s, but they are %s and %s", why,
            tl_show_index(call->module, tl_simplify(call->analyzer, a)),
            tl_show_index(call->module, tl_simplify(call->analyzer, b)));
}

void tl_require_at_least(tl_call *call, tl_expr value, int64_t least, const char *why) {
  tl_require(call, tl_le(call->analyzer, tl_int(call->analyzer, least), value), why);
}

void tl_require_rank(tl_call *call, size_t input, int least, int most) {
  int rank = tl_in(call, input)->rank;
  if (rank < least) tl_reject(call, "input %zu must have at least %d axes", input, least);
  if (rank > most) tl_reject(call, "input %zu must have at most %d axes", input, most);
}

void tl_require_dtype(tl_call *call, size_t input, int takes) {
  tl_dtype dtype = tl_in(call, input)->dtype;
  int has = dtype == TL_BOOL ? TL_TAKES_BOOL : tl_is_real(dtype) ? TL_TAKES_REAL : TL_TAKES_INTEGER;
  if (has & takes) return;
  tl_reject(call, "unsupported element type %s for input %zu", tl_dtype_of(dtype)->name, input);
}

void tl_require_same_dtype(tl_call *call, size_t first) {
  for (size_t i = first + 1; i < tl_arg_count(call); i++) {
    if (!tl_has_arg(call, i) || tl_in(call, i)->dtype == tl_in(call, first)->dtype) continue;
    tl_reject(call, "inputs %zu and %zu must have the same element type", first, i);
  }
}

size_t tl_arg_count(const tl_call *call) { return tl_parts(call->module, call->op).operand_count; }

tl_value tl_arg_value(const tl_call *call, size_t input) {
  return tl_operand(call->module, call->op, input);
}

const tl_type *tl_in(tl_call *call, size_t input) {
  if (!tl_has_arg(call, input)) tl_reject(call, "input %zu is missing", input);
  return tl_type_of(call->module, tl_arg_value(call, input));
}

const tl_type *tl_out(const tl_call *call) {
  return tl_type_of(call->module, tl_result(call->module, call->op, 0));
}

size_t tl_out_count(const tl_call *call) { return tl_parts(call->module, call->op).result_count; }

void tl_set_out(tl_call *call, tl_dtype dtype, int rank, const tl_expr *dims) {
  tl_set_result(call, 0, dtype, rank, dims);
}

void tl_set_result(tl_call *call, size_t result, tl_dtype dtype, int rank, const tl_expr *dims) {
  tl_expr simple[TL_MAX_RANK];
  for (int axis = 0; axis < rank; axis++) {
    simple[axis] = dims[axis];
    if (!dims[axis].index) continue;
    simple[axis] = tl_simplify(call->analyzer, dims[axis]);
    /* A chain of ops can double a size's text at each step. */
    if (!call->rejected || tl_written_size(call->analyzer, simple[axis]) <= TL_LONGEST_SIZE)
      continue;
    tl_reject(call, "unsupported: a size of over %d operators; fix a dimension", TL_LONGEST_SIZE);
  }
  tl_set_type(call->module, tl_result(call->module, call->op, result),
              tl_tensor_type(call->module, dtype, rank, simple));
}

int tl_checked_rank(tl_call *call, int64_t rank) {
  if (rank <= TL_MAX_RANK) return (int)rank;
  tl_reject(call, "unsupported rank %" PRId64 "; the limit is %d", rank, TL_MAX_RANK);
}

const tl_attr *tl_attr_of_kind(tl_call *call, const char *name, tl_attr_kind kind) {
  static const char *const kinds[] = {[TL_ATTR_INT] = "an integer",
                                      [TL_ATTR_INTS] = "a list of integers",
                                      [TL_ATTR_FLOAT] = "a real, such as 2.0",
                                      [TL_ATTR_FLOATS] = "a list of reals",
                                      [TL_ATTR_STRING] = "a string",
                                      [TL_ATTR_STRINGS] = "a list of strings",
                                      [TL_ATTR_TENSOR] = "a tensor"};
  const tl_attr *attr = tl_find_attr(call->module, call->op, name);
  if (attr && attr->kind != kind)
    tl_reject(call, "attribute '%s' has the wrong type; it must be %s", name, kinds[kind]);
  return attr;
}

int64_t tl_attr_int(tl_call *call, const char *name, int64_t otherwise) {
  const tl_attr *attr = tl_attr_of_kind(call, name, TL_ATTR_INT);
  return attr ? attr->ints[0] : otherwise;
}

float tl_attr_float(tl_call *call, const char *name, float otherwise) {
  const tl_attr *attr = tl_attr_of_kind(call, name, TL_ATTR_FLOAT);
  return attr ? attr->floats[0] : otherwise;
}

const char *tl_attr_string(tl_call *call, const char *name, const char *otherwise) {
  const tl_attr *attr = tl_attr_of_kind(call, name, TL_ATTR_STRING);
  return attr ? attr->strings[0] : otherwise;
}

int tl_attr_choice(tl_call *call, const char *name, const char *const *choices) {
  const char *value = tl_attr_string(call, name, "");
  for (int i = 0; choices[i]; i++) {
    if (!*value || !strcmp(value, choices[i])) return i;
  }
  tl_reject(call, "unsupported value '%s' of attribute '%s'", value, name);
}

tl_dtype tl_attr_dtype(tl_call *call, const char *name) {
  if (!tl_attr_of_kind(call, name, TL_ATTR_INT)) tl_reject(call, "attribute '%s' is missing", name);
  int64_t dtype = tl_attr_int(call, name, 0);
  if (!tl_dtype_of(dtype)) tl_reject(call, "unsupported element type number %" PRId64, dtype);
  return (tl_dtype)dtype;
}

static const tl_symbolic *symbolic_constant(tl_module *module, const tl_tensor *tensor) {
  if (tl_is_real(tensor->dtype) || tl_element_count(tensor) > MOST_KNOWN_ELEMENTS) return NULL;
  size_t count = (size_t)tl_element_count(tensor);
  tl_expr *elements = TL_NEW(&module->arena, tl_expr, count);
  for (size_t i = 0; i < count; i++) {
    int64_t number = tl_load_number(tensor->dtype, tensor->data, (int64_t)i).integer;
    if (tensor->dtype == TL_U64 && number < 0) return NULL;
    elements[i] = tensor->dtype == TL_BOOL ? tl_bool(module->analyzer, number)
                                           : tl_int(module->analyzer, number);
  }
  return TL_COPY(&module->arena, (&(tl_symbolic){count, elements}), 1);
}

const tl_symbolic *tl_symbolic_of(tl_module *module, tl_value value) {
  const tl_symbolic *symbolic = tl_get_fact(module, &tl_symbolic_fact, value.index);
  const tl_tensor *constant = tl_constant_of(module, value);
  if (symbolic || !constant) return symbolic;
  symbolic = symbolic_constant(module, constant);
  tl_set_fact(module, &tl_symbolic_fact, value.index, symbolic);
  return symbolic;
}

tl_expr tl_add_int(tl_call *call, tl_op op, const char *name) {
  tl_insert_before(call->module, call->site, op);
  tl_copy_origin(call->module, call->site, op);
  return tl_define_int(call->module, tl_result(call->module, op, 0), name);
}

tl_call tl_call_before(tl_call *call, size_t input) {
  if (!call->def.index || call->op.index != call->site.index ||
      tl_has_loose_contracts(call->module)) {
    tl_reject(call, "unsupported: input %zu is known only at run time", input);
  }
  tl_call before = *call;
  before.region = (tl_region){0};
  return before;
}

void tl_replace_ints(tl_call *call, size_t input, tl_ints ints) {
  tl_module *module = call->module;
  tl_call before = *call;
  before.op = call->site;
  before.region = (tl_region){0};
  tl_value old = tl_arg_value(call, input);
  tl_value list = tl_emit_indices(&before, tl_in(call, input), ints.items, ints.count);
  tl_set_operand(module, call->op, input, list);
  if (call->op.index == call->site.index) return;
  for (size_t i = 0; i < tl_arg_count(&before); i++) {
    if (tl_same_value(tl_arg_value(&before, i), old)) tl_set_operand(module, call->site, i, list);
  }
}

static tl_ints read_ints(tl_call *call, size_t input) {
  tl_module *module = call->module;
  tl_value tensor = tl_arg_value(call, input);
  /* What a composition computes is gone by the time that its types are used. */
  if (!call->def.index || !tl_owner(module, tl_home(module, tensor)).index) {
    tl_reject(call, "unsupported: input %zu decides a shape, but is known only at run time", input);
  }
  int64_t shape[TL_MAX_RANK], count;
  if (!tl_fixed_shape(module, tl_in(call, input), shape, &count) || count > MOST_READ_ELEMENTS) {
    tl_reject(call, "unsupported: input %zu must have a fixed length of at most %d", input,
              MOST_READ_ELEMENTS);
  }
  const char *name = tl_name_of(module, tensor);
  tl_expr *items = TL_NEW(&module->arena, tl_expr, (size_t)count);
  for (int64_t i = 0; i < count; i++) {
    tl_expr position = tl_int(call->analyzer, i);
    tl_op_parts parts = {TL_OP_ELEMENT, TL_OPERANDS(tensor), .expr_count = 1, .exprs = &position,
                         .result_count = 1};
    items[i] = tl_add_int(call, tl_new_op(module, &parts),
                          tl_arena_format(&module->arena, "%s_%" PRId64, name ? name : "list", i));
  }
  tl_ints ints = {true, (size_t)count, items, .are_read = true};
  tl_replace_ints(call, input, ints);
  return ints;
}

tl_ints tl_ints_of(tl_call *call, const char *attribute, size_t input) {
  const tl_attr *attr = attribute ? tl_attr_of_kind(call, attribute, TL_ATTR_INTS) : NULL;
  if (attr) {
    tl_expr *items = TL_NEW(&call->module->arena, tl_expr, attr->count);
    for (size_t i = 0; i < attr->count; i++) items[i] = tl_int(call->analyzer, attr->ints[i]);
    return (tl_ints){true, attr->count, .items = items};
  }
  if (!tl_has_arg(call, input)) return (tl_ints){0};
  tl_require_dtype(call, input, TL_TAKES_INTEGER);
  const tl_symbolic *symbolic = tl_symbolic_of(call->module, tl_arg_value(call, input));
  if (!symbolic) return read_ints(call, input);
  return (tl_ints){true, symbolic->count, .items = symbolic->elements};
}

tl_ints tl_sizes_of(tl_call *call, const char *attribute, size_t input) {
  tl_ints sizes = tl_ints_of(call, attribute, input);
  for (int axis = 0; axis < tl_checked_rank(call, (int64_t)sizes.count); axis++) {
    tl_require_at_least(call, sizes.items[axis], 0, "a size must not be negative");
  }
  return sizes;
}

tl_expr tl_single_int(tl_call *call, size_t input) {
  tl_ints given = tl_ints_of(call, NULL, input);
  if (given.count != 1) tl_reject(call, "input %zu must be a scalar", input);
  return given.items[0];
}

int64_t tl_known_int(tl_call *call, tl_expr expr, const char *what) {
  int64_t value;
  if (tl_as_int(call->analyzer, expr, &value)) return value;
  tl_reject(call, "unsupported: %s must be fixed, but is %s", what,
            tl_show_index(call->module, expr));
}

int tl_axis(tl_call *call, int64_t axis, int rank) {
  if (axis >= -rank && axis < rank) return (int)(axis < 0 ? axis + rank : axis);
  tl_reject(call, "axis %" PRId64 " is out of range for %d axes", axis, rank);
}

int tl_axis_list(tl_call *call, tl_ints axes, int rank, int *out_axes) {
  unsigned seen = 0;
  for (size_t i = 0; i < axes.count; i++) {
    int axis = tl_axis(call, tl_known_int(call, axes.items[i], "an axis"), rank);
    if (seen >> axis & 1) tl_reject(call, "axis %d is named twice", axis);
    seen |= 1U << axis;
    out_axes[i] = axis;
  }
  return (int)axes.count;
}

unsigned tl_axis_set(tl_call *call, tl_ints axes, int rank) {
  unsigned set = 0;
  for (size_t i = 0; i < axes.count; i++) {
    set |= 1U << tl_axis(call, tl_known_int(call, axes.items[i], "an axis"), rank);
  }
  return set;
}
