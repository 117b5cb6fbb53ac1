/* Tensors that come from the user. */
#ifndef TL_API_ARRAYS_H
#define TL_API_ARRAYS_H

#include "base/tensor.h"
#include "tenlo/arrays.h"

/* Whether the type, rank and size are possible, so that the rest of the library may trust them. */
bool tl_check_tensor(tl_context *context, const tl_tensor *tensor);
/* As in "f32[2, 3]". It lasts as long as the context. */
const char *tl_show_tensor_type(tl_context *context, const tl_tensor *tensor);
/* A scalar bare, and anything else as nested lists. */
void tl_add_elements(tl_text *text, const tl_tensor *tensor);

#endif
