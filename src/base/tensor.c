#include "base/tensor.h"

#include "runtime/scalar.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "mapped weights are little-endian");

static const tl_dtype_info dtypes[] = {
    [TL_F16] = {"f16", 2, TL_REAL, "uint16_t", "float"},
    [TL_BF16] = {"bf16", 2, TL_REAL, "uint16_t", "float"},
    [TL_F32] = {"f32", 4, TL_REAL, "float", "float"},
    [TL_F64] = {"f64", 8, TL_REAL, "double", "double"},
    [TL_I8] = {"i8", 1, TL_SIGNED, "int8_t", "int8_t"},
    [TL_I16] = {"i16", 2, TL_SIGNED, "int16_t", "int16_t"},
    [TL_I32] = {"i32", 4, TL_SIGNED, "int32_t", "int32_t"},
    [TL_I64] = {"i64", 8, TL_SIGNED, "int64_t", "int64_t"},
    [TL_U8] = {"u8", 1, TL_UNSIGNED, "uint8_t", "uint8_t"},
    [TL_U16] = {"u16", 2, TL_UNSIGNED, "uint16_t", "uint16_t"},
    [TL_U32] = {"u32", 4, TL_UNSIGNED, "uint32_t", "uint32_t"},
    [TL_U64] = {"u64", 8, TL_UNSIGNED, "uint64_t", "uint64_t"},
    [TL_BOOL] = {"bool", 1, TL_UNSIGNED, "uint8_t", "bool"},
};

const tl_dtype_info *tl_dtype_of(int64_t dtype) {
  bool listed = dtype >= 0 && dtype < (int64_t)TL_COUNT(dtypes) && dtypes[dtype].name;
  return listed ? &dtypes[dtype] : NULL;
}

typedef union {
  uint64_t bits;
  float single;
  double wide;
} stored;

/* Each size is a constant, so that the copy is one move. */
static void copy_element(void *to, const void *from, size_t size) {
  switch (size) {
  case 1: memcpy(to, from, 1); break;
  case 2: memcpy(to, from, 2); break;
  case 4: memcpy(to, from, 4); break;
  default: memcpy(to, from, 8); break;
  }
}

tl_number tl_load_number(tl_dtype dtype, const void *data, int64_t index) {
  stored element = {0};
  size_t size = dtypes[dtype].size;
  copy_element(&element, (const char *)data + (size_t)index * size, size);
  switch (dtype) {
  case TL_F16: return (tl_number){.real = tl_unpack_f16((uint16_t)element.bits)};
  case TL_BF16: return (tl_number){.real = tl_unpack_bf16((uint16_t)element.bits)};
  case TL_F32: return (tl_number){.real = element.single};
  default: return tl_fit_number(dtype, (tl_number){.natural = element.bits});
  }
}

void tl_store_number(tl_dtype dtype, void *data, int64_t index, tl_number number) {
  stored element = {number.natural};
  if (dtype == TL_F16) element.bits = tl_pack_f16((float)number.real);
  if (dtype == TL_BF16) element.bits = tl_pack_bf16((float)number.real);
  if (dtype == TL_F32) element.single = (float)number.real;
  size_t size = dtypes[dtype].size;
  copy_element((char *)data + (size_t)index * size, &element, size);
}

tl_number tl_fit_number(tl_dtype dtype, tl_number number) {
  switch (dtype) {
  case TL_F16: return (tl_number){.real = tl_round_f16(number.real)};
  case TL_BF16: return (tl_number){.real = tl_round_bf16(number.real)};
  case TL_F32: return (tl_number){.real = (float)number.real};
  case TL_BOOL: return (tl_number){.natural = number.natural != 0};
  default: break;
  }
  size_t spare = 64 - 8 * dtypes[dtype].size;
  number.natural <<= spare;
  if (dtypes[dtype].number_class == TL_SIGNED)
    return (tl_number){.integer = number.integer >> spare};
  return (tl_number){.natural = number.natural >> spare};
}

tl_number tl_cast_number(tl_dtype from, tl_dtype to, tl_number number) {
  bool is_signed = dtypes[from].number_class == TL_SIGNED;
  if (tl_is_real(from) && !tl_is_real(to)) {
    number.natural = to == TL_BOOL ? number.real != 0 : tl_real_to_bits(number.real);
  } else if (!tl_is_real(from) && to == TL_F32) { /* through a double it would round twice */
    number.real = is_signed ? (float)number.integer : (float)number.natural;
  } else if (!tl_is_real(from) && tl_is_real(to)) {
    number.real = is_signed ? (double)number.integer : (double)number.natural;
  }
  return tl_fit_number(to, number);
}

tl_number tl_highest_number(tl_dtype dtype) {
  if (tl_is_real(dtype)) return (tl_number){.real = INFINITY};
  size_t spare = 64 - 8 * dtypes[dtype].size + (dtypes[dtype].number_class == TL_SIGNED);
  return tl_fit_number(dtype, (tl_number){.natural = UINT64_MAX >> spare});
}

tl_number tl_lowest_number(tl_dtype dtype) {
  if (tl_is_real(dtype)) return (tl_number){.real = -INFINITY};
  if (dtypes[dtype].number_class == TL_UNSIGNED) return (tl_number){.natural = 0};
  return (tl_number){.integer = -tl_highest_number(dtype).integer - 1};
}

static void print_real(tl_text *text, tl_dtype dtype, double value) {
  if (!isfinite(value)) {
    tl_text_add(text, isnan(value) ? "nan" : value < 0 ? "-inf" : "inf");
    return;
  }
  char digits[40];
  for (int precision = 1; precision <= 17; precision++) {
    snprintf(digits, sizeof digits, "%.*g", precision, value);
    double read = strtod(digits, NULL);
    if (tl_fit_number(dtype, (tl_number){.real = read}).real != value) continue;
    if (strstr(digits, "e+") && fabs(read) < 1e15) snprintf(digits, sizeof digits, "%.0f", read);
    break;
  }
  /* The application may have chosen a locale with a decimal comma. */
  char *comma = strchr(digits, ',');
  if (comma) *comma = '.';
  tl_text_format(text, "%s%s", digits, strpbrk(digits, ".e") ? "" : ".0");
}

void tl_print_number(tl_text *text, tl_dtype dtype, tl_number number) {
  if (dtype == TL_BOOL) {
    tl_text_add(text, number.natural ? "true" : "false");
  } else if (tl_is_real(dtype)) {
    print_real(text, dtype, number.real);
  } else if (dtypes[dtype].number_class == TL_SIGNED) {
    tl_text_format(text, "%" PRId64, number.integer);
  } else {
    tl_text_format(text, "%" PRIu64, number.natural);
  }
}

static void print_axis(tl_text *text, const tl_tensor *tensor, int axis, int64_t *next) {
  if (axis == tensor->rank) {
    tl_print_number(text, tensor->dtype, tl_load_number(tensor->dtype, tensor->data, (*next)++));
    return;
  }
  tl_text_add(text, "[");
  for (int64_t i = 0; i < tensor->shape[axis]; i++) {
    if (i) tl_text_add(text, ", ");
    print_axis(text, tensor, axis + 1, next);
  }
  tl_text_add(text, "]");
}

void tl_print_tensor(tl_text *text, const tl_tensor *tensor) {
  int64_t next = 0;
  print_axis(text, tensor, 0, &next);
}

bool tl_checked_size(tl_dtype dtype, int rank, const int64_t *shape, size_t *out_bytes) {
  int64_t bytes = (int64_t)dtypes[dtype].size;
  bool empty = false;
  for (int axis = 0; axis < rank; axis++) {
    empty |= shape[axis] == 0;
    /* An empty tensor's other extents are multiplied too, since its strides are made of them. */
    if (shape[axis] < 0 || (shape[axis] && __builtin_mul_overflow(bytes, shape[axis], &bytes))) {
      return false;
    }
  }
  *out_bytes = empty ? 0 : (size_t)bytes;
  return true;
}

int64_t tl_element_count(const tl_tensor *tensor) {
  int64_t count = 1;
  for (int axis = 0; axis < tensor->rank; axis++) count *= tensor->shape[axis];
  return count;
}

size_t tl_byte_count(const tl_tensor *tensor) {
  return (size_t)tl_element_count(tensor) * dtypes[tensor->dtype].size;
}
