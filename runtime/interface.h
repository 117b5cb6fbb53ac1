/* All that tenlo knows of a compiled model. A shared library exports it as NAME_interface, so that
 * running one needs neither its source nor its IR. */
#ifndef TL_RT_INTERFACE_H
#define TL_RT_INTERFACE_H

#include "model.h"

/* It covers these types, those of model.h, and how a digest is computed. Libraries outlive the
 * tenlo that built them, so a later version adds members at the end, and tenlo still reads this
 * one. */
enum { TL_RT_INTERFACE_VERSION = 1 };

/* The functions that are compiled once for each kind of CPU. The header describes them. */
typedef struct {
  tl_model_status (*plan)(const int64_t *dims, int threads, tl_model_tensor *out_inputs,
                          tl_model_tensor *out_outputs, size_t *out_workspace_size,
                          tl_model_error *error);
  tl_model_status (*run)(const tl_model_call *call, tl_model_error *error);
} tl_rt_entries;

typedef enum {
  TL_RT_DROPPED,    /* with the outputs that needed it */
  TL_RT_FIXED,      /* by the user */
  TL_RT_DEFAULTED,  /* its default is a constant */
  TL_RT_INITIALIZER /* in a file so old that it could be nothing else */
} tl_rt_absence;

/* An input of the source that the compiled model does not take. */
typedef struct {
  const char *name;
  int why; /* a tl_rt_absence */
  int element_type;
  uint64_t digest; /* of the value to which it is fixed */
} tl_rt_absent_input;

typedef struct {
  int version;
  const char *mark; /* by which tenlo knows that it may replace the file */
  const tl_model_info *info;
  const char *layout; /* how a program's outputs print as one value, or NULL */
  size_t absent_count, about_count;
  const tl_rt_absent_input *absent;
  const tl_model_property *about; /* producer_name and the like; see onnx/properties.h */
  int embeds_weights;
  tl_model_status (*init)(tl_model_call *call, const void *weights, size_t weights_size,
                          tl_model_error *error);
  tl_rt_entries entries;
  size_t (*pool_size)(int threads);
  tl_parallel (*pool_start)(void *memory, int threads);
  void (*pool_stop)(tl_parallel pool);
} tl_rt_interface;

#endif
