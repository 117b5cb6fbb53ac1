/* tenlo shapes */
#include "cli.h"

static bool shapes(invocation *call) {
  const char *path = value_of(call, OUTPUT_SHAPES);
  return print_report(call, value_of(call, JSON) ? TL_REPORT_SHAPES_JSON : TL_REPORT_SHAPES) &&
         (!path || succeeds(call, tl_model_annotate(call->model, path)));
}

const command shapes_command = {"shapes", "MODEL [OPTION...]",
                                "Print every tensor's symbolic shape, and the input contract",
                                MODEL_FLAGS | BIT(JSON) | BIT(OUTPUT_SHAPES), .run = shapes};
