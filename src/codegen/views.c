/* Where each value lives. Reshape, Transpose, Slice and their kin become strides of their input, or
 * else the destination of its kernel, so that they copy nothing. */
#include "codegen/lowering.h"
#include "ops/families.h"
#include "passes/fuse_ops.h"

enum { LONGEST_CHAIN = 8 };

tl_value tl_new_memory(tl_lowering *self, const tl_type *type) {
  tl_op op = tl_new_op(self->module, &(tl_op_parts){TL_OP_ALLOC, .result_count = 1});
  tl_value memory = tl_result(self->module, op, 0);
  tl_append(self->module, self->steps, op);
  tl_set_type(self->module, memory, type);
  tl_set_name(self->module, memory, "memory");
  return memory;
}

tl_strided tl_dense_view(tl_lowering *self, tl_value memory, const tl_type *type) {
  tl_strided view = {memory, tl_int(self->analyzer, 0), .is_dense = true};
  for (int axis = 0; axis < type->rank; axis++) {
    tl_expr stride = tl_product(self->analyzer, type->dims + axis + 1, type->rank - axis - 1);
    view.strides[axis] = tl_simplify(self->analyzer, stride);
  }
  return view;
}

static void note_if_dense(tl_lowering *self, tl_strided *view, const tl_type *type) {
  tl_strided dense = tl_dense_view(self, view->memory, type);
  view->is_dense = false;
  for (int axis = 0; axis < type->rank; axis++) {
    if (tl_is_int(self->analyzer, type->dims[axis], 1)) view->strides[axis] = dense.strides[axis];
  }
  for (int axis = 0; axis < type->rank; axis++) {
    if (!tl_proves_equal(self->analyzer, view->strides[axis], dense.strides[axis])) return;
  }
  view->is_dense = true;
}

void tl_set_view(tl_lowering *self, tl_value value, tl_strided view) {
  TL_PUSH(self->module->context, &self->views,
          (struct tl_view_entry){view, value, tl_map_get(&self->view_of, value.index)});
  tl_map_put(self->module->context, &self->view_of, value.index, (uint32_t)self->views.count);
}

void tl_forget_views(tl_lowering *self, size_t count) {
  while (self->views.count > count) {
    struct tl_view_entry entry = TL_POP(&self->views);
    tl_map_put(self->module->context, &self->view_of, entry.value.index, entry.hidden);
  }
}

static tl_strided copy_of(tl_lowering *self, tl_value value) {
  const tl_type *type = tl_type_of(self->module, value);
  tl_strided copy = tl_dense_view(self, tl_new_memory(self, type), type);
  tl_lower_to_nest(self, &(tl_group){.root = value}, &copy);
  tl_set_view(self, value, copy);
  return copy;
}

tl_strided tl_view_of(tl_lowering *self, tl_value value) {
  uint32_t found = tl_map_get(&self->view_of, value.index);
  if (found) return self->views.items[found - 1].view;
  if (tl_is_inline(self->module, tl_definer(self->module, value))) return copy_of(self, value);
  return tl_dense_view(self, value, tl_type_of(self->module, value));
}

tl_strided tl_dense_view_of(tl_lowering *self, tl_value value) {
  tl_strided view = tl_view_of(self, value);
  return view.is_dense ? view : copy_of(self, value);
}

tl_expr tl_offset_in(tl_lowering *self, const tl_strided *view, const tl_type *type,
                     const tl_expr *index) {
  tl_analyzer *analyzer = self->analyzer;
  if (view->is_dense) {
    return tl_add(analyzer, view->offset, tl_flatten(analyzer, index, type->dims, type->rank));
  }
  tl_expr offset = view->offset;
  for (int axis = 0; axis < type->rank; axis++) {
    offset = tl_add(analyzer, offset, tl_mul(analyzer, index[axis], view->strides[axis]));
  }
  return offset;
}

static bool planned_destination(tl_lowering *self, tl_value value, int depth, tl_strided *out_view);

static tl_strided destination_at(tl_lowering *self, tl_value value, int depth) {
  const tl_type *type = tl_type_of(self->module, value);
  tl_strided view;
  if (planned_destination(self, value, depth, &view)) return view;
  return tl_dense_view(self, tl_new_memory(self, type), type);
}

/* Writes through a Transpose only if rows stay whole, so that stores stay vectors. */
static bool before_transpose(tl_lowering *self, tl_op transpose, int depth, tl_strided *out_view) {
  tl_call call = tl_call_of(self->module, transpose);
  int rank = tl_out(&call)->rank;
  int64_t perm[TL_MAX_RANK] = {0};
  tl_transpose_perm(&call, perm);
  if (!rank || perm[rank - 1] != rank - 1) return false;
  tl_strided after = *out_view = destination_at(self, tl_result(self->module, transpose, 0), depth);
  for (int axis = 0; axis < rank; axis++) out_view->strides[perm[axis]] = after.strides[axis];
  note_if_dense(self, out_view, tl_in(&call, 0));
  return true;
}

static bool planned_destination(tl_lowering *self, tl_value value, int depth,
                                tl_strided *out_view) {
  tl_module *module = self->module;
  const tl_type *type = tl_type_of(module, value);
  tl_value output = {tl_map_get(&self->output_memory, value.index)};
  if (output.index) {
    *out_view = tl_dense_view(self, output, type);
    return true;
  }
  tl_user_list users = tl_users_of(&self->users, value);
  if (users.count != 1 || depth == LONGEST_CHAIN) return false;
  tl_op user = users.ops[0];
  /* The user's sizes may be defined, or checked, only after the value is written. */
  uint32_t stretch = tl_map_get(&self->stretch_of, tl_definer(module, value).index);
  if (!tl_row_of(module, user) || tl_map_get(&self->stretch_of, user.index) != stretch)
    return false;
  if (!tl_same_value(tl_operand(module, user, 0), value)) return false;
  if (tl_is_operator(module, user, TL_Transpose))
    return before_transpose(self, user, depth + 1, out_view);
  tl_strided after;
  if (tl_row_of(module, user)->formula != tl_reshape_formula ||
      !planned_destination(self, tl_result(module, user, 0), depth + 1, &after) ||
      !after.is_dense) {
    return false;
  }
  *out_view = tl_dense_view(self, after.memory, type);
  out_view->offset = after.offset;
  return true;
}

tl_strided tl_destination(tl_lowering *self, tl_value value) {
  return destination_at(self, value, 0);
}

/* The load that is all of a region's work, or none. */
static tl_op only_load(tl_module *module, tl_region region) {
  TL_EACH_OP (module, region, op) {
    if (tl_code(module, op) == TL_OP_TO_INDEX) return (tl_op){0};
  }
  tl_op last = tl_definer(module, tl_yield(module, region, 0));
  return tl_code(module, last) == TL_OP_LOAD ? last : (tl_op){0};
}

/* Reshapes of dense memory need no algebra, and are sure to find the destination chosen for them.
 */
static bool lower_reshapes(tl_lowering *self, const tl_group *group) {
  for (size_t i = 0; i < group->ops.count; i++) {
    if (tl_row_of(self->module, group->ops.items[i])->formula != tl_reshape_formula) return false;
  }
  tl_value source = tl_operand(self->module, group->ops.items[0], 0);
  tl_strided before = tl_view_of(self, source);
  if (!before.is_dense) return false;
  tl_strided view = tl_dense_view(self, before.memory, tl_type_of(self->module, group->root));
  view.offset = before.offset;
  tl_set_view(self, group->root, view);
  return true;
}

static bool find_view(tl_lowering *self, const tl_group *group, tl_strided *out_view) {
  tl_module *module = self->module;
  const tl_type *type = tl_type_of(module, group->root);
  tl_region region = tl_new_region(module);
  tl_builder at = tl_build_in(module, region);
  tl_expr index[TL_MAX_RANK];
  for (int axis = 0; axis < type->rank; axis++) {
    index[axis] = tl_define_int(module, tl_add_param(module, region), "i");
  }
  tl_nest nest = {.lowering = self, .root = group->root};
  tl_add_yield(module, region, tl_nest_element(&nest, &at, group->root, index));
  tl_nest_free(&nest);

  tl_op load = only_load(module, region);
  tl_enter_scope(self->analyzer);
  for (int axis = 0; axis < type->rank; axis++) {
    tl_bind_range(self->analyzer, index[axis], tl_int(self->analyzer, 0), type->dims[axis]);
  }
  bool found =
      load.index && tl_linear_form(self->analyzer, tl_expr_of(module, load, 0), index,
                                   (size_t)type->rank, out_view->strides, &out_view->offset);
  if (found) {
    out_view->memory = tl_operand(module, load, 0);
    note_if_dense(self, out_view, type);
  }
  tl_leave_scope(self->analyzer);
  tl_erase_region(module, region);
  return found;
}

bool tl_lower_to_view(tl_lowering *self, const tl_group *group) {
  for (size_t i = 0; i < group->ops.count; i++) {
    if (tl_row_of(self->module, group->ops.items[i])->fusion > TL_INJECTIVE) return false;
  }
  if (lower_reshapes(self, group)) return true;
  tl_strided view;
  if (!find_view(self, group, &view)) return false;
  tl_set_view(self, group->root, view);
  return true;
}
