#include "scatter.h"

#define TL_RT_BAD_POSITION "an index is out of range"

static void tl_rt_update(const tl_rt_operands *operands, int64_t at, int64_t source) {
  const tl_model_value *out = operands->outputs, *updates = &operands->inputs[2];
  int64_t kind = operands->numbers[0];
  int is_real = tl_rt_is_real(out->type.element_type);
  if (kind == TL_RT_REPLACE) {
    tl_rt_copy_element(out, at, updates, source);
  } else if (kind >= TL_RT_UPDATE_MAX) {
    uint64_t old = tl_rt_key_at(out, at), given = tl_rt_key_at(updates, source);
    int has_nan = is_real && (old == UINT64_MAX || given == UINT64_MAX);
    if (kind == TL_RT_UPDATE_MAX || has_nan ? given > old : given < old)
      tl_rt_copy_element(out, at, updates, source);
  } else if (is_real) {
    double old = tl_rt_real_at(out, at), given = tl_rt_real_at(updates, source);
    tl_rt_set_real(out, at, kind == TL_RT_UPDATE_ADD ? old + given : old * given);
  } else {
    uint64_t old = tl_rt_bits_at(out, at), given = tl_rt_bits_at(updates, source);
    tl_rt_set_bits(out, at, kind == TL_RT_UPDATE_ADD ? old + given : old * given);
  }
}

/* Returns whether there is an output to update. */
static int tl_rt_begin_scatter(const tl_rt_operands *operands) {
  tl_model_value *out = operands->outputs;
  tl_rt_copy_shape(out, operands->inputs);
  size_t bytes = (size_t)tl_rt_bytes_of(&out->type);
  if (out->data && bytes) memcpy(out->data, operands->inputs->data, bytes);
  return out->data != NULL;
}

/* Negative if it is out of range. */
static int64_t tl_rt_position_on(const tl_model_value *positions, int64_t at, int64_t size) {
  int64_t position = tl_rt_element(positions->data, positions->type.element_type, at);
  return position >= size ? -1 : position < 0 ? position + size : position;
}

TL_RT const char *tl_rt_scatter_elements(const tl_rt_operands *operands) {
  if (!tl_rt_begin_scatter(operands)) return NULL;
  const tl_model_value *positions = &operands->inputs[1];
  const int64_t *shape = operands->inputs->type.shape;
  int rank = positions->type.rank, scattered = (int)operands->numbers[1];
  tl_model_tensor counter = {0};
  for (int64_t i = 0, total = tl_rt_count_of(&positions->type, 0, rank); i < total; i++) {
    int64_t position = tl_rt_position_on(positions, i, shape[scattered]), at = 0;
    if (position < 0) return TL_RT_BAD_POSITION;
    for (int axis = 0; axis < rank; axis++)
      at = at * shape[axis] + (axis == scattered ? position : counter.shape[axis]);
    tl_rt_update(operands, at, i);
    for (int axis = rank - 1; axis >= 0 && ++counter.shape[axis] == positions->type.shape[axis];
         axis--) {
      counter.shape[axis] = 0;
    }
  }
  return NULL;
}

TL_RT const char *tl_rt_scatter_nd(const tl_rt_operands *operands) {
  if (!tl_rt_begin_scatter(operands)) return NULL;
  const tl_model_value *positions = &operands->inputs[1], *out = operands->outputs;
  int listed = positions->type.rank - 1, depth = (int)positions->type.shape[listed];
  int64_t slice = tl_rt_count_of(&out->type, depth, out->type.rank);
  if (!slice) return NULL;
  for (int64_t row = 0, rows = tl_rt_count_of(&positions->type, 0, listed); row < rows; row++) {
    int64_t at = 0;
    for (int axis = 0; axis < depth; axis++) {
      int64_t position = tl_rt_position_on(positions, row * depth + axis, out->type.shape[axis]);
      if (position < 0) return TL_RT_BAD_POSITION;
      at = at * out->type.shape[axis] + position;
    }
    if (operands->numbers[0] == TL_RT_REPLACE) {
      memcpy(tl_rt_address(out, at * slice), tl_rt_address(&operands->inputs[2], row * slice),
             (size_t)slice * tl_rt_element_size(out->type.element_type));
    } else {
      for (int64_t i = 0; i < slice; i++) tl_rt_update(operands, at * slice + i, row * slice + i);
    }
  }
  return NULL;
}
