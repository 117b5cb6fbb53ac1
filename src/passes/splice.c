#include "passes/splice.h"

#include "ir/source.h"

void tl_place_in(tl_module *module, tl_region region, tl_op next, tl_op op) {
  if (next.index) {
    tl_insert_before(module, next, op);
  } else {
    tl_append(module, region, op);
  }
}

tl_value tl_insert_for(tl_module *module, tl_op next, tl_op op) {
  tl_insert_before(module, next, op);
  tl_copy_origin(module, next, op);
  return tl_result(module, op, 0);
}

tl_op tl_new_tuple(tl_module *module, const tl_value *fields, size_t count) {
  const tl_type **types = TL_NEW(&module->arena, const tl_type *, count);
  for (size_t i = 0; i < count; i++) types[i] = tl_type_of(module, fields[i]);
  tl_op op = tl_new_op(module, &(tl_op_parts){TL_OP_TUPLE, .operand_count = count,
                                              .operands = fields, .result_count = 1});
  tl_set_type(module, tl_result(module, op, 0), tl_tuple_type(module, types, count));
  return op;
}

static bool same_dims(tl_analyzer *analyzer, const tl_expr *a, const tl_expr *b, size_t count) {
  for (size_t i = 0; i < count; i++) {
    if (tl_same(a[i], b[i])) continue;
    if (!a[i].index || !b[i].index || !tl_proves_equal(analyzer, a[i], b[i])) return false;
  }
  return true;
}

bool tl_is_same_type(tl_module *module, const tl_type *a, const tl_type *b) {
  if (a == b || !a || !b) return a == b;
  if (a->kind != b->kind || a->kind == TL_TYPE_FORALL || a->kind == TL_TYPE_HOLE) return false;
  if (a->dtype != b->dtype || a->rank != b->rank || a->count != b->count) return false;
  for (size_t i = 0; tl_has_items(a) && i < a->count; i++) {
    if (!tl_is_same_type(module, a->items[i], b->items[i])) return false;
  }
  tl_analyzer *analyzer = module->analyzer;
  return tl_same_value(a->variable, b->variable) && a->sort == b->sort &&
         same_dims(analyzer, a->dims, b->dims, (size_t)a->rank) &&
         (a->kind != TL_TYPE_SHAPE || same_dims(analyzer, a->extents, b->extents, a->count)) &&
         tl_is_same_type(module, a->element, b->element) &&
         tl_is_same_type(module, a->shape, b->shape) &&
         tl_is_same_type(module, a->result, b->result);
}

static bool is_number(const tl_module *module, tl_expr dim) {
  return dim.index && tl_kind_of(module->analyzer, dim) == TL_EXPR_INT;
}

bool tl_loses_numbers(const tl_module *module, const tl_type *own, const tl_type *wanted) {
  for (int axis = 0; axis < own->rank && own->rank == wanted->rank; axis++) {
    if (is_number(module, wanted->dims[axis]) && !is_number(module, own->dims[axis])) return true;
  }
  return false;
}

tl_value tl_fitted(tl_module *module, tl_op next, tl_value value, const tl_type *type) {
  if (!tl_loses_numbers(module, tl_type_of(module, value), type)) return value;
  tl_op cast = tl_new_op(module, &(tl_op_parts){TL_OP_MATCH_CAST, .operand_count = 1,
                                                .operands = &value, .result_count = 1});
  tl_set_type(module, tl_result(module, cast, 0), type);
  return tl_insert_for(module, next, cast);
}

void tl_stand_in(tl_module *module, tl_value result, tl_value value, uint32_t first_inner) {
  value = tl_fitted(module, tl_definer(module, result), tl_resolve(module, value),
                    tl_type_of(module, result));
  if (value.index >= first_inner && tl_name_of(module, result)) {
    tl_set_fact(module, &tl_name_fact, value.index, NULL);
  }
  tl_replace(module, result, value);
}

void tl_remove_copy(tl_module *module, tl_op op, tl_value value) {
  tl_stand_in(module, tl_result(module, op, 0), value, UINT32_MAX);
  tl_erase(module, op);
}

void tl_move_ops(tl_module *module, tl_region from, tl_region to) {
  TL_EACH_OP (module, from, op) {
    tl_detach(module, op);
    tl_append(module, to, op);
  }
}

void tl_skip_loop(tl_module *module, tl_op loop) {
  for (size_t i = 0; i < tl_parts(module, loop).result_count; i++) {
    tl_stand_in(module, tl_result(module, loop, i), tl_operand(module, loop, i), UINT32_MAX);
  }
  tl_erase(module, loop);
}

void tl_take_region(tl_module *module, tl_op op, size_t which) {
  tl_region region = tl_region_of(module, op, which);
  tl_op last_outer = tl_previous(module, op);
  for (size_t i = 0; i < tl_yield_count(module, region); i++) {
    tl_value yield = tl_yield(module, region, i);
    bool is_inner = tl_home(module, yield).index == region.index;
    tl_stand_in(module, tl_result(module, op, i), yield, is_inner ? 0 : UINT32_MAX);
  }
  /* Ahead of the casts that standing in may have made. */
  tl_op next =
      last_outer.index ? tl_next(module, last_outer) : tl_first(module, tl_parent(module, op));
  tl_splice_before(module, next, region);
  tl_erase(module, op);
}
