/* tenlo diff */
#include "cli.h"
#include "tenlo/module.h"

#include <stdio.h>

static bool typed_module(invocation *call, tl_model *model, tl_module **out_module) {
  return succeeds(call, tl_model_expect_input(model, NULL)) &&
         succeeds(call, tl_model_module(model, TL_CLOSE_FOLD, out_module));
}

static bool diff(invocation *call) {
  tl_model *other;
  tl_module *first, *second;
  const char *difference;
  if (!typed_module(call, call->model, &first) ||
      !succeeds(call, tl_model_load(call->context, call->second_file, &other)) ||
      !typed_module(call, other, &second) ||
      !succeeds(call, tl_module_compare(first, second, &difference))) {
    return false;
  }
  if (difference) fputs(difference, stdout);
  return !difference;
}

const command diff_command = {
    "diff",    "MODEL MODEL", "Tell whether two programs are equal but for their names",
    BIT(HELP), .run = diff,   .takes_two = true};
