/* A session, which runs a model at any sizes that its contract allows. */
#ifndef TENLO_SESSION_H
#define TENLO_SESSION_H

#include "tenlo/model.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct tl_session tl_session;

/* Start from `{sizeof(tl_session_options)}`, which has the defaults, as has a NULL pointer. */
typedef struct {
  size_t size;
  const tl_compile_options *compile;
  int threads;    /* at most 1024; 0 for as many as the CPUs that the process may use */
  bool interpret; /* use the slow reference interpreter, which needs no C compiler */
  /* If not NULL, these are checked before any wait for the compiler. They are not kept. An input
   * that the model gives no shape gets the rank that it has here. */
  const tl_array *first_inputs;
  size_t first_input_count;
} tl_session_options;

/* Compiles the model with the C compiler that CC names, unless the cache has it, and loads it. The
 * cache is in TENLO_CACHE, or else XDG_CACHE_HOME/tenlo, or else HOME/.cache/tenlo. */
TL_API tl_status tl_session_create(tl_model *model, const tl_session_options *options,
                                   tl_session **out_session);
/* Stops its threads, and frees its code, weights and buffers. NULL is allowed. */
TL_API void tl_session_destroy(tl_session *session);

/* A session in another context, with which another thread can run the model at the same time. It
 * shares the code, the weights and the threads of `session`, and must not be used once that has
 * ended. This may be called while `session` runs. An interpreter cannot be cloned. */
TL_API tl_status tl_session_clone(const tl_session *session, tl_context *context,
                                  tl_session **out_clone);

/* Describing. What these give lasts as long as the session, and is NULL past the last position.
 * Later versions may add members at the end of both structs. */

typedef struct {
  const char *name;
  tl_dtype dtype;
  int rank;
  const int64_t *shape;     /* -1 for each size that is not fixed */
  const char *const *sizes; /* as in "3", "batch" or "past + 1"; NULL where that cannot be said */
} tl_port;

typedef struct {
  const char *key;
  const char *value; /* it has a NUL after its `size` bytes, and may have some among them */
  size_t size;
} tl_property;

TL_API int tl_session_threads(const tl_session *session);
TL_API const tl_port *tl_session_input(const tl_session *session, size_t position);
TL_API const tl_port *tl_session_output(const tl_session *session, size_t position);
/* The names of the inputs whose defaults it has as constants; see tl_model_expect_input. */
TL_API const char *tl_session_default(const tl_session *session, size_t position);
/* ONNX's metadata_props. */
TL_API const tl_property *tl_session_metadata(const tl_session *session, size_t position);
/* Those that the model has of producer_name, producer_version, domain, model_version, doc_string,
 * graph_name and graph_doc_string. */
TL_API const tl_property *tl_session_about(const tl_session *session, size_t position);

/* Running. */

/* The inputs may come in any order. The outputs are in the model's, and last until the session next
 * runs or ends; they may be inputs of that next run. */
TL_API tl_status tl_session_run(tl_session *session, const tl_array *inputs, size_t input_count,
                                const tl_array **out_outputs, size_t *out_count);

/* Sets the seed of the next run's random operators; each run adds 1 to it. It starts at 0, in a
 * clone too. */
TL_API void tl_session_seed(tl_session *session, uint64_t seed);

/* Checks the inputs, and gives the outputs that a run would, with no data, and with -1 for each
 * size that is not known before the run. They last until the next plan. */
TL_API tl_status tl_session_plan(tl_session *session, const tl_array *inputs, size_t input_count,
                                 const tl_array **out_outputs, size_t *out_count);

typedef struct {
  void *data;
  size_t size; /* in bytes */
} tl_buffer;

/* As tl_session_run, with a buffer for each output, into which that goes unless its data is NULL.
 * Compiled code writes straight into an aligned one, if the plan has the output's size. Fails if
 * one is too small. They must overlap neither the inputs nor each other. */
TL_API tl_status tl_session_run_into(tl_session *session, const tl_array *inputs,
                                     size_t input_count, const tl_buffer *buffers,
                                     const tl_array **out_outputs, size_t *out_count);

/* The last run's outputs as `tenlo run` prints them: a program's result as one value, and a model's
 * outputs one on each line. The text lasts as long as the context. */
TL_API tl_status tl_session_format_outputs(const tl_session *session, const char **out_text);

/* Asks for `print` to be called with each value that the program prints, as text without a newline.
 * It must not use the session. Until this is called, printing does nothing. */
TL_API void tl_session_on_print(tl_session *session, void (*print)(void *user, const char *text),
                                void *user);

/* Asks for `report` to be called after each kernel of compiled code, with the operations of its
 * matrix products and the bytes of its tensors. `label` lasts as long as the session. */
TL_API void tl_session_on_step(tl_session *session,
                               void (*report)(void *user, const char *label, int64_t flops,
                                              int64_t bytes),
                               void *user);

#ifdef __cplusplus
}
#endif
#endif
