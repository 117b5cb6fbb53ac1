/* Operator attributes: what passes and users attach to the rows of the table, by name. They belong
 * to one module, since the table itself is constant. */
#ifndef TL_OPS_ATTRIBUTES_H
#define TL_OPS_ATTRIBUTES_H

#include "ops/table.h"

/* Copies the name. The value must last as long as the module. */
void tl_set_operator_attribute(tl_module *module, tl_operator_id id, const char *name,
                               const void *value);
/* NULL if it has none. */
const void *tl_operator_attribute(const tl_module *module, tl_operator_id id, const char *name);

#endif
