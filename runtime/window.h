/* Finds the input under each output pixel, so that convolution can read it where it is. */
#ifndef TL_RT_WINDOW_H
#define TL_RT_WINDOW_H

#include "conv_layout.h"
#include "split.h"

/* Returns a table in the part's scratch, whose entry `run * part->rows + i` points to that run of
 * the part's i-th window. A run that is not wholly inside the image is a copy with zeros. */
TL_RT const float *const *tl_rt_find_windows(const tl_rt_conv_args *args,
                                             const tl_rt_window_layout *at, const tl_rt_part *part);

#endif
