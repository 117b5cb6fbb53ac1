/* tenlo check */
#include "cli.h"
#include "tenlo/module.h"

static bool check(invocation *call) {
  tl_module *module;
  if (value_of(call, AS_WRITTEN) &&
      !succeeds(call, tl_model_module(call->model, TL_CLOSE_AS_WRITTEN, &module)))
    return false;
  if (value_of(call, JSON)) return print_report(call, TL_REPORT_TYPE_JSON);
  return print_report(call, value_of(call, IR) ? TL_REPORT_IR : TL_REPORT_TYPE);
}

const command check_command = {"check", "MODEL [OPTION...]", "Check a model, and print its type",
                               MODEL_FLAGS | BIT(JSON) | BIT(IR) | BIT(AS_WRITTEN), .run = check};
