/* Lays out weights as layout.h and conv_layout.h describe, and chooses between the convolutions. */
#include "pack.h"

#include "conv_layout.h"

#include <string.h>

/* Reads one row of a panel: `count` elements from `index` on, `stride` apart, and then zeros. */
static void tl_pack_row(const void *source, int64_t index, int64_t stride, int64_t count,
                        float *out) {
  const char *bytes = (const char *)source + index * (int64_t)sizeof(float);
  if (stride == 1 && count >= TL_RT_PANEL) {
    memcpy(out, bytes, TL_RT_PANEL * sizeof(float));
    return;
  }
  memset(out, 0, TL_RT_PANEL * sizeof(float));
  for (int64_t j = 0; j < tl_rt_min(count, TL_RT_PANEL); j++)
    memcpy(out + j, bytes + j * stride * (int64_t)sizeof(float), sizeof(float));
}

size_t tl_rt_gemm_packed_size(int64_t k, int64_t n) {
  return (size_t)k * (size_t)tl_rt_padded(n) * sizeof(float);
}

void tl_rt_gemm_pack(const void *b, int64_t k, int64_t n, int64_t row_stride, int64_t column_stride,
                     float *out) {
  /* A band of rows at a time, so that neither layout of the source thrashes the cache. */
  const int64_t band = 64;
  for (int64_t top = 0; top < k; top += band) {
    for (int64_t j = 0; j < n; j += TL_RT_PANEL) {
      for (int64_t i = top; i < tl_rt_min(top + band, k); i++) {
        tl_pack_row(b, i * row_stride + j * column_stride, column_stride, n - j,
                    out + j * k + i * TL_RT_PANEL);
      }
    }
  }
}

size_t tl_rt_gemm_scratch(int64_t m, int64_t k, bool packed) {
  return tl_rt_lay_out_gemm(m, k, packed).size;
}

static int64_t tl_pack_run_length(const tl_rt_filter *f) {
  return tl_rt_lay_out_windows(f, 0).span * f->in_channels;
}

/* Its runs must fill most of their vectors, and its windows pay for the sums across lanes. */
static bool tl_pack_is_narrow(const tl_rt_filter *f) {
  int64_t depth = f->size[0] * f->size[1] * f->in_channels;
  return f->groups == 1 && f->out_channels <= 6 &&
         tl_pack_run_length(f) >= 3 * f->out_channels + 6 && depth >= 16 * f->out_channels;
}

tl_rt_conv_method tl_rt_conv_choose(const tl_rt_filter *f, bool exact) {
  int64_t width = f->in_channels / f->groups;
  if (f->groups > 1 && f->in_channels == f->out_channels && width &&
      TL_RT_DEPTHWISE_WIDEST % width == 0) {
    return TL_RT_DEPTHWISE;
  }
  if (tl_pack_is_narrow(f)) return TL_RT_NARROW;
  bool is_square = f->size[0] == 3 && f->size[1] == 3;
  bool is_line = f->size[0] == 1 && (f->size[1] == 3 || f->size[1] == 5);
  /* With fewer channels the transforms cost more than they save. */
  bool winograd = !exact && f->groups == 1 && (is_square || is_line) &&
                  tl_rt_min(f->in_channels, f->out_channels) >= (is_line ? 192 : 16);
  for (int axis = 0; axis < 2; axis++)
    winograd = winograd && f->strides[axis] == 1 && f->dilations[axis] == 1;
  return winograd ? TL_RT_WINOGRAD : TL_RT_DIRECT;
}

size_t tl_rt_conv_packed_size(tl_rt_conv_method method, const tl_rt_filter *f) {
  int64_t taps = f->size[0] * f->size[1];
  if (method == TL_RT_DEPTHWISE)
    return tl_rt_gemm_packed_size(tl_rt_lay_out_depthwise(f).depth, f->out_channels);
  if (method == TL_RT_NARROW) {
    return tl_rt_gemm_packed_size(tl_rt_lay_out_windows(f, 0).runs * f->out_channels,
                                  tl_pack_run_length(f));
  }
  if (method == TL_RT_WINOGRAD) taps = tl_rt_lay_out_winograd(f, 0).points;
  return (size_t)f->groups *
         tl_rt_gemm_packed_size(taps * f->in_channels / f->groups, f->out_channels / f->groups);
}

static void tl_pack_direct(const tl_rt_filter *f, const void *weights, float *out) {
  int64_t taps = f->size[0] * f->size[1], channels = f->in_channels / f->groups;
  int64_t width = f->out_channels / f->groups, depth = taps * channels;
  for (int64_t group = 0; group < f->groups; group++) {
    for (int64_t j = 0; j < width; j += TL_RT_PANEL, out += depth * TL_RT_PANEL) {
      for (int64_t c = 0; c < channels; c++) {
        for (int64_t tap = 0; tap < taps; tap++) {
          tl_pack_row(weights, (group * width + j) * depth + c * taps + tap, depth, width - j,
                      out + (tap * channels + c) * TL_RT_PANEL);
        }
      }
    }
  }
}

static void tl_pack_narrow(const tl_rt_filter *f, const void *weights, float *out) {
  int64_t taps = f->size[0] * f->size[1], channels = f->in_channels, length = tl_pack_run_length(f);
  memset(out, 0, tl_rt_conv_packed_size(TL_RT_NARROW, f));
  for (int64_t i = 0; i < taps * channels; i++) {
    int64_t k = i / length * tl_rt_padded(length) + i % length;
    float *to = out + (k & -TL_RT_PANEL) * f->out_channels + k % TL_RT_PANEL;
    for (int64_t j = 0; j < f->out_channels; j++) {
      int64_t index = (j * channels + i % channels) * taps + i / channels;
      memcpy(to + j * TL_RT_PANEL, (const char *)weights + index * (int64_t)sizeof(float),
             sizeof(float));
    }
  }
}

static void tl_pack_depthwise(const tl_rt_filter *f, const void *weights, float *out) {
  tl_rt_depthwise_layout at = tl_rt_lay_out_depthwise(f);
  int64_t taps = f->size[0] * f->size[1];
  memset(out, 0, tl_rt_conv_packed_size(TL_RT_DEPTHWISE, f));
  for (int64_t c = 0; c < f->in_channels; c++) {
    float *column = out + (c & -TL_RT_PANEL) * at.depth + c % TL_RT_PANEL;
    for (int64_t k = 0; k < at.depth; k++) {
      int64_t output = c ^ tl_rt_depthwise_partner(k / taps);
      int64_t index = (output * at.width + c % at.width) * taps + k % taps;
      memcpy(column + k * TL_RT_PANEL, (const char *)weights + index * (int64_t)sizeof(float),
             sizeof(float));
    }
  }
}

enum { TL_PACK_TAPS = 5 }; /* at most, along one axis of a Winograd filter */

typedef double tl_pack_factors[TL_RT_WINOGRAD_SPAN][TL_PACK_TAPS];

/* What each point takes from the taps along one axis. A finite point p evaluates them as a
 * polynomial, and divides by its distances to the other finite points. */
static void tl_pack_winograd_factors(int span, int64_t taps, tl_pack_factors out) {
  double points[TL_RT_WINOGRAD_SPAN] = {0};
  for (int i = 1; i < span - 1; i++)
    points[i] = (i % 2 ? 1 : -1) * (double)tl_rt_winograd_pair(span, (i - 1) / 2);
  memset(out, 0, sizeof(tl_pack_factors));
  for (int i = 0; i < span - 1; i++) {
    out[i][0] = 1;
    for (int j = 0; j < span - 1; j++) out[i][0] /= i == j ? 1 : points[i] - points[j];
    for (int64_t tap = 1; tap < taps; tap++) out[i][tap] = out[i][tap - 1] * points[i];
  }
  out[span - 1][taps - 1] = 1;
}

typedef struct {
  const tl_rt_filter *filter;
  tl_rt_winograd_layout at;
  tl_pack_factors down, across;
  float taps[TL_PACK_TAPS * TL_PACK_TAPS][TL_RT_PANEL]; /* of one panel row */
} tl_pack_transform;

/* Points are `stride` floats apart in `out`. */
static void tl_pack_winograd_row(const tl_pack_transform *t, float *out, int64_t stride) {
  const int64_t *size = t->filter->size;
  for (int i = 0; i < t->at.span[0]; i++) {
    double half[TL_PACK_TAPS][TL_RT_PANEL];
    for (int64_t x = 0; x < size[1]; x++) {
      for (int n = 0; n < TL_RT_PANEL; n++) half[x][n] = t->down[i][0] * t->taps[x][n];
      for (int64_t y = 1; y < size[0]; y++)
        for (int n = 0; n < TL_RT_PANEL; n++)
          half[x][n] += t->down[i][y] * t->taps[y * size[1] + x][n];
    }
    for (int j = 0; j < t->at.span[1]; j++, out += stride) {
      double sums[TL_RT_PANEL] = {0};
      for (int64_t x = 0; x < size[1]; x++)
        for (int n = 0; n < TL_RT_PANEL; n++) sums[n] += t->across[j][x] * half[x][n];
      for (int n = 0; n < TL_RT_PANEL; n++) out[n] = (float)sums[n];
    }
  }
}

static void tl_pack_winograd(const tl_rt_filter *f, const void *weights, float *out) {
  tl_pack_transform t = {f, .at = tl_rt_lay_out_winograd(f, 0)};
  int64_t channels = f->in_channels, taps = f->size[0] * f->size[1];
  tl_pack_winograd_factors(t.at.span[0], f->size[0], t.down);
  tl_pack_winograd_factors(t.at.span[1], f->size[1], t.across);
  for (int64_t j = 0; j < f->out_channels; j += TL_RT_PANEL) {
    for (int64_t c = 0; c < channels; c++) {
      for (int64_t tap = 0; tap < taps; tap++)
        tl_pack_row(weights, (j * channels + c) * taps + tap, channels * taps, f->out_channels - j,
                    t.taps[tap]);
      tl_pack_winograd_row(&t, out + j * t.at.points * channels + c * TL_RT_PANEL,
                           channels * TL_RT_PANEL);
    }
  }
}

void tl_rt_conv_pack(tl_rt_conv_method method, const tl_rt_filter *f, const void *weights,
                     float *out) {
  switch (method) {
  case TL_RT_DIRECT: tl_pack_direct(f, weights, out); break;
  case TL_RT_WINOGRAD: tl_pack_winograd(f, weights, out); break;
  case TL_RT_DEPTHWISE: tl_pack_depthwise(f, weights, out); break;
  case TL_RT_NARROW: tl_pack_narrow(f, weights, out); break;
  }
}

size_t tl_rt_conv_scratch(tl_rt_conv_method method, const tl_rt_filter *f, int64_t pixels) {
  if (method == TL_RT_WINOGRAD) return tl_rt_lay_out_winograd(f, pixels).size;
  if (method == TL_RT_DEPTHWISE) return tl_rt_lay_out_depthwise(f).size;
  /* Some direct convolutions turn out to be a plain GEMM. */
  size_t direct = tl_rt_lay_out_windows(f, pixels).size;
  size_t plain = tl_rt_gemm_scratch(pixels, f->in_channels, true);
  return direct > plain ? direct : plain;
}

size_t tl_rt_attention_scratch(int64_t queries, int64_t keys, int64_t key_size,
                               int64_t value_size) {
  return tl_rt_lay_out_attention(queries, keys, key_size, value_size).size;
}
