/* From an ONNX file to the IR. */
#ifndef TL_ONNX_IMPORT_H
#define TL_ONNX_IMPORT_H

#include "ir/function.h"
#include "onnx/file.h"
#include "tenlo/arrays.h"

typedef struct {
  const char *name; /* of a dimension, or INPUT:AXIS */
  int64_t size;
} tl_fixed_dim;

/* For all but the first, what tenlo cannot compute is carried along. */
typedef enum { TL_TO_RUN, TL_TO_DESCRIBE, TL_TO_REWRITE } tl_import_purpose;

/* How the user has specialised the model. All zeros takes it as it is. */
typedef struct {
  TL_LIST(tl_fixed_dim) dims;
  tl_string_list assumptions;
  TL_LIST(tl_array) constants; /* values for inputs, which must last as long as the module */
  tl_string_list outputs;      /* if any, only what they need is imported */
  bool only_needed;            /* the same for the graph's own outputs, but all inputs stay */
  /* An input with a default is a constant, unless it is named here or all are kept. */
  tl_string_list overridden;
  bool keep_defaults;
  tl_import_purpose purpose;
  bool keeps_calls; /* of local functions, in a model that is to be rewritten */
} tl_import_options;

/* Adds the function "main", in which only the inputs and constants have types yet. */
bool tl_import_onnx(tl_module *module, tl_onnx_file *file, const tl_import_options *options);
/* For inference: the type that the file declares for a result of a node. NULL for any other op. */
const tl_type *tl_declared_type(tl_module *module, tl_op op, size_t result);

#endif
