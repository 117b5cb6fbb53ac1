#include "codegen/codegen.h"

#include "codegen/emitter.h"

static const tl_pass loop_passes[] = {
    {"lower", .run = tl_lower},
    {"simplify-indices", .run = tl_simplify_indices},
    {"vectorise", .run = tl_vectorise},
    {"plan-memory", .run = tl_plan_memory},
};

bool tl_lower_kernels(tl_module *module, const tl_pass_options *options) {
  static const char pipeline[] = "lower,simplify-indices,dce,vectorise,narrow-ints,plan-memory";
  tl_pass_options with_loops = *options;
  with_loops.own = loop_passes;
  with_loops.own_count = TL_COUNT(loop_passes);
  return tl_run_pipeline(module, pipeline, &with_loops);
}

bool tl_generate(tl_module *module, const tl_pass_options *options, tl_program *program) {
  if (!tl_run_pipeline(module, TL_TO_KERNELS, options) || !tl_lower_kernels(module, options))
    return false;
  tl_emit_program(module, program);
  return true;
}
