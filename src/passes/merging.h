/* What the passes share that join an operator with those before it. Each is a set of rules for the
 * forward rewrite, and makes only what the target opset has. */
#ifndef TL_PASSES_MERGING_H
#define TL_PASSES_MERGING_H

#include "ir/users.h"
#include "passes/forward_rewrite.h"
#include "passes/passes.h"

/* Returns what replaces the result of the rewrite's op, or none. */
typedef tl_value tl_merge(tl_rewrite *rewrite);
/* Gives the merge for an operator, or NULL. */
typedef tl_merge *tl_merge_for(tl_operator_id id);

void tl_run_merges(tl_module *module, const tl_pass_options *options, tl_merge_for *merge_for);

int tl_target_opset(const tl_rewrite *rewrite);
/* As they were when the pass began. */
const tl_users *tl_merged_users(const tl_rewrite *rewrite);

/* The operator that made an input, if rules get to see it. Else the call's `row` is NULL. */
tl_call tl_producer(tl_call *call, size_t input);
/* The same if nothing else uses its result, and if it runs as often as `call` does. */
tl_call tl_sole_producer(const tl_rewrite *rewrite, tl_call *call, size_t input);

/* As tl_emit, but in the target opset. */
tl_value tl_emit_merged(tl_rewrite *rewrite, tl_operator_id id, tl_op_parts parts);
/* A new op like `model`, with one other operand. It is not yet placed. */
tl_op tl_with_operand(const tl_call *model, size_t input, tl_value value);
/* A list of i64. */
tl_value tl_emit_numbers(tl_call *call, const int64_t *numbers, size_t count);

/* merge_moves.c: `source` in another shape, by one op without computed operands. None if it cannot.
 */
tl_value tl_emit_reshaped(tl_rewrite *rewrite, tl_value source, const tl_type *type);

/* merge_slices.c: what a Slice takes of one axis. */
typedef struct {
  int64_t start, end, step;
} tl_slice_range;

/* Gives one for each axis, if all can be numbers. */
bool tl_find_slice_ranges(tl_call *slice, tl_slice_range *out_ranges);
bool tl_is_whole_axis(tl_slice_range own);

#endif
