/* The types by which a program calls any compiled model. This file is copied into its header. */
#ifndef TENLO_MODEL_H
#define TENLO_MODEL_H

#include "parallel.h"

#include <stddef.h>
#include <stdint.h>

/* Models of one version have the same types, whichever tenlo wrote them, and so share a program. */
#define TL_MODEL_VERSION 1

/* Later versions may add failures. */
typedef enum {
  TL_MODEL_OK,
  TL_MODEL_BAD_DIMS,    /* the dimensions break the input contract, or sizes overflow */
  TL_MODEL_BAD_WEIGHTS, /* not the weights that this code was compiled with, or misaligned */
  TL_MODEL_BAD_MEMORY,  /* the workspace is too small or misaligned, or `allocate` gave nothing */
  TL_MODEL_BAD_INPUT,   /* the values make the run fail: an index, a check, an overflow, a depth */
  TL_MODEL_BAD_CPU      /* a shared library has no code that this CPU can run */
} tl_model_status;

/* Weights and the workspace start at a multiple of this. */
enum { TL_MODEL_ALIGNMENT = 64, TL_MODEL_MAX_RANK = 12 };

typedef struct {
  char message[1024];
} tl_model_error;

typedef struct {
  int64_t size;     /* -1 unless it is fixed */
  int dim;          /* its position in `dims` if it is one of them, and else -1 */
  const char *text; /* as in "3", "batch" or "past + 1" */
} tl_model_axis;

/* An input or an output, whatever the dimensions. */
typedef struct {
  const char *name;
  int element_type; /* as ONNX numbers them: 1 is float, 7 is int64_t */
  int rank;
  const tl_model_axis *axes;
} tl_model_port;

typedef struct {
  const char *key;
  const char *value; /* it has a NUL after its `size` bytes, and may have some among them */
  size_t size;
} tl_model_property;

/* What a model says of itself. */
typedef struct {
  size_t dim_count, input_count, output_count, metadata_count;
  const char *const *dim_names;
  const int64_t *example_dims; /* small ones that meet the contract; NULL if none were found */
  const tl_model_port *inputs, *outputs;
  const tl_model_property *metadata; /* ONNX's metadata_props */
} tl_model_info;

/* An input or an output at some dimensions. Its elements are dense, in row-major order, and aligned
 * for their type. */
typedef struct {
  const char *name;
  int element_type;
  int rank;
  int64_t shape[TL_MODEL_MAX_RANK];
  size_t bytes;
} tl_model_tensor;

/* Whether only a run finds this output's size. Then each axis that depends on the run has the size
 * -1, `bytes` is 0, and the output comes in tl_model_call.results. */
static inline int tl_model_is_late(const tl_model_tensor *output) {
  for (int axis = 0; axis < output->rank; axis++) {
    if (output->shape[axis] < 0) return 1;
  }
  return 0;
}

/* A tensor that a run has made. An `int` is an int64_t of rank 0, and a `bool` a bool of rank 0. */
typedef struct {
  tl_model_tensor type;
  void *data;
} tl_model_value;

/* One kernel of a run, for profiling. */
typedef struct {
  const char *label;
  int64_t flops; /* of its matrix products and convolutions, counted by their definitions */
  int64_t bytes; /* of the tensors that it reads and writes */
} tl_model_step;

/* All that one run needs. NAME_init starts one, and any member that is not needed stays zero. */
typedef struct {
  const void *weights;
  size_t weights_size;
  const int64_t *dims;
  const void *const *inputs;
  void *const *outputs; /* they overlap nothing, except as NAME_MAY_ALIAS allows */
  void *workspace;
  size_t workspace_size;
  tl_parallel parallel; /* all zeros for the calling thread alone */
  void (*after_step)(void *user, const tl_model_step *step); /* may be NULL */
  void *user;                                                /* goes to every callback */
  /* Memory for what has no size in advance. The header says whether a model needs these. They are
   * called on the calling thread. `size` is never 0; a block is aligned as by malloc, or NULL. A
   * run frees all that it allocates, except the `data` of its results when it succeeds. */
  void *(*allocate)(void *user, size_t size);
  void (*free)(void *user, void *block);
  /* One for each output, if any is late. A run fills those of the late ones, and does not use their
   * `outputs`. The caller frees each one's `data`, which is NULL after a failure. */
  tl_model_value *results;
  /* For each `print`; may be NULL. Each % in `layout`, as in "(%, (%, %))", is the next value. */
  void (*print)(void *user, const char *layout, const tl_model_value *values);
  uint64_t seed;     /* of random operators. Runs with one seed draw the same numbers */
  void *reserved[6]; /* zeros; room for later members, which keeps the version */
} tl_model_call;

#endif
