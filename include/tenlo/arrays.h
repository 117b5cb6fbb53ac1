/* Named tensors, in NumPy's files and as text. */
#ifndef TENLO_ARRAYS_H
#define TENLO_ARRAYS_H

#include "tenlo/tensor.h"

#include <stddef.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct {
  const char *name;
  tl_tensor tensor;
} tl_array;

/* Read what numpy.save and numpy.savez write. The file stays mapped until the context ends, and
 * must not be changed in place before then. */
TL_API tl_status tl_read_npy(tl_context *context, const char *path, tl_tensor *out_tensor);
TL_API tl_status tl_read_npz(tl_context *context, const char *path, const tl_array **out_arrays,
                             size_t *out_count);

/* On failure a file that was at `path` stays as it was. */
TL_API tl_status tl_write_npy(tl_context *context, const char *path, const tl_tensor *tensor);
TL_API tl_status tl_write_npz(tl_context *context, const char *path, const tl_array *arrays,
                              size_t count);

/* These texts last as long as the context. The first is as in "f32[2, 3]", and the second is in
 * JSON's quotes. */
TL_API tl_status tl_format_type(tl_context *context, const tl_tensor *tensor,
                                const char **out_text);
TL_API tl_status tl_format_json_string(tl_context *context, const char *string,
                                       const char **out_text);

#ifdef __cplusplus
}
#endif
#endif
