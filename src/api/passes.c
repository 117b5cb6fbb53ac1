/* tenlo/passes.h, but for what works on a model. */
#include "analysis/verify.h"
#include "api/model.h"
#include "api/module.h"
#include "ops/attributes.h"
#include "passes/forward_rewrite.h"

static bool run_user_pass(tl_module *module, const tl_pass_options *options) {
  const tl_user_pass *pass = options->pass->user;
  tl_fail(module->context, "it failed"); /* unless it leaves a better message */
  return (pass->run(module, options->argument, pass->user) == TL_OK && tl_verify(module)) ||
         tl_fail(module->context, "pass '%s': %s", pass->name, tl_context_error(module->context));
}

bool tl_run_with_own(tl_module *module, const char *passes, const tl_user_pass *own, size_t count,
                     tl_pass_options options) {
  if (tl_is_lowered(module))
    return tl_fail(module->context, "no pass can run on a lowered program");
  tl_pass *rows = TL_NEW(&module->arena, tl_pass, count);
  for (size_t i = 0; i < count; i++) {
    if (!own[i].name || !own[i].run == !own[i].steps) {
      return tl_fail(module->context, "a pass needs a name, and either `run` or `steps`");
    }
    rows[i] = (tl_pass){own[i].name, .run_module = run_user_pass, .steps = own[i].steps,
                        .arguments = own[i].run ? "*" : NULL, .user = &own[i]};
  }
  options.own = rows;
  options.own_count = count;
  return tl_run_pipeline(module, passes, &options);
}

static bool run_passes(tl_module *module, const char *passes, const tl_user_pass *own, size_t count,
                       const tl_compile_options *given) {
  tl_pass_options options;
  return tl_read_compile_options(module->context, given, &options) &&
         tl_run_with_own(module, passes, own, count, options);
}

tl_status tl_module_run_passes(tl_module *module, const char *passes, const tl_user_pass *own,
                               size_t own_count, const tl_compile_options *options) {
  TL_ENTER(module->context);
  return TL_LEAVE(module->context, run_passes(module, passes, own, own_count, options));
}

tl_status tl_module_set_attribute(tl_module *module, const char *operator_name,
                                  const char *attribute, const void *value) {
  TL_ENTER(module->context);
  tl_operator_id id;
  bool ok = tl_find_operator(operator_name, &id) ||
            tl_fail(module->context, "unsupported operator %s", operator_name);
  if (ok) tl_set_operator_attribute(module, id, attribute, value);
  return TL_LEAVE(module->context, ok);
}

const void *tl_module_attribute(const tl_module *module, const char *operator_name,
                                const char *attribute) {
  tl_operator_id id;
  return tl_find_operator(operator_name, &id) ? tl_operator_attribute(module, id, attribute) : NULL;
}

tl_status tl_module_rewrite(tl_module *module, const char *attribute, tl_context_of *context_of,
                            void *user) {
  TL_ENTER(module->context);
  tl_rewrite_forward(module, attribute, context_of, user);
  return TL_LEAVE(module->context, tl_verify(module));
}

tl_module *tl_rewrite_module(const tl_rewrite *rewrite) { return rewrite->call.module; }
tl_op tl_rewrite_op(const tl_rewrite *rewrite) { return rewrite->call.op; }
void *tl_rewrite_user(const tl_rewrite *rewrite) { return rewrite->user; }
const void *tl_rewrite_context(const tl_rewrite *rewrite) { return rewrite->context; }

tl_pending tl_rewrite_operand(const tl_rewrite *rewrite, size_t position) {
  size_t count = tl_ir_operand_count(rewrite->call.module, rewrite->call.op);
  return rewrite->args && position < count ? rewrite->args[position] : (tl_pending){0};
}
