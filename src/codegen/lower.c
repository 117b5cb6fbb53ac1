/* lower: replaces each fused group by a kernel that writes memory. The operators are left unused,
 * for dce. Afterwards the function yields an `alloc` for each output, which the caller provides. */
#include "codegen/loop_passes.h"
#include "codegen/lowering.h"
#include "ir/function.h"
#include "passes/fuse_ops.h"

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
  tl_set_attr(module, kernel, tl_string_attr(module, "label", tl_text_string(&label)));
  tl_text_free(&label);
  tl_append(module, self->steps, kernel);
}

static void lower_group(tl_lowering *self, const tl_group *group) {
  if (tl_lower_to_view(self, group)) return;
  tl_strided destination = tl_destination(self, group->root);
  if (!tl_lower_to_routine(self, group, &destination)) tl_lower_to_nest(self, group, &destination);
  tl_set_view(self, group->root, destination);
}

/* A group is lowered where its root stands, after all that it reads. */
static void lower_groups(tl_lowering *self, tl_region body) {
  tl_module *module = self->module;
  tl_op_list *members = tl_alloc(module->context, module->values.count, sizeof *members);
  TL_EACH_OP (module, body, op) {
    tl_value result = tl_result(module, op, 0), root = tl_group_of(module, result);
    if (!root.index) continue;
    TL_PUSH(module->context, &members[root.index], op);
    if (!tl_same_value(result, root)) continue;
    lower_group(self, &(tl_group){root, members[root.index]});
    TL_LIST_FREE(module->context, &members[root.index]);
  }
  tl_free(module->context, members);
}

static bool fills(tl_lowering *self, tl_value value, tl_value memory) {
  if (!tl_map_get(&self->view_of, value.index)) return false;
  tl_strided view = tl_view_of(self, value);
  return tl_same_value(view.memory, memory) && view.is_dense;
}

void tl_lower(tl_module *module, tl_op def, const tl_pass_options *options) {
  tl_context *context = module->context;
  tl_region body = tl_body(module, def);
  tl_lowering self = {module, module->analyzer, options, tl_find_users(module, body),
                      .steps = tl_new_region(module)};
  size_t count = tl_output_count(module, def);
  tl_value *outputs = TL_NEW(&module->arena, tl_value, count);
  for (size_t i = 0; i < count; i++) {
    tl_value value = tl_output(module, def, i);
    outputs[i] = tl_new_memory(&self, tl_type_of(module, value));
    tl_map_put(context, &self.output_memory, value.index, outputs[i].index);
  }
  lower_groups(&self, body);
  for (size_t i = 0; i < count; i++) {
    tl_value value = tl_output(module, def, i);
    tl_strided destination = tl_dense_view(&self, outputs[i], tl_type_of(module, value));
    if (!fills(&self, value, outputs[i]))
      tl_lower_to_nest(&self, &(tl_group){.root = value}, &destination);
    tl_set_yield(module, body, i, outputs[i]);
  }
  TL_EACH_OP (module, self.steps, op) {
    tl_detach(module, op);
    tl_append(module, body, op);
  }
  tl_users_free(module, &self.users);
  TL_LIST_FREE(context, &self.views);
  tl_map_free(context, &self.view_of);
  tl_map_free(context, &self.output_memory);
  tl_dict_free(context, &self.packed);
}
