/* Nodes and tensors that tenlo cannot compute, and only carries to the file that it writes. */
#include "onnx/importer.h"
#include "ops/table.h"

#include <string.h>

const tl_fact_key tl_onnx_source_fact = {"onnx_source", TL_ON_OPS, TL_ANNOTATION, NULL, NULL};

bool tl_may_carry(const tl_importer *im) {
  return im->options->purpose != TL_TO_RUN && strstr(tl_context_error(im->context), "unsupported");
}

bool tl_carry_node(tl_importer *im, const tl_onnx_node *node, const char *origin,
                   tl_region meaning) {
  size_t inputs = node->inputs.count, captures = node->captures.count;
  tl_value *operands = tl_import_values(im, &node->inputs, captures);
  for (size_t i = 0; operands && i < captures; i++) {
    if (!tl_import_value(im, node->captures.items[i], &operands[inputs + i])) return false;
  }
  if (!operands) return false;
  tl_op op = tl_new_op(im->module,
                       &(tl_op_parts){TL_OP_OPERATOR, TL_Opaque, .operand_count = inputs + captures,
                                      .operands = operands, .result_count = node->outputs.count,
                                      .region_count = meaning.index != 0, .regions = &meaning});
  return tl_place_node(im, op, node, origin, 0, node->outputs.count);
}

tl_op tl_carry_initializer(tl_importer *im, const tl_onnx_tensor *initializer) {
  tl_op op = tl_new_op(im->module, &(tl_op_parts){TL_OP_OPERATOR, TL_Opaque, .result_count = 1});
  tl_onnx_source source = {.initializer = initializer};
  tl_set_fact(im->module, &tl_onnx_source_fact, op.index, TL_COPY(&im->module->arena, &source, 1));
  return op;
}

/* A number, or a dimension of the inputs. */
static tl_expr declared_size(tl_module *module, tl_onnx_dim dim) {
  tl_op main = tl_main_function(module);
  if (dim.value >= 0) return tl_int(module->analyzer, dim.value);
  for (size_t i = 0; i < tl_dim_count(module, main); i++) {
    tl_value known = tl_dim(module, main, i);
    if (!strcmp(tl_name_of(module, known), dim.param)) return tl_var_of(module, known);
  }
  return (tl_expr){0};
}

/* Weights in float8 or under 8 bits are common, and should not leave all that follows untyped. NULL
 * for any op but one that dequantises such. */
static const tl_type *dequantised_type(tl_module *module, tl_op op) {
  if (!tl_is_operator(module, op, TL_DequantizeLinear) || tl_find_attr(module, op, "output_dtype"))
    return NULL;
  tl_op maker = tl_definer(module, tl_operand(module, op, 0));
  const tl_onnx_source *source = tl_get_fact(module, &tl_onnx_source_fact, maker.index);
  const tl_type *scale = tl_type_of(module, tl_operand(module, op, 1));
  if (!source || !source->initializer || !scale || !scale->dtype) return NULL;
  const tl_int_list *dims = &source->initializer->dims;
  size_t bytes;
  if (dims->count > TL_MAX_RANK ||
      !tl_checked_size(scale->dtype, (int)dims->count, dims->items, &bytes))
    return NULL;
  return tl_type_of_tensor(module, &(tl_tensor){scale->dtype, (int)dims->count, dims->items, NULL});
}

const tl_type *tl_declared_type(tl_module *module, tl_op op, size_t result) {
  const tl_onnx_source *source = tl_get_fact(module, &tl_onnx_source_fact, op.index);
  if (!source) return NULL;
  const tl_type *dequantised = dequantised_type(module, op);
  if (dequantised) return dequantised;
  const tl_onnx_value *declared = source->node ? tl_declaration(source->file, source->graph,
                                                                source->node->outputs.items[result])
                                               : NULL;
  if (!declared || !declared->kind || strcmp(declared->kind, "tensor") != 0 ||
      !tl_dtype_of(declared->elem_type)) {
    return tl_foreign_type(module, 0);
  }
  tl_dtype dtype = (tl_dtype)declared->elem_type;
  if (!declared->has_shape || declared->dims.count > TL_MAX_RANK)
    return tl_foreign_type(module, dtype);
  bool trusts_sizes = source->trusts_sizes && tl_declared_sizes_hold(source->file);
  tl_expr dims[TL_MAX_RANK] = {{0}};
  for (size_t axis = 0; trusts_sizes && axis < declared->dims.count; axis++) {
    dims[axis] = declared_size(module, declared->dims.items[axis]);
  }
  return tl_tensor_type(module, dtype, (int)declared->dims.count, dims);
}
