/* Type inference. */
#ifndef TL_ANALYSIS_INFER_H
#define TL_ANALYSIS_INFER_H

#include "ir/ir.h"

/* What to do when the type of a dataflow block's output names a local of the block. */
typedef enum {
  TL_CLOSE_FOLD,     /* use the local's definition, or else forget that dimension */
  TL_CLOSE_EXPORT,   /* make the local an output too */
  TL_CLOSE_STRICT,   /* refuse */
  TL_CLOSE_ANNOTATED /* refuse if a `let` says so, and else fold */
} tl_closing;

typedef struct {
  tl_closing closing;
  /* Free variables and undetermined types are errors. What nothing constrains becomes unit. */
  bool must_run;
  /* If set, only this definition and those after it are inferred. The others have been. */
  tl_op first;
} tl_infer_options;

/* Checks kinds, gives every value its type, and gathers each function's contract and effects. A
 * type that a value has already counts as its annotation. Small tensors also get the facts
 * `constant` and `symbolic`, since shapes are made of them. It adds the casts and the checks that
 * the program needs when it runs. Fails with all the errors that it finds. */
bool tl_infer(tl_module *module, const tl_infer_options *options);
/* With the default options. */
bool tl_infer_types(tl_module *module);

#endif
