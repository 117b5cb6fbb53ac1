#include "codegen/codegen.h"

#include "codegen/emitter.h"

/* The whole way from typed operators to loops that can be printed as C. */
static const tl_pass pipeline[] = {
    {"expand", tl_expand},
    {"fold-constant", tl_fold_constant},
    {"dce", tl_dce},
    {"convert-layout", tl_convert_layout},
    {"fold-constant", tl_fold_constant},
    {"dce", tl_dce},
    {"fuse-ops", tl_fuse_ops},
    {"lower", tl_lower},
    {"simplify-indices", tl_simplify_indices},
    {"dce", tl_dce},
    {"vectorise", tl_vectorise},
    {"narrow-ints", tl_narrow_ints},
    {"plan-memory", tl_plan_memory},
};

bool tl_generate(tl_module *module, const tl_pass_options *options, const char *name,
                 tl_program *out_program) {
  if (!tl_run_passes(module, pipeline, TL_COUNT(pipeline), options)) return false;
  tl_weights *weights = tl_new_weights(module);
  out_program->source = tl_emit_source(module, name, weights);
  out_program->header = tl_emit_header(module, name);
  out_program->weights = weights;
  return true;
}
