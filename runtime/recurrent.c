#include "recurrent.h"

static const tl_model_value *tl_rt_given(const tl_rt_operands *operands, size_t input) {
  return input < operands->input_count && operands->inputs[input].type.element_type
             ? &operands->inputs[input]
             : NULL;
}

static float tl_rt_float_number(const tl_rt_operands *operands, int position) {
  float number;
  memcpy(&number, &operands->numbers[position], sizeof number);
  return number;
}

/* The separate sums let the C compiler use vectors. */
static float tl_rt_dot(const float *a, const float *b, int64_t count) {
  enum { LANES = 16 };
  float sums[LANES] = {0}, sum = 0;
  int64_t i = 0;
  for (; i + LANES <= count; i += LANES) {
    for (int lane = 0; lane < LANES; lane++) sums[lane] += a[i + lane] * b[i + lane];
  }
  for (; i < count; i++) sum += a[i] * b[i];
  for (int lane = 0; lane < LANES; lane++) sum += sums[lane];
  return sum;
}

/* RNN, GRU and LSTM. */

/* One direction, on one sequence of the batch. */
typedef struct {
  const tl_rt_operands *operands;
  int64_t direction, gates, width, size;
  float *h, *c, *from_x, *from_h;
} tl_rt_cell;

static float tl_rt_activate(const tl_rt_cell *cell, int which, float x) {
  float clip = tl_rt_float_number(cell->operands, TL_RT_CLIP);
  /* The clip is for the gates, and not for the state of an LSTM. */
  if (which < 2) x = x > clip ? clip : x < -clip ? -clip : x;
  switch (cell->operands->numbers[TL_RT_ACTIVATIONS] >> (6 * cell->direction + 2 * which) & 3) {
  case TL_RT_SIGMOID: return 1 / (1 + expf(-x));
  case TL_RT_TANH: return tanhf(x);
  default: return x < 0 ? 0 : x;
  }
}

/* An entry of an input that has `count` for each direction, or 0. */
static float tl_rt_parameter(const tl_rt_cell *cell, size_t input, int64_t count, int64_t at) {
  const tl_model_value *given = tl_rt_given(cell->operands, input);
  return given ? ((const float *)given->data)[cell->direction * count + at] : 0;
}

/* Gates [first, end) of W or R times a vector, with their bias. */
static void tl_rt_project(const tl_rt_cell *cell, size_t input, const float *vector, int64_t first,
                          int64_t end) {
  int64_t rows = cell->gates * cell->size, width = input == TL_RT_W ? cell->width : cell->size;
  const float *matrix =
      (const float *)cell->operands->inputs[input].data + cell->direction * rows * width;
  float *out = input == TL_RT_W ? cell->from_x : cell->from_h;
  for (int64_t row = first * cell->size; row < end * cell->size; row++) {
    out[row] = tl_rt_dot(matrix + row * width, vector, width) +
               tl_rt_parameter(cell, TL_RT_BIAS, 2 * rows, input == TL_RT_W ? row : rows + row);
  }
}

static float tl_rt_gate(const tl_rt_cell *cell, int64_t gate, int64_t i) {
  return cell->from_x[gate * cell->size + i] + cell->from_h[gate * cell->size + i];
}

/* The gates are update, reset and new. `c` is free to hold the state once it is reset. */
static void tl_rt_gru_step(const tl_rt_cell *cell) {
  int64_t size = cell->size, resets_last = cell->operands->numbers[TL_RT_VARIANT];
  tl_rt_project(cell, TL_RT_R, cell->h, 0, resets_last ? 3 : 2);
  for (int64_t i = 0; i < size; i++) {
    float reset = tl_rt_activate(cell, 0, tl_rt_gate(cell, 1, i));
    cell->c[i] = reset * cell->h[i];
    if (resets_last) cell->from_h[2 * size + i] *= reset;
  }
  if (!resets_last) tl_rt_project(cell, TL_RT_R, cell->c, 2, 3);
  for (int64_t i = 0; i < size; i++) {
    float kept = tl_rt_activate(cell, 0, tl_rt_gate(cell, 0, i));
    cell->h[i] = (1 - kept) * tl_rt_activate(cell, 1, tl_rt_gate(cell, 2, i)) + kept * cell->h[i];
  }
}

static float tl_rt_peeping_gate(const tl_rt_cell *cell, int64_t gate, int64_t i) {
  float peephole = tl_rt_parameter(cell, TL_RT_PEEPHOLES, 3 * cell->size, gate * cell->size + i);
  return tl_rt_activate(cell, 0, tl_rt_gate(cell, gate, i) + peephole * cell->c[i]);
}

/* The gates of an LSTM are input, output, forget and new. */
static void tl_rt_cell_step(const tl_rt_cell *cell, const float *x) {
  tl_rt_project(cell, TL_RT_W, x, 0, cell->gates);
  if (cell->gates == TL_RT_GRU) {
    tl_rt_gru_step(cell);
    return;
  }
  tl_rt_project(cell, TL_RT_R, cell->h, 0, cell->gates);
  for (int64_t i = 0; i < cell->size; i++) {
    if (cell->gates == TL_RT_RNN) {
      cell->h[i] = tl_rt_activate(cell, 0, tl_rt_gate(cell, 0, i));
      continue;
    }
    float taken = tl_rt_peeping_gate(cell, 0, i);
    float kept =
        cell->operands->numbers[TL_RT_VARIANT] ? 1 - taken : tl_rt_peeping_gate(cell, 2, i);
    cell->c[i] = kept * cell->c[i] + taken * tl_rt_activate(cell, 1, tl_rt_gate(cell, 3, i));
    cell->h[i] = tl_rt_peeping_gate(cell, 1, i) * tl_rt_activate(cell, 2, cell->c[i]);
  }
}

typedef struct {
  int64_t batch_first, steps, batch, directions;
} tl_rt_sequences;

/* Steps past the end of a sequence give zeros, and so does the state of an empty one. */
static void tl_rt_run_sequence(const tl_rt_cell *cell, tl_rt_sequences all, int64_t item,
                               int64_t length) {
  const tl_rt_operands *operands = cell->operands;
  int64_t direction = cell->direction, size = cell->size;
  int64_t state =
      size * (all.batch_first ? item * all.directions + direction : direction * all.batch + item);
  size_t bytes = (size_t)size * sizeof(float);
  for (size_t i = 0; i < 2; i++) {
    const tl_model_value *first = length ? tl_rt_given(operands, TL_RT_FIRST_H + i) : NULL;
    for (int64_t k = 0; k < size; k++)
      (i ? cell->c : cell->h)[k] = first ? ((const float *)first->data)[state + k] : 0;
  }
  for (int64_t i = 0; i < all.steps; i++) {
    int64_t step =
        i < length && (direction || operands->numbers[TL_RT_BACKWARD]) ? length - 1 - i : i;
    int64_t in = all.batch_first ? item * all.steps + step : step * all.batch + item;
    int64_t out = all.batch_first ? in * all.directions + direction
                                  : (step * all.directions + direction) * all.batch + item;
    float *y = (float *)operands->outputs->data + out * size;
    if (i < length) tl_rt_cell_step(cell, (const float *)operands->inputs->data + in * cell->width);
    for (int64_t k = 0; k < size; k++) y[k] = i < length ? cell->h[k] : 0;
  }
  for (size_t i = 1; i < operands->output_count; i++) {
    memcpy((float *)operands->outputs[i].data + state, i == 1 ? cell->h : cell->c, bytes);
  }
}

static void tl_rt_set_shape(tl_model_value *out, const int64_t *shape) {
  memcpy(out->type.shape, shape, (size_t)out->type.rank * sizeof *shape);
}

TL_RT const char *tl_rt_recur(const tl_rt_operands *operands) {
  const int64_t *x = operands->inputs[TL_RT_X].type.shape,
                *r = operands->inputs[TL_RT_R].type.shape;
  int64_t first = operands->numbers[TL_RT_BATCH_FIRST], gates = operands->numbers[TL_RT_CELL],
          size = r[2];
  tl_rt_sequences all = {first, x[first], x[!first], r[0]};
  int64_t steps[2][4] = {{all.steps, all.directions, all.batch, size},
                         {all.batch, all.steps, all.directions, size}};
  int64_t states[2][3] = {{all.directions, all.batch, size}, {all.batch, all.directions, size}};
  for (size_t i = 0; i < operands->output_count; i++)
    tl_rt_set_shape(&operands->outputs[i], i ? states[first] : steps[first]);
  float *memory = tl_rt_scratch(operands, size, (size_t)(2 + 2 * gates) * sizeof *memory);
  if (!operands->outputs->data || !size) return NULL;
  tl_rt_cell cell = {operands,
                     0,
                     gates,
                     x[2],
                     size,
                     memory,
                     memory + size,
                     memory + 2 * size,
                     memory + (2 + gates) * size};
  const tl_model_value *lengths = tl_rt_given(operands, TL_RT_LENGTHS);
  for (; cell.direction < all.directions; cell.direction++) {
    for (int64_t item = 0; item < all.batch; item++) {
      int64_t length =
          lengths ? tl_rt_element(lengths->data, lengths->type.element_type, item) : all.steps;
      if (length < 0 || length > all.steps) return "the length of a sequence is out of range";
      tl_rt_run_sequence(&cell, all, item, length);
    }
  }
  return NULL;
}

/* Linear attention. The state of a head is a matrix, with a row for each element of a key. */

enum { TL_RT_QUERY, TL_RT_KEY, TL_RT_VALUE, TL_RT_PAST, TL_RT_DECAY, TL_RT_RATE };

typedef struct {
  const tl_rt_operands *operands;
  int64_t query_heads, key_heads, heads, out_heads, rows, columns;
  float *state, *row;
} tl_rt_memory;

/* Leaves in `row` the product of the state and the vector that starts at `at` of an input. */
static void tl_rt_recall(const tl_rt_memory *self, size_t input, int64_t at) {
  memset(self->row, 0, (size_t)self->columns * sizeof *self->row);
  for (int64_t i = 0; i < self->rows; i++) {
    float weight = (float)tl_rt_real_at(&self->operands->inputs[input], at + i);
    for (int64_t j = 0; j < self->columns; j++)
      self->row[j] += weight * self->state[i * self->columns + j];
  }
}

static void tl_rt_remember(const tl_rt_memory *self, int64_t token, int64_t head) {
  const tl_model_value *in = self->operands->inputs,
                       *decay = tl_rt_given(self->operands, TL_RT_DECAY);
  const tl_model_value *rate = tl_rt_given(self->operands, TL_RT_RATE);
  int64_t own = token * self->heads + head, columns = self->columns;
  int64_t key = (token * self->key_heads + head / (self->heads / self->key_heads)) * self->rows;
  for (int64_t i = 0; decay && i < self->rows; i++) {
    float kept = expf((float)tl_rt_real_at(
        decay, decay->type.shape[2] == self->heads ? own : own * self->rows + i));
    for (int64_t j = 0; j < columns; j++) self->state[i * columns + j] *= kept;
  }
  if (rate) tl_rt_recall(self, TL_RT_KEY, key);
  float share = rate ? (float)tl_rt_real_at(rate, rate->type.shape[2] == 1 ? token : own) : 1;
  for (int64_t j = 0; j < columns; j++) {
    self->row[j] = share * ((float)tl_rt_real_at(&in[TL_RT_VALUE], own * columns + j) -
                            (rate ? self->row[j] : 0));
  }
  for (int64_t i = 0; i < self->rows; i++) {
    float weight = (float)tl_rt_real_at(&in[TL_RT_KEY], key + i);
    for (int64_t j = 0; j < columns; j++) self->state[i * columns + j] += weight * self->row[j];
  }
}

static void tl_rt_answer(const tl_rt_memory *self, int64_t token, int64_t head) {
  float scale = tl_rt_float_number(self->operands, 3);
  if (scale == 0) scale = 1 / sqrtf((float)self->rows);
  int64_t sharing = self->out_heads / self->heads;
  for (int64_t out = head * sharing; out < (head + 1) * sharing; out++) {
    int64_t query = token * self->query_heads + out / (self->out_heads / self->query_heads);
    tl_rt_recall(self, TL_RT_QUERY, query * self->rows);
    for (int64_t j = 0; j < self->columns; j++) {
      tl_rt_set_real(self->operands->outputs, (token * self->out_heads + out) * self->columns + j,
                     scale * self->row[j]);
    }
  }
}

static void tl_rt_show_state(const tl_rt_memory *self, size_t output, int64_t position) {
  int64_t size = self->rows * self->columns;
  for (int64_t i = 0; output < self->operands->output_count && i < size; i++) {
    tl_rt_set_real(&self->operands->outputs[output], position * size + i, self->state[i]);
  }
}

TL_RT const char *tl_rt_linear_attention(const tl_rt_operands *operands) {
  const int64_t *heads = operands->numbers, *query = operands->inputs->type.shape;
  int64_t batch = query[0], steps = query[1], rows = query[2] / heads[0];
  int64_t columns = operands->inputs[TL_RT_VALUE].type.shape[2] / heads[2];
  tl_rt_memory self = {operands, heads[0], heads[1], heads[2], tl_index_max(heads[0], heads[2]),
                       rows,     columns,  NULL,     NULL};
  int64_t shapes[3][5] = {{batch, steps, tl_checked_mul(self.out_heads, columns)},
                          {batch, self.heads, rows, columns},
                          {batch, steps, self.heads, rows, columns}};
  for (size_t i = 0; i < operands->output_count; i++)
    tl_rt_set_shape(&operands->outputs[i], shapes[i]);
  self.row =
      tl_rt_scratch(operands, tl_checked_mul(tl_checked_add(rows, 1), columns), sizeof *self.row);
  if (!operands->outputs->data) return NULL;
  self.state = self.row + columns;
  const tl_model_value *past = tl_rt_given(operands, TL_RT_PAST);
  for (int64_t line = 0; line < batch * self.heads; line++) {
    int64_t head = line % self.heads, first = line / self.heads * steps;
    for (int64_t i = 0; i < rows * columns; i++)
      self.state[i] = past ? (float)tl_rt_real_at(past, line * rows * columns + i) : 0;
    for (int64_t token = first; token < first + steps; token++) {
      tl_rt_remember(&self, token, head);
      tl_rt_answer(&self, token, head);
      tl_rt_show_state(&self, 2, token * self.heads + head);
    }
    tl_rt_show_state(&self, 1, line);
  }
  return NULL;
}
