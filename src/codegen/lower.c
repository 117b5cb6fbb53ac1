/* lower: replaces each fused group, in any region, by a kernel that writes memory. The operators
 * are left unused, for dce, and the other ops take dense memory in place of their results.
 *
 * Where the sizes are known ahead, memory is made before the op that needs it, so that it can be
 * planned: the entry's outputs are `alloc`s that the caller provides, both sides of a branch write
 * one place, and a loop keeps its state in one place. */
#include "codegen/loop_passes.h"
#include "codegen/lowering.h"
#include "ir/function.h"
#include "ir/regions.h"
#include "ir/source.h"
#include "ir/storage.h"
#include "passes/group_ops.h"
#include "passes/splice.h"

#include <string.h>

enum { MOST_NAMES_IN_LABEL = 6 };

void tl_add_step(tl_lowering *self, const tl_group *group, tl_op kernel) {
  tl_module *module = self->module;
  tl_text label = {.context = module->context};
  for (size_t i = 0; i < group->ops.count && i < MOST_NAMES_IN_LABEL; i++) {
    tl_text_format(&label, "%s%s", i ? "+" : "", tl_row_of(module, group->ops.items[i])->name);
  }
  if (group->ops.count > MOST_NAMES_IN_LABEL) tl_text_add(&label, "+...");
  tl_text_format(&label, "%s ", group->ops.count ? "" : "copy");
  tl_print_type(&(tl_printer){module, &label, NULL}, tl_type_of(module, group->root));
  const tl_attr *routine = tl_find_attr(module, kernel, "kernel");
  if (routine) tl_text_format(&label, " by %s", routine->strings[0] + strlen("tl_rt_"));
  tl_set_attr(module, kernel, tl_string_attr(module, "label", tl_text_string(&label)));
  tl_text_free(&label);
  tl_append(module, self->steps, kernel);
}

static void lower_group(tl_lowering *self, const tl_group *group) {
  if (tl_lower_to_parts(self, group) || tl_lower_to_view(self, group)) return;
  tl_strided destination = tl_destination(self, group->root);
  if (!tl_lower_to_routine(self, group, &destination)) tl_lower_to_nest(self, group, &destination);
  tl_set_view(self, group->root, destination);
}

/* Values and memory. */

static bool has_view(const tl_lowering *self, tl_value value) {
  return tl_map_get(&self->view_of, value.index) ||
         tl_is_inline(self->module, tl_definer(self->module, value));
}

/* What an op that is no kernel takes in place of a value. */
static tl_value in_memory(tl_lowering *self, tl_value value) {
  tl_module *module = self->module;
  if (!value.index || !has_view(self, value)) return value;
  const tl_type *type = tl_type_of(module, value);
  tl_strided view = tl_dense_view_of(self, value);
  if (tl_type_of(module, view.memory) == type && tl_is_int(self->analyzer, view.offset, 0)) {
    return view.memory;
  }
  tl_op op =
      tl_new_op(module, &(tl_op_parts){TL_OP_VIEW, .operand_count = 1, .operands = &view.memory,
                                       .expr_count = 1, .exprs = &view.offset, .result_count = 1});
  tl_append(module, self->steps, op);
  tl_set_type(module, tl_result(module, op, 0), type);
  return tl_result(module, op, 0);
}

static bool fills(tl_lowering *self, tl_value value, tl_value memory) {
  if (!tl_map_get(&self->view_of, value.index)) return tl_same_value(value, memory);
  tl_strided view = tl_view_of(self, value);
  return tl_same_value(view.memory, memory) && view.is_dense;
}

static void copy_into(tl_lowering *self, tl_value value, tl_value memory) {
  if (fills(self, value, memory)) return;
  tl_strided destination = tl_dense_view(self, memory, tl_type_of(self->module, value));
  tl_lower_to_nest(self, &(tl_group){.root = value}, &destination);
}

static bool can_be_planned(tl_lowering *self, tl_value value) {
  const tl_type *type = tl_type_of(self->module, value);
  return tl_is_tensor(type) &&
         tl_is_known_ahead(self->module, self->def, type->dims, (size_t)type->rank);
}

static bool is_plain(const tl_lowering *self, tl_value value) {
  return tl_is_plain_tensor(tl_type_of(self->module, value));
}

/* Regions. `places` has, for each value that a region yields, the memory for it or none. */

static void lower_ops(tl_lowering *self, tl_region region);

static void finish_steps(tl_lowering *self, tl_region region, tl_op next) {
  TL_EACH_OP (self->module, self->steps, op) {
    tl_detach(self->module, op);
    if (next.index) tl_copy_origin(self->module, next, op);
    tl_place_in(self->module, region, next, op);
  }
}

static void yield_into(tl_lowering *self, tl_region region, const tl_value *places) {
  for (size_t i = 0; i < tl_yield_count(self->module, region); i++) {
    tl_value value = tl_yield(self->module, region, i), place = places ? places[i] : (tl_value){0};
    if (place.index) copy_into(self, value, place);
    tl_set_yield(self->module, region, i, place.index ? place : in_memory(self, value));
  }
  finish_steps(self, region, (tl_op){0});
}

static void lower_into(tl_lowering *self, tl_region region, const tl_value *places) {
  for (size_t i = 0; places && i < tl_yield_count(self->module, region); i++) {
    tl_map_put(self->module->context, &self->output_memory, tl_yield(self->module, region, i).index,
               places[i].index);
  }
  lower_ops(self, region);
  yield_into(self, region, places);
}

/* Whether a value is in memory that a kernel of this region has written. */
static bool is_fresh(tl_lowering *self, tl_value value, tl_region region) {
  tl_module *module = self->module;
  tl_op memory = tl_definer(module, tl_view_of(self, value).memory);
  return tl_code(module, memory) == TL_OP_ALLOC &&
         (tl_parent(module, memory).index == region.index ||
          tl_parent(module, memory).index == self->steps.index);
}

/* The next state may be a view of the present one, which is about to be written over. */
static void lower_round(tl_lowering *self, tl_region body, const tl_value *places) {
  tl_module *module = self->module;
  lower_ops(self, body);
  for (size_t i = 0; i < tl_yield_count(module, body); i++) {
    tl_value value = tl_yield(module, body, i);
    if (!places[i].index || fills(self, value, places[i]) || is_fresh(self, value, body)) continue;
    tl_value copy = tl_new_memory(self, tl_type_of(module, value));
    copy_into(self, value, copy);
    tl_set_yield(module, body, i, copy);
  }
  yield_into(self, body, places);
}

/* Whether nothing in a loop can keep hold of its state beyond one round. */
static bool can_stay_in_place(tl_lowering *self, tl_op loop) {
  tl_module *module = self->module;
  tl_op_parts parts = tl_parts(module, loop);
  bool can = true;
  for (size_t i = 0; i < parts.result_count; i++) {
    tl_value result = tl_result(module, loop, i);
    if (!tl_may_own(tl_type_of(module, result))) continue;
    can &= can_be_planned(self, result) && is_plain(self, tl_operand(module, loop, i)) &&
           is_plain(self, tl_yield(module, parts.regions[parts.region_count - 1], i));
  }
  tl_op_list ops = {0};
  for (size_t i = 0; can && i < parts.region_count; i++)
    tl_nested_ops(module, parts.regions[i], &ops);
  for (size_t i = 0; i < ops.count; i++) {
    tl_opcode code = tl_code(module, ops.items[i]);
    can &= code != TL_OP_WRITE_REF && code != TL_OP_CALL && code != TL_OP_APPLY;
  }
  TL_LIST_FREE(module->context, &ops);
  return can;
}

static const tl_value *places_for_results(tl_lowering *self, tl_op op) {
  tl_module *module = self->module;
  tl_op_parts parts = tl_parts(module, op);
  bool is_loop = tl_opcode_of(parts.code)->flow->carries_state;
  if (is_loop ? !can_stay_in_place(self, op) : parts.code != TL_OP_IF) return NULL;
  tl_value *places = TL_NEW(&module->arena, tl_value, parts.result_count + 1);
  for (size_t i = 0; i < parts.result_count; i++) {
    tl_value result = tl_result(module, op, i);
    if (!can_be_planned(self, result)) continue;
    if (!is_loop && !(is_plain(self, tl_yield(module, parts.regions[0], i)) &&
                      is_plain(self, tl_yield(module, parts.regions[1], i)))) {
      continue;
    }
    places[i] = tl_new_memory(self, tl_type_of(module, result));
    if (!is_loop) continue;
    copy_into(self, tl_operand(module, op, i), places[i]);
    tl_set_operand(module, op, i, places[i]);
  }
  return places;
}

static void see_in(tl_lowering *self, tl_value value, tl_value place) {
  if (place.index)
    tl_set_view(self, value, tl_dense_view(self, place, tl_type_of(self->module, place)));
}

static void lower_inner_region(tl_lowering *self, tl_op op, size_t which, const tl_value *places) {
  tl_module *module = self->module;
  tl_op_parts parts = tl_parts(module, op);
  const tl_region_flow *flow = tl_opcode_of(parts.code)->flow;
  tl_region region = parts.regions[which];
  tl_op def = self->def;
  size_t views = self->views.count;
  if (parts.code == TL_OP_CLOSURE) self->def = op;
  tl_enter_region(module, region);
  bool keeps_state = places && flow->carries_state;
  for (size_t i = 0; keeps_state && i < parts.result_count; i++) {
    see_in(self, tl_param(module, region, flow->first_state + i), places[i]);
  }
  if (keeps_state && which + 1 == parts.region_count) {
    lower_round(self, region, places);
  } else {
    lower_into(self, region, keeps_state ? NULL : places);
  }
  tl_leave_scope(self->analyzer);
  tl_forget_views(self, views);
  self->def = def;
}

static void lower_other(tl_lowering *self, tl_op op) {
  tl_module *module = self->module;
  tl_op_parts parts = tl_parts(module, op);
  const tl_value *places = places_for_results(self, op);
  for (size_t i = 0; i < parts.operand_count; i++) {
    tl_set_operand(module, op, i, in_memory(self, tl_operand(module, op, i)));
  }
  finish_steps(self, tl_parent(module, op), op);
  for (size_t i = 0; i < parts.region_count; i++) lower_inner_region(self, op, i, places);
  for (size_t i = 0; places && i < parts.result_count; i++)
    see_in(self, tl_result(module, op, i), places[i]);
  tl_assume_after(module, op);
}

static bool becomes_kernel(const tl_module *module, tl_op op) {
  const tl_operator *row = tl_row_of(module, op);
  return row && !row->routine;
}

static void number_stretches(tl_lowering *self, tl_region region) {
  self->stretches++;
  TL_EACH_OP (self->module, region, op) {
    self->stretches +=
        !becomes_kernel(self->module, op) && tl_code(self->module, op) != TL_OP_CONSTANT;
    tl_map_put(self->module->context, &self->stretch_of, op.index, self->stretches);
  }
}

/* A group is lowered where its root stands, after all that it reads. */
static void lower_ops(tl_lowering *self, tl_region region) {
  tl_module *module = self->module;
  number_stretches(self, region);
  TL_EACH_OP (module, region, op) {
    if (!becomes_kernel(module, op)) {
      lower_other(self, op);
      continue;
    }
    tl_value result = tl_result(module, op, 0), root = tl_group_of(module, result);
    if (!root.index) continue;
    tl_op_list *members = &self->members[root.index];
    TL_PUSH(module->context, members, op);
    if (!tl_same_value(result, root)) continue;
    lower_group(self, &(tl_group){root, *members});
    TL_LIST_FREE(module->context, members);
    finish_steps(self, region, op);
  }
}

static const tl_value *places_for_outputs(tl_lowering *self) {
  tl_module *module = self->module;
  size_t count = tl_output_count(module, self->def);
  tl_value *places = TL_NEW(&module->arena, tl_value, count + 1);
  for (size_t i = 0; i < count; i++) {
    tl_value value = tl_output(module, self->def, i);
    if (!can_be_planned(self, value)) continue;
    places[i] = tl_new_memory(self, tl_type_of(module, value));
    tl_set_attr(module, tl_definer(module, places[i]), tl_int_attr(module, "output", (int64_t)i));
  }
  tl_region body = tl_body(module, self->def);
  finish_steps(self, body, tl_first(module, body));
  return places;
}

void tl_lower(tl_module *module, tl_op def, const tl_pass_options *options) {
  tl_context *context = module->context;
  tl_region body = tl_body(module, def);
  tl_lowering self = {module,
                      module->analyzer,
                      options,
                      tl_find_users(module, body),
                      def,
                      .steps = tl_new_region(module),
                      .members = tl_alloc(context, module->values.count, sizeof(tl_op_list))};
  lower_into(&self, body, places_for_outputs(&self));
  tl_users_free(module, &self.users);
  tl_free(context, self.members);
  TL_LIST_FREE(context, &self.views);
  tl_map_free(context, &self.view_of);
  tl_map_free(context, &self.output_memory);
  tl_map_free(context, &self.stretch_of);
  tl_dict_free(context, &self.packed);
}
