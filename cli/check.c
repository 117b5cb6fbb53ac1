/* tenlo check */
#include "cli.h"

static bool check(invocation *call) {
  if (value_of(call, JSON)) return print_report(call, TL_REPORT_TYPE_JSON);
  return print_report(call, value_of(call, IR) ? TL_REPORT_IR : TL_REPORT_TYPE);
}

const command check_command = {"check", "MODEL [OPTION...]", "Check a model, and print its type",
                               MODEL_FLAGS | BIT(JSON) | BIT(IR), .run = check};
