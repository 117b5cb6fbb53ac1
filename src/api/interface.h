/* The tables that describe a model's inputs and outputs, made from its IR. Generated code has a
 * copy of them, so all that runs a model reads only these. */
#ifndef TL_API_INTERFACE_H
#define TL_API_INTERFACE_H

#include "api/model.h"

/* `module` is runnable, and has been made from the model as it is now. The result has no functions
 * and no example dimensions, and lasts as long as the module. */
tl_rt_interface *tl_interface_of(const tl_model *model, tl_module *module);
/* The same for a shared library, or else for the runnable module. NULL on failure. */
const tl_rt_interface *tl_model_interface(tl_model *model);
/* Adds them to tables that tl_interface_of made, if a short search finds any. */
void tl_add_example_dims(tl_rt_interface *interface, tl_module *module);

/* Of its shape and its elements. */
uint64_t tl_digest_of(const tl_tensor *tensor);

#endif
