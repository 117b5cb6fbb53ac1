/* What the files of type inference share.
 *
 * It goes forward through the ops, while the Analyzer knows what holds there. What is not known yet
 * is a hole, which unification fills. An op that cannot be typed waits, and the walk is repeated
 * while that helps. When it does not, the pressure rises, and waiting ops settle for less. */
#ifndef TL_ANALYSIS_INFERENCE_H
#define TL_ANALYSIS_INFERENCE_H

#include "analysis/infer.h"
#include "ir/clone.h"
#include "ir/function.h"
#include "ir/ints.h"
#include "ir/source.h"

typedef enum { TL_DONE, TL_WAITS, TL_FAILED } tl_outcome;

typedef enum {
  TL_PATIENT,
  TL_GUESSING,  /* a branch whose type is known stands for one that recurses */
  TL_EXPECTING, /* a hole becomes whatever is expected of it */
  TL_DEFAULTING /* a sign on holes is one on ints */
} tl_pressure;

/* A point of the program, for the question of what is in scope there. */
typedef struct {
  tl_region region;
  uint32_t time;
} tl_point;

typedef struct {
  const tl_type *filling;
  tl_point point; /* it mentions only what is in scope here */
} tl_hole;

typedef struct {
  tl_module *module;
  tl_context *context;
  tl_analyzer *analyzer;
  tl_infer_options options;
  tl_errors errors;
  tl_op def;

  TL_LIST(uint32_t) defined_at; /* by value, a time */
  TL_LIST(uint32_t) reached_at; /* by op; 0 before its first visit */
  TL_LIST(bool) finished;       /* by op */
  uint32_t time;
  size_t progress, visits;
  tl_pressure pressure;
  TL_LIST(tl_hole) holes; /* counted from 1 */

  tl_map named;                  /* a value with unknown dimensions to the cast that names them */
  tl_map before_loss;            /* a result to its place in `lost`, from 1 */
  TL_LIST(const tl_type *) lost; /* types before their local dimensions were forgotten */
  tl_map renamed_dims;           /* an op and such a dimension to the one that names it again */
  tl_op_list casts;
  tl_map spent_globals; /* those that have been instantiated */
  bool has_new_work;    /* an op that waits has been put behind the walk */
  tl_map started;       /* ops with regions whose parameters have their types */

  tl_map backups;                /* a loop whose state may have to widen to its untyped copy */
  tl_map widening;               /* the states that may */
  size_t open_loops, retries;    /* since the outermost of those began */
  bool can_retry, guessed_wrong; /* of the recursive definitions that are being inferred */
  tl_map guessed;                /* branches whose type is a guess */
  tl_map varying;                /* a branch's place and result to the dimensions that vary */

  tl_op spent;       /* one that its rule has replaced by the ops after it */
  bool is_trial;     /* of ops that will be erased again */
  bool ranks_varied; /* in that trial */
  size_t moved_ops;  /* into branches, so far */

  tl_value_list mentions; /* scratch */
} tl_inference;

static inline tl_outcome tl_worse(tl_outcome a, tl_outcome b) { return a > b ? a : b; }
static inline bool tl_is_hole(const tl_type *type) { return type->kind == TL_TYPE_HOLE; }

/* infer.c */

/* Adds an error at the op, and returns TL_FAILED. */
tl_outcome tl_type_error(tl_inference *in, tl_op op, const char *format, ...) TL_PRINTF(3);
/* Requires a condition at the op, or fails if that never holds. */
tl_outcome tl_demand(tl_inference *in, tl_op op, tl_expr condition, const char *why);
/* The caller has entered the region. A failed op does not fail it. */
tl_outcome tl_infer_region(tl_inference *in, tl_region region);
/* The same from one op on. */
tl_outcome tl_infer_from(tl_inference *in, tl_op first);
bool tl_is_finished(const tl_inference *in, tl_op op);
void tl_finish(tl_inference *in, tl_op op);
/* Notes where a value comes into scope. */
void tl_define_at(tl_inference *in, tl_value value, uint32_t time);
/* Notes where an op stands, and its results. */
void tl_reach_at(tl_inference *in, tl_op op, uint32_t time);
/* Just before the op. */
tl_point tl_point_of(const tl_inference *in, tl_op op);
/* Places a typed op that inference makes, before `next` or else last in the region. */
void tl_insert(tl_inference *in, tl_region region, tl_op next, tl_op op, uint32_t time);

/* holes.c */

const tl_type *tl_new_hole(tl_inference *in, tl_point point);
/* With its holes filled as far as they are. */
const tl_type *tl_filled(tl_inference *in, const tl_type *type);
const tl_type *tl_known(tl_inference *in, tl_value value);
bool tl_has_holes(const tl_type *type);
/* Fills a hole with what it can see of the type. False if that contains the hole. */
bool tl_fill(tl_inference *in, const tl_type *hole, const tl_type *type);
bool tl_is_visible(const tl_inference *in, tl_value value, tl_point point);
/* Each dimension that mentions what is out of scope at the point becomes unknown. */
const tl_type *tl_seen_from(tl_inference *in, const tl_type *type, tl_point point);
/* Forgets the known dimensions whose bits are set in `mask`, counted from the left; the last bit
 * stands for all the rest. */
const tl_type *tl_forget_dims(tl_inference *in, const tl_type *type, uint32_t mask);
/* Makes sure that an index expression mentions ints and bools, and unfolds it. */
tl_outcome tl_check_index(tl_inference *in, tl_op op, tl_expr *expr);
/* A type as written, in the form of inferred ones: unfolded, with shape values spelled out and new
 * holes at `point`. NULL gives a hole. */
tl_outcome tl_read_written(tl_inference *in, tl_op op, tl_point point, const tl_type **type);

/* relate.c */

/* Makes `actual` fit `expected` with no cast. Equalities that are unproved are required at the op.
 * `what` names the thing for a message. */
tl_outcome tl_fit(tl_inference *in, tl_op op, const tl_type *actual, const tl_type *expected,
                  const char *what);
/* The same for an operand or a yield, which may get a cast or be instantiated. */
tl_outcome tl_coerce_operand(tl_inference *in, tl_op op, size_t position, const tl_type *expected,
                             const char *what);
tl_outcome tl_coerce_yield(tl_inference *in, tl_region region, size_t position,
                           const tl_type *expected, const char *what);
/* Sets the type of a result, and checks it against what was written or expected. */
tl_outcome tl_give(tl_inference *in, tl_op op, size_t position, const tl_type *type);
/* The most precise type that both fit, or NULL. `a` holds under `condition`, and `b` otherwise; it
 * may be none. */
const tl_type *tl_join(tl_inference *in, const tl_type *a, const tl_type *b, tl_expr condition);
/* The same in a graph, where values that have no type in common are foreign. */
const tl_type *tl_join_loosely(tl_inference *in, const tl_type *a, const tl_type *b,
                               tl_expr condition);
/* Whether `type` fits `wider` with no check. */
bool tl_widens_to(tl_inference *in, const tl_type *type, const tl_type *wider);
/* Whether some dimensions of the two are never equal. */
bool tl_is_refuted(tl_inference *in, const tl_type *a, const tl_type *b);
/* The value itself, or the result of a cast just after it which names its unknown dimensions. */
tl_value tl_with_named_dims(tl_inference *in, tl_value value);

/* infer_graph.c */

/* Types the sides of a branch, or replaces it. */
tl_outcome tl_infer_graph_sides(tl_inference *in, tl_op op);
/* Replaces an operator whose rank depends on a size by a branch on that. False for any other. */
bool tl_split_by_rank(tl_inference *in, tl_op op);
/* Replaces a recurrent layer on 16-bit reals by one on f32 between casts. False for any other. */
bool tl_widen_layer(tl_inference *in, tl_op op);
/* Makes tensors of the outputs whose rank varies, and refuses those that no run can hand over. */
void tl_finish_graph_outputs(tl_inference *in, tl_op def);

/* settle.c */

const tl_type *tl_simplified_type(tl_module *module, const tl_type *type);
/* Early ops were typed before the whole contract was known. */
void tl_restate_types(tl_module *module, tl_op def);

void tl_check_runnable(tl_inference *in);
/* Leaves no numbered hole in a definition, and reports what still waits. */
void tl_settle(tl_inference *in, tl_op def);

/* infer_operator.c, infer_sign.c, infer_simple.c, infer_call.c and infer_region.c type ops. */

typedef tl_outcome tl_op_rule(tl_inference *in, tl_op op);
tl_op_rule tl_infer_operator, tl_infer_sign;
tl_op_rule tl_infer_constant, tl_infer_index, tl_infer_copy, tl_infer_tuple, tl_infer_field,
    tl_infer_match_cast, tl_infer_element, tl_infer_new_ref, tl_infer_ref_access, tl_infer_print;
tl_op_rule tl_infer_global, tl_infer_call, tl_infer_apply;
tl_op_rule tl_infer_if, tl_infer_loop, tl_infer_closure, tl_infer_dataflow;

/* Around the ops of a region. The second takes what the first returns. */
size_t tl_enter_inferred(tl_inference *in, tl_region region);
void tl_leave_inferred(tl_inference *in, size_t first_cast);
tl_outcome tl_infer_side(tl_inference *in, tl_op branch, size_t which);
/* Checks exprs[0] of a branch or a check. */
tl_outcome tl_check_condition(tl_inference *in, tl_op op);
/* For a generic definition used as a value: a closure that calls it, placed before `next` or else
 * last in the region. Any other value is returned as it is. */
tl_value tl_instantiated(tl_inference *in, tl_value value, tl_region region, tl_op next);
/* Visits one op. */
tl_outcome tl_visit(tl_inference *in, tl_op op);

#endif
