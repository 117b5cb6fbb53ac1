/* RNN, GRU and LSTM. All steps of the input are projected at once. Then each direction takes a few
 * sequences of the batch through their steps together. */
#include "recurrent.h"

#include "maths.h"
#include "matrix.h"
#include "product.h"

enum {
  TL_RECUR_FEW = 4,        /* steps in all, for which copying weights into panels does not pay */
  TL_RECUR_ROWS = 96,      /* of the input, in one task */
  TL_RECUR_ITEMS = 12,     /* of the batch, in one task */
  TL_RECUR_WORTH = 1 << 19 /* multiplications, below which one thread does all */
};

/* The products of a direction: with the input, with the state, and a GRU's with its reset state. */
enum { TL_RECUR_INPUT, TL_RECUR_STATE, TL_RECUR_RESET, TL_RECUR_PRODUCTS };

/* Some rows of W or R, which are the columns of a product. */
typedef struct {
  tl_rt_matrix matrix;
  int64_t depth, columns;
  float *panels; /* NULL if it is read in place */
} tl_recur_weights;

typedef struct {
  tl_recur_weights weights[TL_RECUR_PRODUCTS];
  float *from_x;                 /* a row for each step of each sequence */
  float *from_h, *h, *c;         /* a row for each sequence */
  const float *bias, *peepholes; /* or NULL */
  int64_t activations;
} tl_recur_direction;

typedef struct {
  const tl_rt_operands *operands;
  int64_t batch_first, steps, batch, directions, gates, size;
  int64_t stride; /* of rows of gates, which have room for a product's padding */
  int64_t parts;  /* of one direction, in the tasks that are running */
  float clip;
  tl_recur_direction ways[2];
} tl_recur_job;

/* Products. */

static void tl_recur_pack(void *argument, int64_t index, int thread) {
  (void)thread;
  const tl_recur_job *job = argument;
  const tl_recur_weights *w =
      &job->ways[index / TL_RECUR_PRODUCTS].weights[index % TL_RECUR_PRODUCTS];
  if (w->panels) tl_rt_copy_panels(&w->matrix, w->matrix.data, w->depth, w->columns, w->panels);
}

/* The rows of `a` are dense. It writes whole panels of `sums`. Odd turns take the columns
 * backwards, and so start with the weights that are still in the cache. */
static void tl_recur_multiply(const tl_recur_job *job, const tl_recur_weights *w, const float *a,
                              int64_t rows, float *sums, int64_t turn) {
  for (int64_t i = 0; i < rows && !w->panels; i++, sums += job->stride) {
    memset(sums, 0, (size_t)tl_rt_padded(w->columns) * sizeof *sums);
    if (w->depth)
      tl_rt_add_row_product(a + i * w->depth, &w->matrix, w->matrix.data, w->depth, w->columns,
                            sums);
  }
  int64_t blocks = w->panels ? tl_rt_ceil_div(w->columns, TL_RT_BLOCK_COLUMNS) : 0;
  for (int64_t block = 0; block < blocks; block++) {
    int64_t j = (turn % 2 ? blocks - 1 - block : block) * TL_RT_BLOCK_COLUMNS;
    tl_rt_multiply(&(tl_rt_product){.rows = rows,
                                    .columns = tl_rt_min(TL_RT_BLOCK_COLUMNS, w->columns - j),
                                    .runs = 1,
                                    .length = w->depth,
                                    .a = a,
                                    .a_stride = w->depth,
                                    .b = w->panels + j * w->depth,
                                    .panel_stride = w->depth * TL_RT_PANEL,
                                    .sums = sums + j,
                                    .sums_stride = job->stride});
  }
}

static void tl_recur_project(void *argument, int64_t index, int thread) {
  (void)thread;
  const tl_recur_job *job = argument;
  const tl_recur_direction *way = &job->ways[index / job->parts];
  const tl_recur_weights *w = &way->weights[TL_RECUR_INPUT];
  int64_t row = index % job->parts * TL_RECUR_ROWS;
  tl_recur_multiply(job, w, (const float *)job->operands->inputs[TL_RT_X].data + row * w->depth,
                    tl_rt_min(TL_RECUR_ROWS, job->steps * job->batch - row),
                    way->from_x + row * job->stride, index);
}

/* Cells. */

/* One vector of the units of one sequence, in one step. */
typedef struct {
  const tl_recur_job *job;
  const tl_recur_direction *way;
  const float *from_x, *from_h;
  float *h, *c;
  int64_t unit, lanes;
} tl_recur_cell;

TL_INLINE tl_vf tl_recur_activate(const tl_recur_cell *cell, int which, tl_vf x) {
  /* The clip is for the gates, and not for the state of an LSTM. */
  if (which < 2) x = tl_vmin(tl_vmax(x, tl_vsplat(-cell->job->clip)), tl_vsplat(cell->job->clip));
  switch (cell->way->activations >> 2 * which & 3) {
  case TL_RT_SIGMOID: return 1 / (1 + tl_vexp(-x));
  case TL_RT_TANH: return tl_vtanh(x);
  case TL_RT_RELU: return tl_vmax(x, (tl_vf){0});
  default: return tl_vmin(tl_vmax(x * 0.2F + 0.5F, (tl_vf){0}), tl_vsplat(1));
  }
}

/* From part `part` of a row, which may be NULL for zeros. */
TL_INLINE tl_vf tl_recur_load(const tl_recur_cell *cell, const float *row, int64_t part) {
  return row ? tl_vload(row + part * cell->job->size + cell->unit, cell->lanes) : (tl_vf){0};
}

TL_INLINE tl_vf tl_recur_from_x(const tl_recur_cell *cell, int64_t gate) {
  return tl_recur_load(cell, cell->from_x, gate) + tl_recur_load(cell, cell->way->bias, gate);
}

TL_INLINE tl_vf tl_recur_from_h(const tl_recur_cell *cell, int64_t gate) {
  return tl_recur_load(cell, cell->from_h, gate) +
         tl_recur_load(cell, cell->way->bias, cell->job->gates + gate);
}

TL_INLINE tl_vf tl_recur_gate(const tl_recur_cell *cell, int which, int64_t gate, tl_vf extra) {
  return tl_recur_activate(cell, which,
                           tl_recur_from_x(cell, gate) + tl_recur_from_h(cell, gate) + extra);
}

TL_INLINE tl_vf tl_recur_peeping_gate(const tl_recur_cell *cell, int64_t gate, tl_vf c) {
  const float *peepholes = cell->way->peepholes;
  return tl_recur_gate(cell, 0, gate,
                       peepholes ? tl_recur_load(cell, peepholes, gate) * c : (tl_vf){0});
}

/* The gates are input, output, forget and new. */
static tl_vf tl_recur_lstm(const tl_recur_cell *cell) {
  tl_vf c = tl_recur_load(cell, cell->c, 0), taken = tl_recur_peeping_gate(cell, 0, c);
  tl_vf kept =
      cell->job->operands->numbers[TL_RT_VARIANT] ? 1 - taken : tl_recur_peeping_gate(cell, 2, c);
  c = kept * c + taken * tl_recur_gate(cell, 1, 3, (tl_vf){0});
  tl_vstore(cell->c + cell->unit, c, cell->lanes);
  return tl_recur_peeping_gate(cell, 1, c) * tl_recur_activate(cell, 2, c);
}

/* The gates are update, reset and new. */
static tl_vf tl_recur_gru(const tl_recur_cell *cell) {
  tl_vf kept = tl_recur_gate(cell, 0, 0, (tl_vf){0}), recalled = tl_recur_from_h(cell, 2);
  if (cell->job->operands->numbers[TL_RT_VARIANT])
    recalled *= tl_recur_gate(cell, 0, 1, (tl_vf){0});
  tl_vf proposed = tl_recur_activate(cell, 1, tl_recur_from_x(cell, 2) + recalled);
  return (1 - kept) * proposed + kept * tl_recur_load(cell, cell->h, 0);
}

static void tl_recur_update(const tl_recur_cell *cell) {
  int64_t gates = cell->job->gates;
  tl_vf h = gates == TL_RT_LSTM  ? tl_recur_lstm(cell)
            : gates == TL_RT_GRU ? tl_recur_gru(cell)
                                 : tl_recur_gate(cell, 0, 0, (tl_vf){0});
  tl_vstore(cell->h + cell->unit, h, cell->lanes);
}

/* A GRU's `c` is free to hold the state once it is reset. */
static void tl_recur_reset(const tl_recur_cell *cell) {
  tl_vf reset = tl_recur_gate(cell, 0, 1, (tl_vf){0});
  tl_vstore(cell->c + cell->unit, reset * tl_recur_load(cell, cell->h, 0), cell->lanes);
}

/* Sequences. */

static int64_t tl_recur_length(const tl_recur_job *job, int64_t item) {
  const tl_model_value *lengths = tl_rt_given(job->operands, TL_RT_LENGTHS);
  return lengths ? tl_rt_element(lengths->data, lengths->type.element_type, item) : job->steps;
}

/* The step of a sequence that a direction takes in its turn `turn`. */
static int64_t tl_recur_step(const tl_recur_job *job, int64_t direction, int64_t item,
                             int64_t turn) {
  int64_t length = tl_recur_length(job, item);
  return turn < length && (direction || job->operands->numbers[TL_RT_BACKWARD]) ? length - 1 - turn
                                                                                : turn;
}

typedef struct {
  int64_t direction, begin, end; /* of the batch */
} tl_recur_part;

static void tl_recur_each_cell(const tl_recur_job *job, tl_recur_part part, int64_t turn,
                               void (*visit)(const tl_recur_cell *cell)) {
  const tl_recur_direction *way = &job->ways[part.direction];
  for (int64_t item = part.begin; item < part.end; item++) {
    if (turn >= tl_recur_length(job, item)) continue;
    int64_t step = tl_recur_step(job, part.direction, item, turn);
    int64_t row = job->batch_first ? item * job->steps + step : step * job->batch + item;
    tl_recur_cell cell = {job,
                          way,
                          way->from_x + row * job->stride,
                          way->from_h + item * job->stride,
                          way->h + item * job->size,
                          .c = way->c + item * job->size};
    for (; cell.unit < job->size; cell.unit += TL_LANES) {
      cell.lanes = tl_rt_min(TL_LANES, job->size - cell.unit);
      visit(&cell);
    }
  }
}

static void tl_recur_copy(const tl_recur_job *job, float *to, const float *from) {
  size_t bytes = (size_t)job->size * sizeof *to;
  from ? memcpy(to, from, bytes) : memset(to, 0, bytes);
}

/* Steps past the end of a sequence give zeros. */
static void tl_recur_turn(const tl_recur_job *job, tl_recur_part part, int64_t turn) {
  const tl_recur_direction *way = &job->ways[part.direction];
  int64_t first = part.begin * job->size, rows = part.end - part.begin;
  float *sums = way->from_h + part.begin * job->stride;
  tl_recur_multiply(job, &way->weights[TL_RECUR_STATE], way->h + first, rows, sums, turn);
  if (way->weights[TL_RECUR_RESET].columns) {
    tl_recur_each_cell(job, part, turn, tl_recur_reset);
    tl_recur_multiply(job, &way->weights[TL_RECUR_RESET], way->c + first, rows,
                      sums + 2 * job->size, turn);
  }
  tl_recur_each_cell(job, part, turn, tl_recur_update);
  for (int64_t item = part.begin; item < part.end; item++) {
    int64_t step = tl_recur_step(job, part.direction, item, turn);
    int64_t row = job->batch_first ? (item * job->steps + step) * job->directions + part.direction
                                   : (step * job->directions + part.direction) * job->batch + item;
    tl_recur_copy(job, (float *)job->operands->outputs->data + row * job->size,
                  turn < tl_recur_length(job, item) ? way->h + item * job->size : NULL);
  }
}

/* Takes in the first states, or gives out the last. Those of an empty sequence are zeros. */
static void tl_recur_states(const tl_recur_job *job, tl_recur_part part, bool is_end) {
  const tl_recur_direction *way = &job->ways[part.direction];
  for (int64_t item = part.begin; item < part.end; item++) {
    int64_t at = job->size * (job->batch_first ? item * job->directions + part.direction
                                               : part.direction * job->batch + item);
    for (size_t i = 0; i < 2; i++) {
      float *own = (i ? way->c : way->h) + item * job->size;
      const tl_model_value *first = tl_rt_given(job->operands, TL_RT_FIRST_H + i);
      if (!is_end) {
        tl_recur_copy(job, own,
                      first && tl_recur_length(job, item) ? (const float *)first->data + at : NULL);
      } else if (1 + i < job->operands->output_count) {
        tl_recur_copy(job, (float *)job->operands->outputs[1 + i].data + at, own);
      }
    }
  }
}

static void tl_recur_run(void *argument, int64_t index, int thread) {
  (void)thread;
  const tl_recur_job *job = argument;
  int64_t share = index % job->parts;
  tl_recur_part part = {index / job->parts, job->batch * share / job->parts,
                        job->batch * (share + 1) / job->parts};
  tl_recur_states(job, part, false);
  for (int64_t turn = 0; turn < job->steps; turn++) tl_recur_turn(job, part, turn);
  tl_recur_states(job, part, true);
}

/* Setting up. */

/* Counts floats, and hands them out once there is memory. */
typedef struct {
  float *memory;
  int64_t used;
} tl_recur_room;

static float *tl_recur_take(tl_recur_room *room, int64_t rows, int64_t columns) {
  float *start = room->memory ? room->memory + room->used : NULL;
  room->used = tl_checked_add(room->used, tl_checked_mul(rows, tl_rt_padded(columns)));
  return start;
}

static const float *tl_recur_input(const tl_recur_job *job, size_t input, int64_t at) {
  const tl_model_value *given = tl_rt_given(job->operands, input);
  return given && given->data ? (const float *)given->data + at : NULL;
}

static void tl_recur_lay_out(tl_recur_job *job, int64_t direction, tl_recur_room *room) {
  const tl_rt_operands *operands = job->operands;
  tl_recur_direction *way = &job->ways[direction];
  int64_t size = job->size, columns = job->gates * size,
          rows = tl_checked_mul(job->steps, job->batch);
  int64_t later = job->gates == TL_RT_GRU && !operands->numbers[TL_RT_VARIANT] ? size : 0;
  for (int i = 0; i < TL_RECUR_PRODUCTS; i++) {
    size_t input = i == TL_RECUR_INPUT ? TL_RT_W : TL_RT_R;
    int64_t depth = operands->inputs[input].type.shape[2],
            skipped = i == TL_RECUR_RESET ? columns - later : 0;
    tl_recur_weights *w = &way->weights[i];
    *w = (tl_recur_weights){{tl_recur_input(job, input, (direction * columns + skipped) * depth), 1,
                             .column_stride = depth},
                            depth,
                            .columns = columns - (i == TL_RECUR_STATE ? later : skipped)};
    if (rows > TL_RECUR_FEW && depth && w->columns)
      w->panels = tl_recur_take(room, depth, w->columns);
  }
  way->from_x = tl_recur_take(room, rows, job->stride);
  way->from_h = tl_recur_take(room, job->batch, job->stride);
  way->h = tl_recur_take(room, job->batch, size);
  way->c = tl_recur_take(room, job->batch, size);
  way->bias = tl_recur_input(job, TL_RT_BIAS, direction * 2 * columns);
  way->peepholes = tl_recur_input(job, TL_RT_PEEPHOLES, direction * 3 * size);
  way->activations = operands->numbers[TL_RT_ACTIVATIONS] >> 6 * direction;
}

static void tl_recur_compute(tl_recur_job *job) {
  tl_rt_machine machine = *job->operands->working->machine;
  int64_t rows = job->steps * job->batch, depth = job->size + job->ways->weights->depth;
  if ((double)rows * (double)job->stride * (double)depth < TL_RECUR_WORTH)
    machine.parallel.threads = 1;
  tl_rt_spread(&machine, tl_recur_pack, job, job->directions * TL_RECUR_PRODUCTS);
  job->parts = tl_rt_ceil_div(rows, TL_RECUR_ROWS);
  tl_rt_spread(&machine, tl_recur_project, job, job->directions * job->parts);
  int64_t for_threads = tl_rt_ceil_div(machine.parallel.threads, job->directions);
  job->parts =
      tl_rt_max(tl_rt_ceil_div(job->batch, TL_RECUR_ITEMS), tl_rt_min(for_threads, job->batch));
  tl_rt_spread(&machine, tl_recur_run, job, job->directions * job->parts);
}

TL_RT const char *tl_rt_recur(const tl_rt_operands *operands) {
  const int64_t *x = operands->inputs[TL_RT_X].type.shape,
                *r = operands->inputs[TL_RT_R].type.shape;
  int64_t first = operands->numbers[TL_RT_BATCH_FIRST];
  tl_recur_job job = {operands,
                      first,
                      x[first],
                      x[!first],
                      r[0],
                      operands->numbers[TL_RT_CELL],
                      r[2],
                      .stride = tl_rt_padded(r[1]) + TL_RT_PANEL,
                      .clip = tl_rt_float_number(operands, TL_RT_CLIP)};
  int64_t steps[2][4] = {{job.steps, job.directions, job.batch, job.size},
                         {job.batch, job.steps, job.directions, job.size}};
  int64_t states[2][3] = {{job.directions, job.batch, job.size},
                          {job.batch, job.directions, job.size}};
  for (size_t i = 0; i < operands->output_count; i++)
    tl_rt_set_shape(&operands->outputs[i], i ? states[first] : steps[first]);
  if (!job.size || !job.batch) return NULL;

  /* Panels start on a cache line. */
  char *memory = operands->working->data;
  tl_recur_room room = {memory ? (float *)(memory + -(uintptr_t)memory % TL_MODEL_ALIGNMENT) : NULL,
                        0};
  for (int64_t i = 0; i < job.directions; i++) tl_recur_lay_out(&job, i, &room);
  tl_rt_scratch(operands, tl_checked_add(room.used, TL_RT_PANEL), sizeof(float));
  if (!operands->outputs->data) return NULL;
  for (int64_t item = 0; item < job.batch; item++) {
    int64_t length = tl_recur_length(&job, item);
    if (length < 0 || length > job.steps) return "the length of a sequence is out of range";
  }
  tl_recur_compute(&job);
  return NULL;
}
