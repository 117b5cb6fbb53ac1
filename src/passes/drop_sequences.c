/* drop-sequences: takes what is read from a sequence straight from the tensors that made it. */
#include "ir/regions.h"
#include "ops/compose.h"
#include "ops/families.h"
#include "passes/passes.h"
#include "passes/splice.h"

static void drop_sequence(void *user, tl_op op) {
  tl_module *module = user;
  const tl_operator *row = tl_row_of(module, op);
  if (!row || row->takes != TL_TAKES_SEQUENCE ||
      !tl_is_plain_tensor(tl_type_of(module, tl_result(module, op, 0))))
    return;
  tl_call call = tl_call_of(module, op);
  tl_value direct = tl_without_sequence(&call);
  if (direct.index) tl_remove_copy(module, op, direct);
}

bool tl_drop_sequences(tl_module *module, const tl_pass_options *options) {
  (void)options;
  tl_walk_in_context(module, module->top, drop_sequence, module);
  return true;
}
