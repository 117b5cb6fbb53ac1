/* Type inference. */
#ifndef TL_ANALYSIS_INFER_H
#define TL_ANALYSIS_INFER_H

#include "ir/ir.h"
#include "tenlo/module.h"

typedef struct {
  tl_closing closing;
  /* Free variables and undetermined types are errors. What nothing constrains becomes unit. */
  bool must_run;
  /* If set, only the definitions from `first` on. The others are typed. */
  tl_op first;
  bool loosely; /* see tl_loosen_contracts */
  /* It is an ONNX graph. Inference then also takes the branches that are decided, and copes with
   * ranks that vary: see infer_graph.c. */
  bool is_graph;
  /* If set, an operator that cannot be typed for lack of support becomes Opaque, and this gives the
   * type of each result. It gives NULL for an op that stands for no node. */
  const tl_type *(*declared_type)(tl_module *module, tl_op op, size_t result);
} tl_infer_options;

/* Checks kinds, gives every value its type, and gathers each function's contract and effects. A
 * type that a value has already counts as its annotation. Small tensors also get the facts
 * `constant` and `symbolic`, since shapes are made of them. It adds the casts and the checks that
 * the program needs when it runs. Fails with all the errors that it finds. */
bool tl_infer(tl_module *module, const tl_infer_options *options);

#endif
