#include "selection.h"

#include <string.h>

/* By its bits, little-endian, so that one loop serves every type. A real's sign does not count. */
static int tl_rt_is_zero(const tl_model_value *tensor, int64_t position) {
  size_t size = tl_rt_element_size(tensor->type.element_type);
  const unsigned char *bytes = (const unsigned char *)tensor->data + (size_t)position * size;
  unsigned bits = bytes[size - 1] & (tl_rt_is_real(tensor->type.element_type) ? 0x7fU : 0xffU);
  for (size_t i = 0; i + 1 < size; i++) bits |= bytes[i];
  return !bits;
}

static int64_t tl_rt_count_non_zero(const tl_model_value *tensor, int64_t end) {
  int64_t count = 0;
  for (int64_t i = 0; i < end; i++) count += !tl_rt_is_zero(tensor, i);
  return count;
}

TL_RT const char *tl_rt_non_zero(const tl_rt_operands *operands) {
  const tl_model_value *in = operands->inputs;
  tl_model_value *out = operands->outputs;
  int64_t total = tl_rt_count_of(&in->type, 0, in->type.rank), *positions = out->data;
  if (!positions) {
    out->type.shape[0] = in->type.rank;
    out->type.shape[1] = tl_rt_count_non_zero(in, total);
    return NULL;
  }
  for (int64_t i = 0, found = 0; i < total; i++) {
    if (tl_rt_is_zero(in, i)) continue;
    for (int64_t axis = in->type.rank, rest = i; axis--; rest /= in->type.shape[axis]) {
      positions[axis * out->type.shape[1] + found] = rest % in->type.shape[axis];
    }
    found++;
  }
  return NULL;
}

TL_RT const char *tl_rt_compress(const tl_rt_operands *operands) {
  const tl_model_value *in = operands->inputs, *keep = in + 1;
  tl_model_value *out = operands->outputs;
  int axis = (int)operands->numbers[0];
  int first = axis < 0 ? 0 : axis, end = axis < 0 ? in->type.rank : axis + 1;
  int64_t size = tl_rt_count_of(&in->type, first, end);
  int64_t judged = tl_index_min(size, keep->type.shape[0]);
  if (!out->data) {
    memcpy(out->type.shape, in->type.shape, sizeof out->type.shape);
    out->type.shape[first] = tl_rt_count_non_zero(keep, judged);
    return NULL;
  }
  if (!tl_rt_bytes_of(&out->type)) return NULL;
  size_t slice = (size_t)tl_rt_count_of(&in->type, end, in->type.rank) *
                 tl_rt_element_size(in->type.element_type);
  char *next = out->data;
  for (int64_t outer = 0, outers = tl_rt_count_of(&in->type, 0, first); outer < outers; outer++) {
    for (int64_t i = 0; i < judged; i++) {
      if (tl_rt_is_zero(keep, i)) continue;
      memcpy(next, (const char *)in->data + (size_t)(outer * size + i) * slice, slice);
      next += slice;
    }
  }
  return NULL;
}
