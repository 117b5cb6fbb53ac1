/* The passes from tensor operators to loops over memory, and the facts that they leave for the
 * emitter. Each pass has a file of its own, which says what it does. */
#ifndef TL_CODEGEN_LOOP_PASSES_H
#define TL_CODEGEN_LOOP_PASSES_H

#include "ir/facts.h"
#include "passes/narrow_ints.h"
#include "passes/passes.h"

tl_pass_function tl_lower, tl_simplify_indices, tl_vectorise, tl_plan_memory;

/* simplify-indices for one kernel, which need not be placed. Lowering uses it to compare nests. */
void tl_simplify_kernel(tl_module *module, tl_op kernel);

/* How far an op's first index expression moves when `counter` goes up by one. Fails if that is not
 * the same everywhere. */
bool tl_stride_along(tl_module *module, tl_op op, tl_expr counter, tl_expr *out_stride);
/* Whether one of the op's own index expressions mentions the variable. */
bool tl_op_mentions(tl_module *module, tl_op op, tl_expr var);
/* Whether `expr` mentions nothing that is defined in the region. */
bool tl_is_outside(tl_module *module, tl_expr expr, tl_region region);
/* A `for` with no other inside it. */
bool tl_is_inner_loop(const tl_module *module, tl_op op);
static inline tl_expr tl_counter_of(const tl_module *module, tl_op loop) {
  return tl_var_of(module, tl_param(module, tl_region_of(module, loop, 0), 0));
}

/* Facts that are flags hold the number 1. */
extern const tl_fact_key tl_in_range_fact;  /* a flag on a `to_index` that needs no check */
extern const tl_fact_key tl_vector_fact;    /* a flag on a loop that takes a vector at a time */
extern const tl_fact_key tl_varying_fact;   /* a flag on a value that differs between the lanes */
extern const tl_fact_key tl_stride_fact;    /* a tl_expr on a load or store: from lane to lane */
extern const tl_fact_key tl_ahead_fact;     /* likewise: to an element that is needed soon */
extern const tl_fact_key tl_offset_fact;    /* a tl_expr on a planned `alloc`: its first byte */
extern const tl_fact_key tl_workspace_fact; /* a tl_expr on a `def`: the bytes that those need */

void tl_print_expr_fact(const tl_printer *printer, const void *fact);
void tl_set_expr_fact(tl_module *module, const tl_fact_key *key, tl_op op, tl_expr expr);
/* None if the op does not have it. */
tl_expr tl_expr_fact(const tl_module *module, const tl_fact_key *key, tl_op op);

/* Whether `function` is the entry, and the expressions mention only its dimensions, so that their
 * values are known before a run. One that is none is not. */
bool tl_is_known_ahead(tl_module *module, tl_op function, const tl_expr *exprs, size_t count);
static inline bool tl_is_kernel(const tl_module *module, tl_op op) {
  return tl_code(module, op) == TL_OP_PARALLEL || tl_code(module, op) == TL_OP_ROUTINE;
}

/* The size of a tensor of this type. */
tl_expr tl_bytes_of(tl_module *module, const tl_type *type);

#endif
