/* The passes over tensor operators, and the driver that runs any list of passes. */
#ifndef TL_PASSES_PASSES_H
#define TL_PASSES_PASSES_H

#include "ir/ir.h"

typedef struct {
  bool exact;       /* no rewrite may change rounding */
  bool verify_each; /* run the verifier after each pass */
  /* If set, gets the printed module after each pass whose name is `print_after`, or after every
   * pass if that is "all". */
  void (*print)(void *user, const char *pass, const char *text);
  void *user;
  const char *print_after;
} tl_pass_options;

/* Rewrites one typed function, while the Analyzer knows its contract. */
typedef void tl_pass_function(tl_module *module, tl_op def, const tl_pass_options *options);

typedef struct {
  const char *name;
  tl_pass_function *run;
} tl_pass;

/* Fails only if the verifier does. */
bool tl_run_passes(tl_module *module, const tl_pass *passes, size_t count,
                   const tl_pass_options *options);

/* Each has a file of its own, which says what it does. */
tl_pass_function tl_convert_layout, tl_dce, tl_expand, tl_fold_constant, tl_fuse_ops;

#endif
