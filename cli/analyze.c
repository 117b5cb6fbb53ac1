/* tenlo analyze */
#include "cli.h"

#include "tenlo/facts.h"
#include "tenlo/module.h"
#include "tenlo/passes.h"

#include <stdio.h>

static bool explain(invocation *call) {
  tl_module *module;
  const char *text, *after = value_of(call, AFTER);
  if (!succeeds(call, tl_model_module(call->model, TL_CLOSE_FOLD, &module)) ||
      (after && !succeeds(call, tl_module_run_passes(module, after, NULL, 0, NULL))) ||
      !succeeds(call,
                tl_facts_explain(module, value_of(call, FACTS), value_of(call, WHY), &text))) {
    return false;
  }
  fputs(text, stdout);
  return true;
}

static bool analyze(invocation *call) {
  if (!succeeds(call, tl_model_expect_input(call->model, NULL))) return false;
  if (value_of(call, WHY)) return explain(call);
  const char *text;
  if (!succeeds(call, tl_model_analyze(call->model, value_of(call, FACTS), value_of(call, AFTER),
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
    MODEL_FLAGS | BIT(FACTS) | BIT(AFTER) | BIT(WHY) | BIT(JSON),
    BIT(FACTS),
    .run = analyze,
};
