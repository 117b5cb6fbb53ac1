/* NumPy's .npy format: a header that is a Python literal, and then the elements. */
#ifndef TL_NPY_NPY_H
#define TL_NPY_NPY_H

#include "base/file.h"
#include "base/tensor.h"

/* The tensor points into `file`, unless the order of its elements or bytes had to change. */
bool tl_parse_npy(tl_arena *arena, tl_bytes file, tl_tensor *out_tensor);
/* Appends all that comes before the elements. Fails for a type that NumPy lacks. */
bool tl_npy_header(tl_text *text, const tl_tensor *tensor);

#endif
