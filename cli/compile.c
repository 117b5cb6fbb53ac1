/* tenlo compile */
#include "cli.h"

static bool compile(invocation *call) {
  const char *name = value_of(call, NAME);
  call->compile.embed_weights = value_of(call, EMBED_WEIGHTS) != NULL;
  call->compile.shared = value_of(call, SHARED) != NULL;
  call->compile.cpus = value_of(call, CPU);
  return succeeds(call, tl_model_compile(call->model, value_of(call, OUTPUT_FOLDER),
                                         name ? name : "model", &call->compile));
}

const command compile_command = {
    "compile",
    "MODEL -o DIR [OPTION...]",
    "Write a model as C, with its weights, an example and a Makefile",
    MODEL_FLAGS | PASS_FLAGS | BIT(OUTPUT_FOLDER) | BIT(NAME) | BIT(EMBED_WEIGHTS) | BIT(SHARED) |
        BIT(CPU),
    BIT(OUTPUT_FOLDER),
    .run = compile,
};
