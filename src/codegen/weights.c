#include "codegen/weights.h"

#include "base/file.h"
#include "base/hash.h"
#include "codegen/codegen.h"
#include "codegen/embedded.h"
#include "runtime/launch.h"

#include <float.h>
#include <math.h>
#include <string.h>

static size_t packed_size(const tl_layout *layout) {
  if (layout->kind == TL_LAYOUT_BYTES) return tl_rt_bytes_packed_size(&layout->filter);
  return layout->kind == TL_LAYOUT_MATRIX
             ? tl_rt_gemm_packed_size(layout->rows, layout->columns)
             : tl_rt_conv_packed_size((tl_rt_conv_method)layout->kind, &layout->filter);
}

tl_op tl_new_pack(tl_module *module, tl_value constant, const tl_layout *layout) {
  int64_t numbers[sizeof *layout / sizeof(int64_t)];
  memcpy(numbers, layout, sizeof numbers);
  tl_attr attr = tl_ints_attr(module, "layout", numbers, TL_COUNT(numbers));
  tl_op op = tl_new_op(module, &(tl_op_parts){TL_OP_PACK, .operand_count = 1, .operands = &constant,
                                              .attr_count = 1, .attrs = &attr, .result_count = 1});
  tl_dtype dtype = tl_type_of(module, constant)->dtype;
  tl_expr count =
      tl_int(module->analyzer, (int64_t)(packed_size(layout) / tl_dtype_of(dtype)->size));
  tl_set_type(module, tl_result(module, op, 0), tl_tensor_type(module, dtype, 1, &count));
  tl_set_name(module, tl_result(module, op, 0), "packed");
  return op;
}

/* One tensor of the file. */
typedef struct {
  const tl_tensor *source;
  bool is_packed;
  tl_layout layout;
  size_t size;
} entry;

static entry entry_for(tl_module *module, tl_value value) {
  tl_op op = tl_definer(module, value);
  entry found = {.is_packed = tl_code(module, op) == TL_OP_PACK};
  found.source = tl_constant_of(module, found.is_packed ? tl_operand(module, op, 0) : value);
  if (found.is_packed)
    memcpy(&found.layout, tl_find_attr(module, op, "layout")->ints, sizeof found.layout);
  int64_t shape[TL_MAX_RANK], count;
  tl_fixed_shape(module, tl_type_of(module, value), shape, &count);
  found.size = (size_t)count * tl_dtype_of(found.source->dtype)->size;
  return found;
}

static void let_source_go(tl_module *module, const entry *read) {
  tl_let_pages_go(module->context, (tl_bytes){read->source->data, tl_byte_count(read->source)});
}

static size_t aligned(size_t size) {
  return (size + TL_MODEL_ALIGNMENT - 1) / TL_MODEL_ALIGNMENT * TL_MODEL_ALIGNMENT;
}

tl_weights *tl_new_weights(tl_module *module) {
  tl_weights *weights = TL_NEW(&module->arena, tl_weights, 1);
  weights->size = aligned(sizeof(tl_rt_weights_header));
  /* Another build may pack the same tensors in another way. */
  weights->fingerprint = tl_hash_bytes(0, tl_build_id, strlen(tl_build_id));
  return weights;
}

size_t tl_weight_offset(tl_module *module, tl_weights *weights, tl_value value) {
  uint32_t known = tl_map_get(&weights->entry_of, value.index);
  if (known) return weights->offsets.items[known - 1];
  entry added = entry_for(module, value);
  TL_PUSH(module->context, &weights->entries, value);
  TL_PUSH(module->context, &weights->offsets, weights->size);
  tl_map_put(module->context, &weights->entry_of, value.index, (uint32_t)weights->entries.count);
  weights->size += aligned(added.size);
  weights->fingerprint = tl_hash_bytes(weights->fingerprint, &added.layout, sizeof added.layout);
  weights->fingerprint =
      tl_hash_bytes(weights->fingerprint, added.source->data, tl_byte_count(added.source));
  let_source_go(module, &added);
  return TL_LAST(&weights->offsets);
}

static void write_padded(const void *data, size_t size, FILE *file) {
  static const char zeros[TL_MODEL_ALIGNMENT];
  if (size) fwrite(data, 1, size, file);
  fwrite(zeros, 1, aligned(size) - size, file);
}

static void write_packed(tl_context *context, const entry *packed, FILE *file) {
  const tl_layout *layout = &packed->layout;
  char *block = tl_alloc(context, packed->size + TL_MODEL_ALIGNMENT, 1);
  float *out = (float *)(block + (aligned((uintptr_t)block) - (uintptr_t)block));
  if (layout->kind == TL_LAYOUT_MATRIX) {
    const char *first =
        (const char *)packed->source->data + layout->offset * (int64_t)sizeof(float);
    tl_rt_gemm_pack(first, layout->rows, layout->columns, layout->row_stride, layout->column_stride,
                    out);
  } else if (layout->kind == TL_LAYOUT_BYTES) {
    tl_rt_byte_weights bytes = {(const uint8_t *)packed->source->data + layout->offset,
                                layout->row_stride, layout->column_stride,
                                tl_weight_shift(packed->source->dtype)};
    tl_rt_bytes_pack(&layout->filter, &bytes, out);
  } else {
    tl_rt_conv_pack((tl_rt_conv_method)layout->kind, &layout->filter, packed->source->data, out);
  }
  for (size_t i = 0; layout->flushes && i < packed->size / sizeof(float); i++)
    out[i] = fabsf(out[i]) < FLT_MIN ? 0 : out[i];
  write_padded(out, packed->size, file);
  tl_free(context, block);
}

void tl_write_weights(tl_module *module, const tl_program *program, FILE *file) {
  const tl_weights *weights = program->weights;
  tl_rt_weights_header header = tl_rt_header_for(weights->fingerprint, weights->size);
  write_padded(&header, sizeof header, file);
  for (size_t i = 0; i < weights->entries.count; i++) {
    entry next = entry_for(module, weights->entries.items[i]);
    if (next.is_packed && next.size) {
      write_packed(module->context, &next, file);
    } else {
      write_padded(next.source->data, next.size, file);
    }
    let_source_go(module, &next);
  }
}
