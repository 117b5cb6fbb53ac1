/* Einsum, as a chain of matrix products from left to right. */
#include "ops/compose.h"

#include <string.h>

/* A label is a bit of a set. The axes of the ellipsis come first, and then the letters in order. */
enum { FIRST_LETTER = TL_MAX_RANK, LABEL_COUNT = FIRST_LETTER + 52 };
_Static_assert(LABEL_COUNT <= 64, "a set of labels must fit 64 bits");
typedef uint64_t label_set;

typedef struct {
  tl_value value;
  int rank;
  int labels[TL_MAX_RANK];
} term;

static label_set bit(int label) { return (label_set)1 << label; }

static label_set labels_of(const term *of) {
  label_set set = 0;
  for (int axis = 0; axis < of->rank; axis++) set |= bit(of->labels[axis]);
  return set;
}

static void add_label(tl_call *call, term *to, int label) {
  to->rank = tl_checked_rank(call, to->rank + 1);
  to->labels[to->rank - 1] = label;
}

static void add_labels(tl_call *call, term *to, label_set set) {
  for (; set; set &= set - 1) add_label(call, to, __builtin_ctzll(set));
}

/* Reading the equation. */

static int letter_label(char letter) {
  if (letter >= 'A' && letter <= 'Z') return FIRST_LETTER + letter - 'A';
  return letter >= 'a' && letter <= 'z' ? FIRST_LETTER + 26 + letter - 'a' : -1;
}

static const char *without_spaces(tl_call *call) {
  const tl_attr *given = tl_attr_of_kind(call, "equation", TL_ATTR_STRING);
  if (!given) tl_reject(call, "attribute 'equation' is missing");
  char *copy = tl_arena_string(&call->module->arena, given->strings[0], strlen(given->strings[0]));
  size_t length = 0;
  for (const char *at = copy; *at; at++) {
    if (*at != ' ') copy[length++] = *at;
  }
  copy[length] = 0;
  return copy;
}

/* Reads up to the next separator. An ellipsis stands for the last `spread` of its labels. */
static term read_term(tl_call *call, const char **text, int spread) {
  term read = {0};
  for (bool seen_ellipsis = false; **text && **text != ',' && **text != '-';) {
    if (!seen_ellipsis && !strncmp(*text, "...", 3)) {
      seen_ellipsis = true;
      for (int i = spread; i > 0; i--) add_label(call, &read, FIRST_LETTER - i);
      *text += 3;
    } else if (letter_label(**text) >= 0) {
      add_label(call, &read, letter_label(*(*text)++));
    } else {
      tl_reject(call, "a term of the equation may hold only letters and one ellipsis");
    }
  }
  return read;
}

static term read_input(tl_call *call, const char **text, size_t input) {
  const char *ahead = *text;
  int rank = tl_in(call, input)->rank;
  term read = read_term(call, text, rank - read_term(call, &ahead, 0).rank);
  if (read.rank != rank) tl_reject(call, "term %zu of the equation does not fit its input", input);
  bool is_last = input + 1 == tl_arg_count(call);
  if ((**text == ',') == is_last) tl_reject(call, "the equation must have one term for each input");
  *text += !is_last;
  read.value = tl_is_real(tl_in(call, input)->dtype) ? tl_emit_widened(call, input)
                                                     : tl_arg_value(call, input);
  return read;
}

static term read_output(tl_call *call, const char *text, const term *inputs) {
  label_set used = 0, repeated = 0, ellipsis = bit(FIRST_LETTER) - 1;
  for (size_t i = 0; i < tl_arg_count(call); i++) {
    for (int axis = 0; axis < inputs[i].rank; axis++) {
      repeated |= used & bit(inputs[i].labels[axis]);
      used |= bit(inputs[i].labels[axis]);
    }
  }
  term output = {0};
  if (!*text) {
    add_labels(call, &output, used & (ellipsis | ~repeated));
    return output;
  }
  if (strncmp(text, "->", 2) != 0) tl_reject(call, "the equation has a '-' without a '>'");
  text += 2;
  output = read_term(call, &text, __builtin_popcountll(used & ellipsis));
  if (*text || labels_of(&output) & ~used ||
      __builtin_popcountll(labels_of(&output)) != output.rank) {
    tl_reject(call, "the result must be one term, of distinct letters that the inputs have");
  }
  return output;
}

/* Computing. */

static int axis_of(const term *of, int label) {
  int axis = 0;
  while (of->labels[axis] != label) axis++;
  return axis;
}

static tl_expr size_of(const tl_call *call, const term *of, int label) {
  return tl_type_of(call->module, of->value)->dims[axis_of(of, label)];
}

/* Transposes a term so that it has the labels of `order`. */
static term arranged(tl_call *call, const term *given, term order) {
  int64_t perm[TL_MAX_RANK];
  bool moves = false;
  for (int axis = 0; axis < order.rank; axis++) {
    moves |= (perm[axis] = axis_of(given, order.labels[axis])) != axis;
  }
  order.value = moves ? tl_emit_transpose(call, given->value, perm) : given->value;
  return order;
}

/* Keeps the diagonal of two axes that have one label. */
static void take_diagonal(tl_call *call, term *of, int first, int second) {
  const tl_type *type = tl_type_of(call->module, of->value);
  tl_expr dims[TL_MAX_RANK];
  memcpy(dims, type->dims, (size_t)of->rank * sizeof *dims);
  tl_require_equal(call, dims[first], dims[second], "the sizes along a diagonal must be equal");
  dims[second] = tl_int(call->analyzer, 1);
  tl_value positions = tl_emit_positions(call, dims[first], of->rank - 1 - first);
  tl_value diagonal = tl_emit_along(call, TL_GatherElements, of->value,
                                    tl_emit_expand(call, positions, dims, of->rank), second);
  of->rank--;
  for (int axis = second; axis < of->rank; axis++) {
    dims[axis] = dims[axis + 1];
    of->labels[axis] = of->labels[axis + 1];
  }
  of->value = tl_emit_reshape(call, diagonal, dims, of->rank);
}

/* Leaves each label of `needed` once, and sums over the others. */
static term reduced(tl_call *call, term given, label_set needed) {
  for (int axis = given.rank - 1; axis > 0; axis--) {
    int first = axis_of(&given, given.labels[axis]);
    if (first != axis) take_diagonal(call, &given, first, axis);
  }
  term kept = {0};
  unsigned summed = 0;
  for (int axis = 0; axis < given.rank; axis++) {
    if (needed & bit(given.labels[axis])) {
      add_label(call, &kept, given.labels[axis]);
    } else {
      summed |= 1U << axis;
    }
  }
  kept.value = tl_emit_reduce(call, TL_ReduceSum, given.value, summed, false);
  return kept;
}

/* The labels of `set`, in the order that a term has them, which saves transposing it. */
static term in_order(tl_call *call, const term *like, label_set set) {
  term ordered = {0};
  for (int axis = 0; axis < like->rank; axis++) {
    if (set & bit(like->labels[axis])) add_label(call, &ordered, like->labels[axis]);
  }
  return ordered;
}

static term joined(tl_call *call, term batch, const term *rows, const term *columns) {
  for (int axis = 0; axis < rows->rank; axis++) add_label(call, &batch, rows->labels[axis]);
  for (int axis = 0; axis < columns->rank; axis++) add_label(call, &batch, columns->labels[axis]);
  return batch;
}

static tl_value as_matrices(tl_call *call, const term *given, const term *batch, const term *rows,
                            const term *columns) {
  tl_value value = arranged(call, given, joined(call, *batch, rows, columns)).value;
  const tl_expr *dims = tl_type_of(call->module, value)->dims;
  tl_expr shape[TL_MAX_RANK];
  int rank = tl_checked_rank(call, batch->rank + 2);
  memcpy(shape, dims, (size_t)batch->rank * sizeof *shape);
  shape[rank - 2] = tl_product(call->analyzer, dims + batch->rank, rows->rank);
  shape[rank - 1] = tl_product(call->analyzer, dims + batch->rank + rows->rank, columns->rank);
  return tl_emit_reshape(call, value, shape, rank);
}

/* The labels that a term sums over and that broadcast, because its size is 1 there. */
static label_set unit_labels(tl_call *call, const term *of, label_set summed) {
  label_set set = 0;
  for (int axis = 0; axis < of->rank; axis++) {
    if (tl_is_int(call->analyzer, size_of(call, of, of->labels[axis]), 1))
      set |= bit(of->labels[axis]);
  }
  return set & summed;
}

static term product(tl_call *call, term a, term b, label_set needed) {
  label_set summed = labels_of(&a) & labels_of(&b) & ~needed;
  summed &= ~(unit_labels(call, &a, summed) | unit_labels(call, &b, summed));
  a = reduced(call, a, needed | summed);
  b = reduced(call, b, needed | summed);
  label_set both = labels_of(&a) & labels_of(&b);
  term batch = in_order(call, &a, both & needed), inner = in_order(call, &a, summed);
  term rows = in_order(call, &a, ~both), columns = in_order(call, &b, ~both);
  for (int i = 0; i < inner.rank; i++) {
    tl_require_equal(call, size_of(call, &a, inner.labels[i]), size_of(call, &b, inner.labels[i]),
                     "the sizes that a letter sums over must be equal");
  }
  tl_value left = as_matrices(call, &a, &batch, &rows, &inner);
  tl_value right = as_matrices(call, &b, &batch, &inner, &columns);
  tl_value matrices = TL_EMIT(call, MatMul, left, right);
  term result = joined(call, batch, &rows, &columns);
  tl_expr dims[TL_MAX_RANK];
  for (int axis = 0; axis < result.rank; axis++) {
    dims[axis] = axis < batch.rank
                     ? tl_type_of(call->module, matrices)->dims[axis]
                     : size_of(call, axis < batch.rank + rows.rank ? &a : &b, result.labels[axis]);
  }
  result.value = tl_emit_reshape(call, matrices, dims, result.rank);
  return result;
}

void tl_einsum_composition(tl_call *call, tl_value *out_results) {
  tl_require_same_dtype(call, 0);
  size_t count = tl_arg_count(call);
  const char *text = without_spaces(call);
  term *inputs = TL_NEW(&call->module->arena, term, count);
  for (size_t i = 0; i < count; i++) inputs[i] = read_input(call, &text, i);
  term output = read_output(call, text, inputs);
  /* What the inputs after each one, and the result, still need. */
  label_set *needed = TL_NEW(&call->module->arena, label_set, count);
  needed[count - 1] = labels_of(&output);
  for (size_t i = count - 1; i > 0; i--) needed[i - 1] = needed[i] | labels_of(&inputs[i]);
  term result = reduced(call, inputs[0], needed[0]);
  for (size_t i = 1; i < count; i++) {
    result =
        product(call, result, reduced(call, inputs[i], needed[i] | labels_of(&result)), needed[i]);
  }
  out_results[0] = tl_emit_narrowed(call, arranged(call, &result, output).value);
}
