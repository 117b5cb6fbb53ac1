/* Operators that are defined by a C routine, which the interpreter and generated code both call. */
#ifndef TL_RT_ROUTINE_H
#define TL_RT_ROUTINE_H

#include "index.h"
#include "kernel.h"
#include "model.h"

typedef struct {
  int64_t bytes;
  void *data;
  const tl_rt_machine *machine; /* for its threads; it need have no scratch memory */
} tl_rt_working_memory;

typedef struct {
  const tl_model_value *inputs; /* one that was left out has the element type 0 */
  size_t input_count;
  tl_model_value *outputs; /* with their element types and ranks */
  size_t output_count;
  const int64_t *numbers;        /* what the operator's row makes of its attributes */
  tl_rt_working_memory *working; /* set by tl_rt_run_routine */
} tl_rt_operands;

/* It is called twice: to set the shapes, while the outputs have no `data`, and then to fill them.
 * It returns NULL, or else why it cannot. */
typedef const char *tl_rt_routine(const tl_rt_operands *operands);

/* Working memory, of one size in all calls. It is NULL at first, and then the routine is called
 * once more to set the shapes. */
static inline void *tl_rt_scratch(const tl_rt_operands *operands, int64_t count, size_t size) {
  operands->working->bytes = tl_checked_mul(count ? count : 1, (int64_t)size);
  return operands->working->data;
}

/* Of ONNX's element types. */
static inline size_t tl_rt_element_size(int type) {
  static const unsigned char sizes[] = {0, 4, 1, 1, 2, 2, 4, 8, 0, 1, 2, 8, 4, 8, 0, 0, 2};
  return sizes[type];
}
static inline int tl_rt_is_real(int type) {
  return type == 1 || type == 10 || type == 11 || type == 16;
}

/* An element of a tensor of integers or bools, as an int: within +-INT64_MAX. It is read by its
 * bytes, little-endian, since the interpreter's tensors may lie at any address. */
static inline int64_t tl_rt_element(const void *data, int type, int64_t position) {
  size_t size = tl_rt_element_size(type);
  const unsigned char *bytes = (const unsigned char *)data + (size_t)position * size;
  int is_negative = (type == 3 || (type >= 5 && type <= 7)) && bytes[size - 1] > INT8_MAX;
  uint64_t bits = is_negative ? UINT64_MAX : 0;
  for (size_t i = size; i--;) bits = bits << 8 | bytes[i];
  if (is_negative) return tl_index_max(-(int64_t)~bits - 1, -INT64_MAX);
  return bits > INT64_MAX ? INT64_MAX : (int64_t)bits;
}

/* The product of the sizes from axis `first` to before `end`, or TL_INVALID. */
static inline int64_t tl_rt_count_of(const tl_model_tensor *type, int first, int end) {
  int64_t count = 1;
  for (int axis = first; axis < end; axis++) {
    if (!type->shape[axis]) return 0;
    count = tl_checked_mul(count, type->shape[axis]);
  }
  return count;
}
static inline int64_t tl_rt_bytes_of(const tl_model_tensor *type) {
  return tl_checked_mul(tl_rt_count_of(type, 0, type->rank),
                        (int64_t)tl_rt_element_size(type->element_type));
}

#endif
