#include "ir/types.h"

#include <assert.h>

const tl_type tl_int_type = {.kind = TL_TYPE_INT};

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
  tl_type type = {TL_TYPE_TENSOR, dtype, rank, TL_COPY(&module->arena, dims, (size_t)rank)};
  return TL_COPY(&module->arena, &type, 1);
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
  if (a->rank != b->rank) return false;
  for (int axis = 0; axis < a->rank; axis++) {
    if (!tl_proves_equal(module->analyzer, a->dims[axis], b->dims[axis])) return false;
  }
  return true;
}

bool tl_fixed_shape(const tl_module *module, const tl_type *type, int64_t *out_shape,
                    int64_t *out_count) {
  size_t bytes;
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

static const char *name_of_var(void *user, tl_expr var) {
  const tl_printer *printer = user;
  return printer->name(printer, tl_value_of(printer->module, var));
}

void tl_print_index(const tl_printer *printer, tl_expr expr) {
  tl_print_expr(printer->text, printer->module->analyzer, expr, printer->name ? name_of_var : NULL,
                (void *)printer);
}

void tl_print_indices(const tl_printer *printer, const tl_expr *exprs, size_t count) {
  tl_text_add(printer->text, "[");
  for (size_t i = 0; i < count; i++) {
    if (i) tl_text_add(printer->text, ", ");
    tl_print_index(printer, exprs[i]);
  }
  tl_text_add(printer->text, "]");
}

void tl_print_type(const tl_printer *printer, const tl_type *type) {
  tl_text_add(printer->text, type->kind == TL_TYPE_INT ? "int" : tl_dtype_of(type->dtype)->name);
  if (type->kind == TL_TYPE_TENSOR) tl_print_indices(printer, type->dims, (size_t)type->rank);
}

const char *tl_show_type(tl_module *module, const tl_type *type) {
  tl_text text = {.context = module->context};
  tl_print_type(&(tl_printer){module, &text, NULL}, type);
  return tl_text_finish(&text, &module->arena);
}

const char *tl_show_index(tl_module *module, tl_expr expr) {
  tl_text text = {.context = module->context};
  tl_print_index(&(tl_printer){module, &text, NULL}, expr);
  return tl_text_finish(&text, &module->arena);
}
