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
} tl_infer_options;

/* Checks kinds, gives every value its type, and gathers each function's contract and effects. A
 * type that a value has already counts as its annotation. Small tensors also get the facts
 * `constant` and `symbolic`, since shapes are made of them. It adds the casts and the checks that
 * the program needs when it runs. Fails with all the errors that it finds. */
bool tl_infer(tl_module *module, const tl_infer_options *options);

#endif
