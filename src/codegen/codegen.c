#include "codegen/codegen.h"

#include "codegen/emitter.h"

static const tl_pass loop_passes[] = {
    {"lower", .run = tl_lower},
    {"simplify-indices", .run = tl_simplify_indices},
    {"vectorise", .run = tl_vectorise},
    {"narrow-ints", .run = tl_narrow_ints},
    {"plan-memory", .run = tl_plan_memory},
};

/* The whole way from typed operators to loops that can be printed as C. */
static const char pipeline[] = "flatten,inline,follow-flow,to-groups,lower,simplify-indices,dce,"
                               "vectorise,narrow-ints,plan-memory";

bool tl_generate(tl_module *module, const tl_pass_options *options, tl_program *program) {
  tl_pass_options with_loops = *options;
  with_loops.own = loop_passes;
  with_loops.own_count = TL_COUNT(loop_passes);
  if (!tl_run_pipeline(module, pipeline, &with_loops)) return false;
  tl_emit_program(module, program);
  return true;
}
