/* Running passes, adding your own, and the forward rewrite. See docs/passes.md. */
#ifndef TENLO_PASSES_H
#define TENLO_PASSES_H

#include "tenlo/ir.h"
#include "tenlo/session.h"

#ifdef __cplusplus
extern "C" {
#endif

/* A pass of your own, or if `run` is NULL a name for the list in `steps`. The module is verified
 * after each such pass. `argument` is what follows '=', or NULL. */
typedef struct {
  const char *name;
  tl_status (*run)(tl_module *module, const char *argument, void *user);
  void *user;
  const char *steps;
} tl_user_pass;

/* Runs a list such as "inline,repeat(cse,dce),fuse-ops=2" on a typed module. Names are looked up
 * first among `own`. A fault in the list changes nothing; after any other failure the module may be
 * ill formed. A pass of your own may call this, but a walk, a rule, a view or a task may not. */
TL_API tl_status tl_module_run_passes(tl_module *module, const char *passes,
                                      const tl_user_pass *own, size_t own_count,
                                      const tl_compile_options *options);

/* Start from `{sizeof(tl_optimize_options)}`, which has the defaults, as has a NULL pointer. */
typedef struct {
  size_t size;
  const tl_compile_options *compile;
  const char *passes;  /* NULL for the default ones */
  const char *skipped; /* passes, or optimisers of onnxsim, with commas between */
  /* The bytes that folding one operator may add to an ONNX file, or 0 for 4,096. */
  size_t most_growth;
  bool skip_constant_folding;
  bool skip_optimization;  /* run only what folds constants and what removes unused nodes */
  bool external_data;      /* write the weights to PATH.data, even if the model could hold them */
  bool constant_defaults;  /* an input that has a default becomes that constant */
  const tl_user_pass *own; /* that `passes` may name */
  size_t own_count;
} tl_optimize_options;

/* Writes what the passes make of the model, which stays as it is. The path's extension picks the
 * format. The summary is what the passes report, and a table of operator counts. */
TL_API tl_status tl_model_optimize(tl_model *model, const char *path,
                                   const tl_optimize_options *options, const char **out_summary);

/* One set of a model's inputs. */
typedef struct {
  const char *name; /* for messages, or NULL */
  const tl_array *inputs;
  size_t input_count;
} tl_sample;

/* Start from `{sizeof(tl_calibrate_options)}`, which has the defaults, as has a NULL pointer. */
typedef struct {
  size_t size;
  const tl_session_options *session;
  /* Record the range in which bytes have the least squared error, in place of any earlier one. By
   * default it runs from the least value to the greatest, and covers any earlier one. */
  bool least_squares;
} tl_calibrate_options;

/* Runs an ONNX model on the samples, and writes it with the fact `observed` on each f32 tensor of
 * its main graph, for the pass `quantize`. See docs/quantising.md. */
TL_API tl_status tl_model_calibrate(tl_model *model, const tl_sample *samples, size_t sample_count,
                                    const char *path, const tl_calibrate_options *options);

/* Runs two models of one context on `count` random feeds, of several sizes. The difference is NULL
 * if `other` gave the results of `original` on each feed that this accepted, reals to about three
 * digits; else it says where not. It is an error if `original` accepted none. */
TL_API tl_status tl_model_compare(tl_model *original, tl_model *other, int count,
                                  const tl_session_options *options, const char **out_difference);

/* Attributes of operators: a pointer for each name and ONNX operator, within one module. */

TL_API tl_status tl_module_set_attribute(tl_module *module, const char *operator_name,
                                         const char *attribute, const void *value);
/* NULL if there is none. */
TL_API const void *tl_module_attribute(const tl_module *module, const char *operator_name,
                                       const char *attribute);

/* The forward rewrite offers each operator to a rule, operands before users. A rule may leave work
 * pending, such as a transpose or a scale, for the rules of its users to take over. Whoever uses
 * the original value instead gets it realised, once, where it was defined.
 *
 * Rules see only operators that have one result, no effects, and tensors of known rank and type.
 * They and `realise` add their ops before tl_rewrite_op, and decline by giving none. */

typedef struct tl_rewrite tl_rewrite;

/* What stands for a value: `value` itself if `realise` is NULL, else what that makes of it. */
typedef struct tl_pending {
  tl_value value;
  tl_value (*realise)(tl_rewrite *rewrite, const struct tl_pending *pending);
  const void *work; /* it must last until the rewrite ends */
} tl_pending;

typedef struct {
  tl_pending (*apply)(tl_rewrite *rewrite);
} tl_rewrite_rule;

/* Asked once for each op that is offered to a rule. */
typedef const void *tl_context_of(void *user, tl_op op);

/* `attribute` points to each operator's rule. `context_of` may be NULL. Rewrites do not nest. */
TL_API tl_status tl_module_rewrite(tl_module *module, const char *attribute,
                                   tl_context_of *context_of, void *user);

TL_API tl_module *tl_rewrite_module(const tl_rewrite *rewrite);
/* The original op, with its original operands. */
TL_API tl_op tl_rewrite_op(const tl_rewrite *rewrite);
TL_API void *tl_rewrite_user(const tl_rewrite *rewrite);
/* These two are for rules. While realising they give nothing. */
TL_API tl_pending tl_rewrite_operand(const tl_rewrite *rewrite, size_t position);
TL_API const void *tl_rewrite_context(const tl_rewrite *rewrite);

#ifdef __cplusplus
}
#endif
#endif
