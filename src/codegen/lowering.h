/* What the files of the `lower` pass share. It turns each fused group into one kernel over memory:
 * a loop nest (nest.c), or a routine of the runtime (routine.c). A group that only moves elements
 * becomes a view of memory that exists (views.c). */
#ifndef TL_CODEGEN_LOWERING_H
#define TL_CODEGEN_LOWERING_H

#include "base/map.h"
#include "ir/users.h"
#include "ops/call.h"
#include "passes/passes.h"

/* Where a value's elements are: at `offset + sum(index[i] * strides[i])` of `memory`. Only batch
 * axes of a float MatMul's right operand may have `repeats`, by which the index is first divided.
 */
typedef struct {
  tl_value memory;
  tl_expr offset, strides[TL_MAX_RANK];
  int64_t repeats[TL_MAX_RANK];
  bool is_dense; /* the strides are those of row-major order */
} tl_strided;

typedef struct {
  tl_value root; /* its one result */
  tl_op_list ops;
} tl_group;

typedef struct {
  tl_module *module;
  tl_analyzer *analyzer;
  const tl_pass_options *options;
  tl_users users;
  tl_op def;           /* or the closure that is being lowered */
  tl_op_list *members; /* of each group so far, by its root */
  tl_region steps;     /* what goes before the op that is being lowered */
  TL_LIST(struct tl_view_entry {
    tl_strided view;
    tl_value value;
    uint32_t hidden; /* what `view_of` had before */
  })
  views;
  tl_map view_of;       /* a value to its place in `views`, from 1 */
  tl_map output_memory; /* a value that a region yields, to the memory where it should end up */
  tl_map stretch_of; /* an op to a number that changes at each check, cast, branch and the like */
  uint32_t stretches;
  tl_dict packed; /* a constant and a layout, to the packed constant */
} tl_lowering;

/* views.c */

tl_value tl_new_memory(tl_lowering *self, const tl_type *type);
tl_strided tl_dense_view(tl_lowering *self, tl_value memory, const tl_type *type);
void tl_set_view(tl_lowering *self, tl_value value, tl_strided view);
/* Forgets all but the first `count` views, since the others are in a region that has ended. */
void tl_forget_views(tl_lowering *self, size_t count);
/* Of a value that has been lowered, an input, a constant or an inline op. */
tl_strided tl_view_of(tl_lowering *self, tl_value value);
/* The same, after a copy if need be. */
tl_strided tl_dense_view_of(tl_lowering *self, tl_value value);
/* Where a kernel should write `value`, so that the ops which only move it have nothing to do. */
tl_strided tl_destination(tl_lowering *self, tl_value value);
tl_expr tl_offset_in(tl_lowering *self, const tl_strided *view, const tl_type *type,
                     const tl_expr *index);
/* Succeeds, and sets the view, if the group's result is a strided view of memory that exists. */
bool tl_lower_to_view(tl_lowering *self, const tl_group *group);
/* Succeeds if the group ends in a Concat that some kernels have written into. It adds the rest. */
bool tl_lower_to_parts(tl_lowering *self, const tl_group *group);

/* nest.c */

/* Builds the elements of a group's values, each once, outside the loops that it does not need. */
typedef struct {
  tl_lowering *lowering;
  tl_value root;                 /* of the group; values outside it are loaded */
  tl_value given, given_element; /* a value whose element the caller has already */
  tl_dict built;
} tl_nest;

tl_value tl_nest_element(tl_nest *nest, tl_builder *at, tl_value value, const tl_expr *index);
void tl_nest_free(tl_nest *nest);

/* Adds a kernel that writes the group's result. A group without ops is a copy of its root. */
void tl_lower_to_nest(tl_lowering *self, const tl_group *group, const tl_strided *destination);

/* The same for one value that the group makes or reads. */
void tl_lower_part_to_nest(tl_lowering *self, const tl_group *group, tl_value part,
                           const tl_strided *destination);

/* routine.c */

/* Adds a kernel that writes the group's result, if the runtime has one for its anchor. */
bool tl_lower_to_routine(tl_lowering *self, const tl_group *group, const tl_strided *destination);

/* lower.c */

/* Places a finished kernel, and labels it for profiles. */
void tl_add_step(tl_lowering *self, const tl_group *group, tl_op kernel);

#endif
