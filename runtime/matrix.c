/* Strided operands, with vector code for row-major and for transposed ones. */
#include "matrix.h"

#include "layout.h"
#include "vector.h"

TL_RT const float *tl_rt_matrix_at(const tl_rt_matrix *matrix, const int64_t *batches,
                                   int64_t batch) {
  int64_t offset = 0;
  for (int axis = TL_RT_BATCH_RANK - 1; batch > 0; axis--) {
    int64_t position = batch % batches[axis], repeats = matrix->batch_repeats[axis];
    offset += (repeats ? position / repeats : position) * matrix->batch_strides[axis];
    batch /= batches[axis];
  }
  return matrix->data + offset;
}

/* Lane i of a and b interleaved within each four lanes, from their low or high pair. Shuffles that
 * stay within 128 bits, or move whole 128-bit parts, are the cheap ones on every target. */
#define TL_LANE_ZIP(high, i) ((i) / 4 * 4 + (high)*2 + (i) % 4 / 2 + (i) % 2 * TL_LANES)
/* Lane i of the even or odd 128-bit parts of a and b. */
#define TL_LANE_UNZIP(odd, i) (((i) / 4 * 2 + (odd)) * 4 + (i) % 4)

TL_INLINE void tl_transpose_square(tl_vf *v) {
  tl_vf t[TL_LANES];
  TL_UNROLL
  for (int round = 0; round < 2; round++) {
    TL_UNROLL
    for (int i = 0; i < TL_LANES; i += 2) {
      int from = i / 4 * 4 + i % 4 / 2;
      t[i] = TL_SHUFFLE(v[from], v[from + 2], TL_LANE_ZIP, 0);
      t[i + 1] = TL_SHUFFLE(v[from], v[from + 2], TL_LANE_ZIP, 1);
    }
    TL_UNROLL
    for (int i = 0; i < TL_LANES; i++) v[i] = t[i];
  }
#if TL_LANES > 4
  TL_UNROLL
  for (int round = 0; round < TL_LANES / 8; round++) {
    TL_UNROLL
    for (int i = 0; i < TL_LANES / 2; i++) {
      int from = i / 4 * 8 + i % 4;
      t[i] = TL_SHUFFLE(v[from], v[from + 4], TL_LANE_UNZIP, 0);
      t[i + TL_LANES / 2] = TL_SHUFFLE(v[from], v[from + 4], TL_LANE_UNZIP, 1);
    }
    TL_UNROLL
    for (int i = 0; i < TL_LANES; i++) v[i] = t[i];
  }
#endif
}

/* Fills `depth` rows, a multiple of TL_LANES, of one vector's width of a panel. */
static void tl_copy_transposed(const float *from, int64_t stride, int64_t depth, int64_t columns,
                               float *to) {
  for (int64_t k = 0; k < depth; k += TL_LANES) {
    tl_vf v[TL_LANES];
    TL_UNROLL
    for (int j = 0; j < TL_LANES; j++)
      v[j] = j < columns ? tl_vload(from + j * stride + k, TL_LANES) : (tl_vf){0};
    tl_transpose_square(v);
    TL_UNROLL
    for (int i = 0; i < TL_LANES; i++) tl_vstore(to + (k + i) * TL_RT_PANEL, v[i], TL_LANES);
  }
}

/* Goes row by row, so that the source is read in order. */
static void tl_copy_whole_panels(const float *from, int64_t stride, int64_t depth, int64_t columns,
                                 float *to) {
  for (int64_t k = 0; k < depth; k++) {
    for (int64_t j = 0; j < columns; j += TL_RT_PANEL) {
      const float *source = from + k * stride + j;
      __builtin_prefetch((const void *)((uintptr_t)source + 8 * (uintptr_t)stride * sizeof(float)));
      TL_UNROLL
      for (int i = 0; i < TL_RT_PANEL; i += TL_LANES)
        tl_vstore(to + j * depth + k * TL_RT_PANEL + i, tl_vload(source + i, TL_LANES), TL_LANES);
    }
  }
}

TL_RT void tl_rt_copy_panels(const tl_rt_matrix *matrix, const float *corner, int64_t depth,
                             int64_t columns, float *out) {
  int64_t down = matrix->row_stride, across = matrix->column_stride;
  int64_t whole = across == 1 ? columns & -TL_RT_PANEL : 0;
  if (whole) tl_copy_whole_panels(corner, down, depth, whole, out);
  for (int64_t j = whole; j < tl_rt_padded(columns); j += TL_LANES) {
    float *to = out + (j & -TL_RT_PANEL) * depth + j % TL_RT_PANEL;
    int64_t n = tl_rt_min(columns - j, TL_LANES), k = down == 1 && n > 0 ? depth & -TL_LANES : 0;
    if (k) tl_copy_transposed(corner + j * across, across, k, n, to);
    for (; k < depth; k++) {
      tl_vf v = n > 0 ? tl_vload_strided(corner + k * down + j * across, across, n) : (tl_vf){0};
      tl_vstore(to + k * TL_RT_PANEL, v, TL_LANES);
    }
  }
}

/* One dot product for each lane. Lanes past the last column repeat it. */
static tl_vf tl_dot_columns(const float *row, const float *from, int64_t stride, int64_t depth,
                            int64_t columns) {
  tl_vf sums[TL_LANES] = {{0}};
  for (int64_t k = 0; k < depth; k += TL_LANES) {
    int64_t lanes = tl_rt_min(depth - k, TL_LANES);
    tl_vf x = tl_vload(row + k, lanes);
    const float *column = from + k;
    if (lanes == TL_LANES && columns >= TL_LANES) {
      TL_UNROLL
      for (int j = 0; j < TL_LANES; j++) sums[j] += x * tl_vload(column + j * stride, TL_LANES);
    } else {
      TL_UNROLL
      for (int j = 0; j < TL_LANES; j++)
        sums[j] += x * tl_vload(column + tl_rt_min(j, columns - 1) * stride, lanes);
    }
  }
  tl_transpose_square(sums);
  TL_UNROLL
  for (int half = TL_LANES / 2; half > 0; half /= 2) {
    TL_UNROLL
    for (int j = 0; j < half; j++) sums[j] += sums[j + half];
  }
  return sums[0];
}

TL_INLINE void tl_add_rows(int rows, const float *factors, const float *from, int64_t stride,
                           int64_t columns, float *sums) {
  for (int64_t j = 0; j < columns; j += TL_LANES) {
    tl_vf sum = tl_vload(sums + j, TL_LANES);
    int64_t lanes = tl_rt_min(columns - j, TL_LANES);
    TL_UNROLL
    for (int k = 0; k < rows; k++) sum += factors[k] * tl_vload(from + k * stride + j, lanes);
    tl_vstore(sums + j, sum, TL_LANES);
  }
}

TL_RT void tl_rt_add_row_product(const float *row, const tl_rt_matrix *matrix, const float *corner,
                                 int64_t depth, int64_t columns, float *sums) {
  enum { TOGETHER = 4 };
  int64_t down = matrix->row_stride, across = matrix->column_stride, k = 0;
  if (across != 1) {
    for (int64_t j = 0; j < columns; j += TL_LANES) {
      tl_vf dots = tl_dot_columns(row, corner + j * across, across, depth, columns - j);
      tl_vstore(sums + j, tl_vload(sums + j, TL_LANES) + dots, TL_LANES);
    }
    return;
  }
  for (; k + TOGETHER <= depth; k += TOGETHER)
    tl_add_rows(TOGETHER, row + k, corner + k * down, down, columns, sums);
  for (; k < depth; k++) tl_add_rows(1, row + k, corner + k * down, down, columns, sums);
}
