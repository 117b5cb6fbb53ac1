/* The build cache: compiles a model once for each content, set of options, compiler and CPU. */
#ifndef TL_API_CACHE_H
#define TL_API_CACHE_H

#include "api/model.h"

/* The prefix of the symbols in a cached library. */
#define TL_CACHED_NAME "model"

/* A hash of the sources that this library was built from. */
extern const char tl_build_id[];

/* tl_free closes the library. The weights are freed apart. */
typedef struct {
  void *library; /* from dlopen */
  const tl_bytes *weights;
} tl_compiled;

/* Lowers the module if it has to build. NULL on failure, with a message. */
tl_compiled *tl_load_compiled(const tl_model *model, tl_module *module,
                              const tl_pass_options *options);

#endif
