/* The `routine` op: a call of a kernel of the runtime, with generated epilogues.
 *
 * Its attribute "kernel" names the C function, and "family" its header and argument struct, as in
 * gemm.h and tl_rt_gemm_args. "pointers", "numbers" and "epilogues" list members of that struct.
 * "scratch" is the bytes that it needs for each thread.
 *
 * Pointer i is operand i at an offset, and epilogue i is region i. The index expressions are: the
 * batches, rows and columns of each epilogue; the offset of each pointer; each number; and last the
 * count of floating-point operations. */
#ifndef TL_CODEGEN_ROUTINE_H
#define TL_CODEGEN_ROUTINE_H

#include "ir/ir.h"

static inline const tl_expr *tl_routine_offsets(const tl_op_parts *parts) {
  return parts->exprs + 3 * parts->region_count;
}
static inline const tl_expr *tl_routine_numbers(const tl_op_parts *parts) {
  return tl_routine_offsets(parts) + parts->operand_count;
}
static inline tl_expr tl_routine_flops(const tl_op_parts *parts) {
  return parts->exprs[parts->expr_count - 1];
}

#endif
