/* Turns index expressions back into ONNX nodes, as few as it can. A size that some tensor has is
 * read from that tensor rather than computed, and no node or constant is written twice.
 *
 * Each function returns the name of an i64 or bool tensor: a scalar, or a list if `as_list`. */
#include "ir/ints.h"
#include "onnx/writer.h"

#include <string.h>

enum { SHAPE_RANGE_OPSET = 15, INTEGER_MIN_OPSET = 12, MOD_OPSET = 10, WHERE_OPSET = 9 };

/* What has been written, by a key that describes it. */

static const tl_written *recall(const tl_writer *writer, const void *key, size_t size) {
  uint32_t found = tl_dict_get(&writer->written_by_key, key, size);
  return found ? &writer->written.items[found - 1] : NULL;
}

/* The first with a key stays. */
static void remember(tl_writer *writer, const void *key, size_t size, tl_written what) {
  if (recall(writer, key, size)) return;
  what.key = (tl_bytes){tl_arena_copy(&writer->arena, key, size, 1), size};
  TL_PUSH(writer->context, &writer->written, what);
  tl_dict_put(writer->context, &writer->written_by_key, key, size, (uint32_t)writer->written.count);
}

size_t tl_mark_sizes(const tl_writer *writer) { return writer->written.count; }

void tl_forget_sizes(tl_writer *writer, size_t mark) {
  while (writer->written.count > mark) {
    tl_bytes key = TL_POP(&writer->written).key;
    tl_dict_put(writer->context, &writer->written_by_key, (const char *)key.data, key.size, 0);
  }
}

/* The key of a size or a shape. No name of an operator begins with either kind. */
enum { ONE_SIZE, WHOLE_SHAPE };
typedef struct {
  uint32_t words[1 + TL_MAX_RANK];
  size_t size;
} shape_key;

static shape_key key_of(uint32_t kind, const tl_expr *dims, size_t count) {
  shape_key key = {{kind}, (1 + count) * sizeof *key.words};
  for (size_t i = 0; i < count; i++) key.words[1 + i] = dims[i].index;
  return key;
}

void tl_offer_sizes(tl_writer *writer, const char *name, const tl_type *type) {
  bool is_fixed = true;
  for (int axis = 0; axis < type->rank; axis++) {
    tl_expr size = type->dims[axis];
    if (!size.index || tl_kind_of(writer->module->analyzer, size) == TL_EXPR_INT) continue;
    shape_key key = key_of(ONE_SIZE, &size, 1);
    remember(writer, key.words, key.size, (tl_written){name, type, .axis = axis});
    is_fixed = false;
  }
  shape_key key = key_of(WHOLE_SHAPE, type->dims, (size_t)type->rank);
  if (!is_fixed) remember(writer, key.words, key.size, (tl_written){name, .type = type});
}

static const tl_written *source_of(const tl_writer *writer, tl_expr expr) {
  shape_key key = key_of(ONE_SIZE, &expr, 1);
  return recall(writer, key.words, key.size);
}

/* NULL if no tensor has the shape. */
static const char *tensor_of_shape(const tl_writer *writer, const tl_expr *dims, size_t count) {
  shape_key key = key_of(WHOLE_SHAPE, dims, count);
  const tl_written *found = recall(writer, key.words, key.size);
  return found ? found->name : NULL;
}

/* The name for what `key` describes, which it frees. */
static const char *result_for(tl_writer *writer, tl_text *key, bool *out_is_new) {
  const tl_written *found = recall(writer, key->items, key->count);
  const char *name = found ? found->name : tl_fresh_onnx_name(writer, "size");
  *out_is_new = !found;
  remember(writer, key->items, key->count, (tl_written){.name = name});
  tl_text_free(key);
  return name;
}

/* Nodes. The newest is held back, since it may turn out to be the one that writes an output. */

static void release_node(tl_writer *writer) {
  if (writer->held.op_type) tl_put_node(&writer->graph.nodes, &writer->held);
  writer->held.op_type = NULL;
}

/* Ends a computation. `wanted`, if set, becomes the name of its result if that is new. */
static const char *finish(tl_writer *writer, const char *name, const char *wanted) {
  if (wanted && writer->held.op_type && writer->held.outputs[0] == name) {
    tl_written *entry = &TL_LAST(&writer->written);
    while (entry->name != name) entry--;
    name = entry->name = wanted;
    writer->held.outputs = &wanted;
  }
  release_node(writer);
  return name;
}

/* Bools are single, and so the low byte of their number. */
static const char *typed_constant(tl_writer *writer, tl_dtype dtype, const int64_t *values,
                                  size_t count, bool as_list) {
  tl_text key = {.context = writer->context};
  tl_text_format(&key, "%s of %d:", as_list ? "list" : "scalar", dtype);
  tl_text_bytes(&key, values, count * sizeof *values);
  bool is_new;
  const char *name = result_for(writer, &key, &is_new);
  if (!is_new) return name;
  tl_tensor tensor = {dtype, as_list, TL_COPY(&writer->arena, (int64_t[]){(int64_t)count}, 1),
                      TL_COPY(&writer->arena, values, count)};
  TL_PUSH(writer->context, &writer->initializers, (tl_initializer){name, .tensor = tensor});
  return name;
}

static const char *constant(tl_writer *writer, const int64_t *values, size_t count, bool as_list) {
  return typed_constant(writer, TL_I64, values, count, as_list);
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
  if (!is_new) return name;
  release_node(writer);
  parts.inputs = TL_COPY(&writer->arena, parts.inputs, parts.input_count);
  parts.attrs = TL_COPY(&writer->arena, parts.attrs, parts.attr_count);
  parts.outputs = TL_COPY(&writer->arena, &name, 1);
  parts.output_count = 1;
  writer->held = parts;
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

/* Until Where came, only reals could be compared. */
static const char *less(tl_writer *writer, const char *a, const char *b) {
  if (writer->file->model.opset >= WHERE_OPSET) return node(writer, "Less", a, b);
  a = cast(writer, a, TL_F64);
  return node(writer, "Less", a, cast(writer, b, TL_F64));
}

static const char *choose(tl_writer *writer, const char *condition, const char *a, const char *b) {
  if (writer->file->model.opset < WHERE_OPSET) {
    const char *flag = cast(writer, condition, TL_I64);
    return node(writer, "Add", b, node(writer, "Mul", flag, node(writer, "Sub", a, b)));
  }
  return node_of(writer,
                 (tl_node_parts){"Where", (const char *[]){condition, a, b}, .input_count = 3});
}

/* Reading. `source` is a copy, since the table grows meanwhile. */

static const char *read_axes(tl_writer *writer, tl_written source, const int64_t *axes,
                             size_t count, bool as_list) {
  bool in_a_row = as_list;
  for (size_t i = 1; i < count; i++) in_a_row &= axes[i] == axes[i - 1] + 1;
  bool is_whole = in_a_row && count == (size_t)source.type->rank;
  if (in_a_row && !is_whole && writer->file->model.opset >= SHAPE_RANGE_OPSET) {
    tl_attr range[] = {tl_int_attr(writer->module, "start", axes[0]),
                       tl_int_attr(writer->module, "end", axes[count - 1] + 1)};
    return node_of(writer, (tl_node_parts){"Shape", &source.name, .input_count = 1, .attr_count = 2,
                                           .attrs = range});
  }
  const char *shape = node(writer, "Shape", source.name, NULL);
  return is_whole ? shape : node(writer, "Gather", shape, constant(writer, axes, count, as_list));
}

static const char *compute(tl_writer *writer, tl_expr expr, bool as_list);
static const char *compute_as_int(tl_writer *writer, tl_expr expr, bool as_list);

/* The op by which an int was read from a tensor at run time, or none. */
static tl_op element_for(const tl_module *module, tl_expr expr) {
  if (tl_kind_of(module->analyzer, expr) != TL_EXPR_VAR) return (tl_op){0};
  tl_op op = tl_definer(module, tl_value_of(module, expr));
  return op.index && tl_code(module, op) == TL_OP_ELEMENT ? op : (tl_op){0};
}

/* The tensor whose elements, all and in order, are the first of `exprs`; or none. */
static tl_value tensor_of_elements(tl_module *module, const tl_expr *exprs, size_t count,
                                   size_t *out_length) {
  tl_op first = count ? element_for(module, exprs[0]) : (tl_op){0};
  tl_value tensor = first.index ? tl_operand(module, first, 0) : (tl_value){0};
  int64_t shape[TL_MAX_RANK], length;
  if (!tensor.index || !tl_is_plain_tensor(tl_type_of(module, tensor)) ||
      !tl_fixed_shape(module, tl_type_of(module, tensor), shape, &length) || !length ||
      (size_t)length > count) {
    return (tl_value){0};
  }
  for (int64_t i = 0; i < length; i++) {
    tl_op op = element_for(module, exprs[i]);
    if (!op.index || !tl_same_value(tl_operand(module, op, 0), tensor) ||
        !tl_is_int(module->analyzer, tl_expr_of(module, op, 0), i)) {
      return (tl_value){0};
    }
  }
  *out_length = (size_t)length;
  return tensor;
}

static const char *flattened(tl_writer *writer, const char *name) {
  return node(writer, "Reshape", name, constant(writer, (int64_t[]){-1}, 1, true));
}

static const char *as_i64(tl_writer *writer, tl_value tensor, bool as_list) {
  const tl_type *type = tl_type_of(writer->module, tensor);
  const char *name = writer->names[tensor.index];
  if (type->dtype != TL_I64) name = cast(writer, name, TL_I64);
  return !as_list || type->rank == 1 ? name : flattened(writer, name);
}

static const char *read_element(tl_writer *writer, tl_op element, bool as_list) {
  tl_module *module = writer->module;
  tl_value tensor = tl_operand(module, element, 0);
  const tl_type *type = tl_type_of(module, tensor);
  if (tl_is_plain_tensor(type) && !type->rank) return as_i64(writer, tensor, as_list);
  const char *list = as_i64(writer, tensor, true);
  if (as_list && type->rank == 1 && tl_is_int(module->analyzer, type->dims[0], 1)) return list;
  const char *position = compute(writer, tl_expr_of(module, element, 0), as_list);
  return position ? node(writer, "Gather", list, position) : NULL;
}

/* A tensor that has `expr` elements, or NULL. */
static const char *tensor_of_size(tl_writer *writer, tl_expr expr) {
  tl_analyzer *analyzer = writer->module->analyzer;
  tl_expr factor = expr;
  while (!source_of(writer, factor) && tl_kind_of(analyzer, factor) == TL_EXPR_MUL) {
    factor = tl_arg(analyzer, factor, 0);
  }
  const tl_written *source = source_of(writer, factor);
  if (!source || !tl_is_plain_tensor(source->type)) return NULL;
  tl_expr size = tl_product(analyzer, source->type->dims, source->type->rank);
  return tl_proves_equal(analyzer, expr, size) ? source->name : NULL;
}

/* Computing. */

static const char *truncated_rest(tl_writer *writer, const char *a, const char *b) {
  return node(writer, "Sub", a, node(writer, "Mul", node(writer, "Div", a, b), b));
}

/* It has the sign of the divisor. */
static const char *floored_rest(tl_writer *writer, const char *a, const char *b) {
  if (writer->file->model.opset >= MOD_OPSET) return node(writer, "Mod", a, b);
  return truncated_rest(writer, node(writer, "Add", truncated_rest(writer, a, b), b), b);
}

/* Where computes both its sides, so a division that a select avoids must not fail. */
static const char *safe_divisor(tl_writer *writer, tl_expr divisor, const char *name) {
  tl_analyzer *analyzer = writer->module->analyzer;
  if (tl_proves(analyzer, tl_ne(analyzer, divisor, tl_int(analyzer, 0)))) return name;
  const char *is_zero = node(writer, "Equal", name, constant(writer, (int64_t[]){0}, 1, false));
  return node(writer, "Add", name, cast(writer, is_zero, TL_I64));
}

static const char *apply(tl_writer *writer, tl_expr expr, const char *const *args) {
  int64_t opset = writer->file->model.opset;
  tl_expr_kind kind = tl_kind_of(writer->module->analyzer, expr);
  const char *a = args[0], *b = args[1];
  bool floors = (kind == TL_EXPR_DIV || kind == TL_EXPR_MOD) &&
                !tl_divides_naturals(writer->module->analyzer, expr);
  if (kind >= TL_EXPR_DIV && kind <= TL_EXPR_TRUNCMOD) {
    b = safe_divisor(writer, tl_arg(writer->module->analyzer, expr, 1), b);
  }
  switch (kind) {
  case TL_EXPR_ADD: return node(writer, "Add", a, b);
  case TL_EXPR_SUB: return node(writer, "Sub", a, b);
  case TL_EXPR_MUL: return node(writer, "Mul", a, b);
  case TL_EXPR_DIV:
    return node(writer, "Div", floors ? node(writer, "Sub", a, floored_rest(writer, a, b)) : a, b);
  case TL_EXPR_MOD:
    return (floors || opset >= MOD_OPSET ? floored_rest : truncated_rest)(writer, a, b);
  case TL_EXPR_TRUNCDIV: return node(writer, "Div", a, b);
  case TL_EXPR_TRUNCMOD: return truncated_rest(writer, a, b);
  case TL_EXPR_EQ: return node(writer, "Equal", a, b);
  case TL_EXPR_NE: return node(writer, "Not", node(writer, "Equal", a, b), NULL);
  case TL_EXPR_AND: return node(writer, "And", a, b);
  case TL_EXPR_OR: return node(writer, "Or", a, b);
  case TL_EXPR_NOT: return node(writer, "Not", a, NULL);
  case TL_EXPR_SELECT: return choose(writer, a, b, args[2]);
  case TL_EXPR_LT: return less(writer, a, b);
  case TL_EXPR_LE: return node(writer, "Not", less(writer, b, a), NULL);
  default: break;
  }
  if (opset >= INTEGER_MIN_OPSET) return node(writer, kind == TL_EXPR_MIN ? "Min" : "Max", a, b);
  return choose(writer, kind == TL_EXPR_MIN ? less(writer, a, b) : less(writer, b, a), a, b);
}

static const char *compute_variable(tl_writer *writer, tl_expr var, bool as_list) {
  tl_module *module = writer->module;
  tl_value value = tl_value_of(module, var);
  tl_op definer = tl_definer(module, value);
  const char *name = writer->names[value.index];
  if (name && tl_type_of(module, value)->kind == TL_TYPE_BOOL) name = cast(writer, name, TL_I64);
  if (name && as_list == writer->is_list[value.index]) return name;
  if (name)
    return as_list ? flattened(writer, name)
                   : node(writer, "Reshape", name, constant(writer, NULL, 0, true));
  if (element_for(module, var).index) return read_element(writer, definer, as_list);
  bool is_named = definer.index && tl_code(module, definer) == TL_OP_INDEX;
  return is_named ? compute_as_int(writer, tl_expr_of(module, definer, 0), as_list) : NULL;
}

/* The bool that a condition merely names, if that is there as it is wanted. Else NULL. */
static const char *named_condition(tl_writer *writer, tl_expr condition, bool as_list) {
  tl_module *module = writer->module;
  tl_value value = tl_named_by(module, condition);
  tl_op definer = tl_definer(module, value);
  if (!value.index || tl_type_of(module, value)->kind != TL_TYPE_BOOL) return NULL;
  if (writer->names[value.index])
    return as_list == writer->is_list[value.index] ? writer->names[value.index] : NULL;
  if (!definer.index) return NULL;
  if (tl_code(module, definer) == TL_OP_INDEX) {
    return compute(writer, tl_expr_of(module, definer, 0), as_list);
  }
  if (tl_code(module, definer) != TL_OP_ELEMENT) return NULL;
  tl_value tensor = tl_operand(module, definer, 0);
  const tl_type *type = tl_type_of(module, tensor);
  bool fits = tl_is_plain_tensor(type) && type->rank == as_list &&
              (!as_list || tl_is_int(module->analyzer, type->dims[0], 1));
  return fits ? writer->names[tensor.index] : NULL;
}

/* A comparison with a number needs only Less, which every opset has. */
static tl_expr strictly(tl_analyzer *analyzer, tl_expr at_most) {
  tl_expr a = tl_arg(analyzer, at_most, 0), b = tl_arg(analyzer, at_most, 1);
  int64_t number;
  if (tl_as_int(analyzer, a, &number) && number > INT64_MIN)
    return tl_lt(analyzer, tl_int(analyzer, number - 1), b);
  if (tl_as_int(analyzer, b, &number) && number < INT64_MAX)
    return tl_lt(analyzer, a, tl_int(analyzer, number + 1));
  return at_most;
}

static const char *compute(tl_writer *writer, tl_expr expr, bool as_list) {
  tl_module *module = writer->module;
  tl_expr_kind kind = tl_kind_of(module->analyzer, expr);
  int64_t number;
  if (tl_as_int(module->analyzer, expr, &number)) {
    return typed_constant(writer, kind == TL_EXPR_BOOL ? TL_BOOL : TL_I64, &number, 1, as_list);
  }
  const char *name = as_list ? tensor_of_shape(writer, &expr, 1) : tensor_of_size(writer, expr);
  if (name) return node(writer, as_list ? "Shape" : "Size", name, NULL);
  const tl_written *source = source_of(writer, expr);
  if (source) return read_axes(writer, *source, (int64_t[]){source->axis}, 1, as_list);
  if (kind == TL_EXPR_VAR) return compute_variable(writer, expr, as_list);
  name = named_condition(writer, expr, as_list);
  if (name) return name;
  if (kind == TL_EXPR_EQ) {
    tl_analyzer *analyzer = module->analyzer;
    tl_expr opposite = tl_ne(analyzer, tl_arg(analyzer, expr, 0), tl_arg(analyzer, expr, 1));
    name = named_condition(writer, opposite, as_list);
    if (name) return node(writer, "Not", name, NULL);
  }
  if (kind == TL_EXPR_LE) expr = strictly(module->analyzer, expr);
  const char *args[3] = {0};
  for (int i = 0; i < tl_arity(module->analyzer, expr); i++) {
    args[i] = compute(writer, tl_arg(module->analyzer, expr, i), as_list);
    if (!args[i]) return NULL;
  }
  return args[0] ? apply(writer, expr, args) : NULL;
}

static const char *compute_as_int(tl_writer *writer, tl_expr expr, bool as_list) {
  tl_analyzer *analyzer = writer->module->analyzer;
  int64_t number;
  if (tl_as_int(analyzer, expr, &number)) return constant(writer, &number, 1, as_list);
  const char *name = compute(writer, expr, as_list);
  return name && tl_is_condition(analyzer, expr) ? cast(writer, name, TL_I64) : name;
}

/* Lists are made of pieces. Each kind takes the longest start of `exprs` that it can, and gives its
 * length, or returns NULL. */
typedef const char *piece(tl_writer *writer, const tl_expr *exprs, size_t count,
                          size_t *out_length);

static const char *compute_list(tl_writer *writer, const tl_expr *exprs, size_t count);

static const char *whole_shape(tl_writer *writer, const tl_expr *exprs, size_t count,
                               size_t *out_length) {
  for (*out_length = count < TL_MAX_RANK ? count : TL_MAX_RANK; *out_length > 1; --*out_length) {
    const char *tensor = tensor_of_shape(writer, exprs, *out_length);
    if (tensor) return node(writer, "Shape", tensor, NULL);
  }
  return NULL;
}

static const char *numbers(tl_writer *writer, const tl_expr *exprs, size_t count,
                           size_t *out_length) {
  int64_t *values = TL_NEW(&writer->arena, int64_t, count);
  size_t length = 0;
  while (length < count && tl_as_int(writer->module->analyzer, exprs[length], &values[length])) {
    length++;
  }
  *out_length = length;
  return length ? constant(writer, values, length, true) : NULL;
}

static const char *sizes_of_one_tensor(tl_writer *writer, const tl_expr *exprs, size_t count,
                                       size_t *out_length) {
  const tl_written *source = source_of(writer, exprs[0]);
  int64_t axes[TL_MAX_RANK];
  size_t length = 0;
  for (; source && length < count && length < TL_MAX_RANK; length++) {
    int axis = 0;
    while (axis < source->type->rank && !tl_same(source->type->dims[axis], exprs[length])) axis++;
    if (axis == source->type->rank) break;
    axes[length] = axis;
  }
  *out_length = length;
  return length > 1 ? read_axes(writer, *source, axes, length, true) : NULL;
}

static const char *elements(tl_writer *writer, const tl_expr *exprs, size_t count,
                            size_t *out_length) {
  tl_value tensor = tensor_of_elements(writer->module, exprs, count, out_length);
  return tensor.index ? as_i64(writer, tensor, true) : NULL;
}

/* Whether one node computes it from its operands, with no help from others. */
static bool is_plain_step(tl_writer *writer, tl_expr expr) {
  tl_analyzer *analyzer = writer->module->analyzer;
  tl_expr_kind kind = tl_kind_of(analyzer, expr);
  if (source_of(writer, expr)) return false;
  return kind == TL_EXPR_ADD || kind == TL_EXPR_SUB || kind == TL_EXPR_MUL ||
         (kind == TL_EXPR_DIV && tl_kind_of(analyzer, tl_arg(analyzer, expr, 1)) == TL_EXPR_INT &&
          tl_divides_naturals(analyzer, expr));
}

/* The same operation on several sizes, as in halving a height and a width, is one node. */
static const char *like_steps(tl_writer *writer, const tl_expr *exprs, size_t count,
                              size_t *out_length) {
  tl_analyzer *analyzer = writer->module->analyzer;
  tl_expr operands[2][TL_MAX_RANK];
  size_t length = 0;
  for (; length < count && length < TL_MAX_RANK; length++) {
    tl_expr next = exprs[length];
    if (tl_kind_of(analyzer, next) != tl_kind_of(analyzer, exprs[0]) ||
        !is_plain_step(writer, next) || (length && tl_same(next, exprs[length - 1]))) {
      break;
    }
    for (int i = 0; i < 2; i++) operands[i][length] = tl_arg(analyzer, next, i);
  }
  *out_length = length;
  const char *args[3] = {length > 1 ? compute_list(writer, operands[0], length) : NULL};
  args[1] = args[0] ? compute_list(writer, operands[1], length) : NULL;
  return args[1] ? apply(writer, exprs[0], args) : NULL;
}

static const char *next_piece(tl_writer *writer, const tl_expr *exprs, size_t count,
                              size_t *out_length) {
  static piece *const kinds[] = {whole_shape, numbers, sizes_of_one_tensor, elements, like_steps};
  for (size_t i = 0; i < TL_COUNT(kinds); i++) {
    const char *name = kinds[i](writer, exprs, count, out_length);
    if (name) return name;
  }
  *out_length = 1;
  return compute_as_int(writer, exprs[0], true);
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

const char *tl_write_scalar(tl_writer *writer, tl_expr expr, bool as_list) {
  return finish(writer, compute(writer, expr, as_list), NULL);
}

static const char *compute_tensor(tl_writer *writer, const tl_type *type, const tl_expr *exprs,
                                  size_t count) {
  tl_module *module = writer->module;
  size_t length = 0;
  tl_value read = tensor_of_elements(module, exprs, count, &length);
  if (read.index && tl_type_of(module, read)->dtype == type->dtype &&
      tl_same_shape(module, tl_type_of(module, read), type)) {
    return writer->names[read.index];
  }
  bool is_test =
      type->dtype == TL_BOOL && count == 1 && tl_is_condition(module->analyzer, exprs[0]);
  const char *name = is_test      ? compute(writer, exprs[0], type->rank)
                     : type->rank ? compute_list(writer, exprs, count)
                                  : compute_as_int(writer, exprs[0], false);
  if (name && type->rank > 1) {
    name = node(writer, "Reshape", name, compute_list(writer, type->dims, (size_t)type->rank));
  }
  return !name || is_test || type->dtype == TL_I64 ? name : cast(writer, name, type->dtype);
}

const char *tl_write_indices(tl_writer *writer, tl_op op) {
  tl_module *module = writer->module;
  tl_op_parts parts = tl_parts(module, op);
  tl_value result = tl_result(module, op, 0);
  const char *name =
      compute_tensor(writer, tl_type_of(module, result), parts.exprs, parts.expr_count);
  if (!name) {
    tl_fail(writer->context, "%s: unsupported: its sizes cannot be computed in ONNX",
            tl_origin_of(module, op));
  }
  return finish(writer, name, writer->names[result.index]);
}
