/* The compiler's half of the kernels: which one to call, how its weights are laid out and how much
 * scratch memory it needs. None of it depends on the target, or goes into generated code. */
#ifndef TL_RT_PACK_H
#define TL_RT_PACK_H

#include "conv.h"

#include <stdbool.h>

/* Sources are float32 at any alignment, with strides in elements. Sizes are in bytes. A packer
 * writes all of `out`, which is aligned to 64. Scratch is per thread, and a multiple of 64. It is
 * enough for any extents up to those given, for which INT64_MAX is no bound. */

size_t tl_rt_gemm_packed_size(int64_t k, int64_t n);
void tl_rt_gemm_pack(const void *b, int64_t k, int64_t n, int64_t row_stride, int64_t column_stride,
                     float *out);
size_t tl_rt_gemm_scratch(int64_t m, int64_t k, bool packed);

typedef enum { TL_RT_DIRECT, TL_RT_WINOGRAD, TL_RT_DEPTHWISE, TL_RT_NARROW } tl_rt_conv_method;

/* `exact` rules out methods that round differently from a plain sum of products. */
tl_rt_conv_method tl_rt_conv_choose(const tl_rt_filter *filter, bool exact);
size_t tl_rt_conv_packed_size(tl_rt_conv_method method, const tl_rt_filter *filter);
/* `weights` is dense [out_channels, in_channels / groups, size[0], size[1]], as in ONNX. */
void tl_rt_conv_pack(tl_rt_conv_method method, const tl_rt_filter *filter, const void *weights,
                     float *out);
/* `pixels` are those of the output, in all images. */
size_t tl_rt_conv_scratch(tl_rt_conv_method method, const tl_rt_filter *filter, int64_t pixels);

/* Element i of a filter's dense [in_channels / groups, size[0], size[1]] for output j is at
 * `data[i * row_stride + j * column_stride]`. `shift` is 128 if they are unsigned, and else 0. */
typedef struct {
  const uint8_t *data;
  int64_t row_stride, column_stride, shift;
} tl_rt_byte_weights;

/* Weights of one sign that add up to no more than this keep a sum of products within 16 bits. */
enum { TL_RT_SHORT_WEIGHT = INT16_MAX / UINT8_MAX };

size_t tl_rt_bytes_packed_size(const tl_rt_filter *filter);
void tl_rt_bytes_pack(const tl_rt_filter *filter, const tl_rt_byte_weights *weights, void *out);
size_t tl_rt_bytes_scratch(const tl_rt_filter *filter, int64_t pixels);

size_t tl_rt_attention_scratch(int64_t queries, int64_t keys, int64_t key_size, int64_t value_size);

#endif
