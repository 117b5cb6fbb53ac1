/* dedup: within each definition, gives every value a name of its own. The parser has already made a
 * value for each binding, so only names change, and the first to bind a name keeps it. */
#include "analysis/scopes.h"
#include "ir/facts.h"
#include "passes/passes.h"

#include <string.h>

static void rename_clashes(tl_module *module, const tl_value_list *values) {
  tl_dict names = {0};
  tl_value_list clashes = {0};
  for (size_t i = 0; i < values->count; i++) {
    const char *name = tl_name_of(module, values->items[i]);
    if (tl_dict_get(&names, name, strlen(name))) {
      TL_PUSH(module->context, &clashes, values->items[i]);
    } else {
      tl_dict_put(module->context, &names, name, strlen(name), 1);
    }
  }
  for (size_t i = 0; i < clashes.count; i++) {
    const char *name = tl_name_of(module, clashes.items[i]);
    tl_set_name(module, clashes.items[i],
                tl_dict_claim(module->context, &names, &module->arena, name));
  }
  tl_dict_free(module->context, &names);
  TL_LIST_FREE(module->context, &clashes);
}

bool tl_dedup(tl_module *module, const tl_pass_options *options) {
  (void)options;
  TL_EACH_OP (module, module->top, def) {
    tl_binders binders = {0};
    tl_find_binders(module, def, &binders);
    rename_clashes(module, &binders.values);
    for (size_t i = 0; i < binders.aliases.count; i++) {
      tl_alias alias = binders.aliases.items[i];
      tl_set_fact(module, &tl_name_fact, alias.value.index, tl_name_of(module, alias.original));
    }
    tl_binders_free(module, &binders);
  }
  return true;
}
