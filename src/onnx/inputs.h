/* Turns a graph's inputs into parameters: an int for each open dimension, then the tensors. */
#ifndef TL_ONNX_INPUTS_H
#define TL_ONNX_INPUTS_H

#include "onnx/plan.h"

typedef struct {
  const char *name;
  int64_t size; /* negative while it is open */
  tl_expr expr; /* none if it is open, and no parameter has it */
} tl_onnx_extent;

/* Start one as `{module, file, plan, options}`. */
typedef struct {
  tl_module *module;
  const tl_onnx_file *file;
  const tl_onnx_plan *plan;
  const tl_import_options *options;
  TL_LIST(tl_onnx_extent) extents;
  tl_dict extent_by_name;
  tl_map extent_by_axis;
  size_t dim_count;
} tl_onnx_inputs;

/* Sets `value` in the symbols that become parameters, and `fixed` in those that the user fixed. */
bool tl_add_parameters(tl_onnx_inputs *in, tl_region body);
/* Adds the user's assumptions to the contract. */
bool tl_add_assumptions(tl_onnx_inputs *in, tl_op def);
void tl_free_inputs(tl_onnx_inputs *in);

/* False for what exporters write for a size that they do not know; two such need not be equal. */
bool tl_names_a_size(const char *param);

/* Fails unless the input is a tensor with an element type of ours. */
bool tl_input_dtype(tl_context *context, const tl_onnx_value *input, tl_dtype *out_dtype);

#endif
