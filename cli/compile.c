/* tenlo compile */
#include "cli.h"

static bool compile(invocation *call) {
  const char *name = value_of(call, NAME);
  return succeeds(call, tl_model_compile(call->model, value_of(call, OUTPUT_FOLDER),
                                         name ? name : "model", &call->compile));
}

const command compile_command = {
    "compile",
    "MODEL -o DIR [OPTION...]",
    "Write a model as C, with its weights, an example and a Makefile",
    MODEL_FLAGS | PASS_FLAGS | BIT(OUTPUT_FOLDER) | BIT(NAME),
    BIT(OUTPUT_FOLDER),
    .run = compile,
};
