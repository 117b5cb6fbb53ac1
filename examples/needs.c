/* A backward analysis of our own: which values are needed only for their shape?
 *
 * Usage: needs PROGRAM
 * Prints the program, inlined, with the fact `needs` on those values. See docs/dataflow.md. */
#include <tenlo/facts.h>
#include <tenlo/module.h>
#include <tenlo/passes.h>
#include <tenlo/solver.h>

#include <stdio.h>
#include <string.h>

typedef enum { NOTHING, SHAPE, ELEMENTS } need;

static bool join(void *state, const void *other) {
  bool rises = *(const need *)other > *(need *)state;
  if (rises) *(need *)state = *(const need *)other;
  return rises;
}

/* What `op` asks of a value that it uses. `state` starts as ELEMENTS, which is always safe. */
static void transfer(void *module, tl_analysis *needs, tl_op op, tl_value used, void *state) {
  const char *kind = tl_ir_kind(module, op);
  bool keeps_shape = !strcmp(kind, "Exp") || !strcmp(kind, "Relu") || !strcmp(kind, "Add");
  (void)used;
  if (!strcmp(kind, "Shape") || !strcmp(kind, "Size")) *(need *)state = SHAPE;
  /* This read subscribes us: if more comes to be asked of the result, we are called again. */
  if (keeps_shape) tl_analysis_read_value(needs, tl_ir_result(module, op, 0), state);
}

static tl_status publish(tl_module *module, tl_op op, void *needs) {
  tl_value result = tl_ir_result(module, op, 0);
  need state = NOTHING;
  tl_status status = result.index ? tl_analysis_read_value(needs, result, &state) : TL_OK;
  return state == SHAPE ? tl_fact_set(module, result, "needs", "\"shape\"") : status;
}

static bool analyse(tl_module *module) {
  tl_solver *solver;
  tl_analysis *needs;
  tl_sparse_analysis description = {
      .size = sizeof description,
      .lattice = {.state_size = sizeof(need), .join = join},
      .backward = true,
      .unknown = &(need){ELEMENTS},
      .transfer = transfer,
      .user = module,
  };
  /* A copy of a value is used as the original was. An equal value elsewhere may not be. */
  return !tl_fact_declare(module, "needs", TL_FACT_GUARDED) &&
         !tl_solver_create_for(module, &solver) &&
         !tl_solver_add_sparse(solver, &description, &needs) && !tl_solver_run(solver) &&
         !tl_ir_walk(module, publish, needs);
}

int main(int argc, char **argv) {
  if (argc != 2) return fputs("usage: needs PROGRAM\n", stderr), 2;
  tl_context *context = tl_context_create();
  tl_model *model;
  tl_module *module;
  const char *text;
  bool ok = context && !tl_model_load(context, argv[1], &model) &&
            !tl_model_module(model, TL_CLOSE_FOLD, &module) && analyse(module) &&
            !tl_module_run_passes(module, "inline,dce", NULL, 0, NULL) &&
            !tl_module_print(module, &text);
  if (ok) fputs(text, stdout);
  if (!ok) fprintf(stderr, "%s\n", context ? tl_context_error(context) : "out of memory");
  tl_context_destroy(context);
  return !ok;
}
