/* Single elements of a tensor of any type, for routines. */
#ifndef TL_RT_ELEMENTS_H
#define TL_RT_ELEMENTS_H

#include "routine.h"
#include "scalar.h"

enum { TL_RT_F32 = 1, TL_RT_BOOL = 9, TL_RT_F16 = 10, TL_RT_F64 = 11 };

static inline char *tl_rt_address(const tl_model_value *tensor, int64_t position) {
  return (char *)tensor->data + (size_t)position * tl_rt_element_size(tensor->type.element_type);
}

static inline void tl_rt_copy_element(const tl_model_value *to, int64_t position,
                                      const tl_model_value *from, int64_t source) {
  memcpy(tl_rt_address(to, position), tl_rt_address(from, source),
         tl_rt_element_size(to->type.element_type));
}

static inline double tl_rt_real_at(const tl_model_value *tensor, int64_t position) {
  switch (tensor->type.element_type) {
  case TL_RT_F32: return ((const float *)tensor->data)[position];
  case TL_RT_F64: return ((const double *)tensor->data)[position];
  case TL_RT_F16: return tl_unpack_f16(((const uint16_t *)tensor->data)[position]);
  default: return tl_unpack_bf16(((const uint16_t *)tensor->data)[position]);
  }
}

static inline void tl_rt_set_real(const tl_model_value *tensor, int64_t position, double real) {
  switch (tensor->type.element_type) {
  case TL_RT_F32: ((float *)tensor->data)[position] = (float)real; break;
  case TL_RT_F64: ((double *)tensor->data)[position] = real; break;
  case TL_RT_F16: ((uint16_t *)tensor->data)[position] = tl_pack_f16(tl_round_f16(real)); break;
  default: ((uint16_t *)tensor->data)[position] = tl_pack_bf16(tl_round_bf16(real));
  }
}

/* Sums and products of integers wrap, so they need only the bits, which are little-endian. */
static inline uint64_t tl_rt_bits_at(const tl_model_value *tensor, int64_t position) {
  uint64_t bits = 0;
  memcpy(&bits, tl_rt_address(tensor, position), tl_rt_element_size(tensor->type.element_type));
  return bits;
}

static inline void tl_rt_set_bits(const tl_model_value *tensor, int64_t position, uint64_t bits) {
  if (tensor->type.element_type == TL_RT_BOOL) bits = bits != 0;
  memcpy(tl_rt_address(tensor, position), &bits, tl_rt_element_size(tensor->type.element_type));
}

/* Keys are in the order of their elements. The two zeros are equal, and NaN is the greatest. */
static inline uint64_t tl_rt_key_at(const tl_model_value *tensor, int64_t position) {
  const uint64_t sign = (uint64_t)1 << 63;
  int type = tensor->type.element_type;
  if (!tl_rt_is_real(type)) {
    int is_signed = type == 3 || (type >= 5 && type <= 7);
    uint64_t bits = tl_rt_bits_at(tensor, position) << (64 - 8 * tl_rt_element_size(type));
    return is_signed ? bits ^ sign : bits;
  }
  double real = tl_rt_real_at(tensor, position);
  if (isnan(real)) return UINT64_MAX;
  uint64_t bits;
  memcpy(&bits, &real, sizeof bits);
  return real < 0 ? ~bits : bits | sign;
}

static inline void tl_rt_copy_shape(tl_model_value *to, const tl_model_value *from) {
  memcpy(to->type.shape, from->type.shape, sizeof to->type.shape);
}

/* A tensor as lines along one axis, each of `size` elements that lie `step` apart. */
typedef struct {
  int64_t count, size, step;
} tl_rt_lines;

static inline tl_rt_lines tl_rt_lines_of(const tl_model_value *tensor, int axis) {
  const tl_model_tensor *type = &tensor->type;
  int64_t total = tl_rt_count_of(type, 0, type->rank), size = type->shape[axis];
  return (tl_rt_lines){total ? total / size : 0, size, tl_rt_count_of(type, axis + 1, type->rank)};
}

static inline int64_t tl_rt_line_start(tl_rt_lines lines, int64_t line) {
  return line / lines.step * lines.size * lines.step + line % lines.step;
}

/* NULL if it was left out. */
static inline const tl_model_value *tl_rt_given(const tl_rt_operands *operands, size_t input) {
  return input < operands->input_count && operands->inputs[input].type.element_type
             ? &operands->inputs[input]
             : NULL;
}

static inline float tl_rt_float_number(const tl_rt_operands *operands, int position) {
  float number;
  memcpy(&number, &operands->numbers[position], sizeof number);
  return number;
}

static inline void tl_rt_set_shape(tl_model_value *out, const int64_t *shape) {
  memcpy(out->type.shape, shape, (size_t)out->type.rank * sizeof *shape);
}

#endif
