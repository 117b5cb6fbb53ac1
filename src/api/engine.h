/* Calls a compiled model: its threads, and the memory that its runs reuse. */
#ifndef TL_API_ENGINE_H
#define TL_API_ENGINE_H

#include "api/bind.h"
#include "api/library.h"
#include "tenlo/session.h"

typedef struct tl_engine tl_engine;

/* The library must be opened before this, and closed after the engine stops. */
tl_engine *tl_start_engine(const tl_library *library, int threads);
/* One with memory of its own, on the threads of `engine`, which may be running. */
tl_engine *tl_clone_engine(tl_context *context, const tl_engine *engine);
void tl_stop_engine(tl_engine *engine);

/* As many as the system granted. */
int tl_engine_threads(const tl_engine *engine);
/* Takes `after_step`, `print`, `user` and `seed`. */
void tl_engine_listen(tl_engine *engine, const tl_model_call *callbacks);
/* The types of the outputs for what has been bound. */
bool tl_plan_engine(tl_engine *engine, const tl_binding *binding, tl_model_tensor *out_outputs);
/* Runs on that. An output is in its buffer if it can be written there, and else lasts until the
 * next run. `buffers` may be NULL. */
bool tl_run_engine(tl_engine *engine, const tl_binding *binding, const tl_buffer *buffers,
                   tl_tensor *out_outputs);

#endif
