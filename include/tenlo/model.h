/* A model: load it, specialise it, look at it, and compile it to C.
 *
 * A model, and every text and array that these functions give, lasts as long as its context. */
#ifndef TENLO_API_MODEL_H
#define TENLO_API_MODEL_H

#include "tenlo/arrays.h"

#include <stdbool.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct tl_model tl_model;

/* Maps an ONNX file, which must not be changed in place until the context ends. Only its encoding
 * is checked here; the first call that needs its types checks the rest.
 *
 * A path that ends in ".tl" is a program. A folder, or a path that ends in ".so", is a library from
 * `tenlo compile --shared`: it is loaded, so it must be trusted, and it can only be run. */
TL_API tl_status tl_model_load(tl_context *context, const char *path, tl_model **out_model);
/* The same for the content of an ONNX file, which it copies. External data is refused. */
TL_API tl_status tl_model_load_bytes(tl_context *context, const void *data, size_t size,
                                     tl_model **out_model);

/* Specialising. These copy their arguments, and leave sessions that exist as they are. */

/* `name` is that of a dimension of an input, or "INPUT:AXIS". */
TL_API tl_status tl_model_fix_dim(tl_model *model, const char *name, int64_t size);
/* Overwrites the shape that an input declares, fixed sizes too. A negative size leaves its axis as
 * it is. `name` may be NULL if only one input has no default. */
TL_API tl_status tl_model_set_shape(tl_model *model, const char *name, const int64_t *shape,
                                    size_t rank);
/* Adds a condition on the dimensions, such as "batch <= 8", to the input contract. */
TL_API tl_status tl_model_assume(tl_model *model, const char *condition);
/* Makes an input a constant. */
TL_API tl_status tl_model_fix_input(tl_model *model, const char *name, const tl_tensor *value);
/* The tensors named by these calls replace the outputs. All that they do not need is dropped. */
TL_API tl_status tl_model_keep_output(tl_model *model, const char *name);
/* Removes one of the outputs. The inputs stay. */
TL_API tl_status tl_model_drop_output(tl_model *model, const char *name);
/* An input that has a default is a constant, unless it is named here. NULL names every input. */
TL_API tl_status tl_model_expect_input(tl_model *model, const char *name);

/* Looking. */

typedef enum {
  TL_REPORT_TYPE = 0,   /* of the model as a function */
  TL_REPORT_SHAPES = 1, /* of every tensor, and the input contract */
  TL_REPORT_IR = 2,
  TL_REPORT_TYPE_JSON = 3,
  TL_REPORT_SHAPES_JSON = 4
} tl_report;

TL_API tl_status tl_model_report(tl_model *model, tl_report kind, const char **out_text);

/* Computes the facts in a list such as "range,live", and carries them through the passes `after`,
 * which may be NULL. The text is the program with its facts, or JSON. The model stays as it is. */
TL_API tl_status tl_model_analyze(tl_model *model, const char *facts, const char *after,
                                  bool as_json, const char **out_text);
/* Writes the same ONNX graph with the shape of each tensor. External data is not copied. */
TL_API tl_status tl_model_annotate(tl_model *model, const char *path);

/* Reads a number or nested lists, as in "[[1, 2], [3, 4]]", with the input's element type. */
TL_API tl_status tl_model_parse_input(tl_model *model, const char *name, const char *literal,
                                      tl_tensor *out_tensor);
/* Makes up small inputs whose sizes satisfy the contract. Integers are 0. */
TL_API tl_status tl_model_example_inputs(tl_model *model, const tl_array **out_inputs,
                                         size_t *out_count);

/* Compiling. */

/* Start from `{sizeof(tl_compile_options)}`, which has the defaults, as has a NULL pointer. */
typedef struct {
  size_t size;
  bool exact;              /* no rewrite may change rounding */
  bool verify_each;        /* check the IR after each pass */
  const char *print_after; /* a pass, or "all", after which `print` gets the IR */
  void (*print)(void *user, const char *pass, const char *text);
  void *user;
  void (*time)(void *user, const char *pass, double seconds); /* called after each pass */
  /* Only for tl_model_compile. */
  bool embed_weights; /* put them in NAME.c, and write no NAME.weights */
  bool shared;        /* also build libNAME.so, with the C compiler that CC names */
  const char *cpus;   /* for that, as in "x86-64-v3,x86-64-v4"; NULL for this machine's kind */
} tl_compile_options;

/* Writes NAME.c, NAME.h, NAME.weights, example.c and a Makefile, which need nothing of tenlo.
 * `name` is a C identifier. It makes the folder if need be, and replaces only files of its own. */
TL_API tl_status tl_model_compile(tl_model *model, const char *folder, const char *name,
                                  const tl_compile_options *options);

/* Draws the program, after `passes` unless that is NULL. The path's extension picks the format:
 * ".dot", or ".html", for which Graphviz's `dot` must be on the PATH. See docs/view.md. */
TL_API tl_status tl_model_view(tl_model *model, const char *passes, const char *path,
                               const tl_compile_options *options);

#ifdef __cplusplus
}
#endif
#endif
