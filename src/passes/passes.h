/* The passes, and the manager that runs them by name. */
#ifndef TL_PASSES_PASSES_H
#define TL_PASSES_PASSES_H

#include "ir/ir.h"

typedef struct {
  bool exact;       /* no rewrite may change rounding */
  bool verify_each; /* run the verifier after each pass */
  /* If set, gets the printed module after each pass whose name is `print_after`, or after every
   * pass if that is "all". */
  void (*print)(void *user, const char *pass, const char *text);
  void (*time)(void *user, const char *pass, double seconds); /* if set, after each pass */
  void *user;
  const char *print_after;

  const char *skipped; /* passes that do not run, with commas between; may be NULL */

  /* For a program that is written as ONNX. */
  bool writes_onnx;
  int opset;           /* which new ops must suit; 0 if that is the opset of the op they replace */
  bool folds_only_new; /* of the operators on constants, those of the user stay */
  size_t most_growth;  /* the bytes that folding one op may add to the file, or 0 for 4,096 */
  struct tl_spill *spill; /* where folding keeps its results, or NULL */

  tl_text *report; /* if set, passes add what a user should know of their choices */

  /* The caller's own passes, which are looked up before the table's. */
  const struct tl_pass *own;
  size_t own_count;

  /* Set by the manager, for the pass that runs. */
  const struct tl_pass *pass;
  const char *argument; /* what follows '=', or NULL */
} tl_pass_options;

/* Rewrites one typed function, while the Analyzer knows its contract. */
typedef void tl_pass_function(tl_module *module, tl_op def, const tl_pass_options *options);
/* Rewrites a whole module, or fails with a message. */
typedef bool tl_module_pass(tl_module *module, const tl_pass_options *options);

/* It has one of `run`, `run_module` and `steps`. */
typedef struct tl_pass {
  const char *name;
  tl_pass_function *run;
  tl_module_pass *run_module;
  const char *steps;     /* of a pipeline */
  const char *arguments; /* what may follow '=', as in "fold|export", or "*" for anything */
  bool rounds;           /* it changes rounding, so `exact` skips it */
  const void *user;
  uint64_t only_with; /* unless 0, it is skipped in a module with no op of these TL_CODEs */
} tl_pass;

/* NULL if the table has no such pass or pipeline. */
const tl_pass *tl_find_pass(const char *name, size_t length);
/* Appends the table's names, with commas between. */
void tl_list_passes(tl_text *text);

/* `steps` is a list such as "inline,repeat(cse,dce),fuse-ops=2". A fault in it is reported before
 * any pass runs. */
bool tl_run_pipeline(tl_module *module, const char *steps, const tl_pass_options *options);

/* Each has a file of its name, which says what it does. */
tl_module_pass tl_anf, tl_bitpack, tl_convert_layout, tl_cse, tl_dce, tl_dead_stores,
    tl_dead_values, tl_dedup, tl_direct_calls, tl_drop_clamps, tl_drop_no_ops, tl_drop_sequences,
    tl_expand, tl_flatten_blocks, tl_fold_scale, tl_fuse_ops, tl_group_ops, tl_integer_products,
    tl_invert_divisors, tl_make_splits, tl_merge_layers, tl_merge_moves, tl_merge_pads,
    tl_merge_projections, tl_merge_signs, tl_merge_slices, tl_quantize, tl_sccp, tl_sink_moves,
    tl_stack_frames, tl_widen_products;
tl_module_pass tl_fold_constant, tl_inline, tl_partial_eval; /* evaluate.c */
tl_pass_function tl_narrow_ints;

#endif
