/* Which operators `fold-constant=file` computes, for a program that is written as ONNX again. */
#ifndef TL_PASSES_FOLD_FILE_H
#define TL_PASSES_FOLD_FILE_H

#include "ir/users.h"
#include "passes/passes.h"

typedef struct {
  tl_module *module;
  const tl_pass_options *options;
  tl_users users;
  tl_map replaced; /* a new constant to the value whose users it has */
  tl_map made;     /* a folded op to the bytes of its results */
} tl_file_folding;

tl_file_folding tl_start_file_folding(tl_module *module, const tl_pass_options *options);
void tl_end_file_folding(tl_file_folding *self);

bool tl_may_fold_in_file(const tl_file_folding *self, tl_op op);
/* Whether its operands are constants, and its results take little more room than those free. */
bool tl_fits_in_file(const tl_file_folding *self, tl_op op);
/* To be called when the results of `op` have been replaced, and before it is erased. */
void tl_note_folded(tl_file_folding *self, tl_op op);

#endif
