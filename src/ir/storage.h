/* How a running function holds its values, for the interpreter and generated code alike.
 *
 * A value is a row of slots (runtime/heap.h) in its function's frame. A frame begins with what the
 * caller fills in: the closure that is called, what that has captured, and then the arguments. The
 * dimensions of a definition count as its first arguments. */
#ifndef TL_IR_STORAGE_H
#define TL_IR_STORAGE_H

#include "ir/facts.h"

size_t tl_slots_for(const tl_type *type);
/* Where a field of a tuple starts. */
size_t tl_field_slot(const tl_type *tuple, size_t field);
/* Whether such a value may keep an object alive. */
bool tl_may_own(const tl_type *type);
static inline bool tl_is_tensor(const tl_type *type) {
  return type->kind == TL_TYPE_TENSOR || type->kind == TL_TYPE_SHAPE;
}
static inline bool tl_is_scalar(const tl_type *type) {
  return type->kind == TL_TYPE_INT || type->kind == TL_TYPE_BOOL;
}

/* A tensor, an int or a bool inside a value. The last two are described as tensors of rank 0. */
typedef struct {
  const tl_type *type;
  size_t slot; /* counted from the value's first */
  tl_dtype dtype;
  int rank;
} tl_leaf;
typedef TL_LIST(tl_leaf) tl_leaf_list;

/* Appends them, and returns how the value prints, with a % for each: "(%, (%, <fn>))". */
const char *tl_find_leaves(tl_arena *arena, const tl_type *type, tl_leaf_list *out);

/* One size that a MATCH_CAST defines or checks. */
typedef struct {
  tl_expr dim;
  bool defines;
  size_t slot;     /* of the value, that holds the size or, for a shape, */
  int64_t element; /* the list in which it has this position; else -1 */
  const char *cause;
} tl_cast_step;

/* Those that define come first. The last has no `dim`. */
const tl_cast_step *tl_cast_steps(tl_module *module, tl_arena *arena, tl_op cast);

/* The slots of one definition or closure. */
typedef struct {
  tl_module *module;
  tl_value_list captures;
  size_t slot_count;
  tl_map slot_of, ending_of;
  tl_value_list endings;
} tl_storage;

/* `function` may be none. Constants and packed ones are not captured, and stay where they are. */
tl_storage tl_new_storage(tl_module *module, tl_op function);
void tl_free_storage(tl_storage *storage);
/* The fields of its closure: the function, and then what it captures. */
size_t tl_record_size(const tl_storage *storage);
bool tl_is_stored_once(const tl_module *module, tl_value value);

/* These add the slots when they are first asked for. A loop or a branch has one of its own. */
size_t tl_slot_of(tl_storage *storage, tl_value value);
size_t tl_slot_of_op(tl_storage *storage, tl_op op);

/* Finds when the region's own values are last needed. The other three then give those that may own
 * an object and end at its start, after an op, or once its yields are taken. The last is none. */
void tl_find_endings(tl_storage *storage, tl_region region);
const tl_value *tl_never_used(const tl_storage *storage, tl_region region);
const tl_value *tl_ended_by(const tl_storage *storage, tl_op op);
const tl_value *tl_ended_with(const tl_storage *storage, tl_region region);

#endif
