/* Making a condition hold where an op needs it. */
#ifndef TL_IR_REQUIRE_H
#define TL_IR_REQUIRE_H

#include "ir/facts.h"

/* Any pointer, on a definition: its contract cannot grow, since calls of it have been checked. */
extern const tl_fact_key tl_closed_contract_fact;

/* A few type rules require more than ONNX does, since that keeps shapes simple, and code from them
 * refuses the other inputs. A model that is written as ONNX again checks no contract, so its module
 * has loose ones, which ask for little more than the operators need. Set it before inference. */
void tl_loosen_contracts(tl_module *module);
bool tl_has_loose_contracts(const tl_module *module);

/* Takes a condition that is neither proved nor refuted, and a placed op. If the op always runs and
 * the condition is on its function's parameters, that joins the contract while there is room; else
 * a CHECK goes before the op. Either way the Analyzer's current scope assumes it. `reason` must
 * last as long as the module. */
void tl_establish(tl_module *module, tl_op op, tl_expr condition, const char *reason);

/* Not yet placed. */
tl_op tl_new_check(tl_module *module, tl_expr condition, const char *what);

/* Whether the condition mentions only parameters of the definition. */
bool tl_is_on_parameters(tl_module *module, tl_op def, tl_expr condition);
/* Drops each condition of the contract that the others imply. */
void tl_prune_contract(tl_module *module, tl_op def);

#endif
