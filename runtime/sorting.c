#include "sorting.h"

typedef struct {
  uint64_t key;
  int64_t position;
} tl_rt_ranked;

static int tl_rt_compare_ranked(const tl_rt_ranked *a, const tl_rt_ranked *b) {
  if (a->key != b->key) return a->key < b->key ? -1 : 1;
  return (a->position > b->position) - (a->position < b->position);
}

/* The heap has the last of its items on top. Puts `item` at or below `at`. */
static void tl_rt_sink(tl_rt_ranked *heap, int64_t count, int64_t at, tl_rt_ranked item) {
  for (int64_t child; (child = 2 * at + 1) < count; at = child) {
    child += child + 1 < count && tl_rt_compare_ranked(&heap[child], &heap[child + 1]) < 0;
    if (tl_rt_compare_ranked(&heap[child], &item) < 0) break;
    heap[at] = heap[child];
  }
  heap[at] = item;
}

/* Puts the first `wanted` of the items in order at their start, and loses the others. */
static void tl_rt_sort(tl_rt_ranked *items, int64_t count, int64_t wanted) {
  if (!wanted) return;
  for (int64_t i = wanted / 2; i--;) tl_rt_sink(items, wanted, i, items[i]);
  for (int64_t i = wanted; i < count; i++) {
    if (tl_rt_compare_ranked(&items[i], items) < 0) tl_rt_sink(items, wanted, 0, items[i]);
  }
  for (int64_t end = wanted; --end;) {
    tl_rt_ranked last = items[end];
    items[end] = items[0];
    tl_rt_sink(items, end, 0, last);
  }
}

TL_RT const char *tl_rt_top_k(const tl_rt_operands *operands) {
  const tl_model_value *in = operands->inputs;
  tl_model_value *out = operands->outputs;
  int axis = (int)operands->numbers[0];
  int64_t k = operands->numbers[2];
  if (operands->input_count > 1) k = tl_rt_element(in[1].data, in[1].type.element_type, 0);
  tl_rt_lines lines = tl_rt_lines_of(in, axis), kept = {lines.count, k, lines.step};
  tl_rt_ranked *items = tl_rt_scratch(operands, lines.count ? lines.size : 0, sizeof *items);
  for (int i = 0; i < 2; i++) {
    tl_rt_copy_shape(&out[i], in);
    out[i].type.shape[axis] = k;
  }
  uint64_t flip = operands->numbers[1] ? UINT64_MAX : 0;
  for (int64_t line = 0; out->data && line < lines.count; line++) {
    int64_t from = tl_rt_line_start(lines, line), to = tl_rt_line_start(kept, line);
    for (int64_t i = 0; i < lines.size; i++)
      items[i] = (tl_rt_ranked){tl_rt_key_at(in, from + i * lines.step) ^ flip, i};
    tl_rt_sort(items, lines.size, k);
    for (int64_t i = 0; i < k; i++, to += lines.step) {
      tl_rt_copy_element(out, to, in, from + items[i].position * lines.step);
      ((int64_t *)out[1].data)[to] = items[i].position;
    }
  }
  return NULL;
}

/* Non-maximum suppression. */

static void tl_rt_box_side(const float *box, int side, int64_t centred, float *out_ends) {
  out_ends[0] = centred ? box[side] - box[side + 2] / 2 : fminf(box[side], box[side + 2]);
  out_ends[1] = centred ? box[side] + box[side + 2] / 2 : fmaxf(box[side], box[side + 2]);
}

static int tl_rt_boxes_overlap(const float *a, const float *b, int64_t centred, float threshold) {
  float shared = 1, a_area = 1, b_area = 1;
  for (int side = 0; side < 2; side++) {
    float a_ends[2], b_ends[2];
    tl_rt_box_side(a, side, centred, a_ends);
    tl_rt_box_side(b, side, centred, b_ends);
    float length = fminf(a_ends[1], b_ends[1]) - fmaxf(a_ends[0], b_ends[0]);
    if (length <= 0) return 0;
    shared *= length;
    a_area *= a_ends[1] - a_ends[0];
    b_area *= b_ends[1] - b_ends[0];
  }
  return shared / (a_area + b_area - shared) > threshold;
}

static const tl_model_value *tl_rt_scalar_input(const tl_rt_operands *operands, size_t input) {
  const tl_model_value *value = tl_rt_given(operands, input);
  return value && tl_rt_count_of(&value->type, 0, value->type.rank) ? value : NULL;
}

/* Leaves the boxes that one class of one image keeps at the start of `items`, and counts them. */
static int64_t tl_rt_suppress_line(const tl_rt_operands *operands, int64_t line,
                                   tl_rt_ranked *items) {
  const tl_model_value *scores = &operands->inputs[1], *most = tl_rt_scalar_input(operands, 2);
  const tl_model_value *overlap = tl_rt_scalar_input(operands, 3),
                       *least = tl_rt_scalar_input(operands, 4);
  int64_t size = scores->type.shape[2], count = 0, kept = 0;
  int64_t limit = most ? tl_rt_element(most->data, most->type.element_type, 0) : 0;
  float threshold = overlap ? (float)tl_rt_real_at(overlap, 0) : 0;
  for (int64_t i = 0, at = line * size; i < size; i++, at++) {
    if (least && !(tl_rt_real_at(scores, at) > tl_rt_real_at(least, 0))) continue;
    items[count++] = (tl_rt_ranked){~tl_rt_key_at(scores, at), i};
  }
  tl_rt_sort(items, count, count);
  const float *boxes =
      (const float *)operands->inputs->data + line / scores->type.shape[1] * size * 4;
  for (int64_t i = 0; i < count && kept < limit; i++) {
    const float *box = boxes + 4 * items[i].position;
    int64_t j = 0;
    while (j < kept && !tl_rt_boxes_overlap(box, boxes + 4 * items[j].position,
                                            operands->numbers[0], threshold))
      j++;
    if (j == kept) items[kept++] = items[i];
  }
  return kept;
}

TL_RT const char *tl_rt_suppress(const tl_rt_operands *operands) {
  tl_model_value *out = operands->outputs;
  const tl_model_value *scores = &operands->inputs[1];
  tl_rt_lines lines = tl_rt_lines_of(scores, 2);
  tl_rt_ranked *items = tl_rt_scratch(operands, lines.count ? lines.size : 0, sizeof *items);
  if (!items) return NULL;
  int64_t total = 0, classes = scores->type.shape[1], *rows = out->data;
  for (int64_t line = 0; line < lines.count; line++) {
    int64_t kept = tl_rt_suppress_line(operands, line, items);
    for (int64_t i = 0; rows && i < kept; i++) {
      memcpy(rows + 3 * (total + i), (int64_t[]){line / classes, line % classes, items[i].position},
             3 * sizeof *rows);
    }
    total += kept;
  }
  out->type.shape[0] = total;
  out->type.shape[1] = 3;
  return NULL;
}

/* Unique. Slice i of the input is element i of each of its lines. */

static int64_t tl_rt_slice_element(tl_rt_lines lines, int64_t slice, int64_t line) {
  return tl_rt_line_start(lines, line) + slice * lines.step;
}

/* Sorts the slices by one element after another, from the last, and keeps the order of equals.
 * Afterwards `order` lists them, with each key 1 where a slice differs from the one before. */
static void tl_rt_sort_slices(const tl_model_value *in, tl_rt_lines lines, tl_rt_ranked *order,
                              tl_rt_ranked *spare) {
  for (int64_t i = 0; i < lines.size; i++) order[i] = (tl_rt_ranked){i == 0, i};
  for (int64_t line = lines.count; line--;) {
    for (int64_t i = 0; i < lines.size; i++) {
      spare[i] =
          (tl_rt_ranked){tl_rt_key_at(in, tl_rt_slice_element(lines, order[i].position, line)), i};
    }
    tl_rt_sort(spare, lines.size, lines.size);
    for (int64_t i = 0; i < lines.size; i++) spare[i].position = order[spare[i].position].position;
    for (int64_t i = 0; i < lines.size; i++) order[i].position = spare[i].position;
  }
  for (int64_t line = 0; line < lines.count; line++) {
    for (int64_t i = 1; i < lines.size; i++) {
      order[i].key |= tl_rt_key_at(in, tl_rt_slice_element(lines, order[i].position, line)) !=
                      tl_rt_key_at(in, tl_rt_slice_element(lines, order[i - 1].position, line));
    }
  }
}

static void tl_rt_set_if_asked(const tl_rt_operands *operands, size_t output, int64_t at,
                               int64_t number) {
  if (output < operands->output_count) ((int64_t *)operands->outputs[output].data)[at] = number;
}

TL_RT const char *tl_rt_unique(const tl_rt_operands *operands) {
  const tl_model_value *in = operands->inputs;
  tl_model_value *out = operands->outputs;
  int axis = (int)operands->numbers[0];
  tl_rt_lines lines = axis < 0 ? (tl_rt_lines){1, tl_rt_count_of(&in->type, 0, in->type.rank), 1}
                               : tl_rt_lines_of(in, axis);
  tl_rt_ranked *order = tl_rt_scratch(operands, lines.size, 2 * sizeof *order);
  if (!order) return NULL;
  tl_rt_ranked *runs = order + lines.size;
  tl_rt_sort_slices(in, lines, order, runs);
  int64_t count = 0;
  for (int64_t i = 0; i < lines.size; i++) {
    if (order[i].key) runs[count++] = (tl_rt_ranked){(uint64_t)order[i].position, i};
  }
  if (!operands->numbers[1]) tl_rt_sort(runs, count, count);
  tl_rt_copy_shape(out, in);
  out->type.shape[axis < 0 ? 0 : axis] = count;
  for (size_t i = 1; i < operands->output_count; i++)
    out[i].type.shape[0] = i == 2 ? lines.size : count;
  tl_rt_lines kept = {lines.count, count, lines.step};
  for (int64_t run = 0; out->data && run < count; run++) {
    int64_t first = (int64_t)runs[run].key, next = runs[run].position;
    for (int64_t line = 0; line < lines.count; line++) {
      tl_rt_copy_element(out, tl_rt_slice_element(kept, run, line), in,
                         tl_rt_slice_element(lines, first, line));
    }
    do {
      tl_rt_set_if_asked(operands, 2, order[next++].position, run);
    } while (next < lines.size && !order[next].key);
    tl_rt_set_if_asked(operands, 1, run, first);
    tl_rt_set_if_asked(operands, 3, run, next - runs[run].position);
  }
  return NULL;
}
