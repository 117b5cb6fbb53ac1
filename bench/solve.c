/* Prints the processor time that solving and publishing some facts takes. dataflow.py builds it.
 *
 * Usage: solve PROGRAM KEY,... */
#include <tenlo/facts.h>
#include <tenlo/module.h>

#include <stdio.h>
#include <time.h>

int main(int argc, char **argv) {
  tl_context *context = tl_context_create();
  tl_model *model;
  tl_module *module;
  if (argc != 3 || !context) return 2;
  bool ok =
      !tl_model_load(context, argv[1], &model) && !tl_model_module(model, TL_CLOSE_FOLD, &module);
  clock_t start = clock();
  ok = ok && !tl_facts_solve(module, argv[2]);
  if (ok) fprintf(stderr, "%.3f s\n", (double)(clock() - start) / CLOCKS_PER_SEC);
  if (!ok) fprintf(stderr, "%s\n", tl_context_error(context));
  tl_context_destroy(context);
  return !ok;
}
