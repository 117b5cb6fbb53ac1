/* tenlo view */
#include "cli.h"

static bool view(invocation *call) {
  return succeeds(call, tl_model_view(call->model, value_of(call, SHOWN_PASSES),
                                      value_of(call, OUTPUT_PICTURE), &call->compile));
}

const command view_command = {
    "view",
    "MODEL -o FILE [OPTION...]",
    "Draw a model with its shapes, facts, fusion groups and memory plan",
    MODEL_FLAGS | BIT(OUTPUT_PICTURE) | BIT(SHOWN_PASSES),
    BIT(OUTPUT_PICTURE),
    .run = view,
};
