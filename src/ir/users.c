#include "ir/users.h"

typedef struct {
  tl_value value;
  tl_op user;
} use;

typedef TL_LIST(use) use_list;

static void gather(tl_module *module, tl_region region, use_list *uses) {
  TL_EACH_OP (module, region, op) {
    tl_op_parts parts = tl_parts(module, op);
    for (size_t i = 0; i < parts.operand_count; i++) {
      TL_PUSH(module->context, uses, (use){tl_operand(module, op, i), op});
    }
    for (size_t i = 0; i < parts.region_count; i++) gather(module, parts.regions[i], uses);
  }
  for (size_t i = 0; i < tl_yield_count(module, region); i++) {
    TL_PUSH(module->context, uses, (use){tl_yield(module, region, i), {0}});
  }
}

tl_users tl_find_users(tl_module *module, tl_region region) {
  tl_context *context = module->context;
  use_list uses = {0};
  gather(module, region, &uses);
  /* A counting sort by value. */
  tl_users users = {module->values.count,
                    tl_alloc(context, module->values.count + 1, sizeof(size_t)),
                    tl_alloc(context, uses.count, sizeof(tl_op))};
  for (size_t i = 0; i < uses.count; i++) users.starts[uses.items[i].value.index]++;
  for (size_t i = 0; i < users.value_count; i++) users.starts[i + 1] += users.starts[i];
  for (size_t i = uses.count; i--;) {
    users.ops[--users.starts[uses.items[i].value.index]] = uses.items[i].user;
  }
  TL_LIST_FREE(context, &uses);
  return users;
}

tl_user_list tl_users_of(const tl_users *users, tl_value value) {
  if (value.index >= users->value_count) return (tl_user_list){0};
  size_t start = users->starts[value.index];
  return (tl_user_list){users->starts[value.index + 1] - start, users->ops + start};
}

void tl_users_free(tl_module *module, tl_users *users) {
  tl_free(module->context, users->starts);
  tl_free(module->context, users->ops);
}
