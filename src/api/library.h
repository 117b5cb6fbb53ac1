/* A compiled model in a shared library, with its weights: libNAME.so and NAME.weights. */
#ifndef TL_API_LIBRARY_H
#define TL_API_LIBRARY_H

#include "base/file.h"
#include "runtime/interface.h"

/* The end of the context closes it, unless tl_close_library has. */
typedef struct tl_library {
  tl_context *context;
  void *handle; /* from dlopen */
  const tl_rt_interface *interface;
  const tl_bytes *weights; /* NULL if they are embedded */
  tl_model_call call;      /* as NAME_init leaves it */
} tl_library;

/* Whether the path is that of a folder, or ends in ".so". */
bool tl_names_a_library(const char *path);
/* It takes the library, or a folder with just one. It checks the weights and the CPU. NULL on
 * failure, with a message. */
tl_library *tl_open_library(tl_context *context, const char *path);
void tl_close_library(tl_library *library);

#endif
