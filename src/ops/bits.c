/* Tensors whose elements are packed into words, as the pass `bitpack` makes them.
 *
 * An element is a code of 1, 2 or 4 bits, which stands for an entry of a table. If W words hold an
 * axis, position p of it is field p // W of word p % W, from the low bits up. So neighbours lie in
 * neighbouring words, and both packing and unpacking take whole vectors along any axis. */
#include "ops/families.h"

#include <string.h>

static int code_bits(tl_call *call) {
  tl_require_rank(call, 1, 1, 1);
  int64_t entries = tl_known_int(call, tl_in(call, 1)->dims[0], "the length of the table");
  if (entries != 2 && entries != 4 && entries != 16) {
    tl_reject(call, "the table must have 2, 4 or 16 entries");
  }
  return entries == 16 ? 4 : (int)entries / 2;
}

static int packed_axis(tl_call *call) {
  return tl_axis(call, tl_attr_int(call, "axis", 0), tl_in(call, 0)->rank);
}

void tl_unpack_bits_rule(tl_call *call) {
  const tl_type *words = tl_in(call, 0);
  if (words->dtype != TL_U8 && words->dtype != TL_I32) tl_reject(call, "words must be u8 or i32");
  int axis = packed_axis(call);
  int64_t size = tl_attr_int(call, "size", 0);
  int64_t fields = (int64_t)tl_dtype_of(words->dtype)->size * 8 / code_bits(call);
  if (size < 1) tl_reject(call, "'size' must be at least 1");
  tl_require_equal(call, words->dims[axis], tl_int(call->analyzer, (size - 1) / fields + 1),
                   "there must be just enough words for 'size' elements");
  tl_expr dims[TL_MAX_RANK];
  memcpy(dims, words->dims, (size_t)words->rank * sizeof *dims);
  dims[axis] = tl_int(call->analyzer, size);
  tl_set_out(call, tl_in(call, 1)->dtype, words->rank, dims);
}

/* One of the 2^bits entries from `first` on. Choosing has a vector form, and indexing has none. */
static tl_value entry_for(tl_call *call, const tl_value *is_clear, int bits, int first) {
  if (!bits) return tl_read(call, 1, (tl_expr[]){tl_int(call->analyzer, first)});
  tl_value low = entry_for(call, is_clear, bits - 1, first);
  tl_value high = entry_for(call, is_clear, bits - 1, first + (1 << (bits - 1)));
  return tl_choose(call->at, is_clear[bits - 1], low, high);
}

tl_value tl_unpack_bits_formula(tl_call *call, const tl_expr *index) {
  tl_analyzer *analyzer = call->analyzer;
  tl_builder *at = call->at;
  int axis = packed_axis(call), bits = code_bits(call);
  tl_expr words = tl_in(call, 0)->dims[axis], position[TL_MAX_RANK];
  memcpy(position, index, (size_t)tl_out(call)->rank * sizeof *index);
  position[axis] = tl_mod(analyzer, index[axis], words);
  tl_value word = tl_convert(at, tl_read(call, 0, position), TL_I32), is_clear[4];
  tl_expr shift = tl_mul(analyzer, tl_div(analyzer, index[axis], words), tl_int(analyzer, bits));
  tl_value code = tl_binary(at, TL_P_shift_right, word, tl_index_like(at, word, shift));
  for (int bit = 0; bit < bits; bit++) {
    is_clear[bit] = tl_with(at, TL_P_eq, tl_with(at, TL_P_bit_and, code, 1 << bit), 0);
  }
  return entry_for(call, is_clear, bits, 0);
}

void tl_bit_matmul_rule(tl_call *call) {
  if (tl_in(call, 0)->dtype != TL_I32) tl_reject(call, "words must be i32");
  tl_matmul_rule(call);
}

/* Adds neighbouring fields of ever greater width. */
tl_value tl_differing_bits(tl_builder *at, tl_value a, tl_value b) {
  static const int32_t masks[] = {0x55555555, 0x33333333, 0x0f0f0f0f, 0x00ff00ff, 0x0000ffff};
  tl_value counts = tl_binary(at, TL_P_bit_xor, a, b);
  for (int i = 0; i < (int)TL_COUNT(masks); i++) {
    tl_value high = tl_with(at, TL_P_shift_right, counts, 1 << i);
    high = tl_with(at, TL_P_bit_and, high, masks[i]);
    counts = tl_binary(at, TL_P_add, high, tl_with(at, TL_P_bit_and, counts, masks[i]));
  }
  return counts;
}
