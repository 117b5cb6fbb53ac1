/* A model is a file and the user's choices. Its IR is made from those when it is needed. */
#ifndef TL_API_MODEL_H
#define TL_API_MODEL_H

#include "codegen/codegen.h"
#include "onnx/import.h"
#include "tenlo/model.h"

struct tl_model {
  tl_context *context;
  tl_arena arena;
  const char *path;
  tl_onnx_file *file;         /* or */
  const tl_bytes *text;       /* that of a .tl file, or */
  struct tl_library *library; /* one that is compiled already */
  tl_string_list input_names; /* in the ONNX file */
  tl_dict input_by_name;      /* to its position there, plus 1 */
  tl_import_options options;
  uint64_t options_hash;
  tl_module *module;    /* typed and not yet lowered, or NULL */
  tl_module *described; /* the same, with the nodes that cannot run */
  tl_module *runnable;  /* the same, as passes/entry.h leaves it */
};

/* NULL on failure. The last hands the runnable one over, for a caller that lowers or keeps it. */
tl_module *tl_typed_module(tl_model *model);
tl_module *tl_runnable_module(tl_model *model);
tl_module *tl_take_module(tl_model *model);

/* Fails if the model is a shared library. */
bool tl_has_source(const tl_model *model);
/* Fails unless the model came from an ONNX file, which writing one needs. */
bool tl_is_onnx_model(const tl_model *model);

/* Gives each input that has no shape the rank of its array. */
bool tl_take_ranks(tl_model *model, const tl_array *inputs, size_t count);

/* Its position in `input_names`. Fails, listing the inputs, if there is none of that name. */
bool tl_find_input(const tl_model *model, const char *name, size_t *out_position);
bool tl_fail_on_unknown_input(tl_context *context, const char *name, const char *const *names,
                              size_t count);
/* Puts the model's path before the message, unless it is there. Returns false. */
bool tl_fail_in_model(const tl_model *model);

/* Copies a struct of options that begins with its size, over the defaults in `out`. */
bool tl_read_options(tl_context *context, const void *given, void *out, size_t size);
bool tl_read_compile_options(tl_context *context, const tl_compile_options *given,
                             tl_pass_options *out_options);

#endif
