#include "api/engine.h"

#include "api/pages.h"

#include <stdlib.h>
#include <string.h>

typedef struct {
  char *data;
  size_t size;
} buffer;

struct tl_engine {
  tl_context *context;
  tl_arena arena;
  const tl_rt_interface *interface;
  const tl_library *library;
  bool owns_threads;
  tl_model_call call;
  size_t output_count;
  tl_model_tensor *planned;
  const void **inputs;
  void **outputs;
  buffer workspace, results, copies;
  tl_recycler blocks;
  tl_model_call listener;         /* only its callbacks */
  tl_model_value *late, *earlier; /* the late outputs of the last run, and of the one before */
};

static bool reserve(tl_engine *engine, buffer *memory, size_t size) {
  if (memory->data && size <= memory->size) return true;
  free(memory->data);
  memory->data = tl_new_pages(size);
  memory->size = memory->data ? size : 0;
  return memory->data ||
         tl_fail(engine->context, "cannot allocate the %zu bytes that these sizes need", size);
}

/* Where the next tensor starts. It saturates, and then no allocation succeeds. */
static size_t after(size_t offset, size_t bytes) {
  size_t end;
  if (__builtin_add_overflow(offset, bytes, &end) || end > PTRDIFF_MAX) return PTRDIFF_MAX;
  return (end + TL_MODEL_ALIGNMENT - 1) / TL_MODEL_ALIGNMENT * TL_MODEL_ALIGNMENT;
}

/* The model's callbacks, whose `user` is the engine. */

static void *allocate_block(void *user, size_t size) {
  return tl_take_block(&((tl_engine *)user)->blocks, size);
}

static void free_block(void *user, void *block) {
  tl_give_block(&((tl_engine *)user)->blocks, block);
}

static void relay_step(void *user, const tl_model_step *step) {
  const tl_model_call *listener = &((tl_engine *)user)->listener;
  listener->after_step(listener->user, step);
}

static void relay_print(void *user, const char *layout, const tl_model_value *values) {
  const tl_model_call *listener = &((tl_engine *)user)->listener;
  listener->print(listener->user, layout, values);
}

static void free_late(tl_engine *engine, tl_model_value *values) {
  for (size_t i = 0; i < engine->output_count; i++) {
    tl_give_block(&engine->blocks, values[i].data);
    values[i].data = NULL;
  }
}

static void release(void *block) {
  tl_engine *engine = block;
  free_late(engine, engine->late);
  if (engine->owns_threads) engine->interface->pool_stop(engine->call.parallel);
  free(engine->workspace.data);
  free(engine->results.data);
  free(engine->copies.data);
  tl_empty_recycler(&engine->blocks);
}

static tl_engine *new_engine(tl_context *context, const tl_library *library) {
  const tl_rt_interface *interface = library->interface;
  /* A context releases its newest blocks first, so the threads stop before their code goes. */
  size_t outputs = interface->info->output_count;
  tl_engine *engine = tl_alloc(context, 1, sizeof *engine + 2 * outputs * sizeof(tl_model_value));
  *engine = (tl_engine){context, {.context = context}, interface, library, .call = library->call};
  engine->output_count = outputs;
  engine->late = (tl_model_value *)(engine + 1);
  engine->earlier = engine->late + outputs;
  tl_on_free(engine, release);
  engine->planned = TL_NEW(&engine->arena, tl_model_tensor, outputs);
  engine->call.outputs = engine->outputs = TL_NEW(&engine->arena, void *, outputs);
  engine->call.inputs = engine->inputs =
      TL_NEW(&engine->arena, const void *, interface->info->input_count);
  engine->call.allocate = allocate_block;
  engine->call.free = free_block;
  engine->call.user = engine;
  return engine;
}

tl_engine *tl_start_engine(const tl_library *library, int threads) {
  tl_engine *engine = new_engine(library->context, library);
  void *pool = tl_arena_alloc(&engine->arena, library->interface->pool_size(threads), 1);
  engine->call.parallel = library->interface->pool_start(pool, threads);
  engine->owns_threads = engine->call.parallel.self;
  return engine;
}

tl_engine *tl_clone_engine(tl_context *context, const tl_engine *engine) {
  tl_engine *clone = new_engine(context, engine->library);
  clone->call.parallel = engine->call.parallel;
  return clone;
}

void tl_stop_engine(tl_engine *engine) {
  tl_arena arena = engine->arena;
  tl_free(engine->context, engine);
  tl_arena_free(&arena);
}

int tl_engine_threads(const tl_engine *engine) {
  return engine->call.parallel.threads > 1 ? engine->call.parallel.threads : 1;
}

void tl_engine_listen(tl_engine *engine, const tl_model_call *callbacks) {
  engine->listener = *callbacks;
  engine->call.seed = callbacks->seed;
  engine->call.after_step = callbacks->after_step ? relay_step : NULL;
  engine->call.print = callbacks->print ? relay_print : NULL;
}

/* Compiled code wants aligned elements, and would write over an output of the last run. */
static bool needs_copy(const tl_engine *engine, const tl_tensor *input) {
  uintptr_t address = (uintptr_t)input->data;
  return !address || address % tl_dtype_of(input->dtype)->size ||
         address - (uintptr_t)engine->results.data < engine->results.size;
}

static bool place_inputs(tl_engine *engine, const tl_binding *binding) {
  size_t size = 0;
  for (size_t i = 0; i < engine->interface->info->input_count; i++) {
    const tl_tensor *input = &binding->inputs[i];
    if (needs_copy(engine, input)) size = after(size, tl_byte_count(input));
  }
  if (!reserve(engine, &engine->copies, size)) return false;
  for (size_t i = 0, offset = 0; i < engine->interface->info->input_count; i++) {
    const tl_tensor *input = &binding->inputs[i];
    engine->inputs[i] = input->data;
    if (!needs_copy(engine, input)) continue;
    engine->inputs[i] = engine->copies.data + offset;
    if (input->data) memcpy(engine->copies.data + offset, input->data, tl_byte_count(input));
    offset = after(offset, tl_byte_count(input));
  }
  return true;
}

static bool can_hold(const tl_buffer *place, const tl_model_tensor *output) {
  return place->data && place->size >= output->bytes &&
         (uintptr_t)place->data % tl_dtype_of(output->element_type)->size == 0;
}

static bool place_outputs(tl_engine *engine, const tl_buffer *buffers, tl_tensor *out_outputs) {
  size_t size = 0;
  for (size_t i = 0; i < engine->output_count; i++) {
    const tl_model_tensor *planned = &engine->planned[i];
    engine->outputs[i] = buffers && can_hold(&buffers[i], planned) ? buffers[i].data : NULL;
    if (!engine->outputs[i]) size = after(size, planned->bytes);
  }
  if (!reserve(engine, &engine->results, size)) return false;
  for (size_t i = 0, offset = 0; i < engine->output_count; i++) {
    const tl_model_tensor *planned = &engine->planned[i];
    if (!engine->outputs[i]) {
      engine->outputs[i] = engine->results.data + offset;
      offset = after(offset, planned->bytes);
    }
    out_outputs[i] = (tl_tensor){(tl_dtype)planned->element_type, planned->rank, planned->shape,
                                 engine->outputs[i]};
  }
  return true;
}

/* The last run's late outputs may be this one's inputs, so they end after it. */
static bool run_planned(tl_engine *engine, tl_tensor *out_outputs) {
  tl_model_value *earlier = engine->late;
  engine->call.results = engine->late = engine->earlier;
  engine->earlier = earlier;
  tl_model_error error;
  tl_model_status status = engine->interface->entries.run(&engine->call, &error);
  free_late(engine, earlier);
  if (status) return tl_fail(engine->context, "%s", error.message);
  for (size_t i = 0; i < engine->output_count; i++) {
    if (!tl_model_is_late(&engine->planned[i])) continue;
    out_outputs[i].rank = engine->late[i].type.rank;
    out_outputs[i].shape = engine->late[i].type.shape;
    out_outputs[i].data = engine->late[i].data;
  }
  return true;
}

bool tl_plan_engine(tl_engine *engine, const tl_binding *binding, tl_model_tensor *out_outputs) {
  tl_model_error error;
  return !engine->interface->entries.plan(binding->dims, tl_engine_threads(engine), NULL,
                                          out_outputs, &engine->call.workspace_size, &error) ||
         tl_fail(engine->context, "%s", error.message);
}

bool tl_run_engine(tl_engine *engine, const tl_binding *binding, const tl_buffer *buffers,
                   tl_tensor *out_outputs) {
  tl_model_call *call = &engine->call;
  /* First, since planning changes the last outputs' shapes, which inputs may share. */
  if (!place_inputs(engine, binding)) return false;
  if (!tl_plan_engine(engine, binding, engine->planned)) return false;
  if (!place_outputs(engine, buffers, out_outputs)) return false;
  if (!reserve(engine, &engine->workspace, call->workspace_size)) return false;
  call->dims = binding->dims;
  call->workspace = engine->workspace.data;
  return run_planned(engine, out_outputs);
}
