#include "ir/constants.h"

#include "base/hash.h"
#include "ir/facts.h"

uint64_t tl_digest(const tl_tensor *tensor) {
  return tl_hash_bytes(0, tensor->data, tl_byte_count(tensor));
}

tl_op tl_new_absent_constant(tl_module *module, const tl_tensor *tensor, uint64_t digest) {
  tl_op op = tl_new_constant(module, tensor);
  tl_set_fact(module, &tl_constant_fact, tl_result(module, op, 0).index, NULL);
  tl_set_attr(module, op, tl_int_attr(module, "digest", (int64_t)digest));
  module->is_absent = true;
  return op;
}

uint64_t tl_constant_digest(const tl_module *module, tl_op op) {
  const tl_attr *digest = tl_find_attr(module, op, "digest");
  return digest ? (uint64_t)digest->ints[0] : tl_digest(tl_find_attr(module, op, "value")->tensor);
}
