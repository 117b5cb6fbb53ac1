/* Few CPUs can count the bits of a vector's lanes in one step. So eight words at a time go through
 * carry-save adders, as in Harley and Seal's method, and only the carries of weight 8 are counted.
 * Each lane is one column of the result, so nothing is ever added across lanes. */
#include "bits.h"

#include "split.h"
#include "vector.h"

#if TL_LANES == 16 || defined(__aarch64__)
#define TL_BIT_VECTORS 4
#else
#define TL_BIT_VECTORS 2
#endif

/* The number of bits that are set in each byte. */
TL_INLINE tl_vu tl_bits_by_byte(tl_vu v) {
#if defined(__AVX512BW__) || (defined(__AVX2__) && TL_LANES == 8)
#define TL_NIBBLE_COUNTS(x, i) (0x02010100U + 0x01010101U * (((i)&1) + ((i) >> 1 & 1)))
  const tl_vu counts = {TL_EACH_LANE(TL_NIBBLE_COUNTS, 0)};
  tl_vu low, high;
  __asm__("vpshufb %2, %1, %0" : "=v"(low) : "v"(counts), "v"(v & 0x0f0f0f0f));
  __asm__("vpshufb %2, %1, %0" : "=v"(high) : "v"(counts), "v"(v >> 4 & 0x0f0f0f0f));
  return low + high;
#elif defined(__aarch64__)
  __asm__("cnt %0.16b, %0.16b" : "+w"(v));
  return v;
#else
  v -= v >> 1 & 0x55555555;
  v = (v & 0x33333333) + (v >> 2 & 0x33333333);
  return (v + (v >> 4)) & 0x0f0f0f0f;
#endif
}

/* Adds two more bits to each of `sum`, and returns the carries. */
TL_INLINE tl_vu tl_bits_add(tl_vu *sum, tl_vu a, tl_vu b) {
#if TL_LANES == 16
  /* The carry is found from the new sum, so that each step may overwrite its first operand. */
  __asm__("vpternlogd $0x96, %2, %1, %0" : "+v"(*sum) : "v"(a), "v"(b));
  __asm__("vpternlogd $0xd4, %2, %1, %0" : "+v"(a) : "v"(b), "v"(*sum));
  return a;
#else
  tl_vu either = a ^ b, carries = (a & b) | (either & *sum);
  *sum ^= either;
  return carries;
#endif
}

typedef struct {
  tl_vu ones, twos, fours; /* bits of those weights */
  tl_vu eights;            /* counts, by byte */
} tl_bits_counter;

TL_INLINE tl_vu tl_bits_differing(const uint32_t *row, const uint32_t *panel, int word) {
  tl_vu column;
  memcpy(&column, panel + (ptrdiff_t)word * TL_RT_BLOCK_COLUMNS, sizeof column);
  return column ^ row[word];
}

/* Takes in words `first` to `first + 3`, and returns the carries of weight 4. */
TL_INLINE tl_vu tl_bits_add_four(tl_bits_counter *counter, const uint32_t *row,
                                 const uint32_t *panel, int first) {
  tl_vu twos[2];
  TL_UNROLL
  for (int i = 0; i < 2; i++) {
    twos[i] = tl_bits_add(&counter->ones, tl_bits_differing(row, panel, first + 2 * i),
                          tl_bits_differing(row, panel, first + 2 * i + 1));
  }
  return tl_bits_add(&counter->twos, twos[0], twos[1]);
}

TL_INLINE tl_vu tl_bits_by_half(tl_vu bytes) {
  return (bytes & 0x00ff00ff) + (bytes >> 8 & 0x00ff00ff);
}

TL_INLINE tl_vu tl_bits_total(const tl_bits_counter *counter) {
  tl_vu low = tl_bits_by_byte(counter->ones) + (tl_bits_by_byte(counter->twos) << 1) +
              (tl_bits_by_byte(counter->fours) << 2);
  tl_vu halves = tl_bits_by_half(low) + (tl_bits_by_half(counter->eights) << 3);
  return (halves & UINT16_MAX) + (halves >> 16);
}

/* Adds the counts for TL_BIT_VECTORS vectors of columns to `sums`. `depth` is in whole steps. */
static void tl_bits_count_row(const uint32_t *row, const uint32_t *panel, int64_t depth,
                              int32_t *sums) {
  tl_bits_counter counters[TL_BIT_VECTORS] = {0};
  for (int64_t word = 0; word < depth; word += TL_RT_BIT_STEP) {
    TL_UNROLL
    for (ptrdiff_t v = 0; v < TL_BIT_VECTORS; v++) {
      const uint32_t *columns = panel + word * TL_RT_BLOCK_COLUMNS + v * TL_LANES;
      tl_vu first = tl_bits_add_four(&counters[v], row + word, columns, 0);
      tl_vu second = tl_bits_add_four(&counters[v], row + word, columns, 4);
      counters[v].eights += tl_bits_by_byte(tl_bits_add(&counters[v].fours, first, second));
    }
  }
  TL_UNROLL
  for (ptrdiff_t v = 0; v < TL_BIT_VECTORS; v++) {
    tl_vu sum;
    memcpy(&sum, sums + v * TL_LANES, sizeof sum);
    sum += tl_bits_total(&counters[v]);
    memcpy(sums + v * TL_LANES, &sum, sizeof sum);
  }
}

static const int32_t *tl_bits_matrix_at(const tl_rt_word_matrix *matrix, const int64_t *batches,
                                        int64_t batch) {
  int64_t offset = 0;
  for (int axis = TL_RT_BATCH_RANK - 1; batch > 0; batch /= batches[axis--])
    offset += batch % batches[axis] * matrix->batch_strides[axis];
  return matrix->data + offset;
}

/* Zeros fill the panel to its whole width and to `padded` rows. */
static void tl_bits_copy_panel(const tl_rt_word_matrix *b, const int32_t *corner, int64_t depth,
                               int64_t padded, int64_t columns, tl_rt_bits_scratch *out) {
  for (int64_t word = 0; word < padded; word++) {
    uint32_t *to = out->panel[word];
    if (word < depth && columns == TL_RT_BLOCK_COLUMNS && b->column_stride == 1) {
      TL_UNROLL
      for (int j = 0; j < TL_RT_BLOCK_COLUMNS; j += TL_LANES)
        memcpy(to + j, corner + word * b->row_stride + j, sizeof(tl_vu));
      continue;
    }
    memset(to, 0, sizeof out->panel[word]);
    for (int64_t j = 0; word < depth && j < columns; j++)
      to[j] = (uint32_t)corner[word * b->row_stride + j * b->column_stride];
  }
}

/* Adds what the words from `first` on, up to TL_RT_BIT_DEPTH of them, give to the tile's sums. */
static void tl_bits_count_block(const tl_rt_bits_args *args, const tl_rt_tile *tile, int64_t first,
                                tl_rt_bits_scratch *scratch) {
  const int32_t *a = tl_bits_matrix_at(&args->a, args->batches, tile->batch);
  const int32_t *b = tl_bits_matrix_at(&args->b, args->batches, tile->batch);
  int64_t depth = tl_rt_min(TL_RT_BIT_DEPTH, args->k - first);
  int64_t padded = tl_rt_ceil_div(depth, TL_RT_BIT_STEP) * TL_RT_BIT_STEP;
  b += first * args->b.row_stride + tile->column * args->b.column_stride;
  tl_bits_copy_panel(&args->b, b, depth, padded, tile->columns, scratch);
  uint32_t copy[TL_RT_BIT_DEPTH];
  memset(copy + depth, 0, (size_t)(padded - depth) * sizeof *copy);
  for (int64_t i = 0; i < tile->rows; i++) {
    const uint32_t *row = (const uint32_t *)a + (tile->row + i) * args->a.row_stride + first;
    if (padded > depth) row = memcpy(copy, row, (size_t)depth * sizeof *copy);
    for (int64_t j = 0; j < tile->columns; j += (int64_t)TL_BIT_VECTORS * TL_LANES)
      tl_bits_count_row(row, scratch->panel[0] + j, padded, scratch->sums[i] + j);
  }
}

static void tl_bits_run(const void *job, const tl_rt_part *part) {
  const tl_rt_bits_args *args = job;
  tl_rt_bits_scratch *scratch = (tl_rt_bits_scratch *)(void *)part->scratch;
  for (int64_t j = 0; j < part->columns; j += TL_RT_BLOCK_COLUMNS) {
    tl_rt_tile tile = {.values = (const void *)scratch->sums,
                       .stride = TL_RT_BLOCK_COLUMNS,
                       .batch = part->batch,
                       .row = part->row,
                       .rows = part->rows,
                       .column = part->column + j,
                       .columns = tl_rt_min(TL_RT_BLOCK_COLUMNS, part->columns - j)};
    memset(scratch->sums, 0, (size_t)part->rows * sizeof *scratch->sums);
    for (int64_t first = 0; first < args->k; first += TL_RT_BIT_DEPTH)
      tl_bits_count_block(args, &tile, first, scratch);
    args->epilogue.finish(args->epilogue.args, &tile);
  }
}

TL_RT void tl_rt_bits(const tl_rt_machine *machine, const tl_rt_bits_args *args) {
  tl_rt_work work = {.batches = args->batches[0] * args->batches[1] * args->batches[2],
                     .rows = args->m,
                     .columns = args->n,
                     .depth = 4 * args->k,
                     .max_rows = TL_RT_BIT_ROWS,
                     .column_cost = 1};
  tl_rt_split(machine, &work, tl_bits_run, args);
}
