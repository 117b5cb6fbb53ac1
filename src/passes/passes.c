#include "passes/passes.h"

#include "analysis/verify.h"
#include "ir/function.h"
#include "ir/regions.h"
#include "text/print.h"

#include <string.h>

static void print_if_asked(tl_module *module, const char *pass, const tl_pass_options *options) {
  if (!options->print || !options->print_after) return;
  if (strcmp(options->print_after, pass) != 0 && strcmp(options->print_after, "all") != 0) return;
  tl_text text = {.context = module->context};
  tl_print_module(&text, module);
  options->print(options->user, pass, tl_text_string(&text));
  tl_text_free(&text);
}

bool tl_run_passes(tl_module *module, const tl_pass *passes, size_t count,
                   const tl_pass_options *options) {
  for (const tl_pass *pass = passes; pass < passes + count; pass++) {
    TL_EACH_OP (module, module->top, def) {
      tl_enter_region(module, tl_body(module, def));
      pass->run(module, def, options);
      tl_leave_scope(module->analyzer);
    }
    print_if_asked(module, pass->name, options);
    if (options->verify_each && !tl_verify(module)) {
      return tl_fail(module->context, "after %s: %s", pass->name,
                     tl_context_error(module->context));
    }
  }
  return true;
}
