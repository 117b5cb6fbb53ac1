/* Turns index expressions back into ONNX nodes, as few as it can. A size that some tensor has is
 * read from that tensor rather than computed, and no node or constant is written twice.
 *
 * Each function returns the name of an i64 or bool tensor: a scalar, or a list if `as_list`. */
#include "onnx/writer.h"

#include <string.h>

enum { SHAPE_RANGE_OPSET = 15, INTEGER_MIN_OPSET = 12, MOD_OPSET = 10, WHERE_OPSET = 9 };

void tl_offer_sizes(tl_writer *writer, const char *name, const tl_type *type) {
  for (int axis = 0; axis < type->rank; axis++) {
    if (tl_map_get(&writer->source_of, type->dims[axis].index)) continue;
    TL_PUSH(writer->context, &writer->sources, (tl_size_source){name, axis, type->rank});
    tl_map_put(writer->context, &writer->source_of, type->dims[axis].index,
               (uint32_t)writer->sources.count);
  }
}

static const tl_size_source *source_of(const tl_writer *writer, tl_expr expr) {
  uint32_t found = tl_map_get(&writer->source_of, expr.index);
  return found ? &writer->sources.items[found - 1] : NULL;
}

/* The name for what `key` describes, which it frees. */
static const char *result_for(tl_writer *writer, tl_text *key, bool *out_is_new) {
  uint32_t found = tl_dict_get(&writer->result_of, key->items, key->count);
  *out_is_new = !found;
  if (!found) {
    TL_PUSH(writer->context, &writer->results, tl_fresh_onnx_name(writer, "size"));
    found = (uint32_t)writer->results.count;
    tl_dict_put(writer->context, &writer->result_of, key->items, key->count, found);
  }
  tl_text_free(key);
  return writer->results.items[found - 1];
}

static const char *constant(tl_writer *writer, const int64_t *values, size_t count, bool as_list) {
  tl_text key = {.context = writer->context};
  tl_text_add(&key, as_list ? "list:" : "scalar:");
  tl_text_bytes(&key, values, count * sizeof *values);
  bool is_new;
  const char *name = result_for(writer, &key, &is_new);
  if (!is_new) return name;
  tl_tensor tensor = {TL_I64, as_list, TL_COPY(&writer->arena, (int64_t[]){(int64_t)count}, 1),
                      TL_COPY(&writer->arena, values, count)};
  TL_PUSH(writer->context, &writer->initializers, (tl_initializer){name, .tensor = tensor});
  return name;
}

/* Its attributes are single ints. */
static const char *node_of(tl_writer *writer, tl_node_parts parts) {
  tl_text key = {.context = writer->context};
  tl_text_bytes(&key, parts.op_type, strlen(parts.op_type) + 1);
  for (size_t i = 0; i < parts.input_count; i++)
    tl_text_bytes(&key, parts.inputs[i], strlen(parts.inputs[i]) + 1);
  for (size_t i = 0; i < parts.attr_count; i++)
    tl_text_bytes(&key, parts.attrs[i].ints, sizeof(int64_t));
  bool is_new;
  const char *name = result_for(writer, &key, &is_new);
  parts.outputs = &name;
  parts.output_count = 1;
  if (is_new) tl_put_node(&writer->nodes, &parts);
  return name;
}

static const char *node(tl_writer *writer, const char *op_type, const char *a, const char *b) {
  return node_of(writer, (tl_node_parts){op_type, (const char *[]){a, b}, .input_count = 1 + !!b});
}

static const char *cast(tl_writer *writer, const char *input, tl_dtype dtype) {
  tl_attr to = tl_int_attr(writer->module, "to", dtype);
  return node_of(writer,
                 (tl_node_parts){"Cast", &input, .input_count = 1, .attr_count = 1, .attrs = &to});
}

static const char *choose(tl_writer *writer, const char *condition, const char *a, const char *b) {
  return node_of(writer,
                 (tl_node_parts){"Where", (const char *[]){condition, a, b}, .input_count = 3});
}

static const char *read_axes(tl_writer *writer, const tl_size_source *source, const int64_t *axes,
                             size_t count, bool as_list) {
  bool in_a_row = as_list;
  for (size_t i = 1; i < count; i++) in_a_row &= axes[i] == axes[i - 1] + 1;
  bool is_whole = in_a_row && count == (size_t)source->rank;
  if (in_a_row && !is_whole && writer->file->model.opset >= SHAPE_RANGE_OPSET) {
    tl_attr range[] = {tl_int_attr(writer->module, "start", axes[0]),
                       tl_int_attr(writer->module, "end", axes[count - 1] + 1)};
    return node_of(writer, (tl_node_parts){"Shape", &source->tensor, .input_count = 1,
                                           .attr_count = 2, .attrs = range});
  }
  const char *shape = node(writer, "Shape", source->tensor, NULL);
  return is_whole ? shape : node(writer, "Gather", shape, constant(writer, axes, count, as_list));
}

static const char *compute(tl_writer *writer, tl_expr expr, bool as_list);

/* An int that was read from a tensor at run time. */
static const char *read_element(tl_writer *writer, tl_op element, bool as_list) {
  tl_module *module = writer->module;
  tl_value tensor = tl_operand(module, element, 0);
  const char *name = writer->names[tensor.index];
  if (tl_type_of(module, tensor)->dtype != TL_I64) name = cast(writer, name, TL_I64);
  if (!as_list && !tl_type_of(module, tensor)->rank) return name;
  if (tl_type_of(module, tensor)->rank != 1)
    name = node(writer, "Reshape", name, constant(writer, (int64_t[]){-1}, 1, true));
  const char *position = compute(writer, tl_expr_of(module, element, 0), as_list);
  return position ? node(writer, "Gather", name, position) : NULL;
}

static const char *truncated_rest(tl_writer *writer, const char *a, const char *b) {
  return node(writer, "Sub", a, node(writer, "Mul", node(writer, "Div", a, b), b));
}

/* Where computes both its sides, so a division that a select avoids must not fail. */
static const char *safe_divisor(tl_writer *writer, tl_expr divisor, const char *name) {
  tl_analyzer *analyzer = writer->module->analyzer;
  if (tl_proves(analyzer, tl_ne(analyzer, divisor, tl_int(analyzer, 0)))) return name;
  const char *is_zero = node(writer, "Equal", name, constant(writer, (int64_t[]){0}, 1, false));
  return node(writer, "Add", name, cast(writer, is_zero, TL_I64));
}

/* NULL if the opset is too old. */
static const char *apply(tl_writer *writer, tl_expr expr, const char *const *args) {
  int64_t opset = writer->file->model.opset;
  tl_expr_kind kind = tl_kind_of(writer->module->analyzer, expr);
  const char *a = args[0], *b = args[1];
  bool floors = (kind == TL_EXPR_DIV || kind == TL_EXPR_MOD) &&
                !tl_divides_naturals(writer->module->analyzer, expr);
  if (floors && opset < MOD_OPSET) return NULL;
  if (kind >= TL_EXPR_DIV && kind <= TL_EXPR_TRUNCMOD) {
    b = safe_divisor(writer, tl_arg(writer->module->analyzer, expr, 1), b);
  }
  switch (kind) {
  case TL_EXPR_ADD: return node(writer, "Add", a, b);
  case TL_EXPR_SUB: return node(writer, "Sub", a, b);
  case TL_EXPR_MUL: return node(writer, "Mul", a, b);
  case TL_EXPR_DIV:
    return node(writer, "Div", floors ? node(writer, "Sub", a, node(writer, "Mod", a, b)) : a, b);
  case TL_EXPR_MOD:
    return opset < MOD_OPSET ? truncated_rest(writer, a, b) : node(writer, "Mod", a, b);
  case TL_EXPR_TRUNCDIV: return node(writer, "Div", a, b);
  case TL_EXPR_TRUNCMOD: return truncated_rest(writer, a, b);
  case TL_EXPR_EQ: return node(writer, "Equal", a, b);
  case TL_EXPR_NE: return node(writer, "Not", node(writer, "Equal", a, b), NULL);
  case TL_EXPR_AND: return node(writer, "And", a, b);
  case TL_EXPR_OR: return node(writer, "Or", a, b);
  case TL_EXPR_NOT: return node(writer, "Not", a, NULL);
  default: break;
  }
  if (opset < WHERE_OPSET) return NULL;
  if (kind == TL_EXPR_SELECT) return choose(writer, a, b, args[2]);
  if (kind == TL_EXPR_LT) return node(writer, "Less", a, b);
  if (kind == TL_EXPR_LE) return node(writer, "Not", node(writer, "Less", b, a), NULL);
  if (opset >= INTEGER_MIN_OPSET) return node(writer, kind == TL_EXPR_MIN ? "Min" : "Max", a, b);
  return choose(writer, node(writer, kind == TL_EXPR_MIN ? "Less" : "Greater", a, b), a, b);
}

static const char *compute(tl_writer *writer, tl_expr expr, bool as_list) {
  tl_module *module = writer->module;
  int64_t number;
  if (tl_as_int(module->analyzer, expr, &number)) return constant(writer, &number, 1, as_list);
  const tl_size_source *source = source_of(writer, expr);
  if (source) return read_axes(writer, source, (int64_t[]){source->axis}, 1, as_list);
  if (tl_kind_of(module->analyzer, expr) == TL_EXPR_VAR) {
    tl_op definer = tl_definer(module, tl_value_of(module, expr));
    if (definer.index && tl_code(module, definer) == TL_OP_ELEMENT)
      return read_element(writer, definer, as_list);
    bool is_named = definer.index && tl_code(module, definer) == TL_OP_INDEX;
    return is_named ? compute(writer, tl_expr_of(module, definer, 0), as_list) : NULL;
  }
  const char *args[3] = {0};
  for (int i = 0; i < tl_arity(module->analyzer, expr); i++) {
    args[i] = compute(writer, tl_arg(module->analyzer, expr, i), as_list);
    if (!args[i]) return NULL;
  }
  return args[0] ? apply(writer, expr, args) : NULL;
}

static const char *compute_as_int(tl_writer *writer, tl_expr expr, bool as_list) {
  tl_analyzer *analyzer = writer->module->analyzer;
  const char *name = compute(writer, expr, as_list);
  bool is_test = tl_is_condition(analyzer, expr) && tl_arity(analyzer, expr);
  return name && is_test ? cast(writer, name, TL_I64) : name;
}

/* The longest start of `exprs` that is all numbers or all one tensor's sizes, or else the first. */
static const char *next_piece(tl_writer *writer, const tl_expr *exprs, size_t count,
                              size_t *out_length) {
  tl_analyzer *analyzer = writer->module->analyzer;
  int64_t *numbers = TL_NEW(&writer->arena, int64_t, count), number;
  size_t length = 0;
  while (length < count && tl_as_int(analyzer, exprs[length], &numbers[length])) length++;
  *out_length = length;
  if (length) return constant(writer, numbers, length, true);
  const tl_size_source *first = source_of(writer, exprs[0]);
  for (const tl_size_source *next; first && length < count; length++) {
    next = source_of(writer, exprs[length]);
    if (!next || next->tensor != first->tensor || tl_as_int(analyzer, exprs[length], &number))
      break;
    numbers[length] = next->axis;
  }
  *out_length = length ? length : 1;
  return length ? read_axes(writer, first, numbers, length, true)
                : compute_as_int(writer, exprs[0], true);
}

static const char *compute_list(tl_writer *writer, const tl_expr *exprs, size_t count) {
  if (!count) return constant(writer, NULL, 0, true);
  const char **pieces = TL_NEW(&writer->arena, const char *, count);
  size_t piece_count = 0;
  for (size_t done = 0, length; done < count; done += length) {
    pieces[piece_count] = next_piece(writer, exprs + done, count - done, &length);
    if (!pieces[piece_count++]) return NULL;
  }
  if (piece_count == 1) return pieces[0];
  tl_attr axis = tl_int_attr(writer->module, "axis", 0);
  return node_of(writer, (tl_node_parts){"Concat", pieces, .input_count = piece_count,
                                         .attr_count = 1, .attrs = &axis});
}

const char *tl_write_indices(tl_writer *writer, tl_op op) {
  tl_module *module = writer->module;
  tl_op_parts parts = tl_parts(module, op);
  const tl_type *type = tl_type_of(module, tl_result(module, op, 0));
  const char *name = type->rank ? compute_list(writer, parts.exprs, parts.expr_count)
                                : compute_as_int(writer, parts.exprs[0], false);
  if (!name) {
    tl_fail(writer->context, "%s: unsupported: its sizes cannot be computed in this opset",
            tl_origin_of(module, op));
    return NULL;
  }
  if (type->rank > 1)
    name = node(writer, "Reshape", name, compute_list(writer, type->dims, (size_t)type->rank));
  return type->dtype == TL_I64 ? name : cast(writer, name, type->dtype);
}
