/* tenlo shapes */
#include "cli.h"

static bool shapes(invocation *call) {
  return print_report(call, value_of(call, JSON) ? TL_REPORT_SHAPES_JSON : TL_REPORT_SHAPES);
}

const command shapes_command = {"shapes", "MODEL [OPTION...]",
                                "Print every tensor's symbolic shape, and the input contract",
                                MODEL_FLAGS | BIT(JSON), .run = shapes};
