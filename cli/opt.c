/* tenlo opt */
#include "cli.h"
#include "tenlo/passes.h"

#include <stdio.h>

static bool optimize(invocation *call) {
  const char *summary;
  if (!succeeds(call, tl_model_expect_input(call->model, NULL))) return false;
  if (!succeeds(call, tl_model_optimize(call->model, value_of(call, PASSES),
                                        value_of(call, OUTPUT_MODEL), &call->compile, &summary))) {
    return false;
  }
  fputs(summary, stdout);
  return true;
}

const command opt_command = {
    "opt",
    "MODEL -o FILE [OPTION...]",
    "Simplify a model, and count its operators before and after",
    MODEL_FLAGS | PASS_FLAGS | BIT(OUTPUT_MODEL) | BIT(PASSES),
    BIT(OUTPUT_MODEL),
    .run = optimize,
};
