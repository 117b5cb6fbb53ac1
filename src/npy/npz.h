/* NumPy's .npz format: a zip archive that stores, uncompressed, one NAME.npy for each array. */
#ifndef TL_NPY_NPZ_H
#define TL_NPY_NPZ_H

#include "base/list.h"
#include "npy/npy.h"
#include "tenlo/arrays.h"

typedef TL_LIST(tl_array) tl_array_list;

/* Appends the arrays, which point into `file` or `arena`. */
bool tl_parse_npz(tl_arena *arena, tl_bytes file, tl_array_list *out);
/* The caller checks the stream for errors. */
bool tl_print_npz(tl_context *context, FILE *stream, const tl_array *arrays, size_t count);

#endif
