#include "analysis/stores.h"

#include <string.h>

bool tl_unite(tl_bits *set, const tl_bits *other) {
  unsigned added = 0;
  for (size_t i = 0; i < sizeof set->bytes; i++) {
    added |= other->bytes[i] & ~set->bytes[i];
    set->bytes[i] |= other->bytes[i];
  }
  return added != 0;
}

tl_bits tl_all_bits(void) {
  tl_bits set;
  memset(&set, UINT8_MAX, sizeof set);
  return set;
}

static tl_stores find_stores(tl_flow *flow, tl_op def) {
  tl_module *module = flow->module;
  tl_store found[TL_SET_BITS];
  size_t count = 0;
  uint32_t end = flow->end_of[tl_body(module, def).index];
  for (uint32_t point = flow->ops[def.index].point; point < end && count < TL_SET_BITS; point++) {
    tl_op op = flow->points.items[point].op;
    if (tl_code(module, op) == TL_OP_NEW_REF) {
      found[count++] = (tl_store){op, tl_result(module, op, 0), tl_operand(module, op, 0)};
    } else if (tl_code(module, op) == TL_OP_WRITE_REF) {
      found[count++] = (tl_store){op, tl_operand(module, op, 0), tl_operand(module, op, 1)};
    }
  }
  const tl_store *items =
      count ? TL_COPY(&flow->arena, found, count) : TL_NEW(&flow->arena, tl_store, 1);
  return (tl_stores){items, count};
}

tl_stores tl_stores_around(tl_flow *flow, tl_op op) {
  const tl_module *module = flow->module;
  while (tl_code(module, op) != TL_OP_DEF) op = tl_owner(module, tl_parent(module, op));
  if (!flow->stores) flow->stores = TL_NEW(&flow->arena, tl_stores, module->regions.count);
  tl_stores *stores = &flow->stores[tl_body(module, op).index];
  if (!stores->items) *stores = find_stores(flow, op);
  return *stores;
}
