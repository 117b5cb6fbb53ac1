/* Types. They are immutable, and last as long as the module. */
#ifndef TL_IR_TYPES_H
#define TL_IR_TYPES_H

#include "ir/ir.h"

typedef enum {
  TL_TYPE_INT,     /* an index, conceptually unbounded */
  TL_TYPE_ELEMENT, /* one element of a tensor in a formula or a loop; a dtype, as an argument */
  TL_TYPE_TENSOR,
  TL_TYPE_BOOL,
  TL_TYPE_SHAPE,    /* held as, and usable as, the i64 list that dtype, rank and dims describe */
  TL_TYPE_TUPLE,    /* of the items; with none it is unit */
  TL_TYPE_REF,      /* to items[0] */
  TL_TYPE_SEQUENCE, /* of tensors that fit items[0]; without that, an empty one */
  TL_TYPE_OPTIONAL, /* likewise, of at most one */
  TL_TYPE_FUNCTION, /* from the items to `result` */
  TL_TYPE_FORALL,   /* `result`, for all binders */
  TL_TYPE_VARIABLE, /* `variable`: a generic that is no dimension, or a value that is a shape */
  TL_TYPE_KIND,     /* the type of such a generic, which says its `sort` */
  /* An ONNX value that tenlo only carries. With an `element`, a tensor of unknown rank. */
  TL_TYPE_FOREIGN,
  TL_TYPE_HOLE /* not inferred yet, or not determined by an open term */
} tl_type_kind;

/* The kinds of generics. One of kind dim is simply an int. */
typedef enum { TL_SORT_TYPE, TL_SORT_DTYPE, TL_SORT_SHAPE, TL_SORT_DIM } tl_sort;

/* Types share their parts, so one that is small in memory could take for ever to walk. */
enum { TL_MAX_TYPE_PARTS = 1 << 14 };
/* So do expressions. This many operators may a dimension have when it is written out. */
enum { TL_LONGEST_SIZE = 2000 };

struct tl_type {
  tl_type_kind kind;
  tl_dtype dtype; /* 0 if `element` is set */
  int rank;       /* 0 if `shape` is set */
  uint32_t hole;  /* inference's own number for a hole, or 0 */
  /* A dimension that is none is unknown: `?`. */
  const tl_expr *dims;
  /* A tensor's element type and shape where they are not spelled out: variables, in a well-kinded
   * type. A shape that is a hole is an unknown rank. */
  const tl_type *element, *shape;
  size_t count; /* of items, binders or extents */
  union {
    const tl_type *const *items;
    const tl_value *binders;
    const tl_expr *extents; /* what a shape holds; these too may be unknown */
  };
  const tl_type *result;
  tl_value variable;
  tl_sort sort;
  uint32_t parts, depth; /* of the types inside it, as a tree */
};

extern const tl_type tl_int_type, tl_bool_type, tl_unit_type, tl_hole_type;
/* The type of a generic of that kind. */
const tl_type *tl_sort_type(tl_sort sort);
tl_sort tl_sort_of(const tl_module *module, tl_value generic);
const char *tl_sort_name(tl_sort sort);

/* Copies `type` into the module, but not its arrays, and measures it. */
const tl_type *tl_new_type(tl_module *module, tl_type type);
const tl_type *const *tl_copy_types(tl_module *module, const tl_type *const *types, size_t count);
const tl_type *tl_shape_type(tl_module *module, const tl_expr *extents, size_t count);
const tl_type *tl_tuple_type(tl_module *module, const tl_type *const *fields, size_t count);
const tl_type *tl_ref_type(tl_module *module, const tl_type *held);
/* A sequence or an optional. `item` may be NULL. */
const tl_type *tl_collection_type(tl_module *module, tl_type_kind kind, const tl_type *item);
/* `dtype` may be 0. */
const tl_type *tl_foreign_type(tl_module *module, tl_dtype dtype);
const tl_type *tl_function_type(tl_module *module, const tl_type *const *params, size_t count,
                                const tl_type *result);
const tl_type *tl_forall_type(tl_module *module, const tl_value *binders, size_t count,
                              const tl_type *body);
const tl_type *tl_variable_type(tl_module *module, tl_value variable);

/* A tensor from its two arguments, and those from a tensor. */
const tl_type *tl_tensor_of(tl_module *module, const tl_type *element, const tl_type *shape);
const tl_type *tl_element_of(const tl_type *tensor);
const tl_type *tl_shape_of(tl_module *module, const tl_type *tensor);

static inline bool tl_has_items(const tl_type *type) {
  return type->kind >= TL_TYPE_TUPLE && type->kind <= TL_TYPE_FUNCTION;
}
static inline bool tl_is_collection(const tl_type *type) {
  return type->kind == TL_TYPE_SEQUENCE || type->kind == TL_TYPE_OPTIONAL;
}
/* Whether it is a tensor or a shape whose element type and every dimension are spelled out. */
bool tl_is_plain_tensor(const tl_type *type);

/* Appends the values that a type mentions and does not bind, from left to right, perhaps with
 * repeats. `type` may be NULL. */
void tl_type_mentions(tl_module *module, const tl_type *type, tl_value_list *out);

/* Whether a variable is by itself some dimension or some part of the type, so that a value of the
 * type shows it. Functions and references count only if `deeply`. */
bool tl_stands_alone(const tl_module *module, const tl_type *type, tl_value variable, bool deeply);

/* The one way to make a type from another. `dim` maps each known dimension and extent, and may
 * return none. `leaf` maps each variable and hole. Either may be NULL. A tensor whose element type
 * or shape becomes known spells it out. What does not change is shared. */
typedef struct tl_type_map {
  tl_module *module;
  void *user;
  tl_expr (*dim)(void *user, tl_expr dim);
  const tl_type *(*leaf)(void *user, const tl_type *leaf);
} tl_type_map;

const tl_type *tl_map_type(const tl_type_map *map, const tl_type *type);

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
/* `<T: dtype, n: dim>`, or nothing. */
void tl_print_generics(const tl_printer *printer, const tl_value *generics, size_t count);
void tl_print_type(const tl_printer *printer, const tl_type *type);
/* For messages. The text lasts as long as the module. */
const char *tl_show_type(tl_module *module, const tl_type *type);
const char *tl_show_index(tl_module *module, tl_expr expr);

#endif
