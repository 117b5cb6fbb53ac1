/* Sequences and optionals, and the rows that a loop takes and gathers.
 *
 * A sequence's type says what all its tensors have in common. Its length, and the sizes of one
 * tensor, come from the op that made it, where that is near. */
#include "ops/compose.h"
#include "ops/families.h"
#include "runtime/sequence.h"

#include <string.h>

enum { MOST_STEPS_BACK = 256 };

_Static_assert(TL_RT_NO_ROWS + TL_MAX_RANK - 1 <= TL_MOST_ROUTINE_NUMBERS, "a row's shape fits");

static const tl_expr unknown = {0};

static bool is(const tl_call *call, tl_operator_id id) { return call->row == tl_operator_row(id); }

static void set_out_type(tl_call *call, const tl_type *type) {
  tl_set_type(call->module, tl_result(call->module, call->op, 0), type);
}

static const tl_type *sequence_in(tl_call *call) {
  if (tl_in(call, 0)->kind != TL_TYPE_SEQUENCE) tl_reject(call, "input 0 must be a sequence");
  return tl_in(call, 0);
}

static const tl_type *item_of(tl_call *call, const tl_type *collection) {
  if (!collection->count)
    tl_reject(call, "unsupported: nothing says what rank the tensors of input 0 have");
  return collection->items[0];
}

/* What a tensor has in common with the others, of which there may be none. */
static const tl_type *common(tl_call *call, const tl_type *others, const tl_type *tensor) {
  tl_expr dims[TL_MAX_RANK];
  if (others && others->dtype != tensor->dtype)
    tl_reject(call, "the tensors must have one element type");
  if (others && others->rank != tensor->rank)
    tl_reject(call, "unsupported: the tensors differ in rank");
  for (int axis = 0; axis < tensor->rank; axis++) {
    tl_expr other = others ? others->dims[axis] : tensor->dims[axis];
    dims[axis] =
        other.index && tl_proves_equal(call->analyzer, other, tensor->dims[axis]) ? other : unknown;
  }
  return tl_tensor_type(call->module, tensor->dtype, tensor->rank, dims);
}

static void describe_items(const tl_type *item, int64_t *out_numbers) {
  out_numbers[TL_RT_ITEM_TYPE] = item->dtype;
  out_numbers[TL_RT_ITEM_RANK] = item->rank;
}

/* The element type of a position, or 0 if it is left out. */
static tl_dtype position_type(tl_call *call, size_t input) {
  if (!tl_has_arg(call, input)) return 0;
  tl_require_dtype(call, input, TL_TAKES_INTEGER);
  tl_require_single(call, input);
  return tl_in(call, input)->dtype;
}

/* Splitting. */

static int split_axis(tl_call *call) {
  return tl_axis(call, tl_attr_int(call, "axis", 0), tl_in(call, 0)->rank);
}

static int split_form(tl_call *call) {
  if (tl_has_arg(call, 1)) return tl_in(call, 1)->rank ? TL_RT_BY_LIST : TL_RT_BY_SIZE;
  return tl_attr_int(call, "keepdims", 1) ? TL_RT_BY_SIZE : TL_RT_DROPPING_AXIS;
}

/* The size of all parts but the last, if there is no list of them. */
static tl_expr usual_part(tl_call *call) {
  if (!tl_has_arg(call, 1)) return tl_int(call->analyzer, 1);
  const tl_symbolic *size = tl_symbolic_of(call->module, tl_arg_value(call, 1));
  return size ? size->elements[0] : unknown;
}

static tl_expr part_count(tl_call *call) {
  if (split_form(call) == TL_RT_BY_LIST) return tl_in(call, 1)->dims[0];
  tl_expr each = usual_part(call), total = tl_in(call, 0)->dims[split_axis(call)];
  return each.index ? tl_ceildiv(call->analyzer, total, each) : unknown;
}

/* Of the part at a position in range, or of every part if that is unknown. */
static tl_expr part_size(tl_call *call, tl_expr position) {
  tl_analyzer *analyzer = call->analyzer;
  if (split_form(call) == TL_RT_BY_LIST) {
    const tl_symbolic *sizes = tl_symbolic_of(call->module, tl_arg_value(call, 1));
    int64_t at;
    if (!sizes || !sizes->count) return unknown;
    if (position.index && tl_as_int(analyzer, position, &at) && (size_t)at < sizes->count)
      return sizes->elements[at];
    for (size_t i = 1; i < sizes->count; i++) {
      if (!tl_same(sizes->elements[i], sizes->elements[0])) return unknown;
    }
    return sizes->elements[0];
  }
  tl_expr each = usual_part(call), total = tl_in(call, 0)->dims[split_axis(call)];
  if (!each.index || tl_proves_equal(analyzer, tl_mod(analyzer, total, each), tl_int(analyzer, 0)))
    return each;
  if (!position.index) return unknown;
  return tl_min(analyzer, each, tl_sub(analyzer, total, tl_mul(analyzer, position, each)));
}

static const tl_type *part_type(tl_call *call, tl_expr position) {
  const tl_type *whole = tl_in(call, 0);
  tl_expr dims[TL_MAX_RANK];
  int rank = 0;
  for (int axis = 0; axis < whole->rank; axis++) {
    bool is_split = axis == split_axis(call);
    if (is_split && split_form(call) == TL_RT_DROPPING_AXIS) continue;
    dims[rank++] = is_split ? part_size(call, position) : whole->dims[axis];
  }
  return tl_tensor_type(call->module, whole->dtype, rank, dims);
}

static void split_numbers(tl_call *call, int64_t *out_numbers) {
  describe_items(tl_in(call, 0), out_numbers);
  out_numbers[TL_RT_SECOND_TYPE] = tl_has_arg(call, 1) ? tl_in(call, 1)->dtype : 0;
  out_numbers[TL_RT_ITEM_AXIS] = split_axis(call);
  out_numbers[TL_RT_ITEM_FORM] = split_form(call);
}

void tl_split_to_sequence_rule(tl_call *call) {
  int axis = split_axis(call);
  tl_expr total = tl_in(call, 0)->dims[axis];
  if (tl_has_arg(call, 1)) {
    tl_require_dtype(call, 1, TL_TAKES_INTEGER);
    tl_require_rank(call, 1, 0, 1);
    const tl_symbolic *sizes = tl_symbolic_of(call->module, tl_arg_value(call, 1));
    bool is_list = split_form(call) == TL_RT_BY_LIST;
    tl_expr sum = tl_int(call->analyzer, 0);
    for (size_t i = 0; sizes && i < sizes->count; i++) {
      tl_require_at_least(call, sizes->elements[i], !is_list, "a part's size is too small");
      sum = tl_add(call->analyzer, sum, sizes->elements[i]);
    }
    if (sizes && is_list)
      tl_require_equal(call, sum, total, "the parts together and the axis must be as long");
  }
  set_out_type(call, tl_collection_type(call->module, TL_TYPE_SEQUENCE, part_type(call, unknown)));
}

/* What is known of a sequence. */

static tl_call maker_of(tl_module *module, tl_value sequence) {
  tl_op op = tl_definer(module, sequence);
  for (int steps = 0; steps < MOST_STEPS_BACK && tl_code(module, op) == TL_OP_COPY; steps++) {
    op = tl_definer(module, tl_operand(module, op, 0));
  }
  return tl_row_of(module, op) ? tl_call_of(module, op) : (tl_call){0};
}

static tl_expr length_of(tl_module *module, tl_value sequence) {
  tl_analyzer *analyzer = module->analyzer;
  tl_call maker = maker_of(module, sequence);
  int64_t added = 0;
  for (int steps = 0;
       steps < MOST_STEPS_BACK && (is(&maker, TL_SequenceInsert) || is(&maker, TL_SequenceErase));
       steps++) {
    added += is(&maker, TL_SequenceInsert) ? 1 : -1;
    maker = maker_of(module, tl_arg_value(&maker, 0));
  }
  tl_expr first = is(&maker, TL_SplitToSequence) ? part_count(&maker) : unknown;
  if (maker.row && maker.row->type_rule == tl_construct_rule)
    first = tl_int(analyzer, (int64_t)tl_arg_count(&maker));
  return first.index ? tl_simplify(analyzer, tl_add(analyzer, first, tl_int(analyzer, added)))
                     : unknown;
}

/* Counted from the front. */
static tl_expr position_in_sequence(tl_call *call) {
  tl_analyzer *analyzer = call->analyzer;
  const tl_symbolic *given = tl_symbolic_of(call->module, tl_arg_value(call, 1));
  tl_expr length = length_of(call->module, tl_arg_value(call, 0)), zero = tl_int(analyzer, 0);
  if (!given || given->count != 1 || !length.index) return unknown;
  tl_expr written = given->elements[0];
  tl_expr position = tl_select(analyzer, tl_lt(analyzer, written, zero),
                               tl_add(analyzer, written, length), written);
  tl_require(call,
             tl_and(analyzer, tl_le(analyzer, zero, position), tl_lt(analyzer, position, length)),
             "the position must lie in the sequence");
  return tl_simplify(analyzer, position);
}

/* Making and changing one. */

static void construct_numbers(tl_call *call, int64_t *out_numbers) {
  if (tl_arg_count(call)) describe_items(tl_in(call, 0), out_numbers);
  out_numbers[TL_RT_ITEM_FORM] = (int64_t)tl_arg_count(call);
}

void tl_construct_rule(tl_call *call) {
  const tl_type *item = NULL;
  for (size_t i = 0; i < tl_arg_count(call); i++) item = common(call, item, tl_in(call, i));
  set_out_type(call, tl_collection_type(call->module, (tl_type_kind)call->row->detail, item));
}

static void insert_numbers(tl_call *call, int64_t *out_numbers) {
  describe_items(tl_in(call, 1), out_numbers);
  out_numbers[TL_RT_SECOND_TYPE] = position_type(call, 2);
}

void tl_insert_rule(tl_call *call) {
  const tl_type *sequence = sequence_in(call);
  position_type(call, 2);
  const tl_type *item = common(call, sequence->count ? sequence->items[0] : NULL, tl_in(call, 1));
  set_out_type(call, tl_collection_type(call->module, TL_TYPE_SEQUENCE, item));
}

static void position_numbers(tl_call *call, int64_t *out_numbers) {
  bool is_plain = !tl_is_collection(tl_in(call, 0));
  describe_items(is_plain ? tl_in(call, 0) : item_of(call, tl_in(call, 0)), out_numbers);
  out_numbers[TL_RT_SECOND_TYPE] = position_type(call, 1);
  out_numbers[TL_RT_ITEM_FORM] = is_plain;
}

void tl_erase_rule(tl_call *call) {
  item_of(call, sequence_in(call));
  position_type(call, 1);
  set_out_type(call, tl_in(call, 0));
}

/* Reading one. */

static const tl_type *item_at(tl_call *call) {
  const tl_type *item = item_of(call, sequence_in(call));
  position_type(call, 1);
  tl_call maker = maker_of(call->module, tl_arg_value(call, 0));
  tl_expr position = position_in_sequence(call);
  int64_t at;
  if (!position.index) return item;
  if (is(&maker, TL_SplitToSequence)) return part_type(&maker, position);
  bool is_listed = is(&maker, TL_SequenceConstruct) && tl_as_int(call->analyzer, position, &at) &&
                   (size_t)at < tl_arg_count(&maker);
  return is_listed ? tl_in(&maker, (size_t)at) : item;
}

/* All but SequenceAt give a plain tensor back. */
void tl_item_rule(tl_call *call) {
  const tl_type *item = tl_in(call, 0);
  if (is(call, TL_SequenceAt) || (is(call, TL_ItemAt) && tl_is_collection(item))) {
    item = item_at(call);
  } else if (item->kind == TL_TYPE_OPTIONAL) {
    item = item_of(call, item);
  } else if (tl_is_collection(item)) {
    tl_reject(call, "unsupported: input 0 is a sequence");
  }
  position_type(call, 1);
  tl_set_out(call, item->dtype, item->rank, item->dims);
}

static void length_numbers(tl_call *call, int64_t *out_numbers) {
  out_numbers[TL_RT_ITEM_TYPE] = call->row->detail;
  if (is(call, TL_SequenceLength)) return;
  out_numbers[TL_RT_ITEM_FORM] =
      !tl_has_arg(call, 0) ? -1 : tl_in(call, 0)->kind != TL_TYPE_OPTIONAL;
}

void tl_length_rule(tl_call *call) {
  tl_module *module = call->module;
  tl_analyzer *analyzer = call->analyzer;
  if (is(call, TL_SequenceLength)) sequence_in(call);
  tl_set_out(call, (tl_dtype)call->row->detail, 0, NULL);
  int64_t numbers[TL_MOST_ROUTINE_NUMBERS] = {0};
  length_numbers(call, numbers);
  tl_expr length = numbers[TL_RT_ITEM_FORM] ? tl_int(analyzer, numbers[TL_RT_ITEM_FORM] > 0)
                                            : length_of(module, tl_arg_value(call, 0));
  if (!length.index) return;
  if (call->row->detail == TL_BOOL) length = tl_bool(analyzer, !tl_is_int(analyzer, length, 0));
  tl_symbolic known = {1, TL_COPY(&module->arena, &length, 1)};
  tl_set_fact(module, &tl_symbolic_fact, tl_result(module, call->op, 0).index,
              TL_COPY(&module->arena, &known, 1));
}

/* Joining one. */

static void join_numbers(tl_call *call, int64_t *out_numbers) {
  const tl_type *item = item_of(call, sequence_in(call));
  bool is_new = is(call, TL_StackRows) || tl_attr_int(call, "new_axis", 0);
  describe_items(item, out_numbers);
  out_numbers[TL_RT_ITEM_AXIS] =
      tl_axis(call, tl_attr_int(call, "axis", 0), tl_checked_rank(call, item->rank + is_new));
  out_numbers[TL_RT_ITEM_FORM] = (is_new ? TL_RT_NEW_AXIS : 0) |
                                 (tl_attr_int(call, "reverse", 0) ? TL_RT_LAST_FIRST : 0) |
                                 (is(call, TL_StackRows) ? TL_RT_MAY_BE_EMPTY : 0);
  for (int axis = 0; is_new && axis < item->rank; axis++) {
    if (item->dims[axis].index)
      tl_as_int(call->analyzer, item->dims[axis], &out_numbers[TL_RT_NO_ROWS + axis]);
  }
}

/* Where there is no row, a size that is not a number is 0, as in ONNX Runtime. */
static tl_expr size_in_rows(tl_analyzer *analyzer, tl_expr size, tl_expr count) {
  tl_expr zero = tl_int(analyzer, 0);
  if (!size.index || tl_kind_of(analyzer, size) == TL_EXPR_INT) return size;
  return count.index ? tl_select(analyzer, tl_lt(analyzer, zero, count), size, zero) : unknown;
}

void tl_join_rule(tl_call *call) {
  tl_analyzer *analyzer = call->analyzer;
  int64_t numbers[TL_MOST_ROUTINE_NUMBERS] = {0};
  join_numbers(call, numbers);
  const tl_type *item = tl_in(call, 0)->items[0];
  int axis = (int)numbers[TL_RT_ITEM_AXIS], added = (int)numbers[TL_RT_ITEM_FORM] & TL_RT_NEW_AXIS;
  tl_expr count =
      tl_has_arg(call, 1) ? tl_single_int(call, 1) : length_of(call->module, tl_arg_value(call, 0));
  tl_expr dims[TL_MAX_RANK];
  for (int from = 0; from < item->rank; from++) {
    tl_expr size = item->dims[from];
    dims[from < axis ? from : from + added] =
        is(call, TL_StackRows) ? size_in_rows(analyzer, size, count) : size;
  }
  tl_expr each = added ? tl_int(analyzer, 1) : dims[axis];
  dims[axis] = count.index && each.index ? tl_mul(analyzer, count, each) : unknown;
  tl_set_out(call, item->dtype, item->rank + added, dims);
}

/* Doing without one. The new operators mean the same in every opset that has sequences. */

/* Only where its bounds are numbers, since computing them takes more ops than it saves. */
static tl_value part_alone(tl_call *call, tl_call *split, tl_expr position) {
  tl_analyzer *analyzer = call->analyzer;
  tl_value whole = tl_arg_value(split, 0), lists[3];
  tl_attr axis = tl_int_attr(call->module, "axis", split_axis(split));
  if (split_form(split) == TL_RT_DROPPING_AXIS && !tl_in(call, 1)->rank) {
    return tl_emit_in(call, call->version, TL_Gather,
                      (tl_op_parts){TL_OPERANDS(whole, tl_arg_value(call, 1)), TL_ATTRS(axis)});
  }
  int64_t at, number;
  if (split_form(split) == TL_RT_DROPPING_AXIS || !position.index ||
      !tl_as_int(analyzer, position, &at))
    return (tl_value){0};
  bool is_list = split_form(split) == TL_RT_BY_LIST;
  tl_expr size = is_list ? part_size(split, position) : usual_part(split);
  if (!size.index) return (tl_value){0};
  tl_expr bounds[] = {is_list ? tl_int(analyzer, 0) : tl_mul(analyzer, size, position),
                      {0},
                      tl_int(analyzer, axis.ints[0])};
  for (int64_t i = 0; is_list && i < at; i++)
    bounds[0] = tl_add(analyzer, bounds[0], part_size(split, tl_int(analyzer, i)));
  bounds[1] = tl_add(analyzer, bounds[0], size);
  if (!tl_as_int(analyzer, bounds[0], &number) || !tl_as_int(analyzer, bounds[1], &number))
    return (tl_value){0};
  for (size_t i = 0; i < TL_COUNT(lists); i++) lists[i] = tl_emit_list(call, &bounds[i], 1);
  return tl_emit_in(call, call->version, TL_Slice,
                    (tl_op_parts){TL_OPERANDS(whole, lists[0], lists[1], lists[2])});
}

tl_value tl_without_sequence(tl_call *call) {
  tl_module *module = call->module;
  tl_value result = tl_result(module, call->op, 0);
  if (tl_get_fact(module, &tl_symbolic_fact, result.index)) return tl_emit_known(call, result);
  tl_call maker = maker_of(module, tl_arg_value(call, 0));
  if (is(call, TL_OptionalGetElement) && is(&maker, TL_Optional)) return tl_arg_value(&maker, 0);
  if (!is(call, TL_SequenceAt)) return (tl_value){0};
  tl_expr position = position_in_sequence(call);
  if (is(&maker, TL_SplitToSequence)) return part_alone(call, &maker, position);
  int64_t at;
  bool is_listed = is(&maker, TL_SequenceConstruct) && position.index &&
                   tl_as_int(call->analyzer, position, &at);
  return is_listed ? tl_arg_value(&maker, (size_t)at) : (tl_value){0};
}

/* What Scan and SequenceMap take apart. */

void tl_row_count_composition(tl_call *call, tl_value *out_results) {
  const tl_attr *axes = tl_attr_of_kind(call, "axes", TL_ATTR_INTS);
  if (!axes || axes->count != tl_arg_count(call)) tl_reject(call, "each input needs an axis");
  tl_expr count = unknown;
  for (size_t i = 0; i < axes->count; i++) {
    int axis = tl_axis(call, axes->ints[i], tl_in(call, i)->rank);
    if (!i) count = tl_in(call, i)->dims[axis];
    tl_require_equal(call, count, tl_in(call, i)->dims[axis], "the scanned axes must be as long");
  }
  out_results[0] = tl_emit_index(call, count);
}

void tl_row_at_composition(tl_call *call, tl_value *out_results) {
  int axis = tl_axis(call, tl_attr_int(call, "axis", 0), tl_in(call, 0)->rank);
  out_results[0] =
      tl_emit_along(call, TL_Gather, tl_arg_value(call, 0), tl_arg_value(call, 1), axis);
}

/* An output whose rank varies. */

static void any_rank_numbers(tl_call *call, int64_t *out_numbers) {
  describe_items(tl_in(call, 0), out_numbers);
  out_numbers[TL_RT_ITEM_FORM] = tl_checked_rank(call, tl_attr_int(call, "most", 0));
}

void tl_any_rank_rule(tl_call *call) {
  static const tl_expr dims[TL_MAX_RANK];
  int64_t numbers[TL_MOST_ROUTINE_NUMBERS];
  any_rank_numbers(call, numbers);
  if (numbers[TL_RT_ITEM_FORM] < tl_in(call, 0)->rank)
    tl_reject(call, "its input has more axes than 'most'");
  tl_set_out(call, tl_in(call, 0)->dtype, (int)numbers[TL_RT_ITEM_FORM], dims);
}

#define ROUTINE(row, function, numbers_of)                                                         \
  const tl_routine tl_##row##_routine = {.name = #function,                                        \
                                         .header = "sequence.h",                                   \
                                         .numbers = (numbers_of),                                  \
                                         .run_on_slots = (function)}
ROUTINE(construct, tl_rt_sequence_construct, construct_numbers);
ROUTINE(insert, tl_rt_sequence_insert, insert_numbers);
ROUTINE(erase, tl_rt_sequence_erase, position_numbers);
ROUTINE(item, tl_rt_sequence_at, position_numbers);
ROUTINE(length, tl_rt_sequence_length, length_numbers);
ROUTINE(split_to_sequence, tl_rt_split_to_sequence, split_numbers);
ROUTINE(join, tl_rt_concat_from_sequence, join_numbers);
ROUTINE(any_rank, tl_rt_any_rank, any_rank_numbers);
