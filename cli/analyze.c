/* tenlo analyze */
#include "cli.h"

#include <stdio.h>

static bool analyze(invocation *call) {
  const char *text;
  if (!succeeds(call, tl_model_expect_input(call->model, NULL)) ||
      !succeeds(call, tl_model_analyze(call->model, value_of(call, FACTS), value_of(call, AFTER),
                                       value_of(call, JSON), &text))) {
    return false;
  }
  fputs(text, stdout);
  return true;
}

const command analyze_command = {
    "analyze",
    "MODEL --facts KEY,... [OPTION...]",
    "Print a program with what is known about its values",
    MODEL_FLAGS | BIT(FACTS) | BIT(AFTER) | BIT(JSON),
    BIT(FACTS),
    .run = analyze,
};
