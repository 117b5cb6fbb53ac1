/* Element types, and reading and writing single elements of any type. */
#ifndef TL_BASE_TENSOR_H
#define TL_BASE_TENSOR_H

#include "base/text.h"
#include "tenlo/tensor.h"

enum { TL_MAX_RANK = 12 };

/* A bool counts as unsigned. */
typedef enum { TL_REAL, TL_SIGNED, TL_UNSIGNED } tl_number_class;

typedef struct {
  const char *name; /* "f32" */
  size_t size;
  tl_number_class number_class;
  const char *c_stored; /* the C type in memory */
  const char *c_value;  /* the C type while computing, which is float for the 16-bit reals */
} tl_dtype_info;

/* NULL if `dtype` is no element type of ours. */
const tl_dtype_info *tl_dtype_of(int64_t dtype);
static inline bool tl_is_real(tl_dtype dtype) {
  return tl_dtype_of(dtype)->number_class == TL_REAL;
}

/* One element, widened. Its type's class says which member holds it. */
typedef union {
  double real;
  int64_t integer;
  uint64_t natural;
} tl_number;

tl_number tl_load_number(tl_dtype dtype, const void *data, int64_t index);
/* `number` must be one that the type holds. */
void tl_store_number(tl_dtype dtype, void *data, int64_t index, tl_number number);
/* Rounds or wraps a number of the type's class to one that the type holds. */
tl_number tl_fit_number(tl_dtype dtype, tl_number number);
/* As ONNX's Cast. */
tl_number tl_cast_number(tl_dtype from, tl_dtype to, tl_number number);
/* The smallest and the largest value, which for a real type are infinite. */
tl_number tl_lowest_number(tl_dtype dtype);
tl_number tl_highest_number(tl_dtype dtype);

/* The shortest text that reads back as the same value: 3, 3.0, 1e-07, inf, nan, true. */
void tl_print_number(tl_text *text, tl_dtype dtype, tl_number number);
/* A scalar bare, and anything else as nested lists. */
void tl_print_tensor(tl_text *text, const tl_tensor *tensor);

/* False if an extent is negative, or the bytes would not fit 63 bits. */
bool tl_checked_size(tl_dtype dtype, int rank, const int64_t *shape, size_t *out_bytes);
/* These two take a tensor whose size has been checked. */
int64_t tl_element_count(const tl_tensor *tensor);
size_t tl_byte_count(const tl_tensor *tensor);

#endif
