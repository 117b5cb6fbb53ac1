/* Evaluates one op as far as its operands are known. A walk calls it on each op in order. */
#ifndef TL_PASSES_FOLD_H
#define TL_PASSES_FOLD_H

#include "ir/clone.h"
#include "passes/fold_file.h"

typedef struct {
  tl_module *module;
  tl_cloner known;       /* the ints and bools that index expressions need no longer name */
  int64_t elements;      /* how many it has computed */
  tl_file_folding *file; /* set if the result is for an ONNX file */
} tl_folder;

typedef enum {
  TL_OP_STAYS,
  TL_OP_REPLACED, /* it is erased, and what was put in its place has yet to be folded */
  TL_OP_FAILS     /* it is sure to trap, so the ops after it need not even be well typed */
} tl_folded;

/* Leaves the op's regions to the walk. */
tl_folded tl_fold_op(tl_folder *folder, tl_op op);
/* Once the walk has been through a dataflow block: what is known of its outputs. */
void tl_fold_outputs(tl_folder *folder, tl_op block);

/* Whether the op is a check or a cast that the Analyzer proves to trap. */
bool tl_surely_traps(tl_module *module, tl_op op);
/* Whether the op only states or packs values, so that dce is likely to remove it. */
bool tl_is_static(const tl_module *module, tl_op op);

#endif
