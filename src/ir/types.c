#include "ir/types.h"

#include "ir/facts.h"

#include <assert.h>

const tl_type tl_int_type = {.kind = TL_TYPE_INT}, tl_bool_type = {.kind = TL_TYPE_BOOL},
              tl_unit_type = {.kind = TL_TYPE_TUPLE}, tl_hole_type = {.kind = TL_TYPE_HOLE};

const tl_type *tl_sort_type(tl_sort sort) {
  static const tl_type kinds[] = {{.kind = TL_TYPE_KIND, .sort = TL_SORT_TYPE},
                                  {.kind = TL_TYPE_KIND, .sort = TL_SORT_DTYPE},
                                  {.kind = TL_TYPE_KIND, .sort = TL_SORT_SHAPE}};
  return sort == TL_SORT_DIM ? &tl_int_type : &kinds[sort];
}

tl_sort tl_sort_of(const tl_module *module, tl_value generic) {
  const tl_type *type = tl_type_of(module, generic);
  return type && type->kind == TL_TYPE_KIND ? type->sort : TL_SORT_DIM;
}

const char *tl_sort_name(tl_sort sort) {
  static const char *const names[] = {"type", "dtype", "shape", "dim"};
  return names[sort];
}

static void measure(tl_type *whole, const tl_type *part) {
  if (!part) return;
  uint64_t parts = (uint64_t)whole->parts + part->parts + 1;
  whole->parts = parts < UINT32_MAX ? (uint32_t)parts : UINT32_MAX;
  if (part->depth >= whole->depth) whole->depth = part->depth + 1;
}

const tl_type *tl_new_type(tl_module *module, tl_type type) {
  type.parts = type.depth = 0;
  for (size_t i = 0; tl_has_items(&type) && i < type.count; i++) measure(&type, type.items[i]);
  measure(&type, type.element);
  measure(&type, type.shape);
  measure(&type, type.result);
  return TL_COPY(&module->arena, &type, 1);
}

const tl_type *const *tl_copy_types(tl_module *module, const tl_type *const *types, size_t count) {
  return count ? tl_arena_copy(&module->arena, types, count, sizeof(const tl_type *)) : NULL;
}

const tl_type *tl_shape_type(tl_module *module, const tl_expr *extents, size_t count) {
  tl_expr length = tl_int(module->analyzer, (int64_t)count);
  return tl_new_type(module, (tl_type){TL_TYPE_SHAPE, TL_I64, 1, .count = count,
                                       .dims = TL_COPY(&module->arena, &length, 1),
                                       .extents = TL_COPY(&module->arena, extents, count)});
}

const tl_type *tl_tuple_type(tl_module *module, const tl_type *const *fields, size_t count) {
  if (!count) return &tl_unit_type;
  return tl_new_type(module, (tl_type){TL_TYPE_TUPLE, .count = count,
                                       .items = tl_copy_types(module, fields, count)});
}

const tl_type *tl_ref_type(tl_module *module, const tl_type *held) {
  return tl_new_type(module,
                     (tl_type){TL_TYPE_REF, .count = 1, .items = tl_copy_types(module, &held, 1)});
}

const tl_type *tl_collection_type(tl_module *module, tl_type_kind kind, const tl_type *item) {
  size_t count = item != NULL;
  return tl_new_type(module,
                     (tl_type){kind, .count = count, .items = tl_copy_types(module, &item, count)});
}

const tl_type *tl_foreign_type(tl_module *module, tl_dtype dtype) {
  return tl_new_type(module,
                     (tl_type){TL_TYPE_FOREIGN, .element = dtype ? tl_element_type(dtype) : NULL});
}

const tl_type *tl_function_type(tl_module *module, const tl_type *const *params, size_t count,
                                const tl_type *result) {
  return tl_new_type(module, (tl_type){TL_TYPE_FUNCTION, .count = count, .result = result,
                                       .items = tl_copy_types(module, params, count)});
}

const tl_type *tl_forall_type(tl_module *module, const tl_value *binders, size_t count,
                              const tl_type *body) {
  if (!count) return body;
  return tl_new_type(module, (tl_type){TL_TYPE_FORALL, .count = count, .result = body,
                                       .binders = TL_COPY(&module->arena, binders, count)});
}

const tl_type *tl_variable_type(tl_module *module, tl_value variable) {
  return tl_new_type(module, (tl_type){TL_TYPE_VARIABLE, .variable = variable});
}

bool tl_is_plain_tensor(const tl_type *type) {
  if (type->kind != TL_TYPE_TENSOR && type->kind != TL_TYPE_SHAPE) return false;
  for (int axis = 0; axis < type->rank; axis++) {
    if (!type->dims[axis].index) return false;
  }
  for (size_t i = 0; i < type->count; i++) {
    if (!type->extents[i].index) return false;
  }
  return !type->element && !type->shape;
}

const tl_type *tl_element_type(tl_dtype dtype) {
#define ELEMENT(of) [of] = {.kind = TL_TYPE_ELEMENT, .dtype = (of) }
  static const tl_type types[] = {
      ELEMENT(TL_F16), ELEMENT(TL_BF16), ELEMENT(TL_F32),  ELEMENT(TL_F64), ELEMENT(TL_I8),
      ELEMENT(TL_I16), ELEMENT(TL_I32),  ELEMENT(TL_I64),  ELEMENT(TL_U8),  ELEMENT(TL_U16),
      ELEMENT(TL_U32), ELEMENT(TL_U64),  ELEMENT(TL_BOOL),
  };
#undef ELEMENT
  assert(tl_dtype_of(dtype));
  return &types[dtype];
}

const tl_type *tl_tensor_type(tl_module *module, tl_dtype dtype, int rank, const tl_expr *dims) {
  assert(rank >= 0 && rank <= TL_MAX_RANK);
  return tl_new_type(module, (tl_type){TL_TYPE_TENSOR, dtype, rank,
                                       .dims = TL_COPY(&module->arena, dims, (size_t)rank)});
}

const tl_type *tl_type_of_tensor(tl_module *module, const tl_tensor *tensor) {
  tl_expr dims[TL_MAX_RANK];
  assert(tensor->rank <= TL_MAX_RANK);
  for (int axis = 0; axis < tensor->rank; axis++) {
    dims[axis] = tl_int(module->analyzer, tensor->shape[axis]);
  }
  return tl_tensor_type(module, tensor->dtype, tensor->rank, dims);
}

bool tl_same_shape(tl_module *module, const tl_type *a, const tl_type *b) {
  if (a->rank != b->rank || !tl_is_plain_tensor(a) || !tl_is_plain_tensor(b)) return false;
  for (int axis = 0; axis < a->rank; axis++) {
    if (!tl_proves_equal(module->analyzer, a->dims[axis], b->dims[axis])) return false;
  }
  return true;
}

bool tl_fixed_shape(const tl_module *module, const tl_type *type, int64_t *out_shape,
                    int64_t *out_count) {
  size_t bytes;
  if (!type->dtype || type->shape) return false;
  for (int axis = 0; axis < type->rank; axis++) {
    if (!tl_as_int(module->analyzer, type->dims[axis], &out_shape[axis])) return false;
  }
  if (!tl_checked_size(type->dtype, type->rank, out_shape, &bytes)) return false;
  *out_count = (int64_t)(bytes / tl_dtype_of(type->dtype)->size);
  return true;
}

tl_expr tl_product(tl_analyzer *analyzer, const tl_expr *dims, int count) {
  tl_expr product = tl_int(analyzer, 1);
  for (int axis = 0; axis < count; axis++) product = tl_mul(analyzer, product, dims[axis]);
  return product;
}

tl_expr tl_flatten(tl_analyzer *analyzer, const tl_expr *index, const tl_expr *dims, int rank) {
  tl_expr flat = tl_int(analyzer, 0);
  for (int axis = 0; axis < rank; axis++) {
    flat = tl_add(analyzer, tl_mul(analyzer, flat, dims[axis]), index[axis]);
  }
  return flat;
}

void tl_unflatten(tl_analyzer *analyzer, tl_expr flat, const tl_expr *dims, int rank,
                  tl_expr *out_index) {
  int outermost = 0;
  for (; outermost < rank - 1 && tl_is_int(analyzer, dims[outermost], 1); outermost++) {
    out_index[outermost] = tl_int(analyzer, 0);
  }
  for (int axis = rank - 1; axis > outermost; axis--) {
    /* An empty tensor has no positions, so any expression will do that does not divide by 0. */
    tl_expr extent = tl_is_int(analyzer, dims[axis], 0) ? tl_int(analyzer, 1) : dims[axis];
    out_index[axis] = tl_mod(analyzer, flat, extent);
    flat = tl_div(analyzer, flat, extent);
  }
  if (rank) out_index[outermost] = flat;
}
