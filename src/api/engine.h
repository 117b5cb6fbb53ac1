/* Calls a compiled model: its threads, and the memory that its runs reuse. */
#ifndef TL_API_ENGINE_H
#define TL_API_ENGINE_H

#include "api/bind.h"
#include "api/library.h"

typedef struct tl_engine tl_engine;

/* The library must be opened before this, and closed after the engine stops. */
tl_engine *tl_start_engine(const tl_library *library, int threads);
void tl_stop_engine(tl_engine *engine);

/* As many as the system granted. */
int tl_engine_threads(const tl_engine *engine);
/* Takes `after_step`, `print` and `user`. */
void tl_engine_listen(tl_engine *engine, const tl_model_call *callbacks);
/* Runs on what has been bound. The outputs last until the next run. */
bool tl_run_engine(tl_engine *engine, const tl_binding *binding, tl_tensor *out_outputs);

#endif
