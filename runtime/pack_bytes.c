/* Lays out weights for bytes.c, as bytes.h describes. */
#include "pack.h"

#include "bytes.h"

#include <stdlib.h>
#include <string.h>

size_t tl_rt_bytes_packed_size(const tl_rt_filter *f) {
  return (size_t)tl_rt_ceil_div(f->out_channels, TL_RT_BYTE_COLUMNS) *
         tl_rt_lay_out_bytes(f, 0).strip_size;
}

size_t tl_rt_bytes_scratch(const tl_rt_filter *f, int64_t pixels) {
  return tl_rt_lay_out_bytes(f, pixels).size;
}

static tl_rt_byte_step tl_pack_step(const tl_rt_filter *f, const tl_rt_byte_weights *from,
                                    int64_t column, int64_t row) {
  int64_t taps = f->size[0] * f->size[1], channels = f->in_channels / f->groups;
  int64_t columns = tl_rt_min(TL_RT_BYTE_COLUMNS, f->out_channels - column);
  tl_rt_byte_step step = {0};
  for (int64_t i = 0; i < TL_RT_BYTE_DEPTH && row + i < taps * channels; i++) {
    int64_t position = (row + i) % channels * taps + (row + i) / channels;
    const uint8_t *first = from->data + position * from->row_stride + column * from->column_stride;
    for (int64_t j = 0; j < columns; j++)
      step.weights[i / 4][j][i % 4] = (int8_t)(first[j * from->column_stride] - from->shift);
  }
  return step;
}

/* Whether 16 bits hold the sum of these weights' products with any bytes. */
static bool tl_pack_fits(int a, int b, int c, int d) {
  int sum = a + b + c + d, size = abs(a) + abs(b) + abs(c) + abs(d);
  return size + abs(sum) <= 2 * TL_RT_SHORT_WEIGHT;
}

static tl_rt_step_kind tl_pack_kind(const tl_rt_byte_step *step) {
  tl_rt_step_kind kind = TL_RT_FOUR_FIT;
  for (int j = 0; j < TL_RT_BYTE_COLUMNS; j++) {
    for (int i = 0; i < 4; i += 2) {
      const int8_t *a = step->weights[0][j] + i, *b = step->weights[1][j] + i;
      if (tl_pack_fits(a[0], a[1], b[0], b[1])) continue;
      if (!tl_pack_fits(a[0], a[1], 0, 0) || !tl_pack_fits(b[0], b[1], 0, 0)) return TL_RT_ONE_FITS;
      kind = TL_RT_TWO_FIT;
    }
  }
  return kind;
}

/* Moves the steps of one kind to the front of those from `begin` on, and returns where they end. */
static int32_t tl_pack_sort(tl_rt_byte_step *steps, int32_t *first_rows, int32_t begin,
                            int64_t count, tl_rt_step_kind kind) {
  for (int32_t i = begin; i < count; i++) {
    if (tl_pack_kind(&steps[i]) != kind) continue;
    tl_rt_byte_step step = steps[i];
    int32_t row = first_rows[i];
    steps[i] = steps[begin], first_rows[i] = first_rows[begin];
    steps[begin] = step, first_rows[begin++] = row;
  }
  return begin;
}

void tl_rt_bytes_pack(const tl_rt_filter *f, const tl_rt_byte_weights *weights, void *out) {
  tl_rt_bytes_layout at = tl_rt_lay_out_bytes(f, 0);
  for (int64_t column = 0; column < f->out_channels; column += TL_RT_BYTE_COLUMNS) {
    tl_rt_byte_strip *strip = memset(out, 0, at.steps);
    tl_rt_byte_step *steps = (tl_rt_byte_step *)((char *)out + at.steps);
    for (int32_t s = 0; s < at.step_count; s++) {
      strip->first_rows[s] = s * TL_RT_BYTE_DEPTH;
      steps[s] = tl_pack_step(f, weights, column, strip->first_rows[s]);
      for (int j = 0; j < TL_RT_BYTE_COLUMNS; j++) {
        for (int i = 0; i < TL_RT_BYTE_DEPTH; i++)
          strip->column_sums[j] += steps[s].weights[i / 4][j][i % 4];
      }
    }
    for (int32_t kind = 0, end = 0; kind < TL_RT_STEP_KINDS; kind++)
      end = strip->ends[kind] =
          tl_pack_sort(steps, strip->first_rows, end, at.step_count, (tl_rt_step_kind)kind);
    out = (char *)out + at.strip_size;
  }
}
