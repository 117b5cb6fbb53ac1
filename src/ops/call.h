/* One use of an operator, as its type rule, formula or composition sees it.
 *
 * The accessors check what they read. A bad op is rejected by one jump to tl_infer_op, so a rule
 * reads like the operator's specification. An op that has passed inference is never rejected
 * again, which lets formulas and passes use the same accessors. */
#ifndef TL_OPS_CALL_H
#define TL_OPS_CALL_H

#include "ops/scalar.h"
#include "ops/table.h"

/* Builds the element of `tensor` at `index`, for a formula. */
typedef tl_value tl_reader(void *user, tl_builder *at, tl_value tensor, const tl_expr *index);

struct tl_call {
  tl_module *module;
  tl_analyzer *analyzer;
  tl_op op;
  const tl_operator *row;
  int version;

  /* During inference. */
  tl_op def;  /* whose contract gathers the requirements that it can */
  tl_op site; /* `op`, or the placed one that it is a part of: checks go before this */
  jmp_buf *rejected;

  /* For a composition: where new operators go. If none, they go just before `op`. */
  tl_region region;

  /* For a formula. */
  tl_builder *at;
  tl_reader *read;
  void *user;
};

/* For an op that has passed inference. */
tl_call tl_call_of(tl_module *module, tl_op op);

/* Types an operator whose operands are typed, and finds its result's `symbolic` fact. What it
 * requires of the dimensions is established (ir/require.h), which may put ops before it. */
bool tl_infer_op(tl_module *module, tl_op def, tl_op op);
/* The same for an op that `outer` makes. */
void tl_infer_within(const tl_call *outer, tl_op op);

/* Refusals and requirements. */

_Noreturn void tl_reject(tl_call *call, const char *format, ...) TL_PRINTF(2);
/* Rejects the op if the condition is provably false, and else makes it hold. */
void tl_require(tl_call *call, tl_expr condition, const char *why);
void tl_require_equal(tl_call *call, tl_expr a, tl_expr b, const char *why);
void tl_require_at_least(tl_call *call, tl_expr value, int64_t least, const char *why);
void tl_require_rank(tl_call *call, size_t input, int least, int most);
void tl_require_dtype(tl_call *call, size_t input, int takes);
/* The inputs from `first` on, where present, have one element type. */
void tl_require_same_dtype(tl_call *call, size_t first);

/* Inputs and results. */

size_t tl_arg_count(const tl_call *call);
/* None if it was left out. */
tl_value tl_arg_value(const tl_call *call, size_t input);
static inline bool tl_has_arg(const tl_call *call, size_t input) {
  return tl_arg_value(call, input).index != 0;
}
const tl_type *tl_in(tl_call *call, size_t input);
const tl_type *tl_out(const tl_call *call);
size_t tl_out_count(const tl_call *call);
/* Simplifies the dimensions. A routine may leave some unknown. */
void tl_set_out(tl_call *call, tl_dtype dtype, int rank, const tl_expr *dims);
/* The same for any result of a routine. */
void tl_set_result(tl_call *call, size_t result, tl_dtype dtype, int rank, const tl_expr *dims);
/* Refuses more than TL_MAX_RANK axes. */
int tl_checked_rank(tl_call *call, int64_t rank);

/* Attributes. */

int64_t tl_attr_int(tl_call *call, const char *name, int64_t otherwise);
float tl_attr_float(tl_call *call, const char *name, float otherwise);
const char *tl_attr_string(tl_call *call, const char *name, const char *otherwise);
/* NULL if it is absent. */
const tl_attr *tl_attr_of_kind(tl_call *call, const char *name, tl_attr_kind kind);
/* The position of the attribute's value in `choices`, which ends with NULL. The first is the
 * default. */
int tl_attr_choice(tl_call *call, const char *name, const char *const *choices);
tl_dtype tl_attr_dtype(tl_call *call, const char *name);

/* Lists of integers. They are attributes in old opsets and inputs in new ones. */

typedef struct {
  bool present;
  size_t count;
  const tl_expr *items;
  bool are_read; /* just now, from a tensor of which nothing is known */
} tl_ints;

/* `attribute` may be NULL. If the input's elements are known neither as numbers nor as expressions,
 * ops before this one read them, and the input becomes a list of those ints. */
tl_ints tl_ints_of(tl_call *call, const char *attribute, size_t input);
/* The same for the sizes of a new tensor, which it checks. */
tl_ints tl_sizes_of(tl_call *call, const char *attribute, size_t input);
/* An input that holds one integer. */
tl_expr tl_single_int(tl_call *call, size_t input);
/* During inference: places an op that defines one int before the site, and returns its variable. */
tl_expr tl_add_int(tl_call *call, tl_op op, const char *name);
/* During inference: a call whose new operators go before this one, to compute what decides a shape.
 * Refuses `input` as known only at run time if they would be written to a file, or have no place.
 */
tl_call tl_call_before(tl_call *call, size_t input);
/* During inference: makes an input the tensor of its type that has these elements. */
void tl_replace_ints(tl_call *call, size_t input, tl_ints ints);
int64_t tl_known_int(tl_call *call, tl_expr expr, const char *what);
/* Counts a negative axis from the end, and checks the range. */
int tl_axis(tl_call *call, int64_t axis, int rank);
/* Distinct axes, in the order given. Returns how many. */
int tl_axis_list(tl_call *call, tl_ints axes, int rank, int *out_axes);
/* The same as a set: bit i stands for axis i. */
unsigned tl_axis_set(tl_call *call, tl_ints axes, int rank);

/* The `symbolic` fact of a value, or what its `constant` fact implies. NULL if unknown. */
const tl_symbolic *tl_symbolic_of(tl_module *module, tl_value value);

/* Broadcasting, as NumPy does it. */

/* Grows the shape in `dims` and `rank` to cover another. */
void tl_broadcast_into(tl_call *call, tl_expr *dims, int *rank, const tl_expr *other,
                       int other_rank);
/* An input broadcasts to a shape without growing it. */
void tl_require_broadcasts_to(tl_call *call, size_t input, const tl_expr *dims, int rank);
/* An input has one element, whatever its rank. */
void tl_require_single(tl_call *call, size_t input);
/* An input has exactly this shape. */
void tl_require_shape(tl_call *call, size_t input, const tl_expr *dims, int rank);
/* Where in an operand the element at `index` of the broadcast shape comes from. */
void tl_broadcast_index(tl_call *call, const tl_expr *index, const tl_expr *dims, int rank,
                        const tl_expr *operand, int operand_rank, tl_expr *out_index);

/* Formulas. 16-bit reals are read as f32, and the result is converted to the op's type. */

tl_value tl_read(tl_call *call, size_t input, const tl_expr *index);
tl_value tl_read_broadcast(tl_call *call, size_t input, const tl_expr *index);
/* Reads an input that has one element. */
tl_value tl_read_single(tl_call *call, size_t input);
/* Reads a position on an axis of `size`. It is read and checked outside the loops that it does not
 * depend on. */
tl_expr tl_read_position(tl_call *call, size_t input, const tl_expr *index, tl_expr size);

tl_value tl_build_element(tl_builder *at, tl_op op, const tl_expr *index, tl_reader *read,
                          void *user);
/* A region of its own that yields the op's element. Its parameters are the position on each axis,
 * and it loads from the operands in row-major order. */
tl_region tl_formula_region(tl_module *module, tl_op op);
/* Builds the formula and throws it away, which checks the attributes that only it reads. */
void tl_try_formula(const tl_call *call);

#endif
