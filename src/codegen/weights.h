/* The weight file: a header (runtime/launch.h), then each constant that a kernel reads, aligned,
 * and packed if the kernel wants that. */
#ifndef TL_CODEGEN_WEIGHTS_H
#define TL_CODEGEN_WEIGHTS_H

#include "base/map.h"
#include "ir/facts.h"
#include "runtime/pack.h"

enum { TL_LAYOUT_MATRIX = -1, TL_LAYOUT_BYTES = -2 };

/* How a `pack` op arranges its constant. It holds only numbers, so that it can be an attribute. */
typedef struct {
  int64_t kind; /* one of those, or a tl_rt_conv_method */
  int64_t rows, columns, offset, row_stride, column_stride;
  tl_rt_filter filter;
  int64_t flushes; /* subnormal floats become 0, as each costs some CPUs 100 cycles at every use */
} tl_layout;

/* What packing takes off bytes of that type, to make them signed. */
static inline int tl_weight_shift(tl_dtype dtype) { return dtype == TL_U8 ? 128 : 0; }

/* Not yet placed. */
tl_op tl_new_pack(tl_module *module, tl_value constant, const tl_layout *layout);

typedef struct tl_weights {
  tl_value_list entries;
  TL_LIST(size_t) offsets;
  tl_map entry_of; /* a value to its place in `entries`, from 1 */
  size_t size;
  uint64_t fingerprint; /* of the contents and their layout */
} tl_weights;

tl_weights *tl_new_weights(tl_module *module);
/* Where a constant or a `pack` is in the file. The first call for a value adds it. */
size_t tl_weight_offset(tl_module *module, tl_weights *weights, tl_value value);

#endif
