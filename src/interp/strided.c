/* A fast way through the formulas by which weights are folded: one load, or one f32 operation on
 * two, at offsets that are linear in the position. It gives the same bits as the general way. */
#include "interp/elements.h"

#include "ops/scalar.h"

#include <string.h>

enum { FEWEST_ELEMENTS = 1 << 10, COLUMNS_OF_TILE = 64 };

typedef struct {
  const char *data;
  int64_t strides[TL_MAX_RANK]; /* in bytes */
  float literal;
} source;

typedef struct {
  tl_primitive_id id; /* if there are two sources */
  size_t count, size;
  source sources[2];
  int rank;
  int64_t shape[TL_MAX_RANK];
} job;

static bool find_source(tl_module *module, tl_region formula, const tl_surroundings *outside,
                        tl_value element, job *out) {
  source *own = &out->sources[out->count++];
  tl_op load = tl_definer(module, element);
  tl_number number;
  if (tl_dtype_in(module, element) == TL_F32 && tl_as_literal(module, element, &number)) {
    own->literal = (float)number.real;
    own->data = (const char *)&own->literal;
    return true;
  }
  if (tl_code(module, load) != TL_OP_LOAD) return false;
  tl_expr vars[TL_MAX_RANK], steps[TL_MAX_RANK], base;
  int64_t first, size = (int64_t)out->size;
  for (int axis = 0; axis < out->rank; axis++) {
    vars[axis] = tl_var_of(module, tl_param(module, formula, (size_t)axis));
  }
  if (!tl_linear_form(module->analyzer, tl_expr_of(module, load, 0), vars, (size_t)out->rank, steps,
                      &base) ||
      !tl_as_int(module->analyzer, base, &first)) {
    return false;
  }
  for (int axis = 0; axis < out->rank; axis++) {
    if (!tl_as_int(module->analyzer, steps[axis], &own->strides[axis])) return false;
    own->strides[axis] = out->shape[axis] > 1 ? own->strides[axis] * size : 0;
  }
  own->data = outside->data_of(outside->user, tl_operand(module, load, 0));
  own->data += first * size;
  return true;
}

static bool find_job(tl_module *module, tl_region formula, const tl_surroundings *outside,
                     job *out) {
  TL_EACH_OP (module, formula, op) {
    if (tl_code(module, op) == TL_OP_TO_INDEX) return false;
  }
  tl_value element = tl_yield(module, formula, 0);
  tl_op last = tl_definer(module, element);
  if (tl_code(module, last) != TL_OP_PRIMITIVE) {
    return find_source(module, formula, outside, element, out);
  }
  out->id = (tl_primitive_id)tl_parts(module, last).variant;
  bool is_basic =
      out->id == TL_P_add || out->id == TL_P_sub || out->id == TL_P_mul || out->id == TL_P_div;
  return is_basic && tl_dtype_in(module, element) == TL_F32 &&
         find_source(module, formula, outside, tl_operand(module, last, 0), out) &&
         find_source(module, formula, outside, tl_operand(module, last, 1), out);
}

/* Makes the last axis as long as the strides allow. */
static void join_last_axes(job *self) {
  for (int last = self->rank - 1; last > 0; last--) {
    int64_t length = self->shape[last];
    for (size_t i = 0; i < self->count && length > 1 && self->shape[last - 1] > 1; i++) {
      if (self->sources[i].strides[last - 1] != self->sources[i].strides[last] * length) return;
    }
    for (size_t i = 0; i < self->count && length > 1; i++) {
      self->sources[i].strides[last - 1] = self->sources[i].strides[last];
    }
    self->shape[last - 1] *= length;
    self->rank--;
  }
}

static void copy_row(char *out, const char *in, int64_t stride, int64_t count, size_t size) {
#define COPY(bytes)                                                                                \
  for (int64_t i = 0; i < count; i++) memcpy(out + i * (bytes), in + i * stride, bytes)
  if (stride == (int64_t)size) {
    memcpy(out, in, (size_t)count * size);
  } else if (size == 4) {
    COPY(4);
  } else if (size == 2) {
    COPY(2);
  } else {
    COPY((int64_t)size);
  }
#undef COPY
}

static void compute_row(const job *self, char *out, const char *const *in, int64_t count) {
  int64_t left = self->sources[0].strides[self->rank - 1];
  int64_t right = self->sources[1].strides[self->rank - 1];
  const char *first = in[0], *second = in[1];
  tl_primitive_id id = self->id;
  if (self->count == 1) copy_row(out, first, left, count, self->size);
  for (int64_t i = 0; i < count && self->count == 2; i++) {
    float a, b;
    memcpy(&a, first + i * left, sizeof a);
    memcpy(&b, second + i * right, sizeof b);
    a = id == TL_P_mul ? a * b : id == TL_P_add ? a + b : id == TL_P_sub ? a - b : a / b;
    memcpy(out + i * (int64_t)sizeof a, &a, sizeof a);
  }
}

/* Computes `count` elements of every row, from `column` on. */
static void compute_columns(const job *self, char *out, int64_t rows, int64_t column,
                            int64_t count) {
  int last = self->rank - 1;
  int64_t position[TL_MAX_RANK] = {0};
  position[last] = column;
  for (int64_t row = 0; row < rows; row++) {
    const char *in[2] = {0};
    for (size_t i = 0; i < self->count; i++) {
      int64_t offset = 0;
      for (int axis = 0; axis <= last; axis++) {
        offset += position[axis] * self->sources[i].strides[axis];
      }
      in[i] = self->sources[i].data + offset;
    }
    compute_row(self, out + (row * self->shape[last] + column) * (int64_t)self->size, in, count);
    for (int axis = last - 1; axis >= 0 && ++position[axis] == self->shape[axis]; axis--) {
      position[axis] = 0;
    }
  }
}

bool tl_compute_strided(tl_module *module, tl_region formula, const tl_surroundings *outside,
                        const tl_tensor *shape, void *data) {
  int64_t total = tl_element_count(shape);
  if (total < FEWEST_ELEMENTS) return false;
  job self = {.size = tl_dtype_of(shape->dtype)->size, .rank = shape->rank};
  memcpy(self.shape, shape->shape, (size_t)shape->rank * sizeof *self.shape);
  if (!find_job(module, formula, outside, &self)) return false;
  join_last_axes(&self);
  int64_t length = self.shape[self.rank - 1];
  /* A transposition reads only a few rows at a time, which stay in the cache. */
  bool is_scattered = self.sources[0].strides[self.rank - 1] > (int64_t)self.size;
  int64_t width = is_scattered ? COLUMNS_OF_TILE : length;
  for (int64_t column = 0; column < length; column += width) {
    compute_columns(&self, data, total / length, column,
                    length - column < width ? length - column : width);
  }
  return true;
}
