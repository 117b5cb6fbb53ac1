/* Types tensor operators, by their rows. */
#include "analysis/inference.h"

#include "interp/interp.h"
#include "ir/regions.h"
#include "ops/families.h"

#include <string.h>

/* Enough for any shape, and for the scalars from which shapes are computed. */
enum { MOST_FOLDED_ELEMENTS = 64 };

static tl_outcome report_rejection(tl_inference *in, tl_op op) {
  tl_module *module = in->module;
  const char *message = tl_context_error(in->context), *origin = tl_origin_of(module, op);
  if (!tl_place_of(module, op)) {
    tl_error_at(&in->errors, 0, "%s", message);
    return TL_FAILED;
  }
  if (!strncmp(message, origin, strlen(origin))) message += strlen(origin) + strlen(": ");
  return tl_type_error(in, op, "%s: %s", tl_row_of(module, op)->name, message);
}

static tl_outcome prepare_operands(tl_inference *in, tl_op op, bool *out_generic) {
  tl_module *module = in->module;
  size_t count = tl_parts(module, op).operand_count;
  for (size_t i = 0; i < count; i++) {
    tl_value operand = tl_operand(module, op, i);
    if (!operand.index) continue;
    const tl_type *type = tl_known(in, operand);
    if (tl_is_collection(type) && !i && tl_row_of(module, op)->takes == TL_TAKES_SEQUENCE) {
      tl_set_type(module, operand, type);
      continue;
    }
    if (!tl_is_hole(type) && type->kind != TL_TYPE_TENSOR && type->kind != TL_TYPE_SHAPE) {
      return tl_type_error(in, op, "%s%s: input %zu must be a tensor, but is %s",
                           tl_is_operator(module, op, TL_Optional) || type->kind == TL_TYPE_FOREIGN
                               ? "unsupported: "
                               : "",
                           tl_row_of(module, op)->name, i, tl_show_type(module, type));
    }
    if (tl_has_holes(type)) return TL_WAITS;
    *out_generic |= type->element || type->shape;
    if (type != tl_type_of(module, operand)) tl_set_type(module, operand, type);
    if (!tl_is_plain_tensor(type)) tl_set_operand(module, op, i, tl_with_named_dims(in, operand));
  }
  return TL_DONE;
}

/* An operator on generics is typed in outline: its rule runs on stand-ins, which the results' types
 * then trade back. It is checked in full when its function is specialised. */

enum { STAND_INS = 3 };

typedef struct {
  const tl_dtype *candidates; /* ends with 0 */
  const tl_type *elements[STAND_INS];
  tl_dtype dtypes[STAND_INS];
  const tl_type *shape;
  const tl_type *shape_stand_in;
} outline;

static bool is_spelled(tl_module *module, tl_op op, tl_dtype dtype) {
  tl_op_parts parts = tl_parts(module, op);
  for (size_t i = 0; i < parts.operand_count; i++) {
    tl_value operand = tl_operand(module, op, i);
    if (operand.index && tl_type_of(module, operand)->dtype == dtype) return true;
  }
  for (size_t i = 0; i < parts.attr_count; i++) {
    const tl_attr *attr = &parts.attrs[i];
    bool names_dtype = !strcmp(attr->name, "to") || strstr(attr->name, "type");
    if (names_dtype && attr->kind == TL_ATTR_INT && attr->ints[0] == dtype) return true;
  }
  return false;
}

static tl_dtype dtype_for(tl_module *module, tl_op op, outline *self, const tl_type *element) {
  for (size_t i = 0; i < STAND_INS; i++) {
    if (!self->elements[i]) {
      while (*self->candidates && is_spelled(module, op, *self->candidates)) self->candidates++;
      if (!*self->candidates) return 0;
      self->elements[i] = element;
      self->dtypes[i] = *self->candidates++;
    }
    if (tl_same_value(self->elements[i]->variable, element->variable)) return self->dtypes[i];
  }
  return 0;
}

static tl_value stand_in_for(tl_inference *in, tl_op op, outline *self, tl_value operand) {
  tl_module *module = in->module;
  const tl_type *type = operand.index ? tl_type_of(module, operand) : NULL;
  if (!type || (!type->element && !type->shape)) return operand;
  tl_dtype dtype = type->element ? dtype_for(module, op, self, type->element) : type->dtype;
  if (type->shape && !self->shape) self->shape = type->shape;
  if (!dtype || (type->shape && !tl_same_value(type->shape->variable, self->shape->variable))) {
    return (tl_value){0};
  }
  tl_value stand_in = tl_new_variable(module);
  tl_set_type(module, stand_in,
              tl_tensor_of(module, tl_element_type(dtype),
                           type->shape ? self->shape_stand_in : tl_shape_of(module, type)));
  return stand_in;
}

static const tl_type *traded_back(tl_inference *in, const outline *self, const tl_type *type) {
  tl_module *module = in->module;
  const tl_type *element = tl_element_of(type), *shape = tl_shape_of(module, type);
  for (size_t i = 0; i < STAND_INS; i++) {
    if (self->dtypes[i] == type->dtype) element = self->elements[i];
  }
  if (self->shape && type->rank) {
    if (!tl_widens_to(in, shape, self->shape_stand_in)) return NULL;
    shape = self->shape;
  }
  return tl_tensor_of(module, element, shape);
}

static bool try_outline(tl_inference *in, tl_op op, outline self, const tl_type **out_types) {
  tl_module *module = in->module;
  tl_op_parts parts = tl_parts(module, op);
  tl_op trial = tl_new_op(module, &parts);
  tl_copy_origin(module, op, trial);
  bool ok = true;
  for (size_t i = 0; i < parts.operand_count; i++) {
    tl_value operand = tl_operand(module, op, i), stand_in = stand_in_for(in, op, &self, operand);
    ok &= stand_in.index || !operand.index;
    tl_set_operand(module, trial, i, stand_in);
  }
  /* What it requires of stand-in dimensions means nothing outside. */
  tl_region scratch = tl_new_region(module);
  if (self.shape) {
    tl_enter_scope(in->analyzer);
    tl_append(module, scratch, trial);
  } else {
    tl_insert_before(module, op, trial);
  }
  const char *unknown = "unsupported: its type depends on the rank, which a generic leaves open";
  ok = ok ? tl_infer_op(module, in->def, trial) : tl_fail(in->context, "%s", unknown);
  for (size_t i = 0; ok && i < parts.result_count; i++) {
    out_types[i] = traded_back(in, &self, tl_type_of(module, tl_result(module, trial, i)));
    ok = out_types[i] || tl_fail(in->context, "%s", unknown);
  }
  if (self.shape) tl_leave_scope(in->analyzer);
  tl_erase(module, trial);
  tl_erase_region(module, scratch);
  return ok;
}

static bool infer_outline(tl_inference *in, tl_op op, const tl_type **out_types) {
  static const tl_dtype families[][5] = {
      {TL_BOOL}, {TL_I32, TL_I16, TL_I8, TL_U32}, {TL_F64, TL_F16, TL_BF16, TL_F32}};
  /* Distinct primes, and as many as no concrete operand is likely to match. */
  static const int64_t sizes[] = {101, 103, 107, 109, 113, 127, 131};
  tl_expr dims[TL_COUNT(sizes)];
  for (size_t i = 0; i < TL_COUNT(sizes); i++) dims[i] = tl_int(in->analyzer, sizes[i]);
  const tl_type *shape = tl_shape_type(in->module, dims, TL_COUNT(dims));
  for (size_t i = TL_COUNT(families); i--;) {
    if (try_outline(in, op, (outline){families[i], .shape_stand_in = shape}, out_types))
      return true;
  }
  /* The first failure says most. */
  return try_outline(in, op, (outline){families[2], .shape_stand_in = shape}, out_types);
}

/* Unfolds the op's exprs, and leaves in `written` what they were. */
static tl_outcome prepare_indices(tl_inference *in, tl_op op, tl_expr *written) {
  tl_module *module = in->module;
  tl_op_parts parts = tl_parts(module, op);
  const tl_attr *shape = tl_find_attr(module, op, "shape");
  size_t bytes;
  if (!shape || shape->kind != TL_ATTR_INTS || shape->count > TL_MAX_RANK ||
      !tl_checked_size(TL_U8, (int)shape->count, shape->ints, &bytes) ||
      bytes != parts.expr_count) {
    return tl_type_error(in, op, "IndexTensor: 'shape' must hold as many elements as are given");
  }
  tl_expr *exprs = TL_COPY(&module->arena, parts.exprs, parts.expr_count);
  for (size_t i = 0; i < parts.expr_count; i++) {
    /* A bare name was read as an int's, but only a shape cannot hold a bool. */
    tl_value named = parts.type_count ? (tl_value){0} : tl_named_by(module, exprs[i]);
    if (named.index) exprs[i] = tl_expr_for(module, named);
    written[i] = exprs[i];
    tl_outcome outcome = tl_check_index(in, op, &exprs[i]);
    if (outcome) return outcome;
  }
  tl_set_exprs(module, op, exprs, parts.expr_count);
  return TL_DONE;
}

static bool run_rule(tl_inference *in, tl_op op) {
  tl_module *module = in->module;
  if (!tl_infer_op(module, in->def, op)) return false;
  if (!tl_constant_of(module, tl_result(module, op, 0)) &&
      tl_can_fold(module, op, MOST_FOLDED_ELEMENTS)) {
    tl_fold(module, op, NULL);
  }
  return true;
}

static const tl_type *shape_of_indices(tl_inference *in, tl_op_parts parts) {
  tl_expr extents[TL_MAX_RANK];
  for (size_t i = 0; i < parts.expr_count; i++)
    extents[i] = tl_simplify(in->analyzer, parts.exprs[i]);
  return tl_shape_type(in->module, extents, parts.expr_count);
}

/* Operators that are only carried. */

/* What a side or a body does wrong matters only if it runs. */
static bool may_be_carried(const tl_inference *in, tl_op op) {
  bool always_runs = tl_owner(in->module, tl_parent(in->module, op)).index == in->def.index;
  return in->options.declared_type &&
         (strstr(tl_context_error(in->context), "unsupported") || (!always_runs && !in->is_trial));
}

/* A call of a function comes with that one's ops, which are there only to be typed. */
static const tl_type *meant_type(tl_inference *in, tl_op op, size_t result) {
  tl_region meaning = tl_region_of(in->module, op, 0);
  const tl_type *type = meaning.index ? tl_known(in, tl_yield(in->module, meaning, result)) : NULL;
  if (type && type->kind == TL_TYPE_TENSOR) return tl_seen_from(in, type, tl_point_of(in, op));
  type = in->options.declared_type(in->module, op, result);
  const tl_type *rough = type && !type->dtype ? tl_rough_type(in->module, op, result) : NULL;
  return rough ? rough : type;
}

static tl_outcome carry(tl_inference *in, tl_op op, tl_op_parts parts) {
  tl_module *module = in->module;
  if (parts.region_count) tl_infer_side(in, op, 0);
  for (size_t i = 0; i < parts.result_count; i++) {
    tl_value result = tl_result(module, op, i);
    const tl_type *type = meant_type(in, op, i);
    if (type) parts.variant = TL_Opaque;
    tl_forget_value(module, result);
    tl_set_type(module, result, type ? type : tl_foreign_type(module, 0));
  }
  if (parts.region_count) tl_erase_region(module, parts.regions[0]);
  module->ops.items[op.index].parts.region_count = 0;
  tl_change_op(module, op, &parts);
  if (parts.variant == TL_Opaque)
    tl_set_number_fact(module, &tl_effects_fact, op.index, tl_opaque_routine.effects);
  return TL_DONE;
}

static bool has_operand(tl_inference *in, tl_op op, tl_type_kind first, tl_type_kind last) {
  for (size_t i = 0; i < tl_parts(in->module, op).operand_count; i++) {
    const tl_type *type = tl_type_of(in->module, tl_operand(in->module, op, i));
    if (type && type->kind >= first && type->kind <= last) return true;
  }
  return false;
}

tl_outcome tl_infer_operator(tl_inference *in, tl_op op) {
  tl_module *module = in->module;
  tl_op_parts given = tl_parts(module, op);
  bool is_foreign = has_operand(in, op, TL_TYPE_FOREIGN, TL_TYPE_FOREIGN);
  bool is_collection = has_operand(in, op, TL_TYPE_SEQUENCE, TL_TYPE_OPTIONAL);
  if (given.variant == TL_Identity && (is_foreign || is_collection) && given.operand_count == 1 &&
      given.result_count == 1) {
    tl_change_op(module, op,
                 &(tl_op_parts){TL_OP_COPY, .operand_count = 1, .operands = given.operands});
    return tl_infer_copy(in, op);
  }
  if (in->options.declared_type) {
    if (is_foreign || given.variant == TL_Opaque || (is_collection && given.variant == TL_Optional))
      return carry(in, op, given);
    /* A rule may change them before it fails. */
    given.operands = TL_COPY(&module->arena, given.operands, given.operand_count);
  } else if (!in->options.is_graph &&
             (is_foreign || (given.variant == TL_Opaque && tl_effects(module, op)))) {
    return TL_DONE; /* it was carried when the graph was first inferred */
  }
  bool is_generic = false, is_indices = tl_is_operator(module, op, TL_IndexTensor);
  tl_expr *written = TL_NEW(&module->arena, tl_expr, tl_parts(module, op).expr_count);
  tl_outcome outcome =
      is_indices ? prepare_indices(in, op, written) : prepare_operands(in, op, &is_generic);
  if (outcome) return outcome;
  if (in->options.is_graph && !in->options.declared_type &&
      (tl_split_by_rank(in, op) || tl_widen_layer(in, op)))
    return TL_DONE;
  tl_op_parts parts = tl_parts(module, op);
  const tl_type *few[2];
  size_t count = parts.result_count;
  const tl_type **promised = count == 1 ? few : TL_NEW(&module->arena, const tl_type *, 2 * count);
  const tl_type **types = promised + count;
  for (size_t i = 0; i < count; i++) promised[i] = tl_type_of(module, tl_result(module, op, i));
  bool ok = is_generic ? infer_outline(in, op, types) : run_rule(in, op);
  for (size_t i = 0; i < count; i++) {
    if (!is_generic) types[i] = tl_type_of(module, tl_result(module, op, i));
    tl_set_type(module, tl_result(module, op, i), promised[i]);
  }
  if (!ok) return may_be_carried(in, op) ? carry(in, op, given) : report_rejection(in, op);
  if (is_indices && parts.type_count) types[0] = shape_of_indices(in, parts);
  /* The facts are unfolded, but the op goes on using what it was written with. */
  if (is_indices) tl_set_exprs(module, op, written, parts.expr_count);
  for (size_t i = 0; i < count; i++) outcome = tl_worse(outcome, tl_give(in, op, i, types[i]));
  return outcome;
}
