/* Types the ops that have no regions and call nothing. */
#include "analysis/inference.h"

#include "ops/call.h"

/* A generic definition is instantiated where it is used. */
static const tl_type *operand_type(tl_inference *in, tl_op op, size_t position) {
  tl_module *module = in->module;
  tl_value value = tl_instantiated(in, tl_operand(module, op, position), tl_parent(module, op), op);
  tl_set_operand(module, op, position, value);
  return tl_known(in, value);
}

static void pass_on_facts(tl_inference *in, tl_value from, tl_value to) {
  const tl_fact_key *const keys[] = {&tl_constant_fact, &tl_symbolic_fact};
  for (size_t i = 0; i < TL_COUNT(keys); i++) {
    const void *fact = tl_get_fact(in->module, keys[i], from.index);
    if (fact) tl_set_fact(in->module, keys[i], to.index, fact);
  }
}

tl_outcome tl_infer_constant(tl_inference *in, tl_op op) {
  const tl_tensor *tensor = tl_find_attr(in->module, op, "value")->tensor;
  return tl_give(in, op, 0, tl_type_of_tensor(in->module, tensor));
}

static bool mentions_hole(tl_inference *in, tl_expr expr) {
  in->mentions.count = 0;
  tl_expr_mentions(in->module, &expr, 1, &in->mentions);
  for (size_t i = 0; i < in->mentions.count; i++) {
    if (tl_is_hole(tl_known(in, in->mentions.items[i]))) return true;
  }
  return false;
}

tl_outcome tl_infer_index(tl_inference *in, tl_op op) {
  tl_op_parts parts = tl_parts(in->module, op);
  tl_expr expr = parts.exprs[0];
  bool is_bool = tl_is_condition(in->analyzer, expr);
  if (parts.variant == TL_AS_WRITTEN) {
    /* Checking takes a hole for an int, and it may yet turn out to be a bool. */
    if (in->pressure < TL_EXPECTING && mentions_hole(in, expr)) return TL_WAITS;
    tl_outcome outcome = tl_check_index(in, op, &expr);
    if (outcome) return outcome;
    parts.variant = 0;
    tl_change_op(in->module, op, &parts);
  }
  return tl_give(in, op, 0, is_bool ? &tl_bool_type : &tl_int_type);
}

/* Its type as written, if there is one, says what its operand must be. */
static const tl_type *promised_type(tl_inference *in, tl_op op) {
  const tl_type *type = tl_type_of(in->module, tl_result(in->module, op, 0));
  if (!type || tl_read_written(in, op, tl_point_of(in, op), &type)) return NULL;
  tl_set_type(in->module, tl_result(in->module, op, 0), type);
  return tl_filled(in, type);
}

tl_outcome tl_infer_copy(tl_inference *in, tl_op op) {
  tl_module *module = in->module;
  const tl_type *promised = promised_type(in, op);
  const tl_type *type = tl_known(in, tl_operand(module, op, 0));
  /* Only a forall type shows that a copy still has to be instantiated. */
  if (type->kind == TL_TYPE_FUNCTION || (promised && promised->kind == TL_TYPE_FUNCTION)) {
    type = operand_type(in, op, 0);
  }
  if (tl_is_hole(type) && in->pressure < TL_EXPECTING) return TL_WAITS;
  pass_on_facts(in, tl_operand(module, op, 0), tl_result(module, op, 0));
  return tl_give(in, op, 0, type);
}

tl_outcome tl_infer_tuple(tl_inference *in, tl_op op) {
  size_t count = tl_parts(in->module, op).operand_count;
  const tl_type **fields = TL_NEW(&in->module->arena, const tl_type *, count);
  for (size_t i = 0; i < count; i++) {
    fields[i] = operand_type(in, op, i);
    if (tl_is_hole(fields[i]) && !in->pressure) return TL_WAITS;
  }
  return tl_give(in, op, 0, tl_tuple_type(in->module, fields, count));
}

tl_outcome tl_infer_field(tl_inference *in, tl_op op) {
  tl_module *module = in->module;
  tl_op_parts parts = tl_parts(module, op);
  size_t field = (size_t)parts.variant, wanted = (size_t)parts.version;
  const tl_type *tuple = operand_type(in, op, 0);
  if (tl_is_hole(tuple)) {
    if (!wanted || in->pressure < TL_EXPECTING) return TL_WAITS;
    const tl_type **fields = TL_NEW(&module->arena, const tl_type *, wanted);
    for (size_t i = 0; i < wanted; i++) fields[i] = tl_new_hole(in, tl_point_of(in, op));
    tl_fill(in, tuple, tl_tuple_type(module, fields, wanted));
    tuple = tl_filled(in, tuple);
  }
  if (wanted && (tuple->kind != TL_TYPE_TUPLE || tuple->count != wanted)) {
    if (field) return TL_FAILED; /* the first field has said so */
    return tl_type_error(in, op, "expected a tuple of %zu, but this is %s", wanted,
                         tl_show_type(module, tuple));
  }
  if (tuple->kind != TL_TYPE_TUPLE || field >= tuple->count) {
    return tl_type_error(in, op, "%s has no field %zu", tl_show_type(module, tuple), field);
  }
  parts.version = 0;
  if (wanted) tl_change_op(module, op, &parts);
  return tl_give(in, op, 0, tuple->items[field]);
}

static bool can_cast(const tl_type *type) {
  for (size_t i = 0; type->kind == TL_TYPE_TUPLE && i < type->count; i++) {
    if (can_cast(type->items[i])) return true;
  }
  return type->kind == TL_TYPE_TENSOR || type->kind == TL_TYPE_SHAPE;
}

/* The type with the dimensions that a cast checks made unknown, or else with those that are unknown
 * taken from `known`. */
static const tl_type *map_checked(tl_module *module, const tl_type *type, const tl_type *known) {
  tl_type copy = *type;
  if (known && (known->kind != type->kind || known->shape)) return type;
  if (type->kind == TL_TYPE_TUPLE) {
    const tl_type **items = TL_NEW(&module->arena, const tl_type *, type->count);
    for (size_t i = 0; i < type->count; i++) {
      items[i] = map_checked(module, type->items[i], known ? known->items[i] : NULL);
    }
    copy.items = items;
  } else if (can_cast(type)) {
    bool is_shape = type->kind == TL_TYPE_SHAPE;
    size_t count = is_shape ? type->count : (size_t)type->rank;
    tl_expr *dims = TL_NEW(&module->arena, tl_expr, count);
    for (size_t i = 0; known && i < count; i++) {
      dims[i] = (is_shape ? type->extents : type->dims)[i];
      if (!dims[i].index) dims[i] = (is_shape ? known->extents : known->dims)[i];
    }
    *(is_shape ? &copy.extents : &copy.dims) = dims;
  }
  return tl_new_type(module, copy);
}

tl_outcome tl_infer_match_cast(tl_inference *in, tl_op op) {
  tl_module *module = in->module;
  tl_op_parts parts = tl_parts(module, op);
  const tl_type *type =
      parts.type_count ? parts.types[0] : tl_type_of(module, tl_result(module, op, 0));
  for (size_t i = 1; i < parts.result_count; i++) {
    tl_value dim = tl_result(module, op, i);
    tl_define_int(module, dim, NULL);
    if (tl_stands_alone(module, type, dim, false)) continue;
    return tl_type_error(in, op,
                         "match_cast cannot define '%s', which is never a dimension by itself",
                         tl_name_of(module, dim));
  }
  if (!can_cast(type)) {
    return tl_type_error(in, op, "match_cast takes a tensor, a shape or a tuple of them, not %s",
                         tl_show_type(module, type));
  }
  tl_outcome outcome = tl_read_written(in, op, tl_point_of(in, op), &type);
  if (outcome) return outcome;
  const tl_type *actual = operand_type(in, op, 0);
  if (tl_is_hole(actual) && in->pressure < TL_EXPECTING) return TL_WAITS;
  if (!tl_widens_to(in, actual, map_checked(module, type, NULL)) ||
      tl_is_refuted(in, actual, type)) {
    return tl_type_error(in, op, "match_cast can never turn %s into %s",
                         tl_show_type(module, actual), tl_show_type(module, type));
  }
  pass_on_facts(in, tl_operand(module, op, 0), tl_result(module, op, 0));
  if (!parts.type_count) tl_set_types(module, op, &type, 1);
  return tl_give(in, op, 0, map_checked(module, tl_filled(in, type), tl_filled(in, actual)));
}

tl_outcome tl_check_condition(tl_inference *in, tl_op op) {
  tl_module *module = in->module;
  tl_op_parts parts = tl_parts(module, op);
  if (parts.variant != TL_AS_WRITTEN) return TL_DONE;
  if (tl_kind_of(in->analyzer, parts.exprs[0]) == TL_EXPR_NE) {
    tl_value value = tl_value_of(module, tl_arg(in->analyzer, parts.exprs[0], 0));
    const tl_type *type = tl_known(in, value);
    if (type->dtype == TL_BOOL) {
      return tl_type_error(in, op, "the condition must be bool, but is %s; use element(..., 0)",
                           tl_show_type(module, type));
    }
    if (tl_fit(in, op, type, &tl_bool_type, "the condition")) return TL_FAILED;
    tl_set_type(module, value, &tl_bool_type);
    /* So that what the condition says can be assumed. */
    tl_op definer = tl_definer(module, value);
    if (definer.index && tl_code(module, definer) == TL_OP_SIGN && !tl_is_finished(in, definer)) {
      tl_visit(in, definer);
    }
  }
  parts.variant = 0;
  tl_change_op(module, op, &parts);
  return TL_DONE;
}

tl_outcome tl_infer_element(tl_inference *in, tl_op op) {
  tl_module *module = in->module;
  tl_analyzer *analyzer = in->analyzer;
  const tl_type *tensor = operand_type(in, op, 0);
  if (tl_has_holes(tensor)) return TL_WAITS;
  /* The importer has said whether it is an int or a bool. */
  if (tensor->kind == TL_TYPE_FOREIGN) return TL_DONE;
  if (!tensor->dtype || tensor->shape || tl_is_real(tensor->dtype)) {
    return tl_type_error(in, op, "element takes a tensor of integers or bools, not %s",
                         tl_show_type(module, tensor));
  }
  tl_expr position = tl_expr_of(module, op, 0);
  tl_outcome outcome = tl_check_index(in, op, &position);
  if (outcome) return outcome;
  tl_set_operand(module, op, 0, tl_with_named_dims(in, tl_operand(module, op, 0)));
  tensor = tl_known(in, tl_operand(module, op, 0));
  tl_expr inside =
      tl_and(analyzer, tl_le(analyzer, tl_int(analyzer, 0), position),
             tl_lt(analyzer, position, tl_product(analyzer, tensor->dims, tensor->rank)));
  if (tl_demand(in, op, inside, "the position must lie inside the tensor")) return TL_FAILED;
  /* So that a graph's branches and loops know what their conditions and limits say. */
  const tl_symbolic *known =
      in->options.is_graph ? tl_symbolic_of(module, tl_operand(module, op, 0)) : NULL;
  if (known && known->count == 1)
    tl_change_op(module, op,
                 &(tl_op_parts){TL_OP_INDEX, .expr_count = 1, .exprs = known->elements});
  return tl_give(in, op, 0, tensor->dtype == TL_BOOL ? &tl_bool_type : &tl_int_type);
}

tl_outcome tl_infer_new_ref(tl_inference *in, tl_op op) {
  const tl_type *promised = promised_type(in, op);
  if (promised && promised->kind == TL_TYPE_REF) {
    return tl_coerce_operand(in, op, 0, promised->items[0], "the reference's first value");
  }
  const tl_type *held = operand_type(in, op, 0);
  if (tl_is_hole(held) && in->pressure < TL_EXPECTING) return TL_WAITS;
  return tl_give(in, op, 0, tl_ref_type(in->module, held));
}

tl_outcome tl_infer_ref_access(tl_inference *in, tl_op op) {
  tl_module *module = in->module;
  const tl_type *ref = operand_type(in, op, 0);
  if (tl_is_hole(ref)) {
    if (in->pressure < TL_EXPECTING) return TL_WAITS;
    tl_fill(in, ref, tl_ref_type(module, tl_new_hole(in, tl_point_of(in, op))));
    ref = tl_filled(in, ref);
  }
  if (ref->kind != TL_TYPE_REF) {
    return tl_type_error(in, op, "expected a reference, but this is %s", tl_show_type(module, ref));
  }
  if (tl_code(module, op) == TL_OP_READ_REF) return tl_give(in, op, 0, ref->items[0]);
  tl_outcome outcome = tl_coerce_operand(in, op, 1, ref->items[0], "the stored value");
  return tl_worse(outcome, tl_give(in, op, 0, &tl_unit_type));
}

tl_outcome tl_infer_print(tl_inference *in, tl_op op) {
  operand_type(in, op, 0);
  return tl_give(in, op, 0, &tl_unit_type);
}
