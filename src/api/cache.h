/* The build cache: compiles a model once for each content, set of options, compiler and CPU. */
#ifndef TL_API_CACHE_H
#define TL_API_CACHE_H

#include "api/library.h"
#include "api/model.h"

/* The model's library, if the cache has served these very files before. It reads little of them,
 * and needs no IR and no compiler. NULL otherwise, with no message that matters. */
tl_library *tl_recall_library(tl_model *model, const tl_pass_options *options);

/* Finds it by the model's contents, or else builds it, which lowers the module. `interface` is the
 * module's. NULL on failure, with a message. */
tl_library *tl_cached_library(tl_model *model, tl_module *module, tl_rt_interface *interface,
                              const tl_pass_options *options);

#endif
