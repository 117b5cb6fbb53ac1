/* Linear attention. The state of a head is a matrix, with a row for each element of a key. */
#include "linear_attention.h"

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
