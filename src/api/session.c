/* Implements tenlo/session.h, over compiled code or the interpreter. */
#include "tenlo/session.h"

#include "analysis/verify.h"
#include "api/arrays.h"
#include "api/cache.h"
#include "api/cpu.h"
#include "api/description.h"
#include "api/engine.h"
#include "api/interface.h"
#include "interp/interp.h"

#include <string.h>

struct tl_session {
  tl_context *context;
  tl_arena arena;
  const tl_model *model;
  tl_binding binding;
  tl_description description;
  tl_library *library;  /* NULL in a clone */
  tl_engine *engine;    /* NULL if it interprets */
  tl_module *module;    /* what it then interprets */
  tl_arena interpreted; /* holds the interpreter's last outputs */
  size_t output_count;
  tl_tensor *tensors;
  tl_array *outputs;
  tl_model_tensor *planned_types;
  tl_array *planned;
  void (*report)(void *user, const char *label, int64_t flops, int64_t bytes);
  void *user;
  void (*print)(void *user, const char *text);
  void *print_user;
  tl_model_call callbacks;
  const char *layout; /* how a program's outputs print as one value, or NULL */
  bool has_outputs;
};

static tl_session *new_session(tl_context *context, const tl_model *model,
                               const tl_rt_interface *interface) {
  tl_session *session = tl_alloc(context, 1, sizeof *session);
  session->context = session->arena.context = session->interpreted.context = context;
  session->model = model;
  session->binding = tl_new_binding(&session->arena, interface);
  session->description = tl_describe(&session->arena, interface);
  session->output_count = interface->info->output_count;
  session->tensors = TL_NEW(&session->arena, tl_tensor, session->output_count);
  session->outputs = TL_NEW(&session->arena, tl_array, session->output_count);
  session->planned_types = TL_NEW(&session->arena, tl_model_tensor, session->output_count);
  session->planned = TL_NEW(&session->arena, tl_array, session->output_count);
  session->callbacks.user = session;
  session->layout = interface->layout;
  for (size_t i = 0; i < session->output_count; i++) {
    session->outputs[i].name = session->planned[i].name = interface->info->outputs[i].name;
  }
  return session;
}

static tl_module *take_module(tl_model *model, const tl_pass_options *passes) {
  tl_module *module = tl_take_module(model);
  if (!module || !passes->verify_each || tl_verify(module)) return module;
  tl_fail_in_model(model);
  return NULL;
}

static tl_session *start_interpreter(tl_model *model, const tl_pass_options *passes) {
  tl_module *module = take_module(model, passes);
  if (!module) return NULL;
  tl_session *session = new_session(model->context, model, tl_interface_of(model, module));
  session->module = module;
  return session;
}

static bool check_inputs(tl_module *module, const tl_rt_interface *interface,
                         const tl_session_options *options) {
  tl_arena arena = {.context = module->context};
  tl_binding binding = tl_new_binding(&arena, interface);
  bool ok = tl_bind(&binding, options->first_inputs, options->first_input_count) &&
            tl_check_contract(&binding, module);
  tl_free_binding(&binding);
  tl_arena_free(&arena);
  return ok;
}

static tl_library *find_library(tl_model *model, const tl_session_options *options,
                                const tl_pass_options *passes) {
  if (model->library) return tl_open_library(model->context, model->path);
  tl_library *library = tl_recall_library(model, passes);
  if (library) return library;
  tl_module *module = take_module(model, passes);
  if (!module) return NULL;
  tl_rt_interface *interface = tl_interface_of(model, module);
  if (!options->first_inputs || check_inputs(module, interface, options)) {
    return tl_cached_library(model, module, interface, passes);
  }
  tl_fail_in_model(model);
  return NULL;
}

static tl_session *start_compiled(tl_model *model, const tl_session_options *options,
                                  const tl_pass_options *passes) {
  tl_library *library = find_library(model, options, passes);
  if (!library) return NULL;
  tl_session *session = new_session(model->context, model, library->interface);
  session->library = library;
  session->engine =
      tl_start_engine(library, options->threads ? options->threads : tl_usable_cores());
  return session;
}

static bool create(tl_model *model, const tl_session_options *given, tl_session **out_session) {
  tl_session_options options = {0};
  tl_pass_options passes;
  if (!tl_read_options(model->context, given, &options, sizeof options)) return false;
  if (!tl_read_compile_options(model->context, options.compile, &passes)) return false;
  if (options.threads < 0 || options.threads > TL_MOST_THREADS) {
    return tl_fail(model->context, "%d threads; the limit is %d", options.threads, TL_MOST_THREADS);
  }
  if (passes.exact && !tl_has_source(model)) return false;
  if (!tl_take_ranks(model, options.first_inputs, options.first_input_count)) return false;
  *out_session = options.interpret ? start_interpreter(model, &passes)
                                   : start_compiled(model, &options, &passes);
  return *out_session != NULL;
}

tl_status tl_session_create(tl_model *model, const tl_session_options *options,
                            tl_session **out_session) {
  *out_session = NULL;
  TL_ENTER(model->context);
  return TL_LEAVE(model->context, create(model, options, out_session));
}

tl_status tl_session_clone(const tl_session *session, tl_context *context, tl_session **out_clone) {
  *out_clone = NULL;
  TL_ENTER(context);
  bool ok = session->engine || tl_fail(context, "a session that interprets cannot be cloned");
  if (ok) {
    tl_session *clone = new_session(context, session->model, session->binding.interface);
    clone->engine = tl_clone_engine(context, session->engine);
    *out_clone = clone;
  }
  return TL_LEAVE(context, ok);
}

void tl_session_destroy(tl_session *session) {
  if (!session) return;
  if (session->engine) tl_stop_engine(session->engine);
  tl_close_library(session->library);
  tl_free_binding(&session->binding);
  tl_arena_free(&session->interpreted);
  tl_arena_free(&session->arena);
  tl_free(session->context, session);
}

int tl_session_threads(const tl_session *session) {
  return session->engine ? tl_engine_threads(session->engine) : 1;
}

const tl_port *tl_session_input(const tl_session *session, size_t position) {
  bool exists = position < session->binding.interface->info->input_count;
  return exists ? &session->description.inputs[position] : NULL;
}

const tl_port *tl_session_output(const tl_session *session, size_t position) {
  return position < session->output_count ? &session->description.outputs[position] : NULL;
}

const char *tl_session_default(const tl_session *session, size_t position) {
  const tl_description *description = &session->description;
  return position < description->default_count ? description->defaults[position] : NULL;
}

const tl_property *tl_session_metadata(const tl_session *session, size_t position) {
  bool exists = position < session->binding.interface->info->metadata_count;
  return exists ? &session->description.metadata[position] : NULL;
}

const tl_property *tl_session_about(const tl_session *session, size_t position) {
  bool exists = position < session->binding.interface->about_count;
  return exists ? &session->description.about[position] : NULL;
}

/* Not tl_fail_in_model, since a clone's context is not its model's. */
static bool fail_in_session(const tl_session *session) {
  tl_context *context = session->context;
  return tl_fail(context, "%s: %s", session->model->path, tl_context_error(context));
}

static bool plan(tl_session *session, const tl_array *inputs, size_t count) {
  tl_binding *binding = &session->binding;
  bool ok = tl_bind(binding, inputs, count) &&
            (session->engine ? tl_plan_engine(session->engine, binding, session->planned_types)
                             : tl_check_contract(binding, session->module));
  for (size_t i = 0; ok && i < session->output_count; i++) {
    const tl_port *port = &session->description.outputs[i];
    const int64_t *shape = session->engine ? session->planned_types[i].shape : port->shape;
    session->planned[i].tensor = (tl_tensor){port->dtype, port->rank, shape, NULL};
  }
  return ok || fail_in_session(session);
}

tl_status tl_session_plan(tl_session *session, const tl_array *inputs, size_t input_count,
                          const tl_array **out_outputs, size_t *out_count) {
  TL_ENTER(session->context);
  bool ok = plan(session, inputs, input_count);
  *out_outputs = session->planned;
  *out_count = ok ? session->output_count : 0;
  return TL_LEAVE(session->context, ok);
}

static bool interpret(tl_session *session) {
  const tl_binding *b = &session->binding;
  if (!tl_check_contract(b, session->module)) return false;
  tl_arena arena = {.context = session->context};
  bool ok = tl_interpret(session->module, tl_main_function(session->module), b->dims, b->inputs,
                         &session->callbacks, &arena, session->tensors);
  tl_arena_free(&session->interpreted); /* only now, since the inputs may have been in it */
  session->interpreted = arena;
  return ok;
}

void tl_session_seed(tl_session *session, uint64_t seed) {
  session->callbacks.seed = seed;
  if (session->engine) tl_engine_listen(session->engine, &session->callbacks);
}

/* Copies an output that the run has not put in its buffer. */
static bool deliver(tl_context *context, tl_array *output, tl_buffer place) {
  if (!place.data || output->tensor.data == place.data) return true;
  size_t bytes = tl_byte_count(&output->tensor);
  if (bytes > place.size) {
    return tl_fail(context, "output '%s' has %zu bytes, but its buffer has %zu", output->name,
                   bytes, place.size);
  }
  if (bytes) memcpy(place.data, output->tensor.data, bytes);
  output->tensor.data = place.data;
  return true;
}

static bool run(tl_session *session, const tl_array *inputs, size_t count,
                const tl_buffer *buffers) {
  tl_binding *binding = &session->binding;
  bool ok = tl_bind(binding, inputs, count) &&
            (session->engine ? tl_run_engine(session->engine, binding, buffers, session->tensors)
                             : interpret(session));
  for (size_t i = 0; ok && i < session->output_count; i++) {
    session->outputs[i].tensor = session->tensors[i];
    ok = !buffers || deliver(session->context, &session->outputs[i], buffers[i]);
  }
  tl_session_seed(session, session->callbacks.seed + 1);
  session->has_outputs = ok;
  return ok || fail_in_session(session);
}

tl_status tl_session_run_into(tl_session *session, const tl_array *inputs, size_t input_count,
                              const tl_buffer *buffers, const tl_array **out_outputs,
                              size_t *out_count) {
  TL_ENTER(session->context);
  bool ok = run(session, inputs, input_count, buffers);
  *out_outputs = session->outputs;
  *out_count = ok ? session->output_count : 0;
  return TL_LEAVE(session->context, ok);
}

tl_status tl_session_run(tl_session *session, const tl_array *inputs, size_t input_count,
                         const tl_array **out_outputs, size_t *out_count) {
  return tl_session_run_into(session, inputs, input_count, NULL, out_outputs, out_count);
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
  session->callbacks.after_step = report ? forward_step : NULL;
  if (session->engine) tl_engine_listen(session->engine, &session->callbacks);
}

/* Appends the layout up to its next %, and returns what follows that, or NULL at its end. */
static const char *add_layout(tl_text *text, const char *layout) {
  size_t length = strcspn(layout, "%");
  tl_text_bytes(text, layout, length);
  return layout[length] ? layout + length + 1 : NULL;
}

__attribute__((noinline)) static void print_values(const tl_session *session, const char *layout,
                                                   const tl_model_value *values) {
  tl_text text = {.context = session->context};
  for (const char *rest = add_layout(&text, layout); rest; rest = add_layout(&text, rest)) {
    const tl_model_value *next = values++;
    tl_add_elements(&text, &(tl_tensor){(tl_dtype)next->type.element_type, next->type.rank,
                                        next->type.shape, next->data});
  }
  session->print(session->print_user, tl_text_string(&text));
  tl_text_free(&text);
}

/* It is an entry of its own, so that no jump leaves generated code. */
static tl_status try_printing(const tl_session *session, const char *layout,
                              const tl_model_value *values) {
  TL_ENTER(session->context);
  print_values(session, layout, values);
  return TL_LEAVE(session->context, true);
}

static void forward_print(void *user, const char *layout, const tl_model_value *values) {
  try_printing(user, layout, values);
}

void tl_session_on_print(tl_session *session, void (*print)(void *user, const char *text),
                         void *user) {
  session->print = print;
  session->print_user = user;
  session->callbacks.print = print ? forward_print : NULL;
  if (session->engine) tl_engine_listen(session->engine, &session->callbacks);
}

static bool format_outputs(const tl_session *session, tl_text *text) {
  if (!session->has_outputs) return tl_fail(session->context, "the session has no outputs yet");
  const char *rest = session->layout ? add_layout(text, session->layout) : NULL;
  for (size_t i = 0; i < session->output_count; i++) {
    const tl_array *output = &session->outputs[i];
    if (!rest) {
      tl_text_format(text, "%s: %s = ", output->name,
                     tl_show_tensor_type(session->context, &output->tensor));
    }
    tl_add_elements(text, &output->tensor);
    if (!rest) tl_text_add(text, "\n");
    if (rest) rest = add_layout(text, rest);
  }
  if (session->layout) tl_text_add(text, "\n");
  return true;
}

tl_status tl_session_format_outputs(const tl_session *session, const char **out_text) {
  TL_ENTER(session->context);
  tl_text text = {.context = session->context};
  bool ok = format_outputs(session, &text);
  *out_text = tl_text_string(&text);
  return TL_LEAVE(session->context, ok);
}
