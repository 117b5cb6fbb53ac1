/* Dense arrays, as they enter and leave a model. */
#ifndef TENLO_TENSOR_H
#define TENLO_TENSOR_H

#include "tenlo/context.h"

#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Element types, under the numbers that ONNX gives them. */
typedef enum {
  TL_F32 = 1,
  TL_U8 = 2,
  TL_I8 = 3,
  TL_U16 = 4,
  TL_I16 = 5,
  TL_I32 = 6,
  TL_I64 = 7,
  TL_BOOL = 9, /* one byte, 0 or 1 */
  TL_F16 = 10,
  TL_F64 = 11,
  TL_U32 = 12,
  TL_U64 = 13,
  TL_BF16 = 16
} tl_dtype;

/* Row-major, in the machine's byte order, at any alignment. It owns neither array. */
typedef struct {
  tl_dtype dtype;
  int rank;
  const int64_t *shape;
  const void *data;
} tl_tensor;

#ifdef __cplusplus
}
#endif
#endif
