/* Types. They are immutable, and last as long as the module. */
#ifndef TL_IR_TYPES_H
#define TL_IR_TYPES_H

#include "ir/ir.h"

typedef enum {
  TL_TYPE_INT,     /* an index, conceptually unbounded */
  TL_TYPE_ELEMENT, /* one element of a tensor, inside a formula or a loop */
  TL_TYPE_TENSOR
} tl_type_kind;

typedef struct {
  tl_type_kind kind;
  tl_dtype dtype;
  int rank;
  const tl_expr *dims;
} tl_type;

extern const tl_type tl_int_type;
const tl_type *tl_element_type(tl_dtype dtype);
const tl_type *tl_tensor_type(tl_module *module, tl_dtype dtype, int rank, const tl_expr *dims);
const tl_type *tl_type_of_tensor(tl_module *module, const tl_tensor *tensor);

/* Whether the Analyzer proves the shapes equal. */
bool tl_same_shape(tl_module *module, const tl_type *a, const tl_type *b);
/* Whether every dimension is a number, with a size that can be counted. */
bool tl_fixed_shape(const tl_module *module, const tl_type *type, int64_t *out_shape,
                    int64_t *out_count);

tl_expr tl_product(tl_analyzer *analyzer, const tl_expr *dims, int count);
/* Between a position in each axis and one in row-major order. Flattening what was unflattened
 * gives the very same expression back, with no context. */
tl_expr tl_flatten(tl_analyzer *analyzer, const tl_expr *index, const tl_expr *dims, int rank);
void tl_unflatten(tl_analyzer *analyzer, tl_expr flat, const tl_expr *dims, int rank,
                  tl_expr *out_index);

/* Where printed text goes, and how it names values. `name` may be NULL, for their own names. */
typedef struct tl_printer {
  tl_module *module;
  tl_text *text;
  const char *(*name)(const struct tl_printer *printer, tl_value value);
} tl_printer;

void tl_print_index(const tl_printer *printer, tl_expr expr);
void tl_print_indices(const tl_printer *printer, const tl_expr *exprs, size_t count);
void tl_print_type(const tl_printer *printer, const tl_type *type);
/* For messages. The text lasts as long as the module. */
const char *tl_show_type(tl_module *module, const tl_type *type);
const char *tl_show_index(tl_module *module, tl_expr expr);

#endif
