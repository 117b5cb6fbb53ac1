/* Implements tenlo/session.h, over compiled code or the interpreter. */
#define _GNU_SOURCE /* NOLINT(bugprone-reserved-identifier): for sched_getaffinity */
#include "tenlo/session.h"

#include "analysis/verify.h"
#include "api/engine.h"
#include "interp/interp.h"

#include <sched.h>
#include <unistd.h>

enum { MOST_THREADS = 1024 };

struct tl_session {
  tl_context *context;
  tl_arena arena;
  tl_binding binding;
  tl_engine *engine;    /* NULL if it interprets */
  tl_arena interpreted; /* holds the interpreter's last outputs */
  size_t output_count;
  tl_tensor *tensors;
  tl_array *outputs;
  void (*report)(void *user, const char *label, int64_t flops, int64_t bytes);
  void *user;
};

static int usable_cpus(void) {
  long count = sysconf(_SC_NPROCESSORS_ONLN);
#ifdef CPU_COUNT
  cpu_set_t allowed;
  if (!sched_getaffinity(0, sizeof allowed, &allowed)) count = CPU_COUNT(&allowed);
#endif
  return count < 1 ? 1 : count > MOST_THREADS ? MOST_THREADS : (int)count;
}

static tl_session *new_session(const tl_model *model, tl_module *module) {
  tl_context *context = model->context;
  tl_session *session = tl_alloc(context, 1, sizeof *session);
  session->context = session->arena.context = session->interpreted.context = context;
  session->binding = tl_new_binding(&session->arena, model, module);
  session->output_count = tl_output_count(module, session->binding.def);
  session->tensors = TL_NEW(&session->arena, tl_tensor, session->output_count);
  session->outputs = TL_NEW(&session->arena, tl_array, session->output_count);
  for (size_t i = 0; i < session->output_count; i++) {
    session->outputs[i].name = tl_output_name(module, session->binding.def, i);
  }
  return session;
}

static bool create(tl_model *model, const tl_session_options *given, tl_session **out_session) {
  tl_session_options options = {0};
  tl_pass_options passes;
  if (!tl_read_options(model->context, given, &options, sizeof options)) return false;
  if (!tl_read_compile_options(model->context, options.compile, &passes)) return false;
  if (options.threads < 0 || options.threads > MOST_THREADS) {
    return tl_fail(model->context, "%d threads; the limit is %d", options.threads, MOST_THREADS);
  }
  tl_module *module = tl_take_module(model);
  if (!module) return false;
  if (passes.verify_each && !tl_verify(module)) return tl_fail_in_model(model);
  tl_session *session = new_session(model, module);
  if (!options.interpret) {
    int threads = options.threads ? options.threads : usable_cpus();
    session->engine = tl_start_engine(&session->binding, &passes, threads);
    if (!session->engine) {
      tl_session_destroy(session);
      return false;
    }
  }
  *out_session = session;
  return true;
}

tl_status tl_session_create(tl_model *model, const tl_session_options *options,
                            tl_session **out_session) {
  *out_session = NULL;
  TL_ENTER(model->context);
  return TL_LEAVE(model->context, create(model, options, out_session));
}

void tl_session_destroy(tl_session *session) {
  if (!session) return;
  if (session->engine) tl_stop_engine(session->engine);
  tl_free_binding(&session->binding);
  tl_arena_free(&session->interpreted);
  tl_arena_free(&session->arena);
  tl_free(session->context, session);
}

int tl_session_threads(const tl_session *session) {
  return session->engine ? tl_engine_threads(session->engine) : 1;
}

static bool interpret(tl_session *session) {
  const tl_binding *b = &session->binding;
  tl_arena arena = {.context = session->context};
  bool ok = tl_interpret(b->module, b->def, b->dims, b->inputs, &arena, session->tensors);
  tl_arena_free(&session->interpreted); /* only now, since the inputs may have been in it */
  session->interpreted = arena;
  return ok;
}

static bool run(tl_session *session, const tl_array *inputs, size_t count) {
  tl_binding *binding = &session->binding;
  bool ok = tl_bind(binding, inputs, count) &&
            (session->engine ? tl_run_engine(session->engine, binding, session->tensors)
                             : interpret(session));
  if (!ok) return tl_fail_in_model(binding->model);
  for (size_t i = 0; i < session->output_count; i++) {
    session->outputs[i].tensor = session->tensors[i];
  }
  return true;
}

tl_status tl_session_run(tl_session *session, const tl_array *inputs, size_t input_count,
                         const tl_array **out_outputs, size_t *out_count) {
  TL_ENTER(session->context);
  bool ok = run(session, inputs, input_count);
  *out_outputs = session->outputs;
  *out_count = ok ? session->output_count : 0;
  return TL_LEAVE(session->context, ok);
}

static void forward_step(void *user, const tl_model_step *step) {
  const tl_session *session = user;
  session->report(session->user, step->label, step->flops, step->bytes);
}

void tl_session_on_step(tl_session *session,
                        void (*report)(void *user, const char *label, int64_t flops, int64_t bytes),
                        void *user) {
  session->report = report;
  session->user = user;
  if (session->engine) tl_engine_on_step(session->engine, report ? forward_step : NULL, session);
}
