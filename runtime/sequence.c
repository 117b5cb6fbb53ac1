#include "sequence.h"

#include <string.h>

/* A record's first field is its capacity, and the slots of its tensors follow. */

static size_t tl_rt_item_width(const int64_t *numbers) {
  return 1 + (size_t)numbers[TL_RT_ITEM_RANK];
}

static tl_rt_slot *tl_rt_item(const tl_rt_slot *sequence, int64_t position, size_t width) {
  return tl_rt_fields(*sequence) + 1 + (size_t)position * width;
}

static tl_model_value tl_rt_item_value(const tl_rt_slot *item, const int64_t *numbers) {
  return tl_rt_value_at(item, (int)numbers[TL_RT_ITEM_TYPE], (int)numbers[TL_RT_ITEM_RANK]);
}

static bool tl_rt_new_sequence(tl_rt_run *run, tl_rt_slot *out, int64_t capacity, size_t width,
                               const char *place) {
  int64_t count = tl_checked_add(tl_checked_mul(capacity, (int64_t)width), 1);
  if (!tl_rt_new_record(run, out, count, place)) return false;
  tl_rt_fields(*out)[0] = tl_rt_number(capacity);
  out->owner->slot_count = 1;
  out[1] = tl_rt_number(0);
  return true;
}

/* These add to a sequence that has room, and that ends where its record does. */

static void tl_rt_add_held(tl_rt_slot *sequence, const tl_rt_slot *items, int64_t count,
                           size_t width) {
  tl_rt_hold(tl_rt_item(sequence, sequence[1].number, width), items, (size_t)count * width);
  sequence->owner->slot_count += (size_t)count * width;
  sequence[1].number += count;
}

/* Returns where the elements go, or NULL. */
static char *tl_rt_add_new(tl_rt_run *run, tl_rt_slot *sequence, const tl_model_tensor *type,
                           const char *place) {
  size_t width = 1 + (size_t)type->rank;
  tl_rt_slot *item = tl_rt_item(sequence, sequence[1].number, width);
  if (!tl_rt_new_value(run, item, type, place)) return NULL;
  sequence->owner->slot_count += width;
  sequence[1].number++;
  return item->data;
}

/* The tensor's own memory may be planned for something else. */
static bool tl_rt_add_copy(tl_rt_run *run, tl_rt_slot *sequence, tl_model_value tensor,
                           const char *place) {
  char *data = tl_rt_add_new(run, sequence, &tensor.type, place);
  if (data && tensor.type.bytes) memcpy(data, tensor.data, tensor.type.bytes);
  return data;
}

static bool tl_rt_copy_tensor(tl_rt_run *run, tl_model_value tensor, tl_rt_slot *out,
                              const char *place) {
  if (!tl_rt_new_value(run, out, &tensor.type, place)) return false;
  if (tensor.type.bytes) memcpy(out->data, tensor.data, tensor.type.bytes);
  return true;
}

/* A position in [0, last], which is `last` if it was left out. Negative after a failure. */
static int64_t tl_rt_position(tl_rt_run *run, const tl_rt_slot *given, int64_t length, int64_t last,
                              const int64_t *numbers, const char *place) {
  int type = (int)numbers[TL_RT_SECOND_TYPE];
  int64_t written = type ? tl_rt_element(given->data, type, 0) : last;
  int64_t position = type && written < 0 ? written + length : written;
  if (position >= 0 && position <= last) return position;
  tl_rt_fail_at(run, TL_MODEL_BAD_INPUT, place,
                type ? "the position is out of range" : "there is no element", "length", length);
  return -1;
}

TL_RT bool tl_rt_sequence_construct(tl_rt_run *run, const tl_rt_slot *in, tl_rt_slot *out,
                                    const int64_t *numbers, const char *place) {
  size_t width = tl_rt_item_width(numbers);
  bool ok = tl_rt_new_sequence(run, out, numbers[TL_RT_ITEM_FORM], width, place);
  for (int64_t i = 0; ok && i < numbers[TL_RT_ITEM_FORM]; i++, in += width) {
    ok = tl_rt_add_copy(run, out, tl_rt_item_value(in, numbers), place);
  }
  return ok;
}

TL_RT bool tl_rt_sequence_insert(tl_rt_run *run, const tl_rt_slot *in, tl_rt_slot *out,
                                 const int64_t *numbers, const char *place) {
  size_t width = tl_rt_item_width(numbers);
  int64_t length = in[1].number;
  int64_t position = tl_rt_position(run, in + 2 + width, length, length, numbers, place);
  if (position < 0) return false;
  if (position == length && length < tl_rt_fields(*in)->number &&
      in->owner->slot_count == 1 + (size_t)length * width) {
    tl_rt_hold(out, in, 2);
  } else if (tl_rt_new_sequence(run, out, 2 * length + 1, width, place)) {
    tl_rt_add_held(out, tl_rt_item(in, 0, width), position, width);
  } else {
    return false;
  }
  if (!tl_rt_add_copy(run, out, tl_rt_item_value(in + 2, numbers), place)) return false;
  tl_rt_add_held(out, tl_rt_item(in, position, width), length - position, width);
  return true;
}

TL_RT bool tl_rt_sequence_erase(tl_rt_run *run, const tl_rt_slot *in, tl_rt_slot *out,
                                const int64_t *numbers, const char *place) {
  size_t width = tl_rt_item_width(numbers);
  int64_t length = in[1].number;
  int64_t position = tl_rt_position(run, in + 2, length, length - 1, numbers, place);
  if (position < 0 || !tl_rt_new_sequence(run, out, length, width, place)) return false;
  tl_rt_add_held(out, tl_rt_item(in, 0, width), position, width);
  tl_rt_add_held(out, tl_rt_item(in, position + 1, width), length - position - 1, width);
  return true;
}

TL_RT bool tl_rt_sequence_at(tl_rt_run *run, const tl_rt_slot *in, tl_rt_slot *out,
                             const int64_t *numbers, const char *place) {
  if (numbers[TL_RT_ITEM_FORM])
    return tl_rt_copy_tensor(run, tl_rt_item_value(in, numbers), out, place);
  size_t width = tl_rt_item_width(numbers);
  int64_t position = tl_rt_position(run, in + 2, in[1].number, in[1].number - 1, numbers, place);
  if (position >= 0) tl_rt_hold(out, tl_rt_item(in, position, width), width);
  return position >= 0;
}

TL_RT bool tl_rt_sequence_length(tl_rt_run *run, const tl_rt_slot *in, tl_rt_slot *out,
                                 const int64_t *numbers, const char *place) {
  tl_rt_slot length = numbers[TL_RT_ITEM_FORM] ? tl_rt_number(numbers[TL_RT_ITEM_FORM] > 0) : in[1];
  return tl_rt_copy_tensor(run, tl_rt_scalar_at(&length, (int)numbers[TL_RT_ITEM_TYPE]), out,
                           place);
}

/* Splitting and joining. */

static void tl_rt_copy_rows(char *to, size_t to_stride, const char *from, size_t from_stride,
                            int64_t rows, size_t bytes) {
  for (size_t i = 0; bytes && i < (size_t)rows; i++) {
    memcpy(to + i * to_stride, from + i * from_stride, bytes);
  }
}

/* Of the axes from `first` on. */
static size_t tl_rt_bytes_from(const tl_model_tensor *type, int first) {
  return (size_t)tl_rt_count_of(type, first, type->rank) * tl_rt_element_size(type->element_type);
}

static bool tl_rt_add_part(tl_rt_run *run, tl_rt_slot *sequence, tl_model_value whole,
                           int64_t start, int64_t size, const int64_t *numbers, const char *place) {
  int axis = (int)numbers[TL_RT_ITEM_AXIS];
  tl_model_tensor part = whole.type;
  part.shape[axis] = size;
  size_t bytes = tl_rt_bytes_from(&part, axis);
  if (numbers[TL_RT_ITEM_FORM] == TL_RT_DROPPING_AXIS) {
    memmove(part.shape + axis, part.shape + axis + 1, (size_t)(--part.rank - axis) * sizeof size);
  }
  char *data = tl_rt_add_new(run, sequence, &part, place);
  if (!data || !whole.type.bytes) return data;
  const char *from = (char *)whole.data + (size_t)start * tl_rt_bytes_from(&whole.type, axis + 1);
  tl_rt_copy_rows(data, bytes, from, tl_rt_bytes_from(&whole.type, axis),
                  tl_rt_count_of(&part, 0, axis), bytes);
  return true;
}

TL_RT bool tl_rt_split_to_sequence(tl_rt_run *run, const tl_rt_slot *in, tl_rt_slot *out,
                                   const int64_t *numbers, const char *place) {
  static const char uneven[] = "the sizes of the parts must add up to that of the axis";
  tl_model_value whole = tl_rt_item_value(in, numbers);
  const tl_rt_slot *sizes = in + tl_rt_item_width(numbers);
  int type = (int)numbers[TL_RT_SECOND_TYPE];
  bool is_list = numbers[TL_RT_ITEM_FORM] == TL_RT_BY_LIST;
  int64_t total = whole.type.shape[numbers[TL_RT_ITEM_AXIS]], start = 0;
  int64_t each = type && !is_list ? tl_rt_element(sizes->data, type, 0) : 1;
  if (each < 1)
    return tl_rt_fail_at(run, TL_MODEL_BAD_INPUT, place, "a part's size must be positive", "size",
                         each);
  int64_t count = is_list ? sizes[1].number : total / each + (total % each != 0);
  if (!tl_rt_new_sequence(run, out, count, tl_rt_item_width(numbers), place)) return false;
  for (int64_t i = 0; i < count; i++) {
    int64_t size =
        is_list ? tl_rt_element(sizes->data, type, i) : tl_index_min(each, total - start);
    if (size < 0 || size > total - start)
      return tl_rt_fail_at(run, TL_MODEL_BAD_INPUT, place, uneven, "size", total);
    if (!tl_rt_add_part(run, out, whole, start, size, numbers, place)) return false;
    start += size;
  }
  return start == total || tl_rt_fail_at(run, TL_MODEL_BAD_INPUT, place, uneven, "size", total);
}

/* As a part of the joined tensor, and so with the new axis if there is one. A negative position
 * gives the part that an empty sequence lacks. */
static tl_model_value tl_rt_piece(const tl_rt_slot *sequence, int64_t position,
                                  const int64_t *numbers) {
  int rank = (int)numbers[TL_RT_ITEM_RANK], axis = (int)numbers[TL_RT_ITEM_AXIS];
  tl_model_value piece = {.type = {.element_type = (int)numbers[TL_RT_ITEM_TYPE], .rank = rank}};
  int64_t *shape = piece.type.shape;
  if (position < 0) {
    memcpy(shape, numbers + TL_RT_NO_ROWS, (size_t)rank * sizeof *shape);
  } else {
    piece = tl_rt_item_value(tl_rt_item(sequence, position, 1 + (size_t)rank), numbers);
  }
  if (!(numbers[TL_RT_ITEM_FORM] & TL_RT_NEW_AXIS)) return piece;
  memmove(shape + axis + 1, shape + axis, (size_t)(piece.type.rank++ - axis) * sizeof *shape);
  shape[axis] = 1;
  return piece;
}

TL_RT bool tl_rt_concat_from_sequence(tl_rt_run *run, const tl_rt_slot *in, tl_rt_slot *out,
                                      const int64_t *numbers, const char *place) {
  int64_t length = in[1].number, form = numbers[TL_RT_ITEM_FORM];
  int axis = (int)numbers[TL_RT_ITEM_AXIS];
  if (!length && !(form & TL_RT_MAY_BE_EMPTY))
    return tl_rt_fail_at(run, TL_MODEL_BAD_INPUT, place, "the sequence is empty", NULL, 0);
  tl_model_tensor whole = tl_rt_piece(in, length - 1, numbers).type;
  whole.shape[axis] = 0;
  for (int64_t i = 0; i < length; i++) {
    tl_model_tensor piece = tl_rt_piece(in, i, numbers).type;
    piece.shape[axis] = whole.shape[axis] = tl_checked_add(whole.shape[axis], piece.shape[axis]);
    if (!memcmp(piece.shape, whole.shape, (size_t)whole.rank * sizeof *whole.shape)) continue;
    return tl_rt_fail_at(run, TL_MODEL_BAD_INPUT, place,
                         "a tensor's shape does not fit the last one's", "position", i);
  }
  if (!tl_rt_new_value(run, out, &whole, place)) return false;
  char *next = out->data;
  for (int64_t i = 0; tl_rt_bytes_of(&whole) && i < length; i++) {
    tl_model_value piece = tl_rt_piece(in, form & TL_RT_LAST_FIRST ? length - 1 - i : i, numbers);
    size_t bytes = tl_rt_bytes_from(&piece.type, axis);
    tl_rt_copy_rows(next, tl_rt_bytes_from(&whole, axis), piece.data, bytes,
                    tl_rt_count_of(&whole, 0, axis), bytes);
    next += bytes;
  }
  return true;
}

TL_RT bool tl_rt_any_rank(tl_rt_run *run, const tl_rt_slot *in, tl_rt_slot *out,
                          const int64_t *numbers, const char *place) {
  for (int64_t axis = 0; axis < numbers[TL_RT_ITEM_FORM]; axis++) out[1 + axis] = tl_rt_number(-1);
  return tl_rt_copy_tensor(run, tl_rt_item_value(in, numbers), out, place);
}
