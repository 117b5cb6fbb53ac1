#include "ir/storage.h"

enum { OF_VALUE, OF_OP, BEFORE_REGION, AFTER_REGION };

size_t tl_slots_for(const tl_type *type) {
  if (tl_is_tensor(type)) return 1 + (size_t)type->rank;
  if (tl_is_collection(type)) return 2;
  return type->kind == TL_TYPE_TUPLE ? tl_field_slot(type, type->count) : 1;
}

size_t tl_field_slot(const tl_type *tuple, size_t field) {
  size_t count = 0;
  for (size_t i = 0; i < field; i++) count += tl_slots_for(tuple->items[i]);
  return count;
}

bool tl_may_own(const tl_type *type) {
  if (type->kind != TL_TYPE_TUPLE) return !tl_is_scalar(type);
  for (size_t i = 0; i < type->count; i++) {
    if (tl_may_own(type->items[i])) return true;
  }
  return false;
}

static void add_leaves(const tl_type *type, size_t slot, tl_text *layout, tl_leaf_list *out) {
  if (type->kind == TL_TYPE_TUPLE) {
    tl_text_add(layout, "(");
    for (size_t i = 0; i < type->count; slot += tl_slots_for(type->items[i++])) {
      tl_text_add(layout, i ? ", " : "");
      add_leaves(type->items[i], slot, layout, out);
    }
    tl_text_add(layout, type->count == 1 ? ",)" : ")");
  } else if (tl_is_tensor(type) || tl_is_scalar(type)) {
    tl_dtype scalar = type->kind == TL_TYPE_INT ? TL_I64 : TL_BOOL;
    TL_PUSH(layout->context, out,
            (tl_leaf){type, slot, tl_is_tensor(type) ? type->dtype : scalar, type->rank});
    tl_text_add(layout, "%");
  } else {
    tl_text_add(layout, type->kind == TL_TYPE_REF ? "<ref>"
                        : tl_is_collection(type)  ? "<tensors>"
                                                  : "<fn>");
  }
}

const char *tl_find_leaves(tl_arena *arena, const tl_type *type, tl_leaf_list *out) {
  tl_text layout = {.context = arena->context};
  add_leaves(type, 0, &layout, out);
  return tl_text_finish(&layout, arena);
}

/* Casts. */

typedef TL_LIST(tl_cast_step) step_list;

static void add_cast_steps(tl_module *module, tl_arena *arena, tl_op cast, tl_leaf leaf,
                           step_list *out) {
  bool is_shape = leaf.type->kind == TL_TYPE_SHAPE;
  size_t count = is_shape ? leaf.type->count : (size_t)leaf.rank;
  for (size_t i = 0; i < count; i++) {
    tl_expr dim = is_shape ? leaf.type->extents[i] : leaf.type->dims[i];
    if (!dim.index) continue;
    const char *cause =
        tl_arena_format(arena, "%s: the cast to %s fails on axis %zu", tl_origin_of(module, cast),
                        tl_show_type(module, leaf.type), i);
    TL_PUSH(module->context, out,
            (tl_cast_step){dim, false, is_shape ? leaf.slot : leaf.slot + 1 + i,
                           is_shape ? (int64_t)i : -1, cause});
  }
}

const tl_cast_step *tl_cast_steps(tl_module *module, tl_arena *arena, tl_op cast) {
  tl_leaf_list leaves = {0};
  step_list all = {0};
  tl_find_leaves(arena, tl_type_of(module, tl_result(module, cast, 0)), &leaves);
  for (size_t i = 0; i < leaves.count; i++)
    add_cast_steps(module, arena, cast, leaves.items[i], &all);
  tl_cast_step *steps = TL_NEW(arena, tl_cast_step, all.count + 1), *next = steps;
  for (size_t k = 1; k < tl_parts(module, cast).result_count; k++) {
    tl_expr var = tl_variable_for(module, tl_result(module, cast, k));
    size_t i = 0;
    while (i < all.count && !tl_same(all.items[i].dim, var)) i++;
    if (i == all.count) continue;
    all.items[i].defines = true;
    *next++ = all.items[i];
  }
  for (size_t i = 0; i < all.count; i++) {
    if (!all.items[i].defines) *next++ = all.items[i];
  }
  TL_LIST_FREE(module->context, &leaves);
  TL_LIST_FREE(module->context, &all);
  return steps;
}

/* Slots. */

static size_t slot_at(tl_storage *storage, uint64_t key, size_t count) {
  if (!tl_map_get(&storage->slot_of, key)) {
    tl_map_put(storage->module->context, &storage->slot_of, key, (uint32_t)storage->slot_count + 1);
    storage->slot_count += count;
  }
  return tl_map_get(&storage->slot_of, key) - 1;
}

size_t tl_slot_of(tl_storage *storage, tl_value value) {
  uint32_t known = tl_map_get(&storage->slot_of, value.index);
  if (known) return known - 1;
  return slot_at(storage, value.index, tl_slots_for(tl_type_of(storage->module, value)));
}

size_t tl_slot_of_op(tl_storage *storage, tl_op op) {
  return slot_at(storage, tl_pair_key(OF_OP, op.index), 1);
}

bool tl_is_stored_once(const tl_module *module, tl_value value) {
  tl_opcode code = tl_code(module, tl_definer(module, value));
  return code == TL_OP_CONSTANT || code == TL_OP_PACK;
}

/* A formula may also use the ints that its operands' types and `symbolic` facts mention. */
static void capture(tl_storage *storage, tl_op closure) {
  tl_module *module = storage->module;
  tl_value_list wanted = {0};
  tl_captures(module, closure, &wanted);
  for (size_t i = 0; i < wanted.count; i++) {
    tl_value value = wanted.items[i];
    if (tl_is_stored_once(module, value) || tl_map_get(&storage->slot_of, value.index)) continue;
    tl_slot_of(storage, value);
    TL_PUSH(module->context, &storage->captures, value);
    const tl_symbolic *symbolic = tl_get_fact(module, &tl_symbolic_fact, value.index);
    if (symbolic) tl_expr_mentions(module, symbolic->elements, symbolic->count, &wanted);
    tl_type_mentions(module, tl_type_of(module, value), &wanted);
  }
  TL_LIST_FREE(module->context, &wanted);
}

tl_storage tl_new_storage(tl_module *module, tl_op function) {
  tl_storage storage = {.module = module};
  TL_PUSH(module->context, &storage.endings, (tl_value){0});
  if (!function.index) return storage;
  tl_region body = tl_region_of(module, function, 0);
  if (tl_code(module, function) == TL_OP_CLOSURE) {
    tl_slot_of(&storage, tl_param(module, body, 0));
    /* The closure and what it captured are borrowed, and never end here. */
    tl_map_put(module->context, &storage.ending_of, tl_param(module, body, 0).index, 1);
    capture(&storage, function);
  } else {
    tl_slot_of_op(&storage, function);
  }
  for (size_t i = 0; i < tl_param_count(module, body); i++) {
    tl_slot_of(&storage, tl_param(module, body, i));
  }
  return storage;
}

size_t tl_record_size(const tl_storage *storage) {
  size_t count = 1;
  for (size_t i = 0; i < storage->captures.count; i++) {
    count += tl_slots_for(tl_type_of(storage->module, storage->captures.items[i]));
  }
  return count;
}

void tl_free_storage(tl_storage *storage) {
  tl_context *context = storage->module->context;
  TL_LIST_FREE(context, &storage->captures);
  TL_LIST_FREE(context, &storage->endings);
  tl_map_free(context, &storage->slot_of);
  tl_map_free(context, &storage->ending_of);
}

/* Endings. The walk goes backward, so the first use that it meets is the last. */

static void end_here(tl_storage *storage, tl_region region, uint64_t key, tl_value_list *values) {
  tl_module *module = storage->module;
  size_t first = storage->endings.count;
  while (values->count) {
    tl_value value = TL_POP(values);
    if (tl_home(module, value).index != region.index || !tl_may_own(tl_type_of(module, value)) ||
        tl_is_stored_once(module, value) || tl_map_get(&storage->ending_of, value.index)) {
      continue;
    }
    tl_map_put(module->context, &storage->ending_of, value.index, 1);
    TL_PUSH(module->context, &storage->endings, value);
  }
  if (first == storage->endings.count) return;
  TL_PUSH(module->context, &storage->endings, (tl_value){0});
  tl_map_put(module->context, &storage->ending_of, key, (uint32_t)first);
}

void tl_find_endings(tl_storage *storage, tl_region region) {
  tl_module *module = storage->module;
  tl_value_list values = {0};
  for (size_t i = 0; i < tl_yield_count(module, region); i++) {
    TL_PUSH(module->context, &values, tl_yield(module, region, i));
  }
  end_here(storage, region, tl_pair_key(AFTER_REGION, region.index), &values);
  TL_EACH_OP_REVERSED (module, region, op) {
    tl_captures(module, op, &values);
    for (size_t i = 0; i < tl_parts(module, op).result_count; i++) {
      TL_PUSH(module->context, &values, tl_result(module, op, i));
    }
    end_here(storage, region, tl_pair_key(OF_OP, op.index), &values);
  }
  for (size_t i = 0; i < tl_param_count(module, region); i++) {
    TL_PUSH(module->context, &values, tl_param(module, region, i));
  }
  end_here(storage, region, tl_pair_key(BEFORE_REGION, region.index), &values);
  TL_LIST_FREE(module->context, &values);
}

static const tl_value *endings_at(const tl_storage *storage, uint32_t kind, uint32_t id) {
  return storage->endings.items + tl_map_get(&storage->ending_of, tl_pair_key(kind, id));
}

const tl_value *tl_never_used(const tl_storage *storage, tl_region region) {
  return endings_at(storage, BEFORE_REGION, region.index);
}

const tl_value *tl_ended_by(const tl_storage *storage, tl_op op) {
  return endings_at(storage, OF_OP, op.index);
}

const tl_value *tl_ended_with(const tl_storage *storage, tl_region region) {
  return endings_at(storage, AFTER_REGION, region.index);
}
