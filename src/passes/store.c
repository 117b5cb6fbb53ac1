#include "passes/store.h"

#include "ir/regions.h"

typedef struct tl_store_change {
  tl_value ref, content;
  uint32_t earlier; /* the reference's change before this one */
} change;

tl_value tl_stored_in(const tl_store *store, tl_value ref) {
  uint32_t last = tl_map_get(&store->last_change, ref.index);
  return last > store->forgotten ? store->changes.items[last - 1].content : (tl_value){0};
}

static void put(tl_store *store, tl_value ref, tl_value content) {
  tl_context *context = store->module->context;
  TL_PUSH(context, &store->changes,
          (change){ref, content, tl_map_get(&store->last_change, ref.index)});
  tl_map_put(context, &store->last_change, ref.index, (uint32_t)store->changes.count);
}

void tl_store_after(tl_store *store, tl_op op) {
  tl_module *module = store->module;
  tl_opcode code = tl_code(module, op);
  tl_value first = tl_operand(module, op, 0);
  if (code == TL_OP_NEW_REF) {
    put(store, tl_result(module, op, 0), first);
  } else if (code == TL_OP_WRITE_REF &&
             tl_code(module, tl_definer(module, first)) == TL_OP_NEW_REF) {
    put(store, first, tl_operand(module, op, 1));
  } else if (code != TL_OP_PRINT && tl_effects(module, op) & TL_WRITES) {
    tl_store_forget(store);
  }
}

void tl_store_forget(tl_store *store) { store->forgotten = store->changes.count; }

tl_store_state tl_store_save(const tl_store *store) {
  return (tl_store_state){store->changes.count, store->forgotten};
}

void tl_store_restore(tl_store *store, tl_store_state state) {
  while (store->changes.count > state.changes) {
    change undone = TL_POP(&store->changes);
    tl_map_put(store->module->context, &store->last_change, undone.ref.index, undone.earlier);
  }
  store->forgotten = state.forgotten;
}

void tl_store_free(tl_store *store) {
  TL_LIST_FREE(store->module->context, &store->changes);
  tl_map_free(store->module->context, &store->last_change);
}
