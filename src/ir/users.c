#include "ir/users.h"

typedef struct {
  tl_value value;
  tl_op user;
} use;

tl_users tl_find_users(tl_module *module, tl_region region) {
  tl_context *context = module->context;
  TL_LIST(use) uses = {0};
  TL_EACH_OP (module, region, op) {
    for (size_t i = 0; i < tl_parts(module, op).operand_count; i++) {
      TL_PUSH(context, &uses, (use){tl_operand(module, op, i), op});
    }
  }
  for (size_t i = 0; i < tl_yield_count(module, region); i++) {
    TL_PUSH(context, &uses, (use){tl_yield(module, region, i), {0}});
  }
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
