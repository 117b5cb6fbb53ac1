/* Attention with a running softmax: each query keeps its largest score so far, the total of its
 * weights and its weighted sum of values, and rescales the last two when the first grows. */
#include "attention.h"

#include "maths.h"
#include "product.h"
#include "split.h"

typedef struct {
  const tl_rt_attention_args *args;
  const tl_rt_part *part;
  const float *q, *k, *v; /* the last two at the block's first key */
  bool in_place;          /* keys and values are not copied into panels */
  float *keys, *values, *scores, *sums, *maxima, *totals;
  int64_t width;          /* of a row of `sums` */
  int64_t key, key_count; /* the block that is in `keys` and `values` */
} tl_attention_state;

/* e^x for x <= 0, within 3 ULP. Results below 1e-34 are 0: they cannot change a total that is at
 * least 1, and subnormal products would be slow. */
TL_INLINE tl_vf tl_attention_exp(tl_vf x) {
  static const float c[] = {
      1, 0.999999702f, 0.499991477f, 0.166676506f, 0.0418981574f, 0.00828948338f};
  tl_vf rounded = x * 0x1.715476p0f + TL_ROUNDER, n = rounded - TL_ROUNDER;
  tl_vf y = tl_vpolynomial(x - n * 0x1.62e43p-1f, c, 5);
  return (tl_vf)((tl_vi)(y * tl_vpower_of_two((tl_vu)rounded)) & ~(x < -78.0f));
}

TL_DEFINE_REDUCE(float, tl_vf, tl_attention_reduce, tl_vgreater)

/* Ignores NaN, which reaches the total by way of its weight. */
static float tl_attention_largest(const float *scores, int64_t count, float so_far) {
  tl_vf even = tl_vsplat(so_far), odd = even;
  int64_t j = 0;
  for (; j + 2 * TL_LANES <= count; j += 2 * TL_LANES) {
    even = tl_vgreater(tl_vload(scores + j, TL_LANES), even);
    odd = tl_vgreater(tl_vload(scores + j + TL_LANES, TL_LANES), odd);
  }
  if (j < count) even = tl_vgreater(tl_vload(scores + j, TL_LANES), even);
  return tl_attention_reduce(tl_vgreater(even, odd));
}

static void tl_attention_scale(float *row, int64_t width, float factor) {
  for (int64_t j = 0; j < width; j += TL_LANES)
    tl_vstore(row + j, tl_vload(row + j, TL_LANES) * factor, TL_LANES);
}

/* Turns the scores of a few queries into weights. The rows go through each step together, so that
 * the latency of one row's reductions hides behind the others. */
static void tl_attention_weigh(const tl_attention_state *s, int64_t row, int64_t rows) {
  int64_t count = (s->key_count + TL_LANES - 1) & -TL_LANES;
  float largest[TL_RT_SCORE_ROWS];
  for (int64_t i = 0; i < rows; i++) {
    float *scores = s->scores + i * TL_RT_SCORE_STRIDE, *last = scores + count - TL_LANES;
    tl_vi real = tl_vfirst(s->key_count - (count - TL_LANES));
    tl_vstore(last, tl_vselect(real, tl_vload(last, TL_LANES), tl_vsplat(-__builtin_inff())),
              TL_LANES);
    /* A finite start keeps a block of masked keys from making NaN of -inf - -inf. */
    largest[i] = tl_attention_largest(scores, count, s->key ? s->maxima[row + i] : -__FLT_MAX__);
  }
  for (int64_t i = 0; i < rows; i++) {
    float *scores = s->scores + i * TL_RT_SCORE_STRIDE, before = 0;
    if (s->key) {
      float factor = tl_attention_exp(tl_vsplat(s->maxima[row + i] - largest[i]))[0];
      tl_attention_scale(s->sums + (row + i) * s->width, s->width, factor);
      before = s->totals[row + i] * factor;
    }
    tl_vf total = {0}, shift = tl_vsplat(largest[i]);
    for (int64_t j = 0; j < count; j += TL_LANES) {
      tl_vf weight = tl_attention_exp(tl_vload(scores + j, TL_LANES) - shift);
      tl_vstore(scores + j, weight, TL_LANES);
      total += weight;
    }
    s->maxima[row + i] = largest[i];
    s->totals[row + i] = before + tl_vreduce_add(total);
  }
}

/* Multiplies the product's A by `columns` columns of panels, a block of them at a time. */
static void tl_attention_multiply(tl_rt_product *p, int64_t columns) {
  p->runs = 1;
  p->panel_stride = p->length * TL_RT_PANEL;
  for (;;) {
    p->columns = tl_rt_min(columns, TL_RT_BLOCK_COLUMNS);
    tl_rt_multiply(p);
    columns -= p->columns;
    if (columns == 0) return;
    p->b += TL_RT_BLOCK_COLUMNS * p->length;
    p->sums += TL_RT_BLOCK_COLUMNS;
  }
}

static void tl_attention_score(const tl_attention_state *s, int64_t row, int64_t rows) {
  const tl_rt_attention_args *args = s->args;
  if (args->key_size == 0 || s->in_place) {
    memset(s->scores, 0, (size_t)rows * TL_RT_SCORE_STRIDE * sizeof(float));
    for (int64_t i = 0; i < rows && args->key_size > 0; i++) {
      tl_rt_add_row_product(s->q + (s->part->row + row + i) * args->q.row_stride, &args->k, s->k,
                            args->key_size, s->key_count, s->scores + i * TL_RT_SCORE_STRIDE);
    }
  } else {
    tl_rt_product product = {.rows = rows,
                             .length = args->key_size,
                             .a = s->q + (s->part->row + row) * args->q.row_stride,
                             .a_stride = args->q.row_stride,
                             .b = s->keys,
                             .sums = s->scores,
                             .sums_stride = TL_RT_SCORE_STRIDE};
    tl_attention_multiply(&product, s->key_count);
  }
  tl_rt_tile tile = {s->scores, TL_RT_SCORE_STRIDE, s->part->batch, s->part->row + row, rows,
                     s->key,    s->key_count};
  if (args->scores.finish) args->scores.finish(args->scores.args, &tile);
}

static void tl_attention_gather(const tl_attention_state *s, int64_t row, int64_t rows) {
  if (s->in_place) {
    for (int64_t i = 0; i < rows; i++) {
      tl_rt_add_row_product(s->scores + i * TL_RT_SCORE_STRIDE, &s->args->v, s->v, s->key_count,
                            s->args->value_size, s->sums + (row + i) * s->width);
    }
    return;
  }
  tl_rt_product product = {.rows = rows,
                           .length = s->key_count,
                           .a = s->scores,
                           .a_stride = TL_RT_SCORE_STRIDE,
                           .b = s->values,
                           .sums = s->sums + row * s->width,
                           .sums_stride = s->width,
                           .accumulate = s->key > 0};
  tl_attention_multiply(&product, s->width);
}

static void tl_attention_hand_over(const tl_attention_state *s, int64_t row, int64_t rows) {
  const tl_rt_attention_args *args = s->args;
  tl_rt_tile tile = {s->sums + row * s->width, s->width, s->part->batch,
                     s->part->row + row,       rows,     0,
                     args->value_size};
  args->epilogue.finish(args->epilogue.args, &tile);
}

/* A row whose keys are all masked has a total of 0, and so becomes NaN. */
static void tl_attention_normalise(const tl_attention_state *s, int64_t row) {
  float *sums = s->sums + row * s->width, total = s->totals[row];
  if (total > 0 || !s->args->clears_nan) {
    tl_attention_scale(sums, s->width, 1 / total);
  } else if (total != 0) {
    memset(sums, 0, (size_t)s->width * sizeof(float));
  }
}

static void tl_attention_key_block(tl_attention_state *s) {
  const tl_rt_attention_args *args = s->args;
  if (args->key_size > 0) {
    s->k =
        tl_rt_matrix_at(&args->k, args->batches, s->part->batch) + s->key * args->k.column_stride;
    if (!s->in_place) tl_rt_copy_panels(&args->k, s->k, args->key_size, s->key_count, s->keys);
  }
  s->v = tl_rt_matrix_at(&args->v, args->batches, s->part->batch) + s->key * args->v.row_stride;
  if (!s->in_place) tl_rt_copy_panels(&args->v, s->v, s->key_count, args->value_size, s->values);
  for (int64_t row = 0; row < s->part->rows; row += TL_RT_SCORE_ROWS) {
    int64_t rows = tl_rt_min(TL_RT_SCORE_ROWS, s->part->rows - row);
    tl_attention_score(s, row, rows);
    tl_attention_weigh(s, row, rows);
    tl_attention_gather(s, row, rows);
    if (s->key + s->key_count < args->keys) continue;
    for (int64_t i = row; i < row + rows; i++) tl_attention_normalise(s, i);
    tl_attention_hand_over(s, row, rows);
  }
}

static void tl_attention_task(const void *job, const tl_rt_part *part) {
  const tl_rt_attention_args *args = job;
  tl_rt_attention_layout at =
      tl_rt_lay_out_attention(args->queries, args->keys, args->key_size, args->value_size);
  tl_attention_state s = {.args = args,
                          .part = part,
                          .in_place = tl_rt_is_read_in_place(&args->k, args->queries) &&
                                      tl_rt_is_read_in_place(&args->v, args->queries),
                          .keys = (float *)(part->scratch + at.keys),
                          .values = (float *)(part->scratch + at.values),
                          .scores = (float *)(part->scratch + at.scores),
                          .sums = (float *)(part->scratch + at.sums),
                          .maxima = (float *)(part->scratch + at.maxima),
                          .totals = (float *)(part->scratch + at.totals),
                          .width = tl_rt_padded(args->value_size)};
  if (args->key_size > 0) s.q = tl_rt_matrix_at(&args->q, args->batches, part->batch);
  if (args->keys == 0 || s.in_place)
    memset(s.sums, 0, (size_t)(part->rows * s.width) * sizeof(float));
  if (args->keys == 0) tl_attention_hand_over(&s, 0, part->rows);
  for (; s.key < args->keys; s.key += TL_RT_KEY_BLOCK) {
    s.key_count = tl_rt_min(TL_RT_KEY_BLOCK, args->keys - s.key);
    tl_attention_key_block(&s);
  }
}

TL_RT void tl_rt_attention(const tl_rt_machine *machine, const tl_rt_attention_args *args) {
  int64_t per_key = args->key_size + args->value_size + 32;
  tl_rt_work work = {.batches = args->batches[0] * args->batches[1] * args->batches[2],
                     .rows = args->queries,
                     .columns = args->value_size,
                     .depth = args->keys * per_key / tl_rt_max(tl_rt_padded(args->value_size), 1),
                     .max_rows = TL_RT_QUERY_BLOCK,
                     .row_cost = -1,
                     .column_cost = 12};
  tl_rt_split(machine, &work, tl_attention_task, args);
}
