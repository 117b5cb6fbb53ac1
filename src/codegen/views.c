/* Where each value lives. Reshape, Transpose, Slice and their kin become strides of their input, or
 * else the destination of its kernel, as Concat does, so that they copy nothing. */
#include "codegen/lowering.h"
#include "ops/families.h"
#include "passes/group_ops.h"

#include <string.h>

enum { LONGEST_CHAIN = 8, MOST_PARTS = 32, SHORTEST_PART = 8 };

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
    if (view->repeats[axis]) return;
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
    tl_expr steps = index[axis];
    if (view->repeats[axis]) steps = tl_div(analyzer, steps, tl_int(analyzer, view->repeats[axis]));
    offset = tl_add(analyzer, offset, tl_mul(analyzer, steps, view->strides[axis]));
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

/* The place of each input of a Concat in turn. */
typedef struct {
  tl_call call;
  tl_strided whole;
  tl_expr start; /* along the axis */
} parts;

static tl_strided next_part(tl_lowering *self, parts *all, size_t input) {
  tl_analyzer *analyzer = self->analyzer;
  const tl_type *type = tl_in(&all->call, input);
  int axis = tl_concat_axis(&all->call);
  tl_strided part = all->whole;
  tl_expr skipped = tl_mul(analyzer, all->start, part.strides[axis]);
  part.offset = tl_simplify(analyzer, tl_add(analyzer, part.offset, skipped));
  note_if_dense(self, &part, type);
  all->start = tl_simplify(analyzer, tl_add(analyzer, all->start, type->dims[axis]));
  return part;
}

/* Whether nothing but more of them follows a Concat within its group. */
static bool ends_in_concats(tl_lowering *self, tl_value value) {
  while (!tl_same_value(tl_group_of(self->module, value), value)) {
    tl_user_list users = tl_users_of(&self->users, value);
    if (users.count != 1 || !tl_is_operator(self->module, users.ops[0], TL_Concat)) return false;
    value = tl_result(self->module, users.ops[0], 0);
  }
  return true;
}

/* The first input to be written makes the Concat's memory, and gives its result that view. */
static bool before_concat(tl_lowering *self, tl_op concat, tl_value value, int depth,
                          tl_strided *out_view) {
  tl_module *module = self->module;
  tl_value result = tl_result(module, concat, 0);
  parts all = {tl_call_of(module, concat), .start = tl_int(self->analyzer, 0)};
  if (!ends_in_concats(self, result) || tl_arg_count(&all.call) > MOST_PARTS) return false;
  /* Short pieces of rows would have to be stored lane by lane. */
  const tl_type *type = tl_type_of(module, value);
  int axis = tl_concat_axis(&all.call);
  tl_expr piece = tl_product(self->analyzer, type->dims + axis, type->rank - axis);
  if (tl_bounds_of(self->analyzer, piece).high < SHORTEST_PART) return false;
  if (!tl_map_get(&self->view_of, result.index))
    tl_set_view(self, result, destination_at(self, result, depth));
  all.whole = tl_view_of(self, result);
  for (size_t i = 0;; i++) {
    *out_view = next_part(self, &all, i);
    if (tl_same_value(tl_arg_value(&all.call, i), value)) return true;
  }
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
  if (tl_is_operator(module, user, TL_Concat))
    return before_concat(self, user, value, depth + 1, out_view);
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

/* So many neighbours along an axis are the same elements. */
typedef struct {
  int axis;
  int64_t repeats;
} sharing;

static const sharing unshared = {0, 1};

static bool find_view(tl_lowering *self, const tl_group *group, tl_value value, sharing shared,
                      tl_strided *out_view) {
  tl_analyzer *analyzer = self->analyzer;
  tl_module *module = self->module;
  const tl_type *type = tl_type_of(module, value);
  tl_region region = tl_new_region(module);
  tl_builder at = tl_build_in(module, region);
  /* The last counter runs through the neighbours. */
  int rank = type->rank;
  tl_expr index[TL_MAX_RANK], counters[TL_MAX_RANK + 1], ends[TL_MAX_RANK + 1],
      strides[TL_MAX_RANK + 1];
  for (int axis = 0; axis <= rank; axis++) {
    counters[axis] = tl_define_int(module, tl_add_param(module, region), "i");
    ends[axis] = axis < rank ? type->dims[axis] : tl_int(analyzer, shared.repeats);
    if (axis < rank) index[axis] = counters[axis];
  }
  if (shared.repeats > 1) {
    index[shared.axis] =
        tl_add(analyzer, tl_mul(analyzer, counters[shared.axis], ends[rank]), counters[rank]);
    ends[shared.axis] = tl_div(analyzer, ends[shared.axis], ends[rank]);
  }
  tl_nest nest = {.lowering = self, .root = group->root};
  tl_add_yield(module, region, tl_nest_element(&nest, &at, value, index));
  tl_nest_free(&nest);

  tl_op load = only_load(module, region);
  tl_enter_scope(self->analyzer);
  for (int axis = 0; axis <= rank; axis++)
    tl_bind_range(analyzer, counters[axis], tl_int(analyzer, 0), ends[axis]);
  tl_expr offset;
  bool found = load.index &&
               tl_linear_form(analyzer, tl_expr_of(module, load, 0), counters, (size_t)rank + 1,
                              strides, &offset) &&
               tl_is_int(analyzer, strides[rank], 0);
  if (found) {
    *out_view = (tl_strided){tl_operand(module, load, 0), .offset = offset};
    memcpy(out_view->strides, strides, (size_t)rank * sizeof *strides);
    if (shared.repeats > 1) out_view->repeats[shared.axis] = shared.repeats;
    note_if_dense(self, out_view, type);
  }
  tl_leave_scope(self->analyzer);
  tl_erase_region(module, region);
  return found;
}

/* How many copies of its input an Expand of the group makes, if that is a number. Otherwise 1. */
static int64_t copies_in(tl_lowering *self, const tl_group *group) {
  int64_t copies = 1;
  for (size_t i = 0; i < group->ops.count; i++) {
    if (!tl_is_operator(self->module, group->ops.items[i], TL_Expand) &&
        !tl_is_operator(self->module, group->ops.items[i], TL_Tile))
      continue;
    tl_call call = tl_call_of(self->module, group->ops.items[i]);
    const tl_type *in = tl_in(&call, 0), *out = tl_out(&call);
    for (int axis = 0; axis < in->rank && in->rank == out->rank; axis++) {
      if (tl_is_int(self->analyzer, in->dims[axis], 1) &&
          !tl_is_int(self->analyzer, out->dims[axis], 1))
        tl_as_int(self->analyzer, out->dims[axis], &copies);
    }
  }
  return copies;
}

/* Exporters repeat each head of keys and values for the heads of queries that share it. */
static bool find_repeating_view(tl_lowering *self, const tl_group *group, tl_strided *out_view) {
  const tl_type *type = tl_type_of(self->module, group->root);
  tl_user_list users = tl_users_of(&self->users, group->root);
  if (type->dtype != TL_F32 || users.count != 1 ||
      !tl_is_operator(self->module, users.ops[0], TL_MatMul) ||
      !tl_same_value(tl_operand(self->module, users.ops[0], 1), group->root))
    return false;
  int64_t copies = copies_in(self, group);
  for (int axis = 0; copies > 1 && axis < type->rank - 2; axis++) {
    tl_modular size = tl_modular_of(self->analyzer, type->dims[axis]);
    if (size.coeff % copies == 0 && size.base % copies == 0 &&
        find_view(self, group, group->root, (sharing){axis, copies}, out_view))
      return true;
  }
  return false;
}

bool tl_lower_to_view(tl_lowering *self, const tl_group *group) {
  for (size_t i = 0; i < group->ops.count; i++) {
    if (tl_row_of(self->module, group->ops.items[i])->fusion > TL_INJECTIVE) return false;
  }
  if (lower_reshapes(self, group)) return true;
  tl_strided view;
  if (!find_view(self, group, group->root, unshared, &view) &&
      !find_repeating_view(self, group, &view))
    return false;
  tl_set_view(self, group->root, view);
  return true;
}

static bool is_written_to(tl_lowering *self, const tl_group *group, tl_value value,
                          const tl_strided *place) {
  tl_strided view;
  if (!find_view(self, group, value, unshared, &view)) return false;
  bool same = tl_same_value(view.memory, place->memory) &&
              tl_proves_equal(self->analyzer, view.offset, place->offset);
  for (int axis = 0; axis < tl_type_of(self->module, value)->rank; axis++)
    same = same && tl_proves_equal(self->analyzer, view.strides[axis], place->strides[axis]);
  return same;
}

static void fill_parts(tl_lowering *self, const tl_group *group, tl_value joined,
                       tl_strided whole) {
  tl_module *module = self->module;
  parts all = {tl_call_of(module, tl_definer(module, joined)), whole, tl_int(self->analyzer, 0)};
  for (size_t i = 0; i < tl_arg_count(&all.call); i++) {
    tl_strided place = next_part(self, &all, i);
    tl_value input = tl_arg_value(&all.call, i);
    bool is_member = tl_same_value(tl_group_of(module, input), group->root);
    if (is_member && tl_map_get(&self->view_of, input.index)) {
      fill_parts(self, group, input, place);
    } else if (!is_written_to(self, group, input, &place)) {
      tl_lower_part_to_nest(self, group, input, &place);
    }
  }
}

/* Only a Concat has a view before its group is lowered. */
bool tl_lower_to_parts(tl_lowering *self, const tl_group *group) {
  if (!tl_map_get(&self->view_of, group->root.index)) return false;
  fill_parts(self, group, group->root, tl_view_of(self, group->root));
  return true;
}
