/* tenlo/ir.h: the IR's own accessors, behind checks of the ids that a user passes. */
#include "api/arrays.h"
#include "arith/public.h"
#include "ir/clone.h"
#include "ir/ints.h"
#include "ir/regions.h"
#include "ir/source.h"
#include "ops/call.h"
#include "passes/splice.h"

#include <string.h>

/* NULL for an op that is not in the module. It reads without allocating, unlike tl_parts. */
static const tl_op_node *node_of(const tl_module *module, tl_op op) {
  bool exists = op.index < module->ops.count && !module->ops.items[op.index].erased;
  return exists ? &module->ops.items[op.index] : NULL;
}

static bool has_region(const tl_module *module, tl_region region) {
  return region.index && region.index < module->regions.count;
}

static bool has_value(const tl_module *module, tl_value value) {
  return value.index && value.index < module->values.count;
}

tl_region tl_ir_top(const tl_module *module) { return module->top; }

tl_op tl_ir_first(const tl_module *module, tl_region region) {
  return has_region(module, region) ? tl_first(module, region) : (tl_op){0};
}

tl_value tl_ir_param(const tl_module *module, tl_region region, size_t position) {
  bool exists = has_region(module, region) && position < tl_param_count(module, region);
  return exists ? tl_param(module, region, position) : (tl_value){0};
}

tl_value tl_ir_yield(tl_module *module, tl_region region, size_t position) {
  bool exists = has_region(module, region) && position < tl_yield_count(module, region);
  return exists ? tl_yield(module, region, position) : (tl_value){0};
}

tl_op tl_ir_next(const tl_module *module, tl_op op) {
  return node_of(module, op) ? tl_next(module, op) : (tl_op){0};
}

const char *tl_ir_kind(const tl_module *module, tl_op op) {
  const tl_op_node *node = node_of(module, op);
  if (!node) return NULL;
  return node->parts.code == TL_OP_OPERATOR
             ? tl_operator_row((tl_operator_id)node->parts.variant)->name
             : tl_opcode_of(node->parts.code)->name;
}

size_t tl_ir_operand_count(const tl_module *module, tl_op op) {
  return node_of(module, op) ? node_of(module, op)->parts.operand_count : 0;
}

tl_value tl_ir_operand(tl_module *module, tl_op op, size_t position) {
  return node_of(module, op) ? tl_operand(module, op, position) : (tl_value){0};
}

tl_value tl_ir_result(const tl_module *module, tl_op op, size_t position) {
  return node_of(module, op) ? tl_result(module, op, position) : (tl_value){0};
}

tl_region tl_ir_region(const tl_module *module, tl_op op, size_t position) {
  return node_of(module, op) ? tl_region_of(module, op, position) : (tl_region){0};
}

const tl_attr *tl_ir_attr(const tl_module *module, tl_op op, const char *name) {
  return node_of(module, op) ? tl_find_attr(module, op, name) : NULL;
}

const tl_attr *tl_ir_attr_at(const tl_module *module, tl_op op, size_t position) {
  const tl_op_node *node = node_of(module, op);
  return node && position < node->parts.attr_count ? &node->parts.attrs[position] : NULL;
}

tl_op tl_ir_definer(const tl_module *module, tl_value value) {
  return has_value(module, value) ? tl_definer(module, value) : (tl_op){0};
}

const char *tl_ir_name(const tl_module *module, tl_value value) {
  return tl_name_of(module, value);
}

const tl_tensor *tl_ir_constant(const tl_module *module, tl_value value) {
  return tl_constant_of(module, value);
}

/* NULL on failure. */
static const tl_type *checked_type(tl_module *module, tl_value value) {
  const tl_type *type = has_value(module, value) ? tl_type_of(module, value) : NULL;
  if (!type) tl_fail(module->context, "there is no typed value %u", (unsigned)value.index);
  return type;
}

static bool tensor_type(tl_module *module, tl_value value, tl_tensor *out_type) {
  const tl_type *type = checked_type(module, value);
  if (!type) return false;
  if (!type->dtype || type->shape || type->kind == TL_TYPE_ELEMENT) {
    return tl_fail(module->context, "%s is no tensor of known rank and element type",
                   tl_show_type(module, type));
  }
  int64_t *shape = TL_NEW(&module->arena, int64_t, (size_t)type->rank);
  for (int axis = 0; axis < type->rank; axis++) {
    tl_expr dim = type->dims[axis];
    if (!dim.index || !tl_as_int(module->analyzer, dim, &shape[axis])) shape[axis] = -1;
  }
  *out_type = (tl_tensor){type->dtype, type->rank, shape, NULL};
  return true;
}

tl_status tl_ir_tensor_type(tl_module *module, tl_value value, tl_tensor *out_type) {
  TL_ENTER(module->context);
  return TL_LEAVE(module->context, tensor_type(module, value, out_type));
}

static const char *name_of_variable(void *module, tl_expr var) {
  tl_value value = tl_value_of(module, var);
  if (!value.index) return NULL;
  const char *name = tl_name_of(module, value);
  return name ? name : "?";
}

tl_analyzer *tl_ir_analyzer(tl_module *module) {
  tl_lend_analyzer(module->analyzer, name_of_variable, module);
  return module->analyzer;
}

static bool expr_of(tl_module *module, tl_value value, tl_expr *out_expr) {
  const tl_type *type = checked_type(module, value);
  if (!type) return false;
  if (type->kind != TL_TYPE_INT && type->kind != TL_TYPE_BOOL) {
    return tl_fail(module->context, "%s is no int or bool", tl_show_type(module, type));
  }
  *out_expr = tl_unfold(module, tl_expr_for(module, value));
  return true;
}

tl_status tl_ir_expr(tl_module *module, tl_value value, tl_expr *out_expr) {
  TL_ENTER(module->context);
  return TL_LEAVE(module->context, expr_of(module, value, out_expr));
}

static bool dim_of(tl_module *module, tl_value value, int axis, tl_expr *out_expr) {
  const tl_type *type = checked_type(module, value);
  if (!type) return false;
  if (axis < 0 || axis >= type->rank) {
    return tl_fail(module->context, "%s has no axis %d", tl_show_type(module, type), axis);
  }
  *out_expr = type->dims[axis];
  return true;
}

tl_status tl_ir_dim(tl_module *module, tl_value value, int axis, tl_expr *out_expr) {
  TL_ENTER(module->context);
  return TL_LEAVE(module->context, dim_of(module, value, axis, out_expr));
}

static bool check_place(tl_module *module, tl_op next) {
  tl_region region = node_of(module, next) ? tl_parent(module, next) : (tl_region){0};
  return (region.index && region.index != module->top.index) ||
         tl_fail(module->context, "there is no op %u inside a definition", (unsigned)next.index);
}

/* NULL on failure. */
static const tl_tensor *copy_tensor(tl_module *module, const tl_tensor *tensor) {
  if (!tl_check_tensor(module->context, tensor)) return NULL;
  tl_tensor copy = *tensor;
  copy.shape = TL_COPY(&module->arena, tensor->shape, (size_t)tensor->rank);
  copy.data = tl_arena_copy(&module->arena, tensor->data, tl_byte_count(tensor), 1);
  return TL_COPY(&module->arena, &copy, 1);
}

tl_status tl_ir_add_constant(tl_module *module, tl_op next, const tl_tensor *tensor,
                             tl_value *out_value) {
  *out_value = (tl_value){0};
  TL_ENTER(module->context);
  const tl_tensor *copy = check_place(module, next) ? copy_tensor(module, tensor) : NULL;
  if (copy) *out_value = tl_insert_for(module, next, tl_new_constant(module, copy));
  return TL_LEAVE(module->context, copy != NULL);
}

static bool add_attr(tl_module *module, tl_op op, tl_attr attr) {
  tl_arena *arena = &module->arena;
  attr.name = tl_arena_string(arena, attr.name, strlen(attr.name));
  if (attr.kind > TL_ATTR_STRINGS || (attr.kind < TL_ATTR_INTS && attr.count != 1)) {
    return tl_fail(module->context, "attribute '%s' has the wrong kind or count", attr.name);
  }
  if (attr.kind == TL_ATTR_TENSOR) {
    attr.tensor = copy_tensor(module, attr.tensor);
    if (!attr.tensor) return false;
  } else if (attr.kind == TL_ATTR_INT || attr.kind == TL_ATTR_INTS) {
    attr.ints = TL_COPY(arena, attr.ints, attr.count);
  } else if (attr.kind == TL_ATTR_FLOAT || attr.kind == TL_ATTR_FLOATS) {
    attr.floats = TL_COPY(arena, attr.floats, attr.count);
  } else {
    attr.strings = tl_strings_attr(module, attr.name, attr.strings, attr.count).strings;
  }
  tl_set_attr(module, op, attr);
  return true;
}

static bool check_operands(tl_module *module, tl_op op) {
  for (size_t i = 0; i < tl_parts(module, op).operand_count; i++) {
    tl_value operand = tl_parts(module, op).operands[i];
    if (!operand.index) continue;
    if (has_value(module, operand)) operand = tl_resolve(module, operand);
    const tl_type *type = checked_type(module, operand);
    if (!type) return false;
    if (tl_is_plain_tensor(type)) continue;
    return tl_fail(module->context, "operand %zu is %s, not a tensor whose type is spelled out", i,
                   tl_show_type(module, type));
  }
  return true;
}

static bool infer_placed(tl_module *module, tl_op op) {
  tl_op def = op;
  while (tl_code(module, def) != TL_OP_DEF) def = tl_owner(module, tl_parent(module, def));
  tl_enter_scope(module->analyzer);
  bool ok = tl_infer_op(module, def, op);
  tl_leave_scope(module->analyzer);
  return ok;
}

static bool add_operator(tl_module *module, tl_op next, const char *name, tl_op_parts given,
                         tl_value *out_value) {
  tl_operator_id id;
  if (!check_place(module, next)) return false;
  if (!tl_find_operator(name, &id))
    return tl_fail(module->context, "unsupported operator %s", name);
  tl_op op = tl_new_op(module, &(tl_op_parts){TL_OP_OPERATOR, id, TL_NEWEST_OPSET,
                                              .operand_count = given.operand_count,
                                              .operands = given.operands, .result_count = 1});
  bool ok = check_operands(module, op);
  for (size_t i = 0; i < given.attr_count && ok; i++) ok = add_attr(module, op, given.attrs[i]);
  if (!ok) return false;
  tl_op before = tl_previous(module, next);
  tl_value result = tl_insert_for(module, next, op);
  if (infer_placed(module, op)) {
    *out_value = result;
    return true;
  }
  while (tl_previous(module, next).index != before.index)
    tl_erase(module, tl_previous(module, next));
  return false;
}

tl_status tl_ir_add_operator(tl_module *module, tl_op next, const char *name,
                             const tl_value *operands, size_t operand_count, const tl_attr *attrs,
                             size_t attr_count, tl_value *out_value) {
  *out_value = (tl_value){0};
  TL_ENTER(module->context);
  tl_op_parts given = {.operand_count = operand_count,
                       .operands = operands,
                       .attr_count = attr_count,
                       .attrs = attrs};
  return TL_LEAVE(module->context, add_operator(module, next, name, given, out_value));
}

/* Also follows earlier replacements. */
static bool check_pair(tl_module *module, tl_value *old, tl_value *value) {
  if (has_value(module, *old)) *old = tl_resolve(module, *old);
  if (has_value(module, *value)) *value = tl_resolve(module, *value);
  const tl_type *wanted = checked_type(module, *old), *given = checked_type(module, *value);
  if (!wanted || !given) return false;
  return tl_is_same_type(module, wanted, given) ||
         tl_fail(module->context, "%s cannot stand for %s", tl_show_type(module, given),
                 tl_show_type(module, wanted));
}

tl_status tl_ir_replace(tl_module *module, tl_value old, tl_value value) {
  TL_ENTER(module->context);
  tl_value from = old, to = value;
  bool ok = check_pair(module, &from, &to);
  if (ok && !tl_same_value(from, to)) tl_replace(module, from, to);
  return TL_LEAVE(module->context, ok);
}

static bool substitute(tl_module *module, tl_region region, tl_value old, tl_value value) {
  if (!has_region(module, region)) {
    return tl_fail(module->context, "there is no region %u", (unsigned)region.index);
  }
  if (!check_pair(module, &old, &value)) return false;
  tl_cloner cloner = {.module = module};
  tl_clone_as(&cloner, old, value);
  tl_substitute_in_region(&cloner, region);
  tl_cloner_free(&cloner);
  return true;
}

tl_status tl_ir_substitute(tl_module *module, tl_region region, tl_value old, tl_value value) {
  TL_ENTER(module->context);
  return TL_LEAVE(module->context, substitute(module, region, old, value));
}

typedef struct {
  tl_module *module;
  tl_status (*visit)(tl_module *module, tl_op op, void *user);
  void *user;
  tl_status status;
} visitor;

static void visit_unless_failed(void *user, tl_op op) {
  visitor *self = user;
  if (self->status == TL_OK) self->status = self->visit(self->module, op, self->user);
}

tl_status tl_ir_walk(tl_module *module, tl_status (*visit)(tl_module *module, tl_op op, void *user),
                     void *user) {
  TL_ENTER(module->context);
  visitor self = {module, visit, user, TL_OK};
  tl_walk_in_context(module, module->top, visit_unless_failed, &self);
  return TL_LEAVE(module->context, self.status == TL_OK);
}
